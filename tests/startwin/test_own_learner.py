"""A user's learner in train, eval, run, report and studies."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import startwin
from startwin.runs.folder import Run
from startwin.studies.outputs.analysis import Results
from startwin.studies.outputs.panels import panels_of
from startwin.studies.plan import plan
from startwin.studies.schema import Study, read_study
from startwin.studies.store import Store
from startwin_core.errors import InputError

EXAMPLES = Path(__file__).parents[2] / "examples"
BRIEF = {
    "episodes": 24,
    "updates": 12,
    "side_by_side": 6,
    "validation_episodes": 3,
    "validations": 2,
    "traffic_episodes": 3,
}
SETS = [
    "--set=optimiser.max_price=0",
    "--set=episode.slots=4",
    "--set=episode.warm_up_s=5",
    *(f"--set=learner.{key}={to}" for key, to in BRIEF.items()),
]
MINE = """
import numpy as np, startwin
class Counter(startwin.Learner):
    '''It flies east at a speed that grows with the steps that it has played, and would never stop learning.'''
    def __init__(self, envs, seed):
        super().__init__(envs, seed)
        self.steps = np.zeros(1)
    def learn(self, steps, updates):
        seen, _ = self.envs.reset(seed=99)
        while True:
            try:
                seen, _, ended, _, _ = self.envs.step(self.act(seen))
            except Exception:
                pass
            self.steps += len(seen)
            if ended.any():
                seen, _ = self.envs.reset()
    def act(self, observations):
        actions = np.zeros((len(observations), *self.envs.single_action_space.shape))
        actions[:, 0] = self.steps / 192
        return actions
    def state_dict(self):
        return {"steps": self.steps}
    def load_state_dict(self, state):
        self.steps = state["steps"].numpy()
class Forgetful(Counter):
    def learn(self, steps, updates):
        seen, _ = self.envs.reset()
        self.envs.step(self.act(seen))
        self.steps += 50
    def load_state_dict(self, state):
        pass
class Bare(Counter):
    state_dict = startwin.Learner.state_dict
class Idle(Counter):
    def learn(self, steps, updates):
        pass
