"""Stored things that are damaged, and writers that are killed or run out of room."""

import json
import os
import shutil
import stat
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from scipy.io import loadmat

from bridge.traffic.cars import Cars
from bridge.traffic.traces import cached_trace
from startwin.runs.checkpoints import save_state, stored_state
from startwin_core.storage import DamagedError, atomic_path, read_record, write_record
from sumo_networks.site import FCD_FILE, NET_FILE, SCENARIO_FILE, SHAPES_FILE, Site, load_site

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="it uses POSIX modes, limits or signals")
SHORT_EVAL = ["eval", "beams", "--traffic=recorded", "--set=episode.slots=3"]
KERNEL = """
from startwin_core.kernels import compiled
from mine.helper import STEP
@compiled
def add(number):
    return number + STEP
print(add(1), add(0.5), sum(add.stats.cache_hits.values()))
"""


def zero_second_half(path):
    content = path.read_bytes()
    path.write_bytes(content[: len(content) // 2].ljust(len(content), b"\0"))


def site_with_every_file(folder, **changes):
    site = load_site("intersection")
    (folder / SCENARIO_FILE).parent.mkdir(parents=True)
    shutil.copy(site.folder / NET_FILE, folder)
    for name in (SCENARIO_FILE, FCD_FILE):
        (folder / name).write_text("some traffic")
    Site(folder, site.info.model_copy(update=changes), site.buildings, site.lanes).save()
    return folder


def test_a_record_may_be_laid_out_again_but_not_changed(tmp_path):
    write_record(path := tmp_path / "record.json", 2, {"b": (1.5, None), "a": {3: "é"}})
    record = json.loads(path.read_text())
    path.write_text(json.dumps(record, sort_keys=True, indent=8), newline="\r\n")
    assert (read_record(path, 3), read_record(path, 3).format) == ({"b": [1.5, None], "a": {"3": "é"}}, 2)
    for damaged in (record | {"b": [1.6, None]}, record | {"format": 1}, record | {"checksum": None}, [], "text"):
        path.write_text(json.dumps(damaged))
        with pytest.raises(DamagedError, match=r"record\.json is damaged"):
            read_record(path, 2)
    path.write_text('{"format": 1, "a": 1}')
    assert (read_record(path, 2), read_record(path, 2).format) == ({"a": 1}, 1)


def test_tensors_need_a_checksum_from_format_2(tmp_path):
    save_file({"weight": torch.ones(3)}, tmp_path / "1", {"format": "1"})
    save_file({"weight": torch.ones(3)}, tmp_path / "2", {"format": "2"})
    with stored_state(tmp_path / "1", 2) as state:
        assert (list(state), state.format) == (["weight"], 1)
    with pytest.raises(DamagedError), stored_state(tmp_path / "2", 2):
        pass


@pytest.mark.parametrize("name", ["policy.safetensors", "run.json"])
def test_a_run_that_still_parses_is_named_as_damaged(cli, tiny_run, tmp_path, name):
    path = shutil.copytree(tiny_run, tmp_path / "run") / name
    content = path.read_bytes()
    if name == "run.json":
        path.write_bytes(content.replace(b'"power_dbm": 30', b'"power_dbm": 20'))
    else:
        path.write_bytes(content[:-2000] + bytes(1000) + content[-1000:])
    assert f"{name} is damaged" in cli("eval", "run", "--episodes=1", status=2).err


@pytest.mark.parametrize("name", [NET_FILE, SCENARIO_FILE, FCD_FILE])
def test_a_sites_damaged_or_missing_file_is_named(cli, tmp_path, name):
    site = site_with_every_file(tmp_path / "site")
    (site / "scenario/.DS_Store").write_text("not ours")
    cli("site", "info", "site")
    for damage in (zero_second_half, Path.unlink):
        damage(site / name)
        assert f"{Path(name)} is damaged" in cli("site", "info", "site", status=2).err


def test_another_sites_shapes_are_noticed(cli, tmp_path):
    path = site_with_every_file(tmp_path / "site") / SHAPES_FILE
    shapes = read_record(path, 2)
    write_record(path, 2, shapes | {"top_m": shapes["top_m"][::-1]})
    assert "shapes.json is damaged" in cli("site", "info", "site", status=2).err


def test_a_zeroed_trace_or_one_of_other_code_is_recorded_again(monkeypatch, tmp_path):
    monkeypatch.setenv("STARTWIN_CACHE", str(tmp_path))
    cars, recorded = Cars(np.ones((30, 60), np.int64), np.ones((30, 60, 2), np.float32)), []

    def fetch():
        assert cached_trace({}, lambda: recorded.append(1) or cars).xy_m.all()
        return len(recorded)

    assert (fetch(), fetch()) == (1, 1)
    zero_second_half(*(tmp_path / "traces").iterdir())
    assert (fetch(), fetch()) == (2, 2)
    monkeypatch.setattr("bridge.traffic.traces.code_digest", lambda module: "edited")
    assert fetch() == 3


def test_damaged_and_outdated_kernels_are_compiled_again(tmp_path):
    shutil.copytree(Path(__file__).parents[2] / "startwin_core", tmp_path / "startwin_core")
    (tmp_path / "mine").mkdir()
    for name, text in (("__init__", ""), ("helper", "STEP = 1"), ("kernel", KERNEL)):
        (tmp_path / f"mine/{name}.py").write_text(text)

    def output():
        variables = os.environ | {"STARTWIN_CACHE": str(tmp_path / "cache")}
        command = [sys.executable, "-c", "import mine.kernel"]
        return subprocess.check_output(command, cwd=tmp_path, env=variables, text=True).strip()

    assert output() == "2 1.5 0"
    first, second = tmp_path.glob("cache/**/*.nbc")
    first.write_bytes(b"")
    zero_second_half(second)
    assert output() == "2 1.5 0"
    (index,) = tmp_path.glob("cache/**/*.nbi")
    index.write_bytes(index.read_bytes()[:40])
    assert (output(), output()) == ("2 1.5 0", "2 1.5 2")
    (tmp_path / "mine/helper.py").write_text("STEP = 10")
    assert output() == "11 10.5 0"


@linux_only
def test_tensor_files_follow_the_umask(tmp_path):
    before = os.umask(0o002)
    try:
        save_state(tmp_path / "policy.safetensors", {"weight": torch.ones(3)}, 2)
    finally:
        os.umask(before)
    assert [stat.S_IMODE(path.stat().st_mode) for path in tmp_path.iterdir()] == [0o664]


def test_the_next_write_removes_a_killed_writers_draft_but_not_a_live_one(tmp_path):
    script = """
import pathlib, sys, startwin_core.storage
with startwin_core.storage.atomic_path(pathlib.Path(sys.argv[1])) as draft:
    draft.mkdir(), (draft / "half").touch(), print(flush=True), input()
"""

    def write():
        write_record(tmp_path / "other.json", 2, {})
        return {path.name for path in tmp_path.rglob("*")}

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script, tmp_path / "site"], **pipes) as process:
        process.stdout.readline()
        assert "half" in write()
        process.kill()
    assert write() == {"other.json"}
    with atomic_path(tmp_path / "ours") as draft:
        draft.touch()
        assert draft.name in write()


