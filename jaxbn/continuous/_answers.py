"""What a query and a prediction return for a numeric variable, in the variable's own units."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jaxbn.continuous._ranges import bounds_of, included
from jaxbn.core import InputError
from jaxbn.core.internal import Floats, Ints, Transform, optional_import

_QUANTILES_SHOWN = (0.05, 0.25, 0.5, 0.75, 0.95)

_HALVINGS = 50  # of the interval that holds a quantile, which leaves only rounding
_GRID = np.linspace(-6, 6, 97)
"""The standard scores at which a normal is summed over, where no formula gives its moments."""


def probability_error(probabilities: Floats, draws: Floats | float) -> Floats:
    """Standard errors from so many independent draws. A state that none took may still have one."""
    return np.asarray(
        np.sqrt(np.maximum(probabilities * (1 - probabilities), 0.25 / draws) / draws)
    )


def error_note(standard_error: float, effective_draws: float) -> str:
    """What is printed under an estimate."""
    return (
        f"approximate: standard error {standard_error:.2g}, {effective_draws:,.0f} effective draws"
    )


def mixture_moments(
    transform: Transform, weights: Floats, means: Floats, sds: Floats
) -> tuple[Floats, Floats]:
    """The mean and variance, in the variable's own units, of normals along the last axis."""
    variances = sds**2
    if transform.kind == "log":
        means = np.exp(means + variances / 2)
        variances = means**2 * np.expm1(variances)
    elif transform.kind == "rank" and sds.any():
        values = transform.inverse(means[..., None] + sds[..., None] * _GRID)
        shares = np.exp(-(_GRID**2) / 2) / np.exp(-(_GRID**2) / 2).sum()
        means = values @ shares
        variances = (values - means[..., None]) ** 2 @ shares
    else:
        means = transform.inverse(means)
    mean = means[..., 0] + (weights * (means - means[..., :1])).sum(axis=-1)
    return mean, (weights * (variances + (means - mean[..., None]) ** 2)).sum(axis=-1)


def mixture_quantiles(weights: Floats, means: Floats, sds: Floats, levels: Floats) -> Floats:
    """[rows, levels] the quantiles of [rows, components] mixtures of normals, or of points."""
    from scipy.special import ndtri

    if not sds.any():
        order = means.argsort(axis=1)
        weights, means = (np.take_along_axis(each, order, 1) for each in (weights, means))
        places = (weights.cumsum(axis=1)[:, None, :-1] < levels[:, None]).sum(axis=-1)
        return np.take_along_axis(means, places, 1)
    each = means[:, None] + sds[:, None] * ndtri(levels)[:, None]
    low, high = each.min(axis=-1), each.max(axis=-1)  # a quantile lies among the components'
    for _ in range(_HALVINGS if weights.shape[1] > 1 else 0):
        middle = (low + high) / 2
        is_short = (
            _below(weights[:, None], means[:, None], sds[:, None], middle[..., None]) < levels
        )
        low, high = np.where(is_short, middle, low), np.where(is_short, high, middle)
    return np.asarray(high)


def _tightened(weights: Floats, points: Floats, ends: Floats, level: float) -> Floats:
    """[rows, 2] the ends, of which one has moved in to leave the least mass from `level` up."""
    options = []
    for sign, (kept, other) in ((1, ends.T), (-1, -ends.T[::-1])):
        order = (sign * points).argsort(axis=1)
        values, masses = (np.take_along_axis(x, order, 1) for x in (sign * points, weights))
        held = (masses * (values >= kept[:, None])).cumsum(axis=1)
        moved = np.minimum(values[range(len(held)), (held[:, :-1] < level).sum(axis=1)], other)
        mass = np.where(values <= moved[:, None], held, 0).max(axis=1)
        options.append((mass, sign * np.column_stack([kept, moved])[:, ::sign]))
    (first, lowered), (second, raised) = options
    return np.asarray(np.where((first <= second)[:, None], lowered, raised))


