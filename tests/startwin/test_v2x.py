"""Every way in, under the preset v2x."""

import re

import gymnasium
import numpy as np
import pytest
from PIL import Image

from agents.classical.linear import ZeroForcing
from agents.classical.planners import FlyingBeams
from agents.optimiser.alternating import Alternating
from agents.optimiser.refined import Refined
from agents.policy import PolicyController
from agents.settings import OptimiserSettings
from bridge.episodes import episode_range
from startwin.runs.folder import Run
from startwin.studies.schema import study_path
from tests.twins import means_of, twin_of
from twin.control.controller import evaluate

SMALL = {
    "episode.slots": 3,
    "episode.frames": 6,
    "surface.elements": 4,
    "radio.bs_antennas": 4,
    "service.deadline_s": 0.004,
}
SETS = ["--preset=v2x", *(f"--set={key}={value}" for key, value in SMALL.items())]


def learner(**settings):
    return [
        f"--set=learner.{key}={value}"
        for key, value in ({"validations": 1, "validation_episodes": 3} | settings).items()
    ]


def test_a_run_is_trained_watched_and_reported_in_milliseconds(cli, tmp_path):
    (tmp_path / "quick.toml").write_text("optimiser = { calibration_episodes = 1, steps = 1 }")
    trained = cli("train", "--out=run", "--config=quick.toml", *SETS, *learner(episodes=4, updates=2)).out
    assert "limit 0.01" in trained
    table = cli("run", "run", "--record=flight.gif", "--traffic=recorded").out
    assert ("Packet delay, 99% (ms)" in table, "(slots)" in table) == (True, False)
    assert Image.open(tmp_path / "flight.gif").n_frames == 3
    assert cli("run", "run", "--json").json["delay_ms"] == cli("eval", "run", "--json", "--episodes=1").json["delay_ms"]
    cli("report", "run", "--episodes=2")
    page = (tmp_path / "run/report.html").read_text(encoding="utf-8")
    assert all(text in page for text in ("Delay (ms)", "Leaked (share)", "3 of 3"))


def test_hcsac_learns_wider_margins_under_the_leak_limit(cli, tmp_path):
    def leaked(name, *more):
        budget = learner(episodes=64, updates=40, side_by_side=8, batch_size=32, width=16, traffic_episodes=8)
        cli("train", f"--out={name}", *SETS, "--set=limits.leaked_share=0.002", *budget, *more)
        run, margins = Run.open(tmp_path / name), []
        with twin_of(SMALL | {"preset": "v2x"}) as twin:
            controller = PolicyController(twin.scene, run.load_policy())
            metrics = evaluate(
                twin,
                controller,
                episode_range("test", 0, 0, 32),
                lambda step: margins.append(step.action.margins_db[:, 1]),
            )
        return np.nanmean(metrics["leaked_share"]), np.mean(margins)

    (bound, wide), (free, narrow) = leaked("bound"), leaked("free", "--agent=hcsac-unconstrained")
    assert bound < free
    assert wide > narrow + 1


def test_zero_forcing_is_tuned_to_the_leak_limit():
    with twin_of(SMALL | {"preset": "v2x"}) as twin:
        controller, episodes = ZeroForcing(twin.scene), episode_range("test", 0, 0, 16)
        before = np.nanmean(evaluate(twin, controller, episodes)["leaked_share"])
        controller.tune(twin, episodes)
        assert np.nanmean(evaluate(twin, controller, episodes)["leaked_share"]) < 0.01 < before


@pytest.mark.parametrize("agent", ["sac", "ppo", "hcsac-paper", "hcsac-flat"])
def test_the_other_learners_train_in_frames(cli, agent):
    budget = learner(episodes=2, updates=2, batch_size=4, warm_up_slots=0)
    cli("train", "--out=run", f"--agent={agent}", *SETS, *budget)
    assert cli("eval", "run", "--episodes=1", "--traffic=recorded", "--json").json["energy_j"]["mean"] > 0


@pytest.mark.parametrize("kind", [Refined, Alternating])
def test_the_optimisers_gain_in_frames(kind):
    plain, optimised = (
        means_of(each, SMALL | {"preset": "v2x"}, 16)["secure_delivery"]
        for each in (FlyingBeams, lambda scene: kind(FlyingBeams(scene), 3, OptimiserSettings(starts=1)))
    )
    assert optimised > plain + 0.03


def test_a_gymnasium_step_is_a_frame_and_its_action_ends_in_the_margins():
    def play(margin):
        envs = gymnasium.make_vec("startwin:StarTwin-v0", 16, preset="v2x", settings=SMALL)
        envs.reset(seed=0)
        action = np.tile(np.concatenate([np.zeros(18 + 9 + 6), np.full(6, margin)]), (16, 1))
        steps = [envs.step(action) for _ in range(18)]
        assert [ended.all() for _, _, ended, _, _ in steps] == [False] * 17 + [True]
        return sum(info["costs"]["leaked_share"].sum() for *_, info in steps)

    assert play(-1) > 3 * play(1)


@pytest.mark.slow
def test_the_latency_study_sweeps_speed_csi_delay_and_deadline(cli, tmp_path):
    text = study_path("latency").read_text().replace('"hcsac", "zero-forcing", "hcsac-untrained"', '"beams"')
    text = re.sub(r"values = \[.*, (.*)\]", r"values = [\1]", text)
    (tmp_path / "s.toml").write_text(text + "\n[set]\nepisode.slots = 1\nsurface.elements = 4")
    cli("study", "s.toml", "--quick", "--out=out", "--jobs=1")
    assert len(list((tmp_path / "out/figures").glob("*.png"))) == 3 + 2
    assert "Packet delay, 99\\% (ms)" in (tmp_path / "out/tables/means.tex").read_text()
