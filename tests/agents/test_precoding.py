"""The controllers, behind several antennas."""

from dataclasses import replace

import gymnasium
import numpy as np
import pytest
import torch

from agents.classical.linear import Constants, MatchedFilter, ZeroForcing
from agents.classical.planners import FlyingBeams
from agents.optimiser.alternating import Alternating
from agents.optimiser.refined import Refined
from agents.schemes import make_learner
from agents.settings import OptimiserSettings
from agents.training.learner import Setup
from agents.training.loop import Training
from bridge.episodes import episode_range
from startwin.runs.folder import Run
from startwin_core.tensors import squared_magnitude
from tests.conftest import TINY
from tests.twins import config_of, means_of, steps_of, twin_of
from twin.control.controller import evaluate
from twin.radio.budget import LinkBudget
from twin.radio.matrix import Rows

ARRAY = {"radio.bs_antennas": 8, "episode.slots": 6}
SETS = [f"--set={key}={value}" for key, value in ARRAY.items()]
OPTIMISER = OptimiserSettings(starts=2)


def with_constants(kind, constants):
    def make(scene):
        controller = kind(scene)
        controller.constants = constants
        return controller

    return make


def rows_and_columns(kind, constants):
    step = steps_of(with_constants(kind, constants), ARRAY)[-1]
    rows = Rows(step.truth.state, step.action.beta, step.action.phases, step.scene.settings).of_design(None)
    return torch.cat(rows, dim=1), step.action.precoder, step


def test_mrt_points_each_beam_at_its_user():
    rows, columns, step = rows_and_columns(MatchedFilter, Constants(served=6))
    waiting = (step.truth.queue > 0).unsqueeze(-1)
    amplitudes = waiting / waiting.sum(dim=1, keepdim=True).sqrt()
    assert torch.allclose(columns.mH, amplitudes * rows[:, :6] / rows[:, :6].norm(dim=-1, keepdim=True), atol=1e-4)


def test_zero_forcing_serves_the_most_urgent_users_with_nulls_on_the_others_and_on_the_eavesdroppers():
    rows, columns, step = rows_and_columns(ZeroForcing, Constants(served=3, user_load=1e6, eavesdropper_load=1e6))
    served, urgency = step.action.power_w > 0, step.truth.queue_by_age @ torch.tensor([1.0, 2, 3])
    assert served.sum(dim=1).tolist() == [3] * 4
    assert (urgency.where(served, torch.inf).amin(dim=1) >= urgency.where(~served, 0).amax(dim=1) - 1e-4).all()
    powers = squared_magnitude(rows @ columns) * torch.nn.functional.pad(served, (0, 2), value=True)[..., None]
    own = powers.diagonal(dim1=1, dim2=2)
    assert ((powers.sum(dim=1) - own) / own)[served].max() < 0.01


def test_tuning_improves_zero_forcing_and_finds_the_noise_for_unknown_eavesdroppers():
    with twin_of(ARRAY | {"radio.eavesdropper_knowledge": "none", "radio.power_dbm": 50}) as twin:
        controller = with_constants(ZeroForcing, Constants(served=1, user_load=1e6))(twin.scene)
        tests = episode_range("test", 0, 0, 32)
        before = evaluate(twin, controller, tests)["secure_delivery"].mean()
        controller.tune(twin, episode_range("validation", 0, 0, 32))
        assert evaluate(twin, controller, tests)["secure_delivery"].mean() > before + 0.05
        refined = Refined(FlyingBeams(twin.scene), 1, OPTIMISER)
        refined.tune(twin, episode_range("validation", 0, 0, 32))
    assert refined.needs_tuning
    assert min(controller.constants.noise_share, refined.guards.noise_share) > 0


@pytest.mark.parametrize("antennas", [1, 8])
@pytest.mark.parametrize("kind", [Refined, Alternating])
def test_an_optimisers_steps_gain_on_its_starts(kind, antennas):
    changes = {"preset": "paper", "radio.bs_antennas": antennas, "episode.slots": 3}
    one, more = (
        means_of(lambda scene, steps=steps: kind(FlyingBeams(scene), steps, OPTIMISER), changes, 8) for steps in (1, 25)
    )
    assert more["reward"] > one["reward"] + 0.1


def test_refining_keeps_a_controllers_own_precoder_where_it_is_better():
    class Given(Refined):
        def act(self, observation):
            action, settings = super().act(observation), self.settings
            precoder = Rows(observation.state, action.beta, action.phases, settings).precode(action.streams)
            return replace(action, precoder=precoder.matrix[..., :6])

    def good(scene):
        return Given(FlyingBeams(scene), 30, OPTIMISER)

    changes = ARRAY | {"episode.slots": 2}
    own, refined = (steps_of(each, changes, 8)[1] for each in (good, lambda scene: Refined(good(scene), 1, OPTIMISER)))
    assert (refined.reward >= own.reward - 1e-3).all()
    assert any(
        torch.allclose(*pair, atol=1e-5)
        for pair in zip(own.action.precoder, refined.action.precoder[..., :6], strict=True)
    )


