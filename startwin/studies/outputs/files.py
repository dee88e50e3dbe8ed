"""Writing results.csv, the figures, the LaTeX tables and the page."""

import csv
from collections import defaultdict
from itertools import groupby
from pathlib import Path
from typing import Any

from startwin.report.pages import PAGE_FILE
from startwin.studies.outputs.analysis import Results
from startwin.studies.outputs.figures import save_study_figure
from startwin.studies.outputs.page import StudyPage
from startwin.studies.outputs.panels import panels_of
from startwin.studies.outputs.plots import page_figure
from startwin.studies.outputs.sheets import Sheet, differences_sheet, means_sheet
from startwin.studies.plan import Row
from startwin.studies.schema import COLUMNS, PANELS, FigureSpec, Study, TableSpec
from startwin.studies.store import Store
from startwin.text.cells import as_text
from startwin.text.tables import DELIVERY_METRICS, METRICS, MILLISECOND_METRICS
from startwin_core.storage import atomic_path
from twin.service.metrics import estimate

RESULTS_FILE = "results.csv"


def write_outputs(folder: Path) -> Path:
    """Write everything from the stored results, and return the page."""
    store = Store(folder)
    manifest = store.load_manifest()
    study, smoke = manifest.study, "Smoke run. " * manifest.quick
    rows = [row for row in manifest.rows if store.result_file(row.result).is_file()]
    sites = list(dict.fromkeys(row.site for row in manifest.rows))
    page = StudyPage(manifest)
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
            page.add_sheet(sheet, path)
        shapes = store.load_map(site)
        for spec in (
            spec for spec in study.figures or _default_figures(study, results, variation) if spec.variation == variation
        ):
            panels = panels_of(spec, loaded[site])
            paths = [store.output(f"figures/{spec.name}{suffix}.{kind}") for kind in ("pdf", "png")]
            save_study_figure(panels, shapes, smoke + manifest.attribution, paths)
            page.add_figure(spec, f"{spec.title or spec.name}{place}", page_figure(panels, shapes), paths)
    everything = [results for each in loaded.values() for results in each.values()]
    return page.write(store.output(PAGE_FILE), folder / RESULTS_FILE, everything, len(manifest.rows) - len(rows))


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
