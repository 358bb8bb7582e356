"""Counts as segment sums of one-hot rows.

Keying each case by the joint state of a set of variables and summing the one-hot rows gives, in one
pass, the counts of that set together with every other variable. Each family within the set is then
a second, much shorter segment sum over those counts.
"""

import functools
import math
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxbn.kernels._rows import RowArrays
from jaxbn.kernels._side_by_side import FamilyKeys, by_product, by_segment_sums

Kernel = Literal["in-turn", "vmapped", "product"]

DROPPED = 2**30
"""Added to a key, this puts it beyond any table, where a segment sum ignores it."""

MAGIC_SHIFT = 20
"""For i and d up to 1024, i // d is i * (2**20 // d + 1) >> 20, which vectorises."""

_BLOCK_ROWS = 64


class Passes(NamedTuple):
    """How the device keys the cases, and the marginals, of a dense batch."""

    # [passes + 1, 4, slots] members, their strides, the magic of each stride; then the pass's
    # number of joint states, and its replicate. Unused ones are 0.
    passes: Any
    runs: Any  # [runs, slots + 2] each slot's step (see `_marginal_keys`), first row, and pass
    used_rows: Any  # [1] of the table


class CaseKeys(NamedTuple):
    """Keys that the host has worked out, for a sparse batch."""

    cases: Any  # [families, rows] each case's row of the table, for each pass
    parent_rows: Any  # [table rows] for a row of cells, the row of its parents' state
    n_families: Any  # how many passes there are: one for each family, unless they share
    replicates: Any  # [families]
    used_rows: Any  # [1] of the table
    # Where families share passes, which only "in-turn" allows:
    marginals: Any = None  # [2, any length] a row that a pass counts in, and a cell that it adds to
    n_marginals: Any = None


Keying = Passes | CaseKeys | FamilyKeys


class Counting(NamedTuple):
    """How to count.

    "in-turn" runs passes one after another. A CPU does that many times faster than the two kernels
    of `_side_by_side`, which suit a GPU, and which alone use `room` and `digits`.
    """

    table_rows: int
    pass_rows: int
    n_lanes: int
    kernel: Kernel
    room: int = 0
    digits: int = 0


class Scratch(NamedTuple):
    """The tables that "in-turn" counts in, whatever they hold: it clears the rows that it uses.

    A launch that is lent them allocates nothing large, and so pays for no fresh pages of memory.
    """

    table: jax.Array  # [table rows, stored columns]
    counts: jax.Array  # [pass rows x lanes, stored columns]

    @staticmethod
    def layout(rows: RowArrays, how: Counting) -> tuple[tuple[tuple[int, int], Any], ...]:
        """Each table's shape and type."""
        stored, narrow = rows.one_hot.shape[1], rows.one_hot.dtype
        return (
            ((how.table_rows, stored), narrow if how.n_lanes == 1 else np.dtype(np.int32)),
            ((how.pass_rows * how.n_lanes, stored), narrow),
        )


def add_rows(table: jax.Array, keys: jax.Array, rows: jax.Array) -> jax.Array:
    """A segment sum onto an existing table. Keys beyond the table are dropped."""
    return table.at[keys].add(rows, mode="drop", wrap_negative_indices=False)


def pick(array: jax.Array, index: Any) -> Any:
    """Indexing without the bounds handling, which costs time to compile and to run."""
    return array.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def row_at(array: jax.Array, i: Any) -> jax.Array:
    row: jax.Array = lax.dynamic_index_in_dim(
        array, i, keepdims=False, allow_negative_indices=False
    )
    return row


def cut(array: jax.Array, start: jax.Array, length: int) -> jax.Array:
    return lax.dynamic_slice_in_dim(array, start, length, allow_negative_indices=False)


def count(rows: RowArrays, keying: Keying, how: Counting) -> jax.Array:
    """[table rows, stored columns] the counts of a batch."""
    blank = Scratch(*(jnp.zeros(*each) for each in Scratch.layout(rows, how)))
    if how.kernel == "in-turn":
        return count_in_turn(blank, rows, keying, how).table
    assert not isinstance(keying, Passes)
    if how.kernel == "product":
        table = by_product(blank.table, rows, keying, how.room, how.digits)
    else:
        table = by_segment_sums(blank.table, rows, keying, how.room)
    return add_rows(table, keying.parent_rows, table)


