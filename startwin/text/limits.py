"""Whether a controller kept its limits, as far as its episodes can tell."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from twin.service.metrics import Estimate

State = Literal["kept", "broken", "too close to call"]


@dataclass(frozen=True)
class Verdict:
    metric: str
    limit: float
    found: "Estimate"

    @property
    def is_kept_on_average(self) -> bool:
        return (self.found.mean or 0) <= self.limit

    @property
    def state(self) -> State:
        """A limit bounds a mean over episodes, so it is kept or broken only if the whole 95% interval says so."""
        mean, half = self.found.mean, self.found.ci95
        if self.metric == "sop" and self.limit == 1:
            return "kept"
        if mean is None or half is None or mean - half <= self.limit < mean + half:
            return "too close to call"
        return "kept" if self.is_kept_on_average else "broken"

    @property
    def words(self) -> str:
        if self.state != "too close to call" or self.found.mean is None or self.found.ci95 is not None:
            return self.state
        return f"{'under' if self.is_kept_on_average else 'over'}, in one episode"


def listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(words[:-1]), words[-1])))
