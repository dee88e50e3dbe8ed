"""The parts of the Python interface that need our `agents`, and so load only when they are called."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from agents.optimiser.refined import Refined
from startwin.config.compose import Config, ConfigRequest
from startwin.playing.controllers import NamedController
from startwin.playing.evaluation import Watcher, play_test
from startwin.playing.world import open_world
from startwin_core.trees import flatten
from twin.control.action import Action
from twin.control.controller import Controller
from twin.control.observation import Observation
from twin.scene import Scene
from twin.service.metrics import Metrics


def evaluate(
    controller: Callable[[Scene], Controller] | str | Path,
    refine: int,
    episodes: int,
    chosen: dict[str, Any],
    settings: Mapping[str, Any],
    own: dict[str, Any],
    traffic: str,
    device: str,
    watch: Watcher,
) -> Metrics:
    """`chosen` holds the preset, the site and the seed, and `own` the user's law and reward."""
    if callable(controller):
        named = NamedController("your controller", None, refine, controller)
    else:
        named = NamedController.find(str(controller), refine)
    given, own = flatten(settings), {name: function for name, function in own.items() if function}
    stated = {f"code.{name}": "given in Python" for name in own}
    config = named.configure(ConfigRequest(**chosen), given, **given | stated)
    with open_world(config, device, None, own) as world:
        return play_test(named, config, world, episodes, traffic, [watch], quiet=True).metrics


class _Given(Controller):
    action: Action

    def act(self, observation: Observation) -> Action:
        return self.action


def optimise_slot(observation: Observation, action: Action, scene: Scene, steps: int) -> Action:
    start = _Given(scene)
    start.action = action
    return Refined(start, steps, Config(**vars(scene.settings)).optimiser).act(observation)
