"""Vehicles in the way: Veins' values, shapely's crossings and SUMO's sizes."""

import math

import numpy as np
import pytest
import shapely
import torch

from agents.classical.fixed import NoSurface
from startwin_core.errors import InputError
from startwin_core.tensors import squared_magnitude
from tests.towns import build, make_scenario
from tests.twins import config_of, steps_of
from twin.channel.propagation import Rays
from twin.channel.vehicles import boxes_of, edge_along, knife_edge_db, vehicle_loss_db

WAVELENGTH_M = 299_792_458 / 5.89e9
HEAVY = {"vehicles": {"truck_share": 0.3, "bus_share": 0.2}, "episode": {"slots": 8, "warm_up_s": 20}}


def loss_db(start, end, boxes):
    start, end, boxes = (torch.tensor([part], dtype=torch.float64) for part in ([start], [end], boxes))
    return vehicle_loss_db(Rays(None, start, end, start[..., 0], None, None), boxes, WAVELENGTH_M).item()


def profile_loss_db(profile):
    """Thin vehicles, listed backwards, along a ray that runs east. Distances are along the ray."""
    (_, sender_m), *edges, (length_m, receiver_m) = profile
    ground_m = math.sqrt(length_m**2 - (sender_m - receiver_m) ** 2)
    boxes = [(along * ground_m / length_m, 0, 1, 0, 1e-9, 2, height_m) for along, height_m in reversed(edges)]
    return loss_db((0, 0, sender_m), (ground_m, 0, receiver_m), boxes)


@pytest.mark.parametrize(
    ("profile", "expected"),
    [
        ([(0, 10), (3, 9), (7, 8)], 0.645429),
        ([(0, 5), (5, 5), (10, 5)], 6.032852),
        ([(0, 5), (3, 5), (7, 5), (10, 5)], 12.947065),
    ],
)
def test_veins_values(profile, expected):
    assert profile_loss_db(profile) == pytest.approx(expected, abs=1e-6)


def test_the_rope_takes_its_edges_and_the_nearest_other_one_in_each_span():
    profile = [(0, 2), (10, 3), (15, 3.2), (17, 2), (30, 4), (60, 3.5), (100, 2)]
    edges = [(1 - 2 / 3, 10, 20), (4 - 3.2, 20, 30), (3.5 - 22 / 7, 30, 40), (3.2 - 3.25, 5, 15)]
    spacings_db = -10 * math.log10(10 * 20 * 30 * 40 * 100 / (10 * 40 * 30 * 50 * 70))
    expected = sum(knife_edge_db(*map(float, edge), WAVELENGTH_M) for edge in edges) + spacings_db
    assert profile_loss_db(profile) == pytest.approx(expected, abs=1e-5)


def test_a_truck_beside_a_car_shades_it_from_a_low_uav_but_not_from_one_overhead():
    truck, own = (3.2, 0, 0, 1, 13, 2.6, 3), (0, 0, 0, 1, 5, 1.8, 1.5)
    assert loss_db((200, 0, 80), (0, 0, 1.5), [truck, own]) > 20
    assert loss_db((20, 0, 80), (0, 0, 1.5), [truck, own]) == loss_db((0, 0, 80), (0, 0, 1.5), [truck, own]) == 0
    assert loss_db((-200, 0, 1.5), (0, 0, 1.5), [truck, own]) == 0


def outlines(boxes):
    middle, heading, left = boxes[:, None, :2], boxes[:, None, 2:4], boxes[:, None, [3, 2]] * [-1, 1]
    along, across = np.moveaxis(np.array([(1, 1), (1, -1), (-1, -1), (-1, 1)]) * boxes[:, None, 4:6] / 2, -1, 0)
    return shapely.polygons(middle + along[..., None] * heading + across[..., None] * left)


def test_the_vehicles_on_a_ray_are_those_that_shapely_finds():
    rng = np.random.default_rng(0)
    turn, sizes = rng.uniform(0, 7, 40), rng.uniform((3, 1, 1), (14, 3, 4), (40, 3))
    boxes = np.column_stack([rng.uniform(0, 80, (40, 2)), np.cos(turn), np.sin(turn), sizes])
    shapes, crossings = outlines(boxes), 0
    for start, end in rng.uniform(0, 80, (200, 2, 2)):
        track = shapely.LineString([start, end])
        crossed = shapely.intersects(shapes, track) & ~shapely.intersects_xy(shapes, *end)
        along = np.array([edge_along((*start, 9.0, *(end - start), -7.0), boxes, each) for each in range(40)])
        assert ((along > 0) == crossed).all()
        left_m = shapely.distance(shapely.intersection(shapes[crossed], track), shapely.Point(end))
        assert (1 - along[crossed]) * track.length == pytest.approx(left_m)
        crossings += crossed.sum()
    assert crossings > 300


def test_generated_trucks_and_buses_carry_antennas_on_their_roofs_and_shade_others():
    changes = HEAVY | {"channel.vehicle_loss": True, "channel.direct.clear.rician": 1e12}
    live = steps_of(NoSurface, changes, 1, "live")
    sizes, counts = np.unique(live[0].cars.size_m[0].astype(float).round(2), axis=0, return_counts=True)
    assert sizes.tolist() == [[5, 1.8, 1.5], [12, 2.5, 3.4], [13, 2.6, 3]]
    assert counts / counts.sum() == pytest.approx([0.5, 0.2, 0.3], abs=0.15)
    found, expected = [], []
    for step, again in zip(steps_of(NoSurface, changes, 3), live, strict=True):
        truth, cars = step.truth, step.cars
        assert torch.equal(truth.channels.direct[0], again.truth.channels.direct[0])
        roofs = ((step.seated.numpy()[..., None] == cars.number[:, None]) * cars.size_m[:, None, :, 2]).max(axis=-1)
        assert (truth.vehicle_xyz_m[..., 2].numpy() == roofs).all()
        paths = step.scene.paths(truth.uav_xyz_m[:, None], truth.vehicle_xyz_m)
        clear = truth.active & ~truth.blocked.direct
        found.append(10 * (paths.by_kind(paths.gain).direct / squared_magnitude(truth.channels.direct)).log10()[clear])
        expected.append(paths.by_kind(vehicle_loss_db(paths.rays, boxes_of(cars, "cpu"), WAVELENGTH_M)).direct[clear])
    assert torch.cat(found).numpy() == pytest.approx(torch.cat(expected).numpy(), abs=0.05)
    assert torch.cat(found).max() > 6


def test_a_scenarios_own_sizes_and_headings_are_read(grid_net, tmp_path):
    site = build(make_scenario(tmp_path / "own", grid_net), tmp_path / "site", end=100)
    cars = steps_of(NoSurface, {"site": str(site.folder), "channel.vehicle_loss": True, "episode.slots": 5}, 1)[0].cars
    buses = cars.size_m[..., 0] == 12
    assert cars.size_m[buses] == pytest.approx(np.tile([12, 2.5, 3.4], (buses.sum(), 1)))
    assert buses.any()
    assert np.abs(cars.heading[cars.number > 0]).max(axis=-1) == pytest.approx(1, abs=0.01)
    with pytest.raises(InputError, match="brings its own traffic"):
        steps_of(NoSurface, {"site": str(site.folder), "vehicles.bus_share": 0.1})
    with pytest.raises(InputError, match="more than 1"):
        config_of({"vehicles": {"truck_share": 0.6, "bus_share": 0.6}})
