"""The doubly robust estimator.

A model of the outcome is averaged over the population with the treatment set. That is corrected by
the model's held-out residuals, weighted by the inverse of the treatment's chance (Robins, Rotnitzky
and Zhao 1994), and for a dose also by nearness to it (Kennedy et al. 2017).

Where the outcome's model is right, the correction is only noise. So it is applied in full only if
that costs little precision or if it is plainly not 0, and otherwise in part. A correction that
matters becomes plain as the table grows, so either model being right is still enough.

Treatments with confounders between them, and a mediator, take several stages. Each stage's
predictions are the outcomes of the stage before (Bang and Robins 2005; Tchetgen Tchetgen and
Shpitser 2012).
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxbn.causal._estimation._assignment import Assignment, Weighing, normalised
from jaxbn.causal._estimation._fit import IDENTITY, LOGIT, Fit, Link
from jaxbn.causal._estimation._sampling import Linearised, by_unit, linearised
from jaxbn.causal._estimation._selection import CHOICE_OF_TERMS, outcome_model
from jaxbn.causal._estimation._terms import Group, Terms
from jaxbn.causal._graph import Names
from jaxbn.causal._question import Adjustment, Level, Question
from jaxbn.core import Dataset
from jaxbn.core.internal import Floats

_ADDED_VARIANCE, _ADDED_FOR_A_DOSE = 0.14, 0.03
"""The correction may add this share without showing that it is needed. A dose's curve has already
spent most of that."""
_CHANCE = 3.0
"""A correction's squared z-score above this begins to count as showing it."""


class _Stage(NamedTuple):
    treatments: Names
    covariates: Names


class _Target(NamedTuple):
    """A mean: each stage's level, [rows] the population, and each stage's [rows] weights."""

    levels: tuple[Level, ...]
    population: Floats
    weights: tuple[Floats, ...]


class _Mean(NamedTuple):
    """Each array's first axis holds the model's own estimate, and then the correction."""

    value: Floats
    influences: Floats
    pulls: Floats
    biases: dict[Any, Floats]

    def blended(self, shares: Floats) -> "_Mean":
        value, influences, pulls = (np.tensordot(shares, each, 1) for each in self[:3])
        return _Mean(value, influences, pulls, {key: shares @ x for key, x in self.biases.items()})


def doubly_robust(
    question: Question, table: Dataset, outcomes: Floats, adjustment: Adjustment
) -> tuple[Linearised, list[Weighing]]:
    """The question's comparisons of [rows, states] outcomes, and each treated level's weights."""
    design = _Design(question, Terms(table), adjustment)
    weighings = [design.weighing(level) for level in question.levels[1:]]
    # Two states' probabilities add up to 1, so one model serves both.
    is_binary = len(question.states) == 2
    models = [_Models(design, each, question.is_mean) for each in outcomes.T[is_binary:]]

    def means(target: _Target) -> _Mean:
        values, influences, pulls, biases = zip(*(x.mean(target) for x in models), strict=True)
        merged = {(i, fit): x for i, each in enumerate(biases) for fit, x in each.items()}
        return _Mean(np.stack(values, 1), np.stack(influences, 1), np.mean(pulls, 0), merged)

    asked = [each for each in question.comparisons if each.part != "curve"]
    pairs = [[*map(means, design.pair(*each))] for each in asked]
    parts = [pair for pair, each in zip(pairs, asked, strict=True) if each.part != "total"]
    blend = np.array(
        [1, _share(table, parts, _ADDED_FOR_A_DOSE if question.is_dose else _ADDED_VARIANCE)]
    )
    pairs = [[each.blended(blend) for each in pair] for pair in pairs]
    pairs += [[pairs[0][0], means(design.target(x)).blended(blend)] for x in question.curve]
    values, influences, pulls = (
        np.array([[x[i] for x in pair] for pair in pairs]) for i in range(3)
    )
    biases = _biases(pairs, len(models))
    noise = np.sqrt([np.average(each.last.errors**2, weights=table.weights) for each in models])
    influences *= CHOICE_OF_TERMS if design.has_choices else 1
    if is_binary:
        values, noise = np.concatenate([1 - values, values], axis=2), noise.repeat(2)
        influences, biases = (np.concatenate([-x, x], axis=2) for x in (influences, biases))
    found = linearised(table, values, influences, pulls, biases, noise)
    if not (question.is_mean or design.has_choices or table.groups is not None):
        found.freedom[:] = 1e6  # a proportion has no variance of its own to estimate
    return found, weighings


