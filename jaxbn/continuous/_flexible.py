"""Families whose location, spread and shape follow their parents along curves.

The parents feed a linear term and one layer of hidden units. For a category the outputs are the
states' log odds. For an ordered column they give a mixture of logistic distributions over its
normal score. Each value stands for an interval of those scores, and has that interval's mass, so
ties, zeros, counts and bounds need no case of their own.
"""

import abc
import dataclasses
import math
from collections import defaultdict
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from jaxbn.continuous._logistic import drawn_states, log_softmax, of_states
from jaxbn.continuous._scale import MOST_DECIMALS, Scale
from jaxbn.core import Domain, InputError
from jaxbn.core.internal import (
    LARGEST_VALUE,
    Cells,
    Conditional,
    Floats,
    along_line,
    check_shapes,
    namespace_of,
)

COMPONENTS = 4
INPUTS = 3
"""A numeric parent gives its normal score, its own value and whether it is at its largest heap."""

_OUT_OF_BOUNDS = math.log(1e-6)
"""A value beyond a bound counts as the bound, but so much less likely. A bound is only a guess."""
_FEW_STATES = 12
"""So many indicators join one matrix product, which is quicker than looking their weights up."""

_EMPTY = np.zeros(0)


def numeric_inputs(values: Any, knots: Floats, scores: Floats, heap: Floats) -> list[Any]:
    """A numeric parent's `INPUTS`. They stay constant beyond its knots. `heap` is an interval."""
    xp = namespace_of(values)
    share = (xp.clip(values, knots[0], knots[-1]) - knots[0]) / (knots[-1] - knots[0])
    return [xp.interp(values, knots, scores), share, (heap[0] < values) & (values < heap[1])]


def hidden_units(sums: Any) -> Any:
    return namespace_of(sums).tanh(sums)


