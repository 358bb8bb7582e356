"""The best parents for a small region of a graph, with all other families left as they are.

A chain of arcs that points the wrong way as a whole gets worse before it gets better, whichever
variable moves first. Dynamic programming over the subsets of a region (Silander and Myllymäki 2006)
tries every order of it at once.

A parent from outside the region may descend from some of its members, and those must then come
first. So each candidate set *needs* some of the region, and is usable once they have been placed.
"""

import functools
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxbn.core.internal import SETS_PER_VARIABLE, SLOTS, Ints
from jaxbn.kernels._orders._candidates import Candidates, bit
from jaxbn.kernels._runtime import (
    ONE_KERNEL_OPTIONS,
    as_one_kernel,
    compiled_once,
    cut,
    fetch,
    float64,
    map_on_cores,
    n_cores,
    on_host,
    pick,
    random_bits,
    row_at,
    with_rows,
)

REGION_SIZE = 12
"""A region takes time and memory in proportion to 2 to this power."""
REGIONS_PER_LAUNCH = 64
"""A launch takes a CPU a few hundredths of a second."""
_PERCENT_BELOW = 70
"""How many regions grow along arcs only. A chain that points the wrong way hangs below the variable
that should end it."""
_SUBSETS = 2**REGION_SIZE
_GRAIN = 2**14
"""Gains are counted in whole multiples of this many tolerances, so that sums are exact."""
_MOST_GAIN, _WORST = 2**24, np.int32(-(2**30))
"""No total of a region's gains comes near `_WORST`, which marks what is impossible. Twice that
still fits in 32 bits."""
_MEMBER_BITS = 1 << np.arange(REGION_SIZE, dtype=np.int32)


class Regions(NamedTuple):
    """[regions, REGION_SIZE] the members, and the position of each one's new set."""

    members: Any
    choice: Any


