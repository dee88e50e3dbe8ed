"""The beam action: one number a car in place of two phases an element, which no learner masters."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from twin.action import Action, to_beta, to_move_m, to_power_w
from twin.link import equivalent_channels, squared_magnitude
from twin.settings import TwinSettings
from twin.slot import SlotState
from twin.surface import side_amplitudes

WEIGHT_RANGE = 2.5
ALIGNING_ROUNDS, NULLING_ROUNDS = 3, 2
MAX_NULLING_STEP = 3.0
CRUMB = 0.024
"""As a fraction of an equal share of the power."""


@dataclass(frozen=True)
class Choice:
    """An action with two ways to spend the power.

    At a high SNR a user gains most from having all of it, since any other signal drowns its own. No gradient leads
    from sharing to that, so it is a choice of its own, and HC-SAC's update weighs both options by their chances.
    """

    options: Action
    """Its powers are [2, batch, users]: shared by eq. 72, or all to the user with the largest share."""
    focus: Tensor
    """[batch], in [-1, 1]: positive for the second option."""

    @property
    def chances(self) -> Tensor:
        return torch.stack([1 - self.focus, 1 + self.focus]) / 2

    @property
    def action(self) -> Action:
        shared_w, focused_w = self.options.power_w
        return replace(self.options, power_w=torch.where(self.focus[:, None] > 0, focused_w, shared_w))


def power_options(logits: Tensor, active_users: Tensor, settings: TwinSettings) -> Tensor:
    """A `Choice`'s two options. A softmax never reaches 0, and even a crumb drowns a near user, so crumbs are cut."""
    full_w = settings.radio.power_w
    shared_w = (to_power_w(logits, active_users, settings) - CRUMB * full_w / logits.shape[-1]).clamp(min=0)
    shared_w = shared_w * (full_w / shared_w.sum(dim=-1, keepdim=True).clamp(min=1e-6 * full_w))
    leader = torch.nn.functional.one_hot(shared_w.argmax(dim=-1), shared_w.shape[-1]) * active_users
    return torch.stack([shared_w, leader * full_w])


def beam_size(settings: TwinSettings) -> int:
    return 4 + settings.vehicles.seats + settings.vehicles.users


def split_outputs(squashed: Tensor, settings: TwinSettings) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
    """The move [batch, 2], beta [batch], beam weights [batch, cars], power logits [batch, users] and focus [batch]."""
    move, beta, beams, logits, focus = squashed.split([2, 1, settings.vehicles.seats, settings.vehicles.users, 1], -1)
    return move, beta[:, 0], beams, logits, focus[:, 0]


def from_beams(state: SlotState, strength: Tensor, squashed: Tensor, settings: TwinSettings) -> Choice:
    """The whole action from [batch, beam_size] outputs in [-1, 1]."""
    move, beta, beams, logits, focus = split_outputs(squashed, settings)
    beta, power_w = to_beta(beta), power_options(logits, state.active_users, settings)
    phases = beam_phases(state, strength, beta, beams, settings)
    return Choice(Action(to_move_m(move, settings), beta, phases, power_w), focus)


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
    paths, direct = state.cascaded * scale[..., None], state.direct * scale
    amplitude = side_amplitudes(beta, settings.surface)[..., None].clamp(min=1e-3)
    with torch.no_grad():
        overlap = paths[:, :users] @ paths[:, :users].mT.conj() / elements
        anchor = direct[:, None, :users].conj() / (amplitude * elements)
        turns = anchor.sgn()
        for _ in range(ALIGNING_ROUNDS):  # Beams that overlap must add, to one another as well as to the direct paths.
            turns = (anchor + (weights * turns) @ overlap - 0.7 * weights * turns).sgn()
    conjugate = _unit((weights * turns) @ paths[:, :users] + 0.01)  # The 0.01 gives a side without users a phase.

    if settings.vehicles.eavesdroppers:
        hears = on_side[..., users:] if settings.radio.eavesdropper_side == "own" else state.active[:, None, users:]
        push = hears * (MAX_NULLING_STEP / 2 * (squashed[:, None, users:] + 1))
        paths, direct = paths[:, users:], direct[:, users:]
        for _ in range(NULLING_ROUNDS):
            # What each eavesdropper receives, as a share of the most that the side could send it.
            leak = equivalent_channels(direct, paths, amplitude * conjugate.conj()) / (amplitude * elements)
            step = push * (1 + squared_magnitude(leak)).rsqrt() * leak.conj()
            conjugate = _unit(conjugate - step @ paths)
    return torch.atan2(-conjugate.imag, conjugate.real)
