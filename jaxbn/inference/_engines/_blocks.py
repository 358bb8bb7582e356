"""Posteriors as weighted components, and the answers that any engine which gives those has."""

import abc
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxbn.continuous.internal import mixture_moments
from jaxbn.core import Dag, Dataset, Domain, Network
from jaxbn.core.internal import Bools, Floats, Ints
from jaxbn.inference._engines._engine import (
    Components,
    Expanded,
    Found,
    InferenceEngine,
    Marginals,
    Names,
    Settings,
)
from jaxbn.inference._evidence import Evidence, Observed


@dataclass(frozen=True, kw_only=True)
class Block:
    """The posteriors of some rows, each a mixture of normal components or of single points.

    Attributes:
        weights: [rows, components], which sum to 1, or to 0 in an impossible row.
        log_evidence: [rows].
        cells: For each variable, [rows, components or 1] its state or its mean.
        slots: For a numeric variable, [rows] its place in `factors`, or -1.
        factors: [rows, components, unknowns, unknowns] L, such that L Lᵀ is the covariance.
        approximate: Whether anything was sampled.
    """

    weights: Floats
    log_evidence: Floats
    cells: dict[str, NDArray[Any]]
    slots: dict[str, Ints]
    factors: Floats
    approximate: bool

    @staticmethod
    def weighed(logs: Floats, **fields: Any) -> "Block":
        """From [rows, components] ln p(component, evidence)."""
        highest = np.nan_to_num(logs.max(axis=1, keepdims=True), neginf=0)
        weights = np.exp(logs - highest)
        totals = weights.sum(axis=1, keepdims=True)
        with np.errstate(divide="ignore"):
            log_evidence = (np.log(totals) + highest)[:, 0]
        points: dict[str, Any] = {"slots": {}, "factors": np.zeros((*logs.shape, 0, 0))}
        weights /= np.maximum(totals, 1)
        return Block(weights=weights, log_evidence=log_evidence, **points | fields)

    def of(self, name: str) -> Floats:
        """[rows, components] a variable's state or mean."""
        return np.broadcast_to(self.cells[name], self.weights.shape)

    def loadings(self, name: str) -> Floats:
        """[rows, components, unknowns] a variable's row of `factors`, or zeros."""
        if name not in self.slots or not self.factors.shape[-1]:
            return np.zeros(self.factors.shape[:-1])
        slots = self.slots[name]
        return np.asarray(
            self.factors[np.arange(len(slots)), :, slots] * (slots >= 0)[:, None, None]
        )

    def sd(self, name: str) -> Floats:
        """[rows, components] a numeric variable's standard deviation."""
        return np.asarray(np.linalg.norm(self.loadings(name), axis=-1))

    def probabilities(self, name: str, n_states: int) -> Floats:
        """[rows, states] a discrete variable's posterior."""
        keys = self.of(name).astype(np.intp) + n_states * np.arange(len(self.weights))[:, None]
        totals = np.bincount(keys.ravel(), self.weights.ravel(), n_states * len(self.weights))
        return np.asarray(totals, np.float64).reshape(-1, n_states)

    def points(self, components: Ints, noise: Floats) -> Floats:
        """[rows, points, variables] cases, from [rows, points] components and standard noise."""
        rows = np.arange(len(self.weights))[:, None]
        moved = (self.factors[rows, components] @ noise[..., None])[..., 0]
        moved = np.append(moved, np.zeros((*components.shape, 1)), axis=-1)  # slot -1 picks these
        columns = [
            self.of(name)[rows, components]
            + (moved[rows[:, 0], :, self.slots[name]] if name in self.slots else 0)
            for name in self.cells
        ]
        return np.stack(columns, axis=-1)

    def drawn(self, n: int, rng: np.random.Generator) -> Floats:
        """[rows, n, variables] cases from each row's posterior."""
        components = systematic(self.weights, n, rng)
        return self.points(
            components, rng.standard_normal((*components.shape, self.factors.shape[-1]))
        )

    def evened(self, n: int) -> "Block":
        """With the weights of n points that are equally likely, and as yet no cells."""
        logs = np.repeat(self.log_evidence[:, None] - math.log(n), n, axis=1)
        return Block.weighed(logs, cells={}, approximate=self.approximate)

    def resampled(self, n: int, rng: np.random.Generator) -> "Block":
        """For a block of points: n of them in each row, of equal weight."""
        chosen = systematic(self.weights, n, rng)
        return replace(self.evened(n), cells={v: picked(x, chosen) for v, x in self.cells.items()})

    def pooled(self) -> "Block":
        """For repeats of one row: all their components in one, whose evidence is their sum."""
        with np.errstate(divide="ignore"):
            logs = (np.log(self.weights) + self.log_evidence[:, None]).reshape(1, -1)
        cells = {name: self.of(name).reshape(1, -1) for name in self.cells}
        factors = self.factors.reshape(*logs.shape, *self.factors.shape[2:])
        slots = {name: each[:1] for name, each in self.slots.items()}
        return Block.weighed(logs, cells=cells, slots=slots, factors=factors, approximate=True)

    def summaries(self, domain: Domain, names: Sequence[str]) -> Floats:
        """[rows, ...] these variables' `Marginals.summaries`."""
        return np.hstack([self.weights[:, :0], *(self._summary(domain, v) for v in names)])

    def _summary(self, domain: Domain, name: str) -> Floats:
        if name not in domain.numeric:
            return self.probabilities(name, len(domain.states(name)))
        sds = self.sd(name) if self.factors.shape[-1] else np.zeros((1, 1))
        parts = self.weights, self.of(name), sds
        return np.column_stack(mixture_moments(domain.numeric[name], *parts))

    def joint(self, domain: Domain, names: Names) -> Floats | Components:
        """The first row's posterior of some variables, as `Found` holds it."""
        kept = slice(None) if self.weights[0].all() else np.flatnonzero(self.weights[0])
        weights, cells = self.weights[0, kept], [self.of(name)[0, kept] for name in names]
        if domain.numeric.keys().isdisjoint(names):
            shape = [len(domain.states(name)) for name in names]
            keys = cells[0].astype(np.intp)
            for size, states in zip(shape[1:], cells[1:], strict=True):
                keys = keys * size + states.astype(np.intp)
            return np.bincount(keys, weights, math.prod(shape)).astype(float).reshape(shape)
        loadings = np.stack([self.loadings(name)[0, kept] for name in names], axis=1)
        return Components(weights, np.stack(cells, axis=1, dtype=np.float64), loadings)

    def matching_points(self) -> tuple[Floats, Floats]:
        """[rows, points, variables] and [rows, points] points with the components' moments.

        A normal in u unknowns becomes 2u points that have exactly its mean and covariance (Julier
        and Uhlmann 1997). Linear families depend on nothing else, so their M-step is then exact.
        """
        (n_rows, n_components), n = self.weights.shape, self.factors.shape[-1]
        noise = np.vstack([np.eye(n), -np.eye(n)]) * np.sqrt(n) if n else np.zeros((1, 0))
        components = np.tile(np.arange(n_components).repeat(len(noise)), (n_rows, 1))
        points = self.points(components, np.tile(noise, (n_components, 1)))
        return points, self.weights.repeat(len(noise), axis=1) / len(noise)


