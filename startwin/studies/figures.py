"""A study's figures."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from startwin.pictures.map import new_figure, save_figure
from startwin.studies.analysis import Results
from startwin.studies.schema import FigureSpec
from startwin.studies.store import Store
from startwin.text.tables import METRICS
from twin.service.metrics import Estimate, estimate

# Okabe and Ito's palette, and a brown. Markers and dashes also tell the schemes apart.
_COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#1B2430", "#56B4E9", "#D55E00", "#8D8B84", "#6B3E0B")
_MARKERS = "os^vDPX<>h*"
_DASHES = ("-", "--", "-.", ":")


def save_study_figure(spec: FigureSpec, variations: Mapping[str, Results], store: Store, name: str, stamp: str) -> Path:
    """Write a PDF and a PNG, and return the latter."""
    results = variations[spec.variation]
    metrics = spec.metrics if spec.kind == "sweep" else ("reward",)
    rows, columns = (2, (len(metrics) + 1) // 2) if len(metrics) > 3 else (1, len(metrics))
    with new_figure(2.2 + 4.2 * columns, 3.5 * rows, layout="constrained") as figure:
        for index, metric in enumerate(metrics, start=1):
            axes = figure.add_subplot(rows, columns, index)
            axes.spines[["top", "right"]].set_visible(False)
            axes.grid(color="#E8E8E8", linewidth=0.6, axis="x" if spec.kind == "utility" else "both")
            axes.set_axisbelow(True)
            if spec.kind == "sweep":
                _draw_sweep(axes, spec, variations, metric)
            elif spec.kind == "learning":
                _draw_learning(axes, spec, results)
            else:
                _draw_utility(axes, spec, results)
        if (keys := axes.get_legend_handles_labels())[0]:
            figure.legend(
                *keys, loc="outside lower center" if spec.also else "outside right upper", ncols=3 if spec.also else 1
            )
        if stamp:
            figure.suptitle(stamp, size=7, x=0.99, ha="right")
        for suffix in ("pdf", "png"):
            save_figure(figure, path := store.output(f"figures/{name}.{suffix}"), dpi=200)
    return path


def _style(index: int) -> dict[str, Any]:
    """By its place in the study, so that a scheme looks the same in every figure."""
    return {
        "color": _COLOURS[index % len(_COLOURS)],
        "marker": _MARKERS[index % len(_MARKERS)],
        "linestyle": _DASHES[index // 4 % len(_DASHES)],
    }


def _draw_band(axes: Axes, x: Sequence[Any], values: Sequence[Estimate], label: str, style: dict[str, Any]) -> None:
    mean, half = np.array([[value.mean, value.ci95 or 0] for value in values], dtype=float).reshape(-1, 2).T
    axes.plot(x, mean, label=label, markersize=4.5, linewidth=1.4, markevery=max(1, len(x) // 8), **style)
    axes.fill_between(x, mean - half, mean + half, color=style["color"], alpha=0.12, linewidth=0)


def _draw_sweep(axes: Axes, spec: FigureSpec, variations: Mapping[str, Results], metric: str) -> None:
    sweep = variations[spec.variation].study.sweep(spec.sweep)
    drawn = [name for name in (spec.variation, *spec.also) if name in variations]
    curves = [(name, scheme) for name in drawn for scheme in variations[name].schemes(spec.schemes)]
    for variation, scheme in curves:
        results = variations[variation]
        less = None if spec.gain_over is None else (scheme, (spec.sweep, spec.gain_over))
        style = _style(results.study.schemes.index(scheme))
        if spec.also:  # Then colours tell the variations apart, and dashes the schemes.
            dashes = _DASHES[results.study.schemes.index(scheme) % len(_DASHES)]
            style |= {"color": _style(drawn.index(variation))["color"], "linestyle": dashes}
        if points := [point for point in results.points(spec.sweep) if results.schemes([scheme], point)]:
            means = [results.mean(scheme, metric, point, less) for point in points]
            label = scheme + f", {variation}" * (variation != spec.variation)
            _draw_band(axes, [value for _, value in points], means, label, style)
        if isinstance(published := spec.published.get(scheme), tuple):
            axes.plot(
                *np.transpose(published), style["marker"], color=style["color"], markerfacecolor="none", markersize=8
            )
    if spec.published:
        axes.plot([], [], "o", color="black", markerfacecolor="none", markersize=8, label="published (hollow)")
    axes.set(xlabel=sweep.label or ", ".join(sweep.keys), ylabel=METRICS[metric].label)
    if spec.gain_over is not None:
        axes.set_ylabel(f"{METRICS[metric].label}: change from {spec.gain_over}")
        axes.axhline(0, color="black", linewidth=0.8)
    if sweep.logarithmic:
        axes.set_xscale("log")
        axes.minorticks_off()
    if all(isinstance(value, int) for value in sweep.values) and len(sweep.values) < 10:
        axes.set_xticks(np.array(sweep.values), list(map(str, sweep.values)))


def _draw_learning(axes: Axes, spec: FigureSpec, results: Results) -> None:
    for scheme in results.schemes(spec.schemes):
        histories = [[row for row in history if "validation" in row] for history in results.histories[scheme]]
        if steps := list(zip(*histories, strict=False)):
            scores = [estimate(np.array([row["validation"]["reward"] for row in rows])) for rows in steps]
            _draw_band(
                axes,
                [rows[0]["episodes"] for rows in steps],
                scores,
                scheme,
                _style(results.study.schemes.index(scheme)),
            )
    axes.set(xlabel="Training (episodes)", ylabel="Validation reward (per slot)")


def _draw_utility(axes: Axes, spec: FigureSpec, results: Results) -> None:
    utility = results.utility(results.schemes(spec.schemes), by_area=True)
    means, halves = [value.mean or 0 for value in utility.values()], [value.ci95 or 0 for value in utility.values()]
    axes.barh(list(utility), means, xerr=halves, color=_COLOURS[0], height=0.6, label="startwin")
    if published := {
        scheme: value for scheme, value in spec.published.items() if scheme in utility and isinstance(value, float)
    }:
        axes.plot(
            list(published.values()),
            list(published),
            "D",
            color=_COLOURS[1],
            markeredgecolor="black",
            clip_on=False,
            label="published",
        )
    axes.invert_yaxis()
    axes.set_xlabel("Composite utility (0 to 1)")
