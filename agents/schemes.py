"""Making the controllers, policies and learners that `agents.registry` names."""

from pkgutil import resolve_name
from typing import Any

import torch

from agents.hcsac.actors import HierarchicalPolicy
from agents.hcsac.delivery import DeliveryPolicy
from agents.hcsac.learner import HcSac
from agents.networks.flat import FlatPolicy
from agents.policy import Policy, PolicyController
from agents.registry import CLASSICAL, SCHEMES, Untrained
from agents.rivals.critics import ActionCritics
from agents.rivals.ddpg import Ddpg
from agents.rivals.paper import PaperHcSac, RawCritics, RawPolicy
from agents.rivals.ppo import Ppo
from agents.rivals.sac import Sac
from agents.settings import LearnerSettings
from agents.training.learner import Learner, Setup
from twin.control.controller import Controller
from twin.scene import Scene
from twin.settings import TwinSettings


def make_policy(scheme: str, settings: TwinSettings, learner: LearnerSettings, seed: int = 0) -> Policy:
    generator = torch.Generator().manual_seed(seed + 2)
    return _function(SCHEMES[scheme].policy)(settings, learner, generator, **SCHEMES[scheme].options)


def make_learner(scheme: str, setup: Setup) -> Learner:
    policy = make_policy(scheme, setup.scenarios[0], setup.learner, setup.seed).to(setup.device)
    return _function(SCHEMES[scheme].learner)(policy, setup, torch.Generator().manual_seed(setup.seed + 3))


def make_classical(name: str, scene: Scene, learner: LearnerSettings, seed: int) -> Controller:
    """Before any refining."""
    if isinstance(entry := CLASSICAL[name], Untrained):
        return PolicyController(scene, make_policy(entry.scheme, scene.settings, learner, seed).to(scene.device))
    return resolve_name(entry.address)(scene)


def _function(name: str) -> Any:
    return resolve_name(name if ":" in name else f"{__name__}:{name}")


def hierarchical_policy(
    settings: TwinSettings, learner: LearnerSettings, generator: torch.Generator, **options: Any
) -> Policy:
    return (DeliveryPolicy if learner.delivery else HierarchicalPolicy)(
        learner.width, generator, learner.precoding, learner.margins, **options
    )


def flat_policy(settings: TwinSettings, learner: LearnerSettings, generator: torch.Generator) -> Policy:
    return FlatPolicy(learner.width, generator, learner.delivery, learner.precoding, learner.margins)


def raw_policy(settings: TwinSettings, learner: LearnerSettings, generator: torch.Generator) -> Policy:
    return RawPolicy(settings, generator)


def hcsac(policy: Any, setup: Setup, generator: torch.Generator) -> Learner:
    return HcSac(policy, setup)


def sac(policy: FlatPolicy, setup: Setup, generator: torch.Generator) -> Learner:
    return Sac(policy, ActionCritics(policy.inputs.size, setup.learner, 2, generator), setup)


def ddpg(policy: FlatPolicy, setup: Setup, generator: torch.Generator) -> Learner:
    return Ddpg(policy, ActionCritics(policy.inputs.size, setup.learner, 1, generator), setup)


def ppo(policy: FlatPolicy, setup: Setup, generator: torch.Generator) -> Learner:
    return Ppo(policy, setup)


def paper_hcsac(policy: RawPolicy, setup: Setup, generator: torch.Generator) -> Learner:
    return PaperHcSac(policy, RawCritics(setup.scenarios[0], generator), setup)
