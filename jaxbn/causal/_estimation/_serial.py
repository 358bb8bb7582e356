"""Rows that depend on their neighbours, as those of a series do.

That matters to an effect only if the treatment and the outcome both do, beyond what the covariates
explain. Such rows are cut into long blocks, which are then treated as groups. A course that the two
share is confounding, which no interval mends, so it is refused.
"""

import numpy as np

from jaxbn.causal._estimation._fit import FREE, IDENTITY, Fit
from jaxbn.causal._estimation._selection import predictor
from jaxbn.causal._estimation._terms import Terms
from jaxbn.causal._graph import Names
from jaxbn.causal._question import Question
from jaxbn.core import Dataset, InputError
from jaxbn.core.internal import Floats, Ints

_SURPRISE, _LEAST_INFLATION = 3.3, 1.2
"""The z-score that each autocorrelation must have, and the factor on the variance that matters."""
_FEWEST_BLOCKS, _MOST_BLOCKS, _MEMORIES_IN_A_BLOCK = 6, 20, 5
_NEIGHBOURS, _LONGEST_SEASON, _SURPRISE_OF_A_COURSE = 5, 24, 2.3


def serial_blocks(question: Question, table: Dataset, covariates: Names) -> Ints | None:
    """[rows] each one's block, or None if the order of the rows shows no dependence."""
    is_counted = table.weight_kind == "counts" and (table.weights != 1).any()
    if table.groups is not None or is_counted or _is_sorted(question, table, covariates):
        return None
    terms, lines = Terms(table), {((), *(((name, "line"),) for name in covariates)): FREE}
    columns = [
        *map(table.column, (question.outcome, *(question.instruments or question.treatments)))
    ]
    if not _both_persist([Fit(terms, each, IDENTITY, lines).residuals for each in columns]):
        return None
    # Rows that were sorted by a covariate seem to persist, until its curves are taken out too.
    outcomes, *causes = left = [
        predictor(terms, x, IDENTITY, covariates).residuals for x in columns
    ]
    if not _both_persist(left):
        return None
    moves = max(causes, key=lambda each: _autocorrelations(each)[0])
    errors = outcomes - moves * (moves @ outcomes) / (moves @ moves)
    inflation = _inflation(moves, errors)
    count = min(int(len(table) / (_MEMORIES_IN_A_BLOCK * inflation)), _MOST_BLOCKS)
    if count < _FEWEST_BLOCKS or (not question.instruments and _share_a_course(moves, errors)):
        raise InputError(
            f"neighbouring rows depend on each other, in {question.treatment!r} and in "
            f"{question.outcome!r}, and unrelated series often look related; for a series, adjust "
            "for a column of the time or the season, use the changes from row to row, or learn it "
            "with time (--time); if the rows come in groups, name those (--groups); and if they "
            "were only sorted, shuffle them"
        )
    if inflation < _LEAST_INFLATION:
        return None
    # Each block holds an equal part of what the estimate rests on.
    shares = (moves**2).cumsum() / (moves @ moves)
    return np.asarray(np.minimum(shares * count, count - 1), np.int32)


def _both_persist(residuals: list[Floats]) -> bool:
    """Whether the first does, and any of the others."""
    first, *others = (_autocorrelations(x)[:_NEIGHBOURS].cumsum() for x in residuals)
    bounds = _SURPRISE * np.sqrt(np.arange(1, len(first) + 1) / len(residuals[0]))
    return bool((first > bounds).any() and any((each > bounds).any() for each in others))


def _inflation(moves: Floats, errors: Floats) -> float:
    """How much the slope's variance exceeds that among independent rows."""
    a, b = _autocorrelations(moves), _autocorrelations(errors)
    # Bartlett's formula, up to the first lag that is not positive, or a geometric decay if larger.
    products, first = a * b * np.cumprod((a > 0) & (b > 0)), a[0] * b[0]
    return float(max(1 + 2 * products.sum(), (1 + first) / (1 - first)))


def _share_a_course(moves: Floats, errors: Floats) -> bool:
    """Whether the neighbours' treatments predict the outcome too, as under a trend or a season."""
    likeness = _autocorrelations(moves)[:_LONGEST_SEASON]
    around = np.convolve(moves, np.r_[likeness[::-1], 0, likeness], "same")
    around *= moves.std() / around.std()
    shared = (around @ moves) / (moves @ moves)
    around -= shared * moves
    score = around @ errors / np.sqrt((around @ around) * errors.var() * _inflation(around, errors))
    # The change in the slope, in its standard errors, if they were adjusted for.
    change = score * shared * np.sqrt((moves @ moves) / (around @ around))
    return bool(
        abs(score) > _SURPRISE_OF_A_COURSE and abs(change) > 1 and around.var() > moves.var() / 100
    )


def _is_sorted(question: Question, table: Dataset, covariates: Names) -> bool:
    """Whether the rows are in the outcome's order, throughout or within each kind of case."""

    def turns(name: str) -> list[int]:
        """How many steps go the rarer way, and how many the commoner."""
        steps = np.diff(table.column(name))
        return sorted([(steps > 0).sum(), (steps < 0).sum()])

    numeric = table.domain.numeric
    for rarer, commoner in (turns(name) for name in question.treatments if name in numeric):
        if 3 * rarer < commoner:  # both grow
            return False
    kinds = table.select(v for v in (*covariates, *question.roles) if v not in numeric)
    n_kinds = len(kinds.distinct()) if kinds.variables else 1
    return turns(question.outcome)[0] < min(n_kinds, len(table) / 10 + 1)


def _autocorrelations(values: Floats) -> Floats:
    """At lags from 1."""
    power = abs(np.fft.rfft(values, 2 * len(values))) ** 2
    covariances = np.fft.irfft(power)[: max(len(values) // 4, 2)]
    return np.asarray(covariances[1:] / (covariances[0] + 1e-300))
