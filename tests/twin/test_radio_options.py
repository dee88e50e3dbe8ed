"""The surface's modes, the ways to share the band, what controllers know, and the further metrics."""

import math
from collections import deque
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from agents.classical.fixed import Beams, NoSurface
from agents.classical.planners import FlyingBeams, MaxWeight
from agents.optimiser.refined import Refined
from agents.policy import PolicyController
from agents.schemes import make_policy
from bridge.episodes import episode_range
from startwin_core.tensors import squared_magnitude, tensors_in
from tests.twins import Erratic, config_of, means_of, steps_of, tally_of, twin_of
from twin import draws
from twin.control.sensing import Sensing
from twin.radio.rates import Reception
from twin.radio.surface import coefficients
from twin.service.packets import delay_percentiles
from twin.settings.platform import SurfaceSettings
from twin.settings.radio import RadioSettings

MODES = ("energy-splitting", "mode-switching", "time-switching", "reflect-only")
seeds = st.integers(0, 2**32)


def random_coefficients(seed, **surface):
    generator = torch.Generator().manual_seed(seed)
    beta = torch.cat([torch.tensor([0.0, 1]), torch.rand(14, generator=generator)])
    phases = 20 * torch.randn(16, 2, 12, generator=generator)
    return beta, phases, coefficients(beta, phases, SurfaceSettings(elements=12, **surface)).expand(16, 2, 12)


@pytest.mark.parametrize("mode", MODES)
@given(seeds, st.booleans(), st.integers(0, 3), st.floats(0.1, 1))
def test_no_mode_radiates_more_than_it_receives(mode, seed, coupled, bits, efficiency):
    options = {"coupled_phases": coupled, "phase_bits": bits, "transmit_efficiency": efficiency}
    beta, _, applied = random_coefficients(seed, mode=mode, **options)
    reflected, transmitted = squared_magnitude(applied).unbind(dim=1)
    if mode == "time-switching":
        assert max(reflected.max(), transmitted.max()) < 1 + 1e-5
        reflected, transmitted = reflected * beta[:, None], transmitted * (1 - beta[:, None])
    assert torch.allclose(reflected + transmitted / efficiency, torch.ones(()), atol=1e-5)
    if mode == "mode-switching":
        assert (reflected * transmitted == 0).all()
    assert (reflected.mean(dim=-1) - (1 if mode == "reflect-only" else beta)).abs().max() < 0.5 / 12 + 1e-5


@given(seeds, st.sampled_from([0, 2, 3]))
def test_coupled_phases_differ_by_a_quarter_turn(seed, bits):
    _, phases, applied = random_coefficients(seed, coupled_phases=True, phase_bits=bits)
    assert (applied[2:, 0] / applied[2:, 1]).angle().cos().abs().max() < 1e-4
    if bits:
        assert (2 ** (bits - 1) * applied[2:].angle()).sin().abs().max() < 1e-4
    else:  # A side with all the power keeps its phases.
        assert torch.allclose(applied[[0, 1], [1, 0]], torch.exp(1j * phases[[0, 1], [1, 0]]), atol=1e-4)


@pytest.mark.parametrize(
    ("access", "rates", "leaks"),
    [
        ("superposition", [1 + 20 / 81, 1 + 8 / 3], [1 + 1 / 5, 1 + 4 / 2]),
        ("noma", [1 + 20, 1 + 8 / 3], [1 + 1, 1 + 4 / 2]),
        ("orthogonal", [101**0.2, 11**0.8], [6**0.2, 6**0.8]),
    ],
)
def test_two_users_rates_in_closed_form(access, rates, leaks):
    found = Reception(torch.tensor([[[100.0, 10], [5, 5]]])).rates_bps(
        torch.tensor([0.2, 0.8]), RadioSettings(access=access)
    )
    assert (2 ** (torch.stack(found) / 1e7)).flatten().tolist() == pytest.approx(rates + leaks, rel=1e-5)


@given(seeds)
def test_noma_reaches_the_sum_capacity_between_equals(seed):
    share = torch.rand(5, generator=torch.Generator().manual_seed(seed)).softmax(dim=0)
    rate, _ = Reception(torch.full((1, 2, 5), 63.0)).rates_bps(share, RadioSettings(access="noma"))
    assert rate.sum() == pytest.approx(6e7, rel=1e-5)


