"""The kernel: count a batch of families, then score every extension of each."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxbn.kernels._batch import BatchArrays
from jaxbn.kernels._counting import (
    Counting,
    Scratch,
    add_rows,
    count,
    count_in_turn,
    cut,
    pick,
    row_at,
)
from jaxbn.kernels._rows import RowArrays


class Cells(NamedTuple):
    """A block of counts and what is known about each. Every field broadcasts against `counts`.

    Attributes:
        counts: N_ijk, or N_ij where `of_parents` is true.
        of_parents: Whether the count is of a state of the parents alone.
        parent_states: The family's q, the number of joint states of its parents.
        child_states: The family's r.
        strength: The child's equivalent sample size, for a score that has one.
        share: The cell's exponent for a strength of 1, for a score that supplies them.
        seen_parent_states: How many of the q states occur, for a score that asks.
    """

    counts: jax.Array
    of_parents: jax.Array
    parent_states: jax.Array
    child_states: jax.Array
    strength: jax.Array
    share: jax.Array | None
    seen_parent_states: jax.Array | None


class FamilySizes(NamedTuple):
    """The sizes of a block of families, as float64 JAX arrays that broadcast together.

    Attributes:
        parent_states: q, the number of joint states of the parents.
        child_states: r.
        n_parents: The number of parents.
        n_cases: The number of cases in the table.
        n_variables: The number of variables in the table.
    """

    parent_states: jax.Array
    child_states: jax.Array
    n_parents: jax.Array
    n_cases: jax.Array
    n_variables: jax.Array


class Formula(NamedTuple):
    """A family's score is Σ term(N_ijk) - Σ term(N_ij) - penalty, with each term(0) taken off."""

    term: Callable[[Cells], jax.Array]
    penalty: Callable[[FamilySizes], jax.Array] | None = None
    needs_seen_states: bool = False


class Settings(NamedTuple):
    """All that a compilation depends on, beside the arrays' shapes."""

    formula: Formula
    counting: Counting
    chunk_rows: int


class _Chunk(NamedTuple):
    counts: jax.Array  # [rows, state columns]
    facts: jax.Array  # these rows' `BatchArrays.run_facts`
    family: jax.Array  # [rows]
    start: jax.Array


def score_batch(
    rows: RowArrays, batch: BatchArrays, shares: jax.Array | None, settings: Settings
) -> jax.Array:
    """[families, width, grid] scores, laid out as `Scorer.extensions` describes."""
    return score_table(count(rows, batch.keying, settings.counting), rows, batch, shares, settings)


def score_batch_in_turn(
    scratch: Scratch,
    rows: RowArrays,
    batch: BatchArrays,
    shares: jax.Array | None,
    settings: Settings,
) -> tuple[jax.Array, Scratch]:
    """`score_batch` for a CPU, in tables that are handed back for the next launch."""
    scratch = count_in_turn(scratch, rows, batch.keying, settings.counting)
    return score_table(scratch.table, rows, batch, shares, settings), scratch


def score_table(
    table: jax.Array,
    rows: RowArrays,
    batch: BatchArrays,
    shares: jax.Array | None,
    settings: Settings,
) -> jax.Array:
    """The scores of a batch whose [table rows, stored columns] counts are known."""
    arrays: Any = batch  # the tracers that stand for its NumPy arrays
    formula = settings.formula
    sum_by_family = functools.partial(_sum_by_family, table, rows, arrays, settings.chunk_rows)
    column_size, variable_size = rows.column_size, rows.size

    seen = None
    if formula.needs_seen_states:
        occurring = sum_by_family(lambda c: ((c.counts > 0) * c.facts[:, 2:3])[:, None], grid=1)
        seen = jnp.maximum(occurring[..., 0].at[:, rows.variable].get(mode="clip"), 1)

    def terms(chunk: _Chunk) -> jax.Array:
        multiplicity, _, of_parents, q, r = lax.split(chunk.facts[:, :5], [1] * 5, axis=1)
        share = None if shares is None else cut(shares, chunk.start, settings.chunk_rows)
        seen_here = None if seen is None else seen.at[chunk.family].get(mode="clip")

        def at_strength(strength: jax.Array) -> jax.Array:
            cells = Cells(
                chunk.counts, of_parents > 0, q * column_size, r, strength, share, seen_here
            )
            return multiplicity * formula.term(cells)

        strengths = chunk.facts[:, 5:]
        if strengths.shape[1] == 1:  # tracing under vmap would only slow the first call
            return at_strength(strengths)[:, None]
        return jax.vmap(at_strength, 1, 1)(strengths[..., None])

    scores = sum_by_family(terms, grid=arrays.run_facts.shape[1] - 5)
    q, r, n_parents, child, n_cases, n_variables = lax.split(arrays.family_facts, [1] * 6, axis=1)
    width = len(variable_size)
    if formula.penalty is not None:
        n_parents += np.arange(width) < width - 1
        sizes = FamilySizes(q * variable_size, r, n_parents, n_cases, n_variables)
        scores -= jnp.asarray(formula.penalty(sizes))[..., None]
    is_child = child == lax.iota(np.float64, width)
    added = jnp.where(arrays.closed[..., None], -np.inf, scores)
    return jnp.where(is_child[..., None], scores[:, -1:], added)


def _sum_by_family(
    table: jax.Array,
    rows: RowArrays,
    batch: Any,
    chunk_rows: int,
    terms: Callable[[_Chunk], jax.Array],
    *,
    grid: int,
) -> jax.Array:
    """Sum [rows, grid, state columns] terms into [families, width, grid], chunk by chunk."""

    def add_chunk(state: tuple[Any, jax.Array]) -> tuple[Any, jax.Array]:
        start, sums = state
        stored, runs = cut(table, start, chunk_rows), cut(batch.runs, start, chunk_rows)
        facts = pick(batch.run_facts, runs)
        counts = pick(stored, np.s_[:, rows.upper]) - pick(stored, np.s_[:, rows.lower])
        # Fused with the gathers, the arithmetic that follows would not be vectorised.
        counts = lax.optimization_barrier(counts).astype(np.float64)  # type: ignore[no-untyped-call]
        family = runs >> 2
        return start + chunk_rows, add_rows(
            sums, family, terms(_Chunk(counts, facts, family, start))
        )

    families, width = batch.closed.shape

    def zeros(*shape: int) -> Any:
        ready = [each for each in batch.blanks if each.shape == shape]
        return ready[0] if ready else jnp.zeros(shape, np.float64)

    _, sums = lax.while_loop(
        lambda state: row_at(batch.runs, state[0]) < 4 * families,
        add_chunk,
        (np.int32(0), zeros(families, grid, len(rows.variable))),
    )
    by_variable = zeros(width, families, grid)
    return add_rows(by_variable, rows.variable, sums.transpose(2, 0, 1)).swapaxes(0, 1)


@functools.cache
def compiled_score_batch(platform: str, *, in_turn: bool) -> Callable[..., Any]:
    """One of the two kernels under jit, with the options that suit the platform."""
    # Launches run side by side already, and XLA's own threads would only add hand-overs.
    for_cpu = {
        "xla_cpu_prefer_vector_width": 512,
        "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
    }
    jit = functools.partial(
        jax.jit, static_argnames="settings", compiler_options=for_cpu if platform == "cpu" else None
    )
    return jit(score_batch_in_turn, donate_argnames="scratch") if in_turn else jit(score_batch)
