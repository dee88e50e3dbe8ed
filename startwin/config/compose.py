"""A scenario's whole configuration, composed from a preset, a run, a TOML file and `--set`."""

import tomllib
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any, ClassVar, Literal

from pydantic import Field, PrivateAttr, field_validator

from agents.registry import SCHEMES, is_own, scheme_of
from agents.settings import LearnerSettings, OptimiserSettings
from startwin.config.presets import preset_values, settled
from startwin.config.refusals import idle_settings, matching, meant_keys, refuse_faults, refuse_idle
from startwin_core.errors import InputError
from startwin_core.schema import Schema
from startwin_core.trees import Tree, flatten, merge, nest
from sumo_networks.site import BUILT_IN
from twin.settings import Follow, TwinSettings


class CodeSettings(Schema):
    channel_law: str | None = None
    """Your own channel law, as FILE.py:FUNCTION, in place of `channel.law`."""
    reward: str | None = None
    """Your own reward, as FILE.py:FUNCTION."""


def _updates_needed(usual: int, config: "Config") -> int:
    """Delivery takes longer to learn. Capacity in slots, by the slot model's gradient, takes less."""
    if config.learner.delivery:
        return usual * 5 // 3
    is_quick = config.agent in SCHEMES and SCHEMES[config.agent].learner == "hcsac" and config.episode.frames == 1
    return usual * 2 // 3 if is_quick else usual


