"""An installed copy, outside the checkout. It borrows this environment's dependencies, so nothing is downloaded."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PACKAGES = ("startwin", "agents", "twin", "bridge", "sumo_networks", "startwin_core")
THEIR_CONTROLLER = """
import startwin, torch
from agents.classical import SPEED
class East(startwin.Controller):
    def act(self, seen):
        return startwin.Action([[SPEED, 0]] * len(seen.queue), seen.last_beta, None, seen.last_power_w)
"""
THEIR_SCRIPT = """
import agents.mine, gymnasium, startwin
env = gymnasium.make("StarTwin-v0", traffic="live", render_mode="rgb_array")
env.reset(seed=0), env.step(env.action_space.sample()), env.render(), env.close()
assert startwin.evaluate("max-weight", 1, settings={"episode.slots": 2})["energy_j"] > 0
assert __import__("agents.classical").classical.SPEED == 5
print(startwin.__file__, startwin.evaluate(agents.mine.East, 1)["energy_j"])
"""
BRIEF_DEMO = """
import startwin.cli, startwin.users_code.packages
startwin.users_code.packages.use_our_agents()
from startwin import demo
demo.BRIEF_TRAINING, demo.EPISODES = {"episodes": 4, "updates": 3, "validation_episodes": 3}, 2
startwin.cli.main()
"""


@pytest.mark.skipif(sys.platform == "win32" or not shutil.which("git"), reason="it needs git and a POSIX layout")
def test_a_wheel_from_a_git_url_runs_beside_a_users_agents(tmp_path):
    def run(*command, cwd=tmp_path):
        variables = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "GIT_"))}
        done = subprocess.run(command, cwd=cwd, env=variables | {"SUMO_HOME": "/gone"}, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    source, work, home = tmp_path / "source", tmp_path / "my wörk", tmp_path / "new env"
    for name in PACKAGES:
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    for command in ("init", "add .", "-c user.name=test -c user.email=test@example.org commit -m all"):
        run("git", *command.split(), cwd=source)
    pip, offline = (sys.executable, "-m", "pip"), ("--no-deps", "--no-index")
    run(*pip, "wheel", *offline, "--no-build-isolation", f"git+{source.as_uri()}")
    venv.create(home)
    python, (installed,) = home / "bin/python", home.glob("lib/*/site-packages")
    run(*pip, "--python", python, "install", *offline, *tmp_path.glob("startwin-*.whl"))
    (installed / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    files = set(installed.rglob("*"))

    (work / "agents").mkdir(parents=True)
    for name, text in (("__init__", ""), ("classical", "SPEED = 5.0"), ("mine", THEIR_CONTROLLER)):
        (work / f"agents/{name}.py").write_text(text)
    (work / "s.toml").write_text('schemes = ["agents/mine.py:East", "beams"]\nseeds = [0]\nepisodes = 2')
    assert "Report, with a replay" in run(python, "-c", BRIEF_DEMO, "demo", cwd=work)
    assert "4308" in run(home / "bin/startwin", "eval", "agents/mine.py:East", "--episodes=1", cwd=work)
    run(python, "-m", "startwin", "study", "s.toml", "--out=study", "--jobs=1", cwd=work)
    printed = run(python, "-c", THEIR_SCRIPT, cwd=work)
    assert str(installed) in printed
    assert "4308" in printed
    assert set(installed.rglob("*")) == files
