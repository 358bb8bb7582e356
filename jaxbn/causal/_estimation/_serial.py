"""Rows that depend on their neighbours, as those of a series do.

That matters to an effect only if the treatment and the outcome both do, beyond what the covariates
explain. Such rows are cut into long blocks, which are then treated as groups.
"""

import numpy as np

from jaxbn.causal._estimation._fit import FREE, IDENTITY, Fit
from jaxbn.causal._estimation._terms import Terms
from jaxbn.causal._graph import Names
from jaxbn.causal._question import Question
from jaxbn.core import Dataset, InputError
from jaxbn.core.internal import Floats, Ints

_SURPRISE, _LEAST_INFLATION = 3.3, 1.2
"""The z-score that each autocorrelation must have, and the factor on the variance that matters."""
_FEWEST_BLOCKS, _MOST_BLOCKS, _MEMORIES_IN_A_BLOCK = 6, 20, 5


def serial_blocks(question: Question, table: Dataset, covariates: Names) -> Ints | None:
    """[rows] each one's block, or None if the order of the rows shows no dependence."""
    is_counted = table.weight_kind == "counts" and (table.weights != 1).any()
    if table.groups is not None or is_counted or _is_sorted(question, table, covariates):
        return None
    terms, outcomes = Terms(table), table.column(question.outcome)
    causes = [table.column(name) for name in question.instruments or question.treatments]

    def left(values: Floats, names: Names) -> Floats:
        group = ((), *(((name, "line"),) for name in names))
        return Fit(terms, values, IDENTITY, {group: FREE}).residuals

    after = _autocorrelations(left(outcomes, (*covariates, *question.treatments)))
    if after[0] * len(table) ** 0.5 < _SURPRISE:
        return None
    moves = max((left(each, covariates) for each in causes), key=lambda x: _autocorrelations(x)[0])
    before = _autocorrelations(moves)
    # Bartlett's formula, up to the first lag that is not positive, or a geometric decay if larger.
    products, first = before * after * np.cumprod((before > 0) & (after > 0)), before[0] * after[0]
    inflation = max(1 + 2 * products.sum(), (1 + first) / (1 - first))
    if before[0] * len(table) ** 0.5 < _SURPRISE or inflation < _LEAST_INFLATION:
        return None
    count = min(int(len(table) / (_MEMORIES_IN_A_BLOCK * inflation)), _MOST_BLOCKS)
    if count < _FEWEST_BLOCKS:
        raise InputError(
            f"neighbouring rows depend on each other, in {question.treatment!r} and in "
            f"{question.outcome!r}, so these {len(table):,} are worth about "
            f"{max(len(table) / inflation, 1):.0f} independent ones, and unrelated series often "
            "look related; for a series use the changes from row to row, or learn it with time "
            "(--time); if the rows come in groups name those (--groups); and if they were only "
            "sorted, shuffle them"
        )
    # Each block holds an equal part of what the estimate rests on.
    shares = (moves**2).cumsum() / (moves @ moves)
    return np.asarray(np.minimum(shares * count, count - 1), np.int32)


def _is_sorted(question: Question, table: Dataset, covariates: Names) -> bool:
    """Whether the rows are in the outcome's order, throughout or within each kind of case."""
    steps = np.diff(table.column(question.outcome))
    rises, falls = sorted([(steps > 0).sum(), (steps < 0).sum()])
    names = (*covariates, *question.treatments, *question.instruments)
    kinds = table.select(name for name in names if name not in table.domain.numeric)
    n_kinds = len(kinds.distinct()) if kinds.variables else 1
    return bool(rises <= max(falls / 10, min(n_kinds, len(table) / 20)))


def _autocorrelations(values: Floats) -> Floats:
    """At lags from 1."""
    power = abs(np.fft.rfft(values, 2 * len(values))) ** 2
    covariances = np.fft.irfft(power)[: max(len(values) // 4, 2)]
    return np.asarray(covariances[1:] / (covariances[0] + 1e-300))
