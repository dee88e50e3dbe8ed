"""Several antennas, artificial noise, colluding eavesdroppers, an active surface and jitter."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch

import startwin
from agents.classical.fixed import Beams, NoSurface
from agents.classical.planners import MaxWeight
from startwin_core.tensors import squared_magnitude
from tests.twins import Erratic, means_of, steps_of
from twin.geometry.uav import in_body_frame
from twin.radio.coverage import coverage, radiation_pattern
from twin.radio.rates import ReceivedPowers
from twin.settings.radio import RadioSettings

ARRAY = {"radio.bs_antennas": 4, "episode.slots": 4, "surface.elements": 16}
STEADY = {
    f"channel.{link}.{state}.rician": 1e12 for link in ("direct", "feeder", "air") for state in ("clear", "blocked")
}
NOISE_W = 10**-12.4


def rows_in(log):
    """[episodes, slots, cars, antennas], and each car's air link times the coefficients of its side."""
    sides = np.where(
        log["reflect_side"][..., None], log["coeff_reflect"][:, :, None], log["coeff_transmit"][:, :, None]
    )
    weighted = (log["h_air"].conj() * sides).astype(complex)
    direct, feeder = (log[name].reshape(*log[name].shape[:3], -1) for name in ("h_direct", "h_feeder"))
    return direct + weighted @ feeder, weighted, feeder


OWN_PRECODER = """
import numpy as np, startwin
class Own(startwin.Controller):
    def act(self, seen):
        rng, count = np.random.default_rng(seen.slot), len(seen.queue)
        shape = count, self.settings.radio.bs_antennas, 6 + seen.slot % 3
        precoder = rng.normal(size=shape) + 1j * rng.normal(size=shape)
        return startwin.Action(np.zeros((count, 2)), np.full(count, 0.3), rng.random((count, 2, 16)), None, precoder)
"""


@pytest.mark.parametrize(
    ("controller", "changes"),
    [
        ("own.py:Own", {}),
        ("own.py:Own", {"radio.bs_antennas": 1}),
        ("own.py:Own", {"radio.bs_antennas": 20, "surface.gain_db": 80}),
        ("own.py:Own", {"surface.mode": "mode-switching", "surface.gain_db": 80}),
        ("own.py:Own", {"radio.colluding": "true", "surface.gain_db": 80}),
        ("hcsac-untrained", {"radio.csi_error": 0.2, "uav.jitter_deg": 5, "surface.gain_db": 20}),
        ("beams", {"radio.bs_antennas": 1, "radio.colluding": "true", "surface.gain_db": 80}),
    ],
)
def test_a_log_gives_every_rate_by_the_textbooks_formulas(cli, tmp_path, controller, changes):
    (tmp_path / "own.py").write_text(OWN_PRECODER)
    sets = [f"--set={key}={value}" for key, value in (ARRAY | changes).items()]
    cli("eval", controller, "--episodes=3", "--traffic=recorded", "--log=log.npz", *sets)
    log, gain_db = np.load(tmp_path / "log.npz"), changes.get("surface.gain_db", 0)
    rows, weighted, feeder = rows_in(log)
    assert ("precoder" in log) == (controller != "beams")
    precoder = log["precoder"] if "precoder" in log else np.sqrt(log["power_w"])[:, :, None]
    assert (abs(precoder) ** 2).sum(axis=(2, 3)) == pytest.approx(1, abs=1e-4)
    assert (abs(precoder) ** 2).sum(axis=2)[..., :6] == pytest.approx(log["power_w"], abs=1e-6)

    powers = abs(rows @ precoder) ** 2
    noise_w = NOISE_W * (1 + bool(gain_db) * (abs(weighted) ** 2).sum(axis=-1, keepdims=True))
    sinrs = (powers / (powers.sum(axis=-1, keepdims=True) - powers + noise_w))[..., :6]
    overheard = (np.sum if "radio.colluding" in changes else np.max)(sinrs[:, :, 6:], axis=2)
    rate = 1e7 * np.log2(1 + sinrs.diagonal(axis1=2, axis2=3))
    assert log["rate_bps"] == pytest.approx(rate, rel=2e-3, abs=20)
    assert log["secrecy_bps"] == pytest.approx((rate - 1e7 * np.log2(1 + overheard)).clip(min=0), rel=2e-3, abs=2e3)

    gains = abs(log["coeff_reflect"]) ** 2 + abs(log["coeff_transmit"]) ** 2
    if gain_db == 80:  # Then its power binds.
        radiated_w = (gains * ((abs(feeder @ precoder) ** 2).sum(axis=-1) + NOISE_W)).sum(axis=-1)
        assert radiated_w == pytest.approx(0.1, rel=1e-3)
    else:
        assert gains == pytest.approx(10 ** (gain_db / 10), rel=1e-3)


