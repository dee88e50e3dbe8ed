"""Drawing the twin in sumo-gui."""

import os
import sys
from pathlib import Path

import numpy as np
import shapely
from numpy.typing import ArrayLike, NDArray

from bridge.gui.labels import label_places
from bridge.gui.symbols import SYMBOLS, one_ring, panel_outline
from bridge.gui.view import LABELS, Link, View, height_shades, rgb
from bridge.live.sumo import Sumo
from startwin_core.errors import InputError
from sumo_networks.site import Site

SETTINGS_FILE = Path(__file__).with_name("gui_settings.xml")
PANEL_SHARE = 0.42
"""The width of the panel beside the map, as a share of the service area's."""
NAME_SHARES = 0.042, 0.03
_BUILDINGS, _LINKS, _PANEL, _MARKS, _TEXT = 20, 300, 310, 320, 330  # Layers. The roads are at 2, the cars above 100.
_VIEW = "View #0"


def gui_sumo() -> Sumo:
    """A SUMO with a window, where there is a screen to put one on."""
    if sys.platform == "linux" and not os.environ.get("DISPLAY"):
        raise InputError(
            "There is no display for sumo-gui. Leave out --gui; 'startwin run --record FILE.gif' needs none."
        )
    options = ["--start", "--quit-on-end", "--delay=0", "--window-size=1280,900", "--window-pos=0,0"]
    return Sumo(gui_options=[*options, f"--gui-settings-file={SETTINGS_FILE}"])


