"""Packet queues and their delay (eqs. 32-34). Arrivals (eq. 31) are drawn in `twin.draws`."""

from torch import Tensor

from twin.settings import ServiceSettings, TwinSettings


def backlog(queue: Tensor, rate_bps: Tensor, slot_s: float, service: ServiceSettings) -> Tensor:
    """Packets left after a slot's service and before its arrivals (eqs. 32-33)."""
    return queue.sub(rate_bps, alpha=slot_s / service.packet_bits).relu()


def delay_slots(queue: Tensor, service: ServiceSettings) -> Tensor:
    """Each user's delay by Little's law (eq. 34). The arrival rate is positive, so it needs no epsilon."""
    return queue / service.arrival_rate


def delay_units(queue: Tensor, settings: TwinSettings) -> Tensor:
    """The same in units of `episode.planning_s`."""
    return queue / (settings.service.arrival_rate / settings.episode.slot_units)
