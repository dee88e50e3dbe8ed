"""Playing one episode to look at it: in sumo-gui, or for pictures."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from bridge.episodes import Episode
from bridge.gui.overlay import Overlay
from bridge.gui.view import View
from bridge.live.sumo import Sumo, WindowClosed
from startwin.config.compose import Config
from startwin.playing.controllers import NamedController
from startwin.playing.evaluation import Result, Watcher
from startwin.playing.views import Viewer
from startwin.playing.world import World
from startwin.text.terminal import progress, tell
from twin.control.controller import Timing, play
from twin.environment import Step


@dataclass(frozen=True)
class Playback:
    result: Result
    views: list[View]
    last_step: Step
    """Of the last slot's frames, the last that had packets to send."""


def in_window(sumo: Sumo, world: World, title: str, pace_s: float) -> Callable[[View], None]:
    """Shows each view in sumo-gui, no sooner than `pace_s` after the last."""
    overlay, due = Overlay(sumo, world.scene.site, title), 0.0

    def show(view: View) -> None:
        nonlocal due
        overlay.draw(view)
        time.sleep(max(pace_s / 2, due - time.monotonic()))
        due = time.monotonic() + pace_s

    return show


def watch(
    named: NamedController,
    config: Config,
    world: World,
    index: int = 0,
    traffic: str | None = None,
    show: Callable[[View], None] = lambda view: None,
    watchers: Sequence[Watcher] = (),
    slots: int | None = None,
) -> Playback:
    """Play one test episode, or its first `slots`. If the window is closed, the slots played so far are kept."""
    twin, timing, viewer, views = world.twin(traffic), Timing(), Viewer(world.scene), []
    controller, episodes = named.make(world, config), [Episode("test", config.seed, index)]
    world.prepare(episodes, quiet=False)
    steps = play(twin, controller, episodes, timing)
    try:
        with progress(f"Running {named.label}", slots or config.episode.slots) as advance:
            for step in steps:
                viewer.add(step)
                for watcher in watchers:
                    watcher(step)
                if not step.truth.frame or step.truth.queue.any():
                    mapped = step
                if not step.ends_slot:
                    continue
                views += viewer.views()
                show(views[-1])
                advance()
                if len(views) == slots:
                    break
    except WindowClosed:
        if not views:
            raise
        tell(f"The window was closed after {len(views)} slots. The results cover those.")
    played = config.changed({"episode.slots": len(views)})
    result = Result(
        named.label, played, world.scene.site.info.name, twin.traffic.lockstep, viewer.tally.metrics(), timing
    )
    return Playback(result, views, mapped)
