"""Named tensors in a file: a policy, or all that a training needs to go on."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from agents.stateful import State
from sumo_networks.errors import InputError, StartwinError
from sumo_networks.storage import atomic_path, require_readable


def save_state(path: Path, state: State, version: int) -> None:
    with atomic_path(path) as draft:
        try:
            save_file(state, draft, {"format": str(version)})
        except SafetensorError as error:
            raise StartwinError(f"{path} could not be written, and stays as it was. {error}") from None


@contextmanager
def stored_state(path: Path, version: int) -> Iterator[State]:
    """Load the state inside the block, so that one that does not fit is named as damaged."""
    try:
        with safe_open(path, "pt") as file:
            require_readable(path, int(file.metadata()["format"]), version)
            yield {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
    except InputError:
        raise
    except (SafetensorError, RuntimeError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged ({str(error).splitlines()[0]}).") from None
