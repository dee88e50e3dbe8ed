"""Published results, through our own radio code. docs/literature.md has their sources."""

import math
from dataclasses import replace

import numpy as np
import pytest
import scipy.linalg
import torch

import startwin
from agents.classical.fixed import NoSurface, equal_beams
from agents.classical.planners import MaxWeight
from agents.optimiser.alternating import wmmse_step
from agents.optimiser.objective import Objective
from agents.optimiser.refine import refine
from agents.policy import Proposals
from tests.towns import REAL_DATA, needs_real_data
from tests.twins import config_of
from twin.channel.fading import Links
from twin.control.action import Action
from twin.control.observation import Observation
from twin.geometry.uav import propulsion_power_w
from twin.radio.matrix import Rows
from twin.radio.slot import equal_streams, receive
from twin.service.goal import Goal
from twin.settings.platform import UavSettings


def problem(power, direct, feeder, air, users):
    """Settings and a state for given channels, with unit noise and rates in bit/s/Hz."""
    episodes, cars, antennas = direct.shape
    settings = config_of(
        {
            "preset": "paper",
            "radio": {"bs_antennas": antennas, "noise_dbm": 0, "power_dbm": 10 * math.log10(power)},
            "radio.bandwidth_mhz": 1,
            "surface": {"elements": air.shape[-1], "mode": "reflect-only"},
            "vehicles": {"users": users, "eavesdroppers": cars - users},
        }
    ).twin
    everyone, queue = torch.ones(episodes, cars, dtype=torch.bool), torch.zeros(episodes, users)
    seen = Observation(
        0, None, None, None, everyone, None, everyone, None, Links(direct, feeder, air), queue, *[None] * 3
    )
    return settings, seen.with_feed(settings).state


def rates_of(state, action, settings):
    received = receive(state, action.beta, action.phases, settings, action.streams)
    return [each / 1e6 for each in received.rates_bps(received.shares, settings.radio)]


def optimised(state, settings, reward, phases, steps):
    objective = Objective(state, torch.zeros(4), lambda delay: delay, Goal(settings, reward))
    start = Action(None, torch.ones(len(state.queue)), phases, equal_streams(state, settings).power_w)
    return refine(replace(Proposals.only(start).starts, move_m=state.queue), objective, steps, 0.25)


@pytest.fixture(scope="module")
def guo():
    stored = {name: torch.from_numpy(each) for name, each in np.load(REAL_DATA / "guo/channels.npz").items()}
    channels = stored["direct"], stored["bs_to_surface"], stored["surface_to_user"].conj_physical()
    return lambda power: (*problem(power, *channels, users=4), stored["weights"].float())


@needs_real_data
@pytest.mark.parametrize(("power", "nats"), [(1, 0.5813), (3.162, 1.0592), (10, 1.6941)])
def test_wmmse_without_a_surface_matches_guo(guo, power, nats):
    settings, state, weights = guo(power)
    rows, streams = Rows(state, torch.ones(100), None, settings), equal_streams(state, settings)
    for _ in range(100):
        streams = wmmse_step(rows, received := rows.powers(rows.precode(streams)), streams, weights)
    rate_bps, _ = received.rates_bps(received.shares, settings.radio)
    found = (rate_bps @ weights).mean().item() / 1e6 * math.log(2)
    assert found == pytest.approx(nats, rel=0.01)


@needs_real_data
def test_our_optimiser_beats_guos_best(guo):
    settings, state, weights = guo(1)

    def weighted_sum_rate(scores, settings):
        return (scores.rate_bps / 1e6 * weights).sum(dim=-1)

    action = optimised(state, settings, weighted_sum_rate, equal_beams(state), 150)
    found = (rates_of(state, action, settings)[0] @ weights).mean().item() * math.log(2)
    assert 0.9351 < found < 0.97


