"""NumPy arrays in a file, with a description, a format version and a checksum."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from startwin_core.storage import (
    CHECKSUM,
    MISMATCH,
    DamagedError,
    Stored,
    arrays_checksum,
    atomic_path,
    require_readable,
)


def write_arrays(
    path: Path, version: int, arrays: Mapping[str, NDArray], about: Any = None, drafts: Path | None = None
) -> None:
    """`about` is stored as JSON. `drafts` is as for `atomic_path`."""
    arrays, text = {name: np.ascontiguousarray(values) for name, values in arrays.items()}, json.dumps(about)
    metadata = {"format": str(version), "about": text, CHECKSUM: arrays_checksum(arrays, f"{version} {text}").hex()}
    with atomic_path(path, drafts) as draft:
        draft.write_bytes(save(arrays, metadata))


def read_arrays(path: Path, version: int) -> tuple[Stored, Any]:
    path.open("rb").close()  # safetensors calls every file that it cannot open missing.
    try:
        with safe_open(path, "np") as file:
            metadata = file.metadata()
            require_readable(path, found := int(metadata["format"]), version)
            arrays = Stored({name: file.get_tensor(name) for name in file.keys()}, found, metadata[CHECKSUM])  # noqa: SIM118
        if arrays.checksum != arrays_checksum(arrays, f"{found} {metadata['about']}").hex():
            raise DamagedError(path, MISMATCH)
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise DamagedError(path, error) from None
    return arrays, json.loads(metadata["about"])
