"""Researchers often have a folder `agents/` of their own. It and ours must not be taken for one another."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from pkgutil import walk_packages

OURS = Path(__file__).resolve().parents[2]
_ours_aside: dict = {}


def _import_agents(folder: Path) -> None:
    if spec := PathFinder.find_spec("agents", [str(folder)]):
        module = sys.modules["agents"] = module_from_spec(spec)
        module.__path__ = [str(folder / "agents")]
        if spec.loader:
            spec.loader.exec_module(module)


def _set_aside() -> dict:
    return {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] == "agents"}


def use_our_agents() -> None:
    """In a process of our own, whatever lies first on the path."""
    if str(OURS / "agents") not in getattr(sys.modules.get("agents"), "__path__", ()):
        _set_aside()
        _import_agents(OURS)


@contextmanager
def our_agents() -> Iterator[None]:
    """In a user's process: `agents` is ours inside the block, and whichever it was, or would be, outside."""
    spec = find_spec("agents")
    if spec is None or str(OURS / "agents") in (spec.submodule_search_locations or ()):
        yield
        return
    theirs = _set_aside()
    sys.modules.update(_ours_aside)
    try:
        use_our_agents()
        yield
    finally:
        _ours_aside.update(_set_aside())
        sys.modules.update(theirs)


@contextmanager
def their_agents(*folders: Path) -> Iterator[None]:
    """While a user's file loads, `agents` is the one in the first of these folders that has one."""
    folder = next((folder for folder in folders if (folder / "agents").is_dir()), OURS)
    if folder == OURS:
        yield
        return
    if (loaded := sys.modules.get("agents")) and str(OURS / "agents") in getattr(loaded, "__path__", ()):
        for module in walk_packages([str(OURS / "agents")], "agents."):  # Later, theirs could hide one of ours.
            import_module(module.name)
    ours = _set_aside()
    try:
        _import_agents(folder)
        yield
    finally:
        sys.modules.update(ours)
