"""What controllers know of the eavesdroppers."""

from dataclasses import replace

import torch
from torch import Tensor

from startwin_core.tensors import map_tensors, squared_magnitude, tensor_record
from twin.channel.fading import Links, Paths, by_antenna, draw_channels, rician_amplitudes
from twin.control.observation import Observation
from twin.radio.state import Unseen
from twin.settings import TwinSettings

MEAN_SIDE_SHARE = 0.5
"""Of the surface's power, assumed for an eavesdropper's side before beta is chosen."""


@tensor_record
class MapView:
    """What the map says of one slot's links, without shadowing."""

    steady_air: Tensor
    """The surface's lines of sight to every car."""
    direct_gain: Tensor
    unseen: Unseen
    """These two are of the eavesdroppers alone."""


class Knowledge:
    """Their channels, estimated like the users'. Another kind hides something."""

    is_complete, sees_eavesdroppers = True, True

    def read_map(self, paths: Paths, gain: Tensor, settings: TwinSettings) -> MapView | None:
        """What `reveal` needs of a slot. `gain` is each link's mean."""
        return None

    def reveal(self, seen: Observation, on_map: MapView | None, settings: TwinSettings) -> Observation:
        """What a controller is shown of `seen`."""
        return seen


class PositionOnly(Knowledge):
    """Their channels are what the map says: the lines of sight to them, and a mean power for all else.

    No position is exact to a wavelength, so the direct link's phase is unknown.
    """

    is_complete = False

    def read_map(self, paths: Paths, gain: Tensor, settings: TwinSettings) -> MapView:
        steady = draw_channels(paths, gain, None, settings)
        diffuse = paths.by_kind(rician_amplitudes(gain, paths.propagation.rician)[1].square())
        bearings = by_antenna(steady).direct
        parts = bearings * bearings[..., :1].sgn().conj(), diffuse.direct, MEAN_SIDE_SHARE * diffuse.air
        direct_gain, *unseen = (
            _eavesdroppers_only(part, settings.vehicles.users) for part in (paths.by_kind(gain).direct, *parts)
        )
        return MapView(steady.air, direct_gain, Unseen(*unseen))

    def reveal(self, seen: Observation, on_map: MapView | None, settings: TwinSettings) -> Observation:
        assert on_map is not None
        users, known, steady_air, unseen = settings.vehicles.users, seen.channels, on_map.steady_air, on_map.unseen
        scattered = unseen.air_gain * squared_magnitude(known.feeder).flatten(1).sum(dim=-1, keepdim=True)
        return replace(
            seen,
            channels=Links(_users_only(known.direct, users), known.feeder, _users_only(known.air, users, steady_air)),
            unseen_gain=on_map.direct_gain + scattered,
            unseen=unseen,
        )


class Nothing(Knowledge):
    """Their seats look empty."""

    is_complete, sees_eavesdroppers = False, False

    def reveal(self, seen: Observation, on_map: MapView | None, settings: TwinSettings) -> Observation:
        users = settings.vehicles.users
        of_cars = ("vehicle_xyz_m", "last_vehicle_xyz_m", "active", "was_active", "reflect_side")
        hidden: dict = {name: _users_only(getattr(seen, name), users) for name in of_cars}
        for name, links in (("blocked", seen.blocked), ("channels", seen.channels)):
            hidden[name] = Links(_users_only(links.direct, users), links.feeder, _users_only(links.air, users))
        if seen.velocity_mps is not None:
            hidden["velocity_mps"] = _users_only(seen.velocity_mps, users)
        return replace(seen, **hidden)


def with_ageing(seen: Observation, correlation: Links, gain: Links, settings: TwinSettings) -> Observation:
    """With the prediction of the late channels that it holds, and the mean power of that prediction's error."""
    known = seen.active.clone()
    known[:, settings.vehicles.users :] &= settings.radio.knowledge.is_complete
    # The feeder keeps its power, on which an active surface's gain depends. Its doubt goes to the air links.
    air = torch.where(known, correlation.air * correlation.feeder.abs().unsqueeze(-1), 1)
    direct = torch.where(known, correlation.direct, 1)
    steady = seen.channels.direct.new_zeros((*known.shape, settings.radio.bs_antennas))
    errors = Unseen(
        steady,
        gain.direct * (1 - squared_magnitude(direct)).relu(),
        MEAN_SIDE_SHARE * gain.air * (1 - squared_magnitude(air)).relu(),
    )
    return replace(
        seen,
        correlation=Links(direct, correlation.feeder.sgn(), air),
        unseen=errors if seen.unseen is None else map_tensors(torch.add, seen.unseen, errors),
    )


def _users_only(values: Tensor, users: int, rest: Tensor | None = None) -> Tensor:
    return torch.cat([values[:, :users], (torch.zeros_like(values) if rest is None else rest)[:, users:]], dim=1)


def _eavesdroppers_only(values: Tensor, users: int) -> Tensor:
    return _users_only(torch.zeros_like(values), users, values)
