"""Writes `format1/`. Run it with the release that stored format 1 installed: python record.py FOLDER"""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

from scenarios import EPISODES, OPTIONS, SMALL

from tests.towns import Town, make_net, make_scenario

PROBE = f"{Path(__file__).with_name('scenarios.py').resolve()}:Probe"
COMMAND = [sys.executable, "-m", "startwin"]
LEARNER = {"episodes": 12, "updates": 30, "side_by_side": 6, "validation_episodes": 3, "validations": 2, "width": 8}
BRIEF = {f"learner.{key}": value for key, value in LEARNER.items()}
RUNS = {
    "hcsac": {"site": "town"},
    "hcsac-paper-preset": {"preset": "paper", "limits.sop": 0.3},
    "sac": {"agent": "sac", "preset": "3gpp"},
    "off-reference": {
        "episode.slot_s": 0.5,
        "radio.carrier_ghz": 28,
        "radio.bandwidth_mhz": 100,
        "channel.wall_db": 3,
        "vehicles.min_speed_mps": 30,
        "vehicles.max_speed_mps": 30,
    },
}
STUDY = """schemes = ["hcsac", "beams"]
seeds = [0]
episodes = 2
[set]
episode = { slots = 4, warm_up_s = 20 }
surface.elements = 6
learner = { episodes = 6, updates = 10, side_by_side = 6, validation_episodes = 3, validations = 1, width = 8 }
[[sweeps]]
name = "power"
keys = ["radio.power_dbm"]
values = [20, 40]
"""


def sets(values):
    return [f"--set={key}={json.dumps(value)}" for key, value in values.items()]


def startwin(*arguments):
    return subprocess.run([*COMMAND, *arguments], check=True, stdout=subprocess.PIPE, text=True).stdout


def result(*arguments):
    answer = json.loads(startwin("eval", *arguments, f"--episodes={EPISODES}", "--traffic=recorded", "--json"))
    return {name: value["mean"] for name, value in answer.items() if isinstance(value, dict) and "mean" in value}


def record_sites():
    town, scratch = Town(), Path("scratch")
    scratch.mkdir()
    for x, y, height in ((60, 60, "25"), (-70, 40, "12"), (50, -90, "90")):
        town.block(x, y, 25, {"building": "yes", "height": height})
    startwin("site", "build", town.write(scratch / "town.osm"), "--out=town")
    startwin("site", "build", make_scenario(scratch / "own", make_net(scratch)), "--out=scenario", "--end=100")
    shutil.rmtree(scratch)
    return {site: result("beams", f"--site={site}", "--set=episode.slots=4") for site in ("town", "scenario")}


def record_unfinished(agent):
    """A training that was killed after its first checkpoint, and what it gives once it is resumed."""
    folder, longer = Path(f"runs/unfinished-{agent}"), {"learner.episodes": 18, "learner.validations": 3}
    options = sets(SMALL | BRIEF | longer | {"agent": agent, "learner.learning_rate": 3e-4})
    with subprocess.Popen([*COMMAND, "train", f"--out={folder}", *options]) as process:
        while not (folder / "checkpoint.safetensors").exists():
            time.sleep(0.001)
        process.send_signal(signal.SIGKILL)
    shutil.copytree(folder, "resumed")
    startwin("train", "--out=resumed", "--resume")
    history = json.loads(Path("resumed/run.json").read_text())["history"]
    shutil.rmtree("resumed")
    return history[-1]


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir()
    os.chdir(sys.argv[1])
    expected = {"sites": record_sites(), "logs": {}, "runs": {}}
    for name, options in OPTIONS.items():
        expected["logs"][name] = result(PROBE, *sets(SMALL | options), f"--log=logs/{name}.npz")
    for name, options in RUNS.items():
        startwin("train", f"--out=runs/{name}", *sets(SMALL | BRIEF | options))
        expected["runs"][name] = result(f"runs/{name}")
    expected["resumed"] = {agent: record_unfinished(agent) for agent in ("hcsac", "sac", "ppo")}
    Path("study.toml").write_text(STUDY)
    startwin("study", "study.toml", "--out=study", "--jobs=1")
    Path("expected.json").write_text(json.dumps(expected, indent=1) + "\n")
    # Pictures are large, and TensorBoard's files are named after the machine.
    for folder in [*Path().rglob("tensorboard"), Path("study/figures")]:
        shutil.rmtree(folder)
    for path in [*Path().rglob("preview.png"), *Path().rglob(".lock"), Path("study/report.html")]:
        path.unlink()
