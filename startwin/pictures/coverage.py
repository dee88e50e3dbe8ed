"""Maps over the roads for one slot: received power, where an eavesdropper would succeed, and the BS's beams."""

import io
import math
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import FigureBase

from bridge.gui.view import COLOURS, View
from startwin.pictures.map import Map, legend_entries, new_figure, save_figure
from sumo_networks.build.placement import along
from sumo_networks.site import in_area
from twin.environment import Step
from twin.radio.coverage import coverage, radiation_pattern
from twin.scene import Scene

CELLS_ACROSS = 140
COLUMNS, PANEL_INCHES, TITLE_INCHES = 3, (4.8, 5.5), 0.45
PATTERN_POINTS, PATTERN_DB = 4001, 40
_EXPOSURE = LinearSegmentedColormap.from_list("exposure", ["#A8DCC8", "#E9D3E2", COLOURS["eavesdropper"], "#6E1F55"])
"""From a pale shade of a secure user's colour to the eavesdroppers'."""
Painter = Callable[[FigureBase], None]


def save_coverage(scene: Scene, step: Step, view: View, title: str, path: Path) -> None:
    painters, (width, tall) = list(_painters(scene, step, view).values()), PANEL_INCHES
    rows = math.ceil(len(painters) / COLUMNS)
    with new_figure(COLUMNS * width, rows * tall + TITLE_INCHES) as figure:
        head, body = figure.subfigures(2, squeeze=False, height_ratios=[TITLE_INCHES, rows * tall], hspace=0)[:, 0]
        head.text(0.045, 0.3, f"{title} on {scene.site.info.name}, slot {view.slot + 1}", size=13, weight="bold")
        keys = legend_entries("bs", view.platform.symbol, "secure", "outage", "eavesdropper")
        head.legend(handles=keys, loc="lower right", ncols=5)
        for paint, part in zip(painters, body.subfigures(rows, COLUMNS, wspace=0, hspace=0).flat, strict=False):
            paint(part)
        save_figure(figure, path, dpi=110)


def coverage_pictures(scene: Scene, step: Step, view: View) -> dict[str, bytes]:
    """Each panel as a PNG of its own, by its title."""
    pictures = {}
    for name, paint in _painters(scene, step, view).items():
        with new_figure(*PANEL_INCHES) as figure:
            paint(figure)
            figure.savefig(picture := io.BytesIO(), format="png", dpi=140)
        pictures[name] = picture.getvalue()
    return pictures


def _painters(scene: Scene, step: Step, view: View) -> dict[str, Painter]:
    site, noise_dbm = scene.site, scene.settings.radio.noise_dbm
    cell_m = site.info.size_m / CELLS_ACROSS
    xy_m, _ = along(site.lanes, cell_m / 2)
    xy_m = xy_m[in_area(xy_m, site.info.size_m)]
    xy_m = xy_m[np.unique(np.floor(xy_m / cell_m), axis=0, return_index=True)[1]]
    found = coverage(scene, step, torch.tensor(xy_m, dtype=torch.float32, device=scene.device))
    power = {"cmap": "viridis", "vmin": noise_dbm - 50, "vmax": noise_dbm + 25}
    power_label = f"Mean received power (dBm); noise is {noise_dbm:g}"
    exposure = {"cmap": _EXPOSURE, "vmin": 0, "vmax": 1}
    panels: dict[str, tuple[torch.Tensor, dict[str, Any], str]] = {
        "Without the surface": (found.direct_power_dbm, power, power_label),
        "With the surface": (found.power_dbm, power, power_label),
        "Where an eavesdropper would succeed": (found.exposed, exposure, "Users put in secrecy outage (share)"),
    }
    if step.action.noise_w is not None and step.action.noise_w[0] > 0:
        share = float(step.action.noise_w[0] / step.action.total_w[0])
        panels[f"Artificial noise, {100 * share:.2g}% of the power"] = found.noise_dbm, power, power_label

    def paint(name: str, figure: FigureBase) -> None:
        values, scale, label = panels[name]
        plan = Map(figure.add_axes((0.125, 0.215, 0.83, 0.725)), site, pale=True)
        plan.axes.set_title(name, loc="left")
        shown = values.clamp(min=scale["vmin"] - 1).numpy(force=True)
        dots = plan.axes.scatter(xy_m[:, 0], xy_m[:, 1], c=shown, s=15, linewidths=0, zorder=3, **scale)
        plan.add_cars(view)
        if values is not found.direct_power_dbm:
            plan.add_surface(view.uav_xy_m, view.platform)
        key, extend = figure.add_axes((0.18, 0.09, 0.72, 0.02)), "both" if scale is power else "neither"
        figure.colorbar(dots, cax=key, orientation="horizontal", label=label, extend=extend)

    painters: dict[str, Painter] = {name: partial(paint, name) for name in panels}
    if scene.settings.radio.has_array:
        painters["The BS's beams"] = lambda figure: _draw_pattern(
            figure.add_axes((0.14, 0.2, 0.76, 0.665), projection="polar"), scene, step, view
        )
    return painters


def _draw_pattern(axes: Any, scene: Scene, step: Step, view: View) -> None:
    """With the cars and the surface at the bearings from which a level ray would have their phases."""
    bearings = torch.linspace(0, 2 * math.pi, PATTERN_POINTS, device=scene.device)
    pattern_db = radiation_pattern(scene, step, bearings).numpy(force=True)
    top_db = 10 * math.ceil(math.log10(scene.settings.radio.bs_antennas))
    for gains_db, label, style in zip(pattern_db, ("Users' signals", "Artificial noise"), ("-", "--"), strict=True):
        if np.isfinite(gains_db).any():
            axes.plot(bearings.cpu(), gains_db.clip(min=top_db - PATTERN_DB), style, label=label, linewidth=1.2)
    truth, yaw = step.truth, math.radians(scene.settings.radio.bs_yaw_deg)
    offsets = torch.cat([truth.uav_xyz_m[:1], truth.vehicle_xyz_m[0]]) - scene.bs_xyz_m
    east, north, _ = torch.nn.functional.normalize(offsets, dim=-1).T.numpy(force=True)
    along, across = east * math.cos(yaw) + north * math.sin(yaw), north * math.cos(yaw) - east * math.sin(yaw)
    angles = yaw + np.copysign(np.arccos(along.clip(-1, 1)), across)
    kinds = [view.platform.symbol, *(car.kind for car in view.cars)]
    for angle, marker in zip(angles[[True, *truth.active[0].tolist()]], legend_entries(*kinds), strict=True):
        marker.set_data([angle], [top_db])
        marker.set(clip_on=False, label=None, zorder=5)
        axes.add_line(marker)
    axes.set(ylim=(top_db - PATTERN_DB, top_db), yticks=range(top_db - PATTERN_DB + 10, top_db, 10))
    axes.set_thetagrids((0, 90, 180, 270), ("E", "N", "W", "S"))
    axes.set_title("The BS's beams (dB over one antenna)", loc="left", pad=26)
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.1), ncols=2)
