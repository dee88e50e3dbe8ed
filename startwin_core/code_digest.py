"""A hash of our own source code, to key what is stored on the code that made it."""

import hashlib
import re
from functools import cache
from pathlib import Path

_ROOT = Path(__file__).parents[__name__.count(".")]
_IMPORT = re.compile(rb"\n *(?:from|import) (\w+)")


@cache
def code_digest(module: str) -> str:
    """Of the module's whole package and each of our packages that it imports, wherever they lie."""
    digests = [(name, _read(name)[0]) for name in sorted(own_packages(module))]
    return hashlib.sha256(repr(digests).encode()).hexdigest()[:20]


def own_packages(module: str) -> set[str]:
    """The module's package, and those of ours that it imports, directly or not."""
    found, waiting = set[str](), {module.partition(".")[0]}
    while waiting:
        found.add(name := waiting.pop())
        waiting |= _read(name)[1] - found
    return found


@cache
def _read(package: str) -> tuple[str, set[str]]:
    """One package's hash, and the packages of ours that it imports itself."""
    digest, imported = hashlib.sha256(), set()
    for name in sorted(path.relative_to(_ROOT).as_posix() for path in (_ROOT / package).rglob("[!.]*.py")):
        text = (_ROOT / name).read_bytes()
        digest.update(name.encode() + hashlib.sha256(text).digest())
        imported |= set(_IMPORT.findall(b"\n" + text))
    return digest.hexdigest(), set(filter(_is_ours, map(bytes.decode, imported)))


@cache
def _is_ours(package: str) -> bool:
    """In a clone, so is each package beside this one. Among installed packages, the install says which are."""
    if installed := _installed_packages():
        return package in installed
    return (_ROOT / package / "__init__.py").is_file()


@cache
def _installed_packages() -> list[str]:
    listings = _ROOT.glob("startwin-*.dist-info/top_level.txt")
    return [name for listing in listings for name in listing.read_text(encoding="utf-8").split()]
