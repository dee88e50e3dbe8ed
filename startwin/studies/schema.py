"""What a study file may say."""

import re
from collections import Counter
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from agents.registry import labelled
from startwin.config.compose import beside, compose, read_toml
from startwin.playing.flights import FLIGHTS
from startwin.text.tables import METRICS, summary
from startwin_core.schema import Schema
from startwin_core.trees import flatten, nest
from sumo_networks.site import BUILT_IN

REFERENCE, BASE = "reference", "base"
SHIPPED = {name: Path(__file__).parent.parent / "data" / f"{name}.toml" for name in ("paper", "realism", "latency")}
HEADLINE = ("secrecy_mbps", "delay_slots", "sop", "ssr")
"""The paper's four metrics, in the order of `published`."""
COLUMNS = ("secure_delivery", *HEADLINE, "energy_j", "reward")
PANELS = ("secure_delivery", "secrecy_mbps", "delay_slots", "sop")


def _known_metric(name: str) -> str:
    if name not in METRICS:
        raise ValueError(f"'{name}' is not one of {', '.join(METRICS)}")
    return name


def _plain(name: str) -> str:
    if not re.fullmatch(r"\w[\w .+-]*", name):
        raise ValueError(f"'{name}' also names files, so it may hold only letters, digits, spaces and . + - _")
    return name


Name = Annotated[str, AfterValidator(_plain)]
MetricName = Annotated[str, AfterValidator(_known_metric)]


class Part(Schema):
    schemes: tuple[str, ...] = ()
    """The schemes that it applies to; by default all."""

    def covers(self, scheme: str) -> bool:
        return not self.schemes or scheme in self.schemes


class Adjustment(Part):
    set: dict[str, Any]


class Variation(Part):
    """Trained again under other settings."""

    name: Name
    set: dict[str, Any] = {}
    swept: bool = True


class Sweep(Part):
    """The trained policies, evaluated while `keys` take each of `values`."""

    name: Name
    keys: tuple[str, ...] = Field(min_length=1)
    values: tuple[int | float | str, ...] = Field(min_length=1)
    label: str = ""
    """For the axis, with its unit."""
    logarithmic: bool = False
    along: dict[str, tuple[int | float | str, ...]] = {}
    """Further keys, each with a value of its own for each of `values`."""
    variations: tuple[str, ...] = ()
    """Those that it applies to; by default all that are `swept`."""

    @model_validator(mode="before")
    @classmethod
    def _dotted_keys(cls, given: Any) -> Any:
        is_nested = isinstance(given, dict) and isinstance(given.get("along"), dict)
        return given | {"along": flatten(given["along"])} if is_nested else given

    @model_validator(mode="after")
    def _one_value_a_point(self) -> Self:
        for key, values in self.along.items():
            if len(values) != len(self.values) or key in self.keys:
                raise ValueError(f"'{key}' in along needs {len(self.values)} values, and must not be among the keys")
        return self

    def applies(self, variation: Variation, scheme: str) -> bool:
        return self.covers(scheme) and (variation.name in self.variations if self.variations else variation.swept)

    def changes_at(self, index: int) -> dict[str, Any]:
        return dict.fromkeys(self.keys, self.values[index]) | {key: each[index] for key, each in self.along.items()}


class Exhibit(Part):
    name: Name
    title: str = ""
    note: str = ""
    variation: str = BASE
    gain_over: int | float | str | None = None
    """A value of the sweep. Each scheme's result there is subtracted from its others, episode by episode."""


class TableSpec(Exhibit):
    metrics: tuple[MetricName, ...] = Field(COLUMNS, min_length=1)
    sweeps: tuple[str, ...] = ()
    """Rows for each point of these sweeps, besides the reference point."""
    utility: Literal["reference", "sweeps"] | None = None
    published: dict[str, tuple[float, ...]] = {}
    """For a row's name: secrecy, delay, SOP, SSR and perhaps utility, to show beside ours."""


class FigureSpec(Exhibit):
    kind: Literal["sweep", "learning", "utility", "distribution", "flights"] = "sweep"
    sweep: str = ""
    at: int | float | str | None = None
    """For a distribution or flights: a value of the sweep, in place of the reference point."""
    episode: int = Field(0, ge=0, lt=FLIGHTS)
    """For flights: which test episode of the first seed."""
    also: tuple[str, ...] = ()
    """Further variations to draw in a sweep's figure."""
    metrics: tuple[MetricName, ...] = Field(PANELS, min_length=1)
    published: dict[str, tuple[tuple[float, float], ...] | float] = {}
    """For a scheme: (x, y) points, or its utility."""


