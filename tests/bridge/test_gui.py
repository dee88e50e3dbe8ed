"""The real sumo-gui, on a virtual screen."""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager

import numpy as np
import pytest
from PIL import ImageGrab

from bridge.gui.view import rgb

needs_screen = pytest.mark.skipif(
    not (shutil.which("Xvfb") and shutil.which("xdotool")), reason="needs Xvfb and xdotool"
)


@pytest.fixture
def screen():
    # Without -noreset, the server restarts after each screenshot and can turn sumo-gui away.
    command = ["Xvfb", "-noreset", "-displayfd", "1", "-screen", "0", "1280x900x24", "-nolisten", "tcp"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        yield f":{server.stdout.readline().strip()}"
        server.terminate()


@contextmanager
def window(screen, *arguments):
    command = [sys.executable, "-m", "startwin", "run", "max-weight", "--gui", "--json", *arguments]
    with subprocess.Popen(command, env=os.environ | {"DISPLAY": screen}, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.terminate()


def map_pixels(screen):
    """The map, without the legend beside it."""
    return np.array(ImageGrab.grab(xdisplay=screen))[110:800, 150:820]


def wait_for_overlay(screen, process):
    while process.poll() is None:
        pixels = map_pixels(screen)
        if all(
            (pixels == rgb(name)).all(axis=-1).sum() > 40
            for name in ("eavesdropper", "outage", "reflected", "trail", "ink")
        ):
            return
        time.sleep(0.05)
    pytest.fail("the overlay never showed")


def press(screen, *actions):
    subprocess.run(["xdotool", *actions], env=os.environ | {"DISPLAY": screen}, check=True)


@needs_screen
def test_the_window_shows_the_overlay_and_gives_the_headless_metrics(cli, screen):
    with window(screen, "--seed=3", "--slots=15", "--pace=0.3") as process:
        wait_for_overlay(screen, process)
        shown = json.loads(process.communicate(timeout=120)[0])
    headless = cli("run", "max-weight", "--seed=3", "--slots=15", "--json").json
    for name in ("secrecy_mbps", "delay_slots", "sop", "ssr", "energy_j", "reward"):
        assert shown[name] == headless[name]


@needs_screen
def test_pausing_pauses_the_twin_and_closing_keeps_the_results(screen, tmp_path):
    with window(screen, "--slots=5000", "--pace=0.1", f"--log={tmp_path / 'log.npz'}") as process:
        wait_for_overlay(screen, process)
        press(screen, "mousemove", "149", "42", "click", "1")  # The toolbar's stop button.
        time.sleep(3)
        paused = map_pixels(screen)
        time.sleep(1)
        assert np.array_equal(map_pixels(screen), paused)
        press(screen, "key", "ctrl+q")
        result = json.loads(process.communicate(timeout=60)[0])
        assert process.returncode == 0
    energy_j = np.load(tmp_path / "log.npz")["energy_j"]
    assert 1 < energy_j.shape[1] < 5000
    assert result["energy_j"]["mean"] == pytest.approx(energy_j.sum(), rel=1e-5)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
@pytest.mark.parametrize("command", [["run", "beams"], ["demo"]])
def test_without_a_display_it_names_the_headless_way(cli, monkeypatch, command):
    monkeypatch.delenv("DISPLAY", raising=False)
    assert "--record" in cli(*command, "--gui", status=2).err
