"""Tracing what a scenario needs of a site."""

from startwin.config.compose import Config
from startwin.text.terminal import progress, tell
from startwin_core.errors import InputError
from startwin_core.storage import claim, remove_drafts
from sumo_networks.site import load_site
from sumo_networks.tracing.gain_maps import gains_folder, load_map, map_path
from sumo_networks.tracing.solver import Solver
from sumo_networks.tracing.tracer import RAYS, SPACING_M, Tracer
from twin.channel.standard_law import standard_law
from twin.channel.traced_law import links_needed
from twin.scene import Scene


def trace_site(config: Config, spacing_m: float | None = None, rays: int | None = None) -> None:
    """Maps that the site has already are kept."""
    site = load_site(config.site)
    start_xyz_m = Scene(site, config.twin, channel_law=standard_law).uav_start_xyz_m.tolist()
    with claim(folder := gains_folder(site)):
        remove_drafts(folder)
        tracers = []
        for link in links_needed(site, config.twin, start_xyz_m):
            if (stored := load_map(site, link)) is None:
                tracers.append(Tracer(site, link, spacing_m or SPACING_M, rays or RAYS))
            elif rays not in (None, stored.account.rays) or (
                spacing_m not in (None, stored.account.spacing_m) and not link.source_xy_m
            ):
                raise InputError(f"{map_path(site, link)} has other --rays or --spacing. Delete it to trace it again.")
        if tracers:
            solver = Solver(site, config.radio.carrier_ghz)
            tell(f"Tracing on the {solver.device}. If it is stopped, the same command goes on from there.")
            with progress("Tracing", sum(tracer.work for tracer in tracers)) as advance:
                for tracer in tracers:
                    tracer.run(solver, advance)
