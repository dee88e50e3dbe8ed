"""Numba, with its cache kept out of the installed package."""

from collections.abc import Callable
from typing import Any

import numba

from sumo_networks.storage import cache_folder


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile `function` at its first call, and keep the result for later processes."""
    config: Any = numba.config
    chosen = config.CACHE_DIR
    config.CACHE_DIR = chosen or str(cache_folder() / "kernels")
    try:
        return numba.njit(cache=True, nogil=True, error_model="numpy")(function)
    finally:
        config.CACHE_DIR = chosen
