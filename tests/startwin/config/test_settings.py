"""No setting is ignored, and none silently changes another quantity."""

import contextlib

import numpy as np
import pytest
import torch
from pydantic import BaseModel

import startwin
from agents.classical.planners import FlyingBeams
from agents.policy import PolicyController
from agents.schemes import make_policy
from agents.settings import LearnerSettings
from bridge.episodes import Episode
from startwin.config.compose import ConfigRequest
from startwin.config.presets import PRESETS, twin_settings
from startwin.reference import choices_of
from startwin.runs.folder import Run
from startwin_core.trees import flatten
from tests.release.scenarios import Probe
from tests.towns import Town, build, make_scenario
from tests.twins import config_of, means_of, steps_of, twin_of

SMALL = {"episode.slots": 5, "episode.warm_up_s": 20, "surface.elements": 4, "vehicles.max_speed_mps": 30}
NO_NEIGHBOUR = {
    "vehicles.cars": 30,
    "radio.frame_ms": 500.0,
    "surface.place_m": [245, 245, 12],
    "vehicles.truck_share": 0.5,
    "vehicles.bus_share": 0.5,
    "uav.end_m": [250, 300],
    "uav.min_altitude_m": 10.0,
    "uav.max_altitude_m": 90.0,
}
"""Values for the settings that have no default to start from."""


def fields_of(model, prefix=""):
    for name, field in type(model).model_fields.items():
        value = getattr(model, name)
        yield from fields_of(value, f"{prefix}{name}.") if isinstance(value, BaseModel) else [(prefix + name, field)]


FIELDS = dict(fields_of(startwin.Settings()))


def other_values(key, value):
    """Every other choice of a switch, or the candidates for a number, of which one must act."""
    if choices := choices_of(FIELDS[key]):
        return [[choice] for choice in choices if choice != value]
    if isinstance(value, bool):
        return [[not value]]
    if isinstance(value, int | float) and key not in NO_NEIGHBOUR:
        return [[type(value)(each) for each in (value / 2, value + 2, value * 10, value / 100) if each != value]]
    return [[("car1",) if value == () else NO_NEIGHBOUR[key]]]


def learner(scene):
    policy = make_policy("hcsac", scene.settings, LearnerSettings(width=8))
    return PolicyController(scene, policy.apply(lambda _: policy.multipliers.fill_(5)))


def outcome(controller, preset, settings):
    """Each episode's metrics, and whether it keeps each limit."""
    metrics = startwin.evaluate(controller, 12, preset=preset, settings=settings)
    limits = twin_settings(preset, settings, "intersection", False).episode_limits
    return np.stack([*metrics.values(), *(metrics[name] <= limit for name, limit in limits.items())])


def verdict(preset, base, key, candidates, known):
    """Whether a controller that ignores what it sees is affected or, failing that, one that does not."""
    answer = "refused"
    for controller in (Probe, learner):
        if controller not in known:
            known[controller] = outcome(controller, preset, base)
        for value in candidates:
            with contextlib.suppress(startwin.InputError):
                if not np.array_equal(outcome(controller, preset, base | {key: value}), known[controller], True):
                    return "acts"
                answer = "ignored"
    return answer


def test_every_setting_changes_an_outcome_or_is_refused():
    """In each preset, with `v2x` for `3gpp`, and under these switches. A UAV at 20 m meets the buildings."""
    low = {"uav.altitude_m": 20}
    scenarios = [
        (preset, low | {"episode.frames": 3, "service.deadline_s": 0.003} if preset == "v2x" else low)
        for preset in PRESETS
        if preset != "3gpp"
    ] + [
        ("urban", {"surface.mount": "building"}),
        (
            "urban",
            low
            | {"channel.wall_loss": True, "surface.mode": "reflect-only", "uav.payload_kg": 1, "uav.min_altitude_m": 8},
        ),
    ]
    acting, ignored = set(), set()
    for preset, changes in scenarios:
        base, known = SMALL | changes, {}
        values = flatten(twin_settings(preset, base, "intersection", False).model_dump())
        for key in FIELDS:
            for candidates in other_values(key, values[key]):
                found = verdict(preset, base, key, candidates, known)
                acting |= {key} if found == "acts" else set()
                ignored |= {(key, preset, *changes)} if found == "ignored" else set()
    # The roof that is chosen sees the BS, so that site has no blocked feeder to act on.
    assert {each for each in ignored if not ("feeder.blocked" in each[0] and "surface.mount" in each)} == set()
    # Picks by id and type act on a site's own traffic, and are tested there.
    assert {key for key in FIELDS.keys() - acting if not key.endswith(("_ids", "_types"))} == set()


