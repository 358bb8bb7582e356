"""Moving a trained family's scores, so that over its own rows it gives the column's distribution.

The likelihood hardly minds how far a rare draw goes, but a mean or a deviation does. So each knot
gets the score below which the family expects the share of the cases that truly lie there. Past the
last knots that share falls at least exponentially, at the rate that the farthest cases show.
"""

import numpy as np

from jaxbn.continuous._flexible import Logistics, intervals
from jaxbn.continuous._logistic import log_softmax
from jaxbn.continuous._scale import PIECE_PRIOR, Scale
from jaxbn.core.internal import Floats, Ints, along_line

_MOST_PROBES = 12
_TAIL = np.array([1.0, 2, 4, 7])
"""A tail's knots, in units of its cases' mean excess."""
_BEYOND = 0.25 * 3.0 ** np.arange(7)
"""How far past its own scores a family's tails are looked at."""
_MOST_LOSS = 3.0
"""In nats. More is lost where narrow components sit on heaps, and the scores then stay."""
_FITTING_ROUNDS = 5
_CLOSE = 0.25
"""A family whose rows spread less than this share of their centres has its parents' tails."""


def calibrated(
    scale: Scale, ranked: Scale, mixtures: Logistics, values: Floats, cases: Floats
) -> Scale:
    """The scale that a family was trained on, with its scores moved and with lighter tails.

    Args:
        scale: That scale. If it is a smooth one, only its tails change.
        ranked: The column's scale of normal scores.
        mixtures, values, cases: Each row's distribution of scores, value and weight.
    """
    centres, spreads = mixtures.moments()
    if np.median(spreads) < _CLOSE * centres.std():
        return scale
    inner = ranked.scores[1:-1]
    above = np.searchsorted(inner, np.linspace(inner[0], inner[-1], _MOST_PROBES))
    probes = ranked.knots[1:-1][np.unique(np.clip([above - 1, above], 0, len(inner) - 1))]
    masses = np.bincount(np.searchsorted(probes, values), cases, len(probes) + 1) + PIECE_PRIOR
    shares = masses.cumsum()[:-1] / masses.sum()
    old = along_line(np.r_[ranked.knots[0], probes, ranked.knots[-1]], *scale[:2])[0]
    grid = np.r_[old[0] - _BEYOND[::-1], old, old[-1] + _BEYOND]
    expected = _log_odds(_shares_below(mixtures, grid, cases))
    lower, middle, upper = (
        np.interp(_log_odds(each), expected, grid)
        for each in (np.exp(-_TAIL) * shares[0], shares, 1 - np.exp(-_TAIL) * (1 - shares[-1]))
    )
    if scale is ranked:
        new = np.r_[lower[0], middle, upper[0]]
        # No piece may vanish, whatever the rows say.
        new = new[0] + np.append(0, np.maximum(np.diff(new), np.diff(old) / 8).cumsum())
        moved = scale._replace(scores=np.interp(scale.scores, old, new))
        before, after = (mixtures.log_mass(*intervals(x, values)) @ cases for x in (scale, moved))
        scale = moved if after > before - _MOST_LOSS else scale
    low, high = (
        _tail(scale, ends, ranked.knots[ends], wanted, bound)
        for ends, wanted, bound in zip(
            ([1, 0], [-2, -1]), (lower, upper), scale.bounds, strict=True
        )
    )
    knots, scores = np.hstack([low[:, ::-1], scale[:2], high])
    return scale._replace(knots=knots, scores=scores)


def level_moves(outputs: Floats, states: Ints, cases: Floats) -> Floats:
    """[states] what makes a category's [rows, states] log odds give each state its share."""
    wanted = np.bincount(states, cases, outputs.shape[1]) + PIECE_PRIOR
    shares, factors = np.exp(log_softmax(outputs)), np.ones(len(wanted))
    for _ in range(_FITTING_ROUNDS):
        expected = factors * ((cases / (shares @ factors)) @ shares) + PIECE_PRIOR
        factors *= wanted / expected
    return np.log(factors)


def _tail(scale: Scale, ends: list[int], excess: Floats, wanted: Floats, bound: float) -> Floats:
    """[2, knots] the knots and scores beyond an end piece, whose `ends` go outwards."""
    knots, scores = scale.knots[ends], scale.scores[ends]
    if abs(bound - knots[1]) < scale.step / 2:
        return np.zeros((2, 0))
    steps = np.diff(_TAIL) * np.diff(excess)
    slopes = np.maximum(np.diff(wanted) / steps, np.diff(scores) / np.diff(knots))
    rises = steps * np.maximum.accumulate(slopes)
    return np.array([knots[1] + steps.cumsum(), scores[1] + rises.cumsum()])


def _shares_below(mixtures: Logistics, scores: Floats, cases: Floats) -> Floats:
    quick = Logistics(*(each.astype(np.float32) for each in mixtures))
    shares = np.array([quick.below(each) @ cases for each in scores.tolist()]) / cases.sum()
    return np.maximum.accumulate(shares / max(shares[-1], 1))


def _log_odds(shares: Floats) -> Floats:
    shares = shares.clip(1e-13, 1 - 1e-13)
    return np.asarray(np.log(shares / (1 - shares)))
