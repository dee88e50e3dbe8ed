"""Named tensors in a file: a policy, or all that a training needs to go on."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from agents.training.stateful import State
from startwin_core.errors import InputError, StartwinError
from startwin_core.storage import (
    CHECKSUM,
    MISMATCH,
    DamagedError,
    Stored,
    arrays_checksum,
    atomic_path,
    draft_in,
    has_checksum,
    require_readable,
)


def save_state(path: Path, state: State, version: int) -> None:
    """The checksum is one more tensor. safetensors writes metadata in any order, so equal states would differ there."""
    state = {name: tensor.cpu() for name, tensor in state.items()}
    state[CHECKSUM] = torch.tensor(list(_checksum(state, version)), dtype=torch.uint8)
    with atomic_path(path) as draft, draft_in(draft.parent) as scratch:
        scratch.mkdir()  # safetensors makes a temporary file of its own, which only its owner may read.
        try:
            save_file(state, written := scratch / path.name, {"format": str(version)})
        except SafetensorError as error:
            raise StartwinError(f"{path} could not be written, and stays as it was. {error}") from None
        draft.touch()
        shutil.copymode(draft, written)
        written.replace(draft)


@contextmanager
def stored_state(path: Path, version: int) -> Iterator[Stored]:
    """Load the state inside the block, so that one that does not fit is named as damaged."""
    path.open("rb").close()  # safetensors calls every file that it cannot open missing.
    try:
        with safe_open(path, "pt") as file:
            require_readable(path, found := int(file.metadata()["format"]), version)
            state = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        stated = state.pop(CHECKSUM).numpy().tobytes() if CHECKSUM in state else None
        if has_checksum(found, stated) and stated != _checksum(state, found):
            raise DamagedError(path, MISMATCH)
        yield Stored(state, found, stated.hex() if stated else "")
    except InputError:
        raise
    except (SafetensorError, RuntimeError, KeyError, TypeError, ValueError) as error:
        raise DamagedError(path, str(error).partition("\n")[0]) from None


def _checksum(state: State, version: int) -> bytes:
    return arrays_checksum({name: tensor.numpy(force=True) for name, tensor in state.items()}, str(version))
