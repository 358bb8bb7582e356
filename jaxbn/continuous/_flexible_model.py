"""Fitting a table's flexible families, all in one batch, on scales that they share."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxbn._deferred import kernels
from jaxbn.continuous._flexible import (
    COMPONENTS,
)
from jaxbn.continuous._flexible_problem import (
    BUFFERS,
    FOLDS,
    LARGE_HEAP,
    Fitted,
    Problem,
    of_scores,
    of_states,
)
from jaxbn.continuous._local_model import Names
from jaxbn.continuous._scale import Column, Scale, scale_of_states
from jaxbn.core import Dataset
from jaxbn.core.internal import Floats, one_blas_thread

_PARENT_KNOTS = 24


class FlexibleModel:
    """Fits flexible families to complete tables.

    Args:
        observed: The cells that were seen, which give each column its scale.
    """

    def __init__(self, observed: Dataset) -> None:
        self._observed, self._values = observed, observed.transformed()
        self._columns: dict[str, Column] = {}
        self._scales: dict[str, Scale] = {}

    def column(self, name: str) -> Column:
        if name not in self._columns:
            own = self._values[:, self._observed.domain.index(name)]
            self._columns[name] = Column(
                own, self._observed.weights, are_counts=self._observed.weight_kind != "survey"
            )
        return self._columns[name]

    def scale(self, name: str) -> Scale:
        if name not in self._scales:
            domain, column = self._observed.domain, self.column(name)
            if name in domain.numeric:
                self._scales[name] = column.scale()
            else:
                size = len(domain.states(name))
                self._scales[name] = scale_of_states(
                    np.bincount(column.values.astype(int), column.cases, size).astype(float)
                )
        return self._scales[name]

    def parent_line(self, name: str) -> tuple[Floats, Floats, Floats]:
        """A numeric parent's knots, scores and heap, as `numeric_inputs` takes them."""
        column = self.column(name)
        if len(column.values) < 2:  # a hidden or constant variable
            scores = np.linspace(-4, 4, _PARENT_KNOTS)
            return scores + column.values.sum(), scores, np.zeros(2)
        scale = self.scale(name)
        knots = np.interp(
            np.linspace(scale.scores[0], scale.scores[-1], _PARENT_KNOTS), scale.scores, scale.knots
        )
        heap = np.zeros(2)
        if len(scale.heaps) and column.cases.max() > LARGE_HEAP * column.cases.sum():
            heap = scale.heaps[0] + np.array([-0.5, 0.5]) * scale.step
            knots[1:-1][(heap[0] <= knots[1:-1]) & (knots[1:-1] <= heap[1])] = scale.heaps[0]
        return (
            np.sort(knots),
            np.interp(np.sort(knots), column.values, column.normal_scores()),
            heap,
        )

    @one_blas_thread()
    def fit(
        self, table: Dataset, families: Sequence[tuple[str, Names]], device: str | None = None
    ) -> list[Fitted]:
        """These families, in which every child takes two values or more."""
        table = _with_counts_as_rows(table)
        keys = _row_keys(table)
        problems = kernels.map_on_cores(lambda each: Problem(self, table, keys, *each), families)
        alike, found = defaultdict(list), dict[Problem, Any]()
        for each in problems:
            alike[0 if each.scale else kernels.padded_size(each.n_outputs, least=8)].append(each)
        on = kernels.choose_device(device)
        for n_states, group in alike.items():
            group.sort(key=lambda each: -len(each.whitening))
            width = kernels.padded_size(max(x.whitening.shape[1] for x in group), least=32)
            tasks = [each.task(width, n_states or 3 * COMPONENTS) for each in group]
            found |= dict(
                zip(
                    group,
                    kernels.train(of_states if n_states else of_scores, tasks, on),
                    strict=True,
                )
            )
        return kernels.map_on_cores(lambda each: each.fitted(*found[each]), problems)


def _with_counts_as_rows(table: Dataset) -> Dataset:
    """A row that counts many cases is split, or holding it out would hide its values altogether."""
    copies = (table.weights / max(1, table.n_cases / BUFFERS[-1] * 2)).astype(int).clip(1)
    if table.weight_kind == "survey" or not (copies > 1).any():
        return table
    rows = np.arange(len(table)).repeat(copies)
    return table.take(rows).with_weights((table.weights / copies)[rows])


def _row_keys(table: Dataset) -> tuple[Any, Any]:
    """A random number for each row, and one that the rows of a group share.

    They depend on the cells alone, so neither the order of the rows nor that of the columns
    matters.
    """

    def mixed(keys: Any) -> Any:
        keys = (keys ^ keys >> np.uint64(31)) * np.uint64(0x9E3779B97F4A7C15)
        return keys ^ keys >> np.uint64(29)

    own = np.zeros(len(table), np.uint64)
    for name in sorted(table.variables):
        own = mixed(mixed(own + np.uint64(1)) ^ np.array(table.column(name), float).view(np.uint64))
    order = np.argsort(own)
    repeats = np.arange(len(own)) - np.searchsorted(own[order], own[order])
    own[order] = mixed(mixed(own[order] + repeats.astype(np.uint64)))
    if table.groups is None or len(table.groups.labels) < 4 * FOLDS:
        return own, mixed(own)
    shared = np.zeros(len(table.groups.labels), np.uint64)
    np.add.at(shared, table.groups.numbers, own)
    return own, mixed(shared)[table.groups.numbers]
