"""The controllers that learn nothing: equal power, half of it to each side, and hovering or a straight flight."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from bridge.episodes import Episode
from startwin_core.graphs.graphed import Graphed
from startwin_core.kernels import Kernel, row_share, shares
from twin.control.action import Action
from twin.control.controller import Controller
from twin.control.observation import Observation
from twin.radio.state import SlotState
from twin.scene import Scene

FAINTEST = np.float32(1e-37)


class NoSurface(Controller):
    def __init__(self, scene: Scene) -> None:
        super().__init__(scene)
        self._act = Graphed(self._decide)

    def act(self, observation: Observation) -> Action:
        return self._act(observation)

    def _decide(self, observation: Observation) -> Action:
        active = observation.state.active_users
        return Action(
            move_m=self.scene.airspace.straight_move_m(observation.uav_xyz_m, observation.slot),
            beta=torch.full_like(observation.last_beta, 0.5),
            phases=self.phases(observation),
            power_w=active * (self.settings.radio.power_w / active.sum(dim=-1, keepdim=True).clamp(min=1)),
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

    A side without users gets 0. Returns [episodes, sides, elements].
    """
    (episodes, users), elements = state.queue.shape, state.cascaded.shape[-1]
    turns = state.direct[:, :users].sgn()  # 0 for an empty seat.
    beams = turns.real.new_zeros(2, episodes, 2, elements)
    _add_beams(beams, turns.contiguous(), state.reflect_side.contiguous(), state.cascaded.contiguous())
    return torch.atan2(beams[1], beams[0])


@Kernel
def _add_beams(worker: int, workers: int, out: NDArray, turns: NDArray, reflect_side: NDArray, paths: NDArray) -> None:
    """`out` holds the real parts, then the imaginary ones."""
    episodes, elements = len(paths), paths.shape[-1]
    for share in range(worker, shares(episodes, elements, workers), workers):
        episode, _, first, stop = row_share(share, 1, elements, workers)
        for user in range(turns.shape[1]):
            turn, side = turns[episode, user], 1 - reflect_side[episode, user]
            for at in range(first, stop):
                path = paths[episode, user, at]
                beam, size = (
                    turn * path.conjugate(),
                    math.sqrt(path.real * path.real + path.imag * path.imag + FAINTEST),
                )
                out[0, episode, side, at] += beam.real / size
                out[1, episode, side, at] += beam.imag / size
