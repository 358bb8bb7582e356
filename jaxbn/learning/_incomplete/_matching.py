"""A first completion of a table, by predictive mean matching (Little 1988).

Cells that are drawn without regard to their rows dilute every dependence, and hide it altogether in
a column that is mostly missing. Here each is copied from a row that looks alike.
"""

import numpy as np

from jaxbn.core import Dataset
from jaxbn.core.internal import Bools, Floats, Ints
from jaxbn.learning._incomplete._em import completed_by_column

_MOST_PREDICTORS, _LEVEL, _DONORS = 4, 1e-3, 5
"""Only a few clear predictors are used, or the completion would hold dependences of its own."""
_MOST_STATES = 12


def has_scarce_column(table: Dataset) -> bool:
    """Whether some column is seen, but in fewer than half of the cases."""
    shares = table.weights @ ~table.is_missing / table.n_cases
    return bool(((shares > 0) & (shares < 0.5)).any())


def completed_by_matching(table: Dataset, rng: np.random.Generator) -> Dataset:
    """A cell that nothing predicts is drawn from its column."""
    filled = np.array(completed_by_column(table, rng).values)
    blocks = [_terms(table, name) for name in table.variables]
    terms, owners = np.hstack(blocks), np.repeat(range(len(blocks)), [x.shape[1] for x in blocks])
    for i in np.flatnonzero(table.is_missing.any(axis=0) & ~table.is_missing.all(axis=0)):
        is_seen, others = ~table.is_missing[:, i], owners != i
        weights = table.weights[is_seen]
        guesses = _guesses(blocks[i], terms[:, others], owners[others], is_seen, weights)
        if guesses is not None:
            donors = _donors(guesses[is_seen], weights, guesses[~is_seen], rng)
            filled[~is_seen, i] = filled[is_seen, i][donors]
    return table.with_cells(filled)


def _terms(table: Dataset, name: str) -> Floats:
    """[rows, terms] ranks or indicators, centred, and 0 where the cell is missing."""
    cells = table.column(name)
    if not (is_seen := ~np.isnan(cells)).any():
        return np.zeros((len(cells), 0))
    values, which = np.unique(cells[is_seen], return_inverse=True)
    cases = np.bincount(which, table.weights[is_seen])
    if name in table.domain.numeric:
        terms = np.interp(cells, values, (cases.cumsum() - cases / 2) / cases.sum())[:, None]
    else:
        terms = 1.0 * (cells[:, None] == values[np.argsort(-cases)[:_MOST_STATES]])
    means = np.average(terms[is_seen], axis=0, weights=table.weights[is_seen])
    return np.where(is_seen[:, None], terms - means, 0)


def _guesses(
    targets: Floats, others: Floats, owners: Ints, is_seen: Bools, weights: Floats
) -> Floats | None:
    """[rows] the targets' most predictable direction, by forward selection of whole variables."""
    from scipy.special import chdtrc

    if not others.size:
        return None
    roots, cases = np.sqrt(weights)[:, None], weights.sum()
    design = others - weights @ others[is_seen] / cases
    left, free = targets[is_seen] * roots, design[is_seen] * roots
    # With these factors, the squared correlations of a variable's indicators add up to its own.
    is_state = np.bincount(owners)[owners] > 1
    factors = 1 - is_state * (weights @ (others[is_seen] > 0)) / cases
    freedom = (np.bincount(owners, free.std(axis=0) > 1e-9) - 1).clip(1)
    chosen = np.zeros(len(owners), bool)
    for _ in range(_MOST_PREDICTORS):
        squares = (_unit(free).T @ _unit(left)) ** 2 * factors[:, None]
        explained = np.max([np.bincount(owners, each) for each in squares.T], axis=0)
        spare = (cases - chosen.sum() - freedom / 2 - 2).clip(0)
        statistics = -spare * np.log1p(-explained.clip(0, 0.999))
        chances = chdtrc(freedom, statistics)
        if chances[best := np.lexsort([-statistics, chances])[0]] > _LEVEL / len(freedom):
            break
        chosen |= owners == best
        block = free[:, owners == best]
        onto = np.linalg.pinv(block.T @ block, 1e-9, hermitian=True) @ block.T
        left, free = left - block @ (onto @ left), free - block @ (onto @ free)
    if not chosen.any():
        return None
    design = design[:, chosen]
    fitted = design @ np.linalg.lstsq(design[is_seen] * roots, targets[is_seen] * roots, 1e-9)[0]
    return np.asarray(fitted @ np.linalg.eigh(fitted.T @ fitted)[1][:, -1]).round(9)


def _unit(columns: Floats) -> Floats:
    return np.asarray(columns / np.maximum(np.linalg.norm(columns, axis=0), 1e-6))


def _donors(offered: Floats, weights: Floats, wanted: Floats, rng: np.random.Generator) -> Ints:
    """For each wanted value, the position of one of the nearest cases that are offered."""
    order = np.argsort(offered, kind="stable")
    cases = np.append(0, weights[order].cumsum())
    low, high = (cases[np.searchsorted(offered[order], wanted, x)] for x in ("left", "right"))
    margin = min(_DONORS, cases[-1] / 10) * (high - low < _DONORS)
    picked = rng.uniform((low - margin).clip(0), (high + margin).clip(0, cases[-1]))
    return np.asarray(order[np.searchsorted(cases[1:-1], picked, "right")])
