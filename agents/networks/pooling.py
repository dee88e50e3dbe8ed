"""The two steps by which cars exchange what they know. As kernels, they take a fifth of the passes over the layer.

Hidden layers are [copies, batch, cars, width], and a context is [copies, batch, sides, ...].
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor
from torch.autograd import Function

from startwin_core.kernels import Kernel, row_share, shares

OWN_SIDE, OTHER_SIDE, EAVESDROPPERS, TOP = range(PARTS := 4)


class Pool(Function):
    """For each side: the mean over its users, over the other side's and over the eavesdroppers, and the users' maximum.

    From a layer that is never negative, `Groups.means` and `Groups.users`, to [copies, batch, sides, PARTS, width].
    """

    @staticmethod
    def forward(context: Any, hidden: Tensor, means: Tensor, users: Tensor) -> Tensor:
        pooled = _pool.filled((*hidden.shape[:2], 2, PARTS, hidden.shape[-1]), hidden, means, users)
        context.save_for_backward(hidden, pooled, means, users)
        return pooled

    @staticmethod
    def backward(context: Any, slope: Tensor) -> tuple[Tensor, None, None]:
        return _unpool.filled(context.saved_tensors[0].shape, slope, *context.saved_tensors), None, None


class AddContext(Function):
    """hidden + relu(own + the context of each car's side), where `sides` is `Groups.sides`."""

    @staticmethod
    def forward(context: Any, hidden: Tensor, own: Tensor, of_sides: Tensor, sides: Tensor) -> Tensor:
        context.save_for_backward(own, of_sides, sides)
        return _add_context.filled(hidden.shape, hidden, own, of_sides, sides)

    @staticmethod
    def backward(context: Any, slope: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        own, of_sides, sides = context.saved_tensors
        passed = _pass_slope.filled(own.shape, slope, own, of_sides, sides)
        return slope, passed, _sum_by_side.filled(of_sides.shape, passed, sides), None


@Kernel
def _pool(worker: int, workers: int, out: NDArray, hidden: NDArray, means: NDArray, users: NDArray) -> None:
    copies, batch, cars, width = hidden.shape
    for share in range(worker, shares(copies * batch, width, workers), workers):
        copy, row, first, stop = row_share(share, batch, width, workers)
        for at in range(first, stop):
            for part in range(PARTS):
                out[copy, row, 0, part, at] = 0
        for car in range(cars):
            for part in range(TOP):
                weight = means[row, part, car]
                if weight > 0:
                    for at in range(first, stop):
                        out[copy, row, 0, part, at] += weight * hidden[copy, row, car, at]
            if users[row, car, 0] > 0:
                for at in range(first, stop):
                    out[copy, row, 0, TOP, at] = max(out[copy, row, 0, TOP, at], hidden[copy, row, car, at])
        for part in range(PARTS):
            mirrored = part if part > OTHER_SIDE else OTHER_SIDE - part
            for at in range(first, stop):
                out[copy, row, 1, part, at] = out[copy, row, 0, mirrored, at]


@Kernel
def _unpool(
    worker: int,
    workers: int,
    out: NDArray,
    slope: NDArray,
    hidden: NDArray,
    pooled: NDArray,
    means: NDArray,
    users: NDArray,
) -> None:
    """Users that tie for the maximum each get its slope. That happens only at 0, where no slope gets further."""
    copies, batch, cars, width = hidden.shape
    for share in range(worker, shares(copies * batch, width, workers), workers):
        copy, row, first, stop = row_share(share, batch, width, workers)
        for car in range(cars):
            reflecting, transmitting, listening = means[row, 0, car], means[row, 1, car], means[row, 2, car]
            is_user, part, weight = users[row, car, 0], EAVESDROPPERS, reflecting + transmitting + listening
            near, far = (part, part) if listening else (OWN_SIDE, OTHER_SIDE) if reflecting else (OTHER_SIDE, OWN_SIDE)
            for at in range(first, stop):
                is_top = is_user * np.float32(hidden[copy, row, car, at] == pooled[copy, row, 0, TOP, at])
                of_mean = slope[copy, row, 0, near, at] + slope[copy, row, 1, far, at]
                of_top = slope[copy, row, 0, TOP, at] + slope[copy, row, 1, TOP, at]
                out[copy, row, car, at] = weight * of_mean + is_top * of_top


@Kernel
def _add_context(
    worker: int, workers: int, out: NDArray, hidden: NDArray, own: NDArray, of_sides: NDArray, sides: NDArray
) -> None:
    copies, batch, cars, width = own.shape
    for share in range(worker, shares(copies * batch, width, workers), workers):
        copy, row, first, stop = row_share(share, batch, width, workers)
        for car in range(cars):
            side = int(sides[row, car, 1])
            for at in range(first, stop):
                total = own[copy, row, car, at] + of_sides[copy, row, side, at]
                out[copy, row, car, at] = hidden[copy, row, car, at] + (np.float32(0) if total < 0 else total)


@Kernel
def _pass_slope(
    worker: int, workers: int, out: NDArray, slope: NDArray, own: NDArray, of_sides: NDArray, sides: NDArray
) -> None:
    copies, batch, cars, width = own.shape
    for share in range(worker, shares(copies * batch, width, workers), workers):
        copy, row, first, stop = row_share(share, batch, width, workers)
        for car in range(cars):
            side = int(sides[row, car, 1])
            for at in range(first, stop):
                is_open = own[copy, row, car, at] + of_sides[copy, row, side, at] > 0
                out[copy, row, car, at] = slope[copy, row, car, at] * np.float32(is_open)


@Kernel
def _sum_by_side(worker: int, workers: int, out: NDArray, values: NDArray, sides: NDArray) -> None:
    copies, batch, cars, width = values.shape
    for share in range(worker, shares(copies * batch, width, workers), workers):
        copy, row, first, stop = row_share(share, batch, width, workers)
        for at in range(first, stop):
            out[copy, row, 0, at] = out[copy, row, 1, at] = 0
        for car in range(cars):
            side = int(sides[row, car, 1])
            for at in range(first, stop):
                out[copy, row, side, at] += values[copy, row, car, at]
