"""Closed forms and published values."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from agents.classical.fixed import Beams, NoSurface, RandomPhase
from bridge.episodes import episode_range
from startwin.playing.world import open_world
from tests.twins import FIRST_URBAN, Erratic, config_of, means_of, steps_of
from twin.channel.fading import rician_amplitudes
from twin.control.action import to_shares
from twin.control.controller import evaluate
from twin.draws import Draws
from twin.geometry.uav import propulsion_power_w
from twin.radio.rates import Reception, secrecy_rate_bps
from twin.radio.slot import receive
from twin.radio.state import SlotState
from twin.radio.surface import coefficients, quantise
from twin.service.reward import score
from twin.settings import TwinSettings
from twin.settings.platform import SurfaceSettings
from twin.settings.radio import RadioSettings

DEFAULT = TwinSettings()
RADIO = DEFAULT.radio
snr_db = st.floats(-30, 30)


def snr_of(decibels):
    return 10 ** (torch.tensor(decibels, dtype=torch.float64) / 10)


def reception_of(user_db, eavesdropper_db):
    return Reception(snr_of([[user_db, eavesdropper_db]]))


class Silent(NoSurface):
    def act(self, observation):
        return replace(super().act(observation), power_w=torch.zeros_like(observation.queue))


def test_serving_nobody_gives_a_mean_delay_of_14_5():
    assert means_of(Silent, FIRST_URBAN, episodes=128)["delay_slots"] == pytest.approx(14.5, abs=0.25)


def test_unlimited_service_gives_a_mean_delay_of_0_967():
    ample = FIRST_URBAN | {"service.packet_bits": 1, "radio.power_dbm": 80}
    assert means_of(Beams, ample, episodes=128)["delay_slots"] == pytest.approx(0.967, abs=0.015)


@given(snr_db, snr_db, st.floats(0.001, 1))
def test_secrecy_is_positive_exactly_when_the_user_is_stronger(user_db, eavesdropper_db, share):
    reception, share = reception_of([round(user_db, 2)], [round(eavesdropper_db, 2)]), torch.tensor([share]).double()
    user, eavesdropper = reception.rates_bps(share, RADIO, apart=True)
    assert (secrecy_rate_bps(user, eavesdropper) > 0) == (round(user_db, 2) > round(eavesdropper_db, 2))


def test_equal_power_keeps_each_of_six_rates_under_2_6303_mbps():
    rates, _ = reception_of([0.0, 30, 90] * 2, [0.0] * 6).rates_bps(torch.full((6,), 1 / 6, dtype=torch.float64), RADIO)
    assert rates.max() / 1e6 == pytest.approx(2.6303, abs=5e-5)
    assert rates.max() < 1e7 * math.log2(1.2)


def test_serving_one_user_a_slot_forces_sop_to_five_sixths():
    class OneUser(Beams):
        def act(self, observation):
            power_w = torch.zeros_like(observation.queue)
            power_w[:, observation.slot % 6] = 1
            return replace(super().act(observation), power_w=power_w)

    assert min(step.scores.mean(step.scores.outage).min() for step in steps_of(OneUser)) == pytest.approx(5 / 6)


def test_propulsion_power():
    power_w = propulsion_power_w(torch.tensor([0.0, 5, 10, 15, 20], dtype=torch.float64), DEFAULT.uav)
    assert power_w.tolist() == pytest.approx([168.49, 143.6135, 126.0337, 138.5477, 178.3003], abs=1e-4)


@pytest.mark.parametrize(("bits", "loss_db"), [(1, 3.82), (2, 0.90), (3, 0.22)])
def test_quantising_an_aligned_beam(bits, loss_db):
    phases = 2 * math.pi * torch.rand(5000, 2, 64, generator=torch.Generator().manual_seed(0))
    applied = coefficients(torch.ones(5000), phases, SurfaceSettings(phase_bits=bits))[:, 0]
    gain = (applied * torch.exp(-1j * phases[:, 0])).sum(dim=-1).abs().square().mean() / 64**2
    assert -10 * gain.log10() == pytest.approx(loss_db, abs=0.015)


def test_phases_round_around_the_circle():
    assert quantise(torch.tensor([2 * math.pi - 0.01, -0.01, 1.5]), 2).tolist() == pytest.approx([0, 0, math.pi / 2])


@pytest.mark.parametrize(("eavesdroppers", "sop"), [(1, 0.245969), (2, 0.314517), (4, 0.387962)])
def test_rayleigh_secrecy_outage(eavesdroppers, sop):
    changes = {
        "vehicles": {"users": 1, "eavesdroppers": eavesdroppers},
        "surface.elements": 1,
        "service.min_secrecy_mbps": 10,
    }
    settings, count = config_of(changes).twin, 400_000
    noise = torch.randn(count, 1 + eavesdroppers, dtype=torch.complex64, generator=torch.Generator().manual_seed(0))
    everyone = torch.ones(count, 1 + eavesdroppers, dtype=torch.bool)
    direct = noise * (snr_of([10.0] + [0.0] * eavesdroppers).float() / RADIO.power_over_noise).sqrt()
    state = SlotState(direct, 0 * direct[..., None], everyone, everyone, torch.zeros(count, 1))
    rates = receive(state, torch.zeros(count), None, settings).rates_bps(torch.ones(count, 1), RADIO)
    assert score(*rates, state.queue, state.active_users, 0, settings).outage.mean() == pytest.approx(sop, abs=0.003)


@pytest.mark.parametrize("factor", [10, 0.5, 0])
def test_fading_is_rician(factor):
    scatter = next(Draws(episode_range("test", 0, 0, 64), DEFAULT, torch.device("cpu")).scatter).hops
    steady, diffuse = rician_amplitudes(torch.tensor(4.0), factor)
    theory = stats.rice(math.sqrt(2 * factor), scale=math.sqrt(2 / (1 + factor)))
    assert stats.kstest((steady + diffuse * scatter).abs().flatten(), theory.cdf).pvalue > 0.001


def test_draws_are_gaussian_into_the_tails_and_independent():
    scatter = Draws(episode_range("test", 0, 0, 128), DEFAULT, torch.device("cpu")).scatter
    values = torch.view_as_real(torch.stack([next(scatter).hops for _ in range(30)])).double() * 2**0.5
    for reach in (0.01, 1, 3, 4):
        expected = 2 * stats.norm.sf(reach) * values.numel()
        assert (values.abs() > reach).sum() == pytest.approx(expected, abs=4 * expected**0.5)
    for axis in range(values.dim()):  # Slots, episodes, links, elements, and the two parts.
        for power in (values, (values.square() - 1) / 2**0.5):
            assert (power * power.roll(1, axis)).mean().abs() < 5 / values.numel() ** 0.5


@pytest.mark.parametrize("mean", [0.01, 2, 1e5])
def test_arrivals_are_poisson(mean):
    settings = config_of({"service.arrival_rate": mean}).twin
    counts = torch.stack(list(Draws(episode_range("test", 0, 0, 512), settings, torch.device("cpu")).arrivals))
    for count in {math.floor(mean + spread * mean**0.5) for spread in (0, 1, 2)}:
        assert (counts <= count).double().mean() == pytest.approx(stats.poisson.cdf(count, mean), abs=0.005)


@given(snr_db, snr_db, st.floats(0.01, 3), st.sampled_from(["superposition", "orthogonal"]))
def test_share_needed_inverts_the_secrecy_rate(user_db, eavesdropper_db, goal_mbps, access):
    reception, radio = reception_of([user_db], [eavesdropper_db]), RadioSettings(access=access)
    needed = reception.shares_needed(torch.tensor([goal_mbps * 1e6], dtype=torch.float64), torch.ones(1), radio)
    reached = secrecy_rate_bps(*reception.rates_bps(needed.clamp(max=1), radio, apart=True)).item() / 1e6
    assert reached == pytest.approx(goal_mbps, rel=1e-6) if needed <= 1 else reached < goal_mbps


def test_one_user_can_get_nearly_all_the_power():
    assert to_shares(torch.tensor([1.0, -1, -1, -1, -1, -1]), torch.ones(6, dtype=torch.bool))[0] > 0.98


def test_the_surface_radiates_what_the_hardware_keeps():
    lossy = {"surface": {"reflect_efficiency": 0.8, "transmit_efficiency": 0.5, "phase_bits": 2}}
    for step in steps_of(Erratic, lossy):
        shares = torch.stack([0.8 * step.action.beta, 0.5 * (1 - step.action.beta)], dim=-1)
        assert torch.allclose(step.coefficients.abs().square(), shares[..., None], atol=1e-6)
        assert (2 * step.coefficients.angle()).sin().abs().max() < 1e-5


REFERENCE = {
    "paper": [(0.093, 12.9, 0.925, 0.042), (0.104, 11.2, 0.874, 0.043), (0.361, 3.8, 0.480, 0.200)],
    "urban": [(0.388, 9.1, 0.832, 0.294), (0.388, 8.8, 0.821, 0.295), (0.435, 6.8, 0.743, 0.332)],
}


def test_fixed_controllers_match_the_reference_figures():
    """Those of a separate implementation: secrecy, delay, SOP and SSR."""
    for preset, rows in REFERENCE.items():
        with open_world(config_of({"preset": preset} | FIRST_URBAN)) as world:
            twin = world.pooled_twin("test", 0, 512)
        for controller, (secrecy, delay, sop, ssr) in zip((NoSurface, RandomPhase, Beams), rows, strict=True):
            metrics = evaluate(twin, controller(twin.scene), episode_range("test", 0, 0, 2048))
            assert np.mean(metrics["secrecy_mbps"]) == pytest.approx(secrecy, rel=0.2)
            assert np.mean(metrics["delay_slots"]) == pytest.approx(delay, abs=0.6)
            assert np.mean(metrics["sop"]) == pytest.approx(sop, abs=0.03)
            assert np.mean(metrics["ssr"]) == pytest.approx(ssr, rel=0.2)
