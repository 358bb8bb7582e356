"""Inference for any families, in rows that lack at most one number and a few states.

The states are listed, and for each the number is integrated over. Nothing is sampled.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from jaxbn.core import Network
from jaxbn.core.internal import Floats, Ints
from jaxbn.inference._engines._blocks import (
    Block,
    BlockEngine,
    alike,
    relevant_cells,
    set_cells,
    with_the_rest_drawn,
)
from jaxbn.inference._engines._cells import Prior, integrated
from jaxbn.inference._engines._engine import Expanded, Marginals, Settings
from jaxbn.inference._evidence import Observed

_POINTS_AT_ONCE, _FEWEST_CELLS = 2**14, 32


@dataclass(frozen=True)
class Quadrature(BlockEngine):
    """The defaults suit a single question. A table's rows take fewer cells.

    Attributes:
        size, pieces: As for `integrated`.
        most_states: The most joint states that are listed.
        draws_points: Whether a cell's point is drawn, so that a draw can take any value.
    """

    size: int = 2048
    pieces: int = 1
    most_states: int = 512
    draws_points: bool = False

    def supports(self, network: Network, method: str) -> bool:
        return not network.is_tabular and method != "weighting"

    def for_quantiles(
        self, network: Network, observed: Observed, name: str, how: Settings
    ) -> Iterator[tuple[Ints, Block]]:
        coarse = Quadrature(_FEWEST_CELLS, pieces=6, most_states=32)
        return coarse.blocks(network, observed, [name], how)

    def marginals(
        self, network: Network, observed: Observed, asked: range, how: Settings
    ) -> Iterator[tuple[Ints, Marginals]]:
        coarse = Quadrature(_FEWEST_CELLS, most_states=32)
        return BlockEngine.marginals(coarse, network, observed, asked, how)

    def drawn(
        self, network: Network, observed: Observed, n: int, how: Settings
    ) -> Iterator[tuple[Ints, Expanded]]:
        coarse = Quadrature(_FEWEST_CELLS // 2, most_states=8, draws_points=True)
        found = [
            (rows, x.resampled(n, how.rng)) for rows, x in coarse.blocks(network, observed, (), how)
        ]
        if found:
            yield with_the_rest_drawn(network, observed, found, how.rng)

    def blocks(
        self, network: Network, observed: Observed, asked: Sequence[str], how: Settings
    ) -> Iterator[tuple[Ints, Block]]:
        domain, values = network.domain, observed.data.transformed()
        relevant = relevant_cells(network.dag, observed, asked)
        unknown = relevant & np.isnan(values)
        sizes = np.array([1 if v in domain.numeric else len(domain.states(v)) for v in domain])
        suits = unknown[:, [v in domain.numeric for v in domain]].sum(axis=1) <= 1
        suits &= unknown @ np.log(sizes) < math.log(self.most_states + 0.5)
        if not suits.any():
            return
        counted = relevant & ~set_cells(observed.data) & suits[:, None]
        # A state that was set, but is not known, is uniform.
        logs, values = -((unknown & ~counted) @ np.log(sizes)), np.nan_to_num(values)
        for i, (name, family) in enumerate(network.families.items()):
            members = {v: domain.index(v) for v in (name, *family.parents)}
            is_settled = counted[:, i] & ~unknown[:, [*members.values()]].any(axis=1)
            if is_settled.any():
                cells = {v: values[is_settled, at] for v, at in members.items()}
                logs[is_settled] += family.log_prob(cells[name], cells)
                counted[is_settled, i] = False
        for rows in alike(np.packbits(np.hstack([unknown, counted]), axis=1), suits):
            lacking = [*itertools.compress(domain, unknown[rows[0]])]
            terms = [*itertools.compress(domain, counted[rows[0]])]
            n_states = int(sizes[unknown[rows[0]]].prod())
            at_once = max(1, _POINTS_AT_ONCE // (n_states * self.size))
            for part in np.array_split(rows, -(-len(rows) // at_once)):
                known = values[part], logs[part]
                if block := self._block(network, observed, *known, lacking, terms, how):
                    yield part, block

    def _block(
        self,
        network: Network,
        observed: Observed,
        values: Floats,
        settled: Floats,
        lacking: list[str],
        terms: list[str],
        how: Settings,
    ) -> Block | None:
        """For rows that lack the same variables, on which the families in `terms` depend."""
        domain, families, n_rows = network.domain, network.families, len(values)
        sizes = {v: len(domain.states(v)) for v in lacking if v not in domain.numeric}
        number, n_states = (
            next((v for v in lacking if v not in sizes), ""),
            math.prod(sizes.values()),
        )
        # Each joint state of each row is a row of its own here.
        cells = dict(zip(domain, values.repeat(n_states, axis=0).T[..., None], strict=True))
        for name, states in zip(sizes, np.indices([*sizes.values()], np.float64), strict=True):
            cells[name] = np.tile(states.ravel(), n_rows)[:, None]
        children = [v for v in terms if number in families[v].parents]
        logs = settled.repeat(n_states)[:, None]
        for name in (v for v in terms if v != number and v not in children):
            logs = logs + families[name].log_prob(cells[name], cells)
        with np.errstate(divide="ignore"):
            for name, likelihood in observed.likelihoods.items():
                logs = logs + np.log(likelihood)[cells[name].astype(np.intp)]

        def of_children(rows: Ints, points: Floats) -> Floats:
            total = np.zeros(points.shape)
            for name in children:
                given = {v: cells[v][rows] for v in families[name].parents} | {number: points}
                with np.errstate(all="ignore"):  # the farthest points may overflow in a family
                    total += families[name].log_prob(cells[name][rows], given)
            return np.where(total < np.inf, total, -np.inf)

        found = dict(zip(domain, values.T[..., None], strict=True))
        if lacking != [*sizes]:
            parents = {v: cells[v] for v in families[number].parents}
            if families[number].latent({v: x[:1] for v, x in parents.items()}) is None:
                return None
            bounds = observed.ranges.get(number, (-math.inf, math.inf))
            rng = how.rng if self.draws_points else None
            prior = Prior(families[number], parents, len(logs), bounds, rng)
            size = min(self.size, max(_FEWEST_CELLS, 2 * _POINTS_AT_ONCE // n_states))
            points, masses = integrated(prior, of_children, size, self.pieces)
            found[number], logs = points.reshape(n_rows, -1), logs + masses
        found |= {v: cells[v].repeat(logs.shape[1], axis=1).reshape(n_rows, -1) for v in sizes}
        return Block.weighed(logs.reshape(n_rows, -1), cells=found, approximate=False)
