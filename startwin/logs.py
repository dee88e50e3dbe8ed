"""`--log`: every slot of every episode, enough to recompute each result."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from startwin.config import Config
from sumo_networks.errors import InputError
from sumo_networks.storage import atomic_path, require_unused
from twin.environment import Step
from twin.scene import Scene

FORMAT = 1
MAX_GIGABYTES = 20


def _arrays(step: Step) -> dict[str, Tensor]:
    truth, service = step.truth, step.service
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
        "beta": step.action.beta,
        "power_w": step.action.power_w,
        "queue": truth.queue,
        "arrivals": step.arrivals,
        "rate_bps": service.rate_bps,
        "secrecy_bps": service.secrecy_bps,
        "energy_j": step.energy_j,
    }


class SlotLog:
    """Call it with each step. The arrays are gathered on disk, so a long log takes little memory."""

    def __init__(self, folder: Path, episodes: int, slots: int) -> None:
        self._folder, self._episodes, self._slots = folder, episodes, slots
        self._arrays: dict[str, NDArray] = {}
        self._rows, self._played = slice(0, 0), 0

    def __call__(self, step: Step) -> None:
        slot = step.truth.slot
        if slot == 0:
            self._rows = slice(self._rows.stop, self._rows.stop + len(step.energy_j))
        for name, tensor in _arrays(step).items():
            values = tensor.numpy(force=True)
            if name not in self._arrays:
                shape = (self._episodes, self._slots + (name == "uav_xyz_m"), *values.shape[1:])
                self._arrays[name] = np.memmap(self._folder / name, values.dtype, "w+", shape=shape)
            self._arrays[name][self._rows, slot] = values
        self._arrays["uav_xyz_m"][self._rows, slot + 1] = step.next_uav_xyz_m.numpy(force=True)
        self._played = slot + 1

    def take(self) -> dict[str, NDArray]:
        """The slots that were played."""
        arrays, self._arrays = self._arrays, {}
        return {name: values[:, : self._played + (name == "uav_xyz_m")] for name, values in arrays.items()}


@contextmanager
def slot_log(path: Path, episodes: int, config: Config, scene: Scene) -> Iterator[SlotLog]:
    require_unused(path)
    gigabytes = 8e-9 * episodes * config.episode.slots * (config.vehicles.seats + 3) * (config.surface.elements + 6)
    if gigabytes > MAX_GIGABYTES:
        raise InputError(
            f"The log would take {gigabytes:.0f} GB, and the limit is {MAX_GIGABYTES}. Log fewer episodes."
        )
    with (
        atomic_path(path) as draft,
        TemporaryDirectory(dir=draft.parent, prefix=".log-", ignore_cleanup_errors=True) as scratch,
    ):
        log = SlotLog(Path(scratch), episodes, config.episode.slots)
        yield log
        fixed = {
            "format": FORMAT,
            "config_json": json.dumps(config.model_dump(mode="json")),
            "bs_xyz_m": scene.bs_xyz_m.cpu(),
        }
        with draft.open("wb") as file:
            np.savez(
                file, allow_pickle=False, **{name: np.asarray(value) for name, value in fixed.items()}, **log.take()
            )
