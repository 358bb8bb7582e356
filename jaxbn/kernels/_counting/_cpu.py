"""The CPU's counter: small launches that stay in the cache, side by side on threads.

Families that overlap share a pass over the cases. A launch counts and reduces in one program, in
tables that it borrows from the scratch pool, so it allocates nothing large.
"""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import numpy as np

from jaxbn.core.internal import Family, bits
from jaxbn.kernels._counting._batch import (
    DROPPED,
    MOST_DENSE_CELLS,
    Batch,
    BatchShape,
    Entry,
    filled,
    packed,
)
from jaxbn.kernels._counting._counter import DeviceCounter, Launch, Reduction
from jaxbn.kernels._counting._in_turn import RECIPROCAL_BITS, SLOTS, PassKeys, Sequential, Tables
from jaxbn.kernels._counting._sparse import (
    CaseKeys,
    case_keys,
    shared_case_keys,
    sparse_batches,
    sparse_shape,
)
from jaxbn.kernels._rows import EncodedRows, RowArrays
from jaxbn.kernels._runtime import CPU_OPTIONS, SCRATCH, padded_size, thread_pool

USUAL_SHAPE = BatchShape(families=64, table_rows=2048, chunk_rows=32)
LARGE_SHAPE = BatchShape(families=128, table_rows=4096, chunk_rows=32)
"""Round sizes. The usual table stays in a CPU's cache. The large one is for launches that each pay
for something more: a sum over parts of the rows, or work on the host."""
_MOST_SUMS = 2**13
"""The most families times state columns in a launch, which pays for all its places whether or not
they are used."""
_CELLS_WORTH_A_THREAD = 16_000_000
"""One-hot cells times families that repay handing work to a thread: about 0.4 ms of counting."""
_CELLS_OF_A_LIGHT_TABLE = 2**20
"""With no more one-hot cells than this, a launch takes about as long as the host needs to prepare
the next, and threads would only compete with the host for the interpreter."""
_CASES_PER_SHARED_STATE = 16
"""Sharing a pass pays while its marginals cost far less than the pass itself, so it needs this many
cases for each joint state."""
_WIDE_STATE_COLUMNS, _WIDE_FAMILY_CELLS = 3000, 128
"""With this many state columns times values of N', every empty cell costs thousands of terms, so
families of more than this many cells are already listed sparsely."""
_COLUMNS_WORTH_SHARING = 512
"""On a narrower table, numbering a shared sparse pass takes longer than a pass."""
_MOST_CASE_KEYS = 2**18
"""Sparse families that share passes get more places in a batch, up to 1 MiB of keys."""
_BEYOND = DROPPED // MOST_DENSE_CELLS
"""A step that leaves any dense table, and does not overflow when multiplied by a quotient."""