def systematic(weights: Floats, n: int, rng: np.random.Generator) -> Ints:
    """[rows, n] positions, by systematic resampling. They are 0 in a row without weight."""
    ends = weights.cumsum(axis=1)
    ends = np.divide(ends, ends[:, -1:], out=np.ones_like(ends), where=ends[:, -1:] > 0)
    passed = np.ceil(ends * n - rng.random((len(ends), 1)).clip(1e-9, 1 - 1e-9)).astype(np.intp)
    counts = np.diff(passed, axis=1, prepend=0)
    return np.tile(np.arange(ends.shape[1]), len(ends)).repeat(counts.ravel()).reshape(-1, n)


def picked(cells: NDArray[Any], chosen: Ints) -> NDArray[Any]:
    """The [rows, n] chosen ones of [rows, draws] cells. A single column stands for all draws."""
    if cells.shape[1] == 1:
        return cells
    return np.asarray(cells.take(chosen + cells.shape[1] * np.arange(len(cells))[:, None]))


def alike(kinds: NDArray[Any], wanted: Bools) -> list[Ints]:
    """The positions of the wanted rows, in groups that have the same row of `kinds`."""
    rows = np.flatnonzero(wanted)
    rows = rows[np.lexsort(kinds[rows].T)]
    starts = np.flatnonzero((kinds[rows[1:]] != kinds[rows[:-1]]).any(axis=1)) + 1
    return np.split(rows, starts) if len(rows) else []


