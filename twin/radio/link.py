"""Equivalent channels, rates and secrecy (eqs. 22-30). Powers are shares of P_max, and SNRs are those at P_max."""

import math

import torch
from torch import Tensor

from twin.channel.fading import Links
from twin.settings import RadioSettings


def cascade(channels: Links) -> Tensor:
    """conj(g_m) h_br,m: the path through each element to each car, [..., cars, elements]."""
    return channels.air.conj_physical().mul_(channels.feeder.unsqueeze(-2))


def combine(rows: Tensor, matrices: Tensor) -> Tensor:
    """A product for each episode, without copying the matrices for `rows`' further leading axes.

    Shapes: [..., episodes, i, j] and [episodes, j, k] -> [..., episodes, i, k].
    """
    return torch.bmm(rows, matrices) if rows.dim() == 3 else torch.einsum("...bij,bjk->...bik", rows, matrices)


def via_surface(cascaded: Tensor, coefficients: Tensor) -> Tensor:
    """g^H Theta h_br for every car under either side's coefficients (eqs. 24 and 27).

    Shapes: [episodes, cars, elements] and [..., episodes, sides, elements] -> [..., episodes, sides, cars].
    """
    return combine(coefficients, cascaded.mT)


def own_side(by_side: Tensor, reflect_side: Tensor) -> Tensor:
    """Shapes: [..., sides, cars] and [..., cars] -> [..., cars]."""
    reflected, transmitted = by_side.unbind(dim=-2)
    return torch.where(reflect_side, reflected, transmitted)


def heard_snrs(snrs: Tensor, reflect_side: Tensor, users: int, radio: RadioSettings) -> Tensor:
    """The SNR at which each user's signal reaches that user, and its strongest eavesdropper.

    Eq. 28 grows with the SNR, so the strongest eavesdropper of eq. 30 is the one with the largest.
    Shapes: [..., sides, cars] and [..., cars] -> [..., 2, users].
    """
    own, eavesdroppers = own_side(snrs, reflect_side).split_with_sizes([users, snrs.shape[-1] - users], dim=-1)
    if not eavesdroppers.shape[-1]:
        strongest = torch.zeros_like(own)
    elif radio.eavesdropper_side == "own":
        strongest = eavesdroppers.amax(dim=-1, keepdim=True).expand_as(own)
    else:
        strongest = own_side(snrs[..., users:].amax(dim=-1, keepdim=True), reflect_side[..., :users])
    return torch.stack([own, strongest], dim=-2)


def others_share(share: Tensor, user_snr: Tensor, radio: RadioSettings) -> Tensor:
    """The power of the signals that each user's must share the band with. Shapes: [..., users] throughout.

    Under NOMA a user cancels the signals of all weaker users, and an eavesdropper is assumed to cancel the same ones.
    """
    # In double precision: the rest can be a tiny difference of powers, and a near receiver's SNR multiplies its error.
    if radio.access != "noma":
        return (share.sum(dim=-1, keepdim=True, dtype=torch.float64) - share).to(share.dtype)
    share, order = torch.broadcast_tensors(share, user_snr.argsort(dim=-1, descending=True, stable=True))
    ranked = share.gather(-1, order)
    return torch.zeros_like(share).scatter(-1, order, (ranked.cumsum(-1, dtype=torch.float64) - ranked).to(share.dtype))


def rate_bps(snr: Tensor, share: Tensor, others: Tensor, radio: RadioSettings) -> Tensor:
    """The rate of a signal beside others (eqs. 25-26 and 28-29). All arguments broadcast.

    Under orthogonal access the power's density is even, so a signal's part of the band is its part of the power.
    """
    if radio.access == "orthogonal":
        total = (share + others).clamp(min=1e-12)
        nats = share / total * torch.log1p(total * snr)
    else:
        nats = torch.log1p(share * snr / (others * snr + 1))
    return nats * (radio.bandwidth_hz / math.log(2))


def secrecy_rate_bps(user_rate_bps: Tensor, leak_rate_bps: Tensor) -> Tensor:
    """Each user's rate beyond what its strongest eavesdropper decodes (eq. 30)."""
    return (user_rate_bps - leak_rate_bps).relu()


def share_needed(goal_bps: Tensor, snr: Tensor, eavesdropper_snr: Tensor, radio: RadioSettings) -> Tensor:
    """The share at which a secrecy rate reaches a goal while others spend the rest: `rate_bps` inverted, at most 2.

    With a `eavesdropper_snr` of 0 the goal is a plain rate. Under NOMA less may do. All arguments broadcast.
    """
    nats = goal_bps * (math.log(2) / radio.bandwidth_hz)
    if radio.access == "orthogonal":
        need, headroom = nats, snr.log1p() - eavesdropper_snr.log1p()
    else:
        need = nats.clamp(max=20).expm1()
        headroom = (need * snr + (snr - eavesdropper_snr) / (1 + eavesdropper_snr)) / (1 + snr)
    return need / torch.maximum(headroom, need / 2 + 1e-12)
