"""Choosing between a variable's plain family, which is a table or is linear, and the flexible one.

Quick tests come first, so that plain data keep their plain families and nothing is trained. A
flexible family that is trained must then predict held-out rows better.
"""

import copy
import itertools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxbn.continuous._flexible_model import FlexibleModel
from jaxbn.continuous._flexible_problem import Fitted
from jaxbn.continuous._gaussian import LinearGaussian
from jaxbn.continuous._local_model import FamilyRows, family_rows
from jaxbn.continuous._logistic import Logistic
from jaxbn.continuous._scale import is_ordered
from jaxbn.continuous._score_tests import joint_chance
from jaxbn.core import Dataset
from jaxbn.core.internal import Categorical, Conditional, Floats, Window

_FEWEST_ROWS, _MOST_ROWS_TESTED = 40, 20_000
_LEVEL = 1e-4
"""Of each test. A family has five or so."""
_CASES_FOR_A_CELL = 30
"""A table with so many is left alone."""
_MOST_NEGATIVES = 2
"""A linear family may expect so many negative cells in a column that has none."""
_REPEATS_OF_A_WHOLE_NUMBER = 10
_SMALL_STEP = 0.2
"""A series with steps below this share of its spread stays linear, as a curve's errors add up."""
_MOST_PRODUCTS, _MOST_STATES = 45, 256

Family = tuple[str, tuple[str, ...]]


