"""Twins and episodes for the tests."""

from contextlib import contextmanager

import torch

from bridge.episodes import episode_range
from startwin.config.compose import compose
from startwin.playing.world import open_world
from startwin_core.trees import nest
from twin.control.action import from_raw, raw_layout
from twin.control.controller import Controller, evaluate, play
from twin.service.metrics import Tally

FIRST_URBAN = {
    "service.deadline_s": 0,
    "service.secure_only": False,
    "reward.delivery": 0,
    "reward.secrecy": 0.5,
    "reward.delay": 0.3,
    "reward.service": 2,
    "reward.outage": 3,
}
"""The changelog's settings, which bring back the first release's `urban` and `3gpp`."""


def config_of(changes=None):
    return compose(nest(changes or {}))


@contextmanager
def twin_of(changes=None, traffic="recorded", sumo=None):
    with open_world(config_of(changes), sumo=sumo) as world:
        yield world.twin(traffic)


def steps_of(make_controller, changes=None, episodes=4, traffic="recorded", split="test"):
    with twin_of(changes, traffic) as twin:
        return list(play(twin, make_controller(twin.scene), episode_range(split, 0, 0, episodes)))


def tally_of(steps):
    tally = Tally(steps[0].scene)
    for step in steps:
        tally.add(step)
    return tally.metrics()


def means_of(make_controller, changes=None, episodes=32):
    with twin_of(changes) as twin:
        metrics = evaluate(twin, make_controller(twin.scene), episode_range("test", 0, 0, episodes))
    return {name: values.mean() for name, values in metrics.items()}


class Erratic(Controller):
    """Raw actions at random."""

    def reset(self, episodes):
        self.generator = torch.Generator().manual_seed(1)

    def act(self, observation):
        outputs = 2 * torch.rand(len(observation.queue), raw_layout(self.settings).size, generator=self.generator) - 1
        return from_raw(outputs, observation.state.active_users, self.settings)
