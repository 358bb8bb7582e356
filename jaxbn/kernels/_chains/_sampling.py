"""One sweep of a Markov chain whose stationary distribution is the posterior over structures.

Before the sweep, a variable with k parents that may go has drawn a *base*: its parents less one of
those, or less none, each with probability 1 / (k + 1). Given the bases, a structure is one *extra*
parent, or none, for each variable. Its weight is its posterior times the probability that it draws
those bases. The first two kinds of move keep that distribution, and need only the scores of the
bases' extensions:

1. Each variable in turn draws its extra parent, by Gibbs sampling. This adds, deletes or exchanges
   a parent, and can lead to any structure.
2. After each of those, the arc from a random variable's extra parent is proposed for reversal, if
   that parent has no extra parent itself. The Metropolis rule decides.

The bases are then forgotten, and the third kind follows: Gibbs sampling of blocks, as in `_pools`.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxbn.kernels._chains._graphs import holds, members, only, reach
from jaxbn.kernels._chains._pools import BLOCK_SIZE, DRAWS_PER_MOVE, Pools, is_in_pool, redraw_block
from jaxbn.kernels._chains._steps import draw, either, pooled, random_index, repeat, uniform
from jaxbn.kernels._runtime import row_at, with_rows

_DRAWS_PER_VARIABLE = 3
"""One random number for a Gibbs step, and two for a reversal."""


class SweepStart(NamedTuple):
    """One chain before a sweep. A variable that has no extra parent stands in for it itself."""

    bases: Any  # [width, words]
    children: Any  # [width, words] in the whole graph, extra parents included
    extra: Any  # [width]
    scores: Any  # [child, extra parent] -inf where a constraint bars that parent
    odds: Any  # [width] ln of how much likelier the base is to be drawn with no extra parent
    n_variables: Any
    n_block_moves: Any  # at most the width
    tolerance: Any
    seed: Any


class Structure(NamedTuple):
    """A graph with its families' scores, which are 0 for the padding."""

    parents: Any  # [width, words]
    scores: Any  # [width]


def sweep(pools: Pools, start: SweepStart) -> tuple[Structure, Structure]:
    """The structure after the sweep, and the best one among the moves of blocks."""
    width, n_words = start.bases.shape
    variables = lax.iota(np.int32, width)

    def change_one_arc(turn: jax.Array, state: Any) -> Any:
        (children, extra), counter = state, turn * _DRAWS_PER_VARIABLE
        u = uniform(start.seed, counter)
        children, extra = _redraw_extra_parent(start, children, extra, turn, u)
        child = random_index(start.seed, counter + 1, start.n_variables)
        return _reverse(start, children, extra, child, uniform(start.seed, counter + 2))

    children, extra = repeat(
        width, lambda v, _: v < start.n_variables, change_one_arc, (start.children, start.extra)
    )
    now = Structure(
        start.bases | only(extra, n_words) & ~only(variables, n_words),
        jnp.take_along_axis(start.scores, extra[:, None], 1, mode="promise_in_bounds")[:, 0],
    )
    is_pooled = lax.map(lambda each: is_in_pool(pools, *each), (variables, now.parents))

    def move_block(turn: jax.Array, state: Any) -> Any:
        children, now, best = state
        counter = width * _DRAWS_PER_VARIABLE + turn * DRAWS_PER_MOVE
        new = redraw_block(pools, children, is_pooled, start.seed, counter)

        def take(i: jax.Array, state: Any) -> Any:
            children, now = state
            member, is_free, parents, score = (row_at(each, i) for each in new)
            old = row_at(now.parents, member), row_at(now.scores, member)
            parents, score = either(is_free, (parents, score), old)
            children ^= jnp.where(members(parents ^ old[0])[:, None], only(member, n_words), 0)
            return children, Structure(
                with_rows(now.parents, member, parents), with_rows(now.scores, member, score)
            )

        children, now = lax.fori_loop(np.int32(0), np.int32(BLOCK_SIZE), take, (children, now))
        is_better = (now.scores - best.scores).sum() > start.tolerance
        return children, now, either(is_better, now, best)

    _, last, best = repeat(
        width, lambda turn, _: turn < start.n_block_moves, move_block, (children, now, now)
    )
    return last, best


def _toggled(children: Any, parent: jax.Array, child: jax.Array) -> Any:
    """The graph with one arc added or deleted. An arc from a variable to itself changes nothing."""
    change = jnp.where(parent != child, only(child, children.shape[1]), 0)
    return with_rows(children, parent, row_at(children, parent) ^ change)


def _redraw_extra_parent(
    start: SweepStart, children: Any, extra: Any, child: jax.Array, u: jax.Array
) -> tuple[Any, Any]:
    own = row_at(children, child)
    below = members(reach(children, own, jnp.zeros_like(own)))
    is_none = lax.iota(np.int32, len(extra)) == child
    log_weights = row_at(start.scores, child) + jnp.where(is_none, row_at(start.odds, child), 0)
    log_weights = jnp.where(below, -np.inf, log_weights)
    peak, old = log_weights.max(), row_at(extra, child)
    # Only a chain that began at a score of -inf can have no choice. It drops the parent.
    new = jnp.where(peak > -np.inf, draw(jnp.exp(log_weights - peak), u), child)
    return _toggled(_toggled(children, old, child), new, child), with_rows(extra, child, new)


def _reverse(
    start: SweepStart, children: Any, extra: Any, child: jax.Array, u: jax.Array
) -> tuple[Any, Any]:
    def gain_of_adding(child: jax.Array, parent: jax.Array) -> jax.Array:
        without = pooled(start.scores, child, child) + row_at(start.odds, child)
        return pooled(start.scores, child, parent) - without

    parent = row_at(extra, child)
    gain = gain_of_adding(parent, child) - gain_of_adding(child, parent)
    is_wanted = (parent != child) & (row_at(extra, parent) == parent) & (gain > jnp.log(u))
    others = jnp.where(is_wanted, row_at(children, parent) & ~only(child, children.shape[1]), 0)
    is_made = is_wanted & ~holds(reach(children, others, jnp.zeros_like(others)), child)
    # If the arc stays, the child stands for both of its ends, and the toggles do nothing.
    end = jnp.where(is_made, parent, child)
    children = _toggled(_toggled(children, end, child), child, end)
    extra = with_rows(extra, end, child)
    return children, with_rows(extra, child, jnp.where(is_made, child, parent))
