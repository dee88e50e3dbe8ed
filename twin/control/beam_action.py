"""The beam action: one number a car in place of two phases an element, which no learner masters."""

from dataclasses import replace
from typing import Any, Self

import torch
from torch import Tensor

from startwin_core.layout import Layout
from startwin_core.tensors import map_tensors, squared_magnitude, tensor_record
from twin.control.action import (
    Action,
    high_level_layout,
    precoded,
    to_beta,
    to_move_m,
    to_shares,
    to_total_w,
    with_options,
)
from twin.control.flat_state import path_strength
from twin.radio.link import audible_sides, combine, via_surface
from twin.radio.state import SlotState
from twin.radio.surface import side_amplitudes
from twin.settings import TwinSettings

WEIGHT_RANGE = 2.5
"""Two beams' amplitudes differ by at most exp of twice this. More can ignore a user better, but is harder to learn."""
ALIGNING_ROUNDS, NULLING_ROUNDS = 3, 2
"""More rounds cost time in every update, and gain almost nothing."""
MAX_NULLING_STEP = 3.0
LEAST_POWER_SHARE = 0.024
"""As a fraction of an equal share. A larger one cuts off users that need little."""
FAINTEST = 1e-15


@tensor_record
class Choice:
    """Two options for a slot: sharing the power, or giving all of it to a single user.

    At a high SNR a user gains most from having all of it, since any other signal drowns its own. No gradient leads
    from sharing to that, so it is a choice of its own, and HC-SAC's update weighs both options by their probabilities.
    """

    options: Action
    """All but its move have a first axis of the two options, the shared one first."""
    single_user: Tensor
    """[batch], in [-1, 1]: positive for the second option."""

    @property
    def probabilities(self) -> Tensor:
        return torch.stack([1 - self.single_user, 1 + self.single_user]) / 2

    @property
    def action(self) -> Action:
        return picked(self.options, (self.single_user > 0).long())


def picked(options: Action, index: Tensor) -> Action:
    """For each episode, one of several actions that share a move."""
    rows = index, torch.arange(len(index), device=index.device)
    parts: dict[str, Any] = {name: part for name, part in vars(options).items() if name != "move_m"}
    return replace(options, **{name: part[rows] for name, part in parts.items() if part is not None})


def joined(*options: Action) -> Action:
    """Several sets of options as one, with the first one's move."""
    return replace(map_tensors(lambda *parts: torch.cat(parts), *options), move_m=options[0].move_m)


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


def low_level_layout(settings: TwinSettings) -> Layout:
    """A beam weight or a nulling strength for each car, a power logit for each user, and the choice of option."""
    vehicles = settings.vehicles
    return with_options(Layout(("beams", vehicles.seats), ("logits", vehicles.users), "single_user"), settings)


def beam_layout(settings: TwinSettings) -> Layout:
    return high_level_layout(settings) + low_level_layout(settings)


def sparse_shares(logits: Tensor, active_users: Tensor) -> Tensor:
    """Eq. 72, but a softmax never reaches 0, and even a tiny share drowns a near user."""
    shares = (to_shares(logits, active_users) - LEAST_POWER_SHARE / logits.shape[-1]).relu()
    return shares / shares.sum(dim=-1, keepdim=True).clamp(min=1e-6)


def only_the_best(merits: Tensor, active_users: Tensor) -> Tensor:
    """1 for the active user of the highest merit, else 0."""
    best = merits.masked_fill(~active_users, -torch.inf).argmax(dim=-1, keepdim=True)
    return torch.zeros_like(merits).scatter_(-1, best, 1.0) * active_users


def from_beams(state: SlotState, statistics: PathStatistics, squashed: Tensor, settings: TwinSettings) -> Choice:
    """From [batch, beam_layout] in [-1, 1]. The single-user option gives all the power to the largest logit."""
    parts, active = beam_layout(settings).split(squashed), state.active_users
    beta = to_beta(parts["beta"])
    phases = beam_phases(state, statistics, beta, parts["beams"], settings)
    shares = torch.stack([sparse_shares(parts["logits"], active), only_the_best(parts["logits"], active)])
    power_w = shares * to_total_w(parts.get("level"), settings)
    options = Action(to_move_m(parts["move"], settings), beta.expand(2, -1), phases.expand(2, *phases.shape), power_w)
    return Choice(precoded(options, parts, settings), parts["single_user"])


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
    state: SlotState, statistics: PathStatistics, beta: Tensor, squashed: Tensor, settings: TwinSettings
) -> Tensor:
    """Phases that point at the users and away from the eavesdroppers.

    A user's entry of `squashed`, in [-1, 1], weights its beam, which is turned to add to its direct path. An
    eavesdropper's entry says how hard the sides that it hears are then pushed to cancel what it receives.
    Shapes: [..., batch] and [..., batch, cars] -> [..., batch, sides, elements].
    """
    users, sizes = settings.vehicles.users, [settings.vehicles.users, settings.vehicles.eavesdroppers]
    seated, scales = state.active.unsqueeze(-2), statistics.scale.unsqueeze(-2)
    weights, nulling = squashed.unsqueeze(-2).split_with_sizes(sizes, dim=-1)
    direct, null_direct = (state.direct.unsqueeze(-2) * scales).conj().split_with_sizes(sizes, dim=-1)
    scale, null_scale = scales.split_with_sizes(sizes, dim=-1)
    paths, null_paths = state.cascaded.split_with_sizes(sizes, dim=-2)
    amplitudes = side_amplitudes(beta, settings.surface)
    reach = amplitudes.mean(dim=-1, keepdim=True).clamp(min=1e-3) * settings.surface.elements

    # Each side's weighted sum of beams. Those that overlap must add to one another, as well as to the direct paths.
    on_side = (torch.stack([state.reflect_side, ~state.reflect_side], dim=-2) & seated)[..., :users]
    weights = torch.nn.functional.normalize(on_side * (WEIGHT_RANGE * weights).exp(), dim=-1)
    anchor, steady = direct / reach.detach(), weights.detach()
    turns, overlap = anchor.sgn(), statistics.overlap[:, :users, :users].contiguous()
    for _ in range(ALIGNING_ROUNDS):
        turned = steady * turns
        turns = (anchor + combine(turned, overlap)).sub(turned, alpha=0.7).sgn()
    conjugate = combine(weights * scale * turns, paths) + 0.01  # The 0.01 gives a side without users a phase.

    # Projections away from what each eavesdropper receives, as a share of the most that the side could send it.
    if settings.vehicles.eavesdroppers:
        hears = (audible_sides(state.reflect_side, settings.radio) & seated)[..., users:]
        step = hears * null_scale * (MAX_NULLING_STEP / 2) * (nulling + 1)
        for _ in range(NULLING_ROUNDS):
            conjugate = _Unit.apply(conjugate)
            sent = via_surface(null_paths.conj(), conjugate, amplitudes)
            leak = (null_direct + null_scale * sent) / reach
            conjugate = conjugate - combine(step * (1 + squared_magnitude(leak)).rsqrt() * leak, null_paths)
    real, imaginary = torch.view_as_real(conjugate).movedim(-1, 0).contiguous()
    return torch.atan2(-imaginary, real + 1e-6)