def relevant_cells(dag: Dag, observed: Observed, asked: Sequence[str] = ()) -> Bools:
    """[rows, variables] those that are known or asked about, and their ancestors."""
    domain, follows_parents = observed.data.domain, ~set_cells(observed.data)
    relevant = np.asfortranarray(~observed.data.is_missing)
    relevant[:, [*map(domain.index, (*asked, *observed.ranges, *observed.likelihoods))]] = True
    for name in reversed(dag.order):
        at = domain.index(name)
        needs_parents = relevant[:, at] & follows_parents[:, at]
        for parent in dag.parents(name):
            relevant[:, domain.index(parent)] |= needs_parents
    return relevant


def set_cells(data: Dataset) -> Bools:
    """[rows, variables] which ignore their parents. One set to no known state is uniform."""
    if data.intervened is None:
        return np.zeros((len(data), len(data.domain)), bool)
    return data.intervened & ~(data.is_missing & [v in data.domain.numeric for v in data.domain])


def draw_cells(
    network: Network,
    cells: dict[str, NDArray[Any]],
    wanted: Bools,
    is_set: Bools,
    n: int,
    rng: np.random.Generator,
) -> None:
    """Draw the [rows, variables] wanted ones of [rows, n or 1] cells, given their parents."""
    domain = network.domain
    for name in network.dag.order:
        family, at = network.families[name], domain.index(name)
        if not (count := int(np.count_nonzero(wanted[:, at]))):
            continue
        rows = slice(None) if count == len(wanted) else wanted[:, at]
        drawn = family.sample(rng, {v: cells[v][rows] for v in family.parents}, (count, n))
        if (is_free := is_set[rows, at]).any():
            drawn[is_free] = rng.integers(len(domain.states(name)), size=(is_free.sum(), n))
        if count < len(wanted):
            kind = drawn.dtype if drawn.itemsize < 8 else float
            whole = np.broadcast_to(cells[name], (len(wanted), n)).astype(kind, order="C")
            whole[rows], drawn = drawn, whole
        cells[name] = drawn


def with_the_rest_drawn(
    network: Network, observed: Observed, found: list[tuple[Ints, Block]], rng: np.random.Generator
) -> tuple[Ints, Expanded]:
    """Whole cases, from equally many points for each row's evidence and its ancestors."""
    rows, blocks = np.concatenate([rows for rows, _ in found]), [block for _, block in found]
    observed, shares = observed.take(rows), np.concatenate([x.weights for x in blocks])
    cells = {v: np.concatenate([x.of(v) for x in blocks]) for v in network.domain}
    is_left = ~relevant_cells(network.dag, observed)
    draw_cells(network, cells, is_left, set_cells(observed.data), shares.shape[1], rng)
    logs = np.concatenate([x.log_evidence for x in blocks])
    return rows, Expanded(np.stack([*cells.values()], axis=-1, dtype=np.float64), shares, logs)


