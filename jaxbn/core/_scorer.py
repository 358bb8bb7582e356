"""The interface between scores and searches.

A structure's score is a sum over its families, so a search needs only the scores of families. It
asks for each together with all its one-parent extensions, because one pass over the rows can count
them all.
"""

import abc
import contextlib
import functools
import math
from collections.abc import Sequence
from typing import Self

from jaxbn.core._arrays import Bools, Floats
from jaxbn.core._bitsets import mask_of
from jaxbn.core._bulk import BulkReader
from jaxbn.core._dag import Dag
from jaxbn.core._dataset import Dataset
from jaxbn.core._domain import label
from jaxbn.core._errors import InputError, listed, unknown
from jaxbn.core._neighbours import NeighbourReader
from jaxbn.core._network import Network, structure_of
from jaxbn.core._notations import over
from jaxbn.core._pdag import arc_masks

Family = tuple[int, int]
"""A child's position in `Scorer.names`, and its parents' positions as the bits of one integer."""

QUICK_SECONDS = 0.1
AFFORDABLE_SECONDS = 1.0
"""Limits for `Scorer.stand_in`. The default search uses an estimate beyond the first. The other
searches are expected to choose by the exact score, so they do only beyond the second."""


class Scorer(abc.ABC):
    """The scores of families on one table, which is all that a search sees of data and priors.

    A *family* is a variable with a set of parents, and a structure's log score is the sum of its
    families'. `ScoreCache` is the scorer that counts a table. To bring your own, subclass this, set
    `variables`, and define `extensions`. Every search but `pc` then works on it.

    Attributes:
        variables: The variables, in the table's order.
        max_parents: A limit on parents that every search on this scorer obeys.
        score_equivalent: Whether equivalent structures always score the same.
        kappa: The structure prior's factor for each arc, which random starts follow.
        prior_structure: The graph that `start="prior"` means.
        inert: The positions of variables whose arcs change no score, and so are never added.
        tolerance: Differences in score below this are rounding, and count as ties.

    Example:
        >>> import numpy as np
        >>> class LikesChains(Scorer):
        ...     variables = ("a", "b", "c")
        ...
        ...     def extensions(self, families):
        ...         def score(child, parents):
        ...             return 1.0 if 2 * parents == 1 << child else -parents.bit_count()
        ...
        ...         return np.array([
        ...             [
        ...                 -np.inf if parents >> j & 1 else score(c, parents | (j != c) << j)
        ...                 for j in range(3)
        ...             ]
        ...             for c, parents in families
        ...         ])
        >>> import jaxbn as bn
        >>> bn.hill_climb(LikesChains()).dag.arcs
        (('a', 'b'), ('b', 'c'))
    """

    variables: tuple[str, ...]
    max_parents: int | None = None
    score_equivalent: bool = False
    kappa: float = 1.0
    prior_structure: Dag | None = None
    inert: tuple[int, ...] = ()
    tolerance: float = 1e-9

    sees_curves = False  # whether `curves_favour` is worth asking
    is_stand_in = False  # whether it only guides a search, so that its scores are not to be shown

    @functools.cached_property
    def names(self) -> tuple[str, ...]:
        """The variables sorted by name. Searches number them in this order, not by column."""
        return tuple(sorted(self.variables))

    @abc.abstractmethod
    def extensions(self, families: Sequence[Family]) -> Floats:
        """Score each family, and each family with one parent more.

        Args:
            families: Pairs of a child's position in `names` and its parents, as an integer in
                which bit j is set if `names[j]` is a parent.

        Returns:
            A new [families, variables] array of float64. Entry j is the log score with j added to
            the parents, or -inf if j is a parent already or would break `max_parents`. The entry at
            the child's own position is the log score of the family as it is.
        """

    @property
    def device(self) -> str:
        """Where the scores are computed, in words."""
        return "cpu"

    def family_score(self, child: str, parents: Sequence[str] = ()) -> float:
        """One family's log score, with its part of the structure prior.

        Args:
            child: A variable's name.
            parents: The names of its parents.
        """
        position = self._position(child)
        mask = mask_of(map(self._position, [parents] if isinstance(parents, str) else parents))
        if mask >> position & 1:
            raise InputError(f"{child!r} cannot be its own parent")
        return float(self.family_scores([(position, mask)])[0])

    def log_score(self, structure: Dag | Network) -> float:
        """A structure's log score, which is the sum of its families'.

        For a Bayesian score it is ln p(D | structure) + δ ln κ, where δ counts the arcs that differ
        from the prior structure.

        Args:
            structure: A `Dag` or a `Network` over the scorer's variables.
        """
        dag = over(structure_of(structure), self.variables)
        if extra := sorted(set(dag.variables) ^ set(self.variables)):
            raise InputError(
                f"the structure and the table must share variables, unlike {listed(extra)}"
            )
        return math.fsum(self.family_scores(list(enumerate(arc_masks(self.names, dag.arcs)))))

    @property
    def observed_table(self) -> Dataset | None:
        """Internal: the table, if the scorer has one or `learn` gave it one. `pc` tests it."""
        return getattr(self, "data", None)

    def _position(self, name: object) -> int:
        if label(name) not in self.names:
            raise unknown("variable", label(name), self.names)
        return self.names.index(label(name))

    def family_scores(self, families: Sequence[Family]) -> Floats:
        """Internal: [families] the scores of the families as they are, which may cost far less to
        find.
        """
        return self.extensions(families)[range(len(families)), [child for child, _ in families]]

    def is_quick(self, family: Family) -> bool:
        """Internal: whether `family_scores` is quick enough for a search to try this family."""
        return True

    def is_approximate(self, parents: Sequence[int], *, singly: bool) -> bool:
        """Internal: whether a structure's score was an estimate, from `family_scores` or
        `extensions`.
        """
        return False

    def equivalent(self) -> "Scorer":
        """Internal: the scorer for a search over equivalence classes, if that is another."""
        return self

    def without_prior_tables(self) -> "Scorer | None":
        """Internal: with a prior network: a quick stand-in that heeds only its arcs."""
        return None

    def stand_in(self, seconds: float) -> "Scorer | None":
        """Internal: a stand-in, if extending a typical structure's families would take longer."""
        return None

    def restricted_to(self, allowed: Bools) -> contextlib.AbstractContextManager[None]:
        """Internal: a block in which `extensions` may give -inf for a [child, parent] arc not
        `allowed`.
        """
        return contextlib.nullcontext()

    @property
    def experiments(self) -> Dataset | None:
        """Internal: the table, if interventions in it may decide the directions of arcs."""
        return None

    def curves_favour(self, parent: int, child: int, shared: int) -> bool:
        """Internal: whether a curve clearly favours this arc over its reverse, when both ends have
        the `shared` parents.
        """
        return False

    def structure_prior_terms(self, families: Sequence[Family]) -> Floats | float:
        """Internal: the part of `extensions` that the structure prior gives."""
        return 0.0

    def oversize_advice(self, parents: Sequence[int]) -> str | None:
        """Internal: what the user should set, if this structure's tables are too large to fit and
        save.
        """
        return None

    def lenient(self, *, is_dense: bool) -> "Scorer | None":
        """Internal: a stand-in that charges less for parameters, if a family can pay for them when
        its parts cannot. `is_dense` describes the best graph so far. It may lack some variables.
        """
        return None

    def bulk_reader(self) -> BulkReader:
        """Internal: a reader of all parent sets at once. A subclass may return a faster one."""
        return BulkReader(self.extensions)

    @classmethod
    def neighbour_reader(cls, scorers: Sequence[Self]) -> NeighbourReader | None:
        """Internal: a quicker way to read these scorers' families against few neighbours, if there
        is one.
        """
        return None

    @classmethod
    def extensions_together(cls, requests: Sequence[tuple[Self, Sequence[Family]]]) -> list[Floats]:
        """Internal: `extensions` for several scorers of this type, in shared launches where they
        can.
        """
        return [scorer.extensions(families) for scorer, families in requests]

    @classmethod  # noqa: B027
    def prefetch(cls, requests: Sequence[tuple[Self, Sequence[Family]]]) -> None:
        """Internal: announce the next `extensions_together`, so that a scorer may start on it
        early.
        """
