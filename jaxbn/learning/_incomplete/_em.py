"""EM (Dempster, Laird and Rubin 1977), for any model that has an E-step and an M-step.

EM alone is slow when much is missing. So after every two iterations a model may extrapolate along
their path (SQUAREM, Varadhan and Roland 2008), and that is kept if the objective is no lower.
"""

import abc
import math
import time
from collections.abc import Callable, Collection, Iterator
from typing import Any, ClassVar, NamedTuple

import numpy as np

from jaxbn.core import Dag, Dataset, Scorer
from jaxbn.core.internal import check_deadline
from jaxbn.learning._options import Recipe
from jaxbn.scores import Score
from jaxbn.search import HillClimb, Search

MAX_ITERATIONS = 1000
RESTARTS_WITH_HIDDEN = 4
_SAMPLED_TOLERANCE = 1e-5  # smaller gains are lost in the noise of a sampled E-step


class Step(NamedTuple):
    """An E-step, and how EM came to it.

    Attributes:
        parameters, expected: The estimate and what it expects, each in the model's own form.
        log_likelihood: ln p(the observed cells).
        objective: What EM raises: that, plus the log prior where the model knows it.
        approximate: Whether anything was sampled.
        trace: The objective at the start and after each iteration.
    """

    dag: Dag
    parameters: Any
    expected: Any
    log_likelihood: float
    objective: float
    approximate: bool
    trace: tuple[float, ...] = ()
    converged: bool = False


class Effort(NamedTuple):
    """How much a model's steps repay, by default.

    Attributes:
        tolerance: EM ends once `patience` iterations gain less than this for each case.
        starts, search: How often structural EM starts, and the quick search of its rounds.
        iterations: Those of EM between two searches.
        full_searches: The most that follow those rounds.
        tests_arcs: Whether close calls are then tried one by one.
    """

    tolerance: float = 1e-7
    patience: int = 1
    starts: int = 1
    search: type[Search] = HillClimb
    iterations: int = 0
    full_searches: int = 1
    tests_arcs: bool = False


class EmModel(abc.ABC):
    """What EM and structural EM need, for one incomplete table and any structure.

    Attributes:
        rows: The table, in the form that the model works on.
        score: The score whose prior is used, or None for maximum likelihood.
        draws: How often a row that must be drawn is drawn, or None for the default.
    """

    effort: ClassVar[Effort] = Effort()
    rows: Dataset

    def __init__(
        self, score: Score | None, seed: int, device: str | None, draws: int | None = None
    ) -> None:
        self.score, self.seed, self.device, self.draws = score, seed, device, draws

    @abc.abstractmethod
    def expect(self, parameters: Any) -> Step:
        """The E-step."""

    @abc.abstractmethod
    def maximise(self, step: Step) -> Any:
        """The M-step."""

    def extrapolated(self, first: Any, second: Any, third: Any) -> Any:
        """Parameters further along the path of these three, or None."""
        return None

    def noise(self, step: Step) -> float:
        """How far chance in an M-step moves the objective, for each case."""
        return 0.0

    def reweighed(self, step: Step) -> Any:
        """Parameters to run from once more, if the prior depends on what the start expected."""
        return None

    @abc.abstractmethod
    def starts(self, dag: Dag, given: Any, restarts: int | None, seed: int) -> Iterator[Any]:
        """The parameters of the given network or a first estimate, and then random ones."""

    def first_structure(self, dag: Dag, hidden: Collection[str]) -> Dag:
        """A hidden variable needs children at first, or its draws are noise and it gets none."""
        for name in (name for name in hidden if not dag.children(name)):
            free = {*dag.variables} - {*hidden} - dag.ancestors(name)
            dag = Dag(dag.variables, [*dag.arcs, *((name, child) for child in sorted(free))])
        return dag

    @abc.abstractmethod
    def fitted(self, dag: Dag, completed: Dataset, source: Step | None) -> Any:
        """A structure's network, fitted to the table that `completed` made from a step."""

    def start_from(self, dag: Dag, completed: Dataset, source: Step | None) -> Any:
        """The same as parameters."""
        return self.fitted(dag, completed, source)

    def network(self, step: Step) -> Any:
        """The estimate."""
        return step.parameters

    @abc.abstractmethod
    def completed(self, step: Step | None, rng: np.random.Generator) -> Dataset:
        """The table with its missing cells filled, roughly if there is no step yet."""

    def scorer(self, recipe: Recipe, completed: Dataset) -> Scorer:
        """The one for a search of a table that `completed` made."""
        return recipe.scorer(completed)

    @abc.abstractmethod
    def log_score(self, step: Step, **limits: Any) -> float:
        """The structure's score on the observed cells. `limits` are those of `run_em`.

        It is the score of the completed table D', plus ln p(D | θ) - ln p(D' | θ). For a Bayesian
        score that is the approximation of Cheeseman and Stutz (1996), and for BIC and its kin it is
        the observed log-likelihood less the penalty.
        """


def run_em(
    model: EmModel,
    start: Any,
    *,
    tolerance: float | None = None,
    max_iterations: int = MAX_ITERATIONS,
    deadline: float = math.inf,
    on_iteration: Callable[[Step], object] = lambda step: None,
) -> Step:
    """Run EM from these parameters until it gains less than `tolerance` for each case."""
    here, patience = model.expect(start), model.effort.patience
    usual = max(model.effort.tolerance, _SAMPLED_TOLERANCE * here.approximate)
    least_gain = max(tolerance or usual, model.noise(here)) * model.rows.n_cases
    trace, path, converged = [here.objective], [here.parameters], False
    while not converged and len(trace) <= max_iterations and time.perf_counter() < deadline:
        check_deadline()
        path.append(model.maximise(here))
        leap = model.extrapolated(*path) if len(path) == 3 and not here.approximate else None
        here = model.expect(path[-1] if leap is None else leap)
        if leap is not None and not here.objective >= trace[-1]:
            here = model.expect(path[-1])
        path = [here.parameters] if len(path) == 3 else path
        trace.append(here.objective)
        converged = len(trace) > patience and trace[-1] - trace[-1 - patience] <= least_gain
        on_iteration(here._replace(trace=tuple(trace)))
    return here._replace(trace=tuple(trace), converged=converged)


def completed_by_column(table: Dataset, rng: np.random.Generator) -> Dataset:
    """The table with each missing cell drawn from the cells that are seen in its column."""
    values = np.array(table.values, order="F")
    for name, column in zip(table.variables, values.T, strict=True):
        missing = np.isnan(column)
        weights = table.weights * ~missing
        if weights.any():
            column[missing] = rng.choice(column, missing.sum(), p=weights / weights.sum())
        elif name in table.domain.numeric:
            column[:] = table.domain.numeric[name].inverse(rng.standard_normal(len(column)))
        else:
            column[:] = rng.integers(len(table.domain.states(name)), size=len(column))
    return table.with_cells(values)