class BlockEngine(InferenceEngine):
    """An engine that gives its posteriors as blocks, from which all its answers follow."""

    @abc.abstractmethod
    def blocks(
        self, network: Network, observed: Observed, asked: Sequence[str], how: Settings
    ) -> Iterator[tuple[Ints, Block]]:
        """Some rows' positions and posteriors, on the transforms' scales.

        Variables that are not asked about may hold anything, or be absent.
        """

    def for_quantiles(
        self, network: Network, observed: Observed, name: str, how: Settings
    ) -> Iterator[tuple[Ints, Block]]:
        """A number's posterior in many rows, finely enough for its quantiles."""
        return self.blocks(network, observed, [name], how)

    def drawn(
        self, network: Network, observed: Observed, n: int, how: Settings
    ) -> Iterator[tuple[Ints, Expanded]]:
        """So many cases from each row's posterior. All is on the transforms' scales."""
        for rows, block in self.blocks(network, observed, network.variables, how):
            yield (
                rows,
                Expanded(block.drawn(n, how.rng), block.evened(n).weights, block.log_evidence),
            )

    def found(self, block: Block, evidence: Evidence, sets: Sequence[Names]) -> Found:
        joints = [block.joint(evidence.domain, names) for names in sets]
        return Found(joints, block.log_evidence[0] + evidence.observed.data.log_jacobian()[0])

    def joints(
        self, network: Network, evidence: Evidence, sets: Sequence[Names], how: Settings
    ) -> Iterator[Found]:
        asked = [name for names in sets for name in names]
        for _, block in self.blocks(network, evidence.observed, asked, how):
            yield self.found(block, evidence, sets)

    def marginals(
        self, network: Network, observed: Observed, asked: range, how: Settings
    ) -> Iterator[tuple[Ints, Marginals]]:
        names, jacobian = network.variables[asked.start : asked.stop], observed.data.log_jacobian()
        for rows, block in self.blocks(network, observed, names, how):
            summaries = block.summaries(network.domain, names)
            yield rows, Marginals(summaries, block.log_evidence + jacobian[rows])

    def completions(
        self, network: Network, observed: Observed, how: Settings, *, draw: bool
    ) -> Iterator[tuple[Ints, NDArray[Any]]]:
        each = (
            self.drawn(network, observed, 1, how) if draw else self._modes(network, observed, how)
        )
        for rows, (points, _, logs) in each:
            values = network.domain.transformed(points[:, 0], inverse=True)
            yield rows, np.where(logs[:, None] > -np.inf, values, np.nan)

    def _modes(
        self, network: Network, observed: Observed, how: Settings
    ) -> Iterator[tuple[Ints, Expanded]]:
        for rows, block in self.blocks(network, observed, network.variables, how):
            merits, data = np.where(block.weights > 0, 0.0, -np.inf), observed.data.take(rows)
            for name, family in network.families.items():
                logs = family.log_prob(block.cells[name], block.cells)
                merits += np.where(data.was_set(name)[:, None], 0, logs)
            points = block.points(merits.argmax(axis=1)[:, None], np.zeros((1, 0)))
            yield rows, Expanded(points, block.evened(1).weights, block.log_evidence)

    def stand_ins(
        self, network: Network, observed: Observed, how: Settings
    ) -> Iterator[tuple[Ints, Expanded]]:
        """What `expanded` gives, but on the transforms' scales."""
        for found in self.drawn(network, observed, how.copies, how):
            how.approximate = True
            yield found

    def expanded(
        self, network: Network, observed: Observed, how: Settings
    ) -> Iterator[tuple[Ints, Expanded]]:
        jacobian = observed.data.log_jacobian()
        for rows, (points, shares, logs) in self.stand_ins(network, observed, how):
            values = network.domain.transformed(points, inverse=True)
            yield rows, Expanded(values, shares, logs + jacobian[rows])
