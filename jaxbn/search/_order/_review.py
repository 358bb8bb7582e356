"""Deciding when a search over orders has done enough, and whether it may say `converged`.

When a round gains nothing, chains start afresh from random orders. What they find is merged into a
*rival* graph, which never takes anything from the search's own. If the rival ties with that, the
two *agree* and the search can end. If it is better, the search goes on from there. Otherwise the
search takes its usual rounds, and more for as long as they gain much, and ends as `unsettled`.

All chains share their blind spots, so regions and dives get a last try before a search ends. If
dives have found families at the limit of what they can see, it ends as `unsettled` in any case.
"""

import math
import random

from jaxbn._deferred import kernels
from jaxbn.core.internal import SLOTS, bits
from jaxbn.search._driver import Run, StopReason
from jaxbn.search._order._dives import dived, is_dense
from jaxbn.search._order._graphs import ScoredGraph
from jaxbn.search._order._rounds import Round, Rounds

USUAL_ROUNDS, _MOST_ROUNDS = 12, 48

TINY_DOMAIN = 8
"""With at most this many variables, a round extends most of the sets that are waiting."""

FEWEST_FOR_REGIONS = 65
"""With fewer variables, regions wait until the search is about to end."""

_RECENT_ROUNDS, _GAIN_WORTH_MORE = 4, 1.0
"""More than the usual rounds are taken while so many gain this many nats for each variable."""

_MOST_VARIABLES_TO_PERSIST = 1024
"""With more, rounds are slow and fresh chains seldom agree, so two idle rounds end a search."""

_MOST_TRIES = 2
"""Fresh chains on a large domain are slow, so they are tried only so often before the end."""

_HOPELESS = 20.0
"""In nats. On a large domain, a rival that lies so far behind does not catch up in one try."""

_FIRST_EFFORT, _EFFORT_IF_DENSE, _EFFORT_IF_HIDING, _MOST_EFFORT = 2**7, 2**8, 2**11, 2**16
"""Of a dive. Only a search with a time limit makes enough of them to reach the last."""

_GAIN_IF_HIDING = 20.0
"""In nats. A dive that gains so much shows that families hide."""


class Review:
    """One search's progress.

    Args:
        rounds: How many rounds it must take, or None to decide that here.

    Attributes:
        starts: Graphs from independent starts, whose orders the next fresh chains take.
    """

    def __init__(self, run: Run, rounds: int | None) -> None:
        self._run, self._is_free = run, rounds is None and run.n > TINY_DOMAIN
        self.rounds = rounds or USUAL_ROUNDS
        if run.n <= TINY_DOMAIN:  # a round adds a parent to its sets, so n of them go through all
            self.rounds = min(self.rounds, run.n)
        self.starts: list[list[int]] = []
        self._rng = random.Random(f"rival {run.seed}")
        self._rival: ScoredGraph | None = None
        self._scores: list[float] = []
        self._idle = 0  # successive rounds under the true score that gained nothing
        self._tries = 0
        self._effort, self._next_dive = _FIRST_EFFORT, 0
        self._may_hide_more = False

    def verdict(self, search: Rounds, i: int, plan: Round) -> StopReason | None:
        """After a round of search `i` of a batch: why it can end now, or None if it cannot."""
        scores, tolerance = self._scores, self._run.tolerance
        scores.append(search.best[i].log_score)
        is_idle = len(scores) > 1 and scores[-1] <= scores[-2] + tolerance and not plan.arc_penalty
        self._idle = self._idle + 1 if is_idle else 0
        n, is_spent = self._run.n, self._is_spent()
        may_try = n < FEWEST_FOR_REGIONS or self._tries < _MOST_TRIES
        if not (is_spent or (is_idle and self._is_free and may_try)):
            return None

        rival = self._challenged(search, i, is_spent)
        lead = scores[-1] - rival.log_score
        if lead > tolerance and not is_spent:
            return None
        better = search.best[i].merged(rival)
        for _ in range(1 + (n > SLOTS) if kernels.REGION_SIZE <= n < FEWEST_FOR_REGIONS else 0):
            better = better.merged(search.with_regions_solved(i, better, self._rng))
        better = self._dived(better)
        if better.log_score <= scores[-1] + tolerance:
            return "converged" if lead <= tolerance and not self._may_hide_more else "unsettled"
        search.go_on_from(i, better)
        scores[-1], self._rival, self._idle, self._tries = better.log_score, None, 0, 0
        return "unsettled" if self._is_spent() else None

    def _challenged(self, search: Rounds, i: int, is_spent: bool) -> ScoredGraph:
        """The rival after one more try, unless that is slow and could not change the verdict."""
        run, rival = self._run, self._rival
        is_last = is_spent and run.time_limit == math.inf and run.n >= FEWEST_FOR_REGIONS
        if rival is None or not is_last or self._scores[-1] - rival.log_score < _HOPELESS:
            found = search.from_fresh_starts(i, self.starts, self._rng)
            self._rival = rival = found if rival is None else rival.merged(found)
            self.starts, self._tries = [], self._tries + 1
        return rival

    def _is_spent(self) -> bool:
        scores, n = self._scores, self._run.n
        if not self._is_free:
            return len(scores) >= self.rounds
        if n > _MOST_VARIABLES_TO_PERSIST and self._idle >= 2:
            return True
        if len(scores) < self.rounds:
            return False
        gain = scores[-1] - scores[-1 - _RECENT_ROUNDS]
        return gain < _GAIN_WORTH_MORE * n or len(scores) >= _MOST_ROUNDS

    def _dived(self, graph: ScoredGraph) -> ScoredGraph:
        """After a dive in vain, the next is twice as wide and waits for twice as many rounds."""
        run, done = self._run, len(self._scores)
        if run.n <= TINY_DOMAIN or done < self._next_dive:
            return graph
        if is_dense(graph):
            self._effort = max(self._effort, _EFFORT_IF_DENSE)
        found = dived(run, graph, self._effort)
        if found.log_score > graph.log_score + _GAIN_IF_HIDING:
            self._effort = max(self._effort, _EFFORT_IF_HIDING)
            self._may_hide_more |= _has_more_cells_than_cases(run, found)
        elif found.parents == graph.parents:
            self._effort, self._next_dive = min(2 * self._effort, _MOST_EFFORT), 2 * done
        return found


def _has_more_cells_than_cases(run: Run, graph: ScoredGraph) -> bool:
    """The parts of such a family show so little that a dive can miss it."""
    table = run.scorer.observed_table
    assert table is not None
    domain = table.domain
    sizes = [1 if name in domain.numeric else len(domain.states(name)) for name in run.space.names]
    families = (bits(mask | 1 << v) for v, mask in enumerate(graph.parents))
    return any(math.prod(sizes[j] for j in each) > table.n_cases for each in families)
