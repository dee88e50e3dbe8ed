"""What a study's figures show. The files and the page are both drawn from this."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from bridge.gui.view import COLOURS
from startwin.studies.outputs.analysis import AT_REFERENCE, Point, Results
from startwin.studies.schema import FigureSpec
from startwin.text.tables import METRICS
from twin.service.metrics import Estimate, estimate

# Okabe and Ito's palette, and a brown. Markers and dashes also tell the schemes apart.
PALETTE = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#1B2430", "#56B4E9", "#D55E00", "#8D8B84", "#6B3E0B")
MAX_STEPS = 500
"""Of a distribution's curve."""


@dataclass(frozen=True)
class Series:
    label: str
    kind: Literal["means", "published", "steps", "flight", "places", "bars"]
    x: list[Any]
    y: list[Any]
    colour: str
    half: list[float] | None = None
    """Of each 95% interval."""
    marker: int = 0
    dash: int = 0


@dataclass(frozen=True)
class Panel:
    x_label: str
    y_label: str
    series: list[Series] = field(default_factory=list)
    logarithmic: bool = False
    ticks: Sequence[Any] = ()
    zero_line: bool = False
    is_map: bool = False


def panels_of(spec: FigureSpec, variations: Mapping[str, Results]) -> list[Panel]:
    results = variations[spec.variation]
    if spec.kind == "sweep":
        return [_sweep(spec, variations, metric) for metric in spec.metrics]
    if spec.kind == "distribution":
        return [_distribution(spec, results, metric) for metric in spec.metrics]
    return [{"learning": _learning, "utility": _utility, "flights": _flights}[spec.kind](spec, results)]


def _style(results: Results, scheme: str) -> dict[str, Any]:
    """By its place in the study, so that a scheme looks the same in every figure."""
    index = results.study.schemes.index(scheme)
    return {
        "label": results.study.label(scheme),
        "colour": PALETTE[index % len(PALETTE)],
        "marker": index,
        "dash": index // 4,
    }


def _means(x: Sequence[Any], values: Sequence[Estimate], style: dict[str, Any]) -> Series:
    halves = [value.ci95 or 0 for value in values]
    return Series(kind="means", x=list(x), y=[value.mean for value in values], half=halves, **style)


def _sweep(spec: FigureSpec, variations: Mapping[str, Results], metric: str) -> Panel:
    sweep, series = variations[spec.variation].study.sweep(spec.sweep), []
    drawn = [name for name in (spec.variation, *spec.also) if name in variations]
    for variation, scheme in ((name, scheme) for name in drawn for scheme in variations[name].schemes(spec.schemes)):
        results = variations[variation]
        less, style = (
            None if spec.gain_over is None else (scheme, (spec.sweep, spec.gain_over)),
            _style(results, scheme),
        )
        style["label"] += f", {variation}" * (variation != spec.variation)
        if spec.also:  # Then colours tell the variations apart, and dashes the schemes.
            style |= {"colour": PALETTE[drawn.index(variation) % len(PALETTE)], "dash": style["marker"]}
        if points := [point for point in results.points(spec.sweep) if results.schemes([scheme], point)]:
            means = [results.mean(scheme, metric, point, less) for point in points]
            series.append(_means([value for _, value in points], means, style))
        if isinstance(published := spec.published.get(scheme), tuple):
            x, y = np.transpose(published).tolist()
            series.append(Series(kind="published", x=x, y=y, **style))
    has_few_counts = all(isinstance(value, int) for value in sweep.values) and len(sweep.values) < 10
    return Panel(
        x_label=sweep.label or ", ".join(sweep.keys),
        y_label=METRICS[metric].label + f": change from {spec.gain_over}" * (spec.gain_over is not None),
        series=series,
        logarithmic=sweep.logarithmic,
        ticks=sweep.values if has_few_counts else (),
        zero_line=spec.gain_over is not None,
    )


def _learning(spec: FigureSpec, results: Results) -> Panel:
    panel = Panel("Training (episodes)", "Validation reward (per slot)")
    for scheme in results.schemes(spec.schemes):
        histories = [[row for row in history if "validation" in row] for history in results.histories[scheme]]
        if steps := list(zip(*histories, strict=False)):
            scores = [estimate(np.array([row["validation"]["reward"] for row in rows])) for rows in steps]
            panel.series.append(_means([rows[0]["episodes"] for rows in steps], scores, _style(results, scheme)))
    return panel


def _utility(spec: FigureSpec, results: Results) -> Panel:
    utility, label = results.utility(results.schemes(spec.schemes), by_area=True), results.study.label
    means, halves = [value.mean or 0 for value in utility.values()], [value.ci95 or 0 for value in utility.values()]
    series = [Series("startwin", "bars", means, list(map(label, utility)), PALETTE[0], halves)]
    if published := {
        label(name): each for name, each in spec.published.items() if name in utility and isinstance(each, float)
    }:
        series.append(Series("published", "published", list(published.values()), list(published), PALETTE[4], marker=4))
    return Panel("Composite utility (0 to 1)", "", series)


def _point_of(spec: FigureSpec) -> Point:
    return AT_REFERENCE if spec.at is None else (spec.sweep, spec.at)


def _distribution(spec: FigureSpec, results: Results, metric: str) -> Panel:
    """The empirical CDF over the test episodes of all seeds."""
    panel, point = Panel(METRICS[metric].label, "CDF over episodes"), _point_of(spec)
    for scheme in results.schemes(spec.schemes, point):
        values = np.concatenate([metrics[metric] for metrics in results.episodes[scheme, point].values()])
        if len(values := np.sort(values[~np.isnan(values)])):
            ranks = np.linspace(1, len(values), min(len(values), MAX_STEPS)).round().astype(int)
            x, y = values[[0, *ranks - 1]].tolist(), [0, *(ranks / len(values)).tolist()]
            panel.series.append(Series(kind="steps", x=x, y=y, **_style(results, scheme)))
    return panel


def _flights(spec: FigureSpec, results: Results) -> Panel:
    """In one test episode of the first seed, whose cars are the same for every scheme."""
    panel, point = Panel("East (m)", "North (m)", is_map=True), _point_of(spec)
    for scheme in results.schemes(spec.schemes, point):
        if spec.episode >= len(flights := results.flights.get((scheme, point), ())):
            continue
        flight = flights[spec.episode]
        for key, label, colour in (
            ("users_xy_m", "Users", "traffic"),
            ("eavesdroppers_xy_m", "Eavesdroppers", "eavesdropper"),
        ):
            if flight[key] and label not in (series.label for series in panel.series):
                x, y = np.transpose(flight[key]).tolist()
                panel.series.append(Series(label, "places", x, y, COLOURS[colour]))
        x, y, _ = np.transpose(flight["uav_xyz_m"]).tolist()
        panel.series.append(Series(kind="flight", x=x, y=y, **_style(results, scheme)))
    return panel