def first_gains_db(changes):
    scene = steps_of(Probe, {"episode.slots": 1} | changes, episodes=1)[0].scene
    return 10 * scene.paths(scene.uav_start_xyz_m[None, None], torch.tensor([[[99.0, 240, 1.5]]])).gain.log10()


def test_the_papers_law_follows_the_carrier_unless_its_gain_is_given():
    usual, higher = first_gains_db({}), {"radio.carrier_ghz": 28}
    assert (usual - first_gains_db(higher))[0].tolist() == pytest.approx([13.53] * 3, abs=0.01)
    assert torch.equal(first_gains_db(higher | {"channel.reference_gain_db": -30}), usual)


def test_the_noise_follows_the_bandwidth_through_every_interface():
    wide = {"radio.bandwidth_mhz": 100}
    following = [
        startwin.Settings(radio={"bandwidth_mhz": 100}),
        twin_settings("paper", wide, "intersection", False),
        config_of().changed(wide),
        ConfigRequest(sets=["radio.bandwidth_mhz=100"]).resolve(config_of({"radio.bandwidth_mhz": 20})),
    ]
    assert [settings.radio.noise_dbm for settings in following] == [-84] * 4


def test_a_run_remembers_which_values_were_given(tmp_path):
    for given, noise_dbm in (({}, -84), ({"radio.noise_dbm": -94}, -94)):
        folder = Run.create(tmp_path / str(noise_dbm), config_of(given), "recorded", "cpu").folder
        assert (
            ConfigRequest(sets=["radio.bandwidth_mhz=100"]).resolve(Run.open(folder).scenario).radio.noise_dbm
            == noise_dbm
        )


@pytest.mark.parametrize("controller", [FlyingBeams, learner])
def test_shorter_slots_play_the_same_seconds(controller):
    short = {"preset": "paper", "episode": {"slot_s": 0.1, "slots": 100}}
    whole, split = (steps_of(controller, each, 8) for each in ({"preset": "paper", "episode.slots": 10}, short))
    assert sum(step.arrivals.sum() for step in split) == pytest.approx(8 * 6 * 20, rel=0.1)
    assert (split[-1].next_uav_xyz_m - whole[-1].next_uav_xyz_m).norm(dim=-1).median() < 25
    rewards = [torch.stack([step.reward for step in steps]).mean().item() for steps in (whole, split)]
    assert rewards[1] == pytest.approx(rewards[0], abs=0.6)
    config = config_of(short)
    assert (config.limits.delay_slots, config.learner.discount**10) == pytest.approx((120, 0.97))


def test_the_flight_plan_looks_as_far_ahead_with_shorter_slots():
    def first_move(slot_s):
        changes = {"episode": {"slot_s": slot_s, "slots": round(12 / slot_s)}, "preset": "paper"}
        plan = FlyingBeams(steps_of(Probe, changes, 1)[0].scene)._plan
        return plan._offsets_m.norm(dim=-1).max()

    assert first_move(0.25) == first_move(1) == pytest.approx(160)


def test_a_slot_that_whole_seconds_do_not_divide_is_exact():
    with twin_of({"episode": {"slot_s": 2.5, "slots": 3, "warm_up_s": 5}}, "live") as twin:
        times = [twin.traffic.sumo.api.simulation.getTime() for _ in twin.traffic.play([Episode("test", 0, 0)])]
    assert np.diff(times).tolist() == pytest.approx([2.5, 2.5], abs=1e-9)


