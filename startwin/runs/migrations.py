"""What a run of an earlier format holds, as today's format has it."""

import re

from torch.nn.functional import pad

from agents.training.stateful import State
from startwin_core.trees import Tree, merge

_RENAMED_SINCE_1 = {"_descent.": "_optimiser.", ".luck_network.": ".control_variate_network."}
_OF_EACH_LIMIT = re.compile(r"multipliers|_recent_errors")


def config_from_format_1(config: Tree) -> Tree:
    """Its controllers counted time in slots, its cars always obeyed the limits, and its packets never expired."""
    added = {
        "episode": {"planning_s": config["episode"]["slot_s"]},
        "vehicles": {"obey_limits": True},
        "service": {"deadline_s": 0.0},
        "reward": {"delivery": 0.0},
    }
    return merge(config, added)


def checkpoint_from_format_1(state: State) -> State:
    for old, new in _RENAMED_SINCE_1.items():
        state = {name.replace(old, new): values for name, values in state.items()}
    return policy_from_format_1(state)


def policy_from_format_1(state: State) -> State:
    """It had no limit on leaks, whose multiplier comes last."""
    return {
        name: pad(values, (0, 1)) if _OF_EACH_LIMIT.search(name) and values.shape == (3,) else values
        for name, values in state.items()
    }
