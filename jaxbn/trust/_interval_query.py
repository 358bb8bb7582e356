"""Answering a query over many structures, with an interval.

Each structure gets a number of draws in proportion to its weight. For each draw, its tables are
sampled from their posterior and the query is answered exactly (see `_draws`). The interval is a
pair of quantiles of those answers.

Where the rows have groups, a second set of answers is drawn under random weights for the groups.
The interval covers both, because a state that few groups show can seem surer by group than by row.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from jaxbn._deferred import kernels
from jaxbn.continuous.internal import takes_only_tables
from jaxbn.core import Dag, Domain, InputError
from jaxbn.core.internal import (
    Floats,
    check_integer,
    check_positive,
    check_same_variables,
    on_device,
    progress_bar,
)
from jaxbn.inference.internal import Evidence
from jaxbn.learning import LearnResult
from jaxbn.learning.internal import Recipe
from jaxbn.search import McmcResult, SearchResult
from jaxbn.trust._bootstrap import Bootstrap, complete_table
from jaxbn.trust._draws import GroupPosteriors, Posteriors, drawn_answers, filled_by_row
from jaxbn.trust._family_draws import drawn_family_answers
from jaxbn.trust._fixed import FixedRecipe
from jaxbn.trust._interval_result import Interval
from jaxbn.trust._over_time import (
    Cases,
    arcs_for_a_query,
    as_rows,
    check_intervention,
    on_rows,
    with_the_past,
)
from jaxbn.trust._resampling import check_groups, count_groups, interval_tail
from jaxbn.trust._table_rows import MeanInterval, StateInterval

States = Mapping[Any, Any] | None
Structures = Bootstrap | SearchResult

_CUT_SHORT = ("time_limit", "interrupted")

_MOST_REFITS = 500
"""With groups and numbers each draw is a new fit, so fewer are made."""


def question_text(domain: Domain, variable: str, given: States, do: States) -> str:
    """A query in words, such as "P(lung | smoke=yes)", or "E(weight)" for a numeric variable."""
    parts = Evidence(domain, given, do).described()
    letter = "E" if variable in domain.numeric else "P"
    return f"{letter}({variable} | {', '.join(parts)})" if parts else f"{letter}({variable})"


class IntervalQuery:
    """A query that is checked against the table when it is made, before any long work."""

    def __init__(
        self,
        recipe: Recipe,
        cases: Cases,
        variable: object,
        given: States,
        do: States,
        level: float,
        draws: int,
    ) -> None:
        _, data, self._group_kind = as_rows(recipe, cases)
        self.data, self._recipe = data, recipe
        if recipe.timing is not None:
            check_intervention(do)
        self._variable = data.variables[data.domain.index(variable)]
        self._question = question_text(data.domain, self._variable, given, do)
        self._evidence = Evidence(data.domain, given, do)
        self._level, self._draws = check_positive("level", level), check_integer("draws", draws, 10)
        if self._level >= 1:
            raise InputError(f"level must be a probability below 1, such as 0.9, not {level!r}")

    @on_device("learned.recipe.device")
    def answer(self, learned: LearnResult, source: Structures, seed: int) -> Interval:
        rng = np.random.default_rng([check_integer("seed", seed), 1])  # not the bootstrap's stream
        over, dags, weights = _weighted(source)
        check_same_variables(self.data.variables, dags[0].variables)
        if self._recipe.timing is not None:
            learned = replace(on_rows(learned), data=self.data)
            past = arcs_for_a_query(self._recipe, learned)
            dags = [with_the_past(dag, past) for dag in dags]
        structures = _draws_per_structure(dags, weights, self._draws, rng)
        data, variable, n_groups = self.data, self._variable, count_groups(self.data)
        if not isinstance(source, Bootstrap):
            check_groups(data, self._group_kind)
        with progress_bar("interval", show=learned.recipe.progress):
            answers = self._answers(learned, structures, rng, by_group=False)
            ends = _middle(answers, (1 - self._level) / 2)
            if n_groups is not None:
                draws = min(self._draws, _MOST_REFITS) if data.domain.numeric else self._draws
                again = _draws_per_structure(dags, weights, draws, rng)
                by_group = self._answers(learned, again, rng, by_group=True)
                low, high = _middle(by_group, interval_tail(data, self._level))
                ends = np.array([np.minimum(ends[0], low), np.maximum(ends[1], high)])
        total, *cases = self._matching_cases().tolist()
        if not (is_numeric := variable in data.domain.numeric):
            # A weak prior is almost sure that a state which was never seen is impossible. N cases
            # cannot show that, so the interval is widened.
            sample_size = data.n_cases + learned.score.prior_strengths(data.variables).min()
            ends = np.clip(ends + np.c_[[-0.5, 0.5]] / sample_size, 0, 1)
        figures = (answers.mean(axis=0).tolist(), *ends.tolist(), cases)
        states = () if is_numeric else data.domain.states(variable)
        return Interval(
            variable=variable,
            question=self._question,
            states=tuple(map(StateInterval, states, *figures)),
            mean=MeanInterval(*(each[0] for each in figures)) if is_numeric else None,
            matching_cases=total,
            level=self._level,
            over=over,
            n_structures=len({dag for dag, _ in structures}),
            stop_reason=source.stop_reason if source.stop_reason in _CUT_SHORT else "finished",
            n_groups=n_groups,
            group_kind=self._group_kind,
        )

    @on_device("learned.recipe.device")
    def drawn_answers(self, learned: LearnResult, seed: int) -> Floats:
        """[draws, states] under the result's own structure, and by groups if there are any."""
        rng, by_group = np.random.default_rng([seed, 1]), self.data.groups is not None
        draws = min(self._draws, _MOST_REFITS) if by_group else self._draws
        return self._answers(learned, [(learned.dag, draws)], rng, by_group=by_group)

    def _answers(
        self,
        learned: LearnResult,
        structures: Sequence[tuple[Dag, int]],
        rng: np.random.Generator,
        *,
        by_group: bool,
    ) -> Floats:
        """[draws, states] the query's answers, or for a numeric variable [draws, 1] its means."""
        data, variable = self.data, self._variable
        filled = filled_by_row(learned) if by_group else complete_table(learned)
        evidence = self._evidence
        if not takes_only_tables(data):
            return drawn_family_answers(
                learned, filled, structures, variable, evidence, rng, by_group=by_group
            )
        posteriors = (GroupPosteriors if by_group else Posteriors)(data, filled, learned.score)
        device = kernels.choose_device(learned.recipe.device)
        return drawn_answers(posteriors, structures, variable, evidence, rng, device)

    def _matching_cases(self) -> Floats:
        """The number of cases that match the evidence, followed by that number for each state.

        A case matches only if exactly the variables in `do` were set in it.
        """
        data, evidence, weights = self.data, self._evidence, self.data.weights.copy()
        for name in data.variables:
            weights *= data.was_set(name) == (name in evidence.was_set)
        for name, value in evidence.values.items():
            weights *= data.column(name) == value
        for name, (low, high) in evidence.ranges.items():
            weights *= (low <= data.column(name)) & (data.column(name) <= high)
        column = data.column(self._variable)
        if self._variable in data.domain.numeric:
            return np.array([weights.sum(), weights @ ~np.isnan(column)])
        states = np.arange(len(data.domain.states(self._variable)))
        return np.append(weights.sum(), weights @ (column[:, None] == states))


def _middle(answers: Floats, tail: float) -> Floats:
    return np.asarray(np.quantile(answers, [tail, 1 - tail], axis=0))


def _weighted(source: Structures) -> tuple[str, Sequence[Dag], Sequence[float]]:
    """The name of the source, its structures and their weights."""
    if isinstance(source, Bootstrap):
        return "bootstrap", source.structures, [1.0] * len(source.structures)
    if isinstance(source, LearnResult) and isinstance(source.recipe, FixedRecipe):
        return "structure", [source.dag], [1.0]
    over, kept = ("mcmc", source.samples) if isinstance(source, McmcResult) else ("top", source.top)
    return over, [each.dag for each in kept], [each.probability for each in kept]


def _draws_per_structure(
    dags: Sequence[Dag], weights: Sequence[float], draws: int, rng: np.random.Generator
) -> list[tuple[Dag, int]]:
    """Divide the draws by systematic sampling, which gives each its share to within one draw."""
    ends = np.cumsum(weights)
    counts = np.diff(np.floor(ends / ends[-1] * draws + rng.random()), prepend=0)
    return [(dag, int(count)) for dag, count in zip(dags, counts, strict=True) if count]