def solve_regions(candidates: Candidates, place: Ints, choice: Ints, seed: int) -> Regions:
    """Draw a region around each variable, and solve each on its own, on the host's cores.

    `choice` is the graph, as in `Block`, and `place` is an order that fits it.
    """
    n = len(place)
    padded = np.resize(np.arange(n), (-(-n // REGIONS_PER_LAUNCH), REGIONS_PER_LAUNCH))
    place = np.append(place, np.arange(n, len(choice)))
    graph = on_host((candidates, np.argsort(place).astype(np.int32), choice.astype(np.int32)))

    def launch(span: tuple[int, int]) -> Any:
        i, start = divmod(span[0], REGIONS_PER_LAUNCH)
        stop = start + span[1] - span[0]
        own = padded[i].astype(np.int32), np.uint32((seed + i) % 2**32)
        with compiled_once((_launch, len(choice))), float64():
            started = _launch(*graph, *own, np.array([start, stop], np.int32))
        return [each[start:stop] for each in fetch(started)]

    # Each core gets an equal share. A launch draws all its regions, so the shares change nothing.
    shares = np.arange(n_cores() + 1) * n // n_cores()
    ends = np.union1d(shares, np.arange(0, n, REGIONS_PER_LAUNCH)).tolist()
    found = map_on_cores(launch, [*itertools.pairwise(ends)])
    return Regions(*map(np.vstack, zip(*found, strict=True)))


@functools.partial(jax.jit, compiler_options=ONE_KERNEL_OPTIONS)
@as_one_kernel
def _launch(
    known: Candidates,
    order: jax.Array,
    choice: jax.Array,
    centres: jax.Array,
    seed: jax.Array,
    span: jax.Array,
) -> Regions:
    """Draw a region around each centre, and solve those from `span[0]` up to `span[1]`."""
    parents = pick(known.masks, choice)
    members, own_bits = _draw(known, parents, centres, seed)
    regions = members.T, _needs_of_variables(known, parents, order, own_bits).T

    # One region at a time, so that its tables stay in the CPU's cache.
    def solve(i: jax.Array, chosen: jax.Array) -> jax.Array:
        return with_rows(chosen, i, _best_sets(known, choice, *(row_at(x, i) for x in regions)))

    return Regions(members.T, lax.fori_loop(span[0], span[1], solve, jnp.zeros_like(members.T)))


def _best_sets(
    known: Candidates, choice: jax.Array, members: jax.Array, needs: jax.Array
) -> jax.Array:
    """The position of each member's set in the best combination that has no cycle."""
    first, count = pick(known.first, members), pick(known.count, members)
    own_sets = jax.vmap(functools.partial(cut, length=SETS_PER_VARIABLE), (None, 0))
    masks, scores = own_sets(known.masks, first), own_sets(known.scores, first)
    of_slots = pick(needs, pick(known.neighbours, members)).T

    def add_slot(slot: jax.Array, needed: jax.Array) -> jax.Array:
        return needed | jnp.where(masks & bit(slot) != 0, row_at(of_slots, slot)[:, None], 0)

    # [members, sets] the members that each set needs, and its gain over the present set
    needed = _repeat(SLOTS, add_slot, jnp.zeros(masks.shape, np.int32))
    is_listed = lax.iota(np.int32, SETS_PER_VARIABLE) < count[:, None]
    is_usable = is_listed & (needed & _MEMBER_BITS[:, None] == 0)
    gains = scores - pick(known.scores, pick(choice, members))[:, None]
    gains = jnp.clip(gains / (_GRAIN * known.tolerance), -_MOST_GAIN, _MOST_GAIN)
    rounded = (gains + (_MOST_GAIN + 0.5)).astype(np.int32) - _MOST_GAIN
    last = _gains_as_last(needed, jnp.where(is_usable, rounded, _WORST), count)
    before = _best_order(last)
    return first + lax.argmax(is_usable & (needed & ~before[:, None] == 0), 1, np.int32)


def _gains_as_last(needed: jax.Array, gains: jax.Array, count: jax.Array) -> Any:
    """[members, subsets] each member's best gain if it comes last in the subset.

    A subset with one member more lies a power of two further on, so the table is filled by shifts.
    It begins with a spare row, into which a shift may reach.
    """
    rows = _SUBSETS * (1 + lax.iota(np.int32, REGION_SIZE))
    at, gains = (rows[:, None] + (needed | _MEMBER_BITS[:, None])).ravel(), gains.ravel()
    table = jnp.full(_SUBSETS * (1 + REGION_SIZE), _WORST)

    def enter(i: jax.Array, table: jax.Array) -> jax.Array:
        entry = row_at(at, i)
        return with_rows(table, entry, jnp.maximum(row_at(table, entry), row_at(gains, i)))

    def enter_member(member: jax.Array, table: jax.Array) -> Any:
        start = member * SETS_PER_VARIABLE
        return lax.fori_loop(start, start + row_at(count, member), enter, table)

    table = _repeat(REGION_SIZE, enter_member, table)
    entries = lax.iota(np.int32, _SUBSETS * REGION_SIZE)

    def spread(i: jax.Array, table: jax.Array) -> jax.Array:
        without = cut(table, _SUBSETS - (1 << i), len(entries))
        larger = jnp.maximum(table[_SUBSETS:], jnp.where(entries & 1 << i != 0, without, _WORST))
        return with_rows(table, np.int32(_SUBSETS), larger)

    return _repeat(REGION_SIZE, spread, table)[_SUBSETS:].reshape(REGION_SIZE, _SUBSETS)


def _best_order(last: jax.Array) -> Any:
    """For each member, the subset that it ends in the order of highest total gain."""
    subsets = lax.iota(np.int32, _SUBSETS)

    def improve(_: jax.Array, best: jax.Array) -> jax.Array:
        totals = (best[_SUBSETS - 2**i :][:_SUBSETS] + last[i] for i in range(REGION_SIZE))
        highest = jnp.maximum(functools.reduce(jnp.maximum, totals), _WORST)
        return with_rows(best, np.int32(_SUBSETS), jnp.where(subsets == 0, 0, highest))

    # Each subset's best total, after a spare row. Turn k makes those of k members right.
    best = _repeat(REGION_SIZE, improve, jnp.zeros(2 * _SUBSETS, np.int32))

    def take_last(_: jax.Array, state: tuple[Any, Any]) -> tuple[Any, Any]:
        subset, ended = state
        own = lax.dynamic_index_in_dim(last, subset, 1, keepdims=False)
        taken = 1 << lax.argmax(pick(best, _SUBSETS + subset - _MEMBER_BITS) + own, 0, np.int32)
        return subset ^ taken, jnp.where(taken == _MEMBER_BITS, subset, ended)

    return _repeat(REGION_SIZE, take_last, (np.int32(_SUBSETS - 1), _MEMBER_BITS))[1]


def _repeat(times: int, step: Callable[[jax.Array, Any], Any], start: Any) -> Any:
    return lax.fori_loop(np.int32(0), np.int32(times), step, start)


def _draw(
    known: Candidates, parents: jax.Array, centres: jax.Array, seed: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """Grow each region from its centre, mostly toward where it has the most links.

    Returns:
        [members, regions] the variables, and [variables, regions] each one's bit in its region.
    """
    variable = lax.iota(np.int32, len(parents))
    cell = lax.iota(np.int32, len(centres))[:, None] * len(parents) + variable
    is_below = random_bits(seed, cell[:, :1]) % np.uint32(100) < _PERCENT_BELOW

    def add(state: Any, i: jax.Array) -> tuple[Any, jax.Array]:
        newest, own_bits, links, is_border = state
        own_bits = jnp.where(variable == newest[:, None], 1 << i, own_bits)
        is_child = bit(pick(known.slot_of, newest)) & parents != 0
        is_parent = bit(pick(known.slot_in, newest)) & pick(parents, newest)[:, None] != 0
        links += is_child | is_parent
        is_border |= is_child | is_parent & ~is_below
        # A lot for each variable. The border comes first, then any link, then any variable.
        lot = (random_bits(random_bits(seed, i), cell) >> np.uint32(20)).astype(np.int32) + 1
        lot = lot * (links * links + 1) + (is_border.astype(np.int32) << 22) + (links > 0) * 2**21
        lot = jnp.where((own_bits == 0) & (variable < known.n_variables), lot, -1)
        return (lax.argmax(lot, 1, np.int32), own_bits, links, is_border), newest

    zeros = jnp.zeros(cell.shape, np.int32)
    end, members = lax.scan(
        add, (centres, zeros, zeros, zeros > 0), lax.iota(np.int32, REGION_SIZE)
    )
    return members, end[1].T


def _needs_of_variables(
    known: Candidates, parents: jax.Array, order: jax.Array, own_bits: jax.Array
) -> jax.Array:
    """[variables, regions] the members that must precede any member that has this parent."""

    def inherit(needs: jax.Array, variable: jax.Array) -> tuple[jax.Array, None]:
        is_parent = row_at(parents, variable) >> lax.iota(np.uint32, SLOTS)[:, None] & 1 != 0
        of_parents = jnp.where(is_parent, pick(needs, row_at(known.neighbours, variable)), 0)
        own, inherited = row_at(own_bits, variable), lax.reduce_or(of_parents, (0,))
        return with_rows(needs, variable, jnp.where(own == 0, inherited, own)), None

    return lax.scan(inherit, jnp.zeros_like(own_bits), order)[0]
