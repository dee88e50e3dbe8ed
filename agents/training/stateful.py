"""Taking a training apart into named tensors, and putting it together again."""

from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

State = dict[str, Tensor]


def under(prefix: str, state: State) -> State:
    return {key.removeprefix(f"{prefix}."): value for key, value in state.items() if key.startswith(f"{prefix}.")}


class Stateful:
    """Saves every attribute but those that it names. One of a kind that cannot be saved is an error, never skipped."""

    unsaved: ClassVar[tuple[str, ...]] = ()
    """What the settings make anew, and what lasts only within a batch of episodes."""

    def state_dict(self) -> State:
        return {f"{name}.{key}": value for name, part in self._parts() for key, value in _state_of(name, part).items()}

    def load_state_dict(self, state: State) -> None:
        for name, part in self._parts():
            own = under(name, state)
            if isinstance(part, nn.Module | Stateful):
                part.load_state_dict(own)
            elif isinstance(part, torch.Generator):
                part.set_state(own["value"])
            else:
                setattr(self, name, own["value"].numpy() if isinstance(part, np.ndarray) else own["value"].item())

    def _parts(self) -> list[tuple[str, Any]]:
        return [(name, part) for name, part in vars(self).items() if name not in self.unsaved]


def _state_of(name: str, part: Any) -> State:
    if isinstance(part, nn.Module | Stateful):
        return part.state_dict()
    if isinstance(part, torch.Generator):
        return {"value": part.get_state()}
    if isinstance(part, np.ndarray | int | float):
        return {"value": torch.from_numpy(np.array(part))}
    raise TypeError(f"{name} is a {type(part).__name__}, which cannot be saved. If it need not be, add it to unsaved.")
