"""The columns from which the models of an outcome and of a treatment are built.

A *factor* is a variable in one of its shapes, such as its line or a smooth curve. A *product* of
factors is a block of columns, and a *group* of products shares one prior variance.
"""

import copy
import functools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np

from jaxbn.continuous.internal import Column, largest_heap
from jaxbn.core import Dataset
from jaxbn.core.internal import Floats, Ints, number_rows

Factor = tuple[str, str]
Product = tuple[Factor, ...]
Group = tuple[Product, ...]

_Shape = Callable[[Floats], Floats]
"""From [rows] values to [columns, rows]."""

_MOST_CODES, _ROWS_FOR_A_CODE = 300, 3
"""A number with so few values, each repeated so often, may be a code such as a site's."""
_LEAST_SKEW, _RAREST_STEP = 0.5, 0.03
_SMOOTH_KNOTS, _ROUGH_KNOTS, _ROWS_FOR_A_KNOT = 14, 32, 15


class Terms:
    """A complete table's variables in all their shapes.

    Attributes:
        weights: The rows' weights.
        units: Each row's group, or None if the rows are independent.
    """

    def __init__(self, table: Dataset) -> None:
        self.table, self.weights = table, table.weights
        self.units = None if table.groups is None else table.groups.numbers
        self._cells = {name: table.column(name) for name in table.variables}
        self._numeric = set(table.domain.numeric)
        self._shapes: dict[str, dict[str, _Shape]] = {}
        self._blocks: dict[Factor, Floats] = {}
        self._orders: dict[str, tuple[Floats, Ints]] = {}

    def take(self, rows: Ints) -> "Terms":
        """The same shapes, on some of the rows."""
        other = copy.copy(self)
        other.table, other.weights = self.table.take(rows), self.weights[rows]
        other.units = None if self.units is None else self.units[rows]
        other._cells = {name: cells[rows] for name, cells in self._cells.items()}
        other._blocks, other._orders = {}, {}
        return other

    def with_cells(self, table: Dataset) -> "Terms":
        """The same shapes on other cells, and the same weights if the rows are as many."""
        other = copy.copy(self)
        other.weights = self.weights if len(table) == len(self.weights) else table.weights
        other._cells = {name: table.column(name) for name in table.variables}
        other.table, other._blocks, other._orders = table, {}, {}
        return other

    def are_columns(self, group: Group) -> bool:
        """Whether the group uses only the table's own variables."""
        return all(name in self.table.domain for product in group for name, _ in product)

    def add(self, name: str, values: Floats, *, is_numeric: bool) -> None:
        """A variable that was worked out from the others."""
        self._cells[name] = values
        self._numeric |= {name} if is_numeric else set()

    def cells(self, name: str) -> Floats:
        return self._cells[name]

    def is_numeric(self, name: str) -> bool:
        return name in self._numeric

    def joint_state(self, names: Sequence[str]) -> list[str]:
        """A new variable for the commonest joint states of these, if several are discrete."""
        discrete = [name for name in names if name not in self._numeric]
        if len(discrete) < 2:
            return []
        if (name := "\0".join(discrete)) not in self._cells:
            codes = [self._cells[each].astype(np.int64) for each in discrete]
            states, _ = number_rows(codes, [x.max() + 1 for x in codes], len(self.weights))
            ranks = np.argsort(np.argsort(-np.bincount(states, self.weights), kind="stable"))
            self.add(name, np.minimum(ranks[states], _MOST_CODES - 1.0), is_numeric=False)
        return [name]

    def step(self, name: str, errors: Floats) -> Factor:
        """A new shape for a number: the threshold that best parts these [rows] errors."""
        values, places = self._sorted(name)
        cases = np.bincount(places, self.weights)
        shares = cases.cumsum() / cases.sum()
        sums = np.bincount(places, self.weights * errors).cumsum()
        gains = (sums - shares * sums[-1]) ** 2 / (shares * (1 - shares) + _RAREST_STEP)
        threshold = float(values[gains[:-1].argmax() :][:2].mean())
        shape, share = f"above {threshold!r}", shares[gains[:-1].argmax()]
        self.shapes(name)[shape] = lambda x: 2 * ((x[None] <= threshold) - share)
        return name, shape

    def _sorted(self, name: str) -> tuple[Floats, Ints]:
        if name not in self._orders:
            self._orders[name] = np.unique(self._cells[name], return_inverse=True)
        return self._orders[name]

    def folds(self, count: int) -> Ints:
        """[rows] each one's fold, which it shares with its group."""
        units = np.arange(len(self.weights)) if self.units is None else self.units
        return np.asarray(np.random.default_rng(0).permutation(units.max() + 1)[units] % count)

    def shapes(self, name: str) -> dict[str, _Shape]:
        if name not in self._shapes:
            column = Column(self._cells[name], self.weights, are_counts=self.are_counts)
            if self.units is not None:  # a value that only its own group repeats is not repeated
                pairs = np.unique(
                    np.column_stack([self._cells[name], self.units])[self.weights > 0], axis=0
                )
                column.rows = np.unique(pairs[:, 0], return_counts=True)[1]
            is_number = name in self._numeric and len(column.values) > 1
            self._shapes[name] = _of_number(column) if is_number else {"line": _codes(column)}
        return self._shapes[name]

    @property
    def are_counts(self) -> bool:
        return self.table.weight_kind == "counts"

    def width(self, products: Iterable[Product]) -> int:
        return sum(math.prod(len(self._block(factor)) for factor in each) for each in products)

    def matrix(
        self, products: Sequence[Product], set_to: Mapping[str, float] | None = None
    ) -> Floats:
        """[columns, rows], with some variables set to one value in all rows."""
        set_to, n_rows = set_to or {}, len(self.weights)

        @functools.cache
        def block(factor: Factor) -> Floats:
            if factor[0] not in set_to:
                return self._block(factor)
            return self.shapes(factor[0])[factor[1]](np.array([set_to[factor[0]]]))

        found, start = np.empty((self.width(products), n_rows)), 0
        for product in products:
            first, *others = [*map(block, product)] or [np.ones((1, 1))]
            for each in others:
                first = (first[:, None] * each).reshape(len(first) * len(each), -1)
            found[start : start + len(first)] = first
            start += len(first)
        return found

    def _block(self, factor: Factor) -> Floats:
        if factor not in self._blocks:
            self._blocks[factor] = self.shapes(factor[0])[factor[1]](self._cells[factor[0]])
        return self._blocks[factor]


