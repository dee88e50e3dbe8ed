import numpy as np
import pytest
import torch

from agents import paper
from agents.fixed import Beams
from agents.learner import Setup
from agents.multipliers import Multipliers
from agents.policy import PolicyController
from agents.schemes import make_learner, make_policy
from agents.settings import SCHEME_DEFAULTS
from agents.training import Training
from bridge.episodes import episode_range
from startwin.world import open_world
from sumo_networks.errors import StartwinError
from tests.twins import config_of, means_of, steps_of
from twin.controller import evaluate

BRIEF = {
    "episodes": 8,
    "updates": 12,
    "side_by_side": 4,
    "warm_up_slots": 0,
    "validations": 1,
    "validation_episodes": 4,
}


def trained(changes):
    """The last policy, and the reports."""
    config = config_of(changes)
    with open_world(config) as world:
        twin = world.pooled_twin("test", 0, 16)
    agent = make_learner(config.agent, Setup(config.learner, [twin.settings], config.seed, torch.device("cpu")))
    reports = list(Training(agent, [twin], [twin], config.seed))
    return agent.policy, reports


@pytest.mark.parametrize("agent", SCHEME_DEFAULTS)
def test_one_seed_gives_one_policy(agent):
    first, again, other = (
        torch.nn.utils.parameters_to_vector(
            trained({"agent": agent, "seed": seed, "learner": BRIEF, "episode.slots": 4})[0].parameters()
        )
        for seed in (1, 1, 2)
    )
    assert torch.equal(first, again)
    assert not torch.equal(first, other)


@pytest.mark.parametrize(
    ("agent", "updates"), [("hcsac", 150), ("sac", 400), ("ddpg", 400), ("ppo", 500), ("hcsac-paper", 500)]
)
def test_each_learner_finds_the_thriftiest_speed(agent, updates):
    """A toy task with a known answer: where only energy counts, 10.2 m/s costs 126 W, against 168 W for hovering."""
    toy = {
        "preset": "paper",
        "reward": {"secrecy": 0, "delay": 0, "service": 0, "outage": 0, "energy": 0.05},
        "vehicles": {"users": 1, "eavesdroppers": 0},
        "surface.elements": 1,
        "episode.slots": 4,
    }
    budget = {
        "episodes": 2 * updates,
        "updates": updates,
        "side_by_side": 16,
        "batch_size": 64,
        "width": 16,
        "discount": 0,
    }
    learner = (
        BRIEF | budget | {"learning_rate": 3e-3, "max_multiplier": 0, "validation_episodes": 16, "high_entropy": -1.5}
    )
    if agent == "ddpg":  # Power is flat at a hover, and only a finer critic shows a deterministic actor the way out.
        learner |= {"width": 64, "exploration": 0.1}
    _, reports = trained(toy | {"agent": agent, "learner": learner})
    assert reports[-1].validation["energy_j"].mean() / 4 < 131


def test_hcsac_learns_to_beat_beams_and_serves_other_sizes():
    learner = BRIEF | {"episodes": 96, "updates": 300, "side_by_side": 16, "batch_size": 64}
    policy, _ = trained({"preset": "paper", "learner": learner})
    for size in ({}, {"vehicles": {"users": 9, "eavesdroppers": 3}, "surface.elements": 100}):
        scenario = {"preset": "paper", "seed": 5, **size}
        learned = means_of(lambda scene: PolicyController(scene, policy), scenario, episodes=48)
        assert learned["reward"] > means_of(Beams, scenario, episodes=48)["reward"] + 2


def test_the_energy_limit_binds_only_with_its_multiplier():
    scenario = {"preset": "paper", "episode.slots": 8, "limits.energy_j": 4300}
    learner = BRIEF | {
        "episodes": 400,
        "updates": 350,
        "side_by_side": 8,
        "batch_size": 32,
        "width": 16,
        "validation_episodes": 32,
    }
    free, bound = (
        trained(scenario | {"agent": agent, "learner": learner})[1][-1].validation["energy_j"].mean() / 8 * 30
        for agent in ("hcsac-unconstrained", "hcsac")
    )
    assert bound < 4300 * 1.02 < free


