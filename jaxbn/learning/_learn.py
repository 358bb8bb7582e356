"""From a table to a network in one call.

On a complete table the path is:

1. `Recipe.of` checks the keywords, and `Recipe.source` reads the table into a `Dataset`.
2. The score makes a `Scorer` for the table. For a discrete table that is a `ScoreCache`, which
   encodes the rows and puts them on the device, and for any other a `LocalModelScorer`.
3. The search asks the scorer for family scores, and the kernels compute those that it lacks. The
   search never sees the table.
4. The search's result is returned as a `LearnResult`, which fits the parameters on first use.

Where cells are missing, structural EM repeats steps 2 and 3 on completed tables, or Bound and
Collapse supplies the scorer. With `ess="auto"` all of that is repeated while N' is chosen.

With a subject, a time or lags, `_dynamic` takes the same path on a lagged table.
"""

import dataclasses
import time as clock  # `time` is an option of `learn`
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from jaxbn.continuous.internal import Neural
from jaxbn.core import Constraints, Dag, Dataset, Network, Scorer
from jaxbn.core.internal import (
    Floats,
    PathLike,
    check_state_counts,
    documents,
    listed,
    notify,
    on_device,
    options_of,
    stoppable,
    warn,
)
from jaxbn.io.internal import TableLike
from jaxbn.learning._cautions import give_cautions
from jaxbn.learning._dynamic import learn_dynamic
from jaxbn.learning._ensemble import with_members
from jaxbn.learning._ess import learn_ess
from jaxbn.learning._incomplete import (
    BoundCollapseScorer,
    completed,
    em_model,
    observed_kind,
    structural_em,
)
from jaxbn.learning._options import (
    ENGINE_OPTIONS,
    RUN_OPTIONS,
    Hidden,
    IncompleteOptions,
    Recipe,
    TimeOptions,
    prior_domain,
    unobserved_variables,
    with_hidden,
)
from jaxbn.learning._result import LearnResult
from jaxbn.scores import Score
from jaxbn.scores.internal import family_counts, kind_on
from jaxbn.search import Search, Tabu
from jaxbn.search.internal import StartingSearch
from jaxbn.temporal.internal import Sequences


@documents(
    *options_of(Recipe.of).values(),
    *options_of(StartingSearch).values(),
    *options_of(Constraints).values(),
    *options_of(IncompleteOptions).values(),
    *options_of(TimeOptions).values(),
    *RUN_OPTIONS.values(),
    *ENGINE_OPTIONS.values(),
)
def learn(
    data: TableLike,
    *,
    score: Score | str | None = None,
    search: Search | str = "auto",
    start: Dag | Network | PathLike | None = None,
    max_parents: int | None = None,
    forbid: Iterable[Sequence[str]] = (),
    require: Iterable[Sequence[str]] = (),
    knowledge: Constraints | PathLike | None = None,
    hidden: Hidden | None = None,
    incomplete: str = IncompleteOptions.incomplete,
    ensemble: int | None = None,
    subject: str | None = None,
    time: str | None = None,
    lags: int | None = None,
    time_step: str | float | None = None,
    date_format: str | None = None,
    top: int = Recipe.top,
    per_class: bool = Recipe.per_class,
    time_limit: float | None = None,
    seed: int = Recipe.seed,
    device: str | None = None,
    progress: bool | None = None,
    **options: Any,
) -> LearnResult:
    """Learn a network's structure, and on first use of `.network` its parameters.

    Args:
        data: The table: a file's path, a data frame, a dict of columns or a `Dataset`.

    Further keywords are the score's own options (`ess`, `prior`, `kappa`, ...) and the search's
    (`order`, `restarts`, ...) where those are given by name, and the options of `read_table`. A
    keyword that would be ignored is an error. The searches "auto" and "order" use all of a time
    limit.

    Returns:
        The best structures, their scores, and on first use the fitted network. With `subject`,
        `time` or `lags` that is a `jaxbn.temporal.DynamicNetwork`.

    Example:
        >>> import jaxbn as bn
        >>> asia = bn.example("asia")
        >>> result = learn(bn.sample(asia, 2000), score=bn.BDe(ess=16, prior=asia))
        >>> result.dag == asia.dag
        True
    """
    named = {name: value for name, value in locals().items() if name not in ("data", "options")}
    started, recipe = clock.perf_counter(), Recipe.of(**named, **options)
    cases = recipe.source.cases(data)
    result = learn_cases(started, recipe, cases)
    give_cautions(result.data, result.score, result.dag)
    return result


def learn_cases(started: float, recipe: Recipe, cases: Dataset | Sequences) -> LearnResult:
    """`learn_table`, under a time limit that began at this `perf_counter()`, before reading."""
    if isinstance(cases, Sequences):
        result: LearnResult = learn_dynamic(recipe.from_now(started), cases, learn_table)
    else:
        result = learn_table(recipe.from_now(started), cases)
    as_given = dataclasses.replace(result.recipe, time_limit=recipe.time_limit)
    return dataclasses.replace(result, recipe=as_given)


