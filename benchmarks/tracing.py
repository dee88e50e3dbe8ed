"""A traced site beside fresh, finer traces, and stepping on it beside 3GPP's law and Sionna's path solver."""

import argparse
import time
from statistics import median

import numpy as np
import torch
from numpy.typing import NDArray
from stepping import ROUNDS, TRACES, slots_a_second

from startwin.config.compose import compose
from startwin.playing.world import open_world, tune_process
from sumo_networks.build.placement import along
from sumo_networks.site import Site, in_area, load_site
from sumo_networks.tracing.gain_maps import CELL_M, MOST_DB
from sumo_networks.tracing.solver import MAX_REFLECTIONS, Solver
from twin.channel.propagation import free_space_loss_db
from twin.control.controller import side_by_side
from twin.scene import Scene

LAWS = ("traced", "umi", "paper")
UAV_PLACES, UAV_RAYS, BS_RAYS = 8, 20_000_000, 200_000_000


def streets_m(site: Site) -> NDArray:
    xy_m, _ = along(site.lanes, 5)
    return np.pad(xy_m[in_area(xy_m, site.info.size_m - 1e-3)], ((0, 0), (0, 1)), constant_values=1.5)


def differences(site: Site, solver: Solver, seed: int) -> None:
    """On blocked links to points of the lanes, from the BS and from random places of the UAV."""
    scenes = [Scene(site, compose({"channel": {"law": law}}).twin) for law in LAWS]
    cars_m, rng, size_m = streets_m(site), np.random.default_rng(seed), site.info.size_m
    cells = tuple((cars_m[:, 1::-1] // CELL_M).astype(int).T)
    places_m = np.pad(rng.uniform(0, size_m, (UAV_PLACES, 2)), ((0, 0), (0, 1)), constant_values=80)
    ends = [torch.tensor(each[None], dtype=torch.float32) for each in (places_m, cars_m)]
    paths = [scene.paths(*ends) for scene in scenes]
    dark = paths[0].propagation.loss_db - free_space_loss_db(paths[0].rays.distance_m, 5.9) > MOST_DB - 1
    for kind, sources_m, rays in (("direct", scenes[0].bs_xyz_m.numpy()[None], BS_RAYS), ("air", places_m, UAV_RAYS)):
        fine = [solver.gains(each, 1.5, int(size_m / CELL_M), CELL_M, rays, 10**6 + seed, True) for each in sources_m]
        gains = np.concatenate([each[cells] for each in fine])
        blocked, is_dark, *losses_db = (
            getattr(paths[0].by_place(values), kind).numpy().ravel()
            for values in (paths[0].rays.blocked, dark, *(each.propagation.loss_db for each in paths))
        )
        used = blocked & (gains > 0)
        errors = [np.sqrt(np.mean((each[used] + 10 * np.log10(gains[used])) ** 2)) for each in losses_db]
        print(
            f"{kind}: {used.sum():,} links;",
            *(f"{law} {error:.1f} dB," for law, error in zip(LAWS, errors, strict=True)),
            f"ratio {errors[0] / errors[1]:.2f}. Of the blocked links, the fine trace misses",
            f"{1 - used.sum() / blocked.sum():.0%}, and the stored one {is_dark[blocked].mean():.0%}.",
            flush=True,
        )


def path_solver_slots_a_second(site: Site, solver: Solver) -> float:
    """Only its call for the links of one slot, at its default number of rays."""
    rt, scene, rng, seconds = solver.rt, solver.scene, np.random.default_rng(0), []
    scene.rx_array, solver.source.position = scene.tx_array, [*site.info.bs_xy_m, 10]
    scene.add(uav := rt.Transmitter("uav", position=[0, 0, 0]))
    scene.add(cars := [rt.Receiver(f"car{index}", position=[0, 0, 0]) for index in range(8)])
    solve = rt.PathSolver()
    for _ in range(1 + ROUNDS):
        uav.position = [*rng.uniform(0, site.info.size_m, 2).tolist(), 80]
        for car, place_m in zip(cars, rng.choice(streets_m(site), len(cars)), strict=True):
            car.position = place_m.tolist()
        started = time.perf_counter()
        solve(scene, max_depth=MAX_REFLECTIONS, refraction=False, diffraction=True).a[0].numpy()
        seconds.append(time.perf_counter() - started)
    return 1 / median(seconds[1:])


def stepping(name: str, peer: float) -> None:
    for preset in ("urban", "3gpp"):
        speeds = {}
        for law in LAWS[:2]:
            config = compose({"site": name, "preset": preset, "channel": {"law": law}})
            tune_process(config, large_batches=True)
            with open_world(config) as world:
                twins = world.pooled_twin("training", 0, TRACES // 4), world.twin("live")
                rounds = [[slots_a_second(twin, 4 * side_by_side(twin))[0] for twin in twins] for _ in range(ROUNDS)]
            speeds[law] = np.median(rounds, axis=0)
        for traffic, traced, standard in zip(("recorded", "live"), *speeds.values(), strict=True):
            print(f"{preset}, {traffic}: {traced / standard:.2f}x umi's speed, {traced / peer:,.0f}x the path solver's")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("site", help="one that 'startwin site trace' has traced with the default settings")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", choices=("differences", "stepping"))
    options = parser.parse_args()
    loaded = load_site(options.site)
    if options.only != "stepping":
        differences(loaded, Solver(loaded, 5.9), options.seed)
    if options.only != "differences":
        stepping(options.site, path_solver_slots_a_second(loaded, Solver(loaded, 5.9)))
