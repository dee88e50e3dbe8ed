"""Studies and reports say what was computed, by which code, and lose nothing when they are run again."""

import csv
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file

from startwin.studies.jobs import do_job
from startwin.studies.plan import plan
from startwin.studies.runner import run_study
from startwin.studies.schema import read_study
from startwin.users_code.sources import fingerprint
from startwin_core.errors import StartwinError

STUDY = """
schemes = ["hcsac", "beams"]
about = "Trained on 5000 episodes."
seeds = [0]
episodes = 2
[set]
episode.slots = 2
learner = { episodes = 4, updates = 2, side_by_side = 2, validation_episodes = 2, validations = 1 }
[[figures]]
name = "learning"
kind = "learning"
"""
CONTROLLER = """
import startwin
from speeds import SPEED
class East(startwin.Controller):
    def act(self, seen):
        return startwin.Action([[SPEED, 0]] * len(seen.queue), seen.last_beta, None, seen.last_power_w)
"""


class Stop(BaseException):
    pass


def in_this_process(jobs, store, count):
    """As on a Dask worker, which lives on from one study to the next."""
    for job in jobs:
        do_job(job, store)
        yield job, None


@pytest.fixture(scope="module", autouse=True)
def _no_workers():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("startwin.studies.runner.on_processes", in_this_process)
        yield
    torch.set_flush_denormal(False)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    (folder / "s.toml").write_text(STUDY)
    assert run_study(str(folder / "s.toml"), folder / "out")
    return folder


@pytest.fixture
def out(finished, tmp_path):
    return shutil.copytree(finished, tmp_path, dirs_exist_ok=True) / "out"


def outputs(out):
    return {path: path.read_bytes() for pattern in ("*.csv", "*.html", "[tf]*/*") for path in out.glob(pattern)}


def column(out, name):
    return [row[name] for row in csv.DictReader((out / "results.csv").read_text().splitlines())]


def test_the_codes_hash_follows_imports_into_any_package_and_folder(tmp_path):
    for name, text in {
        "top/__init__.py": "def later():\n    from middle import deep",
        "middle/__init__.py": "import numpy\nimport core.errors",
        "core/__init__.py": "",
        "core/new/errors.py": "",
        "unrelated/__init__.py": "",
        "numpy/__init__.py": "",
        "startwin-1.dist-info/top_level.txt": "top\nmiddle\ncore\nunrelated",
    }.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    shutil.copy(sys.modules["startwin_core.code_digest"].__file__, tmp_path / "core/digest.py")

    def after_editing(name):
        with (tmp_path / name).open("a") as file:
            file.write("\n# Edited.")
        script = "from core.digest import code_digest; print(code_digest('top.plan'))"
        return subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path)

    first = after_editing("unrelated/__init__.py")
    assert first == after_editing("numpy/__init__.py") == after_editing("unrelated/__init__.py")
    assert first != after_editing("core/new/errors.py")


def test_edited_code_is_run_again_and_the_earlier_numbers_are_kept(cli, out, monkeypatch):
    before, index = outputs(out), (out / "study.json").read_bytes()
    monkeypatch.setattr("startwin.studies.plan.code_digest", lambda module: "edited")
    with pytest.raises(StartwinError, match="other startwin code"):
        run_study("s.toml", out)
    assert (outputs(out), (out / "study.json").read_bytes()) == (before, index)
    monkeypatch.setattr("startwin.studies.jobs.code_digest", lambda module: "edited")
    assert "0 are finished already" in cli("study", "s.toml", "--out=out").err
    assert (out / "earlier/1/study.json").read_bytes() == index
    assert sorted(outputs(out / "earlier/1").values()) == sorted(before.values())
    assert len(list(out.glob("episodes/*"))) == 4


def test_a_users_controller_is_run_again_when_what_it_imports_or_reads_changes(cli, tmp_path):
    (tmp_path / "s.toml").write_text('schemes = ["mine.py:East"]\nseeds = [0]\nepisodes = 2\nset.episode.slots = 2')
    (tmp_path / "mine.py").write_text(CONTROLLER)

    def study():
        reused = "1 are finished already" in cli("study", "s.toml", "--out=out").err
        return reused, *column(tmp_path / "out", "energy_j")

    (tmp_path / "speeds.py").write_text("SPEED = 5.0")
    (_, slow), again = study(), study()
    assert again == (True, slow)
    (tmp_path / "speeds.py").write_text("SPEED = 15.0")
    _, fast = study()
    assert fast != slow
    (tmp_path / "speeds.py").write_text("from safetensors.torch import load_file\nSPEED = load_file('w')['v'].item()")
    for speed, energy in ((5.0, slow), (15.0, fast)):
        save_file({"v": torch.tensor(speed)}, tmp_path / "w")
        assert study() == (False, energy)


