"""The model of who gets which level of a treatment, and the weights that undo it."""

import math
from typing import NamedTuple

import numpy as np

from jaxbn.causal._estimation._fit import IDENTITY, LOGIT, Fit
from jaxbn.causal._estimation._selection import added_groups, predictor
from jaxbn.causal._estimation._terms import Group, Terms
from jaxbn.causal._graph import Names
from jaxbn.continuous.internal import Column
from jaxbn.core.internal import Floats


class Weighing(NamedTuple):
    """How two levels' cases were weighted to resemble a population.

    Attributes:
        steps: [2, treatments, rows] whether each case had the control's value, and the treated
            level's, or how nearly.
        chances: How likely it was to, given the treatments that it had before.
        weights: [2, rows] its weight in each level's mean.
    """

    steps: Floats
    chances: Floats
    weights: Floats

    @property
    def received(self) -> Floats:
        """[2, rows] whether each case had the whole of each level."""
        return np.asarray(self.steps.prod(axis=1))


class Assignment:
    """Each case's chance of each level, by a model that was fitted without that case.

    A dose is modelled by its normal scores, and a case has a level to the extent that it is near.
    """

    def __init__(self, terms: Terms, treatment: str, covariates: Names) -> None:
        self._terms, self._covariates = terms, covariates
        self._values, self._is_dose = terms.table.column(treatment), terms.is_numeric(treatment)
        self._column, self._fits = Column(self._values, terms.weights), dict[float, Fit]()
        self._bandwidth = float(terms.weights.sum()) ** -0.2
        self._score_of = self._column.normal_scores()
        self._own = self._score_of[np.searchsorted(self._column.values, self._values)]

    def received(self, level: float) -> Floats:
        if not self._is_dose:
            return np.equal(self._values, level).astype(float)
        return _bell(self._own - self._score(level), self._bandwidth)

    def chance(self, level: float) -> Floats:
        """[rows] the expectation of `received`."""
        if self._is_dose:
            fit = self._fit(0, self._own)
            left = np.average((fit.outcomes - fit.held_out) ** 2, weights=self._terms.weights)
            width = math.sqrt(left + self._bandwidth**2)
            chances = _bell(self._score(level) - fit.held_out, width) * self._bandwidth / width
        elif len(self._column.values) == 2 and level == self._column.values[0]:
            chances = 1 - self.chance(self._column.values[1])
        else:
            chances = self._fit(level, self.received(level)).held_out
        return np.asarray(chances.clip(1e-12))

    def confounding(self) -> list[Group]:
        """The curves and products that predicted the levels that were asked about."""
        return [group for fit in self._fits.values() for group in added_groups(fit)]

    def _fit(self, key: float, values: Floats) -> Fit:
        if key not in self._fits:
            link = IDENTITY if self._is_dose else LOGIT
            self._fits[key] = predictor(self._terms, values, link, self._covariates)
        return self._fits[key]

    def _score(self, dose: float) -> float:
        return float(np.interp(dose, self._column.values, self._score_of))


def _bell(distances: Floats, width: float) -> Floats:
    return np.asarray(np.exp(-((distances / width) ** 2) / 2))


def normalised(ratios: Floats, received: Floats, weights: Floats) -> Floats:
    """[rows] weights for the cases that have a level, which add up to 1.

    None is above the mean times the root of their number (Ionides 2008).
    """
    cases = float(weights @ received) + 1e-300
    found = received * np.minimum(
        ratios, (weights * received) @ ratios / cases * max(cases, 1) ** 0.5
    )
    return np.asarray(found / (weights @ found + 1e-300))
