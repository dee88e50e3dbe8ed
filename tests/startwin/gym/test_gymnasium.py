from contextlib import closing

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env

import startwin

SHORT = {"settings": {"episode.slots": 4}}


def play(env, seed, steps):
    """Observations, rewards and endings, with an action that is the same for every environment."""
    with closing(env):
        env.reset(seed=seed)
        played = [env.step(np.full(env.action_space.shape, 0.3, np.float32)) for _ in range(steps)]
    return [np.array([step[part] for step in played]) for part in range(3)], played[-1][4]


@pytest.mark.parametrize(
    ("options", "size"),
    [({"action": "beams", "render_mode": "rgb_array"}, 18), ({"action": "raw", "traffic": "live"}, 137)],
)
def test_the_environment_passes_the_checker(options, size):
    with closing(gymnasium.make("StarTwin-v0", preset="paper", **options)) as env:
        check_env(env.unwrapped, skip_render_check="render_mode" not in options)
        assert env.action_space.shape == (size,)


def test_live_and_recorded_play_the_same_episode():
    ((_, live, _), _), ((_, recorded, ended), info) = (
        play(gymnasium.make("StarTwin-v0", traffic=traffic, **SHORT), 2, 4) for traffic in ("live", "recorded")
    )
    assert live.tolist() == recorded.tolist()
    assert ended.tolist() == [False] * 3 + [True]
    assert info["metrics"]["reward"] == pytest.approx(live.mean())
    assert info["costs"]["energy_j"] == pytest.approx(info["metrics"]["energy_j"] / 4)


@pytest.mark.parametrize(
    "options",
    [
        {"traffic": "live"},
        {"traffic": "live", "vectorization_mode": "sync"},
        {"traffic": "live", "vectorization_mode": "async"},
    ],
)
def test_environments_side_by_side_do_not_disturb_one_another(options):
    """Natively, as several in one process, and in subprocesses of a process that already runs SUMO."""
    expected, expected_info = play(gymnasium.make_vec("StarTwin-v0", 2, **SHORT), 5, 9)
    with closing(gymnasium.make("StarTwin-v0", traffic="live", **SHORT)) as neighbour:
        neighbour.reset(seed=5)
        found, info = play(gymnasium.make_vec("StarTwin-v0", 2, **options, **SHORT), 5, 9)
        assert neighbour.step(np.full(18, 0.3, np.float32))[1] == pytest.approx(expected[1][0, 0], abs=1e-4)
    for one, other in zip(found, expected, strict=True):
        np.testing.assert_allclose(one, other, atol=2e-3)
    assert found[2].any(axis=1).nonzero()[0].tolist() == [3, 8]
    assert info["costs"]["sop"].tolist() == pytest.approx(expected_info["costs"]["sop"].tolist())
    assert info["metrics"]["_reward"].all()


def test_frames_show_each_environments_own_episode():
    with closing(gymnasium.make_vec("StarTwin-v0", 2, render_mode="rgb_array")) as envs:
        envs.reset(seed=0)
        before = envs.render()
        envs.step(np.zeros((2, 18), np.float32))
        one, other = envs.render()
    assert (one.shape, one.dtype) == ((640, 880, 3), np.uint8)
    assert min((one != before[0]).mean(), (one != other).mean()) > 0.005


def test_own_observation_reward_and_channel_law_take_effect():
    def flat_loss(rays, settings):
        return startwin.Propagation(torch.full_like(rays.distance_m, 100), rician=1e9)

    own = {
        "observation": lambda seen, scene: seen.channels.direct.abs(),
        "reward": lambda scores, settings: -scores.energy_j,
        "channel_law": flat_loss,
    }
    (seen, rewards, _), info = play(gymnasium.make("StarTwin-v0", **own, **SHORT), 0, 2)
    np.testing.assert_allclose(seen, np.full((2, 8), 1e-5), rtol=1e-3)
    assert rewards[-1] == pytest.approx(-info["costs"]["energy_j"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"action": "phases"}, "'beams' or 'raw'"),
        ({"settings": {"vehicles.user": 2}}, "did you mean 'users'"),
        ({"channel_law": lambda rays, settings: rays.distance_m}, "startwin.Propagation"),
        ({"channel_law": lambda rays, settings: startwin.Propagation((-rays.distance_m).log())}, "no number"),
        ({"reward": lambda scores, settings: scores.secrecy_mbps}, "without the axis of users"),
    ],
)
def test_a_mistake_is_named(options, message):
    with pytest.raises(startwin.InputError, match=message):
        play(gymnasium.make("StarTwin-v0", **options), 0, 1)


def test_a_faulty_action_or_a_step_after_the_end_is_refused():
    with closing(gymnasium.make("StarTwin-v0", settings={"episode.slots": 1}).unwrapped) as env:
        env.reset(seed=0)
        for action in (np.zeros(17), np.full(18, np.nan)):
            with pytest.raises(startwin.InputError, match="18 numbers"):
                env.step(action)
        env.step(np.zeros(18))
        with pytest.raises(gymnasium.error.ResetNeeded):
            env.step(np.zeros(18))


def test_a_seed_of_none_goes_on_and_a_step_limit_truncates_as_in_gymnasiums_own_vectors():
    options = {"settings": {"episode": {"slots": 4, "warm_up_s": 5}}, "split": "test", "max_episode_steps": 2}
    ours = gymnasium.make_vec("StarTwin-v0", 2, **options)
    theirs = gymnasium.make_vec("StarTwin-v0", 2, vectorization_mode="sync", **options)
    assert len(ours.reset(seed=[None, 3])[0]) == 2
    for seeds in ([5, 6], [None, 9]):
        np.testing.assert_allclose(ours.reset(seed=seeds)[0], theirs.reset(seed=seeds)[0], atol=1e-4)
        for step in range(4):
            found, expected = (envs.step(np.zeros(envs.action_space.shape))[:4] for envs in (ours, theirs))
            assert found[3].tolist() == [step == 1] * 2
            for part, other in zip(found, expected, strict=True):
                np.testing.assert_allclose(part, other, atol=1e-4)
