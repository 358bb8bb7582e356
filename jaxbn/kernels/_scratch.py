"""Arrays that pass from one CPU launch to the next. Call these with 64-bit types switched on."""

import functools
import math
from typing import Any

import jax
import numpy as np

from jaxbn.kernels._counting import Scratch
from jaxbn.kernels._device import Device
from jaxbn.kernels._rows import EncodedRows

Layout = tuple[tuple[tuple[int, int], Any], ...]

_MOST_BYTES_KEPT = 2**26


def borrow(layout: Layout, device: Device) -> Scratch:
    """Tables that no other thread holds."""
    try:
        return _idle(layout, device).pop()
    except IndexError:
        return Scratch(*jax.device_put([np.empty(*each) for each in layout], device))


def give_back(scratch: Scratch, layout: Layout, device: Device) -> None:
    if sum(math.prod(shape) * dtype.itemsize for shape, dtype in layout) <= _MOST_BYTES_KEPT:
        _idle(layout, device).append(scratch)


def blanks(rows: EncodedRows, families: int, grid: int) -> tuple[jax.Array, ...]:
    """The zeros that a launch sums its scores into."""
    shapes = (families, grid, rows.n_state_columns), (rows.width, families, grid)
    return _zeros(shapes, rows.device)


@functools.lru_cache(maxsize=6)
def _zeros(shapes: tuple[tuple[int, ...], ...], device: Device) -> tuple[jax.Array, ...]:
    return tuple(jax.device_put([np.zeros(shape) for shape in shapes], device))


@functools.lru_cache(maxsize=3)
def _idle(layout: Layout, device: Device) -> list[Scratch]:
    return []
