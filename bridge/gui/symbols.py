"""The outlines that stand for things on a map, as shapely polygons of about unit radius."""

import numpy as np
import shapely
from shapely.affinity import rotate, translate

_DISC = shapely.Point(0, 0).buffer(1, quad_segs=6)
_ROTOR = shapely.Point(0, 0).buffer(0.5, quad_segs=5) - shapely.Point(0, 0).buffer(0.3, quad_segs=5)
_ARMS = shapely.MultiLineString([[(-0.7, -0.7), (0.7, 0.7)], [(-0.7, 0.7), (0.7, -0.7)]]).buffer(0.12, quad_segs=2)

SYMBOLS = {
    "secure": _DISC,
    "outage": _DISC - shapely.Point(0, 0).buffer(0.52, quad_segs=6),
    "eavesdropper": shapely.Polygon([(0, 1.3), (1.1, 0), (0, -1.3), (-1.1, 0)]),
    "bs": shapely.Polygon([(0, 1.7), (1.35, -0.9), (-1.35, -0.9)]),
    "uav": shapely.union_all([_ARMS, *(translate(_ROTOR, x, y) for x in (-0.95, 0.95) for y in (-0.95, 0.95))]),
    "roof": shapely.box(-1, -1, 1, 1) - shapely.box(-0.65, -0.65, 0.65, 0.65),
    "end": shapely.Polygon(
        [
            (np.sin(turn * np.pi / 5), np.cos(turn * np.pi / 5)) * np.array(0.65 if turn % 2 else 1.6)
            for turn in range(10)
        ]
    ),
}


def panel_outline(yaw_deg: float) -> shapely.Polygon:
    """Seen from above. At 0 its normal points east."""
    return rotate(shapely.box(-0.2, -1.9, 0.2, 1.9), yaw_deg, origin=(0, 0))


def one_ring(polygon: shapely.Polygon) -> np.ndarray:
    """The outline and its holes as one closed path, joined by seams of no width, for renderers that know no holes."""
    polygon = shapely.orient_polygons(polygon)
    outline = np.array(polygon.exterior.coords)
    return np.vstack([outline, *(np.vstack([hole.coords, outline[:1]]) for hole in polygon.interiors)])
