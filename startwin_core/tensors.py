"""Small tools for tensors, and for records that hold them."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cache, partial
from typing import Any, TypeVar, dataclass_transform

import optree
import torch
from torch import Tensor

_NAMESPACE, _WHOLE = "startwin", "startwin with caches"
Record = TypeVar("Record")


@dataclass_transform(frozen_default=True)
def tensor_record(cls: type[Record]) -> type[Record]:
    """A frozen dataclass whose tensors `map_tensors` and `tensors_in` reach."""
    record: Any = dataclass(frozen=True)(cls)
    names = [field.name for field in fields(record)]
    optree.register_pytree_node(
        record,
        lambda item: ([getattr(item, name) for name in names], None),
        lambda _, parts: record(*parts),
        namespace=_NAMESPACE,
    )
    optree.register_pytree_node(
        record, lambda item: (vars(item).values(), tuple(vars(item))), partial(_restored, record), namespace=_WHOLE
    )
    return record


def _restored(record: Any, names: Any, parts: Any) -> Any:
    item = object.__new__(record)
    item.__dict__.update(zip(names, parts, strict=True))
    return item


def flatten(item: Any) -> tuple[list[Any], Any]:
    """The leaves of a nest, its records' cached properties included, and the nesting that can `unflatten` them."""
    return optree.tree_flatten(item, namespace=_WHOLE)


def map_tensors(change: Callable[..., Any], *items: Any) -> Any:
    """Apply `change` to each tensor of a nest of records and tuples, or to the matching tensors of several."""
    return optree.tree_map(
        lambda *leaves: change(*leaves) if isinstance(leaves[0], Tensor) else leaves[0], *items, namespace=_NAMESPACE
    )


def tensors_in(item: Any) -> list[Tensor]:
    return [leaf for leaf in optree.tree_leaves(item, namespace=_NAMESPACE) if isinstance(leaf, Tensor)]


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


def leading(values: Tensor, like: Tensor) -> Tensor:
    """With further last axes of size 1, so that its axes broadcast against the first ones of `like`."""
    return values.view(*values.shape, *[1] * (like.dim() - values.dim()))


def filled(like: Tensor, value: Tensor | float) -> Tensor:
    """As `torch.full_like`, also for a number that a graph holds as a tensor."""
    return torch.empty_like(like).fill_(value)


def outermost(values: Tensor, axis: int) -> Tensor:
    """The same, with this axis first in memory. PyTorch's loops are slow across a short axis that others broadcast."""
    return values.movedim(axis, 0).contiguous().movedim(0, axis)


def length(vectors: Tensor) -> Tensor:
    return torch.linalg.vector_norm(vectors, dim=-1)


def mean_over_active(values: Tensor, active: Tensor) -> Tensor:
    """The mean over the last axis where `active`; 0 if nothing is."""
    return (values * active).sum(dim=-1) / active.sum(dim=-1).clamp(min=1)


def stack_features(features: list[Tensor]) -> Tensor:
    """Broadcast them, and join them along a new last axis."""
    return torch.stack(torch.broadcast_tensors(*features), dim=-1)
