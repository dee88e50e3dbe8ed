"""Small tools for tensors."""

from collections.abc import Callable
from dataclasses import fields, is_dataclass
from functools import cache
from typing import Any

import torch
from torch import Tensor


@cache
@torch.inference_mode(False)
def constant(values: Any, device: torch.device) -> Tensor:
    """A number or nested tuple as a tensor, copied to the device only once. Never change it."""
    return torch.tensor(values, device=device)


def phasor(phase: Tensor) -> Tensor:
    """exp(j phase), several times faster than torch.polar on a CPU."""
    return torch.complex(phase.cos(), phase.sin())


def squared_magnitude(amplitude: Tensor) -> Tensor:
    real, imaginary = torch.view_as_real(amplitude.resolve_conj()).unbind(dim=-1)
    return (real * real).addcmul_(imaginary, imaginary)


def length(vectors: Tensor) -> Tensor:
    return torch.linalg.vector_norm(vectors, dim=-1)


def mean_over_active(values: Tensor, active: Tensor) -> Tensor:
    """The mean over the last axis where `active`; 0 if nothing is."""
    return (values * active).sum(dim=-1) / active.sum(dim=-1).clamp(min=1)


def map_tensors(change: Callable[..., Any], *items: Any) -> Any:
    """Apply `change` to each tensor of a nest of dataclasses and tuples, or to the matching tensors of several."""
    if isinstance(first := items[0], Tensor):
        return change(*items)
    if isinstance(first, tuple):
        return tuple(map_tensors(change, *parts) for parts in zip(*items, strict=True))
    if is_dataclass(first) and not isinstance(first, type):
        names = (field.name for field in fields(first))
        return type(first)(*(map_tensors(change, *(getattr(item, name) for item in items)) for name in names))
    return first


def tensors_in(item: Any) -> list[Tensor]:
    found: list[Tensor] = []
    map_tensors(found.append, item)
    return found


def stack_features(features: list[Tensor]) -> Tensor:
    """Broadcast them, and join them along a new last axis."""
    return torch.stack(torch.broadcast_tensors(*features), dim=-1)
