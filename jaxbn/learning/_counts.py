"""Turning a known structure's counts into probability tables.

A table's estimate is the mean of its Dirichlet posterior: the counts plus the prior's exponents,
divided by their row's total (Heckerman, Geiger and Chickering 1995, Eq. 27).
"""

from collections.abc import Mapping

import numpy as np

from jaxbn.core import Dag, Domain, Network
from jaxbn.core.internal import Floats, row_sums
from jaxbn.scores import Score


def normalised(counts: Floats) -> Floats:
    """Rows that sum to 1. A row with no weight at all is uniform."""
    totals = row_sums(counts)
    table = counts / np.where(totals > 0, totals, 1)
    table[~(totals[..., 0] > 0)] = 1 / counts.shape[-1]
    return table


def network_from_counts(
    domain: Domain, dag: Dag, counts: Mapping[str, Floats], score: Score | None, name: str = ""
) -> Network:
    """The posterior mean under the score's prior, or without a score the counts' proportions."""
    counts = counts if score is None else score._posteriors(domain, dag, counts)
    tables = {child: normalised(each) for child, each in counts.items()}
    return Network(domain, dag, tables, counts=counts, name=name)
