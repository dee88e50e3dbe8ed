"""The public Python names, which `startwin` offers as its own."""

from collections.abc import Callable, Mapping
from importlib import import_module
from pathlib import Path
from typing import Any, Literal

from gymnasium.vector import VectorEnv

from bridge.episodes import Episode, episode_range
from startwin.config.presets import twin_settings
from startwin.gym.learner import Learner
from startwin.playing.world import world_of
from startwin.users_code.packages import our_agents
from startwin_core.errors import InputError, StartwinError
from sumo_networks.site import BUILT_IN
from twin.channel.fading import Links
from twin.channel.propagation import ChannelLaw, Propagation, Rays, paper_law
from twin.channel.standard_law import standard_law
from twin.control import controller as playing
from twin.control.action import Action
from twin.control.controller import Controller
from twin.control.flat_state import flat_state
from twin.control.isolation import IsolatedController, isolated_watcher
from twin.control.observation import Observation
from twin.control.slot_tools import Rates, beam_action, beam_action_size, estimated_rates, mean_gains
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
    "Learner",
    "Links",
    "Observation",
    "Propagation",
    "Rates",
    "Rays",
    "Scene",
    "Scores",
    "Settings",
    "StartwinError",
    "Step",
    "beam_action",
    "beam_action_size",
    "estimated_rates",
    "evaluate",
    "flat_state",
    "for_sb3",
    "mean_gains",
    "optimise_slot",
    "paper_law",
    "paper_reward",
    "standard_law",
]


def evaluate(
    controller: Callable[[Scene], Controller] | str | Path,
    episodes: int = 100,
    *,
    preset: str | None = None,
    site: str | Path | None = None,
    seed: int | None = None,
    settings: Mapping[str, Any] | None = None,
    traffic: Literal["live", "recorded"] = "recorded",
    channel_law: ChannelLaw | None = None,
    reward: Reward | None = None,
    device: str = "cpu",
    on_step: Callable[[Step], None] | None = None,
    refine: int = 0,
) -> Metrics:
    """Play the test episodes of `startwin eval`, and return each metric by episode.

    `controller` is a class, or what that command takes: a name or a run's folder. The defaults are its defaults too.
    """
    if episodes < 1 or (seed or 0) < 0 or refine < 0:
        raise InputError("There must be at least one episode, and the seed and refine cannot be negative.")
    watch = isolated_watcher(on_step) if on_step else lambda step: None
    if callable(controller) and not refine:
        model = twin_settings(preset or "urban", settings or {}, site or BUILT_IN, own_law=bool(channel_law))
        with world_of(site or BUILT_IN, model, device, None, channel_law, reward) as world:
            world.prepare(names := episode_range("test", seed or 0, 0, episodes))
            return playing.evaluate(world.twin(traffic), IsolatedController(world.scene, controller), names, watch)
    with our_agents():
        built_in = import_module("startwin.playing.built_in")
        chosen = {"preset": preset, "site": site and str(site), "seed": seed}
        own = {"channel_law": channel_law, "reward": reward}
        return built_in.evaluate(controller, refine, episodes, chosen, settings or {}, own, traffic, device, watch)


def optimise_slot(observation: Observation, action: Action, scene: Scene, steps: int = 20) -> Action:
    """The slot optimiser of `lyapunov`: `action`, with the surface and the powers that earn the most reward.

    It keeps the move, and puts no price on the limits.
    """
    if steps < 0:
        raise InputError("The steps cannot be negative.")
    with our_agents():
        return import_module("startwin.playing.built_in").optimise_slot(observation, action, scene, steps)


def for_sb3(envs: VectorEnv) -> Any:
    """A vector environment of the twin as a `VecEnv` of Stable-Baselines3."""
    from startwin.gym.sb3 import Sb3Envs

    return Sb3Envs(envs)
