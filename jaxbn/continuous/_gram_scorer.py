"""The auto score of a table that is mixed, curved or far from normal, from Gram matrices.

A family is a regression of the child's first columns on its parents' blocks, so no family needs a
pass over the rows. Its score is a log-likelihood less a penalty like BIC's.

- A number has one regression, or one in each state of a parent that changes its slopes or spread.
- A discrete child has the score of a table of its discrete parents, or for ordered states that of a
  regression if it is higher. What its numeric parents explain besides is added. A regression's gain
  is bent so that it stays below the child's entropy.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxbn._deferred import kernels
from jaxbn.continuous._features import MOST_CURVES, gram
from jaxbn.continuous._gaussian import LOG_ROOT_TWO_PI
from jaxbn.continuous._gaussian_model import MOST_PARENT_STATES
from jaxbn.continuous._relations import MOST_WITH_CURVES, Relations, may_be_curved
from jaxbn.continuous._scorer import COST_OF_TOO_MANY_STATES, LocalModelScorer
from jaxbn.core.internal import Floats, Ints, mask_of

_MOST_TARGETS, _NARROW = 4, 24
_LEAST_VARIANCE, _LEAST_WITH_A_HEAP = 1e-12, 0.2
"""Shares of a column's variance. The second is for a state, which may hold nothing but the heap."""
_CASES_FOR_KURTOSIS = 30
"""A further target needs so many cases for each unit of its kurtosis, or a few rows decide it."""
_CLEAR_DIRECTION = 5.0
"""In nats."""

_Asked = tuple[int, int, Sequence[int]]
_Families = Sequence[tuple[int, Sequence[int]]]


class _Layout(NamedTuple):
    """Where everything is in the Gram matrices."""

    fit: Any
    width: int  # of the blocks that the device adds
    columns: list[list[int]]  # each variable's
    matrices: list[int]  # each child's
    splits: list[dict[int, list[int]]]  # each child's matrices for the states of some parents
    cases: Floats  # [matrices]
    squares: Floats  # [matrices, variables] of each first column
    is_target: Any  # [variables, targets]


