"""The scenario's reward, in the forms that optimisers need. All of them come from the one function."""

from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from twin.service.reward import Reward, Scores, paper_reward, score, user_rewards
from twin.settings import TwinSettings


@dataclass(frozen=True)
class Goal:
    settings: TwinSettings
    reward: Reward = paper_reward
    device: torch.device | None = None

    def of_each_user(self, scores: Scores) -> Tensor:
        """The reward of a slot that held that user alone: [..., users]. Exact where the reward is a mean over users."""
        if self.reward is paper_reward:
            return user_rewards(scores, self.settings)
        alone = {name: part.unsqueeze(-1) for name, part in vars(scores).items() if name != "energy_j"}
        return self.reward(replace(scores, **alone), self.settings)

    def of_all_users(self, scores: Scores, more: Tensor) -> Tensor:
        """The reward times the seated users, plus their sum of `more`: [...]."""
        if self.reward is paper_reward:
            return ((user_rewards(scores, self.settings) + more) * scores.active).sum(dim=-1)
        return self.reward(scores, self.settings) * scores.active.sum(dim=-1) + (more * scores.active).sum(dim=-1)

    @cached_property
    def built_in(self) -> "Goal":
        """That of the built-in reward, under the same settings."""
        return self if self.reward is paper_reward else replace(self, reward=paper_reward)

    @cached_property
    def packet_price(self) -> float:
        """What a packet that is delivered in secret earns its user."""
        return max(0.0, self._slope("secret_packets", self.settings.service.arrival_rate))

    @cached_property
    def delay_price(self) -> float:
        """What a slot of delay costs."""
        return max(0.0, -self._slope("delay_slots", 1 / self.settings.queue_units))

    @cached_property
    def secrecy_price(self) -> float:
        """What a Mbit/s of secrecy capacity earns, whether or not it carries data."""
        return max(0.0, self._slope("secrecy_mbps", 1.0))

    @cached_property
    def wants_capacity(self) -> bool:
        """Whether anything is rewarded but delivery and thrift."""
        others = (self._slope(name, step) for name, step in (("rate_bps", 1e6), ("served", 1), ("outage", -1)))
        return bool(self.delay_price or self.secrecy_price or any(others))

    def _slope(self, name: str, step: float) -> float:
        """For a user whose secrecy rate just carries its load, in double precision."""
        service = self.settings.service
        queue = torch.full((1, 1), service.arrival_rate, dtype=torch.float64, device=self.device)
        rate_bps = queue * self.settings.packet_bps
        usual = score(rate_bps, 0 * rate_bps, queue, queue > 0, 0.0, self.settings)
        low, high = (
            self.of_each_user(replace(usual, **{name: getattr(usual, name) + by * step})) for by in (-0.1, 0.1)
        )
        return round((high - low).item() / (0.2 * step), 9)
