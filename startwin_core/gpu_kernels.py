"""Launching a kernel on PyTorch's CUDA stream, so that it keeps its place among PyTorch's own and in their graphs."""

import warnings
from collections.abc import Callable
from functools import cache
from types import FunctionType
from typing import Any

import numpy as np
import torch
from numba import cuda

from startwin_core.kernel_cache import with_cache

THREADS_A_BLOCK, MAX_BLOCKS = 128, 8192
_stream = cache(cuda.external_stream)


def upload(value: Any, device: torch.device) -> Any:
    return _shared(torch.from_numpy(value).to(device)) if isinstance(value, np.ndarray) else value


def _shared(value: Any) -> Any:
    return cuda.as_cuda_array(value, sync=False) if isinstance(value, torch.Tensor) else value


function: Any = None
"""Each kernel is a copy of `_entry` with its own value of this name. Numba could not cache a closure."""


def _entry(arguments: tuple[Any, ...]) -> None:
    function(cuda.grid(1), cuda.gridsize(1), *arguments)  # type: ignore[call-arg]


def launcher(shared_function: Any) -> Callable[..., None]:
    warnings.filterwarnings("ignore", ".*Grid size .* will likely result in GPU under-utilization")
    vars(np).setdefault("row_stack", lambda arrays: np.vstack(arrays))  # NumPy 2.5 dropped it; numba-cuda looks it up.
    entry = FunctionType(_entry.__code__, globals() | {"function": shared_function})
    entry.__qualname__ = f"entry{shared_function.__name__}"
    kernel = with_cache(cuda.jit, entry, shared_function.py_func.__module__)

    def launch(out: torch.Tensor, *arguments: Any) -> None:
        blocks = min(out.numel() // THREADS_A_BLOCK + 1, MAX_BLOCKS)
        stream = _stream(torch.cuda.current_stream(out.device).cuda_stream)
        kernel[blocks, THREADS_A_BLOCK, stream](tuple(map(_shared, (out, *arguments))))

    return launch
