"""Results go to standard output; progress and warnings go to standard error. Users' text is never markup."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

LOG_EVERY_S = 15.0
results = Console(markup=False, highlight=False, emoji=False)
messages = Console(markup=False, highlight=False, emoji=False, stderr=True)

Advance = Callable[..., None]


def tell(text: str) -> None:
    messages.print(text, soft_wrap=True)


@contextmanager
def progress(title: str, total: int, quiet: bool = False) -> Iterator[Advance]:
    """Yield `advance(steps=1, note=None)`. A terminal gets a bar, and a log file a line now and then."""
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(24),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        TextColumn("{task.fields[note]}", markup=False),
    )
    bar = Progress(
        *columns, console=messages, transient=True, redirect_stdout=False, disable=quiet or not messages.is_terminal
    )
    task, logged = bar.add_task(title, total=total, note=""), time.monotonic()

    def advance(steps: float = 1, note: str | None = None) -> None:
        nonlocal logged
        bar.advance(task, steps)
        if note is not None:
            bar.update(task, note=note)
        if not quiet and not messages.is_terminal and time.monotonic() - logged > LOG_EVERY_S:
            logged, state = time.monotonic(), bar.tasks[0]
            tell(f"{title}: {state.completed:.0f}/{total} {state.fields['note']}".rstrip())

    if bar.disable:
        yield advance
    else:
        with bar:
            yield advance
