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

from bridge.gui.view import COLOURS, LABELS, Platform, View, rgb
from startwin.pictures.map import STYLE, Map, legend_entries, new_figure, save_figure
from startwin_core.storage import atomic_path
from sumo_networks.site import Site

SIZE_IN, GIF_DPI, FRAME_MS = (8.8, 6.4), 100, 250
_PANEL_X = 0.755
_UNCHANGED = 255
"""The colour that lets the last frame show."""


def _lay_out(figure: Figure, site: Site, platform: Platform, title: str) -> Map:
    plan = Map(figure.add_axes((0.075, 0.08, 0.647, 0.89)), site)
    figure.text(_PANEL_X, 0.97, title[:26], size=13, weight="bold", va="top")
    figure.text(_PANEL_X, 0.925, site.info.name[:32], color=COLOURS["direct"], va="top")
    figure.legend(
        handles=legend_entries(
            "bs", platform.symbol, *["trail"] * platform.flies, *["end"] * bool(platform.end_xy_m), *LABELS
        ),
        loc="upper left",
        bbox_to_anchor=(_PANEL_X - 0.012, 0.56),
        labelspacing=0.45,
    )
    plan.add_height_key(figure.add_axes((_PANEL_X, 0.08, 0.22, 0.015)))
    return plan


def _add_slot(figure: Figure, plan: Map, view: View) -> list[Artist]:
    artists = plan.add_view(view)
    for row, (label, value) in enumerate(view.panel_rows):
        y = 0.86 - 0.034 * row
        artists += [
            figure.text(_PANEL_X, y, label, style="normal" if value else "italic"),
            figure.text(0.98, y, value, ha="right", weight="bold"),
        ]
    return artists


def save_flight(site: Site, view: View, title: str, path: Path) -> None:
    """One slot, with the flight so far."""
    with new_figure(*SIZE_IN) as figure:
        _add_slot(figure, _lay_out(figure, site, view.platform, title), view)
        save_figure(figure, path)


def frame_painter(site: Site, platform: Platform, title: str) -> Callable[[View], NDArray[np.uint8]]:
    """A function from a view to RGB pixels. The site is drawn once, and each slot over a copy of it."""
    with new_figure(*SIZE_IN, dpi=GIF_DPI) as figure:
        plan = _lay_out(figure, site, platform, title)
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
    """A GIF with a frame for each slot, which holds only what changed. They are written as they are drawn."""
    with atomic_path(path) as draft, draft.open("wb") as file:
        palette, before = None, np.full((), _UNCHANGED)
        for frame in map(Image.fromarray, map(frame_painter(site, views[0].platform, title), views)):
            if palette is None:
                learned = frame.quantize(_UNCHANGED - len(COLOURS), Image.Quantize.MAXCOVERAGE).getpalette() or []
                colours = [*np.concatenate([rgb(name) for name in COLOURS]).tolist(), *learned][: 3 * _UNCHANGED]
                (palette := Image.new("P", frame.size)).putpalette(colours)
                (header := palette.copy()).putpalette(colours + [0] * (768 - len(colours)))
                file.writelines(GifImagePlugin.getheader(header, info={"loop": 0, "optimize": False})[0])
            now = np.asarray(frame.quantize(palette=palette, dither=Image.Dither.NONE))
            changed, before = Image.fromarray(np.where(now == before, np.uint8(_UNCHANGED), now)), now
            file.writelines(GifImagePlugin.getdata(changed, duration=FRAME_MS, transparency=_UNCHANGED, disposal=1))
        file.write(b";")
