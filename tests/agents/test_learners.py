import numpy as np
import pytest
import torch

from agents.policy import PolicyController
from agents.registry import SCHEMES
from agents.rivals import paper
from agents.schemes import make_learner, make_policy
from agents.training.learner import Setup
from agents.training.loop import Training
from agents.training.multipliers import Multipliers
from bridge.episodes import episode_range
from startwin.playing.world import open_world, world_of
from startwin_core.errors import StartwinError
from tests.twins import config_of, means_of, steps_of
from twin.control.controller import evaluate

BRIEF = {
    "episodes": 8,
    "updates": 12,
    "side_by_side": 4,
    "warm_up_slots": 0,
    "validations": 1,
    "validation_episodes": 4,
}


def training_of(config, reward=None):
    with world_of(config.site, config.twin, reward=reward) as world:
        twin = world.pooled_twin("test", 0, 16)
    setup = Setup(config.learner, [twin.settings], config.seed, torch.device("cpu"), twin.scene.reward)
    agent = make_learner(config.agent, setup)
    return agent, list(Training(agent, [twin], [twin], config.seed))


def trained(changes, reward=None):
    """The last policy, and the reports."""
    agent, reports = training_of(config_of(changes), reward)
    return agent.policy, reports


@pytest.mark.parametrize("agent", SCHEMES)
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


@pytest.mark.parametrize("agent", ["sac", "ddpg", "ppo"])
@pytest.mark.slow
def test_the_rivals_critics_learn_the_discounted_return(agent):
    """Each slot pays 8, so at a discount of 0.5 an episode's three slots are worth 14, 12 and 8."""
    budget = {"episodes": 400, "updates": 400, "side_by_side": 16, "batch_size": 32, "width": 16, "target_rate": 0.2}
    learner = BRIEF | budget | {"discount": 0.5, "learning_rate": 3e-3}
    task = {"episode": {"slots": 3, "planning_s": 0.1}, "surface.elements": 1}  # Then the time left is easy to see.
    config = config_of(task | {"agent": agent, "learner": learner})
    agent, _ = training_of(config, lambda scores, _: torch.full_like(scores.energy_j, 8))
    steps, values = steps_of(untrained("sac"), task), []
    for step in steps:
        seen = agent.policy.perceive(step.truth, step.scene, [])
        outputs, _ = agent.policy.sample(seen, None, config.twin)
        value = agent._critic(seen) if config.agent == "ppo" else agent.targets(seen, outputs, config.twin)
        values.append(value.mean().item())
    assert values == pytest.approx([14, 12, 8], abs=0.8)


@pytest.mark.slow
def test_ppo_learns_what_pays_only_in_later_slots():
    """No action changes its own slot's queue, so only the advantages find the power for short or for long queues."""
    task = {
        "preset": "paper",
        "agent": "ppo",
        "vehicles": {"users": 1, "eavesdroppers": 0},
        "radio": {"power_control": True, "power_dbm": 30},
        "uav.max_speed_mps": 0,
        "surface.elements": 32,
        "episode.slots": 4,
    }
    budget = {
        "episodes": 2400,
        "updates": 500,
        "side_by_side": 64,
        "batch_size": 64,
        "width": 16,
        "learning_rate": 3e-3,
    }

    def delay_slots(weight):
        learner = BRIEF | budget | {"discount": 0.9, "validation_episodes": 128}
        _, reports = trained(task | {"learner": learner}, lambda scores, _: weight * scores.mean(scores.delay_slots))
        return reports[-1].validation["delay_slots"].mean()

    assert delay_slots(5) > delay_slots(-5) + 0.4  # Serving nobody gives 1.5, and everybody 0.75.


