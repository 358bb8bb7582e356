"""What a column's own cells say about it: its resolution, its bounds, its heaps and its shape.

A *heap* is a value that far more cases have than its neighbours, such as a debt of 0. Apart from
heaps, which several cases share, a scale holds no cell of the column: its knots lie between cells.
"""

from typing import NamedTuple

import numpy as np

from jaxbn.core import Domain
from jaxbn.core.internal import Bools, Floats

MOST_DECIMALS = 6
_FLOAT32_ERROR = 2e-7
_FINEST_STEP, _FINEST_SHARE = 1e-5, 1e-12
"""The resolution of a column that is not rounded, in deviations and as a share of its size."""
_FEWEST_IN_A_HEAP, _MOST_HEAPS, _NEIGHBOURS = 5, 96, 4
_LEVEL_OF_A_HEAP, _FALSE_HEAPS = 1e-3, 0.05
"""The chance that a smooth column seems to have heaps, and the share of false ones if it has."""
_MOST_KNOTS, _ROWS_FOR_A_KNOT, _ROWS_IN_A_TAIL = 48, 20, 3
_STRETCH = 0.025
PIECE_PRIOR = 0.25
"""Cases that are added between any two knots, so that no value between them is impossible."""


class Scale(NamedTuple):
    """A rising broken line from a column's values to their normal scores.

    A value v stands for the interval v ± step / 2, and so for an interval of scores.

    Attributes:
        knots, scores: The line's corners. Its end pieces go on for ever.
        step: The resolution.
        heaps: The heaps' values, the commonest first.
        bounds: The lowest and the highest possible value. Either may be infinite.
        is_rounded: Whether every value is a multiple of the step.
    """

    knots: Floats
    scores: Floats
    step: float
    heaps: Floats
    bounds: tuple[float, float]
    is_rounded: bool


