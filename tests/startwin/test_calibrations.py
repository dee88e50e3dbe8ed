"""A calibration is kept, and is used again only where it would come out the same."""

from pathlib import Path

import pytest

from agents.classical.planners import CirclingWithoutSurface
from agents.optimiser.refined import Refined
from bridge.episodes import episode_range
from startwin_core.storage import cache_folder
from tests.twins import config_of, twin_of
from twin.control.controller import evaluate
from twin.environment import Twin

BRIEF = ["--episodes=2", "--traffic=recorded", "--json", "--set=episode.slots=3", "--set=episode.warm_up_s=5"]
BINDING = ["--refine=1", "--set=limits.sop=0.3", "--set=optimiser.calibration_episodes=4"]


@pytest.fixture
def play(cli):
    def played(*arguments):
        """Whether it calibrated, and its reward."""
        result = cli("eval", *arguments, *BINDING, *BRIEF)
        return "on validation episodes" in result.err, result.json["reward"]

    return played


def test_the_second_evaluation_gives_the_same_without_calibrating(play):
    scenario = "mrt", "--seed=71", "--set=radio.bs_antennas=2", "--set=radio.eavesdropper_knowledge=position"
    (first, reward), before = play(*scenario), set(cache_folder().glob("calibrations/*"))
    assert (first, play(*scenario)) == (True, (False, reward))
    for path in before:
        path.write_text(path.read_text().replace("served", "seated"))
    assert play(*scenario) == (True, reward)
    assert play(*scenario, "--set=radio.power_dbm=20")[0]


def test_a_changed_controller_is_calibrated_again_and_one_that_reads_files_always(play):
    text = (Path(__file__).parents[2] / "examples/longest_queue.py").read_text()
    calibrated = []
    for more in ("", "", "# Edited.", "import os", "import os"):
        Path("mine.py").write_text(text + more)
        calibrated.append(play("mine.py:LongestQueue", "--seed=72")[0])
    assert calibrated == [True, False, True, True, True]


def test_a_small_surface_stands_in_where_the_controller_has_none():
    changes = {"preset": "3gpp", "episode.slots": 4, "surface.elements": 256}
    with twin_of(changes) as twin:
        small = Twin(twin.scene.with_elements(16), twin.traffic)
        controller = Refined(CirclingWithoutSurface(twin.scene), 2, config_of(changes).optimiser)
        found = [evaluate(each, controller, episode_range("validation", 0, 0, 16))["sop"] for each in (twin, small)]
    assert small.settings.surface.elements == 16
    assert found[1].mean() == pytest.approx(found[0].mean(), abs=0.01)
    with twin_of({"preset": "v2x"}) as twin:
        assert twin.scene.with_elements(16) is twin.scene
