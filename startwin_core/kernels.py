"""Numba kernels that are written once and run on the CPU or, given CUDA tensors, on the GPU."""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import cached_property, partial
from typing import Any

import numba
import numpy as np

from startwin_core.kernel_cache import with_cache

RECORDING: ContextVar[Any] = ContextVar("recording", default=None)
"""The graph that is being recorded, if any."""


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile `function` at its first call, and keep the result for later processes."""
    return with_cache(partial(numba.njit, nogil=True, error_model="numpy"), function, function.__module__)


class Kernel:
    """Wraps `function(worker, workers, out, ...)`, in which each worker fills its share of `out`.

    A CPU is one worker, and a GPU one for each thread. Arrays may be NumPy's or PyTorch's; `out` picks the device.
    """

    def __init__(self, function: Callable[..., None]) -> None:
        self._function = compiled(function)

    def __call__(self, out: Any, *arguments: Any, fixed: tuple[Any, ...] = ()) -> None:
        """`fixed` holds further arguments, which `place` has put on the device."""
        if getattr(out, "is_cuda", False):
            self._on_gpu(out, *arguments, *fixed)
        elif recording := RECORDING.get():
            recording.add_kernel(lambda *arrays: self._function(0, 1, *arrays, *fixed), (out, *arguments))
        else:
            arrays = [value.numpy() if hasattr(value, "numpy") else value for value in (out, *arguments)]
            self._function(0, 1, *arrays, *fixed)

    def filled(self, shape: Sequence[int], *inputs: Any) -> Any:
        """A new tensor like the first input, which the kernel fills. It gets them all contiguous."""
        self(out := inputs[0].new_empty(shape), *(each.detach().resolve_conj().contiguous() for each in inputs))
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
    return rows if workers == 1 else rows * width


@compiled
def row_share(share: int, inner: int, width: int, workers: int) -> tuple[int, int, Any, Any]:
    """One of those `shares` of [outer, inner, width]: its two indices, and its range of columns.

    That is unsigned, so no index into it is checked for a sign.
    """
    row, first, stop = (share, 0, width) if workers == 1 else (share // width, share % width, share % width + 1)
    return row // inner, row % inner, np.uint64(first), np.uint64(stop)
