"""The steps of EM where every family is a table (Lauritzen 1995).

The E-step gives the counts that are expected under the current tables. The M-step adds the prior's
exponents to them and normalises each row. No iteration lowers the objective, which is the
log-likelihood of the observed cells plus Σ α ln θ for exponents α and probabilities θ.
"""

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from jaxbn.core import Dag, Dataset, Network
from jaxbn.core.internal import Categorical, Floats, Ints, notify
from jaxbn.learning._fitter import Fitter
from jaxbn.learning._incomplete._em import (
    RESTARTS_WITH_HIDDEN,
    Effort,
    EmModel,
    Step,
    completed_by_column,
    run_em,
)
from jaxbn.learning._incomplete._expectation import Expectation, Expected
from jaxbn.learning._incomplete._families import Families, informative_rows, weighted_logs
from jaxbn.learning._incomplete._matching import completed_by_matching, has_scarce_column
from jaxbn.learning._options import unobserved_variables
from jaxbn.scores.internal import FamilyCounts, families_of, family_counts
from jaxbn.search import Tabu

_UNIFORM_IN_START = 0.01
_LEAST_DRAWS, _MOST_DRAWS = 4, 64
_SMALL_TABLE = 4096  # rows; a search is no quicker on fewer, so small tables get more draws
_MOST_DRAWN_ROWS = 2**17  # beyond this, heavy rows get fewer draws than their weight asks for


class Tables(NamedTuple):
    """A structure's E-step, and its tables and prior's exponents as `Families` lays them out.

    The exponents are None until the first E-step, on whose counts they may depend.
    """

    expect: Expectation
    tables: Floats
    exponents: Floats | None = None

    def step(self, expected: Expected) -> Step:
        assert self.exponents is not None
        objective = expected.log_likelihood + weighted_logs(self.exponents, self.tables)
        facts = expected.log_likelihood, objective, self.expect.approximate
        return Step(self.expect.families.dag, self, expected, *facts)


