"""Numba's cache of compiled functions: outside the installed package, keyed on our code, and with checksums."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numba

from startwin_core.code_digest import code_digest
from startwin_core.storage import atomic_path, cache_folder

if TYPE_CHECKING:
    from numba.core.caching import IndexDataCacheFile
else:
    IndexDataCacheFile = object  # The CPU and the CUDA target each have their own class, with the same methods.

_CHECKSUM_BYTES = hashlib.sha256().digest_size


def with_cache(jit: Callable[..., Any], function: Callable[..., Any], module: str) -> Any:
    """Apply one of Numba's decorators. Numba alone would notice no change outside the function's own file."""
    config: Any = numba.config
    chosen = config.CACHE_DIR
    config.CACHE_DIR = str(Path(chosen or cache_folder() / "kernels", code_digest(module)))
    try:
        dispatcher = jit(function, cache=True)
    finally:
        config.CACHE_DIR = chosen
    if not config.DISABLE_JIT:
        files = dispatcher._cache._cache_file
        files.__class__ = type("CheckedFiles", (_Checksums, type(files)), {})
    return dispatcher


class _Checksums(IndexDataCacheFile):
    """Ends each file with its checksum, which unpickling ignores. A damaged file counts as missing."""

    def save(self, key: Any, data: Any) -> None:
        super().save(key, (key, data))

    def load(self, key: Any) -> Any:
        """A new index numbers the files afresh, so one may still hold the code of another signature."""
        stored_key, data = super().load(key) or (None, None)
        return data if stored_key == key else None

    def _load_index(self) -> dict[Any, str]:
        return super()._load_index() if _is_sound(self._index_path) else {}

    def _load_data(self, name: str) -> Any:
        return super()._load_data(name) if _is_sound(self._data_path(name)) else None

    @contextmanager
    def _open_for_write(self, filepath: str) -> Iterator[BytesIO]:
        yield (file := BytesIO())
        with atomic_path(Path(filepath)) as draft:
            draft.write_bytes(file.getvalue() + hashlib.sha256(file.getvalue()).digest())


def _is_sound(path: str) -> bool:
    try:
        content = Path(path).read_bytes()
    except OSError:
        return False
    return hashlib.sha256(content[:-_CHECKSUM_BYTES]).digest() == content[-_CHECKSUM_BYTES:]
