"""From a configuration to a twin that is ready to step."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch

from bridge.episodes import Split, episode_range
from bridge.sources import TrafficSources
from bridge.sumo import Sumo
from startwin.config import Config
from startwin.terminal import progress
from sumo_networks.errors import InputError
from sumo_networks.site import load_site
from twin.environment import Twin
from twin.scene import Scene

PATHS_WORTH_THREADS = 4096
VALIDATIONS_PER_TRACE = 3


@dataclass(frozen=True)
class World:
    scene: Scene
    sources: TrafficSources

    def twin(self, traffic: str | None) -> Twin:
        """On "live" or "recorded" traffic; by default live, wherever the site has a SUMO to run."""
        live = traffic == "live" or (traffic is None and self.scene.site.info.demand != "fcd")
        return Twin(self.scene, self.sources.live if live else self.sources.recorded)

    def pooled_twin(self, split: Split, seed: int, traces: int, quiet: bool = True) -> Twin:
        """On a few recordings held in memory, which later episodes reuse with other seats and fading."""
        with progress(f"Recording {split} traffic", traces, quiet) as advance:
            return Twin(self.scene, self.sources.recorded.pooled(episode_range(split, seed, 0, traces), advance))

    def validation_twin(self, seed: int, episodes: int, quiet: bool = True) -> Twin:
        return self.pooled_twin("validation", seed, math.ceil(episodes / VALIDATIONS_PER_TRACE), quiet)


@contextmanager
def open_world(config: Config, device: str = "cpu", sumo: Sumo | None = None) -> Iterator[World]:
    """Any SUMO that the world starts is stopped on the way out."""
    site = load_site(config.site)
    scene = Scene(site, config.twin, usable_device(device))
    with TrafficSources(site, config.vehicles, config.episode, sumo) as sources:
        yield World(scene, sources)


def usable_device(name: str) -> torch.device:
    try:
        return torch.zeros(1, dtype=torch.float64, device=name).device
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        raise InputError(f"PyTorch cannot use the device '{name}': {str(error).splitlines()[0][:120]}") from None


def tune_process(config: Config) -> None:
    """For a process of our own. Threads only slow small tensors down, and denormals slow everything."""
    torch.set_flush_denormal(True)
    if "OMP_NUM_THREADS" not in os.environ and config.vehicles.seats * config.surface.elements < PATHS_WORTH_THREADS:
        torch.set_num_threads(1)
