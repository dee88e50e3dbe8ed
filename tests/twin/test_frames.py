"""Frames inside a slot: Doppler, late CSI, pilots, and chosen rates for short blocks."""

import math
from dataclasses import replace

import numpy as np
import pytest
import scipy.special
import scipy.stats
import torch

import startwin
from agents.classical.fixed import Beams
from agents.classical.linear import ZeroForcing
from agents.classical.planners import FlyingBeams
from agents.optimiser.refined import Refined
from agents.policy import PolicyController
from agents.schemes import make_policy
from bridge.episodes import Episode, episode_range
from startwin_core.tensors import map_tensors, tensors_in
from tests.twins import Erratic, config_of, steps_of, tally_of, twin_of
from twin.channel.slot_channels import SlotChannels
from twin.draws import Draws
from twin.radio.coding import Coding
from twin.radio.rates import ReceivedPowers
from twin.settings.radio import RadioSettings

V2X = {"preset": "v2x", "episode.slots": 2, "surface.elements": 16, "radio.bs_antennas": 4}
WAVENUMBER = 2 * math.pi * 5.9e9 / 299_792_458


def fading(rician, frames=11, **more):
    links = {
        f"channel.{link}.{state}.rician": rician
        for link in ("direct", "feeder", "air")
        for state in ("clear", "blocked")
    }
    return links | {"channel.doppler": True, "episode": {"slots": 6, "frames": frames}, "radio.frame_ms": 0.5} | more


def by_slot(steps, part):
    """[slots, frames, episodes, ...]."""
    return torch.stack([part(step) for step in steps]).unflatten(0, (-1, steps[0].scene.settings.episode.frames))


class Eastwards(Beams):
    def act(self, observation):
        action = super().act(observation)
        return replace(action, move_m=action.move_m + torch.tensor([15.0 - 30 * (observation.frame > 0), 0]))


@pytest.mark.parametrize(("controller", "uav_mps"), [(Beams, 0), (Eastwards, 15)])
def test_scatter_has_clarkes_correlation_at_sumos_speeds(controller, uav_mps):
    steps = steps_of(controller, fading(0, **{"radio.bs_antennas": 16}), 24)
    speeds = by_slot(steps, lambda step: step.truth.velocity_mps.norm(dim=-1))[:, 0]
    radians = WAVENUMBER * 0.5e-3 * np.arange(11)
    of_cars, of_uav = scipy.special.j0(radians[:, None] * speeds.flatten().numpy()), scipy.special.j0(radians * uav_mps)
    seated = by_slot(steps, lambda step: step.truth.active)[:, 0].flatten().numpy()
    for name, expected in (("direct", of_cars), ("air", of_cars * of_uav[:, None]), ("feeder", of_uav[:, None])):
        channels = by_slot(steps, lambda step, name=name: getattr(step.truth.channels, name))
        channels = channels.flatten(-2).unsqueeze(-2) if name == "feeder" else channels
        power = channels.abs().square().mean(dim=(1, -1), keepdim=True)
        found = (channels * channels[:, :1].conj() / power).mean(dim=-1).movedim(1, 0).flatten(1).numpy()
        errors = found - expected if name == "feeder" else (found - expected)[:, seated]
        assert abs(errors.mean(axis=1)).max() < 0.03


def test_the_correlation_at_50_kilometres_an_hour():
    steady = {"vehicles": {"min_speed_mps": 50 / 3.6, "max_speed_mps": 50 / 3.6}, "radio.frame_ms": 0.1}
    steps = steps_of(Beams, fading(0) | steady, 8)
    air = by_slot(steps, lambda step: step.truth.channels.air).movedim(1, 0)
    cruising = by_slot(steps, lambda step: step.truth.velocity_mps.norm(dim=-1))[:, 0] > 13.5
    air = air[:, cruising] / air[0, cruising].norm(dim=-1, keepdim=True)
    found = (air * air[0].conj()).sum(dim=-1).mean(dim=1).real
    assert found[[1, 5, 10]].tolist() == pytest.approx([0.9926, 0.8240, 0.3879], abs=0.03)


