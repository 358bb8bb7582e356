"""The methods of `fit`, on a structure and a table that have been read.

A complete table is counted once, and the counts give the estimate directly. Otherwise the estimate
is iterated from one or more starts, by EM or by gradient ascent, and the best is kept. Bound and
Collapse needs no iterations in either case.
"""

import dataclasses
import functools
import math
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from jaxbn.continuous import MixedDataset, MixedNetwork
from jaxbn.continuous.internal import only_discrete
from jaxbn.core import Dag, Dataset, InputError, Network
from jaxbn.core.internal import (
    Count,
    Ending,
    Options,
    Positive,
    PositiveCount,
    label,
    listed,
    notify,
    on_device,
    progress_bar,
    stoppable,
    stopped_by,
    warn,
)
from jaxbn.learning._counts import network_from_counts
from jaxbn.learning._incomplete import (
    DRAWS,
    MAX_ITERATIONS,
    TOLERANCE,
    Ascent,
    Expectation,
    Families,
    bounded_network,
    exponents_of,
    informative_rows,
    run_em,
    starts,
)
from jaxbn.learning._mixed import Fitter, fits_by_em
from jaxbn.learning._options import Pattern
from jaxbn.learning._parameters._gradient import BATCH_SIZE, LEARNING_RATE, ascend, minibatches
from jaxbn.scores import Score
from jaxbn.scores.internal import family_counts

_BY_STEPS = ("start", "restarts", "tolerance", "max_iterations")
METHODS = {
    "bayes": _BY_STEPS,
    "mle": _BY_STEPS,
    "em": _BY_STEPS,
    "gradient": (*_BY_STEPS, "target", "batch_size", "learning_rate"),
    "bound-collapse": ("pattern",),
}
"""Each method's own options. The first two use them, for EM, only where cells are missing."""


@dataclass(frozen=True, kw_only=True)
class FitOptions(Options):
    """The options of `fit` that say how to estimate. None means that one was not given.

    Args:
        method: How the tables are estimated. "bayes" gives the Dirichlet posterior's mean (1995
            paper, Eq. 27), and "em" gives the same from expected counts. "mle" is maximum
            likelihood, by EM where cells are missing, and gives a uniform row for a parent state
            that never occurs. "gradient" is Adam in minibatches, and "bound-collapse" is as in
            `bound_collapse`. Default: bayes, or em where cells are missing.
        start: A network with the same arcs, whose tables the steps start from. Default: an estimate
            from the cells seen, or with hidden variables the given network's tables.
        restarts: How many further fits to make from random tables. The best is kept. Default: 0, or
            4 with hidden variables and nothing to start from.
        tolerance: The gain in the objective for each case below which steps end. Default: 1e-7.
        max_iterations: After so many iterations the fit ends with a warning. Default: 1,000.
        target: For "gradient", a variable whose likelihood given the others is maximised.
        batch_size: For "gradient", the rows in a minibatch. Default: 512.
        learning_rate: For "gradient", the size of Adam's steps. Default: 0.1.
        pattern: For Bound and Collapse, how likely each state of a variable is in an incomplete
            case. Default: missing at random.
        time_limit: Seconds after which the steps end with the fit so far, as they do on Ctrl-C.
        seed: The seed of all random choices.
        device: Where to compute: "cpu" or "gpu". Default: the CPU.
        progress: Whether long runs show a bar. Default: in a terminal or a notebook.
    """

    method: Literal["bayes", "mle", "em", "gradient", "bound-collapse"]
    start: Network | None = None
    restarts: Count | None = None
    tolerance: Positive | None = None
    max_iterations: PositiveCount | None = None
    target: str | None = None
    batch_size: PositiveCount | None = None
    learning_rate: Positive | None = None
    pattern: Pattern | None = None
    time_limit: Positive | None = None
    seed: Count = 0
    device: str | None = None
    progress: bool | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        for field in dataclasses.fields(self):
            users = [method for method, own in METHODS.items() if field.name in own]
            if users and self.method not in users and getattr(self, field.name) is not None:
                raise InputError(
                    f"the {self.method} method has no use for {field.name}; "
                    f"it is for {listed(users)}"
                )


class Estimate(NamedTuple):
    """A fitted network, and how the steps went if there were any."""

    network: Network
    trace: tuple[float, ...] = ()
    converged: bool = True
    approximate: bool = False
    log_likelihood: float | None = None  # None where it is not a by-product
    stop_reason: Ending = "finished"


@on_device("how.device")
def estimate(
    dag: Dag,
    table: Dataset,
    score: Score | None,
    how: FitOptions,
    name: str,
    deadline: float | None = None,
) -> Estimate:
    """Fit the tables under the score's prior, or without a score by maximum likelihood.

    Given a `deadline`, even an infinite one, a fit that is stopped returns what it has reached.
    Otherwise it is part of a longer job, to which Ctrl-C is passed on.
    """
    with progress_bar("fitting", show=how.progress):
        if isinstance(table, MixedDataset):
            return _estimate_mixed(dag, table, score, how, name, deadline)
        return _estimate_discrete(dag, table, score, how, name, deadline)


