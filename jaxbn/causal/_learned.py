"""The effect under a structure that is learned, with that structure's uncertainty.

The structure is learned again from resamples of the table, and each of those says what to adjust
for under each of its readings. The interval pools the sampling distributions of these estimates,
which are all made on the whole table. Its lower end comes from each resample's lowest reading, and
its upper end from the highest.
"""

import collections
import dataclasses
import functools
import itertools
import math
import time
from collections.abc import Sequence

from jaxbn.causal._contrasts import differences
from jaxbn.causal._designs import common_causes, not_separable
from jaxbn.causal._finding import number_format
from jaxbn.causal._question import Adjustment, main_row
from jaxbn.causal._readings import Reading, Readings
from jaxbn.causal._result import Alternative, Effect, Learner
from jaxbn.causal._study import Study
from jaxbn.core import Dag
from jaxbn.core.internal import check_deadline, on_device, progress_bar, stoppable
from jaxbn.inference import impute
from jaxbn.learning import LearnResult
from jaxbn.learning.internal import Recipe
from jaxbn.search import Auto, HillClimb
from jaxbn.trust.internal import bootstrap_with, learn_to_the_end, within

_REPLICATES, _SLOW_REPLICATES = 50, 20
"""Resampled structures, and those for numeric columns, which are learned one by one."""


@on_device("study.recipe.device")
def under_learned(study: Study, replicates: int | None, deadline: float) -> Effect:
    """The effect, under the knowledge and with the search of the study's recipe."""
    reader = Readings(study.question, study.recipe.constraints, study.cases.table)
    if study.question.outcome in reader.earlier:
        return study.result([study.adjusted(None)], method="ruled out")
    recipe = dataclasses.replace(study.recipe, constraints=reader.knowledge)
    if replicates is None:
        usual = _SLOW_REPLICATES if study.cases.table.domain.numeric else _REPLICATES
        replicates = 0 if reader.is_settled else usual
    if reader.is_settled and not replicates:  # only a report would need the structure
        study.facts["_learned"] = learner = Learner(recipe, study.cases.for_learning())
        if reader.before_mediator:
            _check_mediator(study, reader, learner.get().dag)
        return study.under(reader.everything_earlier(), cautions=reader.assumed())
    learned, structures, stop_reason = _structures(study, recipe, replicates, deadline)
    _check_mediator(study, reader, learned.dag)
    read = functools.cache(reader.of)

    def possible(dag: Dag) -> tuple[Adjustment | None, ...]:
        """A direction that was only learned may make the estimate 0, but not its whole interval."""
        found = tuple(reading.adjustment for reading in read(dag))
        return found if any(found) else (None, reader.if_reversed(dag))

    own, counts = read(learned.dag), collections.Counter(map(possible, structures))
    main = next(filter(None, possible(learned.dag)), Adjustment(()))
    study.cases.allow_for_order(main.variables)
    offered = {v for each in (main, *itertools.chain(*counts)) if each for v in each.variables}
    study.cases.completions(tuple(v for v in study.cases.table.variables if v in offered))
    cautions = study.check(own[0].adjustment)
    resamples = [([*map(study.adjusted, possible(learned.dag))], 1)]
    with (
        progress_bar("effect", unit="fits", total=len(counts), show=recipe.progress) as bar,
        stoppable(deadline) as job,
    ):
        for adjustments, count in counts.items():
            resamples.append(([*map(study.adjusted, adjustments)], count))
            bar.update()
    if replicates and len(resamples) == 1:  # nothing shows how far a hurried search can be trusted
        resamples[0][0].append(study.adjusted(reader.everything_earlier()))
    alternatives = [
        Alternative(
            arcs, each and each.variables, differences(study.question, study.adjusted(each))
        )
        for arcs, _, each in own
    ]
    return study.result(
        [study.adjusted(reading.adjustment) for reading in own],
        resamples,
        method="adjustment",
        adjustment_set=alternatives[0].adjustment_set,
        undecided=own[0].arcs if len(own) > 1 else (),
        alternatives=tuple(alternatives) if len(own) > 1 else (),
        cautions=cautions
        + reader.assumed()
        + _doubts(study, reader, own, [*map(read, structures)]),
        replicates=sum(count for _, count in resamples[1:]),
        stop_reason=job.stop_reason if job.stopped else stop_reason,
        _learned=Learner(recipe, learned.data, learned),
    )


def _check_mediator(study: Study, reader: Readings, dag: Dag) -> None:
    """Refuse if something that the tiers place on the way confounds the mediator."""
    question = study.question
    if question.mediator:
        found = common_causes(dag, question.mediator, question.outcome)
        if between := found & reader.before_mediator:
            raise not_separable(question.treatment, question.mediator, question.outcome, between)


