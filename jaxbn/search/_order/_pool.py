"""The parent sets that are known to be worth considering, for a batch of searches.

A *row* is one variable of one search. It has at most 31 neighbours, and its sets are masks over
them (see `LocalFamilies`). All sets of all rows lie in one sorted array, so that the host handles
them with a few array operations, however many searches there are.

The pool grows by *extending* a set: the set is scored with each neighbour added, and the best of
those additions join the pool.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jaxbn._deferred import kernels
from jaxbn.core.internal import (
    SETS_PER_VARIABLE,
    SLOT_BITS,
    SLOTS,
    Bools,
    Floats,
    Ints,
    LocalFamilies,
    slot_flags,
)
from jaxbn.search._driver import Run
from jaxbn.search._order._lists import Arcs, best_in_groups, places_in_groups
from jaxbn.search._order._reader import Reader

if TYPE_CHECKING:
    from jaxbn.kernels import Candidates


BEST_ADDITIONS, _BEST_ACYCLIC_ADDITIONS = 8, 3
"""How many of the additions that raise a set's score are kept: the best of all, and the best of
those that would close no cycle in the present graph."""

GRAIN = 1024
"""Choices that only steer the search round scores to this many tolerances, so that rounding errors,
which differ between devices, hardly ever change them."""

_LOWEST_SCORE = -1e200
"""A chain takes differences of scores, so -inf is raised to this."""

_MASK = np.int64(2**SLOTS - 1)


def keys_of(rows: Ints, masks: Ints) -> Ints:
    """One number for each family: its row, and below that its mask."""
    return rows << SLOTS | masks


class Sets(NamedTuple):
    """Parent sets, sorted by their keys."""

    key: Ints
    score: Floats
    is_viable: Bools  # whether it beats the subsets that are known, so that a chain could take it
    is_extended: Bools
    round: Ints  # when it was last added or used

    def take(self, index: Any) -> Sets:
        return Sets(*(each[index] for each in self))

    @property
    def rows(self) -> Ints:
        return self.key >> SLOTS

    @property
    def masks(self) -> Ints:
        return self.key & _MASK


class Usage(NamedTuple):
    """The sets that the chains took in a round."""

    keys: Ints
    promise: Floats  # in grains, how near its best order came to being kept; above 0 if it was

    @property
    def rows(self) -> Ints:
        return self.keys >> SLOTS

    @property
    def masks(self) -> Ints:
        return self.keys & _MASK


class Pool:
    """Every row's neighbours and sets.

    Attributes:
        child: [rows] each row's variable.
        neighbours: [rows, SLOTS] the variable in each slot. `slot` is the inverse.
        required: [rows] the mask of the required parents.
        usage: The sets that the chains took in the last round.
        is_active: [rows] whether its search is still going on.
        passed_over: The keys, as in the first search, of families that no search extends.
    """

    def __init__(self, runs: Sequence[Run]) -> None:
        self.runs, self.n, self.reader = runs, runs[0].n, Reader(runs)
        self.rows = np.arange(len(runs) * self.n)
        self.child = self.rows % self.n
        self.allowed = np.vstack([run.space.allowed for run in runs])
        self.tolerance = np.repeat([run.tolerance for run in runs], self.n)
        self.grain = GRAIN * self.tolerance
        self.max_parents = np.repeat([run.space.max_parents for run in runs], self.n)
        self.neighbours: Ints = self.child[:, None].repeat(SLOTS, axis=1)
        self.slot = np.full((len(self.rows), self.n), SLOTS, np.uint8)
        self.required: Ints = np.zeros(len(self.rows), np.int64)
        self.sets = Sets(*(np.zeros(0, kind) for kind in (np.int64, float, bool, bool, np.int32)))
        self.round, self.usage = 0, Usage(np.zeros(0, np.int64), np.zeros(0))
        self.passed_over: Ints = np.zeros(0, np.int64)
        self.is_active = np.ones(len(self.rows), bool)

    def families(self, keys: Ints) -> LocalFamilies:
        return LocalFamilies(self.neighbours, keys >> SLOTS, keys & _MASK)

    def row_of(self, rows: Ints, variables: Ints) -> Ints:
        """The rows that these variables have in the same searches as `rows`."""
        return rows - self.child[rows] + variables

    def bits_of(self, rows: Ints, variables: Ints) -> Ints:
        """Each variable's bit in a row's masks, or 0 if it is no neighbour there."""
        return 1 << self.slot[rows, variables].astype(np.int64) & _MASK

    def masks_of(self, arcs: Arcs) -> Ints:
        """Each row's parents as a mask over its slots. One that is no neighbour is left out."""
        return np.bincount(arcs.family, self.bits_of(*arcs), len(self.rows)).astype(np.int64)

    def find(self, keys: Ints) -> tuple[Ints, Bools]:
        """Where each key is in `sets`, and whether it is there at all."""
        at = np.searchsorted(self.sets.key, keys).clip(max=len(self.sets.key) - 1)
        return at, self.sets.key[at] == keys

    def set_neighbours(self, wanted: Bools) -> None:
        """Give each row the neighbours that are flagged in [rows, variables].

        Those that stay keep their slots. A set that held one of the others is dropped.
        """
        before = self.neighbours.copy()
        is_empty = before == self.child[:, None]
        leaves = ~np.take_along_axis(wanted, before, axis=1) & ~is_empty
        rows, slots = np.nonzero(leaves)
        self.slot[rows, before[rows, slots]] = SLOTS
        self.neighbours[rows, slots] = self.child[rows]
        rows, variables = np.nonzero(wanted & (self.slot == SLOTS))
        free = np.argsort(~(is_empty | leaves), axis=1, kind="stable")
        slots = free[rows, places_in_groups(rows)]
        self.neighbours[rows, slots], self.slot[rows, variables] = variables, slots
        changed: Ints = (self.neighbours != before) @ SLOT_BITS
        self.sets = self.sets.take(self.sets.masks & changed[self.sets.rows] == 0)

    def extend(self, keys: Ints, is_below: Bools) -> None:
        """Add these families and their best additions. `is_below` flags each row's descendants.

        Those that break the constraints, or have been extended before, are left out.
        """
        keys = np.sort(keys)
        _, rows, masks = self.families(keys)
        is_new = (np.diff(keys, prepend=-1) > 0) & (self.required[rows] & ~masks == 0)
        is_new &= self.is_active[rows] & ~np.isin(
            keys_of(self.child[rows], masks), self.passed_over
        )
        if len(self.sets.key):
            at, found = self.find(keys)
            is_new &= ~(found & self.sets.is_extended[at])
        keys = keys[is_new & (np.bitwise_count(masks) <= self.max_parents[rows])]
        _, rows, masks = families = self.families(keys)
        scores = self.reader.against_neighbours(families)
        own, tolerance = scores[:, -1].copy(), self.tolerance[rows, None]
        is_open = (self.neighbours != self.child[:, None])[rows]
        scores[~(is_open & (np.bitwise_count(masks) < self.max_parents[rows])[:, None])] = -np.inf

        makes_cycle = np.take_along_axis(is_below, self.neighbours, axis=1)
        scores[scores <= own[:, None] + tolerance] = -np.inf
        acyclic = np.where(makes_cycle[rows], -np.inf, scores)
        chosen = scores > np.sort(scores)[:, -BEST_ADDITIONS, None] - tolerance
        chosen |= acyclic > np.sort(acyclic)[:, -_BEST_ACYCLIC_ADDITIONS, None] - tolerance
        family, slot = np.nonzero(chosen)
        added = keys[family] | SLOT_BITS[slot]
        self.add(np.append(keys, added), np.append(own, scores[chosen]), n_extended=len(keys))
        self._prune(keys)

    def add(self, keys: Ints, scores: Floats, n_extended: int = 0) -> None:
        """Add sets, of which the first `n_extended` have been extended."""
        is_extended, now = (
            np.arange(len(keys)) < n_extended,
            np.full(len(keys), self.round, np.int32),
        )
        new = Sets(keys, scores, np.ones(len(keys), bool), is_extended, now)
        both = Sets._make(map(np.append, self.sets, new))
        order = np.argsort(both.key, kind="stable")
        is_first = np.diff(both.key[order], prepend=-1) > 0
        self.sets = sets = both.take(order[is_first])
        repeats = np.flatnonzero(~is_first)
        at, repeats = repeats - np.arange(1, len(repeats) + 1), order[repeats]
        sets.is_extended[at[both.is_extended[repeats]]] = True
        sets.round[at] = self.round

    def _prune(self, keys: Ints) -> None:
        """Mark those of these sets that do not beat each known set with one parent fewer."""
        _, rows, masks = self.families(keys)
        own, (family, slot) = (
            self.find(keys)[0],
            np.nonzero(slot_flags(masks & ~self.required[rows])),
        )
        smaller, found = self.find(keys[family] ^ SLOT_BITS[slot])
        limit = self.sets.score[smaller] + self.tolerance[rows[family]]
        self.sets.is_viable[own[family[found & (self.sets.score[own[family]] <= limit)]]] = False

    def forget(self, *graphs: Ints) -> None:
        """Where a row has too many sets, drop those used longest ago, but none of these graphs'.

        The required parents alone always stay, because that is the set that any order allows.
        """
        for is_viable, most in ((True, SETS_PER_VARIABLE - 1), (False, SETS_PER_VARIABLE)):
            sets, rows = self.sets, self.sets.rows
            is_counted = sets.is_viable == is_viable
            is_full = np.bincount(rows[is_counted], minlength=len(self.rows)) > most
            if is_full.any():
                merit = sets.round.astype(np.int64) * SLOTS - np.bitwise_count(sets.masks)
                at, found = self.find(keys_of(self.rows, np.stack([self.required, *graphs])))
                merit[at[found]] = merit.max() + 1
                stays = ~(is_counted & is_full[rows])
                crowded = np.flatnonzero(~stays)
                stays[crowded[best_in_groups(rows[crowded], merit[crowded], most * 3 // 4)]] = True
                self.sets = sets.take(stays)

    def ranked(self, arc_penalty: float) -> tuple[list[Candidates], list[Ints]]:
        """Each search's viable sets, as a chain takes them, and where each of those is in `sets`.

        The penalty is taken off each set's score for each of its parents.
        """
        viable = np.flatnonzero(self.sets.is_viable)
        _, rows, masks = self.families(self.sets.key[viable])
        sizes = np.bitwise_count(masks)
        scores = np.maximum(self.sets.score[viable], _LOWEST_SCORE) - arc_penalty * sizes
        first = np.searchsorted(rows, np.arange(len(self.rows) + 1))
        order = _best_first(scores / self.tolerance[rows], sizes, rows, first)
        # Each row's list closes with an empty set that scores -inf.
        at, first = np.arange(len(order)) + rows, first + np.arange(len(first))
        listed_masks, origin = np.zeros((2, first[-1]), np.int64)
        listed_scores = np.full(first[-1], -np.inf)
        listed_masks[at], listed_scores[at], origin[at] = masks[order], scores[order], viable[order]
        candidates, origins = [], []
        for i, run in enumerate(self.runs):
            own = slice(i * self.n, (i + 1) * self.n)
            span = slice(first[own.start], first[own.stop])
            arrays = listed_masks[span], listed_scores[span], first[own] - span.start
            candidates.append(kernels.Candidates.of(*arrays, self.neighbours[own], run.tolerance))
            origins.append(origin[span])
        return candidates, origins

    def mark_used(self, promise: NDArray[np.float32]) -> None:
        """Note which sets the chains took. `promise` is in nats, and -inf for the other sets."""
        used = np.flatnonzero(promise > -np.inf)
        keys, self.sets.round[used] = self.sets.key[used], self.round
        self.usage = Usage(
            keys, np.rint(promise[used] / self.grain[keys >> SLOTS]).clip(-(2**36), 1)
        )


def _best_first(scores: Floats, sizes: Ints, rows: Ints, first: Ints) -> Ints:
    """The order of each row's sets by their rounded scores. Among ties, smaller sets go first.

    Sorting one number for each set is ten times quicker than `np.lexsort`. The number holds the
    loss against the row's best, whose last bits give way to the size and the position.
    """
    position = np.arange(len(rows)) - first[rows]
    losses = np.rint(np.maximum.reduceat(scores, first[:-1])[rows] - scores)
    keys = np.full((len(first) - 1, position.max() + 1), np.iinfo(np.int64).max)
    tie_range = SLOTS * SETS_PER_VARIABLE
    keys[rows, position] = (
        losses.view(np.int64) & -tie_range | sizes * np.int64(SETS_PER_VARIABLE) | position
    )
    keys.sort()
    order: Ints = first[rows] + keys[rows, position] % SETS_PER_VARIABLE
    return order
