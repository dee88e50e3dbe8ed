"""The beam action: one number a car in place of two phases an element, which no learner masters."""

from dataclasses import replace
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from startwin_core.tensors import squared_magnitude, tensor_record
from twin.control.action import Action, to_beta, to_move_m, to_shares, to_total_w
from twin.control.flat_state import path_strength
from twin.radio.link import audible_sides, combine
from twin.radio.slot import SlotState
from twin.radio.surface import side_amplitudes
from twin.settings import TwinSettings

WEIGHT_RANGE = 2.5
ALIGNING_ROUNDS, NULLING_ROUNDS = 3, 2
MAX_NULLING_STEP = 3.0
LEAST_POWER_SHARE = 0.024
"""As a fraction of an equal share of the power."""
FAINTEST = 1e-15


@tensor_record
class Choice:
    """Two ways to spend a slot: sharing the power, or focusing it on one user.

    At a high SNR a user gains most from having all of it, since any other signal drowns its own. No gradient leads
    from sharing to that, so it is a choice of its own, and HC-SAC's update weighs both options by their chances.
    """

    options: Action
    """All but its move have a first axis of the two options."""
    focus: Tensor
    """[batch], in [-1, 1]: positive for the second option."""

    @property
    def chances(self) -> Tensor:
        return torch.stack([1 - self.focus, 1 + self.focus]) / 2

    @property
    def action(self) -> Action:
        return picked(self.options, (self.focus > 0).long())


def picked(options: Action, index: Tensor) -> Action:
    """For each episode, one of several actions that share a move."""
    rows = index, torch.arange(len(index), device=index.device)
    phases = None if options.phases is None else options.phases[rows]
    return replace(options, beta=options.beta[rows], phases=phases, power_w=options.power_w[rows])


@tensor_record
class PathStatistics:
    """What beams need to know of the paths through the surface, found once for a slot."""

    strength: Tensor
    """[batch, cars]: the RMS amplitude of each car's paths."""
    scale: Tensor
    """Its inverse, or 0 for a car that the surface does not reach."""
    overlap: Tensor
    """[batch, cars, cars]: the complex correlation of two cars' paths."""

    @classmethod
    def of(cls, cascaded: Tensor) -> Self:
        strength = path_strength(cascaded)
        scale = (strength > FAINTEST) / strength.clamp(min=FAINTEST)
        overlap = cascaded @ cascaded.mH * (scale.unsqueeze(-1) * scale.unsqueeze(-2) / cascaded.shape[-1])
        return cls(strength, scale, overlap)


class Outputs(NamedTuple):
    """The parts of the beam action, each [batch, ...] in [-1, 1]."""

    move: Tensor
    beta: Tensor
    beams: Tensor
    """One for each car."""
    logits: Tensor
    """One for each user."""
    focus: Tensor
    level: Tensor
    """Of the total power; empty unless that is controlled."""


def _sizes(settings: TwinSettings) -> list[int]:
    return [2, 1, settings.vehicles.seats, settings.vehicles.users, 1, int(settings.radio.power_control)]


def beam_size(settings: TwinSettings) -> int:
    return sum(_sizes(settings))


def split_outputs(squashed: Tensor, settings: TwinSettings) -> Outputs:
    return Outputs(*squashed.split(_sizes(settings), dim=-1))


def sparse_shares(logits: Tensor, active_users: Tensor) -> Tensor:
    """Eq. 72, but a softmax never reaches 0, and even a crumb of power drowns a near user."""
    shares = (to_shares(logits, active_users) - LEAST_POWER_SHARE / logits.shape[-1]).relu()
    return shares / shares.sum(dim=-1, keepdim=True).clamp(min=1e-6)


def only_the_best(merits: Tensor, active_users: Tensor) -> Tensor:
    """1 for the active user of the highest merit, else 0."""
    best = merits.masked_fill(~active_users, -torch.inf).argmax(dim=-1, keepdim=True)
    return torch.zeros_like(merits).scatter_(-1, best, 1.0) * active_users