@on_device("recipe.device")
def learn_table(recipe: Recipe, table: Dataset) -> LearnResult:
    """`learn` on a table that has been read. The time limit starts here."""
    started = clock.perf_counter()
    recipe = recipe.for_lagged(table)
    table = with_hidden(
        table, recipe.missing.hidden
    )  # for a table that `Recipe.source` did not make
    if not table.is_complete:
        check_state_counts(table.select(table.domain.discrete))
        if recipe.missing.incomplete == "bound-collapse":
            recipe.score.check_formula("Bound and Collapse")
        _say_what_is_assumed(recipe, table)
    recipe = dataclasses.replace(recipe, score=recipe.score.for_table(table))
    alone = dataclasses.replace(recipe, ensemble=None)
    if recipe.has_members and recipe.time_limit is not None:
        alone = dataclasses.replace(alone, time_limit=recipe.time_limit / 2)
    find = _with_ess_learned if recipe.score.ess == "auto" else _search
    return with_members(find(alone, table, started), recipe, started)


def _say_what_is_assumed(recipe: Recipe, table: Dataset) -> None:
    is_seen = [name not in recipe.missing.hidden for name in table.variables]
    n_missing = int(np.sum(table.is_missing[:, is_seen]))
    if n_missing and recipe.missing.incomplete == "em":
        notify(
            f"{n_missing:,} cells are missing, so the structure is learned by structural EM, which "
            "assumes that they are missing at random; drop_incomplete (--drop-incomplete) and "
            "missing_as_state (--missing-as-state) are the alternatives"
        )
    known = {*recipe.missing.hidden, *(prior_domain(recipe.score) or ())}
    if empty := [name for name in unobserved_variables(table) if name not in known]:
        warn(
            f"every cell of {listed(empty)} is missing, so the table says nothing about it; "
            "leave it out with drop (--drop), or declare it hidden (--hidden)"
        )


def _search(recipe: Recipe, table: Dataset, started: float) -> LearnResult:
    """Find the structures for one value of N'."""
    score, limit = recipe.score, recipe.constraints.max_parents
    if table.is_complete:
        scorer, kind = _scorer_in_time(recipe, table, started), kind_on(score, table)
    elif recipe.missing.incomplete == "bound-collapse":
        kind = f"bound-collapse-{score.kind}"
        scorer = BoundCollapseScorer(
            table, score, pattern=recipe.missing.pattern, max_parents=limit, device=recipe.device
        )
        scorer.check_can_score(recipe.constraints.require, "require")
    else:
        return _by_structural_em(recipe, table, started)
    found = recipe.from_now(started).run(scorer)
    if isinstance(scorer, BoundCollapseScorer):
        scorer.check_can_score(found.dag.arcs, "the best structure that was found")
    seconds = clock.perf_counter() - started
    return LearnResult.of(
        found, seconds=seconds, data=table, score_kind=kind, device=scorer.device, recipe=recipe
    )


def _scorer_in_time(recipe: Recipe, table: Dataset, started: float) -> Scorer:
    """The scorer of a table with numbers studies it first, and can cut that short."""
    if table.domain.numeric and recipe.time_limit is not None:
        with stoppable(started + recipe.time_limit) as job:
            return recipe.scorer(table)
        if job.stop_reason == "interrupted":
            raise KeyboardInterrupt
    return recipe.scorer(table)


def _by_structural_em(recipe: Recipe, table: Dataset, started: float) -> LearnResult:
    model = em_model(table, recipe.score, recipe.seed, recipe.device, recipe.missing.em_draws)
    found, candidates = structural_em(recipe, model, table.variables, started)
    networks = candidates.networks.items()
    fits = {dag: Network.from_families(table.domain, each.families) for dag, each in networks}
    # More EM could take longer than the search did, so a run that had to end keeps its last fits.
    had_to_end = recipe.time_limit is not None or found.stop_reason == "interrupted"
    # Flexible families have been fitted as well as the noise of their training allows.
    had_to_end |= any(isinstance(x, Neural) for x in fits[found.dag].families.values())
    kind = observed_kind(recipe.score, table)
    return LearnResult.of(
        found,
        data=table,
        score_kind=kind if candidates.trace else f"completed-{recipe.score.kind}",
        device=candidates.device,
        approximate=candidates.approximate or recipe.score.has_estimated(table.domain, found.dag),
        recipe=recipe,
        starts=fits,
        _fits=fits if had_to_end else {},
    )


def _with_ess_learned(recipe: Recipe, table: Dataset, started: float) -> LearnResult:
    """Alternate between the structure and N'."""
    rounds = recipe
    if recipe.time_limit is not None and recipe.search.takes_all_its_time:
        # The first round would leave no time for a second, so a quick search chooses N'.
        rounds = dataclasses.replace(recipe, search=Tabu(), time_limit=recipe.time_limit / 2)

    def expected_counts(result: LearnResult) -> dict[str, Floats]:
        return family_counts(result.dag, completed(result.network, table, recipe))

    chosen, result = learn_ess(
        lambda each: _search(dataclasses.replace(rounds, score=each), table, started),
        table,
        recipe.score,
        counts=None if table.is_complete else expected_counts,
    )
    if rounds is recipe or result.stop_reason == "interrupted":
        return result
    return _search(dataclasses.replace(recipe, score=chosen), table, started)
