"""Trainings that are stopped, starved of disk, or aimed at the same place."""

import errno
import json
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import pytest
from safetensors.torch import save_file

from bridge.traffic.cars import Cars
from bridge.traffic.traces import cached_trace
from startwin.runs.folder import Run
from tests.conftest import TINY

SHORT = ["--set=episode.slots=5", *TINY, "--set=learner.episodes=24", "--set=learner.validations=4"]


class Stop(BaseException):
    pass


def outcome(folder):
    record = json.loads((Path(folder) / "run.json").read_text())
    return record["finished"], json.dumps(record["history"]), (Path(folder) / "policy.safetensors").read_bytes()


def stopped(cli, *arguments):
    """A training that ends just before its third checkpoint."""
    original = Run.save_checkpoint

    def save_twice(run, training):
        if training.episodes > 12:
            raise Stop
        original(run, training)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(Stop):
        patch.setattr(Run, "save_checkpoint", save_twice)
        cli("train", *arguments)


@pytest.mark.parametrize(
    "more",
    [
        ["--set=limits.sop=0.3", "--set=learner.replay_slots=100"],
        ["--vary=radio.csi_error=0:0.1", "--vary=vehicles.users=2:4"],
        ["--agent=ppo"],
        ["--agent=ddpg"],
        ["--agent=hcsac-paper", "--set=learner.warm_up_slots=70"],
    ],
)
def test_a_resumed_training_ends_like_an_unbroken_one(cli, more):
    cli("train", "--out=whole", *SHORT, *more)
    stopped(cli, "--out=run", *SHORT, *more)
    assert "has not finished" in cli("eval", "run", "--episodes=1", "--traffic=recorded").err
    cli("train", "--out=run", "--resume")
    assert outcome("run") == outcome("whole")
    assert not Path("run/checkpoint.safetensors").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="it sends POSIX signals")
def test_signals_and_sumos_death_lose_nothing(cli, tmp_path):
    """One live training is stopped in each way in turn. libsumo is made to look taken, so SUMO is a child."""
    options = [
        "--traffic=live",
        *(option for option in SHORT if "side_by_side" not in option),
        "--set=episode.warm_up_s=5",
        "--set=learner.episodes=40",
        "--set=learner.validations=8",
    ]
    script = "import bridge.live.sumo, startwin.cli; bridge.live.sumo._libsumo_in_use.acquire(); startwin.cli.main()"
    checkpoint = tmp_path / "run/checkpoint.safetensors"

    def written():
        return checkpoint.exists() and checkpoint.stat().st_mtime_ns

    for victim, number, status in (
        ("command", signal.SIGINT, 130),
        ("command", signal.SIGTERM, 143),
        ("command", signal.SIGKILL, -9),
        ("sumo", signal.SIGKILL, 2),
    ):
        before, command = written(), [sys.executable, "-c", script, "train", "--out=run", "--resume", *options]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            while written() == before:
                assert process.poll() is None, process.stderr.read()
                time.sleep(0.005)
            process.send_signal(signal.SIGSTOP)
            (sumo,) = (child for child in psutil.Process(process.pid).children() if child.name() == "sumo")
            assert "Another command" in cli("train", "--out=run", "--resume", status=2).err
            (sumo if victim == "sumo" else process).send_signal(number)
            process.send_signal(signal.SIGCONT)
            assert "Traceback" not in process.stderr.read()
        assert process.returncode == status
        assert all(left.status() == psutil.STATUS_ZOMBIE for left in psutil.wait_procs([sumo], timeout=1)[1])
    cli("train", "--out=run", "--resume")
    cli("train", "--out=whole", *options)
    assert outcome("run") == outcome("whole")


@pytest.mark.skipif(sys.platform != "linux", reason="it limits the size of files")
def test_a_write_that_fails_halfway_leaves_the_last_checkpoint(cli, tmp_path):
    import resource

    stopped(cli, "--out=run", *SHORT)
    kept, limits = (tmp_path / "run/checkpoint.safetensors").read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(kept), limits[1]))
    try:
        assert "could not be written" in cli("train", "--out=run", "--resume", status=2).err
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (tmp_path / "run/checkpoint.safetensors").read_bytes() == kept
    assert not list((tmp_path / "run").glob(".draft*"))


def test_a_full_disk_is_named(cli, monkeypatch):
    stopped(cli, "--out=run", *SHORT)

    def full(path, text, **_):
        path.write_bytes(text[:9].encode())
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_text", full)
        assert "run.json: No space left" in cli("train", "--out=run", "--resume", status=2).err
    assert "Kept the policy" in cli("train", "--out=run", "--resume").out


def test_resuming_refuses_other_settings_and_names_faulty_files(cli, tmp_path):
    stopped(cli, "--out=run", *SHORT)
    assert "--resume" in cli("train", "--out=run", status=2).err
    assert "another radio.power_dbm" in cli("train", "--out=run", "--resume", "--set=radio.power_dbm=20", status=2).err
    checkpoint = tmp_path / "run/checkpoint.safetensors"
    shutil.copy(tmp_path / "run/policy.safetensors", checkpoint)
    assert "checkpoint.safetensors is damaged" in cli("train", "--out=run", "--resume", status=2).err
    checkpoint.write_bytes(checkpoint.read_bytes()[:-9])
    assert "checkpoint.safetensors is damaged" in cli("train", "--out=run", "--resume", status=2).err
    save_file({}, checkpoint, {"format": "99"})
    assert "newer format" in cli("train", "--out=run", "--resume", status=2).err
    (tmp_path / "run/run.json").write_text('{"format": 99}')
    assert "run.json has a newer format" in cli("eval", "run", status=2).err


def test_writers_that_share_the_cache_leave_whole_traces(monkeypatch, tmp_path):
    monkeypatch.setenv("STARTWIN_CACHE", str(tmp_path))

    def fetch(turn):
        index = turn // 4 % 10
        cars = Cars(np.full((300, 600), index), np.zeros((300, 600, 2), np.float32))
        return (cached_trace({"index": index}, lambda: cars).number == index).all()

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(fetch, range(80)))
    assert len(list((tmp_path / "traces").iterdir())) == 10
