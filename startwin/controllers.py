"""Controllers by what users call them: a name, a run folder, or FILE.py:Class."""

import importlib.util
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from agents.classical import FlyingBeams, MaxWeight
from agents.controller import Controller
from agents.fixed import Beams, NoSurface, RandomPhase
from agents.policy import PolicyController
from agents.refine import Refined
from agents.settings import SCHEME_DEFAULTS
from bridge.episodes import episode_range
from startwin.config import Config, Scenario
from startwin.runs import Run
from startwin.terminal import tell
from startwin.world import World
from sumo_networks.errors import InputError
from twin.scene import Scene

FIXED: dict[str, Callable[[Scene], Controller]] = {"no-surface": NoSurface, "random-phase": RandomPhase, "beams": Beams}
NAMES = FIXED | {"max-weight": MaxWeight, "lyapunov": FlyingBeams}


@dataclass(frozen=True)
class Contender:
    """A controller that has been found, but not yet placed in a scene."""

    name: str
    run: Run | None = None
    refine: int = 0

    @classmethod
    def find(cls, name: str, refine: int = 0) -> "Contender":
        if name in NAMES or ".py:" in name:
            return cls(name, None, refine)
        if Path(name).is_dir():
            return cls(name, Run.open(Path(name)), refine)
        if name in SCHEME_DEFAULTS:
            raise InputError(f"{name} must learn first: run 'startwin train --agent {name} --out RUN', then give RUN.")
        raise InputError(
            f"'{name}' is no controller. Give a run's folder, FILE.py:Class, or one of {', '.join(NAMES)}."
        )

    @property
    def label(self) -> str:
        return (self.run.config.agent if self.run else self.name) + f" + refine {self.refine}" * bool(self.refine)

    def configure(self, scenario: Scenario, **more: object) -> Config:
        return scenario.resolve(self.run.scenario if self.run else None, **more)

    def make(self, world: World, config: Config, quiet: bool = False) -> Controller:
        scene, controller = world.scene, None
        if self.run:
            _require_same_size(self.run.config, config)
            controller = PolicyController(scene, self.run.load_policy().to(scene.device))
        inner = controller or (NAMES.get(self.name) or _user_class(self.name))(scene)
        steps = self.refine + config.optimiser.steps * (self.name == "lyapunov")
        if not steps:
            return inner
        refined, count = Refined(inner, steps, config.optimiser), config.optimiser.calibration_episodes
        if config.optimiser.max_price:
            if not quiet:
                tell("Pricing the limits on validation episodes")
            refined.calibrate(
                world.validation_twin(config.seed, count), episode_range("validation", config.seed, 0, count)
            )
        return refined


def _require_same_size(trained: Config, config: Config) -> None:
    users, elements = trained.vehicles.users, trained.surface.elements
    if trained.agent == "hcsac-paper" and (users, elements) != (config.vehicles.users, config.surface.elements):
        raise InputError(f"hcsac-paper serves only the {users} users and {elements} elements that it was trained on.")


def _user_class(name: str) -> type[Controller]:
    file, _, class_name = name.rpartition(":")
    spec = importlib.util.spec_from_file_location(f"startwin_user_{Path(file).stem}", file)
    if not Path(file).is_file() or spec is None or spec.loader is None:
        raise InputError(f"{file} does not exist.")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    found = getattr(module, class_name, None)
    if not (isinstance(found, type) and issubclass(found, Controller)):
        raise InputError(f"{file} has no class '{class_name}' that derives from startwin.Controller.")
    return found
