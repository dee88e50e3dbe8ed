from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from agents.classical.fixed import Beams
from agents.classical.flight_plan import FlightPlan
from agents.classical.planners import CirclingWithoutSurface, FlyingBeams, MaxWeight
from agents.optimiser.backlog import drift, later_chances
from agents.optimiser.objective import Objective
from agents.optimiser.refine import refine
from agents.optimiser.refined import Refined
from agents.policy import Proposals
from agents.settings import OptimiserSettings
from bridge.episodes import episode_range
from startwin.playing.world import world_of
from tests.twins import FIRST_URBAN, config_of, means_of, steps_of, twin_of
from twin.control.beam_action import PathStatistics, _Unit, beam_phases
from twin.control.controller import evaluate, play
from twin.control.knowledge import Nothing
from twin.radio.rates import Reception
from twin.radio.slot import receive
from twin.radio.state import SlotState
from twin.service.goal import Goal

PAPER = {"preset": "paper"}


def refined(inner, steps, starts=1):
    return lambda scene: Refined(inner(scene), steps, OptimiserSettings(starts=starts))


def objective_of(state, settings, multipliers=(0.0, 0, 0), chances=None):
    return Objective(state, torch.tensor((*multipliers, 0)), drift(state, 10, 0.5, settings), Goal(settings), chances)


@given(st.integers(0, 2**32), st.sampled_from(["superposition", "orthogonal"]), st.booleans())
def test_no_random_split_of_the_power_beats_the_computed_one(seed, access, secure_only):
    settings = config_of(
        FIRST_URBAN | {"vehicles.users": 3, "radio.access": access, "service.secure_only": secure_only}
    ).twin
    generator, everyone = torch.Generator().manual_seed(seed), torch.ones(1, 5, dtype=torch.bool)
    reception = Reception(10 ** (-1.6 + 4 * torch.rand(1, 1, 2, 3, generator=generator)))
    state = SlotState(None, None, everyone, everyone, 20 * torch.rand(1, 3, generator=generator))
    objective = objective_of(state, settings, (0.0, 3, 0))
    shares = objective.best_shares(reception)
    tries = (3 * torch.randn(5000, 1, 3, generator=generator)).softmax(dim=-1)
    assert shares.sum() == pytest.approx(1)
    best, tried = (objective.user_values(reception, each).sum(dim=-1).max() for each in (shares, tries))
    assert tried < best + 0.25 + 0.01 * best.abs()


@pytest.mark.parametrize(
    "changes",
    [
        PAPER,
        {},
        {"radio": {"access": "noma", "power_control": True}, "surface.mode": "mode-switching"},
        {"surface.mode": "time-switching", "service.secure_only": True},
        {"surface": {"coupled_phases": True, "phase_bits": 2}},
    ],
)
def test_refining_never_lowers_the_objective(changes):
    step = steps_of(Beams, changes, episodes=16)[10]
    state, settings = step.truth.state, step.scene.settings
    objective = objective_of(state, settings)

    def value(action):
        return objective.user_values(receive(state, action.beta, action.phases, settings), action.power_w).sum(dim=-1)

    action = refine(Proposals.only(step.action).starts, objective, 10, 0.2)
    gain = value(action) - value(step.action)
    assert action.power_w.sum(dim=-1).max() < 1.0001
    assert gain.min() > -1e-3
    assert gain.mean() > 1


def test_an_optimiser_sees_only_estimates():
    """With useless estimates, its phases must do no better than random ones."""

    def beam_gain(csi_error):
        steps = steps_of(refined(Beams, 5), PAPER | {"radio.csi_error": csi_error, "vehicles.users": 1}, episodes=16)
        paths = torch.stack([step.truth.state.cascaded[:, 0] for step in steps])
        applied = torch.stack([step.coefficients for step in steps])
        received = (applied * paths[:, :, None]).sum(dim=-1).abs().square().sum(dim=-1)
        return (received / paths.abs().square().sum(dim=-1)).mean()

    assert beam_gain(10) < 1.3
    assert beam_gain(0) > 20


def test_lyapunov_reaches_the_reference_optimiser():
    assert means_of(refined(FlyingBeams, 30), PAPER)["reward"] > 0.88


def test_the_virtual_queue_brings_sop_under_its_limit():
    with twin_of(FIRST_URBAN) as twin:
        controller, episodes = refined(FlyingBeams, 1)(twin.scene), episode_range("test", 0, 0, 64)
        free = evaluate(twin, controller, episodes)["sop"].mean()
        controller.calibrate(twin, episodes)
        assert evaluate(twin, controller, episodes)["sop"].mean() < 0.76 < free


def test_a_long_optimiser_is_priced_for_its_own_steps(monkeypatch):
    """Prices found with fewer steps would make it keep the limit by more than it needs to, and lose reward."""
    monkeypatch.setattr("agents.optimiser.refined.CALIBRATION_STEPS", 1)
    with twin_of({"preset": "paper", "episode.slots": 4, "limits.sop": 0.3}) as twin:
        controller, episodes = refined(Beams, 15)(twin.scene), episode_range("test", 0, 0, 64)
        controller.calibrate(twin, episodes)
        prices = controller.prices.clone()
        (short := refined(Beams, 1)(twin.scene)).calibrate(twin, episodes)
    assert prices[1] < short.prices[1] - 1


