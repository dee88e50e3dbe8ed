import csv
import signal
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest
from distributed import LocalCluster

from startwin.studies.outputs.analysis import AT_REFERENCE, Results, utilities
from startwin.studies.outputs.sheets import Sheet
from startwin.studies.plan import QUICK_SETTINGS, plan
from startwin.studies.runner import run_study
from startwin.studies.schema import Study, read_study, study_path

STUDY = """
schemes = ["hcsac", "beams", "hcsac+refine2"]
seeds = [0, 1]
episodes = 3
[set]
episode.slots = 6
optimiser.calibration_episodes = 3
learner = { episodes = 12, updates = 40, side_by_side = 6, validation_episodes = 3, validations = 2 }
[[sweeps]]
name = "speed"
keys = ["vehicles.min_speed_mps", "vehicles.max_speed_mps"]
values = [6, 22]
"""
BRITTLE = """
import os, startwin
class Raises(startwin.Controller):
    def act(self, seen):
        raise ValueError("my <bug>")
class Dies(startwin.Controller):
    def act(self, seen):
        os._exit(9)
"""


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    (folder / "study.toml").write_text(STUDY)
    assert run_study(str(folder / "study.toml"), folder / "out", jobs=1)
    return folder


def rows_of(folder):
    return list(csv.DictReader((folder / "results.csv").read_text().splitlines()))


def wait_until(condition, process):
    while not condition():
        assert process.poll() is None
        time.sleep(0.01)


def test_a_study_writes_rows_figures_tables_and_a_page(cli, finished):
    out, rows = finished / "out", rows_of(finished / "out")
    assert len(rows) == 3 * 2 * 3
    assert len(list((out / "runs").iterdir())) == 2  # Refining shares its training.
    assert len({row["reward"] for row in rows}) == len(rows)
    assert {"speed-base.pdf", "speed-base.png", "learning-base.pdf"} < {
        path.name for path in (out / "figures").iterdir()
    }
    assert r"hcsac+refine2 & " in (out / "tables/differences-base.tex").read_text()
    alone = cli("eval", "beams", "--seed=1", "--episodes=3", "--set=episode.slots=6", "--json").json
    (row,) = (row for row in rows if (row["scheme"], row["seed"], row["sweep"]) == ("beams", "1", "reference"))
    assert float(row["reward"]) == pytest.approx(alone["reward"]["mean"], rel=1e-5)
    (out / "report.html").unlink()
    cli("report", out)
    assert "across 2 seeds" in (out / "report.html").read_text()


def test_a_killed_study_resumes_to_the_same_results(cli, finished, tmp_path):
    command = [
        sys.executable,
        "-m",
        "startwin",
        "study",
        finished / "study.toml",
        "--out",
        tmp_path / "out",
        "--jobs=2",
    ]
    for moment in ("runs/.*/run.json", "episodes/[!.]*.json"):
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
            wait_until(lambda pattern=moment: any((tmp_path / "out").glob(pattern)), process)
            workers = psutil.Process(process.pid).children(recursive=True)
            process.send_signal(signal.SIGKILL)
        assert all(worker.status() == psutil.STATUS_ZOMBIE for worker in psutil.wait_procs(workers, timeout=3)[1])
    cli("study", finished / "study.toml", "--out=out")
    assert (tmp_path / "out/results.csv").read_bytes() == (finished / "out/results.csv").read_bytes()
    assert "4 are finished already" in cli("study", finished / "study.toml", "--out=out").err


def test_dask_agrees_with_local_processes_though_a_worker_is_killed(finished, tmp_path):
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, local_directory=tmp_path / "dask", **options) as cluster:
        command = [
            "study",
            finished / "study.toml",
            "--out",
            tmp_path / "out",
            "--scheduler",
            cluster.scheduler_address,
        ]
        with subprocess.Popen([sys.executable, "-m", "startwin", *command]) as process:
            wait_until(lambda: len(list(tmp_path.glob("out/runs/*/run.json"))) == 2, process)
            psutil.Process(cluster.workers[0].pid).kill()
            assert process.wait(timeout=200) == 0
    assert (tmp_path / "out/results.csv").read_bytes() == (finished / "out/results.csv").read_bytes()