def _codes(column: Column) -> _Shape:
    """Centred indicators. Two states need only one."""
    if len(column.values) == 2:
        return _standardised(column, lambda x: 1.0 * (x == column.values[1]))
    shares = column.cases / column.cases.sum()
    return lambda x: (column.values[:, None] == x) - shares[:, None]


def _standardised(column: Column, function: Callable[[Floats], Floats]) -> _Shape:
    own = function(column.values)
    centre = np.average(own, weights=column.cases)
    scale = math.sqrt(np.average((own - centre) ** 2, weights=column.cases)) or 1.0
    return lambda x: (function(x)[None] - centre) / scale


def _of_number(column: Column) -> dict[str, _Shape]:
    values, line = column.values, _standardised(column, lambda x: x)
    shapes = {"line": line}
    if len(values) == 2:
        return shapes
    shapes["square"] = _standardised(column, lambda x: line(x)[0] ** 2)
    if values[0] >= 0 and np.average(line(values)[0] ** 3, weights=column.cases) > _LEAST_SKEW:
        shift = 0 if values[0] > 0 else values[1 + len(values) // 20]
        shapes["log"] = _standardised(column, lambda x: np.log(np.maximum(x, values[0]) + shift))
    if (heap := largest_heap(column)) is not None:
        shapes["heap"] = _standardised(column, lambda x: 1.0 * (x == heap))
    smooth = _spline(column, _SMOOTH_KNOTS, degree=3, decay=2)
    shapes["smooth"], shapes["rough"] = smooth, _spline(column, _ROUGH_KNOTS, degree=1, decay=1)
    shapes["gentle"] = lambda x: np.vstack(
        [line(x).clip(-4, 4) / 2, smooth(x)[:4] * [[1], [2], [2], [2]]]
    )
    if len(values) <= min(_MOST_CODES, column.rows.sum() / _ROWS_FOR_A_CODE):
        shapes["codes"] = _codes(column)
    return shapes


def _spline(column: Column, most_knots: int, degree: int, decay: int) -> _Shape:
    """Waves of rising frequency and falling height, which bend most where the cases are."""
    from scipy.interpolate import BSpline
    from scipy.special import ndtr

    count = int(np.clip(column.rows.sum() // _ROWS_FOR_A_KNOT, 3, most_knots))
    even = np.linspace(0, 1, count + 2)[1:-1]
    shares = (even + ndtr(6 * even - 3)) / 2  # even shares would leave the tails too few knots
    places = np.searchsorted(column.cases.cumsum() / column.cases.sum(), shares)
    low, high = column.values[[0, -1]]
    inner = column.values[np.unique(places.clip(1, len(column.values) - 2))]
    size = len(inner) + degree + 1
    frequencies = np.arange(1, max(size, 5))
    waves = np.cos(np.pi * np.outer(np.arange(size) + 0.5, frequencies) / size) / frequencies**decay
    curve = BSpline(np.r_[[low] * (degree + 1), inner, [high] * (degree + 1)], waves, degree)
    return lambda x: np.asarray(curve(x.clip(low, high)).T)