class TableEm(EmModel):
    """It works on the table's distinct rows, with the columns sorted by name.

    Args:
        earlier: The counts of cases that came before, by variable, which add to the prior.
    """

    effort = Effort(
        patience=3, starts=2, search=Tabu, iterations=3, full_searches=40, tests_arcs=True
    )

    def __init__(
        self, table: Dataset, *settings: Any, earlier: Mapping[str, Floats] | None = None
    ) -> None:
        super().__init__(*settings)
        if self.score is not None:
            self.score.check_cases(table)
        self.rows, self._earlier = informative_rows(table), earlier

    def expectation(self, dag: Dag) -> Expectation:
        return Expectation(Families(self.rows.domain, dag, self.device), self.rows, self.seed)

    def exponents(self, families: Families, counts: Floats) -> Floats:
        """The score's Dirichlet prior. That of BDs, auto or qNML depends on the counts."""
        earlier = np.zeros(families.size) if self._earlier is None else families.join(self._earlier)
        if self.score is None:
            return earlier
        counted = families_of(families.dag, families.split(counts + earlier))
        return earlier + np.concatenate(
            self.score.fitting_priors(families.domain, counted), axis=None
        )

    def expect(self, parameters: Tables) -> Step:
        expect, tables, exponents = parameters
        expected = expect(tables)
        if exponents is None:
            exponents = self.exponents(expect.families, expected.counts)
            if np.any((tables == 0) & (exponents > 0)):  # the objective would start at -inf
                expected = expect(tables := expect.families.normalised(expected.counts + exponents))
        return Tables(expect, tables, exponents).step(expected)

    def maximise(self, step: Step) -> Tables:
        expect, _, exponents = step.parameters
        return Tables(
            expect, expect.families.normalised(step.expected.counts + exponents), exponents
        )

    def extrapolated(self, first: Tables, second: Tables, third: Tables) -> Tables:
        step = second.tables - first.tables
        curvature = third.tables - second.tables - step
        length = math.sqrt((step @ step) / max(float(curvature @ curvature), 1e-300))
        length = min(max(1.0, length), 1e3)  # a length of 1 gives the third
        tables = first.tables + 2 * length * step + length**2 * curvature
        # EM could never bring back a cell that overshot to 0.
        return third._replace(
            tables=third.expect.families.normalised(np.maximum(tables, third.tables / 4))
        )

    def reweighed(self, step: Step) -> Tables | None:
        depends = self.score is not None and self.score.chooses_exponents
        return step.parameters._replace(exponents=None) if depends else None

    def starts(
        self, dag: Dag, given: Network | None, restarts: int | None, seed: int
    ) -> Iterator[Tables]:
        """The first estimate is from the rows in which each family is seen.

        Nothing tells a hidden variable's states apart there, unless a prior network does, so the
        families that hold one are drawn at random.
        """
        expect = self.expectation(dag)
        families, prior = expect.families, None if self.score is None else self.score.prior_network
        hidden = {name for name in unobserved_variables(self.rows) if dag.children(name)}
        hidden -= set(() if prior is None else prior.variables)
        if restarts is None:
            restarts = RESTARTS_WITH_HIDDEN if hidden and given is None else 0

        def at_random(stream: int) -> Floats:
            rng = np.random.default_rng([seed, stream])
            return families.normalised(rng.gamma(2.0, size=families.size))

        if given is not None:
            yield Tables(expect, _making_all_possible(expect, families.tables_of(given)))
        else:
            counts = families.join(family_counts(families.dag, self.rows))
            # Smoothing leaves no case impossible. It is tiny in empty rows, so the prior decides.
            smoothing = families.uniform * np.where(families.row_totals(counts) > 0, 1, 1e-6)
            counts = counts + self.exponents(families, counts) + smoothing
            first = families.split(families.normalised(counts))
            for child, drawn in families.split(at_random(0)).items() if hidden else ():
                if hidden & {child, *dag.parents(child)}:
                    first[child] = drawn
            yield Tables(expect, families.join(first))
        yield from (Tables(expect, at_random(i)) for i in range(1, restarts + 1))

    def fitted(self, dag: Dag, completed: Dataset, source: Step | None) -> Network:
        return Fitter(completed, self.score).network(dag)

    def start_from(self, dag: Dag, completed: Dataset, source: Step | None) -> Tables:
        families = (expect := self.expectation(dag)).families
        counts = families.join(family_counts(families.dag, completed))
        counts += self.exponents(families, counts) + 1e-3 * families.uniform  # no cell is 0
        return Tables(expect, families.normalised(counts))

    def network(self, step: Step) -> Network:
        """With counts. A fit that has converged takes one more M-step, which they then match."""
        expect, tables, exponents = step.parameters
        families, totals = expect.families, step.expected.counts + exponents
        counts = families.split(totals if step.converged else tables * families.row_totals(totals))
        fitted = {v: Categorical.from_counts(step.dag.parents(v), counts[v]) for v in counts}
        return Network.from_families(families.domain, fitted)

    def completed(self, step: Step | None, rng: np.random.Generator) -> Dataset:
        rows = self.rows
        if step is not None:
            expect, tables, _ = step.parameters
            drawn: Dataset = expect.complete(tables, _copies(rows, self.draws), rng)
            return drawn
        copies = _copies(rows, 1 if len(rows) > _SMALL_TABLE else self.draws)
        repeated = rows.with_weights(rows.weights / copies).take(
            np.arange(len(rows)).repeat(copies)
        )
        complete = completed_by_matching if has_scarce_column(rows) else completed_by_column
        return complete(repeated, rng)

    def log_score(self, step: Step, **limits: Any) -> float:
        score, (expect, tables, exponents) = self.score, step.parameters
        assert score is not None
        families, domain = expect.families, expect.families.domain
        if score.is_penalised_likelihood:  # BIC and its kin are defined at the maximum likelihood
            step = run_em(self, Tables(expect, tables, np.zeros(families.size)), **limits)
            tables = families.normalised(step.expected.counts)
        counts, priors = families.split(step.expected.counts), families.split(exponents)
        counted = [FamilyCounts(v, step.dag.parents(v), counts[v], priors[v]) for v in domain]
        value = math.fsum(score.score_counts(domain, counted, self.rows.n_cases, self.device))
        value += step.log_likelihood - weighted_logs(step.expected.counts, tables)
        prior = score.log_structure_prior(domain.variables)
        return value + (prior.of_structure(step.dag) if prior else 0)


def _making_all_possible(expect: Expectation, tables: Floats) -> Floats:
    impossible = expect(tables).impossible if tables.min() == 0 else 0
    if not impossible:
        return tables
    notify(
        f"the start network gives probability 0 to {impossible:,.10g} of the cases, so it is mixed "
        f"with {_UNIFORM_IN_START:g} of the uniform distribution"
    )
    return (1 - _UNIFORM_IN_START) * tables + _UNIFORM_IN_START * expect.families.uniform


def _copies(rows: Dataset, draws: int | None) -> Ints:
    """How often each distinct row is completed: `draws` times for each case that it stands for."""
    partial = (rows.codes < 0).any(axis=1)
    cases = max(float(rows.weights[partial].sum()), partial.sum(), 1)
    if draws is None:
        draws = int(np.clip(_SMALL_TABLE // cases, _LEAST_DRAWS, _MOST_DRAWS))
    for_weight = rows.weights * min(draws, _MOST_DRAWN_ROWS / cases)
    return np.where(partial, np.maximum(draws, np.ceil(for_weight)), 1).astype(np.intp)
