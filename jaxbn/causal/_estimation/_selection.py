"""Choosing a regression's curves and interactions, and how far each is shrunk, by the evidence.

Every variable has its line. Other groups of terms are added greedily while the marginal likelihood
gains more than chance would give (Tipping and Faul 2003), and their prior variances are then tuned
(MacKay 1992). Each round offers the products of what the last one found to matter.
"""

import collections
import heapq
import itertools
from collections.abc import Mapping, Sequence

import numpy as np

from jaxbn.causal._estimation._candidates import candidates
from jaxbn.causal._estimation._families import family_prediction
from jaxbn.causal._estimation._fit import FREE, IDENTITY, LOG, LOGIT, Fit, Link, inverse_root
from jaxbn.causal._estimation._terms import Group, Terms
from jaxbn.causal._graph import Names
from jaxbn.core import TooLargeError
from jaxbn.core.internal import Floats, Ints, check_deadline

_ROUNDS, _TUNING_STEPS, _MOST_ROWS = 4, 6, 20_000
_FEWEST_SPARE = 12
"""With fewer cases beyond the parameters, some curve would fit them all by chance."""
_MOST_LINES, _MOST_CELLS = 4000, 4 * 10**8

_ROUNDING = 1e-9
_GRID = 10 ** np.arange(-1, 8.1, 0.5)
"""Prior variances that are tried, as multiples of the variance of the best known coefficient."""

_CASES_FOR_A_LINE, _SLIGHT = 2.5, {IDENTITY: 100.0, LOG: 1.0, LOGIT: 1.0}
"""With so many cases each, an outcome's lines get this prior variance, which hardly shrinks them.
"""

_UNDERSMOOTHING = 4.0
"""An outcome's terms are shrunk less than predicts best, since in an effect noise averages out and
bias does not."""


CHOICE_OF_TERMS = 1.06
"""A standard error is raised by this factor, as influences leave out that the terms were chosen."""


def predictor(terms: Terms, outcomes: Floats, link: Link, covariates: Names) -> Fit:
    """The model that predicts best."""
    return _selected(terms, outcomes, link, (), covariates, None)


def outcome_model(
    terms: Terms,
    outcomes: Floats,
    link: Link,
    treatments: Names,
    covariates: Names,
    confounding: Sequence[Group],
) -> Fit:
    """A model for an effect. It holds the `confounding` groups, which predict the treatment."""
    return _selected(terms, outcomes, link, treatments, covariates, confounding)


def _selected(
    terms: Terms,
    outcomes: Floats,
    link: Link,
    treatments: Names,
    covariates: Names,
    confounding: Sequence[Group] | None,
) -> Fit:
    free, lines = _free(terms, treatments), tuple(((name, "line"),) for name in covariates)
    width, joint = terms.width((*free, *lines)), terms.joint_state(covariates)
    if width > _MOST_LINES or width * len(outcomes) > _MOST_CELLS:
        raise TooLargeError(
            f"the adjustment needs {width:,} terms on {len(outcomes):,} rows, and the limits are "
            f"{_MOST_LINES:,} terms and {_MOST_CELLS:,} cells; merge rare states or drop columns"
        )
    floors = {free: FREE}
    for group in filter(None, (lines, *confounding) if confounding is not None else ()):
        width += terms.width(group) * (group != lines)
        if width * _CASES_FOR_A_LINE <= terms.weights.sum():
            floors[group] = _SLIGHT[link]
    sample, rows = terms, np.arange(len(outcomes))
    if len(rows) > _MOST_ROWS:
        rows = np.sort(np.random.default_rng(0).choice(rows, _MOST_ROWS, replace=False))
        for name in (*treatments, *covariates, *joint):
            terms.shapes(name)  # from all rows
        sample = terms.take(rows)
    variances = {free: FREE} | ({lines: 1.0} if lines else {}) | floors
    fit = Fit(sample, outcomes[rows], link, variances)
    if link is IDENTITY and confounding is not None and lines:
        fit = _or_log_linear(fit)
    fit = _grown(fit, floors, treatments, covariates, joint)
    if _is_tangled(fit, covariates):
        values = family_prediction(terms, _untreated(fit, terms, outcomes, treatments), covariates)
        name = f"\0{hash(values.tobytes())}"
        sample.add(name, values[rows], is_numeric=True)
        terms.add(name, values, is_numeric=True)
        fit = _grown(fit, floors, treatments, (name, *covariates), joint)
    has_room = fit.n_parameters * _CASES_FOR_A_LINE <= fit.n_cases
    growth = _UNDERSMOOTHING if confounding is not None and has_room else 1.0
    variances = {k: v * (1 if v == floors.get(k) else growth) for k, v in fit.variances.items()}
    if sample is not terms or variances != fit.variances:
        fit = Fit(terms, outcomes, fit.link, variances, fit)
    fit.undersmoothing = growth
    return fit


