"""The public Python names, which `startwin` offers as its own."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Literal

from bridge.episodes import Episode, episode_range
from startwin.config.presets import twin_settings
from startwin.playing.world import world_of
from startwin_core.errors import InputError, StartwinError
from sumo_networks.site import BUILT_IN
from twin.channel.propagation import ChannelLaw, Propagation, Rays, paper_law
from twin.channel.standard_law import standard_law
from twin.control import controller as playing
from twin.control.action import Action
from twin.control.controller import Controller
from twin.control.flat_state import flat_state
from twin.control.isolation import IsolatedController, isolated_watcher
from twin.control.observation import Observation
from twin.environment import Step
from twin.scene import Scene
from twin.service.metrics import Metrics
from twin.service.reward import Reward, Scores, paper_reward
from twin.settings import TwinSettings as Settings

__all__ = [
    "Action",
    "Controller",
    "Episode",
    "InputError",
    "Observation",
    "Propagation",
    "Rays",
    "Scene",
    "Scores",
    "Settings",
    "StartwinError",
    "Step",
    "evaluate",
    "flat_state",
    "paper_law",
    "paper_reward",
    "standard_law",
]


def evaluate(
    controller: Callable[[Scene], Controller],
    episodes: int = 100,
    *,
    preset: str = "urban",
    site: str | Path = BUILT_IN,
    seed: int = 0,
    settings: Mapping[str, Any] | None = None,
    traffic: Literal["live", "recorded"] = "recorded",
    channel_law: ChannelLaw | None = None,
    reward: Reward | None = None,
    device: str = "cpu",
    on_step: Callable[[Step], None] | None = None,
) -> Metrics:
    """Play a controller's class on the test episodes of `startwin eval`. Returns each metric, by episode."""
    if episodes < 1 or seed < 0:
        raise InputError("There must be at least one episode, and the seed cannot be negative.")
    model = twin_settings(preset, settings or {}, site, own_law=bool(channel_law))
    with world_of(site, model, device, None, channel_law, reward) as world:
        names = episode_range("test", seed, 0, episodes)
        watch = isolated_watcher(on_step) if on_step else lambda step: None
        return playing.evaluate(world.twin(traffic), IsolatedController(world.scene, controller), names, watch)