def test_the_secrecy_capacity_of_khisti_and_wornell():
    """Their precoder gives it, and our optimiser finds it."""
    rows = torch.tensor([[[1, 1j], [0.5, 0.2]]])
    settings, state = problem(10, rows, torch.zeros(1, 1, 2) * 1j, torch.zeros(1, 2, 1) * 1j, users=1)
    pencil = (np.eye(2) + 10 * np.outer(row.conj(), row) for row in rows[0].numpy())
    beam = torch.from_numpy(scipy.linalg.eigh(*pencil)[1][:, -1:]).cfloat()[None]
    theirs = Action(None, torch.ones(1), None, None, beam / beam.norm() * settings.radio.power_w**0.5)
    ours = optimised(state, settings, lambda scores, _: scores.mean(scores.secrecy_mbps), None, 100)
    for action, tolerance in ((theirs, 1e-5), (ours, 2e-3)):
        rate, leak = rates_of(state, action, settings)
        assert (rate - leak).item() == pytest.approx(3.746232, abs=tolerance)


def snrs_of(controller, gains_db, rician, changes, episodes=1):
    """Of one user, in the twin, under a law that gives the direct link and the two hops these gains."""
    steps, alone = [], {"vehicles.users": 1, "vehicles.eavesdroppers": 0}

    def law(rays, settings):
        return startwin.Propagation(-torch.tensor(gains_db)[rays.kind].expand_as(rays.distance_m), rician)

    startwin.evaluate(controller, episodes, settings=alone | changes, channel_law=law, on_step=steps.append)
    rates = torch.cat([step.service.rate_bps[step.truth.active] for step in steps])
    return 2 ** (rates.double() / 1e7) - 1


@pytest.mark.parametrize(("controller", "power_dbm"), [(NoSurface, 17.833), (MaxWeight, 0.452)])
def test_the_power_for_4_bits_of_bjornson_ozdogan_and_larsson(controller, power_dbm):
    lg = math.log10
    direct_db = 5 - (22.7 + 26 * lg(3) + 36.7 * lg(math.sqrt(6500)))
    hops_db = [dbi - (28 + 20 * lg(3) + 22 * lg(metres)) for dbi, metres in ((10, 80), (5, 10))]
    snrs = snrs_of(controller, [direct_db, *hops_db], 1e12, {"radio.power_dbm": power_dbm, "surface.elements": 100})
    assert (1 + snrs).log2().tolist() == pytest.approx([4] * len(snrs), abs=5e-4)


def test_the_square_law_of_wu_and_zhang():
    snrs = snrs_of(MaxWeight, [-300.0, -80, -80], 0.0, {"surface.elements": 1024}, episodes=8)
    found = snrs.mean().item() / (1024**2 * 1e-16 * 10**12.4)
    assert found == pytest.approx(math.pi**2 / 16, rel=0.01)


@pytest.mark.parametrize(
    ("powers", "snr_db"),
    [({"radio.power_dbm": 33.0103}, 39.08), ({"surface": {"gain_db": 100, "power_dbm": 30}}, 78.97)],
)
def test_the_passive_and_the_active_surface_of_zhang_and_dai(powers, snr_db):
    snrs = snrs_of(MaxWeight, [-300.0, -70, -70], 0.0, {"surface.elements": 256, "radio.noise_dbm": -100} | powers, 16)
    found = 10 * snrs.mean().log10().item()
    assert found == pytest.approx(snr_db, abs=0.1)


def test_zengs_induced_power_at_30_newtons():
    uav = UavSettings(payload_kg=10 / 9.81)
    hovering, cruising = propulsion_power_w(torch.tensor([0.0, 10]), uav).tolist()
    assert hovering - uav.blade_power_w == pytest.approx(162.82, abs=0.01)
    v_0 = math.sqrt(30 / (2 * 1.225 * 0.503))
    stated = UavSettings(induced_power_w=162.82, induced_speed_mps=v_0)
    assert cruising == pytest.approx(propulsion_power_w(torch.tensor(10.0), stated).item(), rel=1e-3)
