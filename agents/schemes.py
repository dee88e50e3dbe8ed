"""The policy and the learner of each learning scheme."""

from typing import Any

import torch

from agents.hcsac.actors import Frozen, HierarchicalPolicy
from agents.hcsac.learner import HcSac
from agents.networks.flat import FlatPolicy
from agents.policy import Policy
from agents.rivals.critics import ActionCritics
from agents.rivals.ddpg import Ddpg
from agents.rivals.paper import PaperHcSac, RawCritics, RawPolicy
from agents.rivals.ppo import Ppo
from agents.rivals.sac import Sac
from agents.settings import LearnerSettings
from agents.training.learner import Learner, Setup
from twin.settings import TwinSettings

_FROZEN: dict[str, Frozen] = {
    "hcsac-fixed-path": "path",
    "hcsac-fixed-split": "split",
    "hcsac-random-phase": "phases",
    "hcsac-no-surface": "surface",
}


def make_policy(scheme: str, settings: TwinSettings, learner: LearnerSettings, seed: int = 0) -> Policy:
    generator = torch.Generator().manual_seed(seed + 2)
    if scheme == "hcsac-paper":
        return RawPolicy(settings, generator)
    if scheme in ("sac", "ppo", "ddpg", "hcsac-flat"):
        return FlatPolicy(learner.width, generator)
    return HierarchicalPolicy(learner.width, generator, _FROZEN.get(scheme))


def make_learner(scheme: str, setup: Setup) -> Learner:
    settings, width = setup.scenarios[0], setup.learner.width
    policy: Any = make_policy(scheme, settings, setup.learner, setup.seed).to(setup.device)
    generator = torch.Generator().manual_seed(setup.seed + 3)
    if scheme == "hcsac-paper":
        return PaperHcSac(policy, RawCritics(settings, generator), setup)
    if scheme == "sac":
        return Sac(policy, ActionCritics(width, 2, generator), setup)
    if scheme == "ddpg":
        return Ddpg(policy, ActionCritics(width, 1, generator), setup)
    return Ppo(policy, setup) if scheme == "ppo" else HcSac(policy, setup)
