"""Arrays that pass from one CPU launch to the next. Call these with 64-bit types switched on."""

import functools
import math
import threading
from typing import Any

import jax
import numpy as np

from jaxbn.kernels._counting import Scratch
from jaxbn.kernels._device import Device
from jaxbn.kernels._rows import EncodedRows

Layout = tuple[tuple[tuple[int, int], Any], ...]

_MOST_BYTES_KEPT, _MOST_LAYOUTS_KEPT = 2**26, 3
_OF_THREAD = threading.local()


def borrow(layout: Layout, device: Device) -> Scratch:
    """This thread's tables. A launch that still works in them ends before the next one begins."""
    idle = _idle().pop((layout, device), None)
    return idle or Scratch(*jax.device_put([np.empty(*each) for each in layout], device))


def give_back(scratch: Scratch, layout: Layout, device: Device) -> None:
    if sum(math.prod(shape) * dtype.itemsize for shape, dtype in layout) <= _MOST_BYTES_KEPT:
        idle = _idle()
        idle[layout, device] = scratch
        if len(idle) > _MOST_LAYOUTS_KEPT:
            del idle[next(iter(idle))]


def blanks(rows: EncodedRows, families: int, grid: int) -> tuple[jax.Array, ...]:
    """The zeros that a launch sums its scores into."""
    shapes = (families, grid, rows.n_state_columns), (rows.width, families, grid)
    return _zeros(shapes, rows.device)


@functools.lru_cache(maxsize=6)
def _zeros(shapes: tuple[tuple[int, ...], ...], device: Device) -> tuple[jax.Array, ...]:
    return tuple(jax.device_put([np.zeros(shape) for shape in shapes], device))


def _idle() -> dict[tuple[Layout, Device], Scratch]:
    """The longest unused first."""
    idle: dict[tuple[Layout, Device], Scratch] = vars(_OF_THREAD).setdefault("idle", {})
    return idle
