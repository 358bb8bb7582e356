"""The structures that structural EM has proposed, ranked by their score on the observed cells.

Each new structure gets a rough fit: a few iterations of EM from the table that it was found on.
That is enough to rank it and to draw from it. At the end the best are fitted in full, as `fit`
would fit them, so that their scores do not depend on the path that led to them.
"""

import math
import time
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from jaxbn._deferred import kernels
from jaxbn.core import Dag, Dataset, Domain, Network, Pdag, cpdag
from jaxbn.core.internal import Floats, notify
from jaxbn.learning._counts import network_from_counts
from jaxbn.learning._incomplete._em import MAX_ITERATIONS, TOLERANCE, exponents_of
from jaxbn.learning._incomplete._expectation import DRAWS, Expectation
from jaxbn.learning._incomplete._families import Families, informative_rows
from jaxbn.learning._incomplete._observed import Assessment, assess, assess_from
from jaxbn.learning._options import Recipe, unobserved_variables
from jaxbn.scores.internal import family_counts
from jaxbn.search import ScoredDag, SearchResult, SearchSpace, TracePoint
from jaxbn.search.internal import Directions, OutOfTimeError, StopReason

ROUGH_TOLERANCE = 1e-4
"""EM's tolerance between searches. This and the next are round figures, not tuned."""
_QUICK_ITERATIONS = 3  # enough from a completed table, unless a variable is never observed


class _Candidate(NamedTuple):
    log_score: float
    network: Network
    pdag: Pdag | None
    counts: dict[str, Floats]  # those that are expected, shaped like the network's tables

    @staticmethod
    def of(model: Assessment, pdag: Pdag | None) -> "_Candidate":
        counts = model.expect.families.split(model.fit.expected.counts)
        return _Candidate(model.log_score, model.network, pdag, counts)


class Candidates:
    """Fits the structures that are added, and keeps the best fit of each.

    Attributes:
        rows: The table's `informative_rows`.
        best: The best fit so far. It is set by the first `add`.
        approximate: Whether any fit had to sample, because its structure was too dense.
        device: Where the searches' families were scored.
    """

    best: Assessment

    def __init__(self, recipe: Recipe, table: Dataset, started: float, bar: Any) -> None:
        self._recipe, self._started, self._bar = recipe, started, bar
        self.deadline = started + (recipe.time_limit or math.inf)
        self.variables, self.rows = table.variables, informative_rows(table)
        self.trace: list[TracePoint] = []
        self.approximate = self.sampled_prior = False
        self.device = kernels.describe_device(kernels.choose_device(recipe.device))
        self._has_hidden = bool(unobserved_variables(self.rows))
        self._found: dict[Hashable, _Candidate] = {}

    def add(self, dag: Dag, drawn: Dataset, pdag: Pdag | None = None) -> Assessment:
        """Fit a structure roughly, starting from the completed table, and keep it."""
        score = self._recipe.score
        families = Families(self.rows.domain, dag, self._recipe.device)
        counts = families.join(family_counts(families.dag, drawn))
        counts += exponents_of(score, families, counts) + 1e-3 * families.uniform  # no cell is 0
        expect = Expectation(families, self.rows, self._recipe.seed)
        self._mention_sampling(expect)
        most = MAX_ITERATIONS if self._has_hidden else _QUICK_ITERATIONS
        limits = {"tolerance": ROUGH_TOLERANCE, "max_iterations": most, "deadline": self.deadline}
        model = assess_from(expect, families.normalised(counts), score, **limits)
        key = cpdag(families.dag) if self._recipe.per_class else families.dag
        if key not in self._found or model.log_score > self._found[key].log_score:
            self._found[key] = _Candidate.of(model, pdag)
        if not self.trace or model.log_score > self.best.log_score:
            self.best = model
        seconds = time.perf_counter() - self._started
        self.trace.append(TracePoint(len(self.trace), seconds, model.log_score))
        self._bar.set_postfix_str(f"best {self.best.log_score:.2f}", refresh=False)
        self._bar.update()
        self.check_time()
        return model

    def add_without_fit(self, found: SearchResult, drawn: Dataset) -> None:
        """Keep a search's structure with the completed table's counts and score, for lack of time.

        That score cannot be compared with the others, so this must be the only candidate.
        """
        counts = family_counts(found.dag, drawn)
        network = network_from_counts(drawn.domain, found.dag, counts, self._recipe.score)
        self._found = {found.dag: _Candidate(found.log_score, network, found._pdag, counts)}
        self.approximate = True
        notify(
            "structural EM was stopped before it had fitted a structure, so the result is that of "
            "one search on a table whose missing cells were drawn roughly"
        )

    def refit_best(self) -> None:
        """Fit the `top` best in full, and drop the others."""
        final = {}
        for key, (_, network, pdag, _) in self._top():
            # A fit from scratch could give a hidden variable's states other meanings.
            given = network if self._has_hidden else None
            model = self.assess(network.dag, given, self._recipe.seed)
            self.check_time()
            final[key] = _Candidate.of(model, pdag)
            self._bar.update()
        self._found = final

    def assess(
        self, dag: Dag, given: Network | None, seed: int, tolerance: float = TOLERANCE
    ) -> Assessment:
        """Fit and score a structure without keeping it. EM starts from `given`, if there is one."""
        limits = {"deadline": self.deadline, "tolerance": tolerance}
        score, device = self._recipe.score, self._recipe.device
        model = assess(dag, self.rows, score, given=given, seed=seed, device=device, **limits)
        self._mention_sampling(model.expect)
        return model

    def check_time(self) -> None:
        """End the run if its time is up, but never before there is a structure to return."""
        if self._found and time.perf_counter() > self.deadline:
            raise OutOfTimeError

    @property
    def networks(self) -> dict[Dag, Network]:
        """The `top` best structures with their fits, the best first."""
        fits = (each.network for _, each in self._top())
        return {Dag(self.variables, network.dag.arcs): network for network in fits}

    def posteriors(self, domain: Domain) -> dict[Dag, Network]:
        """The `top` best structures, estimated in this domain from their last expected counts."""
        score = self._recipe.score
        return {
            dag: network_from_counts(domain, each.network.dag, each.counts, score)
            for dag, (_, each) in zip(self.networks, self._top(), strict=True)
        }

    def result(self, reason: StopReason) -> SearchResult:
        kept = [each for _, each in self._top()]
        weights = np.exp([each.log_score - kept[0].log_score for each in kept])
        top = zip(self.networks, kept, (weights / weights.sum()).tolist(), strict=True)
        directions = Directions(SearchSpace(self.variables, self._recipe.constraints), self.rows)
        return SearchResult(
            top=tuple(ScoredDag(dag, each.log_score, weight) for dag, each, weight in top),
            trace=tuple(self.trace),
            stop_reason=reason,
            sampled_prior=self.sampled_prior,
            seconds=time.perf_counter() - self._started,
            _pdag=kept[0].pdag or directions.pdag(next(iter(self.networks))),
        )

    def _top(self) -> list[tuple[Hashable, _Candidate]]:
        return sorted(self._found.items(), key=lambda item: -item[1].log_score)[: self._recipe.top]

    def _mention_sampling(self, expect: Expectation) -> None:
        if expect.approximate and not self.approximate:
            self.approximate = True
            notify(
                "a candidate is too dense for exact inference, so structural EM goes on by "
                f"sampling ({DRAWS} weighted draws a row), and its scores are approximate"
            )
