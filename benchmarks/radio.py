"""Zero-forcing beside Sionna PHY, and one user's best phases beside a semidefinite relaxation in CVXPY."""

import sys
from collections.abc import Iterator
from statistics import median

import numpy as np
import torch
from timing import Row, seconds_of

from agents.classical.fixed import equal_beams
from agents.optimiser.backlog import drift
from agents.optimiser.objective import Objective
from agents.optimiser.refine import refine
from agents.policy import Proposals
from startwin.config.compose import compose
from startwin_core.tensors import map_tensors, squared_magnitude
from twin.channel.fading import Links
from twin.control.action import Action
from twin.control.observation import Observation
from twin.radio.precoder import Streams, design
from twin.radio.slot import equal_streams
from twin.service.goal import Goal
from twin.settings import TwinSettings

ANTENNAS, ELEMENTS, PROBLEMS, RANDOMISATIONS = 16, 64, 8, 1000


def _settings(users: int, antennas: int) -> TwinSettings:
    """With the power and the noise both 1."""
    radio = {"bs_antennas": antennas, "noise_dbm": 0, "power_dbm": 0, "bandwidth_mhz": 1}
    others = {"vehicles": {"users": users, "eavesdroppers": 0}, "surface": {"mode": "reflect-only"}}
    return compose(
        {"preset": "paper", "radio": radio, "reward": {"delay": 0, "service": 0, "outage": 0}, **others}
    ).twin


def _drawn(*shape: int) -> torch.Tensor:
    return torch.randn(shape, dtype=torch.complex64, generator=torch.Generator().manual_seed(sum(shape)))


def zero_forcing() -> Iterator[Row]:
    from sionna.phy.mimo import rzf_precoding_matrix

    for users, count in ((6, 20_000), (12, 20_000), (6, 1)):
        settings, rows = _settings(users, ANTENNAS), 3 * _drawn(count, users, ANTENNAS)

        def ours(rows: torch.Tensor = rows, settings: TwinSettings = settings) -> torch.Tensor:
            precoder = design(
                rows, rows[:, :0], Streams(torch.full(rows.shape[:2], settings.radio.power_w / rows.shape[1])), settings
            )
            sinrs, _ = settings.radio.access_scheme.sinrs(precoder.powers_at(rows)[0], precoder.shares.unsqueeze(-2))
            return sinrs.diagonal(dim1=-2, dim2=-1)

        def theirs(rows: torch.Tensor = rows, users: int = users) -> torch.Tensor:
            powers = (rows @ rzf_precoding_matrix(rows, alpha=float(users))).abs().square() / users
            signals = powers.diagonal(dim1=-2, dim2=-1)
            return signals / (powers.sum(dim=-1) - signals + 1)

        torch.testing.assert_close(ours(), theirs(), rtol=1e-3, atol=1e-3)
        ratio = median(seconds_of(theirs) / seconds_of(ours) for _ in range(9 if count > 1 else 999))
        size = f"{users} users, {count:,} at once"
        yield Row(f"Zero-forcing and SINRs, {ANTENNAS} antennas", size, "Sionna PHY", f"{ratio:.1f}x", "2x")


def _relaxed_gain(paths: np.ndarray) -> float:
    """Wu and Zhang (2019): the best of Gaussian draws about the relaxation. The last of the paths is the direct one."""
    import cvxpy

    outer = cvxpy.Variable((len(paths),) * 2, hermitian=True)
    gain = cvxpy.real(cvxpy.trace(paths.conj() @ paths.T @ outer))
    cvxpy.Problem(cvxpy.Maximize(gain), [outer >> 0, cvxpy.diag(outer) == 1]).solve(solver=cvxpy.SCS)
    values, vectors = np.linalg.eigh(outer.value)
    draws = vectors * values.clip(min=0) ** 0.5 @ _drawn(len(paths), RANDOMISATIONS).numpy()
    return float((np.abs(paths.T @ (draws / np.abs(draws))) ** 2).sum(axis=0).max())


def best_phases() -> Iterator[Row]:
    """With 4 antennas, so that there is no closed form. Ours takes the fewest steps that match the mean gain."""
    settings, many = _settings(1, 4), 512
    links = Links(_drawn(many, 1, 4), _drawn(many, ELEMENTS, 4), _drawn(many, 1, ELEMENTS) / 8)
    paths = torch.cat([links.air.conj().mT * links.feeder, links.direct], dim=1)
    goal, gains = Goal(settings), []
    _relaxed_gain(paths[0, :4].numpy())
    theirs_s = seconds_of(lambda: gains.extend(_relaxed_gain(each) for each in paths[:PROBLEMS].numpy())) / PROBLEMS

    def ours(episodes: slice, steps: int) -> torch.Tensor:
        own = map_tensors(lambda part: part[episodes], links)
        seated, queue = torch.ones(len(own.air), 1, dtype=torch.bool), torch.zeros(len(own.air), 1)
        seen = Observation(0, None, None, None, seated, None, seated, None, own, queue, None, None, None)
        state = seen.with_feed(settings).state
        start = Action(queue, torch.ones(len(queue)), equal_beams(state), equal_streams(state, settings).power_w)
        objective = Objective(state, torch.zeros(4), drift(state, 1, 0.0, settings), goal)
        phases = refine(Proposals.only(start).starts, objective, steps, 0.25).phases[:, 0]
        turns = torch.nn.functional.pad(phases, (0, 1)).mul(1j).exp()
        return squared_magnitude((turns.unsqueeze(-1) * paths[episodes]).sum(dim=1)).sum(dim=-1)

    for steps in (5, 10, 20, 40, 80, 160):
        if (quality := ours(slice(PROBLEMS), steps).mean() / np.mean(gains)) >= 1:
            break
    print(f"{steps} steps reach {quality:.4f} of the relaxation's gain, in its {theirs_s:.2f} s", file=sys.stderr)
    for count in (1, many):
        ours_s = median(seconds_of(lambda count=count: ours(slice(count), steps)) for _ in range(9)) / count
        size, result = (
            f"{ELEMENTS} elements, {count} at once",
            f"{theirs_s / ours_s:,.0f}x, at {quality:.3f} of its gain",
        )
        yield Row("One user's best phases", size, "relaxation in CVXPY", result, "1,000x")
