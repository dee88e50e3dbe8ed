"""Metrics as people read them."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from rich import box
from rich.table import Column, Table

from startwin.text.limits import Verdict
from startwin.text.terminal import results

if TYPE_CHECKING:
    from startwin.playing.evaluation import Result
    from startwin.runs.folder import Run
    from twin.service.metrics import Estimate
    from twin.settings import TwinSettings


class Metric(NamedTuple):
    title: str
    unit: str
    digits: int

    @property
    def label(self) -> str:
        return f"{self.title} ({self.unit})"


DELIVERY_METRICS = {
    "secure_delivery": Metric("Secure delivery", "share", 3),
    "leaked_share": Metric("Leaked", "share", 3),
    "expired_share": Metric("Expired", "share", 3),
    "worst_user_delivery": Metric("Worst user's delivery", "share", 3),
    "secure_goodput_mbps": Metric("Secure goodput", "Mbit/s", 3),
}
MILLISECOND_METRICS = {
    "delay_ms": Metric("Delay", "ms", 2),
    "delay_p50_ms": Metric("Packet delay, median", "ms", 1),
    "delay_p95_ms": Metric("Packet delay, 95%", "ms", 1),
    "delay_p99_ms": Metric("Packet delay, 99%", "ms", 1),
}
METRICS = DELIVERY_METRICS | {
    "secrecy_mbps": Metric("Secrecy capacity", "Mbit/s", 3),
    "delay_slots": Metric("Delay", "slots", 2),
    "sop": Metric("SOP", "share", 3),
    "ssr": Metric("SSR", "share", 3),
    "energy_j": Metric("Energy", "J", 0),
    "dropped_packets": Metric("Dropped", "packets", 1),
    "reward": Metric("Reward", "per slot", 2),
    "delay_p50_slots": Metric("Packet delay, median", "slots", 1),
    "delay_p95_slots": Metric("Packet delay, 95%", "slots", 1),
    "delay_p99_slots": Metric("Packet delay, 99%", "slots", 1),
    "final_backlog_packets": Metric("Final backlog", "packets", 0),
    "fairness": Metric("Fairness", "Jain", 3),
    "secrecy_kbit_per_j": Metric("Secrecy capacity per energy", "kbit/J", 1),
    "surface_share": Metric("Power by the surface", "share", 3),
    "speed_mps": Metric("Cars' speed", "m/s", 1),
    **MILLISECOND_METRICS,
}
MAIN_METRICS = ("secure_delivery", "secrecy_mbps", "delay_slots", "sop", "ssr", "energy_j", "reward")
IN_FRAMES = {
    "delay_slots": "delay_ms",
    "secrecy_mbps": "leaked_share",
    "sop": "delay_p99_ms",
    "ssr": "worst_user_delivery",
}
"""Where frames are short, most find no packet to send. So summaries show the packets' fates instead of rates."""


def summary(names: Sequence[str], settings: "TwinSettings") -> dict[str, Metric]:
    """Those metrics, or their counterparts in frames."""
    shown = (IN_FRAMES.get(name, name) for name in names) if settings.has_short_frames else names
    return {name: METRICS[name] for name in shown}


def label_of(name: str, settings: "TwinSettings") -> str:
    return METRICS[name].label.replace("slot", "frame") if settings.has_short_frames else METRICS[name].label


def plus_minus(value: "Estimate", digits: int) -> str:
    if value.mean is None:
        return "-"
    return f"{value.mean:z.{digits}f}" + ("" if value.ci95 is None else f" ± {value.ci95:.{digits}f}")


def limit_label(verdict: Verdict, settings: "TwinSettings") -> str:
    return f"{label_of(verdict.metric, settings).removesuffix(' (share)')} at most {verdict.limit:g}"


def describe(result: "Result") -> str:
    traffic = "live" if result.live else "recorded"
    episodes = f"{result.episodes} {traffic} test episode{'s' * (result.episodes > 1)}"
    return f"{result.site_name}, preset {result.config.preset}, seed {result.config.seed}: {episodes}"


def print_result(result: "Result") -> None:
    """A row for each metric, with its 95% interval over episodes."""
    table = _table_about(result, "", [result.label])
    unit = "_ms" if result.config.has_short_frames else "_slots"
    for name in (name.replace("_slots", unit) for name in METRICS if name not in MILLISECOND_METRICS):
        table.add_row(label_of(name, result.config), plus_minus(result[name], METRICS[name].digits))
    table.add_row("Seats active", f"{result['active_share'].mean:.0%}")
    table.add_section()
    for verdict in result.verdicts:
        table.add_row(f"Limit: {limit_label(verdict, result.config)}", verdict.words)
    results.print(table)


def print_comparison(compared: Sequence["Result"]) -> None:
    """A row for each controller. Differences from the first are paired by episode, so their intervals are tighter."""
    other = "leaked_share" if compared[0].config.has_short_frames else "sop"
    header = [METRICS["secure_delivery"].title, "Difference", METRICS[other].title]
    table = _table_about(compared[0], "Controller", header)
    for result in compared:
        less = "" if result is compared[0] else plus_minus(result.less(compared[0], "secure_delivery"), 3)
        delivery, beside = (plus_minus(result[name], 3) for name in ("secure_delivery", other))
        table.add_row(result.label, delivery, less, beside)
    results.print(table)
    limits = _table("Limits", [limit_label(verdict, compared[0].config) for verdict in compared[0].verdicts])
    for result in compared:
        limits.add_row(result.label, *(verdict.state for verdict in result.verdicts))
    results.print(limits)


def _table_about(result: "Result", corner: str, header: list[str]) -> Table:
    results.print(describe(result) + " (mean ± 95% interval)" * (result.episodes > 1), soft_wrap=True)
    return _table(corner, header)


def _table(corner: str, header: list[str]) -> Table:
    table = Table(Column(corner, no_wrap=True), box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for title in header:
        table.add_column(title, justify="right", overflow="fold")
    return table


def print_training(run: "Run") -> None:
    """The validation of the policy that was kept, and whether it keeps the limits."""
    means = run.best["validation"]
    print(f"Kept the policy after {run.best['episodes']} episodes. On the validation episodes:")
    limits = {} if run.config.vary else run.config.episode_limits
    for name, metric in summary((*MAIN_METRICS, *limits.keys() - MAIN_METRICS), run.config).items():
        if means.get(name) is not None:
            verdict = (
                f"  limit {limits[name]:g}: {'kept' if means[name] <= limits[name] else 'NOT MET'}"
                if name in limits
                else ""
            )
            print(f"  {label_of(name, run.config):<30}{means[name]:>9.{metric.digits}f}{verdict}")
    if any((means[name] or 0) > limit for name, limit in limits.items()):
        print("A limit was not met: it is out of reach here, or the training was too short.")
    print(f"Next: startwin eval {run.folder}")
