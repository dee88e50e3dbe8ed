"""Loading what a user names as FILE.py:NAME."""

import importlib.util
import inspect
import sys
import sysconfig
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from startwin.users_code.packages import OURS, their_agents
from startwin_core.code_digest import own_packages
from startwin_core.errors import InputError


def split_address(address: str) -> tuple[Path, str]:
    file, _, name = address.rpartition(":")
    if not file.endswith(".py"):
        raise InputError(f"'{address}' is not of the form FILE.py:NAME.")
    if not Path(file).is_file():
        raise InputError(f"{file} does not exist.")
    return Path(file).resolve(), name


def import_folders(path: Path) -> list[Path]:
    """A user's file may import from its own folder and from the present one, as a script could."""
    return list(dict.fromkeys((path.parent, Path.cwd().resolve())))


def load_named(address: str, kind: str = "function", fits: Callable[[Any], bool] = callable) -> Any:
    path, name = split_address(address)
    found = getattr(_module(path, path.read_bytes()), name, None)
    if not fits(found):
        raise InputError(f"{path.name} has no {kind} named '{name}'.")
    return found


@cache
def _module(path: Path, text: bytes) -> ModuleType:
    spec = importlib.util.spec_from_file_location(f"startwin_user_{path.stem}", path)
    assert spec is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    folders = import_folders(path)
    sys.path += [str(folder) for folder in folders if str(folder) not in sys.path]
    with their_agents(*folders):
        exec(compile(text, path, "exec"), vars(module))
    return module


@contextmanager
def forgetting_user_code() -> Iterator[None]:
    """Drop the user's modules that the block loads, so that a worker's next job reads them and their data again."""
    modules, search_path = set(sys.modules), sys.path.copy()
    importlib.invalidate_caches()
    try:
        yield
    finally:
        if _module.cache_info().misses:
            for name in [name for name in set(sys.modules) - modules if _is_users(sys.modules[name])]:
                del sys.modules[name]
            _module.cache_clear()
            sys.path[:] = search_path


def _is_users(module: ModuleType) -> bool:
    """Whether its source lies outside Python, the installed packages and ours."""
    spec = inspect.getattr_static(module, "__spec__", None)
    places = spec and ([spec.origin] if spec.has_location else list(spec.submodule_search_locations or ()))
    if not places:
        return False
    path, libraries = Path(places[0]).resolve(), [OURS / name for name in own_packages(__name__)]
    libraries.append(Path(sysconfig.get_path("stdlib")).resolve())
    installed = {"site-packages", "dist-packages"} & set(path.parts) or any(map(path.is_relative_to, libraries))
    return not installed and (path.suffix == ".py" or path.is_dir())
