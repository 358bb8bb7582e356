"""Likelihood weighting with resampling, which estimates the answer in any network.

The evidence is taken in an order that keeps few unknowns open at once, and a row is resampled
whenever its weights grow uneven (Gordon, Salmond and Smith 1993). That alone would leave the early
variables with few distinct draws. So on the way back each draw is offered another past at every
such point, by a Metropolis step (Bunch and Godsill 2013). Parts that the evidence makes independent
always accept. Variables with no evidence below them are drawn last.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jaxbn.core import Network
from jaxbn.core.internal import Bools, Floats, Ints
from jaxbn.inference._ancestral import Ancestral
from jaxbn.inference._engines._blocks import (
    Block,
    draw_cells,
    picked,
    relevant_cells,
    set_cells,
    systematic,
    with_the_rest_drawn,
)
from jaxbn.inference._engines._cells import log_masses
from jaxbn.inference._engines._engine import Expanded, Settings
from jaxbn.inference._engines._sampler import Sampler
from jaxbn.inference._evidence import Observed

_CELLS_AT_ONCE, _MOST_DRAWS_AT_ONCE = 2**23, 2**16
"""The first bounds the memory, and the second keeps a variable's draws in a CPU's cache."""
_SHARE_EXPLORING, _WIDTH = 0.25, 3.0
"""The share of draws that explore the tails, and their scale in standard deviations."""
_MOST_LINKS = 8
"""Another past is offered only if at most so many families tie it to what follows."""


class Weighting(Sampler):
    def supports(self, network: Network, method: str) -> bool:
        return method != "exact"

    def blocks(
        self, network: Network, observed: Observed, asked: Sequence[str], how: Settings
    ) -> Iterator[tuple[Ints, Block]]:
        for rows in _parts(network, observed, how):
            yield (
                rows,
                weighted_draws(
                    network, observed.take(rows), asked, how.draws, how.rng, explores=how.explores
                ),
            )

    def drawn(
        self, network: Network, observed: Observed, n: int, how: Settings
    ) -> Iterator[tuple[Ints, Expanded]]:
        found = [
            (rows, _Pass(network, observed.take(rows), how.draws, how.rng).block(n))
            for rows in _parts(network, observed, how)
        ]
        yield with_the_rest_drawn(network, observed, found, how.rng)


def _parts(network: Network, observed: Observed, how: Settings) -> Iterator[Ints]:
    cells = _CELLS_AT_ONCE * (4 if network.is_tabular else 1)  # a state takes few bytes
    at_once = max(1, min(cells // len(network.domain), _MOST_DRAWS_AT_ONCE) // how.draws)
    how.approximate = True
    # Rows that lack the same cells go together, so that more variables are known throughout.
    order = np.lexsort(np.packbits(observed.data.is_missing, axis=1).T)
    return (order[start : start + at_once] for start in range(0, len(order), at_once))


def weighted_draws(
    network: Network,
    observed: Observed,
    asked: Sequence[str],
    n: int,
    rng: np.random.Generator,
    *,
    explores: bool = False,
) -> Block:
    """So many weighted draws for each row."""
    drawing = _Pass(network, observed, n, rng, explores=explores)
    block, data = drawing.block(), observed.data
    is_left = relevant_cells(network.dag, observed, asked) & data.is_missing & ~drawing.relevant
    draw_cells(network, block.cells, is_left, set_cells(data), n, rng)
    return block


class _Turn(NamedTuple):
    """A resampling of some rows, after the variable at `place` in the order."""

    place: int
    rows: Ints
    ancestors: Ints
    open_cells: dict[str, NDArray[Any]] | None  # as they were, of unknowns with children to come


class _Pass:
    """Draws of the unknown ancestors of the evidence. Other unknown cells hold 0."""

    def __init__(
        self,
        network: Network,
        observed: Observed,
        n: int,
        rng: np.random.Generator,
        *,
        explores: bool = False,
    ) -> None:
        self._explores = explores
        self._network, self._observed, self._rng, self._n = network, observed, rng, n
        domain, data = network.domain, observed.data
        self.relevant = relevant_cells(network.dag, observed)
        unknown = self.relevant & data.is_missing
        values = np.where(unknown, np.nan, np.nan_to_num(data.transformed()))
        self._values = dict(zip(domain, values.T, strict=True))
        self._unknown = dict(zip(domain, unknown.T, strict=True))
        self._counted = dict(zip(domain, (self.relevant & ~set_cells(data)).T, strict=True))
        self._is_drawn = {name: bool(rows.any()) for name, rows in self._unknown.items()}
        needed = {v for v, rows in zip(domain, self.relevant.T, strict=True) if rows.any()}
        self._order = self._in_order(needed | {*network.dag.ancestors(*needed)})
        self._place = {name: i for i, name in enumerate(self._order)}
        self._last_use = dict(self._place)
        for i, name in enumerate(self._order):
            self._last_use |= dict.fromkeys(network.families[name].parents, i)
        self._draws, self._turns = Ancestral(len(data), n), list[_Turn]()

    def _in_order(self, needed: set[str]) -> list[str]:
        """Parents first. An unknown's children follow it closely, the known ones first."""
        dag, is_drawn, done = self._network.dag, self._is_drawn, dict[str, None]()
        stack = [v for v in reversed(dag.order) if v in needed]
        while stack:
            if (name := stack.pop()) in done:
                continue
            if waiting := [v for v in dag.parents(name) if v not in done]:
                stack += [name, *waiting]
                continue
            done[name] = None
            if is_drawn[name]:
                children = [v for v in dag.children(name) if v in needed]
                stack += sorted(children, key=lambda v: not is_drawn[v])
        return [*done]

    def block(self, kept: int | None = None) -> Block:
        """The draws, or so many of equal weight that are chosen from them."""
        draws, n, open_names = self._draws, self._n, list[str]()
        logs, is_changed = np.zeros(len(self.relevant)), False
        for i, name in enumerate(self._order):
            if is_changed and self._is_drawn[name]:
                open_names = [v for v in open_names if self._last_use[v] >= i]
                logs += self._resample(i - 1, open_names)
                is_changed = False
            is_changed |= self._visit(name)
            open_names += [name] * self._is_drawn[name]
        cells = {v: draws.cells.get(v, x[:, None]) for v, x in self._values.items()}
        logs = np.zeros(draws.shape) + draws.log_weights + logs[:, None] - math.log(n)
        block = Block.weighed(logs, cells=cells, approximate=True)
        if not self._turns:
            return block if kept is None else block.resampled(kept, self._rng)
        chosen = systematic(block.weights, kept or n, self._rng)
        self._trace_back(cells, chosen)
        return replace(block.evened(kept or n), cells=cells)

    def _visit(self, name: str) -> bool:
        """Draw or weigh a variable, and say whether that may have made the weights uneven."""
        draws, observed, family = self._draws, self._observed, self._network.families[name]
        unknown, counted = self._unknown[name], self._counted[name]
        draws.visit(name, family, self._rng, self._values[name], ~counted)
        if (is_free := unknown & ~counted).any():
            size = len(self._network.domain.states(name))
            draws.cells[name][is_free] = self._rng.integers(size, size=(is_free.sum(), self._n))
        if self._explores and self._is_drawn[name]:
            self._explore(name)
        cells, factor = draws.cells[name], None
        if name in observed.likelihoods:
            factor = observed.likelihoods[name][cells.astype(np.intp)]
        elif name in observed.ranges:
            low, high = observed.ranges[name]
            factor = ((low <= cells) & (cells <= high)).astype(float)
        if factor is not None:
            with np.errstate(divide="ignore"):
                draws.log_weights = draws.log_weights + np.log(factor)
        return draws.log_weights.shape[1] > 1 and (factor is not None or (counted & ~unknown).any())

    def _explore(self, name: str) -> None:
        """Replace some draws of a number by draws from a wide logistic, and weigh them all."""
        draws, family, rows = self._draws, self._network.families[name], self._unknown[name]
        latent = family.latent({v: draws.cells[v][rows] for v in family.parents}, 2)
        if latent is None or name not in self._network.domain.numeric:
            return
        (mean, sd), values = latent.moments(), draws.cells[name][rows]
        far = latent.values(mean + sd * self._rng.logistic(0, _WIDTH, values.shape))
        values = np.where(self._rng.random(values.shape) < _SHARE_EXPLORING, far, values)
        # The two densities are compared over the value's own scores, or a little more.
        low, high = latent.span(values)
        margin = np.maximum(sd / 100 - (high - low), 0) / 2
        edges = np.array([low - margin, high + margin])
        wide = np.diff(np.tanh((edges - mean) / sd / _WIDTH / 2) / 2, axis=0)[0].clip(1e-300)
        with np.errstate(divide="ignore"):
            odds = np.log(_SHARE_EXPLORING * wide) - log_masses(family, latent, *edges)[0]
        draws.cells[name][rows], draws.log_weights = (
            values,
            draws.log_weights + np.zeros(draws.shape),
        )
        draws.log_weights[rows] -= np.logaddexp(math.log1p(-_SHARE_EXPLORING), odds)

    def _resample(self, place: int, open_names: list[str]) -> Floats:
        """Resample the rows that need it, and return the logarithms taken out of their weights."""
        draws = self._draws
        now = Block.weighed(draws.log_weights, cells={}, approximate=True)
        is_uneven = np.einsum("ij,ij->i", now.weights, now.weights) * self._n > 2
        if len(rows := np.flatnonzero(is_uneven)):
            ancestors = systematic(now.weights[rows], self._n, self._rng)
            before = {v: draws.cells[v][rows] for v in open_names if self._unknown[v][rows].any()}
            for name, cells in before.items():
                draws.cells[name][rows] = picked(cells, ancestors)
            draws.log_weights[rows] = 0
            kept = before if len(before) <= 4 * _MOST_LINKS else None  # which bounds the memory
            self._turns.append(_Turn(place, rows, ancestors, kept))
        return np.where(is_uneven, now.log_evidence - math.log(self._n), 0)

    def _trace_back(self, cells: dict[str, NDArray[Any]], chosen: Ints) -> None:
        """Replace each variable's cells by those of the chosen draws' ancestors."""
        waiting = sorted(filter(self._is_drawn.get, self._order), key=self._last_use.__getitem__)
        for turn in reversed(self._turns):
            while waiting and self._last_use[waiting[-1]] > turn.place:
                name = waiting.pop()
                cells[name] = picked(cells[name], chosen)
            chosen[turn.rows] = self._another_past(
                turn, cells, picked(turn.ancestors, chosen[turn.rows])
            )
        for name in waiting:
            cells[name] = picked(cells[name], chosen)

    def _another_past(self, turn: _Turn, cells: dict[str, NDArray[Any]], past: Ints) -> Ints:
        if turn.open_cells is None:
            return past
        rows, families, dag = turn.rows, self._network.families, self._network.dag
        links: dict[str, Bools] = {}
        for name in turn.open_cells:
            for child in (v for v in dag.children(name) if self._place.get(v, -1) > turn.place):
                is_tied = self._unknown[name][rows] & self._counted[child][rows]
                links[child] = links.get(child, False) | is_tied
        is_cheap = sum(links.values(), np.zeros(len(rows))) <= _MOST_LINKS
        other = picked(turn.ancestors, self._rng.integers(self._n, size=past.shape))
        offered = {name: picked(each, other) for name, each in turn.open_cells.items()}
        odds = self._rng.standard_exponential(past.shape)
        for child, is_tied in links.items():
            if len(these := np.flatnonzero(is_tied & is_cheap)):
                family = families[child]
                held = {v: cells[v][rows[these]] for v in (child, *family.parents)}
                moved = held | {v: offered[v][these] for v in family.parents if v in offered}
                with np.errstate(invalid="ignore"):
                    odds[these] += family.log_prob(held[child], moved) - family.log_prob(
                        held[child], held
                    )
        is_taken = (odds > 0) & is_cheap[:, None]
        for name, each in offered.items():
            cells[name][rows] = np.where(is_taken, each, cells[name][rows])
        return np.where(is_taken, other, past)
