"""The picture that every site carries."""

from pathlib import Path

from matplotlib.patches import Rectangle

from bridge.gui.view import COLOURS, Platform
from startwin.pictures.map import Map, legend_entries, new_figure, save_figure
from sumo_networks.site import Site


def save_preview(site: Site, path: Path) -> None:
    info = site.info
    with new_figure(7, 7.7) as figure:
        plan = Map(figure.add_axes((0.1, 0.165, 0.87, 0.79)), site, border=min(0.1, 50 / info.size_m))
        area = Rectangle(
            (0, 0), info.size_m, info.size_m, fill=False, color=COLOURS["reflected"], zorder=5, label="Service area"
        )
        plan.axes.add_patch(area)
        plan.add_surface(info.uav_start_xy_m, Platform())
        figure.text(0.1, 0.968, info.name, size=12, weight="bold")
        plan.add_height_key(figure.add_axes((0.7, 0.065, 0.27, 0.015)))
        figure.legend(
            handles=[area, *legend_entries("bs", "uav")], loc="lower left", bbox_to_anchor=(0.08, 0.03), ncols=3
        )
        save_figure(figure, path, dpi=110)
