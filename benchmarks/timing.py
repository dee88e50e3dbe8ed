"""What the benchmarks share."""

import os
import subprocess
import sys
import tarfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from startwin_core.storage import cache_folder

ROOT, RELEASE = Path(__file__).parents[1], "a410ab5"
STARTWIN = [sys.executable, "-m", "startwin"]
_LAUNCHER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
"""A small process in between, since a child's peak memory starts from its parent's."""


class Row(NamedTuple):
    what: str
    size: str
    peer: str
    result: str
    target: str = ""


def seconds_of(call: Callable[[], object]) -> float:
    started = time.perf_counter()
    call()
    return time.perf_counter() - started


def measure(*command: str | Path, cwd: Path, variables: dict[str, str] | None = None) -> tuple[float, float]:
    """Run a command. Returns its seconds, and the peak megabytes of its largest process (Linux)."""
    started = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-c", _LAUNCHER, *command], cwd=cwd, env=os.environ | (variables or {}), capture_output=True
    )
    seconds = time.perf_counter() - started
    if done.returncode:
        raise SystemExit(f"Failed: {' '.join(map(str, command))}")
    print(f"{seconds:.1f} s: {' '.join(map(str, command[1:]))}", file=sys.stderr)
    return seconds, int(done.stdout) / 1024


def first_release(scratch: Path) -> Path:
    """A folder in which `python -m startwin` runs it."""
    subprocess.run(["git", "archive", RELEASE, f"--output={scratch / 'release.tar'}"], cwd=ROOT, check=True)
    with tarfile.open(scratch / "release.tar") as archive:
        archive.extractall(scratch / "release", filter="data")
    return scratch / "release"


def without_traces(folder: Path) -> dict[str, str]:
    """The variables of a command whose cache is empty, but for the compiled kernels."""
    return {"STARTWIN_CACHE": str(folder), "NUMBA_CACHE_DIR": str(cache_folder() / "kernels")}