class Study(Schema):
    name: str = ""
    about: str = ""
    schemes: tuple[str, ...] = Field(min_length=1)
    """Names, FILE.py:Class or runs' folders, each perhaps with "+refine10". Differences are taken from the first."""
    labels: dict[str, Annotated[str, Field(min_length=1)]] = {}
    """What tables and figures call some of them."""
    seeds: tuple[int, ...] = Field((0, 1, 2), min_length=1)
    sites: tuple[str, ...] = Field((BUILT_IN,), min_length=1)
    preset: str = "urban"
    episodes: int = Field(100, ge=2, le=100_000)
    """Test episodes at each point."""
    set: dict[str, Any] = {}
    adjust: tuple[Adjustment, ...] = ()
    variations: tuple[Variation, ...] = ()
    sweeps: tuple[Sweep, ...] = ()
    utility_sweeps: dict[MetricName, str] = {}
    """The sweep under which each metric's area is taken, for eq. 82."""
    tables: tuple[TableSpec, ...] = ()
    figures: tuple[FigureSpec, ...] = ()

    @property
    def all_variations(self) -> tuple[Variation, ...]:
        return Variation(name=BASE), *self.variations

    def summary(self, metrics: tuple[str, ...]) -> tuple[str, ...]:
        """Those, or their counterparts where the study's frames are short."""
        clock = {
            key: value
            for key, value in flatten(self.set).items()
            if key in ("episode.frames", "episode.slot_s", "radio.frame_ms")
        }
        return tuple(summary(metrics, compose(nest(clock | {"preset": self.preset}))))

    def label(self, scheme: str) -> str:
        return self.labels.get(scheme, scheme)

    def row_label(self, scheme: str) -> str:
        """Without a label of the user's, it names any priors of `hcsac` that the scheme lacks."""
        return self.labels.get(scheme) or labelled(scheme)

    def sweep(self, name: str) -> Sweep:
        return next(sweep for sweep in self.sweeps if sweep.name == name)

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        exhibits: tuple[Exhibit, ...] = (*self.tables, *self.figures)
        variations, sweeps = [item.name for item in self.all_variations], [item.name for item in self.sweeps]
        lists = [
            self.schemes,
            [self.label(scheme) for scheme in self.schemes],
            self.seeds,
            self.sites,
            variations,
            [REFERENCE, *sweeps],
            [item.name for item in exhibits],
        ]
        for names in (*lists, *(sweep.values for sweep in self.sweeps)):
            for name in (name for name, count in Counter(names).items() if count > 1):
                raise ValueError(f"'{name}' is named twice")
        parts: tuple[Part, ...] = (*self.adjust, *self.variations, *self.sweeps, *exhibits)
        used_sweeps = [*self.utility_sweeps.values(), *(name for table in self.tables for name in table.sweeps)]
        used_sweeps += [figure.sweep for figure in self.figures if figure.kind == "sweep" or figure.at is not None]
        for kind, used, known in (
            ("schemes", [name for part in parts for name in part.schemes], self.schemes),
            ("schemes", list(self.labels), self.schemes),
            ("variations", [exhibit.variation for exhibit in exhibits], variations),
            ("variations", [name for figure in self.figures for name in figure.also], variations),
            ("variations", [name for sweep in self.sweeps for name in sweep.variations], variations),
            ("sweeps", used_sweeps, sweeps),
        ):
            for name in (name for name in used if name not in known):
                raise ValueError(f"'{name}' is not among the study's {kind}: {', '.join(known)}")
        gains = [(table, table.sweeps) for table in self.tables if table.gain_over is not None]
        for item, swept in (*gains, *((each, (each.sweep,)) for each in self.figures if each.gain_over is not None)):
            if not swept or any(name not in sweeps or item.gain_over not in self.sweep(name).values for name in swept):
                raise ValueError(f"the gain_over of '{item.name}' is not among the values of its sweep")
        for figure in (figure for figure in self.figures if figure.kind in ("distribution", "flights")):
            if figure.sweep and (figure.sweep not in sweeps or figure.at not in self.sweep(figure.sweep).values):
                raise ValueError(f"'{figure.name}' names a sweep, so its 'at' must be one of that sweep's values")
        by_area = any(t.utility == "sweeps" for t in self.tables) or any(f.kind == "utility" for f in self.figures)
        if by_area and self.utility_sweeps.keys() != {*HEADLINE}:
            raise ValueError(f"utility_sweeps must name a sweep for each of {', '.join(HEADLINE)}")
        return self


def study_path(name: str) -> Path:
    return SHIPPED.get(name, Path(name))


def read_study(path: Path) -> Study:
    study = Study.parse(read_toml(path), str(path))
    return study.model_copy(
        update={"name": study.name or path.stem, "sites": tuple(beside(site, path) for site in study.sites)}
    )
