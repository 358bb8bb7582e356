"""A causal structure in which some variables are unobserved, and its adjustment sets.

A set is valid for adjustment if it holds nothing on or below a causal path from the treatment to
the outcome, and blocks every other path between them (Shpitser, VanderWeele and Robins 2010). Among
the ancestors of the two, the valid sets are those that separate them in one undirected graph (van
der Zander, Liśkiewicz and Textor 2019). The outcome's neighbours in that graph are the optimal set,
whose estimate has the least variance (Smucler, Sapienza and Rotnitzky 2022). Where cases were
selected, a set must also separate the outcome from the selection (Correa et al. 2018).
"""

import itertools
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from jaxbn.core import Dag, InputError
from jaxbn.core.internal import Diagram, label, listed, repeated_in_the_past, unknown, warn
from jaxbn.io.internal import as_dag
from jaxbn.learning import LearnResult

Names = tuple[str, ...]


class CausalGraph:
    """A structure with a treatment, an outcome, and the variables that define a subgroup.

    Args:
        unobserved: Each item is a variable of `dag`, or a pair of variables with an unobserved
            common cause. A pair is given a new variable as that cause.

    Attributes:
        observed: The other variables, parents first, and the treatment as late as it can be.
        affected: The treatment's descendants.
        selected: The variables that decided which cases are in the table.
    """

    def __init__(
        self,
        dag: Dag,
        treatment: object,
        outcome: object,
        given: Iterable[object] = (),
        unobserved: Any = (),
    ) -> None:
        self.treatment, self.outcome = label(treatment), label(outcome)
        self.given = as_names(given)
        check_roles(dag.variables, self.treatment, self.outcome, self.given)
        self.dag = _diagram(dag, unobserved)
        self.unobserved, self.selected = set(self.dag.unobserved), self.dag.selected
        if both := [name for name in self.selected if name in (self.treatment, self.outcome)]:
            raise InputError(f"{listed(both)} is marked as selected, so it has only one value")
        if unseen := self.unobserved & {self.treatment, self.outcome, *self.given}:
            raise InputError(
                f"the question names {listed(sorted(unseen))}, which is unobserved; a common cause "
                "is written as a pair, as in unobserved=[('a', 'b')] (--unobserved a:b)"
            )
        self.affected = self.dag.descendants(self.treatment)
        if later := [name for name in self.given if name in self.affected]:
            raise InputError(
                f"{self.treatment!r} affects {listed(later)}, so the treated and the untreated in "
                "that subgroup are not the same kind of case; choose it by earlier variables"
            )
        observed = (name for name in self.dag.order if name not in self.unobserved)
        self.observed = tuple(
            sorted(observed, key=lambda name: (name in self.affected, name == self.treatment))
        )

    @property
    def has_causal_path(self) -> bool:
        return self.outcome in self.affected

    def optimal_set(self) -> Names | None:
        """The valid set of least variance, beside `given`, or None if no set is valid."""
        around = set(self._separation_graph()[self.outcome])
        if self.treatment in around:
            return None
        # One that tells of the outcome, and nothing more of the treatment, adds precision.
        separated, known = self.dag.d_separated, [*self.given, *self.selected]
        for name in self.observed if self.unobserved and not self.selected else ():
            if name not in {*around, *known, self.treatment, self.outcome, *self.affected}:
                is_free = separated(name, self.treatment, given=[*around, *known])
                if is_free and not separated(
                    name, self.outcome, given=[*around, *known, self.treatment]
                ):
                    around.add(name)
        return self._in_order(around)

    def minimal_sets(self) -> Iterator[Names]:
        """Each valid set from which no variable can be left out.

        The first lies next to the treatment. Each further one is found by moving one member of an
        earlier set towards the outcome (Kloks and Kratsch 1998).
        """
        import networkx

        graph = self._separation_graph()
        waiting, seen = [set(graph[self.treatment])], set()
        for passed in waiting:
            if self.outcome in passed:
                continue
            rest = networkx.restricted_view(graph, passed, [])
            beyond = networkx.node_connected_component(rest, self.outcome)
            found = self._in_order(networkx.node_boundary(graph, beyond))
            if found not in seen:
                seen.add(found)
                waiting += [{*found, *graph[name]} for name in found]
                yield found

    def _separation_graph(self) -> Any:
        """The moral graph of the ancestors, without the first arc of each causal path.

        A variable that cannot be adjusted for is taken out, and its neighbours are joined.
        """
        import networkx

        dag, treatment = self.dag, self.treatment
        asked = {treatment, self.outcome, *self.given, *self.selected}
        kept = asked | dag.ancestors(*asked)
        on_paths = self.affected & {self.outcome, *dag.ancestors(self.outcome)}
        directed = dag.to_networkx().subgraph(kept).copy()
        directed.remove_edges_from((treatment, name) for name in on_paths)
        graph = networkx.moral_graph(directed)
        for name in (on_paths | dag.descendants(*on_paths) | self.unobserved) & kept - asked:
            graph.add_edges_from(list(itertools.combinations(graph[name], 2)))
            graph.remove_node(name)
        for name in set(self.selected).difference(self.given):
            graph = networkx.contracted_nodes(graph, treatment, name, self_loops=False)
        graph.remove_nodes_from(self.given)
        return graph

    def _in_order(self, names: Collection[str]) -> Names:
        return tuple(name for name in self.dag.variables if name in names)


def as_causal_dag(structure: object) -> Dag:
    """The structure, with a warning if it is a learned one whose directions are partly open."""
    if isinstance(structure, LearnResult) and (links := structure.pdag.edges):
        warn(
            f"the data leave {len(links)} of this result's directions open, such as "
            f"{' -- '.join(links[0])}, but every arc is read as a cause; effect allows for open "
            "directions if it is given no structure"
        )
    return repeated_in_the_past(as_dag(structure))


def as_names(names: Any) -> Names:
    """One name, or any number of them."""
    is_one = isinstance(names, str) or not isinstance(names, Iterable)
    return () if names is None else tuple(dict.fromkeys(map(label, [names] if is_one else names)))


def check_roles(variables: Names, treatment: str, outcome: str, given: Names) -> None:
    """Refuse a name that is no variable, or that has two roles in the question."""
    roles = {"treatment": [treatment], "outcome": [outcome], "variable in given:": given}
    for role, names in roles.items():
        for name in (name for name in names if name not in variables):
            raise unknown(role, name, variables)
    if treatment == outcome:
        raise InputError(f"{treatment!r} cannot be both the treatment and the outcome")
    if both := [name for name in given if name in (treatment, outcome)]:
        raise InputError(f"given chooses a subgroup, so it cannot name {listed(both)}")


def _diagram(dag: Dag, unobserved: Any) -> Diagram:
    """The structure with its own roles, and with these unobserved variables and causes too."""
    is_one = isinstance(unobserved, str) or not isinstance(unobserved, Iterable)
    hidden = [*filter(None, map(as_names, [unobserved] if is_one else unobserved))]
    for name in (name for names in hidden for name in names if name not in dag.variables):
        raise unknown("variable in unobserved:", name, dag.variables)
    own = dag if isinstance(dag, Diagram) else Diagram(())
    return Diagram(dag.variables, dag.arcs, [*zip(own.unobserved), *hidden], own.selected)