@pytest.mark.parametrize("access", ["superposition", "noma"])
def test_time_switching_averages_two_whole_slots(access):
    radio = {"eavesdropper_side": "own", "access": access}
    step = steps_of(Erratic, {"preset": "paper", "surface.mode": "time-switching", "radio": radio})[3]
    state, share, beta = step.truth.state, step.action.power_w, step.action.beta[:, None]
    rate = secrecy = 0
    for side, time, lit in ((0, beta, state.reflect_side), (1, 1 - beta, ~state.reflect_side)):
        reflected = (state.cascaded * torch.exp(1j * step.action.phases[:, side, None])).sum(dim=-1)
        snr = (state.direct + lit * reflected).abs().square() * 10**12.4
        stronger = (snr[:, None, :6] > snr[:, :6, None]).float()
        others = (stronger @ share[..., None])[..., 0] if access == "noma" else 1 - share
        user, eavesdropper = (
            1e7 * torch.log2(1 + share * each / (others * each + 1))
            for each in (snr[:, :6], snr[:, 6:].amax(dim=-1, keepdim=True))
        )
        rate, secrecy = rate + time * user, secrecy + time * (user - eavesdropper).relu()
    assert torch.allclose(step.service.rate_bps, rate, rtol=1e-3, atol=5)
    assert torch.allclose(step.service.secrecy_bps, secrecy, rtol=1e-3, atol=5)


def test_secure_queues_drain_at_the_secrecy_rate():
    step = steps_of(Beams, {"service.secure_only": True})[9]
    assert torch.allclose(step.service.backlog, (step.truth.queue - step.service.secrecy_bps / 1.2e5).relu(), atol=1e-4)


def test_the_total_power_is_an_action_only_when_asked():
    free, fixed = (
        torch.stack([step.action.power_w.sum(dim=-1) for step in steps_of(Erratic, {"radio.power_control": on})])
        for on in (True, False)
    )
    assert torch.allclose(fixed, torch.ones(()))
    assert 1e-3 <= free.min() < 0.01 < 0.99 < free.max() < 1.0001


@pytest.mark.parametrize("knowledge", ["channel", "position", "none"])
@pytest.mark.parametrize(
    ("name", "antennas"),
    [*((name, 1) for name in ("hcsac", "hcsac-paper", "refined", "lyapunov", "max-weight")), ("refined", 4)],
)
def test_what_is_hidden_cannot_change_an_action(name, antennas, knowledge):
    """The eavesdroppers get other fading and shadowing or, where nothing is known of them, other places too."""
    changes = {
        "preset": "3gpp",
        "surface.elements": 16,
        "service.secure_only": False,  # Otherwise a queue would tell of its past secrecy rates.
        "radio": {"eavesdropper_knowledge": knowledge, "csi_error": 0.1, "bs_antennas": antennas},
    }
    config, episodes = config_of(changes), episode_range("test", 0, 0, 16)
    policy = make_policy(name if name == "hcsac-paper" else "hcsac", config.twin, config.learner)

    def actions(seed):
        generator = torch.Generator().manual_seed(seed)

        def disturb(values):
            return torch.cat([values[:, :-2], values[:, -2:] * 10 ** torch.randn((), generator=generator)], dim=1)

        with twin_of(changes) as twin, pytest.MonkeyPatch.context() as patch, torch.no_grad():
            links, seats, shadowed = draws._links, twin._seats_by_slot, Sensing._unmapped_gain
            patch.setattr(
                draws,
                "_links",
                lambda *of: (replace(s, direct=disturb(s.direct), hops=disturb(s.hops)) for s in links(*of)),
            )
            patch.setattr(Sensing, "_unmapped_gain", lambda *of: disturb(shadowed(*of)))
            if knowledge == "none":
                patch.setattr(twin, "_seats_by_slot", lambda of: ((*rest, disturb(xyz)) for *rest, xyz in seats(of)))
            learned = PolicyController(twin.scene, policy)
            controller = {
                "refined": Refined(learned, 2, config.optimiser),
                "lyapunov": Refined(FlyingBeams(twin.scene), 2, config.optimiser),
                "max-weight": MaxWeight(twin.scene),
            }.get(name, learned)
            controller.reset(episodes)
            steps = [twin.step(controller.act(twin.reset(episodes)))]
            steps += [twin.step(controller.act(twin.advance())) for _ in range(2)]
        return torch.cat([part.flatten() for step in steps for part in tensors_in(step.action)]), steps[0].service

    (one, served), (other, served_otherwise) = actions(0), actions(1)
    assert not torch.equal(served.leak_bps, served_otherwise.leak_bps)
    assert torch.equal(one, other) == (knowledge != "channel")