def _structures(
    study: Study, recipe: Recipe, replicates: int, deadline: float
) -> tuple[LearnResult, Sequence[Dag], str]:
    """The whole table's result, each resample's structure, and why the resampling ended.

    Under a time limit each takes a share of what is left, as the estimates need time too.
    """
    table, learned = study.cases.for_learning(), None
    is_slow = isinstance(recipe.search, Auto) and table.domain.numeric
    if is_slow or not table.is_complete or not replicates or deadline < math.inf:
        learned = learn_to_the_end(within(recipe, deadline, 0.3), table)
        if not replicates:
            return learned, (), "finished"
        if is_slow:  # these searches cannot share their work, and the default would take minutes
            recipe = dataclasses.replace(recipe, search=HillClimb(start=learned.dag))
    with stoppable((time.perf_counter() + deadline) / 2) as job:
        if learned is not None:
            check_deadline()
        if learned is not None and not table.is_complete:
            table = impute(
                learned.network, table, fill="draw", seed=recipe.seed, progress=False
            ).data
        found = bootstrap_with(recipe, table, replicates)
        ending = (
            "time_limit"
            if deadline < math.inf and found.stop_reason != "finished"
            else found.stop_reason
        )
        return learned or found.learned, found.structures, ending
    job.require(learned, "the structure was learned")
    assert learned is not None
    return learned, (), job.stop_reason


def _doubts(
    study: Study, reader: Readings, own: list[Reading], resampled: list[list[Reading]]
) -> tuple[str, ...]:
    """Where the result rests on directions that were learned, and not known."""
    question, dag = study.question, own[0].dag
    treatment, outcome = question.treatment, question.outcome
    remedy = "If you know the order, declare it with tiers (--tiers)."
    found = []
    backwards = sum(any(r.adjustment is None for r in readings) for readings in resampled)
    if own[0].adjustment is None and (other := reader.if_reversed(dag)):
        figures, at = differences(question, study.adjusted(other)), main_row(question.states)
        row = " vs ".join(map(question.words, question.levels[1::-1]))
        row += "" if question.is_mean else f" in {outcome}={question.states[at]}"
        found.append(
            f"The learned structure has {outcome} -> {treatment}, so the estimate is 0. A search "
            "can get a direction wrong, so the interval allows for the other one, under which the "
            f"difference of {row} is {number_format(figures)(figures[at])}. {remedy}"
        )
    elif outcome in dag.ancestors(treatment) and outcome not in reader.later:
        found.append(
            f"In the learned structure {outcome} is a cause of {treatment}, which leaves no room "
            f"for an effect. {remedy}"
        )
    elif len(own) == 1 and backwards:
        found.append(
            f"In {backwards} of {len(resampled)} resamples {outcome} may be a cause of "
            f"{treatment}, and the interval allows for that. {remedy}"
        )
    elif reader.may_run_backwards() and all(reading.adjustment for reading in own):
        found.append(f"Only the search says that {outcome} is no cause of {treatment}. {remedy}")
    if later := [name for name in question.given if name in dag.descendants(treatment)]:
        found.append(
            f"In the learned structure {treatment} affects {', '.join(later)}. If it does, the "
            "comparison within this subgroup is not an effect."
        )
    adjusted = own[0].adjustment.variables if own[0].adjustment else ()
    undecided = [name for arc in own[0].arcs for name in arc] if len(own) > 1 else []
    if guessed := [v for v in adjusted if v not in {*reader.earlier, *question.given, *undecided}]:
        found.append(
            f"Only the search says that {treatment} does not affect {', '.join(guessed)}. {remedy}"
        )
    # A confounder whose arcs were learned backwards looks like a child of the outcome.
    beside = {*dag.parents(outcome), *dag.children(outcome)}
    affected = dag.descendants(treatment).intersection(beside) - reader.later
    if passed := sorted(affected.difference(undecided)) if own[0].adjustment else []:
        found.append(
            f"Only the search says that {treatment} affects {', '.join(passed)}, which is "
            f"therefore not adjusted for. {remedy}"
        )
    if question.mediator and (
        between := sorted(
            common_causes(dag, question.mediator, outcome) & dag.descendants(treatment)
        )
    ):
        found.append(
            f"In the learned structure {treatment} affects {', '.join(between)}, which acts on "
            f"both {question.mediator} and {outcome}. If it does, only the total is an effect."
        )
    return tuple(found)
