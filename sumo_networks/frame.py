"""The site's frame, and how it relates to SUMO's coordinates and to the Earth."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sumo_networks.errors import InputError
from sumo_networks.schema import Schema

if TYPE_CHECKING:
    from pyproj import Transformer

WGS84 = "EPSG:4326"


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

    def from_crs(self, xy: ArrayLike, crs: Any = WGS84) -> NDArray[np.float64]:
        """Into the site from another reference system; by default from (longitude, latitude)."""
        projected = self._transformer(crs).transform(*np.moveaxis(np.asarray(xy, dtype=float), -1, 0))
        return self.from_net(np.stack(projected, axis=-1) + self.net_offset)

    def to_crs(self, xy_m: ArrayLike, crs: Any = WGS84) -> NDArray[np.float64]:
        x, y = np.moveaxis(self.to_net(xy_m) - self.net_offset, -1, 0)
        return np.stack(self._transformer(crs).transform(x, y, direction="INVERSE"), axis=-1)

    def moved_to(self, xy_m: ArrayLike) -> Self:
        """The same frame with its origin at this point."""
        return self.model_copy(update={"origin": tuple(self.to_net(xy_m).tolist())})

    def _transformer(self, crs: Any) -> "Transformer":
        from pyproj import Transformer

        if self.projection is None:
            raise InputError("These roads have no place on Earth, so latitudes cannot be used: give x and y in metres.")
        return Transformer.from_crs(crs, self.projection, always_xy=True)
