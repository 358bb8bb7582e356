"""What to adjust for when the structure was learned, and may have mistakes and undecided arcs.

A *reading* of a learned structure is one way to direct the undecided arcs at the treatment. The
effects of all readings are the possible effects in the equivalence class, as in the IDA method of
Maathuis, Kalisch and Bühlmann (2009). Each reading is checked against the whole graph, because the
user's knowledge makes a local check unsafe (Perković, Kalisch and Maathuis 2017).

A search drops weak arcs, so a reading does not rely on an arc's absence. It estimates the effect
whether or not a path leads from the treatment to the outcome. It adjusts for the parents of the
treatment and also for those of the outcome, so a confounder is missed only if both of its arcs are
dropped. This is the double selection of Belloni, Chernozhukov and Hansen (2014). It also adjusts
for whatever the user's knowledge places before the treatment.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jaxbn.causal._question import Adjustment, Question
from jaxbn.core import Constraints, Dag, Dataset, InputError
from jaxbn.core.internal import (
    Arc,
    arc_masks,
    bits,
    class_key,
    extension,
    listed,
    mask_of,
    reachable,
    skeleton,
    transposed,
)
from jaxbn.search import SearchSpace
from jaxbn.search.internal import Directions


def tier_numbers(knowledge: Constraints) -> dict[str, int]:
    return {name: i for i, names in enumerate(knowledge.tiers) for name in names}


class Reading(NamedTuple):
    """The directions that were chosen, and the resulting structure.

    `adjustment` is None if the outcome is a parent of the treatment, so that there is no effect.
    """

    arcs: tuple[Arc, ...]
    dag: Dag
    adjustment: Adjustment | None


class Readings:
    """Reads structures that were learned from this table, or from resamples of it.

    Attributes:
        knowledge: The user's, and what the question adds to it. If the tiers list what comes before
            the treatment, and leave the outcome out or beside it, the outcome comes later.
        earlier: The variables that the treatment cannot affect, by that knowledge.
        later: Those that come after the treatment, by that knowledge.
        before_mediator: Those of them that the tiers do not place after the mediator.
        is_settled: Whether every structure that it allows leads to the same adjustment set.
    """

    def __init__(self, question: Question, knowledge: Constraints, table: Dataset) -> None:
        self._question, treatment, outcome = question, question.treatment, question.outcome
        # Arcs through variables in no tier could lead back in time, so tiers are read directly.
        tier = tier_numbers(knowledge)
        ahead = {name: i - tier.get(treatment, i) for name, i in tier.items()}
        before = [name for name, steps in ahead.items() if steps < 0]
        if mediator := question.mediator:
            steps = [0, *(ahead[name] for name in (mediator, outcome) if name in ahead)]
            if steps != sorted(steps):
                raise InputError(
                    f"the tiers do not place {mediator!r} between {treatment!r} and {outcome!r}"
                )
            ahead |= {name: ahead.get(name) or 1 for name in (mediator, outcome)}
            backwards = itertools.combinations((outcome, mediator, treatment), 2)
            knowledge &= Constraints(forbid=[*backwards])
        is_free = not ahead.get(outcome) and all(arc[0] != outcome for arc in knowledge.require)
        self._places_outcome = bool(before) and is_free and outcome not in knowledge.roots
        if self._places_outcome:
            ahead[outcome] = 1
            knowledge &= Constraints(forbid=[(outcome, name) for name in (*before, treatment)])
        self.knowledge, self._names = knowledge, table.variables
        self._space = space = SearchSpace(table.variables, knowledge)
        self._directions = Directions(space, table)
        self._at = space.names.index(treatment)
        may_cause = [mask_of(np.flatnonzero(row)) for row in space.allowed]
        above, below = (
            {space.names[i] for i in bits(reachable(links, 1 << self._at))}
            for links in (may_cause, transposed(may_cause))
        )
        self.earlier = (set(space.names) - below).union(before)
        self._in_later_tiers = {name for name, steps in ahead.items() if steps > 0}
        self.before_mediator = {
            name for name in self._in_later_tiers if mediator and ahead[name] <= ahead[mediator]
        } - {mediator, outcome}
        self.later = self._in_later_tiers | (below - above)
        if later := [name for name in question.given if name in self._in_later_tiers]:
            raise InputError(
                f"the tiers place {listed(later)} after {treatment!r}; choose the subgroup by "
                "variables that the treatment cannot affect"
            )
        self.is_settled = {treatment, *self.earlier, *self.later} == set(space.names)

    def everything_earlier(self) -> Adjustment:
        """All that may come before the treatment. Settled knowledge leaves no other choice."""
        question = self._question
        left = {question.treatment, question.outcome, *self.later, *question.given}
        left -= {*question.ranged, *self.earlier.difference(question.given)}
        return Adjustment(
            tuple(v for v in self._names if v not in left and v != question.treatment)
        )

    def assumed(self) -> tuple[str, ...]:
        """A caution, if the question adds to the knowledge that the outcome does not come first."""
        treatment, outcome = self._question.treatment, self._question.outcome
        return (
            f"The tiers do not say whether {treatment} or {outcome} comes first, so {treatment} is "
            f"taken to. If instead {outcome} -> {treatment}, the effect is 0.",
        ) * self._places_outcome

    def of(self, dag: Dag) -> list[Reading]:
        """Each reading. Those that adjust for most come first, and any without an effect last."""
        question = self._question
        found = [Reading(arcs, each, self._adjustment(each)) for arcs, each in self._members(dag)]
        # To ask about a subgroup is to say that the treatment does not affect who is in it.
        apt = [r for r in found if r.dag.descendants(question.treatment).isdisjoint(question.given)]
        return sorted(apt or found, key=lambda r: -len(r.adjustment[0]) if r.adjustment else 1)

    def if_reversed(self, dag: Dag) -> Adjustment | None:
        """What to adjust for if the arc from the outcome to the treatment should point back.

        It is None if the knowledge says that the arc is right.
        """
        question, space = self._question, self._space
        at = space.names.index(question.outcome)
        if not space.allowed[at, self._at] or space.required[self._at] >> at & 1:
            return None
        arcs = set(dag.arcs) - {(question.outcome, question.treatment)}
        return self._adjustment(Dag(dag.variables, arcs))

    def may_run_backwards(self) -> bool:
        """Whether the knowledge allows an arc from the outcome to the treatment."""
        space, at = self._space, self._space.names.index(self._question.outcome)
        return bool(space.allowed[self._at, at]) and not space.required[at] >> self._at & 1

    def _members(self, dag: Dag) -> Iterator[tuple[tuple[Arc, ...], Dag]]:
        """An equivalent structure for each way to direct the arcs that matter to the effect."""
        names, at, outcome = self._space.names, self._at, self._question.outcome
        parents = arc_masks(names, dag.arcs)
        directed, adjacent = self._directions.compelled(parents), skeleton(parents)
        undirected = [a & ~b for a, b in zip(adjacent, skeleton(directed), strict=True)]
        known = [names[i] for i in bits(directed[at] | 1 << at)]
        matter = [
            i
            for i in bits(0 if outcome in known else undirected[at])
            if names[i] == outcome or not dag.d_separated(names[i], outcome, given=known)
        ]

        def member(inward: int, decided: int) -> list[int] | None:
            up, edges = list(directed), list(undirected)
            up[at], edges[at] = up[at] | inward, edges[at] & ~decided
            for i in bits(decided):
                up[i], edges[i] = up[i] | (~inward >> i & 1) << at, edges[i] & ~(1 << at)
            found = extension(up, edges)
            return found if found and class_key(found) == class_key(parents) else None

        cliques = [0]  # new parents that were not adjacent would make a new v-structure
        for i in matter:
            cliques += [each | 1 << i for each in cliques if not each & ~adjacent[i]]
        for inward in cliques:
            if found := member(inward, undirected[at]) or member(inward, mask_of(matter)):
                ends = ((i, at) if inward >> i & 1 else (at, i) for i in matter)
                yield tuple((names[a], names[b]) for a, b in ends), self._space.dag(found)

    def _adjustment(self, dag: Dag) -> Adjustment | None:
        question = self._question
        treatment, outcome = question.treatment, question.outcome
        if outcome in dag.parents(treatment):
            return None
        affected = dag.descendants(treatment)
        on_the_way = {outcome, question.mediator or outcome} | (affected & dag.ancestors(outcome))
        parents = {parent for name in (treatment, *on_the_way) for parent in dag.parents(name)}
        later = affected | self.later | dag.descendants(*self._in_later_tiers)
        confounders = parents - later | self.earlier | set(question.ranged)
        # A variable that has one value throughout the subgroup needs no term.
        confounders -= {treatment, outcome, *question.given} - set(question.ranged)
        return Adjustment(tuple(name for name in self._names if name in confounders))
