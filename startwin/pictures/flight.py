"""An episode as a picture or an animation."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.artist import Artist
from matplotlib.figure import Figure
from numpy.typing import NDArray
from PIL import GifImagePlugin, Image

from bridge.gui.view import COLOURS, LABELS, View, rgb
from startwin.pictures.map import STYLE, Map, legend_entries, new_figure, save_figure
from startwin_core.storage import atomic_path
from sumo_networks.site import Site

SIZE_IN, GIF_DPI, FRAME_MS = (8.8, 6.4), 100, 250
_PANEL_X = 0.755


def _lay_out(figure: Figure, site: Site, title: str) -> Map:
    plan = Map(figure.add_axes((0.075, 0.08, 0.647, 0.89)), site)
    figure.text(_PANEL_X, 0.97, title[:26], size=13, weight="bold", va="top")
    figure.text(_PANEL_X, 0.925, site.info.name[:32], color=COLOURS["direct"], va="top")
    figure.legend(
        handles=legend_entries("bs", "uav", "trail", *LABELS),
        loc="upper left",
        bbox_to_anchor=(_PANEL_X - 0.012, 0.6),
        labelspacing=0.65,
    )
    plan.add_height_key(figure.add_axes((_PANEL_X, 0.08, 0.22, 0.015)))
    return plan


def _add_slot(figure: Figure, plan: Map, view: View) -> list[Artist]:
    artists = plan.add_view(view)
    for row, (label, value) in enumerate(view.readings):
        y = 0.85 - 0.036 * row
        artists += [figure.text(_PANEL_X, y, label), figure.text(0.98, y, value, ha="right", weight="bold")]
    return artists


def save_flight(site: Site, view: View, title: str, path: Path) -> None:
    """One slot, with the flight so far."""
    with new_figure(*SIZE_IN) as figure:
        _add_slot(figure, _lay_out(figure, site, title), view)
        save_figure(figure, path)


def frame_painter(site: Site, title: str) -> Callable[[View], NDArray[np.uint8]]:
    """A function from a view to RGB pixels. The site is drawn once, and each slot over a copy of it."""
    with new_figure(*SIZE_IN, dpi=GIF_DPI) as figure:
        plan = _lay_out(figure, site, title)
        canvas: Any = figure.canvas
        canvas.draw()
        background = canvas.copy_from_bbox(figure.bbox)

    def paint(view: View) -> NDArray[np.uint8]:
        with rc_context(STYLE):
            canvas.restore_region(background)
            for artist in sorted(_add_slot(figure, plan, view), key=Artist.get_zorder):
                figure.draw_artist(artist)
                artist.remove()
        return np.array(canvas.buffer_rgba())[..., :3].copy()

    return paint


def save_animation(site: Site, views: Sequence[View], title: str, path: Path) -> None:
    """A GIF with a frame for each slot. Frames are written as they are drawn, so any length fits in memory."""
    with atomic_path(path) as draft, draft.open("wb") as file:
        palette = None
        for frame in map(Image.fromarray, map(frame_painter(site, title), views)):
            if palette is None:
                learned = frame.quantize(256 - len(COLOURS), Image.Quantize.MAXCOVERAGE).getpalette() or []
                palette = Image.new("P", frame.size)
                palette.putpalette([*np.concatenate([rgb(name) for name in COLOURS]).tolist(), *learned][:768])
                file.writelines(GifImagePlugin.getheader(palette.copy(), info={"loop": 0, "optimize": False})[0])
            file.writelines(
                GifImagePlugin.getdata(frame.quantize(palette=palette, dither=Image.Dither.NONE), duration=FRAME_MS)
            )
        file.write(b";")
