"""Controllers by what users call them: a name, a run folder, or FILE.py:Class."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from agents.policy import Policy, PolicyController
from agents.registry import CLASSICAL, REFINED, SCHEMES, is_own, scheme_of, short_name
from agents.schemes import make_classical
from bridge.episodes import Episode, episode_range
from startwin.config.compose import Config, ConfigRequest
from startwin.config.refusals import matching, refuse_idle
from startwin.playing.calibrations import Calibration, kept_calibration
from startwin.playing.world import World
from startwin.runs.folder import Run
from startwin.text.terminal import tell
from startwin.users_code.loading import load_named
from startwin.users_code.own_policy import OwnPolicy, allow, is_learner, load_learner
from startwin_core.errors import InputError
from twin.control.controller import Controller
from twin.control.isolation import IsolatedController
from twin.environment import Twin
from twin.scene import Scene

TUNING_SHARE = 3 / 8
"""Of the calibration episodes. Constants are compared on the same ones, which takes fewer than to measure a limit."""
TUNING_FRAMES = 5
"""Of each slot. Tuning needs many places more than it needs many frames at each."""
UNUSED_ELEMENTS = 64
"""At most, in the tuning of a controller without a surface. Drawing more would take most of its time."""


@dataclass(frozen=True)
class NamedController:
    """A controller that has been found, but not yet placed in a scene."""

    name: str
    run: Run | None = None
    refine: int = 0
    theirs: Callable[[Scene], Controller] | None = None
    """A user's class that was given in Python."""

    @classmethod
    def find(cls, name: str, refine: int = 0) -> "NamedController":
        if name in CLASSICAL or is_own(name):
            return cls(name, None, refine)
        if Path(name).is_dir():
            return cls(name, Run.open(Path(name)), refine)
        if name in SCHEMES:
            raise _untrained(name)
        raise InputError(
            f"'{name}' is no controller. Give a run's folder, FILE.py:Class, or one of {', '.join(CLASSICAL)}."
        )

    @property
    def label(self) -> str:
        return (short_name(self.run.config.agent) if self.run else self.name) + f" + refine {self.refine}" * bool(
            self.refine
        )

    def configure(self, request: ConfigRequest, given: Collection[str] = (), **more: object) -> Config:
        """Keys that are `given` count as if they were typed after --set."""
        config = request.resolve(self.run.scenario if self.run else None, False, **more)
        typed, scheme = {*request.typed, *given}, self.run.config.agent if self.run else self.name
        if self.run and is_own(scheme) and "agent" in typed:
            allow(config.agent)
            typed.remove("agent")
        refuse_idle(idle_in_play(typed, config, scheme, self.refine))
        return config

    def make(self, world: World, config: Config, quiet: bool = False) -> Controller:
        scene, classical = world.scene, CLASSICAL.get(self.name)
        if self.run:
            # Its moves are shares of the top speed that it was trained with. A lower limit shortens them.
            familiar = scene.no_faster_than(self.run.trained_speed_mps)
            inner: Any = PolicyController(familiar, _policy_of(self.run, config, familiar).to(scene.device))
        elif classical:
            inner = make_classical(self.name, scene, config.learner, config.seed)
        else:
            inner = IsolatedController(scene, self.theirs or _users_own(self.name))
        steps = self.refine
        if classical and classical.optimised:
            steps += min(config.optimiser.steps, classical.most_steps or config.optimiser.steps)
        tuned = inner if classical and classical.tuned else None
        refined = (
            resolve_name(classical.optimiser if classical else REFINED)(inner, steps, config.optimiser)
            if steps
            else None
        )
        if tuned or (refined and (refined.needs_tuning or refined.needs_prices)):
            self._calibrate(tuned, refined, world, config, quiet)
        return refined or inner

    def _calibrate(self, tuned: Any, refined: Any, world: World, config: Config, quiet: bool) -> None:
        """Set the constants of the one, and the guards and prices of the other. Either may be None."""
        count, scene = config.optimiser.calibration_episodes, world.scene.with_frames(TUNING_FRAMES)
        if self.name in CLASSICAL and not CLASSICAL[self.name].has_surface:
            scene = scene.with_elements(UNUSED_ELEMENTS)

        def validation(purpose: str, episodes: int) -> tuple[Twin, list[Episode]]:
            if not quiet:
                tell(f"{purpose} on validation episodes")
            twin = Twin(scene, world.validation_twin(config.seed, episodes).traffic)
            return twin, episode_range("validation", config.seed, 0, episodes)

        def afresh() -> Calibration:
            if tuned:
                tuned.tune(*validation(f"Tuning {self.name}", math.ceil(count * TUNING_SHARE)))
            if refined and refined.needs_tuning:
                refined.tune(*validation("Tuning the noise and the margins", math.ceil(count * TUNING_SHARE / 2)))
            if refined and refined.needs_prices:
                refined.calibrate(*validation("Pricing the limits", count))
            of_refined = {"guards": vars(refined.guards), "prices": refined.prices.tolist()} if refined else {}
            return of_refined | {"constants": tuned and vars(tuned.constants)}

        if self.run:
            name, code = self.run.digest, [_agent_of(self.run, config)] * is_own(self.run.config.agent)
        else:
            name, code = short_name(self.name), [self.name] * (self.name not in CLASSICAL)
        found = kept_calibration([name, self.refine], code, config, world.scene, afresh)
        if tuned:
            tuned.constants = replace(tuned.constants, **found["constants"])
        if refined:
            refined.guards, refined.prices = (
                replace(refined.guards, **found["guards"]),
                refined.prices.new_tensor(found["prices"]),
            )


