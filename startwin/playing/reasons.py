"""Whether a user is served in a slot and, if not, why."""

from typing import NamedTuple

import torch
from torch import Tensor

from twin.environment import Step
from twin.service.packets import WHOLE
from twin.settings import TwinSettings

MOSTLY_OVERHEARD = 0.1
"""A secrecy rate below this share of the rate."""


class SlotTotals(NamedTuple):
    """One user's sums over a slot's frames. Of several frames, only those with packets to send count."""

    frames: float
    scheduled: float
    rate_bps: float
    secrecy_bps: float
    waiting: float
    leaked: float
    expired: float

    @property
    def secrecy_mbps(self) -> float:
        return self.secrecy_bps / max(self.frames, 1) / 1e6


def totals_of(step: Step) -> Tensor:
    """[SlotTotals, episodes, users]."""
    scheduled, queue, service = step.action.power_w > 0, step.truth.queue, step.service
    counts = scheduled if step.scene.settings.episode.frames == 1 else queue > 0
    rates = service.rate_bps * counts, service.secrecy_bps * counts
    return torch.stack([counts, scheduled & counts, *rates, queue, step.leaked_packets, step.expired_packets])


def judge(totals: SlotTotals, direct_blocked: bool, settings: TwinSettings) -> tuple[bool, str]:
    """Whether it is secure, and in words."""
    least_mbps, decodable = settings.service.min_secrecy_mbps, totals.rate_bps / max(totals.frames, 1) / 1e6
    if settings.episode.frames == 1:
        secure, overheard = totals.secrecy_mbps >= least_mbps, decodable >= least_mbps
    else:  # Most frames find no packet to send, so the packets' fates decide.
        secure = totals.leaked + totals.expired < WHOLE
        overheard = totals.leaked > totals.expired or (
            decodable >= least_mbps and totals.secrecy_bps < MOSTLY_OVERHEARD * totals.rate_bps
        )
    if secure:
        return True, "served in secret" if totals.scheduled else "no packet was lost"
    if not totals.scheduled:
        return False, "not scheduled: " + ("the BS gave it no power" if totals.waiting else "it has no packets")
    if overheard:
        return False, "overheard: " + (
            "packets leaked" if totals.leaked >= WHOLE else "an eavesdropper decodes as much"
        )
    if direct_blocked:
        return False, "blocked: too little gets past the buildings"
    return False, "too weak against noise and other signals"


def describe_links(direct_blocked: bool, surface_blocked: bool | None) -> str:
    """`surface_blocked` is None where the surface does not reach the car."""
    states = {True: "blocked", False: "clear", None: "none"}
    return f"Direct: {states[direct_blocked]}. By the surface: {states[surface_blocked]}."
