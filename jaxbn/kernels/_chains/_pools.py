"""Gibbs sampling of several variables' parent sets at once (after Goudie and Mukherjee, 2016).

Cut the arcs into a *block* of four variables. A parent set's *pattern* is the members that it then
descends from, and the graph is acyclic exactly if the patterns are. So the move draws the four
patterns, by their total weights, and then a set of each pattern.

The sets come from a pool for each variable. A variable whose parents are outside its pool stays as
it is, so the move is exact whatever the pools hold.
"""

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxbn.core.internal import Ints
from jaxbn.kernels._chains._graphs import WORD, as_words, only, reach
from jaxbn.kernels._chains._steps import draw, pooled, random_index, uniform
from jaxbn.kernels._runtime import pick, row_at, with_rows

BLOCK_SIZE = 4
"""A move enumerates the DAGs on a block. There are 543 on four nodes, and 29,281 on five."""

POOL_SIZE = 512
BLOCKS_PER_VARIABLE = 64
"""These limits affect only how fast the chains mix."""

DRAWS_PER_MOVE = BLOCK_SIZE + 2
"""A move takes a random number for its block, one for its patterns, and one for each member."""

_N_PATTERNS = 2**BLOCK_SIZE

_NEGLIGIBLE = 37.0
"""Adding exp(-37) to 1 leaves it as it is in 64-bit arithmetic."""

_OfSet = Callable[[jax.Array], jax.Array]


