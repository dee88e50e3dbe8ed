"""A run's learning curves and comparison, as Plotly figures."""

from collections.abc import Sequence
from html import escape

import plotly.graph_objects as go
from plotly.subplots import make_subplots

from bridge.gui.view import COLOURS
from startwin.playing.evaluation import Result
from startwin.runs.folder import Run
from startwin.text.tables import METRICS, label_of, summary

OURS, OTHERS, LIMIT = COLOURS["reflected"], "#A9B1BC", COLOURS["outage"]


def styled(figure: go.Figure, height: int) -> go.Figure:
    return figure.update_layout(
        template="simple_white",
        height=height,
        margin={"l": 60, "r": 16, "t": 36, "b": 48},
        font={"family": "system-ui, sans-serif", "size": 13, "color": COLOURS["ink"]},
        legend={"orientation": "h", "y": 1.02, "yanchor": "bottom", "x": 0},
    )


def _add_curves(figure: go.Figure, run: Run, metric: str, column: int) -> None:
    kinds = (
        ("training", run.history, "Training, exploring", {"line": {"color": OTHERS, "width": 1}}),
        ("validation", [row for row in run.history if "validation" in row], "Validation", {"line": {"color": OURS}}),
        (
            "validation",
            [run.best],
            "Policy kept",
            {"mode": "markers", "marker": {"symbol": "star", "size": 14, "color": COLOURS["ink"]}},
        ),
    )
    for key, rows, name, style in kinds:
        x, y = [row["episodes"] for row in rows], [row[key].get(metric) for row in rows]
        figure.add_scatter(x=x, y=y, name=name, legendgroup=name, showlegend=column == 1, row=1, col=column, **style)
    figure.update_yaxes(title_text=label_of(metric, run.config), row=1, col=column)


def learning_chart(run: Run) -> go.Figure:
    figure = make_subplots(1, 3, horizontal_spacing=0.08)
    for column, metric in enumerate(summary(("secure_delivery", "reward", "secrecy_mbps"), run.config), start=1):
        _add_curves(figure, run, metric, column)
    return styled(figure.update_xaxes(title_text="Training (episodes)"), 320)


def limits_chart(run: Run) -> go.Figure:
    figure = make_subplots(
        2,
        len(run.config.episode_limits),
        horizontal_spacing=0.08,
        vertical_spacing=0.08,
        shared_xaxes=True,
        row_heights=[3, 2],
    )
    episodes = [row["episodes"] for row in run.history]
    for column, (metric, limit) in enumerate(run.config.episode_limits.items(), start=1):
        _add_curves(figure, run, metric, column)
        dashed = {"mode": "lines", "line": {"color": LIMIT, "dash": "dash"}, "showlegend": column == 1}
        figure.add_scatter(
            x=[0, episodes[-1]], y=[limit] * 2, name="Limit", legendgroup="Limit", row=1, col=column, **dashed
        )
        values = [row["learner"][f"multiplier_{metric}"] for row in run.history]
        line = {"mode": "lines", "line": {"color": COLOURS["secure"], "width": 2.5}, "showlegend": False}
        figure.add_scatter(x=episodes, y=values, name="Multiplier", row=2, col=column, **line)
        top = max(1, 1.1 * max(values))
        figure.update_yaxes(title_text="Multiplier (reward)", range=[-0.04 * top, top], row=2, col=column)
    return styled(figure.update_xaxes(title_text="Training (episodes)", row=2), 470)


def comparison_chart(compared: Sequence[Result]) -> go.Figure:
    config = compared[0].config
    metrics = summary(("secure_delivery", "reward", "secrecy_mbps", "delay_slots", "sop"), config)
    figure = make_subplots(1, len(metrics), shared_yaxes=True, horizontal_spacing=0.03)
    for column, metric in enumerate(metrics, start=1):
        figure.add_bar(
            y=[escape(result.label) for result in compared],
            x=[result[metric].mean for result in compared],
            error_x={"array": [result[metric].ci95 for result in compared], "color": COLOURS["ink"], "thickness": 1.2},
            marker_color=[OURS] + [OTHERS] * (len(compared) - 1),
            orientation="h",
            name=METRICS[metric].title,
            showlegend=False,
            row=1,
            col=column,
        )
        figure.update_xaxes(title_text=label_of(metric, config), row=1, col=column)
    return styled(figure.update_yaxes(autorange="reversed", ticks="", automargin=True), 110 + 42 * len(compared))
