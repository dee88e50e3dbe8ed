"""The traffic of a site, live or recorded."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from typing import Any

from bridge.episodes import Episode
from bridge.live.generated import GeneratedDemand, car_count
from bridge.live.scenario import ScenarioDemand
from bridge.live.sumo import Sumo
from bridge.live.traffic import CarReader, LiveTraffic
from bridge.settings import PLACES_ONLY, Details, EpisodeSettings, VehicleSettings
from bridge.traffic.cars import Cars
from bridge.traffic.floating_cars import fcd_run
from bridge.traffic.own_run import scenario_windows
from bridge.traffic.traces import RecordedTraffic, cached_trace
from bridge.traffic.windows import Windows
from startwin_core.errors import InputError
from sumo_networks.site import Site


class TrafficSources(AbstractContextManager):
    """Both ways to a site's traffic. They give the same episodes, and SUMO starts only when it is needed."""

    def __init__(
        self,
        site: Site,
        vehicles: VehicleSettings,
        clock: EpisodeSettings,
        sumo: Sumo | None = None,
        details: Details = PLACES_ONLY,
    ) -> None:
        generated = site.info.demand == "generated"
        if generated and any(vehicles.picks):
            raise InputError("Vehicles can be picked by id or type only on a site built from a scenario or from FCD.")
        if not generated and vehicles.shapes_generated_traffic:
            raise InputError(
                f"{site.info.name} brings its own traffic, so the cars' number, kinds and speeds cannot be set."
            )
        if details.bodies and site.info.demand == "fcd":
            raise InputError(
                "channel.vehicle_loss needs the vehicles' sizes, which floating-car data lacks. "
                "Build the site from the .sumocfg, without --fcd."
            )
        self._site, self._vehicles, self._clock, self._details = site, vehicles, clock, details
        self._sumo = sumo or Sumo()
        self._recorder = Sumo() if self._sumo.has_window else self._sumo
        self._windows: Windows | None = None
        if site.info.demand == "fcd":
            self._windows = Windows(fcd_run(site, vehicles, clock, details.velocities), vehicles, clock.slots)
        self.recorded = RecordedTraffic(
            self._generated_trace if generated else lambda episode: self._holding(episode).trace(episode)
        )

    def windows(self, episodes: Sequence[Episode] | None = None, advance: Callable[[], None] = lambda: None) -> Windows:
        """Of the site's own traffic: enough for these episodes, or all. `advance` follows each recorded slot."""
        if not (self._windows and (self._windows.hold(episodes) if episodes else self._windows.whole)):
            self._windows = scenario_windows(self._site, self._vehicles, self._clock, self._details, episodes, advance)
        return self._windows

    def _holding(self, episode: Episode) -> Windows:
        """An episode that was not announced is likely one of many, so it has the whole run recorded."""
        return self._windows if self._windows and self._windows.hold([episode]) else self.windows()

    @cached_property
    def live(self) -> LiveTraffic:
        return self._driven_by(self._sumo)

    @cached_property
    def _recording(self) -> LiveTraffic:
        return self._driven_by(self._recorder)

    def _driven_by(self, sumo: Sumo) -> LiveTraffic:
        site, slots = self._site, self._clock.slots
        if site.info.demand == "fcd":
            raise InputError(f"The traffic of {site.info.name} is floating-car data, which SUMO cannot run live.")
        if site.info.demand == "generated":
            return LiveTraffic(
                sumo,
                GeneratedDemand(site, self._vehicles, self._clock),
                CarReader(site, details=self._details),
                slots,
            )
        demand = ScenarioDemand(
            site, self._vehicles, self._clock, lambda episode: self._holding(episode).start(episode)
        )
        return LiveTraffic(sumo, demand, demand.reader(sumo, self._details), slots)

    @cached_property
    def _recipe(self) -> dict[str, Any]:
        return {
            "site": self._site.traffic_digest,
            "cars": car_count(self._site, self._vehicles),
            "speeds": [self._vehicles.min_speed_mps, self._vehicles.max_speed_mps, self._vehicles.obey_limits],
            "kinds": self._vehicles.heavy_shares,
            "clock": self._clock.model_dump(exclude={"planning_s", "frames"}),
            "details": self._details,
        }

    def _generated_trace(self, episode: Episode) -> Cars:
        recipe = self._recipe | {"episode": vars(episode)}
        return cached_trace(recipe, lambda: Cars.stack([cars[0, 0] for cars in self._recording.play([episode])]))

    def __exit__(self, *_: object) -> None:
        self._sumo.close()
        self._recorder.close()
