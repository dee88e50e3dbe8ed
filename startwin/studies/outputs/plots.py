"""A study's figures as plots on its page."""

from collections.abc import Sequence
from typing import Any

from startwin.report.plots import Figure, Key, Plot, Trace, axes, map_layout, plain, trace
from startwin.studies.outputs.panels import Panel, Series
from sumo_networks.site import Site

_MARKERS = {
    "circle": "●",
    "square": "■",
    "triangle-up": "▲",
    "triangle-down": "▼",
    "diamond": "◆",
    "cross": "✚",
    "x": "✖",
    "triangle-left": "◀",
    "triangle-right": "▶",
    "hexagon": "⬢",
    "star": "★",
}
_DASHES = ("solid", "dash", "dashdot", "dot")
_PUBLISHED = Key("published (hollow)", "#1B2430", "○")


def page_figure(panels: Sequence[Panel], site: Site | None) -> Figure:
    keys = {key.label: key for panel in panels for key in map(_key, panel.series)}
    plots = [
        Plot([each for series in panel.series for each in _traces(series)], _layout(panel, site)) for panel in panels
    ]
    return Figure(plots, list(keys.values()))


def _symbol(series: Series) -> str:
    return list(_MARKERS)[series.marker % len(_MARKERS)]


def _key(series: Series) -> Key:
    glyph = {"places": "•", "bars": "■"}.get(series.kind, _MARKERS[_symbol(series)])
    return _PUBLISHED if series.kind == "published" else Key(series.label, series.colour, glyph)


def _layout(panel: Panel, site: Site | None) -> dict[str, Any]:
    if panel.is_map and site:
        return map_layout(site, pale=True)
    x: dict[str, Any] = {"type": "log"} if panel.logarithmic else {}
    x |= {"tickvals": list(panel.ticks)} if panel.ticks else {}
    if bars := [series for series in panel.series if series.kind == "bars"]:
        rows = {"autorange": "reversed", "type": "category", "showgrid": False}
        return axes(panel.x_label, panel.y_label, x, rows, height=90 + 30 * len(bars[0].y))
    return axes(panel.x_label, panel.y_label, x, {"zeroline": panel.zero_line})


def _number(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def _traces(series: Series) -> list[Trace]:
    keys, colour, kind = [series.label, *[_PUBLISHED.label] * (series.kind == "published")], series.colour, series.kind
    x, y = ([plain(value) if isinstance(value, str) else value for value in axis] for axis in (series.x, series.y))
    spreads = [f" ± {half:.2g}" * bool(half) for half in series.half or [0] * len(x)]
    points = [(across, up) if kind != "bars" else (up, across) for across, up in zip(series.x, series.y, strict=True)]
    hover = [
        f"{series.label}{', published' * (kind == 'published')}\n{_number(value)}{spread} at {_number(at)}"
        for (at, value), spread in zip(points, spreads, strict=True)
    ]
    marker = {"symbol": _symbol(series), "color": colour, "size": 7}
    line = {"color": colour, "width": 2, "dash": _DASHES[series.dash % len(_DASHES)]}
    errors = {"array": series.half, "color": colour, "thickness": 1, "width": 3}
    if kind == "flight":
        hover = [f"{series.label}\n{east:.0f} m east, {north:.0f} m north" for east, north in points]
        last = trace(x[-1:], y[-1:], keys, mode="markers", marker=marker | {"size": 12})
        return [trace(x, y, keys, hover, mode="lines", line=line), last]
    styles: dict[str, dict[str, Any]] = {
        "means": {"mode": "lines+markers", "line": line, "marker": marker, "error_y": errors},
        "steps": {"mode": "lines", "line": line | {"shape": "hv"}},
        "places": {"mode": "markers", "marker": {"color": colour, "size": 4}},
        "published": {"mode": "markers", "marker": marker | {"symbol": f"{_symbol(series)}-open", "size": 11}},
        "bars": {
            "type": "bar",
            "orientation": "h",
            "marker": {"color": colour},
            "error_x": errors | {"color": "#1B2430"},
        },
    }
    return [trace(x, y, keys, () if kind == "places" else hover, **styles[kind])]
