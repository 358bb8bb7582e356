"""One regression with normal priors, and how its predictions depend on each row.

It is cross-fitted in closed form. A row's prediction by the model that was fitted without it, or
without its group, follows from the leverages: exactly for a line, and to one Newton step otherwise
(Rad and Maleki 2020).
"""

import copy
import functools
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from jaxbn.causal._estimation._terms import Group, Product, Terms
from jaxbn.core.internal import Floats, Ints

FREE = 1e7
"""The prior variance of a term that is not shrunk. It keeps a coefficient finite."""

_MOST_STEPS, _LEAST_GAIN = 40, 1e-4
_MOST_LEVERAGE, _FLAT = 0.95, 100.0
_MANY_GROUPS = 300
"""With more, no one group has much leverage, and each row is left out alone."""


class Link(NamedTuple):
    """The mean and its integral take the linear predictor, and the slope takes the mean."""

    mean: Callable[[Floats], Floats]
    slope: Callable[[Floats], Floats]
    integral: Callable[[Floats], Floats]


IDENTITY = Link(lambda x: x, np.ones_like, lambda x: x**2 / 2)
LOG = Link(
    lambda x: np.exp(x.clip(-200, 200)), lambda mean: mean, lambda x: np.exp(x.clip(max=200))
)
LOGIT = Link(
    lambda x: (1 + np.tanh(x.clip(-25, 25) / 2)) / 2,
    lambda p: p * (1 - p),
    lambda x: np.logaddexp(0, x),
)


