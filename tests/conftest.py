import json
import os
import sys
from types import SimpleNamespace

import pytest
import torch
from hypothesis import settings

from startwin.cli import main
from tests import towns

settings.register_profile("seeded", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("seeded")
torch.set_num_threads(1)
os.environ["OMP_NUM_THREADS"] = "1"  # For the commands that tests start. Other tests have the other cores.

TINY = [
    f"--set=learner.{setting}"
    for setting in ("episodes=12", "updates=20", "side_by_side=6", "validation_episodes=6", "validations=2")
]
TINY_LIVE = [option for option in TINY if "side_by_side" not in option]


def pytest_collection_modifyitems(items):
    """The longest first, one at the head of each half, so that no worker is left with one at the end."""
    longest = [item for item in items if item.name.startswith(("test_every_setting", "test_a_wheel_from"))]
    items[:] = [item for item in items if item not in longest]
    for place, item in enumerate(longest):
        items.insert(place * (len(items) // 2 + 1), item)


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    """Test processes share one cache, and leave the user's alone."""
    base = tmp_path_factory.getbasetemp()
    os.environ["STARTWIN_CACHE"] = str((base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "cache")


@pytest.fixture(autouse=True)
def _plain_arithmetic():
    """Commands tune their process, and Hypothesis refuses to run where denormals are flushed."""
    yield
    torch.set_flush_denormal(False)


@pytest.fixture
def cli(capfd, monkeypatch, tmp_path):
    """Run a command in this process, from an empty folder. It must exit with `status`."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        capfd.readouterr()
        monkeypatch.setattr(sys, "argv", ["startwin", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        out, err = capfd.readouterr()
        assert (stop.value.code or 0) == status, out + err
        assert "Traceback" not in err
        return SimpleNamespace(out=out, err=err, json=json.loads(out) if "--json" in arguments and not status else None)

    return run


@pytest.fixture(scope="session")
def grid_net(tmp_path_factory):
    """A network of three by three streets, 200 m apart, in UTM."""
    return towns.make_net(tmp_path_factory.mktemp("grid"))


@pytest.fixture(scope="session")
def tiny_run(tmp_path_factory):
    from startwin.config.compose import ConfigRequest
    from startwin.runs.training import train

    config = ConfigRequest(sets=[option.removeprefix("--set=") for option in TINY]).resolve()
    return train(config, tmp_path_factory.mktemp("runs") / "tiny", quiet=True).folder