@pytest.mark.parametrize("yaw_deg", [0, 70])
def test_the_line_of_sight_phase_follows_the_bearing(yaw_deg):
    truth = (step := steps_of(Beams, ARRAY | STEADY | {"radio.bs_yaw_deg": yaw_deg})[0]).truth
    axis = torch.tensor([math.cos(math.radians(yaw_deg)), math.sin(math.radians(yaw_deg)), 0])
    for channel, xyz_m in (
        (truth.channels.direct, truth.vehicle_xyz_m),
        (truth.channels.feeder, truth.uav_xyz_m[:, None]),
    ):
        along = torch.nn.functional.normalize(xyz_m - step.scene.bs_xyz_m, dim=-1) @ axis
        assert torch.allclose(
            channel / channel[..., :1], torch.exp(1j * math.pi * along[..., None] * torch.arange(4)), atol=1e-3
        )


def test_further_antennas_fade_apart_and_leave_the_first_as_it_was():
    rayleigh = dict.fromkeys(STEADY, 0) | {"episode.slots": 30}
    one, four = (
        [step.truth.channels for step in steps_of(Beams, ARRAY | rayleigh | {"radio.bs_antennas": count})]
        for count in (1, 4)
    )
    for name in ("direct", "feeder"):
        first, each = (torch.stack([getattr(links, name) for links in slots]) for slots in (one, four))
        assert torch.allclose(each[..., 0], first, rtol=1e-4, atol=0)
        unit = each.sgn().flatten(0, -2)
        assert (unit.mH @ unit / len(unit) - torch.eye(4)).abs().max() < 0.1
        assert (squared_magnitude(each[..., 1:]) / squared_magnitude(first)[..., None]).nanmedian() == pytest.approx(
            1, abs=0.15
        )


def test_an_action_without_a_precoder_gets_regularised_zero_forcing_on_the_estimates():
    seen = []

    class Watching(Beams):
        def act(self, observation):
            seen.append(observation)
            return super().act(observation)

    step = steps_of(Watching, ARRAY | {"radio.csi_error": 0.3})[0]
    known, sides = (
        seen[0].channels,
        torch.where(seen[0].reflect_side[..., None], *step.coefficients[:, :, None].unbind(1)),
    )
    rows = (known.direct + (known.air.conj() * sides) @ known.feeder).cdouble() / NOISE_W**0.5
    loads = torch.tensor([1 / 6] * 6 + [30] * 2)
    columns = torch.linalg.solve(torch.eye(4) + rows.mH * loads @ rows, rows.mH)[..., :6]
    assert torch.allclose(
        step.action.precoder.cdouble(), columns / columns.norm(dim=1, keepdim=True) / 6**0.5, atol=2e-3
    )


class Noisy(Beams):
    def act(self, observation):
        action = super().act(observation)
        return replace(action, noise_w=torch.ones_like(action.beta))


@pytest.mark.parametrize(
    ("knowledge", "antennas", "beams"), [("channel", 12, 2), ("none", 12, 12), ("position", 256, 32)]
)
def test_artificial_noise_spares_the_users_and_jams_the_eavesdroppers(knowledge, antennas, beams):
    changes = ARRAY | {"radio": {"bs_antennas": antennas, "eavesdropper_knowledge": knowledge}}
    noisy, quiet = steps_of(Noisy, changes, 16)[0], steps_of(Beams, changes | {"radio.power_dbm": 26.9897}, 16)[0]
    assert noisy.action.precoder.shape == (16, antennas, 6 + beams)
    assert noisy.action.noise_w.tolist() == pytest.approx([0.5] * 16)
    assert squared_magnitude(noisy.action.precoder[..., 6:]).sum(dim=(1, 2)).tolist() == pytest.approx([0.5] * 16)
    assert (noisy.service.rate_bps / quiet.service.rate_bps).median() == pytest.approx(1, abs=0.03)
    assert noisy.service.leak_bps.sum() < 0.9 * quiet.service.leak_bps.sum()


def test_a_position_lets_the_array_null_an_eavesdroppers_bearing():
    def leak_bps(knowledge):
        steps = steps_of(
            NoSurface, ARRAY | STEADY | {"radio": {"bs_antennas": 16, "eavesdropper_knowledge": knowledge}}, 16
        )
        return sum(step.service.leak_bps.sum().item() for step in steps)

    assert leak_bps("position") == pytest.approx(leak_bps("channel"), rel=0.05)
    assert leak_bps("position") < leak_bps("none") / 10


@pytest.mark.parametrize(
    ("access", "cross", "rates"),
    [
        ("superposition", 50, [1 + 20 / 41, 1 + 8 / 2]),
        ("noma", 200, [1 + 20, 1 + 8 / 2]),  # The strong user hears the other's signal at 160 / 21, above its 4.
        ("noma", 50, [1 + 20 / 41, 1 + 8 / 2]),  # At 40 / 21 it cannot decode it.
        ("orthogonal", 50, [101**0.2, 11**0.8]),
    ],
)
def test_two_users_rates_behind_a_precoder(access, cross, rates):
    snrs, shares = torch.tensor([[[100.0, cross], [5, 10]]]), torch.tensor([0.2, 0.8])
    received = ReceivedPowers(snrs, shares, torch.ones(1, 1), torch.ones(1, 2), torch.ones(0, 2))
    assert (2 ** (received.rates_bps(shares, RadioSettings(access=access))[0] / 1e7)).tolist() == pytest.approx(rates)


