"""An episode as a Plotly figure with a frame for each slot: the map, beside each user's queue and secrecy capacity."""

import io
from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
import plotly.graph_objects as go
from plotly.subplots import make_subplots

from bridge.gui.view import COLOURS, LABELS, View
from startwin.pictures.map import BORDER, Map, new_figure
from startwin.report.charts import LIMIT, styled
from startwin.report.pages import png_address
from twin.scene import Scene

_MARKERS = {
    "secure": {"symbol": "circle", "size": 13, "color": COLOURS["secure"], "line": {"color": "white", "width": 1.5}},
    "outage": {"symbol": "circle", "size": 10, "color": "white", "line": {"color": COLOURS["outage"], "width": 3.5}},
    "eavesdropper": {
        "symbol": "diamond",
        "size": 13,
        "color": COLOURS["eavesdropper"],
        "line": {"color": "white", "width": 1.5},
    },
}
_UAV = {"symbol": "circle-x", "size": 22, "color": "white", "line": {"color": COLOURS["ink"], "width": 3}}


def _backdrop(scene: Scene) -> str:
    picture = io.BytesIO()
    with new_figure(5.6, 5.6) as figure:
        Map(figure.add_axes((0, 0, 1, 1)), scene.site).axes.set(xticks=[], yticks=[])
        figure.savefig(picture, format="png", dpi=200)
    return png_address(picture.getvalue())


def _points(places: Any, name: str, **style: Any) -> dict[str, Any]:
    x, y = (
        [None if np.isnan(value) else value for value in axis]
        for axis in np.reshape(places, (-1, 2)).astype(float).round(1).T.tolist()
    )
    return {"type": "scatter", "x": x or [None], "y": y or [None], "name": name, **style}


def _traces(view: View, least_secrecy_mbps: float) -> list[dict[str, Any]]:
    traces = [
        _points(view.traffic_xy_m, "Other cars", mode="markers", marker={"size": 4, "color": COLOURS["traffic"]}),
        _points(view.trail_xy_m, "Flight path", mode="lines", line={"color": COLOURS["trail"], "width": 4}),
    ]
    for kind, blocked in product(("direct", "feeder", "reflected", "transmitted"), (False, True)):
        ends = [
            (link.start, link.end, (np.nan, np.nan))
            for link in view.links
            if (link.kind, link.blocked) == (kind, blocked)
        ]
        line = {
            "color": COLOURS[kind],
            "width": 1 if kind == "direct" else 1.6 if blocked else 2.6,
            "dash": "dot" if blocked else "solid",
        }
        keyed = not blocked or kind == "feeder"
        traces.append(
            _points(
                ends,
                LABELS["blocked" if blocked else kind],
                mode="lines",
                line=line,
                showlegend=keyed,
                hoverinfo="skip",
            )
        )
    for kind, marker in _MARKERS.items():
        cars = [car for car in view.cars if car.kind == kind]
        names = {"text": [car.name for car in cars] or [""], "textposition": "top right", "cliponaxis": False}
        traces.append(_points([car.xy_m for car in cars], LABELS[kind], mode="markers+text", marker=marker, **names))
    traces.append(_points(view.uav_xy_m, "UAV", mode="markers", marker=_UAV))
    bar = {
        "type": "bar",
        "x": [f"U{user + 1}" for user in range(len(view.queue))],
        "showlegend": False,
        "cliponaxis": False,
    }
    states = [COLOURS["secure" if rate >= least_secrecy_mbps else "outage"] for rate in view.secrecy_mbps]
    floor = least_secrecy_mbps / 9  # A logarithmic axis has no place for 0, and its label must still show.
    for axis, name, values, heights, colour in (
        (2, "Queue", view.queue, view.queue, COLOURS["high"]),
        (3, "Secrecy capacity", view.secrecy_mbps, np.maximum(view.secrecy_mbps, floor), states),
    ):
        labels = {
            "text": [f"{round(value, 3):.3g}" for value in values],
            "textposition": "outside",
            "hoverinfo": "text",
        }
        place = {"y": np.round(heights, 4).tolist(), "xaxis": f"x{axis}", "yaxis": f"y{axis}"}
        traces.append({**bar, **labels, **place, "name": name, "marker": {"color": colour}})
    return traces


def replay_chart(scene: Scene, views: Sequence[View]) -> tuple[go.Figure, list[list[dict[str, Any]]]]:
    """The figure at the first slot, and the traces of every slot."""
    size_m, least = scene.site.info.size_m, scene.settings.service.min_secrecy_mbps
    frames = [_traces(view, least) for view in views]
    specs = [[{"rowspan": 2}, {}], [None, {}]]
    figure = make_subplots(2, 2, specs=specs, column_widths=[0.6, 0.4], horizontal_spacing=0.08, vertical_spacing=0.1)
    low, span = -BORDER * size_m, (1 + 2 * BORDER) * size_m
    place = {"xref": "x", "yref": "y", "x": low, "y": low + span, "sizex": span, "sizey": span, "sizing": "stretch"}
    figure.add_traces(frames[0]).add_layout_image(source=_backdrop(scene), layer="below", **place)
    axis = {"range": [low, low + span], "constrain": "domain"}
    most_secrecy = max(10 * least, *(max(view.secrecy_mbps) for view in views))
    figure.update_layout(
        xaxis={**axis, "title": "East (m)"},
        yaxis={**axis, "title": "North (m)", "scaleanchor": "x"},
        yaxis2={"title": "Queue (packets)", "range": [0, 1.12 * max(1, *(max(view.queue) for view in views))]},
        yaxis3={
            "title": "Secrecy capacity (Mbit/s)",
            "type": "log",
            "dtick": 1,
            "range": np.log10([least / 10, 2 * most_secrecy]).tolist(),
        },
        xaxis3={"title": "User"},
        uirevision="keep",
    )
    threshold = {"xref": "x3 domain", "yref": "y3", "x0": 0, "x1": 1, "y0": least, "y1": least, "opacity": 1}
    figure.add_shape(
        type="line",
        line={"color": LIMIT, "dash": "dash", "width": 1.5},
        name="Outage threshold",
        showlegend=True,
        **threshold,
    )
    return styled(figure, 700), frames
