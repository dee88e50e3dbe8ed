import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from bridge.blockage import Blockage
from sumo_networks.buildings import Buildings

BOX = shapely.box(0, 0, 40, 40)
COURTYARD = BOX - shapely.box(10, 10, 30, 30)


@pytest.mark.parametrize(
    ("prism", "start", "end", "blocked"),
    [
        ((BOX, 0, 20), (-10, 20, 19), (50, 20, 19), True),
        ((BOX, 0, 20), (-10, 20, 21), (50, 20, 21), False),
        ((BOX, 0, 20), (-10, 20, 1), (0, 20, 80), False),
        ((BOX, 0, 20), (20, 20, 1.5), (20, 20, 80), True),
        ((BOX, 0, 20), (15, 20, 1), (25, 20, 2), True),
        ((BOX, 0, 20), (-10, -10, 1), (50, 50, 1), True),
        ((COURTYARD, 0, 20), (20, 20, 1.5), (21, 20, 80), False),
        ((COURTYARD, 0, 20), (20, 20, 1.5), (200, 20, 80), True),
        ((BOX, 30, 35), (-10, 20, 2), (50, 20, 29), False),
        ((BOX, 30, 35), (-10, 20, 0), (60, 20, 80), True),
    ],
)
def test_known_rays_both_ways(prism, start, end, blocked):
    buildings, ends = Buildings.of([prism]), np.array([start, end], dtype=float)
    assert Blockage(buildings).blocks(ends, ends[::-1]).tolist() == [blocked] * 2
    assert buildings.block(ends, ends[::-1]).tolist() == [blocked] * 2


@given(st.integers(0, 2**32))
def test_the_kernel_agrees_with_shapely(seed):
    rng, prisms = np.random.default_rng(seed), []
    for center in rng.uniform(0, 300, (25, 2)):
        shape = shapely.concave_hull(shapely.multipoints(center + rng.normal(0, 18, (12, 2))), 0.4)
        base_m = rng.choice([0, 0, rng.uniform(3, 50)])
        prisms.append((shape - shapely.Point(center).buffer(rng.choice([0, 6])), base_m, base_m + rng.uniform(1, 40)))
    buildings = Buildings.of([prism for prism in prisms if prism[0].area > 0])
    start, end = rng.uniform((-50, -50, 0), (350, 350, 90), (2, 1500, 3))
    for rows, axes in ((slice(0, 200), [0]), (slice(200, 400), [1]), (slice(400, 600), [2]), (slice(600, 800), [0, 1])):
        end[rows, axes] = start[rows, axes]
    expected = buildings.block(start, end)
    assert 0.05 < expected.mean() < 0.95
    assert (Blockage(buildings).blocks(start, end) == expected).all()


def test_no_buildings_block_nothing():
    assert Blockage(Buildings.of([])).blocks(np.zeros(3), np.ones((2, 4, 3))).tolist() == [[False] * 4] * 2
