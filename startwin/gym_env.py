"""The twin as a Gymnasium environment."""

from contextlib import ExitStack
from typing import Any, ClassVar, Literal

import gymnasium
import numpy as np
import torch
from numpy.typing import NDArray

from bridge.episodes import Episode, Split
from bridge.sources import TrafficSources
from startwin.presets import twin_settings
from sumo_networks.errors import InputError
from sumo_networks.site import BUILT_IN, load_site
from twin.action import from_raw, raw_size
from twin.beam_action import beam_size, from_beams
from twin.environment import Twin
from twin.flat_state import flat_size, flat_state, path_strength
from twin.metrics import Tally
from twin.scene import Scene

BOUND = 20.0


class StarTwinEnv(gymnasium.Env):
    """Observations are `twin.flat_state`; actions lie in [-1, 1].

    `reset(seed=s)` plays episode 0 of seed s, and each later `reset()` the next episode.
    """

    metadata: ClassVar[dict[str, Any]] = {"render_modes": []}  # type: ignore[misc]

    def __init__(
        self,
        preset: str = "urban",
        site: str = BUILT_IN,
        traffic: Literal["live", "recorded"] = "recorded",
        action: Literal["beams", "raw"] = "beams",
        split: Split = "training",
        settings: dict[str, Any] | None = None,
    ) -> None:
        if traffic not in ("live", "recorded") or action not in ("beams", "raw"):
            raise InputError("traffic must be 'live' or 'recorded', and action 'beams' or 'raw'.")
        self._settings, self._raw, self._split = twin_settings(preset, settings or {}), action == "raw", split
        scene = Scene(load_site(site), self._settings)
        self._resources = ExitStack()
        sources = self._resources.enter_context(
            TrafficSources(scene.site, self._settings.vehicles, self._settings.episode)
        )
        self._twin = Twin(scene, sources.live if traffic == "live" else sources.recorded)
        self.observation_space = gymnasium.spaces.Box(-BOUND, BOUND, (flat_size(self._settings),), np.float32)
        self.action_space = gymnasium.spaces.Box(
            -1, 1, ((raw_size if self._raw else beam_size)(self._settings),), np.float32
        )
        self._episode: Episode | None = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[NDArray, dict[str, Any]]:
        super().reset(seed=seed)
        if seed is not None or self._episode is None:
            self._episode = Episode(self._split, int(self.np_random.integers(2**31)) if seed is None else seed, 0)
        else:
            self._episode = Episode(self._split, self._episode.seed, self._episode.index + 1)
        self._observation, self._tally = self._twin.reset([self._episode]), Tally(self._settings)
        return self._flat(), {}

    def step(self, action: NDArray) -> tuple[NDArray, float, bool, bool, dict[str, Any]]:
        outputs, state = torch.tensor(action, dtype=torch.float32).clamp(-1, 1)[None], self._observation.state
        if self._raw:
            step = self._twin.step(from_raw(outputs, state.active_users, self._settings))
        else:
            step = self._twin.step(from_beams(state, path_strength(state.cascaded), outputs, self._settings).action)
        self._tally.add(step)
        costs = {"delay_slots": step.scores.delay_slots, "sop": step.scores.outage, "energy_j": step.scores.energy_j}
        info: dict[str, Any] = {"costs": {name: float(value) for name, value in costs.items()}}
        if following := self._twin.advance():
            self._observation = following
        else:
            info["metrics"] = {name: float(values[0]) for name, values in self._tally.metrics().items()}
        return self._flat(), float(step.reward), following is None, False, info

    def close(self) -> None:
        self._resources.close()

    def _flat(self) -> NDArray:
        return flat_state(self._observation, self._twin.scene)[0].clamp(-BOUND, BOUND).numpy()
