"""From the options of `gymnasium.make` to a batch of episodes."""

import multiprocessing
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, Literal

import torch

from bridge.episodes import SPLITS, Split
from bridge.live.traffic import ParallelLiveTraffic
from bridge.sources import TrafficSources
from bridge.traffic.cars import Traffic
from bridge.traffic.traces import RecordedTraffic
from startwin.config.presets import twin_settings
from startwin.gym.batch import EpisodeBatch
from startwin.gym.spaces import ActionKind, Observer, Spaces, require_choice
from startwin.playing.world import World, world_of
from startwin_core.errors import InputError
from sumo_networks.site import BUILT_IN
from twin.channel.doppler import WAVES
from twin.channel.propagation import ChannelLaw
from twin.environment import Twin
from twin.service.reward import Reward

TRAINING_RECORDINGS = 256
MAX_LIVE, MAX_PATHS = 64, 2**26


def open_batch(
    count: int,
    render_mode: str | None,
    *,
    preset: str = "urban",
    site: str | Path = BUILT_IN,
    traffic: Literal["live", "recorded"] = "recorded",
    action: ActionKind = "beams",
    split: Split = "training",
    settings: Mapping[str, Any] | None = None,
    observation: Observer | None = None,
    reward: Reward | None = None,
    channel_law: ChannelLaw | None = None,
    device: str = "cpu",
) -> EpisodeBatch:
    """docs/extending.md describes the options."""
    require_choice("traffic", traffic, ("live", "recorded"))
    require_choice("split", split, SPLITS)
    require_choice("render_mode", render_mode, ("rgb_array", None))
    model = twin_settings(preset, settings or {}, site, own_law=bool(channel_law))
    paths = (model.vehicles.seats + model.radio.bs_antennas - 1) * model.surface.elements
    most = MAX_LIVE if traffic == "live" else max(1, MAX_PATHS // (paths * (WAVES if model.channel.doppler else 1)))
    if not 1 <= count <= most:
        raise InputError(f"This scenario can run 1 to {most} environments side by side, not {count}.")
    if multiprocessing.current_process().daemon:  # A vector's worker. Threads would crowd it, or hang after a fork.
        torch.set_num_threads(1)
    with ExitStack() as resources:
        world = resources.enter_context(world_of(site, model, device, None, channel_law, reward))
        twin = Twin(
            world.scene, _live(world, count, resources) if traffic == "live" else _recorded(world, count, split)
        )
        batch = EpisodeBatch(twin, Spaces(world.scene, action, observation), count, split, bool(render_mode))
        batch.resources.push(resources.pop_all())
    return batch


def _live(world: World, count: int, resources: ExitStack) -> Traffic:
    if count == 1:
        return world.twin("live").traffic
    site, settings = world.scene.site, world.scene.settings
    more = [
        TrafficSources(site, settings.vehicles, settings.episode, None, settings.car_details) for _ in range(count - 1)
    ]
    return ParallelLiveTraffic([each.in_lockstep for each in (world.sources, *map(resources.enter_context, more))])


def _recorded(world: World, count: int, split: Split) -> Traffic:
    """Recording is slower than playing, so training cycles through its traffic with fresh seats and fading."""
    if split != "training":
        return world.sources.recorded
    trace_of, each = cache(world.sources.recorded.trace_of), max(1, TRAINING_RECORDINGS // count)
    return RecordedTraffic(lambda episode: trace_of(replace(episode, index=episode.index % each)))
