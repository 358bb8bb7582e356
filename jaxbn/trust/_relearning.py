"""Learning many times from one table, for the bootstrap, `sensitivity` and sweeps.

Runs that differ only in their row weights, or only in their score's settings, can share the work of
counting. Their searches then advance in lockstep, and the families that they ask for are scored
together. Runs that need more than one search each, such as structural EM, are made one at a time.
"""

import dataclasses
import time
from collections.abc import Callable, Sequence
from typing import TypeVar

from jaxbn.continuous.internal import takes_only_tables
from jaxbn.core import Dataset
from jaxbn.core.internal import Floats, without_notices
from jaxbn.learning import LearnResult
from jaxbn.learning.internal import Recipe, learn_table
from jaxbn.scores import Score, ScoreCache
from jaxbn.scores.internal import grid_caches, replicate_caches
from jaxbn.search import SearchResult
from jaxbn.search.internal import WarmStart, search_together
from jaxbn.trust._fixed import FixedRecipe, fixed_result
from jaxbn.trust._over_time import Cases, as_learn_gives, as_rows

Finished = Callable[[], None]
"""What is called as each run ends, to advance a progress bar."""

_Result = TypeVar("_Result")


def learn_weighted(
    recipe: Recipe,
    table: Dataset,
    weights: Floats,
    finished: Finished,
    guide: WarmStart | None = None,
) -> tuple[list[SearchResult], ScoreCache | None]:
    """Search once for each row of `weights`, which is [runs, rows].

    If the runs went in lockstep, the first one's cache is returned too.
    """
    if not can_share(recipe, table):
        tables = (table.with_weights(each).take(each > 0) for each in weights)
        brief = dataclasses.replace(recipe, only_structure=True)
        return [learn_quietly(brief, each, finished) for each in tables], None
    caches = replicate_caches(
        table, recipe.score, weights, recipe.constraints.max_parents, recipe.engine
    )
    return _raise_any(_drive([recipe] * len(caches), caches, finished, guide)), caches[0]


def learn_grid(
    recipe: Recipe, scores: Sequence[Score], table: Dataset, finished: Finished
) -> list[LearnResult]:
    """Learn once under each score, on shared counts where that is possible."""
    recipes = [dataclasses.replace(recipe, score=score) for score in scores]
    if not can_share(recipes[0], table):
        return [learn_quietly(each, table, finished) for each in recipes]
    return _raise_any(learn_together(recipes, table, finished))


def learn_together(
    recipes: Sequence[Recipe], table: Dataset, finished: Finished = lambda: None
) -> list[LearnResult | Exception]:
    """Learn in lockstep, on the first recipe's device and within its memory budgets.

    Every recipe must pass `can_share`. A run that fails has its exception in place of a result.
    """
    began, first = time.perf_counter(), recipes[0]
    limits = {recipe.constraints.max_parents for recipe in recipes}
    limit = limits.pop() if len(limits) == 1 else None
    caches = grid_caches(table, [recipe.score for recipe in recipes], limit, first.engine)
    setup = (time.perf_counter() - began) / len(recipes)

    def learned(found: SearchResult, recipe: Recipe, cache: ScoreCache) -> LearnResult:
        timed = dataclasses.replace(found, seconds=found.seconds + setup)
        return as_learned(timed, recipe, cache.data, cache.device)

    runs = zip(_drive(recipes, caches, finished), recipes, caches, strict=True)
    return [each if isinstance(each, Exception) else learned(each, r, c) for each, r, c in runs]


def as_learned(found: SearchResult, recipe: Recipe, table: Dataset, device: str) -> LearnResult:
    """A search's result as `learn` would have returned it."""
    kind = recipe.score.kind
    return LearnResult.of(found, data=table, score_kind=kind, device=device, recipe=recipe)


def learn_to_the_end(recipe: Recipe, cases: Cases) -> LearnResult:
    """Like `learn_table`, but Ctrl-C is raised, so that half a search cannot pass for a whole."""
    flat, table, _ = as_rows(recipe, cases)
    result = (
        fixed_result(flat, table) if isinstance(flat, FixedRecipe) else learn_table(flat, table)
    )
    if result.stop_reason == "interrupted":
        raise KeyboardInterrupt
    return as_learn_gives(result, recipe, cases)


def learn_quietly(recipe: Recipe, table: Dataset, finished: Finished) -> LearnResult:
    """Learn without a progress bar, notices or warnings."""
    with without_notices():
        result = learn_to_the_end(dataclasses.replace(recipe, progress=False), table)
    finished()
    return result


def can_share(recipe: Recipe, table: Dataset) -> bool:
    """Whether this run is a single search that can go in lockstep with others."""
    if not takes_only_tables(table):
        return False
    is_one_search = table.is_complete and recipe.score.ess != "auto" and not recipe.has_members
    return is_one_search and recipe.search.shares_launches and recipe.score.shares_counts


def _drive(
    recipes: Sequence[Recipe],
    caches: Sequence[ScoreCache],
    finished: Finished,
    guide: WarmStart | None = None,
) -> list[SearchResult | Exception]:
    quiet = (dataclasses.replace(recipe, progress=False) for recipe in recipes)
    jobs = [recipe.begin(cache) for recipe, cache in zip(quiet, caches, strict=True)]
    return search_together(jobs, finished, guide)


def _raise_any(outcomes: Sequence[_Result | Exception]) -> list[_Result]:
    for error in (each for each in outcomes if isinstance(each, Exception)):
        raise error
    return [each for each in outcomes if not isinstance(each, Exception)]
