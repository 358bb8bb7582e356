"""A prior network of any families, as imagined cases that are fitted together with the real ones.

Such a network has no conjugate prior, so its cases are drawn (an *equivalent database*, Heckerman,
Geiger and Chickering 1995, Section 5.6). Each family takes as many as give its real cases the
highest marginal likelihood, by Laplace's approximation, and that may be none.
"""

import math
from collections.abc import Mapping

import numpy as np

from jaxbn.continuous.internal import PRIOR_STRENGTHS, family_rows
from jaxbn.core import Dataset, Network
from jaxbn.core.internal import Conditional, Groups
from jaxbn.inference import sample

_ROWS_FOR_A_CASE = 8
"""Chance in the draws then adds only an eighth to the prior's own variance."""


class Imagined:
    """The cases that a prior network adds to a complete table.

    Attributes:
        rows: All that were drawn. A column that the network lacks is independent of the others.
    """

    def __init__(self, prior: Network, table: Dataset) -> None:
        self._table, n = table, int(max(PRIOR_STRENGTHS)) * _ROWS_FOR_A_CASE
        shared = table.domain.select(name for name in table.domain if name in prior.domain)
        picked = np.random.default_rng(0).choice(len(table), n, p=table.weights / table.n_cases)
        values = np.array(table.take(picked).values)
        values[:, [*map(table.domain.index, shared)]] = sample(prior, n).align(shared).values
        self.rows = Dataset(table.domain, values)

    def joined(self, ess: float) -> Dataset:
        """The table, followed by imagined rows that are worth so many cases."""
        table, more = self._table, self.rows.take(slice(int(ess * _ROWS_FOR_A_CASE)))
        is_set = table.intervened
        joined = Dataset(
            table.domain,
            np.vstack([table.values, more.values]),
            weights=np.append(table.weights, more.weights / _ROWS_FOR_A_CASE),
            intervened=None if is_set is None else np.pad(is_set, [(0, len(more)), (0, 0)]),
        )
        if (groups := table.groups) is not None:
            numbers = np.append(groups.numbers, len(groups.labels) + np.arange(len(more)))
            groups = Groups(tuple(map(str, range(numbers[-1] + 1))), numbers)
        return joined.with_metadata(weight_kind=table.weight_kind, groups=groups)

    def likeliest(self, child: str, fits: Mapping[float, Conditional]) -> float:
        """The best of these numbers of cases, given the family as it was fitted with each."""
        n_cases = self._table.weights @ ~self._table.was_set(child)
        imagined = {ess: _log_likelihood(self.rows, child, x) for ess, x in fits.items() if ess}

        def evidence(ess: float) -> float:
            misfit = (max(imagined.values()) - imagined[ess]) * ess / len(self.rows) if ess else 0
            cost = fits[0].n_parameters * math.log1p(n_cases / max(ess, 1)) / 2
            return _log_likelihood(self._table, child, fits[ess]) - misfit - cost

        return max(sorted(fits, reverse=True), key=evidence)


def _log_likelihood(table: Dataset, child: str, family: Conditional) -> float:
    values, cells, weights = family_rows(table, child, family.parents)
    return float(weights[weights > 0] @ family.log_prob(values, cells)[weights > 0])
