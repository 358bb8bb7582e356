"""The exact posterior over structures: the lattice of exact search, with sums beside its maxima.

`kernels/_dag_sums.py` gives, for each variable v and set U, the probability that U is exactly the
variables that do not descend from v. Ancestors are read from that (Pensar et al., 2020), and so are
arcs, because v's parents are then drawn from within U whatever the rest of the graph is.
"""

from typing import NamedTuple

import numpy as np

from jaxbn._deferred import kernels
from jaxbn.core import InputError, TooLargeError
from jaxbn.core.internal import Floats, Ints
from jaxbn.search._driver import Run, Steps
from jaxbn.search._exact._draws import draw_layers, draw_parents
from jaxbn.search._exact._exact import permitted_sets, solved_lattice, with_progress

MAX_VARIABLES = 20
"""The sums take three times as long with each variable."""

_SECONDS_PER_TERM = 2e-8
"""A rough cost on a CPU. The device is left out, so that every machine chooses the same method."""

_SECONDS_PER_MIXED_FAMILY = 1e-3
"""Such a family needs several regressions under the auto score, and its own fit under another."""


class ExactPosterior(NamedTuple):
    """What is known exactly, and independent draws."""

    log_evidence: float
    arcs: Floats  # [parent, child]
    ancestors: Floats  # [ancestor, descendant]
    parents: Ints  # [draws, variables] bitmasks
    log_scores: Floats  # [draws]


def exact_seconds(run: Run) -> float:
    """Estimate the time that `exact_posterior` would take on two cores."""
    if run.n > MAX_VARIABLES:
        return np.inf
    wanted, table = permitted_sets(run, run.space.max_parents), run.scorer.observed_table
    scoring = run.scorer.bulk_reader().seconds(wanted)
    if table is not None and table.domain.numeric and table.domain.discrete:
        scoring = max(scoring, _SECONDS_PER_MIXED_FAMILY * sum(each.size for each in wanted))
    return scoring + _SECONDS_PER_TERM * 3.0**run.n


def exact_posterior(run: Run, n_draws: int, device: str | None) -> Steps[ExactPosterior]:
    """Sum over every structure that the run allows, and offer the best ones to its top."""
    if run.n > MAX_VARIABLES:
        raise TooLargeError(
            f"exact probabilities take at most {MAX_VARIABLES} variables, and this table has "
            f'{run.n}; choose fewer columns, or method="sample"'
        )
    lattice = yield from solved_lattice(run)
    if lattice.best[-1] == -np.inf:
        raise InputError("every structure that the constraints allow has a score of -inf")
    sets = np.arange(len(lattice.best))
    # Scores are taken from each variable's best, since small logarithms round less.
    best, log_within = lattice.best.copy(), np.empty((len(sets), run.n))
    for each in lattice.parent_sets:
        best -= each.scores[0] * (sets >> each.child & 1)
        log_within[:, each.child] = each.partial_sums()[-1][each.without_child(sets)]
        run.check_time()
    chosen = kernels.choose_device(device, cells=3**run.n)
    sums = with_progress(run, "summing structures", kernels.dag_sums(log_within, best, chosen))

    arcs, ancestors = np.zeros((2, run.n, run.n))
    for v in range(run.n):
        chances = sums.forward * sums.sole_root[:, v] / sums.forward[-1]
        others = np.flatnonzero(chances)  # the sets that may be v's non-descendants
        chances, logs = chances[others] / chances.sum(), log_within[:, v]
        for j in range(run.n):
            arcs[j, v] = chances @ -np.expm1(logs[others & ~(1 << j)] - logs[others])
            ancestors[v, j] = chances @ (others >> j & 1 == 0) * (j != v)
    rng = run.rng()
    drawing = draw_layers(log_within, best, sums.backward, n_draws, rng)
    earlier, last = with_progress(run, "drawing structures", drawing)
    families = [
        draw_parents(each, earlier[:, each.child], last[:, each.child], rng)
        for each in lattice.parent_sets
    ]
    return ExactPosterior(
        float(lattice.best[-1] + np.log(sums.forward[-1])),
        _without_rounding(arcs),
        _without_rounding(ancestors),
        np.column_stack([masks for masks, _ in families]),
        np.sum([scores for _, scores in families], axis=0),
    )


def _without_rounding(probabilities: Floats) -> Floats:
    """The alternating sums leave noise, which must not make an impossible arc seem possible."""
    return np.where(probabilities < 1e-9, 0, np.where(probabilities > 1 - 1e-9, 1, probabilities))
