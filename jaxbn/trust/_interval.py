"""Intervals for a query's answer, which allow for doubt about structure and parameters.

This finds the structures: by the bootstrap, as a search's best few, or by MCMC. `_interval_query`
then draws the answers.
"""

import math
import time
from dataclasses import replace
from typing import Any, Literal, get_args

from jaxbn.core import InputError
from jaxbn.core.internal import deadline_after, unknown
from jaxbn.io.internal import TableLike
from jaxbn.learning import LearnResult
from jaxbn.learning.internal import Recipe, give_cautions, learn_table
from jaxbn.search import mcmc
from jaxbn.trust._bootstrap import DEFAULT_REPLICATES, Bootstrap, bootstrap_with
from jaxbn.trust._fixed import FixedRecipe, Structure, recipe_for
from jaxbn.trust._interval_query import IntervalQuery, States, Structures
from jaxbn.trust._interval_result import Interval
from jaxbn.trust._over_time import Cases, as_learn_gives, as_rows, read_cases
from jaxbn.trust._relearning import learn_to_the_end

SourceName = Literal["bootstrap", "top", "mcmc"]


def interval(
    data: TableLike | Bootstrap | LearnResult,
    variable: object,
    *,
    given: States = None,
    do: States = None,
    over: SourceName | Structures | None = None,
    replicates: int | None = None,
    level: float = 0.9,
    draws: int = 2000,
    total_time_limit: float | None = None,
    structure: Structure = None,
    **options: Any,
) -> Interval:
    """Estimate p(variable | given, do), with an equal-tailed interval for each state.

    Each draw takes a structure, samples its tables from their Dirichlet posteriors on the whole
    table, and answers the query exactly. The interval holds the middle `level` of those answers. It
    is widened at each end by the probability of half a case, 1 / (2 (N + N')). With `groups`, it is
    also as wide as a bootstrap of whole groups makes it. With `subject` each subject is a group,
    one long series is cut into blocks, and the query is about one step and those before it.

    Args:
        data: A table. To ask several questions without learning again, pass a `Bootstrap` or a
            result of `learn` instead. Its table, score and structures are then used.
        variable: The name of the variable that is asked about.
        given: States that were observed, by variable.
        do: States that were set by intervention, by variable.
        over: Where the structures come from: the "bootstrap", the "top" few of one search, or
            "mcmc". With "top", give the option `top` too. In Python it may also be a result of one
            of those methods. Default: bootstrap.
        replicates: How many resamples the bootstrap learns from. Default: 200.
        level: The probability that each interval is meant to hold.
        draws: How many answers are drawn.
        total_time_limit: Seconds after which the structures that have been found are used, as they
            are on Ctrl-C.
        structure: Keep this structure, so that only the parameters are in doubt. It may be a
            network, a file, or any form that `to_dag` takes.
        **options: With a table, any options of `learn`. With a result, only `seed`.

    Example:
        >>> cases = {"rain": [0, 1] * 20, "wet": [0, 1] * 18 + [1, 0] * 2}
        >>> answer = interval(cases, "wet", given={"rain": 1}, replicates=20, search="hill-climb")
        >>> answer[1].low < 0.9 < answer[1].high, answer.matching_cases
        (True, 20.0)
    """
    if not isinstance(data, Bootstrap | LearnResult):
        deadline, recipe = deadline_after(total_time_limit), recipe_for(structure, options)
        cases = read_cases(recipe, data)
        asked = IntervalQuery(recipe, cases, variable, given, do, level, draws)
        found = structures_from(recipe, cases, over, replicates, deadline)
        return asked.answer(*found, recipe.seed)
    unused = {
        "over": over,
        "replicates": replicates,
        "total_time_limit": total_time_limit,
        "structure": structure,
        **options,
    }
    for name in (name for name, value in unused.items() if value is not None and name != "seed"):
        raise InputError(f"a result has its own structures and options, so {name} has no use")
    learned = data.learned if isinstance(data, Bootstrap) else data
    asked = IntervalQuery(learned.recipe, learned.data, variable, given, do, level, draws)
    return asked.answer(learned, data, options.get("seed", learned.recipe.seed))


def structures_from(
    recipe: Recipe,
    cases: Cases,
    over: str | Structures | None,
    replicates: int | None,
    deadline: float = math.inf,
) -> tuple[LearnResult, Structures]:
    """The whole table's result, and the structures to draw from."""
    if isinstance(recipe, FixedRecipe):
        if over is not None or replicates is not None:
            raise InputError("with a fixed structure there is no use for over or replicates")
        learned = learn_to_the_end(recipe, cases)
        give_cautions(learned.data, learned.score, learned.dag)
        return learned, learned
    if over is None or over == "bootstrap":
        replicates = DEFAULT_REPLICATES if replicates is None else replicates
        found = bootstrap_with(recipe, cases, replicates, deadline=deadline)
        return found.learned, found
    if not isinstance(over, Structures) and over not in get_args(SourceName):
        raise unknown("source of structures", over, get_args(SourceName))
    if replicates is not None:
        raise InputError("replicates is only for over='bootstrap' (--over bootstrap)")
    if over == "top" and recipe.top == 1:
        raise InputError("over='top' needs top (--top) above 1: how many structures?")
    flat, table, _ = as_rows(recipe, cases)
    best = learn_table(within(flat, deadline, 0.5 if over == "mcmc" else 1), table)
    give_cautions(table, best.score, best.dag)
    learned = as_learn_gives(best, recipe, cases)
    if over == "mcmc" and learned.stop_reason != "interrupted":
        settings = ("constraints", "seed", "time_limit", "progress")
        cache, rest = best.recipe.scorer(table), within(flat, deadline, 1)
        return learned, mcmc(cache, **{name: getattr(rest, name) for name in settings})
    return learned, learned if isinstance(over, str) else over


def within(recipe: Recipe, deadline: float, share: float) -> Recipe:
    """The recipe, with a time limit of at most this share of the time that is left."""
    if deadline == math.inf:
        return recipe
    left = max(share * (deadline - time.perf_counter()), 1e-9)
    return replace(recipe, time_limit=min(left, recipe.time_limit or math.inf))
