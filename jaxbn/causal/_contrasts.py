"""From the outcome's means under each level to differences and ratios, with their intervals."""

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxbn.causal._question import Question
from jaxbn.core.internal import Floats


class Estimate(NamedTuple):
    """The outcome's mean, or its states' probabilities, for each comparison of each subgroup.

    Attributes:
        means: [comparisons, 2, states] under the control and under the treated level.
        draws: [draws, comparisons, 2, states] from the estimate's sampling distribution.
        scales: [comparisons, states] the bias that a hidden confounder would cause if it explained
            half of what is left of the treatment's variance and all of the outcome's.
    """

    means: Floats
    draws: Floats
    scales: Floats

    @staticmethod
    def of_levels(question: Question, means: Floats, draws: Floats, cases: float) -> "Estimate":
        """From [subgroups, levels, states] means and draws of them, at each level that is used."""
        at = [[0, question.all_levels.index(each.level)] for each in question.comparisons]
        means = means[:, at].reshape(-1, 2, means.shape[-1])
        draws = draws[:, :, at].reshape(len(draws), *means.shape)
        spread = _difference(draws).std(axis=0) if len(draws) else np.nan * means[:, 0]
        return Estimate(means, draws, spread * math.sqrt(cases))


Resamples = Sequence[tuple[Sequence[Estimate], int]]
"""For each kind of resample, the estimate under each of its readings, and how often it occurred."""


class Contrast(NamedTuple):
    """One treated level against the control, for one state of the outcome. See `Effect`."""

    treated: str | float
    control: str | float
    state: str | None
    difference: float
    low: float | None
    high: float | None
    ratio: float | None
    ratio_low: float | None
    ratio_high: float | None
    if_treated: float | None
    if_control: float | None
    unadjusted: float | None
    unadjusted_low: float | None
    unadjusted_high: float | None
    unadjusted_ratio: float | None
    least: float
    most: float
    robustness: float | None
    interval_robustness: float | None
    e_value: float | None
    group: str | None
    part: str | None


class Gap(NamedTuple):
    """How far the effect in the subgroup `group` is above that in `other`."""

    group: str
    other: str
    treated: str | float
    state: str | None
    part: str | None
    difference: float
    low: float | None
    high: float | None


class Point(NamedTuple):
    """The outcome's mean, or a state's probability, if every case had this dose."""

    dose: float
    group: str | None
    state: str | None
    mean: float
    low: float | None
    high: float | None


def figures(
    question: Question,
    readings: Sequence[Estimate],
    crude: Estimate,
    resamples: Resamples = (),
    tails: tuple[float, float] = (0, 0),
) -> dict[str, Any]:
    """A result's `effects`, `gaps` and `curve`.

    Args:
        readings: The estimate under each reading. The first is the one that is reported.
        crude: The same, unadjusted.
        tails: What the adjusted and the unadjusted intervals leave out at each end.
    """

    def with_interval(measure: Callable[[Floats], Floats]) -> Floats:
        return _with_interval(measure, readings, resamples, tails[0])

    means, scales = readings[0].means, readings[0].scales
    possible, ratios = _difference(np.array([x.means for x in readings])), with_interval(_ratio)
    difference, low, high = with_interval(_difference)
    unadjusted = _with_interval(_difference, [crude], [([crude], 1)] * bool(resamples), tails[1])
    unadjusted_ratio = np.where(
        (crude.means > 0)[:, 0] & (crude.means >= 0)[:, 1], _ratio(crude.means), np.nan
    )
    ratios[:, ~(np.isfinite(ratios[0]) & (ratios[0] >= 0))] = np.nan
    columns = [
        *(difference, low, high, *ratios),
        *np.where(bool(question.instruments), np.nan, [means[:, 1], means[:, 0]]),
        *(*unadjusted, unadjusted_ratio, possible.min(axis=0), possible.max(axis=0)),
        *_robustness(np.array([abs(difference), np.maximum(low, -high).clip(0)]), scales),
        _e_value(ratios[0] * (np.nan if question.is_mean else 1)),
    ]
    keys = [*itertools.product(question.subgroups, question.comparisons, question.states)]
    effects, control = [], question.named(question.levels[0])
    for (subgroup, (level, part), state), row in zip(keys, _rows(columns), strict=True):
        if part != "curve":
            named = [question.named(level), control, state, *row, subgroup.group, part]
            found = Contrast._make(named)
            if part in ("direct", "indirect"):
                blank: dict[str, Any] = {k: None for k in found._fields if "unadjusted" in k}
                found = found._replace(**blank)
            effects.append(found)
    curve = (
        Point(level[0], subgroup.group, state, *row)
        for (subgroup, (level, part), state), row in zip(
            keys, _rows(with_interval(lambda x: x[..., 1, :])), strict=True
        )
        if part == "curve"
    )
    return {
        "effects": tuple(effects),
        "gaps": _gaps(question, with_interval),
        "curve": tuple(curve),
    }


