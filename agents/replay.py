"""A replay buffer for nested dataclasses of tensors, kept on their device."""

from collections.abc import Callable, Iterator
from dataclasses import fields, is_dataclass
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor

MAX_BYTES = 2**30
Item = TypeVar("Item")


def _leaves(item: Any) -> Iterator[Tensor]:
    if is_dataclass(item):
        for field in fields(item):
            yield from _leaves(getattr(item, field.name))
    elif item is not None:
        yield item


def _mapped(item: Any, change: Callable[[Tensor], Tensor]) -> Any:
    if is_dataclass(item) and not isinstance(item, type):
        return type(item)(*(_mapped(getattr(item, field.name), change) for field in fields(item)))
    return None if item is None else change(item)


class Replay(Generic[Item]):
    """Keeps the newest rows. Every tensor of an item starts with the same batch axis."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._store: Item | None = None
        self._added = 0

    def add(self, item: Item) -> None:
        leaves = list(_leaves(item))
        count = len(leaves[0])
        if self._store is None:
            self._capacity = max(count, min(self._capacity, MAX_BYTES // sum(leaf[0].nbytes for leaf in leaves)))
            self._store = _mapped(item, lambda leaf: leaf.new_empty((self._capacity, *leaf.shape[1:])))
        rows = torch.arange(self._added, self._added + count, device=leaves[0].device) % self._capacity
        for store, leaf in zip(_leaves(self._store), leaves, strict=True):
            store.index_copy_(0, rows, leaf)
        self._added += count

    def sample(self, count: int, generator: torch.Generator) -> Item:
        rows = torch.randint(min(self._added, self._capacity), (count,), generator=generator, device=generator.device)
        return _mapped(self._store, lambda store: store.index_select(0, rows))
