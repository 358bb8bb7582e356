"""Choosing a regression's curves and interactions, and how far each is shrunk, by the evidence.

Every variable has its line. Other groups of terms are added greedily while the marginal likelihood
gains more than chance would give, and their prior variances are then tuned
(MacKay 1992). Each round offers the products of what the last one found to matter.
"""

import itertools
from collections.abc import Mapping, Sequence

import numpy as np

from jaxbn.causal._estimation._candidates import candidates
from jaxbn.causal._estimation._families import family_prediction
from jaxbn.causal._estimation._fit import FREE, IDENTITY, LOG, LOGIT, Fit, Link, inverse_root
from jaxbn.causal._estimation._greedy import best_groups
from jaxbn.causal._estimation._terms import Group, Terms
from jaxbn.causal._graph import Names
from jaxbn.core import TooLargeError
from jaxbn.core.internal import Floats, check_deadline

_ROUNDS, _TUNING_STEPS, _MOST_ROWS = 4, 6, 20_000
_FEWEST_SPARE = 12
"""With fewer cases beyond the parameters, some curve would fit them all by chance."""
_MOST_LINES, _MOST_CELLS = 4000, 4 * 10**8


_CASES_FOR_A_LINE, _SLIGHT = 2.5, {IDENTITY: 100.0, LOG: 1.0, LOGIT: 1.0}
"""With so many cases each, an outcome's lines get this prior variance, which hardly shrinks them.
"""

_UNDERSMOOTHING = 4.0
"""An outcome's terms are shrunk less than predicts best, since in an effect noise averages out and
bias does not."""


# A curve's size is its chi-square: its sum of squares, over the noise's variance.
_SPLINE_FOR_A_BEND = 640
"""A bend is only the most visible part of a curve. With this prior variance for each unit of its
size, the next few waves are hardly shrunk."""
_CHANCE_BEND, _PLAIN_BEND = 3.5, 60
"""Chance gives the first size, and further bends in proportion to more than the second would have
been found."""
_PLATEAU, _SURELY_SEEN = 0.055, 12
"""A plateau or an S-shape has about this share of its line's size, and below the second size it
often goes unseen."""
_CORNERS, _PLAIN_CORNER = 20, 4
"""The variance and the largest size for a rough spline, as a smooth one rounds off a kink."""
_SLIGHT_BEND = 0.3
"""The size that a dose's square is always allowed."""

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
    expects_lines: bool = False,
) -> Fit:
    """A model for an effect. It holds the `confounding` groups, which predict the treatment."""
    return _selected(terms, outcomes, link, treatments, covariates, confounding, expects_lines)


def added_groups(fit: Fit) -> list[Group]:
    """Those that hold a curve or a product."""
    return [
        group
        for group in fit.variances
        if any(len(x) > 1 or (x and x[0][1] != "line") for x in group)
    ]


def _selected(
    terms: Terms,
    outcomes: Floats,
    link: Link,
    treatments: Names,
    covariates: Names,
    confounding: Sequence[Group] | None,
    expects_lines: bool = False,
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
    if confounding is not None:
        fit = _with_room_to_bend(fit, treatments, expects_lines)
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
        if not (added := best_groups(fit, candidates(fit, treatments, covariates, joint))):
            break
        fit = fit.with_variances({**fit.variances, **added})
    return fit


def _with_room_to_bend(fit: Fit, treatments: Names, expects_lines: bool) -> Fit:
    """A dose gets a spline in proportion to any bend that the rows show, or could be hiding."""
    variances, terms = dict(fit.variances), fit.terms
    information = float(terms.weights @ fit.slopes) / fit.unit
    for name in (name for name in treatments if "smooth" in terms.shapes(name)):
        straight, bent = _sizes_of_curve(fit, name)
        plateau = 0 if expects_lines else _PLATEAU * (straight - _CHANCE_BEND)
        hidden = min(plateau / 2, 1, (_SURELY_SEEN - plateau) / 4)
        bend = max(bent - _CHANCE_BEND, hidden)
        sizes = {
            "smooth": _SPLINE_FOR_A_BEND * min(bend, _PLAIN_BEND),
            "rough": _CORNERS * min(bend, _PLAIN_CORNER),
            "square": 0 if expects_lines else _SLIGHT_BEND,
        }
        for shape, size in sizes.items():
            if size > 0:
                group = (((name, shape),),)
                variances[group] = max(variances.get(group, 0), min(size / information, FREE))
    return fit if variances == fit.variances else fit.with_variances(variances)


def _sizes_of_curve(fit: Fit, dose: str) -> tuple[float, float]:
    """Those of the straight part of a dose's own curve, and of the rest."""
    terms, parts = fit.terms, fit.by_product(fit.coefficients)
    own = [x @ terms.matrix([each]) for each, x in parts if {name for name, _ in each} == {dose}]
    line = Fit(terms, np.sum(own, axis=0), IDENTITY, {((), ((dose, "line"),)): FREE})
    precision = np.average(fit.slopes, weights=terms.weights) / fit.dispersion
    return line.coefficients[1] ** 2 * fit.n_cases * precision, line.squares * precision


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
