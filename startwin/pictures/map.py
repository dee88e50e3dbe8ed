"""The one renderer: a site, and what happens on it, on matplotlib axes."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
import shapely
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.markers import MarkerStyle
from matplotlib.path import Path as Outline
from matplotlib.patheffects import withStroke

from bridge.gui.labels import label_places
from bridge.gui.symbols import SYMBOLS, one_ring, panel_outline
from bridge.gui.view import COLOURS, LABELS, Link, Platform, Point, View, height_scale_m, height_shades
from startwin_core.storage import atomic_path
from sumo_networks.site import Site

STYLE: Any = {
    "text.parse_math": False,  # Users' names stay text.
    "font.size": 9.5,
    "axes.edgecolor": "#B9BEC6",
    "axes.labelcolor": COLOURS["ink"],
    "text.color": COLOURS["ink"],
    "xtick.color": COLOURS["direct"],
    "ytick.color": COLOURS["direct"],
    "legend.frameon": False,
    "pdf.fonttype": 42,
}
BORDER = 0.025
LANE_M = 3.6
NAME_PT = 17, 11
_DASHES = (0, (2.6, 2.2))


@contextmanager
def new_figure(width_in: float, height_in: float, **options: Any) -> Iterator[Figure]:
    """A figure in our style, which touches neither pyplot nor the user's own settings."""
    with matplotlib.rc_context(STYLE):
        figure = Figure((width_in, height_in), **options)
        FigureCanvasAgg(figure)
        yield figure


def save_figure(figure: Figure, path: Path, dpi: int = 130) -> None:
    with atomic_path(path) as draft:
        figure.savefig(draft, dpi=dpi)


def _link_style(kind: str, blocked: bool) -> dict[str, Any]:
    direct = kind == "direct"
    width = 0.8 if direct else 1.2 if blocked else 1.9
    return {
        "color": COLOURS[kind],
        "linewidth": width,
        "linestyle": _DASHES if blocked else "-",
        "alpha": 0.45 if direct and blocked else 1,
    }


def _marker(symbol: str | shapely.Polygon, colour: str, size: float = 1.0) -> dict[str, Any]:
    outline = one_ring(SYMBOLS[symbol] if isinstance(symbol, str) else symbol)
    points = 10.5 * size * float(np.abs(outline).max())
    return {
        "marker": MarkerStyle(Outline(outline)),
        "markersize": points,
        "color": COLOURS[colour],
        "markeredgewidth": 0,
        "linestyle": "",
    }


def legend_entries(*kinds: str) -> list[Line2D]:
    """Keys for "bs", "uav", "roof", "end", "trail" and the kinds in LABELS."""
    styles = {
        kind: _marker(kind, kind) if kind in SYMBOLS else _link_style(kind, False)
        for kind in LABELS
        if kind != "blocked"
    }
    styles |= {"blocked": _link_style("feeder", True), "bs": _marker("bs", "ink", 0.8), "uav": _marker("uav", "ink")}
    styles["trail"] = {"color": COLOURS["trail"], "linewidth": 3}
    styles |= {"roof": _marker("roof", "ink"), "end": _marker("end", "ink", 0.8)}
    labels = LABELS | {"bs": "Base station", "trail": "Flight path", "end": "End of the flight"}
    labels |= {platform.symbol: platform.label for platform in (Platform(), Platform(flies=False))}
    return [Line2D([], [], label=labels[kind], **styles[kind]) for kind in kinds]