def test_a_changed_study_reuses_only_what_did_not_change(tmp_path):
    def names(text):
        (tmp_path / "study.toml").write_text(text)
        rows, _ = plan(read_study(tmp_path / "study.toml"), tmp_path / "study.toml", quick=False)
        return {row.run for row in rows} - {None}, {row.result for row in rows}

    runs, results = names(STUDY)
    for change in (("slots = 6", "slots = 7"), ("[set]", 'preset = "paper"\n[set]')):
        assert not any(old & new for old, new in zip((runs, results), names(STUDY.replace(*change)), strict=True))
    assert not runs & names(STUDY.replace("updates = 40", "updates = 41"))[0]
    assert not results & names(STUDY.replace("episodes = 3\n[", "episodes = 4\n["))[1]
    other_runs, other_results = names(STUDY.replace("[6, 22]", "[6, 20]"))
    assert (other_runs, len(other_results - results)) == (runs, 6)
    own = STUDY.replace('"beams"', '"mine.py:Raises"')
    (tmp_path / "mine.py").write_text(BRITTLE)
    before = names(own)[1]
    (tmp_path / "mine.py").write_text(BRITTLE + "# Edited.")
    assert len(names(own)[1] - before) == 6


def test_a_changed_study_drops_its_old_outputs_and_keeps_the_users_files(cli, tmp_path):
    text = STUDY.replace('"hcsac", "beams", "hcsac+refine2"', '"beams"').replace("[0, 1]", "[0]")
    for name in ("speed", "pace"):
        (tmp_path / "s.toml").write_text(text.replace('"speed"', f'"{name}"'))
        cli("study", "s.toml", "--out=out")
        (tmp_path / f"out/figures/after {name}.png").write_text("mine")
    assert {path.stem for path in (tmp_path / "out/figures").iterdir()} == {
        "pace-base",
        "distribution-base",
        "flights-base",
        "after speed",
        "after pace",
    }


def test_failed_jobs_are_reported_and_do_not_stop_the_rest(cli, tmp_path):
    (tmp_path / "mine.py").write_text(BRITTLE)
    (tmp_path / "s.toml").write_text('schemes = ["mine.py:Dies", "mine.py:Raises", "beams"]\nseeds = [0]\nepisodes = 2')
    assert cli("study", "s.toml", "--out=out", "--quick", status=1).err.count("Failed") == 2
    assert [row["scheme"] for row in rows_of(tmp_path / "out")] == ["beams"]
    page = (tmp_path / "out/report.html").read_text()
    assert "my &lt;bug&gt;" in page
    assert "Smoke run" in page


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (('"beams"', '"beam"'), "no scheme"),
        (("seeds", "seed"), "did you mean 'seeds'"),
        (("[0, 1]", "[1, 1]"), "named twice"),
        (("[6, 22]", "[6, 220]"), "sweep 'speed'"),
        (('"vehicles.min_speed_mps"', '"learner.width"'), "[[variations]]"),
        (('"vehicles.min_speed_mps"', '"channel.wall_db"'), "sweep 'speed': channel.wall_db would change nothing"),
        (('"vehicles.min_speed_mps"', '"optimiser.steps"'), "needs the controller lyapunov"),
        (("[set]", "[set]\nchannel.wall_db = 3"), "needs channel.wall_loss"),
        (("[set]", 'preset = "3gpp"\n[set]\nradio.carrier_ghz = 300'), "0.5 to 100"),
    ],
)
def test_a_faulty_study_is_refused_before_anything_runs(cli, tmp_path, change, message):
    (tmp_path / "s.toml").write_text(STUDY.replace(*change))
    assert message in cli("study", "s.toml", "--out=out", status=2).err
    assert not (tmp_path / "out").exists()