@pytest.mark.parametrize(
    ("agent", "changes"),
    [
        ("hcsac", {"radio.eavesdropper_knowledge": "position", "radio.csi_error": 0.1}),
        ("hcsac", {"surface": {"mode": "time-switching", "mount": "building"}, "service.secure_only": True}),
        ("hcsac", {"surface.mode": "reflect-only", "radio": {"access": "orthogonal", "power_control": True}}),
        ("hcsac-flat", {"surface.mode": "mode-switching", "radio": {"access": "noma", "power_control": True}}),
        ("hcsac-flat", {"surface.coupled_phases": True, "radio.eavesdropper_knowledge": "none"}),
        ("hcsac-flat", {"preset": "3gpp", "channel.wall_loss": True}),
    ],
)
@pytest.mark.slow
def test_training_raises_the_reward_under_each_radio_option(agent, changes):
    scenario = {"preset": "paper", "episode.slots": 6, "surface.elements": 36} | changes
    learner = BRIEF | {"episodes": 48, "updates": 80, "side_by_side": 16, "batch_size": 48, "max_multiplier": 0}
    policy, _ = trained(scenario | {"agent": agent, "learner": learner})
    after, before = (
        means_of(controller, scenario, episodes=48)["reward"]
        for controller in (lambda scene: PolicyController(scene, policy), untrained(agent, scenario))
    )
    assert after > before + 0.1


@pytest.mark.slow
def test_training_improves_hcsac_at_its_own_size_and_at_another():
    learner = BRIEF | {"episodes": 96, "updates": 300, "side_by_side": 16, "batch_size": 64}
    policy, _ = trained({"preset": "paper", "learner": learner})
    for size in ({}, {"vehicles": {"users": 9, "eavesdroppers": 3}, "surface.elements": 100}):
        scenario = {"preset": "paper", "seed": 5, **size}
        learned = means_of(lambda scene: PolicyController(scene, policy), scenario, episodes=48)
        assert learned["reward"] > means_of(untrained("hcsac", scenario), scenario, episodes=48)["reward"] + 0.4


def test_training_improves_secure_delivery():
    scenario = {"episode.slots": 10}
    learner = BRIEF | {"episodes": 96, "updates": 150, "side_by_side": 16, "batch_size": 64}
    policy, _ = trained(scenario | {"learner": learner})
    after, before = (
        means_of(controller, scenario | {"seed": 5}, episodes=64)["secure_delivery"]
        for controller in (lambda scene: PolicyController(scene, policy), untrained("hcsac"))
    )
    assert after > before + 0.015


@pytest.mark.slow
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
        multipliers.update(np.array([0.5, -0.5, 0.05, 5]))
    assert multipliers.values.tolist() == [5, 0, 5, 5]
    for _ in range(20):
        multipliers.update(np.full(4, -0.2))
    assert multipliers.values[:3].tolist() == [0, 0, 0]
    assert 0 < multipliers.values[3] < 5  # That of the leaks moves in smaller steps.


def test_the_papers_multipliers_only_grow():
    _, reports = trained(
        {"agent": "hcsac-paper", "preset": "paper", "learner": BRIEF | {"episodes": 24, "updates": 24}}
    )
    values = [report.diagnostics["multiplier_sop"] for report in reports]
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


@pytest.mark.parametrize("eavesdroppers", [0, 1, 4])
def test_the_papers_policy_faces_other_numbers_of_eavesdroppers(eavesdroppers):
    with open_world(config_of({"vehicles.eavesdroppers": eavesdroppers})) as world:
        metrics = evaluate(
            world.twin("recorded"), untrained("hcsac-paper")(world.scene), episode_range("test", 0, 0, 2)
        )
    assert np.isfinite(metrics["reward"]).all()


@pytest.mark.parametrize("agent", ["hcsac", "ppo", "ddpg", "hcsac-paper"])
def test_saving_changes_nothing_and_skips_nothing(agent):
    learner, _ = training_of(config_of({"agent": agent, "learner": BRIEF, "episode.slots": 2}))
    before = dict(vars(learner))
    learner.state_dict()
    assert all(part is before[name] for name, part in vars(learner).items())
    learner.forgotten = [torch.ones(1)]
    with pytest.raises(TypeError, match="forgotten"):
        learner.state_dict()


@pytest.mark.parametrize(("agent", "updates"), [("hcsac", 2400), ("sac", 3600), ("hcsac-paper", 10_400)])
def test_only_hcsac_takes_fewer_updates_for_capacity(agent, updates):
    assert config_of({"preset": "paper", "agent": agent}).learner.updates == updates
