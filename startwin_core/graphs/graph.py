"""One recorded function: the copying of its inputs and outputs around its calls."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from startwin_core.graphs.inputs import filler, held_copy
from startwin_core.graphs.program import allocate, bound, needed, without_constants
from startwin_core.graphs.recording import Block, Exports, Recording, View
from startwin_core.kernels import RECORDING
from startwin_core.tensors import flatten

MAX_BYTES = 2**26
BYTES_A_CALL = 2**14
"""Of inputs and outputs, whose copying takes as long as a graph saves on one operation."""


def record(function: Callable[..., Any], leaves: list[Any], nesting: Any) -> tuple[Any, "Graph | None"]:
    """The function's answer and, if it can be repeated with any gain, its graph."""
    held, recording = list(map(held_copy, leaves)), Recording()
    token = RECORDING.set(recording)
    try:
        with Exports(recording), recording:
            outputs, output_nesting = flatten(function(*nesting.unflatten(held)))
    finally:
        RECORDING.reset(token)
    passed = {id(own): at for at, own in enumerate(held) if isinstance(own, Tensor)}
    if not recording.repeatable or any(getattr(each, "requires_grad", False) for each in outputs):
        return output_nesting.unflatten(
            leaves[passed[id(each)]] if id(each) in passed else each for each in outputs
        ), None
    graph = Graph(recording, held, passed, outputs, output_nesting)

    def own(output: Any) -> Any:
        """The graph will write over its inputs, and so over their views."""
        if id(output) in passed:
            return leaves[passed[id(output)]]
        return held_copy(output) if isinstance(output, Tensor) else output

    return output_nesting.unflatten(map(own, outputs)), graph if graph.is_worthwhile else None


class Graph:
    def __init__(
        self, recording: Recording, held: list[Any], passed: dict[int, int], outputs: list[Any], nesting: Any
    ) -> None:
        """`passed` leads from the id of each of the `held` inputs to its place."""
        views = {
            at: recording.view_of(each)
            for at, each in enumerate(outputs)
            if isinstance(each, Tensor) and id(each) not in passed
        }
        blocks = {view.block for view in views.values()}
        calls = without_constants(needed(recording.calls, blocks))
        taken = allocate(calls, blocks)
        self._calls, self._nesting = bound(calls), nesting

        given = {recording.view_of(held[at]).block for at in passed.values()}
        assert not any(given & call.writes for call in calls), "A graph's function must not change its inputs."
        read = blocks.union(*(call.reads for call in calls))
        used = [at for at in passed.values() if recording.view_of(held[at]).block in read]
        copied = sum(block.size for block in (given & read) | blocks)
        self.is_worthwhile = taken <= MAX_BYTES and len(calls) > len(outputs) / 2 + copied / BYTES_A_CALL
        self._inputs = [(at, filler(held[at])) for at in used]
        self._passed = [(at, passed[id(each)]) for at, each in enumerate(outputs) if id(each) in passed]
        self._constants = [None if isinstance(each, Tensor) else each for each in outputs]
        by_block: dict[tuple[Block, torch.dtype], dict[int, View]] = {}
        for at, view in views.items():
            by_block.setdefault((view.block, view.dtype), {})[at] = view
        self._outputs = list(map(_copier, by_block.values()))

    def __call__(self, leaves: list[Any]) -> Any:
        with torch._C._InferenceMode(True):
            for at, fill in self._inputs:
                fill(leaves[at])
            for call in self._calls:
                call()
        outputs = self._constants.copy()
        for at, source in self._passed:
            outputs[at] = leaves[source]
        for copy in self._outputs:
            copy(outputs)
        return self._nesting.unflatten(outputs)


def _copier(views: dict[int, View]) -> Callable[[list[Any]], None]:
    """It puts copies of these views of one block in their places, laid out as they are."""
    view = next(iter(views.values()))
    first = view.tensor()
    whole = torch.empty(0, dtype=first.dtype).set_(first.untyped_storage())

    def copy_one(outputs: list[Any]) -> None:
        fresh = first.clone()
        for at in views:
            outputs[at] = fresh

    def copy_block(outputs: list[Any]) -> None:
        fresh = whole.clone()
        for at, view in views.items():
            part = fresh.as_strided(view.shape, view.strides, view.offset)
            outputs[at] = part.conj() if view.conjugate else -part if view.negative else part

    return copy_one if set(views.values()) == {view} and first.clone().stride() == first.stride() else copy_block
