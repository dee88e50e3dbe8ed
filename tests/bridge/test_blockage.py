import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from bridge.blockage.rays import Blockage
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


def penetration(buildings, start, end):
    start, end = np.array(start, float).reshape(-1, 3), np.array(end, float).reshape(-1, 3)
    passed = np.zeros((len(start), 2))
    Blockage(buildings).mark_penetration(passed, np.ones(len(start), bool), start, end)
    return passed


@pytest.mark.parametrize(
    ("prisms", "start", "end", "walls", "metres"),
    [
        ([(BOX, 0, 20)], (-10, 20, 5), (50, 20, 5), 2, 40),
        ([(BOX, 0, 20)], (-10, 20, 21), (50, 20, 21), 0, 0),
        ([(BOX, 0, 20)], (-10, 20, 0), (50, 20, 60), 2, 10 * 2**0.5),
        ([(BOX, 0, 20)], (20, 20, 1), (20, 20, 80), 1, 19),
        ([(COURTYARD, 0, 20)], (-10, 20, 5), (50, 20, 5), 4, 20),
        ([(BOX, 0, 20), (shapely.box(10, 10, 30, 30), 0, 50)], (-10, 20, 5), (50, 20, 5), 2, 40),
        ([(BOX, 0, 20), (shapely.box(40, 0, 45, 40), 0, 9)], (-10, 20, 5), (50, 20, 5), 3, 45),
    ],
)
def test_walls_and_metres_indoors(prisms, start, end, walls, metres):
    for ends in ((start, end), (end, start)):
        assert penetration(Buildings.of(prisms), *ends)[0].tolist() == pytest.approx([walls, metres], abs=0.01)


@given(st.integers(0, 2**32))
def test_metres_indoors_agree_with_sampling_by_shapely(seed):
    rng = np.random.default_rng(seed)
    shapes = [
        shapely.convex_hull(shapely.multipoints(at + rng.normal(0, 18, (6, 2)))) for at in rng.uniform(0, 99, (5, 2))
    ]
    prisms = [(shape, base, base + rng.uniform(5, 30)) for shape, base in zip(shapes, [0, 0, 0, 5, 15], strict=True)]
    start, end = rng.uniform((-30, -30, 0), (130, 130, 45), (2, 10, 3))
    x, y, z = np.linspace(start, end, 3000).T
    indoors = np.any(
        [shapely.contains_xy(shape, x, y) & (base <= z) & (z <= top) for shape, base, top in prisms], axis=0
    )
    expected = indoors.mean(axis=1) * np.linalg.norm(end - start, axis=1)
    assert penetration(Buildings.of(prisms), start, end)[:, 1] == pytest.approx(expected, abs=0.3)
