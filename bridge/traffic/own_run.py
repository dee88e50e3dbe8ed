"""A scenario's run, recorded only as far as the episodes need."""

import math
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any

from bridge.episodes import Episode
from bridge.live.scenario import ScenarioDemand
from bridge.live.sumo import Sumo
from bridge.settings import Details, EpisodeSettings, VehicleSettings
from bridge.traffic.cars import Cars
from bridge.traffic.traces import store_trace, stored_trace
from bridge.traffic.windows import Windows
from sumo_networks.site import Site

GROWTH = 1.5
"""Of a recording between two looks at whether it is long enough. Less stops sooner, and looks more often."""


def scenario_windows(
    site: Site,
    vehicles: VehicleSettings,
    clock: EpisodeSettings,
    details: Details,
    episodes: Sequence[Episode] | None,
    advance: Callable[[], None],
) -> Windows:
    """Those of the whole run or, if that is not recorded yet, of a beginning that holds the `episodes`."""
    whole: dict[str, Any] = {
        "site": site.traffic_digest,
        "picks": vehicles.picks,
        "slot_s": clock.slot_s,
        "details": details,
    }
    beginning = whole | {"beginning": True}
    if run := stored_trace(whole):
        return Windows(run, vehicles, clock.slots)

    def if_enough(run: Cars | None) -> Windows | None:
        windows = run and Windows(run, vehicles, clock.slots, whole=False)
        return windows if windows and episodes and windows.hold(episodes) else None

    if windows := if_enough(stored_trace(beginning)):
        return windows
    slots, busy, look_at = list[Cars](), 1, clock.slots
    with closing(Sumo()) as sumo:
        for cars, is_busy in ScenarioDemand(site, vehicles, clock, lambda episode: 0).record(sumo, details):
            slots.append(cars)
            advance()
            busy = len(slots) if is_busy else busy  # The run ends where SUMO last expected a vehicle.
            if episodes and busy >= look_at:
                if windows := if_enough(Cars.stack(slots[:busy])):
                    store_trace(beginning, windows.run)
                    return windows
                look_at = clock.slots * math.ceil(GROWTH * busy / clock.slots)
    store_trace(whole, run := Cars.stack(slots[:busy]))
    return Windows(run, vehicles, clock.slots)
