"""Score tests of whether some terms predict a regression's errors.

Each row's own square gives the variance, so that outliers and unequal spreads pass no test.
"""

import numpy as np

from jaxbn.core.internal import Floats


def chi_squares(first: Floats, second: Floats, weights: Floats) -> Floats:
    """[firsts, seconds] for the covariances of [firsts, rows] with [rows, seconds], one by one."""
    first = first - (first @ weights / weights.sum())[:, None]
    weighted = first * weights
    return np.asarray((weighted @ second) ** 2 / ((weighted * first) @ second**2 + 1e-9))


def joint_chance(
    errors: Floats, known: Floats, terms: Floats, weights: Floats, variances: Floats | float = 1.0
) -> float:
    """The p value of [rows, terms] terms together, beyond the known terms."""
    from scipy.special import chdtrc

    weighted = known.T * (weights * variances)
    terms = terms - known @ (np.linalg.pinv(weighted @ known, hermitian=True) @ (weighted @ terms))
    # Along these axes the single tests are independent.
    sizes, axes = np.linalg.eigh((terms.T * (weights * errors**2)) @ terms)
    kept = sizes > 1e-8 * sizes.max(initial=weights.sum() * 1e-4)
    statistic = chi_squares(errors[None], terms @ axes[:, kept], weights).sum()
    return float(chdtrc(kept.sum(), statistic)) if kept.any() else 1.0
