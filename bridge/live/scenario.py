"""A user's SUMO scenario, run with its own demand, signals, seed and step length."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from bridge.episodes import Episode
from bridge.live.sumo import Sumo
from bridge.live.traffic import CarReader
from bridge.settings import Details, EpisodeSettings, VehicleSettings
from bridge.traffic.cars import Cars, car_number, roles_of
from startwin_core.errors import InputError
from sumo_networks.scenarios.vehicles import is_car, is_parked
from sumo_networks.site import SCENARIO_FILE, Site

# TraCI's codes for the vehicles that began to teleport, began to park and left their parking places.
_TELEPORTING, _PARKING, _UNPARKING = 0x76, 0x6D, 0x6F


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
        self._parked: set[str] = set()
        self._teleported: Iterable[str] = ()

    def reader(self, sumo: Sumo, details: Details) -> CarReader:
        def number_of(name: str) -> int:
            if not is_car(sumo.api.vehicle.getVehicleClass(name)):
                return car_number(name, roles=0)
            return car_number(name, roles_of(name, sumo.api.vehicle.getTypeID(name), self._vehicles))

        return CarReader(self._site, number_of, self._absent, details)

    def begin(self, sumo: Sumo, episode: Episode) -> None:
        self._go_to(sumo, self._first_slot(episode))

    def advance(self, sumo: Sumo) -> None:
        self._go_to(sumo, self._slot + 1)

    def record(self, sumo: Sumo, details: Details) -> Iterator[tuple[Cars, bool]]:
        """Each slot of the period, and whether SUMO expected any vehicle before it."""
        reader = self.reader(sumo, details)
        with sumo.guard():
            self._go_to(sumo, 0)
            reader.subscribe(sumo.api, nearby=not details.bodies)  # A train's front may be far from its middle.
            while not self._slot or self._time_s(self._slot) < self._end_s:
                # SUMO does not expect a calibrator's vehicles before they come, so an empty network is not the end.
                is_busy = sumo.api.simulation.getMinExpectedNumber() > 0
                self.advance(sumo)
                yield reader.read(sumo.api), is_busy

    def _time_s(self, slot: int) -> float:
        return round(self._begin_s + slot * self._slot_s, 3)

    def _go_to(self, sumo: Sumo, slot: int) -> None:
        if sumo.api is None or slot < self._slot:
            self._load(sumo)
        self._slot, api = slot, sumo.api
        if self._time_s(slot) > api.simulation.getTime():
            api.simulationStep(self._time_s(slot))
            events = api.simulation.getSubscriptionResults()
            self._teleported = events[_TELEPORTING]
            if events[_PARKING] or events[_UNPARKING]:
                self._update_parked(api, {*events[_PARKING], *events[_UNPARKING]})

    def _load(self, sumo: Sumo) -> None:
        sumo.load(["-c", str(self._site.folder / SCENARIO_FILE)])
        api = sumo.api
        steps_per_slot(self._slot_s, api.simulation.getDeltaT(), "The scenario")
        self._begin_s = max(self._begin_s, api.simulation.getTime())  # A loaded state sets the clock.
        api.simulation.subscribe([_TELEPORTING, _PARKING, _UNPARKING])
        self._parked.clear()
        self._update_parked(api, set(api.vehicle.getIDList()))

    def _update_parked(self, api: Any, changed: set[str]) -> None:
        """Asking only about the vehicles that changed is quicker than subscribing to every vehicle's lane."""
        self._parked -= changed
        self._parked |= {name for name in changed.intersection(api.vehicle.getIDList()) if is_parked(api, name)}

    def _absent(self, api: Any) -> set[str]:
        return self._parked.union(self._teleported)
