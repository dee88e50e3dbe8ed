import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.io import loadmat

import startwin
from startwin.studies.plan import plan
from startwin.studies.schema import read_study
from tests.conftest import TINY

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def script(monkeypatch, capfd):
    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return capfd.readouterr().out

    return run


def test_the_controller_gives_the_same_from_python_as_in_eval_and_run(cli):
    name = f"{EXAMPLES / 'longest_queue.py'}:LongestQueue"
    result = cli("eval", name, "--preset=paper", "--episodes=3", "--json").json
    assert 0.15 < result["ssr"]["mean"] <= 1 / 6
    metrics = startwin.evaluate(runpy.run_path(str(EXAMPLES / "longest_queue.py"))["LongestQueue"], 3, preset="paper")
    assert metrics["reward"].mean() == pytest.approx(result["reward"]["mean"], abs=1e-3)
    assert cli("run", name, "--preset=paper", "--json").json["reward"]["mean"] == pytest.approx(
        metrics["reward"][0], abs=1e-3
    )


def test_the_study_is_valid():
    path = EXAMPLES / "more_users.toml"
    rows, jobs = plan(read_study(path), path, quick=False)
    assert (len(rows), len(jobs)) == (5 * 3 * 5, 4 * 3)


def test_stable_baselines3_trains(script):
    assert -8 < float(script("train_sb3.py", "120").rpartition(":")[2]) < 2


def test_channels_reach_matlab_and_give_the_logged_rates(cli, script, tmp_path):
    cli("eval", "beams", "--episodes=2", "--log=slots.npz")
    script("export_channels.py", "slots.npz", "slots.mat")
    found = loadmat(tmp_path / "slots.mat")
    snr = np.abs(found["h_total"][..., :6]) ** 2 * 10**12.4
    np.testing.assert_allclose(found["rate_bps"], 1e7 * np.log2(1 + snr / (5 * snr + 6)), rtol=1e-3, atol=5)


def test_own_ideas_work_in_gymnasium(script):
    assert "Observations (4, 8)" in script("own_ideas.py")


def test_own_ideas_train_but_a_run_never_starts_them_by_itself(cli):
    own = [
        f"--set=code.{key}={EXAMPLES}/own_ideas.py:{name}"
        for key, name in (("channel_law", "rainy"), ("reward", "fair"))
    ]
    cli("train", "--out=run", *own, *TINY)
    assert "never starts code" in cli("eval", "run", status=2).err
    rainy, dry = (
        cli("eval", "run", "--episodes=2", "--json", *sets).json
        for sets in (own, ["--set=code.channel_law=", "--set=code.reward="])
    )
    assert rainy["reward"]["mean"] > -0.18
    assert rainy["delay_slots"] != dry["delay_slots"]