class Logistics(NamedTuple):
    """Mixtures of logistic distributions. Each array has the components on its first axis."""

    shares: Any
    centres: Any
    scales: Any

    @staticmethod
    def of(outputs: Any) -> "Logistics":
        xp, k = namespace_of(outputs), COMPONENTS
        odds = xp.exp(xp.clip(outputs[k : 2 * k], -20, 20))
        return Logistics(
            odds / odds.sum(axis=0), outputs[:k], xp.exp(xp.clip(outputs[2 * k :], -15, 8))
        )

    def _standard(self, scores: Any) -> Any:
        xp = namespace_of(self.centres)
        limit = 0.4 * math.log(np.finfo(self.centres.dtype).max)
        return xp.clip((scores - self.centres) / self.scales, -limit, limit)

    def below(self, scores: Any) -> Any:
        """The mass below these scores."""
        return (self.shares / (1 + namespace_of(self.centres).exp(-self._standard(scores)))).sum(
            axis=0
        )

    def log_mass(self, low: Any, high: Any, width: Any) -> Any:
        """ln of an interval's mass. Its `width` is given too, as the difference may be rounding."""
        xp = namespace_of(self.centres)
        ends = (1 + xp.exp(self._standard(low))) * (1 + xp.exp(-self._standard(high)))
        return xp.log((self.shares * -xp.expm1(-width / self.scales) / ends).sum(axis=0))

    def moments(self) -> tuple[Any, Any]:
        """The mean and the standard deviation."""
        mean = (self.shares * self.centres).sum(axis=0)
        squares = (self.centres - mean) ** 2 + (self.scales * math.pi) ** 2 / 3
        return mean, (self.shares * squares).sum(axis=0) ** 0.5

    def drawn(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Any:
        xp, uniform = namespace_of(self.centres), rng.random(shape)
        centre, scale = self.centres[0], self.scales[0]
        for k, passed in enumerate(self.shares.cumsum(axis=0)[:-1], 1):
            is_later = uniform >= passed
            centre, scale = (
                xp.where(is_later, self.centres[k], centre),
                xp.where(is_later, self.scales[k], scale),
            )
        uniform = xp.clip(rng.random(shape), 1e-7, 1 - 1e-7)
        return centre + scale * xp.log(uniform / (1 - uniform))


FAR = 1e4
"""The normal score that stands for infinity."""


def intervals(scale: Scale, values: Any) -> tuple[Any, Any, Any]:
    """The ends and the width of the scores that these values stand for."""
    xp, (least, most), half = namespace_of(values), scale.bounds, scale.step / 2
    values = xp.clip(values, least, most)
    (low, slope), (high, _) = (
        along_line(values + x, scale.knots, scale.scores) for x in (-half, half)
    )
    low, high = (
        xp.where(values < least + half, -FAR, low),
        xp.where(values > most - half, FAR, high),
    )
    return low, high, xp.where(high - low > 1e-3, high - low, slope * scale.step)


@dataclass(frozen=True, kw_only=True, eq=False)
class Neural(Conditional, abc.ABC):
    """What the flexible families share: outputs that are a small neural network of the parents.

    Args:
        weights: [terms, hidden units + outputs] an intercept, three terms for each numeric parent,
            and then one for each state of each discrete parent.
        readout: [hidden units, outputs].
        parent_knots, parent_scores: [numeric parents, knots] each one's values and normal scores.
        parent_heaps: [numeric parents, 2] the interval of each one's largest heap.
        parent_sizes: Each discrete parent's number of states.
        error_factor: For a fitted family, [terms + hidden units, ...] a matrix L such that L Lᵀ is
            about the posterior covariance of the weights that lead to an output.
    """

    weights: Floats
    readout: Floats
    parent_knots: Floats = dataclasses.field(default_factory=_EMPTY.copy)
    parent_scores: Floats = dataclasses.field(default_factory=_EMPTY.copy)
    parent_heaps: Floats = dataclasses.field(default_factory=_EMPTY.copy)
    parent_sizes: Floats = dataclasses.field(default_factory=_EMPTY.copy)
    error_factor: Floats | None = None

    def _outputs(self, cells: Cells, ndim: int = 0) -> Any:
        """[outputs, ...] with at least `ndim` more axes."""
        xp, weights = namespace_of(self.weights), self.weights.T
        ndim = max([ndim, *(np.ndim(cells[name]) for name in self.parents)])
        # Parents of one shape are summed together, so that known ones are not repeated for draws.
        by_shape: dict[tuple[int, ...], dict[int, Any]] = defaultdict(dict)
        for i, name in enumerate(self.numeric_parents):
            line = self.parent_knots[i], self.parent_scores[i], self.parent_heaps[i]
            inputs = numeric_inputs(xp.asarray(cells[name]), *line)
            by_shape[np.shape(cells[name])] |= dict(enumerate(inputs, 1 + INPUTS * i))
        start, terms = 1 + INPUTS * len(self.numeric_parents), []
        for size, states in zip(
            map(int, self.parent_sizes), self.parent_states(cells), strict=True
        ):
            if size > _FEW_STATES:
                terms.append(xp.take(weights, start + states, axis=1))
            else:
                by_shape[np.shape(states)] |= {start + k: states == k for k in range(size)}
            start += size
        for x in by_shape.values():
            inputs = xp.asarray([*x.values()], weights.dtype)
            terms.append(xp.tensordot(weights[:, np.array([*x])], inputs, 1))
        sums = weights[:, 0].reshape(-1, *[1] * ndim)
        for term in sorted(terms, key=np.size):
            whole = term.reshape(len(term), *[1] * (ndim + 1 - term.ndim), *term.shape[1:])
            if whole.shape == np.broadcast_shapes(whole.shape, sums.shape):
                whole += sums  # a new array would take longer than the sum
                sums = whole
            else:
                sums = sums + whole
        n = len(self.readout)
        return sums[n:] + xp.tensordot(self.readout.T, hidden_units(sums[:n]), 1)

    @abc.abstractmethod
    def _moved_outputs(self, rng: np.random.Generator, n_sources: int) -> Floats:
        """[sources of doubt, outputs] standard noise, as it moves each output."""

    @property
    def n_parameters(self) -> int:
        """Those of the linear term and of the spread. The hidden units are held by their prior."""
        return self._n_terms + 2

    @property
    def _n_terms(self) -> int:
        return len(self.weights) - len(self.discrete_parents)

    def draw_parameters(self, rng: np.random.Generator) -> Self:
        if self.error_factor is None:
            return self
        moved = self.error_factor @ self._moved_outputs(rng, self.error_factor.shape[1])
        terms, units = np.split(moved, [len(self.weights)])
        weights = self.weights + np.pad(terms, [(0, 0), (len(units), 0)])
        return dataclasses.replace(self, weights=weights, readout=self.readout + units)

    def widened(self, share: float) -> Self:
        errors = None if self.error_factor is None else self.error_factor / math.sqrt(share)
        return dataclasses.replace(self, error_factor=errors)

    def _check(self, domain: Domain, child: str, n_outputs: int) -> Self:
        sizes = [len(domain.states(name)) for name in self.discrete_parents]
        k, units = len(self.numeric_parents), self.readout.size // n_outputs
        terms = 1 + INPUTS * k + sum(sizes)
        check_shapes(self, child, weights=(terms, units + n_outputs), readout=(units, n_outputs))
        if self.error_factor is not None:
            check_shapes(self, child, error_factor=(terms + units, *self.error_factor.shape[-1:]))
        if k:
            line = k, *self.parent_knots.shape[-1:]
            check_shapes(self, child, parent_knots=line, parent_scores=line, parent_heaps=(k, 2))
            if (np.diff(self.parent_knots) < 0).any() or not np.ptp(self.parent_knots, 1).all():
                raise InputError(f"parent_knots of {child!r} must rise")
        if self.parent_sizes.tolist() != sizes:
            raise InputError(f"parent_sizes of {child!r} must be {sizes}")
        return self


@dataclass(frozen=True, kw_only=True, eq=False)
class FlexibleCategorical(Neural, kind="flexible-categorical"):
    """A category whose log odds follow its parents along curves. Each state has an output."""

    @property
    def n_parameters(self) -> int:
        return self._n_terms * (int(self.readout.shape[1]) - 1)

    def log_probabilities(self, cells: Cells) -> Any:
        """[..., states] ln p of each state, given an array of cells for each parent."""
        return log_softmax(namespace_of(self.weights).moveaxis(self._outputs(cells), 0, -1))

    def log_prob(self, values: NDArray[Any], cells: Cells) -> Any:
        return of_states(self.log_probabilities(cells), values)

    def sample(self, rng: np.random.Generator, cells: Cells, shape: tuple[int, ...]) -> Any:
        return drawn_states(self.log_probabilities(cells), shape, rng)

    def _moved_outputs(self, rng: np.random.Generator, n_sources: int) -> Floats:
        return rng.normal(0, math.sqrt(self.readout.shape[1]), (n_sources, self.readout.shape[1]))

    def checked(self, domain: Domain, child: str) -> Self:
        if child in domain.numeric:
            raise InputError(f"the family of the numeric {child!r} cannot be FlexibleCategorical")
        return self._check(domain, child, len(domain.states(child)))


@dataclass(frozen=True, kw_only=True, eq=False)
class Flexible(Neural, kind="flexible"):
    """A number or an ordered state, which keeps to its column's bounds, resolution and heaps.

    Its outputs are the centres, log odds and log scales of four logistics. A density is a value's
    probability divided by `step`.

    Args:
        knots, scores: A rising broken line from the variable's values to their normal scores.
        step: The variable's resolution.
        heaps: Values that many cases share, the commonest first.
        bounds: The lowest and the highest value.
        slopes: How the variable follows each numeric parent beyond that parent's knots.
        is_rounded: Whether every value is a multiple of `step`.
    """

    knots: Floats = dataclasses.field(default_factory=_EMPTY.copy)
    scores: Floats = dataclasses.field(default_factory=_EMPTY.copy)
    step: Floats = dataclasses.field(default_factory=lambda: np.ones(()))
    heaps: Floats = dataclasses.field(default_factory=_EMPTY.copy)
    bounds: Floats = dataclasses.field(default_factory=_EMPTY.copy)
    slopes: Floats = dataclasses.field(default_factory=_EMPTY.copy)
    is_rounded: bool = False

    @staticmethod
    def fields_for(scale: Scale) -> dict[str, Any]:
        """Internal: the keywords that hold a scale."""
        return scale._asdict() | {"bounds": np.clip(scale.bounds, -LARGEST_VALUE, LARGEST_VALUE)}

    @property
    def _scale(self) -> Scale:
        bounds = tuple(x if abs(x) < LARGEST_VALUE else x * math.inf for x in self.bounds.tolist())
        return Scale(self.knots, self.scores, float(self.step), self.heaps, bounds, self.is_rounded)

    def latent(self, cells: Cells, ndim: int = 0) -> "_Latent":
        shift = 0.0
        for name, slope, knots in zip(
            self.numeric_parents, self.slopes, self.parent_knots, strict=True
        ):
            if slope:
                shift = shift + slope * (
                    cells[name] - namespace_of(cells[name]).clip(cells[name], knots[0], knots[-1])
                )
        return _Latent(Logistics.of(self._outputs(cells, ndim)), self._scale, shift)

    def log_prob(self, values: NDArray[Any], cells: Cells) -> Any:
        (mixtures, scale, shift), values = self.latent(cells, np.ndim(values)), values * 1.0
        is_outside = (values < scale.bounds[0] - scale.step / 2) | (
            values > scale.bounds[1] + scale.step / 2
        )
        logs = mixtures.log_mass(*intervals(_shifted(scale, shift), values - shift))
        return logs + is_outside * _OUT_OF_BOUNDS - math.log(scale.step)

    def sample(self, rng: np.random.Generator, cells: Cells, shape: tuple[int, ...]) -> Any:
        latent = self.latent(cells, len(shape))
        return latent.values(latent.mixtures.drawn(rng, shape))

    def _moved_outputs(self, rng: np.random.Generator, n_sources: int) -> Floats:
        return np.outer(rng.standard_normal(n_sources), np.arange(3 * COMPONENTS) < COMPONENTS)

    def checked(self, domain: Domain, child: str) -> Self:
        shapes = {"scores": self.knots.shape, "slopes": (len(self.numeric_parents),)}
        check_shapes(self, child, **shapes, step=(), bounds=(2,), heaps=(self.heaps.size,))
        lines = np.array([self.knots, self.scores])
        if lines.ndim != 2 or lines.shape[1] < 2 or (np.diff(lines) <= 0).any() or self.step <= 0:
            raise InputError(f"{child!r} needs two or more rising knots and scores, and a step")
        if child not in domain.numeric:
            held = float(self.step), self.is_rounded, *self.bounds
            if held != (1, True, 0, len(domain.states(child)) - 1):
                raise InputError(f"the flexible family of {child!r} does not suit its states")
        return self._check(domain, child, 3 * COMPONENTS)


def _shifted(scale: Scale, shift: Any) -> Scale:
    return scale._replace(bounds=(scale.bounds[0] - shift, scale.bounds[1] - shift))


class _Latent(NamedTuple):
    mixtures: Logistics
    scale: Scale
    shift: Any

    @property
    def breaks(self) -> Floats:
        return self.scale.scores

    def moments(self) -> tuple[Any, Any]:
        return self.mixtures.moments()

    def below(self, scores: Any) -> Any:
        return self.mixtures.below(scores)

    def span(self, values: Any) -> tuple[Any, Any]:
        return intervals(_shifted(self.scale, self.shift), values - self.shift)[:2]

    def values(self, scores: Any) -> Any:
        scale, xp = self.scale, namespace_of(scores)
        values = along_line(scores, scale.scores, scale.knots)[0] + self.shift
        if scale.is_rounded:
            values = xp.round(xp.round(values / scale.step) * scale.step, MOST_DECIMALS) + 0.0
        elif len(scale.heaps):
            heaps = xp.sort(xp.asarray(scale.heaps))
            nearest = heaps[xp.searchsorted((heaps[1:] + heaps[:-1]) / 2, values)]
            values = xp.where(abs(values - nearest) <= scale.step / 2, nearest, values)
        return xp.clip(values, *scale.bounds)
