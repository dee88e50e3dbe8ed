"""The hierarchical policy (eqs. 49-50): a high-level actor for the move and beta, a low-level one for the radio."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from agents.beam_action import beam_phases
from agents.controller import Controller
from agents.features import CAR_FEATURES, PLACE_FEATURES, PROBES, STEADY_FEATURES, Situation, digest, log_snr
from agents.networks import CarNetwork, Groups
from twin.action import LOGIT_SCALE, Action, to_beta, to_move_m, to_power_w
from twin.environment import Observation
from twin.link import share_needed
from twin.scene import Scene
from twin.settings import TwinSettings
from twin.slot import gains_under, mean_over_active
from twin.surface import coefficients

INPUTS = CAR_FEATURES + STEADY_FEATURES + PLACE_FEATURES
RESULT_FEATURES = 7


@dataclass(frozen=True)
class Decision:
    """An action with two ways to spend the power.

    At a high SNR a user gains most with the whole power, since any other signal drowns its own. No gradient leads from
    sharing to that, so it is a choice of its own, and training weighs both options by their chances.
    """

    options: Action
    """Its powers are [2, batch, users]: shared by eq. 72, or all to the user with the largest share."""
    chances: Tensor
    """[2, batch]."""
    log_probs: Tensor
    """[batch, 2]: the mean log density of a high-level output, and of a low-level one."""

    @property
    def action(self) -> Action:
        shared_w, focused_w = self.options.power_w
        return replace(self.options, power_w=torch.where(self.chances[1, :, None] > 0.5, focused_w, shared_w))


def squash(mean: Tensor, spread: Tensor, generator: torch.Generator | None) -> tuple[Tensor, Tensor]:
    """Sample a tanh-squashed Gaussian, and give its log density. Without a generator, take the mode's centre."""
    if generator is None:
        return mean.tanh(), torch.zeros_like(mean)
    log_std = 3 * (spread + 0.5).tanh() - 3
    noise = torch.randn(mean.shape, generator=generator, device=mean.device)
    raw = torch.addcmul(mean, log_std.exp(), noise)
    log_slope = 2 * (math.log(2) - raw - nn.functional.softplus(-2 * raw))
    return raw.tanh(), -0.5 * noise.square() - 0.5 * math.log(2 * math.pi) - log_std - log_slope


class HighActor(nn.Module):
    """Chooses the move and beta.

    It says what each car's link is worth, and scores each probe by what would change there. So the move turns with the
    city, and nothing about one map can be memorised.
    """

    def __init__(self, width: int, generator: torch.Generator) -> None:
        super().__init__()
        self.network = CarNetwork(INPUTS, width, 1, PLACE_FEATURES + 4, generator)

    def forward(
        self, features: Tensor, situation: Situation, groups: Groups, generator: torch.Generator | None
    ) -> tuple[Tensor, Tensor]:
        outputs = self.network(features, groups)[0][0]
        changes = (situation.places - situation.places[:, :1]).flatten(-2)
        scores = (changes @ outputs[..., :PLACE_FEATURES].flatten(-2)[..., None])[..., 0] * (24 / features.shape[-2])
        reflect, transmit, _ = (groups.means @ outputs[..., PLACE_FEATURES:]).unbind(dim=-2)
        pace, move_spread, beta_spread, _ = (reflect + transmit).unbind(dim=-1)
        move = 2 * pace.tanh().exp()[:, None] * (scores.softmax(dim=-1) @ PROBES.to(scores.device))
        mean = torch.cat([move, (reflect - transmit)[:, 3:]], dim=-1)
        return squash(mean, torch.stack([move_spread, move_spread, beta_spread], dim=-1), generator)


