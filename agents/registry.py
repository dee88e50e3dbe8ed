"""Every built-in controller, by name. Its code is imported when it is used, so settings are checked without PyTorch."""

from dataclasses import dataclass, field
from typing import Any

REFINED = "agents.optimiser.refined:Refined"


@dataclass(frozen=True)
class Scheme:
    """A controller that learns."""

    policy: str
    learner: str
    """The names of functions in `agents.schemes`, or the "module:function" of others like them."""
    defaults: dict[str, Any] = field(default_factory=dict)
    """The learner's settings in which it differs from `hcsac`."""
    unused: tuple[str, ...] = ("exploration",)
    """The learner's settings that it does not read."""
    options: dict[str, Any] = field(default_factory=dict)
    """Further arguments of its policy."""
    lacks: str = ""
    """The priors of `hcsac` that it does not have, beyond what its name says. Tables print this in its rows."""
    fixed_size: bool = False
    """Whether its networks serve only the numbers of users and elements of one scenario."""

    @property
    def forecasts(self) -> bool:
        """Whether it hands `--refine` its own value of a backlog."""
        return self.policy == "hierarchical_policy"


@dataclass(frozen=True)
class Classical:
    """A controller that does not learn."""

    address: str
    optimised: bool = False
    """Whether each of its actions is refined for `optimiser.steps`."""
    most_steps: int | None = None
    """Beyond which further steps change nothing."""
    optimiser: str = REFINED
    has_surface: bool = True
    tuned: bool = False
    """Whether it has constants to `tune` on validation episodes."""


@dataclass(frozen=True)
class Untrained:
    """A scheme's policy as its training would begin: its priors, and its use of the slot model."""

    scheme: str
    optimised, most_steps, optimiser, has_surface, tuned = False, None, REFINED, True, False


CLASSICAL: dict[str, Classical | Untrained] = {
    "no-surface": Classical("agents.classical.fixed:NoSurface"),
    "random-phase": Classical("agents.classical.fixed:RandomPhase"),
    "beams": Classical("agents.classical.fixed:Beams"),
    "max-weight": Classical("agents.classical.planners:MaxWeight"),
    "mrt": Classical("agents.classical.linear:MatchedFilter", tuned=True),
    "zero-forcing": Classical("agents.classical.linear:ZeroForcing", tuned=True),
    "alternating": Classical(
        "agents.classical.planners:FlyingBeams", optimised=True, optimiser="agents.optimiser.alternating:Alternating"
    ),
    "lyapunov": Classical("agents.classical.planners:FlyingBeams", optimised=True),
    "lyapunov-no-surface": Classical(
        "agents.classical.planners:CirclingWithoutSurface", optimised=True, most_steps=5, has_surface=False
    ),
    "hcsac-untrained": Untrained("hcsac"),
}
BASELINES = ("hcsac-untrained", "lyapunov-no-surface", "beams", "random-phase", "no-surface")
"""Those that reports set beside a run. The first two show what training and the surface add."""

_TABLE_4 = {
    "episodes": 420,
    "updates": 10_400,
    "warm_up_slots": 2200,
    "side_by_side": 1,
    "batch_size": 256,
    "replay_slots": 100_000,
    "learning_rate": 1e-4,
    "discount": 0.99,
    "target_rate": 0.005,
    "validation_episodes": 24,
    "validations": 42,
    "delivery": False,
}
_UNCONSTRAINED = {"max_multiplier": 0}
_RIVAL = {**_UNCONSTRAINED, "target_rate": 0.03}
_ENTROPIES = ("high_entropy", "low_entropy")
_MODEL_FREE = "no slot model"
SCHEMES = {
    "hcsac": Scheme("hierarchical_policy", "hcsac"),
    "sac": Scheme("flat_policy", "sac", {**_RIVAL, "discount": 0.8, "low_entropy": -1.0}, lacks=_MODEL_FREE),
    "ppo": Scheme(
        "flat_policy",
        "ppo",
        {**_RIVAL, "discount": 0.6, "learning_rate": 5e-4},
        unused=(*_ENTROPIES, "exploration", "target_rate", "replay_slots"),
        lacks=_MODEL_FREE,
    ),
    "ddpg": Scheme("flat_policy", "ddpg", {**_RIVAL, "discount": 0.8}, unused=_ENTROPIES, lacks=_MODEL_FREE),
    "hcsac-paper": Scheme(
        "raw_policy",
        "paper_hcsac",
        _UNCONSTRAINED | _TABLE_4,
        (*_ENTROPIES, "exploration", "width", "delivery"),
        lacks="no priors",
        fixed_size=True,
    ),
    "hcsac-flat": Scheme("flat_policy", "hcsac", lacks="no search over options"),
    "hcsac-unconstrained": Scheme("hierarchical_policy", "hcsac", _UNCONSTRAINED),
    "hcsac-fixed-path": Scheme("hierarchical_policy", "hcsac", options={"frozen": "path"}),
    "hcsac-fixed-split": Scheme("hierarchical_policy", "hcsac", options={"frozen": "split"}),
    "hcsac-random-phase": Scheme("hierarchical_policy", "hcsac", options={"frozen": "phases"}),
    "hcsac-no-surface": Scheme("hierarchical_policy", "hcsac", options={"frozen": "surface"}),
}
_OWN = Scheme(
    "",
    "",
    _UNCONSTRAINED,
    (
        *_ENTROPIES,
        "exploration",
        "warm_up_slots",
        "batch_size",
        "replay_slots",
        "width",
        "precoding",
        "margins",
        "learning_rate",
        "discount",
        "target_rate",
    ),
    fixed_size=True,
)


def is_own(name: str) -> bool:
    """Whether it is a user's FILE.py:NAME."""
    return ".py:" in name


def scheme_of(agent: str) -> Scheme:
    return _OWN if is_own(agent) else SCHEMES[agent]


def short_name(agent: str) -> str:
    return agent.rpartition(":")[2] if is_own(agent) else agent


def labelled(name: str) -> str:
    """A scheme's name for a table's row, with any priors of `hcsac` that it lacks."""
    scheme = SCHEMES.get(name.partition("+")[0].strip())
    return f"{name} ({scheme.lacks})" if scheme and scheme.lacks else name


def idle_learner_settings(scheme: str, lockstep: bool) -> dict[str, str]:
    """The settings that such a training does not read, each with what it needs."""
    idle = dict.fromkeys(scheme_of(scheme).unused, f"another --agent than {short_name(scheme)}")
    if lockstep:
        idle |= dict.fromkeys(("side_by_side", "traffic_episodes"), "--traffic recorded")
    return {f"learner.{name}": need for name, need in idle.items()}
