"""From settings to a twin that is ready to step."""

import ctypes
import math
import os
import platform
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch

from bridge.episodes import Episode, Split, episode_range
from bridge.live.sumo import Sumo
from bridge.sources import TrafficSources
from bridge.traffic.windows import Windows
from startwin.text.terminal import progress
from startwin.users_code.loading import load_named
from startwin_core.errors import InputError
from startwin_core.helper import usable_cores
from sumo_networks.site import load_site
from twin.channel.propagation import ChannelLaw
from twin.control.isolation import isolated_law, isolated_reward
from twin.environment import Twin
from twin.scene import Scene
from twin.service.reward import Reward
from twin.settings import TwinSettings

if TYPE_CHECKING:
    from startwin.config.compose import Config

PATHS_WORTH_THREADS, MAX_THREADS = 4096, 8
VALIDATIONS_PER_TRACE = 3
KEEP_FREED_MEMORY = {-1: 2**28, -3: 2**25}
"""glibc's M_TRIM_THRESHOLD and M_MMAP_THRESHOLD. By default, each large tensor pays for fresh pages."""


@dataclass(frozen=True)
class World:
    scene: Scene
    sources: TrafficSources

    def is_live(self, traffic: str | None) -> bool:
        """Of "live" or "recorded" traffic; by default live, wherever the site has a SUMO to run."""
        if traffic not in ("live", "recorded", None):
            raise InputError(f"traffic must be 'live' or 'recorded', not '{traffic}'.")
        return traffic == "live" or (traffic is None and self.scene.site.info.demand != "fcd")

    def twin(self, traffic: str | None) -> Twin:
        if not self.is_live(traffic):
            return Twin(self.scene, self.sources.recorded)
        is_crowded = _is_large(self.scene.settings) and torch.get_num_threads() >= usable_cores()
        return Twin(self.scene, self.sources.in_lockstep if is_crowded else self.sources.live)

    def prepare(self, episodes: Sequence[Episode], quiet: bool = True) -> Windows | None:
        """Record as much of a site's own traffic as these episodes need."""
        if (info := self.scene.site.info).demand == "generated":
            return None
        begin_s, end_s = info.period_s or (0, 0)
        slots = math.ceil((end_s - begin_s) / self.scene.settings.episode.slot_s)
        with progress("Recording the scenario, at most", slots, quiet) as advance:
            return self.sources.windows(episodes, advance)

    def pooled_twin(self, split: Split, seed: int, traces: int, quiet: bool = True) -> Twin:
        """On a few recordings held in memory, which later episodes reuse with other seats and fading."""
        self.prepare(episodes := episode_range(split, seed, 0, traces), quiet)
        with progress(f"Recording {split} traffic", traces, quiet) as advance:
            return Twin(self.scene, self.sources.recorded.pooled(episodes, advance))

    def validation_twin(self, seed: int, episodes: int, quiet: bool = True) -> Twin:
        return self.pooled_twin("validation", seed, math.ceil(episodes / VALIDATIONS_PER_TRACE), quiet)


@contextmanager
def world_of(
    site_name: str | Path,
    settings: TwinSettings,
    device: str = "cpu",
    sumo: Sumo | None = None,
    channel_law: ChannelLaw | None = None,
    reward: Reward | None = None,
) -> Iterator[World]:
    """Any SUMO that the world starts is stopped on the way out."""
    site = load_site(site_name)
    own = isolated_law(channel_law) if channel_law else None, isolated_reward(reward) if reward else None
    scene = Scene(site, settings, usable_device(device), *own)
    with TrafficSources(site, settings.vehicles, settings.episode, sumo, settings.car_details) as sources:
        yield World(scene, sources)


def open_world(
    config: "Config", device: str = "cpu", sumo: Sumo | None = None, own: Mapping[str, Any] | None = None
) -> AbstractContextManager[World]:
    """`own` holds functions in place of those that `config.code` names."""
    law, reward = ((own or {}).get(name) or (load_named(address) if address else None) for name, address in config.code)
    return world_of(config.site, config.twin, device, sumo, law, reward)


def usable_device(name: str) -> torch.device:
    if name.partition(":")[0] not in ("cpu", "cuda"):
        raise InputError(f"startwin cannot use the device '{name}'. Give cpu, cuda or cuda:N.")
    try:
        device = torch.zeros(1, device=name).device
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"PyTorch cannot use the device '{name}': {str(error).splitlines()[0][:120]}") from None
    if device.type == "cuda":
        if not find_spec("numba_cuda"):
            major = str(torch.version.cuda).partition(".")[0]
            raise InputError(f'A GPU also needs Numba\'s CUDA target. Run: pip install "numba-cuda[cu{major}]"')
        torch.cuda.set_device(device)
    return device


def tune_process(config: "Config", large_batches: bool = False, live: bool = False) -> None:
    """For a process of our own. Threads only slow small tensors down, and denormals slow everything."""
    torch.set_flush_denormal(True)
    if platform.libc_ver()[0] == "glibc":
        for option, value in KEEP_FREED_MEMORY.items():
            ctypes.CDLL(None).mallopt(option, value)
    most = max(1, min(torch.get_num_threads(), MAX_THREADS, usable_cores() - live))  # Live SUMO takes a core.
    if "OMP_NUM_THREADS" not in os.environ:
        torch.set_num_threads(most if large_batches or _is_large(config) else 1)


def _is_large(settings: TwinSettings) -> bool:
    return settings.vehicles.seats * settings.surface.elements >= PATHS_WORTH_THREADS