def count_in_turn(scratch: Scratch, rows: RowArrays, keying: Any, how: Counting) -> Scratch:
    """Leave a batch's counts in the first rows of `scratch.table`."""
    table = _cleared(scratch.table, keying.used_rows[0])
    if isinstance(keying, CaseKeys):
        return scratch._replace(table=_count_sparse(table, rows, keying))

    def add_pass(state: tuple[Any, Any, Scratch]) -> tuple[Any, Any, Scratch]:
        i, first_run, (table, in_lanes) = state
        this = row_at(keying.passes, i)
        in_lanes = _count_pass(in_lanes, rows, this, how.n_lanes)
        counts = in_lanes
        if how.n_lanes > 1:
            joint_state = lax.iota(np.int32, len(counts)) // how.n_lanes
            counts = jax.ops.segment_sum(counts.astype(np.int32), joint_state, how.pass_rows)

        def add_marginal(state: tuple[Any, jax.Array]) -> tuple[Any, jax.Array]:
            run, table = state
            keys = _marginal_keys(this, row_at(keying.runs, run), how.pass_rows)
            return run + 1, add_rows(table, keys, counts)

        def is_ours(state: tuple[Any, jax.Array]) -> jax.Array:
            return lax.eq(row_at(keying.runs, state[0])[-1], i)

        next_run, table = lax.while_loop(is_ours, add_marginal, (first_run, table))
        return i + 1, next_run, Scratch(table, in_lanes)

    def is_used(state: tuple[Any, Any, Scratch]) -> jax.Array:
        return row_at(keying.passes, state[0])[3, 0] > 0

    start = np.int32(0), np.int32(0), scratch._replace(table=table)
    return lax.while_loop(is_used, add_pass, start)[2]


def _cleared(table: jax.Array, n_rows: jax.Array) -> jax.Array:
    """With zeros in at least the first `n_rows` rows."""
    block = lax.full((min(_BLOCK_ROWS, len(table)), table.shape[1]), 0, table.dtype)

    def clear(state: tuple[Any, jax.Array]) -> tuple[Any, jax.Array]:
        start, table = state
        return start + len(block), lax.dynamic_update_slice_in_dim(
            table, block, start, 0, allow_negative_indices=False
        )

    return lax.while_loop(lambda state: state[0] < n_rows, clear, (np.int32(0), table))[1]


def _count_pass(counts: jax.Array, rows: RowArrays, this: jax.Array, n_lanes: int) -> jax.Array:
    """One-hot rows summed by the joint state of a pass's members, and within that by lane."""
    digits = pick(rows.codes, this[0]).astype(np.int32)
    keys = _sum_of_rows(digits * this[1][:, None])
    if n_lanes > 1:
        keys = jnp.minimum(keys, len(counts)) * n_lanes + rows.lane
    return add_rows(_cleared(counts, this[3, 0] * n_lanes), keys, _weighted(rows, this[3, 1]))


def _weighted(rows: RowArrays, replicate: jax.Array) -> jax.Array:
    if rows.weights is None:
        return rows.one_hot
    return rows.one_hot * row_at(rows.weights, replicate)[:, None]


def _sum_of_rows(rows: jax.Array) -> jax.Array:
    """Written out, this is vectorised on a CPU. As a reduction it takes 30 times as long."""
    return functools.reduce(lax.add, lax.split(rows, [1] * len(rows)))[0]


def _marginal_keys(this: jax.Array, run: jax.Array, pass_rows: int) -> jax.Array:
    """For each joint state of a pass, its row in one run of the table.

    A member's digit is state // its stride - its size x (state // the next stride), so a key is a
    sum of one step for each of these quotients. The last quotient is above 0 only beyond the
    pass's states, and its step drops those rows.
    """
    quotients = lax.iota(np.int32, pass_rows) * this[2, :, None] >> MAGIC_SHIFT
    # Multiplied slot by slot, this is vectorised. As one product it takes ten times as long.
    *steps, first_row, _ = lax.split(run[:, None], [1] * len(run))
    products = map(jnp.multiply, lax.split(quotients, [1] * len(steps)), steps)
    return functools.reduce(lax.add, products, first_row)[0]


def _count_sparse(table: jax.Array, rows: RowArrays, keys: CaseKeys) -> jax.Array:
    rows = rows._replace(one_hot=rows.one_hot.astype(table.dtype))

    def add_family(i: jax.Array, table: jax.Array) -> jax.Array:
        return add_rows(table, row_at(keys.cases, i), _weighted(rows, row_at(keys.replicates, i)))

    def add_marginals(i: jax.Array, table: jax.Array) -> jax.Array:
        sources, targets = (cut(each, i * length, length) for each in keys.marginals)
        return add_rows(table, targets, pick(table, sources))

    def add_to_parents(i: jax.Array, table: jax.Array) -> jax.Array:
        targets, cells = (cut(each, i * length, length) for each in (keys.parent_rows, table))
        return add_rows(table, targets, cells)

    length = math.gcd(_BLOCK_ROWS, len(table))
    table = lax.fori_loop(np.int32(0), keys.n_families, add_family, table)
    if keys.marginals is not None:
        table = lax.fori_loop(np.int32(0), -(-keys.n_marginals // length), add_marginals, table)
    n_blocks = -(-keys.used_rows[0] // length)
    summed: jax.Array = lax.fori_loop(np.int32(0), n_blocks, add_to_parents, table)
    return summed