def _below(weights: Floats, means: Floats, sds: Floats, scores: Floats) -> Floats:
    from scipy.special import ndtr

    if not sds.any():
        return np.asarray((weights * (means <= scores)).sum(axis=-1))
    spread = ndtr((scores - means) / np.where(sds > 0, sds, 1))
    return np.asarray((weights * np.where(sds > 0, spread, means <= scores)).sum(axis=-1))


@dataclass(frozen=True, eq=False, repr=False)
class NumericPosterior:
    """A numeric variable's distribution given the evidence. `query` returns one.

    Attributes:
        variable: Its name.
        log_evidence: ln of the evidence's probability, or of its density if it holds a number.
        effective_draws: For an estimate, about how many independent draws it is worth.
        evidence: What was seen and set, in words.
    """

    variable: str
    log_evidence: float
    effective_draws: float | None
    _transform: Transform
    _weights: Floats
    _means: Floats
    _sds: Floats
    evidence: tuple[str, ...] = ()

    @functools.cached_property
    def _moments(self) -> tuple[Floats, Floats]:
        return mixture_moments(self._transform, self._weights, self._means, self._sds)

    @property
    def mean(self) -> float:
        """The mean."""
        return float(self._moments[0])

    @property
    def sd(self) -> float:
        """The standard deviation."""
        return float(np.sqrt(self._moments[1]))

    @property
    def approximate(self) -> bool:
        """Whether the answer is an estimate from samples."""
        return self.effective_draws is not None

    @property
    def standard_error(self) -> float:
        """The standard error that sampling leaves in the mean, or 0 if it is exact."""
        return float(self.sd / np.sqrt(self.effective_draws or np.inf))

    def cdf(self, value: float) -> float:
        """The probability that the variable is at most `value`."""
        score = self._transform.forward(np.array(value, np.float64))
        return float(_below(self._weights, self._means, self._sds, score))

    def probability(self, within: str | tuple[float | None, float | None]) -> float:
        """The probability of a range, such as `(10, 20)`, `(60, None)`, `">=60"` or `">0"`."""
        if (bounds := bounds_of(self.variable, within)) is None:
            raise InputError(
                f"probability takes a range such as '>=60' or (10, 20), not {within!r}"
            )
        low, high = self._transform.forward(np.array(included(within, *bounds)[0]))
        ends = np.array([[np.nextafter(low, -np.inf)], [high]])
        below, at_most = _below(self._weights, self._means, self._sds, ends)
        return float(np.clip(at_most - below, 0, 1))

    def quantile(self, probability: float) -> float:
        """The value that the variable stays below with this probability, between 0 and 1."""
        if not 0 < probability < 1:
            raise InputError(f"a quantile's probability must be in (0, 1), not {probability!r}")
        parts = self._weights[None], self._means[None], self._sds[None]
        return float(
            self._transform.inverse(mixture_quantiles(*parts, np.array([probability])))[0, 0]
        )

    def to_dict(self) -> dict[str, Any]:
        """The `mean`, the `sd`, and under `quantiles` those at 5, 25, 50, 75 and 95%."""
        quantiles = {f"{p:g}": self.quantile(p) for p in _QUANTILES_SHOWN}
        return {"mean": self.mean, "sd": self.sd, "quantiles": quantiles}

    def figures(self) -> list[tuple[str, str]]:
        """Internal: the same figures as text, with enough digits to tell them apart."""
        figures = [(f"{p:.0%} quantile", self.quantile(p)) for p in _QUANTILES_SHOWN]
        digits = int(np.clip(np.log10(abs(self.mean) / (self.sd or 1) + 1) + 4, 6, 16))
        shown = [(name, f"{value:.{digits}g}") for name, value in [("mean", self.mean), *figures]]
        return [shown[0], ("sd", f"{self.sd:.6g}"), *shown[1:]]

    def __repr__(self) -> str:
        title = " | ".join(filter(None, (self.variable, ", ".join(self.evidence))))
        lines = [title, *(f"{name:14}{value}" for name, value in self.figures())]
        if self.effective_draws is not None:
            lines.append(f"({error_note(self.standard_error, self.effective_draws)})")
        return "\n".join(lines)


