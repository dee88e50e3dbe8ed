"""A study's folder. Each training and result appears whole or not at all, so a study can be killed and resumed."""

import hashlib
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from startwin.playing.flights import Flight
from startwin.studies.plan import Row
from startwin.studies.schema import Study
from startwin.text.tables import METRICS
from startwin_core.storage import DamagedError, atomic_path, read_record, remove_drafts, write_record
from sumo_networks.site import INFO_FILE, Site, load_site
from twin.service.metrics import Metrics

FORMAT = 2
STUDY_FILE, OUTPUTS_FILE = "study.json", ".outputs"


@dataclass(frozen=True)
class Manifest:
    study: Study
    quick: bool
    rows: list[Row]
    attribution: str
    versions: dict[str, str]
    failures: dict[str, str]
    settings: dict[str, Any] = field(default_factory=dict)
    """Those of the first row, in full. The first release did not store them."""


@dataclass(frozen=True)
class Store:
    folder: Path

    def run_folder(self, name: str) -> Path:
        return self.folder / "runs" / name

    def result_file(self, name: str) -> Path:
        return self.folder / "episodes" / f"{name}.json"

    def output(self, name: str) -> Path:
        """The path of a file that is made from the results. It is noted, so that only our own files are removed."""
        with (self.folder / OUTPUTS_FILE).open("a", encoding="utf-8") as file:
            print(name, file=file)
        return self.folder / name

    @contextmanager
    def replacing_outputs(self) -> Iterator[None]:
        """Once the block has written the new outputs, remove the earlier ones that it did not write again."""
        earlier = self._listing()
        yield
        written = self._listing()[len(earlier) :]
        for name in set(self._outputs(earlier)) - set(self._outputs(written)):
            (self.folder / name).unlink()
        with atomic_path(self.folder / OUTPUTS_FILE) as draft:
            draft.write_bytes(written)

    def _listing(self) -> bytes:
        return path.read_bytes() if (path := self.folder / OUTPUTS_FILE).is_file() else b""

    def _outputs(self, listing: bytes) -> list[Path]:
        """The files that it names, relative to the folder."""
        noted = listing.decode(errors="replace").splitlines()
        paths = (*self.folder.glob("*.*"), *self.folder.glob("figures/*"), *self.folder.glob("tables/*"))
        return [name for name in (path.relative_to(self.folder) for path in paths) if name.as_posix() in noted]

    def keep_earlier(self) -> Path:
        """Copy the manifest and the outputs of the study as it was. Its trainings and results stay where they are."""
        folder = _unused(self.folder / "earlier", "")
        with atomic_path(folder) as draft:
            for name in (Path(STUDY_FILE), *self._outputs(self._listing())):
                (draft / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(self.folder / name, draft / name)
        return folder

    def set_aside(self, damaged: Path) -> None:
        """Move a training or a result out of the way of its successor."""
        (folder := self.folder / "damaged").mkdir(exist_ok=True)
        damaged.rename(_unused(folder, f"-{damaged.name}"))

    def remove_drafts(self) -> None:
        for name in ("", "runs", "episodes", "figures", "tables", "earlier"):
            remove_drafts(self.folder / name)

    def save_result(
        self, name: str, metrics: Metrics, limits: dict[str, float], flights: Sequence[Flight] = ()
    ) -> None:
        values = {metric: np.where(np.isnan(each), None, each).tolist() for metric, each in metrics.items()}  # type: ignore[call-overload]
        write_record(
            self.result_file(name), FORMAT, {"metrics": values, "limits": limits, "flights": flights}, indent=None
        )

    def load_result(self, name: str) -> tuple[Metrics, dict[str, float]]:
        """A metric that did not exist when the result was stored is NaN."""
        record = read_record(path := self.result_file(name), FORMAT)
        try:
            stored = {metric: np.array(values, dtype=float) for metric, values in record["metrics"].items()}
            return {metric: np.full_like(stored["reward"], np.nan) for metric in METRICS} | stored, record["limits"]
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise DamagedError(path, error) from None

    def load_flights(self, name: str) -> list[Flight]:
        """A result of the first release has none."""
        return read_record(self.result_file(name), FORMAT).get("flights", [])

    def save_map(self, site: Site) -> None:
        """Its shapes without its traffic, so that flights can be drawn wherever the study is moved."""
        replace(site, folder=self._map_folder(site.info.name)).save()

    def load_map(self, site_name: str) -> Site | None:
        return load_site(folder) if ((folder := self._map_folder(site_name)) / INFO_FILE).is_file() else None

    def _map_folder(self, site_name: str) -> Path:
        return self.folder / "maps" / hashlib.sha256(site_name.encode()).hexdigest()[:12]

    def save_manifest(self, manifest: Manifest) -> None:
        plain = {"study": manifest.study.model_dump(mode="json"), "rows": [asdict(row) for row in manifest.rows]}
        write_record(self.folder / STUDY_FILE, FORMAT, vars(manifest) | plain, indent=1)

    def load_manifest(self) -> Manifest:
        record = read_record(path := self.folder / STUDY_FILE, FORMAT)
        try:
            study = Study.parse(record.pop("study"), str(path))
            return Manifest(study=study, rows=[Row(**row) for row in record.pop("rows")], **record)
        except (KeyError, TypeError) as error:
            raise DamagedError(path, error) from None


def _unused(folder: Path, ending: str) -> Path:
    return next(path for number in count(1) if not (path := folder / f"{number}{ending}").exists())