def from_beams(state: SlotState, bearings: PathStatistics, squashed: Tensor, settings: TwinSettings) -> Choice:
    """The whole action from [batch, beam_size] outputs. Focusing gives all the power to the largest logit."""
    outputs, active = split_outputs(squashed, settings), state.active_users
    beta = to_beta(outputs.beta[:, 0])
    shares = torch.stack([sparse_shares(outputs.logits, active), only_the_best(outputs.logits, active)])
    phases = beam_phases(state, bearings, beta, outputs.beams, settings)
    power_w = shares * to_total_w(outputs.level, settings)
    options = Action(to_move_m(outputs.move, settings), beta.expand(2, -1), phases.expand(2, *phases.shape), power_w)
    return Choice(options, outputs.focus[:, 0])


class _Unit(torch.autograd.Function):
    """z / |z|. Written out, its gradient takes a third of the passes over the elements that PyTorch's would."""

    @staticmethod
    def forward(context: Any, values: Tensor) -> Tensor:
        scale = squared_magnitude(values).add_(1e-6).rsqrt_().to(values.dtype)
        context.save_for_backward(unit := values * scale, scale)
        return unit

    @staticmethod
    def backward(context: Any, slope: Tensor) -> Tensor:
        unit, scale = context.saved_tensors
        return torch.addcmul(slope, unit * unit, slope.conj_physical(), value=-1).mul_(scale).mul_(0.5)


def beam_phases(
    state: SlotState, bearings: PathStatistics, beta: Tensor, squashed: Tensor, settings: TwinSettings
) -> Tensor:
    """Phases that point at the users and away from the eavesdroppers.

    A user's entry of `squashed`, in [-1, 1], weights its beam, which is turned to add to its direct path. An
    eavesdropper's entry says how hard the sides that it hears are then pushed to cancel what it receives.
    Shapes: [..., batch] and [..., batch, cars] -> [..., batch, sides, elements].
    """
    users, elements = settings.vehicles.users, settings.surface.elements
    sizes = [users, settings.vehicles.eavesdroppers]
    on_side = torch.stack([state.reflect_side, ~state.reflect_side], dim=-2) & state.active.unsqueeze(-2)
    scale = bearings.scale.unsqueeze(-2)
    (on_side, _), (weights, push), (direct, eavesdropper_direct), (scale, eavesdropper_scale) = (
        values.split_with_sizes(sizes, dim=-1)
        for values in (on_side, squashed.unsqueeze(-2), state.direct.unsqueeze(-2) * scale, scale)
    )
    paths, eavesdropper_paths = state.cascaded.split_with_sizes(sizes, dim=-2)
    amplitudes = side_amplitudes(beta, settings.surface)
    reach = amplitudes.mean(dim=-1, keepdim=True).clamp(min=1e-3) * elements

    weights = torch.nn.functional.normalize(on_side * (WEIGHT_RANGE * weights).exp(), dim=-1)
    anchor, steady = direct.conj() / reach.detach(), weights.detach()
    turns, overlap = anchor.sgn(), bearings.overlap[:, :users, :users].contiguous()
    for _ in range(ALIGNING_ROUNDS):  # Beams that overlap must add, to one another as well as to the direct paths.
        turned = steady * turns
        turns = (anchor + combine(turned, overlap)).sub(turned, alpha=0.7).sgn()
    conjugate = combine(weights * scale * turns, paths) + 0.01  # The 0.01 gives a side without users a phase.

    if settings.vehicles.eavesdroppers:
        hears = (audible_sides(state.reflect_side, settings.radio) & state.active.unsqueeze(-2))[..., users:]
        push = hears * eavesdropper_scale * (MAX_NULLING_STEP / 2) * (push + 1)
        for _ in range(NULLING_ROUNDS):
            conjugate = _Unit.apply(conjugate)
            if amplitudes.shape[-1] > 1:  # The elements differ.
                sent = combine(amplitudes * conjugate, eavesdropper_paths.mH)
            else:
                sent = amplitudes * combine(conjugate, eavesdropper_paths.mH)
            # The conjugate of what each eavesdropper receives, as a share of the most that the side could send it.
            leak = (eavesdropper_direct.conj() + eavesdropper_scale * sent) / reach
            conjugate = conjugate - combine(push * (1 + squared_magnitude(leak)).rsqrt() * leak, eavesdropper_paths)
    real, imaginary = torch.view_as_real(conjugate).movedim(-1, 0).contiguous()
    return torch.atan2(-imaginary, real + 1e-6)
