"""CUDA graphs. An update is a thousand tiny kernels, which a GPU runs faster than Python can launch them."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from startwin_core.graphs.graphed import Graphed
from startwin_core.tensors import map_tensors, tensors_in
from twin.settings import TwinSettings

WARM_UP_CALLS = 3


class LearnerGraphs:
    """Wraps `function(*tensors, settings)`. On a GPU it is recorded for each scenario and batch size, then replayed.

    The function must read back nothing, and keep all that it changes in tensors that it changes in place.
    """

    def __init__(self, function: Callable[..., Any], generator: torch.Generator, allowed: bool = True) -> None:
        self._function, self._generator = function, generator
        self._records = allowed and generator.device.type == "cuda"
        self._on_cpu = Graphed(function, allowed and generator.device.type == "cpu")
        self._calls: Counter = Counter()
        self._graphs: dict[Any, tuple[torch.cuda.CUDAGraph, list[Tensor], Any]] = {}

    def __call__(self, *inputs: Any, settings: TwinSettings) -> Any:
        # Some of PyTorch's ways to invert a batch of matrices wait for the GPU, which a graph cannot record.
        if not self._records or settings.radio.has_array:
            return self._on_cpu(*inputs, settings)
        given = tensors_in(inputs)
        key = (settings, given[0].shape)
        self._calls[key] += 1
        if self._calls[key] <= WARM_UP_CALLS:  # They make the cached constants.
            return self._function(*inputs, settings)
        if key not in self._graphs:
            graph, held = torch.cuda.CUDAGraph(), map_tensors(Tensor.clone, inputs)
            graph.register_generator_state(self._generator)
            with torch.cuda.graph(graph):
                self._graphs[key] = graph, tensors_in(held), self._function(*held, settings)
        graph, held, outputs = self._graphs[key]
        torch._foreach_copy_(held, given)
        graph.replay()
        return map_tensors(Tensor.clone, outputs)