def _biases(pairs: list[list[_Mean]], n_states: int) -> Floats:
    """[comparisons, 2, states, sources], with a source for each column of each model."""
    sizes = {key: len(x) for pair in pairs for mean in pair for key, x in mean.biases.items()}
    starts = dict(zip(sizes, np.cumsum([0, *sizes.values()]), strict=False))
    found = np.zeros((len(pairs), 2, n_states, sum(sizes.values())))
    for i, side in np.ndindex(len(pairs), 2):
        for key, own in pairs[i][side].biases.items():
            found[i, side, key[0], starts[key] : starts[key] + len(own)] = own
    return found


def _share(table: Dataset, pairs: list[list[_Mean]], added: float) -> float:
    """How much of the correction is applied."""
    values, influences, pulls = (
        np.diff([[a[i], b[i]] for a, b in pairs], axis=1)[:, 0] for i in range(3)
    )
    loads = by_unit(table.with_metadata(groups=None), pulls)
    products = loads @ loads.mT
    (_, cross), (_, square) = (products / (products[:, :1, :1] + 1e-300)).mean(axis=0)
    cheap = (math.sqrt(cross**2 + square * added) - cross) / (square + 1e-300)
    variances = (by_unit(table, influences[:, 1]) ** 2).sum(axis=-1)
    surprise = (values[:, 1] ** 2 / (variances + 1e-300)).max() - 2 * math.log(len(values))
    return float(min(1, max(cheap, 1 - _CHANCE / max(surprise, _CHANCE))))


class _Design:
    """The stages of a question, the models of its treatments, and its targets."""

    def __init__(self, question: Question, terms: Terms, adjustment: Adjustment) -> None:
        self.terms, self.question, names = terms, question, question.treatments
        self._assignments, stages = list[Assignment](), dict[Names, Names]()
        for i, (name, known) in enumerate(zip(names, adjustment.histories(names), strict=True)):
            self._assignments.append(Assignment(terms, name, (*known, *names[:i])))
            stages[known] = names[: i + 1]
        if question.mediator:
            stages[known := (*known, question.mediator)] = names
            self._given_mediator = Assignment(terms, name, known)
        self.stages = [_Stage(treatments, known) for known, treatments in stages.items()]
        self.has_choices = question.is_dose or any(stages)

    def weighing(self, level: Level) -> Weighing:
        levels, (_, expected) = (self.question.levels[0], level), self._population(level)
        steps, chances = np.stack([self._steps(each) for each in levels], axis=1)
        weights = [self._weights(expected, each) for each in levels]
        return Weighing(steps, chances, np.array(weights))

    def target(self, level: Level, of: Level | None = None) -> _Target:
        """The mean under a level, in the population that the treated level `of` defines."""
        population, expected = self._population(of or level)
        levels = tuple(level[: len(stage.treatments)] for stage in self.stages)
        # A model gives exactly the mean of the very cases that had a level.
        is_own = not self.has_choices or (self.question.estimand == "treated" and of is None)
        weights = (0 * population if is_own else self._weights(expected, x) for x in levels)
        return _Target(levels, population, tuple(weights))

    def pair(self, level: Level, part: str | None) -> list[_Target]:
        control = self.question.levels[0]
        if not self.question.mediator:
            return [self.target(control, of=level), self.target(level)]
        population, expected = self._population(level)
        # The mediator follows the first level, and the outcome the second.
        worlds = [(control, control), (control, level), (level, level)]
        del worlds[{"total": 1, "direct": 2, "indirect": 0}[part or ""]]
        targets, chance = [], self._given_mediator.chance
        for first, second in worlds:
            moved = self._assigned(first)[1] * chance(*second) / chance(*first)
            last = normalised(expected / moved, self._assigned(second)[0], self.terms.weights)
            targets.append(
                _Target((first, second), population, (self._weights(expected, first), last))
            )
        return targets

    def confounding(self, stage: _Stage) -> list[Group]:
        groups = (group for each in self._assignments for group in each.confounding())
        known = set(stage.covariates).union(self.terms.joint_state(stage.covariates))
        return [each for each in groups if {name for x in each for name, _ in x} <= known]

    def _assigned(self, level: Level) -> Floats:
        """[2, rows] whether each case had the first treatments at this level, and its chance."""
        return np.asarray(self._steps(level).prod(axis=1))

    def _steps(self, level: Level) -> Floats:
        each = zip(self._assignments, level, strict=False)
        return np.stack([[model.received(at), model.chance(at)] for model, at in each], axis=1)

    def _weights(self, expected: Floats, level: Level) -> Floats:
        received, chances = self._assigned(level)
        return normalised(expected / chances, received, self.terms.weights)

    def _population(self, level: Level) -> tuple[Floats, Floats]:
        """[rows] the cases' shares in it, and about what their covariates would make those."""
        shares = expected = np.ones(len(self.terms.weights))
        if self.question.estimand == "treated":
            shares, expected = self._assigned(level)
        elif self.question.estimand == "overlap":  # Li, Morgan and Zaslavsky (2018)
            (has, p), (other, q) = self._assigned(level), self._assigned(self.question.levels[0])
            # The shares have that expectation, and an error in the chances does not bias them.
            shares, expected = (has + other) * (has - p / (p + q)) ** 2, p * q / (p + q)
        return shares / (self.terms.weights @ shares), expected