def test_live_and_recorded_traffic_agree():
    changes = ARRAY | {"surface.gain_db": 40, "uav.jitter_deg": 2, "radio.colluding": True}
    live, recorded = (steps_of(Erratic, changes, 1, traffic)[-1] for traffic in ("live", "recorded"))
    assert torch.equal(live.service.secrecy_bps, recorded.service.secrecy_bps)


@pytest.mark.parametrize("shape", [(4, 6), (2, 3, 6), (2, 4, 5)])
def test_a_precoder_of_the_wrong_shape_is_named(shape):
    class Wrong(Beams):
        def act(self, observation):
            return replace(super().act(observation), precoder=np.ones(shape))

    with pytest.raises(startwin.InputError, match=r"precoder must have the shape \(2, 4, 6\), or up to"):
        startwin.evaluate(Wrong, 2, settings=ARRAY)


def test_an_active_surface_and_a_payload_cost_energy():
    def energy_j(controller, changes):
        return means_of(controller, {"episode.slots": 2} | changes, 1)["energy_j"] / 2

    active = {"surface": {"gain_db": 10, "power_dbm": 40}}
    assert energy_j(Beams, active) == pytest.approx(168.49 + 10)
    assert energy_j(NoSurface, active) == pytest.approx(168.49)
    assert energy_j(Beams, {"uav.payload_kg": 10 / 9.81}) == pytest.approx(79.86 + 162.82, abs=0.01)


def test_a_body_frame_turns_against_the_uav():
    east, quarter = torch.tensor([[[1.0, 0, 0]]]), math.pi / 2
    seen = [in_body_frame(east, quarter * torch.eye(3)[None, axis]).flatten().round().tolist() for axis in range(3)]
    assert seen == [[1, 0, 0], [0, 0, 1], [0, -1, 0]]


def test_jitter_is_not_seen_and_costs_what_the_panels_pattern_says():
    """For small errors, a beam loses the variance of the phase across the panel."""
    alone = STEADY | {"preset": "paper", "vehicles": {"users": 1, "eavesdroppers": 0}, "surface.elements": 256}
    alone |= {"uav.max_speed_mps": 0, "channel.direct.blocked.extra_loss_db": 100}
    still, shaken = (steps_of(MaxWeight, alone | {"uav.jitter_deg": deg}, 16) for deg in (0, 1))
    found, expected = [], []
    for one, other in zip(still, shaken, strict=True):
        assert torch.equal(one.action.phases, other.action.phases)
        truth, kept = one.truth, one.truth.active[:, 0] & (one.truth.reflect_side == other.truth.reflect_side)[:, 0]
        ends = torch.stack([truth.vehicle_xyz_m[:, 0], one.scene.bs_xyz_m.expand(16, 3)])
        x, y, z = torch.nn.functional.normalize(ends - truth.uav_xyz_m, dim=-1).sum(dim=0)[kept].T
        expected.append((math.pi * math.radians(1)) ** 2 * (16**2 - 1) / 12 * (2 * x**2 + y**2 + z**2))
        turned = (other.reflected / one.reflected)[torch.arange(16), (~truth.reflect_side[:, 0]).long(), 0][kept]
        assert turned.angle().abs().max() < 1e-2
        found.append(-squared_magnitude(turned).log())
    assert torch.cat(found).mean() == pytest.approx(torch.cat(expected).mean().item(), rel=0.1)


def test_the_map_shows_the_beams_and_the_noise_as_applied():
    step = steps_of(Noisy, STEADY | ARRAY | {"radio.bs_antennas": 16, "surface.gain_db": 40}, 1)[0]
    channels, precoder = step.truth.channels, step.action.precoder[0]
    sides = torch.where(step.truth.reflect_side[0, :, None], *step.coefficients[0])
    powers = squared_magnitude((channels.direct[0] + (channels.air[0].conj() * sides) @ channels.feeder[0]) @ precoder)
    found = coverage(step.scene, step, step.truth.vehicle_xyz_m[0, :, :2])
    assert torch.allclose(found.power_dbm[:6], 10 * powers[:6, :6].sum(dim=1).log10() + 30, atol=0.1)
    assert torch.allclose(found.noise_dbm[6:], 10 * powers[6:, 6:].sum(dim=1).log10() + 30, atol=0.1)
    # Over evenly spaced cosines, a pattern's mean is its share of the power.
    pattern_db = radiation_pattern(step.scene, step, torch.linspace(-1, 1, 65)[:-1].acos())
    assert (10 ** (pattern_db / 10)).mean(dim=1).tolist() == pytest.approx([0.5, 0.5], abs=1e-3)
