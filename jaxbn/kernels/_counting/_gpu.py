"""The GPU's counter: few, large launches that are laid out with whole arrays.

A GPU scores a family in less time than Python takes to look at one, so nothing here loops over
dense families beyond reading them. Each is keyed by itself, since finding passes to share would
cost more than it saves. A family is dense, and so is keyed on the device, unless it has more cells
than there are rows to fill them.
"""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np

from jaxbn.core.internal import Bools, Family, Ints, Kernel
from jaxbn.kernels._counting._batch import (
    DROPPED,
    MOST_DENSE_CELLS,
    Batch,
    BatchShape,
    Entry,
    FamilyFacts,
    Runs,
)
from jaxbn.kernels._counting._counter import DeviceCounter, Launch, Reduction
from jaxbn.kernels._counting._side_by_side import DIGIT_BITS, Batched, FamilyKeys
from jaxbn.kernels._counting._sparse import CaseKeys, case_keys, sparse_batches, sparse_shape
from jaxbn.kernels._rows import EncodedRows, RowArrays
from jaxbn.kernels._runtime import float64, padded_size

_SHAPES = tuple(
    BatchShape(rows // 16, rows, min(rows, 2**14)) for rows in (4**k for k in range(4, 9))
)
"""From a step of hill climbing to bulk work. A launch scores all its rows, whether in use or not,
but each shape costs a compilation."""
_FEWEST_PLACES_CUT = 64
"""Fewer places for families would save less time than their compilation takes."""
_FLOATS_PER_VALUE = 2
"""An allowance for a cell's count and for each of its terms, with what XLA may keep beside them."""
_MOST_CASES_KEYED = 2**27
"""Past this many families times cases a launch is long anyway, and sparse keys are bulky."""


class GpuCounter(DeviceCounter):
    """Counts with the "vmapped" or the "product" kernel.

    Args:
        rows: The table. With fractional weights, the kernel is always "vmapped".
        kernel: Which kernel.
        memory: The bytes that a launch's tables may take, and again its blocks of cases.
        grid: For how many equivalent sample sizes at once the counts will be scored.
    """

    runs_beside_host = True

    def __init__(self, rows: EncodedRows, kernel: Kernel, memory: int, grid: int = 1) -> None:
        self.rows, self._digits = rows, weight_digits(rows) if kernel == "product" else 0
        self.shapes, self._memory, self._grid = _SHAPES, memory, grid
        while not self._fits(self.shapes[-1], memory) and self.halve():
            self._memory = memory  # only the tables are too large
        most = most_families(rows)
        self.shapes = tuple(s._replace(families=min(s.families, most)) for s in self.shapes)

    def _fits(self, shape: BatchShape, memory: int) -> bool:
        scored = _FLOATS_PER_VALUE * shape.chunk_rows * (1 + self._grid)
        per_column = 2 * shape.table_rows + scored + 2 * shape.families * self._grid
        return 8 * per_column * self.rows.n_state_columns <= memory

    def _in_one_chunk(self, shape: BatchShape) -> BatchShape:
        """Each chunk takes several launches, so a table is scored whole where memory allows it."""
        whole = shape._replace(chunk_rows=shape.table_rows)
        return whole if self._fits(whole, self._memory) else shape

    def batches(self, families: Sequence[Family]) -> Iterator[Batch]:
        rows, shapes = self.rows, [*map(self._in_one_chunk, self.shapes)]
        keys = np.array([key for key, _ in families], np.int64)
        n_bytes = -(-rows.width // 8)
        masks = np.frombuffer(b"".join([m.to_bytes(n_bytes, "little") for _, m in families]), "u1")
        is_parent = np.unpackbits(masks.reshape(-1, n_bytes), 1, rows.width, "little").view(bool)
        owner, parent = np.divmod(np.flatnonzero(is_parent), rows.width)
        doublings = np.bincount(owner, np.log2(rows.padded_sizes)[parent], len(keys))
        states = np.rint(np.exp2(doublings.clip(max=20))).astype(np.int64)
        cells = states * rows.padded_sizes[keys % len(rows.sizes)]
        needed = cells + states + 2
        most_cells = max(MOST_DENSE_CELLS, rows.padded_rows)
        fits = (cells <= most_cells) & (needed <= shapes[-1].table_rows)

        dense, start, launched = np.flatnonzero(fits), 0, 0
        ends = np.concatenate([[0], needed[dense].cumsum()])
        while start < len(dense):
            shape, stop = _next_batch(shapes, ends, start, launched)
            picked, start, launched = dense[start:stop], stop, launched + shape.table_rows
            chosen = [families[i] for i in picked.tolist()]
            yield _dense_batch(rows, shape, chosen, keys[picked], is_parent[picked], states[picked])

        large = [Entry.of(rows.sizes, families[i]) for i in np.flatnonzero(~fits).tolist()]
        sparse = [self._in_one_chunk(sparse_shape(each)) for each in self.shapes]
        yield from sparse_batches(rows, large, sparse, sparse[-1].families)

    def keying(self, batch: Batch) -> FamilyKeys | CaseKeys:
        if batch.observed:
            return case_keys(batch)
        rows, places, facts = self.rows, batch.shape.families, batch.family_facts()
        listed = batch.members()
        (n, slots), sizes = listed.shape, rows.padded_sizes[listed]
        members, strides = np.zeros((2, places, slots + 1), np.int32)
        members[:n, :slots], strides[:n, :slots] = listed, sizes.cumprod(axis=1) // sizes
        if rows.intervened is not None:  # the last slot drops the cases where the child was set
            members[:n, slots], strides[:n, slots] = rows.width + facts.child, DROPPED
        first_rows, replicates = np.full(places, DROPPED, np.int32), np.zeros(places, np.int32)
        first_rows[:n], replicates[:n] = Runs(*batch.starts.T).cells, facts.replicate
        parent_rows = batch.parent_rows()
        return FamilyKeys(members, strides, first_rows, parent_rows, replicates)

    def kernel(self, batch: Batch) -> Batched:
        return self.kernel_for(batch.shape.table_rows)

    def kernel_for(self, table_rows: int) -> Batched:
        """The kernel for a table of this size."""
        return Batched(table_rows, self._memory, self._digits)

    def prepare(self, batch: Batch, reduction: Reduction) -> Launch:
        arguments = self.kernel(batch), self.rows.arrays, self.keying(batch), reduction

        def launch() -> Any:
            with float64():
                return count_and_reduce(*arguments)

        return launch

    def halve(self) -> bool:
        if self.shapes[-1].families == 1:
            return False
        half = self.shapes[-1].halved()
        smaller = (each for each in self.shapes if each.table_rows < half.table_rows)
        self.shapes = (*(each for each in smaller if each.families <= half.families), half)
        self._memory //= 2
        return True


@functools.partial(jax.jit, static_argnums=0)
def count_and_reduce(kernel: Batched, rows: RowArrays, keying: Any, reduction: Reduction) -> Any:
    """The program of one launch."""
    return reduction(kernel(rows, keying))


def most_families(rows: EncodedRows) -> int:
    """How many families a launch may count on a table of this length."""
    return padded_size(_MOST_CASES_KEYED // (2 * rows.padded_rows), least=16)


def _next_batch(
    shapes: Sequence[BatchShape], ends: Ints, start: int, launched: int
) -> tuple[BatchShape, int]:
    """The shape for the families from `start` on, and where its batch stops.

    Among the shapes that take more of them than any smaller one, it is the largest that leaves
    the request's launches half full, or else the smallest. So a remainder takes one launch, and not
    one of each size. `ends` has the table rows that come before each family, and `launched` those
    of the earlier batches' shapes.
    """
    taken: list[tuple[BatchShape, int]] = []
    for shape in shapes:
        within = int(np.searchsorted(ends, ends[start] + shape.table_rows, "right")) - 1
        stop = min(within, start + shape.families)
        if stop > (taken[-1][1] if taken else start):
            taken.append((shape, stop))
    half_full = [
        (shape, stop)
        for shape, stop in taken
        if 2 * ends[stop] >= launched + shape.table_rows or 2 * (stop - start) > shape.families
    ]
    shape, stop = half_full[-1] if half_full else taken[0]
    # Large families need few places, and an empty place still passes over the cases.
    while shape.families // 4 >= max(stop - start, _FEWEST_PLACES_CUT):
        shape = shape._replace(families=shape.families // 4)
    return shape, stop


def weight_digits(rows: EncodedRows) -> int:
    """How many int8 digits hold any row's weight, or 0 where the counts are not integers."""
    if not np.issubdtype(rows.dtype, np.integer):
        return 0
    others = 0 if rows.replicates is not None else max(0, rows.codes.shape[1] - 1)
    return -(-int(max(1, rows.n_cases - others)).bit_length() // DIGIT_BITS)


def _dense_batch(
    rows: EncodedRows,
    shape: BatchShape,
    families: list[Family],
    keys: Ints,
    is_parent: Bools,
    parent_states: Ints,
) -> Batch:
    replicate, child = np.divmod(keys, len(rows.sizes))
    child_states, ones = rows.padded_sizes[child], np.ones(len(keys), np.int64)
    n_parents, cases = is_parent.sum(axis=1), np.array(rows.cases_by_replicate)[replicate]
    facts = FamilyFacts(
        parent_states, child_states, n_parents, child, cases, len(rows.sizes) * ones, replicate
    )
    padding = (0, shape.families - len(keys)), (0, 0)
    padded_facts = np.pad(np.column_stack(facts), padding, constant_values=1)
    lengths = np.column_stack(Runs(parent_states * child_states, ones, parent_states, ones))
    return Batch(rows, shape, families, padded_facts, np.pad(is_parent, padding), lengths)
