"""HC-SAC's low-level actor for secure delivery.

A packet earns the same from any user, and a queue takes only so much. So the question is which users to serve, and no
gradient leads from one set of them to another. The actor proposes several options, and the slot model picks one.
"""

from dataclasses import replace

import torch
from torch import Tensor

from agents.hcsac.actors import ARRAY_HEADS, Frozen, HighLevel, array_outputs, margins_db
from agents.networks.actors import LEVEL_PRIOR, Decision
from agents.networks.features import DELIVERY_INPUTS, RESULT_FEATURES, Features, result_features
from agents.networks.gaussian import Gaussian
from agents.networks.layers import CarNetwork, OptionalHeads
from agents.optimiser.backlog import CHANCE_TERMS, FORECAST_TERMS, DelayForecast, learned_chances
from agents.optimiser.objective import Objective
from agents.policy import Proposals
from startwin_core.layout import Layout
from startwin_core.tensors import map_tensors, mean_over_active
from twin.control.action import LOAD_RANGE, MARGINS, Action, to_noise_share, to_total_w, with_noise
from twin.control.beam_action import WEIGHT_RANGE, beam_phases, joined, sparse_shares
from twin.radio.rates import Received, ReceivedPowers
from twin.radio.slot import equal_streams, receive
from twin.settings import TwinSettings

OPTIONS = 4
"""More cover more sets of users, and each adds to the time of a decision and of an update."""
OPTION_LOAD_RANGE = 5.0
"""An option multiplies each of the trial's loads by exp of up to this."""
TRIAL_HEADS = Layout("beams", ("forecast", FORECAST_TERMS), ("chances", CHANCE_TERMS))
OPTION_HEADS = Layout("beams", "beams_spread", "logits", "logits_spread", "level", "level_spread")


