"""A study's folder. Each training and result appears whole or not at all, so a study can be killed and resumed."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from startwin.studies.plan import Row
from startwin.studies.schema import Study
from sumo_networks.storage import read_record, write_record
from twin.metrics import Metrics

FORMAT = 1
STUDY_FILE, OUTPUTS_FILE = "study.json", ".outputs"


@dataclass(frozen=True)
class Manifest:
    study: Study
    quick: bool
    rows: list[Row]
    attribution: str
    versions: dict[str, str]
    failures: dict[str, str]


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

    def remove_outputs(self) -> None:
        if (listing := self.folder / OUTPUTS_FILE).is_file():
            noted = set(listing.read_text(encoding="utf-8").splitlines())
            for path in (*self.folder.glob("*.*"), *self.folder.glob("figures/*"), *self.folder.glob("tables/*")):
                if path.relative_to(self.folder).as_posix() in noted:
                    path.unlink()
            listing.unlink()

    def save_result(self, name: str, metrics: Metrics, limits: dict[str, float]) -> None:
        values = {metric: np.where(np.isnan(each), None, each).tolist() for metric, each in metrics.items()}  # type: ignore[call-overload]
        write_record(self.result_file(name), FORMAT, {"metrics": values, "limits": limits}, indent=None)

    def load_result(self, name: str) -> tuple[Metrics, dict[str, float]]:
        record = read_record(self.result_file(name), FORMAT)
        return {metric: np.array(values, dtype=float) for metric, values in record["metrics"].items()}, record["limits"]

    def save_manifest(self, manifest: Manifest) -> None:
        plain = {"study": manifest.study.model_dump(mode="json"), "rows": [asdict(row) for row in manifest.rows]}
        write_record(self.folder / STUDY_FILE, FORMAT, vars(manifest) | plain, indent=1)

    def load_manifest(self) -> Manifest:
        record: dict[str, Any] = read_record(self.folder / STUDY_FILE, FORMAT)
        study = Study.parse(record.pop("study"), str(self.folder / STUDY_FILE))
        return Manifest(study=study, rows=[Row(**row) for row in record.pop("rows")], **record)
