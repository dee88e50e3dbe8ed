"""A SUMO digital twin of a UAV-mounted STAR-RIS that serves cars securely.

Importing it registers the Gymnasium environment `StarTwin-v0`. The public names load when they are first used, and
they leave the name `agents` to the user.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import gymnasium

if TYPE_CHECKING:
    from startwin.api import *  # noqa: F403

gymnasium.register(
    "StarTwin-v0",
    "startwin.gym.environments:StarTwinEnv",
    vector_entry_point="startwin.gym.environments:StarTwinVectorEnv",
)


def __getattr__(name: str) -> Any:
    if name == "__all__":
        return import_module("startwin.api").__all__
    is_module = name.startswith("_") or find_spec(f"startwin.{name}")
    if is_module or name not in (api := import_module("startwin.api")).__all__:
        raise AttributeError(f"module 'startwin' has no attribute '{name}'")
    return getattr(api, name)


def __dir__() -> list[str]:
    return sorted([*__getattr__("__all__"), *(name for name in globals() if name.startswith("__"))])
