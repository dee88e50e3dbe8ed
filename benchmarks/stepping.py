"""Slots a second and rays a second, each beside its peer, and slots a second on a GPU."""

import sys
import time
from collections.abc import Iterator
from statistics import mean, median

import gymnasium
import numpy as np
import shapely
import torch
from plain_loop import PlainLoop
from timing import Row, seconds_of

from agents.classical.fixed import Beams
from agents.classical.linear import ZeroForcing
from bridge.blockage.rays import Blockage
from bridge.episodes import episode_range
from startwin.config.compose import compose
from startwin.playing.world import open_world, tune_process
from sumo_networks.site import Site
from twin.control.controller import Timing, evaluate, side_by_side
from twin.environment import Twin

SIZES = {"6 users, 64 elements": (6, 2, 64, "200x"), "24 users, 1,024 elements": (24, 8, 1024, "100x")}
ROUNDS, TRACES, LIVE_EPISODES = 3, 128, 60


def slots_a_second(twin: Twin, episodes: int) -> tuple[float, float]:
    """As `eval` reports it, and with the resets and the metrics counted too."""
    timing, names = Timing(), episode_range("training", 0, 0, episodes)
    started = time.perf_counter()
    reward = evaluate(twin, Beams(twin.scene), names, timing=timing)["reward"].mean()
    whole = episodes * twin.settings.episode.slots / (time.perf_counter() - started)
    print(f"ours: {timing.slots / timing.stepping_s:.0f} slots/s, reward {reward:.2f}", file=sys.stderr)
    return timing.slots / timing.stepping_s, whole


def gymnasium_steps_a_second(settings: dict, traffic: str) -> float:
    """Of one environment under random actions, without its resets."""
    with gymnasium.make("StarTwin-v0", settings=settings, traffic=traffic) as env:
        actions, seconds = [env.action_space.sample() for _ in range(30)], []
        for episode in range(LIVE_EPISODES):
            env.reset(seed=None if episode else 0)
            seconds.append(seconds_of(lambda: [env.step(action) for action in actions]))
    return len(actions) / mean(seconds)


def slots() -> Iterator[Row]:
    threads = torch.get_num_threads()
    for size, (users, eavesdroppers, elements, target) in SIZES.items():
        settings = {"vehicles": {"users": users, "eavesdroppers": eavesdroppers}, "surface": {"elements": elements}}
        config, ratios = compose(settings), []
        with open_world(config) as world:
            tune_process(config, live=True)
            recorded, live = world.pooled_twin("training", 0, TRACES), world.twin("live")
            for _ in range(ROUNDS):
                plain, reward = PlainLoop(world.scene.site, config.twin).run(20)
                print(f"plain loop: {plain:.0f} slots/s, reward {reward:.2f}", file=sys.stderr)
                torch.set_num_threads(threads)
                tune_process(config, large_batches=True)
                ours = slots_a_second(recorded, 4 * side_by_side(recorded))
                tune_process(config, live=True)
                single = slots_a_second(live, LIVE_EPISODES)[0], gymnasium_steps_a_second(settings, "live")
                ratios.append(np.array([*ours, *single]) / plain)
        stepping, whole, lockstep, gym = np.median(ratios, axis=0)
        yield Row("Recorded slots a second", size, "plain loop", f"{stepping:.0f}x; {whole:.0f}x with resets", target)
        yield Row("Live slots a second", size, "plain loop", f"{lockstep:.1f}x", "4x")
        yield Row("One live Gymnasium environment", size, "plain loop", f"{gym:.1f}x", "4x")
    torch.set_num_threads(threads)


def frames() -> Iterator[Row]:
    config = compose({"preset": "v2x", "episode": {"frames": 1000, "slots": 5}})
    tune_process(config)
    with open_world(config) as world:
        timing = Timing()
        evaluate(world.twin("live"), ZeroForcing(world.scene), episode_range("test", 0, 0, 1), timing=timing)
    result = f"{timing.slots * config.frame_s / timing.stepping_s:.2f}x"
    yield Row("Live `v2x` under `zero-forcing`", "1,000 frames a slot", "the simulated clock", result, "1x")


def rays(site: Site) -> Iterator[Row]:
    """Half from the BS and half from a UAV anywhere in the area, each to a point on a road."""
    rng, blockage, roads_m = np.random.default_rng(0), Blockage(site.buildings), shapely.get_coordinates(site.lanes)
    tree = shapely.STRtree(site.buildings.footprints)
    for count in (1000, 200_000):
        cars = np.column_stack([rng.choice(roads_m, count), np.full(count, 1.5)])
        others = np.column_stack([rng.uniform(0, site.info.size_m, (count, 2)), np.full(count, 80.0)])
        others[::2] = *site.info.bs_xy_m, 10

        def theirs(cars: np.ndarray = cars, others: np.ndarray = others) -> np.ndarray:
            """Each track is cut where it rises over the roof of a footprint that it meets, and tested again."""
            ray, prism = tree.query(shapely.linestrings(np.stack([cars, others], axis=1)[..., :2]), "intersects")
            start, step = cars[ray], (others - cars)[ray]
            heights_m = np.stack([site.buildings.base_m[prism], site.buildings.top_m[prism]], axis=1)
            reach = ((heights_m - start[:, 2:]) / step[:, 2:]).clip(0, 1)
            stretch = shapely.linestrings(start[:, None, :2] + reach[..., None] * step[:, None, :2])
            hit = shapely.intersects(tree.geometries[prism], stretch) & (reach[:, 0] < reach[:, 1])
            return np.bincount(ray[hit], minlength=len(cars)) > 0

        def ours(cars: np.ndarray = cars, others: np.ndarray = others) -> np.ndarray:
            return blockage.blocks(cars, others)

        shapely.prepare(tree.geometries)
        assert (ours() == theirs()).mean() > 0.999
        ratio = median(seconds_of(theirs) / seconds_of(ours) for _ in range(ROUNDS))
        yield Row(
            "Line-of-sight rays a second", f"{count:,} rays in {site.info.name}", "shapely", f"{ratio:.0f}x", "30x"
        )


def gpu_slots() -> Iterator[Row]:
    with open_world(compose({}), "cuda") as world:
        twin = world.pooled_twin("training", 0, TRACES)
    for episodes in (4096, side_by_side(twin)):
        slots_a_second(twin, episodes)
        stepping, whole = slots_a_second(twin, episodes)
        result = f"{stepping / 1e6:.1f} million; {whole / 1e6:.1f} million with resets"
        yield Row(
            "Recorded slots a second", f"{episodes:,} episodes", torch.cuda.get_device_name(), result, "10 million"
        )
