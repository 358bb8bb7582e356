"""A GPU's way to score families against a few neighbours: many at once, with little padding.

A family's table has the rows of a `TableLayout`, and a column for each state of each slot. The
tables of a launch lie end to end in one array, which has one of a few lengths. Each case
adds its weight to one entry for each family and slot, and one term is evaluated for each entry.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxbn.core.internal import SLOTS, Ints
from jaxbn.kernels._counting import (
    DROPPED,
    CaseBlock,
    FamilyKeys,
    launch_memory,
    most_families,
    over_blocks,
)
from jaxbn.kernels._rows import EncodedRows, RowArrays
from jaxbn.kernels._runtime import add_rows, fetch, float64, padded_size, pick, put
from jaxbn.kernels._scoring._formula import Cells, FamilySizes, Formula
from jaxbn.kernels._scoring._neighbour_groups import MOST_MEMBERS, Groups, Members, TableLayout

_FEWEST_PLACES, _MOST_PLACES = 256, 4096
"""The range of a launch's places for families. A round asks for a few families of each group."""
_FEWEST_ENTRIES = 2**16
"""A shorter array would save a card no time, and each length costs a compilation."""


class _Table(NamedTuple):
    """What stays on the card for all launches."""

    rows: RowArrays
    sizes: Any  # [width] each variable's number of states
    n_cases: Any  # [replicates]
    n_variables: Any


class Families(NamedTuple):
    """The families of one launch. Those that are only padding have strides of 0."""

    keys: FamilyKeys  # of the first entry of each case's row; its last slot is for interventions
    added: Any  # [families, SLOTS]
    strength: Any  # [families]


class GpuKernel(NamedTuple):
    """All that the program depends on, beside the shapes of its arrays."""

    formula: Formula
    entries: int
    memory: int  # the bytes that a block of cases may take


