"""Equivalent channels, rates and secrecy (eqs. 22-30)."""

import math

import torch
from torch import Tensor

from twin.channel import Links
from twin.settings import RadioSettings


def cascade(channels: Links) -> Tensor:
    """conj(g_m) h_br,m: the path through each element to each car, [..., cars, elements]."""
    return channels.air.conj() * channels.feeder[..., None, :]


def equivalent_channels(direct: Tensor, cascaded: Tensor, coefficients: Tensor) -> Tensor:
    """h_d + g^H Theta h_br for every car under either side's coefficients (eqs. 24 and 27).

    Shapes: [..., cars], [..., cars, elements] and [..., sides, elements] -> [..., sides, cars].
    """
    return direct[..., None, :] + coefficients @ cascaded.mT


def squared_magnitude(amplitude: Tensor) -> Tensor:
    return amplitude.real.square() + amplitude.imag.square()


def heard_gains(
    gains: Tensor, reflect_side: Tensor, active: Tensor, users: int, radio: RadioSettings
) -> tuple[Tensor, Tensor]:
    """The power gain with which each user's signal reaches that user, and its strongest eavesdropper.

    Eq. 28 grows with the gain, so the strongest eavesdropper of eq. 30 is the one with the largest.
    Shapes: [..., sides, cars] and [..., cars] twice -> [..., users] twice.
    """
    gains = gains * active[..., None, :]
    own = torch.where(reflect_side, gains[..., 0, :], gains[..., 1, :])
    if gains.shape[-1] == users:
        return own, torch.zeros_like(own)
    if radio.eavesdropper_side == "own":
        return own[..., :users], own[..., users:].amax(dim=-1, keepdim=True).expand(*own.shape[:-1], users)
    strongest = gains[..., users:].amax(dim=-1)
    return own[..., :users], torch.where(reflect_side[..., :users], strongest[..., :1], strongest[..., 1:])


def rate_bps(gain: Tensor, power_w: Tensor, radio: RadioSettings) -> Tensor:
    """The rate of each user's signal at a receiver of this gain, the other signals interfering (eqs. 25-26, 28-29).

    Shapes: [..., users] twice -> [..., users].
    """
    # In double precision: the rest can be a tiny difference of powers, and a near receiver's SNR multiplies its error.
    others_w = (power_w.sum(dim=-1, keepdim=True, dtype=torch.float64) - power_w).to(power_w.dtype)
    return _shannon_bps(gain, power_w, others_w, radio)


def rate_at_share_bps(gain: Tensor, share: Tensor, radio: RadioSettings) -> Tensor:
    """As `rate_bps`, for a signal with this share of the full power while others spend the rest."""
    return _shannon_bps(gain, share * radio.power_w, (1 - share) * radio.power_w, radio)


def _shannon_bps(gain: Tensor, own_w: Tensor, others_w: Tensor, radio: RadioSettings) -> Tensor:
    return radio.bandwidth_hz / math.log(2) * torch.log1p(own_w * gain / (others_w * gain + radio.noise_w))


def secrecy_rate_bps(user_rate_bps: Tensor, leak_rate_bps: Tensor) -> Tensor:
    """Each user's rate beyond what its strongest eavesdropper decodes (eq. 30)."""
    return (user_rate_bps - leak_rate_bps).clamp(min=0)


def share_needed(goal_bps: Tensor, gain: Tensor, spy_gain: Tensor, radio: RadioSettings) -> Tensor:
    """The share of the full power at which a user's secrecy rate reaches a goal: eqs. 25-30 inverted, and at most 2.

    With a `spy_gain` of 0 the goal is a plain rate. All arguments broadcast.
    """
    snr, spy_snr = (value * (radio.power_w / radio.noise_w) for value in (gain, spy_gain))
    excess = torch.expm1(math.log(2) / radio.bandwidth_hz * goal_bps.clamp(max=30 * radio.bandwidth_hz))
    headroom = excess * snr / (1 + snr) + (snr - spy_snr) / (1 + snr) / (1 + spy_snr)
    return excess / torch.maximum(headroom, excess / 2 + 1e-12)
