"""What controllers know of the eavesdroppers."""

from dataclasses import replace

import torch
from torch import Tensor

from startwin_core.tensors import squared_magnitude
from twin.channel.fading import Links, Paths, by_antenna, draw_channels, rician_amplitudes
from twin.control.observation import Observation
from twin.radio.state import Unseen
from twin.settings import TwinSettings

MEAN_SIDE_SHARE = 0.5
"""Of the surface's power, assumed for an eavesdropper's side before beta is chosen."""


class Knowledge:
    """Their channels, estimated like the users'. Another kind hides something."""

    is_complete, sees_eavesdroppers = True, True

    def reveal(self, seen: Observation, paths: Paths, gain: Tensor, settings: TwinSettings) -> Observation:
        """What a controller is shown of `seen`. `gain` is each link's mean, without shadowing."""
        return seen


class PositionOnly(Knowledge):
    """Their channels are what the map says: the lines of sight to them, and a mean power for all else.

    No position is exact to a wavelength, so the direct link's phase is unknown.
    """

    is_complete = False

    def reveal(self, seen: Observation, paths: Paths, gain: Tensor, settings: TwinSettings) -> Observation:
        users, known = settings.vehicles.users, seen.channels
        steady = draw_channels(paths, gain, None, settings)
        diffuse = paths.by_kind(rician_amplitudes(gain, paths.propagation.rician)[1].square())
        air_gain = _eavesdroppers_only(MEAN_SIDE_SHARE * diffuse.air, users)
        scattered = air_gain * squared_magnitude(known.feeder).flatten(1).sum(dim=-1, keepdim=True)
        bearings = by_antenna(steady).direct
        bearings = _eavesdroppers_only(bearings * bearings[..., :1].sgn().conj(), users)
        return replace(
            seen,
            channels=Links(_users_only(known.direct, users), known.feeder, _users_only(known.air, users, steady.air)),
            unseen_gain=_eavesdroppers_only(paths.by_kind(gain).direct, users) + scattered,
            unseen=Unseen(bearings, _eavesdroppers_only(diffuse.direct, users), air_gain),
        )


class Nothing(Knowledge):
    """Their seats look empty."""

    is_complete, sees_eavesdroppers = False, False

    def reveal(self, seen: Observation, paths: Paths, gain: Tensor, settings: TwinSettings) -> Observation:
        users = settings.vehicles.users
        of_cars = ("vehicle_xyz_m", "last_vehicle_xyz_m", "active", "was_active", "reflect_side")
        hidden: dict = {name: _users_only(getattr(seen, name), users) for name in of_cars}
        for name, links in (("blocked", seen.blocked), ("channels", seen.channels)):
            hidden[name] = Links(_users_only(links.direct, users), links.feeder, _users_only(links.air, users))
        return replace(seen, **hidden)


def _users_only(values: Tensor, users: int, rest: Tensor | None = None) -> Tensor:
    return torch.cat([values[:, :users], (torch.zeros_like(values) if rest is None else rest)[:, users:]], dim=1)


def _eavesdroppers_only(values: Tensor, users: int) -> Tensor:
    return _users_only(torch.zeros_like(values), users, values)
