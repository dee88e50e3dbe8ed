"""The one radio core: its matrix of received powers, its options, and the planners that ask it."""

from dataclasses import replace

import pytest
import torch

from agents.classical.fixed import Beams
from agents.classical.planners import FlyingBeams
from tests.conftest import TINY
from tests.twins import Erratic, config_of, means_of, steps_of
from twin.options import ACCESS_SCHEMES, SURFACE_MODES
from twin.radio.budget import LinkBudget
from twin.radio.slot import receive
from twin.scene import Scene

SHORT = {"episode.slots": 4, "surface.elements": 16}


@pytest.mark.parametrize("mode", list(SURFACE_MODES))
@pytest.mark.parametrize("access", list(ACCESS_SCHEMES))
@pytest.mark.parametrize(("preset", "eavesdroppers"), [("urban", 2), ("paper", 2), ("paper", 0)])
def test_the_shortcut_for_one_antenna_equals_the_whole_matrix(mode, access, preset, eavesdroppers):
    options = {"surface.mode": mode, "radio.access": access, "vehicles.eavesdroppers": eavesdroppers}
    for step in steps_of(Erratic, SHORT | options | {"preset": preset, "radio.power_control": True}):
        action, settings = step.action, step.scene.settings
        matrix = receive(step.truth.with_feed(settings).state, action.beta, action.phases, settings, action.streams)
        assert matrix.snrs.shape[-1] == 6 <= matrix.snrs.shape[-2]
        rate, leak = matrix.rates_bps(matrix.shares, settings.radio)
        assert torch.allclose(rate, step.service.rate_bps, rtol=1e-4, atol=5)
        assert torch.allclose(leak, step.service.leak_bps, rtol=1e-4, atol=50)


def test_a_reflecting_panel_has_no_budget_for_the_cars_behind_it():
    scene = steps_of(Beams, SHORT)[0].scene
    paths = scene.paths(scene.uav_start_xyz_m[None, None], torch.tensor([[[100.0, 250, 1.5], [400, 250, 1.5]]]))
    both, one = (
        LinkBudget.of(paths, config_of(SHORT | {"surface.mode": mode}).twin).beam_snr.flatten().tolist()
        for mode in ("energy-splitting", "reflect-only")
    )
    assert one == [both[0], 0] != both


def test_a_planner_keeps_the_cars_before_a_reflecting_panel():
    """A plan for a panel that also transmits flies west, to the BS, and leaves nearly every car behind."""
    scenario = {"preset": "paper", "surface.mode": "reflect-only"}

    def unaware(scene):
        return FlyingBeams(Scene(scene.site, config_of({"preset": "paper"}).twin))

    aware, blind = (
        torch.stack([step.truth.reflect_side[:, :6] for step in steps_of(plan, scenario, 16)[10:]]).float().mean()
        for plan in (FlyingBeams, unaware)
    )
    assert aware > blind + 0.25


@pytest.fixture
def toys(monkeypatch):
    """The one line that each needs."""
    monkeypatch.setitem(SURFACE_MODES.addresses, "transmit-only", "tests.twin.radio.toys:TransmitOnly")
    monkeypatch.setitem(ACCESS_SCHEMES.addresses, "half-cancelled", "tests.twin.radio.toys:HalfCancelled")


def test_a_new_mode_and_a_new_scheme_act_in_the_model(toys):
    step = steps_of(Beams, SHORT | {"surface.mode": "transmit-only", "radio.access": "half-cancelled"})[0]
    assert step.coefficients.abs().mean(dim=(0, 2)).tolist() == pytest.approx([0, 1])
    state = step.truth.state
    by_surface = (state.cascaded * step.coefficients[:, 1:]).sum(dim=-1) * ~state.reflect_side
    snr = (state.direct + by_surface).abs().square()[:, :6] * 10**12.4
    assert torch.allclose(step.service.rate_bps, 1e7 * torch.log2(1 + snr / (2.5 * snr + 6)), rtol=1e-3, atol=5)


@pytest.mark.parametrize("option", [("surface.mode", "transmit-only"), ("radio.access", "half-cancelled")])
def test_a_planner_and_a_learner_run_on_a_new_option(cli, toys, option):
    scenario = ["--preset=paper", "--set=episode.slots=8", "--set={}={}".format(*option)]
    cli("train", "--out=run", *scenario, *TINY)
    quick = ["--set=optimiser.steps=5", "--set=optimiser.max_price=0"]
    floor = means_of(Beams, {"preset": "paper", "episode.slots": 8, option[0]: option[1]}, episodes=8)["reward"]
    for controller in (["lyapunov", *scenario, *quick], ["run"]):
        assert cli("eval", *controller, "--episodes=8", "--traffic=recorded", "--json").json["reward"]["mean"] > floor


def test_the_slot_model_has_gradients_in_the_channels():
    seen = steps_of(Beams, SHORT)[0].truth
    air = seen.channels.air.clone().requires_grad_()
    cascaded = replace(seen, channels=replace(seen.channels, air=air)).state.cascaded
    torch.testing.assert_close(cascaded.detach(), seen.state.cascaded, atol=0, rtol=1e-5)
    torch.testing.assert_close(
        *torch.autograd.grad(cascaded.real.sum(), air), seen.channels.feeder[:, None].expand_as(air), atol=0, rtol=1e-5
    )
