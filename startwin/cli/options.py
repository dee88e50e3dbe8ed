"""Options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from startwin_core.errors import InputError


class TrafficKind(StrEnum):
    live = "live"
    recorded = "recorded"


class BackendKind(StrEnum):
    libsumo = "libsumo"
    traci = "traci"


ControllerName = Annotated[
    str,
    Argument(
        metavar="CONTROLLER",
        help="A run's folder; a name such as beams, lyapunov or hcsac-untrained; or FILE.py:Class.",
    ),
]
Preset = Annotated[str | None, Option(metavar="NAME", help="urban (the default), paper, 3gpp or v2x.")]
ConfigFile = Annotated[
    Path | None, Option("--config", metavar="FILE.toml", help="Settings, as in docs/configuration.md.")
]
SiteName = Annotated[
    str | None, Option("--site", metavar="SITE", help="A site's folder, or intersection (the default).")
]
Seed = Annotated[int | None, Option(metavar="N", help="Fixes the episodes and the training. Default: 0, or the run's.")]
Sets = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change one setting. Repeatable.")]
Traffic = Annotated[
    TrafficKind | None, Option(help="Default: live SUMO. Recorded traffic gives the same episodes, faster.")
]
Backend = Annotated[BackendKind, Option(help="The way to live SUMO.")]
Device = Annotated[str, Option(metavar="D", help="cpu, or a GPU: cuda or cuda:N.")]
Refine = Annotated[
    int, Option(metavar="STEPS", min=0, max=100_000, help="Improve each action by gradient steps on the slot model.")
]
Log = Annotated[
    Path | None, Option(metavar="FILE.npz|FILE.mat", help="Save every slot's channels, actions and results.")
]
AsJson = Annotated[bool, Option("--json", help="Print one JSON object.")]
Gui = Annotated[bool, Option("--gui", help="Watch in sumo-gui.")]
EpisodeIndex = Annotated[int, Option("--episode", metavar="N", min=0, help="Which test episode to play, from 0.")]


def require_suffix(path: Path | None, option: str, *suffixes: str) -> None:
    if path is not None and path.suffix.lower() not in suffixes:
        raise InputError(f"{option} must end in {' or '.join(suffixes)}, unlike {path}.")
