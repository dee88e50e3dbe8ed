"""How the users' signals share the band. Powers are over the receiver's noise, and rates in nats a second and hertz."""

import torch
from torch import Tensor


class Access:
    """Superposition, as in the paper: every other signal interferes (eqs. 25-26 and 28-29).

    Another scheme overrides what differs.
    """

    def interference(self, powers: Tensor, strength: Tensor) -> Tensor:
        """What competes with each signal at one receiver. It must be linear in `powers`.

        `strength` ranks the users by their own channels. Shapes: [..., users] twice, which broadcast -> the same.
        """
        # In double precision: the rest can be a tiny difference of powers, and a near receiver's SNR multiplies it.
        return (powers.sum(dim=-1, keepdim=True, dtype=torch.float64) - powers).to(powers.dtype)

    def rate_nats(self, signal: Tensor, interference: Tensor) -> Tensor:
        return torch.log1p(signal / (interference + 1))

    def share_needed(self, goal_nats: Tensor, snr: Tensor, eavesdropper_snr: Tensor) -> Tensor:
        """The share of the power at which a secrecy rate reaches a goal while others spend the rest; at most 2.

        SNRs are those at full power, and with an `eavesdropper_snr` of 0 the goal is a plain rate. Planners take it
        as a first guess, so it may be too high for a scheme that does better than superposition.
        """
        need = goal_nats.clamp(max=20).expm1()
        return _ratio_up_to_2(need, (need * snr + (snr - eavesdropper_snr) / (1 + eavesdropper_snr)) / (1 + snr))


class Orthogonal(Access):
    """The power's density is even, so a signal's part of the band is its part of the power."""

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


def _ratio_up_to_2(need: Tensor, headroom: Tensor) -> Tensor:
    return need / torch.maximum(headroom, need / 2 + 1e-12)
