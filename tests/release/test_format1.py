"""What the first release stored, in `format1/`, opens whole and gives the same results."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.release.scenarios import EPISODES, OPTIONS, SMALL
from tests.twins import FIRST_URBAN

STORED = Path(__file__).with_name("format1")
EXPECTED = json.loads((STORED / "expected.json").read_text())
PROBE = f"{Path(__file__).with_name('scenarios.py')}:Probe"


def sets_of(settings):
    return [f"--set={key}={json.dumps(value)}" for key, value in settings.items()]


def result_of(cli, *arguments):
    return cli("eval", *arguments, f"--episodes={EPISODES}", "--traffic=recorded", "--json").json


def assert_same(result, expected, tolerance=1e-3):
    assert {name: result[name]["mean"] for name in expected} == pytest.approx(expected, rel=tolerance, abs=1e-4)


def flat(tree, prefix=""):
    for key, value in tree.items():
        yield from flat(value, f"{prefix}{key}.") if isinstance(value, dict) else [(f"{prefix}{key}", value)]


@pytest.mark.parametrize("name", OPTIONS)
def test_each_preset_and_option_gives_its_reference_log(cli, name):
    sets = sets_of(SMALL | FIRST_URBAN | OPTIONS[name])
    assert_same(result_of(cli, PROBE, *sets, "--log=log.npz"), EXPECTED["logs"][name])
    stored, log = np.load(STORED / f"logs/{name}.npz"), np.load("log.npz")
    for array in set(stored) - {"format", "config_json"}:
        found, expected = log[array], stored[array]
        floor = 20 if array.endswith("_bps") else 1e-4 * np.abs(expected).max()
        assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
        np.testing.assert_allclose(found + 0, expected + 0, rtol=2e-3, atol=floor, err_msg=array)


@pytest.mark.parametrize("name", EXPECTED["sites"])
def test_a_stored_site_gives_the_same_results(cli, name):
    options = [f"--site={STORED / name}", "--set=episode.slots=4", *sets_of(FIRST_URBAN)]
    assert_same(result_of(cli, "beams", *options), EXPECTED["sites"][name])


@pytest.mark.parametrize("name", EXPECTED["runs"])
def test_a_stored_run_keeps_its_settings_and_results(cli, name):
    assert_same(result_of(cli, STORED / "runs" / name, "--log=log.npz"), EXPECTED["runs"][name], 5e-3)
    stored = dict(flat(json.loads((STORED / "runs" / name / "run.json").read_text())["config"]))
    used = dict(flat(json.loads(str(np.load("log.npz")["config_json"]))))
    assert {key for key, value in stored.items() if used[key] != value} <= {"site"}


def test_a_stored_run_gets_a_report(cli):
    shutil.copytree(STORED / "runs/hcsac", "run")
    cli("report", "run", "--episodes=2")
    assert "trained for 12 recorded episodes" in Path("run/report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("agent", EXPECTED["resumed"])
def test_a_stored_checkpoint_resumes_to_the_same_end(cli, agent):
    shutil.copytree(STORED / f"runs/unfinished-{agent}", "run")
    cli("train", "--out=run", "--resume")
    found, expected = json.loads(Path("run/run.json").read_text())["history"][-1], EXPECTED["resumed"][agent]
    assert (found["episodes"], found["updates"]) == (expected["episodes"], expected["updates"])
    assert found["learner"] == pytest.approx(expected["learner"], rel=0.02, abs=1e-3)
    assert found["validation"]["reward"] == pytest.approx(expected["validation"]["reward"], abs=0.01)


def test_a_stored_study_writes_the_same_outputs(cli):
    shutil.copytree(STORED / "study", "study")
    cli("report", "study")
    stored, written = (
        list(csv.DictReader((folder / "results.csv").read_text().splitlines()))
        for folder in (STORED / "study", Path("study"))
    )
    assert [{key: row[key] for key in stored[0]} for row in written] == stored
    assert Path("study/figures/power-base.png").is_file()


def test_a_stored_policy_that_is_half_blank_is_named(cli):
    policy = shutil.copytree(STORED / "runs/sac", Path("run")) / "policy.safetensors"
    data = policy.read_bytes()
    policy.write_bytes(data[: len(data) // 2].ljust(len(data), b"\0"))
    assert "policy.safetensors is damaged" in cli("eval", "run", status=2).err
