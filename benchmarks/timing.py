"""What the benchmarks share."""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

STARTWIN = [sys.executable, "-m", "startwin"]


class Row(NamedTuple):
    what: str
    size: str
    peer: str
    result: str
    target: str = ""


def measure(*command: str | Path, cwd: Path, variables: dict[str, str] | None = None) -> tuple[float, float]:
    """Run a command. Returns its seconds, and the peak megabytes of its largest process (Linux)."""
    started, quiet = time.perf_counter(), subprocess.DEVNULL
    process = subprocess.Popen(command, cwd=cwd, env=os.environ | (variables or {}), stdout=quiet, stderr=quiet)
    _, process.returncode, usage = os.wait4(process.pid, 0)
    if process.returncode:
        raise SystemExit(f"Failed: {' '.join(map(str, command))}")
    seconds = time.perf_counter() - started
    print(f"{seconds:.1f} s: {' '.join(map(str, command[1:]))}", file=sys.stderr)
    return seconds, usage.ru_maxrss / 1024
