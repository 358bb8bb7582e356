"""Missing confounders, which are imputed, and missing outcomes, which are weighted for."""

import math
from typing import Any

import numpy as np

from jaxbn.causal._estimation._fit import IDENTITY, LOGIT
from jaxbn.causal._estimation._selection import outcome_model, predictor
from jaxbn.causal._estimation._terms import Terms
from jaxbn.causal._graph import Names
from jaxbn.causal._question import Question
from jaxbn.continuous import Transform
from jaxbn.core import Dag, Dataset, Domain, InputError
from jaxbn.core.internal import Floats, listed, without_notices
from jaxbn.inference import impute
from jaxbn.learning import fit
from jaxbn.learning.internal import Recipe

_IMPUTATIONS, _CASES_FOR_A_CELL = 10, 10
_HOPELESS, _MOST_HOPELESS = 0.02, 0.1
"""At most this share of the cases may have so low a chance of showing the outcome."""


def imputations(table: Dataset, covariates: Names, recipe: Recipe) -> list[Dataset]:
    """Completions of a table whose other columns come after the covariates, in its order.

    Each variable may depend on all before it. So the network that draws the cells holds whatever
    relation the estimator looks for, and imputing does not weaken it (Bartlett et al. 2015).
    """
    first = [name for name in covariates if not np.isnan(table.column(name)).any()]
    order = [*first, *(v for v in covariates if v not in first)]
    order += [name for name in table.variables if name not in order]
    arcs = [(a, b) for i, b in enumerate(order) if b not in first for a in order[:i]]
    if not table.domain.numeric and _is_sparse(table):
        # A network with a number in it may have flexible families in place of huge tables.
        domain = Domain({**{v: table.domain.states(v) for v in table.variables}, "\0": Transform()})
        table = table.padded(domain)
        table = table.with_cells(np.where(np.arange(len(domain)) < len(order), table.values, 0))
    how: dict[str, Any] = {"seed": recipe.seed, "device": recipe.device, "progress": False}
    with without_notices():
        network = fit(Dag(table.variables, arcs), table, score=recipe.score, **how)
        return [*impute(network, table, copies=_IMPUTATIONS, **how).copies]


def _is_sparse(table: Dataset) -> bool:
    return math.prod(table.domain.sizes.tolist()) * _CASES_FOR_A_CELL > table.n_cases


def completed_outcomes(
    question: Question, table: Dataset, covariates: Names, later: Names
) -> Floats:
    """[rows, states] stand-ins for the outcome, which have its mean among any kind of case.

    Each is a prediction, plus the residual over its chance of being seen. Variables that come
    `later` than the treatment may explain dropout too, unless they all but settle it.
    """
    outcomes, is_seen = question.outcomes(table), ~np.isnan(table.column(question.outcome))
    if is_seen.all():
        return outcomes
    terms, treatments = Terms(table), question.treatments
    for names in dict.fromkeys([(*covariates, *later), covariates]):
        staying = predictor(terms, 1.0 * is_seen, LOGIT, (*treatments, *names))
        chances = staying.held_out
        if np.average(staying.fitted < _HOPELESS, weights=table.weights) <= _MOST_HOPELESS:
            break
    else:
        raise InputError(
            f"{question.outcome!r} is nearly always missing for some values of "
            f"{listed((*treatments, *covariates))}, so the effect there would be a guess; choose a "
            "subgroup without those cases, with given (--given)"
        )
    terms = Terms(table.with_weights(table.weights * is_seen))
    odds, completed = 1 / chances.clip(_HOPELESS) - 1, []
    for own in outcomes.T:
        own = np.where(is_seen, own, np.resize(own[is_seen], len(own)))  # those have no weight
        model = outcome_model(
            terms, own, IDENTITY if question.is_mean else LOGIT, treatments, names, []
        )
        completed.append(np.where(is_seen, own + odds * (own - model.held_out), model.fitted))
    return np.transpose(completed)
