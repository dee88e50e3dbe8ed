"""A study's figures as files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from startwin.pictures.map import Map, new_figure, save_figure
from startwin.studies.outputs.panels import Panel, Series
from sumo_networks.site import Site

_MARKERS = "os^vDPX<>h*"
_DASHES = ("-", "--", "-.", ":")
MAX_SIDE_LABEL = 24
"""A legend with a longer one goes below the panels."""


def save_study_figure(panels: Sequence[Panel], site: Site | None, stamp: str, paths: Sequence[Path]) -> None:
    rows, columns = (2, (len(panels) + 1) // 2) if len(panels) > 3 else (1, len(panels))
    size_in = (7.8, 5.8) if panels[0].is_map else (2.2 + 4.2 * columns, 3.5 * rows)
    with new_figure(*size_in, layout="constrained") as figure:
        keys: dict[str, Any] = {}
        for index, panel in enumerate(panels, start=1):
            axes = figure.add_subplot(rows, columns, index)
            _draw_panel(axes, panel, site)
            keys |= {label: handle for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)}
        if keys:
            below = max(map(len, keys)) > MAX_SIDE_LABEL
            place: Any = "outside lower center" if below else "outside right center"
            figure.legend(keys.values(), keys, loc=place, ncols=columns + 1 if below else 1)
        if stamp:
            figure.suptitle(stamp, size=7, x=0.01, ha="left")
        for path in paths:
            save_figure(figure, path, dpi=200)


def _draw_panel(axes: Axes, panel: Panel, site: Site | None) -> None:
    has_bars = any(series.kind == "bars" for series in panel.series)
    if panel.is_map and site:
        Map(axes, site, pale=True, credited=False)
    else:
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(color="#E8E8E8", linewidth=0.6, axis="x" if has_bars else "both")
        axes.set_axisbelow(True)
    for series in panel.series:
        _draw_series(axes, series)
    if any(series.kind == "published" for series in panel.series):
        axes.plot([], [], "o", color="black", markerfacecolor="none", markersize=8, label="published (hollow)")
    axes.set(xlabel=panel.x_label, ylabel=panel.y_label)
    if has_bars:
        axes.invert_yaxis()
    if panel.zero_line:
        axes.axhline(0, color="black", linewidth=0.8)
    if panel.logarithmic:
        axes.set_xscale("log")
        axes.minorticks_off()
    if panel.ticks:
        axes.set_xticks(np.array(panel.ticks), list(map(str, panel.ticks)))


def _draw_series(axes: Axes, series: Series) -> None:
    x, y, colour, marker = series.x, series.y, series.colour, _MARKERS[series.marker % len(_MARKERS)]
    label = " " * series.label.startswith("_") + series.label  # Matplotlib would leave it out of the legend.
    line: Any = {"label": label, "color": colour, "linestyle": _DASHES[series.dash % len(_DASHES)], "marker": marker}
    sparse: Any = {"markersize": 4.5, "linewidth": 1.4, "markevery": max(1, len(x) // 8)}
    if series.kind == "means":
        mean = np.array(y, dtype=float)
        axes.plot(x, mean, **line, **sparse)
        axes.fill_between(x, mean - series.half, mean + series.half, color=colour, alpha=0.12, linewidth=0)
    elif series.kind == "steps":
        axes.plot(x, y, drawstyle="steps-post", **line, **sparse)
    elif series.kind == "flight":
        axes.plot(x, y, linewidth=1.8, markersize=8, markevery=[-1], zorder=5, **line)
    elif series.kind == "places":
        axes.plot(x, y, ".", label=label, color=colour, markersize=3.5, zorder=3)
    elif series.kind == "published":
        axes.plot(x, y, marker, color=colour, markerfacecolor="none", markersize=8, clip_on=False)
    else:
        axes.barh(y, x, xerr=series.half, color=colour, height=0.6, label=label)
