"""The traffic of a site, live or recorded."""

from contextlib import AbstractContextManager
from dataclasses import asdict
from functools import cached_property

from bridge.episodes import Episode
from bridge.generated import GeneratedDemand, car_count
from bridge.live import CarReader, LiveTraffic
from bridge.settings import EpisodeSettings, VehicleSettings
from bridge.sumo import Sumo
from bridge.traces import RecordedTraffic, cached_trace
from bridge.traffic import Cars
from sumo_networks.site import Site


class TrafficSources(AbstractContextManager):
    """Both ways to a site's traffic. They give the same episodes, and SUMO starts only when it is needed."""

    def __init__(self, site: Site, vehicles: VehicleSettings, clock: EpisodeSettings, sumo: Sumo | None = None) -> None:
        self._site, self._vehicles, self._clock = site, vehicles, clock
        self._sumo = sumo or Sumo()
        self.recorded = RecordedTraffic(self._trace)

    @cached_property
    def live(self) -> LiveTraffic:
        demand = GeneratedDemand(self._site, self._vehicles, self._clock)
        return LiveTraffic(self._sumo, demand, CarReader(self._site), self._clock.slots)

    def _trace(self, episode: Episode) -> Cars:
        recipe = {
            "site": self._site.traffic_digest,
            "cars": car_count(self._site, self._vehicles),
            "speeds": [self._vehicles.min_speed_mps, self._vehicles.max_speed_mps],
            "clock": self._clock.model_dump(),
            "episode": asdict(episode),
        }
        return cached_trace(recipe, lambda: Cars.stack([cars[0] for cars in self.live.play([episode])]))

    def __exit__(self, *_: object) -> None:
        self._sumo.close()
