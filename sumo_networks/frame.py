"""The site's frame, and how it relates to SUMO's coordinates and to the Earth."""

from functools import cache
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from startwin_core.errors import InputError
from startwin_core.schema import Schema


class Frame(Schema):
    """site = (net - origin) * metres_per_unit, where net = projection(lon, lat) + net_offset. Points are [..., 2]."""

    origin: tuple[float, float] = (0.0, 0.0)
    metres_per_unit: float = 1.0
    projection: str | None = None
    """The network's own PROJ string; none if it has no place on Earth."""
    net_offset: tuple[float, float] = (0.0, 0.0)

    def from_net(self, xy: ArrayLike) -> NDArray[np.float64]:
        return (np.asarray(xy, dtype=float) - self.origin) * self.metres_per_unit

    def to_net(self, xy_m: ArrayLike) -> NDArray[np.float64]:
        return np.asarray(xy_m, dtype=float) / self.metres_per_unit + self.origin

    def from_crs(self, xy: ArrayLike, crs: Any = None) -> NDArray[np.float64]:
        """Into the site from (longitude, latitude), or from the reference system `crs`."""
        x, y = np.moveaxis(np.asarray(xy, dtype=float), -1, 0)
        if crs is not None:
            from pyproj import Transformer

            x, y = Transformer.from_crs(crs, "EPSG:4326", always_xy=True).transform(x, y)
        return self.from_net(np.stack(_projector(self.projection)(x, y), axis=-1) + self.net_offset)

    def to_crs(self, xy_m: ArrayLike) -> NDArray[np.float64]:
        """From the site to (longitude, latitude)."""
        x, y = np.moveaxis(self.to_net(xy_m) - self.net_offset, -1, 0)
        return np.stack(_projector(self.projection)(x, y, inverse=True), axis=-1)

    def moved_to(self, xy_m: ArrayLike) -> Self:
        """The same frame with its origin at this point."""
        return self.model_copy(update={"origin": tuple(self.to_net(xy_m).tolist())})


@cache
def _projector(projection: str | None) -> Any:
    """The bare projection, with no change of datum, as SUMO applies it."""
    from pyproj import Proj

    if projection is None:
        raise InputError("These roads have no place on Earth, so they cannot be matched to latitudes and longitudes.")
    return Proj(projection)
