"""The frames of a Gymnasium environment."""

import numpy as np
from numpy.typing import NDArray

from bridge.gui.view import View
from startwin.pictures.flight import frame_painter
from startwin.playing.views import Viewer, opening_view, platform_of
from twin.control.observation import Observation
from twin.environment import Step
from twin.scene import Scene


class FrameRenderer:
    """Each frame shows the slot that was last played or, before the first, the site and the UAV."""

    def __init__(self, scene: Scene) -> None:
        self._scene, self._paint = scene, frame_painter(scene.site, platform_of(scene), "StarTwin-v0")

    def begin(self, observation: Observation) -> None:
        self._viewer = Viewer(self._scene)
        self._views: list[View] = [opening_view(self._scene)] * len(observation.queue)

    def add(self, step: Step) -> None:
        self._viewer.add(step)
        self._views = []

    def frames(self) -> list[NDArray[np.uint8]]:
        return [self._paint(view) for view in self._views or self._viewer.views()]
