"""Buildings as upright prisms, and shapely's answer to whether they block a ray."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import shapely
from numpy.typing import NDArray


@dataclass(frozen=True)
class Buildings:
    """One prism a row: a footprint, which may have courtyards, filled from `base_m` to `top_m`."""

    footprints: NDArray[np.object_]
    base_m: NDArray[np.float64]
    top_m: NDArray[np.float64]

    @classmethod
    def of(cls, prisms: list[tuple[shapely.Geometry, float, float]]) -> Self:
        footprints, base_m, top_m = zip(*prisms, strict=True) if prisms else ((), (), ())
        return cls(np.array(footprints, dtype=object), np.array(base_m, dtype=float), np.array(top_m, dtype=float))

    def __len__(self) -> int:
        return len(self.footprints)

    def __getitem__(self, rows: NDArray) -> Self:
        return type(self)(self.footprints[rows], self.base_m[rows], self.top_m[rows])

    def at_height(self, height_m: float) -> Self:
        """Those that something flying level at this height would hit."""
        return self[(self.base_m <= height_m) & (height_m <= self.top_m)]

    def block(self, start_xyz_m: NDArray, end_xyz_m: NDArray) -> NDArray[np.bool_]:
        """Whether each ray meets a prism. This is the reference for the fast kernel.

        Shapes: [rays, 3] twice -> [rays].
        """
        tracks = shapely.linestrings(np.stack([start_xyz_m[:, :2], end_xyz_m[:, :2]], axis=1))
        ray, prism = shapely.STRtree(self.footprints).query(tracks)
        start, step = start_xyz_m[ray], (end_xyz_m - start_xyz_m)[ray]
        rise = np.where(step[:, 2] == 0, 1e-12, step[:, 2])
        ends = np.sort((np.stack([self.base_m[prism] - 1e-9, self.top_m[prism] + 1e-9]) - start[:, 2]) / rise, axis=0)
        level_with = (ends[0] <= 1) & (ends[1] >= 0)
        stretch = start[:, None, :2] + ends.T.clip(0, 1)[:, :, None] * step[:, None, :2]
        hit = level_with & shapely.intersects(shapely.make_valid(shapely.linestrings(stretch)), self.footprints[prism])
        return np.bincount(ray[hit], minlength=len(tracks)) > 0
