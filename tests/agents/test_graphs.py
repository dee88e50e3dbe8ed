"""Graphs change no bit of any result, so nothing depends on when they were recorded."""

import math

import gymnasium
import numpy as np
import pytest
import torch

from agents.optimiser.refined import Refined
from agents.schemes import make_classical, make_learner
from agents.training.learner import Setup
from agents.training.loop import Training
from bridge.episodes import episode_range
from startwin_core.graphs import graphed
from tests.twins import config_of, twin_of
from twin.control.controller import evaluate

SHORT = {"episode.slots": 7, "surface.elements": 16}
SCENARIOS = {
    "urban": {},
    "paper": {"preset": "paper", "radio.csi_error": 0.1, "surface.mode": "time-switching", "radio.power_control": True},
    "mission": {"uav.end_m": [300, 250], "uav.min_altitude_m": 40, "surface.phase_bits": 2},
    "3gpp": {"preset": "3gpp", "uav.jitter_deg": 2, "channel.wall_loss": True, "radio.access": "noma"},
    "v2x": {"preset": "v2x", "episode.frames": 3, "radio.bs_antennas": 12, "episode.slots": 5},
}


def assert_same_with_graphs(monkeypatch, play):
    repeats, call = [], graphed.Graph.__call__
    monkeypatch.setattr(graphed.Graph, "__call__", lambda *of: (repeats.append(1), call(*of))[1])
    monkeypatch.setattr(graphed, "WARM_UP_CALLS", math.inf)
    plain = play()
    monkeypatch.setattr(graphed, "WARM_UP_CALLS", 2)
    np.testing.assert_equal(play(), plain)
    assert repeats


@pytest.mark.parametrize("scenario", SCENARIOS)
@pytest.mark.parametrize("name", ["zero-forcing", "hcsac-untrained", "lyapunov"])
def test_episodes(monkeypatch, scenario, name):
    config = config_of(changes := SHORT | SCENARIOS[scenario])

    def play():
        with twin_of(changes) as twin:
            controller = make_classical(name, twin.scene, config.learner, 0)
            controller = Refined(controller, 2, config.optimiser) if name == "lyapunov" else controller
            return evaluate(twin, controller, episode_range("test", 0, 0, 2))

    assert_same_with_graphs(monkeypatch, play)


@pytest.mark.parametrize(
    ("scenario", "agent"),
    [
        ("urban", "hcsac"),
        ("paper", "hcsac"),
        ("v2x", "hcsac"),
        ("mission", "sac"),
        ("paper", "hcsac-paper"),
        ("urban", "ppo"),
        ("urban", "ddpg"),
    ],
)
def test_trainings(monkeypatch, scenario, agent):
    budget = {"episodes": 4, "side_by_side": 2, "updates": 6, "batch_size": 8, "warm_up_slots": 0}
    changes = SHORT | SCENARIOS[scenario]
    config = config_of(changes | {"agent": agent, "learner": budget | {"validations": 1, "validation_episodes": 1}})

    def train():
        with twin_of(changes) as twin:
            learner = make_learner(agent, Setup(config.learner, [twin.settings], 0, twin.scene.device))
            list(Training(learner, [twin], [twin], 0))
        return torch.nn.utils.parameters_to_vector(learner.policy.parameters()).numpy(force=True)

    assert_same_with_graphs(monkeypatch, train)


@pytest.mark.parametrize("action", ["beams", "raw"])
def test_gymnasium(monkeypatch, action):
    def play():
        with gymnasium.make("StarTwin-v0", action=action, settings=SHORT) as env:
            env.action_space.seed(0)
            return [env.reset(seed=0), *(env.step(env.action_space.sample()) for _ in range(7))]

    assert_same_with_graphs(monkeypatch, play)
