"""A CPU's kernel that scores families against a few neighbours.

It one-hot encodes a group's neighbours once. For each of the group's families it segment-sums those
rows by the family's joint state, and sums the score's terms. It takes the families in turn, and
reads only the rows of the table that each one uses.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxbn.core.internal import SLOTS
from jaxbn.kernels._counting import MOST_DENSE_CELLS
from jaxbn.kernels._runtime import CPU_OPTIONS, add_rows, cut, pick, row_at, with_rows
from jaxbn.kernels._scoring._formula import Cells, FamilySizes, Formula
from jaxbn.kernels._scoring._lookup import Lookup
from jaxbn.kernels._scoring._neighbour_groups import TableLayout

WORD = 32
"""One-hot columns are packed into words of this many bits."""
_CHUNK_ROWS = 16
"""How many of a table's rows a CPU scores at a time. A small family has about so many."""
_TABLE_ROWS = 3 * MOST_DENSE_CELLS // 2 + _CHUNK_ROWS
"""Room for the cells, the states of the parents, and two empty rows."""

_MEMBERS_AT_ONCE = 5
"""Most families have no more. The constant variable stands in for any that they lack."""

_barrier: Any = lax.optimization_barrier


class Columns(NamedTuple):
    """The one-hot columns of each group, stored as in `EncodedRows`, and how to read them."""

    variable: Any  # [groups, stored columns]
    state: Any  # [groups, stored columns]
    upper: Any  # [groups, state columns] the stored column that holds the count ...
    lower: Any  # [groups, state columns] ... less this one, or -1 for none
    slot: Any  # [groups, state columns]
    n_states: Any  # [groups, state columns] of the slot's variable


class Families(NamedTuple):
    """The families of one launch, and their groups. Both are padded to the same number."""

    columns: Columns
    child: Any  # [groups]
    replicate: Any  # [groups, SLOTS]
    strengths: Any  # [groups, the formula's components or 1]
    first: Any  # [groups + 1] each group's first family; unused groups are empty
    group: Any  # [families]
    members: Any  # [families, MOST_MEMBERS] the child and then the parents
    strides: Any  # [families, MOST_MEMBERS]
    sizes: FamilySizes  # [families, SLOTS] with each slot's variable added


class _Table(NamedTuple):
    """What it takes to read one family's table."""

    columns: Columns
    child: jax.Array
    layout: TableLayout
    strengths: jax.Array

    @staticmethod
    def of(families: Families, family: jax.Array) -> "_Table":
        group, sizes = row_at(families.group, family), families.sizes
        return _Table(
            Columns(*(row_at(each, group) for each in families.columns)),
            row_at(families.child, group),
            TableLayout(
                row_at(sizes.parent_states, family)[-1].astype(np.int32),
                row_at(sizes.child_states, family)[-1].astype(np.int32),
            ),
            row_at(families.strengths, group),
        )

    def terms(
        self, formula: Formula, stored: jax.Array, start: Any, lookup: Lookup | None = None
    ) -> jax.Array:
        """[components, rows, state columns] what these rows add to the family's scores.

        From a lookup, the components come last.
        """
        columns, (q, r) = self.columns, self.layout
        lower = pick(stored, np.s_[:, jnp.maximum(columns.lower, 0)])
        counts = pick(stored, np.s_[:, columns.upper]) - jnp.where(columns.lower < 0, 0, lower)
        row = start + lax.iota(np.int32, len(stored))[:, None]
        of_parents = row > q * r
        if lookup is not None:
            return lookup.at(counts, of_parents, self.child)
        times = self.layout.multiplicity(row)
        # Fused with the gathers, the arithmetic that follows would not be vectorised.
        counts, times, states = (
            each.astype(np.float64) for each in _barrier((counts, times, q * columns.n_states))
        )
        strengths, r = self.strengths[:, None, None], r.astype(np.float64)
        terms = formula.term(Cells(counts, of_parents, states, r, strengths, None, None))
        return jnp.broadcast_to(times * terms, (len(strengths), *counts.shape))


