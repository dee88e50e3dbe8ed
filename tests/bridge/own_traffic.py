"""Sites with their own traffic, and what is recorded from them."""

import numpy as np

from bridge.traffic.cars import car_number
from startwin.playing.world import open_world
from tests.towns import build, make_scenario
from tests.twins import config_of

PARKING = '<parkingArea id="lot" lane="1#1_0" startPos="100" endPos="170" roadsideCapacity="5"/>'
PARKED = "".join(
    f'<trip id="p{n}" depart="0" from="1#0" to="1#1" departPos="stop">'
    f'<stop edge="1#0" endPos="{20 + 8 * n}" parking="true" until="999"/></trip>'
    for n in range(15)
)


def site_of(folder, net, **scenario):
    return build(make_scenario(folder / "user", net, **scenario), folder / "site")


def whole_run(site, changes=None):
    with open_world(config_of({"site": str(site.folder), **(changes or {})})) as world:
        return world.sources.windows().run


def track(run, name):
    """The car's place in each slot where it is present."""
    slots, columns = np.nonzero(run.number >> 2 == car_number(name) >> 2)
    return slots, run.xy_m[slots, columns]
