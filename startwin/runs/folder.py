"""A run folder: a training's configuration, site, history and best policy."""

import hashlib
import json
import platform
import shutil
from dataclasses import dataclass, field
from functools import partial
from importlib.metadata import distributions
from pathlib import Path
from typing import Any, Self

from agents.policy import Policy
from agents.registry import is_own
from agents.schemes import make_policy
from agents.training.loop import Training
from startwin.config.compose import Config
from startwin.runs import CHECKPOINT_FILE, POLICY_FILE, RUN_FILE, SITE_FOLDER
from startwin.runs.checkpoints import save_state, stored_state
from startwin.runs.migrations import checkpoint_from_format_1, config_from_format_1, policy_from_format_1
from startwin_core.errors import InputError
from startwin_core.storage import DamagedError, atomic_path, read_record, remove_drafts, require_unused, write_record
from sumo_networks.site import BUILT_IN, GAINS_FOLDER, SCENARIO_FILE, load_site
from sumo_networks.tracing.gain_maps import gains_folder

FORMAT = 2
_SITE_FOLDERS = (Path(SCENARIO_FILE).parent.name, GAINS_FOLDER)
_PACKAGES = ("startwin", "torch", "numpy", "numba", "shapely", "eclipse-sumo", "libsumo", "traci")


def package_versions() -> dict[str, str]:
    versions = {name: package.version for name in _PACKAGES for package in distributions(name=name)}
    return {"python": platform.python_version(), **versions}


def _foreign_folders(folder: str, names: list[str]) -> list[str]:
    """Runs may be kept inside a site's folder, this one among them."""
    return [name for name in names if Path(folder, name).is_dir() and name not in _SITE_FOLDERS]


def _keeps_site(config: Config) -> bool:
    """The built-in one is kept only for its traced gains, which no second trace would repeat exactly."""
    return config.site != BUILT_IN or config.reads_trace


@dataclass
class Run:
    folder: Path
    config: Config
    """As it was trained. Use `scenario` to run it again."""
    traffic: str
    device: str
    versions: dict[str, str] = field(default_factory=package_versions)
    finished: bool = False
    history: list[dict[str, Any]] = field(default_factory=list)
    """A row for each batch of episodes; those of a validation also hold `validation` and `best`."""

    @classmethod
    def create(cls, folder: Path, config: Config, traffic: str, device: str) -> Self:
        """The run keeps a copy of its site, so that it can be moved, and outlives changes to the original."""
        require_unused(folder)
        with atomic_path(folder) as draft:
            draft.mkdir()
            if _keeps_site(config):
                site, copy = load_site(config.site), partial(shutil.copytree, ignore=_foreign_folders)
                copy(site.folder, draft / SITE_FOLDER)
                if site.is_built_in:
                    copy(gains_folder(site), draft / SITE_FOLDER / GAINS_FOLDER)
            cls(draft, config, traffic, device).save()
        return cls(folder, config, traffic, device)

    @classmethod
    def open(cls, folder: Path) -> Self:
        if not (folder / RUN_FILE).is_file():
            raise InputError(f"{folder} is not a run: it has no {RUN_FILE}.")
        record = read_record(folder / RUN_FILE, FORMAT)
        try:
            values = record.pop("config")
            if record.format == 1:
                values, record["kept"] = config_from_format_1(values), []
            return cls(folder, Config.restored(values, record.pop("kept"), str(folder / RUN_FILE)), **record)
        except (KeyError, TypeError) as error:
            raise InputError(f"{folder / RUN_FILE} is damaged ({error}).") from None

    @property
    def scenario(self) -> Config:
        site = str(self.folder / SITE_FOLDER) if _keeps_site(self.config) else BUILT_IN
        return self.config.changed({"site": site})

    @property
    def digest(self) -> str:
        """Of its settings and its policy, wherever it lies."""
        settings = json.dumps(self.config.model_dump(mode="json"), sort_keys=True).encode()
        return hashlib.sha256(settings + (self.folder / POLICY_FILE).read_bytes()).hexdigest()

    @property
    def trained_speed_mps(self) -> float:
        """The highest top speed that the UAV had in training."""
        return max(self.config.vary.get("uav.max_speed_mps", [self.config.uav.max_speed_mps]))

    @property
    def best(self) -> dict[str, Any]:
        """The row of the validation whose policy was kept."""
        return [row for row in self.history if row.get("best")][-1]

    def save(self) -> None:
        record = {name: value for name, value in vars(self).items() if name != "folder"}
        write_record(
            self.folder / RUN_FILE,
            FORMAT,
            record | {"config": self.config.model_dump(mode="json"), "kept": sorted(self.config.kept)},
        )

    def save_policy(self, policy: Policy) -> None:
        save_state(self.folder / POLICY_FILE, policy.state_dict(), FORMAT)

    def load_policy(self, policy: Policy | None = None) -> Policy:
        """Into a new one of a built-in scheme, or into the one given."""
        path = self.folder / POLICY_FILE
        if not path.is_file():
            raise InputError(f"{self.folder} has no policy yet: its training has not reached its first validation.")
        policy = policy or make_policy(self.config.agent, self.config.twin, self.config.learner)
        with stored_state(path, FORMAT) as state:
            # Format 1 has no checksum, but no layer's weights are ever all zero.
            if state.format == 1 and not all(values.any() for name, values in state.items() if name.endswith("weight")):
                raise DamagedError(path, "a layer is blank")
            policy.load_state_dict(policy_from_format_1(state) if state.format == 1 else state)
        return policy

    def check_policy(self) -> None:
        """Raise if it is damaged, and start no code of the user's."""
        if not is_own(self.config.agent):
            self.load_policy()
            return
        with stored_state(self.folder / POLICY_FILE, FORMAT):
            pass

    def save_checkpoint(self, training: Training) -> None:
        save_state(self.folder / CHECKPOINT_FILE, training.state_dict(), FORMAT)

    def rewind(self, training: Training) -> None:
        """Put a fresh training, and the history, where the last checkpoint left them."""
        remove_drafts(self.folder)
        if (path := self.folder / CHECKPOINT_FILE).is_file():
            with stored_state(path, FORMAT) as state:
                training.load_state_dict(checkpoint_from_format_1(state) if state.format == 1 else state)
        self.history = [row for row in self.history if row["episodes"] <= training.episodes]

    def finish(self) -> None:
        self.finished = True
        self.save()
        (self.folder / CHECKPOINT_FILE).unlink(missing_ok=True)
