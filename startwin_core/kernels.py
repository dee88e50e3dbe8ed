"""Numba kernels that are written once and run on the CPU or, given CUDA tensors, on the GPU."""

import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from functools import cached_property, partial
from typing import Any

import numba
import numpy as np

from startwin_core.kernel_cache import with_cache

LANES = 32
"""GPU threads that write neighbouring values. A CPU has fewer workers than this, and a GPU more."""
VALUES_A_THREAD = 2**18
"""Fewer are done before a thread has started."""
RECORDING: ContextVar[Any] = ContextVar("recording", default=None)
"""The graph that is being recorded, if any."""


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile `function` at its first call, and keep the result for later processes."""
    return with_cache(partial(numba.njit, nogil=True, error_model="numpy"), function, function.__module__)


class Kernel:
    """Wraps `function(worker, workers, out, ...)`, in which each worker fills its share of `out`.

    Each thread of a CPU or a GPU is a worker. Arrays may be NumPy's or PyTorch's; `out` picks the device.
    """

    def __init__(self, function: Callable[..., None]) -> None:
        self._function = compiled(function)

    def __call__(self, out: Any, *arguments: Any, fixed: tuple[Any, ...] = ()) -> None:
        """`fixed` holds further arguments, which `place` has put on the device."""
        if getattr(out, "is_cuda", False):
            self._on_gpu(out, *arguments, *fixed)
        elif recording := RECORDING.get():
            recording.add_kernel(lambda *arrays: self._on_cpu(arrays, fixed), (out, *arguments))
        else:
            arrays = [value.numpy() if hasattr(value, "numpy") else value for value in (out, *arguments)]
            self._on_cpu(arrays, fixed)

    def _on_cpu(self, arrays: Sequence[Any], fixed: tuple[Any, ...]) -> None:
        """Large arrays take as many threads as PyTorch does."""
        torch = sys.modules.get("torch")
        if (workers := min(torch.get_num_threads(), LANES - 1) if torch else 1) > 1:
            workers = min(workers, max(map(np.size, arrays)) // VALUES_A_THREAD)
        if workers < 2:
            self._function(0, 1, *arrays, *fixed)
            return
        with ThreadPoolExecutor(workers - 1) as pool:
            others = [pool.submit(self._function, each, workers, *arrays, *fixed) for each in range(1, workers)]
            self._function(0, workers, *arrays, *fixed)
        for other in others:
            other.result()

    def filled(self, shape: Sequence[int], *inputs: Any) -> Any:
        """A new tensor like the first input, which the kernel fills. It gets them all contiguous."""
        self(out := inputs[0].new_empty(shape), *(each.detach().contiguous() for each in inputs))
        return out

    @cached_property
    def _on_gpu(self) -> Callable[..., None]:
        from startwin_core.gpu_kernels import launcher

        return launcher(self._function)


def place(values: tuple[Any, ...], device: Any) -> tuple[Any, ...]:
    """Numbers and NumPy arrays, ready for kernels on a PyTorch device."""
    if getattr(device, "type", "cpu") == "cpu":
        return tuple(values)
    from startwin_core.gpu_kernels import upload

    return tuple(upload(value, device) for value in values)


@compiled
def shares(rows: int, width: int, workers: int) -> int:
    """A CPU takes whole rows, which it vectorises, and a GPU's threads take neighbouring values."""
    return rows if workers < LANES else rows * width


@compiled
def row_share(share: int, width: int, workers: int) -> tuple[int, Any, Any]:
    """One of those `shares`: its row, and its range of columns. Unsigned indices need no check."""
    if workers < LANES:
        return share, np.uint64(0), np.uint64(width)
    return share // width, np.uint64(share % width), np.uint64(share % width + 1)
