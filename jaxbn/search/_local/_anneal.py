"""Simulated annealing, as in Section 7.2 of Heckerman, Geiger and Chickering (1995).

It proposes random changes of one arc, and accepts each with probability min(1, exp(gain / T)). The
temperature T falls geometrically, so that losses are accepted less and less often.

The changes are tried in compiled blocks on the host's cores, from a table of the gain of adding or
deleting each arc. A variable whose parents have changed waits for the end of the block, and until
then no change to its parents is proposed. Between blocks, Python reads the new gains of all those
variables at once, and keeps the schedule.

The waiting is one difference from the paper. The other is a last climb from the best structure,
because random tries can stop while a change that gains is still left.
"""

import math
from dataclasses import dataclass

import numpy as np

from jaxbn._deferred import chain_kernels as kernels
from jaxbn.core.internal import Count, Floats, Fraction, Ints, Positive, PositiveCount, bits
from jaxbn.search._driver import Run, Steps, StopReason, lockstep, register
from jaxbn.search._local._local import climb
from jaxbn.search._local._memo import ScoreMemo
from jaxbn.search._local._start import StartingSearch, starting_graph
from jaxbn.search._local._walk import Walk, changed_families, random_move


@register("anneal")
@dataclass(frozen=True, kw_only=True)
class Anneal(StartingSearch):
    """Simulated annealing, as in `anneal`.

    Args:
        t0: The first temperature.
        alpha: The most changes tried at one temperature. If none is made, the search stops.
        beta: The most changes made at one temperature.
        gamma: The factor, in (0, 1), by which the temperature falls.
        delta: How many times the temperature may fall.
        chains: How many independent runs are made in lockstep.
    """

    t0: Positive = 100.0
    alpha: PositiveCount = 400
    beta: PositiveCount = 200
    gamma: Fraction = 0.95
    delta: Count = 120
    chains: PositiveCount = 1

    def steps(self, run: Run) -> Steps[StopReason]:
        width, memo = kernels.chain_width(run.n), ScoreMemo(run)
        rngs = [run.rng(i) for i in range(self.chains)]
        starts = yield from lockstep([starting_graph(run, self.start, rng) for rng in rngs])
        gains = np.full((self.chains, width, width), np.nan)
        chains = [_Chain(run, self, *each) for each in zip(starts, gains, rngs, strict=True)]
        yield from _rescore(run, chains, memo)
        for chain in chains:
            chain.begin()
        proposals = kernels.on_host(kernels.Proposals.of(run.space.allowed, width))
        padding = [0] * (width - run.n)
        while running := [chain for chain in chains if chain.stop_reason is None]:
            yield from _rescore(run, running, memo)
            # A chain that has stopped may try nothing. It stays, so that the shapes do not change.
            block = kernels.AnnealingBlock(
                parents=np.stack([kernels.as_words(c.parents + padding, width) for c in chains]),
                gains=gains,
                temperature=np.array([self.t0 * self.gamma**c.lowered for c in chains], float),
                most_tried=np.array([0 if c.stop_reason else self.alpha - c.tried for c in chains]),
                most_made=np.array([self.beta - c.made for c in chains]),
                seed=np.array([rng.integers(2**32) for rng in rngs], np.uint32),
            )
            done = kernels.run_chains(kernels.anneal_block, proposals, block)
            for chain, (pairs, made, tried) in zip(chains, zip(*done, strict=True), strict=True):
                if chain.stop_reason is None:
                    chain.follow(pairs[:made], int(tried))
        walk = Walk(run)
        yield from walk.go_to(run.top.kept[0].parents, record=False)
        yield from climb(walk)
        is_finished = any(chain.stop_reason == "finished" for chain in chains)
        return "finished" if is_finished else "converged"


class _Chain:
    """A graph, the gains of changing it, and its place in the schedule.

    Attributes:
        gains: [child, other] of adding or deleting the parent, or NaN if a constraint bars that.
        waiting: The variables whose gains are out of date.
        lowered: How many times the temperature has fallen.
        tried, made: How many changes have been tried and made at this temperature.
    """

    def __init__(
        self, run: Run, options: Anneal, parents: list[int], gains: Floats, rng: np.random.Generator
    ) -> None:
        self._run, self._options, self._rng = run, options, rng
        self.parents, self.gains = parents, gains
        self._scores = [math.nan] * run.n
        self._toggled = np.empty((run.n, run.n))  # the scores that go with the gains
        self.waiting = list(range(run.n))
        self.lowered = self.tried = self.made = 0
        self.stop_reason: StopReason | None = None

    def begin(self) -> None:
        """Record the start. Every change can be undone, so only there can a chain have none."""
        self._run.visit(math.fsum(self._scores), self.parents)
        if random_move(self._run, self.parents, self._rng) is None:
            self.stop_reason = "converged"

    def rescore(self, memo: ScoreMemo) -> None:
        """Bring the waiting variables' gains up to date."""
        space, rows = self._run.space, self.waiting
        is_open = space.allowed[rows]
        for child, may_change in zip(rows, is_open, strict=True):
            mask, toggled = self.parents[child], self._toggled[child]
            toggled[:] = memo.extensions(child, mask)
            self._scores[child] = toggled.item(child)
            if mask.bit_count() >= space.max_parents:
                may_change[:] = False
            for parent in bits(mask):
                may_change[parent] = not space.required[child] >> parent & 1
                if may_change[parent]:
                    toggled[parent] = memo.score(child, mask ^ 1 << parent)
        with np.errstate(invalid="ignore"):  # a change from -inf to -inf is tried, and refused
            gains = np.fmax(self._toggled[rows] - self._toggled[rows, rows][:, None], -np.inf)
        self.gains[rows, : self._run.n], self.waiting = np.where(is_open, gains, np.nan), []

    def follow(self, changes: Ints, tried: int) -> None:
        """Record the changes that a block made, and lower the temperature if it is time."""
        for child, other in changes.tolist():
            for variable, mask in changed_families(self.parents, (child, other)).items():
                toggled = other if variable == child else child
                self._scores[variable] = self._toggled.item(variable, toggled)
                self.parents[variable] = mask
                self.waiting.append(variable)
            self._run.visit(math.fsum(self._scores), self.parents)
        self.tried, self.made = self.tried + tried, self.made + len(changes)
        if self.tried == self._options.alpha or self.made == self._options.beta:
            if not self.made:
                self.stop_reason = "converged"
            elif self.lowered == self._options.delta:
                self.stop_reason = "finished"
            self.lowered, self.tried, self.made = self.lowered + 1, 0, 0


def _rescore(run: Run, chains: list[_Chain], memo: ScoreMemo) -> Steps[None]:
    """Read, in one request, all that the chains' waiting variables need."""
    memo.evict_if_full()
    for chain in chains:
        for child in chain.waiting:
            memo.request(child, chain.parents[child])
    if memo.pending:
        memo.receive((yield memo.pending))
    else:
        run.check_time()
    for chain in chains:
        chain.rescore(memo)
