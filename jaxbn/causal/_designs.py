"""What a given structure says about several treatments, a mediator and an instrument.

Each is a matter of d-separation once some arcs are cut: the sequential back door of Pearl and
Robins (1995), the conditions for natural effects of Pearl (2001), and the conditional instruments
of van der Zander, Textor and Liśkiewicz (2015).
"""

from collections.abc import Collection, Iterator

from jaxbn.causal._graph import CausalGraph, Names
from jaxbn.causal._question import Adjustment
from jaxbn.core import Dag, InputError
from jaxbn.core.internal import listed


def for_several(graph: CausalGraph, treatments: Names) -> Adjustment:
    """What to adjust for before each treatment. They are in the structure's order."""
    dag, outcome = graph.dag, graph.outcome
    if early := [name for name in treatments if name in dag.descendants(outcome)]:
        raise InputError(f"in the structure {outcome!r} affects the treatment {listed(early)}")
    for names in _candidates(graph, treatments, dag.descendants(treatments[-1])):
        places = {
            v: [i + 1 for i, t in enumerate(treatments) if v in dag.descendants(t)] for v in names
        }
        found = Adjustment(names, tuple((v, max(at)) for v, at in places.items() if at))
        if all(
            _is_unconfounded(graph, name, outcome, (*known, *treatments[:i]), treatments[i + 1 :])
            for i, (name, known) in enumerate(
                zip(treatments, found.histories(treatments), strict=True)
            )
        ):
            return found
    raise InputError(
        f"no adjustment gives the effect of setting {listed(treatments)}: unobserved causes link "
        f"one of them to {outcome!r}"
    )


def for_mediator(graph: CausalGraph, mediator: str) -> Adjustment:
    """What removes all confounding among the treatment, the mediator and the outcome."""
    dag, treatment, outcome = graph.dag, graph.treatment, graph.outcome
    if treatment in dag.descendants(mediator, outcome) or mediator in dag.descendants(outcome):
        raise InputError(
            f"in the structure {mediator!r} does not come between {treatment!r} and {outcome!r}"
        )
    for names in _candidates(
        graph, (treatment, mediator), graph.affected | dag.descendants(mediator)
    ):
        links = (
            (treatment, mediator, ()),
            (treatment, outcome, ()),
            (mediator, outcome, (treatment,)),
        )
        if all(_is_unconfounded(graph, a, b, (*names, *also)) for a, b, also in links):
            return Adjustment(names)
    between = common_causes(dag, mediator, outcome) & graph.affected
    raise not_separable(treatment, mediator, outcome, between)


def common_causes(dag: Dag, mediator: str, outcome: str) -> set[str]:
    return set(dag.ancestors(mediator) & _cut(dag, [mediator]).ancestors(outcome))


def not_separable(treatment: str, mediator: str, outcome: str, between: set[str]) -> InputError:
    reason = f"unobserved causes link two of {listed((treatment, mediator, outcome))}"
    if between:
        reason = f"{treatment!r} affects {listed(sorted(between))}, which acts on both "
        reason += f"{mediator!r} and {outcome!r}"
    return InputError(f"the direct and indirect effects cannot be identified: {reason}")


def for_instruments(graph: CausalGraph, instruments: Names) -> Adjustment | None:
    """What makes these valid instruments, or None if nothing does."""
    dag, treatment, outcome = graph.dag, graph.treatment, graph.outcome
    if graph.selected or not (graph.affected | dag.descendants(outcome)).isdisjoint(instruments):
        return None
    cut = _cut(dag, [treatment])
    near = cut.ancestors(outcome, *instruments) - graph.affected - {treatment, *instruments}
    for names in (_observed(graph, near), ()):
        known = {*names, *graph.given}
        is_related = not any(dag.d_separated(v, treatment, given=known) for v in instruments)
        if is_related and cut.d_separated(instruments, outcome, given=known):
            return Adjustment(names)
    return None


def found_instruments(graph: CausalGraph) -> Names:
    """The variables that can serve as instruments together, the treatment's parents first."""
    asked, found = {graph.treatment, graph.outcome, *graph.given}, list[str]()
    parents = graph.dag.parents(graph.treatment)
    for name in sorted(set(graph.observed) - asked, key=lambda v: (v not in parents, v)):
        if (name in parents or not found) and for_instruments(graph, (*found, name)):
            found.append(name)
    return tuple(found)


def _candidates(graph: CausalGraph, causes: Names, later: Collection[str]) -> Iterator[Names]:
    """The parents of what lies on the causal paths, and in case those fail, all the ancestors."""
    dag, outcome = graph.dag, graph.outcome
    if graph.selected:
        raise InputError("with selected cases, only the effect of one treatment can be estimated")
    above = dag.ancestors(outcome, *causes) | {outcome, *causes}
    on_paths = (above & dag.descendants(*causes) | {outcome, *causes[1:]}) - {causes[0]}
    barred = {outcome, *causes, *later}
    yield _observed(graph, {parent for name in on_paths for parent in dag.parents(name)} - barred)
    yield _observed(graph, above - barred)


def _observed(graph: CausalGraph, names: Collection[str]) -> Names:
    barred = graph.unobserved.union(graph.given)
    return tuple(v for v in graph.dag.variables if v in names and v not in barred)


def _is_unconfounded(
    graph: CausalGraph, cause: str, effect: str, known: Names, set_later: Names = ()
) -> bool:
    cut = _cut(graph.dag, [cause], set_later)
    return cut.d_separated(cause, effect, given={*known, *graph.given})


def _cut(dag: Dag, out_of: Collection[str], into: Collection[str] = ()) -> Dag:
    return Dag(dag.variables, [(a, b) for a, b in dag.arcs if a not in out_of and b not in into])