def _unless_frames(count: int, divisor: int, of: TwinSettings) -> int:
    """An episode of many frames takes many times as long, so the budgets' defaults are smaller."""
    return max(1, count // divisor) if of.episode.frames > 1 else count


class Config(TwinSettings):
    FOLLOWING: ClassVar[dict[str, Follow]] = TwinSettings.FOLLOWING | {
        "learner.discount": lambda per_second, of: per_second**of.episode.slot_s,
        "learner.delivery": lambda wanted, of: wanted and of.reward.delivery > 0,
        "learner.precoding": lambda wanted, of: wanted and (of.radio.has_array or "radio.bs_antennas" in of.vary),
        "learner.margins": lambda wanted, of: wanted and of.radio.chooses_rates,
        "learner.updates": lambda updates, of: _unless_frames(_updates_needed(updates, of), 4, of),
        "learner.batch_size": lambda size, of: _unless_frames(size, 2, of),
        "learner.validation_episodes": lambda count, of: _unless_frames(count, 8, of),
        "learner.validations": lambda count, of: _unless_frames(count, 4, of),
        "optimiser.steps": lambda steps, of: _unless_frames(steps, 10, of),
        "optimiser.starts": lambda starts, of: _unless_frames(starts, 2, of) if of.reward.delivery else 1,
    }
    _kept: frozenset[str] = PrivateAttr(frozenset())

    preset: Literal["urban", "paper", "3gpp", "v2x"] = "urban"
    """The values that everything else starts from."""
    site: str = BUILT_IN
    """The built-in site, or a site's folder."""
    seed: int = Field(0, ge=0, lt=2**62)
    """Fixes the episodes, and the training."""
    agent: str = "hcsac"
    """The learning scheme that `train` trains, or your own as FILE.py:Class."""
    learner: LearnerSettings = LearnerSettings()
    optimiser: OptimiserSettings = OptimiserSettings()
    code: CodeSettings = CodeSettings()
    more_sites: tuple[str, ...] = ()
    """Further sites that training draws from."""
    vary: dict[str, tuple[float, float]] = {}
    """Ranges that training draws from, as in `"vehicles.users" = [4, 12]`."""

    @field_validator("agent")
    @classmethod
    def _known_agent(cls, name: str) -> str:
        if name not in SCHEMES and not is_own(name):
            raise ValueError(f"'{name}' is not one of {', '.join(SCHEMES)}, or FILE.py:Class")
        return name

    @property
    def twin(self) -> TwinSettings:
        """The part that the model depends on."""
        return TwinSettings(**{name: getattr(self, name) for name in TwinSettings.model_fields})

    @property
    def reads_trace(self) -> bool:
        return self.channel.law == "traced" and not self.code.channel_law

    @property
    def kept(self) -> frozenset[str]:
        """Those of `FOLLOWING` that were given a value, and so follow nothing."""
        return self._kept

    def changed(self, changes: Mapping[str, Any], source: str = "configuration") -> "Config":
        """A copy with nested or dotted keys changed."""
        return _settled(merge(self.model_dump(), nest(changes)), self.kept | flatten(changes).keys(), source)

    def swept(self, changes: Mapping[str, Any], source: str = "configuration") -> "Config":
        """One point of a sweep or a range. Its cars drive the speeds named, even where those are the default ones."""
        if matching(changes, "vehicles.*_speed_mps") and "vehicles.obey_limits" not in self.kept:
            changes = {"vehicles.obey_limits": False, **changes}
        point = self.changed(changes, source)
        refuse_faults(point, bool(point.code.channel_law), self, source)
        return point

    def idle(self, keys: Collection[str]) -> dict[str, str]:
        """Those of the model's `keys` that cannot act on any of the sites, each with what it needs."""
        first, *others = (
            idle_settings(self, keys, site, bool(self.code.channel_law)) for site in (self.site, *self.more_sites)
        )
        return {key: need for key, need in first.items() if all(key in idle for idle in others)}

    @classmethod
    def restored(cls, values: Tree, kept: Collection[str], source: str) -> "Config":
        """A stored configuration. It keeps every value, and so also any default that has changed since."""
        stored, followed = cls.parse(values, source), _settled(values, kept, source)
        stored._kept = followed.kept | flatten(difference(stored.model_dump(), followed.model_dump())).keys()
        return stored


_STATED = Config.model_construct().model_dump()
"""The defaults before any follows another."""


def _defaults(preset: Any, agent: Any) -> Tree:
    learner = scheme_of(str(agent)).defaults if str(agent) in SCHEMES or is_own(str(agent)) else {}
    return merge(_STATED, {**preset_values(preset), "learner": learner})


def _settled(values: Tree, given: Collection[str], source: str) -> Config:
    config = settled(Config, values, _defaults(values.get("preset"), values.get("agent")), given, source)
    config._kept = frozenset(Config.FOLLOWING.keys() & set(given))
    return config


@dataclass(frozen=True)
class ConfigRequest:
    """What the user asked for, before defaults and a run's own scenario are filled in."""

    preset: str | None = None
    config: Path | None = None
    site: str | None = None
    seed: int | None = None
    sets: Iterable[str] = ()

    @property
    def typed(self) -> set[str]:
        """The keys of `--set`. Unlike a file, they serve no other command."""
        return {key for text in self.sets for key in flatten(parse_set(text))}

    def resolve(self, run: Config | None = None, resuming: bool = False, **more: Any) -> Config:
        """Later wins: the preset, the run's scenario, the file, the site and seed, `more`, then each --set."""
        named = {"preset": self.preset, "site": self.site, "seed": self.seed, **more}
        layers = [located(read_toml(self.config), self.config)] if self.config else []
        layers += [nest({key: value for key, value in named.items() if value is not None}), *map(parse_set, self.sets)]
        asked = reduce(merge, layers)
        config = compose(asked, run and run.model_copy(update={"code": CodeSettings()}))
        for name, address in run.code if run else ():
            if address and getattr(config.code, name) is None:
                raise InputError(
                    f"The run was trained with {address}, and a run never starts code by itself. "
                    f"Add --set code.{name}=FILE.py:FUNCTION, or --set code.{name}= to do without."
                )
        usual = compose({"preset": config.preset}) if run is None else run
        refuse_idle(config.idle(meant_keys(asked, usual, () if resuming else self.typed)))
        refuse_faults(config, bool(config.code.channel_law), run)
        return config


def compose(asked: Tree, run: Config | None = None, source: str = "configuration") -> Config:
    preset = asked.get("preset", run.preset if run else "urban")
    agent = asked.get("agent", run.agent if run else "hcsac")
    start, given = _defaults(preset, agent), set(flatten(asked))
    if run is not None:  # Under another preset, a run keeps only what it changed in its own.
        own, given = run.model_dump(), given | run.kept
        start = (
            own if preset == run.preset else merge(start, difference(own, compose({"preset": run.preset}).model_dump()))
        )
    return _settled(merge(merge(start, asked), {"preset": preset}), given, source)


def difference(tree: Tree, base: Tree) -> Tree:
    unchanged = flatten(base)
    return nest({key: value for key, value in flatten(tree).items() if unchanged.get(key) != value})


def parse_set(text: str) -> Tree:
    key, equals, value = text.partition("=")
    if not equals or not key.strip():
        raise InputError(f"--set takes KEY=VALUE, such as vehicles.users=8, not '{text}'.")
    try:
        return nest({key.strip(): tomllib.loads(f"value = {value}")["value"]})
    except tomllib.TOMLDecodeError:  # Bare words are text.
        return nest({key.strip(): value.strip()})


def parse_range(text: str) -> tuple[str, tuple[str, str]]:
    key, _, span = text.partition("=")
    low, colon, high = span.partition(":")
    if not colon:
        raise InputError(f"--vary takes KEY=LOW:HIGH, such as vehicles.users=4:12, not '{text}'.")
    return key.strip(), (low, high)


def read_toml(path: Path) -> Tree:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        hint = " Write a Windows path in single quotes." if "\\" in str(error) or "hex" in str(error) else ""
        raise InputError(f"{path} is not valid TOML: {error}.{hint}") from None


def beside(name: Any, path: Path) -> Any:
    """A site or a file of code that is named in a file is relative to that file."""
    return str((path.parent / name).resolve()) if isinstance(name, str) and name not in (BUILT_IN, "") else name


def located(values: Mapping[str, Any], path: Path) -> Tree:
    """Settings from a file, nested, with the paths in them made absolute."""
    tree = nest(values)
    if "site" in tree:
        tree["site"] = beside(tree["site"], path)
    if is_own(str(tree.get("agent"))):
        tree["agent"] = beside(tree["agent"], path)
    if isinstance(tree.get("more_sites"), list):
        tree["more_sites"] = [beside(site, path) for site in tree["more_sites"]]
    if isinstance(tree.get("code"), dict):
        tree["code"] = {name: beside(address, path) for name, address in tree["code"].items()}
    return tree