def test_speeds_other_than_the_default_are_driven_on_slow_roads(tmp_path):
    site = {"site": str(Town(maxspeed="30").build(tmp_path).folder), "episode.slots": 10, "vehicles.cars": 10}

    def speed_mps(top_mps=None):
        speeds = {"vehicles.min_speed_mps": top_mps, "vehicles.max_speed_mps": top_mps} if top_mps else {}
        return means_of(Probe, site | speeds, episodes=4)["speed_mps"]

    assert speed_mps() < 30 / 3.6 < speed_mps(14) < 14 < speed_mps(22) < 22
    assert not config_of().swept({"vehicles.max_speed_mps": 22}).vehicles.obey_limits


def test_a_higher_speed_limit_alone_leaves_a_policys_moves(cli, tiny_run):
    usual, allowed, held = (
        cli("eval", tiny_run, "--episodes=2", "--traffic=recorded", "--json", f"--set=uav.max_speed_mps={limit}").json
        for limit in (20, 40, 0)
    )
    assert allowed["energy_j"] == pytest.approx(usual["energy_j"], rel=1e-4)
    assert held["energy_j"]["mean"] == pytest.approx(30 * 168.49)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("eval beams --preset=3gpp --set=channel.reference_gain_db=-30", 'needs channel.law = "paper"'),
        ("eval beams --preset=3gpp --set=channel.direct.clear.exponent=2", 'needs channel.law = "paper"'),
        ("eval beams --set=channel.shadowing=true", 'needs channel.law = "umi"'),
        ("eval beams --set=channel.wall_db=3", "needs channel.wall_loss"),
        ("eval beams --set=surface.mode=time-switching --set=surface.coupled_phases=true", "energy-splitting"),
        ("eval beams --set=vehicles.eavesdroppers=0 --set=radio.eavesdropper_side=user", "eavesdroppers above 0"),
        ("eval beams --set=learner.updates=5", "startwin train"),
        ("run beams --set=agent=sac", "startwin train"),
        ("eval beams --set=optimiser.step_size=0.1", "needs --refine"),
        ("eval beams --refine=2 --set=optimiser.steps=9", "needs the controller lyapunov"),
        ("train --out=run --agent=ppo --set=learner.target_rate=0.1", "another --agent"),
        ("train --out=run --vary=channel.wall_db=1:9", "needs channel.wall_loss"),
        ("train --out=run --preset=3gpp --vary=radio.carrier_ghz=6:300", "0.5 to 100"),
        ("eval beams --preset=3gpp --set=radio.carrier_ghz=300", "0.5 to 100"),
        ("eval beams --preset=3gpp --set=radio.bs_height_m=200", "radio.bs_height_m of 1 to 150"),
        ("eval beams --set=episode.slot_s=0.0125", "whole milliseconds"),
    ],
)
def test_what_cannot_act_is_refused_with_what_it_needs(cli, arguments, message):
    assert message in cli(*arguments.split(), status=2).err


def test_a_warm_up_is_refused_where_the_site_brings_its_traffic(cli, grid_net, tmp_path):
    build(make_scenario(tmp_path / "own", grid_net), tmp_path / "site", end=100)
    assert "generated traffic" in cli("eval", "beams", "--site=site", "--set=episode.warm_up_s=9", status=2).err


def test_a_shared_file_may_hold_training_settings_and_spell_out_defaults(cli, tmp_path):
    (tmp_path / "all.toml").write_text("agent = 'sac'\nlearner.updates = 5\noptimiser.steps = 3\nchannel.wall_db = 9")
    assert cli("eval", "beams", "--config=all.toml", "--episodes=1", "--json").json["episodes"] == 1
    (tmp_path / "all.toml").write_text("channel.wall_db = 3")
    assert "needs channel.wall_loss" in cli("eval", "beams", "--config=all.toml", status=2).err