@pytest.mark.parametrize(
    ("agent", "changes"),
    [
        ("hcsac", {"preset": "3gpp", "channel.wall_loss": True, "radio.eavesdropper_knowledge": "position"}),
        ("hcsac", {"surface": {"mode": "time-switching", "mount": "building"}, "service.secure_only": True}),
        ("hcsac", {"surface.mode": "reflect-only", "radio": {"access": "orthogonal", "power_control": True}}),
        ("hcsac-flat", {"surface.mode": "mode-switching", "radio": {"access": "noma", "power_control": True}}),
        ("ppo", {"surface.coupled_phases": True, "radio": {"eavesdropper_knowledge": "none", "power_control": True}}),
        ("hcsac-paper", {"preset": "3gpp", "radio.power_control": True}),
    ],
)
def test_every_radio_option_trains(agent, changes):
    policy, reports = trained(changes | {"agent": agent, "learner": BRIEF, "episode.slots": 4, "surface.elements": 16})
    assert all(weight.grad.isfinite().all() for weight in policy.parameters())
    assert np.isfinite(reports[-1].validation["reward"]).all()


def test_bfloat16_layers_agree_with_float32(monkeypatch):
    generator = torch.Generator().manual_seed(0)
    network, inputs = paper.Perceptron(20, 3, generator), torch.randn(256, 20, generator=generator)
    outputs = []
    for has_bfloat16 in (False, True):
        monkeypatch.setattr(paper, "HAS_BFLOAT16", has_bfloat16)
        outputs.append(network(inputs))
    assert 0 < (outputs[0] - outputs[1]).norm() < 0.02 * outputs[0].norm()
    assert torch.autograd.grad(outputs[1].sum(), network.hidden[0].weight)[0].dtype == torch.float32


def test_multipliers_rise_stay_bounded_and_fall_again():
    multipliers = Multipliers(bound=5)
    for _ in range(100):
        multipliers.update(np.array([0.5, -0.5, 0.05]))
    assert multipliers.values.tolist() == [5, 0, 5]
    for _ in range(20):
        multipliers.update(np.full(3, -0.2))
    assert multipliers.values.tolist() == [0, 0, 0]


def test_the_papers_multipliers_only_grow():
    _, reports = trained(
        {"agent": "hcsac-paper", "preset": "paper", "learner": BRIEF | {"episodes": 24, "updates": 24}}
    )
    values = [report.vitals["multiplier_sop"] for report in reports]
    assert 0 < values[0] < values[1] < values[2]


def test_a_diverging_training_stops_and_says_so():
    config = config_of({"learner": BRIEF})
    with open_world(config) as world:
        twin = world.pooled_twin("test", 0, 4)
    agent = make_learner("hcsac", Setup(config.learner, [twin.settings], 0, torch.device("cpu")))
    next(agent.policy.parameters()).data.fill_(torch.nan)
    with pytest.raises(StartwinError, match="diverged"):
        list(Training(agent, [twin], [twin], 0))


def untrained(agent, changes=None):
    config = config_of(changes)
    return lambda scene: PolicyController(scene, make_policy(agent, config.twin, config.learner))


def test_each_structural_scheme_freezes_its_control():
    assert steps_of(untrained("hcsac-fixed-path"))[-1].next_uav_xyz_m[0].tolist() == [490, 250, 80]
    assert all((step.action.beta == 0.5).all() for step in steps_of(untrained("hcsac-fixed-split")))
    assert all((step.coefficients == 0).all() for step in steps_of(untrained("hcsac-no-surface")))
    phases = torch.stack([step.action.phases for step in steps_of(untrained("hcsac-random-phase"))])
    assert phases.mean() == pytest.approx(torch.pi, abs=0.05)
    assert phases.std() == pytest.approx(2 * torch.pi / 12**0.5, abs=0.05)


@pytest.mark.parametrize("spies", [0, 1, 4])
def test_the_papers_policy_faces_other_numbers_of_eavesdroppers(spies):
    with open_world(config_of({"vehicles.eavesdroppers": spies})) as world:
        metrics = evaluate(
            world.twin("recorded"), untrained("hcsac-paper")(world.scene), episode_range("test", 0, 0, 2)
        )
    assert np.isfinite(metrics["reward"]).all()