class Pools(NamedTuple):
    """Each variable's plausible parent sets, and the blocks that the moves choose from."""

    sets: Any  # [width, POOL_SIZE, words] best first
    scores: Any  # [width, POOL_SIZE] -inf beyond the pool's size
    sizes: Any  # [width]
    blocks: Any  # [width x BLOCKS_PER_VARIABLE, BLOCK_SIZE] each of different variables

    @staticmethod
    def of(pools: Sequence[Mapping[int, float]], blocks: Ints, width: int) -> "Pools":
        """From each variable's finite scores by parent set."""
        sets = np.zeros((width, POOL_SIZE, width // WORD), np.uint64)
        scores, sizes = np.full((width, POOL_SIZE), -np.inf), np.zeros(width, np.int32)
        for variable, pool in enumerate(pools):
            values = np.array(list(pool.values()))
            # Ranking by rounded scores keeps the last digits, which vary by device, out of it.
            ranks = np.argsort(-values.round(), kind="stable")
            sets[variable, : len(pool)] = as_words(list(pool), width)[ranks]
            scores[variable, : len(pool)], sizes[variable] = values[ranks], len(pool)
        return Pools(sets, scores, sizes, blocks.astype(np.int32))


class Redrawn(NamedTuple):
    """A block's new families. Those of members that are not `is_free` mean nothing."""

    block: Any
    is_free: Any
    parents: Any
    scores: Any


def redraw_block(
    pools: Pools, children: Any, is_pooled: Any, seed: jax.Array, counter: jax.Array
) -> Redrawn:
    """Draw a block, and new parents for those of its members whose parents are in their pools."""
    block = row_at(pools.blocks, random_index(seed, counter, len(pools.blocks)))
    is_free = pick(is_pooled, block)
    starts = jnp.where(is_free[:, None], only(block, children.shape[1]), np.uint64(0))
    below = reach(children, starts, starts.sum(axis=0))

    def pattern_of(sets: jax.Array) -> jax.Array:
        pattern = jnp.zeros(sets.shape[:-1], np.int32)
        for i in range(BLOCK_SIZE):
            pattern |= (sets & below[i] != 0).any(axis=-1).astype(np.int32) << i
        return pattern

    totals = lax.map(lambda member: _log_totals(pools, member, pattern_of), block)
    # A member that stays has no descendants in `below`, so the empty pattern can stand for it.
    totals = jnp.where(is_free[:, None], totals, np.where(np.arange(_N_PATTERNS), -np.inf, 0))
    graphs = jnp.asarray(_acyclic_patterns())
    log_weights = sum(pick(totals[i], graphs[i]) for i in range(BLOCK_SIZE))
    weights = jnp.exp(log_weights - jnp.max(log_weights))
    patterns = row_at(graphs.T, draw(weights, uniform(seed, counter + 1)))

    def draw_family(drawing: Any) -> tuple[Any, Any]:
        member, pattern, own_totals, u = drawing
        total = row_at(own_totals, pattern)
        rank = _draw_set(pools, member, lambda sets: pattern_of(sets) == pattern, total, u)
        return pooled(pools.sets, member, rank), pooled(pools.scores, member, rank)

    us = jnp.where(is_free, uniform(seed, counter + 2 + jnp.arange(BLOCK_SIZE)), 0)
    return Redrawn(block, is_free, *lax.map(draw_family, (block, patterns, totals, us)))


def is_in_pool(pools: Pools, variable: jax.Array, parents: jax.Array) -> jax.Array:
    """Whether a variable's pool holds this set."""
    rank = _next_rank(pools, variable, np.int32(0), lambda each, _: (each == parents).all())
    return rank < row_at(pools.sizes, variable)


def _log_totals(pools: Pools, variable: jax.Array, pattern_of: _OfSet) -> jax.Array:
    """[_N_PATTERNS] the logarithm of each pattern's sum of exp(score)."""

    # A pattern's first set is about its best, so weights relative to it cannot overflow.
    def add(state: tuple[Any, Any, Any]) -> tuple[Any, Any, Any]:
        rank, firsts, sums = state
        pattern = pattern_of(pooled(pools.sets, variable, rank))
        score, so_far = pooled(pools.scores, variable, rank), row_at(sums, pattern)
        first = jnp.where(so_far > 0, row_at(firsts, pattern), score)
        firsts = with_rows(firsts, pattern, first)
        sums = with_rows(sums, pattern, so_far + jnp.exp(score - first))

        def counts(parents: jax.Array, score: jax.Array) -> jax.Array:
            return score > row_at(firsts, pattern_of(parents)) - _NEGLIGIBLE

        return _next_rank(pools, variable, rank + 1, counts), firsts, sums

    size = row_at(pools.sizes, variable)
    empty = np.int32(0), jnp.full(_N_PATTERNS, -np.inf, np.float64), jnp.zeros(_N_PATTERNS)
    _, firsts, sums = lax.while_loop(lambda state: state[0] < size, add, empty)
    totals: jax.Array = firsts + jnp.log(sums)
    return totals


def _draw_set(
    pools: Pools, variable: jax.Array, has_pattern: _OfSet, log_total: Any, u: Any
) -> jax.Array:
    """The rank of a set of one pattern, drawn in proportion to exp(score)."""

    def take(state: tuple[Any, Any, Any]) -> tuple[Any, Any, Any]:
        start, left, drawn = state
        rank = _next_rank(pools, variable, start, lambda each, _: has_pattern(each))
        left -= jnp.exp(pooled(pools.scores, variable, rank) - log_total)
        # If rounding leaves a little over at the pool's end, the pattern's last set is drawn.
        return rank + 1, left, jnp.where(rank < size, rank, drawn)

    size = row_at(pools.sizes, variable)
    first: Any = np.int32(0), u, np.int32(0)
    drawn: jax.Array = lax.while_loop(lambda s: (s[1] > 0) & (s[0] < size), take, first)[2]
    return drawn


def _next_rank(
    pools: Pools, variable: jax.Array, start: Any, suits: Callable[..., Any]
) -> jax.Array:
    """The first rank from `start` on whose set and score suit, or else the pool's size."""
    size = row_at(pools.sizes, variable)

    def is_passed(rank: jax.Array) -> Any:
        found = pooled(pools.sets, variable, rank), pooled(pools.scores, variable, rank)
        return (rank < size) & ~suits(*found)

    rank: jax.Array = lax.while_loop(is_passed, lambda rank: rank + 1, start)
    return rank


@functools.cache
def _acyclic_patterns() -> Ints:
    """[member, graph] the mask of each member's parents, in every acyclic graph on a block."""
    graphs: set[tuple[int, ...]] = set()
    for order in itertools.permutations(range(BLOCK_SIZE)):
        earlier = [sum(1 << j for j in order[: order.index(node)]) for node in range(BLOCK_SIZE)]
        choices = ([mask for mask in range(each + 1) if not mask & ~each] for each in earlier)
        graphs.update(itertools.product(*choices))
    return np.array(sorted(graphs), np.int32).T.copy()
