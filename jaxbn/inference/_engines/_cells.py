"""Quadrature over one number, in cells of its family's score.

A cell has its exact prior mass, and the likelihood at one point inside it. No edge cuts through the
scores of one value, so heaps, bounds and whole numbers have cells of their own. The cells that hold
most of the posterior are split until none holds much.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jaxbn.core.internal import Bools, Cells, Conditional, Floats, Ints, Latent

_TAIL = np.array([11, 16, 24, 40, 100, 1e3, 1e5])
"""Edges beyond the evenly covered part of the prior, in standard deviations."""
_PIECES, _MOST_ROUNDS = 4, 24
_ROUNDING, _UNCOUNTED = 1e-11, 0.9


class Grid(NamedTuple):
    """[rows, cells] each cell's ends, its point, and ln of its prior mass and of its likelihood."""

    low: Floats
    high: Floats
    values: Floats
    masses: Floats
    likelihoods: Floats

    def tidied(self) -> "Grid":
        """In rising order, and with as few cells of no mass as the rows allow."""
        is_empty = self.masses == -np.inf
        order = np.where(is_empty, np.inf, self.low).argsort(axis=1, kind="stable")
        order = order[:, : max(1, (~is_empty).sum(axis=1).max())]
        order = order + is_empty.shape[1] * np.arange(len(order))[:, None]
        return Grid(*(each.take(order) for each in self))


class Prior:
    """A number given [rows, 1] cells of its parents, within some bounds.

    With a generator, a cell's point is drawn from it. Otherwise it is the cell's centre of mass.
    """

    def __init__(
        self,
        family: Conditional,
        parents: Cells,
        n_rows: int,
        bounds: tuple[float, float],
        rng: np.random.Generator | None,
    ) -> None:
        self._family, self._parents, self._bounds, self._rng = family, parents, bounds, rng
        latent = family.latent(parents, 2)
        assert latent is not None
        self._latent = latent
        self._mean, self._sd = (np.broadcast_to(x, (n_rows, 1)) for x in latent.moments())

    def take(self, rows: Ints) -> "Prior":
        parents = {name: cells[rows] for name, cells in self._parents.items()}
        return Prior(self._family, parents, len(rows), self._bounds, self._rng)

    def covered(self, size: int) -> Grid:
        """About so many cells, and those of the family's own corners and of the bounds."""
        latent, zeros = self._latent, np.zeros_like(self._mean)
        steps = np.concatenate([-_TAIL[::-1], np.sinh(np.linspace(-2.8, 2.8, size)), _TAIL])
        even = self._mean + self._sd * steps
        wanted = np.hstack([even, zeros + latent.breaks])
        low, high = latent.span(latent.values(wanted))
        edges = [np.where(wanted - low < high - wanted, low, high), even[:, [0, -1]]]
        for bound in filter(np.isfinite, self._bounds):
            edges += latent.span(latent.values(np.mean(latent.span(zeros + bound), axis=0)))
        ordered = np.sort(np.hstack(edges).clip(even[:, :1], even[:, -1:]))
        return self._cells(ordered[:, :-1], ordered[:, 1:]).tidied()

    def split(self, low: Floats, high: Floats, pieces: int) -> Grid:
        """[rows, cells × pieces] the pieces of these cells."""
        start, end = low.repeat(pieces, axis=1), high.repeat(pieces, axis=1)
        shares = np.tile(np.arange(1, pieces + 1) / pieces, low.shape[1])
        below, above = self._latent.span(self._latent.values(start + (end - start) * shares))
        edges = np.where(below > start + _ROUNDING * self._sd, below, above).clip(start, end)
        edges = np.sort(edges.reshape(*low.shape, pieces))[..., :-1]
        ends = np.dstack([low, edges]), np.dstack([edges, high])
        return self._cells(*(each.reshape(len(low), -1) for each in ends))

    def is_one_value(self, grid: Grid) -> Bools:
        (low, high), slack = self._latent.span(grid.values), _ROUNDING * self._sd
        return np.asarray((low <= grid.low + slack) & (grid.high - slack <= high))

    def _cells(self, low: Floats, high: Floats) -> Grid:
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            first, second = log_masses(self._family, self._latent, low, (low + high) / 2, high)
            masses = np.logaddexp(first, second)
            # The halves' masses give the rate at which the density falls across the cell.
            rate = np.nan_to_num(2 * (first - second)).clip(-1e9, 1e9)
            rate = np.where(np.abs(rate) < 1e-4, 1e-4, rate)
            if self._rng is None:
                share = 1 / rate - 1 / np.expm1(rate)
            else:
                share = -np.log1p(self._rng.random(rate.shape) * np.expm1(-abs(rate))) / abs(rate)
                share = np.where(rate > 0, share, 1 - share)
        values = self._latent.values(low + (high - low) * share.clip(1e-6, 1 - 1e-6))
        counts = (self._bounds[0] <= values) & (values <= self._bounds[1])
        counts &= high - low > _ROUNDING * self._sd
        return Grid(low, high, values, np.where(counts, masses, -np.inf), np.zeros(low.shape))


