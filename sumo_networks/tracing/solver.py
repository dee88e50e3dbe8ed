"""Sionna RT's radio maps of a site. Nothing else imports Sionna."""

import math
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.typing import NDArray

from startwin_core.errors import StartwinError
from sumo_networks.site import Site
from sumo_networks.tracing.export import write_scene

MAX_REFLECTIONS = 5
RAYS_AT_ONCE = 10_000_000
LEAST_LLVM = 17
WEDGE_TABLE = 400_000
"""Sionna hashes the edges that a source sees into 10,000 slots, and drops those that collide: a fifth, in a city."""
_LLVM_ADVICE = (
    f"Without a GPU, Sionna RT needs LLVM {LEAST_LLVM} or later. Install it with 'sudo apt install libllvm19' on "
    "Debian or Ubuntu, 'brew install llvm' on macOS, or LLVM's installer on Windows. If it is still not found, name "
    "its library in DRJIT_LIBLLVM_PATH."
)


def import_sionna() -> Any:
    """It takes a GPU if there is one. An old LLVM would abort the process in the first map."""
    try:
        import drjit
        import sionna.rt
    except ModuleNotFoundError:
        raise StartwinError('Tracing needs Sionna RT. In startwin\'s folder, run: pip install ".[tracing]"') from None
    except ImportError as error:
        raise StartwinError(
            f"No usable LLVM was found. {_LLVM_ADVICE}" if "LLVM" in str(error) else f"Sionna RT did not load: {error}"
        ) from None
    if _on_cpu() and (found := drjit.detail.llvm_version()[0]) < LEAST_LLVM:
        raise StartwinError(f"LLVM {found} is too old. {_LLVM_ADVICE}")
    return sionna.rt


def _on_cpu() -> bool:
    import mitsuba

    return str(mitsuba.variant()).startswith("llvm")


class Solver:
    """From an isotropic, vertically polarised antenna, by reflections or one diffraction, and never through walls."""

    def __init__(self, site: Site, carrier_ghz: float) -> None:
        self.rt = rt = import_sionna()
        with TemporaryDirectory() as scratch:
            self.scene = rt.load_scene(str(write_scene(site, Path(scratch))))
        self.scene.frequency = carrier_ghz * 1e9
        self.scene.tx_array = rt.PlanarArray(num_rows=1, num_cols=1, pattern="iso", polarization="V")
        self.source = rt.Transmitter("source", position=[0, 0, 0])
        self.scene.add(self.source)
        self._solve = rt.RadioMapSolver()
        rt.RadioMapSolver._WEDGE_INTERSECTIONS_SIZE = WEDGE_TABLE

    @property
    def device(self) -> str:
        return "CPU" if _on_cpu() else "GPU"

    def gains(
        self, source_xyz_m: NDArray, height_m: float, cells: int, cell_m: float, rays: int, seed: int, los: bool = False
    ) -> NDArray:
        """Mean power gains in a square of cells from the site's origin: [rows, columns]."""
        self.source.position, side_m = source_xyz_m.tolist(), cells * cell_m
        passes, total = math.ceil(rays / RAYS_AT_ONCE), np.zeros((cells, cells), np.float32)
        for turn in range(passes):
            found = self._solve(
                self.scene,
                center=[side_m / 2, side_m / 2, height_m],
                orientation=[0, 0, 0],
                size=[side_m, side_m],
                cell_size=[cell_m, cell_m],
                samples_per_tx=rays // passes + 1009 * turn,  # Only their number changes the rays' directions.
                max_depth=MAX_REFLECTIONS,
                los=los,
                refraction=False,
                diffraction=True,  # Solids have no free edges but those on the ground, so edge diffraction stays off.
                seed=2 * (seed * passes + turn),  # Sionna also takes the next one.
            )
            total += np.nan_to_num(found.path_gain.numpy()[0], posinf=0).clip(min=0)  # A grazing ray can give either.
        return total / passes
