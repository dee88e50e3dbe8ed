"""The obstacle model of Veins, in 3D: a loss for each wall and for each metre indoors, on top of free space."""

from dataclasses import replace

import torch

from bridge.blockage.rays import Blockage
from startwin_core.tensors import map_tensors
from twin.channel.propagation import ChannelLaw, Propagation, Rays, free_space_loss_db
from twin.settings import TwinSettings


def through_walls(law: ChannelLaw, buildings: Blockage) -> ChannelLaw:
    """`law`, with that loss on blocked links wherever it is above the law's clear loss. Their fading stays."""

    def walled_law(rays: Rays, settings: TwinSettings) -> Propagation:
        channel, episodes = settings.channel, len(rays.blocked)
        # The law is asked once, about each ray as it is and as if it were clear.
        twice = map_tensors(lambda part: torch.cat([part, part]), rays)
        twice.blocked[episodes:] = False
        answer = law(replace(twice, kind=rays.kind), settings)
        passed = rays.distance_m.new_zeros((*rays.blocked.shape, 2))
        ends = rays.start_xyz_m.view(-1, 3), rays.end_xyz_m.view(-1, 3)
        buildings.mark_penetration(passed.view(-1, 2), rays.blocked.view(-1), *ends)
        walls, indoors_m = passed.unbind(dim=-1)
        loss_db = free_space_loss_db(rays.distance_m, settings.radio.carrier_ghz)
        loss_db = loss_db + (channel.wall_db * walls + channel.indoor_db_per_m * indoors_m)
        clear_db = answer.loss_db[episodes:]
        as_it_is = map_tensors(lambda part: part.expand_as(twice.distance_m)[:episodes], answer)
        return replace(as_it_is, loss_db=torch.where(rays.blocked, loss_db.maximum(clear_db), clear_db))

    return walled_law
