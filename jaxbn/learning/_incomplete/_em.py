"""EM for the tables of a known structure (Dempster, Laird and Rubin 1977; Lauritzen 1995).

The E-step gives the counts that are expected under the current tables. The M-step adds the prior's
exponents to them and normalises each row. No iteration lowers the objective, which is the
log-likelihood of the observed cells plus Σ α ln θ for exponents α and probabilities θ.

EM alone is slow when much is missing. So after every two iterations the tables are extrapolated
along their path (SQUAREM, Varadhan and Roland 2008), and that is kept if the objective is no lower.
"""

import math
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from jaxbn.core import Network
from jaxbn.core.internal import Floats, notify
from jaxbn.learning._incomplete._expectation import Expectation, Expected
from jaxbn.learning._incomplete._families import Families, weighted_logs
from jaxbn.learning._options import unobserved_variables
from jaxbn.scores import Score
from jaxbn.scores.internal import families_of, family_counts

TOLERANCE = 1e-7
"""In nats for each case. This and the next three are round figures, not tuned."""
MAX_ITERATIONS = 1000
RESTARTS_WITH_HIDDEN = 4
_UNIFORM_IN_START = 0.01


class Ascent(NamedTuple):
    """Where a fit ended.

    Attributes:
        tables: The estimate, laid out as `Families` says.
        expected: The E-step at `tables`.
        exponents: The prior's, or zeros for maximum likelihood.
        trace: The objective at the start and after each iteration.
    """

    tables: Floats
    expected: Expected
    exponents: Floats
    trace: tuple[float, ...]
    converged: bool

    @property
    def objective(self) -> float:
        """The log-likelihood plus Σ α ln θ."""
        return self.expected.log_likelihood + weighted_logs(self.exponents, self.tables)


def exponents_of(score: Score | None, families: Families, counts: Floats) -> Floats:
    """The score's Dirichlet prior. That of BDs, auto or qNML depends on the counts."""
    if score is None:
        return np.zeros(families.size)
    counted = families_of(families.dag, families.split(counts))
    return np.concatenate(score._exponents(families.domain, counted), axis=None)


def run_em(
    expect: Expectation,
    start: Floats,
    score: Score | None,
    *,
    tolerance: float = TOLERANCE,
    max_iterations: int = MAX_ITERATIONS,
    deadline: float = math.inf,
    on_iteration: Callable[[Ascent], object] = lambda reached: None,
) -> Ascent:
    """Run EM until three iterations gain less than `tolerance` for each case.

    Without a `score` it finds the maximum likelihood.
    """
    families, least_gain = expect.families, tolerance * expect.table.n_cases
    expected = expect(start)
    exponents = exponents_of(score, families, expected.counts)
    if np.any((start == 0) & (exponents > 0)):  # the objective would start at -inf
        start = families.normalised(expected.counts + exponents)
        expected = expect(start)

    def at(tables: Floats) -> Ascent:
        return Ascent(tables, expect(tables), exponents, (), False)

    here = Ascent(start, expected, exponents, (), False)
    trace, path, converged = [here.objective], [start], False
    while not converged and len(trace) <= max_iterations and time.perf_counter() < deadline:
        path.append(families.normalised(here.expected.counts + exponents))
        following = None
        if len(path) == 3 and not expect.approximate:
            following = at(families.normalised(_extrapolated(*path)))
            if following.expected.impossible or not following.objective >= trace[-1]:
                following = None
        here = at(path[-1]) if following is None else following
        path = [here.tables] if len(path) == 3 else path
        trace.append(here.objective)
        converged = len(trace) > 3 and trace[-1] - trace[-4] <= least_gain
        on_iteration(here._replace(trace=tuple(trace)))
    return here._replace(trace=tuple(trace), converged=converged)


def _extrapolated(first: Floats, second: Floats, third: Floats) -> Floats:
    """The SQUAREM step from three successive estimates. A length of 1 gives the third."""
    step = second - first
    curvature = third - second - step
    length = math.sqrt((step @ step) / max(float(curvature @ curvature), 1e-300))
    length = min(max(1.0, length), 1e3)
    tables: Floats = first + 2 * length * step + length**2 * curvature
    return np.maximum(tables, third / 4)  # EM could never bring back a cell that overshot to 0


def starts(
    expect: Expectation,
    score: Score | None,
    *,
    given: Network | None = None,
    restarts: int | None = None,
    seed: int = 0,
) -> Iterator[Floats]:
    """The tables that a fit starts from, and then those of its random restarts.

    The first are the given network's, or else estimated from the rows in which each family is seen.
    Nothing tells a hidden variable's states apart there, unless a prior network does, so the
    families that hold one are drawn at random.
    """
    families, table = expect.families, expect.table
    prior = None if score is None else score.prior_network
    hidden = {name for name in unobserved_variables(table) if families.dag.children(name)}
    hidden -= set(() if prior is None else prior.variables)
    if restarts is None:
        restarts = RESTARTS_WITH_HIDDEN if hidden and given is None else 0

    def at_random(stream: int) -> Floats:
        rng = np.random.default_rng([seed, stream])
        return families.normalised(rng.gamma(2.0, size=families.size))

    if given is not None:
        yield _making_all_possible(expect, families.tables_of(given))
    else:
        counts = families.join(family_counts(families.dag, table))
        exponents = exponents_of(score, families, counts)
        # Smoothing leaves no case impossible. It is tiny in empty rows, so the prior decides them.
        smoothing = families.uniform * np.where(families.row_totals(counts) > 0, 1, 1e-6)
        first = families.split(families.normalised(counts + exponents + smoothing))
        for child, drawn in families.split(at_random(0)).items() if hidden else ():
            if hidden & {child, *families.dag.parents(child)}:
                first[child] = drawn
        yield families.join(first)
    yield from map(at_random, range(1, restarts + 1))


def _making_all_possible(expect: Expectation, tables: Floats) -> Floats:
    impossible = expect(tables).impossible if tables.min() == 0 else 0
    if not impossible:
        return tables
    notify(
        f"the start network gives probability 0 to {impossible:,.10g} of the cases, so it is mixed "
        f"with {_UNIFORM_IN_START:g} of the uniform distribution"
    )
    return (1 - _UNIFORM_IN_START) * tables + _UNIFORM_IN_START * expect.families.uniform
