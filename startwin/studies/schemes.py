"""What a study's scheme names: a built-in controller or learner, a user's own, or a trained run."""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from agents.registry import CLASSICAL, SCHEMES, is_own
from startwin.config.compose import Config, beside
from startwin.playing.controllers import require_same_size
from startwin.runs import RUN_FILE
from startwin.runs.folder import Run
from startwin.users_code.loading import forgetting_user_code, load_named
from startwin.users_code.own_policy import allow, is_learner, load_learner, require_same_spaces, spaces_of
from startwin_core.errors import InputError
from sumo_networks.site import load_site
from twin.channel.propagation import paper_law
from twin.scene import Scene


@dataclass(frozen=True)
class Contender:
    controller: str
    """A name, FILE.py:Class or a folder."""
    refine: int
    agent: str | None = None
    """The learner, if it has one."""
    run: Run | None = None
    """If it is trained already."""

    @classmethod
    def of(cls, scheme: str, path: Path) -> "Contender":
        name, refine = _parts_of(scheme)
        if is_own(name):
            return cls(address := beside(name, path), refine, address if _names_a_learner(address) else None)
        if not is_stored_run(scheme):
            return cls(name, refine, name if name in SCHEMES else None)
        if not ((folder := path.parent / name) / RUN_FILE).is_file():
            raise InputError(
                f"{path}: '{name}' is no scheme. Give a run's folder, FILE.py:Class, or one of "
                f"{', '.join([*SCHEMES, *CLASSICAL])}."
            )
        if not (run := Run.open(folder.resolve())).finished:
            raise InputError(f"{path}: the training in {name} has not finished.")
        return cls(str(run.folder), refine, run.config.agent, run)

    @property
    def code(self) -> str | None:
        """The user's FILE.py:Class that plays it."""
        return name if is_own(name := self.agent or self.controller) else None

    def require_fit(self, config: Config, points: list[Config]) -> None:
        """Refuse, before any training, a point at which networks of a fixed size could not play."""
        if self.agent is None:
            return
        trained = self.run.scenario if self.run else config
        if not is_own(self.agent):
            for point in points:
                require_same_size(trained, point)
            return
        with forgetting_user_code():
            kind = load_learner(self.agent)
            sizes = cache(lambda site, twin: spaces_of(kind, Scene(load_site(site), twin, "cpu", paper_law)).sizes)
            for point in points:
                require_same_spaces(kind, sizes(trained.site, trained.twin), sizes(point.site, point.twin))


def _parts_of(scheme: str) -> tuple[str, int]:
    """Its name, and its refining steps."""
    match = re.fullmatch(r"(.*?)(?:\+refine(\d+))?", scheme, re.DOTALL)
    assert match is not None
    return match[1], int(match[2] or 0)


def is_stored_run(scheme: str) -> bool:
    name, _ = _parts_of(scheme)
    return not (is_own(name) or name in SCHEMES or name in CLASSICAL)


def _names_a_learner(address: str) -> bool:
    """Code that does not load counts as a controller, whose job then reports the fault."""
    try:
        with forgetting_user_code():
            load_named(address, "learner", is_learner)
    except Exception:
        return False
    allow(address)
    return True
