"""What a graph must know of PyTorch's operations, and the quickest way to call each into a given result."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor

Runner = Callable[[Any, dict[str, Any], Any], tuple]
"""From an operation's arguments, options and results, to a function with its arguments and options."""

_COMPOSITE = {"constant_pad_nd", "slice_backward", "select_backward", "stack", "relu", "rsub", "repeat"}
_FILLED = {"zeros", "ones", "full", "arange", "eye", "scalar_tensor"}
_COPIES = {"clone", "_to_copy"}
_ARITHMETIC = {"add", "sub", "mul", "div", "eq", "ne", "lt", "le", "gt", "ge"}
_MODULES: tuple[Any, ...] = torch._C._VariableFunctions, torch._C._nn, torch._C._linalg, torch._C._special  # type: ignore[attr-defined]
_found: dict[Any, Runner] = {}


@cache
def _name(operation: Any) -> str:
    return operation.overloadpacket.__name__


def is_composite(operation: Any) -> bool:
    """Whether its parts are quicker to repeat than itself."""
    return _name(operation) in _COMPOSITE


def is_filled(operation: Any) -> bool:
    """Whether its result depends on no tensor's values."""
    return _name(operation).removeprefix("new_").removesuffix("_like") in _FILLED


def reads_back(operation: Any, arguments: Any) -> bool:
    """Whether values pass between a tensor and Python, or decide a shape."""
    if (name := _name(operation)) == "index":
        return any(index is not None and index.dtype == torch.bool for index in arguments[1])
    if name == "lift_fresh":
        return arguments[0].dim() > 0
    return name in ("resize_", "set_") or any(
        tag in operation.tags for tag in (torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape)
    )


def runner_of(operation: Any, arguments: Any, options: dict[str, Any], answer: Any) -> Runner:
    """The functions of `torch` take a third of the time of `torch.ops`, so one is used wherever it fits."""
    if operation not in _found:
        _found[operation] = _find(operation, arguments, options, answer)
    return _found[operation]


def _find(operation: Any, arguments: Any, options: dict[str, Any], answer: Any) -> Runner:
    name = _name(operation)
    if name in _COPIES:
        return copy_into
    if operation._schema.is_mutable:
        method = getattr(Tensor, name, operation) if name.endswith("_") else operation
        return lambda arguments, options, results: (method, _with_tensors(name, arguments), options)
    if name.endswith("_loss"):  # Before it sums, it would grow the tensor that it is given.
        return partial(_copying, operation)
    if torch.Tag.nondeterministic_seeded not in operation.tags:
        for function in (getattr(module, name) for module in _MODULES if hasattr(module, name)):
            trial = torch.empty_like(answer) if isinstance(answer, Tensor) else tuple(map(torch.empty_like, answer))
            with suppress(TypeError):
                function(*arguments, **options, out=trial)
                return partial(_into, name, function)
    for overload in (getattr(operation.overloadpacket, each) for each in operation.overloadpacket.overloads()):
        *inputs, last = overload._schema.arguments
        if last.is_out and _signature(inputs) == _signature(operation._schema.arguments) and isinstance(answer, Tensor):
            return lambda arguments, options, result: (overload, arguments, options | {last.name: result})
    return partial(_copying, operation)


def _into(name: str, function: Any, arguments: Any, options: dict[str, Any], results: Any) -> tuple:
    return function, _with_tensors(name, arguments), options | {"out": results}


def copy_into(arguments: Any, options: dict[str, Any], result: Tensor) -> tuple:
    return result.copy_, arguments, {}


def _signature(arguments: list[Any]) -> list[tuple[str, str]]:
    return [(each.name, str(each.type)) for each in arguments]


def _copying(operation: Any, arguments: Any, options: dict[str, Any], results: Any) -> tuple:
    copy = Tensor.copy_ if isinstance(results, Tensor) else torch._foreach_copy_
    return lambda: copy(results, operation(*arguments, **options)), (), {}


def _with_tensors(name: str, arguments: Any) -> Any:
    """PyTorch would turn a number into a tensor at every call, which takes longer than the sum."""
    if name.removesuffix("_") not in _ARITHMETIC or all(isinstance(each, Tensor) for each in arguments[:2]):
        return arguments
    dtype = torch.result_type(*arguments[:2])
    pair = (each if isinstance(each, Tensor) else torch.tensor(each, dtype=dtype) for each in arguments[:2])
    return (*pair, *arguments[2:])
