"""What a study gives its reader: results.csv, figures, LaTeX tables and a page."""

import csv
from collections import defaultdict
from itertools import groupby
from pathlib import Path
from typing import Any

from startwin.report.pages import PAGE_FILE, data_address, write_page
from startwin.studies.outputs.analysis import Results
from startwin.studies.outputs.figures import save_study_figure
from startwin.studies.outputs.panels import panels_of
from startwin.studies.outputs.plots import page_figure
from startwin.studies.outputs.sheets import Sheet, differences_sheet, means_sheet
from startwin.studies.plan import Row
from startwin.studies.schema import COLUMNS, PANELS, FigureSpec, Study, TableSpec
from startwin.studies.store import Manifest, Store
from startwin.text.cells import as_text
from startwin.text.tables import DELIVERY_METRICS, METRICS, MILLISECOND_METRICS
from startwin.text.terms import glossary
from startwin_core.storage import atomic_path
from startwin_core.trees import flatten
from twin.service.metrics import estimate

RESULTS_FILE = "results.csv"
_NOTES = {
    "sweep": "On test episodes. The policies are not trained again at each point.",
    "learning": "On validation episodes, so these are not test figures.",
    "utility": "The paper's weighted sum of four metrics, each scaled between the worst scheme and the best.",
    "distribution": "Over the test episodes of all seeds.",
    "flights": "Test episode {episode} of the first seed. A mark ends each flight, and the large triangle is the BS.",
}


def write_outputs(folder: Path) -> Path:
    """Write everything from the stored results, and return the page."""
    store = Store(folder)
    manifest = store.load_manifest()
    study, smoke = manifest.study, "Smoke run. " * manifest.quick
    rows = [row for row in manifest.rows if store.result_file(row.result).is_file()]
    sites = list(dict.fromkeys(row.site for row in manifest.rows))
    sheets: list[tuple[Sheet, dict[str, str]]] = []
    figures: list[dict[str, Any]] = []
    charts = {}
    loaded: dict[str, dict[str, Results]] = defaultdict(dict)
    for (site, variation), some in groupby(rows, lambda row: (row.site, row.variation)):
        loaded[site][variation] = Results.load(study, list(some), store)
    _write_csv(rows, store)
    for site, variation, results in ((site, *item) for site, each in loaded.items() for item in each.items()):
        suffix, place = (f"-site{sites.index(site) + 1}", f", on {site}") if len(sites) > 1 else ("", "")
        made: dict[str, Sheet] = {
            spec.name: means_sheet(spec, results, f"{smoke}{spec.title or spec.name}{place}")
            for spec in study.tables or _default_tables(study)
            if spec.variation == variation
        }
        if len(results.schemes(())) > 1:
            made[f"differences-{variation}"] = differences_sheet(results, f"{smoke}Differences: {variation}{place}")
        for name, sheet in made.items():
            with atomic_path(path := store.output(f"tables/{name}{suffix}.tex")) as draft:
                draft.write_text(sheet.as_latex(), encoding="utf-8")
            sheets.append(
                (sheet, _downloads(path) | {f"{path.stem}.csv": data_address(sheet.as_csv().encode("utf-8-sig"))})
            )
        shapes = store.load_map(site)
        for spec in (
            spec for spec in study.figures or _default_figures(study, results, variation) if spec.variation == variation
        ):
            panels, name = panels_of(spec, loaded[site]), f"figure{len(figures) + 1}"
            paths = [store.output(f"figures/{spec.name}{suffix}.{kind}") for kind in ("pdf", "png")]
            save_study_figure(panels, shapes, smoke + manifest.attribution, paths)
            charts[name], note = (
                page_figure(panels, shapes),
                spec.note or _NOTES[spec.kind].format(episode=spec.episode + 1),
            )
            figures.append(
                {"id": name, "title": f"{spec.title or spec.name}{place}", "note": note, "files": _downloads(*paths)}
            )
    across = f"{len(study.seeds)} seeds, each with its own training and" if len(study.seeds) > 1 else "one seed's"
    method = f"Means with 95% intervals across {across} {study.episodes} test episodes, the same for every scheme."
    exhibits: list[TableSpec | FigureSpec] = [*study.tables, *study.figures]
    return write_page(
        store.output(PAGE_FILE),
        "study.html",
        charts,
        title=study.name + " (smoke run)" * manifest.quick,
        about=study.about,
        method=method + _training_budget([results for each in loaded.values() for results in each.values()]),
        missing=len(manifest.rows) - len(rows),
        results=_downloads(folder / RESULTS_FILE),
        sheets=sheets,
        figures=figures,
        terms=glossary([*study.summary(COLUMNS), *(name for each in exhibits for name in each.metrics)], study.schemes),
        settings=_settings(manifest, sites),
        **{name: getattr(manifest, name) for name in ("quick", "failures", "attribution")},
    )


def _downloads(*paths: Path) -> dict[str, str]:
    """Inside the page, so that it can be sent on by itself."""
    return {path.name: data_address(path.read_bytes()) for path in paths}


def _settings(manifest: Manifest, sites: list[str]) -> dict[str, dict[str, Any]]:
    study = manifest.study
    scope = {
        "schemes": study.schemes,
        "seeds": study.seeds,
        "sites": sites,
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


def _default_tables(study: Study) -> list[TableSpec]:
    return [
        TableSpec(
            name=f"means-{item.name}", title=f"Means: {item.name}", variation=item.name, metrics=study.summary(COLUMNS)
        )
        for item in study.all_variations
    ]


def _default_figures(study: Study, results: Results, variation: str) -> list[FigureSpec]:
    def figure(name: str, title: str, **more: Any) -> FigureSpec:
        return FigureSpec(name=f"{name}-{variation}", title=f"{title}: {variation}", variation=variation, **more)

    metrics = study.summary(PANELS)
    figures = [figure("learning", "Learning", kind="learning")] * any(results.histories.values())
    figures += [figure("distribution", "Distributions", kind="distribution", metrics=metrics[:2])]
    figures += [figure("flights", "Flights", kind="flights")] * any(results.flights.values())
    figures += [
        figure(sweep.name, f"Sweep of {sweep.name}", sweep=sweep.name, metrics=metrics)
        for sweep in study.sweeps
        if results.schemes((), results.points(sweep.name)[0])
    ]
    return list({spec.name: spec for spec in figures}.values())  # A sweep may have the name of one of the others.


def _write_csv(rows: list[Row], store: Store) -> None:
    labels = ("site", "variation", "scheme", "seed", "sweep", "value")
    # Scripts may count on the first release's columns coming first.
    columns = sorted(METRICS, key=lambda name: name in DELIVERY_METRICS | MILLISECOND_METRICS)
    with atomic_path(store.output(RESULTS_FILE)) as draft, draft.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow([*labels, "episodes", *columns])
        for row in rows:
            metrics, _ = store.load_result(row.result)
            means = [estimate(metrics[name]).mean for name in columns]
            numbers = ["" if mean is None else f"{mean:.6g}" for mean in means]
            writer.writerow(
                [*(as_text(str(getattr(row, label))) for label in labels), len(metrics["reward"]), *numbers]
            )