def test_a_later_frame_is_rician_and_its_line_of_sight_has_turned_with_the_paths_length():
    steady, faded = (steps_of(Eastwards, fading(rician), 4) for rician in (1e12, 3))
    first, last = steady[0].truth, steady[10].truth
    uav_m = torch.tensor([15 * 5e-3, 0, 0], dtype=torch.float64)
    cars_m, bs_m = torch.nn.functional.pad(first.velocity_mps.double() * 5e-3, (0, 1)), steady[0].scene.bs_xyz_m

    def lengths_m(moved):
        cars, uav = first.vehicle_xyz_m + moved * cars_m, (first.uav_xyz_m + moved * uav_m)[:, None]
        return torch.stack([(cars - bs_m).norm(dim=-1), (cars - uav).norm(dim=-1) + (uav - bs_m).norm(dim=-1)])

    turns = torch.stack([last.state.direct / first.state.direct, (last.state.cascaded / first.state.cascaded)[..., 0]])
    assert torch.allclose(turns.cdouble(), torch.exp(-1j * WAVENUMBER * (lengths_m(1) - lengths_m(0))), atol=0.05)
    amplitudes = faded[10].truth.channels.air.abs() / last.channels.air.abs()
    rician = scipy.stats.rice(math.sqrt(6), scale=math.sqrt(1 / 8))
    assert scipy.stats.kstest(amplitudes.flatten(), rician.cdf).pvalue > 0.01


def seen_and_steps(changes, episodes=4):
    seen = []

    class Watching(Eastwards):
        def act(self, observation):
            seen.append(observation)
            return super().act(observation)

    return seen, steps_of(Watching, changes, episodes)


def test_controllers_see_the_channel_of_the_delay_ago_and_predict_the_present_one():
    seen, steps = seen_and_steps(fading(3, **{"radio.csi_delay_ms": 1.0, "radio.bs_antennas": 8}))
    for late, then in zip(tensors_in(seen[7].channels), tensors_in(steps[5].truth.channels), strict=True):
        assert torch.allclose(late, then, rtol=0, atol=1e-4 * then.abs().max())
    errors = [
        (step.truth.channels.direct - each.predicted.direct).abs().square().mean(dim=-1)
        for each, step in zip(seen, steps, strict=True)
    ]
    expected = torch.stack([each.unseen.direct_gain for each in seen])
    assert (torch.stack(errors) / expected)[expected > 0].clamp(max=10).mean() == pytest.approx(1, abs=0.1)


def test_without_doppler_a_slots_frames_share_its_fading():
    plain, framed = steps_of(Beams, {"episode.slots": 2}), steps_of(Beams, {"episode": {"slots": 2, "frames": 3}})
    assert [torch.equal(step.truth.channels.air, plain[step.truth.slot].truth.channels.air) for step in framed] == [
        True
    ] * 6


def test_the_uav_moves_once_a_slot_as_its_first_frame_says():
    plain, framed = (steps_of(Eastwards, {"episode": {"slots": 3, "frames": frames}}) for frames in (1, 4))
    assert [step.truth.uav_xyz_m[0, 0].item() for step in framed] == [
        step.truth.uav_xyz_m[0, 0].item() for step in plain for _ in range(4)
    ]
    assert torch.equal(framed[-1].next_uav_xyz_m, plain[-1].next_uav_xyz_m)
    for name in ("energy_j", "speed_mps", "active_share"):
        assert tally_of(framed)[name] == pytest.approx(tally_of(plain)[name])


def test_short_blocks_give_the_published_rates():
    snrs, whole = torch.tensor([[[10.0], [1]]]), torch.ones(1, 1)
    received = ReceivedPowers(snrs, whole[0], whole, whole, whole, coding=Coding(symbols=200))
    rate, leak = (each.item() / 1e7 for each in received.rates_bps(whole[0], RadioSettings()))
    assert (rate, rate - leak) == pytest.approx((3.026155, 1.753143), abs=2e-6)
    assert Coding.of(config_of({"preset": "v2x"})) == Coding(pytest.approx(0.8458), pytest.approx(8458))


def test_pilots_cost_their_share_of_the_symbols():
    free, paid = (
        steps_of(Beams, {"episode.slots": 1, "radio": {"frame_ms": 1, "pilots": on}})[0] for on in (False, True)
    )
    assert torch.allclose(paid.service.rate_bps, (1 - 6 * 65 / 10_000) * free.service.rate_bps, rtol=1e-3, atol=1)


CHOOSING = """
import numpy as np, startwin
class Choosing(startwin.Controller):
    def act(self, seen):
        rng, count = np.random.default_rng([seen.slot, seen.frame]), len(seen.queue)
        code = 2e7 * rng.random((count, 6))
        rates = {"code_rate_bps": code, "data_rate_bps": code * rng.random((count, 6))}
        return startwin.Action(np.zeros((count, 2)), np.full(count, 0.5), None, np.ones((count, 6)), **rates)
"""


