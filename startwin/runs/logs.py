"""`--log`: every slot of every episode, enough to recompute each result."""

import json
import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from startwin.config.compose import Config
from startwin_core.errors import InputError
from startwin_core.storage import DRAFT, atomic_path, naming_failures, require_unused
from twin.environment import Step
from twin.radio.precoder import MAX_NOISE_BEAMS
from twin.scene import Scene

FORMAT = 2
MAX_GIGABYTES = {".npz": 20, ".mat": 2}
"""For each kind of log. MATLAB reads no larger array from a file of version 5."""


def _arrays(step: Step) -> dict[str, Tensor]:
    truth, service, action = step.truth, step.service, step.action
    return {
        "uav_xyz_m": truth.uav_xyz_m,
        "vehicle_xyz_m": truth.vehicle_xyz_m,
        "active": truth.active,
        "reflect_side": truth.reflect_side,
        "blocked_direct": truth.blocked.direct,
        "blocked_feeder": truth.blocked.feeder,
        "blocked_air": truth.blocked.air,
        "h_direct": truth.channels.direct,
        "h_feeder": truth.channels.feeder,
        "h_air": truth.channels.air,
        "coeff_reflect": step.coefficients[:, 0],
        "coeff_transmit": step.coefficients[:, 1],
        "beta": action.beta,
        "power_w": action.power_w,
        "precoder": action.power_w.sqrt()[:, None] + 0j if action.precoder is None else action.precoder,
        "queue": truth.queue,
        "arrivals": step.arrivals,
        "rate_bps": service.rate_bps,
        "secrecy_bps": service.secrecy_bps,
        "secret_packets": step.secret_packets,
        "leaked_packets": step.leaked_packets,
        "expired_packets": step.expired_packets,
        "energy_j": step.energy_j,
        **{name: part for name in ("code_rate_bps", "data_rate_bps") if (part := getattr(action, name)) is not None},
        **({} if truth.velocity_mps is None else {"velocity_mps": truth.velocity_mps}),
    }


class _Spool:
    """One array, gathered slot by slot in a file without a name, which even a killed process cannot leave behind.

    It is written with plain writes: on a full disk, writing through a memory map ends the process with SIGBUS.
    """

    def __init__(self, file: IO[bytes], episodes: int, like: NDArray) -> None:
        self._file, self._dtype, self.shape = file, like.dtype, (episodes, *like.shape[1:])

    def put(self, slot: int, first_episode: int, values: NDArray) -> None:
        if values.ndim > 1 and (missing := self.shape[-1] - values.shape[-1]):
            values = np.pad(values, [(0, 0)] * (values.ndim - 1) + [(0, missing)])
        self._file.seek((slot * self.shape[0] + first_episode) * values[0].nbytes)
        self._file.write(np.asarray(values, self._dtype).tobytes())

    def widened(self, file: IO[bytes], like: NDArray) -> "_Spool":
        """A copy in `file`, with zeros added along the last axis."""
        wider, row_bytes = _Spool(file, self.shape[0], like), self._dtype.itemsize * math.prod(self.shape[1:])
        self._file.seek(0)
        for slot, chunk in enumerate(iter(partial(self._file.read, row_bytes * self.shape[0]), b"")):
            wider.put(slot, 0, np.frombuffer(chunk, self._dtype).reshape(-1, *self.shape[1:]))
        return wider

    def read(self, slots: int) -> NDArray:
        """[episodes, slots, ...]"""
        self._file.flush()
        shape = (slots, *self.shape)
        values = np.memmap(self._file, self._dtype, "r", shape=shape) if all(shape) else np.empty(shape, self._dtype)
        return values.swapaxes(0, 1)


class SlotLog:
    """Call it with each step. The arrays are gathered on disk, so a long log takes little memory."""

    def __init__(self, new_file: Callable[[], IO[bytes]], episodes: int) -> None:
        self._new_file, self._episodes = new_file, episodes
        self._spools: dict[str, _Spool] = {}
        self._rows, self._played = slice(0, 0), 0

    def __call__(self, step: Step) -> None:
        slot = step.index
        if slot == 0:
            self._rows = slice(self._rows.stop, self._rows.stop + len(step.energy_j))
        for name, tensor in _arrays(step).items():
            values = tensor.numpy(force=True)
            if name not in self._spools:
                self._spools[name] = _Spool(self._new_file(), self._episodes, values)
            elif values.shape[1:] > self._spools[name].shape[1:]:  # The precoder has gained columns of noise.
                self._spools[name] = self._spools[name].widened(self._new_file(), values)
            self._spools[name].put(slot, self._rows.start, values)
        self._spools["uav_xyz_m"].put(slot + 1, self._rows.start, step.next_uav_xyz_m.numpy(force=True))
        self._played = slot + 1

    def take(self) -> dict[str, NDArray]:
        """The slots that were played. One antenna's precoder says no more than the powers, unless it has noise."""
        arrays = {name: spool.read(self._played + (name == "uav_xyz_m")) for name, spool in self._spools.items()}
        if arrays and arrays["precoder"].shape[-2:] == (1, arrays["power_w"].shape[-1]):
            del arrays["precoder"]
        return arrays


@contextmanager
def slot_log(path: Path, episodes: int, config: Config, scene: Scene) -> Iterator[SlotLog]:
    require_unused(path)
    if (kind := path.suffix.lower()) not in MAX_GIGABYTES:
        raise InputError(f"--log must end in {' or '.join(MAX_GIGABYTES)}, unlike {path}.")
    seats, elements, antennas = config.vehicles.seats, config.surface.elements, config.radio.bs_antennas
    values = (seats + 3) * (elements + 6) + (antennas - 1) * (elements + 2 * seats + MAX_NOISE_BEAMS)
    gigabytes = 8e-9 * episodes * config.episode.all_frames * values
    if gigabytes > MAX_GIGABYTES[kind]:
        raise InputError(
            f"The log would take {gigabytes:.1f} GB, and the limit for {kind} is {MAX_GIGABYTES[kind]}. "
            "Log fewer episodes."
        )
    folder = path.resolve().parent
    folder.mkdir(parents=True, exist_ok=True)
    with naming_failures(path), ExitStack() as files:
        log = SlotLog(lambda: files.enter_context(TemporaryFile(dir=folder, prefix=DRAFT)), episodes)
        yield log
        arrays: dict[str, Any] = {
            "format": np.asarray(FORMAT),
            "config_json": np.asarray(json.dumps(config.model_dump(mode="json"))),
            "bs_xyz_m": scene.bs_xyz_m.numpy(force=True),
            **log.take(),
        }
        with atomic_path(path) as draft, draft.open("wb") as file:
            if kind == ".mat":
                from scipy.io import savemat

                savemat(file, arrays)
            else:
                np.savez(file, allow_pickle=False, **arrays)
