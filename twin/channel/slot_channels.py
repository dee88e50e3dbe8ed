"""One slot's channels under Doppler, frame by frame."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from twin.channel.doppler import MovingChannels, Waves
from twin.channel.fading import Links, Paths, draw_channels
from twin.settings import TwinSettings

FRAMES_AT_ONCE = 10


@dataclass
class Motion:
    """Velocities in one slot: [episodes, cars, 2], and [episodes, 2 or 3] for the UAV."""

    car_mps: Tensor
    uav_before_mps: Tensor
    uav_mps: Tensor
    """Its move is known only once the first frame is played. Until then it is the last slot's."""


@dataclass(frozen=True)
class SlotChannels:
    paths: Paths
    gain: Tensor
    """[episodes, links], with shadowing, and 0 for an empty seat."""
    fading: Waves
    settings: TwinSettings

    def frames(self, motion: Motion, lag_s: float) -> Iterator[Links]:
        """The channels `lag_s` before the start of each frame."""
        settings, frames = self.settings, self.settings.episode.frames
        times_s = [frame * settings.frame_s - lag_s for frame in range(frames)]
        early = max(1, sum(time <= 0 for time in times_s))
        for first, stop, before in ((0, early, True), (early, frames, False)):
            for start in range(first, stop, FRAMES_AT_ONCE):
                some = torch.tensor(times_s[start : min(stop, start + FRAMES_AT_ONCE)], device=self.gain.device)
                yield from self._moving.at(some, motion.car_mps, motion.uav_before_mps if before else motion.uav_mps)

    @cached_property
    def _moving(self) -> MovingChannels:
        steady = draw_channels(self.paths, self.gain, None, self.settings)
        return MovingChannels(self.paths, self.gain, steady, self.fading, self.settings)
