"""Taking a training apart into named tensors, and putting it together again."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

State = dict[str, Tensor]


def under(prefix: str, state: State) -> State:
    return {key.removeprefix(f"{prefix}."): value for key, value in state.items() if key.startswith(f"{prefix}.")}


class Stateful:
    """Its state is that of its networks, optimisers, generators, arrays, numbers and `Stateful` parts."""

    def state_dict(self) -> State:
        return {f"{name}.{key}": value for name, part in vars(self).items() for key, value in _state_of(part).items()}

    def load_state_dict(self, state: State) -> None:
        for name, part in list(vars(self).items()):
            own = under(name, state)
            if isinstance(part, nn.Module | Stateful):
                part.load_state_dict(own)
            elif isinstance(part, torch.optim.Optimizer):
                moments = {index: under(str(index), own) for index in range(len(part.param_groups[0]["params"]))}
                part.load_state_dict(
                    part.state_dict() | {"state": {key: each for key, each in moments.items() if each}}
                )
            elif isinstance(part, torch.Generator):
                part.set_state(own["value"])
            elif isinstance(part, np.ndarray | int | float):
                setattr(self, name, own["value"].numpy() if isinstance(part, np.ndarray) else own["value"].item())


def _state_of(part: Any) -> State:
    if isinstance(part, nn.Module | Stateful):
        return part.state_dict()
    if isinstance(part, torch.optim.Optimizer):
        moments = part.state_dict()["state"]
        return {f"{index}.{name}": value for index, each in moments.items() for name, value in each.items()}
    if isinstance(part, torch.Generator):
        return {"value": part.get_state()}
    return {"value": torch.from_numpy(np.array(part))} if isinstance(part, np.ndarray | int | float) else {}
