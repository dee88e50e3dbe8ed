"""Metrics as people read them."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from rich import box
from rich.table import Table

from startwin.text.terminal import results

if TYPE_CHECKING:
    from startwin.playing.evaluation import Result
    from startwin.runs.folder import Run
    from twin.service.metrics import Estimate


class Metric(NamedTuple):
    title: str
    unit: str
    digits: int

    @property
    def label(self) -> str:
        return f"{self.title} ({self.unit})"


MAIN_METRICS = {
    "secrecy_mbps": Metric("Secrecy", "Mbit/s", 3),
    "delay_slots": Metric("Delay", "slots", 2),
    "sop": Metric("SOP", "share", 3),
    "ssr": Metric("SSR", "share", 3),
    "energy_j": Metric("Energy", "J", 0),
    "dropped_packets": Metric("Dropped", "packets", 1),
    "reward": Metric("Reward", "per slot", 2),
}
METRICS = MAIN_METRICS | {
    "delay_p50_slots": Metric("Packet delay, median", "slots", 1),
    "delay_p95_slots": Metric("Packet delay, 95%", "slots", 1),
    "delay_p99_slots": Metric("Packet delay, 99%", "slots", 1),
    "final_backlog_packets": Metric("Final backlog", "packets", 0),
    "fairness": Metric("Fairness", "Jain", 3),
    "secrecy_kbit_per_j": Metric("Secrecy efficiency", "kbit/J", 1),
    "surface_share": Metric("Power by the surface", "share", 3),
    "speed_mps": Metric("Cars' speed", "m/s", 1),
}


def plus_minus(value: "Estimate", digits: int) -> str:
    if value.mean is None:
        return "-"
    return f"{value.mean:z.{digits}f}" + ("" if value.ci95 is None else f" ± {value.ci95:.{digits}f}")


def limits_verdict(result: "Result") -> str:
    return ", ".join(METRICS[name].title for name in result.broken_limits) or "none"


def describe(result: "Result") -> str:
    traffic = "live" if result.live else "recorded"
    episodes = f"{result.episodes} {traffic} test episode{'s' * (result.episodes > 1)}"
    return f"{result.site_name}, preset {result.config.preset}, seed {result.config.seed}: {episodes}"


def print_comparison(compared: Sequence["Result"], metrics: dict[str, Metric] = METRICS) -> None:
    """A column for each controller, with 95% intervals over episodes."""
    results.print(describe(compared[0]) + " (mean ± 95% interval)" * (compared[0].episodes > 1), soft_wrap=True)
    table = Table("", box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for result in compared:
        table.add_column(result.label, justify="right", overflow="fold")
    for name, metric in metrics.items():
        table.add_row(metric.label, *(plus_minus(result[name], metric.digits) for result in compared))
    table.add_row("Seats active", *(f"{result['active_share'].mean:.0%}" for result in compared))
    table.add_row("Limits broken", *map(limits_verdict, compared))
    results.print(table)


def print_training(run: "Run") -> None:
    """The validation of the policy that was kept, and whether it keeps the limits."""
    means = run.best["validation"]
    print(f"Kept the policy after {run.best['episodes']} episodes. On the validation episodes:")
    limits = {} if run.config.vary else run.config.episode_limits
    for name, metric in MAIN_METRICS.items():
        if means[name] is not None:
            verdict = (
                f"  limit {limits[name]:g}: {'kept' if means[name] <= limits[name] else 'NOT MET'}"
                if name in limits
                else ""
            )
            print(f"  {metric.label:<18}{means[name]:>9.{metric.digits}f}{verdict}")
    if any((means[name] or 0) > limit for name, limit in limits.items()):
        print("A limit was not met: it is out of reach here, or the training was too short.")
    print(f"Next: startwin eval {run.folder}")
