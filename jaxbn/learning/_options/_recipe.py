"""Everything that `learn` is told, checked once, to be applied to any number of tables.

`learn`'s keywords are declared by the values that use them: the score, the search, `RunOptions`,
`Constraints`, `Engine`, `IncompleteOptions`, `TimeOptions` and `TableOptions`. `Recipe.of` hands
each its own.
"""

import dataclasses
import os
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from jaxbn.core import Constraints, Dag, Dataset, Domain, InputError, Network, Scorer
from jaxbn.core.internal import (
    Engine,
    Option,
    PathLike,
    PositiveCount,
    Window,
    listed,
    notify,
    options_of,
    split_off,
    unknown,
)
from jaxbn.io import load_knowledge
from jaxbn.io.internal import arcs_if_dynamic, as_network_or_dag, dynamic_in
from jaxbn.learning._options._hidden import hidden_states
from jaxbn.learning._options._lags import TimeOptions, in_time_order
from jaxbn.learning._options._missing import IncompleteOptions
from jaxbn.learning._options._named import make_score, make_search
from jaxbn.learning._options._reading import TABLE_OPTIONS, prior_domain
from jaxbn.learning._options._source import Source
from jaxbn.scores import Score
from jaxbn.scores.internal import SCORES
from jaxbn.search import Search, SearchResult, SearchSpace
from jaxbn.search.internal import (
    SEARCHES,
    START_NAMES,
    RunOptions,
    Stages,
    StartingSearch,
    directed_like,
    drive_stages,
)

RUN_OPTIONS = {name: each for name, each in options_of(RunOptions).items() if name != "constraints"}
"""`learn` takes the constraints one by one, or as `knowledge`."""

ENGINE_OPTIONS = {
    name: options_of(Engine)[name] for name in ("device", "memory_budget", "row_budget")
}
"""The engine's other settings are the package's own."""


@dataclass(frozen=True, kw_only=True)
class Recipe(RunOptions):
    """A score, a search and their settings. `learn` uses `of`, `source`, `scorer` and `run`."""

    score: Score
    search: Search
    constraints: Constraints = dataclasses.field(default_factory=Constraints)
    engine: Engine = dataclasses.field(default_factory=Engine)
    missing: IncompleteOptions = dataclasses.field(default_factory=IncompleteOptions)
    table_options: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    ensemble: PositiveCount | None = None
    timing: TimeOptions | None = None
    """Set if the table holds sequences, until `for_lagged` turns it into constraints."""
    initial_prior: Network | None = None
    """If the prior is a dynamic network, its initial one. The score has its transition network."""
    given: frozenset[str] = frozenset()
    """The keywords that the user gave, whether or not they differ from the defaults."""
    only_structure: bool = False
    """Whether the best structure is all that is wanted, as it is of a bootstrap's replicate."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.has_members and (self.top > 1 or self.per_class):
            raise InputError("an ensemble keeps its members, so it has no use for top or per_class")

    @staticmethod
    def of(
        *,
        score: Score | str | None = None,
        search: Search | str | None = "auto",
        knowledge: Constraints | PathLike | None = None,
        ensemble: int | None = None,
        **keywords: Any,
    ) -> "Recipe":
        """Hand each of `learn`'s keywords to the value that declares it. None means not given.

        Args:
            score: The score, by its name. In Python it may also be a `Score`. Default: auto, or
                qnml for `ges` and `per_class`. With `ess` it is bdeu, or with a prior network too,
                bde or bge.
            search: The search, by its name. In Python it may also be a `Search`.
            knowledge: A TOML file of further constraints, such as tiers, roots and leaves. In
                Python it may also be a `Constraints`.
            ensemble: Learn this many networks, whose mixture predicts better than one. The
                result's `top` holds them, and its `averaged` is the mixture.
        """
        known = learn_options()
        left = {name: value for name, value in keywords.items() if value is not None}
        for name in sorted(left.keys() - known.keys()):
            raise unknown("option", name, known)
        given = frozenset(left)
        left["start"] = as_start(left.get("start"))
        timing, initial_prior = split_off(left, options_of(TimeOptions)), None
        if prior := dynamic_in(left.get("prior")):
            left["prior"], initial_prior = prior.transition, prior.initial
            timing = {"lags": prior.lags, **(timing or vars(prior.timing))}
        chosen = make_score(score, left, shared={*SEARCHES.all_options(), *_fixed_options()})
        constraints = Constraints(**split_off(left, options_of(Constraints)))
        if knowledge is not None:
            constraints &= as_constraints(knowledge)
        searching = make_search("auto" if search is None else search, left, {*_fixed_options()})
        if searching.needs_equivalence or left.get("per_class"):
            user = searching.name if searching.needs_equivalence else "per_class"
            chosen = _equivalent(chosen, user, given, is_named=score is not None)
        if left.get("incomplete") == "bound-collapse":
            chosen = chosen.needing("categories")
        left["hidden"] = hidden_states(left.get("hidden"), prior_domain(chosen))
        return Recipe(
            score=chosen,
            search=searching,
            ensemble=ensemble,
            constraints=constraints,
            engine=Engine(**split_off(left, ENGINE_OPTIONS)),
            table_options=split_off(left, TABLE_OPTIONS),
            missing=IncompleteOptions(**split_off(left, options_of(IncompleteOptions))),
            timing=TimeOptions(**timing) if timing else None,
            initial_prior=initial_prior,
            given=given,
            **split_off(left, RUN_OPTIONS),
        )

    def with_missing(self, **changes: Any) -> "Recipe":
        return dataclasses.replace(self, missing=dataclasses.replace(self.missing, **changes))

    @property
    def device(self) -> str | None:
        return self.engine.device

    @property
    def has_members(self) -> bool:
        """Whether more than one network is to be learned, as an ensemble."""
        return (self.ensemble or 1) > 1

    def refuse_ensemble(self, user: str) -> None:
        if self.has_members:
            raise InputError(f"{user} works on single networks, so it has no use for ensemble")

    def refuse_time(self, user: str) -> None:
        if self.timing is not None:
            raise _no_use_for_time(user)

    @property
    def start(self) -> Any:
        """The search's start, if it takes one and was given one."""
        return self.search.start if isinstance(self.search, StartingSearch) else None

    @property
    def takes_start(self) -> bool:
        return isinstance(self.search, StartingSearch)

    def starting_from(self, start: Any) -> "Recipe":
        """With this start, if the search takes one."""
        if not isinstance(self.search, StartingSearch):
            return self
        return dataclasses.replace(self, search=dataclasses.replace(self.search, start=start))

    def from_now(self, started: float) -> "Recipe":
        """With what is left of a time limit that began at this `time.perf_counter()`."""
        if self.time_limit is None:
            return self
        left = self.time_limit - (time.perf_counter() - started)
        return dataclasses.replace(self, time_limit=max(left, 1e-9))

    @property
    def source(self) -> Source:
        """How tables are read for this recipe."""
        return Source(self.score, self.table_options, self.missing.hidden, self.timing)

    def for_lagged(self, table: Dataset) -> "Recipe":
        """An ordinary recipe for the table that `read` gave, in which time is only constraints."""
        if self.timing is None:
            return self
        if not Window(table.variables).changing:
            raise _no_use_for_time()
        if self.missing.hidden:
            raise InputError(
                "a hidden variable with a lag needs whole sequences, as learn has them"
            )
        constraints = in_time_order(self.constraints, table.variables, table)
        return dataclasses.replace(self, timing=None, constraints=constraints)

    def check_for(self, domain: Domain) -> None:
        """Check the options against these variables as a search would, without any data."""
        prior = self.score.log_structure_prior(sorted(domain))
        space = SearchSpace(
            domain.variables,
            self.constraints,
            score_equivalent=self.score.is_equivalent_under(prior),
            prior_structure=self.score.believed_structure,
        )
        self.check(space)
        self.search.check(space)
        if space.links:
            directed_like(space, space.required, self.search.check)

    def scorer(self, table: Dataset) -> Scorer:
        """The score's scorer for a complete table."""
        limit = self.constraints.max_parents
        scorer = self.score.scorer(table, max_parents=limit, engine=self.engine)
        if scorer.observed_table is None:
            vars(scorer)["data"] = table
        return scorer

    def begin(self, scorer: Scorer) -> Stages:
        """The search on this scorer, not yet advanced, so that it can share launches."""
        if self.timing is not None:
            raise _no_use_for_time()
        return self.search.stages(scorer, self)

    def run(self, scorer: Scorer) -> SearchResult:
        """The search on this scorer, run to its end."""
        return drive_stages(self.begin(scorer), self.search.name)


