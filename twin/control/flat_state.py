"""The observation as one vector (eq. 44), for learners that take nothing else."""

import math

import torch
from torch import Tensor

from startwin_core.tensors import filled, length, squared_magnitude
from twin.control.observation import Observation
from twin.scene import Scene
from twin.service.queues import delay_slots
from twin.settings import TwinSettings


def log_snr(snr: Tensor) -> Tensor:
    """In units of 20 dB, floored where nothing can be decoded."""
    return (snr + 1e-4).log() * (0.5 / math.log(10))


def log_feeder(gain: Tensor) -> Tensor:
    """The feeder's power gain in units of 20 dB about -80 dB, floored for a panel seen edge on."""
    return (gain + 1e-14).log() * (0.5 / math.log(10)) + 4


def path_strength(cascaded: Tensor) -> Tensor:
    """The RMS amplitude of each car's paths through the surface. Shapes: [..., cars, elements] -> [..., cars]."""
    return length(torch.view_as_real(cascaded).flatten(-2)) / math.sqrt(cascaded.shape[-1])


def flat_size(settings: TwinSettings) -> int:
    return (
        10 * settings.vehicles.seats
        + (2 + settings.deadline_slots) * settings.vehicles.users
        + 7
        + (settings.episode.frames > 1)
        + settings.controls_altitude
    )


def flat_state(observation: Observation, scene: Scene, made_for: TwinSettings | None = None) -> Tensor:
    """[episodes, flat_size], each entry of order 1. Its channel features are gains, and the direct paths' phases.

    A network that was `made_for` other settings sees their number of eavesdroppers, the strongest or all and some empty
    seats, and their number of ages, the oldest.
    """
    settings, state, half_m = scene.settings, observation.state, scene.site.info.size_m / 2
    direction, beam_gain = state.direct.sgn(), (path_strength(state.cascaded) * settings.surface.elements).square()
    of_cars = [
        *(observation.vehicle_xyz_m[..., :2] / half_m - 1).unbind(dim=-1),
        *log_snr(torch.stack([state.array_gain, beam_gain]) * settings.radio.power_over_noise),
        direction.real,
        direction.imag,
        state.reflect_side,
        observation.blocked.direct,
        observation.blocked.air,
    ]
    of_users = [
        delay_slots(state.queue, settings.service).log1p() / 2,
        observation.last_power_w / settings.radio.power_w,
    ]
    eavesdropper_seats, ages = (made_for or settings).vehicles.eavesdroppers, (made_for or settings).deadline_slots
    if ages:
        by_age = state.queue[..., None][..., :0] if state.queue_by_age is None else state.queue_by_age
        of_users += (
            torch.nn.functional.pad(by_age, (ages - by_age.shape[-1], 0)) / settings.service.arrival_rate
        ).unbind(-1)
    of_uav = [
        *(observation.uav_xyz_m[:, :2] / half_m - 1).unbind(dim=-1),
        log_feeder(squared_magnitude(observation.channels.feeder).flatten(1).mean(dim=-1)),
        observation.blocked.feeder,
        observation.last_beta,
        observation.energy_used_j / settings.episode_limits["energy_j"],
        filled(observation.last_beta, 1 - observation.slot / settings.episode.slots),
    ]
    if (made_for or settings).episode.frames > 1:  # Whether the move counts.
        of_uav.append(filled(observation.last_beta, observation.frame == 0))
    if (made_for or settings).controls_altitude:
        of_uav.append(observation.uav_xyz_m[:, 2] / 50 - 1)
    cars, users = torch.stack([state.active, *of_cars], dim=1) * state.active[:, None], settings.vehicles.users
    if eavesdropper_seats != settings.vehicles.eavesdroppers:
        eavesdroppers = torch.nn.functional.pad(cars[..., users:], (0, eavesdropper_seats))
        threat = eavesdroppers[:, 3:5].amax(dim=1, keepdim=True) + 100 * eavesdroppers[:, :1]
        cars = torch.cat(
            [cars[..., :users], eavesdroppers.take_along_dim(threat.topk(eavesdropper_seats).indices, dim=-1)], dim=-1
        )
    return torch.cat([cars.flatten(1), *of_users, torch.stack(of_uav, dim=-1)], dim=-1)


def seated_users(flat: Tensor, settings: TwinSettings) -> Tensor:
    return flat[:, : settings.vehicles.users] > 0
