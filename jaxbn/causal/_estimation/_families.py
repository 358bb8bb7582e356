"""A flexible family's cross-fitted prediction, as one more covariate.

Curves and products of two or three variables cannot follow a surface that bends along a sum of
many. A family's hidden units can. The regression then uses as much of its prediction as the
evidence supports.
"""

from typing import Any

import numpy as np

from jaxbn.causal._estimation._terms import Terms
from jaxbn.causal._graph import Names
from jaxbn.continuous import Transform
from jaxbn.continuous.internal import FlexibleModel
from jaxbn.core import Dataset, Domain
from jaxbn.core.internal import Floats

_FOLDS = 4


def family_prediction(terms: Terms, values: Floats, covariates: Names) -> Floats:
    """[rows] on the scale of normal scores or log odds, by a family that did not see the row."""
    table, is_binary = terms.table.select(covariates), bool(np.isin(values, (0, 1)).all())
    kinds: dict[str, Any] = {
        v: table.domain.numeric.get(v) or table.domain.states(v) for v in covariates
    }
    folds = terms.folds(_FOLDS)
    # Each fold's family is that of a child of its own, so that all are trained in one batch.
    children = [f"\0{fold}" for fold in range(_FOLDS)]
    kinds |= dict.fromkeys(children, (0, 1) if is_binary else Transform())
    is_held = np.equal.outer(folds, range(_FOLDS))
    table = Dataset(
        Domain(kinds),
        np.column_stack([*map(table.column, covariates), *[values] * _FOLDS]),
        weights=table.weights,
        intervened=np.pad(is_held, [(0, 0), (len(covariates), 0)]),
    )
    fitted = FlexibleModel(table).fit(table, [(child, covariates) for child in children])
    found = np.empty(len(values))
    for rows, (family, *_) in zip(is_held.T, fitted, strict=True):
        latent = family.latent({name: table.column(name)[rows] for name in covariates})
        assert latent is not None
        found[rows] = latent.moments()[0]
    return found
