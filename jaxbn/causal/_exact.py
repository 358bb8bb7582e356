"""The effect in a network, by a query for each level of the treatment.

A fitted network's parameters are taken as true. With an expert's network as the prior they are
drawn from their posterior, which gives an interval.
"""

import contextlib
import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from jaxbn.causal._contrasts import Estimate, figures
from jaxbn.causal._graph import CausalGraph
from jaxbn.causal._levels import choose_levels, divide, usual_doses
from jaxbn.causal._question import Question
from jaxbn.causal._result import Effect
from jaxbn.core import Dag, ImpossibleEvidenceError, InputError, Network
from jaxbn.core.internal import Floats, without_notices
from jaxbn.inference import query
from jaxbn.learning import LearnResult
from jaxbn.learning.internal import Recipe
from jaxbn.trust.internal import IntervalQuery, count_groups

_DRAWS = 2000

_Ask = Callable[[Mapping[str, Any], Mapping[str, Any] | None], Floats]
"""From what is given and what is set, to [1 + draws, states] the outcome's estimate and draws."""


def in_network(
    network: Network, question: Question, treated: Any, control: Any, recipe: Recipe
) -> Effect:
    """The network's own effect. It has no interval, because the parameters are taken as true."""
    _choose_levels(network, question, treated, control, recipe)
    answers = []

    def ask(given: Mapping[str, Any], do: Any) -> Floats:
        how: dict[str, Any] = {"seed": recipe.seed, "device": recipe.device}
        answers.append(query(network, question.outcome, given=given, do=do, **how))
        return np.reshape(getattr(answers[-1], "mean", answers[-1]), (1, -1))

    set_to, seen, has_path = _estimates(network.dag, question, ask, 0)
    method: Any = "weighting" if any(each.approximate for each in answers) else "exact"
    found = figures(question, [set_to], seen)
    return Effect(**question.described(), **found, method=method if has_path else "ruled out")


def in_posterior(
    fitted: LearnResult, question: Question, treated: Any, control: Any, level: float
) -> Effect:
    """The effect under the posterior of a given structure's parameters."""
    recipe, table = fitted.recipe, fitted.data
    _choose_levels(fitted.network, question, treated, control, recipe)

    def ask(given: Mapping[str, Any], do: Any) -> Floats:
        with without_notices():  # one seed gives every level the same parameters
            asked = IntervalQuery(recipe, table, question.outcome, given, do, level, _DRAWS)
            draws = question.as_asked(asked.drawn_answers(fitted, recipe.seed))
        return np.vstack([draws.mean(axis=0), draws])

    set_to, seen, has_path = _estimates(fitted.dag, question, ask, table.n_cases)
    return Effect(
        **question.described(),
        **figures(question, [set_to], seen, [([set_to], 1)], ((1 - level) / 2,) * 2),
        method="posterior" if has_path else "ruled out",
        level=level,
        n_cases=table.n_cases,
        n_groups=count_groups(table),
        _given=(table, fitted.dag, {"score": recipe.score, "seed": recipe.seed}),
    )


def _choose_levels(
    network: Network, question: Question, treated: Any, control: Any, recipe: Recipe
) -> None:
    if question.estimand != "all" or question.mediator or question.instruments:
        raise InputError(
            "a network's tables give the total effect on everyone; for estimand, mediator or "
            "instrument, give a table and the structure, without a prior"
        )
    how: dict[str, Any] = {"given": question.asked, "seed": recipe.seed, "device": recipe.device}
    quantiles = functools.cache(lambda name: query(network, name, **how).quantile)

    def usual_levels(name: str) -> list[float]:
        if name in network.domain.numeric:
            return usual_doses(quantiles(name))
        return [*range(len(network.domain.states(name)))]

    choose_levels(question, treated, control, usual_levels)
    if question.by in network.domain.numeric:
        divide(question, median=float(f"{quantiles(question.by)(0.5):.4g}"))
    elif question.by:
        divide(question, usual_levels(question.by))


def _estimates(
    dag: Dag, question: Question, ask: _Ask, cases: float
) -> tuple[Estimate, Estimate, bool]:
    """Under intervention and as observed, and whether any path carries an effect."""
    graphs = [
        CausalGraph(dag, name, question.outcome, question.given) for name in question.treatments
    ]
    has_path, found = any(each.has_causal_path for each in graphs), []
    for subgroup in question.subgroups:
        for level in map(question.setting, question.levels):
            set_to = ask(subgroup.asked, level if has_path else None)
            found.append([set_to, np.nan * set_to])
            with contextlib.suppress(
                ImpossibleEvidenceError
            ):  # a level that never occurs by itself
                found[-1][1] = ask({**subgroup.asked, **level}, None)
    shape = (len(question.subgroups), len(question.levels), 2, *set_to.shape)
    both = np.reshape(found, shape).transpose(2, 3, 0, 1, 4)
    under_do, seen = (Estimate.of_levels(question, x[0], x[1:], cases) for x in both)
    return under_do, seen, has_path