def _estimate_discrete(
    dag: Dag,
    table: Dataset,
    score: Score | None,
    how: FitOptions,
    name: str,
    deadline: float | None,
) -> Estimate:
    if score is not None:
        score._check_cases(table)
        if how.method == "bound-collapse":
            return Estimate(bounded_network(dag, table, score, how.pattern, name).network)
    if how.method != "gradient" and table.is_complete:
        counts = family_counts(dag, table)
        network = network_from_counts(table.domain, dag, counts, score, name)
        return Estimate(network, approximate=_has_estimated_prior(score, table, dag))

    expect = Expectation(Families(table.domain, dag, how.device), informative_rows(table), how.seed)
    reached: dict[int, Ascent] = {}
    approximate = expect.approximate
    with stoppable(math.inf if deadline is None else deadline) as job:
        approximate = _iterate(expect, table, score, how, reached)
    job.require(reached and deadline is not None, "the fit's first iteration had ended")
    best = max(reached.values(), key=lambda each: each.objective)
    families, tables, posteriors = expect.families, best.tables, None
    if how.method != "gradient":
        totals = best.expected.counts + best.exponents
        if job.stopped:  # one more M-step would need an E-step for its likelihood
            totals = tables * families.row_totals(totals)
        tables, posteriors = families.normalised(totals), families.split(totals)
    if approximate:
        notify(
            "the structure is too dense for exact inference, so the missing cells are sampled "
            f"({DRAWS} weighted draws a row), and the fit is approximate"
        )
    if job.stopped:
        iterations = len(best.trace) - 1
        warn(f"{stopped_by(job.stop_reason)}: the fit is that of iteration {iterations:,}")
    elif not best.converged:
        warn(
            f"the fit had not converged after {len(best.trace) - 1:,} iterations; "
            "raise max_iterations (--max-iterations) or tolerance (--tolerance)"
        )
    network = Network(
        table.domain, families.dag, families.split(tables), counts=posteriors, name=name
    )
    is_known = job.stopped and how.target is None
    log_likelihood = (best.expected if is_known else expect(tables)).log_likelihood
    converged = best.converged and not job.stopped
    approximate |= _has_estimated_prior(score, table, dag)
    return Estimate(network, best.trace, converged, approximate, log_likelihood, job.stop_reason)


def _has_estimated_prior(score: Score | None, table: Dataset, dag: Dag) -> bool:
    return score is not None and score._has_estimated(table.domain, dag)


def _estimate_mixed(
    dag: Dag,
    table: MixedDataset,
    score: Score | None,
    how: FitOptions,
    name: str,
    deadline: float | None,
) -> Estimate:
    if how.method in ("gradient", "bound-collapse") or how.restarts:
        what = "restarts" if how.restarts else f"the {how.method} method"
        raise only_discrete(table.domain.numeric, what)
    start = how.start if isinstance(how.start, MixedNetwork) else None
    limits: dict[str, Any] = {"tolerance": how.tolerance, "max_iterations": how.max_iterations}
    if table.is_complete:
        return Estimate(Fitter(table, score).network(dag, name))
    fit = None
    with (
        progress_bar("em", unit="iterations", show=how.progress) as bar,
        stoppable(math.inf if deadline is None else deadline) as job,
    ):
        for each in fits_by_em(dag, table, score, start=start, seed=how.seed, name=name, **limits):
            fit = each
            bar.update()
    job.require(fit and deadline is not None, "the fit's first iteration had ended")
    assert fit is not None
    iterations, (_, log_likelihood, approximate) = len(fit.trace) - 1, fit.completed
    if job.stopped:
        warn(f"{stopped_by(job.stop_reason)}: the fit is that of iteration {iterations:,}")
    elif not fit.converged:
        warn(f"the fit had not converged after {iterations:,} iterations; raise max_iterations")
    return Estimate(
        fit.network, fit.trace, fit.converged, approximate, log_likelihood, job.stop_reason
    )


def _iterate(
    expect: Expectation,
    table: Dataset,
    score: Score | None,
    how: FitOptions,
    reached: dict[int, Ascent],
) -> bool:
    """Keep the latest fit from each start in `reached`. Returns whether any cells were sampled."""
    families, approximate = expect.families, expect.approximate
    from_start = functools.partial(run_em, expect, score=score)
    if how.method == "gradient":
        target = None if how.target is None else label(how.target)
        batches = minibatches(families, table, target, how.batch_size or BATCH_SIZE, how.seed)
        exponents = exponents_of(score, families, expect(families.uniform).counts)
        rate = how.learning_rate or LEARNING_RATE
        from_start = functools.partial(ascend, batches, exponents, rate, how.seed)
        approximate |= any(batch.approximate for batch in batches)
    tolerance, most = how.tolerance or TOLERANCE, how.max_iterations or MAX_ITERATIONS
    each_start = starts(expect, score, given=how.start, restarts=how.restarts, seed=how.seed)
    with progress_bar(how.method, unit="iterations", show=how.progress) as bar:

        def keep(number: int, ascent: Ascent) -> None:
            reached[number] = ascent
            bar.update()

        for number, start in enumerate(each_start):
            limits: dict[str, Any] = {"tolerance": tolerance, "max_iterations": most}
            ascent = functools.partial(
                from_start, on_iteration=functools.partial(keep, number), **limits
            )
            reached[number] = found = ascent(start)
            if score is not None and score._chooses_exponents and how.method != "gradient":
                # The priors were weighed on the counts that the start expected, which were rough.
                reached[number] = ascent(found.tables)
    return approximate
