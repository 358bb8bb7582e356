"""What a structure says about an effect before any data: what to adjust for, or what else to do."""

import itertools
import textwrap
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import jaxbn.plot as plot
from jaxbn.causal._finding import CausalFinding, Columns
from jaxbn.causal._graph import CausalGraph, Names, as_causal_dag
from jaxbn.causal._identification import Identification
from jaxbn.core import Dag
from jaxbn.core.internal import PositiveCount, check_integer

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_ARCS_DRAWN_UNASKED = 200
"""A notebook leaves out a larger picture, which is slow to draw."""


@dataclass(frozen=True, kw_only=True, repr=False)
class AdjustmentSets(CausalFinding):
    """Whether and how an effect can be estimated. `adjustment_sets` returns one.

    Attributes:
        treatment, outcome: Their names.
        given: The variables that define a subgroup. The sets are what is needed beside them.
        minimal: The valid sets from which no variable can be left out, the smallest first. One
            empty set means that no adjustment is needed, and no set at all that none is valid.
        optimal: The valid set whose estimate varies least, or None if none is valid. With
            unobserved variables it is the best among the ancestors of the treatment and outcome,
            with any others that can only add precision.
        is_complete: Whether `minimal` holds all such sets, and was not cut off at `limit`.
        identified: Whether the effect follows from the distribution of the observed variables.
        formula: If it does, the formula that the ID algorithm gives.
    """

    treatment: str
    outcome: str
    given: Names
    minimal: tuple[Names, ...]
    optimal: Names | None
    is_complete: bool
    identified: bool
    formula: str | None
    _found: Identification

    def plot(self) -> "Figure":
        """Draw the ancestors of the treatment and the outcome, with the optimal set in colour."""
        graph, dag = self._found.graph, self._drawn()
        roles = dict.fromkeys(graph.unobserved, "unobserved") | dict.fromkeys(self.given, "given")
        roles |= dict.fromkeys(graph.selected, "selected")
        roles |= dict.fromkeys(self.optimal or (), "adjust")
        roles |= {self.treatment: "treatment", self.outcome: "outcome"}
        names = {v: f"{v} ({roles[v]})" if v in roles else v for v in dag.variables}
        shown = Dag(names.values(), [(names[a], names[b]) for a, b in dag.arcs])
        return plot.network(shown, highlight=[names[v] for v in self.optimal or ()])

    def _drawn(self) -> Dag:
        dag = self._found.graph.dag
        asked = (self.treatment, self.outcome, *self.given, *dag.selected)
        kept = dag.ancestors(*asked).union(asked)
        return Dag([v for v in dag.variables if v in kept], [a for a in dag.arcs if a[1] in kept])

    def _is_quick_to_draw(self) -> bool:
        return len(self._drawn().arcs) <= _MOST_ARCS_DRAWN_UNASKED

    def _columns(self) -> Columns:
        sets = [] if self.optimal is None else [self.optimal, *self.minimal]
        kinds = ["minimal" if i else "optimal" for i in range(len(sets))]
        return {"set": kinds, "variables": [", ".join(each) for each in sets]}

    def _shown(self) -> tuple[list[str], list[list[str]]]:
        """A long set goes on over several rows, because a cell is cut off at 60 characters."""
        header, sets = super()._shown()
        lines = ((kind, textwrap.wrap(names or "(empty)", 60)) for kind, names in sets)
        rows = [["" if i else kind, line] for kind, each in lines for i, line in enumerate(each)]
        return header, rows or [["(none)", ""]]

    def _notes(self) -> list[str]:
        beside = f", beside {', '.join(self.given)}" if self.given else ""
        notes = [f"Adjustment sets for the effect of {self.treatment} on {self.outcome}{beside}."]
        if not self._found.graph.has_causal_path:
            notes.append(f"No path leads from {self.treatment} to {self.outcome}: the effect is 0.")
        elif not self.identified:
            notes.append(f"No set is valid, and {self._found.why_not()}.")
        elif self.optimal is None:
            notes += ["No set is valid, but the effect is identified:", f"{self.formula}"]
        else:
            is_best = not (self._found.graph.unobserved or self._found.graph.selected)
            best = " The optimal is most precise." * is_best
            notes.append(f"Any one of these removes the confounding.{best}")
        if self.optimal is not None and (selected := self._found.graph.selected):
            notes.append(
                f"They also allow for the selection by {', '.join(selected)}, if the effect is "
                "averaged over the set's distribution in the whole population."
            )
        if not self.is_complete:
            notes.append(f"There are more minimal sets than these {len(self.minimal)}; see limit.")
        return notes

    def _methods(self) -> str:
        return (
            f"Adjustment sets for the effect of {self.treatment} on {self.outcome} were found by "
            "the adjustment criterion, and identification was checked by the ID algorithm."
        )


def adjustment_sets(
    structure: object,
    treatment: object,
    outcome: object,
    *,
    given: Any = (),
    unobserved: Any = (),
    limit: PositiveCount = 100,
) -> AdjustmentSets:
    """Find what to adjust for, and whether the effect can be identified at all.

    Every arc is read as causal, so settle a learned structure's undecided arcs first.

    Args:
        structure: The causal structure, in any form that `jaxbn.io.to_dag` takes. In dagitty's
            text, `[latent]`, `[selected]` and `<->` have their usual meanings.
        treatment, outcome: The names of two variables.
        given: The names of variables that define a subgroup, or are adjusted for in any case.
        unobserved: A list of the structure's variables that were not measured, and of pairs of
            variables that have an unmeasured common cause.
        limit: The most minimal sets that are listed.

    Example:
        >>> adjustment_sets("asia", "bronc", "dysp").minimal
        (('smoke',), ('lung',), ('either',))
        >>> adjustment_sets("x -> m -> y", "x", "y", unobserved=[("x", "y")]).formula
        "P(y | do(x)) = Σ[m] P(m | x) Σ[x'] P(x') P(y | x', m)"
    """
    graph = CausalGraph(as_causal_dag(structure), treatment, outcome, given, unobserved)
    minimal = list(itertools.islice(graph.minimal_sets(), check_integer("limit", limit, 1) + 1))
    found = Identification(graph)
    return AdjustmentSets(
        treatment=graph.treatment,
        outcome=graph.outcome,
        given=graph.given,
        minimal=tuple(sorted(minimal[:limit], key=len)),
        optimal=graph.optimal_set(),
        is_complete=len(minimal) <= limit,
        identified=found.formula is not None,
        formula=None if found.formula is None else found.text(),
        _found=found,
    )