def test_the_papers_study_has_one_budget_and_quick_keeps_every_point():
    study, path = read_study(study_path("paper")), study_path("paper")
    (rows, jobs), (quick_rows, _) = plan(study, path, quick=False), plan(study, path, quick=True)
    assert {job.config.learner.episodes for job in jobs} == {420}
    assert {job.config.learner.updates for job in jobs if job.controller == "hcsac-paper"} == {10_400}
    assert [(row.scheme, row.sweep, row.value) for row in rows] == [
        (row.scheme, row.sweep, row.value) for row in quick_rows
    ]
    assert not {row.result for row in rows} & {row.result for row in quick_rows}


@pytest.mark.slow
def test_the_realism_study_shows_gains_over_a_single_element(cli, tmp_path):
    text = study_path("realism").read_text().replace("[1, 2, 4, 8]", "[2]")
    text = text.replace(", 64, 256, 1024, 4096]", "]").replace(", 0.192, 0.768, 3.072, 12.288", "")
    text = text.replace(', "lyapunov-no-surface", "zero-forcing"', "").replace(', "hcsac-untrained"', "")
    (tmp_path / "s.toml").write_text(text.replace("[set]", "[set]\nepisode.slots = 2\nsurface.elements = 9"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(QUICK_SETTINGS, "learner", {"episodes": 2, "updates": 2, "validation_episodes": 2})
        cli("study", "s.toml", "--quick", "--out=out", "--jobs=1")
    rows = [row for row in rows_of(tmp_path / "out") if (row["scheme"], row["variation"]) == ("lyapunov", "base")]
    rewards = {row["value"]: float(row["reward"]) for row in rows if row["sweep"] == "elements"}
    light, heavy = (float(row["energy_j"]) for row in rows if row["sweep"] == "elements")
    assert heavy > light + 1
    swept = {row["variation"] for row in rows_of(tmp_path / "out") if row["sweep"] == "antennas"}
    assert swept == {"base", "coupled 2-bit and unknown eavesdroppers"}
    table = (tmp_path / "out/tables/gain-ideal.tex").read_text().splitlines()
    (line,) = (line for line in table if line.startswith("lyapunov, elements 16"))
    assert line.split(" & ")[4].startswith(f"{rewards['16'] - rewards['1']:z.2f} ")
    assert (tmp_path / "out/figures/gain.png").is_file()


def test_the_utility_reproduces_the_papers_table_6():
    published = read_study(study_path("paper")).tables[1].published
    values = {
        scheme: dict(zip(("secrecy_mbps", "delay_slots", "sop", "ssr"), np.array(row[:4]), strict=True))
        for scheme, row in published.items()
    }
    assert utilities(values) == pytest.approx({scheme: row[4] for scheme, row in published.items()}, abs=0.011)


def test_intervals_are_across_seeds_and_differences_are_paired():
    base = {seed: np.array([0.0, 10]) + 5 * seed for seed in range(3)}
    episodes = {
        (name, AT_REFERENCE): {seed: {"reward": values + shift} for seed, values in base.items()}
        for name, shift in (("a", 0), ("b", 1))
    }
    results = Results(Study(schemes=("a", "b")), episodes, {}, {})
    assert vars(results.mean("a", "reward")) == pytest.approx({"mean": 10, "ci95": 4.3027 * 5 / 3**0.5}, rel=1e-4)
    assert vars(results.mean("b", "reward", less=("a", AT_REFERENCE))) == {"mean": 1, "ci95": 0}


def test_latex_keeps_text_as_text():
    assert (
        r"a\_b \& \textbackslash{}input\{x\} & 1 $\pm$ 2 \\"
        in Sheet("", "", ["", ""], [["a_b & \\input{x}", "1 ± 2"]]).as_latex()
    )
