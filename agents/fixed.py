"""The controllers that learn nothing: equal power, hovering, and half the power to each side."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from agents.controller import Controller
from bridge.episodes import Episode
from twin.action import Action, to_power_w
from twin.environment import Observation
from twin.scene import Scene
from twin.slot import SlotState


class NoSurface(Controller):
    def act(self, observation: Observation) -> Action:
        zeros = torch.zeros_like(observation.queue)
        return Action(
            move_m=torch.zeros_like(observation.uav_xyz_m[:, :2]),
            beta=zeros[:, 0] + 0.5,
            phases=self.phases(observation),
            power_w=to_power_w(zeros, observation.state.active_users, self.settings),
        )

    def phases(self, observation: Observation) -> Tensor | None:
        return None


class RandomPhase(NoSurface):
    def reset(self, episodes: Sequence[Episode]) -> None:
        self._rngs = [episode.rng("controller") for episode in episodes]

    def phases(self, observation: Observation) -> Tensor:
        return random_phases(self._rngs, self.scene)


def random_phases(rngs: Sequence[np.random.Generator], scene: Scene) -> Tensor:
    turns = np.stack([rng.random((2, scene.settings.surface.elements), np.float32) for rng in rngs])
    return 2 * math.pi * torch.from_numpy(turns).to(scene.device)


class Beams(NoSurface):
    def phases(self, observation: Observation) -> Tensor:
        return equal_beams(observation.state)


def equal_beams(state: SlotState) -> Tensor:
    """Each side's phases: the angle of the sum of its users' beams, each turned to add to that user's direct path.

    A side without users gets 0. Returns [..., sides, elements].
    """
    users = state.queue.shape[-1]
    reflect = state.reflect_side[..., :users]
    on_side = torch.stack([reflect, ~reflect], dim=-2) * state.active_users[..., None, :]
    beams = (on_side * state.direct[..., None, :users].sgn()) @ state.cascaded[..., :users, :].sgn().conj()
    return beams.angle() * on_side.any(dim=-1, keepdim=True)
