"""A function that turns into a graph once it has been called often."""

from collections.abc import Callable
from dataclasses import dataclass
from threading import get_ident
from typing import Any, Generic, ParamSpec, TypeVar

import torch
from torch import Tensor

from startwin_core.graphs.program import allocate, bound, needed, without_constants
from startwin_core.graphs.recording import Block, Exports, Recording, View
from startwin_core.kernels import RECORDING
from startwin_core.tensors import flatten

WARM_UP_CALLS = 20
"""Recording costs about as much as these. They also make any optimiser's moments, and the cached constants."""
MAX_KINDS, MAX_BYTES, MAX_INPUT_BYTES = 8, 2**26, 2**23
"""Of inputs that one function has graphs for, and of a graph's memory and its inputs. Large tensors gain nothing."""
BYTES_A_CALL = 2**14
"""Of inputs and outputs, whose copying takes as long as a graph saves on one operation."""

Inputs = ParamSpec("Inputs")
Answer = TypeVar("Answer")


@dataclass
class _Kind:
    """Calls whose inputs are alike."""

    constants: list[Any]
    """Held, so that no other object takes their ids."""
    calls: int = 0
    graph: "_Graph | None" = None


class Graphed(Generic[Inputs, Answer]):
    """Wraps a function of tensors, whole numbers, and records and tuples of those, given by position.

    Any other input is taken never to change, and so is all else that the function reads, but for tensors that are
    changed in place. It must treat a whole number as it would a tensor. If it reads a tensor's values, or runs on a
    GPU, it is simply called.
    """

    def __init__(self, function: Callable[Inputs, Answer], allowed: bool = True) -> None:
        self._function, self._allowed = function, allowed
        self._kinds: dict[Any, _Kind] = {}

    def __call__(self, *inputs: Inputs.args, **options: Inputs.kwargs) -> Answer:
        if not self._allowed or options or RECORDING.get() or torch.is_inference_mode_enabled():
            return self._function(*inputs, **options)
        leaves, nesting = flatten(inputs)
        key = nesting, get_ident(), torch.is_grad_enabled(), *map(_kind_of, leaves)
        if (kind := self._kinds.get(key)) is None:
            kind = _Kind([leaf for leaf in leaves if not isinstance(leaf, Tensor)])
            self._kinds = dict([*self._kinds.items(), (key, kind)][-MAX_KINDS:])
        if kind.graph:
            return kind.graph(leaves)
        kind.calls += 1
        if kind.calls != WARM_UP_CALLS or not _suit_a_graph([leaf for leaf in leaves if isinstance(leaf, Tensor)]):
            return self._function(*inputs, **options)
        answer, kind.graph = _record(self._function, leaves, nesting)
        return answer


def _kind_of(leaf: Any) -> Any:
    if isinstance(leaf, Tensor):
        return leaf.shape, leaf.stride(), leaf.dtype, leaf.requires_grad
    return None if type(leaf) is int else (leaf,) if type(leaf) is float else id(leaf)


def _suit_a_graph(tensors: list[Tensor]) -> bool:
    plain = all(each.is_cpu and not each.requires_grad for each in tensors)
    return plain and sum(each.nbytes for each in tensors) <= MAX_INPUT_BYTES


def _record(function: Callable[..., Any], leaves: list[Any], nesting: Any) -> tuple[Any, "_Graph | None"]:
    held, recording = list(map(_held, leaves)), Recording()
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
    graph = _Graph(recording, held, passed, outputs, output_nesting)

    def own(output: Any) -> Any:
        """The graph will write over its inputs, and so over their views."""
        if id(output) in passed:
            return leaves[passed[id(output)]]
        return _held(output) if isinstance(output, Tensor) else output

    return output_nesting.unflatten(map(own, outputs)), graph if graph.is_worthwhile else None


def _held(leaf: Any) -> Any:
    """A copy that is laid out alike, since PyTorch picks its loops, and so its rounding, by the strides."""
    if type(leaf) is int:
        return torch.tensor(leaf, dtype=torch.float64)
    if not isinstance(leaf, Tensor):
        return leaf
    held = torch.empty_strided(leaf.shape, leaf.stride(), dtype=leaf.dtype)
    _unexpanded(held).copy_(_unexpanded(leaf))
    return held


def _unexpanded(tensor: Tensor) -> Tensor:
    return tensor[tuple(slice(None if stride else 1) for stride in tensor.stride())]


class _Graph:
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
        self._inputs = [(at, _filler(held[at])) for at in used]
        self._passed = [(at, passed[id(each)]) for at, each in enumerate(outputs) if id(each) in passed]
        self._constants = [None if isinstance(each, Tensor) else each for each in outputs]
        by_block: dict[tuple[Block, torch.dtype], dict[View, list[int]]] = {}
        for at, view in views.items():
            by_block.setdefault((view.block, view.dtype), {}).setdefault(view, []).append(at)
        self._outputs = [(_copier(list(each)), list(each.values())) for each in by_block.values()]

    def __call__(self, leaves: list[Any]) -> Any:
        with torch._C._InferenceMode(True):
            for at, fill in self._inputs:
                fill(leaves[at])
            for call in self._calls:
                call()
        outputs = self._constants.copy()
        for at, source in self._passed:
            outputs[at] = leaves[source]
        for copy, places in self._outputs:
            for tensor, same in zip(copy(), places, strict=True):
                for at in same:
                    outputs[at] = tensor
        return self._nesting.unflatten(outputs)


def _filler(held: Tensor) -> Callable[[Any], Any]:
    if not held.dim():
        return held.fill_
    if all(held.stride()):
        return held.copy_
    own = _unexpanded(held)
    return lambda given: own.copy_(given.as_strided(own.shape, given.stride()))


def _copier(views: list[View]) -> Callable[[], list[Tensor]]:
    """Copies of views of one block, laid out as they are."""
    first = views[0].on(views[0].block.storage)
    if len(views) == 1 and first.clone().stride() == first.stride():
        return lambda: [first.clone()]
    whole = torch.empty(0, dtype=first.dtype).set_(first.untyped_storage())

    def copy() -> list[Tensor]:
        fresh = whole.clone()
        tensors = (fresh.as_strided(view.shape, view.strides, view.offset) for view in views)
        return [
            each.conj() if view.conjugate else -each if view.negative else each
            for each, view in zip(tensors, views, strict=True)
        ]

    return copy
