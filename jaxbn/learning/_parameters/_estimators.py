"""The methods of `fit`, on a structure and a table that have been read.

A complete table is counted once, and the counts give the estimate directly. Otherwise the estimate
is iterated from one or more starts, by EM or by gradient ascent, and the best is kept. Bound and
Collapse needs no iterations in either case.
"""

import dataclasses
import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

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
    one_blas_thread,
    progress_bar,
    stoppable,
    stopped_by,
    warn,
)
from jaxbn.learning._fitter import Fitter
from jaxbn.learning._incomplete import (
    DRAWS,
    MAX_ITERATIONS,
    Step,
    TableEm,
    bounded_network,
    em_model,
    run_em,
)
from jaxbn.learning._options import Pattern
from jaxbn.learning._parameters._gradient import BATCH_SIZE, LEARNING_RATE, ascend
from jaxbn.scores import Score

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
        tolerance: The gain in the objective for each case below which steps end. Default: 1e-7, or
            1e-5 where cells must be sampled.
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
        if how.method in ("gradient", "bound-collapse"):
            table.domain.require_discrete(f"the {how.method} method")
        if score is not None:
            score.check_cases(table)
        if how.method == "bound-collapse":
            assert score is not None
            found = Estimate(bounded_network(dag, table, score, how.pattern, name).network)
        elif how.method != "gradient" and table.is_complete:
            found = Estimate(Fitter(table, score).network(dag, name))
        else:
            found = _by_steps(dag, table, score, how, name, deadline)
    is_estimated = score is not None and score.has_estimated(table.domain, dag)
    return found._replace(approximate=found.approximate or is_estimated)


@one_blas_thread()
def _by_steps(
    dag: Dag,
    table: Dataset,
    score: Score | None,
    how: FitOptions,
    name: str,
    deadline: float | None,
) -> Estimate:
    by_gradient = how.method == "gradient"
    model = (TableEm if by_gradient else em_model)(table, score, how.seed, how.device)
    run: Callable[..., Step] = functools.partial(run_em, model)
    if isinstance(model, TableEm) and by_gradient:
        size, rate = how.batch_size or BATCH_SIZE, how.learning_rate or LEARNING_RATE
        target = None if how.target is None else label(how.target)
        run = functools.partial(ascend, model, table, target, size, rate)
    reached: dict[int, Step] = {}
    with (
        progress_bar(how.method, unit="iterations", show=how.progress) as bar,
        stoppable(math.inf if deadline is None else deadline) as job,
    ):

        def climb(number: int, start: Any) -> None:
            def keep(step: Step) -> None:
                reached[number] = step
                bar.update()

            most = how.max_iterations or MAX_ITERATIONS
            reached[number] = run(
                start, tolerance=how.tolerance, max_iterations=most, on_iteration=keep
            )

        for number, start in enumerate(model.starts(dag, how.start, how.restarts, how.seed)):
            climb(number, start)
            if not by_gradient and (again := model.reweighed(reached[number])) is not None:
                climb(number, again)
    job.require(reached and deadline is not None, "the fit's first iteration had ended")
    best = max(reached.values(), key=lambda each: each.objective)
    if best.approximate and isinstance(model, TableEm):
        notify(
            "the structure is too dense for exact inference, so the missing cells are sampled "
            f"({DRAWS} weighted draws a row), and the fit is approximate"
        )
    if job.stopped:
        warn(f"{stopped_by(job.stop_reason)}: the fit is that of iteration {len(best.trace) - 1:,}")
    elif not best.converged:
        warn(
            f"the fit had not converged after {len(best.trace) - 1:,} iterations; "
            "raise max_iterations (--max-iterations) or tolerance (--tolerance)"
        )
    # A last M-step would need one more E-step for its likelihood, for which there may be no time.
    last = best._replace(converged=not job.stopped)
    fitted = best.parameters if by_gradient else model.network(last)
    network = Network.from_families(table.domain, fitted.families, name=name)
    is_known = how.target is None and (job.stopped or fitted is best.parameters)
    facts = best.converged and not job.stopped, best.approximate
    return Estimate(
        network, best.trace, *facts, best.log_likelihood if is_known else None, job.stop_reason
    )
