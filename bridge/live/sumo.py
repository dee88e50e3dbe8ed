"""Starting, reloading and stopping real SUMO, in this process (libsumo) or in another (TraCI)."""

import contextlib
import ctypes
import io
import os
import signal
import struct
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

from startwin_core.errors import StartwinError, SumoError
from sumo_networks.programs import QUIET, data_variables, explain, program

Backend = Literal["libsumo", "traci"]
_libsumo_in_use = threading.Lock()


class WindowClosed(StartwinError):
    """The user closed sumo-gui."""


@contextlib.contextmanager
def _sumo_data() -> Iterator[None]:
    """Point libsumo at SUMO's own data for a moment. Other libraries in this process have their own PROJ."""
    before = {name: os.environ.get(name) for name in data_variables()}
    os.environ.update(data_variables())
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value


class Sumo:
    """One simulation, started by the first `load`. `api` is libsumo or a TraCI connection, which look alike.

    libsumo holds one simulation a process, so a second one runs over TraCI. So does sumo-gui, which `gui_options`
    asks for.
    """

    def __init__(self, backend: Backend = "libsumo", gui_options: Sequence[str] | None = None) -> None:
        self.api: Any = None
        self._backend = backend
        self._gui_options = gui_options
        self._process: subprocess.Popen | None = None
        self._failures: tuple[type[Exception], ...] = ()
        self._resources = contextlib.ExitStack()
        self._logs: list[Path] = []
        """What SUMO reports as errors, and all that its process prints."""

    @property
    def has_window(self) -> bool:
        return self._gui_options is not None

    @_sumo_data()
    def load(self, options: Sequence[str]) -> None:
        """Begin a simulation from its first step. Call it under `guard`."""
        options = [*options, *QUIET, *(self._gui_options or ())]
        if self.api is not None:
            self.api.load([*options, "--error-log", str(self._logs[0])])
            return
        scratch = Path(self._resources.enter_context(TemporaryDirectory(prefix="startwin-")))
        self._logs = [scratch / "errors.log", scratch / "output.log"]
        options += ["--error-log", str(self._logs[0])]
        if self._backend == "libsumo" and not self.has_window and _libsumo_in_use.acquire(blocking=False):
            self._resources.callback(_libsumo_in_use.release)
            self._start_libsumo(options)
        else:
            self._start_process(options)

    @contextlib.contextmanager
    def guard(self) -> Iterator[None]:
        """Turn a failure of SUMO into SUMO's own message, and leave this object ready to `load` again."""
        try:
            yield
        except Exception as error:
            if not isinstance(error, (SumoError, *self._failures)):
                raise
            status = self._exit_status()
            outputs = [path.read_text(errors="replace") for path in self._logs if path.exists()]
            output = next(filter(str.strip, outputs), "")
            self.close()
            if self.has_window and status == 0 and "Error:" not in output:
                raise WindowClosed("The sumo-gui window was closed.") from None
            reason = output if "Error:" in output else f"{output if status else ''}\n{error}"
            raise SumoError(f"SUMO stopped: {explain(reason)}") from None

    def close(self) -> None:
        self.api = self._process = None
        self._resources.close()

    def _exit_status(self) -> int | None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            return self._process.wait(timeout=3) if self._process else None
        return None

    def _start_libsumo(self, options: list[str]) -> None:
        try:
            # It prints a caution about pyarrow, which it never uses here.
            with contextlib.redirect_stdout(io.StringIO()):
                import libsumo
        except ImportError as error:
            raise SumoError(f"libsumo did not load: {error}") from None
        self._failures = (libsumo.TraCIException, libsumo.FatalTraCIError)
        self._resources.callback(self._quietly, libsumo.close)
        libsumo.start(["sumo", *options])
        self.api = libsumo

    def _start_process(self, options: list[str]) -> None:
        import traci
        from sumolib.miscutils import getFreeSocketPort

        self._failures = (traci.TraCIException, traci.FatalTraCIError, ConnectionError, struct.error)
        port = getFreeSocketPort()
        with self._logs[1].open("wb") as output:
            self._process = process = subprocess.Popen(
                [program("sumo-gui" if self.has_window else "sumo"), *options, "--remote-port", str(port)],
                env=os.environ | data_variables(),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,  # Ctrl-C reaches only this process, which then stops SUMO in order.
                preexec_fn=_die_with_parent if _tie_to_this_thread() else None,
            )
        self._resources.callback(process.wait)
        self._resources.callback(process.kill)
        while self.api is None:  # SUMO listens on every interface until a client connects, so be prompt.
            with contextlib.suppress(traci.FatalTraCIError):
                self.api = traci.connect(port, numRetries=0, host="127.0.0.1", proc=process)
            time.sleep(0.005)
        self._resources.callback(self._disconnect, self.api)

    def _disconnect(self, connection: Any) -> None:
        with contextlib.suppress(Exception):  # After Ctrl-C, half of an answer may still be on its way.
            connection.close(wait=False)

    def _quietly(self, action: Any) -> None:
        with contextlib.suppress(*self._failures):
            action()


def _tie_to_this_thread() -> bool:
    """Linux signals the child when the thread that made it ends, so only the main thread may ask for that."""
    return sys.platform == "linux" and threading.current_thread() is threading.main_thread()


def _die_with_parent() -> None:
    pr_set_pdeathsig = 1
    ctypes.CDLL(None).prctl(pr_set_pdeathsig, signal.SIGKILL)
