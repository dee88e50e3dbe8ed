"""Loading what a user names as FILE.py:NAME."""

import hashlib
import importlib.util
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from startwin.packages import their_agents
from sumo_networks.errors import InputError


def _parts(address: str) -> tuple[Path, str]:
    file, _, name = address.rpartition(":")
    if not file.endswith(".py"):
        raise InputError(f"'{address}' is not of the form FILE.py:NAME.")
    if not Path(file).is_file():
        raise InputError(f"{file} does not exist.")
    return Path(file).resolve(), name


def fingerprint(address: str) -> str:
    """Of the name and the file's text, wherever the file lies."""
    path, name = _parts(address)
    return name + hashlib.sha256(path.read_bytes()).hexdigest()


def load_named(address: str, kind: str = "function", fits: Callable[[Any], bool] = callable) -> Any:
    path, name = _parts(address)
    found = getattr(_module(path, path.read_bytes()), name, None)
    if not fits(found):
        raise InputError(f"{path.name} has no {kind} named '{name}'.")
    return found


@cache
def _module(path: Path, text: bytes) -> ModuleType:
    """The file may import from its own folder and from the present one, as a script could."""
    spec = importlib.util.spec_from_file_location(f"startwin_user_{path.stem}", path)
    assert spec is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    folders = (path.parent, Path.cwd().resolve())
    sys.path += [str(folder) for folder in folders if str(folder) not in sys.path]
    with their_agents(*folders):
        exec(compile(text, path, "exec"), vars(module))
    return module
