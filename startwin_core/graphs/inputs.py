"""The copies of its inputs that a graph holds."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor


def held_copy(leaf: Any) -> Any:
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


def filler(held: Tensor) -> Callable[[Any], Any]:
    if not held.dim():
        return held.fill_
    if all(held.stride()):
        return held.copy_
    own = _unexpanded(held)
    return lambda given: own.copy_(given.as_strided(own.shape, given.stride()))
