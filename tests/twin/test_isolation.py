"""Whatever users' code does to what it is given, the result is that of the same code on copies."""

from contextlib import closing
from dataclasses import replace

import gymnasium
import numpy as np
import pytest
import torch

import startwin
from startwin_core.tensors import tensors_in
from tests.conftest import TINY

SHORT = {"episode.slots": 5}


class Steady(startwin.Controller):
    def act(self, seen):
        move_m = (self.scene.bs_xyz_m - seen.uav_xyz_m)[:, :2]
        return startwin.Action(move_m, seen.last_beta + 0, -seen.state.cascaded[:, :2].angle(), seen.queue + 0.1)


def spoil(item):
    for tensor in tensors_in(item):
        tensor.detach().numpy()[...] = 1


def spoil_scene(scene):
    spoil((scene.bs_xyz_m, scene.uav_start_xyz_m, scene.paths(torch.ones(1, 1, 3), torch.ones(1, 8, 3))))
    scene.site.buildings.top_m[:] = 0
    scene.reward = None


class Vandal(Steady):
    def reset(self, episodes):
        episodes.reverse()

    def act(self, seen):
        action = super().act(seen)
        spoil((seen, seen.state))
        spoil_scene(self.scene)
        return action


def spoiling(function):
    def spoiler(given, context):
        answer = function(given, context)
        spoil(given)
        if isinstance(context, startwin.Scene):
            spoil_scene(context)
        return answer

    return spoiler


def spoil_step(step):
    spoil((step, step.scores))
    spoil_scene(step.scene)
    step.cars.xy_m[:] = 0


@pytest.mark.parametrize(
    "own",
    [
        {"controller": Vandal},
        {"on_step": spoil_step},
        {"reward": spoiling(startwin.paper_reward)},
        {"channel_law": spoiling(startwin.paper_law)},
    ],
    ids=lambda own: next(iter(own)),
)
def test_changes_in_place_leave_the_results_alone(own):
    clean, spoiled = (
        startwin.evaluate(**{"controller": Steady} | each, episodes=3, settings=SHORT) for each in ({}, own)
    )
    np.testing.assert_equal(spoiled, clean)


def test_a_commands_controller_works_on_copies_too(cli):
    clean, spoiled = (
        cli("eval", f"{__file__}:{name}", "--episodes=2", "--set=episode.slots=5", "--json").json["reward"]
        for name in ("Steady", "Vandal")
    )
    assert spoiled == clean


def test_an_observation_and_a_reward_work_on_copies_in_gymnasium():
    def played(**own):
        with closing(gymnasium.make_vec("StarTwin-v0", 2, settings=SHORT, **own)) as envs:
            envs.reset(seed=0)
            return [envs.step(np.full((2, 18), 0.3)) for _ in range(5)]

    spoiled = played(observation=spoiling(startwin.flat_state), reward=spoiling(startwin.paper_reward))
    np.testing.assert_equal(spoiled, played())


@pytest.mark.parametrize(
    ("reward", "message"),
    [
        (lambda scores, settings: scores.secrecy_mbps.mean(), "with all the others"),
        (lambda scores, settings: scores.mean(scores.secrecy_mbps).mean(dim=0), "with all the others"),
        (lambda scores, settings: 1.0, "must return a tensor"),
        (lambda scores, settings: scores.mean(scores.secrecy_mbps.log()), "is not finite"),
    ],
)
def test_a_reward_that_would_spoil_the_results_is_refused(reward, message):
    with pytest.raises(startwin.InputError, match=message):
        startwin.evaluate(Steady, 3, settings=SHORT, reward=reward)


def test_a_law_with_shadowing_that_is_no_number_is_refused():
    def law(rays, settings):
        return replace(startwin.paper_law(rays, settings), shadowing_db=torch.nan)

    with pytest.raises(startwin.InputError, match="'law' gave a shadowing_db"):
        startwin.evaluate(Steady, 1, settings=SHORT, channel_law=law)


def test_training_names_a_reward_of_log_zero_and_copes_with_a_root_of_zero(cli, tmp_path):
    (tmp_path / "mine.py").write_text(
        "def logarithm(scores, settings): return scores.mean(scores.secrecy_mbps.log())\n"
        "def root(scores, settings): return scores.mean((scores.rate_bps / 1e6).sqrt())\n"
    )
    options = [*TINY, "--set=episode.slots=5"]
    assert (
        "'logarithm' is not finite"
        in cli("train", "--out=a", "--set=code.reward=mine.py:logarithm", *options, status=2).err
    )
    assert "Kept the policy" in cli("train", "--out=b", "--set=code.reward=mine.py:root", *options).out
