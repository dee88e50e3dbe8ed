from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from agents.classical.fixed import Beams
from agents.classical.planners import FlyingBeams, MaxWeight
from agents.optimiser.objective import Objective, drift
from agents.optimiser.refine import Refined, refine
from agents.policy import Proposals
from agents.settings import OptimiserSettings
from bridge.episodes import episode_range
from tests.twins import config_of, means_of, steps_of, twin_of
from twin.control.beam_action import PathStatistics, _Unit, beam_phases
from twin.control.controller import evaluate
from twin.radio.rates import Reception
from twin.radio.slot import SlotState, receive

PAPER = {"preset": "paper"}


def refined(inner, steps):
    return lambda scene: Refined(inner(scene), steps, OptimiserSettings())


@given(st.integers(0, 2**32), st.sampled_from(["superposition", "orthogonal"]), st.booleans())
def test_no_random_split_of_the_power_beats_the_computed_one(seed, access, secure_only):
    settings = config_of({"vehicles.users": 3, "radio.access": access, "service.secure_only": secure_only}).twin
    generator, everyone = torch.Generator().manual_seed(seed), torch.ones(1, 5, dtype=torch.bool)
    reception = Reception(10 ** (-1.6 + 4 * torch.rand(1, 1, 2, 3, generator=generator)))
    state = SlotState(None, None, everyone, everyone, 20 * torch.rand(1, 3, generator=generator))
    objective = Objective(state, torch.tensor([0.0, 3, 0]), drift(state, 10, 0.5, settings), settings)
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
    objective = Objective(state, torch.zeros(3), drift(state, 10, 0.5, settings), settings)

    def value(action):
        return objective.user_values(receive(state, action.beta, action.phases, settings), action.power_w).sum(dim=-1)

    action = refine(Proposals.only(step.action).starts, objective, 10, 0.2)
    gain = value(action) - value(step.action)
    assert action.power_w.sum(dim=-1).max() < 1.0001
    assert gain.min() > -1e-3
    assert gain.mean() > 3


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
    with twin_of() as twin:
        controller, episodes = refined(FlyingBeams, 1)(twin.scene), episode_range("test", 0, 0, 64)
        free = evaluate(twin, controller, episodes)["sop"].mean()
        controller.calibrate(twin, episodes)
        assert evaluate(twin, controller, episodes)["sop"].mean() < 0.76 < free


def test_a_long_optimiser_is_priced_for_its_own_steps(monkeypatch):
    """Prices found with fewer steps would make it keep the limit by more than it needs to, and lose reward."""
    monkeypatch.setattr("agents.optimiser.refine.CALIBRATION_STEPS", 1)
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