def test_a_position_gives_an_eavesdroppers_mean_gain():
    gains = []

    class Watching(Beams):
        def act(self, observation):
            gains.append(observation.state)
            return super().act(observation)

    steps = steps_of(Watching, {"preset": "paper", "radio.eavesdropper_knowledge": "position"}, episodes=32)
    ratios = [
        step.truth.state.gain_with(step.coefficients @ step.truth.state.cascaded.mT)
        / seen.gain_with(step.coefficients @ seen.cascaded.mT)
        for step, seen in zip(steps, gains, strict=True)
    ]
    assert torch.stack(ratios)[..., 6:].mean() == pytest.approx(1, abs=0.05)


@given(seeds)
def test_delay_percentiles_match_a_queue_of_single_packets(seed):
    rng, waits = np.random.default_rng(seed), []
    arrivals, service = rng.poisson(2, (3, 20)), rng.exponential(rng.uniform(0.5, 4), (3, 20)).round(1)
    backlog = np.zeros((3, 20))
    for user in range(3):
        queue, packets = 0.0, deque()
        for slot in range(20):
            backlog[user, slot] = queue = round(max(queue - service[user, slot], 0), 6)
            waits += [slot - packets.popleft() for _ in range(len(packets) - math.ceil(queue))]
            packets += [slot] * arrivals[user, slot]
            queue += arrivals[user, slot]
        waits += [20 - slot for slot in packets]
    found = delay_percentiles(torch.tensor(arrivals[None]).float(), torch.tensor(backlog[None]).float(), (50, 95, 99))
    assert found[:, 0].tolist() == np.percentile(waits, (50, 95, 99), method="inverted_cdf").tolist()


def test_the_further_metrics_follow_their_definitions():
    steps = steps_of(Beams, {"episode.slots": 300, "service.deadline_s": 0}, episodes=2)
    metrics, rates = tally_of(steps), sum(step.service.rate_bps.double() for step in steps)
    secret_bits = sum(step.service.secrecy_bps.double().sum(dim=-1) for step in steps)
    shares = []
    for step in steps:
        state = step.truth.state
        own = torch.where(state.reflect_side[..., None], step.coefficients[:, :1], step.coefficients[:, 1:])
        surface = (state.cascaded * own).sum(dim=-1).abs().square()
        shares.append((surface / (surface + state.direct.abs().square()))[:, :6])
    expected = {
        "fairness": rates.sum(dim=-1) ** 2 / (6 * rates.square().sum(dim=-1)),
        "final_backlog_packets": (steps[-1].service.backlog + steps[-1].arrivals).sum(dim=-1),
        "secrecy_kbit_per_j": secret_bits / 1e3 / (300 * 169.49),
        "surface_share": torch.stack(shares).mean(dim=(0, 2)),
        "dropped_packets": torch.zeros(2),
    }
    for name, values in expected.items():
        assert metrics[name] == pytest.approx(values.tolist(), rel=1e-4)


def test_a_controller_that_serves_nobody_has_long_delays_and_no_fairness():
    class Silent(NoSurface):
        def act(self, observation):
            return replace(super().act(observation), power_w=0 * observation.queue)

    metrics = tally_of(steps_of(Silent, {"service.deadline_s": 0}))
    assert metrics["delay_p50_slots"].mean() == pytest.approx(15.5, abs=1)
    assert np.isnan(metrics["fairness"]).all()
    assert (metrics["surface_share"] == 0).all()


@pytest.mark.parametrize(
    ("better", "worse"),
    [
        *(({}, {"surface.mode": mode}) for mode in MODES[1:]),
        ({}, {"surface.coupled_phases": True}),
        ({"surface.phase_bits": 2}, {"surface.phase_bits": 1}),
        ({}, {"radio.csi_error": 1}),
        ({}, {"radio.eavesdropper_knowledge": "position"}),
        ({"radio.eavesdropper_knowledge": "position"}, {"radio.eavesdropper_knowledge": "none"}),
        ({"radio.access": "noma"}, {}),
        ({"radio.access": "orthogonal"}, {}),
        ({}, {"service.secure_only": True}),
        ({"surface.mount": "building"}, {}),
    ],
    ids=str,
)
def test_less_freedom_less_knowledge_or_more_interference_costs_an_optimiser_reward(better, worse):
    assert refined_reward(*better.items()) > refined_reward(*worse.items())


@cache
def refined_reward(*changes):
    scenario = {"preset": "paper", "episode.slots": 6} | dict(changes)
    return means_of(lambda scene: Refined(Beams(scene), 8, config_of().optimiser), scenario, episodes=48)["reward"]
