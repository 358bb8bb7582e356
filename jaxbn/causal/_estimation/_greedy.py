"""Adding to a regression the groups of terms that raise its marginal likelihood most.

Each group is judged on the regression as it is linearised, with no refitting (Tipping and Faul
2003).
"""

import collections
import heapq
from collections.abc import Mapping

import numpy as np

from jaxbn.causal._estimation._fit import FREE, IDENTITY, LOGIT, Fit, inverse_root
from jaxbn.causal._estimation._terms import Group, Terms
from jaxbn.core.internal import Floats, Ints

_OUTLIERS = 2
_ROUNDING = 1e-9
_GRID = 10 ** np.arange(-1, 8.1, 0.5)
"""Prior variances that are tried, as multiples of the variance of the best known coefficient."""


def best_groups(fit: Fit, offered: Mapping[Group, float]) -> dict[Group, float]:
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
    # Directions that the model has, and each column's part in them. An added group gives more.
    basis = fit.root @ (fit.matrix * roots)
    known, scores, squares = basis @ matrix.T, matrix @ errors, fit.squares
    design_effects, freedom = _design_effects(terms, matrix, errors), fit.freedom
    if fit.link is not LOGIT:
        design_effects *= _relative_noise(fit, matrix)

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
        directions, step = root @ (matrix[own] - known[:, own].T @ basis), root @ scores[own]
        after = errors - step @ directions
        if fit.link is not LOGIT and _rests_on_outliers(terms, errors**2 - after**2):
            continue
        basis, known = np.vstack([basis, directions]), np.vstack([known, root @ left])
        errors, scores = after, scores - step @ root @ left
        squares = max(squares - step @ step, 1e-9 * fit.squares)
        added[group] = min(variance * fit.unit, FREE)
    return added


def _relative_noise(fit: Fit, matrix: Floats) -> Floats:
    """[columns] the noise's variance in each one's own rows, if it grows with the prediction."""
    weights = fit.terms.weights / fit.n_cases
    scores = fit.predictor - weights @ fit.predictor
    logs = np.log(fit.residuals**2 / fit.slopes + fit.dispersion / 100)
    growth = (weights * scores) @ logs / (weights @ scores**2 + 1e-300)
    noise, squares = np.exp((growth * scores).clip(-10, 10)), matrix**2
    return np.asarray(squares @ noise / (weights @ noise) / (squares.sum(axis=1) + 1e-300))


def _rests_on_outliers(terms: Terms, gains: Floats) -> bool:
    """Whether most of these [rows] gains come from very few cases, as under a long tail."""
    of_a_case = gains / (np.maximum(terms.weights, 1) if terms.are_counts else 1)
    return bool(np.sort(of_a_case)[-_OUTLIERS:].sum() > gains.sum())


def _design_effects(terms: Terms, matrix: Floats, errors: Floats) -> Floats:
    """[columns] how much more their scores vary than they would among independent rows."""
    if terms.units is None:
        return np.ones(len(matrix))
    order, parts = np.argsort(terms.units), (matrix - matrix.mean(axis=1, keepdims=True)) * errors
    parts -= parts.mean(axis=1, keepdims=True)
    sums = np.add.reduceat(parts[:, order], np.unique(terms.units[order], True)[1], axis=1)
    return np.asarray((sums**2).sum(axis=1) / ((parts**2).sum(axis=1) + 1e-300))
