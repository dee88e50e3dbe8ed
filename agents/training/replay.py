"""A replay buffer for nested records of tensors, kept on their device.

TorchRL's took 2.4 times as long to sample a batch of our features, and 1.6 times as long to add one.
"""

from collections.abc import Sequence
from typing import Generic, TypeVar

import torch
from torch import Tensor

from agents.training.stateful import State, Stateful, under
from startwin_core.tensors import map_tensors, tensors_in
from twin.settings import TwinSettings

MAX_BYTES = 600_000_000
Item = TypeVar("Item")


class _Ring:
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
        self._rings: dict[int, _Ring] = {}
        self._examples: dict[int, Item] = {}
        self._samples = 0

    @property
    def added(self) -> int:
        return sum(ring.added for ring in self._rings.values())

    def add(self, item: Item, settings: TwinSettings) -> None:
        """Every tensor of `item` starts with the same batch axis, and a scenario's items are nested alike."""
        leaves, device = tensors_in(item), self._generator.device
        count, index = len(leaves[0]), self._scenarios.index(settings)
        self._examples[index] = item
        if index not in self._rings:
            fitting = self._max_bytes // sum(leaf[0].nbytes for leaf in leaves)
            self._rings[index] = _Ring(leaves, max(count, min(self._capacity, fitting)), device)
        ring = self._rings[index]
        rows = torch.arange(ring.added, ring.added + count, device=device) % ring.capacity
        for store, leaf in zip(ring.stores, leaves, strict=True):
            store.index_copy_(0, rows, leaf)
        ring.added += count

    def sample(self, count: int) -> tuple[Item, TwinSettings]:
        """A batch, from each scenario in turn."""
        index = sorted(self._rings)[self._samples % len(self._rings)]
        ring, generator = self._rings[index], self._generator
        self._samples += 1
        rows = torch.randint(ring.filled, (count,), generator=generator, device=generator.device)
        stores = iter(ring.stores)
        return map_tensors(lambda _: next(stores).index_select(0, rows), self._examples[index]), self._scenarios[index]

    def state_dict(self) -> State:
        state = {"samples": torch.tensor(self._samples)}
        for index, ring in self._rings.items():
            state[f"{index}.counts"] = torch.tensor([ring.capacity, ring.added])
            state |= {f"{index}.{leaf}": store[: ring.filled] for leaf, store in enumerate(ring.stores)}
        return state

    def load_state_dict(self, state: State) -> None:
        """It holds only tensors, so an item of each scenario must have been added, to show how they nest."""
        self._samples, self._rings = int(state["samples"]), {}
        for index in range(len(self._scenarios)):
            if own := under(str(index), state):
                capacity, added = own.pop("counts").tolist()
                leaves = [own[str(leaf)] for leaf in range(len(own))]
                ring = self._rings[index] = _Ring(leaves, capacity, self._generator.device)
                ring.added = added
                for store, leaf in zip(ring.stores, leaves, strict=True):
                    store[: len(leaf)] = leaf
