"""Counting the families of a known structure, and turning counts into probability tables.

This runs in NumPy, because one structure has few families. The kernel is for searches, which count
many. A table's estimate is the mean of its Dirichlet posterior: the counts plus the prior's
exponents, divided by their row's total (Heckerman, Geiger and Chickering 1995, Eq. 27).
"""

from collections.abc import Mapping

import numpy as np

from jaxbn.core import Dag, Dataset, Domain, Network
from jaxbn.core.internal import Floats, table_shape
from jaxbn.scores import Score
from jaxbn.scores.internal import count_family


def family_counts(dag: Dag, data: Dataset) -> dict[str, Floats]:
    """Each variable's N_ijk, shaped like its table, from the rows that show its whole family."""
    for child in dag.variables:  # a table that is too large is refused before any is counted
        table_shape(data.domain, child, dag.parents(child))
    return {child: count_family(data, child, dag.parents(child)) for child in dag.variables}


def normalised(counts: Floats) -> Floats:
    """Rows that sum to 1. A row with no weight at all is uniform."""
    totals = counts.sum(axis=-1, keepdims=True)
    table = np.full(counts.shape, 1 / counts.shape[-1])
    np.divide(counts, totals, out=table, where=totals > 0)
    return table


def network_from_counts(
    domain: Domain, dag: Dag, counts: Mapping[str, Floats], score: Score | None, name: str = ""
) -> Network:
    """The posterior mean under the score's prior, or without a score the counts' proportions."""
    counts = counts if score is None else score._posteriors(domain, dag, counts)
    tables = {child: normalised(each) for child, each in counts.items()}
    return Network(domain, dag, tables, counts=counts, name=name)