class Map:
    """Draws the site at once. Each `add_` method returns its artists, so that an animation can remove them."""

    def __init__(
        self, axes: Axes, site: Site, border: float = BORDER, pale: bool = False, credited: bool = True
    ) -> None:
        self.axes, self.site = axes, site
        size_m = site.info.size_m
        limits = (-border * size_m, (1 + border) * size_m)
        axes.set(
            xlim=limits, ylim=limits, aspect="equal", facecolor=COLOURS["ground"], xlabel="East (m)", ylabel="North (m)"
        )
        axes.set_autoscale_on(False)
        width_pt = axes.get_position().width * axes.figure.bbox.width / axes.figure.dpi * 72
        self._size_pt = width_pt / (1 + 2 * border)
        self.lane_pt = max(LANE_M * width_pt / (limits[1] - limits[0]), 0.5)
        window = shapely.box(limits[0], limits[0], limits[1], limits[1])
        lanes = [shapely.get_coordinates(lane) for lane in site.lanes[shapely.intersects(site.lanes, window)]]
        axes.add_collection(
            LineCollection(lanes, colors=COLOURS["road"], linewidths=self.lane_pt, capstyle="round", zorder=1)
        )
        buildings = site.buildings
        shown = np.flatnonzero(shapely.intersects(buildings.footprints, window))
        shown = shown[np.argsort(buildings.top_m[shown])]
        polygons, owners = shapely.get_parts(buildings.footprints[shown], return_index=True)
        shades = height_shades(buildings.top_m)[shown[owners]] / 255
        shades = 0.6 + 0.4 * shades if pale else shades
        axes.add_collection(
            PolyCollection([one_ring(polygon) for polygon in polygons], facecolors=shades, linewidths=0, zorder=2)
        )
        rings = [shapely.get_coordinates(ring) for ring in shapely.get_rings(polygons)]
        axes.add_collection(LineCollection(rings, colors="white", linewidths=0.35, alpha=0.7, zorder=2))
        self._add_symbol("bs", "ink", [site.info.bs_xy_m], 1.05)
        if credited and site.info.attribution:  # Along the right edge, where no mark, tick or title lies.
            axes.annotate(
                site.info.attribution,
                (1, 0),
                (2, 0),
                xycoords="axes fraction",
                textcoords="offset points",
                rotation=90,
                ha="left",
                va="bottom",
                size=6.5,
            )

    def add_height_key(self, axes: Axes) -> None:
        shades = LinearSegmentedColormap.from_list("heights", [COLOURS["low"], COLOURS["high"]])
        scale = ScalarMappable(Normalize(0, height_scale_m(self.site.buildings.top_m)), shades)
        axes.figure.colorbar(scale, cax=axes, orientation="horizontal", label="Building height (m)", extend="max")

    def add_surface(self, xy_m: Point, platform: Platform) -> list[Artist]:
        artists = self._add_symbol("end", "ink", [platform.end_xy_m], 0.9) if platform.end_xy_m else []
        artists += self._add_symbol(platform.symbol, "ink", [xy_m], 1.35)
        return artists + self._add_symbol(panel_outline(platform.yaw_deg), "reflected", [xy_m], 1.35)

    def add_cars(self, view: View) -> list[Artist]:
        artists: list[Artist] = []
        for kind in ("secure", "outage", "eavesdropper"):
            artists += self._add_symbol(kind, kind, [car.xy_m for car in view.cars if car.kind == kind])
        named = label_places(view, self.site.info.size_m, (NAME_PT[0] / self._size_pt, NAME_PT[1] / self._size_pt))
        style: Any = {"ha": "center", "va": "center", "path_effects": [withStroke(linewidth=2.2, foreground="white")]}
        for car in (car for car in view.cars if car.name in named):
            leader = np.transpose([car.xy_m, np.add(car.xy_m, 3 * named[car.name]) / 4])
            artists += self.axes.plot(*leader, color=COLOURS["ink"], linewidth=0.5, zorder=5.5)
            artists.append(self.axes.annotate(car.name, tuple(named[car.name]), size=8, zorder=8, **style))
        return artists

    def add_view(self, view: View) -> list[Artist]:
        artists: list[Artist] = [
            *self.axes.plot(*view.traffic_xy_m.T, ".", color=COLOURS["traffic"], markersize=4.5, zorder=3),
            *self.axes.plot(
                *np.transpose(view.trail_xy_m), color=COLOURS["trail"], linewidth=3, solid_capstyle="round", zorder=4
            ),
        ]
        return (
            artists
            + [self._add_link(link) for link in view.links]
            + self.add_cars(view)
            + self.add_surface(view.uav_xy_m, view.platform)
        )

    def _add_link(self, link: Link) -> Artist:
        return self.axes.plot(*np.transpose([link.start, link.end]), zorder=5, **_link_style(link.kind, link.blocked))[
            0
        ]

    def _add_symbol(
        self, symbol: str | shapely.Polygon, colour: str, places: list[Point], size: float = 1.0
    ) -> list[Artist]:
        """On a pale backing, so that it shows against any colour."""
        x, y = np.reshape(places, (-1, 2)).T
        shape = SYMBOLS[symbol] if isinstance(symbol, str) else symbol
        backing = _marker(shapely.Polygon(shape.buffer(0.3, quad_segs=3).exterior), "ground", size)
        return [
            *self.axes.plot(x, y, zorder=6, **backing),
            *self.axes.plot(x, y, zorder=7, **_marker(shape, colour, size)),
        ]
