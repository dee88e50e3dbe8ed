"""The beam action: one number a car in place of two phases an element, which no learner masters."""

import torch
from torch import Tensor

from twin.link import equivalent_channels, squared_magnitude
from twin.settings import TwinSettings
from twin.slot import SlotState
from twin.surface import side_amplitudes

WEIGHT_RANGE = 2.5
NULLING_ROUNDS = 2
MAX_NULLING_STEP = 3.0


def _unit(values: Tensor) -> Tensor:
    return values * (squared_magnitude(values) + 1e-6).rsqrt()


def beam_phases(state: SlotState, strength: Tensor, beta: Tensor, squashed: Tensor, settings: TwinSettings) -> Tensor:
    """Phases that point at the users and away from the eavesdroppers.

    A user's entry of `squashed`, in [-1, 1], weights its beam, which is turned to add to its direct path. An
    eavesdropper's entry says how hard the sides that it hears are then pushed to cancel what it receives.
    Shapes: [batch, cars], [batch] and [batch, cars] -> [batch, sides, elements].
    """
    users, elements = settings.vehicles.users, settings.surface.elements
    scale = state.active / strength.clamp(min=1e-18)
    on_side = torch.stack([state.reflect_side, ~state.reflect_side], dim=-2) * state.active[:, None]

    weights = on_side[..., :users] * (WEIGHT_RANGE * squashed[:, None, :users]).exp()
    weights = torch.nn.functional.normalize(weights, dim=-1)
    aims = weights * (state.direct[:, :users].sgn().conj() * scale[:, :users])[:, None]
    conjugate = _unit(aims @ state.cascaded[:, :users] + 0.01)  # The 0.01 gives a side without users a phase.

    if settings.vehicles.eavesdroppers:
        hears = on_side[..., users:] if settings.radio.eavesdropper_side == "own" else state.active[:, None, users:]
        push = hears * (MAX_NULLING_STEP / 2 * (squashed[:, None, users:] + 1))
        paths, direct = (state.cascaded * scale[..., None])[:, users:], (state.direct * scale)[:, users:]
        amplitude = side_amplitudes(beta, settings.surface)[..., None].clamp(min=1e-3)
        for _ in range(NULLING_ROUNDS):
            # What each eavesdropper receives, as a share of the most that the side could send it.
            leak = equivalent_channels(direct, paths, amplitude * conjugate.conj()) / (amplitude * elements)
            step = push * (1 + squared_magnitude(leak)).rsqrt() * leak.conj()
            conjugate = _unit(conjugate - step @ paths)
    return torch.atan2(-conjugate.imag, conjugate.real)