class Chooser:
    """Chooses for one table, and for any table that completes it.

    Args:
        observed: The table as it was seen.
    """

    _trains_again = True

    def __init__(self, observed: Dataset, device: str | None = None) -> None:
        self._observed, self._device, self._model = observed, device, FlexibleModel(observed)
        self._is_doubted: dict[Family, bool] = {}
        self._chosen: dict[Family, Conditional | None] = {}

    def keeping_fits(self) -> "Chooser":
        """One that trains only the families that this one has not, on whatever completion."""
        other = copy.copy(self)
        other._trains_again = False
        return other

    def choose(
        self, table: Dataset, plain: Mapping[Family, Conditional | None]
    ) -> dict[Family, Conditional]:
        """The flexible families that beat these. None stands for one that was too large to fit."""
        for key in plain.keys() - self._is_doubted.keys():
            self._is_doubted[key] = self._doubts(key[0], plain[key])
        doubted = [key for key in plain if self._is_doubted[key]]
        new = [key for key in doubted if self._trains_again or key not in self._chosen]
        for key, x in zip(
            new, self._model.fit(table, new, self._device) if new else (), strict=True
        ):
            self._chosen[key] = x.family if self._is_better(table, key[0], x, plain[key]) else None
        return {key: each for key in doubted if (each := self._chosen[key]) is not None}

    def _seen(self, child: str, family: Conditional) -> FamilyRows:
        """The rows in which a whole family was seen."""
        values, cells, weights = family_rows(self._observed, child, family.parents)
        rows = np.flatnonzero((weights > 0) & ~np.isnan(sum(cells.values(), values)))
        rows = rows[:: 1 + len(rows) // _MOST_ROWS_TESTED]
        return FamilyRows(values[rows], {k: v[rows] for k, v in cells.items()}, weights[rows])

    def _doubts(self, child: str, family: Conditional | None) -> bool:
        column, domain = self._model.column(child), self._observed.domain
        if len(column.values) < 2 or (
            child not in domain.numeric and len(domain.states(child)) > _MOST_STATES
        ):
            return False
        if family is None:
            return True
        if isinstance(family, Categorical):
            is_sparse = family.table.size * _CASES_FOR_A_CELL > column.cases.sum()
            has_order = all(
                is_ordered(domain, v) and len(domain.states(v)) > 2
                for v in (child, *family.parents)
            )
            return (
                is_sparse
                and len(family.parents) > 1 - has_order
                and column.rows.sum() >= _FEWEST_ROWS
            )
        values, cells, weights = rows = self._seen(child, family)
        if self._goes_negative(child, family, rows) and weights.sum() >= _FEWEST_ROWS / 4:
            return True
        if weights.sum() < _FEWEST_ROWS:
            return False
        lines, curves, products = self._terms(family, rows)
        if isinstance(family, Logistic):
            if is_ordered(domain, child) and len(domain.states(child)) > 2:
                return True
            shares = np.exp(family.log_probabilities(cells))
            errors = (values[:, None] == np.arange(shares.shape[1])) - shares
            variances = shares * (1 - shares)
            return any(
                joint_chance(errors[:, k], lines, terms, weights, variances[:, k]) < _LEVEL
                for k in range(shares.shape[1] == 2, shares.shape[1])
                for terms in (*curves, products)
            )
        if not isinstance(family, LinearGaussian):
            return False
        errors = (values - family.mean(cells)) / family.linear(cells)[1]
        spread = math.sqrt(np.average(errors**2, weights=weights))
        if spread * family.sd.max() < 1e-5 * column.values.std():  # the relation is exact
            return False
        is_series = any(x.variable == child for x in Window(family.numeric_parents).values())
        if is_series and spread * family.sd.max() < _SMALL_STEP * column.values.std():
            return False
        is_coarse = self._is_counted(child) or (column.is_rounded and column.step > family.sd.min())
        if is_coarse or column.is_heap().any():
            return True
        errors = errors / spread
        skew, kurtosis = (np.average(errors**k, weights=weights) for k in (3, 4))
        if weights.sum() * (skew**2 / 6 + (kurtosis - 3) ** 2 / 24) > -4 * math.log(_LEVEL):
            return True
        tests = [(errors, lines, each) for each in (*curves, products)]
        tests.append((abs(errors) - abs(errors).mean(), lines[:, :1], lines[:, 1:]))
        return any(joint_chance(*each, weights) < _LEVEL for each in tests)

    def _terms(self, family: Conditional, rows: FamilyRows) -> tuple[Floats, list[Any], Floats]:
        """[rows, terms] a plain family's own, each numeric parent's curves, and products."""
        domain, blocks, curves = self._observed.domain, [], []
        for name in family.parents:
            cells = rows.cells[name]
            if name in domain.numeric:
                ranks = np.searchsorted(np.sort(cells), cells) / len(cells)
                curves.append(np.polynomial.legendre.legvander(2 * ranks - 1, 5)[:, 1:])
                block = cells[:, None] - cells[0]
            else:
                block = 1.0 * (cells[:, None] == np.unique(cells)[1:])
            blocks.append((block - block.mean(axis=0)) / np.maximum(block.std(axis=0), 1e-100))
        pairs = (a * b for x, y in itertools.combinations(blocks, 2) for a in x.T for b in y.T)
        products = np.reshape([*itertools.islice(pairs, _MOST_PRODUCTS)], (-1, len(rows.values))).T
        return np.column_stack([np.ones(len(rows.values)), *blocks]), curves, products

    def _is_counted(self, name: str) -> bool:
        """Whether a number is whole and much repeated, so that a fraction is plainly impossible."""
        column = self._model.column(name)
        is_whole = name in self._observed.domain.numeric and column.is_rounded and column.step >= 1
        return is_whole and column.rows.mean() >= _REPEATS_OF_A_WHOLE_NUMBER

    def _goes_negative(self, child: str, family: Conditional, rows: FamilyRows) -> bool:
        from scipy.special import ndtr

        if not isinstance(family, LinearGaussian) or self._model.column(child).values[0] < 0:
            return False
        if self._observed.domain.numeric[child].kind != "none":
            return False
        shares = ndtr(-family.mean(rows.cells) / family.linear(rows.cells)[1])
        return bool(np.broadcast_to(shares, rows.values.shape).sum() > _MOST_NEGATIVES)

    def _is_better(
        self, table: Dataset, child: str, fitted: Fitted, plain: Conditional | None
    ) -> bool:
        if plain is None or (plain.is_linear and self._is_counted(child)):
            return True
        if self._goes_negative(child, plain, self._seen(child, plain)):
            return True
        values, cells, weights = family_rows(fitted.held_out, child, plain.parents)
        if isinstance(plain, Categorical) and plain.counts is not None:
            # The plain family was fitted to these rows too, so each is taken out of its counts.
            rows = np.broadcast_to(
                plain.counts[plain.parent_states(cells)], (len(values), plain.counts.shape[-1])
            )
            own, out = rows[np.arange(len(values)), values.astype(int)], np.minimum(weights, 1)
            logs = np.log(np.maximum(own - out, 1e-4) / np.maximum(rows.sum(axis=1) - out, 1e-4))
        else:
            logs = plain.log_prob(values, cells) - plain.n_parameters / table.n_cases
        if child in table.domain.numeric:  # no value has a probability above 1
            logs = np.minimum(logs, -math.log(self._model.scale(child).step))
        gains = weights * (fitted.logs - logs)
        # A test has already spoken against a linear family, but none has against a table.
        margin = (
            gains.std() * math.sqrt(len(gains)) * (1 if isinstance(plain, Categorical) else -0.5)
        )
        return bool(gains.sum() > margin)
