"""A second process that works ahead of this one. Unlike `multiprocessing`, it never runs the user's script again."""

import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from queue import SimpleQueue
from tempfile import TemporaryDirectory
from typing import Any

from startwin_core.errors import StartwinError

_START = f"import sys; sys.path[:] = sys.argv[2:]; __import__(sys.argv[1]); from {__name__} import serve; serve()"


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def spare_cores() -> int:
    """A worker among others has none, and OMP_NUM_THREADS=1 keeps a process to one core."""
    alone = not (multiprocessing.parent_process() or os.environ.get("OMP_NUM_THREADS") == "1")
    return (usable_cores() - 1) * alone


class Helper:
    """Holds `kind(*arguments)` in its own process, which starts now and never outlives this one."""

    def __init__(self, kind: Callable[..., Any], *arguments: Any) -> None:
        self._making, self._resources, self._ticket = (kind, arguments), ExitStack(), 0
        self._unsent = b""
        self._start()

    def stream(self, method: str, *arguments: Any) -> Iterator[Any]:
        """What a generator method yields. It begins now, and runs ahead until another stream is asked for."""
        if self._process.poll() is not None:
            self._start()
        self._ticket += 1
        with suppress(BrokenPipeError):  # Reading will tell.
            self._process.stdin.write(self._unsent + pickle.dumps((self._ticket, method, arguments)))
            self._process.stdin.flush()
        self._unsent = b""
        return self._answers(self._ticket)

    def close(self) -> None:
        with suppress(BrokenPipeError):
            self._resources.close()

    def _start(self) -> None:
        self.close()
        scratch = self._resources.enter_context(TemporaryDirectory(prefix="startwin-"))
        process = subprocess.Popen(
            [sys.executable, "-c", _START, self._making[0].__module__, *map(str, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"TMPDIR": scratch, "OMP_NUM_THREADS": "1"},
            start_new_session=True,  # Ctrl-C reaches only this process.
        )
        self._process: Any = self._resources.enter_context(process)
        self._resources.callback(process.kill)
        self._unsent = pickle.dumps(self._making)

    def _answers(self, ticket: int) -> Iterator[Any]:
        while True:
            try:
                answered, item = pickle.load(self._process.stdout)
            except BaseException as error:
                self.close()  # Half of an answer may be left.
                if isinstance(error, EOFError | pickle.UnpicklingError):
                    raise StartwinError(f"A helper process ended with status {self._process.returncode}.") from None
                raise
            if answered == ticket:
                if isinstance(item, StopIteration):
                    return
                if isinstance(item, Exception):
                    raise item
                yield item


def serve() -> None:
    requests, answers = SimpleQueue[Any](), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Whatever a library prints must stay out of the answers.
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def listen() -> None:
        try:
            while True:
                requests.put(pickle.load(sys.stdin.buffer))
        finally:
            os._exit(0)

    def answer(ticket: int, item: Any) -> None:
        try:
            answers.write(pickle.dumps((ticket, item)))
            answers.flush()
        except BrokenPipeError:
            os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    kind, arguments = requests.get()
    held = kind(*arguments)
    for ticket, method, arguments in iter(requests.get, None):
        try:
            for item in getattr(held, method)(*arguments):
                answer(ticket, item)
                if not requests.empty():
                    break
        except Exception as error:
            answer(ticket, error)
        answer(ticket, StopIteration())
