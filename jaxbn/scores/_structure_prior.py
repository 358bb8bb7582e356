"""The prior over structures, as log factors that are added to family scores.

A structure's prior probability is proportional to κ^δ, where δ is the number of arcs in which it
differs from a *centre* structure (Heckerman, Geiger and Chickering 1995, Eq. 42). Each arc belongs
to its child's family, so the prior is a sum over families just as the likelihood is.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from jaxbn.core import Dag, InputError
from jaxbn.core.internal import Arc, Family, Floats, Ints, arc_masks, bits, unknown


class StructurePrior:
    """δ ln κ, with each arc's own factor where it has one.

    Arcs of the centre that touch a variable outside the table are left out.
    """

    def __init__(
        self,
        names: Sequence[str],
        kappa: float,
        centre: Dag | None,
        arc_weights: Mapping[Arc, float],
    ) -> None:
        self._names = names
        position = {name: i for i, name in enumerate(names)}
        n = len(names)
        # [child, parent]: the log factor for having that arc, which is negated for the centre's
        self._added = np.full((n, n), math.log(kappa))
        for arc, weight in arc_weights.items():
            for name in (name for name in arc if name not in position):
                raise unknown("variable in arc_weights:", name, names)
            self._added[position[arc[1]], position[arc[0]]] = math.log(weight)
        self._without_parents = np.zeros(n)
        if centre is not None and centre.variables and position.keys().isdisjoint(centre.variables):
            raise InputError("structure_prior has no variable in common with the table")
        for parent, child in centre.arcs if centre is not None else ():
            if parent in position and child in position:
                arc_index = position[child], position[parent]
                self._without_parents[arc_index[0]] += self._added[arc_index]
                self._added[arc_index] *= -1
        np.fill_diagonal(self._added, 0)
        self.depends_only_on_skeleton = bool(np.array_equal(self._added, self._added.T))

    def extensions(self, families: Sequence[Family]) -> Floats:
        """The log factors that go with `Scorer.extensions`."""
        children = [child for child, _ in families]
        parents = [bits(mask) for _, mask in families]
        added = self._added[children]
        row = np.repeat(np.arange(len(families)), [len(each) for each in parents])
        present = added[row, [j for each in parents for j in each]]
        own = self._without_parents[children] + np.bincount(row, present, len(families))
        factors: Floats = added + own[:, None]
        return factors

    def of_families(self, families: Sequence[Family]) -> Floats:
        """The log factors of the families as they are."""
        return self.extensions(families)[range(len(families)), [child for child, _ in families]]

    def of_structure(self, dag: Dag) -> float:
        """The log factor of a whole structure."""
        return float(self.of_families(list(enumerate(arc_masks(self._names, dag.arcs)))).sum())

    def among(self, neighbours: Ints) -> tuple[Floats, Floats]:
        """Each variable's log factor with no parents, and what each neighbour adds to it."""
        return self._without_parents, np.take_along_axis(self._added, neighbours, axis=1)
