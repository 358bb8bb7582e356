"""Markov chains over structures, which sweep in lockstep.

Before a sweep, each variable of each chain draws a *base*, which is its parents less at most one.
Python reads the scores of all the bases' extensions in one request. The whole sweep then runs on
the host's cores, as `kernels/_chains/_sampling.py` describes.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxbn._deferred import chain_kernels as kernels
from jaxbn.core.internal import Bools, Ints
from jaxbn.search._driver import Run, Steps
from jaxbn.search._local import ScoreMemo
from jaxbn.search._mcmc._pools import PoolKeeper

_BLOCK_MOVES_IN_BURN_IN = 0.25
_BLOCK_MOVES_IN_SAMPLING = 0.5
"""For each variable and sweep. The first redraws each variable about once. On ALARM, the second
gave more effective samples in a second than half or twice as many moves did.
"""


class Draw(NamedTuple):
    """A chain's structure at one time."""

    parents: tuple[int, ...]
    log_score: float


class Chains:
    """The chains' current structures, and the pools of parent sets that they share.

    Attributes:
        draws: Each chain's structure.
    """

    def __init__(self, run: Run) -> None:
        self._run, self._rng = run, run.rng()
        self._width = kernels.chain_width(run.n)
        self._memo, self._keeper = ScoreMemo(run), PoolKeeper(run, kernels.POOL_SIZE)
        self._removable = ~kernels.as_flags(self._padded(run.space.required))
        self._changes = np.zeros(self._width)  # how often each variable's parents have changed
        self._place_pools()
        self.draws: list[Draw] = []

    def begin(self, structures: Sequence[Sequence[int]]) -> Steps[None]:
        """Start a chain from each structure."""
        block = yield [family for parents in structures for family in enumerate(parents)]
        scores = block.reshape(len(structures), self._run.n, -1).diagonal(axis1=1, axis2=2)
        self.draws = list(map(Draw, map(tuple, structures), map(math.fsum, scores)))
        self._parents = np.stack([self._padded(parents) for parents in structures])

    def adapt(self) -> Steps[None]:
        """Pool the parent sets that are near the chains. For the burn-in only."""
        yield from self._keeper.adapt([draw.parents for draw in self.draws])
        self._place_pools()
        self._changes /= 2

    def sweep(self, *, is_burn_in: bool = False) -> Steps[None]:
        """Move every chain, and offer to the top the best structure that each has passed."""
        run = self._run
        block_moves = _BLOCK_MOVES_IN_BURN_IN if is_burn_in else _BLOCK_MOVES_IN_SAMPLING
        graphs = kernels.as_flags(self._parents)  # [chain, child, parent]
        children = _packed(graphs.transpose(0, 2, 1))
        extra, n_removable = self._drop_one_parent_each(graphs)
        bases = _packed(graphs)
        start = kernels.SweepStart(
            bases=bases,
            children=children,
            extra=extra,
            scores=(yield from self._extensions(bases)),
            odds=np.log((n_removable + 2) / (n_removable + 1)),
            n_variables=np.full(len(bases), run.n, np.int32),
            n_block_moves=np.full(len(bases), math.ceil(run.n * block_moves), np.int32),
            tolerance=np.full(len(bases), run.tolerance, float),
            seed=self._rng.integers(2**32, size=len(bases), dtype=np.uint32),
        )
        last, best = kernels.run_chains(kernels.sweep, self._pools, start)
        self._changes += (last.parents != self._parents).any(axis=2).sum(axis=0)
        self._parents, self.draws = last.parents, self._as_draws(last)
        for parents, log_score in self._as_draws(best):
            run.top.offer(log_score, parents)

    def _drop_one_parent_each(self, graphs: Bools) -> tuple[Ints, Ints]:
        """Turn the graphs' parent sets into bases.

        Returns:
            [chain, child] the parent that was dropped, or the child if none was, and how many of
            the base's parents are not required.
        """
        width, shape = self._width, graphs.shape[:2]
        arcs = np.flatnonzero(graphs & self._removable)
        counts = np.bincount(arcs // width, minlength=math.prod(shape))
        drawn = (self._rng.random(len(counts)) * (counts + 1)).astype(int)
        has_dropped = drawn < counts
        dropped = arcs[(counts.cumsum() - counts + drawn)[has_dropped]]
        graphs.flat[dropped] = False
        extra = np.arange(len(counts), dtype=np.int32) % width
        extra[has_dropped] = dropped % width
        return extra.reshape(shape), (counts - has_dropped).reshape(shape)

    def _extensions(self, bases: Any) -> Steps[Any]:
        """[chain, child, parent] the bases' padded extensions, or -inf where they are barred."""
        n, space, memo = self._run.n, self._run.space, self._memo
        families = [f for each in bases for f in enumerate(kernels.as_masks(each[:n]))]
        memo.evict_if_full()
        for family in families:
            memo.request_row(*family)
        memo.receive((yield memo.pending))
        rows = np.array([memo.extensions(*family) for family in families]).reshape(-1, n, n)
        has_room = np.bitwise_count(bases[:, :n]).sum(axis=2, keepdims=True) < space.max_parents
        scores = np.zeros((len(bases), self._width, self._width))
        scores[:, :n] = -np.inf
        is_open = space.allowed & has_room | np.eye(n, dtype=bool)
        np.copyto(scores[:, :n, :n], rows, where=is_open)
        return scores

    def _place_pools(self) -> None:
        width = self._width
        shape = width * kernels.BLOCKS_PER_VARIABLE, kernels.BLOCK_SIZE
        blocks = self._keeper.blocks(*shape, self._changes[: self._run.n], self._rng)
        pools = kernels.Pools.of(self._keeper.pools, blocks, width)
        self._pools = kernels.on_host(pools)

    def _padded(self, masks: Sequence[int]) -> Any:
        return kernels.as_words([*masks, *[0] * (self._width - len(masks))], self._width)

    def _as_draws(self, structures: Any) -> list[Draw]:
        parents = (tuple(kernels.as_masks(p[: self._run.n])) for p in structures.parents)
        return list(map(Draw, parents, map(math.fsum, structures.scores.tolist())))


def _packed(flags: Bools) -> Any:
    """Rows of flags as rows of 64-bit words."""
    return np.packbits(np.ascontiguousarray(flags), axis=-1, bitorder="little").view(np.uint64)
