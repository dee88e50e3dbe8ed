"""The page of one run."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from plotly.offline import get_plotlyjs

from agents.registry import BASELINES, labelled
from startwin.config.compose import ConfigRequest, difference
from startwin.pictures.coverage import save_coverage
from startwin.playing.controllers import NamedController
from startwin.playing.evaluation import Result, play_test
from startwin.playing.watching import Playback, watch
from startwin.playing.world import open_world, tune_process
from startwin.report.charts import comparison_chart, learning_chart, limits_chart
from startwin.report.pages import PAGE_FILE, png_address, write_page
from startwin.report.replay import replay_chart
from startwin.runs.folder import Run
from startwin.text.tables import MAIN_METRICS, describe, label_of, limits_verdict, plus_minus, summary
from startwin_core.trees import flatten
from sumo_networks.site import load_site
from twin.scene import Scene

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
    replay, frames = replay_chart(scene, playback.views)
    charts = {
        "comparison": comparison_chart(compared),
        "replay": replay,
        "learning": learning_chart(run),
        "limits": limits_chart(run),
    }
    with TemporaryDirectory() as scratch:
        save_coverage(scene, playback.last_step, playback.views[-1], compared[0].label, Path(scratch) / "maps.png")
        maps = png_address((Path(scratch) / "maps.png").read_bytes())
    settings = flatten(config.model_dump(mode="json", exclude={"site", "more_sites"}))
    shown = summary(MAIN_METRICS, config)
    return write_page(
        page.with_stem(f"{page.stem}-{tag}") if changes else page,
        "run.html",
        title=run.folder.resolve().name,
        run=run,
        trained_on=trained_on.name,
        attribution=" ".join(sorted({trained_on.attribution, scene.site.info.attribution})),
        changes=[f"{key} = {value}" for key, value in changes.items()],
        scope=describe(compared[0]),
        header=["Controller", *(label_of(name, config) for name in shown), "Limits broken"],
        rows=[
            [
                labelled(result.label),
                *(plus_minus(result[name], metric.digits) for name, metric in shown.items()),
                limits_verdict(result),
            ]
            for result in compared
        ],
        charts={name: json.loads(chart.to_json()) for name, chart in charts.items()},
        frames=frames,
        readings=[view.readings for view in playback.views],
        maps=maps,
        settings=settings | {f"version of {name}": version for name, version in run.versions.items()},
        plotly=get_plotlyjs(),
    )