class NeighbourKernel(NamedTuple):
    """All that the program depends on, beside the shapes of its arrays."""

    formula: Formula
    running_sums: bool
    has_interventions: bool
    adds_nothing: bool  # whether the slots differ in their weights, and not in their variables

    def __call__(
        self, codes: jax.Array, weights: jax.Array, families: Families, lookup: Lookup | None = None
    ) -> jax.Array:
        """[families, SLOTS] scores, from `RowArrays.codes` and [replicates, rows] weights."""
        sums = self._sums(codes, weights, families, lookup)
        sums = sums.swapaxes(1, 2) if lookup is None else sums  # [families, columns, components]
        zeros = jnp.zeros((len(sums), SLOTS, sums.shape[2]), np.float64)
        slots = pick(families.columns.slot, families.group)
        sums, formula = jax.vmap(add_rows)(zeros, slots, sums), self.formula
        scores: jax.Array = formula.combine(sums) if formula.components else sums[..., 0]
        return scores if formula.penalty is None else scores - formula.penalty(families.sizes)

    def _sums(
        self, codes: jax.Array, weights: jax.Array, families: Families, lookup: Lookup | None
    ) -> jax.Array:
        n_stored, n_columns = families.columns.state.shape[1], families.columns.slot.shape[1]
        n_components = families.strengths.shape[1]
        shape = (n_components, n_columns) if lookup is None else (n_columns, n_components)
        row_axis = 1 if lookup is None else 0
        no_terms = jnp.zeros((*shape[:row_axis], _CHUNK_ROWS, *shape[row_axis:]))
        blank = jnp.zeros((_CHUNK_ROWS, n_stored), weights.dtype)

        def clear_chunk(i: jax.Array, counts: jax.Array) -> jax.Array:
            return with_rows(counts, i * _CHUNK_ROWS, blank)

        def score_group(state: tuple[Any, Any]) -> tuple[Any, Any]:
            group, arrays = state
            one_hot = self._one_hot(codes, weights, families, group)

            def score_family(family: jax.Array, arrays: Any) -> Any:
                (counts, sums), table = arrays, _Table.of(families, family)
                counts = add_rows(counts, self._keys(codes, families, family), one_hot)

                def score_chunk(state: tuple[Any, Any, Any]) -> tuple[Any, Any, Any]:
                    start, counts, terms = state
                    # The parents' rows follow all cells, so they are whole when they are reached.
                    cells = cut(counts, start, _CHUNK_ROWS)
                    rows = start + lax.iota(np.int32, _CHUNK_ROWS)
                    counts = add_rows(counts, table.layout.parent_row(rows), cells)
                    cells = cut(counts, start, _CHUNK_ROWS)
                    terms += table.terms(self.formula, cells, start, lookup)
                    return start + _CHUNK_ROWS, counts, terms

                start = np.int32(0), counts, no_terms
                end, counts, terms = lax.while_loop(
                    lambda s: s[0] < table.layout.n_rows, score_chunk, start
                )
                counts = lax.fori_loop(np.int32(0), end // _CHUNK_ROWS, clear_chunk, counts)
                return counts, with_rows(sums, family, terms.sum(axis=row_axis))

            start, stop = cut(families.first, group, 2)
            return group + 1, lax.fori_loop(start, stop, score_family, arrays)

        def is_used(state: tuple[Any, Any]) -> Any:
            return row_at(families.first, state[0]) < families.first[-1]

        counts = jnp.zeros((_TABLE_ROWS, n_stored), weights.dtype)
        sums = jnp.zeros((len(families.group), *shape))
        _, (_, sums) = lax.while_loop(is_used, score_group, (np.int32(0), (counts, sums)))
        found: jax.Array = sums
        return found

    def _one_hot(
        self, codes: jax.Array, weights: jax.Array, families: Families, group: jax.Array
    ) -> jax.Array:
        """[rows, stored columns] the group's one-hot rows, times their weights."""
        replicate = row_at(families.replicate, group)
        weights = pick(weights, replicate if self.adds_nothing else replicate[:1])
        if self.has_interventions:  # the cases in which the child was set do not count
            was_set = row_at(codes, len(codes) // 2 + row_at(families.child, group))
            weights = jnp.where(was_set == 0, weights, 0)
        if self.adds_nothing:
            return weights.T

        def is_hot(variable: jax.Array, state: jax.Array) -> jax.Array:
            found, state = pick(codes, variable), state.astype(codes.dtype)[:, None]
            return found <= state if self.running_sums else found == state

        columns = row_at(families.columns.variable, group), row_at(families.columns.state, group)

        # A CPU transposes slowly. Packing each row's columns into words and unpacking them again
        # takes half as long, because both steps are vectorised.
        def pack(i: jax.Array, words: jax.Array) -> jax.Array:
            found = is_hot(*(row_at(each.reshape(-1, WORD).T, i) for each in columns))
            return words | found.astype(np.uint32) << i.astype(np.uint32)

        empty = jnp.zeros((len(columns[0]) // WORD, codes.shape[1]), np.uint32)
        words = lax.fori_loop(np.int32(0), np.int32(WORD), pack, empty)
        # Two words are unpacked at a time, since LLVM does not vectorise a loop of only 32 turns.
        column = lax.iota(np.uint32, 2 * WORD)

        def by_column(of_words: jax.Array) -> jax.Array:
            pairs = _barrier(of_words.T.reshape(-1, 2))
            return jnp.where(column < WORD, pairs[:, :1], pairs[:, 1:])

        # Tied to the words, the weights are not spread over a whole array before the groups' loop.
        words, weights = _barrier((words, weights))
        one_hot = (by_column(words) >> column % WORD & np.uint32(1)).astype(weights.dtype)
        one_hot *= by_column(jnp.broadcast_to(weights, words.shape))
        weighted: jax.Array = _barrier(one_hot).reshape(-1, len(columns[0]))
        return weighted

    def _keys(self, codes: jax.Array, families: Families, family: jax.Array) -> jax.Array:
        """Each case's cell of a family."""
        members, strides = row_at(families.members, family), row_at(families.strides, family)

        def part(i: Any) -> jax.Array:
            states = row_at(codes, row_at(members, i)).astype(np.uint16)
            return states * row_at(strides, i).astype(np.uint16)

        # Few passes over narrow keys leave the cache to the one-hot rows.
        keys = functools.reduce(lax.add, map(part, range(_MEMBERS_AT_ONCE)))
        n_parents = row_at(families.sizes.n_parents, family)[-1].astype(np.int32)
        summed: jax.Array = lax.fori_loop(
            np.int32(_MEMBERS_AT_ONCE), n_parents + 1, lambda i, keys: keys + part(i), keys
        )
        return summed


program = jax.jit(NeighbourKernel.__call__, static_argnums=0, compiler_options=CPU_OPTIONS)
