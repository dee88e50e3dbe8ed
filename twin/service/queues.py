"""Packet queues, their deadlines and their delay (eqs. 32-34). Arrivals (eq. 31) are drawn in `twin.draws`.

Queues are fluid, and are served oldest first. An axis of ages starts with the packets that arrived in the last slot,
and ends with those that are in the last slot of their deadline.
"""

import torch
from torch import Tensor

from twin.settings import TwinSettings
from twin.settings.service import ServiceSettings


def backlog(queue: Tensor, rate_bps: Tensor, frame_s: float, service: ServiceSettings) -> Tensor:
    """Packets left after a slot's service, before any expire and before its arrivals (eqs. 32-33)."""
    return queue.sub(rate_bps, alpha=frame_s / service.packet_bits).relu()


def secret_packets(queue: Tensor, secrecy_bps: Tensor, settings: TwinSettings) -> Tensor:
    """The part of what a slot sends that no eavesdropper decodes."""
    return torch.minimum(queue, secrecy_bps * (settings.frame_s / settings.service.packet_bits))


def leaked_packets(
    queue: Tensor, rate_bps: Tensor, secret: Tensor, settings: TwinSettings, fates: tuple[Tensor, Tensor] | None = None
) -> Tensor:
    """`fates` are those of chosen rates."""
    if fates is not None:
        return fates[1]
    if settings.service.secure_only or settings.radio.chooses_rates:
        return torch.zeros_like(secret)
    return (torch.minimum(queue, rate_bps * (settings.frame_s / settings.service.packet_bits)) - secret).relu()


def backlog_by_age(queue_by_age: Tensor, backlog: Tensor) -> Tensor:
    """What is left is the youngest. Shapes: [..., users, ages] and [..., users] -> the former."""
    younger = -queue_by_age + queue_by_age.cumsum(dim=-1)  # In this order, it is laid out as the queue.
    return (backlog.unsqueeze(-1) - younger).relu().minimum(queue_by_age)


def oldest_thirds(queue_by_age: Tensor) -> Tensor:
    """The packets in the last third of their deadline, and in the last two: [..., users, ages] -> [2, ..., users]."""
    return torch.stack([queue_by_age[..., queue_by_age.shape[-1] * thirds // 3 :].sum(dim=-1) for thirds in (2, 1)])


def delay_slots(queue: Tensor, service: ServiceSettings) -> Tensor:
    """Each user's delay by Little's law (eq. 34). The arrival rate is positive, so it needs no epsilon."""
    return queue / service.arrival_rate


def delay_units(queue: Tensor, settings: TwinSettings) -> Tensor:
    """The same in the units of `queue_units`."""
    return queue / (settings.service.arrival_rate / settings.queue_units)
