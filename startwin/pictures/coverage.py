"""Maps over the roads for one slot: received power, where an eavesdropper would succeed, and the BS's beams."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import torch

from bridge.gui.view import View
from startwin.pictures.map import Map, legend_entries, new_figure, save_figure
from sumo_networks.build.placement import along
from sumo_networks.site import in_area
from twin.environment import Step
from twin.radio.coverage import coverage, radiation_pattern
from twin.scene import Scene

CELLS_ACROSS = 140
COLUMNS, ROW_INCHES, TITLE_INCHES = 3, 5.7, 0.4
PATTERN_POINTS, PATTERN_DB = 4001, 40


def save_coverage(scene: Scene, step: Step, view: View, title: str, path: Path) -> None:
    site, noise_dbm = scene.site, scene.settings.radio.noise_dbm
    cell_m = site.info.size_m / CELLS_ACROSS
    xy_m, _ = along(site.lanes, cell_m / 2)
    xy_m = xy_m[in_area(xy_m, site.info.size_m)]
    xy_m = xy_m[np.unique(np.floor(xy_m / cell_m), axis=0, return_index=True)[1]]
    found = coverage(scene, step, torch.tensor(xy_m, dtype=torch.float32, device=scene.device))
    power = {"cmap": "viridis", "vmin": noise_dbm - 50, "vmax": noise_dbm + 25}
    power_label = f"Mean received power (dBm); noise is {noise_dbm:g}"
    exposure = {"cmap": "magma_r", "vmin": -0.12, "vmax": 1}
    panels: list[tuple[str, torch.Tensor, dict[str, Any], str]] = [
        ("Without the surface", found.direct_power_dbm, power, power_label),
        ("With the surface", found.power_dbm, power, power_label),
        ("Where an eavesdropper would succeed", found.exposed, exposure, "Users put in secrecy outage (share)"),
    ]
    if step.action.noise_w is not None and step.action.noise_w[0] > 0:
        share = float(step.action.noise_w[0] / step.action.total_w[0])
        panels.append((f"Artificial noise, {100 * share:.2g}% of the power", found.noise_dbm, power, power_label))
    has_array = scene.settings.radio.has_array
    rows = math.ceil((len(panels) + has_array) / COLUMNS)
    height = ROW_INCHES * rows + TITLE_INCHES

    def box(index: int, left: float, bottom: float, width: float, tall: float) -> tuple[float, float, float, float]:
        """In the figure's shares. Heights are given in inches."""
        row, column = divmod(index, COLUMNS)
        return 0.045 + 0.325 * column + left, (ROW_INCHES * (rows - 1 - row) + bottom) / height, width, tall / height

    with new_figure(14.4, height) as figure:
        heading = f"{title} on {site.info.name}, slot {view.slot + 1}"
        figure.text(0.045, 1 - 0.27 / height, heading, size=13, weight="bold")
        for index, (name, values, scale, label) in enumerate(panels):
            plan = Map(figure.add_axes(box(index, 0, 1.22, 0.285, 4.15)), site, pale=True)
            plan.axes.set_title(name, loc="left")
            shown = values.clamp(min=scale["vmin"] - 1).numpy(force=True)
            dots = plan.axes.scatter(xy_m[:, 0], xy_m[:, 1], c=shown, s=15, linewidths=0, zorder=3, **scale)
            plan.add_cars(view)
            if index % COLUMNS:
                plan.axes.set_ylabel("")
            if index:
                plan.add_uav(view.uav_xy_m)
            key = figure.add_axes(box(index, 0.02, 0.52, 0.245, 0.11))
            figure.colorbar(
                dots, cax=key, orientation="horizontal", label=label, extend="both" if scale is power else "neither"
            )
            if scale is not power:
                key.set_xlim(0, 1)
        if has_array:
            _draw_pattern(figure.add_axes(box(len(panels), 0.01, 1.3, 0.265, 3.8), projection="polar"), scene, step)
        figure.legend(
            handles=legend_entries("bs", "uav", "secure", "outage", "eavesdropper"), loc="upper right", ncols=5
        )
        save_figure(figure, path, dpi=110)


def _draw_pattern(axes: Any, scene: Scene, step: Step) -> None:
    """With the cars and the surface at the bearings from which a level ray would have their phases."""
    bearings = torch.linspace(0, 2 * math.pi, PATTERN_POINTS, device=scene.device)
    pattern_db = radiation_pattern(scene, step, bearings).numpy(force=True)
    top_db = 10 * math.ceil(math.log10(scene.settings.radio.bs_antennas))
    for gains_db, label, style in zip(pattern_db, ("Users' signals", "Artificial noise"), ("-", "--"), strict=True):
        if np.isfinite(gains_db).any():
            axes.plot(bearings.cpu(), gains_db.clip(min=top_db - PATTERN_DB), style, label=label, linewidth=1.2)
    truth, users, yaw = step.truth, scene.settings.vehicles.users, math.radians(scene.settings.radio.bs_yaw_deg)
    offsets = torch.cat([truth.uav_xyz_m[:1], truth.vehicle_xyz_m[0]]) - scene.bs_xyz_m
    east, north, _ = torch.nn.functional.normalize(offsets, dim=-1).T.numpy(force=True)
    along, across = east * math.cos(yaw) + north * math.sin(yaw), north * math.cos(yaw) - east * math.sin(yaw)
    angles = yaw + np.copysign(np.arccos(along.clip(-1, 1)), across)
    secure = (step.scores.outage[0] == 0).tolist()
    kinds = ["uav", *("secure" if each else "outage" for each in secure), *["eavesdropper"] * (len(angles) - 1 - users)]
    for angle, kind, present in zip(angles, kinds, [True, *truth.active[0].tolist()], strict=True):
        if present:
            (marker,) = legend_entries(kind)
            marker.set_data([angle], [top_db])
            marker.set(clip_on=False, label=None)
            axes.add_line(marker)
    axes.set(ylim=(top_db - PATTERN_DB, top_db), yticks=range(top_db - PATTERN_DB + 10, top_db, 10))
    axes.set_thetagrids((0, 90, 180, 270), ("E", "N", "W", "S"))
    axes.set_title("The BS's beams (dB over one antenna at full power)", loc="left", pad=26)
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.1), ncols=2)