class DeliveryPolicy(HighLevel):
    """It tries one set of beams, sees what they would deliver, and proposes each option as a correction to them."""

    def __init__(
        self, width: int, generator: torch.Generator, precoding: bool, margins: bool, frozen: Frozen | None = None
    ) -> None:
        super().__init__(width, generator, frozen, delivery=True)
        self.low_trial = CarNetwork(DELIVERY_INPUTS.size, width, 2, TRIAL_HEADS.size, generator)
        self.low_options = CarNetwork(width + RESULT_FEATURES.size, width, 1, OPTIONS * OPTION_HEADS.size, generator)
        self.trial_array = OptionalHeads(width, ARRAY_HEADS.size, generator, precoding)
        self.option_loads = OptionalHeads(width, OPTIONS, generator, precoding)
        self.margins = OptionalHeads(width, len(MARGINS), generator, margins)

    def propose(self, seen: Features, settings: TwinSettings) -> Proposals:
        decision = self.decide(seen, None, settings)
        enumerated = map_tensors(lambda options: options[: OPTIONS + 1], decision.options)
        return Proposals(replace(enumerated, move_m=decision.options.move_m), decision.forecast, decision.later_chances)

    def decide(self, features: Features, generator: torch.Generator | None, settings: TwinSettings) -> Decision:
        state, groups, users = features.state, features.groups, settings.vehicles.users
        move_m, high_beta, high_log_probs = self.high_level(features, generator, settings)

        # The trial beams, and where each backlog would lead.
        outputs, hidden = self.low_trial(features.inputs, groups)
        trial = TRIAL_HEADS.split(outputs[0])
        forecast = DelayForecast.of(trial["forecast"][:, :users], features.not_done, settings)
        chances = (
            None
            if state.queue_by_age is None
            else learned_chances(trial["chances"][:, :users], features.not_done, settings)
        )
        trial_action = Action(
            move_m,
            *self._surfaces(features, high_beta, trial["beams"][None].tanh(), settings),
            equal_streams(state, settings).power_w[None],
        )
        if features.loads is not None:
            trial_action = _with_array(
                trial_action, features.loads, array_outputs(self.trial_array(hidden), features), settings
            )
        trial_reception = _played(trial_action, features, settings)

        # The options' beams and powers.
        results = result_features(map_tensors(lambda one: one[0], trial_reception), state.queue, settings)
        outputs, hidden = self.low_options(torch.cat([hidden[0], results], dim=-1), groups)
        heads = OPTION_HEADS.split(outputs[0].unflatten(-1, (OPTIONS, -1)).movedim(-2, 0))
        weights, beam_log_probs = Gaussian(trial["beams"] + heads["beams"], heads["beams_spread"]).squashed(generator)
        logits, logit_log_probs = Gaussian(heads["logits"][..., :users], heads["logits_spread"][..., :users]).squashed(
            generator
        )
        total = _total_shares(heads, features, generator, settings)
        actions = Action(
            move_m,
            *self._surfaces(features, high_beta, weights, settings),
            sparse_shares(logits, state.active_users) * (total[1:] * settings.radio.power_w),
        )
        if trial_action.loads is not None and trial_action.noise_w is not None:
            corrections = self.option_loads(hidden).movedim(-1, 0).tanh()
            noise = trial_action.noise_w.unsqueeze(-1) / settings.radio.power_w
            actions = replace(
                actions,
                power_w=actions.power_w * (1 - noise),
                loads=trial_action.loads * (OPTION_LOAD_RANGE * corrections).exp(),
                noise_w=(trial_action.noise_w.unsqueeze(-1) * total[1:]).squeeze(-1),
            )
            total = total * (1 - noise)
        if isinstance(trial_reception, ReceivedPowers) and settings.radio.chooses_rates:
            margins = margins_db(self.margins(hidden), settings)[None]
            actions = replace(actions, margins_db=margins.expand(OPTIONS, -1, -1, -1))
            trial_action = replace(trial_action, margins_db=margins)
            trial_reception = replace(trial_reception, margins_db=margins)
        reception = _played(actions, features, settings)

        # Each set of beams also gets the best split of the power, and the slot model picks the best of them all.
        objective = Objective(state, self.multipliers, *map_tensors(Tensor.detach, (forecast, features.goal, chances)))
        tried = joined(trial_action, actions)
        of_tried = map_tensors(lambda *parts: torch.cat(parts), trial_reception, reception)
        is_whole = not (settings.radio.power_control or settings.radio.has_array)
        enumerated = total * objective.best_shares(of_tried if is_whole else of_tried.at_level(total))
        tried = replace(tried, power_w=enumerated * settings.radio.power_w)
        if settings.surface.is_active and not settings.hides_truth:  # Its gain, and so each null, follows the powers.
            of_tried = _played(tried, features, settings)
        options, reception = joined(tried, actions), map_tensors(lambda *parts: torch.cat(parts), of_tried, reception)
        shares = options.power_w / settings.radio.power_w
        with torch.no_grad():
            values = objective.value(reception, shares)
        probabilities = torch.zeros_like(values).scatter_(0, values.argmax(dim=0, keepdim=True), 1.0)

        low_log_probs = torch.cat([beam_log_probs, logit_log_probs], dim=-1).mean(dim=0)
        low_log_prob = mean_over_active(low_log_probs, torch.cat([state.active, state.active_users], dim=-1))
        return Decision(
            options=options,
            probabilities=probabilities,
            log_probs=torch.stack([high_log_probs.mean(dim=-1), low_log_prob], dim=-1),
            reception=reception,
            forecast=forecast,
            later_chances=chances,
            enumerated=True,
        )

    def _surfaces(
        self, features: Features, high_beta: Tensor, weights: Tensor, settings: TwinSettings
    ) -> tuple[Tensor, Tensor | None]:
        """Beta and phases for beam weights [options, batch, cars]. The high level shifts the beams' own split."""
        state, users = features.state, settings.vehicles.users
        powers = (2 * WEIGHT_RANGE * weights[..., :users]).exp() * state.active_users
        reflected = (powers * state.reflect_side[:, :users]).sum(dim=-1) * high_beta
        transmitted = (powers * ~state.reflect_side[:, :users]).sum(dim=-1) * (1 - high_beta)
        beta = (
            high_beta.expand_as(reflected)
            if self.frozen == "split"
            else (reflected + 1e-3) / (reflected + transmitted + 2e-3)
        )
        if self.frozen in ("phases", "surface"):
            return beta, map_tensors(lambda phases: phases.expand(len(beta), *phases.shape), features.given_phases)
        return beta, beam_phases(state, features.statistics, beta, weights, settings)


def _with_array(action: Action, loads: Tensor, outputs: dict[str, Tensor], settings: TwinSettings) -> Action:
    action = with_noise(action, to_noise_share(outputs["noise"], settings))
    return replace(action, loads=(loads * (LOAD_RANGE * outputs["loads"]).exp())[None])


def _played(action: Action, features: Features, settings: TwinSettings) -> Received:
    return receive(features.state, action.beta, action.phases, settings, action.streams)


def _total_shares(
    heads: dict[str, Tensor], features: Features, generator: torch.Generator | None, settings: TwinSettings
) -> Tensor:
    """Of P_max, for the trial and for each option: [1 + OPTIONS, batch, 1]."""
    active = features.state.active_users
    if not settings.radio.power_control:
        return features.not_done.new_ones((1 + OPTIONS, len(active), 1))
    mean, spread = (
        mean_over_active(heads[name][..., : active.shape[-1]], active) for name in ("level", "level_spread")
    )
    level = torch.constant_pad_nd(Gaussian(mean + LEVEL_PRIOR, spread).squashed(generator)[0], (0, 0, 1, 0))
    return torch.as_tensor(to_total_w(level, settings) / settings.radio.power_w)
