"""The effect by an instrument, in the partially linear model of Chernozhukov et al. (2018).

The covariates' cross-fitted predictions are taken out of the instruments, the treatment and the
outcome. The effect is then the ratio of two covariances, which without covariates is Wald's. Both
are drawn, so the interval is Fieller's, and stays right when the instrument is not strong.
"""

import numpy as np

from jaxbn.causal._contrasts import Estimate
from jaxbn.causal._estimation._fit import IDENTITY, LOGIT, Fit, Link
from jaxbn.causal._estimation._sampling import Linearised, linearised
from jaxbn.causal._estimation._selection import added_groups, outcome_model, predictor
from jaxbn.causal._estimation._terms import Product, Terms
from jaxbn.causal._graph import Names
from jaxbn.causal._question import Adjustment, Question
from jaxbn.core import Dataset
from jaxbn.core.internal import Floats


def covariances(
    question: Question, table: Dataset, outcomes: Floats, adjustment: Adjustment
) -> Linearised:
    """The instruments' covariance with the treatment, in place of the control's mean, and that with
    the outcome, in place of the treated's.
    """
    terms, names, weights = Terms(table), adjustment.variables, table.weights

    def unexplained(fit: Fit) -> Floats:
        return fit.outcomes - fit.held_out if names else fit.residuals

    doses = table.column(question.treatment)
    doses = doses if question.is_dose else 1.0 * (doses == question.levels[1][0])
    columns = terms.matrix(_products(question, terms, doses, names))
    fits = [predictor(terms, *_as_modelled(each), names) for each in columns]
    confounding = [group for fit in fits for group in added_groups(fit)]
    instruments = np.array([*map(unexplained, fits)])
    instruments -= np.average(instruments, 1, weights)[:, None]
    models = [
        outcome_model(terms, x, IDENTITY, (), names, confounding) for x in (doses, *outcomes.T)
    ]
    left = np.array([*map(unexplained, models)])
    inverse = np.linalg.pinv((instruments * weights) @ instruments.T, 1e-9, hermitian=True)
    scores = (left[0] * weights) @ instruments.T @ inverse @ instruments
    if len(instruments) > 1:  # or many weak ones would fit the treatment's noise
        leverages = ((inverse @ instruments) * instruments).sum(axis=0)
        scores -= leverages * left[0] * (np.minimum(weights, 1) if terms.are_counts else weights)
    pulls = scores / (weights @ scores**2 + 1e-300)
    slopes = left @ (weights * pulls)
    errors = left - np.outer(slopes, scores)

    def paired(array: Floats) -> Floats:
        pair = np.stack(np.broadcast_arrays(array[:1], array[1:]))
        return np.array([pair] * len(question.comparisons))

    noise = np.sqrt(np.average(errors[1:] ** 2, 1, weights))
    of_outcome = np.array([[0 * pulls, pulls]] * len(question.comparisons))
    no_bias = paired(np.zeros((len(left), 1)))
    return linearised(table, paired(slopes), paired(errors * pulls), of_outcome, no_bias, noise)


def _products(question: Question, terms: Terms, doses: Floats, covariates: Names) -> list[Product]:
    """The instruments' lines, and any of their curves that move the treatment."""
    own = question.instruments
    lines: list[Product] = [((name, "line"),) for name in own]
    if own == question.treatments or not any(map(terms.is_numeric, own)):
        return lines
    found = predictor(terms, doses, IDENTITY, (*own, *covariates)).products
    curves = (x for x in found if x and all(name in own for name, _ in x))
    return [*dict.fromkeys((*lines, *curves))]


def _as_modelled(column: Floats) -> tuple[Floats, Link]:
    is_binary = len(np.unique(column)) == 2
    return (1.0 * (column == column.max()), LOGIT) if is_binary else (column, IDENTITY)


def strength(estimate: Estimate) -> float:
    """The F statistic of the instruments' hold on the treatment, in the weakest subgroup."""
    variances = estimate.draws[:, :, 0, 0].var(axis=0) + 1e-9
    return float((estimate.means[:, 0, 0].clip(0) ** 2 / variances).min())


def as_effect(question: Question, estimate: Estimate) -> Estimate:
    """The differences that the covariances imply, as means over a control of 0."""
    control, comparisons = question.levels[0][0], question.comparisons * len(question.subgroups)
    steps = np.array([[x.level[0] - control if question.is_dose else 1] for x in comparisons])

    def pairs(array: Floats) -> Floats:
        differences = steps * array[..., 1, :] / array[..., 0, :]
        return np.stack([0 * differences, differences], axis=-2)

    scales = abs(steps * estimate.scales / estimate.means[:, 0])
    return Estimate(pairs(estimate.means), pairs(estimate.draws), scales)