class _Models:
    """Each stage's models of one outcome."""

    def __init__(self, design: _Design, outcomes: Floats, is_number: bool) -> None:
        self._design, self.fits = design, dict[tuple[Level, ...], Fit]()
        self.last = self.fits[()] = self._fitted(-1, outcomes, IDENTITY if is_number else LOGIT)

    def mean(self, target: _Target) -> _Mean:
        weights, biases = self._design.terms.weights, {}
        value, influences = np.zeros(2), np.zeros((2, len(weights)))
        pulls = np.array([target.population, influences[1]])
        for i, corrections in enumerate(target.weights):
            fit = self._before(target.levels[i + 1 :])
            predictions, matrix = self._predicted(target.levels[i:])
            if not i:
                value[0] = (weights * target.population) @ predictions
                influences[0] = target.population * (predictions - value[0])
            corrections = fit.inflated(corrections, 1)
            value[1] += (weights * corrections) @ fit.residuals
            # The derivatives of the estimate and of the correction by the coefficients.
            slopes = matrix @ (pulls * weights * fit.link.slope(predictions)).T
            slopes[:, 1] -= fit.matrix @ (weights * fit.slopes * corrections)
            solved = fit.solved(slopes).T
            pulls = solved @ fit.matrix
            pulls[1] += corrections
            influences += pulls * fit.errors
            biases[fit] = solved * np.sqrt(fit.precisions * fit.dispersion / fit.undersmoothing)
        return _Mean(value, influences, pulls, biases)

    def _before(self, later: tuple[Level, ...]) -> Fit:
        """The model of the stage that the last stages follow, if they have these levels."""
        if later not in self.fits:
            self.fits[later] = self._fitted(-1 - len(later), self._predicted(later)[0], IDENTITY)
        return self.fits[later]

    def _predicted(self, levels: Sequence[Level]) -> tuple[Floats, Floats]:
        names = self._design.stages[-len(levels)].treatments
        return self._before(tuple(levels[1:])).at(dict(zip(names, levels[0], strict=True)))

    def _fitted(self, at: int, outcomes: Floats, link: Link) -> Fit:
        design, stage = self._design, self._design.stages[at]
        confounding, expects_lines = design.confounding(stage), design.question.expects_lines
        return outcome_model(design.terms, outcomes, link, *stage, confounding, expects_lines)