@dataclass(frozen=True, eq=False, repr=False)
class NumericPrediction:
    """A numeric variable's posterior in each row of a table. `predict` returns one.

    Attributes:
        target: The variable.
        mean, sd: [rows]; NaN in a row that the network calls impossible.
        log_evidence: [rows] ln of the density of the row's other cells.
        approximate: Whether any row is an estimate from samples.
        standard_error: [rows] that which sampling leaves in the mean; 0 where it is exact.
    """

    target: str
    mean: Floats
    sd: Floats
    log_evidence: Floats
    approximate: bool
    standard_error: Floats
    _transform: Transform
    # Whole posteriors would take too much memory, so they are worked out again when needed.
    _components: Callable[[], Iterator[tuple[Ints, Floats, Floats, Floats]]]

    def quantiles(self, probabilities: ArrayLike) -> Floats:
        """[rows, probabilities] the values that the variable stays at or below with these."""
        levels = np.array(probabilities, np.float64).ravel()
        if not ((levels > 0) & (levels < 1)).all():
            raise InputError(f"a quantile's probability must be in (0, 1), not {probabilities!r}")
        found = np.empty((len(self), len(levels)))
        for rows, weights, means, sds in self._components():
            found[rows] = self._transform.inverse(mixture_quantiles(weights, means, sds, levels))
        return np.where(np.isnan(self.mean)[:, None], np.nan, found)

    def interval(self, level: float = 0.9) -> tuple[Floats, Floats]:
        """[rows] the lower and the upper ends of the central predictive intervals.

        An interval includes its ends. Where a value at one end is common, as 0 is in a count, the
        other end moves in as far as it can while the interval holds at least `level`.
        """
        if not 0 < level < 1:
            raise InputError(f"level must be in (0, 1), not {level!r}")
        found, levels = np.empty((len(self), 2)), np.array([1 - level, 1 + level]) / 2
        for rows, weights, means, sds in self._components():
            ends = mixture_quantiles(weights, means, sds, levels)
            ends = ends if sds.any() else _tightened(weights, means, ends, level)
            found[rows] = self._transform.inverse(ends)
        low, high = np.where(np.isnan(self.mean), np.nan, found.T)
        return low, high

    def cdf(self, values: ArrayLike) -> tuple[Floats, Floats]:
        """[rows] the probabilities of less than each row's value, and of at most that value."""
        given = np.array(values, np.float64)
        if given.shape not in ((), (len(self),)):
            raise InputError(f"cdf takes one value, or one for each of the {len(self):,} rows")
        scores = np.broadcast_to(self._transform.forward(given), len(self))[:, None]
        found, slack = np.empty((2, len(self))), 1e-13 * np.abs(np.nan_to_num(scores)) + 1e-300
        for rows, weights, means, sds in self._components():
            for i, at in enumerate((scores[rows] - slack[rows], scores[rows] + slack[rows])):
                found[i, rows] = _below(weights, means, sds, at)
        below, at_most = np.where(np.isnan(self.mean + given), np.nan, found.clip(0, 1))
        return below, at_most

    def to_pandas(self) -> Any:
        """A pandas DataFrame with the columns `TARGET_predicted` and `TARGET_sd`."""
        return optional_import("pandas").DataFrame(self.columns())

    def columns(self) -> dict[str, Floats]:
        return {f"{self.target}_predicted": self.mean, f"{self.target}_sd": self.sd}

    def __len__(self) -> int:
        return len(self.mean)

    def __repr__(self) -> str:
        kind = "Approximate prediction" if self.approximate else "Prediction"
        error = np.fmax.reduce(self.standard_error, initial=0)
        note = f", standard error up to {error:.2g}" * self.approximate
        return f"<{kind} of {self.target!r} in {len(self):,} rows{note}>"