def test_a_planner_knows_that_a_null_on_the_surfaces_bearing_costs_its_beam():
    scene = steps_of(FlyingBeams, ARRAY | {"radio.bs_antennas": 16}, 1)[0].scene
    surface = scene.bs_xyz_m + torch.tensor([150.0, 0, 10])
    cars = scene.bs_xyz_m + torch.tensor([[[200.0, 0, -8], [100, 0, -8]], [[200, 0, -8], [3, 0, -8]]])
    paths = scene.paths(surface.expand(2, 1, 3), cars)
    budget = LinkBudget.of(paths, scene.settings)
    kept = budget.with_nulls(paths, torch.tensor([[False, True]] * 2), scene.settings).beam_snr / budget.beam_snr
    assert kept[:, 0, 0].tolist() == pytest.approx([0.25, 1], abs=0.02)


@pytest.mark.parametrize(
    ("agent", "changes"),
    [
        *((agent, {}) for agent in ("hcsac", "hcsac-flat", "sac", "ddpg", "ppo", "hcsac-paper")),
        ("hcsac", {"preset": "paper", "radio.access": "noma", "radio.power_control": True}),
        ("hcsac", {"surface": {"mode": "time-switching", "gain_db": 40}, "radio.eavesdropper_knowledge": "position"}),
    ],
)
def test_training_changes_the_loads_and_the_noise(agent, changes):
    brief = {"episodes": 4, "updates": 4, "side_by_side": 4, "batch_size": 16, "warm_up_slots": 0, "validations": 1}
    config = config_of(ARRAY | changes | {"agent": agent, "learner": brief | {"validation_episodes": 1}})
    with twin_of(ARRAY | changes) as twin:
        learner = make_learner(agent, Setup(config.learner, [twin.settings], 0, twin.scene.device))
        seen = learner.policy.perceive(twin.reset(episode_range("test", 0, 0, 4)), twin.scene, [])
        before = learner.policy.act(seen, twin.settings)
        heads = {name: each.clone() for name, each in learner.policy.named_parameters() if "array" in name}
        list(Training(learner, [twin], [twin], 0))
    after, trained = learner.policy.act(seen, twin.settings), dict(learner.policy.named_parameters())
    assert heads or agent == "hcsac-paper"
    assert not any(torch.equal(each, trained[name]) for name, each in heads.items())
    assert not torch.equal(before.loads, after.loads)
    assert not torch.equal(before.noise_w, after.noise_w)


def test_one_policy_serves_any_number_of_antennas(cli, tiny_run):
    def delivery(run, antennas):
        sets = ["--set=episode.slots=6", f"--set=radio.bs_antennas={antennas}"]
        return cli("eval", run, "--episodes=12", "--traffic=recorded", "--json", *sets).json["secure_delivery"]["mean"]

    cli("train", "--out=run", *SETS, *TINY)
    for run in ("run", tiny_run):
        assert delivery(run, 1) + 0.05 < delivery(run, 4) < delivery(run, 64) - 0.05


def test_a_training_over_numbers_of_antennas_resumes_exactly(cli, tmp_path, monkeypatch):
    command = ["train", "--vary=radio.bs_antennas=1:4", "--set=episode.slots=3", *TINY, "--set=learner.episodes=24"]
    cli(*command, "--out=whole")
    with monkeypatch.context() as patch:
        play = Training._play

        def interrupted(self, twin, learning=True):
            if self.episodes >= 18:
                raise KeyboardInterrupt
            return play(self, twin, learning)

        patch.setattr(Training, "_play", interrupted)
        cli(*command, "--out=broken", status=130)
    cli(*command, "--out=broken", "--resume")
    whole, broken = (Run.open(tmp_path / name).load_policy().state_dict() for name in ("whole", "broken"))
    assert any("array" in name for name in whole)
    assert all(torch.equal(whole[name], broken[name]) for name in whole)


@pytest.mark.parametrize(("action", "size"), [("beams", 18), ("raw", 137)])
def test_gymnasiums_actions_end_in_the_loads_and_the_noise(action, size):
    def rewards(loads, noise):
        envs = gymnasium.make_vec("startwin:StarTwin-v0", 8, action=action, settings=ARRAY)
        envs.reset(seed=0)
        outputs = np.concatenate([np.zeros(size), np.full(8, loads), [noise]])
        assert envs.single_action_space.shape == outputs.shape
        return sum(envs.step(np.tile(outputs, (8, 1)))[1].sum() for _ in range(6))

    assert rewards(0, -1) > max(rewards(-1, -1), rewards(0, 1))


@pytest.mark.parametrize("name", ["mrt", "zero-forcing", "alternating"])
def test_each_new_controller_plays_by_name(cli, name):
    quick = ["--set=optimiser.calibration_episodes=3", *["--set=optimiser.steps=3"] * (name == "alternating")]
    found = cli("eval", name, *SETS, *quick, "--episodes=2", "--json").json
    assert 0 < found["secure_delivery"]["mean"] <= 1
