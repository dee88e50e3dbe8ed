"""A SUMO digital twin of a UAV-mounted STAR-RIS that serves cars securely.

Importing it registers the Gymnasium environment `StarTwin-v0`. The names below load when they are first used.
"""

from importlib import import_module
from typing import Any

import gymnasium

_HOMES = {"Action": "twin.action", "Controller": "agents.controller", "Observation": "twin.environment"}
__all__ = ["Action", "Controller", "Observation"]

gymnasium.register("StarTwin-v0", "startwin.gym_env:StarTwinEnv")


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'startwin' has no attribute '{name}'")
    return getattr(import_module(_HOMES[name]), name)
