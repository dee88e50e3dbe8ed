"""Whether a user's code depends on nothing but its own text, and if so, that text's hash.

Python cannot see what a C library or another process reads. So the test is on the source, and errs on one side only:
code passes if it imports just its own modules and libraries for computing, and uses no name that may reach a file.
"""

import ast
import hashlib
import re
import sys
from collections.abc import Iterator
from importlib.machinery import PathFinder
from importlib.metadata import distributions
from pathlib import Path

from startwin import api
from startwin.users_code.loading import import_folders, split_address

_FOR_COMPUTING = re.compile(
    r"__future__|abc|bisect|cmath|collections|copy|dataclasses|enum|fractions|functools|heapq|itertools|math|numbers"
    r"|operator|random|statistics|time|types|typing|warnings|gymnasium|numpy|scipy|torch|stable_baselines3|startwin"
)
_MORE_LIBRARIES = ("gymnasium", "scipy", "stable-baselines3")
"""Those whose versions a study does not hash itself."""
_OPAQUE_BUILTINS = {"open", "input", "eval", "exec", "compile", "getattr", "globals", "vars", "__import__"}
_MAY_REACH_A_FILE = re.compile(
    r"load|(^|_)read|open|file|folder|import|source|txt|regex|mmap|memmap|ctypes|extension"
    r"|^(io|os|sys|hub|ops|package|datasets|serialization|distributed|utils|_C|make|make_vec)$",
    re.IGNORECASE,
)


def fingerprint(address: str) -> str | None:
    """Of the name, the file and the user's modules that it imports, wherever they lie. None if it may read more."""
    path, name = split_address(address)
    folders, texts, waiting = import_folders(path), {}, [path]
    while waiting:
        if (file := waiting.pop()) not in texts:
            texts[file] = file.read_bytes()
            if (imported := _imported_files(texts[file], folders)) is None:
                return None
            waiting += imported
    versions = [package.version for each in _MORE_LIBRARIES for package in distributions(name=each)]
    return name + hashlib.sha256(repr([*texts.values(), *versions]).encode()).hexdigest()


def _imported_files(text: bytes, folders: list[Path]) -> list[Path] | None:
    """The user's files that this source may import. None if it may depend on anything else."""
    try:
        nodes = list(_run_on_import(ast.parse(text)))
    except (SyntaxError, ValueError):
        return None
    files: list[Path] = []
    for node in nodes:
        if isinstance(node, ast.Name) and node.id in _OPAQUE_BUILTINS:
            return None
        if isinstance(node, ast.Attribute) and _may_reach_a_file(node.attr, ast.unparse(node.value)):
            return None
        for package, *inside in (name.split(".") for name in _imported_names(node)):
            if own := _own_files(package, folders):
                files += own
            elif not _FOR_COMPUTING.fullmatch(package) or any(_may_reach_a_file(part, package) for part in inside):
                return None
    return files


def _may_reach_a_file(name: str, owner: str) -> bool:
    if owner == "startwin":
        return name == "evaluate" or name not in api.__all__
    return name == "*" or (name != "load_state_dict" and bool(_MAY_REACH_A_FILE.search(name)))


def _run_on_import(module: ast.Module) -> Iterator[ast.AST]:
    for statement in module.body:
        parts = [statement]
        if isinstance(statement, ast.If) and ast.unparse(statement.test) == "__name__ == '__main__'":
            parts = statement.orelse
        for part in parts:
            yield from ast.walk(part)


def _imported_names(node: ast.AST) -> list[str]:
    """In full. A relative import stays inside a package, all of whose files count."""
    if isinstance(node, ast.ImportFrom):
        return [f"{node.module}.{alias.name}" for alias in node.names if not node.level]
    return [alias.name for alias in node.names] if isinstance(node, ast.Import) else []


def _own_files(package: str, folders: list[Path]) -> list[Path]:
    """Those of the user's module or package of this name, unless an installed or a compiled one may be meant."""
    elsewhere = [entry for entry in sys.path if Path(entry).resolve() not in folders]
    installed = package in sys.stdlib_module_names or PathFinder.find_spec(package, elsewhere)
    if package == "startwin" or (installed and package != "agents"):
        return []
    files = [
        file
        for folder in folders
        for file in sorted((*folder.glob(f"{package}.*"), *(folder / package).rglob("*")))
        if file.suffix in (".py", ".so", ".pyd")
    ]
    return files if all(file.suffix == ".py" for file in files) else []
