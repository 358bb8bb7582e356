"""Structural EM (Friedman 1997 and 1998): complete the table, search it, refit, and repeat.

Each round replaces every incomplete row by several weighted draws from its posterior under the
current model, and searches the completed table. Any search and any score will do.

A score on drawn cells favours the arcs that the draws were made with, and rewards arcs that fit the
draws' noise. So the search only proposes structures. `Candidates` fits each of them and ranks them
by their score on the observed cells. This module decides what to propose, in four stages:

1. From each start, rounds with a quick search, until one gains too little.
2. For the default search, rounds with the full search from the best model.
3. Single changes to the best structure: its weakest arcs, and the strongest absent ones.
4. Where more than one structure is wanted, the runners-up of one last search.
"""

import contextlib
import dataclasses
import math
import time
from collections.abc import Iterable
from typing import Any

import numpy as np

from jaxbn.core import Dag, Network, Scorer, TooLargeError, equivalent
from jaxbn.core.internal import (
    SECONDS_TO_FINISH,
    Arc,
    Job,
    arc_masks,
    notify,
    one_blas_thread,
    progress_bar,
    stoppable,
    structure_of,
)
from jaxbn.learning._incomplete._candidates import ROUGH_TOLERANCE, Candidates, Drawn
from jaxbn.learning._incomplete._em import EmModel
from jaxbn.learning._incomplete._matching import has_scarce_column
from jaxbn.learning._incomplete._observed import Assessment
from jaxbn.learning._options import Recipe
from jaxbn.search import Auto, HillClimb, Search, SearchResult, SearchSpace
from jaxbn.search.internal import Directions, OutOfTimeError, StopReason, with_curves

_MOST_ROUNDS = 40
_FAILED_CLOSE_CALLS = 2  # so many in a row end the trial of single changes
_SHARE_OF_TIME = 1 / 8  # of the time limit, for one search that would take all that it is given


@one_blas_thread()
def structural_em(
    recipe: Recipe, model: EmModel, variables: tuple[str, ...], started: float
) -> tuple[SearchResult, Candidates]:
    """The best structures, and the fits behind them. `started` is a `time.perf_counter()`."""
    with progress_bar("structural EM", unit="rounds", show=recipe.progress) as bar:
        candidates = Candidates(recipe, model, variables, started, bar)
        proposer = _Proposer(recipe, candidates)
        reason: StopReason = "time_limit"
        last_moment = candidates.deadline + SECONDS_TO_FINISH
        with stoppable(last_moment) as job, contextlib.suppress(OutOfTimeError):
            reason = proposer.run()
        if job.stopped:
            reason = job.stop_reason
            if not candidates.trace:
                proposer.settle_for_less(job)
    return candidates.result(reason), candidates


