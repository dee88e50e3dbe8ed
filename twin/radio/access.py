"""How the users' signals share the band. Powers are over the receiver's noise, and rates in nats a second and hertz."""

import torch
from torch import Tensor

DECODES = 1 - 1e-5
"""A user decodes another's signal if it has this share of that user's SINR. The rest is for rounding."""


class Access:
    """Superposition, as in the paper: every other signal interferes (eqs. 25-26 and 28-29).

    Another scheme overrides what differs.
    """

    interferes = True
    """Whether a precoder must keep one user's signal from another."""

    def interference(self, powers: Tensor, strength: Tensor) -> Tensor:
        """What competes with each signal at one receiver. It must be linear in `powers`.

        `strength` ranks the users by their own channels. Shapes: [..., users] twice, which broadcast -> the same.
        """
        # In double precision: the rest can be a tiny difference of powers, and a near receiver's SNR multiplies it.
        return (powers.sum(dim=-1, keepdim=True, dtype=torch.float64) - powers).to(powers.dtype)

    def rate_nats(self, signal: Tensor, interference: Tensor) -> Tensor:
        return torch.log1p(signal / (interference + 1))

    def sinrs(self, snrs: Tensor, shares: Tensor) -> tuple[Tensor, Tensor | float]:
        """Of each stream at each listener, the users first, and each stream's part of the band.

        Shapes: [..., listeners, users] at full power, and [..., 1, users] -> the same two.
        """
        powers, strength = snrs * shares, snrs.diagonal(dim1=-2, dim2=-1).unsqueeze(-2)
        return powers / (self.interference(powers, strength) + 1), 1.0

    def slopes(self, nats: Tensor, shares: Tensor) -> Tensor:
        """The SNRs at which `decoupled` gives these rates at these shares."""
        return nats.expm1() / shares

    @property
    def decoupled(self) -> "Access":
        """How one user's rate follows its share while the others' stay."""
        return Alone()

    def share_needed(self, goal_nats: Tensor, snr: Tensor, eavesdropper_snr: Tensor) -> Tensor:
        """The share of the power at which a secrecy rate reaches a goal while others spend the rest; at most 2.

        SNRs are those at full power, and with an `eavesdropper_snr` of 0 the goal is a plain rate. Planners take it
        as a first guess, so it may be too high for a scheme that does better than superposition.
        """
        need = goal_nats.clamp(max=20).expm1()
        return _ratio_up_to_2(need, (need * snr + (snr - eavesdropper_snr) / (1 + eavesdropper_snr)) / (1 + snr))


class Alone(Access):
    """No scheme of its own: a link whose SNR already holds all interference."""

    def rate_nats(self, signal: Tensor, interference: Tensor) -> Tensor:
        return signal.log1p()

    def share_needed(self, goal_nats: Tensor, snr: Tensor, eavesdropper_snr: Tensor) -> Tensor:
        need = goal_nats.clamp(max=20).expm1()
        return _ratio_up_to_2(need, snr - (1 + need) * eavesdropper_snr)


class Orthogonal(Access):
    """The power's density is even, so a signal's part of the band is its part of the power."""

    interferes = False

    def sinrs(self, snrs: Tensor, shares: Tensor) -> tuple[Tensor, Tensor | float]:
        total = shares.sum(dim=-1, keepdim=True)
        return snrs * total, shares / total.clamp(min=1e-18)

    def slopes(self, nats: Tensor, shares: Tensor) -> Tensor:
        return (nats / shares).clamp(max=40).expm1()

    @property
    def decoupled(self) -> Access:
        return self

    def rate_nats(self, signal: Tensor, interference: Tensor) -> Tensor:
        total = (signal + interference).clamp(min=1e-18)
        return signal / total * torch.log1p(total)

    def share_needed(self, goal_nats: Tensor, snr: Tensor, eavesdropper_snr: Tensor) -> Tensor:
        return _ratio_up_to_2(goal_nats, snr.log1p() - eavesdropper_snr.log1p())


class Noma(Access):
    """A user cancels the signals of all weaker users, and an eavesdropper is assumed to cancel the same ones."""

    def interference(self, powers: Tensor, strength: Tensor) -> Tensor:
        powers, order = torch.broadcast_tensors(powers, strength.argsort(dim=-1, descending=True, stable=True))
        ranked = powers.gather(-1, order)
        stronger = (ranked.cumsum(dim=-1, dtype=torch.float64) - ranked).to(powers.dtype)
        return torch.zeros_like(powers).scatter(-1, order, stronger)

    def sinrs(self, snrs: Tensor, shares: Tensor) -> tuple[Tensor, Tensor | float]:
        """Behind a precoder, a stronger user may hear a weaker one's signal too faintly to decode it. Then it stays."""
        powers = snrs * shares
        competing = _competing(powers.detach(), snrs.detach().diagonal(dim1=-2, dim2=-1))
        return powers / (powers @ competing.mT + 1), 1.0


def _competing(powers: Tensor, strength: Tensor) -> Tensor:
    """[..., users, users]: 1 where the second user's signal is left in the first one's, once it has cancelled."""
    users = powers.shape[-1]
    own = powers[..., :users, :]
    order = strength.expand(own.shape[:-1]).argsort(dim=-1, descending=True, stable=True)
    own = own.take_along_dim(order.unsqueeze(-1), dim=-2).take_along_dim(order.unsqueeze(-2), dim=-1).double()
    left = torch.ones_like(own)
    for weakest in reversed(range(1, users)):
        left[..., weakest, weakest] = 0
        sinrs = own[..., weakest] / ((own * left).index_fill_(-1, order.new_full((1,), weakest), 0).sum(dim=-1) + 1)
        left[..., :weakest, weakest] = sinrs[..., :weakest] < DECODES * sinrs[..., weakest, None]
    left[..., 0, 0] = 0
    rank = order.argsort(dim=-1)
    return left.take_along_dim(rank.unsqueeze(-1), dim=-2).take_along_dim(rank.unsqueeze(-2), dim=-1).float()


def _ratio_up_to_2(need: Tensor, headroom: Tensor) -> Tensor:
    return need / torch.maximum(headroom, need / 2 + 1e-12)
