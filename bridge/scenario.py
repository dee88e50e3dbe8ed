"""A user's SUMO scenario, run with its own demand, signals, seed and step length."""

from collections.abc import Callable

from bridge.episodes import Episode
from bridge.live import CarReader
from bridge.settings import EpisodeSettings, VehicleSettings
from bridge.sumo import Sumo
from bridge.traffic import Cars, car_number, roles_of
from sumo_networks.errors import InputError
from sumo_networks.site import SCENARIO_FILE, Site

_NOT_CARS = ("rail", "subway", "tram", "ship", "aircraft", "drone", "cable_car", "bicycle", "pedestrian", "wheelchair")


def steps_per_slot(slot_s: float, step_s: float, what: str) -> int:
    """SUMO would silently round a slot up to its step, so refuse one that does not fit."""
    steps = round(slot_s / step_s)
    if steps < 1 or abs(steps * step_s - slot_s) > 1e-6:
        raise InputError(
            f"{what} has steps of {step_s:g} s, so episode.slot_s must be a multiple of that, not {slot_s:g}."
        )
    return steps


class ScenarioDemand:
    """SUMO runs on to each episode's window, and is reloaded only to go back in time."""

    def __init__(
        self, site: Site, vehicles: VehicleSettings, clock: EpisodeSettings, first_slot: Callable[[Episode], int]
    ) -> None:
        self._site, self._vehicles, self._slot_s, self._first_slot = site, vehicles, clock.slot_s, first_slot
        self._begin_s, self._end_s = site.info.period_s or (0.0, 0.0)
        self._slot = 0

    def reader(self, sumo: Sumo) -> CarReader:
        def number_of(name: str) -> int:
            if sumo.api.vehicle.getVehicleClass(name).startswith(_NOT_CARS):
                return car_number(name, roles=0)
            return car_number(name, roles_of(name, sumo.api.vehicle.getTypeID(name), self._vehicles))

        return CarReader(self._site, number_of)

    def begin(self, sumo: Sumo, episode: Episode) -> None:
        self._go_to(sumo, self._first_slot(episode))

    def advance(self, sumo: Sumo) -> None:
        self._go_to(sumo, self._slot + 1)

    def record(self, sumo: Sumo) -> Cars:
        """The whole period, or as much of it as has vehicles."""
        reader = self.reader(sumo)
        slots: list[Cars] = []
        with sumo.guard():
            self._go_to(sumo, 0)
            reader.subscribe(sumo.api)
            while not slots or (self._time_s(self._slot) < self._end_s and sumo.api.simulation.getMinExpectedNumber()):
                self.advance(sumo)
                slots.append(reader.read(sumo.api))
        return Cars.stack(slots)

    def _time_s(self, slot: int) -> float:
        return round(self._begin_s + slot * self._slot_s, 3)

    def _go_to(self, sumo: Sumo, slot: int) -> None:
        if sumo.api is None or slot < self._slot:
            sumo.load(["-c", str(self._site.folder / SCENARIO_FILE)])
            steps_per_slot(self._slot_s, sumo.api.simulation.getDeltaT(), "The scenario")
        self._slot = slot
        if self._time_s(slot) > sumo.api.simulation.getTime():
            sumo.api.simulationStep(self._time_s(slot))