class _Proposer:
    """Completes the table, searches it, and hands what it finds to the candidates."""

    def __init__(self, recipe: Recipe, candidates: Candidates) -> None:
        self._recipe, self._candidates = recipe, candidates
        self._em, self._effort = candidates.model, candidates.model.effort
        self._quick_search = (
            self._effort.search() if isinstance(recipe.search, Auto) else recipe.search
        )
        self._rng = np.random.default_rng(recipe.seed)
        self._least_gain = 3 * ROUGH_TOLERANCE * self._em.rows.n_cases
        self._latest: tuple[SearchResult, Drawn] | None = None

    def run(self) -> StopReason:
        recipe = self._recipe
        settled = [
            self._from_start(i) for i in range(recipe.missing.em_starts or self._effort.starts)
        ]
        if isinstance(recipe.search, Auto):
            self._polish()
        # A search that takes no start keeps to an order or a form, which one change may break.
        if recipe.takes_start and self._effort.tests_arcs:
            self._test_close_calls()
        if recipe.top > 1:
            self._propose_runners_up()
        if not recipe.only_structure or recipe.top > 1 or "ess" in recipe.given:
            self._candidates.refit_best()
        return "converged" if all(settled) else "finished"

    def settle_for_less(self, job: Job) -> None:
        """Find something to return, for a run that was stopped before its first fit had ended."""
        if self._latest is not None:
            with contextlib.suppress(TooLargeError):
                self._candidates.add_without_fit(*self._latest)
                return
        if job.stop_reason == "interrupted":
            raise KeyboardInterrupt
        dag = Dag(self._candidates.variables, self._recipe.constraints.require)
        with contextlib.suppress(OutOfTimeError):
            self._candidates.add(dag, Drawn(self._em.completed(None, self._rng), None))

    def _from_start(self, number: int) -> bool:
        """The first start is the user's, the second a branching, and the rest are random.

        Returns whether the rounds from it converged.
        """
        start = self._recipe.start
        if number:
            start = "branching" if number == 1 else "random"
        model, best = self._first_model(start), -math.inf
        n_cases = self._em.rows.n_cases
        for _ in range(_MOST_ROUNDS):
            model = self._round(model, self._quick_search, start)
            if model.log_score <= best + self._least_gain + self._em.noise(model.fit) * n_cases:
                return True
            best, start = model.log_score, model.dag
        return False

    def _first_model(self, start: Any) -> Assessment | None:
        """The model for the first draws. It is not a candidate, so it may break the constraints.

        None stands for a model without arcs that was not worth a fit, or whose draws would hide
        all that a scarce column depends on.
        """
        recipe, domain = self._recipe, self._em.rows.domain
        prior = recipe.score.prior_network
        known = prior if start is None or isinstance(start, str) else start
        arcs = [] if known is None else structure_of(known, "start").arcs
        dag = Dag(domain, [arc for arc in arcs if all(name in domain for name in arc)])
        dag = self._em.first_structure(dag, recipe.missing.hidden)
        is_rough = recipe.time_limit is not None or not self._effort.iterations
        if not dag.arcs and (is_rough or has_scarce_column(self._em.rows)):
            return None
        fits = isinstance(start, Network) and start.dag == dag and not domain.unlike(start.domain)
        given = start if fits else None
        return self._candidates.assess(dag, given, self._new_seed(), tolerance=ROUGH_TOLERANCE / 10)

    def _polish(self) -> None:
        """Give the best model to the full search for as long as that finds a better one."""
        for left in reversed(range(self._effort.full_searches)):
            before = self._candidates.best
            # Without iterations of EM, fitting the same structure again would tell nothing.
            keeps = not self._effort.iterations
            model = self._round(before, self._recipe.search, before.dag, keeps=keeps)
            is_new = not equivalent(model.dag, before.dag)
            if not left:
                break
            if is_new:
                self._round(model, HillClimb(), model.dag)
            if not is_new or self._candidates.best.log_score <= before.log_score + self._least_gain:
                break

    def _test_close_calls(self) -> None:
        """Let the observed-data score decide on the weakest arcs, and the strongest absent ones.

        Draws favour the structure that they come from. A needless arc may be supported only by the
        cells that were drawn with it. The evidence for an absent arc lies only in the observed
        cells, and the drawn ones dilute it.
        """
        drawn, scorer = self._completed(self._candidates.best)
        dag = self._candidates.best.dag
        names, space = scorer.names, SearchSpace.of(scorer, self._recipe.constraints)
        scores = scorer.extensions(list(enumerate(arc_masks(names, dag.arcs))))
        gains = np.where(space.allowed, scores - scores.diagonal()[:, None], -np.inf)

        def worth(arc: Arc) -> float:
            parents = dag.parents(arc[1])
            others = [parent for parent in parents if parent != arc[0]]
            return scorer.family_score(arc[1], parents) - scorer.family_score(arc[1], others)

        def additions() -> Iterable[Arc]:
            tried = set(map(frozenset, dag.arcs))
            for best in np.argsort(-gains, axis=None, kind="stable")[: np.isfinite(gains).sum()]:
                child, parent = (names[i] for i in divmod(best, len(names)))
                now, pair = self._candidates.best.dag, frozenset((parent, child))
                may_grow = len(now.parents(child)) < space.max_parents
                if may_grow and pair not in tried and child not in now.ancestors(parent):
                    tried.add(pair)
                    yield parent, child

        links = self._recipe.constraints.require_link
        required = {*self._recipe.constraints.require, *links, *(link[::-1] for link in links)}
        self._toggle(sorted((arc for arc in dag.arcs if arc not in required), key=worth), drawn)
        self._toggle(additions(), drawn)

    def _toggle(self, arcs: Iterable[Arc], drawn: Drawn) -> None:
        """Try the best structure with each arc added or deleted, until a few in a row fail."""
        failures = 0
        for arc in arcs:
            before = self._candidates.best
            with contextlib.suppress(TooLargeError):
                arcs_now = sorted({*before.dag.arcs} ^ {arc})
                self._candidates.add(Dag(before.dag.variables, arcs_now), drawn)
            failures = 0 if self._candidates.best is not before else failures + 1
            if failures == _FAILED_CLOSE_CALLS:
                return

    def _round(
        self, model: Assessment | None, search: Search, start: Any, *, keeps: bool = False
    ) -> Assessment:
        """Complete the table from the model, search it, and fit the structure that is found.

        With `keeps`, the model is returned if that is its own structure.
        """
        drawn, scorer = self._completed(model)
        found = self._search(scorer, search, start, top=1)
        self._latest = found, drawn
        if found.stop_reason == "interrupted":
            raise KeyboardInterrupt
        if keeps and model is not None and found.dag == model.dag:
            return model
        try:
            return self._candidates.add(found.dag, drawn, found.known_pdag)
        except TooLargeError as error:
            return self._round_with_fewer_parents(model, search, found.dag, error)

    def _round_with_fewer_parents(
        self, model: Assessment | None, search: Search, dag: Dag, error: TooLargeError
    ) -> Assessment:
        constraints = self._recipe.constraints
        limit = max(len(dag.parents(name)) for name in dag.variables) - 1
        required = Dag(dag.variables, constraints.require)
        if any(len(required.parents(name)) > limit for name in dag.variables):
            raise error
        notify(f"{error}; structural EM goes on with max_parents={limit}")
        constraints = dataclasses.replace(constraints, max_parents=limit)
        self._recipe = dataclasses.replace(self._recipe, constraints=constraints)
        return self._round(model, search, None)

    def _completed(self, model: Assessment | None) -> tuple[Drawn, Scorer]:
        """The table with its missing cells drawn from the model, and the scorer for it."""
        self._candidates.check_time()
        step = None if model is None else model.fit
        table = self._em.completed(step, self._rng).select(self._candidates.variables)
        drawn, scorer = Drawn(table, step), self._em.scorer(self._recipe, table)
        self._candidates.device = scorer.device
        return drawn, scorer

    def _search(self, scorer: Scorer, search: Search, start: Any, top: int) -> SearchResult:
        recipe, limit = self._recipe, None
        if recipe.time_limit is not None:
            limit = max(self._candidates.deadline - time.perf_counter(), 1e-9)
            if search.takes_all_its_time:
                limit = min(limit, recipe.time_limit * _SHARE_OF_TIME)
        seed = self._new_seed()
        inner = dataclasses.replace(recipe, search=search, top=top, seed=seed, time_limit=limit)
        found = inner.starting_from(start).run(scorer)
        self._candidates.sampled_prior |= found.sampled_prior
        return found

    def _propose_runners_up(self) -> None:
        best = self._candidates.best
        drawn, scorer = self._completed(best)
        found = self._search(scorer, self._quick_search, best.dag, self._recipe.top)
        if found.stop_reason == "interrupted":
            raise KeyboardInterrupt
        directions = Directions(
            SearchSpace.of(scorer, self._recipe.constraints), scorer.experiments
        )
        for dag, *_ in found.top:
            pdag = found.known_pdag if dag == found.dag else None
            if pdag is None and scorer.sees_curves:
                pdag = with_curves(directions.pdag(dag), dag, scorer)
            self._candidates.add(dag, drawn, pdag)

    def _new_seed(self) -> int:
        return int(self._rng.integers(2**31))
