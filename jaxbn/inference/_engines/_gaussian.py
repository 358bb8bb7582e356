"""Inference where the unknown numbers are linear and normal, for many rows of evidence at once.

Variables that are neither observed, asked about nor ancestors of those are left out. Given the
states of the other unobserved discrete variables, the unobserved numeric ones are jointly normal
(Lauritzen and Wermuth 1989). Each numeric family is then one equation of a least-squares problem,
whose QR factorisation gives their mean, their covariance and the density of the evidence. So a
posterior is a mixture of normals with one component for each joint state, and is exact.

`GaussianSampler` samples two things where it must. If the joint states are too many to list, they
are drawn as in likelihood weighting. If a range is given, or another kind of family has an
unobserved numeric parent, points are drawn from each normal component and are weighted by those
factors. Points are drawn inside the ranges, one variable after another, as in the simulator of
Geweke, Hajivassiliou and Keane.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from jaxbn.continuous.internal import LOG_ROOT_TWO_PI
from jaxbn.core import Network
from jaxbn.core.internal import Bools, Floats, Ints
from jaxbn.inference._ancestral import Ancestral
from jaxbn.inference._engines._blocks import Block, BlockEngine, alike, relevant_cells, set_cells
from jaxbn.inference._engines._engine import Expanded, Settings
from jaxbn.inference._engines._sampler import Sampler
from jaxbn.inference._evidence import Observed

_MOST_STATES_LISTED = 2**14
_CELLS_AT_ONCE = 2**23
"""These bound the time for one row, and the memory for a block of rows."""
_MOST_EXACT_POINTS = 64
"""A row is completed exactly if that takes at most so many points, and otherwise by draws."""
_MANY_STATES, _MOST_WORK, _MOST_STATES_DRAWN = 2**12, 2**23, 24
"""Each joint state takes a factorisation, so with many states only a few unknowns are sampled."""
_MOST_FACTORS = 6
"""Points are not resampled, so many factors on many unknowns would leave few that count."""


class ConditionalGaussian(BlockEngine):
    """It takes the rows that it can answer exactly."""

    def supports(self, network: Network, method: str) -> bool:
        return not network.is_tabular and method != "weighting"

    def blocks(
        self, network: Network, observed: Observed, asked: Sequence[str], how: Settings
    ) -> Iterator[tuple[Ints, Block]]:
        return _blocks(network, observed, asked, how, samples=False)

    def stand_ins(
        self, network: Network, observed: Observed, how: Settings
    ) -> Iterator[tuple[Ints, Expanded]]:
        for rows, block in self.blocks(network, observed, network.variables, how):
            if block.weights.shape[1] * max(1, 2 * block.factors.shape[-1]) > _MOST_EXACT_POINTS:
                points, shares = block.drawn(how.copies, how.rng), block.evened(how.copies).weights
                how.approximate = True
            else:
                points, shares = block.matching_points()
            yield rows, Expanded(points, shares, block.log_evidence)


class GaussianSampler(Sampler):
    """It takes the rows whose unknown numbers are linear and normal, if they are few enough."""

    def supports(self, network: Network, method: str) -> bool:
        return not network.is_tabular and method != "exact"

    def blocks(
        self, network: Network, observed: Observed, asked: Sequence[str], how: Settings
    ) -> Iterator[tuple[Ints, Block]]:
        return _blocks(network, observed, asked, how, samples=True)


def _blocks(
    network: Network, observed: Observed, asked: Sequence[str], how: Settings, *, samples: bool
) -> Iterator[tuple[Ints, Block]]:
    domain, data = network.domain, observed.data
    relevant, values = relevant_cells(network.dag, observed, asked), data.transformed()
    unknown, counted = relevant & np.isnan(values), relevant & ~set_cells(data)
    n_factors = np.zeros(len(data), int)  # of other families, which have an unknown number
    is_numeric = np.array([name in domain.numeric for name in domain])
    is_linear = np.array([family.is_linear for family in network.families.values()])
    for i, family in enumerate(network.families.values()):
        if family.numeric_parents and not family.is_linear:
            parents = [*map(domain.index, family.numeric_parents)]
            n_factors += counted[:, i] & unknown[:, parents].any(axis=1)
    n_unknowns = unknown[:, is_numeric].sum(axis=1)
    needs_points = (n_factors > 0) | bool(observed.ranges) | (how.method == "weighting")
    needs_points &= n_unknowns > 0
    suits = ~unknown[:, is_numeric & ~is_linear].any(axis=1) & (samples | ~needs_points)
    suits &= np.minimum(n_factors, n_unknowns) <= _MOST_FACTORS
    kinds = np.column_stack([np.packbits(unknown & ~is_numeric, 1), n_unknowns, needs_points])
    for rows in alike(kinds, suits):
        first = rows[0]
        discrete = [*itertools.compress(domain, unknown[first] & ~is_numeric)]
        plan = _plan(network, discrete, int(n_unknowns[first]), needs_points[first], how)
        if not (plan.is_worth_sampling if samples else plan.lists_states):
            continue
        for start in range(0, len(rows), plan.rows_at_once):
            part = rows[start : start + plan.rows_at_once]
            arrays = values[part], unknown[part], counted[part]
            block = _Solver(network, observed, *arrays, plan).block()
            how.approximate |= block.approximate
            yield part, block


class _Plan(NamedTuple):
    """How to treat rows that lack the same discrete variables and equally many numeric ones."""

    sizes: dict[str, int]  # of the unknown discrete variables
    n_unknowns: int
    lists_states: bool
    components: int
    points: int  # drawn from each component; 0 if the components are kept whole
    rows_at_once: int
    rng: np.random.Generator

    @property
    def is_worth_sampling(self) -> bool:
        """Otherwise likelihood weighting gives more for the same work."""
        work = min(math.prod(self.sizes.values()), _MANY_STATES) * (self.n_unknowns + 1) ** 3
        is_small = work <= _MOST_WORK and len(self.sizes) <= _MOST_STATES_DRAWN
        return self.n_unknowns > 0 and (is_small or not self.sizes)


def _plan(
    network: Network,
    discrete: list[str],
    n_unknowns: int,
    needs_points: bool,
    how: Settings,
) -> _Plan:
    domain = network.domain
    sizes = {name: len(domain.states(name)) for name in discrete}
    n_states = math.prod(sizes.values())
    cells = (len(domain.numeric) + 1) * (n_unknowns + 1) + len(domain)
    most = max(1, 4 * _CELLS_AT_ONCE // cells)
    lists_states = n_states <= min(most, how.draws if needs_points else _MOST_STATES_LISTED)
    if how.method == "weighting" and discrete:
        lists_states = False
    components = n_states if lists_states else min(how.draws, most)
    points = -(-how.draws // components) if needs_points else 0
    rows = max(1, _CELLS_AT_ONCE // (components * (cells + points * len(domain))))
    return _Plan(sizes, n_unknowns, lists_states, components, points, rows, how.rng)


class _Solver:
    """Works out one block. Every array has an axis for the rows and one for the components."""

    def __init__(
        self,
        network: Network,
        observed: Observed,
        values: Floats,
        unknown: Bools,
        counted: Bools,
        plan: _Plan,
    ) -> None:
        self._network, self._families = network, network.families
        self._observed, self._rows, self._plan = observed, np.arange(len(values)), plan
        names, self._shape = network.variables, (len(values), plan.components)
        self._cells = dict(zip(names, np.nan_to_num(values).T[..., None], strict=True))
        self._unknown = dict(zip(names, unknown.T, strict=True))
        self._counted = dict(zip(names, counted.T[..., None], strict=True))
        self._logs = np.zeros(self._shape)
        # The factor is upper triangular, so variables with a range go last, to be drawn first.
        numeric = [name for name in network.domain.numeric if name not in observed.ranges]
        numeric += observed.ranges
        flags = np.array([self._unknown[name] for name in numeric]).reshape(-1, len(values))
        self._slots = dict(zip(numeric, np.where(flags, flags.cumsum(axis=0) - 1, -1), strict=True))

    def block(self) -> Block:
        self._choose_states()
        factors = self._condition()
        if self._plan.points:
            self._draw_points(factors)
            factors = np.zeros((*self._logs.shape, 0, 0))
            self._slots = dict.fromkeys(self._slots, np.full(len(self._rows), -1))
        for name, family in self._families.items():
            if not family.is_linear:
                self._add_family(name)
        for name, size in self._plan.sizes.items():  # set to an unknown state, it is uniform
            self._logs -= ~self._counted[name] * math.log(size)
        for name, likelihood in self._observed.likelihoods.items():
            with np.errstate(divide="ignore"):
                self._logs += np.log(likelihood)[self._cells[name].astype(np.intp)]
        is_sampled = bool(self._plan.points) or not self._plan.lists_states
        fields = {"cells": self._cells, "slots": self._slots, "factors": factors}
        return Block.weighed(self._logs, approximate=is_sampled, **fields)

    def _add_family(self, name: str) -> None:
        if self._counted[name].any():
            logs = self._families[name].log_prob(self._cells[name], self._cells)
            self._logs += np.where(self._counted[name], logs, 0)

    def _choose_states(self) -> None:
        """List or draw the unknown states, and give each unknown number a first value.

        Those values are only where the least-squares problem is centred, so that it is about small
        differences however large the numbers are.
        """
        plan, cells = self._plan, self._cells
        if not plan.lists_states:
            return self._draw_states()
        if plan.sizes:
            grid = np.indices([*plan.sizes.values()], np.float64).reshape(len(plan.sizes), 1, -1)
            cells.update(zip(plan.sizes, grid, strict=True))
        for name in self._network.dag.order:
            if self._families[name].is_linear and self._unknown[name].any():
                cells[name] = np.where(self._unknown[name][:, None], self._mean(name), cells[name])
        return None

    def _draw_states(self) -> None:
        plan, draws = self._plan, Ancestral(*self._shape)
        self._logs -= math.log(plan.components)
        for name in self._network.dag.order:
            family, unknown = self._families[name], self._unknown[name]
            known = np.where(unknown, np.nan, self._cells[name][:, 0])
            draws.visit(name, family, plan.rng, known, np.ones(len(known), bool))
            if name in plan.sizes:  # it is counted again with all the others
                self._logs -= family.log_prob(draws.cells[name], draws.cells)
        self._cells.update(draws.cells)

    def _mean(self, name: str) -> Floats:
        family = self._families[name]
        line, _ = family.linear(self._cells)
        terms = (
            line[..., i] * self._cells[each] for i, each in enumerate(family.numeric_parents, 1)
        )
        return np.asarray(sum(terms, line[..., 0]))

    def _condition(self) -> Floats:
        """Move the unknown numbers to their posterior means, and return their factors."""
        n, cells, equations = self._plan.n_unknowns, self._cells, []
        for name, family in self._families.items():
            if not family.is_linear:
                continue
            members = (name, *family.numeric_parents)
            if not any(self._unknown[each].any() for each in members):
                self._add_family(name)
                continue
            (line, sd), counted = family.linear(cells), self._counted[name]
            equation = np.zeros((*self._shape, n + 1))
            for i, member in enumerate(members):  # a known member's slot is overwritten below
                slope = -line[..., i] if i else 1.0
                equation[np.arange(len(self._rows)), :, self._slots[member]] = slope
            equation[..., n] = self._mean(name) - cells[name]
            equations.append(equation * (counted / sd)[..., None])
            self._logs -= counted * (np.log(sd) + LOG_ROOT_TWO_PI)
        if not n:
            return np.zeros((*self._shape, 0, 0))
        equations.append(np.zeros_like(equations[0]))  # so that there are more than unknowns
        triangle = np.asarray(np.linalg.qr(np.stack(equations, axis=-2), mode="r"))
        factors = np.linalg.inv(triangle[..., :n, :n])
        self._logs += n * LOG_ROOT_TWO_PI - triangle[..., n, n] ** 2 / 2
        self._logs += np.log(np.abs(factors.diagonal(0, -2, -1))).sum(axis=-1)
        self._move((factors @ triangle[..., :n, n:])[..., 0])
        return np.asarray(factors * np.sign(factors.diagonal(0, -2, -1))[..., None, :])

    def _move(self, steps: Floats) -> None:
        """Add [rows, components, unknowns] steps to the unknown numbers."""
        for name, slots in self._slots.items():
            if (slots >= 0).any():
                own = steps[np.arange(len(slots)), :, slots]
                self._cells[name] = self._cells[name] + own * (slots >= 0)[:, None]

    def _draw_points(self, factors: Floats) -> None:
        """Replace each component by points, which lie within the ranges."""
        plan = self._plan
        noise = plan.rng.standard_normal((*self._shape, plan.points, plan.n_unknowns))
        logs = np.repeat(self._logs[..., None] - math.log(plan.points), plan.points, axis=-1)
        for name, bounds in reversed([*self._observed.ranges.items()]):
            slot = self._slots[name][0]
            later = (noise[..., slot + 1 :] @ factors[..., slot, slot + 1 :, None])[..., 0]
            centre, sd = self._cells[name][..., None] + later, factors[..., slot, slot, None]
            low, high = ((bound - centre) / sd for bound in bounds)
            noise[..., slot], log_mass = _truncated_normal(low, high, plan.rng)
            logs += log_mass
        self._logs = logs.reshape(len(logs), -1)
        for name, cells in self._cells.items():
            if cells.shape[1] > 1:
                self._cells[name] = np.repeat(cells, plan.points, axis=1)
        self._move((noise @ factors.mT).reshape(*self._logs.shape, -1))


def _truncated_normal(low: Floats, high: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Standard normal draws between the bounds, and ln of the probability between them."""
    from scipy.special import log_ndtr, ndtri_exp

    sign = np.where(low > -high, -1.0, 1.0)  # the lower tail is the one that is precise
    below, upto = log_ndtr(np.sort([sign * low, sign * high], axis=0))
    share = np.maximum(-np.expm1(below - upto), 1e-300)
    uniform = rng.random(low.shape).clip(1e-16)
    return sign * ndtri_exp(upto + np.log1p(-share * uniform)), upto + np.log(share)
