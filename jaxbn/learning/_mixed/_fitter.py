"""Fitting any family of a complete table with numeric columns, each by the method for its kind."""

import dataclasses
import functools

import numpy as np

from jaxbn.continuous import Categorical, MixedDataset, MixedNetwork
from jaxbn.continuous.internal import (
    AnyFamily,
    Columns,
    LinearFamilies,
    LogisticFamilies,
    NumericScore,
)
from jaxbn.core import Dag
from jaxbn.core.internal import Engine
from jaxbn.learning._counts import normalised
from jaxbn.scores import Score
from jaxbn.scores.internal import family_counts


class Fitter:
    """Fits families, and keeps them.

    Args:
        table: A complete table.
        score: The score whose priors are used, or None for maximum likelihood.
        observed: The table before it was completed, if it was. Filled cells were not observed, so a
            family's posterior is widened to the number of cases in which all of it was.
    """

    def __init__(
        self, table: MixedDataset, score: Score | None, observed: MixedDataset | None = None
    ) -> None:
        self._table, self._score, self._observed = table, score, observed
        self._columns = Columns(table)
        self._numeric = NumericScore(criterion="loglik")
        if score is not None:
            self._numeric = score._numeric_score(table)
            if self._numeric.prior is None and not self._numeric.unit_variances:
                # A prior that nobody chose must not blur a relation that is nearly exact.
                self._numeric = dataclasses.replace(self._numeric, criterion=None, averaged=True)
        self._linear = LinearFamilies(self._columns, self._numeric, Engine())
        self._kept: dict[tuple[str, tuple[str, ...]], AnyFamily] = {}

    @functools.cached_property
    def _logistic(self) -> LogisticFamilies:
        return LogisticFamilies(self._columns, self._numeric)

    def network(self, dag: Dag, name: str = "") -> MixedNetwork:
        """The structure, fitted."""
        domain = self._table.domain
        families = {
            v: self.family(v, tuple(sorted(dag.parents(v), key=domain.index))) for v in domain
        }
        return MixedNetwork(domain, families, name=name)

    def family(self, child: str, parents: tuple[str, ...]) -> AnyFamily:
        if (child, parents) not in self._kept:
            self._kept[child, parents] = self._fitted(child, parents)
        return self._kept[child, parents]

    def _fitted(self, child: str, parents: tuple[str, ...]) -> AnyFamily:
        is_numeric, seen = self._table.domain.numeric, self._share_seen((*parents, child))
        discrete = tuple(name for name in parents if name not in is_numeric)
        numeric = tuple(name for name in parents if name in is_numeric)
        if child in is_numeric:
            return self._linear.fit(child, discrete, numeric, seen)
        if numeric:
            return self._logistic.fit(child, discrete, numeric, seen)
        dag = Dag([*parents, child], [(parent, child) for parent in parents])
        part = self._table.select(dag.variables)
        counts = family_counts(dag, part)[child]
        if self._score is not None:
            score = self._score._for_discrete_columns()
            counts = score._posteriors(part.domain, dag, {child: counts})[child]
        return Categorical(discrete_parents=parents, table=normalised(counts), counts=counts * seen)

    def _share_seen(self, names: tuple[str, ...]) -> float:
        data = self._observed
        if data is None or data.is_complete:
            return 1.0
        is_whole = ~np.isnan([data.column(name) for name in names]).any(axis=0)
        return max(float(data.weights @ is_whole), min(1.0, data.n_cases)) / data.n_cases
