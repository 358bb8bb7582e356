"""Estimates of an effect that is identified, but not by adjustment, as through a front door.

If the variables are discrete, the formula is evaluated on the table's counts. A numeric outcome is
scaled to lie between 0 and 1 and then counted as a share of a case, which gives its mean.

With other numeric variables, each variable after the treatment is regressed linearly on those
before it, and the means are passed down. A variable in the treatment's district sees the treatment
that the case would have had anyway, and any other sees the one that is set. This holds whenever no
child of the treatment is in its district (Tian and Pearl 2002, Theorem 3).

Both are repeated on resamples of the table.
"""

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np

from jaxbn.causal._formula import Conditional, check_size, evaluated
from jaxbn.causal._identification import Identification
from jaxbn.causal._question import Question, linear_terms
from jaxbn.core import Dataset
from jaxbn.core.internal import Floats, only_discrete
from jaxbn.trust.internal import replicate_weights

_AT_ONCE = 25
"""So many resamples are worked on together. It bounds memory."""

_Means = Callable[[Floats, np.random.Generator | None], Floats]
"""From [draws, rows] weights to [draws, levels, states]. With no generator, the estimate itself."""


def needs_linearity(question: Question, found: Identification) -> bool:
    """Whether the estimate must be made by linear regressions. It refuses if it cannot be."""
    numeric = question.domain.numeric
    others = [name for name in found.relevant if name in numeric and name != question.outcome]
    district = found.district(question.treatment, found.relevant)
    if others and found.children(question.treatment) & set(district):
        raise only_discrete(others, "the estimate for this pattern of unobserved causes")
    return bool(others)


def by_formula(
    question: Question, found: Identification, table: Dataset, draws: int, seed: Sequence[int]
) -> tuple[Floats, Floats]:
    """[levels, states] the estimate, and its resamples, which one seed makes alike for all
    subgroups.

    The table has all rows, and not the subgroup's alone.
    """
    resampling, rng = np.random.default_rng(seed).spawn(2)
    if needs_linearity(question, found):
        means: _Means = functools.partial(_by_regressions, question, found, table)
    else:
        means = functools.partial(_by_counts, question, found, table)
    batches = range(math.ceil(draws / _AT_ONCE))
    drawn = [means(replicate_weights(table, _AT_ONCE, resampling), rng) for _ in batches]
    return means(table.weights[None], None)[0], np.concatenate(drawn)[:draws]


def _by_counts(
    question: Question,
    found: Identification,
    table: Dataset,
    weights: Floats,
    rng: np.random.Generator | None,
) -> Floats:
    outcomes = question.outcomes(table)
    low, span = outcomes.min(), np.ptp(outcomes) or 1.0
    if question.is_mean:
        outcomes = np.hstack([outcomes - low, span + low - outcomes]) / span

    @functools.cache
    def table_of(term: Conditional) -> Floats:
        own = outcomes if term.variable == question.outcome else linear_terms(table, term.variable)
        sizes = {name: len(table.domain.states(name)) for name in term.given}
        check_size(sizes | {term.variable: own.shape[1]})
        keys = np.zeros(len(table), np.intp)
        for name, size in sizes.items():
            keys = keys * size + table.column(name).astype(np.intp)
        n_keys = math.prod(sizes.values())
        counts = np.array(
            [[np.bincount(keys, w * each, n_keys) for each in own.T] for w in weights]
        )
        # Each row of the table gains one case, spread like all cases, so that none is empty.
        prior = (table.weights @ own + 0.5)[:, None] / (table.n_cases + own.shape[1] / 2)
        counts += prior if rng is None else rng.gamma(prior, size=counts.shape) + 1e-30
        shares = (counts / counts.sum(axis=1, keepdims=True)).swapaxes(1, 2)
        return np.asarray(shares.reshape(len(weights), *sizes.values(), -1))

    assert found.formula is not None
    names, values = evaluated(found.formula, table_of)
    means = []
    for (level,) in question.levels:
        fixed = question.evidence.values | {question.treatment: level}
        joint = values[:, *(int(fixed[name]) if name in fixed else slice(None) for name in names)]
        means.append(joint / joint.sum(axis=1, keepdims=True))
    stacked = np.stack(means, axis=1)
    return np.asarray(low + span * stacked[..., :1] if question.is_mean else stacked)


def _by_regressions(
    question: Question, found: Identification, table: Dataset, weights: Floats, rng: object
) -> Floats:
    treatment, levels = question.treatment, np.ravel(question.levels)
    terms = {name: linear_terms(table, name) for name in found.relevant}
    terms[question.outcome] = question.outcomes(table)
    weights = weights * question.in_subgroup(table) + 1e-300
    shares = weights / weights.sum(axis=1, keepdims=True)
    # Each shift is [draws, levels, terms] how far the intervention moves a variable's mean.
    set_to = linear_terms(table, treatment, levels) - (shares @ terms[treatment])[:, None]
    shifts = {name: np.zeros((*set_to.shape[:2], each.shape[1])) for name, each in terms.items()}
    district = found.district(treatment, found.relevant)
    for name in found.relevant[found.relevant.index(treatment) + 1 :]:
        given = found.conditional(name).given
        moved = shifts if name in district else shifts | {treatment: set_to}
        before = np.hstack([terms[each] for each in given])
        for i, share in enumerate(shares):
            weighted = (centred := before - share @ before).T * share
            slopes = np.linalg.pinv(weighted @ centred, 1e-10) @ (weighted @ terms[name])
            shifts[name][i] = np.hstack([moved[each][i] for each in given]) @ slopes
    means = (shares @ terms[question.outcome])[:, None] + shifts[question.outcome]
    return np.asarray(means if question.is_mean else means.clip(0, 1))