def _grown(
    fit: Fit, floors: Mapping[Group, float], treatments: Names, covariates: Names, joint: list[str]
) -> Fit:
    for round_ in range(_ROUNDS + 1):
        if (tuned := _tuned(fit, floors)) != fit.variances:
            fit = fit.with_variances(tuned)
        check_deadline()
        if round_ == _ROUNDS or fit.n_cases - fit.n_parameters < _FEWEST_SPARE:
            break
        if not (added := _added(fit, candidates(fit, treatments, covariates, joint))):
            break
        fit = fit.with_variances({**fit.variances, **added})
    return fit


def _is_tangled(fit: Fit, covariates: Names) -> bool:
    """Whether three numbers or more have turned out to interact."""
    numbers = {name for name in covariates if fit.terms.is_numeric(name)}
    joined = (numbers.intersection(dict(product)) for product in fit.products)
    return len(set().union(*(x for x in joined if len(x) > 1))) >= 3


def _untreated(fit: Fit, terms: Terms, outcomes: Floats, treatments: Names) -> Floats:
    """[rows] a numeric outcome as it would be if every case had the usual treatment."""
    if not treatments or fit.link is LOGIT:
        return outcomes
    usual = {
        name: float(np.quantile(terms.cells(name), 0.5, method="lower")) for name in treatments
    }
    return outcomes + fit.at(usual, terms)[0] - fit.at({}, terms)[0]


def _free(terms: Terms, treatments: Names) -> Group:
    """The intercept, each treatment, and every joint state of the discrete ones."""
    discrete = [(name, "line") for name in treatments if not terms.is_numeric(name)]
    doses = [((name, "line"),) for name in treatments if terms.is_numeric(name)]
    sizes = range(len(discrete) + 1)
    return (*(each for k in sizes for each in itertools.combinations(discrete, k)), *doses)


def _or_log_linear(fit: Fit) -> Fit:
    """The causes of a count or a cost often multiply."""
    outcomes, weights = fit.outcomes, fit.terms.weights
    if outcomes.min() < 0 or outcomes.mean() > 3 * outcomes.std():
        return fit
    other = Fit(fit.terms, outcomes, LOG, fit.variances)
    errors = [weights @ (outcomes - each.held_out) ** 2 for each in (fit, other)]
    return other if errors[1] < errors[0] * (1 - 4 / fit.n_cases) else fit


def _tuned(fit: Fit, floors: Mapping[Group, float]) -> dict[Group, float]:
    """MacKay's updates of the variances, on the regression as it is linearised."""
    variances, starts = np.array([*fit.variances.values()]), np.cumsum([0, *fit.widths[:-1]])
    least = np.array([floors.get(group, 1e-3 / fit.n_cases) for group in fit.variances])
    sums, precisions = (fit.gram + np.diag(fit.precisions)) @ fit.coefficients, fit.precisions
    for _ in range(_TUNING_STEPS if len(variances) > 1 else 0):
        root = inverse_root(fit.gram + np.diag(precisions))
        coefficients = root.T @ (root @ sums)
        known = np.add.reduceat(1 - precisions * (root**2).sum(axis=0), starts).clip(1e-6)
        sizes = np.add.reduceat(precisions * coefficients**2, starts) / fit.dispersion
        changed = (variances * sizes / known).clip(least, FREE)
        precisions = (precisions * np.repeat(variances / changed, fit.widths)).clip(
            fit.precisions.min()
        )
        variances = changed
    return dict(zip(fit.variances, variances.tolist(), strict=True))


