"""A block of simulated annealing at one temperature (Heckerman, Geiger and Chickering, 1995).

The block is given the gain of adding or deleting each arc. It draws pairs of variables at random,
and tries the change that each pair stands for. A change outdates the gains of the one or two
variables whose parents it alters. Those *wait*, and are left alone for the rest of the block.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxbn.core.internal import Bools
from jaxbn.kernels._chains._graphs import holds, only, reach
from jaxbn.kernels._chains._steps import pooled, random_index, repeat, uniform
from jaxbn.kernels._runtime import row_at, with_rows

_DRAWS = 1024
"""The most pairs that a block draws."""


class Proposals(NamedTuple):
    """The (child, other) pairs that a chain draws from.

    A pair deletes the arc other -> child if the graph has it, reverses the arc child -> other if
    the graph has that, and otherwise adds other -> child.
    """

    pairs: Any  # [width x width, 2]
    n_pairs: Any

    @staticmethod
    def of(allowed: Bools, width: int) -> "Proposals":
        """From the [child, parent] arcs that may be present."""
        pairs, found = np.zeros((width * width, 2), np.int32), np.argwhere(allowed)
        pairs[: len(found)] = found
        return Proposals(pairs, np.int32(len(found)))


class AnnealingBlock(NamedTuple):
    """One chain at the start of a block, and when the block must end."""

    parents: Any  # [width, words]
    gains: Any  # [child, other] of adding or deleting the parent; NaN if a constraint bars that
    temperature: Any
    most_tried: Any
    most_made: Any
    seed: Any


class Changes(NamedTuple):
    """What a block did."""

    pairs: Any  # [width + 1, 2] the changes made, in order; later rows mean nothing
    made: Any
    tried: Any


def anneal_block(proposals: Proposals, chain: AnnealingBlock) -> Changes:
    """Try changes until enough have been tried or made, or the draws run out."""
    width, n_words = chain.parents.shape
    nobody = jnp.zeros(n_words, np.uint64)

    def step(turn: jax.Array, state: Any) -> Any:
        parents, waiting, changes = state
        pair = row_at(proposals.pairs, random_index(chain.seed, 2 * turn, proposals.n_pairs))
        child, other = pair
        as_child, as_other = only(child, n_words), only(other, n_words)
        own, others = row_at(parents, child), row_at(parents, other)
        is_deletion, is_reversal = holds(own, other), holds(others, child)
        gain = pooled(chain.gains, child, other)
        others_gain = jnp.where(is_reversal, pooled(chain.gains, other, child), 0)
        touched = as_child | jnp.where(is_reversal, as_other, nobody)
        is_open = ~jnp.isnan(gain) & ~jnp.isnan(others_gain) & (touched & waiting == 0).all()
        # The new arc closes a cycle if the child is above any other parent of the new parent.
        starts = jnp.where(is_open & ~is_deletion, others & ~as_child, nobody)
        is_tried = is_open & ~holds(reach(parents, starts, nobody), child)
        # The same test as u < exp(gain / T), without overflow.
        least = chain.temperature * jnp.log(uniform(chain.seed, 2 * turn + 1))
        is_made = is_tried & (gain + others_gain > least)
        parents = with_rows(parents, child, jnp.where(is_made, own ^ as_other, own))
        parents = with_rows(parents, other, jnp.where(is_made, others & ~as_child, others))
        pairs = with_rows(changes.pairs, changes.made, pair)
        changes = Changes(pairs, changes.made + is_made, changes.tried + is_tried)
        return parents, jnp.where(is_made, waiting | touched, waiting), changes

    def goes_on(turn: jax.Array, state: Any) -> Any:
        changes = state[2]
        return (changes.tried < chain.most_tried) & (changes.made < chain.most_made)

    none = Changes(jnp.zeros((width + 1, 2), np.int32), np.int32(0), np.int32(0))
    changes: Changes = repeat(_DRAWS, goes_on, step, (chain.parents, nobody, none))[2]
    return changes
