"""Users' code works on copies, so nothing that it does in place reaches the twin. Its answers are checked here too.

Those checks read values, so no graph repeats a user's law or reward in place of calling it.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from bridge.episodes import Episode
from startwin_core.errors import InputError
from startwin_core.tensors import map_tensors
from twin.channel.propagation import ChannelLaw, Propagation, Rays
from twin.control.action import Action
from twin.control.controller import Controller
from twin.control.feasibility import checked
from twin.control.observation import Observation
from twin.environment import Step
from twin.scene import Scene
from twin.service.reward import Reward, Scores
from twin.settings import TwinSettings


def copy_of(item: Any) -> Any:
    return map_tensors(Tensor.clone, item)


class IsolatedController(Controller):
    def __init__(self, scene: Scene, make_controller: Callable[[Scene], Controller]) -> None:
        super().__init__(scene)
        self._theirs = make_controller(scene.copy())

    def reset(self, episodes: Sequence[Episode]) -> None:
        self._theirs.reset(list(episodes))

    def act(self, observation: Observation) -> Action:
        action = self._theirs.act(copy_of(observation))
        return copy_of(checked(action, observation.state.active_users, self.settings))


def isolated_watcher(on_step: Callable[[Step], None]) -> Callable[[Step], None]:
    def watch(step: Step) -> None:
        on_step(replace(copy_of(step), scene=step.scene.copy()))

    return watch


def isolated_observer(observe: Callable[[Observation, Scene], Tensor]) -> Callable[[Observation, Scene], Tensor]:
    def checked_observe(observation: Observation, scene: Scene) -> Tensor:
        values = torch.as_tensor(observe(copy_of(observation), scene.copy()))
        if values.shape[:1] != observation.queue.shape[:1]:
            raise InputError(f"The observation '{_name(observe)}' must keep the first axis, which counts episodes.")
        return values

    return checked_observe


def isolated_law(law: ChannelLaw) -> ChannelLaw:
    def checked_law(rays: Rays, settings: TwinSettings) -> Propagation:
        answer = law(copy_of(rays), settings)
        if not isinstance(answer, Propagation) or getattr(answer.loss_db, "shape", None) != rays.distance_m.shape:
            raise InputError("A channel law must return a startwin.Propagation whose loss_db is shaped like the rays.")
        parts: dict[str, Any] = {
            name: torch.as_tensor(part, dtype=torch.float32, device=rays.distance_m.device).detach().clone()
            for name, part in vars(answer).items()
            if part is not None
        }
        for name, valid, fault in (
            ("loss_db", lambda part: part > -math.inf, "a loss that is no number"),
            ("rician", lambda part: (part >= 0) & (part < math.inf), "a negative or infinite Rician factor"),
            ("shadowing_db", lambda part: part.isfinite(), "a shadowing_db that is not finite"),
            ("decorrelation_m", lambda part: part > 0, "a decorrelation_m that is not positive"),
        ):
            if name in parts and not valid(parts[name]).all():
                raise InputError(f"The channel law '{_name(law)}' gave {fault}.")
        return Propagation(**parts)

    return checked_law


def isolated_reward(reward: Reward) -> Reward:
    def checked_reward(scores: Scores, settings: TwinSettings) -> Tensor:
        shape = torch.broadcast_shapes(*(part.shape for name, part in vars(scores).items() if name != "energy_j"))
        parts = {
            name: _own_copy(torch.as_tensor(part).expand(shape[:-1] if name == "energy_j" else shape))
            for name, part in vars(scores).items()
        }
        values = reward(Scores(**parts), settings)
        if not isinstance(values, Tensor) or values.shape != shape[:-1]:
            raise InputError(
                f"The reward '{_name(reward)}' must return a tensor without the axis of users and with all the others, "
                f"here {tuple(shape[:-1])}, not {tuple(getattr(values, 'shape', ()))}. See Scores.mean."
            )
        if not values.isfinite().all():
            raise InputError(f"The reward '{_name(reward)}' is not finite. Rates can be 0, so prefer log1p to log.")
        return values.float().clone()

    return checked_reward


def _own_copy(values: Tensor) -> Tensor:
    """A finite reward may have no slope at 0, as a square root has none. A learner then takes it as flat there."""
    if not values.requires_grad:
        return values.clone()
    guarded = values.view_as(values)
    guarded.register_hook(lambda slope: slope.nan_to_num(0, 0, 0))
    return guarded.clone()


def _name(function: Callable[..., Any]) -> str:
    return getattr(function, "__name__", type(function).__name__)
