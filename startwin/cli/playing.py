"""The commands that play a controller: eval, run and map."""

import json
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from startwin.cli import options as shared
from startwin_core.errors import InputError
from startwin_core.storage import require_unused

if TYPE_CHECKING:
    from startwin.config.compose import Config, ConfigRequest
    from startwin.playing.controllers import NamedController
    from startwin.playing.evaluation import Result

PICTURE_SUFFIXES = (".png", ".pdf", ".svg")


def evaluate(
    controller: shared.ControllerName,
    preset: shared.Preset = None,
    config_file: shared.ConfigFile = None,
    site: shared.SiteName = None,
    seed: shared.Seed = None,
    sets: shared.Sets = None,
    episodes: Annotated[int, Option(metavar="N", min=1, max=1_000_000, help="Test episodes.")] = 100,
    traffic: shared.Traffic = None,
    backend: shared.Backend = shared.BackendKind.libsumo,
    refine: shared.Refine = 0,
    device: shared.Device = "cpu",
    log: shared.Log = None,
    as_json: shared.AsJson = False,
) -> None:
    """Measure a controller on test episodes."""
    from startwin.config.compose import ConfigRequest

    request = ConfigRequest(preset, config_file, site, seed, sets or ())
    named, config = _prepare(controller, refine, request)
    from bridge.episodes import episode_range
    from bridge.live.sumo import Sumo
    from startwin.playing.evaluation import play_test
    from startwin.playing.world import open_world, tune_process
    from startwin.runs.logs import slot_log
    from startwin.text.terminal import tell

    with ExitStack() as stack:
        world = stack.enter_context(open_world(config, device, Sumo("traci") if backend == "traci" else None))
        tune_process(config, large_batches=not world.is_live(traffic), live=world.is_live(traffic))
        windows = world.prepare(episode_range("test", config.seed, 0, episodes), quiet=False)
        if windows and (count := len(windows.starts("test"))) < episodes:
            tell(
                f"The site's traffic has {count} test windows. Further episodes reuse them with other seats and fading."
            )
        watchers = [stack.enter_context(slot_log(log, episodes, config, world.scene))] if log else []
        result = play_test(named, config, world, episodes, traffic, watchers)
    _print(result, as_json)


def run(
    controller: shared.ControllerName,
    preset: shared.Preset = None,
    config_file: shared.ConfigFile = None,
    site: shared.SiteName = None,
    seed: shared.Seed = None,
    sets: shared.Sets = None,
    gui: shared.Gui = False,
    record: Annotated[Path | None, Option(metavar="FILE.gif", help="Save an animation, a frame for each slot.")] = None,
    picture: Annotated[Path | None, Option(metavar="FILE.png", help="Save the last slot, with the flight.")] = None,
    slots: Annotated[int | None, Option(metavar="N", help="The episode's length. Default: 30, or the run's.")] = None,
    episode: shared.EpisodeIndex = 0,
    pace: Annotated[float, Option(metavar="SECONDS", min=0, max=60, help="How long the window shows each slot.")] = 0.5,
    traffic: shared.Traffic = None,
    backend: shared.Backend = shared.BackendKind.libsumo,
    refine: shared.Refine = 0,
    log: shared.Log = None,
    as_json: shared.AsJson = False,
) -> None:
    """Play one episode in lockstep with SUMO, to watch or record it."""
    shared.require_suffix(record, "--record", ".gif")
    shared.require_suffix(picture, "--picture", *PICTURE_SUFFIXES)
    for path in filter(None, (record, picture)):
        require_unused(path)
    if gui and traffic == "recorded":
        raise InputError("--gui shows live SUMO, so it cannot be used with --traffic recorded.")
    from bridge.gui.overlay import gui_sumo
    from bridge.live.sumo import Sumo
    from startwin.config.compose import ConfigRequest

    sumo = gui_sumo() if gui else Sumo(backend.value)
    named, config = _prepare(controller, refine, ConfigRequest(preset, config_file, site, seed, sets or ()), slots)
    from startwin.playing.watching import in_window, watch
    from startwin.playing.world import open_world, tune_process
    from startwin.runs.logs import slot_log

    with ExitStack() as stack:
        world = stack.enter_context(open_world(config, sumo=sumo))
        tune_process(config, live=world.is_live(traffic))
        watchers = [stack.enter_context(slot_log(log, 1, config, world.scene))] if log else []
        show = in_window(sumo, world, named.label, pace) if gui else lambda view: None
        playback = watch(named, config, world, episode, "live" if gui else traffic, show, watchers)
    _print(playback.result, as_json)
    if record or picture:
        from startwin.pictures.flight import save_animation, save_flight

        if record:
            save_animation(world.scene.site, playback.views, named.label, record)
        if picture:
            save_flight(world.scene.site, playback.views[-1], named.label, picture)


def coverage_map(
    controller: shared.ControllerName,
    out: Annotated[Path, Option(metavar="FILE.png", help="The picture to write: .png, .pdf or .svg.")],
    preset: shared.Preset = None,
    config_file: shared.ConfigFile = None,
    site: shared.SiteName = None,
    seed: shared.Seed = None,
    sets: shared.Sets = None,
    slot: Annotated[int | None, Option(metavar="N", min=1, help="The slot to map, from 1. Default: the last.")] = None,
    episode: shared.EpisodeIndex = 0,
    refine: shared.Refine = 0,
) -> None:
    """Map received power with and without the surface, and where an eavesdropper would succeed."""
    shared.require_suffix(out, "--out", *PICTURE_SUFFIXES)
    require_unused(out)
    from startwin.config.compose import ConfigRequest

    named, config = _prepare(controller, refine, ConfigRequest(preset, config_file, site, seed, sets or ()))
    if slot and slot > config.episode.slots:
        raise InputError(
            f"The episode has {config.episode.slots} slots. For slot {slot}, add --set episode.slots={slot}."
        )
    from startwin.pictures.coverage import save_coverage
    from startwin.playing.watching import watch
    from startwin.playing.world import open_world, tune_process

    tune_process(config)
    with open_world(config) as world:
        playback = watch(named, config, world, episode, "recorded", slots=slot)
    save_coverage(world.scene, playback.last_step, playback.views[-1], named.label, out)
    print(out)


def _prepare(
    controller: str, refine: int, request: "ConfigRequest", slots: int | None = None
) -> tuple["NamedController", "Config"]:
    if not Path(controller).is_dir():
        request.resolve()  # Refuse a faulty setting before PyTorch loads.
    from startwin.playing.controllers import NamedController
    from startwin.text.terminal import tell

    named = NamedController.find(controller, refine)
    if named.run and not named.run.finished:
        tell(f"The training in {controller} has not finished; this is its best policy so far.")
    return named, named.configure(request, (), **{"episode.slots": slots})


def _print(result: "Result", as_json: bool) -> None:
    from startwin.text.tables import print_result

    if as_json:
        print(json.dumps(result.as_json(), indent=2))
    else:
        print_result(result)
