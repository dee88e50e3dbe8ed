"""Each episode's metrics (eqs. 40 and 77-80), and their means with confidence intervals."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from startwin_core.tensors import length, squared_magnitude
from twin.environment import Step
from twin.radio.link import own_side
from twin.radio.slot import lit_share
from twin.scene import Scene
from twin.service.packets import delay_percentiles
from twin.service.queues import leaked_packets
from twin.service.reward import score

Metrics = dict[str, NDArray[np.float64]]
"""One value an episode for each metric. Those that average over users are NaN where no user was ever seated."""
FATES = ("secure_delivery", "leaked_share", "expired_share")
PERCENTILES = (50, 95, 99)
SLOTS_AT_ONCE = 256


class Tally:
    """Sums the steps of a batch of episodes. It scores many slots at once, since single ones are mostly overhead."""

    def __init__(self, scene: Scene) -> None:
        self._scene, self.slots = scene, 0
        self._pending: list[tuple[Tensor, ...]] = []
        self._sums: dict[str, Tensor] = {}
        self._queues: list[Tensor] = []

    def add(self, step: Step) -> None:
        truth, service, action = step.truth, step.service, step.action
        of_users = (service.rate_bps, service.leak_bps, truth.queue, step.arrivals, service.backlog, action.total_w)
        of_cars = (truth.active, truth.reflect_side, step.direct, step.reflected)
        of_moves = (truth.vehicle_xyz_m, truth.last_vehicle_xyz_m, truth.was_active)
        of_frame = action.beta, step.energy_j, step.expired_packets, *(service.fates or ())
        self._pending.append((*of_users, *of_cars, *of_moves, *of_frame))
        self.slots += 1
        if len(self._pending) == SLOTS_AT_ONCE:
            self._fold()

    def _fold(self) -> None:
        settings, users = self._scene.settings, self._scene.settings.vehicles.users
        stacked = map(torch.stack, zip(*self._pending, strict=True))
        rate, leak, queue, arrivals, backlog, total_w, seated, side, direct, reflected, *rest = stacked
        xyz_m, last_xyz_m, was_seated, beta, energy_j, expired, *chosen = rest
        fates = (chosen[0], chosen[1]) if chosen else None
        stayed = seated & was_seated
        active, side = seated[..., :users], side[..., :users]
        scores = score(rate, leak, queue, active, energy_j, settings, fates=fates)
        by_surface = squared_magnitude(own_side(reflected, side)) * lit_share(beta, side, settings.surface.protocol)
        of_users = {
            "seated": active,
            "rate": rate,
            "secrecy_mbps": scores.secrecy_mbps,
            "delay_slots": scores.delay_slots,
            "sop": scores.outage,
            "ssr": scores.served * (scores.delay_slots <= settings.limits.delay_slots),
            "surface_share": by_surface / (by_surface + squared_magnitude(direct)).clamp(min=1e-37),
            "queued": queue,
            "left": backlog + arrivals,
            "secret": scores.secret_packets,
            "leaked": leaked_packets(queue, rate, scores.secret_packets, settings, fates),
            "expired": expired,
        }
        terms = {name: values * active for name, values in of_users.items()}
        terms |= {"energy_j": energy_j, "reward": self._scene.reward(scores, settings), "seats": seated.sum(dim=-1)}
        terms |= {"stayed": stayed, "driven_m": length(xyz_m - last_xyz_m) * stayed}
        terms["transmit_j"] = total_w * (settings.episode.slot_s / settings.episode.frames)
        for name, values in terms.items():
            self._sums[name] = self._sums.get(name, 0) + values.sum(dim=0, dtype=torch.float64)
        self._queues.append(torch.stack([arrivals, backlog]))
        self._last_expired, self._pending = expired[-1], []

    def means(self) -> Metrics:
        """The metrics that take no longer to find as the episode goes on."""
        if self._pending:
            self._fold()
        settings, sums = self._scene.settings, {name: value.numpy(force=True) for name, value in self._sums.items()}
        total = {name: values.sum(axis=-1) if values.ndim > 1 else values for name, values in sums.items()}
        final = self._queues[-1][:, -1].sum(dim=(0, -1), dtype=torch.float64).numpy(force=True)
        # At a deadline packets leave their queue. Without one, those that count as expired are the final backlog.
        timed_out = total["expired"] if settings.deadline_slots else 0
        final -= self._last_expired.sum(dim=-1).numpy(force=True) if settings.deadline_slots else 0
        fates = np.stack([sums[name] for name in ("secret", "leaked", "expired")])
        rates = sums["rate"] / sums["seated"].clip(min=1)
        secret_bits = total["secrecy_mbps"] * 1e6 * settings.episode.slot_s / settings.episode.frames
        mbps_a_packet = settings.packet_bps / 1e6
        with np.errstate(invalid="ignore"):
            return {
                **dict(zip(FATES, fates.sum(axis=-1) / fates.sum(axis=(0, -1)), strict=True)),
                "worst_user_delivery": np.fmin.reduce(fates[0] / fates.sum(axis=0), axis=-1),
                "secure_goodput_mbps": total["secret"] / total["seated"] * mbps_a_packet,
                **{name: total[name] / total["seated"] for name in ("secrecy_mbps", "delay_slots", "sop", "ssr")},
                "energy_j": total["energy_j"],
                "dropped_packets": (total["left"] - total["queued"] - timed_out - final).round(3) + 0.0,
                "reward": total["reward"] / self.slots,
                "final_backlog_packets": final,
                "fairness": rates.sum(axis=-1) ** 2 / ((sums["seated"] > 0).sum(axis=-1) * (rates**2).sum(axis=-1)),
                "secrecy_kbit_per_j": secret_bits / 1e3 / (total["energy_j"] + total["transmit_j"]),
                "surface_share": total["surface_share"] / total["seated"],
                "delay_ms": total["delay_slots"] / total["seated"] * 1e3 * settings.frame_s,
                "active_share": total["seats"] / (self.slots * settings.vehicles.seats),
                "speed_mps": total["driven_m"] / (total["stayed"] * settings.episode.slot_s),
            }

    def metrics(self) -> Metrics:
        means = self.means()
        arrivals, backlog = torch.cat(self._queues, dim=1).movedim(1, -1)
        found = delay_percentiles(arrivals, backlog, PERCENTILES).double().numpy(force=True)
        units = {"slots": 1, "ms": 1e3 * self._scene.settings.frame_s}
        return means | {
            f"delay_p{rank}_{unit}": values * scale
            for unit, scale in units.items()
            for rank, values in zip(PERCENTILES, found, strict=True)
        }


def join(batches: list[Metrics]) -> Metrics:
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}


@dataclass(frozen=True)
class Estimate:
    mean: float | None
    """None if there were no values."""
    ci95: float | None
    """Half-width of Student's 95% interval; None for a single value."""


def estimate(values: NDArray[np.float64]) -> Estimate:
    values = values[~np.isnan(values)]
    if len(values) < 2:
        return Estimate(float(values[0]) if len(values) else None, None)
    from scipy.special import stdtrit  # Slow to load, and pictures need none.

    half_width = stdtrit(len(values) - 1, 0.975) * values.std(ddof=1) / np.sqrt(len(values))
    return Estimate(float(values.mean()), float(half_width))
