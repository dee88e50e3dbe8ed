"""The regularised inverse behind every precoder.

It is solved among the rows, so its cost is linear in the antennas, and in double precision, since a near car is heard
80 dB above a far one.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from startwin_core.kernels import Kernel

FEW_ROWS = 32
"""Up to these, LAPACK spends more time on its calls than on the sums."""


def regularised_inverse(rows: Tensor, loads: Tensor) -> Tensor:
    """(I + H^H diag(q) H)^-1 H^H. Loads of 0 give matched filters, and large ones zero-forcing.

    Shapes: [..., rows, antennas] and [..., rows] -> [..., antennas, rows].
    """
    count, antennas = rows.shape[-2:]
    needs_slope = torch.is_grad_enabled() and (rows.requires_grad or loads.requires_grad)
    if rows.is_cpu and 0 < count <= FEW_ROWS and loads.shape == rows.shape[:-1] and not needs_slope:
        flat = rows.reshape(-1, count, antennas)
        return _eliminate.filled((len(flat), antennas, count), flat, loads.reshape(-1, count).float()).view_as(rows.mT)
    precise = rows.to(torch.complex128)
    system = (precise @ precise.mH) * loads.unsqueeze(-2) + torch.eye(count, device=rows.device)
    return (torch.linalg.inv_ex(system).inverse @ precise).to(rows.dtype).mH


@Kernel
def _eliminate(worker: int, workers: int, out: NDArray, rows: NDArray, loads: NDArray) -> None:
    """Gauss-Jordan on [H H^H diag(q) + I, H], for a CPU. No pivot of that matrix is under 1, so no rows are swapped."""
    count, antennas = rows.shape[1:]
    width, start = np.uint64(count + antennas), np.uint64(count)
    real, imaginary = np.empty((count, count + antennas)), np.empty((count, count + antennas))
    for problem in range(worker, len(rows), workers):
        for row in range(count):
            for antenna in range(antennas):
                value = rows[problem, row, antenna]
                real[row, count + antenna], imaginary[row, count + antenna] = value.real, value.imag
            for other in range(row + 1):
                along = across = 0.0
                for at in range(start, width):
                    along += real[row, at] * real[other, at] + imaginary[row, at] * imaginary[other, at]
                    across += imaginary[row, at] * real[other, at] - real[row, at] * imaginary[other, at]
                load, own_load = loads[problem, other], loads[problem, row]
                real[other, row], imaginary[other, row] = along * own_load, -across * own_load
                real[row, other], imaginary[row, other] = along * load + (row == other), across * load
        for pivot in range(count):
            scale, later = 1 / max(real[pivot, pivot], 1.0), np.uint64(pivot + 1)
            for at in range(later, width):
                real[pivot, at] *= scale
                imaginary[pivot, at] *= scale
            for row in range(count):
                if row != pivot:
                    along, across = real[row, pivot], imaginary[row, pivot]
                    for at in range(later, width):
                        first, second = real[pivot, at], imaginary[pivot, at]
                        real[row, at] -= along * first - across * second
                        imaginary[row, at] -= along * second + across * first
        for antenna in range(antennas):
            for row in range(count):
                out[problem, antenna, row] = complex(real[row, count + antenna], -imaginary[row, count + antenna])
