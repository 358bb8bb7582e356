"""Forecasts from steps within a table, and what they say about the width of later intervals.

A network takes each step's errors to be independent. Where they persist, as they do in a series
with momentum, its intervals are too narrow some steps ahead. The table's own past shows by how
much, as in conformal prediction.
"""

import dataclasses
from collections.abc import Sequence

import numpy as np

from jaxbn.continuous import Flexible
from jaxbn.core.internal import Bools, DynamicNetwork, Floats, Ints, without_notices
from jaxbn.temporal._methods import Method, ahead_of, infer
from jaxbn.temporal._sequences import Sequences
from jaxbn.temporal._summaries import HIGH, LOW, MEDIAN, QUANTILES, SD

REPLAY_ERROR = 0.2
"""The particles' errors average out over many forecasts, so each needs fewer."""
_DRAWS = 192
_CELLS_AT_ONCE = 2**23
_FEWEST_CASES, _MOST_CASES, _MOST_STEPS, _MOST_HISTORY = 30, 768, 10, 10
_SURPRISE = 4
"""Intervals are widened only if they failed this many standard errors too often."""
_LEVEL = QUANTILES[-1] - QUANTILES[0]


def replayed(
    network: DynamicNetwork,
    sequences: Sequences,
    rows: Ints,
    steps: int,
    names: Sequence[str],
    how: Method,
    most_history: int,
) -> tuple[dict[str, Floats], bool]:
    """Each variable's [rows, steps, figures] forecasts from these rows, and if any is sampled."""
    parts, approximate, how = [], False, dataclasses.replace(how, draws=_DRAWS)
    at_once = max(1, _CELLS_AT_ONCE // ((most_history + steps) * len(sequences.domain)))
    for these in np.split(rows, range(at_once, len(rows), at_once)):
        owners, known = sequences.owners[these], sequences.steps[these] + 1
        spans = ahead_of(network, sequences, owners, known, steps, names, most_history)
        with without_notices():
            found = infer(network, spans, [(v,) for v in names], how, small_error=REPLAY_ERROR)
        approximate |= found.approximate
        last = (spans.starts + spans.lengths - steps)[:, None] + np.arange(steps)
        parts.append({name: found.figures[name,][last] for name in names})
    return {name: np.concatenate([each[name] for each in parts]) for name in names}, approximate


def calibrated(
    network: DynamicNetwork, past: Sequences, forecasts: dict[str, Floats], how: Method
) -> tuple[dict[str, Floats], list[str]]:
    """[..., steps, figures] forecasts, widened as the past demands, and the names of the widened.

    A network that was written by hand is taken at its word.
    """
    families = network.transition.families
    names = [v for v in forecasts if v in past.changing and v in past.domain.numeric]
    if not (names := [name for name in names if families[name].n_cases]):
        return forecasts, []
    steps, found = forecasts[names[0]].shape[-2], dict(forecasts)
    factors = _factors(network, past, min(steps, _MOST_STEPS), names, how)
    for name in names:
        found[name] = own = forecasts[name].copy()
        ends, middle = own[..., [LOW, HIGH]], own[..., [MEDIAN]]
        family, values = families[name], past.values[:, past.domain.index(name)]
        if name in factors:
            factor = np.pad(factors[name], (0, steps - len(factors[name])), "edge")
            own[..., SD] *= factor
            ends = middle + (ends - middle) * factor[:, None]
            if isinstance(family, Flexible) and past.domain.numeric[name].kind == "none":
                ends = np.round(ends / family.step) * family.step if family.is_rounded else ends
                ends = np.where(own[..., [SD]] > 0, ends.clip(*family.bounds), middle)
        if not (values < 0).any() and (values >= 0).sum() >= _FEWEST_CASES:
            ends = np.where(middle >= 0, ends.clip(min=0), ends)  # unless a trend leads below 0
        own[..., [LOW, HIGH]] = ends
    return found, [*factors]


def _factors(
    network: DynamicNetwork, past: Sequences, steps: int, names: list[str], how: Method
) -> dict[str, Floats]:
    """For each variable whose intervals are too narrow, [steps] what mends them."""
    left = past.lengths[past.owners] - past.steps - 1
    may_start = (past.steps >= network.lags - 1) & (past.weights > 0)
    while steps and (may_start & (left >= steps)).sum() < _FEWEST_CASES:
        steps -= 1
    if not steps:
        return {}
    rows = np.flatnonzero(may_start & (left >= steps))
    rows = np.sort(rows[np.argsort(left[rows], kind="stable")[:_MOST_CASES]])
    forecasts, _ = replayed(network, past, rows, steps, names, how, _MOST_HISTORY)
    later, factors = rows[:, None] + np.arange(1, steps + 1), {}
    # Subjects share the shocks of their time, so intervals must hold at each time and in all.
    times, counts = np.unique(past.times[rows], return_counts=True)
    groups = [rows >= 0, *(past.times[rows] == each for each in times[counts >= _FEWEST_CASES])]
    is_free = past.intervened[later].sum(axis=2).cumsum(axis=1) == 0
    for name, figures in forecasts.items():
        misses = past.values[later, past.domain.index(name)] - figures[..., MEDIAN]
        room = np.where(misses > 0, figures[..., HIGH], figures[..., LOW]) - figures[..., MEDIAN]
        is_judged = is_free & ~np.isnan(misses) & (figures[..., SD] > 0)
        scores = abs(misses) / np.maximum(abs(room), figures[..., SD] + 1e-100)
        scores = np.where(is_judged, scores, np.nan)
        needed = [_needed(scores[these], past.owners[rows[these]]) for these in groups]
        known, whole = _shared_shocks((np.sign(misses) * scores)[:, 0], groups[1:], steps)
        factor = np.max([*needed, np.sqrt(known)], axis=0) * np.sqrt(whole / known)
        if factor.max() > 1:
            factors[name] = np.maximum.accumulate(factor)
    return factors


def _shared_shocks(misses: Floats, times: list[Bools], steps: int) -> Floats:
    """[2, steps] how far shocks that subjects share raise a forecast's variance.

    The first is for their persistence, which the misses one step ahead show. The second adds the
    doubt about the drift, of which only the times count as cases, and which no past miss shows.
    """
    each = [x.clip(-1, 1) for these in times if len(x := misses[these & ~np.isnan(misses)])]
    if (n := len(each)) < 2:
        return np.ones((2, steps))
    cases, whole = np.array([*map(len, each)]), np.concatenate(each)
    means = np.array([*map(np.mean, each)]) - whole.mean()
    if cases @ means**2 <= (n + _SURPRISE * np.sqrt(2 * n)) * whole.var():
        return np.ones((2, steps))
    share = cases @ means**2 / (cases.sum() * whole.var())
    r = means[1:] @ means[:-1] / (means @ means)
    r = np.clip(r + (1 + 3 * r) / n, 0, 0.8)  # a short series understates its autocorrelation
    ahead = np.arange(1, steps + 1)
    summed = (2 * (r ** (ahead - 1)).cumsum() - 1).cumsum() / ahead
    return np.asarray(1 + share * np.cumsum([summed - 1, ahead / n * (1 + r) / (1 - r)], axis=0))


def _needed(scores: Floats, owners: Ints) -> Floats:
    """[steps] the factor for [cases, steps] misses in units of the interval, or else 1."""
    ones = np.ones(scores.shape[1])
    if (n := (~np.isnan(scores)).sum(axis=0)).min() < _FEWEST_CASES:
        return ones
    # Forecasts that overlap share their errors.
    overlap = np.minimum(ones.cumsum(), len(owners) / len(np.unique(owners)))
    slack = _SURPRISE * np.sqrt(_LEVEL * (1 - _LEVEL) * overlap / n)
    has_failed = ((scores <= 1).sum(axis=0) / n < _LEVEL - slack).any()
    return np.nanquantile(scores, _LEVEL, axis=0).clip(1) if has_failed else ones