@pytest.mark.parametrize("controller", ["own.py:Choosing", "beams"])
def test_a_log_gives_every_packets_fate_under_chosen_rates(cli, tmp_path, controller):
    (tmp_path / "own.py").write_text(CHOOSING)
    sets = ["--set=episode.slots=3", "--set=surface.elements=16", "--set=service.arrival_rate=0.4"]
    found = cli(
        "eval", controller, "--preset=v2x", "--episodes=3", "--traffic=recorded", "--json", "--log=log.npz", *sets
    ).json
    log = np.load(tmp_path / "log.npz")
    assert (log["queue"].shape, log["uav_xyz_m"].shape) == ((3, 60, 6), (3, 61, 3))
    sides = np.where(
        log["reflect_side"][..., None], log["coeff_reflect"][:, :, None], log["coeff_transmit"][:, :, None]
    )
    weighted = (log["h_air"].conj() * sides).astype(complex)
    powers = abs((log["h_direct"] + weighted @ log["h_feeder"]) @ log["precoder"]) ** 2
    noise_w = 10**-12.4 * (1 + (abs(weighted) ** 2).sum(axis=-1, keepdims=True))
    sinrs, symbols = (powers / (powers.sum(axis=-1, keepdims=True) - powers + noise_w))[..., :6], 10_000 - 6 * 17

    def rate_bps(sinr, chance, sign):
        cost = np.sqrt((1 - (1 + sinr) ** -2) / symbols) * scipy.stats.norm.isf(chance) / math.log(2)
        return 1e3 * symbols * (np.log2(1 + sinr) + sign * cost).clip(min=0)

    code, data = log["code_rate_bps"], log["data_rate_bps"]
    leaks = rate_bps(sinrs[:, :, 6:].max(axis=2), 1e-3, 1) > code - data
    decoded = code <= rate_bps(sinrs.diagonal(axis1=2, axis2=3), 1e-5, -1)
    ages, fates = np.zeros((3, 6, 10)), np.zeros((3, 3, 60, 6))
    for frame in range(60):
        ages *= log["active"][:, frame, :6, None]
        sent = np.minimum(ages.sum(axis=-1), data[:, frame] / 16e6) * (leaks | decoded)[:, frame]
        fates[:2, :, frame] = sent * ~leaks[:, frame], sent * leaks[:, frame]
        for age in reversed(range(10)):
            taken = np.minimum(sent, ages[..., age])
            ages[..., age], sent = ages[..., age] - taken, sent - taken
        fates[2, :, frame] = ages[..., -1]
        ages = np.concatenate([log["arrivals"][:, frame, :, None], ages[..., :-1]], axis=-1)
    assert fates.sum(axis=(1, 2, 3)).min() > 1
    for name, expected in zip(("secret", "leaked", "expired"), fates, strict=True):
        assert log[f"{name}_packets"] == pytest.approx(expected, abs=1e-3)
    by_episode = fates.sum(axis=(2, 3))
    assert found["leaked_share"]["mean"] == pytest.approx((by_episode[1] / by_episode.sum(axis=0)).mean(), abs=1e-4)
    assert found["limits"]["leaked_share"]["limit"] == 0.01
    assert 1 <= found["delay_p50_ms"]["mean"] <= found["delay_p99_ms"]["mean"] <= 11


def test_the_built_in_rule_loses_nothing_when_it_knows_the_channels():
    exact = V2X | {"radio": {"csi_delay_ms": 0, "eavesdropper_knowledge": "channel"}}
    for step in steps_of(Beams, exact):
        assert not step.leaked_packets.any()
        assert torch.allclose(step.secret_packets, step.action.data_rate_bps / 16e6)
        best = step.truth.queue.minimum(step.service.secrecy_bps / 16e6)
        assert torch.allclose(step.secret_packets, best, atol=0.005)


