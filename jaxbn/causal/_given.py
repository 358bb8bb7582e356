"""The effect under a structure that the user gave.

The estimate adjusts for the optimal set if any set is valid. Otherwise it is that of the ID
algorithm's formula, or failing that of an instrument. A structure with no path from the treatment
to the outcome gives 0. It may have come from a search that dropped a weak arc, so the interval then
allows for that arc.
"""

import dataclasses
from typing import Any

import numpy as np

from jaxbn.causal import _designs
from jaxbn.causal._columns import with_groups_as_column
from jaxbn.causal._contrasts import Estimate
from jaxbn.causal._estimation import by_formula, needs_linearity
from jaxbn.causal._graph import CausalGraph, Names
from jaxbn.causal._identification import Identification
from jaxbn.causal._question import Adjustment
from jaxbn.causal._result import Effect
from jaxbn.causal._study import Study
from jaxbn.core import Dag, Dataset, InputError
from jaxbn.core.internal import Diagram, listed, on_device
from jaxbn.io.internal import TableOptions, code_table, read_raw
from jaxbn.learning.internal import Recipe
from jaxbn.trust.internal import interval_tail

_FORMULA_DRAWS = 1000
"""Resamples on which a formula is evaluated."""


@dataclasses.dataclass
class Plan:
    """How a structure identifies an effect.

    Attributes:
        graph: The user's structure, with the first treatment.
        treatments: In the order in which they act.
        adjustment: What is adjusted for, or None if `found` has a formula or shows no path.
    """

    graph: CausalGraph
    found: Identification
    treatments: Names
    mediator: str | None
    instruments: Names
    adjustment: Adjustment | None

    @staticmethod
    def of(
        graph: CausalGraph, treatments: Names, mediator: str | None, instruments: Names
    ) -> "Plan":
        """It refuses an effect that cannot be identified."""
        dag, outcome, found = graph.dag, graph.outcome, Identification(graph)
        for name in (*treatments, *instruments, *filter(None, [mediator])):
            CausalGraph(dag, name, outcome, graph.given if name in treatments else ())  # checks it
        treatments = tuple(name for name in dag.order if name in treatments)
        adjustment: Adjustment | None
        if len(treatments) > 1:
            adjustment = _designs.for_several(graph, treatments)
        elif mediator:
            adjustment = _designs.for_mediator(graph, mediator)
        elif instruments or found.formula is None:
            if not (instruments := instruments or _designs.found_instruments(graph)):
                raise InputError(found.why_not())
            if (adjustment := _designs.for_instruments(graph, instruments)) is None:
                raise InputError(
                    f"in the structure {listed(instruments)} is no instrument: it must be related "
                    f"to {graph.treatment!r}, and to {outcome!r} only through that"
                )
        else:
            found = Identification(_with_the_arc(graph))
            chosen = found.graph.optimal_set() if found.graph.has_causal_path else None
            adjustment = None if chosen is None else Adjustment(chosen)
        return Plan(graph, found, treatments, mediator, instruments, adjustment)

    @property
    def is_plain(self) -> bool:
        return len(self.treatments) == 1 and not (self.mediator or self.instruments)

    def read(self, data: Any, recipe: Recipe) -> Dataset:
        """Only the columns that bear on the effect."""
        options, adjusted = TableOptions(**recipe.table_options), self.adjustment or Adjustment(())
        raw = read_raw(data, options)
        offered = set(options.columns or raw.columns).intersection(raw.columns) - set(options.drop)
        if self.is_plain and self.adjustment:  # any beyond the ancestors serve only for precision
            usable = offered.union(self.found.relevant)
            self.adjustment = adjusted = Adjustment(
                tuple(filter(usable.__contains__, adjusted.variables))
            )
        roles = (*self.treatments, *self.instruments, *filter(None, [self.mediator]))
        needed = tuple(dict.fromkeys((*self.found.relevant, *adjusted.variables, *roles)))
        if absent := [name for name in needed if name not in offered]:
            raise InputError(
                f"{raw.source} has no column {listed(absent)}; a variable that was not measured "
                "must be named in unobserved (--unobserved)"
            )
        options.columns = tuple(name for name in needed if name != options.groups)
        table = code_table(raw, options)
        if options.groups in needed:
            table = with_groups_as_column(table, options.groups)
        return table.select(needed)