@linux_only
def test_a_log_leaves_nothing_on_a_kill_and_names_a_full_disk(cli, tmp_path, monkeypatch):
    import resource

    from startwin.runs.logs import SlotLog

    seen, log_step = set(), SlotLog.__call__
    monkeypatch.setattr(SlotLog, "__call__", lambda *call: (log_step(*call), seen.update(tmp_path.iterdir())))
    cli(*SHORT_EVAL, "--episodes=4", "--log=whole.npz")
    assert not seen
    limits, size = resource.getrlimit(resource.RLIMIT_FSIZE), (tmp_path / "whole.npz").stat().st_size
    for room in (size // 4, size - 100):  # While it is gathered, and while it is packed.
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
        try:
            assert "cut.npz: File too large" in cli(*SHORT_EVAL, "--episodes=4", "--log=cut.npz", status=2).err
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [path.name for path in tmp_path.iterdir()] == ["whole.npz"]


def test_a_logs_suffix_picks_its_format(cli):
    for name in ("log.npz", "log.mat"):
        cli(*SHORT_EVAL, "--episodes=2", "--log", name)
    arrays, matlab = dict(np.load("log.npz")), loadmat("log.mat", squeeze_me=True)
    assert arrays["h_air"].shape == (2, 3, 8, 64)
    for name, values in arrays.items():
        np.testing.assert_array_equal(matlab[name], values)
    for name in ("log.csv", "log"):
        assert "must end in .npz or .mat" in cli(*SHORT_EVAL, "--log", name, status=2).err
    assert "limit for .mat is 2" in cli(*SHORT_EVAL, "--episodes=200000", "--log=big.mat", status=2).err


def test_text_that_the_terminal_cannot_encode_is_escaped(tmp_path):
    site = site_with_every_file(tmp_path / "site", attribution="© Map makers")
    command = [sys.executable, "-m", "startwin", "site", "info", site]
    assert rb"\xa9 Map makers" in subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "gbk"})