def _untrained(name: str) -> InputError:
    return InputError(f"{name} must learn first: run 'startwin train --agent {name} --out RUN', then give RUN.")


def _agent_of(run: Run, config: Config) -> str:
    """The user may have named the learner's file again."""
    return config.agent if is_own(config.agent) else run.config.agent


def _policy_of(run: Run, config: Config, scene: Scene) -> Policy:
    if is_own(run.config.agent):
        return run.load_policy(OwnPolicy(load_learner(_agent_of(run, config)), scene, run.config.seed))
    require_same_size(run.config, config)
    return run.load_policy()


def idle_in_play(keys: Collection[str], config: Config, scheme: str, refine: int) -> dict[str, str]:
    """Those of `keys` that playing a controller of this scheme does not read, each with what it needs."""
    optimised, forecasts = (
        scheme in CLASSICAL and CLASSICAL[scheme].optimised,
        scheme in SCHEMES and SCHEMES[scheme].forecasts,
    )
    needs = {
        "learner.* agent vary.* more_sites": ("a training, so give it to 'startwin train'", False),
        "optimiser.calibration_episodes": ("optimiser.max_price above 0", config.optimiser.max_price > 0),
        "optimiser.drift_weight": ("a controller that does not forecast delays", not forecasts),
        "optimiser.later_chance": (
            "a deadline, and a controller without forecasts",
            config.deadline_slots and not forecasts,
        ),
        "optimiser.*": ("--refine, or the controller lyapunov or alternating", optimised or refine > 0),
        "optimiser.steps": ("the controller lyapunov or alternating; --refine counts its own steps", optimised),
    }
    radio = config.radio
    blind = (radio.chooses_rates or (radio.has_array and not radio.knowledge.is_complete)) and scheme not in SCHEMES
    if (scheme in CLASSICAL and CLASSICAL[scheme].tuned) or (blind and (optimised or refine)):
        keys = set(keys) - {"optimiser.calibration_episodes"}
    return {key: need for patterns, (need, met) in needs.items() if not met for key in matching(keys, patterns)}


def require_same_size(trained: Config, config: Config) -> None:
    def sizes(each: Config) -> tuple:
        loads = each.vehicles.seats * each.radio.has_array
        return (
            each.vehicles.users,
            each.surface.elements,
            each.radio.power_control,
            each.radio.rates,
            loads,
            each.move_size,
        )

    if scheme_of(trained.agent).fixed_size and sizes(trained) != sizes(config):
        raise InputError(
            f"{trained.agent} serves only the {trained.vehicles.users} users, {trained.surface.elements} elements and "
            "power control, altitude control and rates of its training. "
            "It needs an array if it had one, and then as many eavesdroppers."
        )


def _users_own(address: str) -> Callable[[Scene], Controller]:
    theirs = load_named(
        address,
        "subclass of startwin.Controller",
        lambda found: isinstance(found, type) and (issubclass(found, Controller) or is_learner(found)),
    )
    if is_learner(theirs):
        raise _untrained(address)
    return theirs
