"""The twin's sums, as users' controllers call them."""

import ast
from dataclasses import replace
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch

import startwin
from agents.classical.fixed import Beams
from tests.twins import Erratic, steps_of

BRIEF = {"episode": {"slots": 4, "warm_up_s": 5}}


@pytest.mark.parametrize(
    "changes",
    [{}, {"surface.mode": "time-switching", "surface.phase_bits": 2}, {"radio.bs_antennas": 4, "surface.gain_db": 30}],
    ids=str,
)
def test_the_estimated_rates_are_the_twins_where_the_estimates_are_true(changes):
    found = []

    class Asking(Erratic):
        def act(self, observation):
            action = super().act(observation)
            action = replace(action, power_w=3 * action.power_w)
            found.append(startwin.estimated_rates(observation, action, self.scene))
            return action

    steps = steps_of(Asking, BRIEF | changes)
    for rates, step in zip(found, steps, strict=True):
        for ours, twins in zip(
            rates, (step.service.rate_bps, step.service.leak_bps, step.service.secrecy_bps), strict=True
        ):
            torch.testing.assert_close(ours, twins, rtol=1e-3, atol=200)


def test_the_beam_action_is_gymnasiums_and_the_rates_have_its_gradient():
    outputs = torch.linspace(-1, 0.8, startwin.beam_action_size(startwin.Settings())).roll(3)[None]

    class Steady(startwin.Controller):
        def act(self, observation):
            return startwin.beam_action(observation, outputs, self.scene)

    step, second, *_ = steps_of(Steady, BRIEF, 1)
    with gymnasium.make("StarTwin-v0", split="test", settings=BRIEF) as env:
        env.reset(seed=0)
        env.step(outputs[0].numpy())
        assert env.step(outputs[0].numpy())[1] == pytest.approx(second.reward.item())
    action = startwin.beam_action(step.truth, outputs.requires_grad_(), step.scene)
    startwin.estimated_rates(step.truth, action, step.scene).rate_bps.sum().backward()
    assert (outputs.grad[0, 2:9].abs() > 1).sum() >= 3


def test_mean_gains_follow_the_papers_law():
    scene = steps_of(Beams, BRIEF | {"preset": "paper"}, 1)[0].scene
    x_m, y_m, _ = scene.bs_xyz_m.tolist()
    gains = startwin.mean_gains([[[x_m, y_m, 80], [x_m + 60, y_m, 80]]], [[[x_m + 60, y_m, 0]]], scene)
    assert gains.direct.item() == pytest.approx(1e-5 * 60**-4.5, rel=1e-4)
    assert gains.feeder[0].tolist() == pytest.approx([1e-3 * 80**-2.1, 1e-3 * 100**-2.1], rel=1e-4)
    assert gains.air[0, :, 0].tolist() == pytest.approx([1e-3 * 100**-2.2, 1e-3 * 80**-2.2], rel=1e-4)
    with pytest.raises(startwin.InputError, match="episodes, places, 3"):
        startwin.mean_gains([x_m, y_m, 80], [[x_m, y_m, 0]], scene)


def test_the_slot_optimiser_is_that_of_refine_and_names_play_as_in_eval(cli):
    class Optimised(Beams):
        def act(self, observation):
            return startwin.optimise_slot(observation, super().act(observation), self.scene, steps=3)

    unpriced = BRIEF | {"optimiser.max_price": 0}
    plain, optimised = (startwin.evaluate(each, 4, settings=BRIEF)["reward"] for each in ("beams", Optimised))
    assert optimised.mean() > plain.mean() + 0.2
    for controller in ("beams", Beams):
        assert np.array_equal(startwin.evaluate(controller, 4, settings=unpriced, refine=3)["reward"], optimised)
    printed = cli("eval", "beams", "--episodes=4", "--set=episode.slots=4", "--set=episode.warm_up_s=5", "--json").json
    assert plain.mean() == pytest.approx(printed["reward"]["mean"], abs=1e-4)
    halved = startwin.evaluate("beams", 4, settings=BRIEF, reward=lambda *given: startwin.paper_reward(*given) / 2)
    assert halved["reward"] == pytest.approx(plain / 2)
    with pytest.raises(startwin.InputError, match="would change nothing"):
        startwin.evaluate("beams", settings={"learner.updates": 3})


def test_dir_lists_the_public_names_and_the_examples_use_no_others():
    assert [name for name in dir(startwin) if not name.startswith("_")] == sorted(startwin.api.__all__)
    ours = {"startwin", "agents", "twin", "bridge", "sumo_networks", "startwin_core"}
    for path in (Path(__file__).parents[2] / "examples").glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Attribute) and ast.unparse(node.value) == "startwin":
                assert node.attr in dir(startwin)
            if isinstance(node, ast.Import | ast.ImportFrom):
                modules = [node.module] if isinstance(node, ast.ImportFrom) else [alias.name for alias in node.names]
                assert all(name == "startwin" or name.partition(".")[0] not in ours for name in modules)
