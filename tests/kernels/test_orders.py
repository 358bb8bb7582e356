"""The chains over orders and the exact regions, against brute force."""

import itertools

import numpy as np
import pytest

from jaxbn.core.internal import SLOTS, bits, mask_of, topological_order
from jaxbn.kernels import REGION_SIZE, Candidates, Chain, run_blocks, solve_regions


def random_sets(rng, n, *, whole_scores=False, required=()):
    """For each variable, a dictionary from some parent sets to their scores."""
    sets = []
    for child in range(n):
        others = np.delete(np.arange(n), child)
        base = mask_of(parent for parent, of in required if of == child)
        masks = {base, *(base | mask_of(rng.choice(others, rng.integers(1, 4))) for _ in range(50))}
        scores = [2.0 * mask.bit_count() + 2 * rng.normal() for mask in masks]
        sets.append(dict(zip(masks, np.rint(scores) if whole_scores else scores, strict=True)))
    return sets


def candidates_of(sets):
    """Here each variable's slot is its own number."""
    ranked = [[*sorted(each.items(), key=lambda item: -item[1]), (0, -np.inf)] for each in sets]
    masks, scores = map(np.array, zip(*itertools.chain(*ranked), strict=True))
    first = np.cumsum([0, *map(len, ranked[:-1])])
    slots, variables = np.arange(SLOTS), np.arange(len(sets))[:, None]
    return Candidates.of(masks, scores, first, np.where(slots < len(sets), slots, variables), 1e-9)


def best_within(own, allowed):
    return max((score for mask, score in own.items() if not mask & ~allowed), default=-np.inf)


def score_of_order(sets, order):
    return sum(best_within(sets[v], mask_of(order[:place])) for place, v in enumerate(order))


@pytest.mark.parametrize("seed", range(6))
def test_a_block_ends_in_the_best_of_all_orders(seed):
    rng, required = np.random.default_rng(seed), [(0, 3), (3, 4)] * (seed % 2)
    sets = random_sets(rng, 6, whole_scores=seed > 3, required=required)
    known = candidates_of(sets)
    [block] = run_blocks([known], [Chain(0, np.arange(6), seed)])
    best = max(score_of_order(sets, order) for order in itertools.permutations(range(6)))
    assert known.scores[block.choice[:6]].sum() == pytest.approx(best)
    assert score_of_order(sets, np.argsort(block.place[:6]).tolist()) == pytest.approx(best)


def rising(own):
    return sorted(own.items(), key=lambda item: item[1])


def best_of_region(sets, parents, members):
    """By a recursion over who comes last, with descent worked out anew for each parent."""
    needs = {v: 1 << v for v in members}
    for v in topological_order(parents):
        needs.setdefault(v, mask_of(b for p in bits(parents[v]) for b in bits(needs[p])))
    options = {
        v: {mask_of(b for p in bits(m) for b in bits(needs[p])): s for m, s in rising(sets[v])}
        for v in members
    }
    best = {0: 0.0}
    for size in range(1, len(members) + 1):
        for subset in itertools.combinations(members, size):
            whole = mask_of(subset)
            best[whole] = max(
                best[whole ^ 1 << v] + best_within(options[v], whole ^ 1 << v) for v in subset
            )
    return best[mask_of(members)]


@pytest.mark.parametrize("required", [(), [(v, v + 2) for v in range(0, 16, 2)]])
def test_a_region_gets_the_best_families_that_the_rest_allows(required):
    n, rng = 18, np.random.default_rng(0)
    sets = random_sets(rng, n, required=required)
    known, choice = candidates_of(sets), []
    for v in range(n):  # the best graph in the order of the numbers
        choice.append(known.first[v] + int(np.argmax(known.masks[known.first[v] :] < 1 << v)))
    choice = np.append(choice, known.first[n:])
    parents = known.masks[choice[:n]].tolist()
    regions = solve_regions(known, np.arange(n), choice, 0)
    for centre, (members, chosen) in enumerate(zip(*regions, strict=True)):
        assert members[0] == centre
        assert len(set(members.tolist()) & set(range(n))) == REGION_SIZE
        changed = choice.copy()
        changed[members] = chosen
        assert len(topological_order(known.masks[changed[:n]].tolist())) == n
        if centre < 2:
            best = best_of_region(sets, parents, members.tolist())
            assert known.scores[chosen].sum() == pytest.approx(best, abs=1e-3)
            assert best > known.scores[choice[members]].sum()
