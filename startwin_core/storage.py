"""Stored things appear whole or not at all, and carry a format version and a checksum."""

import errno
import hashlib
import json
import os
import platform
import shutil
import uuid
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from startwin_core.errors import InputError

LOCK_FILE, DRAFT = ".lock", ".draft-"
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
CHECKSUM = "checksum"
CHECKSUMS_SINCE = 2
"""Files of this format or a later one must have a checksum."""
MISMATCH = "its contents do not match its checksum"


class DamagedError(InputError):
    """A stored file is not as it was written."""

    def __init__(self, path: Path, reason: object) -> None:
        super().__init__(path, str(reason))

    def __str__(self) -> str:
        return "{} is damaged ({}).".format(*self.args)


class Stored(dict[str, Any]):
    """A file's named values, with the format that it has and their checksum."""

    def __init__(self, values: Mapping[str, Any], found: int, checksum: str) -> None:
        super().__init__(values)
        self.format, self.checksum = found, checksum


def cache_folder() -> Path:
    """Where traces and compiled kernels are kept. Deleting it costs only time."""
    return Path(os.environ.get("STARTWIN_CACHE") or user_cache_path("startwin", appauthor=False))


def require_unused(path: Path) -> None:
    """Refuse a destination that already holds something."""
    if path.exists() and not (
        path.is_dir() and all(item.name.startswith((LOCK_FILE, DRAFT)) for item in path.iterdir())
    ):
        raise InputError(f"{path} already exists. Choose another name, or delete it first.")


@contextmanager
def claim(folder: Path) -> Iterator[None]:
    """Keep other commands out of a folder, which is made if need be, and removed again if it stays empty."""
    from filelock import FileLock, Timeout

    made = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / LOCK_FILE).acquire(timeout=0)
    except Timeout:
        raise InputError(f"Another command is writing to {folder}. Wait for it, or choose another --out.") from None
    try:
        with lock:
            yield
    finally:
        if made and {item.name for item in folder.iterdir()} <= {LOCK_FILE}:
            shutil.rmtree(folder, ignore_errors=True)


def remove_drafts(folder: Path) -> None:
    """Remove every draft, whichever machine began it. Only for a folder that has been claimed."""
    for draft in folder.glob(f"{DRAFT}*"):
        _remove(draft)


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


@contextmanager
def naming_failures(path: Path) -> Iterator[None]:
    """Make a write that fails for lack of room, or under a temporary name, name `path`."""
    try:
        yield
    except OSError as error:
        if DRAFT in str(error.filename) or (error.filename is None and error.errno in _NO_ROOM):
            error.filename = str(path)
        raise


@contextmanager
def draft_in(folder: Path, suffix: str = "") -> Iterator[Path]:
    """Yield an unused name, and remove whatever is made under it.

    Each draft has a lock, which the system frees when its process is killed. The next writer then removes that draft.
    It leaves those of other machines, since a shared file system may not show it their locks.
    """
    from filelock import FileLock

    prefix = f"{DRAFT}{zlib.crc32(platform.node().encode()):08x}"
    for lock in list(folder.glob(f"{prefix}*{LOCK_FILE}")):
        with suppress(OSError):  # It is in use, or is another user's.
            with FileLock(lock, timeout=0):
                _remove(lock.with_suffix(""))
            lock.unlink()
    draft = folder / f"{prefix}{uuid.uuid4().hex[:12]}{suffix}"
    lock = draft.with_name(draft.name + LOCK_FILE)
    try:
        with FileLock(lock):
            try:
                yield draft
            finally:
                _remove(draft)
    finally:
        with suppress(OSError):
            lock.unlink()


@contextmanager
def atomic_path(path: Path, drafts: Path | None = None) -> Iterator[Path]:
    """Yield a temporary name; the file or folder made there takes the place of `path` if the block succeeds.

    The name is beside `path`, or in the folder `drafts`, which lies above it.
    """
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    with naming_failures(path), draft_in(drafts or path.parent, path.suffix) as draft:
        yield draft
        if path.is_dir() and draft.is_dir():  # The user's empty folder stays itself: a shell may be standing in it.
            require_unused(path)
            for item in draft.iterdir():
                shutil.move(item, path)
        else:
            draft.replace(path)


def write_record(path: Path, version: int, values: dict[str, Any], indent: int | None = 2) -> str:
    """Store `values` as JSON under a format version, and return their checksum."""
    record = json.loads(json.dumps({"format": version, **values}))
    record[CHECKSUM] = _record_checksum(record)
    with atomic_path(path) as draft:
        draft.write_text(json.dumps(record, indent=indent) + "\n", encoding="utf-8")
    return record[CHECKSUM]


def read_record(path: Path, version: int) -> Stored:
    """The values that `write_record` stored."""
    try:
        record = json.loads(path.read_bytes())
        found, stated = int(record["format"]), record.pop(CHECKSUM, None)
    except (ValueError, KeyError, TypeError) as error:
        raise DamagedError(path, error) from None
    require_readable(path, found, version)
    if has_checksum(found, stated) and stated != _record_checksum(record):
        raise DamagedError(path, MISMATCH)
    del record["format"]
    return Stored(record, found, stated or "")


def _record_checksum(record: dict[str, Any]) -> str:
    """Of the values, so that line ends and indentation may change."""
    return hashlib.sha256(json.dumps(record, sort_keys=True).encode()).hexdigest()


def arrays_checksum(arrays: Mapping[str, Any], context: str) -> bytes:
    """Of NumPy arrays with their names, types and shapes, and of a text that says what they are."""
    digest = hashlib.sha256(context.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.str} {array.shape}".encode())
        digest.update(array.ravel())
    return digest.digest()


def has_checksum(found: int, stated: object) -> bool:
    """Whether a file of the format `found`, which states this checksum or None, is to be checked."""
    return found >= CHECKSUMS_SINCE or stated is not None


def require_readable(path: Path, found: int, version: int) -> None:
    if found > version:
        raise InputError(f"{path} has a newer format than this release reads. Upgrade startwin.")
