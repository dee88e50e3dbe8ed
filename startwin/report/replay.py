"""An episode, slot by slot: the map, each user's queue and secrecy capacity, and why it is or is not served."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np

from bridge.gui.labels import label_places
from bridge.gui.symbols import one_ring, panel_outline
from bridge.gui.view import COLOURS, LABELS, View
from startwin.report.plots import Figure, Key, Plot, Trace, axes, map_layout, trace
from twin.scene import Scene

_EDGE = {"color": "white", "width": 1.5}
_MARKERS = {
    "secure": {"symbol": "circle", "size": 13, "color": COLOURS["secure"], "line": _EDGE},
    "outage": {"symbol": "circle", "size": 10, "color": "white", "line": {"color": COLOURS["outage"], "width": 3.5}},
    "eavesdropper": {"symbol": "diamond", "size": 13, "color": COLOURS["eavesdropper"], "line": _EDGE},
}
_GLYPHS = {"secure": "●", "outage": "○", "eavesdropper": "◆", "blocked": "╍"}
_OTHERS, _TRAIL = Key("Other cars", COLOURS["traffic"], "•"), Key("Flight path", COLOURS["trail"])
_END, _THRESHOLD = Key("End of the flight", COLOURS["ink"], "★"), Key("Outage threshold", COLOURS["outage"], "╍")
LABEL_SHARES = 0.075, 0.05
"""A name's width and height, as shares of the map on the narrowest screen."""


def _points(places: Any, keys: Sequence[str], hover: Sequence[str] = (), **style: Any) -> Trace:
    """A place that is NaN breaks a line."""
    x, y = (
        [None if np.isnan(value) else value for value in axis]
        for axis in np.reshape(places, (-1, 2)).astype(float).round(1).T.tolist()
    )
    return trace(x, y, keys, hover, **style)


def _segments(ends: Sequence[Any], keys: Sequence[str], **line: Any) -> Trace:
    return _points([(*pair, (np.nan, np.nan)) for pair in ends], keys, mode="lines", line=line)


def _platform_key(view: View) -> Key:
    return Key(view.platform.label, COLOURS["ink"], "⊗" if view.platform.flies else "□")


def _map(view: View, size_m: float) -> list[Trace]:
    traces = [
        _points(view.traffic_xy_m, [_OTHERS.label], mode="markers", marker={"size": 4, "color": _OTHERS.colour}),
        _points(view.trail_xy_m, [_TRAIL.label], mode="lines", line={"color": _TRAIL.colour, "width": 4}),
    ]
    for kind, blocked in product(("direct", "feeder", "reflected", "transmitted"), (False, True)):
        ends = [(link.start, link.end) for link in view.links if (link.kind, link.blocked) == (kind, blocked)]
        keys, width = [LABELS[kind], *[LABELS["blocked"]] * blocked], 1 if kind == "direct" else 1.6 if blocked else 2.6
        traces.append(_segments(ends, keys, color=COLOURS[kind], width=width, dash="dot" if blocked else "solid"))
    if view.platform.end_xy_m:
        star = {"symbol": "star", "size": 16, "color": _END.colour, "line": _EDGE}
        traces.append(_points(view.platform.end_xy_m, [_END.label], [_END.label], mode="markers", marker=star))
    label, symbol = view.platform.label, "circle-x" if view.platform.flies else "square"
    marker = {"symbol": symbol, "size": 18, "color": "white", "line": {"color": COLOURS["ink"], "width": 2.5}}
    panel = one_ring(panel_outline(view.platform.yaw_deg)) * size_m / 50 + view.uav_xy_m
    traces += [
        _points(panel, [label], mode="none", fill="toself", fillcolor=COLOURS["reflected"]),
        _points(
            view.uav_xy_m, [label], [f"{label}, {view.height_m:.0f} m up"], mode="markers", marker=marker, name="UAV"
        ),
    ]
    named = label_places(view, size_m, LABEL_SHARES)
    for kind, marker in _MARKERS.items():
        cars, keys = [car for car in view.cars if car.kind == kind], [LABELS[kind]]
        names, hover = (
            [car for car in cars if car.name in named],
            [f"{car.name}: {car.status}\n{car.links}" for car in cars],
        )
        traces += [
            _segments(
                [(car.xy_m, np.add(car.xy_m, 2 * named[car.name]) / 3) for car in names],
                keys,
                color=COLOURS["ink"],
                width=0.6,
            ),
            _points([car.xy_m for car in cars], keys, hover, mode="markers", marker=marker, cliponaxis=False),
            _points([named[car.name] for car in names], keys, mode="text", text=[car.name for car in names]),
        ]
    return traces


def _bars(view: View, values: Sequence[float], unit: str, floor: float, colour: str | None) -> list[Trace]:
    """By default in each user's colour."""
    cars = {car.name: car for car in view.cars}
    names, texts = [f"U{user + 1}" for user in range(len(values))], [f"{round(value, 3):.3g}" for value in values]
    hover = [
        f"{name}: {text} {unit}\n{cars[name].status if name in cars else 'empty seat'}"
        for name, text in zip(names, texts, strict=True)
    ]
    marker = {"color": colour or [COLOURS[cars[name].kind if name in cars else "traffic"] for name in names]}
    labels = {"text": texts, "textposition": "outside", "cliponaxis": False} if len(values) <= 8 else {}
    return [trace(names, np.maximum(values, floor).round(4).tolist(), (), hover, type="bar", marker=marker, **labels)]


def replay_chart(scene: Scene, views: Sequence[View]) -> tuple[Figure, list[dict[str, Any]]]:
    """The figure at the first slot and, for every slot, its plots' traces, its readings and its users."""
    least, size_m, first = scene.settings.service.min_secrecy_mbps, scene.site.info.size_m, views[0]
    slots: list[dict[str, Any]] = [
        {
            "data": [
                _map(view, size_m),
                _bars(view, view.queue, "packets", 0, COLOURS["high"]),
                # A logarithmic axis has no place for 0, and its label must still show.
                _bars(view, view.secrecy_mbps, "Mbit/s", least / 9, None),
            ],
            "readings": view.readings,
            "users": [(car.name, car.status, car.links, car.kind) for car in view.cars if car.kind != "eavesdropper"],
        }
        for view in views
    ]
    most_queue, most_secrecy = (
        max(1, *(max(view.queue) for view in views)),
        max(max(view.secrecy_mbps) for view in views),
    )
    decades = {"type": "log", "dtick": 1, "range": np.log10([least / 10, 4 * max(10 * least, most_secrecy)]).tolist()}
    threshold = {"type": "line", "xref": "paper", "x0": 0, "x1": 1, "y0": least, "y1": least, "name": _THRESHOLD.label}
    threshold["line"] = {"color": _THRESHOLD.colour, "dash": "dash", "width": 1.5}
    layouts = [
        map_layout(scene.site),
        axes("User", "Queue (packets)", y={"range": [0, 1.15 * most_queue]}),
        axes("User", "Secrecy capacity (Mbit/s)", y=decades, shapes=[threshold]),
    ]
    keys = [Key(label, COLOURS.get(kind, COLOURS["ink"]), _GLYPHS.get(kind, "━")) for kind, label in LABELS.items()]
    keys += [
        _platform_key(first),
        *[_TRAIL] * first.platform.flies,
        *[_END] * bool(first.platform.end_xy_m),
        _OTHERS,
        _THRESHOLD,
    ]
    return Figure([Plot(*each) for each in zip(slots[0]["data"], layouts, strict=True)], keys), slots
