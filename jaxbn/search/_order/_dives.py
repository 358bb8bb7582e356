"""Finding large families of which no small part is worth its price.

If a variable's table has an unrelated row for each state of seven parents, any three of them lower
its score, and by no less than three others do. But they do predict it a little. A *dive* is a beam
search that adds parents for as long as they raise the leave-one-out likelihood, which charges far
less for parameters. The score judges only where it arrives.

Hidden families make a graph look sparse, and a few of their members often pay by chance. So in any
graph a variable that is weakly explained dives, from no parents and from its present ones. In a
dense graph all the others dive from theirs too.
"""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from jaxbn.core import Scorer
from jaxbn.core.internal import Family, Floats, bits, mask_of
from jaxbn.search._driver import Run
from jaxbn.search._order._graphs import ScoredGraph, descendants
from jaxbn.search._order._lists import best_in_groups
from jaxbn.search._order._pool import GRAIN

_DENSE = 2
"""With so many parents for each variable, a graph of tables is likely to hide large families."""

_WEAK = 0.05
"""Parents that take less than this share off a variable's loss may have been chosen by chance."""

_BLIND_LEVELS = 3
"""So many parents are added even at a loss, since a small table has too few rows to show much."""

_CLEAR_GAIN = 3.0
"""In nats. Any further parent must gain so much."""

_NARROW = 2
"""Small families are cheap and hard to tell apart, so the beam is wide only at first."""

_SCORES_AT_ONCE = 2**16
"""Between looks at the clock."""


def is_dense(graph: ScoredGraph) -> bool:
    return sum(mask.bit_count() for mask in graph.parents) >= _DENSE * len(graph.parents)


def dived(run: Run, graph: ScoredGraph, effort: int) -> ScoredGraph:
    """The graph with each better family that a dive among the non-descendants finds.

    `effort` is about how many families are read at each blind level.
    """
    lenient = run.scorer.lenient(is_dense=is_dense(graph))
    if lenient is None:
        return graph
    guide, weak = _Guide(run, lenient, graph), _weakly_explained(run, graph)
    beams = guide.readable((v, run.space.required[v]) for v in weak)
    width = max(1, effort // max(1, len(beams)))
    for _ in range(_BLIND_LEVELS):
        beams = guide.larger(beams, -np.inf, width)
    beams += guide.readable(
        (v, graph.parents[v]) for v in (range(run.n) if is_dense(graph) else weak)
    )
    leaders: list[Family] = []
    while beams:
        width = max(_NARROW, width // 2)
        beams = guide.larger(beams, _CLEAR_GAIN, width)
        leaders += dict(reversed(beams)).items()
    result = ScoredGraph(graph.parents, graph.scores, run.tolerance)
    if leaders:
        # A member of a hidden family can often be predicted from the rest, but it gains less.
        scores = run.scorer.family_scores(leaders)
        gains = scores - [graph.scores[v] for v, _ in leaders]
        for i in np.argsort(-np.rint(gains / run.tolerance), kind="stable").tolist():
            result.adopt({leaders[i][0]: (leaders[i][1], scores.item(i))})
    return result


def _weakly_explained(run: Run, graph: ScoredGraph) -> list[int]:
    """The variables that have at most one parent of their own choice, or gain little from more."""
    required = run.space.required
    alone = run.scorer.family_scores([*enumerate(required)]).tolist()
    return [
        v
        for v, (mask, score) in enumerate(zip(graph.parents, graph.scores, strict=True))
        if (mask & ~required[v]).bit_count() <= 1 or score < (1 - _WEAK) * alone[v]
    ]


class _Guide:
    """The lenient scores of the families that it has variables for, in the run's numbering."""

    def __init__(self, run: Run, lenient: Scorer, graph: ScoredGraph) -> None:
        self._run, self._lenient = run, lenient
        self._at = np.searchsorted(run.space.names, lenient.names)
        self._own = {v: i for i, v in enumerate(self._at.tolist())}
        self._is_open = (run.space.allowed & ~descendants(graph.parents))[:, self._at]

    def readable(self, families: Iterable[Family]) -> list[Family]:
        lacking = ~mask_of(self._own)
        return [(v, mask) for v, mask in families if not (mask | 1 << v) & lacking]

    def larger(self, beams: Sequence[Family], least: float, width: int) -> list[Family]:
        """Each child's `width` best families with one parent more that gains `least`, in order."""
        run = self._run
        beams = [each for each in beams if each[1].bit_count() < run.space.max_parents]
        if not beams:
            return []
        scores, children = np.concatenate([*self._read(beams)]), np.array([v for v, _ in beams])
        own = scores[np.arange(len(beams)), self._at.searchsorted(children)]
        beam, added = np.nonzero(self._is_open[children] & (scores > own[:, None] + least))
        merit = np.rint(scores[beam, added] / (GRAIN * run.tolerance))
        best = best_in_groups(children[beam], merit, _BLIND_LEVELS * width)  # some are repeats
        found: dict[int, dict[int, None]] = {}
        for i, j in zip(beam[best].tolist(), self._at[added[best]].tolist(), strict=True):
            child, mask = beams[i]
            found.setdefault(child, {})[mask | 1 << j] = None
        return [(child, mask) for child, masks in found.items() for mask in [*masks][:width]]

    def _read(self, families: Sequence[Family]) -> Iterator[Floats]:
        size, own = max(64, _SCORES_AT_ONCE // self._run.n), self._own
        renumbered = [(own[v], mask_of(own[j] for j in bits(mask))) for v, mask in families]
        for start in range(0, len(families), size):
            self._run.check_time()
            yield self._lenient.extensions(renumbered[start : start + size])
