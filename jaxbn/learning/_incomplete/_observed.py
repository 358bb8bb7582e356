"""A structure's score on an incomplete table, from the cells that were seen.

It is the complete-data score of the expected counts D', plus ln p(D | θ) - ln p(D' | θ) at EM's
estimate θ. For a Bayesian score that is the approximation of Cheeseman and Stutz (1996); for BIC
and its kin it is the observed log-likelihood less the penalty. On a complete table it is the score.
"""

import math
from typing import Any, NamedTuple

from jaxbn.continuous import MixedDataset
from jaxbn.core import Dag, Dataset, Network
from jaxbn.core.internal import Engine, Floats, progress_bar, warn
from jaxbn.learning._ess import choose_ess, learn_ess
from jaxbn.learning._incomplete._em import Ascent, run_em, starts
from jaxbn.learning._incomplete._expectation import Expectation
from jaxbn.learning._incomplete._families import Families, informative_rows, weighted_logs
from jaxbn.learning._mixed import fit_by_em, mixed_observed_score
from jaxbn.scores import Score
from jaxbn.scores.internal import FamilyCounts, kind_on


class Assessment(NamedTuple):
    """A structure fitted under the score's prior, and its observed-data score."""

    log_score: float
    expect: Expectation
    fit: Ascent

    @property
    def dag(self) -> Dag:
        return self.expect.families.dag

    @property
    def network(self) -> Network:
        return self.expect.families.network(self.fit.tables)


def observed_kind(score: Score, table: Dataset | None = None) -> str:
    """What `score_kind` calls the observed-data form of a score."""
    form = "observed" if score._is_penalised_likelihood else "cheeseman-stutz"
    return f"{form}-{kind_on(score, table)}"


def assess(
    dag: Dag,
    rows: Dataset,
    score: Score,
    *,
    given: Network | None = None,
    seed: int = 0,
    device: str | None = None,
    **limits: Any,
) -> Assessment:
    """Fit and score a structure on `informative_rows`. `limits` are those of `run_em`."""
    expect = Expectation(Families(rows.domain, dag, device), rows, seed)
    each_start = starts(expect, score, given=given, seed=seed)
    found = (assess_from(expect, start, score, **limits) for start in each_start)
    return max(found, key=lambda each: each.log_score)


def assess_from(expect: Expectation, start: Floats, score: Score, **limits: Any) -> Assessment:
    """Fit and score the structure of an E-step, by EM from these tables."""
    families, domain, dag = expect.families, expect.families.domain, expect.families.dag
    fit = scored = run_em(expect, start, score, **limits)
    tables = fit.tables
    if score._is_penalised_likelihood:  # BIC and its kin are defined at the maximum likelihood
        scored = run_em(expect, fit.tables, None, **limits)
        tables = families.normalised(scored.expected.counts)
    counts, exponents = families.split(scored.expected.counts), families.split(fit.exponents)
    counted = [FamilyCounts(v, dag.parents(v), counts[v], exponents[v]) for v in domain]
    value = math.fsum(score._score_counts(domain, counted, expect.table.n_cases, families.device))
    value += scored.expected.log_likelihood - weighted_logs(scored.expected.counts, tables)
    if prior := score._log_structure_prior(domain.variables):
        value += prior.of_structure(dag)
    return Assessment(value, expect, fit._replace(converged=fit.converged and scored.converged))


@progress_bar("scoring")
def observed_score(dag: Dag, table: Dataset, score: Score, **options: Any) -> tuple[float, bool]:
    """A structure's score on a table, and whether it was sampled. `options` are `assess`'s."""
    score._check_formula("a score on missing cells")
    if isinstance(table, MixedDataset):
        fit = fit_by_em(dag, table, score, seed=options.get("seed", 0))
        return mixed_observed_score(
            fit, score, Engine(device=options.get("device"))
        ), fit.completed.approximate
    score._check_cases(table)
    found = assess(dag, informative_rows(table), score._for_table(table), **options)
    if not found.fit.converged:
        warn("EM had not converged, so the score is not final")
    return found.log_score, found.expect.approximate or score._has_estimated(table.domain, dag)


def with_chosen_ess(dag: Dag, table: Dataset, score: Score, **options: Any) -> Score:
    """The score, with N' chosen for this structure if it is "auto". `options` are `assess`'s."""
    if score.ess != "auto":
        return score
    with progress_bar("choosing N'"):
        if table.is_complete:
            return score._with_ess(choose_ess(dag, table, score=score))
        rows = informative_rows(table)
        return learn_ess(
            lambda each: assess(dag, rows, each, **options),
            table,
            score,
            counts=lambda found: found.expect.families.split(found.fit.expected.counts),
        )[0]