"""


def test_it_gets_our_budget_episodes_and_validations_and_plays_as_it_was_kept(cli, tmp_path, monkeypatch):
    Path("mine.py").write_text(MINE)
    cli("train", "--agent=mine.py:Counter", "--out=run", *SETS, "--set=reward.delivery=0.001")
    cli("train", "--agent=sac", "--out=ours", *SETS)
    run, ours = Run.open(Path("run")), Run.open(Path("ours"))
    for key in ("episodes", "best"):
        assert [key in row and row["episodes"] for row in run.history] == [
            key in row and row["episodes"] for row in ours.history
        ]
    assert [row["training"]["speed_mps"] for row in run.history] == [
        row["training"]["speed_mps"] for row in ours.history
    ]
    assert run.best["episodes"] == 24
    monkeypatch.chdir(tmp_path / "run")
    result = cli("eval", ".", "--episodes=2", "--json").json
    assert result["controller"] == "Counter"
    assert result["energy_j"]["mean"] == pytest.approx(4 * 126.03, abs=0.1)  # At 96 / 192 of 20 m/s.
    assert "observations of" in cli("eval", ".", "--set=vehicles.users=4", status=2).err
    assert (
        cli("run", ".", "--refine=1", "--set=optimiser.max_price=0", "--json").json["controller"]
        == "Counter + refine 1"
    )

    assert "Counter, trained for 24" in Path(cli("report", ".", "--episodes=2").out.strip()).read_text()

    monkeypatch.setattr("startwin.users_code.own_policy.cache_folder", lambda: tmp_path / "another machine")
    assert "have not named" in cli("eval", ".", status=2).err
    with pytest.raises(InputError, match="have not named"):
        startwin.evaluate(".")
    cli("eval", ".", "--episodes=1", "--set=agent=../mine.py:Counter")
    assert startwin.evaluate(".", 2)["reward"].mean() == pytest.approx(result["reward"]["mean"], abs=1e-4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train --agent=mine.py:Forgetful", "acts otherwise"),
        ("train --agent=mine.py:Bare", "nothing to store"),
        ("train --agent=mine.py:Idle", "must step"),
        ("train --agent=mine.py:np", "no subclass of startwin.Learner"),
        ("train --agent=gone.py:Counter", "does not exist"),
        ("train --agent=mine.py:Counter --set=learner.width=32", "would change nothing"),
        ("eval mine.py:Counter", "must learn first"),
    ],
)
def test_a_learners_mistakes_are_named(cli, arguments, message):
    Path("mine.py").write_text(MINE)
    more = ["--out=run", *SETS] if arguments.startswith("train") else []
    assert message in cli(*arguments.split(), *more, status=2).err


def test_one_study_file_gives_a_whole_papers_results(cli, tiny_run):
    """The example, made small, with a trained run among its schemes."""
    shutil.copy(EXAMPLES / "own_learner.py", ".")
    shutil.copytree(tiny_run, "runs/first")
    text = (EXAMPLES / "own_paper.toml").read_text()
    for old, new in {
        '"hcsac-fixed-path", "max-weight", ': '"runs/first", ',
        'hcsac-fixed-path = "HC-SAC, straight flight"\nmax-weight = "Max-weight"': '"runs/first" = "_Earlier & $1"',
        "[0, 1, 2]\nepisodes = 100": "[0, 1]\nepisodes = 3",
        "[450, 250]": "[290, 250]\nepisode = { slots = 6, warm_up_s = 5 }\nlearner = "
        + json.dumps(BRIEF).replace(":", " ="),
        "[20, 25, 30, 35, 40]": "[20, 40]",
        "[16, 64, 256]": "[16, 64]",
    }.items():
        assert old in text
        text = text.replace(old, new)
    Path("paper.toml").write_text(text)
    cli("study", "paper.toml", "--out=out", "--jobs=1")
    rows = list(csv.DictReader(Path("out/results.csv").read_text().splitlines()))
    assert len(rows) == 4 * 2 * 5
    assert {path.stem for path in Path("out/figures").glob("*.pdf")} == {
        "learning",
        "power",
        "elements",
        "distribution",
        "flights",
    }
    table = Path("out/tables/means.tex").read_text()
    assert all(label in table for label in ("TD3 (proposed) & ", r"\_Earlier \& \$1 & ", r"$\pm$"))
    (row,) = (row for row in rows if (row["scheme"], row["seed"], row["sweep"]) == ("runs/first", "1", "reference"))
    scenario = {"uav.end_m": [290, 250], "episode": {"slots": 6, "warm_up_s": 5}}
    alone = startwin.evaluate("runs/first", 3, seed=1, settings=scenario)
    assert float(row["reward"]) == pytest.approx(alone["reward"].mean(), rel=1e-5)

    store = Store(Path("out"))
    manifest = store.load_manifest()
    results = {"base": Results.load(manifest.study, manifest.rows, store)}
    learning, _, _, distribution, flights = (panels_of(spec, results)[0].series for spec in manifest.study.figures)
    assert [series.x for series in learning[:2]] == [[12, 24]] * 2
    assert np.isin(alone["secure_delivery"], distribution[2].x).all()
    assert distribution[2].y == pytest.approx(np.arange(7) / 6)
    assert [(each.x[0], each.x[-1], len(each.x)) for each in flights if each.kind == "flight"] == [(250, 290, 7)] * 4

    assert "8 are finished already" in cli("study", "paper.toml", "--out=out").err


def test_a_sweep_that_a_learner_cannot_play_is_refused_before_it_trains():
    path = EXAMPLES / "own_paper.toml"
    sweep = {"name": "users", "keys": ["vehicles.users"], "values": [4, 6]}
    with pytest.raises(InputError, match="leave it out of the sweep"):
        plan(Study(schemes=read_study(path).schemes, sweeps=[sweep]), path, quick=False)