def _no_use_for_time(user: str = "this") -> InputError:
    return InputError(
        f"{user} takes rows as independent, so it has no use for subject, time or lags"
    )


def _equivalent(score: Score, user: str, given: frozenset[str], *, is_named: bool) -> Score:
    """The score's likelihood-equivalent stand-in, if it has one."""
    other = score.equivalent()
    if other is not score and is_named:
        notify(
            f"{user} needs a score that is the same for equivalent structures, so {other.kind} "
            f"is used in place of {score.kind}"
        )
    elif other is not score and "kappa" not in given and other.structure_prior is not None:
        other = other.replace(kappa=1.0)  # any less would tell the structure from its equivalents
    # qNML is what stands in for auto, also in a stored record, so it takes numbers where it can.
    is_open = other.column_needs == "any" or other.kind == "qnml"
    return other.replace(column_needs="one kind") if is_open else other


def learn_options() -> dict[str, Option]:
    """Every keyword of `learn`, those of the registered scores and searches included."""
    return SCORES.all_options() | SEARCHES.all_options() | _fixed_options()


def _fixed_options() -> dict[str, Option]:
    return {
        **options_of(Recipe.of),
        **RUN_OPTIONS,
        **options_of(Constraints),
        **options_of(IncompleteOptions),
        **ENGINE_OPTIONS,
        **TABLE_OPTIONS,
        **options_of(TimeOptions),
    }


def as_constraints(knowledge: Any) -> Constraints:
    if isinstance(knowledge, str | os.PathLike):
        return load_knowledge(knowledge)
    if not isinstance(knowledge, Constraints):
        raise InputError(f"knowledge must be a Constraints or a TOML file, not {knowledge!r}")
    return knowledge


def as_start(start: Any) -> Any:
    """A start as searches take it, which is never a file's name."""
    is_named = isinstance(start, str) and start in START_NAMES
    if start is None or is_named or isinstance(getattr(start, "dag", None), Dag):
        return start
    try:
        return as_network_or_dag(arcs_if_dynamic(start))
    except InputError as error:
        raise InputError(f"start is one of {listed(START_NAMES)} or a network: {error}") from None
