"""The programs of the installed SUMO package, whatever SUMO_HOME says."""

import gzip
import os
import re
import subprocess
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from startwin_core.errors import SumoError

SUMO_RELEASE = "1.28.0"
QUIET = ("--no-step-log", "--no-warnings", "--duration-log.disable", "--xml-validation", "never")
SYSTEM_PACKAGES = "libgl1 libx11-6 libxext6 libxrender1 libatomic1"


@cache
def sumo_home() -> Path:
    spec = find_spec("sumo")
    if spec is None or spec.origin is None:
        raise SumoError(f"SUMO is not installed. Run: pip install eclipse-sumo=={SUMO_RELEASE}")
    return Path(spec.origin).parent


def program(name: str) -> str:
    """The real binary; the one on the path is a wrapper, which would hide it from signals."""
    return str(sumo_home() / "bin" / name)


def data_variables() -> dict[str, str]:
    """The environment variables that point SUMO at its own data."""
    projections = str(sumo_home() / "data" / "proj")
    return {"SUMO_HOME": str(sumo_home()), "PROJ_DATA": projections, "PROJ_LIB": projections}


def explain(output: str) -> str:
    """SUMO's own error out of its output, with the remedy where a system library is missing."""
    if missing := re.search(r"(\S+\.so[.\d]*): cannot open shared object", output):
        return f"SUMO needs the system library {missing[1]}. On Debian or Ubuntu: sudo apt install {SYSTEM_PACKAGES}"
    lines = output[max(output.find("Error:"), 0) :].replace("Quitting (on error).", "").strip().splitlines()
    return " ".join(line.strip() for line in (lines[:4] if "Error:" in output else lines[-4:])) or "it gave no reason"


def run_program(name: str, *arguments: str | Path, cwd: Path) -> str:
    """Run a SUMO program to its end, and return what it printed."""
    return run_command(name, [program(name), *map(str, arguments)], cwd)


def run_command(name: str, command: list[str], cwd: Path) -> str:
    """Run anything that loads SUMO, and raise SUMO's own error if it fails."""
    done = subprocess.run(
        command, cwd=cwd, env=os.environ | data_variables(), capture_output=True, encoding="utf-8", errors="replace"
    )
    if done.returncode:
        raise SumoError(f"{name} failed: {explain(done.stderr)}")
    return done.stdout


def convert_network(options: list[str], scratch: Path, path: Path) -> None:
    """Run netconvert in `scratch`, and store its network gzipped, less the header, which holds the date and paths."""
    run_program("netconvert", *options, "--no-warnings", "--xml-validation", "never", "-o", "net.xml", cwd=scratch)
    text = (scratch / "net.xml").read_bytes()
    path.write_bytes(gzip.compress(text[text.index(b"<net ") :], compresslevel=5, mtime=0))
