"""The paper's own learner: raw phases, Table 4's networks, and eqs. 52-56 and 61-63 as printed."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from agents.networks.gaussian import Gaussian
from agents.networks.layers import Linear
from agents.policy import Policy
from agents.rivals.sac import Sac
from agents.training.learner import Setup
from agents.training.optimisers import Temperatures
from twin.control.action import Action, from_raw, high_level_layout, raw_layout
from twin.control.flat_state import flat_size, flat_state, seated_users
from twin.control.observation import Observation
from twin.environment import Step
from twin.scene import Scene
from twin.settings import TwinSettings

HIDDEN = (256, 256, 128)
INITIAL_TEMPERATURE = 0.2
HAS_BFLOAT16 = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
BATCH_WORTH_BFLOAT16 = 128
"""The hidden layers of an update use bfloat16 where the CPU multiplies it natively. The weights stay float32."""


class Perceptron(nn.Module):
    """[batch, inputs] -> [copies, batch, outputs]."""

    def __init__(self, inputs: int, outputs: int, generator: torch.Generator, copies: int = 1) -> None:
        super().__init__()
        self.copies = copies
        self.hidden = nn.ModuleList(Linear(copies, *sizes, generator) for sizes in pairwise((inputs, *HIDDEN)))
        self.last = Linear(copies, HIDDEN[-1], outputs, generator, gain=0.1)

    def forward(self, values: Tensor) -> Tensor:
        if HAS_BFLOAT16 and values.is_cpu and len(values) >= BATCH_WORTH_BFLOAT16:
            values = values.bfloat16()
        values = values.expand(self.copies, *values.shape)
        for layer in self.hidden:
            values = layer(values).relu_()
        return self.last(values.float())


class RawPolicy(Policy):
    """Eq. 50 on the flat state. It serves only the numbers of users and elements that it was made for."""

    def __init__(self, settings: TwinSettings, generator: torch.Generator) -> None:
        super().__init__()
        self._made_for = settings
        high_level_size = high_level_layout(settings).size
        low_level_size = raw_layout(settings).size - high_level_size
        self.high = Perceptron(flat_size(settings), 2 * high_level_size, generator)
        self.low = Perceptron(flat_size(settings) + high_level_size, 2 * low_level_size, generator)

    def perceive(self, observation: Observation, scene: Scene, rngs: Sequence[np.random.Generator]) -> Tensor:
        return flat_state(observation, scene, self._made_for)

    def sample(self, seen: Tensor, generator: torch.Generator | None, settings: TwinSettings) -> tuple[Tensor, Tensor]:
        """Squashed outputs, and their joint log density [batch, 1]."""
        high, high_log_prob = Gaussian(*self.high(seen)[0].chunk(2, dim=-1)).squashed(generator)
        low, low_log_prob = Gaussian(*self.low(torch.cat([seen, high], dim=-1))[0].chunk(2, dim=-1)).squashed(generator)
        return torch.cat([high, low], dim=-1), (high_log_prob.sum(dim=-1) + low_log_prob.sum(dim=-1))[:, None]

    def to_action(self, seen: Tensor, outputs: Tensor, settings: TwinSettings) -> Action:
        return from_raw(outputs, seated_users(seen, settings), settings)

    def act(self, seen: Tensor, settings: TwinSettings) -> Action:
        return self.to_action(seen, self.sample(seen, None, settings)[0], settings)


class RawCritics(Perceptron):
    def __init__(self, settings: TwinSettings, generator: torch.Generator) -> None:
        super().__init__(flat_size(settings) + raw_layout(settings).size, 1, generator, copies=2)

    def forward(self, seen: Tensor, outputs: Tensor, settings: TwinSettings) -> Tensor:  # type: ignore[override]
        return super().forward(torch.cat([seen, outputs], dim=-1))[..., 0]


class PaperHcSac(Sac):
    """Algorithm 1: uniform actions while warming up, rewards shaped when stored, and multipliers that only grow."""

    unsaved = (*Sac.unsaved, "_violations")

    def __init__(self, policy: RawPolicy, critics: RawCritics, setup: Setup) -> None:
        self._outputs_count = raw_layout(setup.scenarios[0]).size
        super().__init__(policy, critics, setup, plain=True)

    def make_temperatures(self) -> Temperatures:
        return Temperatures([-self._outputs_count], self.device, INITIAL_TEMPERATURE, self.learner.learning_rate)

    def exploring_outputs(self, seen: Tensor, settings: TwinSettings) -> Tensor:
        if self.replay.added >= self.learner.warm_up_slots:
            return super().exploring_outputs(seen, settings)
        return 2 * torch.rand(len(seen), self._outputs_count, generator=self.generator, device=self.device) - 1

    def stored_reward(self, step: Step, settings: TwinSettings) -> Tensor:
        scores, limits = step.scores, settings.limits
        overspent_j = (
            step.truth.energy_used_j
            + step.energy_j
            - (step.index + 1) * settings.slot_energy_limit_j / settings.episode.frames
        )
        excess = [
            scores.mean(scores.delay_slots) - limits.delay_slots,
            scores.mean(scores.outage) - limits.sop,
            overspent_j,
            scores.mean(step.leaked_packets) / settings.service.arrival_rate - limits.leaked_share
            if limits.leaked_share < 1
            else 0 * overspent_j,
        ]
        self._violations = torch.stack(excess, dim=-1).clamp(min=0)  # Eqs. 52-55.
        return step.reward - self._violations @ self.policy.multipliers  # Eq. 56.

    def learn(self, progress: float) -> None:
        super().learn(progress)
        self.policy.multipliers += self.learner.learning_rate * self._violations.mean(dim=0)  # Eqs. 61-63.