class GramScorer(LocalModelScorer):
    """It leaves a table of normal lines to the exact Gaussian score of its base class."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        columns, flexible = self._columns, self._score.flexible
        self._is_plain = not (columns.discrete or (flexible and may_be_curved(columns)))
        self._is_plain = self._is_plain or self._relations.is_plain
        self._is_pooled &= self._is_plain
        self._splits = [] if self._is_plain else self._relations.splits()
        self.sees_curves = flexible and not self._is_plain
        self._sizes = np.array([columns.sizes.get(name, 1) for name in self.names], float)

    @property
    def device(self) -> str:
        if self._is_plain:
            return super().device
        return kernels.describe_device(kernels.choose_device(self._engine.device))

    @functools.cached_property
    def _relations(self) -> Relations:
        return Relations(self._columns, self._score.flexible)

    @functools.cached_property
    def _layout(self) -> _Layout:
        relations, n = self._relations, len(self.names)
        weights, blocks = self._columns.data.weights, relations.blocks
        is_target = np.zeros((n, _MOST_TARGETS), bool)
        for i, block in enumerate(blocks):
            own = block[: 1 if relations.is_numeric[i] else _MOST_TARGETS]
            kurtosis = np.average(np.square(own**2), axis=1, weights=weights)
            is_target[i, : len(own)] = kurtosis * _CASES_FOR_KURTOSIS < max(weights.sum(), 150)
            is_target[i, 0] = True
        used = (is_target * np.arange(1, _MOST_TARGETS + 1)).max(axis=1)
        is_target = is_target[:, : used.max()]
        used = np.minimum(np.maximum(used, relations.widths.max(axis=0)), [*map(len, blocks)])
        # A few wider blocks cost less one by one than widening them all would.
        few = n if n <= MOST_WITH_CURVES else n**2 // 16
        width = next((w for w in (1, 2, 4) if (relations.widths > w).sum() <= few), MOST_CURVES)
        # Narrow tables share a few shapes, because compiling takes longer than their search.
        width, steps = (MOST_CURVES, 1) if n <= _NARROW else (width, 4)
        padded = kernels.padded_size(n, least=8, steps_per_doubling=2 * steps)
        columns, size = [], width * padded
        for i, count in enumerate(used.tolist()):
            more = max(count - width, 0)
            columns.append(
                [*range(i, min(count, width) * padded, padded), *range(size, size + more)]
            )
            size += more
        size = kernels.padded_size(size + 2, steps_per_doubling=steps)
        places, targets = [size - 2], np.full((padded, is_target.shape[1]), size - 1, np.int32)
        for row, its in zip(targets, columns, strict=False):
            places += its
            row[: len(its)] = its[: len(row)]
        features = np.vstack([weights * 0 + 1, *(x[:k] for x, k in zip(blocks, used, strict=True))])
        subsets, matrices, splits = self._subsets(self._engine.memory_budget // (32 * size**2))
        grams = np.zeros(
            (kernels.padded_size(max(len(subsets), min(2**22 // size**2, 64))), size, size)
        )
        for matrix, subset in zip(grams, subsets, strict=False):
            matrix[np.ix_(places, places)] = gram(features, weights * subset)
        widths = np.pad(relations.widths, (0, padded - n)).astype(np.int32)
        device = kernels.choose_device(self._engine.device)
        fit = kernels.BlockRegressions(grams, width, widths, targets, device)
        cases, squares = grams[:, -2, -2].copy(), grams.diagonal(0, 1, 2)[:, :n].copy()
        return _Layout(fit, width, columns, matrices, splits, cases, squares, is_target)

    def _subsets(self, most: int) -> tuple[list[Any], list[int], list[dict[int, list[int]]]]:
        """The rows of each matrix, each child's own matrix, and those of its splits."""
        numbers: dict[bytes, int] = {}

        def number(rows: Any) -> int:
            return numbers.setdefault(rows.tobytes(), len(numbers))

        seen = [~self._columns.data.was_set(name) for name in self.names]
        matrices = [*map(number, seen)]
        splits: list[dict[int, list[int]]] = [{} for _ in seen]
        for child, parent in self._splits:
            strata = self._relations.strata(parent)
            parts = [seen[child] & (strata == k) for k in np.unique(strata[seen[child]])]
            if len(parts) > 1 and len(numbers.keys() | {x.tobytes() for x in parts}) <= most:
                splits[child][parent] = [*map(number, parts)]
        return [np.frombuffer(each, bool) for each in numbers], matrices, splits

    def _regression(self, matrix: int, child: int, parents: Sequence[int]) -> Any:
        widths, columns = self._relations.widths[child], self._layout.columns
        return kernels.Regression(
            matrix, child, [k for j in parents for k in columns[j][: widths[j]]]
        )

    def _fits(self, asked: Sequence[_Asked]) -> tuple[Floats, Floats]:
        """For (matrix, child, parents): the residual squares and slopes, with each added."""
        layout, n = self._layout, len(self.names)
        children = [child for _, child, _ in asked]
        extend = self._allowed is None or bool(self._allowed[children].any())
        found = layout.fit([self._regression(*each) for each in asked], extend=extend)
        squares, ranks = (
            each[..., :n] if extend else each[..., :1].repeat(n, -1) for each in found
        )
        is_wide = self._relations.widths[children] > layout.width
        if self._allowed is not None:
            is_wide &= self._allowed[children]
        if wide := [(i, j) for i, j in np.argwhere(is_wide).tolist() if j not in asked[i][2]]:
            singly = [self._regression(*asked[i][:2], [*asked[i][2], j]) for i, j in wide]
            rows, added = np.transpose(wide)
            found = layout.fit(singly, extend=False)
            squares[rows, :, added], ranks[rows, :, added] = (each[..., 0] for each in found)
        return squares, ranks - 1 + self._summed(self._uncounted, [x[1:] for x in asked])[:, None]

    @functools.cached_property
    def _uncounted(self) -> Floats:
        """The contrasts that a category's block leaves out. The data chose them, so they cost."""
        relations, codes = self._relations, self._columns.codes
        states = [len(np.unique(codes[v])) if v in codes else 0 for v in self.names]
        lost = np.array(states) - 1.0 - [*map(len, relations.blocks)]
        return np.asarray(lost.clip(0) * ~relations.is_graded)

    @staticmethod
    def _summed(values: Floats, families: _Families) -> Floats:
        """[families, variables] the sum of [variables] values over the parents, with each added."""
        is_parent = np.zeros((len(families), len(values)), bool)
        added = np.tile(values, (len(families), 1))
        for row, own, (child, parents) in zip(is_parent, added, families, strict=True):
            row[[*parents]], own[child] = True, 0
        return np.asarray(added + (is_parent @ values)[:, None])

    def _penalty(self, children: Ints, cases: Floats, slopes: Floats) -> Floats:
        """BIC's, which rises as the slopes near the cases in number.

        It is halved for a child that is far from normal, whose regression shows only a part of
        what its parents tell.
        """
        is_irregular = (self._relations.is_ranked | self._relations.is_graded)[children]
        rate = np.log(np.maximum(cases, 3)) / np.where(is_irregular, 4, 2)
        return np.asarray(rate * slopes * (cases + 1) / np.maximum(cases - slopes - 2, 0.01))

    def _mixed_extensions(self, families: _Families) -> Floats:
        if self._is_plain:
            return super()._mixed_extensions(families)
        scores = np.empty((len(families), len(self.names)))
        children = np.array([child for child, _ in families], int)
        is_numeric = self._relations.is_numeric[children]
        for rows, score in ((is_numeric, self._of_numbers), (~is_numeric, self._of_states)):
            if rows.any():
                scores[rows] = score([families[i] for i in np.flatnonzero(rows).tolist()])
        if self._allowed is not None:
            is_barred = ~self._allowed[children]
            is_barred[range(len(children)), children] = False
            scores[is_barred] = -np.inf
        return scores

    def _normal(
        self, asked: Sequence[_Asked], squares: Floats, slopes: Floats, split: bool
    ) -> Floats:
        """[regressions, variables] the scores of standardised numbers."""
        matrices, children = np.array([each[:2] for each in asked]).T[..., None]
        cases = self._layout.cases[matrices]
        variances = squares[:, 0].clip(0) / np.maximum(cases, 1e-300)
        is_heaped = self._relations.is_heaped[children] & split
        kept = np.maximum(variances, np.where(is_heaped, _LEAST_WITH_A_HEAP, _LEAST_VARIANCE))
        scores = -cases / 2 * (np.log(kept) + np.where(is_heaped, variances / kept, 1))
        scores -= self._penalty(children, cases, slopes[:, 0].clip(0)) + np.log(
            np.maximum(cases, 1)
        )
        if split:  # a state with too few cases keeps the distribution of the whole column
            whole = -self._layout.squares[matrices, children] / 2 - np.log(np.maximum(cases, 1))
            scores = np.where(cases < 3 * (slopes[:, 0] + 2), whole, scores)
        return np.asarray(scores - cases * LOG_ROOT_TWO_PI)

    def _of_numbers(self, families: _Families) -> Floats:
        layout = self._layout
        asked = [(layout.matrices[child], child, parents) for child, parents in families]
        scores = self._normal(asked, *self._fits(asked), split=False)
        held: list[tuple[int, int, list[_Asked]]] = []  # splits by a parent
        added: list[tuple[int, int, list[_Asked]]] = []  # and by one that may be added
        for i, (child, parents) in enumerate(families):
            for j, matrices in layout.splits[child].items():
                if j in parents:
                    held.append((i, j, [(m, child, parents) for m in matrices]))
                elif self._allowed is None or self._allowed[child, j]:
                    added.append((i, j, [(m, child, [*parents, j]) for m in matrices]))
        for splits in (each for each in (held, added) if each):
            asked = [each for *_, parts in splits for each in parts]
            if splits is held:
                squares, slopes = self._fits(asked)
            else:
                squares, ranks = layout.fit([self._regression(*x) for x in asked], extend=False)
                slopes = ranks - 1 + np.array([[[self._uncounted[x[2]].sum()]] for x in asked])
            starts = np.cumsum([0, *(len(parts) for *_, parts in splits)])[:-1]
            totals = np.add.reduceat(self._normal(asked, squares, slopes, split=True), starts)
            for (i, j, _), total in zip(splits, totals, strict=True):
                entries = scores[i] if splits is held else scores[i, j : j + 1]
                np.maximum(entries, total, out=entries)
        children = [child for child, _ in families]
        excess = self._summed(np.log(self._sizes), families) - math.log(MOST_PARENT_STATES + 0.5)
        is_limited = ~self._relations.is_ranked[children, None] & (excess > 0)
        scores -= is_limited * (1 + excess) * COST_OF_TOO_MANY_STATES * self.data.n_cases
        position = [self._columns.position[self.names[child]] for child in children]
        return np.asarray(scores + self._linear.units[position, None])

    @functools.cached_property
    def _margins(self) -> tuple[Floats, Floats, Floats]:
        """Each discrete variable's score alone, its entropy in all, and its targets' squares."""
        alone, entropies = np.zeros((2, len(self.names)))
        for i, name in zip(self._discrete_at, self._columns.discrete, strict=True):
            cases = np.bincount(self._columns.codes[name], self._columns.weights(name))
            alone[i] = self._without_parents[name]
            entropies[i] = -cases[cases > 0] @ np.log(cases[cases > 0] / cases.sum())
        empty = [self._regression(m, i, []) for i, m in enumerate(self._layout.matrices)]
        return alone, entropies + 1e-9, self._layout.fit(empty, extend=False)[0][..., 0]

    def _of_states(self, families: _Families) -> Floats:
        layout, is_numeric = self._layout, self._relations.is_numeric
        children, every = np.array([child for child, _ in families]), np.arange(len(families))
        discrete = [
            (child, [j for j in parents if not is_numeric[j]]) for child, parents in families
        ]
        mixed = [i for i in every.tolist() if len(discrete[i][1]) < len(families[i][1])]
        both = [*discrete, *(families[i] for i in mixed)]
        asked = [(layout.matrices[child], child, parents) for child, parents in both]
        squares, slopes = self._fits(asked)
        own = np.array([child for _, child, _ in asked])
        alone, entropies, totals = self._margins
        cases = layout.cases[[matrix for matrix, *_ in asked], None, None]
        left = (squares.clip(0) + 1e-9 * cases + 1e-200) / (
            totals[own, :, None] + 1e-9 * cases + 1e-200
        )
        gains = -cases / 2 * np.log(left.clip(1e-9, 1)) * layout.is_target[own, :, None]
        # A category's targets were chosen among all its contrasts, and so pay for them all.
        shares = np.maximum((self._sizes - 1) / _MOST_TARGETS, 1) ** ~self._relations.is_graded
        costs = self._penalty(own[:, None, None], cases, slopes.clip(0)) * shares[own, None, None]
        whole = every.copy()
        whole[mixed] = len(families) + np.arange(len(mixed))
        first_gains, first_costs = (  # of the discrete parents alone
            np.where(is_numeric, x[every, :, children, None], x[every]) for x in (gains, costs)
        )
        scores, entropy = self._tables(discrete), entropies[children, None]
        # The more states a child has in effect, the later its entropy holds a regression back.
        sharpness = np.exp(entropy / cases[every, 0].clip(entropy / 5)) - 1.5
        gain = _below(entropy, first_gains.sum(axis=1), np.maximum(sharpness, 1))
        additive = alone[children, None] + self._evidence(children, first_gains, gain, first_costs)
        scores = np.where(
            self._relations.is_graded[children, None], np.maximum(scores, additive), scores
        )
        more = (gains[whole] - first_gains).clip(0)
        entropy = np.clip(entropy + alone[children, None] - scores, 1e-9, entropy)
        gain = _below(entropy, more.sum(axis=1), np.maximum(sharpness, 4))
        return scores + self._evidence(children, more, gain, costs[whole] - first_costs)

    def _evidence(self, children: Ints, gains: Floats, total: Floats, costs: Floats) -> Floats:
        """The [families, targets, variables] gains, scaled to a total, less their costs.

        Each target after the first is as likely as not to be free of the parents.
        """
        each = gains * (total / np.maximum(gains.sum(axis=1), 1e-300))[:, None] - costs
        optional = np.maximum(each[:, 1:], 0) + np.log((1 + np.exp(-np.abs(each[:, 1:]))) / 2)
        return np.asarray(
            each[:, 0] + (optional * self._layout.is_target[children, 1:, None]).sum(1)
        )

    def _tables(self, families: _Families) -> Floats:
        """The scores of tables of discrete parents, which a numeric one leaves as they are.

        Ordered states do without a table that has more rows than there are cases.
        """
        children = np.array([child for child, _ in families])
        is_large = self._summed(np.log(self._sizes), families) > math.log(self.data.n_cases + 0.5)
        is_large &= self._relations.is_graded[children, None]
        rows = np.flatnonzero(~is_large[range(len(children)), children]).tolist()
        position = [self._columns.position[name] for name in self.names]
        asked = [
            (position[children[i]], mask_of(position[j] for j in families[i][1])) for i in rows
        ]
        scores = np.full(is_large.shape, -np.inf)
        if asked:
            scores[np.ix_(rows, self._discrete_at)] = self._of_tables(asked)
        scores[:, self._numeric_at] = scores[range(len(children)), children, None]
        return np.where(is_large, -np.inf, scores)

    def curves_favour(self, parent: int, child: int, shared: int) -> bool:
        if self._is_plain or not self._relations.is_numeric[[parent, child]].all():
            return False
        if self._relations.widths[child, parent] < 2:
            return False
        ends = [(child, shared | 1 << parent), (parent, shared)]
        ends += [(parent, shared | 1 << child), (child, shared)]
        scores = self.family_scores(ends)
        return bool(scores[:2].sum() > scores[2:].sum() + _CLEAR_DIRECTION)


def _below(limit: Floats, values: Floats, sharpness: Floats) -> Floats:
    """A smooth minimum of the values and the limit."""
    logs = np.log(np.maximum(values / limit, 1e-300))
    return np.asarray(values * np.exp(-np.logaddexp(0, sharpness * logs) / sharpness))
