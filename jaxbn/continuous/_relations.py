"""The form of each possible relation in a table, which is settled once before any search.

Each variable is regressed stepwise on the others. That shows whether it is better read on its own
scale or as normal scores, how many columns of each other variable's block it can use, and which
discrete variables change its slopes or its spread. The search then decides which arcs there are.
Once a time limit has passed, the remaining variables keep their lines, as no search will follow.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from jaxbn.continuous import _features
from jaxbn.continuous._columns import Columns
from jaxbn.continuous._gaussian_model import EXPLAINED_SHARE
from jaxbn.continuous._scale import Column, is_ordered
from jaxbn.continuous._score_tests import chi_squares
from jaxbn.core.internal import Bools, Floats, Ints, is_time_up

MOST_WITH_CURVES = 300
"""A table with more variables has lines only, because the Gram matrix grows with their square."""
_FEWEST_CASES, _STEPS = 40, 8
_STRONG_SKEW, _HEAVY_TAILS, _COARSE_SHARE = 1.0, 9.0, 0.2
_LEVEL = 1e-3
"""The chance that a plain table seems to have a curve, or a plain variable a split."""
_COLUMN_COST = 2.0
"""In nats. It is low, because a curve that is cut short leaves a trace that other arcs pick up."""
_MOST_SPLITS, _MOST_SPLIT_STATES, _FEWEST_IN_A_STATE = 3, 16, 10


class _Stepwise(NamedTuple):
    """A stepwise regression of one column. The gains are in nats."""

    left: float  # the share of the variance
    columns: list[int]
    slopes: Floats
    first: Floats  # [variables, width] each column's gain with no other variable
    best: Floats  # the same, at the step where that variable's curves gained most


class Relations:
    """The features of a table's variables, which are numbered by name, and how each is used.

    Attributes:
        blocks: Each variable's [columns, rows] features.
        is_ranked: [variables] whether a number is read as normal scores.
        is_heaped: [variables] whether many of a number's cases share one value.
        is_graded: [variables] whether a discrete variable has three ordered states or more.
        widths: [child, parent] how many of the parent's columns the child uses.
    """

    def __init__(self, columns: Columns, flexible: bool) -> None:
        self._columns, data = columns, columns.data
        self.names = names = sorted(data.variables)
        self._shares = shares = data.weights / data.n_cases
        self._is_flexible = flexible and data.n_cases >= _FEWEST_CASES
        self._width = _features.MOST_CURVES if len(names) <= MOST_WITH_CURVES else 1
        self._width = self._width if self._is_flexible else 1
        self.is_numeric = np.array([name not in columns.sizes for name in names])
        self.is_graded = np.array(
            [columns.sizes.get(v, 0) > 2 and is_ordered(data.domain, v) for v in names]
        )
        self.is_graded &= self._is_flexible
        self.is_ranked, self.is_heaped = np.zeros((2, len(names)), bool)
        self.blocks: list[Floats] = [np.zeros((0, len(data)))] * len(names)
        ranked = {}
        for i, name in enumerate(names):
            if self.is_graded[i]:
                self.blocks[i] = _features.ordered_block(columns.codes[name], shares)
            elif not self.is_numeric[i]:
                codes = columns.codes[name]
                self.blocks[i] = _features.category_block(codes, shares, columns.standardised)
            elif (other := self._read_number(i)) is not None:
                ranked[i] = other
        self._is_straight = self._straight()
        self._choose_scales({i: x for i, x in ranked.items() if not self._is_straight[i, i]})
        self._fits = self._stepwise([(i, block[:1].sum(0)) for i, block in enumerate(self.blocks)])
        self.widths = self._widths()

    @property
    def is_plain(self) -> bool:
        """Whether all variables are numbers on their own scales, and all relations are lines."""
        return bool(self.is_numeric.all() and not self.is_ranked.any() and self.widths.max() <= 1)

    def _read_number(self, i: int) -> Floats | None:
        """Make a number's block. Returns another of its normal scores, if those may be better."""
        columns, name = self._columns, self.names[i]
        line, cells = columns.standardised[columns.position[name]], columns.data.column(name)
        weights = columns.weights(name)
        column = Column(cells, weights)
        heap = _features.largest_heap(column)
        in_heap = None if heap is None else 1.0 * (cells == heap)
        is_explained = in_heap is not None and self._explains(in_heap, weights)
        is_coarse = column.cases.max(initial=0) > _COARSE_SHARE * weights.sum()
        self.is_heaped[i] = (heap is not None or is_coarse) and not is_explained
        self.blocks[i] = _features.number_block(line, in_heap, self._shares, self._width)
        if not self._is_flexible or len(column.values) < 3 or is_explained:
            return None
        if heap is None and not _is_lopsided(line, weights):
            return None
        scores = np.interp(cells, column.values, column.normal_scores())
        return _features.number_block(scores, in_heap, self._shares, self._width)

    def _explains(self, in_heap: Floats, weights: Floats) -> bool:
        """Whether nearly all of a heap lies in states of one variable that have nothing else."""
        for codes in self._columns.codes.values():
            cases = np.bincount(codes, weights)
            is_pure = (np.bincount(codes, weights * (1 - in_heap)) == 0) & (cases >= 10)
            if cases[is_pure].sum() >= EXPLAINED_SHARE * (weights @ in_heap):
                return True
        return False

    def _straight(self) -> Bools:
        """[variables, variables] the pairs that are known to be related by lines at most.

        A line with skewed noise is a curve when it is read backwards, and would be turned round. So
        numbers are set aside, one after another, while the rest give one of them a linear
        regression whose errors are independent of them. On the diagonal are those numbers.
        """
        n, weights = len(self.blocks), self._columns.data.weights
        is_straight, is_left = np.zeros((n, n), bool), np.array([len(x) > 0 for x in self.blocks])
        lines = [x[:1] if self.is_numeric[i] else x for i, x in enumerate(self.blocks)]
        sizes, cases = np.array([*map(len, lines)]), weights.sum()
        if self._width == 1 or cases < 3 * sizes.sum():
            return is_straight
        features, owners = np.vstack(lines), np.repeat(np.arange(n), sizes)
        covariance = _features.gram(features, self._shares) + 1e-9 * np.eye(len(owners))
        terms = np.array([np.pad(x[:4], ((0, 4 - len(x[:4])), (0, 0))) for x in self.blocks])
        while len(tried := np.flatnonzero(is_left & self.is_numeric & ~self.is_heaped)):
            kept = is_left[owners]
            precision = np.linalg.inv(covariance[np.ix_(kept, kept)])
            errors = precision[np.searchsorted(owners[kept], tried)] @ features[kept]
            both = np.vstack([errors, np.abs(errors)])
            parts = chi_squares(both, terms[is_left].reshape(-1, len(weights)).T, weights)
            statistics = parts.reshape(2, len(tried), -1, 4).sum(axis=3).max(axis=0)
            worst = (statistics * (tried[:, None] != np.flatnonzero(is_left))).max(axis=1)
            best = np.argsort(worst, kind="stable")[: 1 + len(tried) // 24]
            best = best[worst[best] < 2 * _thresholds(5, 0.1 / n**2)[-1]]
            if is_time_up() or not len(best):
                break
            is_straight[tried[best]] = is_left & self.is_numeric
            is_left[tried[best]] = False
        return is_straight | is_straight.T

    def _choose_scales(self, ranked: dict[int, Floats]) -> None:
        """Take normal scores unless the other variables clearly explain the own scale better."""
        if not ranked:
            return
        own = self._stepwise([(i, self.blocks[i][0]) for i in ranked])
        other = self._stepwise([(i, block[0]) for i, block in ranked.items()])
        for (i, block), first, second in zip(ranked.items(), own, other, strict=True):
            # A heap is no noise that is added to the parents' effects, so it needs less proof.
            if second.left <= first.left * (1.5 if self.is_heaped[i] else 1):
                self.blocks[i], self.is_ranked[i] = block, True

    def _stepwise(self, targets: list[tuple[int, Floats]]) -> list[_Stepwise]:
        """For (variable, [rows] column) pairs."""
        sizes = np.array([*map(len, self.blocks)])
        features = np.vstack([*self.blocks, np.zeros(len(self._shares))])
        slots = np.arange(max(sizes.max(), 1))
        places = np.where(slots < sizes[:, None], (sizes.cumsum() - sizes)[:, None] + slots, -1)
        found, whole = [], _features.gram(features, self._shares)
        for i, target in targets:
            weights = self._columns.weights(self.names[i])
            cases = max(weights.sum(), 1e-300)
            shares, covariance = weights / cases, whole
            if self._columns.was_ever_set(self.names[i]):
                means, unseen = features @ shares, self._shares * (weights == 0)
                covariance = whole - _features.gram(features, unseen)
                covariance = covariance / max(1 - unseen.sum(), 1e-9) - np.outer(means, means)
            target = target - target @ shares
            target = target / math.sqrt(max(float(target**2 @ shares), 1e-300))
            others = np.where(np.arange(len(sizes))[:, None] == i, -1, places)
            found.append(
                _stepwise(covariance, features @ (target * shares), others, cases, self._width)
            )
        return found

    def _widths(self) -> Ints:
        sizes, n = np.array([*map(len, self.blocks)]), len(self.blocks)
        first, best = (np.array([getattr(x, k) for x in self._fits]) for k in ("first", "best"))
        is_regular = self.is_numeric & ~self.is_ranked
        are_regular = np.outer(is_regular, is_regular)
        is_curved = np.where(
            are_regular, _is_curved(best, _LEVEL / n**2), _is_curved(best, _LEVEL * 10 / n)
        )
        # A slight curve that is straight when read backwards is likewise a line with skewed noise.
        is_slight = best[..., 1:].sum(axis=-1) < first[..., 0] / 2
        is_curved &= ~(are_regular & is_slight & ~_is_curved(first, _LEVEL * 10).T)
        is_curved &= ~(are_regular & self._is_straight)
        # A probability levels off at 0 and 1 even where its log odds are a line.
        is_curved &= ~(np.outer(~self.is_numeric, is_regular) & is_slight)
        lengths = (best - _COLUMN_COST)[..., 1:].cumsum(axis=-1)
        widths = np.where(is_curved, 2 + lengths.argmax(axis=-1) if lengths.size else 1, 1)
        # Only a variable's first column was tested, which does not speak for unordered states.
        is_category = ~self.is_numeric & ~self.is_graded
        is_whole = is_category | (self.is_graded & (is_category & (sizes > 1))[:, None])
        return np.asarray(
            np.where(is_whole, sizes, np.minimum(widths, sizes)) * ~np.eye(n, dtype=bool)
        )

    def strata(self, i: int) -> Ints:
        """[rows] a discrete variable's states, numbered from 0, with the rare ones as one."""
        codes = self._columns.codes[self.names[i]]
        is_rare = np.bincount(codes, self._columns.data.weights) < _FEWEST_IN_A_STATE
        return np.unique(np.where(is_rare[codes], -1, codes), return_inverse=True)[1]

    def splits(self) -> list[tuple[int, int]]:
        """(number, discrete variable) pairs in which the second changes the first's slopes or
        spread, the clearest first.
        """
        from scipy.special import chdtrc

        by = [
            i
            for i in np.flatnonzero(~self.is_numeric)
            if 0 < len(self.blocks[i]) < _MOST_SPLIT_STATES
        ]
        numbers = [i for i in np.flatnonzero(self.is_numeric) if len(self.blocks[i])]
        if not (by and numbers) or self._columns.data.n_cases < 2 * _FEWEST_IN_A_STATE:
            return []
        features, sizes = np.vstack(self.blocks), np.array([len(self.blocks[i]) for i in by])
        contrasts, found = np.vstack([self.blocks[i] for i in by]).T, []
        lines = np.array([self.blocks[i][0] for i in numbers])
        for i in numbers:
            weights, fit = self._columns.weights(self.names[i]), self._fits[i]
            if not weights.any() or is_time_up():
                continue
            shares = weights / weights.sum()
            own = self.blocks[i][0] - self.blocks[i][0] @ shares
            errors = own - math.sqrt(own**2 @ shares) * fit.slopes @ features[fit.columns]
            # A child among the regressors can hide a change of slope, so the closest few numbers
            # are also tried one at a time.
            slopes = lines @ (own * shares) * (np.array(numbers) != i)
            closest = np.argsort(-np.abs(slopes), kind="stable")[: min(4, len(numbers) - 1)]
            alone = own - slopes[closest, None] * lines[closest]
            others = lines[np.array(numbers) != i][:MOST_WITH_CURVES]
            terms = np.vstack([abs(errors), errors * others, abs(alone), alone * lines[closest]])
            parts = chi_squares(terms, contrasts, weights)
            statistics = np.add.reduceat(parts, sizes.cumsum() - sizes, axis=1)
            chances = np.minimum(
                chdtrc(sizes, statistics[0]), chdtrc(sizes, statistics.max(axis=0)) * len(terms)
            )
            clearest = np.argsort(chances, kind="stable")[:_MOST_SPLITS]
            found += [(chances[k], int(i), int(by[k])) for k in clearest if chances[k] < _LEVEL]
        return [(child, parent) for _, child, parent in sorted(found)]


def may_be_curved(columns: Columns) -> bool:
    """A quick look at a table of numbers, which most tables of normal lines do not pass."""
    lines, weights, cases = columns.standardised, columns.data.weights, columns.data.n_cases
    if len(lines) > MOST_WITH_CURVES or cases < _FEWEST_CASES:
        return False
    if len(lines) <= 32 or _is_lopsided(lines, weights).any():
        return True
    ordered, run = np.sort(lines, axis=1), max(lines.shape[1] // 20, 1)
    if (ordered[:, run:] == ordered[:, :-run]).any():
        return True
    terms, shares = _features.curves(lines, 3), weights / cases
    terms -= (terms @ shares)[..., None]
    products = np.moveaxis(np.moveaxis(terms, 1, 0) @ (lines * shares).T, 0, 1)
    explained = (_features.whitening((terms * shares) @ terms.mT) @ products).mT ** 2
    gains = cases / 2 * explained / np.maximum(1 - explained[..., :1], 1e-9)
    return bool(_is_curved(gains, _LEVEL / len(lines) ** 2).any())


def _is_lopsided(lines: Floats, weights: Floats) -> Bools:
    """Whether [..., rows] columns are strongly skewed or heavy in their tails, beyond chance."""
    shares = weights / weights.sum()
    centred = lines - (lines @ shares)[..., None]
    squares = centred * centred
    variance = np.maximum(squares @ shares, 1e-100)
    skew = np.abs((squares * centred) @ shares) / variance**1.5
    is_skewed = skew > max(_STRONG_SKEW, 4 * math.sqrt(6 / weights.sum()))
    return np.asarray(is_skewed | ((squares * squares) @ shares > _HEAVY_TAILS * variance**2))


@functools.cache
def _thresholds(width: int, level: float) -> Floats:
    from scipy.special import chdtri

    return np.asarray(chdtri(np.arange(1, width), level / max(width - 1, 1)) / 2)


def _is_curved(gains: Floats, level: float) -> Bools:
    """Whether some first few of the [..., width] columns after the line gain beyond chance."""
    return np.asarray((gains[..., 1:].cumsum(-1) > _thresholds(gains.shape[-1], level)).any(-1))


def _stepwise(
    covariance: Floats, products: Floats, places: Ints, cases: float, width: int
) -> _Stepwise:
    """Add the best first few columns of one [variables, width] block after another."""
    columns: list[int] = []
    slopes: Floats = np.zeros(0)
    left, residual = 1.0, products
    scale, cost = np.maximum(covariance.diagonal(), 1.0), math.log(max(cases, 2)) / 2
    is_open, seen = places >= 0, []
    best = np.zeros(places.shape)
    for _ in range(1 if is_time_up() else _STEPS):
        explained = (residual**2 / scale)[places] * is_open / left
        before = np.maximum(1 - explained.cumsum(axis=1) + explained, 1e-9)
        gains = -cases / 2 * np.log(np.maximum(1 - explained / before, 1e-9))
        seen.append(gains)
        is_better = gains[:, 1:].sum(axis=1) > (best * is_open)[:, 1:].sum(axis=1)
        best = np.where(is_better[:, None] & is_open, gains, best)
        totals = (gains - cost * is_open).cumsum(axis=1)
        j, last = np.unravel_index(totals.argmax(), totals.shape)
        if totals[j, last] <= math.log(len(places)) or left < 1e-8 or len(columns) > cases / 4:
            break
        columns += places[j, : last + 1][is_open[j, : last + 1]].tolist()
        is_open[j, : last + 1] = False
        own = covariance[np.ix_(columns, columns)] + 1e-10 * np.eye(len(columns))
        slopes = np.asarray(np.linalg.solve(own, products[columns]), float)
        residual = products - slopes @ covariance[columns]
        left = max(1 - float(slopes @ products[columns]), 1e-9)
    return _Stepwise(left, columns, slopes, seen[0][:, :width].copy(), best[:, :width].copy())
