from contextlib import closing

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import startwin  # noqa: F401


@pytest.mark.parametrize(("action", "size"), [("beams", 18), ("raw", 137)])
def test_the_environment_passes_the_checker(action, size):
    with closing(gymnasium.make("StarTwin-v0", preset="paper", action=action)) as env:
        check_env(env.unwrapped)
        assert env.action_space.shape == (size,)


def test_live_and_recorded_play_the_same_episode():
    rewards = {}
    for traffic in ("live", "recorded"):
        with closing(gymnasium.make("StarTwin-v0", traffic=traffic, settings={"episode.slots": 5})) as env:
            env.reset(seed=2)
            steps = [env.step(np.zeros(18, np.float32)) for _ in range(5)]
        rewards[traffic] = [step[1] for step in steps]
    assert rewards["live"] == rewards["recorded"]
    assert [step[2] for step in steps] == [False] * 4 + [True]
    assert steps[-1][4]["metrics"]["reward"] == pytest.approx(np.mean(rewards["live"]))
    assert steps[0][4]["costs"]["energy_j"] == pytest.approx(168.49)