def test_the_flight_plan_keeps_a_tight_energy_budget_and_still_nears_the_bs():
    steps = steps_of(FlyingBeams, PAPER | {"limits.energy_j": 3900})
    assert sum(step.energy_j for step in steps).max() <= 3900
    assert (steps[-1].next_uav_xyz_m[:, :2] - torch.tensor([40, 235])).norm(dim=-1).mean() < 100


def test_max_weight_gives_one_user_a_perfect_beam():
    step = steps_of(MaxWeight, PAPER)[3]
    state, chosen = step.truth.state, step.action.power_w > 0
    aligned = (state.direct.abs() + state.cascaded.abs().sum(dim=-1))[:, :6].square() / 10**-12.4
    assert chosen.sum(dim=-1).tolist() == [1] * 4
    assert torch.allclose(step.service.rate_bps[chosen], 1e7 * torch.log2(1 + aligned[chosen]), rtol=1e-3)


def test_the_beam_action_points_at_users_and_away_from_eavesdroppers():
    settings, state = config_of(PAPER).twin, steps_of(Beams, PAPER, episodes=32)[0].truth.state
    state = replace(state, direct=state.direct * 1e-3)

    def gains(first_user, eavesdroppers):
        outputs, beta = (
            torch.tensor([first_user, *[-1.0] * 5, eavesdroppers, eavesdroppers]).expand(32, 8),
            torch.full((32,), 0.5),
        )
        phases = beam_phases(state, PathStatistics.of(state.cascaded), beta, outputs, settings)
        return (receive(state, beta, phases, settings).lit_snrs[..., 0] / settings.radio.power_over_noise).T

    (focused, leak), (_, nulled_leak) = gains(1.0, -1.0), gains(1.0, 0.3)
    assert torch.allclose(focused, 0.5 * state.cascaded[:, 0].abs().sum(dim=-1).square(), rtol=0.02, atol=0)
    assert (nulled_leak / leak).median() < 0.05  # 13 dB.


def test_the_beam_actions_gradient_is_right():
    values = torch.randn(5, dtype=torch.complex128, generator=torch.Generator().manual_seed(0), requires_grad=True)
    assert torch.autograd.gradcheck(_Unit.apply, values, atol=1e-4)


def test_prices_by_deadline_send_the_packet_that_would_expire():
    """Only one of two equal users can be served. The first has more packets, but they can wait."""
    settings, everyone = config_of({"vehicles.users": 2}).twin, torch.ones(1, 4, dtype=torch.bool)
    by_age = torch.tensor([[[5.0, 0, 0], [0, 0, 4]]])
    state = SlotState(None, None, everyone, everyone, by_age.sum(dim=-1), None, by_age)
    reception = Reception(torch.tensor([[[[1e4, 1e4], [3e3, 3e3]]]]))

    def served(ceiling):
        chances = later_chances(torch.full((1, 2), ceiling), torch.ones(1, 2), torch.ones(1), settings)
        return objective_of(state, settings, chances=chances).best_shares(reception).argmax().item()

    assert (served(0.0), served(0.8)) == (0, 1)


def test_further_starts_deliver_more_than_one():
    several, one = (means_of(refined(FlyingBeams, 5, starts), {"episode.slots": 10}) for starts in (5, 1))
    assert several["secure_delivery"] > one["secure_delivery"] + 0.01


def test_the_flight_plan_minds_the_eavesdroppers():
    step = steps_of(Beams, episodes=32)[1]
    plan, unaware = FlightPlan(step.scene), Nothing().reveal(step.truth, None, step.scene.settings)
    minding, ignoring = (plan.returns(seen)[1].amax(dim=-1) for seen in (step.truth, unaware))
    overheard = ~step.truth.blocked.direct[:, 6:].all(dim=-1)
    assert (minding[overheard] < 0.9 * ignoring[overheard]).float().mean() > 0.9


def test_lyapunov_delivers_far_more_with_the_surface_than_without():
    with_surface, without = (
        means_of(refined(inner, 3, 5), episodes=64)["secure_delivery"]
        for inner in (FlyingBeams, CirclingWithoutSurface)
    )
    assert with_surface > without + 0.15 > means_of(Beams, episodes=64)["secure_delivery"] + 0.15


def test_an_optimiser_pursues_a_users_own_reward():
    """One that pays for plain rate, which the built-in reward ignores."""

    def throughput(scores, settings):
        return scores.mean(scores.rate_bps) / 1e6

    def mean_rate_bps(reward):
        with world_of("intersection", config_of({"episode.slots": 4}).twin, reward=reward) as world:
            twin = world.twin("recorded")
            steps = play(twin, refined(FlyingBeams, 5, 3)(twin.scene), episode_range("test", 0, 0, 16))
            return torch.stack([step.service.rate_bps for step in steps]).mean()

    assert mean_rate_bps(throughput) > 1.5 * mean_rate_bps(None)


def test_random_splits_of_the_power_deliver_no_more_than_the_computed_one():
    step = steps_of(refined(FlyingBeams, 1, 3), {"episode.slots": 6}, episodes=48)[5]
    state, settings = step.truth.state, step.scene.settings
    objective, reception = objective_of(state, settings), receive(state, step.action.beta, step.action.phases, settings)
    tries = (3 * torch.randn(2000, 48, 6, generator=torch.Generator().manual_seed(0))).softmax(dim=-1)
    best, tried = objective.value(reception, objective.best_shares(reception)), objective.value(reception, tries)
    assert (tried.amax(dim=0) - best).relu().mean() < 0.005 * best.mean()
