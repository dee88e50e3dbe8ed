"""What the release's reference logs played. `record.py` and the tests share it, so it uses only public names."""

import math

import numpy as np
import torch

import startwin

SMALL = {"episode.slots": 4, "episode.warm_up_s": 20, "surface.elements": 6, "vehicles.users": 4}
EPISODES = 2
OPTIONS = {
    "urban": {},
    "paper": {"preset": "paper"},
    "3gpp": {"preset": "3gpp"},
    "uma": {"preset": "3gpp", "channel.law": "uma", "radio.bs_height_m": 25},
    "unshadowed": {"preset": "3gpp", "channel.shadowing": False},
    "wall-loss": {"preset": "3gpp", "channel.wall_loss": True},
    "mode-switching": {"preset": "paper", "surface.mode": "mode-switching"},
    "time-switching": {"preset": "paper", "surface.mode": "time-switching"},
    "time-switching-urban": {"surface.mode": "time-switching"},
    "reflect-only": {"preset": "paper", "surface.mode": "reflect-only"},
    "coupled-phases": {"preset": "paper", "surface.coupled_phases": True},
    "phase-bits": {"preset": "paper", "surface.phase_bits": 2},
    "lossy": {"preset": "paper", "surface.reflect_efficiency": 0.8, "surface.transmit_efficiency": 0.5},
    "yaw": {"surface.yaw_deg": 60, "surface.element": "cosine"},
    "building": {"surface.mount": "building"},
    "low-flight": {"uav.altitude_m": 20},
    "orthogonal": {"radio.access": "orthogonal"},
    "noma": {"radio.access": "noma"},
    "power-control": {"radio.power_control": True},
    "csi-error": {"preset": "paper", "radio.csi_error": 0.3},
    "known-by-position": {"preset": "paper", "radio.eavesdropper_knowledge": "position"},
    "unknown": {"preset": "paper", "radio.eavesdropper_knowledge": "none"},
    "no-eavesdroppers": {"vehicles.eavesdroppers": 0},
    "secure-only": {"service.secure_only": True},
}


class Probe(startwin.Controller):
    """Random actions, nudged by what it is shown, so that a log also pins the observations."""

    def reset(self, episodes):
        self.rngs = [episode.rng("controller") for episode in episodes]

    def draw(self, *shape):
        return torch.from_numpy(np.stack([rng.random(shape) for rng in self.rngs])).float()

    def act(self, observation):
        settings, paths = self.settings, observation.state.cascaded
        nudge = paths.sgn().real.mean(dim=1, keepdim=True)
        return startwin.Action(
            move_m=50 * self.draw(2) - 25,
            beta=self.draw(),
            phases=2 * math.pi * self.draw(2, settings.surface.elements) + nudge,
            power_w=0.7 * self.draw(settings.vehicles.users) ** 2,
        )
