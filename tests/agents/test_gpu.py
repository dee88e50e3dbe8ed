"""On a GPU, which may have no SUMO beside it. So these cars wander without roads."""

import numpy as np
import pytest
import torch

from agents.classical.fixed import Beams
from agents.classical.linear import ZeroForcing
from agents.classical.planners import FlyingBeams, MaxWeight
from agents.optimiser.alternating import Alternating
from agents.optimiser.refined import Refined
from agents.schemes import make_learner
from agents.training import graphs
from agents.training.learner import Setup
from agents.training.loop import Training
from bridge.episodes import episode_range
from bridge.traffic.cars import Cars, car_number
from bridge.traffic.traces import RecordedTraffic
from startwin.playing.world import usable_device
from startwin.runs.checkpoints import save_state, stored_state
from sumo_networks.site import load_site
from tests.twins import config_of
from twin.control.controller import evaluate
from twin.environment import Twin
from twin.scene import Scene

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
REALISTIC = {
    "preset": "3gpp",
    "surface": {"elements": 64, "coupled_phases": True, "phase_bits": 2},
    "channel.wall_loss": True,
    "uav.altitude_m": 24,
    "radio": {"csi_error": 0.1, "eavesdropper_knowledge": "position", "access": "noma", "power_control": True},
}
ARRAY = {"radio.bs_antennas": 8}
ACTIVE_ARRAY = {
    "preset": "3gpp",
    "surface": {"elements": 64, "gain_db": 40, "mode": "time-switching"},
    "uav.jitter_deg": 2,
    "radio": {"bs_antennas": 40, "colluding": True, "eavesdropper_knowledge": "position", "access": "noma"},
}
FRAMES = {"preset": "v2x", "episode.frames": 3, "surface.elements": 16}
MISSION = {
    "uav": {"end_m": [400, 250], "altitude_m": 20, "min_altitude_m": 10, "max_altitude_m": 60},
    "channel.vehicle_loss": True,
}
POOL = episode_range("test", 0, 0, 24)


def wandering(episode):
    xy_m = 250 + episode.rng("traffic").normal(0, 15, (30, 12, 2)).cumsum(axis=0)
    velocity_mps = np.gradient(xy_m, axis=0).astype(np.float32)
    heading, size_m = (np.tile(np.float32(each), (30, 12, 1)) for each in ((1, 0), (13, 2.6, 1.5)))
    return Cars(
        np.tile([car_number(str(car)) for car in range(12)], (30, 1)),
        xy_m.astype(np.float32),
        velocity_mps,
        heading,
        size_m,
    )


def twin_on(device, config):
    return Twin(
        Scene(load_site("intersection"), config.twin, usable_device(device)), RecordedTraffic(wandering).pooled(POOL)
    )


@pytest.mark.parametrize(
    "changes",
    [{}, {"preset": "paper", "surface.mode": "time-switching"}, REALISTIC, ARRAY, ACTIVE_ARRAY, FRAMES, MISSION],
)
def test_the_gpu_plays_the_cpus_episodes(changes):
    config, episodes = config_of(changes), episode_range("test", 0, 0, 32)
    for controller, tolerance in (
        (Beams, 0.01),
        (MaxWeight, 0.05),
        (ZeroForcing, 0.05),
        (lambda scene: Alternating(FlyingBeams(scene), 2, config.optimiser), 0.05),
        (lambda scene: Refined(FlyingBeams(scene), 2, config.optimiser), 0.05),
    ):
        twins = [twin_on(device, config) for device in ("cpu", "cuda")]
        cpu, gpu = (evaluate(twin, controller(twin.scene), episodes)["reward"] for twin in twins)
        assert np.median(np.abs(cpu - gpu)) < tolerance


def training_of(agent, changes):
    brief = {"episodes": 16, "updates": 16, "side_by_side": 8, "warm_up_slots": 0, "validation_episodes": 2}
    config = config_of({"agent": agent, "learner": brief | {"learning_rate": 1e-4}, **changes})
    twin = twin_on("cuda", config)
    return Training(
        make_learner(agent, Setup(config.learner, [twin.settings], 0, twin.scene.device)), [twin], [twin], 0
    )


def weights(training):
    return torch.nn.utils.parameters_to_vector(training.agent.policy.parameters()).detach()


@pytest.mark.parametrize(
    ("agent", "changes"),
    [
        *((agent, {}) for agent in ("hcsac", "sac", "ppo", "ddpg", "hcsac-paper", "hcsac-flat", "hcsac-fixed-path")),
        *(("hcsac", changes) for changes in (REALISTIC, ARRAY, ACTIVE_ARRAY, FRAMES, ARRAY | {"preset": "paper"})),
        ("sac", ARRAY),
        ("hcsac", MISSION),
        ("hcsac", {"surface.mode": "time-switching"}),
        ("hcsac-no-surface", {"surface.mode": "mode-switching"}),
    ],
)
def test_graphs_and_resuming_change_nothing(agent, changes, monkeypatch, tmp_path):
    graphed = training_of(agent, changes)
    start, reports = weights(graphed), iter(graphed)
    next(reports)
    save_state(tmp_path / "state", graphed.state_dict(), 1)
    list(reports)
    resumed = training_of(agent, changes)
    with stored_state(tmp_path / "state", 1) as state:
        resumed.load_state_dict(state)
    list(resumed)
    monkeypatch.setattr(graphs, "WARM_UP_CALLS", 10**9)
    list(eager := training_of(agent, changes))
    for other in (resumed, eager):
        assert (weights(other) - weights(graphed)).norm() < 0.01 * (weights(graphed) - start).norm()
