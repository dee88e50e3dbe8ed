"""The whole twin in a minute or two, with no download."""

from itertools import count
from pathlib import Path

from agents.registry import BASELINES
from bridge.gui.overlay import gui_sumo
from startwin.config.compose import ConfigRequest
from startwin.pictures.flight import save_flight
from startwin.playing.controllers import NamedController
from startwin.playing.evaluation import play_test
from startwin.playing.watching import in_window, watch
from startwin.playing.world import open_world, tune_process
from startwin.report.run_page import write_run_page
from startwin.runs.training import train
from startwin.text.tables import print_comparison
from startwin.text.terminal import tell

BRIEF_TRAINING = {
    "episodes": 480,
    "updates": 750,
    "traffic_episodes": 64,
    "validation_episodes": 96,
    "validations": 5,
}
EPISODES = 48
PACE_S = 0.6


def run_demo(out: Path | None, gui: bool) -> None:
    window = gui_sumo() if gui else None
    names = (Path("runs", "demo" if number == 1 else f"demo-{number}") for number in count(1))
    out = out or next(name for name in names if not name.exists())
    config = ConfigRequest().resolve(learner=BRIEF_TRAINING)
    tune_process(config)
    tell("1/3 Training HC-SAC briefly on the built-in intersection")
    run = train(config, out)
    named = NamedController(str(out), run)
    tell("2/3 Running it in lockstep with SUMO, and the baselines on the same episodes")
    with open_world(config) as world:
        compared = [play_test(named, config, world, EPISODES, "live")]
        compared += [play_test(NamedController(name), config, world, EPISODES, "recorded") for name in BASELINES]
        playback = watch(named, config, world)
    tell("3/3 Drawing")
    save_flight(world.scene.site, playback.views[-1], named.label, out / "flight.png")
    page = write_run_page(run, world.scene, compared, playback)
    print_comparison(compared)
    print(f"Picture of the flight: {out / 'flight.png'}")
    print(f"Report, with a replay: {page}")
    print(f"Watch it in sumo-gui:  startwin run {out} --gui")
    if window:
        with open_world(config, sumo=window) as world:
            watch(named, config, world, show=in_window(window, world, named.label, PACE_S))
