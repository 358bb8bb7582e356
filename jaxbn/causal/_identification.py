"""Whether an effect follows from the distribution of the observed variables, and by what formula.

This is the ID algorithm of Shpitser and Pearl (2006), in the form of Tian and Pearl (2002), which
Huang and Valtorta (2006) showed to be complete as well. Observed variables that are linked by
unobserved common causes form a *district*. The observed distribution is a product with one factor
for each district, and so is the distribution under the intervention, with smaller districts. Each
of those is derived from the district that holds it, by summing out what is not its ancestor and
splitting the rest into districts again. If that gets stuck, no formula exists.

The algorithm does not hold for selected cases. There the only formula tried is adjustment.
"""

from collections.abc import Collection

from jaxbn.causal._formula import Conditional, Product, as_text, divided, free_variables, summed
from jaxbn.causal._graph import CausalGraph, Names


class Identification:
    """The formula for p(outcome, subgroup's variables | do(treatment)), if there is one.

    Attributes:
        relevant: The observed ancestors of the outcome and of the subgroup's variables, with those.
        formula: The formula, or None.
        obstacle: If there is none, the district in which the algorithm got stuck.
    """

    def __init__(self, graph: CausalGraph) -> None:
        self.graph = graph
        self._parents: dict[str, set[str]] = {}
        self._hidden_causes: dict[str, set[str]] = {}
        for name in graph.dag.order:  # a path through unobserved variables counts as one arc
            direct = set(graph.dag.parents(name))
            hidden = direct & graph.unobserved
            self._parents[name] = (direct - hidden).union(*map(self._parents.__getitem__, hidden))
            self._hidden_causes[name] = hidden.union(*map(self._hidden_causes.__getitem__, hidden))
        self._asked = {graph.outcome, *graph.given}
        self.relevant = self._ancestors(self._asked, graph.observed)
        self.obstacle: Names = ()
        self.formula = self._adjustment() if graph.selected else self._formula()

    def text(self) -> str:
        """The formula as an equation."""
        assert self.formula is not None
        graph = self.graph
        asked = (graph.outcome, *graph.given)
        right = as_text(self.formula, {name: name for name in (graph.treatment, *asked)})
        return f"P({', '.join(asked)} | do({graph.treatment})) = {right}"

    def why_not(self) -> str:
        """What stands in the way, in words."""
        graph = self.graph
        if graph.selected:
            return (
                f"adjustment cannot give the effect of {graph.treatment} on {graph.outcome} from "
                f"cases that were selected by {', '.join(graph.selected)}"
            )
        return (
            f"the effect of {graph.treatment} on {graph.outcome} cannot be identified: unobserved "
            f"causes link {', '.join(self.obstacle)}, so networks with different effects can give "
            "the observed variables the same distribution, and no number of cases tells them apart"
        )

    def parents(self, name: str) -> list[str]:
        return sorted(self._parents[name])

    def children(self, name: str) -> set[str]:
        return {child for child in self.relevant if name in self._parents[child]}

    def district(self, name: str, among: Names) -> Names:
        """The variables that unobserved common causes link to this one."""
        found = [name]
        for member in found:
            causes = self._hidden_causes[member]
            found += [v for v in among if v not in found and causes & self._hidden_causes[v]]
        return tuple(v for v in among if v in found)

    def conditional(self, name: str) -> Conditional:
        """A variable given those before it, less those of which it is then independent."""
        before = self.relevant[: self.relevant.index(name)]
        district = self.district(name, (*before, name))
        needed = set(district).union(*(self._parents[v] for v in district))
        return Conditional(name, tuple(v for v in before if v in needed))

    def _ancestors(self, names: Collection[str], among: Names) -> Names:
        found = set(names)
        for name in reversed(among):
            if name in found:
                found |= self._parents[name]
        return tuple(name for name in among if name in found)

    def _adjustment(self) -> Product | None:
        graph, chosen = self.graph, self.graph.optimal_set()
        if chosen is None:
            return None
        others = (*graph.given, *chosen)
        needed = self._ancestors({*self._asked, *chosen}, graph.observed)
        self.relevant = tuple(v for v in needed if v not in graph.selected or v in graph.given)
        shares = (Conditional(v, others[:i]) for i, v in enumerate(others))
        return summed(chosen, (*shares, Conditional(graph.outcome, (graph.treatment, *others))))

    def _formula(self) -> Product | None:
        treatment = self.graph.treatment
        terms: Product = ()
        needed = self._ancestors(self._asked, tuple(v for v in self.relevant if v != treatment))
        for part in dict.fromkeys(self.district(name, needed) for name in needed):
            whole = self.district(part[0], self.relevant)
            factor = self._factor(part, whole, tuple(map(self.conditional, whole)))
            if factor is None:
                return None
            terms += factor
        terms = summed((name for name in needed if name not in self._asked), terms)
        # The formula can hold variables on which its value does not depend. They are averaged over.
        spare = free_variables(*terms) - self._asked - {treatment}
        names = tuple(name for name in self.relevant if name in spare)
        return summed(names, (*(Conditional(v, names[:i]) for i, v in enumerate(names)), *terms))

    def _factor(self, part: Names, whole: Names, terms: Product) -> Product | None:
        """The factor of `part`, from the factor of the district `whole` that holds it."""
        kept = self._ancestors(part, whole)
        terms = summed((name for name in whole if name not in kept), terms)
        if kept == part:
            return terms
        if kept == whole:
            self.obstacle = whole
            return None
        smaller = self.district(part[0], kept)
        factor: Product = ()
        for i in map(kept.index, smaller):
            factor += divided(summed(kept[i + 1 :], terms), summed(kept[i:], terms))
        return self._factor(part, smaller, factor)
