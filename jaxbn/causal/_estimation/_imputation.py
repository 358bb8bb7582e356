"""Imputing missing cells so that no relation which the estimator looks for is weakened.

A network in which each variable may depend on all before it draws the cells. Its families smooth
curves and products away in part, so where the outcome's own model has those, the covariates are
drawn again under the estimator's models (Bartlett et al. 2015).
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from jaxbn.causal._estimation._fit import IDENTITY, LOGIT, Fit
from jaxbn.causal._estimation._selection import added_groups, outcome_model
from jaxbn.causal._estimation._terms import Terms
from jaxbn.causal._graph import Names
from jaxbn.continuous import Transform
from jaxbn.core import Dag, Dataset, Domain, Network
from jaxbn.core.internal import Floats, Ints, one_blas_thread, without_notices
from jaxbn.inference import impute
from jaxbn.learning import fit
from jaxbn.learning.internal import Recipe

_IMPUTATIONS, _CASES_FOR_A_CELL = 10, 10
_PROPOSALS, _SWEEPS_BEFORE, _SWEEPS_BETWEEN, _SWEEPS_FOR_A_CHOICE = 30, 8, 2, 4
_MOST_ROWS_REDRAWN = 20_000
"""A longer table's families follow its curves closely enough."""


@one_blas_thread()
def imputations(table: Dataset, covariates: Names, recipe: Recipe) -> list[Dataset]:
    """Completions of a table whose other columns come after the covariates, the outcome last."""
    first = [name for name in covariates if not np.isnan(table.column(name)).any()]
    lacking = {name for name in covariates if name not in first}
    later = tuple(name for name in table.variables if name not in covariates)
    order = [*first, *(name for name in covariates if name in lacking), *later]
    arcs = [(a, b) for i, b in enumerate(order) if b not in first for a in order[:i]]
    how: dict[str, Any] = {"seed": recipe.seed, "device": recipe.device, "progress": False}
    padded = _allowing_flexible_families(table)
    with without_notices():
        network = fit(Dag(padded.variables, arcs), padded, score=recipe.score, **how)
        found = _drawn(network, padded, table.variables, _IMPUTATIONS, how)
        if not lacking or len(table) > _MOST_ROWS_REDRAWN:
            return found
        models = _models(table, found[0], covariates, later[-1:], later)
        factors = (x for each in models for group in added_groups(each) for x in group)
        if lacking.isdisjoint(name for product in factors for name, _ in product):
            return found
        rows = np.flatnonzero(table.select(lacking).is_missing.any(axis=1))
        blank = padded.take(rows).select(v for v in padded.variables if v not in later)
        proposals = _drawn(network, blank, table.variables, _PROPOSALS, how)
    rng = np.random.default_rng(recipe.seed)
    return [*_redrawn(table, found, covariates, later, rows, proposals, rng)]


def _allowing_flexible_families(table: Dataset) -> Dataset:
    """A network with a number in it may have those, in place of tables too large for the cases."""
    if table.domain.numeric:
        return table
    if math.prod(table.domain.sizes.tolist()) * _CASES_FOR_A_CELL <= table.n_cases:
        return table
    padded = table.padded(Domain({**table.domain.to_dict(), "\0": Transform()}))
    return padded.with_cells(np.column_stack([table.values, np.zeros(len(table))]))


def _drawn(network: Network, table: Dataset, names: Names, copies: int, how: Any) -> list[Dataset]:
    return [each.select(names) for each in impute(network, table, copies=copies, **how).copies]


def _models(
    table: Dataset, completed: Dataset, covariates: Names, children: Names, later: Names
) -> list[Fit]:
    """For each child, that of its value or of each of its states, on the rows that show it."""
    found = []
    for child in children:
        is_seen, before = ~np.isnan(table.column(child)), later[: later.index(child)]
        terms = Terms(completed.with_weights(table.weights * is_seen))
        link = IDENTITY if child in table.domain.numeric else LOGIT
        for values in _targets(completed, child):
            model = outcome_model(terms, values, link, (), (*covariates, *before), [])
            known = {g: x for g, x in model.variances.items() if terms.are_columns(g)}
            found.append(model.with_variances(known))
    return found


def _targets(table: Dataset, name: str) -> list[Floats]:
    cells = table.column(name)
    if name in table.domain.numeric:
        return [cells]
    size = len(table.domain.states(name))
    return [1.0 * (cells == state) for state in range(size == 2, size)]


def _redrawn(
    table: Dataset,
    completions: list[Dataset],
    covariates: Names,
    later: Names,
    rows: Ints,
    proposals: list[Dataset],
    rng: np.random.Generator,
) -> Iterator[Dataset]:
    """Each sweep weighs the proposals and the present cells by how well they explain the rest."""
    columns, current = [*map(table.domain.index, covariates)], completions[0]
    models, kept = list[Fit](), iter(completions)
    for sweep in range(1 - _SWEEPS_BEFORE, 1 + _SWEEPS_BETWEEN * (_IMPUTATIONS - 1)):
        if not models or (sweep <= 0 and not sweep % _SWEEPS_FOR_A_CHOICE):
            models = _models(table, current, covariates, later, later)
        models = [each.on(each.terms.with_cells(current)) for each in models]
        cells = np.array([current.values[rows]] * (1 + len(proposals)))
        cells[1:, :, columns] = [each.values[:, columns] for each in proposals]
        tried = Dataset(table.domain, cells.reshape(-1, cells.shape[-1]))
        logs = sum(_log_likelihood(each, rows, tried, rng) for each in models)
        chosen = (logs + rng.gumbel(size=cells.shape[:2])).argmax(axis=0)
        values = np.array(current.values)
        values[rows] = cells[chosen, range(len(rows))]
        current = current.with_cells(values)
        if sweep >= 0 and not sweep % _SWEEPS_BETWEEN:
            own = np.array(next(kept).values)
            own[:, columns] = values[:, columns]
            yield current.with_cells(own)


def _log_likelihood(model: Fit, rows: Ints, versions: Dataset, rng: np.random.Generator) -> Floats:
    """[versions, rows] under coefficients that are drawn, and noise shaped like the residuals."""
    from scipy.ndimage import gaussian_filter1d

    values, weights, drawn = model.outcomes[rows], model.terms.weights, model.drawn(rng)
    errors = model.errors / np.sqrt(model.slopes)
    reach = 2 * abs(errors[weights > 0]).max() + 1e-300
    counts, edges = np.histogram(errors, 400, (-reach, reach), weights=weights)
    width = np.sqrt(model.dispersion) * model.n_cases**-0.2 / (edges[1] - edges[0])
    density = gaussian_filter1d(counts / counts.sum(), np.clip(width, 1, 100)) + 1e-7
    means = drawn.at({}, model.terms.with_cells(versions))[0].reshape(-1, len(rows))
    if model.link is LOGIT:
        found = np.where(values > 0, means, 1 - means)
    else:
        scales = np.sqrt(model.link.slope(means))
        found = np.interp((values - means) / scales, (edges[1:] + edges[:-1]) / 2, density) / scales
    return np.asarray(np.log(found) * (weights[rows] > 0))