def usual_shape(rows: EncodedRows) -> BatchShape:
    """A wide table gets fewer places in a launch, and many replicates get more."""
    fitting = max(16, min(USUAL_SHAPE.families, _MOST_SUMS // padded_size(rows.n_state_columns)))
    if rows.replicates is None or len(rows.replicates) < fitting:
        return USUAL_SHAPE._replace(families=fitting)
    return USUAL_SHAPE._replace(families=3 * fitting, table_rows=max(2048, 128 * fitting))


class CpuCounter(DeviceCounter):
    """Counts with the "in-turn" kernel, on up to `threads` threads."""

    def __init__(self, rows: EncodedRows, shape: BatchShape, threads: int, grid: int = 1) -> None:
        self.rows, self._shape, self._threads, self._grid = rows, shape, threads, grid
        self._cells = rows.padded_rows * rows.n_stored_columns
        self.in_flight = 2 * threads
        self.runs_beside_host = threads > 1 and self._cells <= _CELLS_OF_A_LIGHT_TABLE
        # A pass leaves out the cases in which its child was set, so it cannot serve another child.
        self._shares_sparse_passes = (
            rows.n_state_columns >= _COLUMNS_WORTH_SHARING and rows.intervened is None
        )
        self._compiled_shapes: set[BatchShape] = set()

    def batches(self, families: Sequence[Family], threads: int = 1) -> Iterator[Batch]:
        rows, shape = self.rows, self._shape
        most = min(shape.families, -(-len(families) // threads))  # a batch for each thread
        is_wide = rows.n_state_columns * self._grid >= _WIDE_STATE_COLUMNS
        most_cells = _WIDE_FAMILY_CELLS if is_wide else MOST_DENSE_CELLS
        dense: list[Entry] = []
        large: list[Entry] = []
        # One child's families overlap, and its largest is the likeliest to hold the others.
        for family in sorted(families, key=lambda family: (family[0], -family[1].bit_count())):
            entry = Entry.of(rows.sizes, family)
            fits = entry.cell_rows <= most_cells and entry.table_rows <= shape.table_rows
            (dense if fits else large).append(entry)
        for group in filled(dense, shape.table_rows, most):
            yield Batch.of(rows, shape, group)
        if large:
            sparse = sparse_shape(shape)
            if self._shares_sparse_passes:
                places = min(shape.families, _MOST_CASE_KEYS // rows.padded_rows)
                sparse = sparse._replace(families=max(sparse.families, places))
            yield from sparse_batches(rows, large, [sparse], min(sparse.families, most))

    def keying(self, batch: Batch) -> PassKeys | CaseKeys:
        if not batch.observed:
            return _pass_keys(batch)
        return shared_case_keys(batch) if self._shares_sparse_passes else case_keys(batch)

    def kernel(self, batch: Batch) -> Sequential:
        return Sequential(batch.shape.table_rows, self.rows.n_lanes)

    def prepare(self, batch: Batch, reduction: Reduction) -> Launch:
        arrays, device, kernel = self.rows.arrays, self.rows.device, self.kernel(batch)
        launch = functools.partial(
            _compiled(device.platform), kernel, arrays, self.keying(batch), reduction
        )
        return functools.partial(SCRATCH.lend, kernel.table_types(arrays), device, launch)

    def halve(self) -> bool:
        if self._shape.families == 1:
            return False
        self._shape = self._shape.halved()
        return True

    def _started(
        self, families: Sequence[Family], reduce: Callable[[Batch], Reduction]
    ) -> Iterator[tuple[Batch, Callable[[], jax.Array]]]:
        remaining = len(families)
        threads = max(1, min(self._threads, remaining * self._cells // _CELLS_WORTH_A_THREAD))
        for batch in self.batches(families, threads=threads):
            remaining -= len(batch.keys)
            launch = self.prepare(batch, reduce(batch))
            # This thread runs the last batch, and any new shape, which two would both compile.
            if remaining and self._threads > 1 and batch.shape in self._compiled_shapes:
                yield batch, thread_pool().submit(_finished, launch).result
            else:
                self._compiled_shapes.add(batch.shape)
                yield batch, _finished(launch).block_until_ready


def _finished(launch: Launch) -> jax.Array:
    """JAX runs a CPU's launches one at a time, unless separate threads wait for them."""
    result: jax.Array = launch().block_until_ready()
    return result


def count_and_reduce(
    kernel: Sequential, rows: RowArrays, keying: Any, reduction: Reduction, scratch: list[jax.Array]
) -> tuple[jax.Array, Tables]:
    """The program of one launch. It returns its result, and its tables for the next launch."""
    tables = kernel.count_in(Tables(*scratch), rows, keying)
    return reduction(tables.batch), tables


@functools.cache
def _compiled(platform: str) -> Callable[..., Any]:
    options = CPU_OPTIONS if platform == "cpu" else None
    return jax.jit(count_and_reduce, static_argnums=0, donate_argnums=4, compiler_options=options)


def _passes(batch: Batch) -> list[tuple[list[Entry], list[int]]]:
    """Group consecutive families into passes: each is some entries, and the variables it keys."""
    rows, sizes = batch.rows, batch.rows.sizes
    most_states = min(MOST_DENSE_CELLS, rows.padded_rows // _CASES_PER_SHARED_STATE)
    passes: list[tuple[list[Entry], list[int]]] = []
    entries: list[Entry] = []
    members: list[int] = []
    held = states = 0
    for entry in batch.entries:
        child, mask = entry.family
        wanted = (mask | 1 << child) & rows.varying
        new = bits(wanted & ~held)
        grown = states * math.prod([sizes[j] for j in new])
        if (
            not entries
            or (new and grown > most_states)
            or entry.replicate != entries[0].replicate
            or (rows.intervened is not None and child != entries[0].family[0])
        ):
            entries, members, held, grown, new = [], [], 0, entry.cell_rows, bits(wanted)
            passes.append((entries, members))
        entries.append(entry)
        members += new
        held, states = held | wanted, grown
    return passes


def _pass_keys(batch: Batch) -> PassKeys:
    rows, sizes = batch.rows, batch.rows.sizes
    passes: list[int] = []
    runs: list[int] = []
    starts = iter(batch.starts[:, ::2].ravel().tolist())
    for number, (entries, members) in enumerate(_passes(batch)):
        unused = [0] * (SLOTS - 1 - len(members))
        strides = [1]
        for j in members:
            strides.append(strides[-1] * sizes[j])
        # The last slot leaves out the cases in which the child was set.
        flag, drop = rows.width + entries[0].family[0], DROPPED
        if rows.intervened is None:
            flag = drop = 0
        passes += *members, *unused, flag, *strides[:-1], *unused, drop
        passes += [(1 << RECIPROCAL_BITS) // stride + 1 for stride in strides]
        passes += *unused, strides[-1], entries[0].replicate
        for entry in entries:
            cells, parents = _steps(members, sizes, entry)
            runs += *cells, *unused, next(starts), number
            runs += *parents, *unused, next(starts), number
    runs += [-1] * (SLOTS + 2)  # a run of no pass ends the last loop
    capacity = batch.shape.families + 1
    return PassKeys(
        packed(passes, "i", capacity * (3 * SLOTS + 2)).reshape(capacity, -1),
        packed(runs, "i", capacity * 2 * (SLOTS + 2)).reshape(-1, SLOTS + 2),
        np.array([batch.scored_rows], np.int32),
    )


def _steps(members: list[int], sizes: list[int], entry: Entry) -> tuple[list[int], list[int]]:
    """The steps of the kernel's `_marginal_keys`, for a family's cells and for its parents."""
    child, strides, stride = entry.family[0], {}, 1
    for j in entry.parents:
        strides[j] = stride
        stride *= sizes[j]
    cells, parents = [], []
    cell_carry = parent_carry = 0
    for j in members:
        of_parents = strides.get(j, 0)
        of_cell = 1 if j == child else of_parents * sizes[child]
        cells.append(of_cell - cell_carry)
        parents.append(of_parents - parent_carry)
        cell_carry, parent_carry = of_cell * sizes[j], of_parents * sizes[j]
    cells.append(_BEYOND - cell_carry)
    parents.append(_BEYOND - parent_carry)
    return cells, parents
