"""The page of one run."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path

from agents.registry import BASELINES, labelled
from startwin.config.compose import ConfigRequest, difference
from startwin.pictures.coverage import coverage_pictures
from startwin.playing.controllers import NamedController
from startwin.playing.evaluation import Result, play_test
from startwin.playing.views import READINGS
from startwin.playing.watching import Playback, watch
from startwin.playing.world import open_world, tune_process
from startwin.report.charts import comparison_chart, learning_chart, limits_chart
from startwin.report.findings import findings
from startwin.report.pages import PAGE_FILE, data_address, write_page
from startwin.report.replay import replay_chart
from startwin.runs.folder import Run
from startwin.text.tables import MAIN_METRICS, describe, label_of, limit_label, plus_minus, summary
from startwin.text.terms import glossary
from startwin_core.trees import flatten
from sumo_networks.site import load_site
from twin.scene import Scene
from twin.service.metrics import Estimate

REPLAY_SLOTS = 300


def report_run(folder: Path, episodes: int, sets: Sequence[str] = ()) -> Path:
    """Compare the run with the baselines on recorded test episodes, and write its page."""
    run = Run.open(folder)
    named = NamedController(str(folder), run)
    config = named.configure(ConfigRequest(sets=sets))
    tune_process(config)
    with open_world(config) as world:
        rivals = [named, *map(NamedController, BASELINES)]
        compared = [play_test(rival, config, world, episodes, "recorded") for rival in rivals]
        playback = watch(named, config, world, traffic="recorded", slots=min(REPLAY_SLOTS, config.episode.slots))
    return write_run_page(run, world.scene, compared, playback)


def write_run_page(run: Run, scene: Scene, compared: Sequence[Result], playback: Playback) -> Path:
    """`compared` starts with the run's own result. Under other settings than the run's, the page gets another name."""
    config, own = compared[0].config, run.scenario
    changes = flatten(difference(config.model_dump(mode="json"), own.model_dump(mode="json")))
    tag = hashlib.sha256(json.dumps(changes, sort_keys=True).encode()).hexdigest()[:8]
    page = run.folder / PAGE_FILE
    trained_on = load_site(own.site).info if "site" in changes else scene.site.info
    replay, slots = replay_chart(scene, playback.views)
    charts = {
        "comparison": comparison_chart(compared),
        "replay": replay,
        "learning": learning_chart(run),
        "limits": limits_chart(run),
    }
    maps = coverage_pictures(scene, playback.last_step, playback.views[-1])
    shown = summary(MAIN_METRICS, config)
    header = [label_of(name, config) for name in shown]

    def cells(result: Result) -> list[str]:
        return [plus_minus(result[name], metric.digits) for name, metric in shown.items()]

    validation = [
        plus_minus(Estimate(run.best["validation"].get(name), None), each.digits) for name, each in shown.items()
    ]
    return write_page(
        page.with_stem(f"{page.stem}-{tag}") if changes else page,
        "run.html",
        charts,
        title=run.folder.resolve().name,
        findings=findings(compared),
        run=run,
        label=labelled(compared[0].label),
        trained_on=trained_on.name,
        attribution=" ".join(sorted({trained_on.attribution, scene.site.info.attribution})),
        changes=[f"{key} = {value}" for key, value in changes.items()],
        scope=describe(compared[0]),
        means=(["Controller", *header], [[labelled(result.label), *cells(result)] for result in compared]),
        verdicts=(
            ["Controller", *(limit_label(verdict, config) for verdict in compared[0].verdicts)],
            [[result.label, *(verdict.state for verdict in result.verdicts)] for result in compared],
        ),
        splits=(["The policy kept", *header], [["Validation", *validation], ["Test", *cells(compared[0])]]),
        slots=slots,
        maps={name: data_address(picture, "image/png") for name, picture in maps.items()},
        terms=glossary(
            [*shown, *summary(READINGS, config), *config.episode_limits, "ssr"], [result.label for result in compared]
        ),
        settings={
            "Settings": flatten(config.model_dump(mode="json", exclude={"site", "more_sites"})),
            "Versions at training": run.versions,
        },
    )
