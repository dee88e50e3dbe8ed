"""A study's statistics: means across seeds, paired differences and eq. 82's utility."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from startwin.playing.flights import Flight
from startwin.runs.folder import Run
from startwin.studies.plan import Row
from startwin.studies.schema import REFERENCE, Study
from startwin.studies.store import Store
from startwin.text.limits import Verdict
from twin.service.metrics import Estimate, Metrics, estimate

UTILITY_WEIGHTS = {"secrecy_mbps": 0.15, "ssr": 0.15, "delay_slots": -0.35, "sop": -0.35}
"""Of eq. 82. A negative weight marks a metric where less is better."""
Point = tuple[str, int | float | str]
AT_REFERENCE: Point = (REFERENCE, "")


def utilities(values: Mapping[str, Mapping[str, NDArray]]) -> dict[str, NDArray]:
    """Eq. 82 for each scheme and seed, from `values[scheme][metric]`, scaled between the schemes' means."""
    totals: dict[str, NDArray] = dict.fromkeys(values, np.zeros(()))
    for metric, weight in UTILITY_WEIGHTS.items():
        means = [of_scheme[metric].mean() for of_scheme in values.values()]
        for scheme, of_scheme in values.items():
            scaled = (of_scheme[metric] - min(means)) / (np.ptp(means) or 1)
            totals[scheme] = totals[scheme] + abs(weight) * (scaled if weight > 0 else 1 - scaled)
    return totals


@dataclass(frozen=True)
class Results:
    """Those of one site and variation."""

    study: Study
    episodes: dict[tuple[str, Point], dict[int, Metrics]]
    """By scheme and point, then by seed."""
    limits: dict[tuple[str, Point], dict[str, float]]
    histories: dict[str, list[list[dict[str, Any]]]]
    """By scheme: that of each seed's training."""
    flights: dict[tuple[str, Point], list[Flight]] = field(default_factory=dict)
    """By scheme and point: those of the first seed."""

    @classmethod
    def load(cls, study: Study, rows: Sequence[Row], store: Store) -> "Results":
        results = cls(study, defaultdict(dict), {}, defaultdict(list))
        for row in rows:
            key = row.scheme, (row.sweep, row.value)
            results.episodes[key][row.seed], results.limits[key] = store.load_result(row.result)
            if row.seed == study.seeds[0]:
                results.flights[key] = store.load_flights(row.result)
            if row.run and row.sweep == REFERENCE and store.run_folder(row.run).exists():
                results.histories[row.scheme].append(Run.open(store.run_folder(row.run)).history)
        return results

    def schemes(self, wanted: Sequence[str], point: Point = AT_REFERENCE) -> list[str]:
        """Those of `wanted`, or of all, that have results at this point."""
        return [scheme for scheme in wanted or self.study.schemes if self.episodes.get((scheme, point))]

    def points(self, sweep: str) -> list[Point]:
        return [(sweep, value) for value in self.study.sweep(sweep).values]

    def mean(
        self, scheme: str, metric: str, point: Point = AT_REFERENCE, less: tuple[str, Point] | None = None
    ) -> Estimate:
        """If `less` names another scheme or point, its values are subtracted episode by episode."""
        ours = self.episodes[scheme, point]
        if less is None:
            return _across_seeds([metrics[metric] for metrics in ours.values()])
        theirs = self.episodes.get(less, {})
        return _across_seeds([ours[seed][metric] - theirs[seed][metric] for seed in ours if seed in theirs])

    def broken_limits(self, scheme: str, point: Point) -> list[str]:
        return [
            name
            for name, limit in self.limits[scheme, point].items()
            if not Verdict(name, limit, self.mean(scheme, name, point)).is_kept_on_average
        ]

    def utility(self, schemes: Sequence[str], by_area: bool) -> dict[str, Estimate]:
        """Among these schemes, at the reference point or from the areas under the study's sweeps."""
        sweeps = self.study.utility_sweeps
        points = {metric: self.points(sweeps[metric]) if by_area else [AT_REFERENCE] for metric in UTILITY_WEIGHTS}
        values = {}
        for scheme in schemes:
            cells = [self.episodes.get((scheme, point), {}) for some in points.values() for point in some]
            if seeds := [seed for seed in self.study.seeds if all(seed in cell for cell in cells)]:
                values[scheme] = {
                    metric: np.array([self._area(scheme, metric, some, seed) for seed in seeds])
                    for metric, some in points.items()
                }
        return {scheme: estimate(each) for scheme, each in utilities(values).items()} if values else {}

    def _area(self, scheme: str, metric: str, points: list[Point], seed: int) -> float:
        heights = [np.nanmean(self.episodes[scheme, point][seed][metric]) for point in points]
        places = np.array([index if isinstance(value, str) else value for index, (_, value) in enumerate(points)])
        order = places.argsort()
        return float(np.trapezoid(np.array(heights)[order], places[order]) if len(points) > 1 else heights[0])


def _across_seeds(by_seed: list[NDArray]) -> Estimate:
    """The interval is across the seeds' means; with a single seed, across its episodes."""
    return estimate(by_seed[0] if len(by_seed) == 1 else np.array([estimate(values).mean for values in by_seed], float))
