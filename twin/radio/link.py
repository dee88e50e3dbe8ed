"""Equivalent channels, and who hears which side of the surface (eqs. 24 and 27)."""

import torch
from numpy.typing import NDArray
from torch import Tensor

from startwin_core.kernels import Kernel, row_share, shares
from twin.channel.fading import Links
from twin.settings.radio import RadioSettings


def cascade(channels: Links) -> Tensor:
    """conj(g_m) h_br,m: the path through each element to each car, [episodes, cars, elements]."""
    if channels.air.requires_grad or channels.feeder.requires_grad:
        return channels.air.conj() * channels.feeder.unsqueeze(-2)
    return _cascade.filled(channels.air.shape, channels.air, channels.feeder)


@Kernel
def _cascade(worker: int, workers: int, out: NDArray, air: NDArray, feeder: NDArray) -> None:
    episodes, cars, elements = out.shape
    for share in range(worker, shares(episodes * cars, elements, workers), workers):
        episode, car, first, stop = row_share(share, cars, elements, workers)
        for at in range(first, stop):
            out[episode, car, at] = air[episode, car, at].conjugate() * feeder[episode, at]


def combine(rows: Tensor, matrices: Tensor) -> Tensor:
    """A product for each episode, without copying the matrices for `rows`' further leading axes.

    Shapes: [..., episodes, i, j] and [episodes, j, k] -> [..., episodes, i, k].
    """
    if rows.dim() == 3:
        return torch.bmm(rows, matrices)
    if len(matrices) == 1 or rows.shape[:-3] == (1,):  # Then nothing would be copied anyway.
        return rows @ matrices.squeeze(0)
    return torch.einsum("...bij,bjk->...bik", rows, matrices)


def via_surface(cascaded: Tensor, coefficients: Tensor, amplitudes: Tensor | None = None) -> Tensor:
    """g^H Theta h_br for every car under either side's coefficients (eqs. 24 and 27).

    Any `amplitudes` scale the coefficients, after the sum where all elements share them.
    Shapes: [episodes, cars, elements] and [..., episodes, sides, elements] -> [..., episodes, sides, cars].
    """
    if amplitudes is not None and amplitudes.shape[-1] == 1:
        return amplitudes * combine(coefficients, cascaded.mT)
    return combine(coefficients if amplitudes is None else amplitudes * coefficients, cascaded.mT)


def own_side(by_side: Tensor, reflect_side: Tensor) -> Tensor:
    """Shapes: [..., sides, cars] and [..., cars] -> [..., cars]."""
    reflected, transmitted = by_side.unbind(dim=-2)
    return torch.where(reflect_side, reflected, transmitted)


def audible_sides(reflect_side: Tensor, radio: RadioSettings) -> Tensor:
    """Which sides of the surface an eavesdropper in each seat would hear: [..., cars] -> [..., sides, cars]."""
    sides = torch.stack([reflect_side, ~reflect_side], dim=-2)
    return sides if radio.eavesdropper_side == "own" else torch.ones_like(sides)


def listeners(reflect_side: Tensor, users: int, radio: RadioSettings) -> tuple[Tensor | slice, Tensor, Tensor]:
    """The users, then those who overhear them: each one's car, whether it hears the reflection, and whom it overhears.

    As eq. 27 is printed, an eavesdropper hears each user through that user's side, so it listens once on each side.
    Shapes: [..., cars] -> an index of cars, [..., listeners] and [..., listeners after the users, users].
    """
    of_users, others = reflect_side[..., :users], torch.ones_like(reflect_side[..., users:])
    if radio.eavesdropper_side == "own":
        return slice(None), reflect_side, others.unsqueeze(-1).expand(*others.shape, users)
    cars, sides = torch.arange(reflect_side.shape[-1], device=others.device), torch.cat([others, ~others], dim=-1)
    overhears = sides.unsqueeze(-1) == of_users.unsqueeze(-2)
    return torch.cat([cars, cars[users:]]), torch.cat([of_users, sides], dim=-1), overhears


def strongest_listeners(gains: Tensor, reflect_side: Tensor, users: int, radio: RadioSettings) -> Tensor:
    """The gain of each user and of its strongest eavesdropper. With one antenna, that one decodes the most (eq. 30).

    Shapes: [..., sides, cars] and [..., cars] -> [..., 2, users].
    """
    own, others = own_side(gains, reflect_side).split_with_sizes([users, gains.shape[-1] - users], dim=-1)
    if not others.shape[-1]:
        strongest = torch.zeros_like(own)
    elif radio.eavesdropper_side == "own":
        strongest = others.amax(dim=-1, keepdim=True).expand_as(own)
    else:
        strongest = own_side(gains[..., users:].amax(dim=-1, keepdim=True), reflect_side[..., :users])
    return torch.stack([own, strongest], dim=-2)
