"""Counter-based random numbers: each is a function of a key and a position, whatever the batch, order or device."""

from functools import cache
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

from startwin_core.kernels import Kernel, compiled, place

LANES = 32
"""GPU threads that write neighbouring values."""


@compiled
def scramble(value: np.uint64) -> np.uint64:
    """The output function of SplitMix64."""
    value = (value ^ (value >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    value = (value ^ (value >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return value ^ (value >> np.uint64(31))


def fill_gaussians(out: Any, keys: Any, first_slot: int, deviation: float) -> None:
    """Fill `out`, [slots, keys, values, 2] in float32, with independent zero-mean Gaussians."""
    _fill(out, keys, first_slot, fixed=_quantiles(deviation, out.device))


@cache
def _quantiles(deviation: float, device: Any) -> tuple[Any, ...]:
    """The inverse distribution, as a line for each value of a float32's upper 16 bits.

    A signed 32-bit integer, as a float, gives the sign and the chance of the tail. So the lines are as fine at six
    standard deviations as near 0.
    """
    rows = np.arange(127 << 7, (158 << 7) + 2, dtype=np.uint32)
    edges = (rows << 16).view(np.float32).astype(float)
    values = np.array([NormalDist(0, deviation).inv_cdf(edge / 2**32) for edge in edges])
    slopes = np.diff(values) / np.diff(edges)
    lines = np.zeros((2, 2**15, 2), np.float32)
    lines[:, rows[:-1]] = np.column_stack([values[:-1] - slopes * edges[:-1], slopes])
    lines[1, :, 0] *= -1
    return place((lines.reshape(-1, 2),), device)


@compiled
def _gaussian(bits: np.uint64, quantiles: NDArray) -> np.float32:
    position = np.float32(np.int32(bits))
    row = np.float32(position).view(np.uint32) >> np.uint32(16)
    return quantiles[row, 0] + position * quantiles[row, 1]


@Kernel
def _fill(worker: int, workers: int, out: NDArray, keys: NDArray, first_slot: int, quantiles: NDArray) -> None:
    lanes = min(workers, LANES)
    for row in range(worker // lanes, out.shape[0] * len(keys), workers // lanes):
        slot, key = row // len(keys), row % len(keys)
        start = scramble(np.uint64(keys[key]) + np.uint64(first_slot + slot))
        values = out[slot, key]
        for index in range(worker % lanes, len(values), lanes):
            at = np.uint64(index)
            bits = scramble(start + at * np.uint64(0x9E3779B97F4A7C15))
            values[at, 0] = _gaussian(bits >> np.uint64(32), quantiles)
            values[at, 1] = _gaussian(bits, quantiles)