def _gaps(question: Question, with_interval: Callable[..., Floats]) -> tuple[Gap, ...]:
    """Each subgroup against the first."""
    first, *others = question.subgroups

    def gap(means: Floats) -> Floats:
        own = _difference(means).reshape(*means.shape[:-3], 1 + len(others), -1)
        return own[..., 1:, :] - own[..., :1, :]

    keys = itertools.product(others, question.comparisons, question.states)
    return tuple(
        Gap(str(other.group), str(first.group), question.named(level), state, part, *row)
        for (other, (level, part), state), row in zip(keys, _rows(with_interval(gap)), strict=True)
        if part != "curve"
    )


def _rows(columns: Iterable[Floats]) -> list[list[Any]]:
    rows = np.transpose([each.ravel() for each in columns]).tolist()
    return [[None if math.isnan(x) else x for x in row] for row in rows]


def differences(question: Question, estimate: Estimate) -> tuple[float, ...]:
    """The difference in each row of `effects`."""
    is_row = [each.part != "curve" for each in question.comparisons] * len(question.subgroups)
    return tuple(_difference(estimate.means[is_row]).ravel().tolist())


def _difference(means: Floats) -> Floats:
    return means[..., 1, :] - means[..., 0, :]


def _ratio(means: Floats) -> Floats:
    """It is infinite where the control's mean is not above 0."""
    treated, control = means[..., 1, :], means[..., 0, :]
    ratios = np.full(treated.shape, np.inf)
    np.divide(treated, control, out=ratios, where=control > 1e-200)
    return ratios


def _robustness(biases: Floats, scales: Floats) -> Floats:
    """That of Cinelli and Hazlett (2020), as Chernozhukov et al. (2022) extend it."""
    sizes = (biases / (scales + 1e-300)).clip(0, 1e6)
    return np.asarray(2 * sizes / (np.sqrt(sizes**2 + 4) + sizes))


def _e_value(ratios: Floats) -> Floats:
    """That of VanderWeele and Ding (2017)."""
    above = np.maximum(ratios, 1 / np.where(ratios > 0, ratios, np.nan))
    return np.asarray(above + np.sqrt(above * (above - 1)))


def _with_interval(
    measure: Callable[[Floats], Floats],
    readings: Sequence[Estimate],
    resamples: Resamples,
    tail: float,
) -> Floats:
    """[3, ...] the first reading's measure, and ends that enclose those of all the readings."""
    estimates = measure(np.array([each.means for each in readings]))
    if not resamples or not estimates.size:
        return np.array([estimates[0], *np.full((2, *estimates.shape[1:]), np.nan)])
    # Sorted draws line up quantile by quantile, so the least of them is the lowest reading's.
    ordered = [np.sort([measure(x.draws) for x in each], axis=1) for each, _ in resamples]
    weights = np.repeat([count for _, count in resamples], ordered[0].shape[1])

    def end(extreme: Callable[..., Floats], share: float) -> Floats:
        pooled = np.concatenate([extreme(each, axis=0) for each in ordered])
        quantile = np.quantile(pooled, share, axis=0, weights=weights, method="inverted_cdf")
        return extreme([quantile, *estimates], axis=0)

    return np.array([estimates[0], end(np.min, tail), end(np.max, 1 - tail)])
