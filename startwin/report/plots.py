"""Plotly's input for a page: a figure is panels that wrap on a narrow screen, and one legend for all of them."""

import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from html import escape
from typing import Any, NamedTuple

from startwin.pictures.map import BORDER, Map, new_figure
from startwin.report.pages import data_address
from sumo_networks.site import Site

Trace = dict[str, Any]


class Key(NamedTuple):
    """An entry of a legend. It hides the traces that list its label."""

    label: str
    colour: str
    glyph: str = "━"


@dataclass
class Plot:
    data: list[Trace]
    layout: dict[str, Any]


@dataclass
class Figure:
    plots: list[Plot]
    keys: list[Key] = field(default_factory=list)


def plain(text: object) -> str:
    """Plotly reads tags in every text."""
    return escape(str(text), quote=False)


def trace(
    x: Sequence[Any], y: Sequence[Any], keys: Iterable[str] = (), hover: Sequence[str] = (), **style: Any
) -> Trace:
    """`hover` has a text for each point. Without it, the trace takes no notice of the pointer."""
    told = (
        {"hovertext": [plain(text).replace("\n", "<br>") for text in hover], "hoverinfo": "text"}
        if hover
        else {"hoverinfo": "skip"}
    )
    return {"type": "scatter", "x": list(x), "y": list(y), "meta": {"keys": list(keys)}, **told, **style}


def axes(
    x_label: str, y_label: str, x: dict[str, Any] | None = None, y: dict[str, Any] | None = None, **more: Any
) -> dict[str, Any]:
    return {
        "xaxis": {"title": {"text": plain(x_label)}, **(x or {})},
        "yaxis": {"title": {"text": plain(y_label)}, **(y or {})},
        **more,
    }


def map_layout(site: Site, pale: bool = False) -> dict[str, Any]:
    picture = io.BytesIO()
    with new_figure(5.6, 5.6) as figure:
        Map(figure.add_axes((0, 0, 1, 1)), site, pale=pale, credited=False).axes.set(xticks=[], yticks=[])
        figure.savefig(picture, format="png", dpi=200)
    low, span = -BORDER * site.info.size_m, (1 + 2 * BORDER) * site.info.size_m
    place = {"xref": "x", "yref": "y", "x": low, "y": low + span, "sizex": span, "sizey": span, "sizing": "stretch"}
    axis = {"range": [low, low + span], "constrain": "domain", "showgrid": False}
    backdrop = {"source": data_address(picture.getvalue(), "image/png"), "layer": "below", **place}
    return axes("East (m)", "North (m)", axis, axis | {"scaleanchor": "x"}, images=[backdrop], meta={"map": True})