class Fit:
    """A regression by Newton's method.

    Args:
        variances: Each group's prior variance, as a multiple of the noise's.
        start: A fit of the same outcome, to begin from.

    Attributes:
        matrix: [columns, rows].
        precisions: [columns] of the prior.
        gram, root: The curvature without the prior, and the inverse of the whole's Cholesky factor.
        predictor, fitted, slopes, residuals: [rows].
        squares: The weighted sum of squared residuals, with the prior's penalty.
        undersmoothing: How many times the variances exceed those that the evidence favours.
    """

    undersmoothing = 1.0

    def __init__(
        self,
        terms: Terms,
        outcomes: Floats,
        link: Link,
        variances: Mapping[Group, float],
        start: "Fit | None" = None,
    ) -> None:
        self.terms, self.outcomes, self.link, self.variances = terms, outcomes, link, variances
        self.products = [product for group in variances for product in group]
        self.widths = [*map(terms.width, variances)]
        self.matrix, weights = terms.matrix(self.products), terms.weights
        self.n_cases, mean = float(weights.sum()), float(np.average(outcomes, weights=weights))
        self._offset = mean if link is IDENTITY else np.log(max(mean, 1e-300)) if link is LOG else 0
        self.unit = max(mean, 1e-300) if link is LOG else 1.0  # so that no prior depends on units
        least = 1e-11 * self.n_cases  # or rounding would decide among collinear columns
        self.precisions = self.unit * np.repeat(
            [max(1 / each, least) for each in variances.values()], self.widths
        )
        known = {} if start is None else start.by_group()
        firsts = (known.get(g, np.zeros(n)) for g, n in zip(variances, self.widths, strict=True))
        self._move_to(np.concatenate([*firsts]))
        self._linearise()
        for _ in range(_MOST_STEPS):
            gain = self._step()
            if link is IDENTITY:
                break
            self._linearise()
            if gain < _LEAST_GAIN:
                break
        self.squares = float(weights @ (self.residuals**2 / self.slopes))
        self.squares += float(self.precisions @ self.coefficients**2)

    def _linearise(self) -> None:
        self.slopes = self.link.slope(self.fitted)
        scaled = self.matrix * np.sqrt(self.terms.weights * self.slopes)
        self.gram = scaled @ scaled.T
        self.root = inverse_root(self.gram + np.diag(self.precisions))

    def _step(self) -> float:
        """Take one of Newton's steps, as far as it gains, and return what it promised."""
        slope = self.matrix @ (self.terms.weights * self.residuals)
        slope -= self.precisions * self.coefficients
        first, move, loss = self.coefficients, self.solved(slope), self._loss()
        for length in 0.5 ** np.arange(20):
            self._move_to(first + length * move)
            if self.link is IDENTITY or self._loss() <= loss + 1e-13 * abs(loss):
                break
        return float(move @ slope / self.unit)

    def on(self, terms: Terms) -> "Fit":
        return Fit(terms, self.outcomes, self.link, self.variances, self)

    def drawn(self, rng: np.random.Generator) -> "Fit":
        """With coefficients from the posterior, for predicting."""
        other, noise = copy.copy(self), rng.normal(size=len(self.root)) @ self.root
        other.coefficients = self.coefficients + np.sqrt(self.dispersion) * noise
        return other

    def with_variances(self, variances: Mapping[Group, float]) -> "Fit":
        return Fit(self.terms, self.outcomes, self.link, variances, self)

    def _loss(self) -> float:
        own = self.link.integral(self.predictor) - self.outcomes * self.predictor
        return float(self.terms.weights @ own + self.precisions @ self.coefficients**2 / 2)

    def by_group(self) -> dict[Group, Floats]:
        """The coefficients."""
        return dict(
            zip(
                self.variances,
                np.split(self.coefficients, np.cumsum(self.widths)[:-1]),
                strict=True,
            )
        )

    def by_product(self, values: Floats) -> Iterator[tuple[Product, Floats]]:
        """Each product's part of these [columns] values."""
        ends = np.cumsum([self.terms.width([each]) for each in self.products])
        return zip(self.products, np.split(values, ends[:-1]), strict=True)

    def _move_to(self, coefficients: Floats) -> None:
        self.coefficients, self.predictor = coefficients, self._offset + coefficients @ self.matrix
        self.fitted = self.link.mean(self.predictor)
        self.residuals = self.outcomes - self.fitted

    @functools.cached_property
    def n_parameters(self) -> float:
        """How many the coefficients amount to, shrunk as they are."""
        return float(len(self.root) - self.precisions @ (self.root**2).sum(axis=0))

    @property
    def freedom(self) -> float:
        """The cases, less the coefficients that are hardly shrunk."""
        is_flat = np.repeat([x >= _FLAT for x in self.variances.values()], self.widths)
        return max(self.n_cases - is_flat @ (1 - self.precisions * (self.root**2).sum(axis=0)), 1)

    @property
    def dispersion(self) -> float:
        """The noise's variance, as a multiple of the slope."""
        return 1.0 if self.link is LOGIT else self.squares / self.freedom + 1e-300

    def solved(self, vector: Floats) -> Floats:
        return self.root.T @ (self.root @ vector)

    def at(self, set_to: Mapping[str, float], terms: Terms | None = None) -> tuple[Floats, Floats]:
        """[rows] predictions with some variables set, and [columns, rows] their terms."""
        matrix = (terms or self.terms).matrix(self.products, set_to)
        predictor = self._offset + self.coefficients @ matrix
        if self.link is LOG:  # or a line that is followed a little too far would explode
            predictor = np.minimum(predictor, self.predictor.max() + 1)
        return self.link.mean(predictor), matrix

    @functools.cached_property
    def held_out(self) -> Floats:
        """[rows] each one's prediction by the model that was fitted without it."""
        working = self.residuals / self.slopes
        move = working - self.inflated(working, 1)
        return self.link.mean(
            self.predictor + (move if self.link is IDENTITY else move.clip(-2, 2))
        )

    @functools.cached_property
    def errors(self) -> Floats:
        """[rows] residuals that are as large as the true errors (Bell and McCaffrey 2002)."""
        errors = self.slopes * self.inflated(self.residuals / self.slopes, 0.5)
        if self.terms.units is None:  # a row that is fitted by itself alone shows no error
            is_alone = self._leverages[0] >= _MOST_LEVERAGE
            errors[is_alone] = np.sqrt(self.dispersion * self.slopes[is_alone])
        return errors

    def inflated(self, values: Floats, power: float) -> Floats:
        """[rows] values, times a power of the inverse of 1 less the leverage."""
        own, blocks = self._leverages
        found, roots = values / (1 - own) ** power, np.sqrt(self.terms.weights * self.slopes)
        for rows, axes, leverages in blocks:
            growth = ((roots[rows] * values[rows]) @ axes) * ((1 - leverages) ** -power - 1)
            found[rows] = values[rows] + axes @ growth / (roots[rows] + 1e-300)
        return found

    @functools.cached_property
    def _leverages(self) -> tuple[Floats, list[tuple[Ints, Floats, Floats]]]:
        """Each case's, and each group's rows with the axes and sizes of its own."""
        terms, spread, blocks = self.terms, (self.root @ self.matrix) * np.sqrt(self.slopes), []
        own = np.einsum("cr,cr->r", spread, spread)
        own *= np.minimum(terms.weights, 1) if terms.are_counts else terms.weights
        if terms.units is not None and len(groups := np.unique(terms.units)) <= _MANY_GROUPS:
            for rows in (np.flatnonzero(terms.units == each) for each in groups):
                axes, sizes, _ = np.linalg.svd(
                    (spread[:, rows] * terms.weights[rows] ** 0.5).T, False
                )
                blocks.append((rows, axes, np.minimum(sizes**2, _MOST_LEVERAGE)))
        return np.minimum(own, _MOST_LEVERAGE), blocks


def inverse_root(matrix: Floats) -> Floats:
    """The inverse of a positive definite matrix's Cholesky factor."""
    from scipy.linalg.lapack import dtrtri

    jitter = np.diag(matrix.diagonal() * 1e-13)
    return np.asarray(dtrtri(np.linalg.cholesky(matrix + jitter), lower=1)[0])
