"""The candidate parent sets that a chain chooses from, and the questions that it asks of them.

Each variable has at most 31 *neighbours*, which are the variables that may be its parents. A
parent set is a 32-bit mask over their *slots*. Given an order, a variable takes the first of its
sets, which are ranked best first, whose members all precede it.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxbn.core.internal import SETS_PER_VARIABLE, SLOTS, Floats, Ints
from jaxbn.kernels._runtime import cut, padded_size, row_at, with_rows

SLOT_BITS = np.uint32(1) << np.arange(SLOTS, dtype=np.uint32)
_CHUNK_BITS = SLOT_BITS[::-1]
"""32 sets are tested at once, and the first is marked by the highest bit."""


class Candidates(NamedTuple):
    """The sets of all variables, end to end, and who is whose neighbour.

    Each variable's list closes with an empty set that scores -inf. A chain meets it only in an
    order that breaks a required arc. Variables beyond `n_variables` are padding.
    """

    masks: Any  # [width x SETS_PER_VARIABLE]
    scores: Any  # [width x SETS_PER_VARIABLE]
    first: Any  # [width] where each variable's sets begin
    count: Any  # [width] how many it has, without the closing one
    neighbours: Any  # [width, SLOTS] the variable itself stands in an empty slot
    slot_of: Any  # [v, u] the slot that v has among u's neighbours, or SLOTS
    slot_in: Any  # [v, u] the slot that u has among v's neighbours, or SLOTS
    dependants: Any  # [width x SLOTS] for each v in turn, the variables that have v in some set
    first_dependant: Any  # [width + 1]
    n_variables: Any
    tolerance: Any

    @staticmethod
    def of(
        masks: Ints, scores: Floats, first: Ints, neighbours: Ints, tolerance: float
    ) -> "Candidates":
        """Pad the lists to a fixed size, and index the neighbours that are in some set."""
        n, width = len(first), padded_width(len(first))
        in_use = np.bitwise_or.reduceat(masks, first)[:, None] & SLOT_BITS > 0
        child, slot = np.nonzero(in_use)
        parent = neighbours[child, slot]
        slot_of, slot_in = np.full((2, width, width), SLOTS, np.uint8)
        slot_of[parent, child] = slot_in[child, parent] = slot
        first_dependant = np.zeros(width + 1, np.int32)
        np.cumsum(np.bincount(parent, minlength=width), out=first_dependant[1:])
        by_parent = child[np.argsort(parent.astype(np.uint16), kind="stable")]
        # Padding variables share one empty set, which follows the real ones.
        padded_first = np.full(width, len(masks), np.int32)
        padded_first[:n] = first
        return Candidates(
            _padded(masks, (width + 1) * SETS_PER_VARIABLE, np.uint32),
            _padded(scores, (width + 1) * SETS_PER_VARIABLE, np.float64),
            padded_first,
            _padded(np.diff(first, append=len(masks)) - 1, width, np.int32),
            _padded(neighbours, width, np.int32),
            slot_of,
            slot_in,
            _padded(by_parent, width * SLOTS, np.int32),
            first_dependant,
            np.int32(n),
            np.float64(tolerance),
        )


def padded_width(n_variables: int) -> int:
    """The number of variables, padded to one of a few sizes, since each costs a compilation."""
    return padded_size(n_variables, least=64, steps_per_doubling=2)


def _padded(values: Any, length: int, dtype: Any) -> Any:
    padded = np.zeros((length, *values.shape[1:]), dtype)
    padded[: len(values)] = values
    return padded


class Order(NamedTuple):
    """An order of the variables, with the parents that each takes in it."""

    place: Any  # [width]
    earlier: Any  # [width] the mask of its neighbours that precede it
    choice: Any  # [width] the position in `Candidates.masks` of its best set among those
    parents: Any  # [width] that set's mask


def bit(slots: jax.Array) -> jax.Array:
    """The mask of each slot. A shift by `SLOTS` gives 0."""
    return lax.shift_left(np.uint32(1), slots.astype(np.uint32))


def joined(flags: jax.Array, bits: Any) -> jax.Array:
    """The union of the bits whose flags are set, along the last axis."""
    chosen = jnp.where(flags, bits, np.uint32(0))
    union: jax.Array = lax.reduce(chosen, np.uint32(0), lax.bitwise_or, (chosen.ndim - 1,))
    return union


class Reader:
    """What a chain needs to know of its candidates.

    The *mover* is the variable that is about to change its place. `places` then holds the places
    of the others once it has been taken out, so that at place p it precedes those at p or later.
    """

    def __init__(self, candidates: Candidates) -> None:
        self.candidates = candidates
        self.positions = lax.iota(np.int32, len(candidates.first))

    def best_set(self, start: jax.Array, usable: jax.Array) -> jax.Array:
        """The position of the first set, from `start` on, that lies within the mask `usable`."""

        def test_chunk(state: tuple[Any, Any]) -> tuple[Any, Any]:
            fits = joined(cut(self.candidates.masks, state[0], SLOTS) & ~usable == 0, _CHUNK_BITS)
            return state[0] + lax.clz(fits).astype(np.int32), fits

        found: jax.Array = lax.while_loop(lambda s: s[1] == 0, test_chunk, (start, np.uint32(0)))[0]
        return found

    def best_sets(self, usable: jax.Array) -> jax.Array:
        """`best_set` for every variable."""
        found: jax.Array = lax.map(lambda x: self.best_set(*x), (self.candidates.first, usable))
        return found

    def own_scores(self, mover: jax.Array, neighbour_places: jax.Array) -> jax.Array:
        """The mover's own score at each place."""

        # From the last place backwards, a set serves until its latest member is passed.
        def serve(state: tuple[Any, Any, Any]) -> tuple[Any, Any, Any]:
            start, place, scores = state
            found = self.best_set(start, joined(neighbour_places < place, SLOT_BITS))
            members = row_at(self.candidates.masks, found) & SLOT_BITS != 0
            score = row_at(self.candidates.scores, found)
            scores = jnp.where(self.positions <= place, score, scores)
            return found, jnp.where(members, neighbour_places, -1).max(), scores

        width = len(self.positions)
        start = row_at(self.candidates.first, mover), np.int32(width), jnp.zeros(width, np.float64)
        scores: jax.Array = lax.while_loop(lambda state: state[1] >= 0, serve, start)[2]
        return scores

    def effects(
        self, order: Order, mover: jax.Array, places: jax.Array
    ) -> tuple[jax.Array, jax.Array, jax.Array]:
        """What moving does to the others.

        Returns:
            Their total gain for each place of the mover, and the choice and the parents that each
            would have if the mover crossed it.
        """
        known, here = self.candidates, row_at(order.place, mover)
        bits = bit(row_at(known.slot_of, mover))
        # Losing the mover matters only to its children. Gaining it may matter to any dependant.
        at_stake = bits & (order.parents | ~order.earlier)

        def add(i: jax.Array, state: Any) -> Any:
            other = row_at(known.dependants, i)

            def cross(state: Any) -> Any:
                gains, choices, parents = state
                usable = row_at(order.earlier, other) ^ row_at(at_stake, other)
                found = self.best_set(row_at(known.first, other), usable)
                gain = row_at(known.scores, found) - row_at(known.scores, row_at(choices, other))
                there = row_at(places, other)
                is_crossed = (self.positions <= there) != (here <= there)
                return (
                    gains + jnp.where(is_crossed, gain, 0),
                    with_rows(choices, other, found),
                    with_rows(parents, other, row_at(known.masks, found)),
                )

            return lax.cond(row_at(at_stake, other) != 0, cross, lambda state: state, state)

        start, stop = cut(known.first_dependant, mover, 2)
        unchanged = jnp.zeros(len(places), np.float64), order.choice, order.parents
        found: tuple[Any, Any, Any] = lax.fori_loop(start, stop, add, unchanged)
        return found
