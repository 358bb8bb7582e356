"""From each row's influence on an estimate to the estimate's sampling distribution.

Influences are added up within groups (Liang and Zeger 1986), and imputations are pooled by Rubin's
rules. The tails are Student's, by the number of cases or groups that carry the estimate. A
probability gets the skew of Wilson's score interval. The draws lie on a lattice, so no seed
matters.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxbn.causal._contrasts import Estimate
from jaxbn.core import Dataset
from jaxbn.core.internal import Floats

DRAWS = 4096


class Linearised(NamedTuple):
    """An estimate and its errors. A figure is a cell of `means`.

    Attributes:
        means: [comparisons, 2, states] under the control and under the treated level.
        own: [figures, figures] the covariance that no other subgroup shares.
        shared: [figures, groups] each group's part in the error.
        freedom: [comparisons] degrees of freedom.
        cases: [comparisons, 2] how many cases each mean is worth.
        scales: [comparisons, states] see `Estimate`.
    """

    means: Floats
    own: Floats
    shared: Floats
    freedom: Floats
    cases: Floats
    scales: Floats


def by_unit(table: Dataset, influences: Floats) -> Floats:
    """[..., units] independent errors, from [..., rows] the influence of one case of each row."""
    if table.groups is None:
        return influences * table.weights ** (0.5 if table.weight_kind == "counts" else 1)
    numbers, count = table.groups.numbers, len(table.groups.labels)
    flat = influences.reshape(-1, len(table)) * table.weights
    return np.reshape([np.bincount(numbers, x, count) for x in flat], (*influences.shape[:-1], -1))


def linearised(
    table: Dataset, means: Floats, influences: Floats, pulls: Floats, biases: Floats, noise: Floats
) -> Linearised:
    """The errors of [comparisons, 2, states] means.

    Args:
        influences: [comparisons, 2, states, rows].
        pulls: [comparisons, 2, rows] each mean's derivative by one case's outcome.
        biases: [comparisons, 2, states, sources] independent errors that come from shrinking.
        noise: [states] the residuals' standard deviation.
    """
    errors, biases = (x.reshape(means.size, -1) for x in (by_unit(table, influences), biases))
    own, weights, contrasts = biases @ biases.T, table.weights, pulls[:, 1] - pulls[:, 0]
    contrasts += 1e-9 * pulls[:, 1]  # a curve may pass through the control itself
    loads = by_unit(table, contrasts) ** 2
    if table.groups is None:
        own, errors = own + errors @ errors.T, errors[:, :0]
    else:  # a group's errors may be alike, or independent
        loads += by_unit(table, contrasts**2)
    copies = weights if table.groups is None and table.weight_kind == "counts" else 1
    effective = loads.sum(axis=1) ** 2 / ((loads**2 / copies).sum(axis=1) + 1e-300)
    cases = 1 / ((by_unit(table.with_metadata(groups=None), pulls) ** 2).sum(axis=-1) + 1e-300)
    scales = np.outer(np.sqrt(weights.sum() * (contrasts**2 @ weights)), noise)
    return Linearised(means, own, errors, effective.clip(2) - 1, cases, scales)


def pooled(imputations: Sequence[Linearised]) -> Linearised:
    """One estimate from those on several completions of a table."""
    if (count := len(imputations)) == 1:
        return imputations[0]
    means, own, _, freedom, cases, scales = (
        np.mean(each, axis=0) for each in zip(*imputations, strict=True)
    )
    shared = np.hstack([each.shared for each in imputations]) / count**0.5
    between = np.cov([each.means.ravel() for each in imputations], rowvar=False) * (1 + 1 / count)

    def of_differences(covariance: Floats) -> Floats:
        signs, blocks = np.array([-1, 1]), covariance.reshape(means.shape * 2)
        return np.asarray(np.einsum("a,b,cascbs->c", signs, signs, blocks))

    share = of_differences(between) / (of_differences(between + own + shared @ shared.T) + 1e-300)
    freedom = 1 / (share**2 / (count - 1) + (1 - share) ** 2 / freedom)
    return Linearised(means, own + between, shared, freedom, cases, scales)


def drawn(subgroups: Sequence[Linearised], *, are_probabilities: bool) -> Estimate:
    """The subgroups' comparisons one after another, with draws of them all together."""
    from scipy.linalg import block_diag
    from scipy.special import chdtri, ndtri

    means, shared, freedom, cases, scales = (
        np.concatenate([getattr(each, name) for each in subgroups])
        for name in ("means", "shared", "freedom", "cases", "scales")
    )
    covariance = block_diag(*(each.own for each in subgroups)) + shared @ shared.T
    deviations = np.sqrt(covariance.diagonal()) + 1e-300
    sizes, axes = np.linalg.eigh(covariance / deviations / deviations[:, None])
    axes = (axes * np.sqrt(sizes.clip(0)))[:, sizes > 1e-12][:, ::-1]
    uniform = _lattice(axes.shape[1] + 1)
    normal = ndtri(uniform[:, :-1])
    normal = np.linalg.solve(np.linalg.cholesky(normal.T @ normal / len(normal)), normal.T).T
    shares = np.linspace(0, 1, 66)[1:-1]  # the inverse is slow, so it is taken at few points
    spreads = np.sqrt(freedom / chdtri(freedom, shares[:, None]))
    scores = (normal @ axes.T).reshape(-1, *means.shape)
    scores *= spreads[(uniform[:, -1] * len(shares)).astype(int), :, None, None]
    scores, deviations = np.concatenate([scores, -scores]), deviations.reshape(means.shape)
    if not are_probabilities:
        return Estimate(means, means + deviations * scores, scales)
    cases, means = cases[..., None], means.clip(0, 1)
    means[cases.clip(1) * means < 1e-3] = 0  # all that the fit leaves of a state that never occurs
    means /= means.sum(axis=-1, keepdims=True)
    worth = (means * (1 - means) + 0.25 / cases) / (deviations**2 + 0.25 / cases**2)
    half = scores**2 / (2 * worth)
    spread = np.sqrt((means * (1 - means) + half / 2) / worth)
    return Estimate(means, ((means + half + scores * spread) / (1 + 2 * half)).clip(0, 1), scales)


@functools.lru_cache(8)
def _lattice(dimensions: int) -> Floats:
    """[DRAWS / 2, dimensions] points that fill the unit cube evenly (Richtmyer 1951)."""
    numbers = np.arange(2, 12 * dimensions + 30)
    is_prime = np.ones(len(numbers), bool)
    for factor in range(2, int(numbers[-1] ** 0.5) + 1):
        is_prime &= (numbers % factor > 0) | (numbers == factor)
    points = np.outer(np.arange(DRAWS // 2), np.sqrt(numbers[is_prime][:dimensions])) % 1
    return (points.argsort(axis=0).argsort(axis=0) + 0.5) / len(points)
