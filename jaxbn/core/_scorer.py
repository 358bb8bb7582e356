"""All that a search knows of data, scores and priors."""

import abc
import functools
from collections.abc import Sequence
from typing import Self

from jaxbn.core._arrays import Floats
from jaxbn.core._bulk import BulkReader
from jaxbn.core._dag import Dag

Family = tuple[int, int]
"""A child's position in `Scorer.names`, and its parents' positions as the bits of one integer."""


class Scorer(abc.ABC):
    """A decomposable score, read a block at a time. `ScoreCache` is the one that counts data.

    Attributes:
        variables: The variables, in the table's order.
        max_parents: A limit on parents that every search on this scorer obeys.
        score_equivalent: Whether equivalent structures always score the same.
        kappa: The structure prior's factor for each arc, which random starts follow.
        prior_structure: The graph that `start="prior"` means.
        inert: The positions of variables whose arcs change no score, and so are never added.
        tolerance: Differences in score below this are rounding, and count as ties.
    """

    variables: tuple[str, ...]
    max_parents: int | None = None
    score_equivalent: bool = False
    kappa: float = 1.0
    prior_structure: Dag | None = None
    inert: tuple[int, ...] = ()
    tolerance: float = 1e-9

    @functools.cached_property
    def names(self) -> tuple[str, ...]:
        """The variables sorted by name. Searches number them so, and never see column order."""
        return tuple(sorted(self.variables))

    @abc.abstractmethod
    def extensions(self, families: Sequence[Family]) -> Floats:
        """Score each family, and each family with one parent more.

        Returns a new [families, variables] array. Entry j is the log score with j added to the
        parents, or -inf if j is a parent already or would break `max_parents`. The entry at the
        child's own position is the log score of the family as it is.
        """

    def _bulk_reader(self) -> BulkReader:
        """The way to score all parent sets at once, which a scorer may have a quicker one of."""
        return BulkReader(self.extensions)

    @classmethod
    def _extensions_together(
        cls, requests: Sequence[tuple[Self, Sequence[Family]]]
    ) -> list[Floats]:
        """`extensions` for several scorers of this type, in shared launches where they can."""
        return [scorer.extensions(families) for scorer, families in requests]

    @classmethod  # noqa: B027
    def _expect(cls, requests: Sequence[tuple[Self, Sequence[Family]]]) -> None:
        """Hear what `_extensions_together` will be asked, in time to begin on it."""
