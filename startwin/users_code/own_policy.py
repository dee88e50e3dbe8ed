"""A user's learner as a policy like ours, and the rule for when a run may start its code."""

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from agents.policy import Policy
from startwin.gym.batch import EpisodeBatch
from startwin.gym.environments import BatchVectorEnv
from startwin.gym.learner import Learner
from startwin.gym.spaces import EmptyRoads, Spaces
from startwin.users_code.loading import load_named, split_address
from startwin_core.errors import InputError
from startwin_core.storage import cache_folder
from twin.control.action import Action
from twin.control.observation import Observation
from twin.environment import Twin
from twin.scene import Scene
from twin.settings import TwinSettings

_THEIRS = "learner."


def _mark_of(address: str) -> Path:
    file, _, name = address.rpartition(":")
    return cache_folder() / "learners" / hashlib.sha256(f"{Path(file).resolve()}:{name}".encode()).hexdigest()[:32]


def allow(address: str) -> None:
    """Note, outside any run, that the user named this learner."""
    split_address(address)
    (mark := _mark_of(address)).parent.mkdir(parents=True, exist_ok=True)
    mark.touch()


def load_learner(address: str) -> type[Learner]:
    """A run may come from anyone, so it starts only a learner that the user has named before."""
    if not _mark_of(address).exists() or not Path(address.rpartition(":")[0]).is_file():
        raise InputError(
            f"The run was trained with {address}, which has moved or which you have not named on this machine. "
            "Add --set agent=FILE.py:Class."
        )
    return load_named(address, "subclass of startwin.Learner", is_learner)


def is_learner(found: object) -> bool:
    return isinstance(found, type) and issubclass(found, Learner)


def spaces_of(kind: type[Learner], scene: Scene) -> Spaces:
    return Spaces(scene, kind.action, kind.observation)


def require_same_spaces(kind: type[Learner], trained: Sequence[int], here: Sequence[int]) -> None:
    if list(trained) != list(here):
        raise InputError(
            f"{kind.__name__} trained on observations of {trained[0]} numbers and actions of {trained[1]}, and this "
            f"scenario has {here[0]} and {here[1]}. Train it again there; in a study, leave it out of the sweep's "
            "schemes, or use variations."
        )


class OwnPolicy(Policy):
    """It holds an instance that never learns, so it plays only what a run stores."""

    is_pure = False

    def __init__(self, kind: type[Learner], scene: Scene, seed: int) -> None:
        super().__init__()
        self.spaces = spaces_of(kind, scene)
        self.theirs = kind(BatchVectorEnv(EpisodeBatch(Twin(scene, EmptyRoads()), self.spaces, 1)), seed)

    def perceive(self, observation: Observation, scene: Scene, rngs: Sequence[np.random.Generator]) -> Observation:
        return observation

    def act(self, seen: Observation, settings: TwinSettings) -> Action:
        return self.spaces.decode(actions_of(self.theirs, self.spaces.array(seen)), seen)

    def state_of(self, learner: Learner) -> dict[str, torch.Tensor]:
        if not (state := learner.state_dict()):
            raise InputError(
                f"{type(learner).__name__} has nothing to store. Keep its networks as attributes, or give it "
                "state_dict and load_state_dict."
            )
        own = {_THEIRS + name: torch.as_tensor(part).detach().contiguous().clone() for name, part in state.items()}
        return own | {"sizes": torch.tensor(self.spaces.sizes)}

    def state_dict(self, *_: Any, **__: Any) -> dict[str, torch.Tensor]:  # type: ignore[override]
        return self.state_of(self.theirs)

    def load_state_dict(self, state: Mapping[str, Any], *_: Any, **__: Any) -> None:  # type: ignore[override]
        require_same_spaces(type(self.theirs), state["sizes"].tolist(), self.spaces.sizes)
        try:
            self.theirs.load_state_dict({name.removeprefix(_THEIRS): state[name] for name in state if name != "sizes"})
        except (RuntimeError, KeyError) as error:
            raise InputError(
                f"The stored policy does not fit {type(self.theirs).__name__} as it is now: {error}"
            ) from None


def actions_of(learner: Learner, observations: np.ndarray) -> np.ndarray:
    return torch.as_tensor(learner.act(observations)).float().numpy(force=True)
