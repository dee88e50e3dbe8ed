"""How long single packets wait, first in, first out."""

import torch
from torch import Tensor

WHOLE = 1e-3
"""A packet counts as sent when less than this share of it is left."""


def delay_percentiles(arrivals: Tensor, backlog: Tensor, percentiles: tuple[int, ...]) -> Tensor:
    """Slots from a packet's arrival to the slot that finishes it, so at least 1. NaN where no packet arrived.

    A packet that expires, is dropped, or still waits at the end, counts as if it were sent in the next slot.
    Shapes: [episodes, users, slots] twice -> [percentiles, episodes].
    """
    slots = arrivals.shape[-1]
    arrived = arrivals.double().cumsum(dim=-1)
    sent = (arrived - arrivals - backlog + WHOLE).floor().cummax(dim=-1).values.clamp(min=0)
    # Merging the two counts cuts the packets into runs that arrive in one slot and leave in one slot.
    ends, order = torch.cat([arrived, sent], dim=-1).sort(dim=-1, stable=True)
    turns = torch.where(order < slots, -1, 1)
    waited = (turns.cumsum(dim=-1) - turns).clamp(min=0).flatten(1)
    packets = ends.diff(dim=-1, prepend=torch.zeros_like(ends[..., :1])).flatten(1)
    within = ends.new_zeros(len(ends), slots + 1).scatter_add_(1, waited, packets).cumsum(dim=-1)
    total = within[:, -1]
    found = [(within < percentile / 100 * total[:, None]).sum(dim=-1) for percentile in percentiles]
    return torch.where(total > 0, torch.stack(found), torch.nan)
