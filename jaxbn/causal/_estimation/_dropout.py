"""Weighting for the cases that lack the outcome."""

import numpy as np

from jaxbn.causal._estimation._fit import IDENTITY, LOGIT
from jaxbn.causal._estimation._selection import outcome_model, predictor
from jaxbn.causal._estimation._terms import Terms
from jaxbn.causal._graph import Names
from jaxbn.causal._question import Question
from jaxbn.core import Dataset, InputError
from jaxbn.core.internal import Floats, listed

_HOPELESS, _MOST_HOPELESS = 0.02, 0.1
"""At most this share of the cases may have so low a chance of showing the outcome."""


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
