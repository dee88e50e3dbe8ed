"""What a run of an earlier format holds, as today's format has it."""

from agents.training.stateful import State
from startwin_core.trees import Tree, merge

_RENAMED_SINCE_1 = {"_descent.": "_optimiser.", ".luck_network.": ".control_variate_network."}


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
    return state
