"""From recorded calls to those that are repeated: without the needless ones, and in memory that is used again."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection
from functools import cache, partial
from typing import Any

import torch
from torch import UntypedStorage

from startwin_core.graphs.recording import Block, Call, View


def needed(calls: list[Call], outputs: Collection[Block]) -> list[Call]:
    """Those that lead to an output, change a tensor that outlasts the call, or draw random numbers."""
    read, kept = set(outputs), []
    for call in reversed(calls):
        if call.is_random or any(block in read or block.storage is not None for block in call.writes):
            read |= call.reads
            kept.append(call)
    return kept[::-1]


@torch.inference_mode()
def without_constants(calls: list[Call]) -> list[Call]:
    """Those that read nothing that varies are run here, once."""
    writers, constants, others = Counter(block for call in calls for block in call.writes), set[Block](), []
    for call in calls:
        written_once = all(writers[block] == 1 and block.storage is None for block in call.writes)
        if written_once and call.reads <= constants and not call.is_random:
            for block in call.writes:
                block.storage = UntypedStorage(block.size)
            constants |= call.writes
            bound([call])[0]()
        else:
            others.append(call)
    return others


def allocate(calls: list[Call], outputs: Collection[Block]) -> int:
    """Give each block the memory that was freed last, which the CPU's cache still holds. Returns the bytes taken."""
    last_use = {block: at for at, call in enumerate(calls) for block in call.reads | call.writes}
    ours = {block for block in (*last_use, *outputs) if block.storage is None}
    free, taken = defaultdict[int, list[Any]](list), 0
    for at, call in enumerate(calls):
        for block in call.reads | call.writes:
            if block.storage is None:
                taken += 0 if free[block.size] else block.size
                block.storage = free[block.size].pop() if free[block.size] else UntypedStorage(block.size)
        for block in (call.reads | call.writes) & ours:
            if last_use[block] == at and block not in outputs:
                free[block.size].append(block.storage)
    for block in ours.difference(last_use):
        block.storage = UntypedStorage(block.size)
    return taken


@torch.inference_mode()
def bound(calls: list[Call]) -> list[Callable[[], Any]]:
    """To be run in inference mode."""
    tensor_of = cache(View.tensor)

    def placed(item: Any) -> Any:
        return tensor_of(item) if isinstance(item, View) else tuple(map(placed, item)) if type(item) is tuple else item

    def bind(call: Call) -> Callable[[], Any]:
        options = {name: placed(each) for name, each in call.options.items()}
        function, arguments, options = call.runner(placed(call.arguments), options, placed(call.results))
        return partial(function, *arguments, **options)

    return list(map(bind, calls))
