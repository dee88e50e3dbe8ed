"""A replay buffer for tensors and nested dataclasses of them, kept on their device."""

from collections.abc import Callable
from dataclasses import fields, is_dataclass
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor

from twin.settings import TwinSettings

MAX_BYTES = 2**30
Item = TypeVar("Item")


def map_tensors(change: Callable[..., Any], *items: Any) -> Any:
    """Apply `change` to each tensor of an item, or to the matching tensors of several."""
    if is_dataclass(first := items[0]) and not isinstance(first, type):
        return type(first)(
            *(map_tensors(change, *(getattr(item, field.name) for item in items)) for field in fields(first))
        )
    return None if first is None else change(*items)


class _Shelf:
    """The newest rows of one scenario."""

    def __init__(self, example: Any, count: int, capacity: int, max_bytes: int) -> None:
        sizes: list[int] = []
        map_tensors(lambda leaf: sizes.append(leaf[0].nbytes), example)
        self.capacity = max(count, min(capacity, max_bytes // sum(sizes)))
        self.store = map_tensors(lambda leaf: leaf.new_empty((self.capacity, *leaf.shape[1:])), example)
        self.added = 0


class Replay(Generic[Item]):
    """Keeps the newest slots. Scenarios differ in their tensors' shapes, so each batch comes from one of them."""

    def __init__(self, capacity: int, generator: torch.Generator, scenarios: int = 1) -> None:
        self._capacity, self._max_bytes = capacity // scenarios, MAX_BYTES // scenarios
        self._generator = generator
        self._shelves: dict[TwinSettings, _Shelf] = {}
        self._samples = 0

    def add(self, item: Item, settings: TwinSettings) -> None:
        """Every tensor of `item` starts with the same batch axis."""
        leaves: list[Tensor] = []
        map_tensors(leaves.append, item)
        count = len(leaves[0])
        if settings not in self._shelves:
            self._shelves[settings] = _Shelf(item, count, self._capacity, self._max_bytes)
        shelf = self._shelves[settings]
        rows = torch.arange(shelf.added, shelf.added + count, device=self._generator.device) % shelf.capacity
        map_tensors(lambda store, leaf: store.index_copy_(0, rows, leaf), shelf.store, item)
        shelf.added += count

    def sample(self, count: int) -> tuple[Item, TwinSettings]:
        """A batch, from each scenario in turn."""
        settings, shelf = list(self._shelves.items())[self._samples % len(self._shelves)]
        self._samples += 1
        generator = self._generator
        rows = torch.randint(min(shelf.added, shelf.capacity), (count,), generator=generator, device=generator.device)
        return map_tensors(lambda store: store.index_select(0, rows), shelf.store), settings
