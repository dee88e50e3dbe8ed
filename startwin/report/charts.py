"""A run's learning curves, limits and comparison."""

from collections.abc import Sequence

from bridge.gui.view import COLOURS
from startwin.playing.evaluation import Result
from startwin.report.plots import Figure, Key, Plot, Trace, axes, plain, trace
from startwin.runs.folder import Run
from startwin.text.tables import METRICS, label_of, plus_minus, summary

OURS, OTHERS = COLOURS["reflected"], "#A9B1BC"
_TRAINING, _VALIDATION = Key("Training episodes, exploring", OTHERS), Key("Validation episodes", OURS)
_KEPT, _LIMIT = Key("Policy kept", COLOURS["ink"], "★"), Key("Limit", COLOURS["outage"], "╍")
_MULTIPLIER = Key("Multiplier", COLOURS["secure"])
_EPISODES = "Training (episodes)"


def _curve(key: Key, episodes: list[int], values: list[float | None], digits: int, **style: object) -> Trace:
    hover = [
        f"{key.label}\nAfter {x:,} episodes: {y:.{digits}f}" if y is not None else ""
        for x, y in zip(episodes, values, strict=True)
    ]
    return trace(episodes, values, [key.label], hover, **style)


def _curves(run: Run, metric: str) -> Plot:
    star = {"symbol": "star", "size": 14, "color": _KEPT.colour}
    kinds = (
        (_TRAINING, "training", run.history, {"mode": "lines", "line": {"color": OTHERS, "width": 1}}),
        (_VALIDATION, "validation", run.history, {"mode": "lines+markers", "line": {"color": OURS}}),
        (_KEPT, "validation", [run.best], {"mode": "markers", "marker": star, "cliponaxis": False}),
    )
    plot = Plot([], axes(_EPISODES, label_of(metric, run.config)))
    for key, part, rows, style in kinds:
        x, y = zip(*((row["episodes"], row[part].get(metric)) for row in rows if part in row), strict=True)
        plot.data.append(_curve(key, list(x), list(y), METRICS[metric].digits, **style))
    return plot


def learning_chart(run: Run) -> Figure:
    metrics = summary(("secure_delivery", "reward", "secrecy_mbps"), run.config)
    return Figure([_curves(run, metric) for metric in metrics], [_TRAINING, _VALIDATION, _KEPT])


def limits_chart(run: Run) -> Figure:
    figure, episodes = Figure([], [_TRAINING, _VALIDATION, _KEPT, _LIMIT]), [row["episodes"] for row in run.history]
    for metric, limit in run.config.episode_limits.items():
        figure.plots.append(plot := _curves(run, metric))
        line = {"color": _LIMIT.colour, "dash": "dash"}
        plot.data.append(
            trace([0, episodes[-1]], [limit] * 2, [_LIMIT.label], [f"Limit: {limit:g}"] * 2, mode="lines", line=line)
        )
    for metric in run.config.episode_limits:
        if any(values := [row["learner"].get(f"multiplier_{metric}", 0) for row in run.history]):
            curve = _curve(_MULTIPLIER, episodes, values, 2, mode="lines", line={"color": _MULTIPLIER.colour})
            figure.plots.append(Plot([curve], axes(_EPISODES, f"Multiplier: {METRICS[metric].title}")))
    return figure


def comparison_chart(compared: Sequence[Result]) -> Figure:
    config, plots = compared[0].config, []
    third = "leaked_share" if config.has_short_frames else "sop"
    for name, metric in summary(("secure_delivery", "reward", third), config).items():
        bars = trace(
            [result[name].mean for result in compared],
            [plain(result.label) for result in compared],
            hover=[f"{result.label}\n{plus_minus(result[name], metric.digits)}" for result in compared],
            type="bar",
            orientation="h",
            error_x={"array": [result[name].ci95 for result in compared], "color": COLOURS["ink"], "thickness": 1.2},
            marker={"color": [OURS] + [OTHERS] * (len(compared) - 1)},
        )
        rows = {"autorange": "reversed", "ticks": "", "showgrid": False, "type": "category"}
        plots.append(Plot([bars], axes(label_of(name, config), "", y=rows, height=70 + 30 * len(compared))))
    return Figure(plots)