def _with_the_arc(graph: CausalGraph) -> CausalGraph:
    """If no path carries an effect, the structure with that arc, where it can be estimated."""
    dag, treatment, outcome = graph.dag, graph.treatment, graph.outcome
    if graph.has_causal_path or not dag.descendants(outcome).isdisjoint((treatment, *graph.given)):
        return graph
    wider = Diagram(dag.variables, [*dag.arcs, (treatment, outcome)], (), graph.selected)
    with_arc = CausalGraph(wider, treatment, outcome, graph.given, graph.unobserved)
    return graph if with_arc.optimal_set() is None else with_arc


@on_device("study.recipe.device")
def under_structure(study: Study, plan: Plan) -> Effect:
    """The effect, estimated as the plan says."""
    question, graph, table = study.question, plan.graph, study.cases.for_learning()
    fitting: dict[str, Any] = {"score": study.recipe.score, "seed": study.recipe.seed}
    study.facts |= {
        "unobserved": tuple(name for name in graph.dag.variables if name in graph.unobserved),
        "selected": graph.selected,
        "_given": (table, _part_used(plan, table), fitting),
    }
    if plan.adjustment is None and not plan.found.graph.has_causal_path:
        return study.result([study.adjusted(None)], method="ruled out")
    if plan.adjustment is None:
        return _by_formula(study, plan.found)
    adjustment = plan.adjustment._replace(variables=(*plan.adjustment.variables, *question.ranged))
    return study.under(adjustment, is_ruled_out=plan.is_plain and not graph.has_causal_path)


def _by_formula(study: Study, found: Identification) -> Effect:
    question, needed = study.question, found.relevant
    # If an unobserved cause acts on the treatment, the formula does not hold where it was set.
    if study.cases.table.take(study.cases.usable).intervened is not None:
        raise InputError(
            f"{question.treatment!r} was set in some rows, which the formula for unobserved causes "
            "does not allow for; estimate the effect from those rows alone, or from the others"
        )
    if question.estimand != "all":
        raise InputError("no adjustment set is valid, and the formula gives only estimand='all'")
    question.curve = ()
    before = found.conditional(question.treatment).given
    varied = tuple(name for name in before if name not in question.subgroups[0].evidence.values)
    study.cases.allow_for_order(varied)
    tables, means, draws = study.cases.completions((), needed), [], []
    for i, table in enumerate(each.take(study.cases.usable) for each in tables):
        seed, size = (study.recipe.seed, 1, i), _FORMULA_DRAWS // len(tables)
        parts = [by_formula(each, found, table, size, seed) for each in question.subgroups]
        means.append([mean for mean, _ in parts])
        draws.append(np.stack([drawn for _, drawn in parts], axis=1))
    estimate = Estimate.of_levels(
        question, np.mean(means, 0), np.concatenate(draws), study.cases.seen.n_cases
    )
    return study.result(
        [estimate],
        tail=interval_tail(study.cases.table, study.level),
        method="linear formula" if needs_linearity(question, found) else "formula",
        formula=found.text(),
        cautions=study.warned(study.never_treated(varied)),
        n_imputed=study.cases.n_missing(needed),
        n_dropouts=0,
    )


def _part_used(plan: Plan, table: Dataset) -> Dag:
    """The user's arcs among the table's columns. A path through unobserved variables is an arc."""
    arcs = [(v, name) for name in table.variables for v in plan.found.parents(name)]
    below = plan.graph.dag.descendants
    return Dag(table.variables, [(a, b) for a, b in arcs if a in table.domain and b in below(a)])
