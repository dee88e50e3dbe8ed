"""Stored things appear whole or not at all, and carry a format version."""

import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from sumo_networks.errors import InputError


def cache_folder() -> Path:
    """Where traces and compiled kernels are kept. Deleting it costs only time."""
    return Path(os.environ.get("STARTWIN_CACHE") or user_cache_path("startwin", appauthor=False))


def require_unused(path: Path) -> None:
    """Refuse a destination that already holds something."""
    if path.exists() and not (path.is_dir() and not any(path.iterdir())):
        raise InputError(f"{path} already exists. Choose another name, or delete it first.")


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a temporary name beside `path`; the file or folder made there takes its place if the block succeeds."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex[:12]}{path.suffix}")
    try:
        yield draft
        if path.is_dir() and draft.is_dir():  # The user's empty folder stays itself: a shell may be standing in it.
            require_unused(path)
            for item in draft.iterdir():
                shutil.move(item, path)
        else:
            draft.replace(path)
    finally:
        if draft.is_dir():
            shutil.rmtree(draft)
        draft.unlink(missing_ok=True)


def write_record(path: Path, version: int, values: dict[str, Any], indent: int | None = 2) -> None:
    """Store `values` as JSON under a format version."""
    with atomic_path(path) as draft:
        draft.write_text(json.dumps({"format": version, **values}, indent=indent) + "\n", encoding="utf-8")


def read_record(path: Path, version: int) -> dict[str, Any]:
    """The values that `write_record` stored."""
    try:
        values = json.loads(path.read_bytes())
        newer = values.pop("format") > version
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is damaged ({error}).") from None
    if newer:
        raise InputError(f"{path} has a newer format than this release reads. Upgrade startwin.")
    return values
