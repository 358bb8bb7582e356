"""`effect` checks the question and the options, and passes them to the method that suits them."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from jaxbn.causal._columns import with_codes_as_states, with_groups_as_column
from jaxbn.causal._declared import under_tiers
from jaxbn.causal._exact import in_network, in_posterior
from jaxbn.causal._given import Plan, under_structure
from jaxbn.causal._graph import CausalGraph, Names, as_causal_dag, as_names
from jaxbn.causal._learned import under_learned
from jaxbn.causal._levels import check_variation, choose_from_table
from jaxbn.causal._question import Estimand, Question, amounts_of
from jaxbn.causal._readings import tier_numbers
from jaxbn.causal._result import Effect
from jaxbn.causal._study import Study
from jaxbn.core import Dataset, FormatError, InputError, Network
from jaxbn.core.internal import (
    Fraction,
    PositiveCount,
    deadline_after,
    label,
    listed,
    notify,
    options_of,
)
from jaxbn.io.internal import EXAMPLES, TableLike, TableOptions, as_network, holds_tables
from jaxbn.learning import LearnResult
from jaxbn.learning.internal import TABLE_OPTIONS, Recipe
from jaxbn.trust.internal import fixed_recipe, learn_to_the_end


def effect(
    data: TableLike | Network,
    treatment: object,
    outcome: object,
    *,
    treated: Any = None,
    control: Any = None,
    given: Mapping[Any, Any] | None = None,
    estimand: Estimand = "all",
    by: object = None,
    mediator: object = None,
    instrument: object = None,
    structure: object = None,
    unobserved: Any = (),
    level: Fraction = 0.9,
    replicates: PositiveCount | None = None,
    total_time_limit: float | None = None,
    **options: Any,
) -> Effect:
    """Estimate how the outcome would differ if everyone were treated, against if no one were.

    Args:
        data: A table. It may also be a fitted network, whose own effect is then computed.
        treatment, outcome: The names of two variables, each discrete or numeric. A list of
            treatments is set together, and each of its levels is then a mapping by name.
        treated: The state or dose whose effect is wanted, or a list of them. Default: every other
            state, or a numeric treatment's upper quartile.
        control: The state or dose to compare with. Default: a state such as "no", "0" or "placebo",
            or else the first, or a numeric treatment's lower quartile.
        given: The subgroup, as a state or a range for each of some variables, as in `query`.
        estimand: Whose effect it is: that on all cases, on the treated, or on the cases that
            might well have had either level.
        by: A variable in each of whose states, or on each side of whose median, the effect is
            estimated.
        mediator: A variable through which a part of the effect passes.
        instrument: A variable, or a list of them, that acts on the outcome only through the
            treatment. Default: one is sought in `structure` if nothing else identifies the effect.
        structure: The causal structure, in any form that `jaxbn.io.to_dag` takes. Default: it is
            learned, and then `tiers` should say what comes before the treatment and what after.
        unobserved: With `structure`, a list of its variables that were not measured, and of pairs
            of variables that have an unmeasured common cause.
        level: The probability that each interval is meant to hold.
        replicates: How many resamples the structure is learned from. Default: 50, or 20 with
            numeric columns, or none if the knowledge settles what is adjusted for.
        total_time_limit: Seconds after which the resamples that have finished are used, as they
            are on Ctrl-C.
        **options: Any options of `learn`, or with `structure` those of `read_table`, `seed`,
            `families` and `score`, whose prior then serves only to impute. With `structure` and a
            `prior` network, the effect is that under the posterior of the structure's parameters.
            Here `subject` means `groups`, and `families="linear"` takes a dose's effect as
            straight unless the rows show a bend.

    Raises:
        InputError: If unobserved causes leave no way to identify the effect, or if it would be
            mostly extrapolation.

    Example:
        >>> cases = {"old": [0, 0, 1, 1] * 9, "drug": [0, 1] * 18, "days": [5, 3, 9, 7] * 9}
        >>> arcs = "old -> drug -> days <- old"
        >>> found = effect(cases, "drug", "days", structure=arcs, numeric="days")
        >>> round(found.effects[0].difference, 2), found.adjustment_set
        (-2.0, ('old',))
    """
    deadline = deadline_after(total_time_limit)
    for name, value in {"estimand": estimand, "level": level, "replicates": replicates}.items():
        options_of(effect)[name].check(value)
    options = _subjects_as_groups(options)
    recipe = Recipe.of(**options)
    resampling = {"replicates": replicates, "total_time_limit": total_time_limit}
    asked = _Asked.of(treatment, outcome, given, estimand, by, mediator, instrument)
    if isinstance(data, LearnResult):
        raise InputError(
            "effect learns its own structures, so give it the table and the options of learn; "
            "result.network gives that one network's effect, with no interval"
        )
    if isinstance(data, Network) or _names_network(data):
        options |= resampling | {"structure": structure, "unobserved": unobserved or None}
        _refuse(options, ("seed", "device", "progress"), "the effect in a fitted network")
        network = as_network(data)
        return in_network(network, Question(network.domain, *asked), treated, control, recipe)
    if structure is not None and "prior" in options:
        _refuse(resampling | {"unobserved": unobserved or None}, (), "a structure with a prior")
        recipe = fixed_recipe(structure, options)
        fitted = learn_to_the_end(recipe, recipe.source.read(data))
        return in_posterior(fitted, asked.of_table(fitted.data, recipe), treated, control, level)
    if structure is not None:
        usable = (*TABLE_OPTIONS, "score", "families", "seed", "device", "progress")
        _refuse(options | resampling, usable, "a given structure")
        subgroup = (*as_names(given), *as_names(by))
        graph = CausalGraph(
            as_causal_dag(structure), asked.treatments[0], outcome, subgroup, unobserved
        )
        plan = Plan.of(graph, asked.treatments, asked.mediator, asked.instruments)
        asked = asked._replace(treatments=plan.treatments, instruments=plan.instruments).checked()
        table = plan.read(data, recipe)
    else:
        if unobserved or recipe.missing.hidden:
            raise InputError(
                "a search cannot tell an unobserved cause from an arc; to allow for one, give the "
                "structure (--structure) and name the cause in unobserved (--unobserved)"
            )
        recipe.refuse_ensemble("effect")
        table = recipe.source.read(data)
        tier = tier_numbers(recipe.constraints)
        if (groups := options.get("groups")) in tier:
            table = with_groups_as_column(table, groups)
        in_order = sorted(asked.treatments, key=lambda name: tier.get(name, 0))
        asked = asked._replace(treatments=tuple(in_order))
    question = asked.of_table(table, recipe)
    question.expects_lines = options.get("families") == "linear"
    if "prior" not in options:  # which says what kind each variable is
        table = with_codes_as_states(
            table, question, TableOptions(**recipe.table_options).numeric or ()
        )
    study = Study(question, table, recipe, level)
    choose_from_table(study.question, study.cases.seen, treated, control)
    check_variation(study.question, study.cases.seen)
    if structure is not None:
        return under_structure(study, plan)
    if asked.instruments or len(asked.treatments) > 1:
        _refuse({"replicates": replicates}, (), "an instrument, or several treatments,")
        return under_tiers(study)
    return under_learned(study, replicates, deadline)


class _Asked(NamedTuple):
    """A question before any variables are known, in the order of `Question`'s fields."""

    treatments: Names
    outcome: str
    given: Mapping[Any, Any]
    estimand: Estimand
    by: str | None
    mediator: str | None
    instruments: Names

    @staticmethod
    def of(
        treatment: object, outcome: object, given: Any, estimand: Estimand, *roles: object
    ) -> "_Asked":
        by, mediator, instruments = map(as_names, roles)
        for role, names in {"by": by, "mediator": mediator}.items():
            if len(names) > 1:
                raise InputError(f"{role} takes one variable, not {listed(names)}")
        if not (treatments := as_names(treatment)):
            raise InputError("name a treatment")
        [split, *_], [between, *_] = (*by, None), (*mediator, None)
        given = {} if given is None else given
        return _Asked(
            treatments, label(outcome), given, estimand, split, between, instruments
        ).checked()

    def checked(self) -> "_Asked":
        designs = {
            "several treatments": len(self.treatments) > 1,
            "an instrument": self.instruments,
            "a mediator": self.mediator,
            f"estimand={self.estimand!r}": self.estimand != "all" and not self.mediator,
        }
        if len(used := [name for name, is_used in designs.items() if is_used]) > 1:
            raise InputError(f"an effect cannot have both {used[0]} and {used[1]}")
        return self

    def of_table(self, table: Dataset, recipe: Recipe) -> Question:
        """A count of few values is read as states, but it is its mean that is wanted."""
        question, name = Question(table.domain, *self), self.outcome
        if name not in TableOptions(**recipe.table_options).discrete:
            question.amounts = amounts_of(table.domain, name)
        if question.amounts is not None:
            notify(
                f"the effect is on the mean of {name!r}; for that on each of its values, give "
                f"discrete=[{name!r}] (--discrete {name})"
            )
        return question


def _subjects_as_groups(options: Mapping[str, Any]) -> dict[str, Any]:
    """A subject's rows are a group. Their order in time is of no use to a single comparison."""
    left = {name: value for name, value in options.items() if value is not None}
    if timed := [name for name in ("time", "lags") if name in left]:
        raise InputError(
            f"effect compares levels of a treatment at one time, so it has no use for "
            f"{listed(timed)}; give earlier values columns of their own, and name each row's "
            "subject with groups (--groups)"
        )
    subject = left.pop("subject", None)
    if subject is not None and left.setdefault("groups", subject) != subject:
        raise InputError("in effect, subject (--subject) means groups (--groups), so give only one")
    return left


def _names_network(data: object) -> bool:
    if not isinstance(data, str | os.PathLike):
        return False
    try:
        return data in EXAMPLES or holds_tables(data)
    except FormatError:  # no network's format has this extension
        return False


def _refuse(options: Mapping[str, Any], usable: Sequence[str], user: str) -> None:
    if unused := [k for k, value in options.items() if value is not None and k not in usable]:
        raise InputError(f"{user} needs no learning, so it has no use for {listed(unused)}")
