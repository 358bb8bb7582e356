"""The estimates of one question under any adjustment, their checks, and the result."""

import copy
import functools
import math
from collections.abc import Iterator
from typing import Any, TypedDict

import numpy as np

from jaxbn.causal._cases import Cases
from jaxbn.causal._contrasts import Estimate, Resamples, figures
from jaxbn.causal._estimation import (
    Linearised,
    Weighing,
    as_effect,
    completed_outcomes,
    covariances,
    doubly_robust,
    drawn,
    pooled,
    strength,
)
from jaxbn.causal._graph import Names
from jaxbn.causal._overlap import Overlap, Weighed, check_support, overlap_of
from jaxbn.causal._positivity import never_treated
from jaxbn.causal._question import Adjustment, Question
from jaxbn.causal._result import Effect, Learner
from jaxbn.core import Dag, Dataset, InputError
from jaxbn.core.internal import Bools, Floats, listed, one_blas_thread, warn
from jaxbn.learning.internal import Recipe

_STRONG_INSTRUMENT = 10
"""The usual least F statistic (Staiger and Stock 1997)."""


class _Facts(TypedDict, total=False):
    """Fields of the result that become known along the way."""

    n_imputed: int
    overlap: Overlap | None
    instrument_strength: float
    unobserved: Names
    selected: Names
    _learned: Learner
    _from_tiers: bool
    _given: tuple[Dataset, Dag, dict[str, Any]]


