"""Noting which operations a function runs, and on which memory."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, UntypedStorage
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from startwin_core.graphs.operations import Runner, copy_into, is_composite, is_filled, reads_back, runner_of


@dataclass(eq=False)
class Block:
    """The memory behind a tensor and its views."""

    size: int
    storage: UntypedStorage | None = None
    """None while it is the graph's to place."""


@dataclass(frozen=True)
class View:
    block: Block
    dtype: torch.dtype
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    conjugate: bool
    negative: bool

    def tensor(self) -> Tensor:
        """Once its block has been placed."""
        tensor = torch.empty(0, dtype=self.dtype).set_(self.block.storage, self.offset, self.shape, self.strides)  # type: ignore[arg-type]
        tensor = tensor.conj() if self.conjugate else tensor
        return tensor._neg_view() if self.negative else tensor


class Call(NamedTuple):
    """One operation, with a `View` for each tensor."""

    runner: Runner
    arguments: Any
    options: dict[str, Any]
    results: Any
    reads: set[Block]
    writes: set[Block]
    is_random: bool = False


@dataclass(eq=False)
class Recording(TorchDispatchMode):
    calls: list[Call] = field(default_factory=list)
    repeatable: bool = True
    """False once Python has seen a tensor's values, since it may act on them."""

    def __post_init__(self) -> None:
        super().__init__()
        self._blocks: WeakKeyDictionary[UntypedStorage, Block] = WeakKeyDictionary()

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """PyTorch would take a second to import its compiler."""
        return False

    def view_of(self, tensor: Tensor, is_new: bool = False) -> View:
        storage = tensor.untyped_storage()
        if (block := self._blocks.get(storage)) is None:
            block = self._blocks[storage] = Block(storage.nbytes(), None if is_new else storage)
        place = int(tensor.storage_offset()), tuple(tensor.shape), tensor.stride()
        return View(block, tensor.dtype, *place, tensor.is_conj(), tensor.is_neg())

    def __torch_dispatch__(self, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        options = kwargs or {}
        if operation.namespace != "aten" or not self.repeatable:
            return operation(*args, **options)
        if is_composite(operation):
            with self:
                return operation.redispatch(torch.DispatchKeySet(torch.DispatchKey.CPU), *args, **options)
        self.repeatable = not reads_back(operation, args)
        if operation.is_view or torch.Tag.inplace_view in operation.tags or not self.repeatable:
            return operation(*args, **options)

        reads, writes = set[Block](), set[Block]()
        arguments, named = self._noted(args, reads), {name: self._noted(each, reads) for name, each in options.items()}
        answer = operation(*args, **options)
        results = self._noted(answer, writes, is_new=True)
        if operation._schema.is_mutable:
            given = dict(zip((each.name for each in operation._schema.arguments), args, strict=False)) | options
            self._noted([given.get(each.name) for each in operation._schema.arguments if each.is_write], writes)
        elif writes <= reads or "empty" in operation.name():
            return answer
        elif is_filled(operation):
            self.calls.append(Call(copy_into, (self.view_of(answer.clone()),), {}, results, set(), writes))
            return answer
        is_random = torch.Tag.nondeterministic_seeded in operation.tags
        runner = runner_of(operation, args, options, answer)
        self.calls.append(Call(runner, arguments, named, results, reads, writes, is_random))
        return answer

    def add_kernel(self, function: Callable[..., None], arguments: tuple[Any, ...]) -> None:
        """A Numba kernel, which fills the first of its arguments. It runs now, too."""

        def runner(arguments: Any, options: Any, results: Any) -> tuple:
            return function, [each.numpy() if isinstance(each, Tensor) else each for each in arguments], {}

        reads, repeatable = set[Block](), self.repeatable
        noted = self._noted(arguments, reads)
        self.calls.append(Call(runner, noted, {}, None, reads, {noted[0].block}))
        function(*runner(arguments, {}, None)[1])
        self.repeatable = repeatable

    def _noted(self, item: Any, blocks: set[Block], is_new: bool = False) -> Any:
        if isinstance(item, Tensor):
            blocks.add((view := self.view_of(item, is_new)).block)
            return view
        return tuple(self._noted(each, blocks, is_new) for each in item) if isinstance(item, list | tuple) else item


class Exports(TorchFunctionMode):
    """Tells a recording of the ways to a tensor's values that are no operations."""

    def __init__(self, recording: Recording) -> None:
        self._recording = recording

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function in (Tensor.numpy, Tensor.tolist, Tensor.__array__):
            self._recording.repeatable = False
        return function(*args, **(kwargs or {}))
