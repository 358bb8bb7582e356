"""Fitting the GPU's counter to a card: its kernel by a short measurement, its sizes by free memory.

The first time that a card meets a table of some size, both kernels count a made-up table. If their
counts agree exactly, the faster one is remembered in a file in the user's cache folder.
"""

import contextlib
import functools
import json
import time
from typing import NamedTuple

import jax
import numpy as np

from jaxbn.core import Dataset, Domain, FormatError
from jaxbn.core.internal import Engine, Family, Kernel, mask_of, user_cache, warn, write_text
from jaxbn.kernels._counting._counter import Reduction
from jaxbn.kernels._counting._gpu import GpuCounter, weight_digits
from jaxbn.kernels._counting._side_by_side import DIGIT_BITS
from jaxbn.kernels._rows import Cases, EncodedRows
from jaxbn.kernels._runtime import Device, fetch, free_bytes, is_out_of_memory

GPU_KERNELS: tuple[Kernel, ...] = ("vmapped", "product")
_FILE_NAME, _FILE_VERSION = "kernels.json", 1
"""Where the choices are remembered, and the version of that file's format."""
_LEAST_MEMORY, USUAL_MEMORY, _MOST_MEMORY = 2**24, 2**28, 2**30
"""The range of the bytes that a launch may take, and the value where a device does not say what is
free."""
_TIMINGS = 3
"""The best of this many launches is a kernel's time, so that one delay does not decide."""


def launch_memory(device: Device) -> int:
    """About an eighth of the free memory, as a power of two, since each size is compiled anew."""
    free = free_bytes(device)
    if free is None:
        return USUAL_MEMORY
    return min(_MOST_MEMORY, 1 << max(free // 8, _LEAST_MEMORY).bit_length() - 1)


class SizeClass(NamedTuple):
    """A class of tables that are alike enough for one measurement to stand for them all."""

    cases: int
    variables: int
    digits: int

    @staticmethod
    def of(rows: EncodedRows) -> "SizeClass":
        cases = 2**13 if rows.padded_rows <= 2**15 else 2**17
        return SizeClass(cases, 31 if rows.n_state_columns <= 256 else 127, weight_digits(rows))


@functools.cache
def best_kernel(device: Device, size: SizeClass) -> Kernel:
    """The remembered choice, or the faster kernel, which is then remembered."""
    if not size.digits:  # fractional weights cannot be multiplied exactly
        return "vmapped"
    key = f"{device.device_kind}, jax {jax.__version__}, {size.cases} x {size.variables}"
    key += f", {size.digits} digits"
    known = remembered()
    if key in known:
        return known[key]
    try:
        seconds = measure(device, size)
    except (RuntimeError, ValueError) as error:
        if not is_out_of_memory(error):
            warn(f"the counting kernels could not be compared; run `jaxbn doctor`: {error}")
        return "vmapped"
    if seconds is None:
        warn(f"two ways of counting disagree on {device.device_kind}; run `jaxbn doctor`")
        return "vmapped"
    best = min(seconds, key=seconds.__getitem__)
    _remember(remembered() | {key: best})
    return best


def measure(device: Device, size: SizeClass) -> dict[Kernel, float] | None:
    """Each kernel's seconds for one launch on a made-up table, or None if their counts differ."""
    rows, families = _probe(device, size)
    seconds, tables = {}, []
    for kernel in GPU_KERNELS:
        counter = GpuCounter(rows, kernel, launch_memory(device))
        launch, times = counter.prepare(next(counter.batches(families)), Reduction()), []
        tables.append(fetch(launch()))
        for _ in range(_TIMINGS):
            start = time.perf_counter()
            launch().block_until_ready()
            times.append(time.perf_counter() - start)
        seconds[kernel] = min(times)
    return seconds if np.array_equal(*tables) else None


def _probe(device: Device, size: SizeClass) -> tuple[EncodedRows, list[Family]]:
    """A table and some families. It is skewed, since many additions to one cell are slow."""
    rng, n = np.random.default_rng(0), size.variables
    codes = np.digitize(rng.random((size.cases, n), np.float32), [0.7, 0.9])
    weights = np.ones(size.cases)
    weights[0] = 1 << DIGIT_BITS * (size.digits - 1)
    data = Dataset(Domain({f"x{j}": ["a", "b", "c"] for j in range(n)}), codes, weights=weights)
    rows = EncodedRows(Cases.of(data), device, Engine(kernel="vmapped"))
    members = (rng.choice(n, 1 + i % 4, replace=False).tolist() for i in range(128))
    return rows, [(child, mask_of(parents)) for child, *parents in members]


def remembered() -> dict[str, Kernel]:
    """The choices on file. A file that is damaged, or of another version, holds none."""
    folder = user_cache()
    if folder is not None:
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
            stored = json.loads((folder / _FILE_NAME).read_text(encoding="utf-8"))
            if stored["version"] == _FILE_VERSION:
                return {key: each for key, each in stored["kernels"].items() if each in GPU_KERNELS}
    return {}


def _remember(kernels: dict[str, Kernel]) -> None:
    if (folder := user_cache()) is not None:
        text = json.dumps({"version": _FILE_VERSION, "kernels": kernels}, indent=1)
        with contextlib.suppress(FormatError):  # the next process will measure again
            write_text(folder / _FILE_NAME, text)