class Column:
    """The distinct values of the cells that were seen, in rising order, and how often each was."""

    def __init__(self, values: Floats, weights: Floats, *, are_counts: bool = False) -> None:
        counted = (weights > 0) & ~np.isnan(values)
        self.values, which, self.rows = np.unique(
            values[counted], return_inverse=True, return_counts=True
        )
        self.cases: Floats = np.bincount(which, weights[counted], len(self.values)).astype(float)
        self.rows = np.maximum(self.rows, self.cases.astype(int) * are_counts)
        self.step = _common_step(self.values)
        self.is_rounded = self.step > 0
        if not self.is_rounded and len(self.values):
            finest = self.values.std() * _FINEST_STEP, np.abs(self.values).max() * _FINEST_SHARE
            self.step = max(*finest, 1e-300)

    def is_heap(self) -> Bools:
        """[values] whether each is far commoner than the density around it explains."""
        from scipy.special import gammainc

        places, totals = np.arange(len(self.values)), np.append(0, self.rows.cumsum())
        low, high = (np.clip(places + each, 0, places[-1]) for each in (-_NEIGHBOURS, _NEIGHBOURS))
        others = np.maximum((self.values[high] - self.values[low]) / self.step, 1)
        expected = (totals[high + 1] - totals[low] - self.rows) / others
        chances = gammainc(self.rows, 1.25 * expected + 1e-300)  # a Poisson's upper tail
        tests = min(np.ptp(self.values) / self.step + 1, self.rows.sum())
        chances = np.where(self.rows >= _FEWEST_IN_A_HEAP, chances * tests, np.inf)
        # The rule of Benjamini and Hochberg, so that many heaps vouch for each other.
        ordered = np.sort(chances)
        levels = _FALSE_HEAPS * (places + 1) * (ordered[0] < _LEVEL_OF_A_HEAP)
        is_heap = chances <= ordered.max(where=ordered < levels, initial=-1)
        return np.asarray(is_heap & (np.argsort(np.argsort(-self.rows * is_heap)) < _MOST_HEAPS))

    def normal_scores(self) -> Floats:
        """[values] those of their middle ranks."""
        return _stretched(_normal_scores((self.cases.cumsum() - self.cases / 2) / self.cases.sum()))

    def bounds(self) -> tuple[float, float]:
        """A value that several cases share at either end, or else 0, or 1 for a proportion."""
        (first, last), is_shared = self.values[[0, -1]], self.rows[[0, -1]] >= _FEWEST_IN_A_HEAP
        low = first if is_shared[0] else min(first, self.step) if first >= 0 else -np.inf
        high = last if is_shared[1] else 0 if last <= 0 else np.inf
        is_share = high == np.inf and first >= 0 and 0.95 < last <= 1
        return float(low), 1.0 if is_share else float(high)

    def scale(self) -> Scale:
        """For a column of two values or more."""
        values, is_heap, half = self.values, self.is_heap(), self.step / 2
        cases = self.cases * self.rows.sum() / self.cases.sum()
        below, rows_below = cases.cumsum()[:-1], self.rows.cumsum()[:-1]
        gaps = np.flatnonzero(
            np.minimum(rows_below, self.rows.sum() - rows_below) >= _ROWS_IN_A_TAIL
        )
        gaps = gaps if len(gaps) else np.arange(len(below))
        scores = _normal_scores(below[gaps] / cases.sum())
        n_knots = int(np.clip(self.rows.sum() // _ROWS_FOR_A_KNOT, 3, _MOST_KNOTS))
        gaps = gaps[
            np.searchsorted(scores, np.linspace(scores[0], scores[-1], n_knots)).clip(
                0, len(gaps) - 1
            )
        ]
        gaps = gaps[~(is_heap[gaps] | is_heap[gaps + 1])]
        middles = (values[gaps] + values[gaps + 1]) / 2
        if self.is_rounded:
            middles = (np.ceil(middles / self.step - 0.25) - 0.5) * self.step
        knots = np.sort([*middles, *(values[is_heap] - half), *(values[is_heap] + half)])
        knots = knots[np.diff(knots, prepend=-np.inf) > half / 2]
        knots = knots[(values[0] < knots) & (knots < values[-1])]
        pieces = np.searchsorted(knots, values)
        masses = np.bincount(pieces, cases, len(knots) + 1) + PIECE_PRIOR
        scores = _normal_scores(masses.cumsum()[:-1] / masses.sum())
        # Each tail's mean is a knot too, which gives the end pieces their slopes.
        tails = [
            np.average(values[own], weights=cases[own])
            for own in (pieces == 0, pieces == len(knots))
        ]
        ends = (
            np.exp(-(scores[[0, -1]] ** 2) / 2)
            / np.sqrt(2 * np.pi)
            * masses.sum()
            / masses[[0, -1]]
        )
        heaps = values[is_heap][np.argsort(-cases[is_heap], kind="stable")]
        knots, scores = np.r_[tails[0], knots, tails[1]], np.r_[-ends[0], scores, ends[1]]
        return Scale(knots, _stretched(scores), self.step, heaps, self.bounds(), self.is_rounded)


def smooth_scales(scale: Scale) -> list[Scale]:
    """The column's own units and their logarithm, on which a close relation has no wiggles."""
    low, high = scale.knots[[0, -1]]
    knots = [np.array([low, high]), *([np.geomspace(low, high, _MOST_KNOTS)] if low > 0 else [])]
    return [
        scale._replace(knots=each, scores=np.linspace(-3, 3, len(each)), heaps=np.zeros(0))
        for each in knots
    ]


def is_ordered(domain: Domain, name: str) -> bool:
    """Whether a variable is numeric or binned, or has two states, or states that are rising
    numbers.
    """
    if name in domain.numeric or name in domain.bins or len(domain.states(name)) < 3:
        return True
    try:
        return bool((np.diff(np.array(domain.states(name), float)) > 0).all())
    except ValueError:
        return False


def scale_of_states(cases: Floats) -> Scale:
    """That of an ordered discrete variable, whose values are the positions of its states."""
    shares = (cases + PIECE_PRIOR).cumsum() / (cases + PIECE_PRIOR).sum()
    scores = _normal_scores(shares[:-1])
    scores = np.r_[scores[0] - 1, scores, scores[-1] + 1]
    return Scale(
        np.arange(len(scores), dtype=float) - 0.5,
        scores,
        1.0,
        np.zeros(0),
        (0.0, len(cases) - 1.0),
        True,
    )


def _stretched(scores: Floats) -> Floats:
    """With tails like a logistic's, or a mixture of those would draw too many extreme values."""
    return scores + _STRETCH * scores**3


def _normal_scores(shares: Floats) -> Floats:
    from scipy.special import ndtri

    return np.asarray(ndtri(shares.clip(1e-12, 1 - 1e-12)))


def _common_step(values: Floats) -> float:
    """The largest decimal of which all the values are multiples, or 0."""
    for decimals in range(MOST_DECIMALS + 1):
        # A few values rule most decimals out.
        for some in (values[:: 1 + len(values) // 16], values):
            scaled = some * 10.0**decimals
            slack = np.minimum(np.abs(scaled) * _FLOAT32_ERROR, 0.01)
            if (
                not len(some)
                or ((np.abs(scaled - scaled.round()) > slack) | (np.abs(scaled) > 2**52)).any()
            ):
                break
        else:
            return float(np.gcd.reduce(scaled.round().astype(np.int64))) / 10.0**decimals
    return 0.0