class LowActor(nn.Module):
    """Chooses the beams for the given beta, sees what they would deliver, then shares out the power."""

    def __init__(self, width: int, generator: torch.Generator) -> None:
        super().__init__()
        self.beams = CarNetwork(INPUTS + 1, width, 2, 2, generator)
        self.power = CarNetwork(width + RESULT_FEATURES, width, 1, 4, generator)

    def forward(
        self,
        features: Tensor,
        beta: Tensor,
        situation: Situation,
        groups: Groups,
        settings: TwinSettings,
        generator: torch.Generator | None,
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Phases, both options for the power, their chances, and the mean log density."""
        state, users = situation.state, settings.vehicles.users
        own_share = groups.sides @ torch.stack([beta, 1 - beta], dim=-1)[..., None]
        outputs, hidden = self.beams(torch.cat([features, 2 * own_share - 1], dim=-1), groups)
        weights, beam_log_prob = squash(*outputs[0].unbind(dim=-1), generator)
        phases = beam_phases(state, situation.strength, beta, weights, settings)

        gain, spy_gain = gains_under(state, coefficients(beta, phases, settings.surface), settings)
        results = nn.functional.pad(_results(gain, spy_gain, state.queue, settings), (0, 0, 0, features.shape[1] - users))
        outputs, _ = self.power(torch.cat([hidden[0], results], dim=-1), groups)
        logits, power_log_prob = squash(*outputs[0, :, :users, :2].unbind(dim=-1), generator)
        shared_w = to_power_w(logits, state.active_users, settings)
        leader = nn.functional.one_hot(shared_w.argmax(dim=-1), users) * state.active_users
        focus, focus_log_prob = squash(*(outputs[0, :, :users, 2:] * leader[..., None]).sum(dim=1).unbind(dim=-1), generator)
        log_prob = mean_over_active(
            torch.cat([beam_log_prob, power_log_prob, focus_log_prob[:, None]], dim=-1),
            torch.cat([state.active, state.active_users, state.active_users.any(dim=-1, keepdim=True)], dim=-1),
        )
        power_w = torch.stack([shared_w, leader * settings.radio.power_w])
        return phases, power_w, torch.stack([1 - focus, 1 + focus]) / 2, log_prob


def _results(gain: Tensor, spy_gain: Tensor, queue: Tensor, settings: TwinSettings) -> Tensor:
    """Each user's SNR and leak under the chosen beams, and the share of the power that each of its goals would take."""
    service, radio = settings.service, settings.radio
    snr, spy_snr = log_snr(torch.stack([gain, spy_gain]), settings)
    goals_bps = torch.stack(
        [
            torch.full_like(queue, service.min_rate_mbps * 1e6),
            queue * (service.packet_bits / settings.episode.slot_s),
            torch.full_like(queue, service.min_secrecy_mbps * 1e6),
        ]
    )
    nobody = torch.zeros_like(gain)
    shares = share_needed(goals_bps, gain, torch.stack([nobody, nobody, spy_gain]), radio)
    lead = snr - spy_snr
    best_lead = lead.amax(dim=-1, keepdim=True)
    needs = shares.clamp(min=1e-3).log() / LOGIT_SCALE + 1
    return torch.stack([snr, spy_snr, (2 * lead).tanh(), (4 * (lead - best_lead)).exp(), *needs], dim=-1)


class Policy(nn.Module):
    def __init__(self, width: int, generator: torch.Generator) -> None:
        super().__init__()
        self.high = HighActor(width // 2, generator)
        self.low = LowActor(width, generator)

    def forward(
        self, situation: Situation, groups: Groups, settings: TwinSettings, generator: torch.Generator | None = None
    ) -> Decision:
        """Sample an action with `generator`, or act deterministically without one."""
        features = torch.cat([situation.cars, situation.steady, situation.places[:, 0]], dim=-1)
        high, high_log_prob = self.high(features, situation, groups, generator)
        beta = to_beta(high[:, 2])
        phases, power_w, chances, low_log_prob = self.low(features, beta, situation, groups, settings, generator)
        action = Action(to_move_m(high[:, :2], settings), beta, phases, power_w)
        return Decision(action, chances, torch.stack([high_log_prob.mean(dim=-1), low_log_prob], dim=-1))


def groups_of(situation: Situation) -> Groups:
    state = situation.state
    return Groups.of(state.reflect_side, state.active, state.queue.shape[-1])


class PolicyController(Controller):
    """A trained policy, acting deterministically."""

    def __init__(self, scene: Scene, policy: Policy) -> None:
        super().__init__(scene)
        self.policy = policy

    def act(self, observation: Observation) -> Action:
        situation = digest(observation, self.scene)
        return self.policy(situation, groups_of(situation), self.settings).action
