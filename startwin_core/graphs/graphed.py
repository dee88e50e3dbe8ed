"""A function that turns into a graph once it has been called often."""

from collections.abc import Callable
from itertools import compress
from threading import get_ident
from typing import Any, Generic, ParamSpec, TypeVar

import torch
from torch import Tensor

from startwin_core.graphs.graph import Graph, record
from startwin_core.kernels import RECORDING
from startwin_core.tensors import flatten

WARM_UP_CALLS = 20
"""Recording costs about as much as these. They also make the cached constants."""
MAX_KINDS, MAX_INPUT_BYTES = 8, 2**23
"""Of inputs that one function has graphs for. Large tensors gain nothing."""

Inputs = ParamSpec("Inputs")
Answer = TypeVar("Answer")


class _Kind:
    """Calls whose inputs are nested and laid out alike, and have the same constants."""

    def __init__(self, leaves: list[Any], context: Any) -> None:
        self._context, self._are_tensors = context, [isinstance(leaf, Tensor) for leaf in leaves]
        self._constants = [
            (at, leaf) for at, leaf in enumerate(leaves) if not (self._are_tensors[at] or type(leaf) is int)
        ]
        self._layouts, self.calls = self._layouts_of(leaves), 0
        self.graph: Graph | None = None

    def holds(self, leaves: list[Any], context: Any) -> bool:
        return (
            context == self._context
            and all(leaves[at] is own or (type(own) is float and leaves[at] == own) for at, own in self._constants)
            and self._layouts_of(leaves) == self._layouts
        )

    def _layouts_of(self, leaves: list[Any]) -> list[tuple]:
        return [
            (each.shape, each.stride(), each.dtype, each.requires_grad) for each in compress(leaves, self._are_tensors)
        ]


class Graphed(Generic[Inputs, Answer]):
    """Wraps a function of tensors, whole numbers, and records and tuples of those, given by position.

    Any other input is taken never to change, and so is all else that the function reads, but for tensors that are
    changed in place. It must treat a whole number as it would a tensor. If it reads a tensor's values, or runs on a
    GPU, it is simply called.
    """

    def __init__(self, function: Callable[Inputs, Answer], allowed: bool = True) -> None:
        self._function, self._allowed = function, allowed
        self._kinds: list[_Kind] = []

    def __call__(self, *inputs: Inputs.args, **options: Inputs.kwargs) -> Answer:
        if not self._allowed or options or RECORDING.get() or torch.is_inference_mode_enabled():
            return self._function(*inputs, **options)
        leaves, nesting = flatten(inputs)
        context = nesting, list(map(type, leaves)), get_ident(), torch.is_grad_enabled()
        if (kind := next((each for each in self._kinds if each.holds(leaves, context)), None)) is None:
            self._kinds = [kind := _Kind(leaves, context), *self._kinds[: MAX_KINDS - 1]]
        if kind.graph:
            return kind.graph(leaves)
        kind.calls += 1
        if kind.calls != WARM_UP_CALLS or not _suit_a_graph([leaf for leaf in leaves if isinstance(leaf, Tensor)]):
            return self._function(*inputs, **options)
        answer, kind.graph = record(self._function, leaves, nesting)
        return answer


def _suit_a_graph(tensors: list[Tensor]) -> bool:
    plain = all(each.is_cpu and not each.requires_grad for each in tensors)
    return plain and sum(each.nbytes for each in tensors) <= MAX_INPUT_BYTES
