"""Names for the columns along a tensor's last axis."""

from collections.abc import Mapping

import torch
from torch import Tensor


class Layout:
    """Columns in order: a bare name is one number, and a name with a size keeps an axis of that many."""

    def __init__(self, *columns: str | tuple[str, int]) -> None:
        self.columns = columns
        self.sizes = dict((column, 1) if isinstance(column, str) else column for column in columns)
        self.size = sum(self.sizes.values())
        self._scalars = {column for column in columns if isinstance(column, str)}

    def __add__(self, other: "Layout") -> "Layout":
        return Layout(*self.columns, *other.columns)

    def without(self, *names: str) -> "Layout":
        return Layout(*(column for name, column in zip(self.sizes, self.columns, strict=True) if name not in names))

    def split(self, values: Tensor) -> dict[str, Tensor]:
        if len(self._scalars) == len(self.sizes):
            return dict(zip(self.sizes, values.unbind(dim=-1), strict=True))
        parts = zip(self.sizes, values.split_with_sizes(list(self.sizes.values()), dim=-1), strict=True)
        return {name: part.squeeze(-1) if name in self._scalars else part for name, part in parts}

    def join(self, parts: Mapping[str, Tensor]) -> Tensor:
        """The inverse of `split`. If all columns are single numbers, they broadcast. Other names are left out."""
        if len(self._scalars) == len(self.sizes):
            return torch.stack(torch.broadcast_tensors(*(parts[name] for name in self.sizes)), dim=-1)
        return torch.cat([parts[name][..., None] if name in self._scalars else parts[name] for name in self.sizes], -1)

    def span(self, first: str, last: str | None = None) -> slice:
        """Where the columns from `first` to `last` lie."""
        names, sizes = list(self.sizes), list(self.sizes.values())
        return slice(sum(sizes[: names.index(first)]), sum(sizes[: names.index(last or first) + 1]))
