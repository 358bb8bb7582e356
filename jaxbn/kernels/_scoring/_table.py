"""The reduction that scores a batch: every family, with each other variable added as a parent.

A score is a sum of one term for each count (see `Formula`). A row of the count table holds a
family's cell split by the states of every other variable, so summing a row's terms by variable
scores all the family's extensions at once. The table is read a chunk of rows at a time, and the
terms are vmapped over a grid of equivalent sample sizes.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxbn.core.internal import Floats, Ints
from jaxbn.kernels._counting import Batch, FamilyFacts, Reduction, Runs
from jaxbn.kernels._rows import StateColumns
from jaxbn.kernels._runtime import Device, add_rows, cut, padded_size, pick, put, row_at
from jaxbn.kernels._scoring._formula import Cells, FamilySizes, Formula
from jaxbn.kernels._scoring._lookup import Lookup
from jaxbn.kernels._scoring._priors import Probabilities, state_counts

_MOST_TERMS_AT_A_TIME = 2**16
"""A CPU scores fewer rows of a wide table at a time, so that their terms stay in its cache. With
5,600 state columns and five components, two rows at a time took 0.6 of the time of 32."""


class _RunFacts(NamedTuple):
    """What all the rows of a run have in common, as the columns of one array."""

    multiplicity: Any  # how many times each row's term is added; negative to subtract it
    is_parent_row: Any
    parent_states: Any
    child_states: Any
    strengths: Any  # one column for each point of the grid

    @staticmethod
    def of(packed: Any) -> "_RunFacts":
        """Views of the columns, on the host or in a kernel."""
        return _RunFacts._make([*(packed[..., i : i + 1] for i in range(4)), packed[..., 4:]])


class _Operands(NamedTuple):
    columns: StateColumns
    runs: Any  # [table rows + 1] each row's run; those left over are in the last
    run_facts: Any  # [4 x families + 1, _RunFacts]
    family_facts: Any  # as `Batch.facts`
    is_parent: Any  # as `Batch.is_parent`
    prior_probabilities: Probabilities | None
    lookup: Lookup | None
    zeros: tuple[jax.Array, ...]  # to sum into: a CPU copies them faster than it makes them


class _Chunk(NamedTuple):
    counts: jax.Array  # [rows, state columns], as floats unless their terms are looked up
    facts: _RunFacts  # of each row's run
    family: jax.Array  # [rows]
    start: jax.Array


def scoring(
    batch: Batch,
    formula: Formula,
    strengths: Floats,
    prior_probabilities: Probabilities | None = None,
    lookup: Lookup | None = None,
    kept: Ints | None = None,
) -> Reduction:
    """The reduction to [families, width, grid] scores, laid out as `Scorer.extensions` describes.

    `strengths` is [variables, grid]: each child's equivalent sample sizes, or has such a block for
    each replicate. With `kept`, the table will hold only those of its rows, one after another.
    """
    rows, places, n, grid = batch.rows, batch.shape.families, len(batch.keys), strengths.shape[1]
    run_facts, families = _constant_run_facts(places, grid).copy(), batch.family_facts()
    used = _RunFacts.of(run_facts[: 4 * n].reshape(n, 4, -1).swapaxes(0, 1))  # [run, family, fact]
    lengths, times = Runs(*batch.lengths.T), Runs(*used.multiplicity[..., 0])
    times.empty_cell[:], times.empty_parent[:] = -lengths.cells, lengths.parents
    used.parent_states[..., 0] = families.parent_states
    used.child_states[..., 0] = families.child_states
    used.strengths[:] = strengths[[key % len(strengths) for key, _ in batch.keys]]
    runs = np.full(batch.shape.table_rows + 1, 4 * places, np.int32)
    of_rows = np.arange(4 * n, dtype=np.int32).repeat(batch.lengths.ravel())
    of_rows = of_rows if kept is None else of_rows[kept]
    runs[: len(of_rows)] = of_rows
    zeros = _ready_zeros(places, grid, rows.n_state_columns, rows.width, rows.device)
    columns, priors = rows.device_columns, prior_probabilities
    operands = _Operands(
        columns, runs, run_facts, batch.facts, batch.is_parent, priors, lookup, zeros
    )
    chunk_rows = batch.shape.chunk_rows
    if lookup is not None:  # the terms are then data, so formulas can share a program
        formula = formula._replace(term=_looked_up, components=(1.0,) * len(formula.components))
    if rows.uses_cpu_kernel:
        fitting = _MOST_TERMS_AT_A_TIME // (grid * rows.n_state_columns)
        chunk_rows = min(chunk_rows, padded_size(fitting, least=2))
    return Reduction(_TableScorer(formula, chunk_rows, grid, rows.uses_cpu_kernel), operands)


def _looked_up(cells: Cells) -> jax.Array:
    raise AssertionError("this term is in a `Lookup`")


@functools.lru_cache(maxsize=16)
def _constant_run_facts(places: int, grid: int) -> Floats:
    """What is the same in every batch. The last run counts for nothing."""
    packed = np.ones((4 * places + 1, 4 + grid))
    facts = _RunFacts.of(packed)
    facts.multiplicity[:, 0] = [*Runs(1, 1, -1, 1) * places, 0]
    facts.is_parent_row[:, 0] = [*Runs(0, 0, 1, 1) * places, 0]
    return packed


@functools.lru_cache(maxsize=6)
def _ready_zeros(places: int, grid: int, n_columns: int, width: int, device: Device) -> Any:
    if device.platform != "cpu":
        return ()
    return put((np.zeros((places, grid, n_columns)), np.zeros((width, places, grid))), device)


class _TableScorer(NamedTuple):
    """All that the scoring program depends on, beside the shapes of its arrays."""

    formula: Formula
    chunk_rows: int
    grid: int
    stops_early: bool  # a GPU scores the unused rows too, so that its loop has a fixed length

    def __call__(self, table: jax.Array, operands: _Operands) -> jax.Array:
        formula, columns, priors = self.formula, operands.columns, operands.prior_probabilities
        sum_by_family = functools.partial(_sum_by_family, table, operands, self)

        seen = None
        if formula.needs_seen_states:
            found = sum_by_family(lambda c: ((c.counts > 0) * c.facts.is_parent_row)[:, None], 1)
            seen = jnp.maximum(found[..., 0].at[:, columns.variable].get(mode="clip"), 1)

        facts = FamilyFacts(*lax.split(operands.family_facts, [1] * len(FamilyFacts._fields), 1))
        children = facts.child.astype(np.int32)

        def terms(chunk: _Chunk) -> Any:
            facts = chunk.facts
            if operands.lookup is not None:
                child = children.at[chunk.family].get(mode="clip")
                return operands.lookup.at(chunk.counts, facts.is_parent_row > 0, child)
            cells = Cells(
                chunk.counts,
                facts.is_parent_row > 0,
                facts.parent_states * columns.n_states,
                facts.child_states,
                facts.strengths,
                None,
                None if seen is None else seen.at[chunk.family].get(mode="clip"),
            )
            if priors is not None:
                cells = cells._replace(prior_probability=priors.of(cells, chunk.start))

            def at_strength(strength: jax.Array) -> Any:
                return facts.multiplicity * formula.term(cells._replace(strength=strength))

            if self.grid == 1:  # tracing under vmap would only slow the first call
                return at_strength(facts.strengths)[:, None]
            return jax.vmap(at_strength, 1, 1)(facts.strengths[..., None])

        scores, width = sum_by_family(terms, self.grid), len(columns.variable_sizes)
        if formula.components:
            scores = formula.combine(scores)[..., None]
        if formula.penalty is not None:
            sizes = FamilySizes(
                facts.parent_states * columns.variable_sizes,
                facts.child_states,
                facts.n_parents + (np.arange(width) < width - 1),
                facts.n_cases,
                facts.n_variables,
            )
            scores -= jnp.asarray(formula.penalty(sizes))[..., None]
        # Adding the constant variable, which is the last, leaves the family as it is.
        is_child = facts.child == lax.iota(np.float64, width)
        added = jnp.where(operands.is_parent[..., None], -np.inf, scores)
        return jnp.where(is_child[..., None], scores[:, -1:], added)


def _sum_by_family(
    table: jax.Array,
    operands: _Operands,
    scorer: _TableScorer,
    terms: Callable[[_Chunk], jax.Array],
    grid: int,
) -> jax.Array:
    """Sum [rows, grid, state columns] terms into [families, width, grid], chunk by chunk.

    Terms that are looked up come as [rows, state columns, grid], so that each is one copy.
    """
    columns, (families, width) = operands.columns, operands.is_parent.shape
    chunk_rows, is_looked_up = scorer.chunk_rows, operands.lookup is not None

    def add_chunk(state: tuple[Any, jax.Array]) -> tuple[Any, jax.Array]:
        start, sums = state
        stored, runs = cut(table, start, chunk_rows), cut(operands.runs, start, chunk_rows)
        facts = _RunFacts.of(pick(operands.run_facts, runs))
        counts = state_counts(stored, columns)
        if not is_looked_up:
            # Fused with the gathers, the arithmetic that follows would not be vectorised.
            counts = lax.optimization_barrier(counts).astype(np.float64)  # type: ignore[no-untyped-call]
        chunk = _Chunk(counts, facts, runs >> 2, start)
        return start + chunk_rows, add_rows(sums, chunk.family, terms(chunk))

    def zeros(*shape: int) -> Any:
        ready = [each for each in operands.zeros if each.shape == shape]
        return ready[0] if ready else jnp.zeros(shape, np.float64)

    def is_left(state: tuple[Any, jax.Array]) -> Any:
        if scorer.stops_early:
            return row_at(operands.runs, state[0]) < 4 * families
        return state[0] < len(table)

    n_columns = len(columns.variable)
    empty = zeros(families, n_columns, grid) if is_looked_up else zeros(families, grid, n_columns)
    _, sums = lax.while_loop(is_left, add_chunk, (np.int32(0), empty))
    by_column = sums.swapaxes(0, 1) if is_looked_up else sums.transpose(2, 0, 1)
    return add_rows(zeros(width, families, grid), columns.variable, by_column).swapaxes(0, 1)