@pytest.mark.parametrize(
    ("source", "reused"),
    [
        ("import math, torch, startwin\nfrom numpy import pi\nstartwin.paper_law", True),
        ("if __name__ == '__main__':\n    open('log')", True),
        ("open('weights')", False),
        ("import h5py", False),
        ("def later():\n    import subprocess", False),
        ("import torch\ntorch.jit.load('weights')", False),
        ("from numpy import fromfile as weights", False),
        ("from scipy.io import *", False),
        ("from startwin.playing.controllers import NamedController", False),
        ("from pathlib import Path\nPath('flag').exists()", False),
    ],
)
@pytest.mark.parametrize("setting", ["reward", "channel_law"])
def test_trainings_and_results_are_reused_only_of_code_that_reads_no_file(tmp_path, setting, source, reused):
    (tmp_path / "mine.py").write_text(source)
    (path := tmp_path / "s.toml").write_text(STUDY.replace("[set]", f'[set]\ncode.{setting} = "mine.py:own"'))
    first, second = (plan(read_study(path), path, quick=False)[0][0] for _ in range(2))
    assert (first.run == second.run, first.result == second.result) == (reused, reused)


def test_every_file_of_a_users_package_counts(tmp_path):
    (tmp_path / "mine.py").write_text("from parts import first")
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts/first.py").write_text("from . import second")
    prints = []
    for text in ("A = 1", "A = 2", "open('weights')"):
        (tmp_path / "parts/second.py").write_text(text)
        prints.append(fingerprint(f"{tmp_path / 'mine.py'}:own"))
    assert (len(set(prints)), prints[-1]) == (3, None)


def test_a_studys_damaged_parts_are_named_and_made_again(cli, out):
    before, (result, _), (policy,) = outputs(out), out.glob("episodes/*"), out.glob("runs/*/policy.safetensors")
    sound = policy.read_bytes()
    for path in (result, policy):
        path.write_bytes(path.read_bytes()[:50])
    assert f"{result.name} is damaged" in cli("report", "out", status=2).err
    assert outputs(out) == before
    (out / "study.json").write_text("{")
    assert cli("study", "s.toml", "--out=out").err.count("is damaged") == 3
    assert (outputs(out).keys(), policy.read_bytes()) == (before.keys(), sound)
    assert (out / "results.csv").read_bytes() == before[out / "results.csv"]


def test_outputs_stay_until_their_successors_are_written(cli, out, monkeypatch):
    def stop(*_):
        raise Stop

    before = outputs(out)
    Path("s.toml").write_text(STUDY.replace('name = "learning"', 'name = "curves"'))
    monkeypatch.setattr("startwin.studies.outputs.files.save_study_figure", stop)
    with pytest.raises(Stop):
        cli("study", "s.toml", "--out=out")
    assert outputs(out) == before


def test_results_of_format_1_that_lack_a_metric_are_reported_without_it(cli, out):
    rewards = column(out, "reward")
    for path in (out / "study.json", *out.glob("episodes/*")):
        record = json.loads(path.read_text()) | {"format": 1}
        del record["checksum"]
        record.get("metrics", {}).pop("ssr", None)
        path.write_text(json.dumps(record))
    cli("report", "out")
    assert (column(out, "ssr"), column(out, "reward")) == (["", ""], rewards)
    assert " & - & " in (out / "tables/means-base.tex").read_text()


def test_a_smoke_run_states_its_own_budget(cli, out, monkeypatch):
    assert "Trained on 5000 episodes" in (out / "report.html").read_text()
    monkeypatch.setattr("startwin.studies.plan.QUICK_SETTINGS", {"learner": {"episodes": 2}})
    cli("study", "s.toml", "--out=smoke", "--quick")
    page = Path("smoke/report.html").read_text()
    assert "trained on 2 episodes" in page
    assert "5000 episodes" not in page


@pytest.mark.parametrize(("key", "value"), [("site", '"intersection"'), ("seed", "1")])
def test_a_sweep_cannot_change_what_a_row_has_a_column_for(cli, key, value):
    Path("s.toml").write_text(f'{STUDY}[[sweeps]]\nname = "x"\nkeys = ["{key}"]\nvalues = [{value}]')
    assert f"the study's '{key}s'" in cli("study", "s.toml", "--out=out", status=2).err


def test_a_report_under_other_settings_lists_them_on_a_page_of_its_own(cli, tiny_run, tmp_path):
    (own := shutil.copytree(tiny_run, tmp_path / "run") / "report.html").write_text("the run's own")
    printed = cli("report", "run", "--episodes=2", "--set=radio.power_dbm=0", "--set=episode.slots=2").out
    page = Path(printed.strip()).read_text(encoding="utf-8")
    assert own.read_text() == "the run's own"
    assert "radio.power_dbm = 0.0" in page
    assert "radio.power_dbm</dt><dd>0.0<" in page
