"""A replay buffer for nested dataclasses of tensors, kept on their device."""

from collections.abc import Sequence
from typing import Generic, TypeVar

import torch
from torch import Tensor

from agents.training.stateful import State, Stateful, under
from startwin_core.tensors import map_tensors, tensors_in
from twin.settings import TwinSettings

MAX_BYTES = 600_000_000
Item = TypeVar("Item")


class _Shelf:
    """The newest rows of one scenario."""

    def __init__(self, example: list[Tensor], capacity: int, device: torch.device) -> None:
        self.stores = [leaf.new_empty((capacity, *leaf.shape[1:]), device=device) for leaf in example]
        self.capacity, self.added = capacity, 0

    @property
    def filled(self) -> int:
        return min(self.added, self.capacity)


class Replay(Stateful, Generic[Item]):
    """Keeps the newest slots. Scenarios differ in their tensors' shapes, so each batch comes from one of them."""

    def __init__(self, capacity: int, generator: torch.Generator, scenarios: Sequence[TwinSettings]) -> None:
        self._scenarios, self._generator = list(dict.fromkeys(scenarios)), generator
        self._capacity, self._max_bytes = capacity // len(self._scenarios), MAX_BYTES // len(self._scenarios)
        self._shelves: dict[int, _Shelf] = {}
        self._samples = 0

    @property
    def added(self) -> int:
        return sum(shelf.added for shelf in self._shelves.values())

    def add(self, item: Item, settings: TwinSettings) -> None:
        """Every tensor of `item` starts with the same batch axis, and all items are nested alike."""
        self._example, leaves, device = item, tensors_in(item), self._generator.device
        count, index = len(leaves[0]), self._scenarios.index(settings)
        if index not in self._shelves:
            fitting = self._max_bytes // sum(leaf[0].nbytes for leaf in leaves)
            self._shelves[index] = _Shelf(leaves, max(count, min(self._capacity, fitting)), device)
        shelf = self._shelves[index]
        rows = torch.arange(shelf.added, shelf.added + count, device=device) % shelf.capacity
        for store, leaf in zip(shelf.stores, leaves, strict=True):
            store.index_copy_(0, rows, leaf)
        shelf.added += count

    def sample(self, count: int) -> tuple[Item, TwinSettings]:
        """A batch, from each scenario in turn."""
        index = sorted(self._shelves)[self._samples % len(self._shelves)]
        shelf, generator = self._shelves[index], self._generator
        self._samples += 1
        rows = torch.randint(shelf.filled, (count,), generator=generator, device=generator.device)
        stores = iter(shelf.stores)
        return map_tensors(lambda _: next(stores).index_select(0, rows), self._example), self._scenarios[index]

    def state_dict(self) -> State:
        state = {"samples": torch.tensor(self._samples)}
        for index, shelf in self._shelves.items():
            state[f"{index}.counts"] = torch.tensor([shelf.capacity, shelf.added])
            state |= {f"{index}.{leaf}": store[: shelf.filled] for leaf, store in enumerate(shelf.stores)}
        return state

    def load_state_dict(self, state: State) -> None:
        self._samples = int(state["samples"])
        for index in range(len(self._scenarios)):
            if own := under(str(index), state):
                capacity, added = own.pop("counts").tolist()
                leaves = [own[str(leaf)] for leaf in range(len(own))]
                shelf = self._shelves[index] = _Shelf(leaves, capacity, self._generator.device)
                shelf.added = added
                for store, leaf in zip(shelf.stores, leaves, strict=True):
                    store[: len(leaf)] = leaf
