"""The traffic of a site, live or recorded."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from functools import cached_property
from typing import Any

from bridge.episodes import Episode
from bridge.live.generated import GeneratedDemand, car_count
from bridge.live.scenario import ScenarioDemand
from bridge.live.sumo import Sumo
from bridge.live.traffic import CarReader, LiveTraffic, TrafficAhead
from bridge.settings import PLACES_ONLY, Details, EpisodeSettings, VehicleSettings
from bridge.traffic.cars import Cars, Traffic
from bridge.traffic.floating_cars import fcd_run
from bridge.traffic.own_run import scenario_windows
from bridge.traffic.traces import RecordedTraffic, cached_trace, is_stored
from bridge.traffic.windows import Windows
from startwin_core.errors import InputError
from startwin_core.helper import Helper, spare_cores
from sumo_networks.site import Site

TRACES_A_HELPER, MAX_HELPERS = 30, 7
"""Fewer are recorded before a helper has started."""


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
        self._sumo, self._is_given = sumo or Sumo(), sumo is not None
        self._recorder = Sumo() if self._sumo.has_window else self._sumo
        self._windows: Windows | None = None
        if site.info.demand == "fcd":
            self._windows = Windows(fcd_run(site, vehicles, clock, details.velocities), vehicles, clock.slots)
        self._helpers = ExitStack()
        self.recorded = (
            RecordedTraffic(self._generated_trace, self._helped)
            if generated
            else RecordedTraffic(
                lambda episode: self._holding(episode).trace(episode),
                number_of=lambda episode: self._holding(episode).start(episode),
            )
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
    def live(self) -> Traffic:
        """On a core of its own, if one is spare and no SUMO was given."""
        if self._is_given or not spare_cores() or self._site.info.demand == "fcd":
            return self.in_lockstep
        helper = self._helpers.enter_context(closing(self._helper()))

        def stream(episode: Episode) -> Iterator[Cars]:
            if self._site.info.demand == "scenario":
                self._holding(episode)  # The helper then finds it in the cache.
            return helper.stream("play_on", episode)

        return TrafficAhead(stream, self._clock.slots)

    @cached_property
    def in_lockstep(self) -> LiveTraffic:
        return self._driven_by(self._sumo)

    def play_on(self, episode: Episode) -> Iterator[Cars]:
        """The slots of this episode and the following ones, as far as is known where they lie."""
        windows = self.windows([episode]) if self._site.info.demand == "scenario" else None
        while not windows or windows.hold([episode]):
            yield from self.in_lockstep.play([episode])
            episode = episode.following

    def record(self, episodes: Sequence[Episode]) -> Iterator[None]:
        """Into the cache. It yields nothing, so no helper waits to be read."""
        for episode in episodes:
            self._generated_trace(episode)
        yield from ()

    @contextmanager
    def _helped(self, episodes: Sequence[Episode]) -> Iterator[None]:
        """Helpers record from the last episode backwards, until the reader meets them."""
        missing = [each for each in reversed(episodes) if not is_stored(self._recipe_of(each))] if spare_cores() else []
        count = min(len(missing) // TRACES_A_HELPER, spare_cores(), MAX_HELPERS)
        with ExitStack() as helpers:
            for turn, helper in enumerate([helpers.enter_context(closing(self._helper())) for _ in range(count)]):
                helper.stream("record", missing[turn::count])
            yield

    def _helper(self) -> Helper:
        return Helper(TrafficSources, self._site, self._vehicles, self._clock, None, self._details)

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

    def _recipe_of(self, episode: Episode) -> dict[str, Any]:
        return self._recipe | {"episode": vars(episode)}

    def _generated_trace(self, episode: Episode) -> Cars:
        recipe = self._recipe_of(episode)
        return cached_trace(recipe, lambda: Cars.stack([cars[0, 0] for cars in self._recording.play([episode])]))

    def __exit__(self, *_: object) -> None:
        self._helpers.close()
        self._sumo.close()
        self._recorder.close()