@pytest.mark.parametrize("name", ["hcsac", "zero-forcing", "lyapunov"])
@pytest.mark.parametrize("hidden", ["present", "eavesdroppers", "nothing"])
def test_what_a_controller_may_not_know_cannot_change_its_action(name, hidden, monkeypatch):
    """The control case disturbs the users' late channels, which it does see."""
    config, episodes = config_of(V2X), episode_range("test", 0, 0, 8)
    policy, frames = make_policy("hcsac", config.twin, config.learner), SlotChannels.frames

    def disturbed(self, motion, lag_s=0.0):
        for links in frames(self, motion, lag_s):
            if hidden == "eavesdroppers":
                links.direct[:, 6:] *= 3j
                links.air[:, 6:] *= torch.arange(16)
            yield map_tensors(lambda each: each * 3j, links) if hidden == ("nothing" if lag_s else "present") else links

    def second_frame():
        with twin_of(V2X | {"service.arrival_rate": 1}) as twin, torch.no_grad():
            controller = {
                "hcsac": PolicyController(twin.scene, policy),
                "zero-forcing": ZeroForcing(twin.scene),
                "lyapunov": Refined(FlyingBeams(twin.scene), 2, config.optimiser),
            }[name]
            controller.reset(episodes)
            twin.step(controller.act(twin.reset(episodes)))  # Nothing is queued yet, so no fate tells of the truth.
            return twin.step(controller.act(twin.advance()))

    usual = second_frame()
    monkeypatch.setattr(SlotChannels, "frames", disturbed)
    other = second_frame()
    assert not torch.equal(usual.service.leak_bps, other.service.leak_bps)
    same = all(map(torch.equal, tensors_in(usual.action), tensors_in(other.action)))
    assert same == (hidden != "nothing")


def test_live_and_recorded_traffic_agree_and_speeds_are_sumos():
    live, recorded = (steps_of(Erratic, V2X, 1, traffic) for traffic in ("live", "recorded"))
    for name in ("secret_packets", "leaked_packets"):
        assert torch.equal(*(torch.stack([getattr(step, name) for step in steps]) for steps in (live, recorded)))
    assert torch.equal(live[-1].truth.channels.air, recorded[-1].truth.channels.air)
    with twin_of(V2X, "live") as twin:
        cars, api = next(twin.traffic.play([Episode("test", 0, 0)])), twin.traffic.sumo.api
        speeds = sorted(api.vehicle.getSpeed(name) for name in api.vehicle.getIDList())
    assert sorted(np.linalg.norm(cars.velocity_mps[0, 0], axis=-1)) == pytest.approx(speeds, abs=1e-4)
    before, after = live[0].truth, live[-1].truth
    moved = (after.vehicle_xyz_m - before.vehicle_xyz_m)[..., :2]
    assert (moved - after.velocity_mps).norm(dim=-1).median() < 0.1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"episode.frames": 20, "radio.frame_ms": 100}, "must fit into episode.slot_s"),
        ({"radio.frame_ms": 0.02, "radio.pilots": True}, "390 of a frame's 200 symbols"),
        ({"radio.csi_delay_ms": 1}, "needs channel.doppler"),
        ({"channel.doppler": True}, "needs episode.frames above 1"),
        ({"limits.leaked_share": 0.1}, "service.secure_only = false"),
    ],
)
def test_what_has_no_meaning_is_refused(settings, message):
    with pytest.raises(startwin.InputError, match=message):
        startwin.evaluate(Beams, 1, settings=settings)


def test_rates_are_refused_where_the_bs_knows_them():
    class Choosing(Beams):
        def act(self, observation):
            return replace(super().act(observation), code_rate_bps=observation.queue, data_rate_bps=observation.queue)

    with pytest.raises(startwin.InputError, match=r'need radio\.rates = "chosen"'):
        startwin.evaluate(Choosing, 1)


@pytest.mark.parametrize(("frames", "quiet"), [(20, 7), (5, 0), (1000, 0)])
def test_a_sample_of_frames_ends_without_arrivals_and_keeps_their_mean(frames, quiet):
    settings = config_of({"preset": "v2x", "episode": {"frames": frames, "slots": 2000 // frames}}).twin
    arrivals = torch.stack(list(Draws(episode_range("test", 0, 0, 64), settings, torch.device("cpu")).arrivals))
    by_frame = arrivals.unflatten(0, (-1, frames)).mean(dim=(0, 2, 3))
    assert (by_frame == 0).tolist() == [False] * (frames - quiet) + [True] * quiet
    assert by_frame.mean().item() == pytest.approx(0.1, rel=0.02)


def test_nothing_leaks_without_eavesdroppers():
    steps = steps_of(Beams, V2X | {"vehicles.eavesdroppers": 0, "service.arrival_rate": 1})
    assert sum(step.secret_packets.sum() for step in steps) > 50
    assert not any(step.service.leak_bps.any() or step.leaked_packets.any() for step in steps)