class Overlay:
    """Call `draw` while SUMO stands at the view's slot. Sizes are in hundredths of the service area's side."""

    def __init__(self, sumo: Sumo, site: Site, title: str) -> None:
        self._sumo, self._site, self._title = sumo, site, title
        self._unit_m = site.info.size_m / 100
        self._shapes: set[str] = set()
        self._texts: set[str] = set()

    def draw(self, view: View) -> None:
        with self._sumo.guard():
            if view.slot == 0:  # Loading an episode has removed whatever was drawn.
                self._shapes, self._texts = set(), set()
                self._draw_site()
                self._draw_legend()
            stale = {name for name in self._shapes if name.startswith(("link", "car"))}
            for index, link in enumerate(view.links):
                stale.discard(self._draw_link(f"link{index}", link))
            named = label_places(view, self._site.info.size_m, NAME_SHARES)
            for car in view.cars:
                stale.discard(self._draw_symbol(f"car{car.name}", car.kind, car.kind, car.xy_m, 1.15))
                place_m = named.get(car.name, np.zeros(2))
                self._write(f"car{car.name}", car.name * (car.name in named), *place_m / self._unit_m)
            for name in stale:
                if name in self._texts:
                    self._sumo.api.poi.setParameter(name, "text", "")
                self._shapes.remove(name)
                self._sumo.api.polygon.remove(name)
            if len(set(view.trail_xy_m)) > 1:
                self._draw_shape("trail", _ribbon(np.array(view.trail_xy_m), 0.6 * self._unit_m), "trail", _LINKS - 1)
            self._draw_symbol("uav", view.platform.symbol, "ink", view.uav_xy_m, 1.6)
            panel_m = one_ring(panel_outline(view.platform.yaw_deg)) * 1.6 * self._unit_m + view.uav_xy_m
            self._draw_shape("panel", panel_m, "reflected", _MARKS + 1)
            if view.platform.end_xy_m:
                self._draw_symbol("end", "end", "ink", view.platform.end_xy_m, 1.2, _MARKS - 1)
            for row, (label, value) in enumerate(view.panel_rows):
                self._write(f"label{row}", label, 118 if value else 123, 89 - 4.2 * row)
                self._write(f"value{row}", value, 137, 89 - 4.2 * row)
            # Repaint now, or the overlay shows a slot late. setZoom would crop the view to the network's shape.
            lower, upper = self._sumo.api.gui.getBoundary(_VIEW) if view.slot else self._corners
            self._sumo.api.gui.setBoundary(_VIEW, *lower, *upper)

    def _draw_site(self) -> None:
        info, buildings, unit_m = self._site.info, self._site.buildings, self._unit_m
        shades = height_shades(buildings.top_m)
        polygons, owners = shapely.get_parts(buildings.footprints, return_index=True)
        for index, (polygon, owner) in enumerate(zip(polygons, owners, strict=True)):
            layer = _BUILDINGS + min(int(buildings.top_m[owner] / 4), 70)
            self._draw_shape(f"building{index}", one_ring(polygon), shades[owner], layer)
        area = shapely.box(0, 0, info.size_m, info.size_m)
        outside = area.buffer(20 * info.size_m, join_style="mitre") - area.buffer(unit_m / 2, join_style="mitre")
        self._draw_shape("outside", one_ring(outside), "ground", _LINKS - 2, alpha=190)
        panel = shapely.box(103 * unit_m, 0, (101 + 100 * PANEL_SHARE) * unit_m, info.size_m)
        self._draw_shape("legend", one_ring(panel), np.full(3, 255), _PANEL)
        self._draw_symbol("bs", "bs", "ink", info.bs_xy_m, 1.4)
        self._write("title", self._title[:34], 123, 95)
        if info.attribution:
            plate = shapely.box(0, -5.5 * unit_m, (101 + 100 * PANEL_SHARE) * unit_m, -unit_m)
            self._draw_shape("credit", one_ring(plate), np.full(3, 255), _PANEL)
            self._write("credit", info.attribution, 71, -3.5)
        # SUMO fits this into the window's height, and a wide window shows the panel too.
        self._corners = info.frame.to_net(np.add([[-2, -8], [106, 102]], [50 * PANEL_SHARE, 0]) * unit_m)

    def _draw_legend(self) -> None:
        for row, (kind, label) in enumerate(LABELS.items()):
            y = 48 - 5.5 * row
            left, middle, right = ((x * self._unit_m, y * self._unit_m) for x in (106, 109.5, 113))
            if kind in SYMBOLS:
                self._draw_symbol(f"key-{kind}", kind, kind, middle, 1.15)
            else:
                link = Link("feeder" if kind == "blocked" else kind, left, right, kind == "blocked")  # type: ignore[arg-type]
                self._draw_link(f"key-{kind}", link, _MARKS)
            self._write(f"key-{kind}", label, 128, y)

    def _draw_link(self, name: str, link: Link, layer: int = _LINKS) -> str:
        direct = link.kind == "direct"
        width_m = self._unit_m * (0.22 if direct else 0.32 if link.blocked else 0.45)
        ends = np.array([link.start, link.end])
        outline = _dashes(ends, width_m, 1.2 * self._unit_m) if link.blocked else _ribbon(ends, width_m)
        return self._draw_shape(name, outline, link.kind, layer, alpha=110 if direct and link.blocked else 255)

    def _draw_symbol(
        self, name: str, symbol: str, colour: str, xy_m: ArrayLike, size: float, layer: int = _MARKS
    ) -> str:
        return self._draw_shape(name, one_ring(SYMBOLS[symbol]) * size * self._unit_m + xy_m, colour, layer)

    def _draw_shape(self, name: str, outline_m: NDArray, colour: str | NDArray, layer: int, alpha: int = 255) -> str:
        polygons = self._sumo.api.polygon
        shape = self._site.info.frame.to_net(outline_m).tolist()
        rgba = (*(rgb(colour) if isinstance(colour, str) else colour).tolist(), alpha)
        if name in self._shapes:
            polygons.setShape(name, shape)
            polygons.setColor(name, rgba)
        else:
            polygons.add(name, shape, rgba, fill=True, layer=layer)
            self._shapes.add(name)
        return name

    def _write(self, name: str, text: str, x: float, y: float) -> None:
        """Text is a transparent POI whose parameter the settings file shows."""
        pois = self._sumo.api.poi
        place = self._site.info.frame.to_net(np.array([x, y - 1.9]) * self._unit_m)  # The text sits above its POI.
        if name in self._texts:
            pois.setPosition(name, *place)
        else:
            pois.add(name, *place, color=(0, 0, 0, 0), layer=_TEXT)
            self._texts.add(name)
        pois.setParameter(name, "text", text)


def _ribbon(line_m: NDArray, width_m: float) -> NDArray:
    return one_ring(shapely.linestrings(line_m).buffer(width_m / 2, quad_segs=2))


def _dashes(ends_m: NDArray, width_m: float, dash_m: float) -> NDArray:
    """One outline: teeth along a line, which has no width of its own."""
    step = ends_m[1] - ends_m[0]
    length_m = max(float(np.hypot(*step)), 1e-6)
    count = max(1, round(length_m / dash_m / 2))
    along = np.linspace(0, 1, 2 * count).repeat(2)[:, None]
    across = np.tile([-0.5, 0.5, 0.5, -0.5], count)[:, None]
    return ends_m[0] + along * step + across * np.array([-step[1], step[0]]) * width_m / length_m