class Study:
    """A question with its cases."""

    def __init__(self, question: Question, table: Dataset, recipe: Recipe, level: float) -> None:
        self.question, self.recipe, self.level = question, recipe, level
        self.cases, self.facts = Cases(question, table, recipe), _Facts()
        self._estimated = functools.cache(self._estimate)

    def adjusted(self, adjustment: Adjustment | None) -> Estimate:
        """The estimate under an adjustment, or with None under no effect at all."""
        question = self.question
        if adjustment is not None:
            return _as_effect(question, self._estimated(adjustment)[0])
        like = self._crude
        tables = (
            self.cases.seen.take(each.in_subgroup(self.cases.seen)) for each in question.subgroups
        )
        own = np.array([np.average(question.outcomes(x), 0, x.weights) for x in tables])
        means = np.broadcast_to(own.repeat(len(question.comparisons), 0)[:, None], like.means.shape)
        return Estimate(means, np.broadcast_to(means, like.draws.shape), np.nan * like.scales)

    @one_blas_thread()
    def _estimate(self, adjustment: Adjustment) -> tuple[Estimate, list[Weighed]]:
        """With an instrument it is that of the two covariances."""
        question, names = self.question, adjustment.variables
        tables = self.cases.completions(names)
        later = tuple(name for name in self.cases.auxiliary if name not in names)
        parts, weighed = [], []
        for subgroup in question.subgroups:
            found: list[tuple[Linearised, list[Weighing]]] = []
            for table in self._tables(tables, subgroup, (*names, *later), self.cases.rows):
                known = (*names, *(v for v in self.question.roles if v not in question.treatments))
                outcomes = completed_outcomes(question, table, known, later)
                found.append(_linearised(question, table, outcomes, adjustment))
            parts.append(pooled([each for each, _ in found]))
            weighed.append(Weighed(subgroup, table, found[-1][1]))
        return _drawn(question, parts), weighed

    def _tables(
        self, tables: list[Dataset], subgroup: Question, names: Names, rows: Bools
    ) -> Iterator[Dataset]:
        names = tuple(dict.fromkeys((*names, *self.question.roles, subgroup.outcome)))
        for table in tables:
            own = table.take(rows & subgroup.in_subgroup(table)).select(names)
            yield own.distinct() if own.weight_kind == "counts" and own.groups is None else own

    @functools.cached_property
    def _crude(self) -> Estimate:
        """The cases that show the outcome, compared as they were treated."""
        question, nothing = self.question, Adjustment(())
        plain = copy.copy(question)
        plain.estimand, plain.mediator = "all", None
        plain.instruments = question.treatments * bool(question.instruments)  # for least squares
        rows, parts = self.cases.are_seen, []
        for subgroup in question.subgroups:
            [table] = self._tables([self.cases.table], subgroup, (), rows)
            parts.append(_linearised(plain, table, plain.outcomes(table), nothing)[0])
        means, draws, scales = _as_effect(plain, _drawn(plain, parts))
        at = np.arange(len(means)).repeat(len(question.comparisons) // len(plain.comparisons))
        return Estimate(means[at], draws[:, at], scales[at])

    def check(self, adjustment: Adjustment | None) -> tuple[str, ...]:
        """Refuse an estimate that the rows cannot support, and warn of one that they hardly do."""
        if adjustment is None:
            return ()
        question, (estimate, weighed) = self.question, self._estimated(adjustment)
        self.facts["n_imputed"] = self.cases.n_missing((*adjustment.variables, *question.roles))
        if question.instruments:
            return self.warned(self._of_instruments(strength(estimate)))
        found = check_support(question, weighed, adjustment)
        if adjustment.variables:
            self.facts["overlap"] = overlap_of(question, weighed, adjustment)
        named = self.never_treated(adjustment.variables)
        return self.warned(named) + tuple(found) if named else self.warned(found)

    def under(
        self, adjustment: Adjustment, *, is_ruled_out: bool = False, cautions: Names = ()
    ) -> Effect:
        """The result of one adjustment, which for an effect ruled out gives only the interval."""
        self.cases.allow_for_order(adjustment.variables)
        facts: dict[str, Any] = {
            "cautions": self.check(adjustment) + cautions,
            "adjustment_set": adjustment.variables,
        }
        readings = [self.adjusted(None)] * is_ruled_out + [self.adjusted(adjustment)]
        method = "instrument" if self.question.instruments else "adjustment"
        method = "ruled out" if is_ruled_out else method
        return self.result(readings[:1], [(readings, 1)], method=method, **facts)

    def never_treated(self, names: Names) -> list[str]:
        if len(self.question.treatments) > 1:
            return []
        table = self.cases.completions(names)[0]
        return never_treated(self.question, table.take(self.cases.rows), names)

    def _of_instruments(self, strength: float) -> list[str]:
        from scipy.special import ndtri

        question, self.facts["instrument_strength"] = self.question, strength
        weak = f"{listed(question.instruments)} hardly moves {question.treatment!r}"
        weak += f" (F = {strength:.1f})"
        if math.sqrt(strength) <= ndtri((1 + self.level) / 2):
            raise InputError(f"the instrument {weak}, so the interval would have no ends")
        return [f"The instrument {weak}, so trust only the interval."] * (
            strength < _STRONG_INSTRUMENT
        )

    @staticmethod
    def warned(sentences: list[str]) -> tuple[str, ...]:
        for sentence in sentences:
            warn(sentence)
        return tuple(sentences)

    def result(
        self, readings: list[Estimate], resamples: Resamples = (), tail: float = 0, **fields: Any
    ) -> Effect:
        """The result. By default the interval is that of the one reading, and has usual tails."""
        usual = (1 - self.level) / 2
        resamples = resamples or [(readings[:1], 1)]
        return Effect(
            **self.question.described(),
            **figures(self.question, readings, self._crude, resamples, (tail or usual, usual)),
            level=self.level,
            **{**self.cases.described(), **self.facts, **fields},
        )


def _linearised(
    question: Question, table: Dataset, outcomes: Floats, adjustment: Adjustment
) -> tuple[Linearised, list[Weighing]]:
    if question.instruments:
        return covariances(question, table, outcomes, adjustment), []
    return doubly_robust(question, table, outcomes, adjustment)


def _drawn(question: Question, subgroups: list[Linearised]) -> Estimate:
    return drawn(subgroups, are_probabilities=not (question.is_mean or question.instruments))


def _as_effect(question: Question, estimate: Estimate) -> Estimate:
    return as_effect(question, estimate) if question.instruments else estimate
