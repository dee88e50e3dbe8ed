"""A study's page."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from startwin.report.pages import data_address, write_page
from startwin.report.plots import Figure
from startwin.studies.outputs.analysis import Results
from startwin.studies.outputs.sheets import Sheet
from startwin.studies.schema import COLUMNS, FigureSpec, TableSpec
from startwin.studies.schemes import is_stored_run
from startwin.studies.store import Manifest
from startwin.text.terms import glossary
from startwin_core.trees import flatten

_NOTES = {
    "sweep": "On test episodes. The policies are not trained again at each point.",
    "learning": "On validation episodes, so these are not test figures.",
    "utility": "The paper's weighted sum of four metrics, each scaled between the worst scheme and the best.",
    "distribution": "Over the test episodes of all seeds.",
    "flights": "Test episode {episode} of the first seed. A mark ends each flight, and the large triangle is the BS.",
}


class StudyPage:
    """Add each table and figure with its files, then `write`."""

    def __init__(self, manifest: Manifest) -> None:
        self._manifest = manifest
        self._sheets: list[tuple[Sheet, dict[str, str]]] = []
        self._figures: list[dict[str, Any]] = []
        self._charts: dict[str, Figure] = {}

    def add_sheet(self, sheet: Sheet, latex: Path) -> None:
        as_csv = {f"{latex.stem}.csv": data_address(sheet.as_csv().encode("utf-8-sig"))}
        self._sheets.append((sheet, _downloads(latex) | as_csv))

    def add_figure(self, spec: FigureSpec, title: str, chart: Figure, files: Sequence[Path]) -> None:
        name, note = f"figure{len(self._figures) + 1}", spec.note or _NOTES[spec.kind].format(episode=spec.episode + 1)
        self._figures.append({"id": name, "title": title, "note": note, "files": _downloads(*files)})
        self._charts[name] = chart

    def write(self, path: Path, results_file: Path, loaded: list[Results], missing: int) -> Path:
        manifest, study = self._manifest, self._manifest.study
        across = f"{len(study.seeds)} seeds, each with its own training and" if len(study.seeds) > 1 else "one seed's"
        method = f"Means with 95% intervals across {across} {study.episodes} test episodes, the same for every scheme."
        if any(is_stored_run(scheme) for scheme in study.schemes):
            method += " A trained run plays its one policy under every seed."
        exhibits: list[TableSpec | FigureSpec] = [*study.tables, *study.figures]
        metrics = [*study.summary(COLUMNS), *(name for each in exhibits for name in each.metrics)]
        return write_page(
            path,
            "study.html",
            self._charts,
            title=study.name + " (smoke run)" * manifest.quick,
            about=study.about,
            method=method + _training_budget(loaded),
            missing=missing,
            results=_downloads(results_file),
            sheets=self._sheets,
            figures=self._figures,
            terms=glossary(metrics, study.schemes),
            settings=_settings(manifest),
            quick=manifest.quick,
            failures=manifest.failures,
            attribution=manifest.attribution,
        )


def _downloads(*paths: Path) -> dict[str, str]:
    """Inside the page, so that it can be sent on by itself."""
    return {path.name: data_address(path.read_bytes()) for path in paths}


def _settings(manifest: Manifest) -> dict[str, dict[str, Any]]:
    study = manifest.study
    scope: dict[str, Any] = {
        "schemes": study.schemes,
        "seeds": study.seeds,
        "sites": dict.fromkeys(row.site for row in manifest.rows),
        "preset": [study.preset],
        "episodes": [study.episodes],
    }
    return {
        "The study": {name: ", ".join(map(str, values)) for name, values in scope.items()} | flatten(study.set),
        **{
            f"Only for {', '.join(each.schemes) or 'all'} ({index})": flatten(each.set)
            for index, each in enumerate(study.adjust, 1)
        },
        **{f"Variation: {each.name}": flatten(each.set) for each in study.variations},
        **{
            f"Sweep: {each.name}": {
                key: list(values) for key, values in (dict.fromkeys(each.keys, each.values) | each.along).items()
            }
            for each in study.sweeps
        },
        f"Every setting of {study.label(study.schemes[0])} at the reference point": manifest.settings,
        "Versions": manifest.versions,
    }


def _training_budget(loaded: list[Results]) -> str:
    """As the trainings recorded it."""
    histories = [history for results in loaded for some in results.histories.values() for history in some]
    if not (played := {history[-1]["episodes"] for history in histories}):
        return ""
    span = f"{min(played):,}" + f" to {max(played):,}" * (len(played) > 1)
    return f" Each scheme that learns trained on {span} episodes."