class GpuLaunches:
    """The `Launches` of a GPU."""

    def __init__(self, rows: EncodedRows, formula: Formula) -> None:
        self.rows, self._formula = rows, formula
        self._memory = launch_memory(rows.device)
        self._most_places = min(_MOST_PLACES, most_families(rows))
        facts = rows.padded_sizes.astype(np.int32), np.array(rows.cases_by_replicate)
        self._table = _Table(rows.arrays, *put((*facts, np.float64(len(rows.sizes))), rows.device))

    def started(
        self, groups: Groups, members: Members, adds_nothing: bool
    ) -> Iterator[tuple[int, Callable[[], Any]]]:
        sizes, n = self.rows.padded_sizes, len(members.group)
        n_columns, child_states = sizes[groups.added].sum(axis=1), sizes[members.variables[:, 0]]
        layout = TableLayout(members.n_cells.astype(np.int64) // child_states, child_states)
        ends = np.append(0, np.cumsum(layout.n_rows * n_columns[members.group]))
        places = min(self._most_places, padded_size(2 * len(groups.child), least=_FEWEST_PLACES))
        # An entry may take a few indices, and a term and its copy for each component.
        most_entries = self._memory // (32 + 16 * max(1, len(self._formula.components)))
        start = 0
        while start < n:
            equal_part = -(-(n - start) // -(-(n - start) // places))
            fitting = int(np.searchsorted(ends, ends[start] + most_entries, "right")) - 1
            stop = max(start + 1, min(start + equal_part, fitting))
            part, firsts = members.take(np.arange(start, stop)), ends[start:stop] - ends[start]
            families = self._families(groups, part, firsts, places, adds_nothing)
            used = int(ends[stop] - ends[start])
            entries = padded_size(used, least=_FEWEST_ENTRIES, steps_per_doubling=2)
            yield (
                stop - start,
                self.start(GpuKernel(self._formula, entries, self._memory), families),
            )
            start = stop

    def start(self, kernel: GpuKernel, families: Families) -> Callable[[], Any]:
        """Start a launch, and give the function that waits for its result."""
        with float64():
            return functools.partial(fetch, score_neighbours(kernel, self._table, families))

    def halve(self) -> bool:
        self._most_places, self._memory = self._most_places // 2, self._memory // 2
        return self._most_places > 0

    def _families(
        self, groups: Groups, members: Members, firsts: Ints, places: int, adds_nothing: bool
    ) -> Families:
        def padded(values: Any, padding: int = 0, dtype: Any = np.int32) -> Any:
            array = np.full((places, *values.shape[1:]), padding, dtype)
            array[: len(values)] = values
            return array

        rows, (child, strength, _, added, replicate) = self.rows, groups
        group, has_interventions = members.group, rows.intervened is not None
        # The cases in which the child was set do not count.
        was_set = child[group] + rows.width * has_interventions
        strides = members.strides * rows.padded_sizes[added[group]].sum(axis=1, keepdims=True)
        keys = FamilyKeys(
            members=padded(np.column_stack([members.variables, was_set]), rows.width - 1),
            strides=padded(
                np.pad(strides, ((0, 0), (0, 1)), constant_values=DROPPED * has_interventions)
            ),
            first_rows=padded(firsts, DROPPED),
            parent_rows=None,
            replicates=padded(replicate[group, : SLOTS if adds_nothing else 1]),
        )
        return Families(
            keys, padded(added[group], rows.width - 1), padded(strength[group], 1, np.float64)
        )


@functools.partial(jax.jit, static_argnums=0)
def score_neighbours(kernel: GpuKernel, table: _Table, families: Families) -> jax.Array:
    """[families, SLOTS] scores."""
    formula, keys, constant = kernel.formula, families.keys, len(table.sizes) - 1
    n_states, parents = pick(table.sizes, families.added), keys.members[:, 1:MOST_MEMBERS]
    layout = TableLayout(
        pick(table.sizes, parents).prod(axis=1, dtype=np.int32),
        pick(table.sizes, keys.members[:, 0]),
    )
    ends = n_states.cumsum(axis=1)  # of each slot's columns
    counts = _counts(kernel, table.rows, families, ends - n_states)
    sums = _sums(formula, counts, families, layout, n_states, ends)
    scores: jax.Array = formula.combine(sums) if formula.components else sums[..., 0]
    if formula.penalty is None:
        return scores
    sizes = (
        layout.parent_states[:, None] * n_states,
        layout.child_states[:, None],
        (parents != constant).sum(axis=1, keepdims=True) + (families.added != constant),
        pick(table.n_cases, keys.replicates),
        table.n_variables,
    )
    return scores - formula.penalty(FamilySizes(*(each.astype(np.float64) for each in sizes)))


def _counts(
    kernel: GpuKernel, rows: RowArrays, families: Families, first_columns: jax.Array
) -> jax.Array:
    """[entries] with the counts of the cells."""

    def add_block(counts: jax.Array, block: CaseBlock) -> jax.Array:
        # With the cases first, the threads that run together seldom add to the same entry.
        columns = pick(block.codes.T, np.s_[:, families.added]) + first_columns
        weights = jnp.moveaxis(block.weights, -1, 0)
        weights = weights if weights.ndim > 1 else weights[:, None, None]
        entries = jnp.where(weights == 0, DROPPED, block.keys.T[..., None] + columns)
        return add_rows(counts, entries, weights)

    # Assume the worst: that XLA fuses nothing, and writes out each addition's index and weight.
    case_bytes = families.added.size * (8 + rows.dtype.itemsize) + 64 * len(families.added)
    empty = jnp.zeros(kernel.entries, rows.dtype)
    return over_blocks(add_block, empty, rows, families.keys, kernel.memory // case_bytes)


def _sums(
    formula: Formula,
    counts: jax.Array,
    families: Families,
    layouts: TableLayout,
    n_states: jax.Array,
    ends: jax.Array,
) -> jax.Array:
    """[families, SLOTS, components] the sums of the terms."""
    entry, firsts = lax.iota(np.int32, len(counts)), families.keys.first_rows
    family = jnp.searchsorted(firsts, entry, "right", method="scan_unrolled") - 1
    layout, own_ends = TableLayout(*(pick(each, family) for each in layouts)), pick(ends, family)
    within, n_columns = entry - pick(firsts, family), pick(ends[:, -1], family)
    row, column = lax.div(within, n_columns), lax.rem(within, n_columns)
    slot = family * SLOTS + (own_ends <= column[:, None]).sum(axis=1, dtype=np.int32)

    is_added = (row < layout.n_cells) & (counts != 0)
    above = entry + (layout.parent_row(row) - row) * n_columns
    counts = add_rows(counts, jnp.where(is_added, above, DROPPED), counts)

    components = np.array(formula.components)[:, None]
    strengths = (
        jnp.asarray(components) if len(components) else pick(families.strength, family)[None]
    )
    cells = Cells(
        counts=counts.astype(np.float64),
        of_parents=row > layout.n_cells,
        parent_states=(layout.parent_states * pick(n_states.ravel(), slot)).astype(np.float64),
        child_states=layout.child_states.astype(np.float64),
        strength=strengths,
        prior_probability=None,
        seen_parent_states=None,
    )
    times = layout.multiplicity(row)
    terms = jnp.broadcast_to(times * formula.term(cells), (len(strengths), len(counts)))
    sums = jnp.zeros((n_states.size, len(strengths)), np.float64)
    sums = add_rows(sums, jnp.where(times == 0, DROPPED, slot), terms.T)
    return sums.reshape(*n_states.shape, -1)