def _added(fit: Fit, offered: Mapping[Group, float]) -> dict[Group, float]:
    """Those of the groups that earn their cost, with their prior variances."""
    terms, total = fit.terms, np.var(fit.outcomes) * fit.n_cases
    if not offered or (fit.link is IDENTITY and fit.squares <= 1e-9 * total):
        return {}
    products = [*dict.fromkeys(product for group in offered for product in group)]
    ends = np.cumsum([0, *(terms.width([each]) for each in products)])
    places = {each: np.arange(ends[i], ends[i + 1]) for i, each in enumerate(products)}
    roots = np.sqrt(terms.weights * fit.slopes)
    matrix, errors = terms.matrix(products), fit.residuals * roots / fit.slopes
    matrix *= roots
    # What the model knows of each column. A group that is added gives this more rows.
    known, scores, squares = (
        fit.root @ (fit.matrix * roots) @ matrix.T,
        matrix @ errors,
        fit.squares,
    )
    design_effects, freedom = _design_effects(terms, matrix, errors), fit.freedom

    def trial(columns: Ints) -> tuple[Floats, Floats]:
        """The best gain and its variance, for [groups, width] columns."""
        own, seen = matrix[columns], np.moveaxis(known[:, columns], 0, -1)
        sizes, axes = np.linalg.eigh(own @ own.mT - seen @ seen.mT)
        sizes = sizes.clip(0) + _ROUNDING * np.einsum("gcr,gcr->g", own, own)[:, None] + 1e-300
        along = np.einsum("gc,gca->ga", scores[columns], axes) ** 2
        variances = _GRID[:, None] / sizes.max(axis=1)
        gains = (along / (sizes + 1 / variances[..., None])).sum(axis=-1)
        if fit.link is not LOGIT:
            gains = -freedom * np.log((1 - gains / squares).clip(1e-12))
        gains /= design_effects[columns].mean(axis=1).clip(1)
        gains = (gains - np.log1p(variances[..., None] * sizes).sum(axis=-1)) / 2
        return gains.max(axis=0), variances[gains.argmax(axis=0), range(len(columns))]

    columns = {group: np.concatenate([places[each] for each in group]) for group in offered}
    by_width, waiting, added = collections.defaultdict(list), [], {}
    for group, own in columns.items():
        by_width[len(own)].append(group)
    for groups in by_width.values():
        gains, _ = trial(np.array([columns[group] for group in groups]))
        waiting += [
            (offered[g] - x, g) for g, x in zip(groups, gains, strict=True) if x > offered[g]
        ]
    heapq.heapify(waiting)
    while waiting:
        _, group = heapq.heappop(waiting)
        [gain], [variance] = trial((own := columns[group])[None])
        if gain <= offered[group]:
            continue
        if waiting and offered[group] - gain > waiting[0][0]:
            heapq.heappush(waiting, (offered[group] - gain, group))
            continue
        left = matrix[own] @ matrix.T - known[:, own].T @ known
        root = inverse_root(left[:, own] + np.eye(len(own)) / variance)
        new, step = root @ left, root @ scores[own]
        known, scores = np.vstack([known, new]), scores - step @ new
        squares = max(squares - step @ step, 1e-9 * fit.squares)
        added[group] = min(variance * fit.unit, FREE)
    return added


def _design_effects(terms: Terms, matrix: Floats, errors: Floats) -> Floats:
    """[columns] how much more their scores vary than they would among independent rows."""
    if terms.units is None:
        return np.ones(len(matrix))
    order, parts = np.argsort(terms.units), (matrix - matrix.mean(axis=1, keepdims=True)) * errors
    parts -= parts.mean(axis=1, keepdims=True)
    sums = np.add.reduceat(parts[:, order], np.unique(terms.units[order], True)[1], axis=1)
    return np.asarray((sums**2).sum(axis=1) / ((parts**2).sum(axis=1) + 1e-300))
