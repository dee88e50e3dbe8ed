"""Tuning a controller's few constants on validation episodes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import astuple, replace
from typing import Any, TypeVar

import numpy as np

from agents.training.multipliers import relative_errors
from twin.service.metrics import Metrics
from twin.settings import TwinSettings

LIMIT_PRICE = 20.0
"""In reward, for exceeding a limit by its own size."""
NOISE_SHARES = 0.0, 0.1, 0.3, 0.6, 0.85
USER_MARGINS_DB, EAVESDROPPER_MARGINS_DB = (0.01, 2.0, 4.0, 7.0), (0.01, 3.0, 6.0, 9.0, 12.0, 16.0, 22.0)
Tuned = TypeVar("Tuned", bound=Any)


def tuned(
    first: Tuned,
    candidates: Mapping[str, Sequence],
    play: Callable[[Tuned], Metrics],
    settings: TwinSettings,
    meaningful: Callable[[Tuned], Tuned] = lambda constants: constants,
) -> Tuned:
    """The best reward within the limits, by one field of the dataclass after another.

    Frames make each trial dear, so then only a value's neighbours are tried, for more rounds.
    """
    best, merits = first, dict[Tuned, float]()
    reach, rounds = (1, 5) if settings.episode.frames > 1 else (max(map(len, candidates.values())), 2)
    for name, values in [*candidates.items()] * rounds:
        trials = list(dict.fromkeys(meaningful(replace(best, **{name: value})) for value in values))
        here = trials.index(best) if best in trials else 0
        for constants in {best, *trials[max(0, here - reach) : here + reach + 1]} - merits.keys():
            metrics = play(constants)
            excess = relative_errors(metrics, settings).clip(min=0).sum()
            merits[constants] = float(np.nan_to_num(metrics["reward"].mean() - LIMIT_PRICE * excess))
        best = max(merits, key=lambda each: (merits[each], astuple(each)))
    return best
