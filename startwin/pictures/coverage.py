"""Maps over the roads for one slot: received power, and where an eavesdropper would succeed."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from bridge.gui.view import View
from startwin.pictures.map import Map, legend_entries, new_figure, save_figure
from sumo_networks.build.placement import along
from sumo_networks.site import in_area
from twin.environment import Step
from twin.radio.coverage import coverage
from twin.scene import Scene

CELLS_ACROSS = 140


def save_coverage(scene: Scene, step: Step, view: View, title: str, path: Path) -> None:
    site, noise_dbm = scene.site, scene.settings.radio.noise_dbm
    cell_m = site.info.size_m / CELLS_ACROSS
    xy_m, _ = along(site.lanes, cell_m / 2)
    xy_m = xy_m[in_area(xy_m, site.info.size_m)]
    xy_m = xy_m[np.unique(np.floor(xy_m / cell_m), axis=0, return_index=True)[1]]
    found = coverage(scene, step, torch.tensor(xy_m, dtype=torch.float32, device=scene.device))
    power = {"cmap": "viridis", "vmin": noise_dbm - 50, "vmax": noise_dbm + 25}
    power_label = f"Mean received power (dBm); noise is {noise_dbm:g}"
    panels: list[tuple[str, torch.Tensor, dict[str, Any], str]] = [
        ("Without the surface", found.direct_power_dbm, power, power_label),
        ("With the surface", found.power_dbm, power, power_label),
        (
            "Where an eavesdropper would succeed",
            found.exposed,
            {"cmap": "magma_r", "vmin": -0.12, "vmax": 1},
            "Users put in secrecy outage (share)",
        ),
    ]
    with new_figure(14.4, 6.1) as figure:
        figure.text(0.045, 0.955, f"{title} on {site.info.name}, slot {view.slot + 1}", size=13, weight="bold")
        for column, (name, values, scale, label) in enumerate(panels):
            left = 0.045 + 0.325 * column
            plan = Map(figure.add_axes((left, 0.2, 0.285, 0.68)), site, pale=True)
            plan.axes.set_title(name, loc="left")
            dots = plan.axes.scatter(
                xy_m[:, 0], xy_m[:, 1], c=values.numpy(force=True), s=15, linewidths=0, zorder=3, **scale
            )
            plan.add_cars(view)
            if column:
                plan.axes.set_ylabel("")
                plan.add_uav(view.uav_xy_m)
            key = figure.add_axes((left + 0.02, 0.085, 0.245, 0.018))
            figure.colorbar(
                dots, cax=key, orientation="horizontal", label=label, extend="both" if scale is power else "neither"
            )
            if scale is not power:
                key.set_xlim(0, 1)
        figure.legend(
            handles=legend_entries("bs", "uav", "secure", "outage", "eavesdropper"), loc="upper right", ncols=5
        )
        save_figure(figure, path, dpi=110)