def log_masses(family: Conditional, latent: Latent, *edges: Floats) -> Floats:
    """ln of the probability of a score between each two of these rising edges."""
    if not family.is_linear:
        return np.asarray(np.log(np.diff([*map(latent.below, edges)], axis=0).clip(0)))
    from scipy.special import log_ndtr

    # A normal's tails are too thin for that. Only the lower one is precise, so mirror.
    mean, sd = latent.moments()
    logs = log_ndtr(np.where(edges[1] > mean, -1, 1) * (np.array(edges) - mean) / sd)
    shares = -np.expm1(-np.abs(np.diff(logs, axis=0)))
    return np.asarray(np.maximum(logs[1:], logs[:-1]) + np.log(shares))


def integrated(
    prior: Prior, likelihood: Callable[[Ints, Floats], Floats], size: int, pieces: int
) -> tuple[Floats, Floats]:
    """[rows, points] values, and ln of their prior masses times their likelihoods.

    Args:
        prior: The number's distribution in each row.
        likelihood: Its logarithm in some rows, at [those rows, points] values.
        size: No cell of several values is left with over 2 / size of the posterior.
        pieces: How many points each cell gives in the end. They share its likelihood.
    """
    grid, finished = prior.covered(size), []
    rows = everyone = np.arange(len(grid.low))
    grid = grid._replace(likelihoods=likelihood(rows, grid.values))
    for rounds_left in reversed(range(_MOST_ROUNDS)):
        # A narrow peak may lie between two points, so a cell is judged by its neighbours too.
        beside = np.where(grid.masses > -np.inf, grid.likelihoods, -np.inf)
        logs, beside = grid.masses + beside, np.pad(beside, [(0, 0), (1, 1)], mode="edge")
        claims = grid.masses + np.maximum(
            np.maximum(beside[:, :-2], beside[:, 2:]), beside[:, 1:-1]
        )
        claims[prior.is_one_value(grid)] = -np.inf
        top = np.nan_to_num(logs.max(axis=1), neginf=0)
        # What lies beside a large heap makes the spread, so the largest cell hardly counts.
        most = (np.exp(logs - top[:, None]).sum(axis=1) - _UNCOUNTED).clip(0) * 2 / size
        goes_on = (np.exp(np.minimum(claims.max(axis=1) - top, 50)) > most) & (rounds_left > 0)
        if len(done := np.flatnonzero(~goes_on)):
            last = Grid(*(each[done] for each in grid))
            if pieces > 1:
                own = np.where(last.masses > -np.inf, last.likelihoods, -np.inf)
                last = prior.take(done).split(last.low, last.high, pieces)
                last = last._replace(likelihoods=own.repeat(pieces, axis=1))
            finished.append((rows[done], last.values, last.masses + last.likelihoods))
        if not len(left := np.flatnonzero(goes_on)):
            break
        rows, prior, grid = rows[left], prior.take(left), Grid(*(each[left] for each in grid))
        at = np.arange(len(left))[:, None], (-claims[left]).argsort(axis=1)[:, : size // _PIECES]
        new = prior.split(grid.low[at], grid.high[at], _PIECES)
        new.masses[(grid.masses[at] == -np.inf).repeat(_PIECES, axis=1)] = -np.inf
        new, grid.masses[at] = new.tidied(), -np.inf
        new = new._replace(likelihoods=likelihood(rows, new.values))
        grid = Grid(*map(np.hstack, zip(grid, new, strict=True))).tidied()
    shape = len(everyone), max(each.shape[1] for _, each, _ in finished)
    values, logs = np.zeros(shape), np.full(shape, -np.inf)
    for rows, own_values, own_logs in finished:
        values[rows, : own_logs.shape[1]], logs[rows, : own_logs.shape[1]] = own_values, own_logs
    # Far points of no weight could overflow in the variable's own units.
    best = everyone[:, None], logs.argmax(axis=1)[:, None]
    is_kept = logs > logs[best] - 60
    return np.where(is_kept, values, values[best]), np.where(is_kept, logs, -np.inf)
