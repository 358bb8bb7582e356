"""The rows that a question is answered from, and the estimates on them.

Rows that lack a treatment or a variable of the subgroup are left out. Rows that lack the outcome
still belong to the population, and missing cells of other variables are imputed.
"""

import copy
import functools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from jaxbn.causal._contrasts import Estimate, Resamples, figures
from jaxbn.causal._estimation import (
    Linearised,
    Weighing,
    as_effect,
    completed_outcomes,
    covariances,
    doubly_robust,
    drawn,
    imputations,
    pooled,
    serial_blocks,
    strength,
)
from jaxbn.causal._graph import Names
from jaxbn.causal._overlap import Weighed, check_support, overlap_of
from jaxbn.causal._positivity import never_treated
from jaxbn.causal._question import Adjustment, Question
from jaxbn.causal._result import Effect
from jaxbn.core import Dataset, InputError
from jaxbn.core.internal import Bools, Floats, listed, warn
from jaxbn.learning.internal import Recipe
from jaxbn.trust.internal import check_groups, count_groups

_STRONG_INSTRUMENT = 10
"""The usual least F statistic (Staiger and Stock 1997)."""


class Study:
    """A question with its table.

    Attributes:
        table: The rows that show the treatments and the subgroup's variables.
        usable: Those of them in which nothing but a treatment was set by an experiment.
        rows: Those of them that are in the subgroup.
        seen: The table of those that also show the outcome.
        facts: The fields of the result that are known so far.
    """

    def __init__(self, question: Question, table: Dataset, recipe: Recipe, level: float) -> None:
        self.question, self.recipe, self.level = question, recipe, level
        self.excluded = {"a cell is missing": table.n_left_out} if table.n_left_out else {}
        kept = table.weights > 0

        def exclude(rows: Any, reason: str) -> None:
            if count := int((kept & rows).sum()):
                self.excluded[reason] = count
            kept[rows] = False

        for name in (*question.treatments, *question.given):
            exclude(np.isnan(table.column(name)), f"{name} is missing")
        self.table, shown = table.take(kept), kept.copy()
        self.table = self.table.with_metadata(n_left_out=sum(self.excluded.values()))
        for name in set(table.variables).difference(question.treatments):
            exclude(table.was_set(name), "another variable was set")
        self.usable = kept[shown]
        exclude(~question.in_subgroup(table), "outside the subgroup")
        self.rows, n_rows = kept[shown], int(kept.sum())
        exclude(np.isnan(table.column(question.outcome)), f"{question.outcome} is missing")
        if not kept.any():
            reasons = "; ".join(f"{why}: {n:,}" for why, n in self.excluded.items())
            if question.evidence.values.keys() & table.domain.numeric.keys():
                reasons += "; a numeric variable takes a range, as in given={'age': (40, 60)}"
            raise InputError(f"no row is left to estimate the effect from ({reasons})")
        self.seen = table.take(kept)
        check_groups(self.seen)
        self.facts: dict[str, Any] = {"n_dropouts": n_rows - len(self.seen)}
        self._completions: dict[Names, list[Dataset]] = {}
        self._estimated = functools.cache(self._estimate)

    def for_learning(self) -> Dataset:
        """The rows that show the outcome too, in the subgroup or not."""
        table = self.table.take(~np.isnan(self.table.column(self.question.outcome)))
        return table.with_metadata(n_left_out=table.n_left_out + len(self.table) - len(table))

    def allow_for_order(self, covariates: Names) -> None:
        """Group rows that depend on their neighbours into blocks. Call it before estimating."""
        question = self.question
        table = self.table.select((*covariates, *self.question.roles, question.outcome))
        rows = np.flatnonzero(self.rows & ~table.is_missing.any(axis=1))
        if (
            len(rows) > 2
            and (blocks := serial_blocks(question, table.take(rows), covariates)) is not None
        ):
            groups = blocks[np.searchsorted(rows, range(len(table))).clip(0, len(rows) - 1)]
            self.table = self.table.with_metadata(groups=groups)
            self.facts["n_blocks"] = len(np.unique(blocks))

    def completions(
        self, covariates: Names, others: Names, *, of_outcome: bool = False
    ) -> list[Dataset]:
        """The table itself, or several in which the missing cells of these are imputed."""
        question, table = self.question, self.table
        covariates = tuple(dict.fromkeys((*question.given, *covariates)))
        names = tuple(dict.fromkeys((*covariates, *others, question.outcome)))
        needed = names if of_outcome else tuple(v for v in names if v != question.outcome)
        if table.select(needed).is_complete:
            return [table]
        for name in (name for name in needed if np.isnan(table.column(name)).all()):
            raise InputError(f"every cell of {name!r} is missing, so it cannot be adjusted for")
        # Those of a larger set serve too, which spares a fit for each resample's structure.
        key = next((each for each in self._completions if {*each} >= {*names}), names)
        if key not in self._completions:
            columns, found = [*map(table.domain.index, needed)], []
            for each in imputations(table.select(names), covariates, self.recipe):
                cells = np.array(table.cells)
                cells[:, columns] = np.transpose([each.column(name) for name in needed])
                found.append(table.with_cells(cells))
            self._completions[key] = found
        return self._completions[key]

    def n_missing(self, names: Names) -> int:
        return sum(int(np.isnan(self.table.column(name)[self.rows]).sum()) for name in names)

    def adjusted(self, adjustment: Adjustment | None) -> Estimate:
        """The estimate under an adjustment, or with None under no effect at all."""
        question = self.question
        if adjustment is not None:
            return _as_effect(question, self._estimated(adjustment)[0])
        like = self._crude
        tables = (self.seen.take(each.in_subgroup(self.seen)) for each in question.subgroups)
        own = np.array([np.average(question.outcomes(x), 0, x.weights) for x in tables])
        means = np.broadcast_to(own.repeat(len(question.comparisons), 0)[:, None], like.means.shape)
        return Estimate(means, np.broadcast_to(means, like.draws.shape), np.nan * like.scales)

    def _estimate(self, adjustment: Adjustment) -> tuple[Estimate, list[Weighed]]:
        """With an instrument it is that of the two covariances."""
        question, names = self.question, adjustment.variables
        tables = self.completions(names, self.question.roles)
        taken = {*names, *self.question.roles, question.outcome, *question.given}
        complete = (v for v in self.table.variables if not np.isnan(self.table.column(v)).any())
        later = tuple(v for v in complete if v not in taken) if self.facts["n_dropouts"] else ()
        parts, weighed = [], []
        for subgroup in question.subgroups:
            found: list[tuple[Linearised, list[Weighing]]] = []
            for table in self._tables(tables, subgroup, (*names, *later), self.rows):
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
        rows, parts = self.rows & ~np.isnan(self.table.column(question.outcome)), []
        for subgroup in question.subgroups:
            [table] = self._tables([self.table], subgroup, (), rows)
            parts.append(_linearised(plain, table, plain.outcomes(table), nothing)[0])
        means, draws, scales = _as_effect(plain, _drawn(plain, parts))
        at = np.arange(len(means)).repeat(len(question.comparisons) // len(plain.comparisons))
        return Estimate(means[at], draws[:, at], scales[at])

    def check(self, adjustment: Adjustment | None) -> tuple[str, ...]:
        """Refuse an estimate that the rows cannot support, and warn of one that they hardly do."""
        if adjustment is None:
            return ()
        question, (estimate, weighed) = self.question, self._estimated(adjustment)
        mediator = [question.mediator] if question.mediator else []
        self.facts["n_imputed"] = self.n_missing(
            (*adjustment.variables, *question.instruments, *mediator)
        )
        if question.instruments:
            return self.warned(self._of_instruments(strength(estimate)))
        found = check_support(question, weighed, adjustment)
        if adjustment.variables:
            self.facts["overlap"] = overlap_of(question, weighed, adjustment)
        return self.warned(self.never_treated(adjustment.variables) or found)

    def under(
        self, adjustment: Adjustment, *, is_ruled_out: bool = False, cautions: Names = ()
    ) -> Effect:
        """The result of one adjustment, which for an effect ruled out gives only the interval."""
        self.allow_for_order(adjustment.variables)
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
        table = self.completions(names, self.question.roles)[0]
        return never_treated(self.question, table.take(self.rows), names)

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
        usual, seen = (1 - self.level) / 2, self.seen
        resamples = resamples or [(readings[:1], 1)]
        return Effect(
            **self.question.described(),
            **figures(self.question, readings, self._crude, resamples, (tail or usual, usual)),
            level=self.level,
            n_cases=seen.n_cases,
            n_groups=count_groups(seen),
            excluded=self.excluded,
            _n_surveyed=len(seen) if seen.weight_kind == "survey" else None,
            **self.facts | fields,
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
