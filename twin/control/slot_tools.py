"""The twin's own sums, for users' controllers."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from startwin_core.errors import InputError
from twin.channel.fading import Links
from twin.control.action import Action
from twin.control.beam_action import PathStatistics, beam_layout, from_beams
from twin.control.feasibility import checked, make_feasible
from twin.control.observation import Observation
from twin.radio.rates import secrecy_rate_bps
from twin.radio.slot import receive
from twin.scene import Scene
from twin.settings import TwinSettings


class Rates(NamedTuple):
    """[episodes, users] each."""

    rate_bps: Tensor
    eavesdropper_bps: Tensor
    """At which each user's signal is overheard."""
    secrecy_bps: Tensor


def estimated_rates(observation: Observation, action: Action, scene: Scene) -> Rates:
    """What an action would deliver, once it is feasible, if the estimates were true. Differentiable in the action."""
    settings, active = scene.settings, observation.state.active_users
    action = make_feasible(checked(action, active, settings, with_gradients=True), active, settings)
    if not settings.needs_matrix and (action.precoder is not None or action.noise_w is not None):
        observation = observation.with_feed(settings)
    received = receive(observation.state, action.beta, action.phases, settings, action.streams)
    rate_bps, leak_bps = received.rates_bps(action.power_w / settings.radio.power_w, settings.radio)
    return Rates(rate_bps, leak_bps, secrecy_rate_bps(rate_bps, leak_bps))


def beam_action_size(settings: TwinSettings) -> int:
    return beam_layout(settings).size


def beam_action(observation: Observation, outputs: Any, scene: Scene) -> Action:
    """Gymnasium's action "beams", from [episodes, beam_action_size] numbers in [-1, 1]. Differentiable in them."""
    state, outputs = observation.state, torch.as_tensor(outputs, dtype=torch.float32, device=scene.device)
    if outputs.shape != (shape := (len(state.queue), beam_action_size(scene.settings))):
        raise InputError(f"The beam action must have the shape {shape}, not {tuple(outputs.shape)}.")
    return from_beams(state, PathStatistics.of(state.cascaded), outputs.clamp(-1, 1), scene.settings).action


def mean_gains(surface_xyz_m: Any, car_xyz_m: Any, scene: Scene) -> Links:
    """Mean power gains, without shadowing or vehicles, for [episodes, places, 3] and [episodes, cars, 3].

    They are `direct` [episodes, cars], `feeder` [episodes, places] and `air` [episodes, places, cars], to one element.
    """
    places, cars = (
        torch.as_tensor(each, dtype=torch.float32, device=scene.device).detach() for each in (surface_xyz_m, car_xyz_m)
    )
    if not (places.dim() == cars.dim() == 3 == places.shape[-1] == cars.shape[-1] and len(places) == len(cars)):
        raise InputError("Give the places as [episodes, places, 3], and the cars as [episodes, cars, 3].")
    if scene.law_checksums:
        _require_traced(places, scene)
    paths = scene.paths(places, cars)
    return paths.by_place(paths.gain)


def _require_traced(places_m: Tensor, scene: Scene) -> None:
    flies = scene.settings.surface.flies
    covered_m = scene.airspace.within_area(places_m, 0 * places_m)
    if not scene.settings.controls_altitude:
        covered_m[..., 2 * flies :] = scene.uav_start_xyz_m[2 * flies :]
    if (places_m - covered_m).abs().max() > 0.01:
        raise InputError("The trace covers only the places that the surface can take under these settings.")
