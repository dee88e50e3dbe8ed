"""Running a scenario once, to ask SUMO when it begins and ends, where its cars drive and what they are.

libsumo holds one simulation a process, so the survey runs in a process of its own.
"""

import json
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.typing import NDArray

from startwin_core.errors import InputError
from sumo_networks.programs import QUIET, run_command
from sumo_networks.scenarios.vehicles import is_car, is_parked

DEFAULT_PERIOD_S = 3600.0
MAX_PERIOD_S = 6 * 3600.0
SAMPLE_PERIOD_MS = 10_000


@dataclass(frozen=True)
class Survey:
    period_s: tuple[float, float]
    """The stretch of simulated time to take episodes from."""
    cars_xy: NDArray[np.float64]
    """[samples, 2]: the cars on the road every ten seconds, in the network's coordinates."""


def survey(config: Path, begin_s: float | None, end_s: float | None, own_end_s: float) -> Survey:
    """`begin_s` and `end_s` are the user's choice. `own_end_s` is the scenario's, and negative if it names none."""
    answer = _ask(config, [], "survey", [begin_s, end_s, own_end_s])
    return Survey(tuple(answer["period_s"]), np.reshape(answer["cars_xy"], (-1, 2)).round(2))


def vehicle_classes(config: Path) -> dict[str, str]:
    """The class of each of the scenario's vehicle types."""
    return _ask(config, ["--route-steps=0"], "classes", [])["classes"]  # Load every route at once, with its types.


def _ask(config: Path, options: list[str], question: str, arguments: list[Any]) -> dict[str, Any]:
    """Have a new process load the scenario and answer one of `_QUESTIONS`."""
    with TemporaryDirectory() as scratch:
        path = Path(scratch) / "answer.json"
        request = [str(path), ["sumo", "-c", str(config.resolve()), *QUIET, *options], question, arguments]
        # It keeps this process's folder, to find the same package. The scenario's copy writes no files.
        run_command("sumo", [sys.executable, "-P", "-m", __name__, json.dumps(request)], Path.cwd())
        answer = json.loads(path.read_bytes())
    if "refusal" in answer:
        raise InputError(answer["refusal"])
    return answer


def _survey(api: Any, begin_s: float | None, end_s: float | None, own_end_s: float) -> dict[str, Any]:
    if api.simulation.getOption("mesosim") == "true":
        raise InputError(
            "The scenario sets mesosim, in which cars queue on stretches of road and have no exact place. "
            "Take mesosim and meso-ltm out of its configuration."
        )
    begin_s = max(api.simulation.getTime(), begin_s or 0)  # A loaded state sets the clock, whatever `begin` says.
    ends_when_empty = end_s is None and own_end_s < 0
    if end_s is None:
        end_s = begin_s + DEFAULT_PERIOD_S if ends_when_empty else min(begin_s + DEFAULT_PERIOD_S, own_end_s)
    if not 0 < end_s - begin_s <= MAX_PERIOD_S:
        raise InputError(f"The period from {begin_s:g} s to {end_s:g} s must last between 0 and 6 hours.")
    cars_xy, sample_ms = [], round(begin_s * 1000)
    while (time_s := api.simulation.getTime()) < end_s:
        api.simulationStep()
        if round(time_s * 1000) >= sample_ms:
            sample_ms += SAMPLE_PERIOD_MS
            cars = (name for name in api.vehicle.getIDList() if is_car(api.vehicle.getVehicleClass(name)))
            cars_xy += [api.vehicle.getPosition(name) for name in cars if not is_parked(api, name)]
        if ends_when_empty and not api.simulation.getMinExpectedNumber():
            end_s = max(begin_s, api.simulation.getTime())
    return {"period_s": (begin_s, end_s), "cars_xy": cars_xy}


def _classes(api: Any) -> dict[str, Any]:
    return {"classes": {kind: api.vehicletype.getVehicleClass(kind) for kind in api.vehicletype.getIDList()}}


_QUESTIONS: dict[str, Callable[..., dict[str, Any]]] = {"survey": _survey, "classes": _classes}


def _answer(path: str, command: list[str], question: str, arguments: list[Any]) -> None:
    try:
        import libsumo
    except ImportError as error:
        sys.exit(str(error))
    try:
        libsumo.start(command)
        answer = _QUESTIONS[question](libsumo, *arguments)
    except InputError as error:
        answer = {"refusal": str(error)}
    except (libsumo.TraCIException, libsumo.FatalTraCIError) as error:
        sys.exit(f"Error: {error}")
    libsumo.close()
    Path(path).write_text(json.dumps(answer), encoding="utf-8")


if __name__ == "__main__":
    _answer(*json.loads(sys.argv[1]))
