"""Which levels of the treatments are compared, and in which subgroups."""

import dataclasses
import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from jaxbn.causal._graph import as_names
from jaxbn.causal._question import Question, evidence_of, is_control
from jaxbn.core import Dataset, InputError
from jaxbn.core.internal import listed

_MOST_LEVELS = 64
"""Joint levels of several treatments that are compared by default, and subgroups."""
_POINTS_OF_A_CURVE = 15


def choose_levels(
    question: Question, treated: Any, control: Any, occurring: Callable[[str], list[float]]
) -> None:
    """Take the user's levels, or else choose among those that `occurring` gives, in order.

    For a numeric treatment those are a low and a high dose.
    """
    is_list = isinstance(treated, Iterable) and not isinstance(treated, str | Mapping)
    levels = [*treated] if is_list else [] if treated is None else [treated]
    named, base = [_by_name(question, x) for x in levels], _by_name(question, control)
    choices = [
        _levels_of(question, name, [each[name] for each in named], base.get(name), occurring)
        for name in question.treatments
    ]
    first = tuple(each[0] for each in choices)
    others = [tuple(each[name] for name in question.treatments) for each in named]
    if len(choices) == 1:
        others = [(each,) for each in choices[0][1:]]
    elif not others:
        if math.prod(map(len, choices)) > _MOST_LEVELS:
            raise InputError("the treatments have many joint levels; name some in treated")
        others = sorted(itertools.product(*choices), key=lambda x: sum(map(operator.eq, x, first)))[
            :-1
        ]
    if first in others:
        raise InputError(f"{question.words(first)} is both the treated level and the control")
    question.levels = (first, *dict.fromkeys(others))


def _levels_of(
    question: Question,
    name: str,
    named: list[float],
    control: float | None,
    occurring: Callable[[str], list[float]],
) -> list[float]:
    """One treatment's control, and its other levels."""
    usual, is_dose = (
        occurring(name) if control is None or not named else [],
        name in question.domain.numeric,
    )
    base = [] if control is None else [control]
    if not base:
        free = [x for x in usual if len(question.treatments) > 1 or x not in named]
        base = sorted(free, key=lambda x: is_dose or not is_control(question.value_of(name, x)))
    others = named or [level for level in usual[is_dose:] if level not in base[:1]]
    if not base or not others:
        raise InputError(f"there is no second value of {name!r} to compare with")
    return [base[0], *others]


def _by_name(question: Question, level: Any) -> dict[str, float]:
    """A level as the user gave it."""
    if level is None:
        return {}
    if not isinstance(level, Mapping):
        level = dict.fromkeys(question.treatments, level)
    if set(as_names(level)) != set(question.treatments):
        raise InputError(f"a level needs a value for {listed(question.treatments)} and no others")
    return {k: float(x) for k, x in evidence_of(question.domain, None, level).values.items()}


def divide(question: Question, occurring: Sequence[float] = (), median: float = math.nan) -> None:
    """Make a subgroup for each state of `by` that occurs, or for each side of its median."""
    if question.by is None:
        return
    values: list[Any] = [(None, median), (np.nextafter(median, math.inf), None)]
    words = [f"{question.by}{sign}{median:.12g}" for sign in ("<=", ">")]
    if question.by in question.asked:
        raise InputError(f"{question.by!r} cannot be in both by and given")
    if question.by not in question.domain.numeric:
        values = [question.value_of(question.by, each) for each in occurring]
        words = [f"{question.by}={each}" for each in values]
    if not 2 <= len(values) <= _MOST_LEVELS:
        raise InputError(
            f"by needs 2 to {_MOST_LEVELS} subgroups, and {question.by!r} gives {len(values)}"
        )
    question.subgroups = [
        dataclasses.replace(
            question, asked={**question.asked, question.by: value}, by=None, group=group
        )
        for value, group in zip(values, words, strict=True)
    ]


def usual_doses(quantile: Callable[[float], float]) -> list[float]:
    """The quartiles, rounded for reading. If they are equal, quantiles further out are taken."""
    for tail in (0.25, 0.1, 0.01, 1e-9):
        low, high = quantile(tail), quantile(1 - tail)
        if low < high:
            digits = 2 - math.floor(math.log10(min(high - low, abs(low) or math.inf)))
            return [round(low, digits), round(high, digits)]
    return [low]


def choose_from_table(question: Question, seen: Dataset, treated: Any, control: Any) -> None:
    """Settle the levels, a dose's curve and the subgroups."""
    choose_levels(question, treated, control, functools.partial(_usual_levels, seen))
    if question.is_dose and len(question.treatments) == 1:
        if question.instruments and treated is None:  # the custom is to give it for one unit
            (low,) = question.levels[0]
            question.levels = (low,), (low + 1,)
        elif not (question.mediator or question.instruments):
            question.curve = tuple(zip(_doses_of_a_curve(seen, question.treatment)))
    if question.by and question.by in question.domain.numeric:
        values = seen.column(question.by)
        below = values[values < values.max()].max(initial=values.min())
        median = min(_quantile(seen, question.by, 0.5), below)
        rounded = round(median, 2 - math.floor(math.log10(values.std() or 1)))
        divide(question, median=rounded if values.min() <= rounded < values.max() else median)
    elif question.by:
        divide(question, _usual_levels(seen, question.by))


def _quantile(seen: Dataset, name: str, share: float) -> float:
    values, weights = seen.column(name), seen.weights
    return float(np.quantile(values, share, weights=weights, method="inverted_cdf"))


def _usual_levels(seen: Dataset, name: str) -> list[float]:
    values = seen.column(name)
    if name not in seen.domain.numeric or not np.ptp(values):
        return list(np.unique(values).tolist())
    return usual_doses(functools.partial(_quantile, seen, name))


def _doses_of_a_curve(seen: Dataset, name: str) -> list[float]:
    shares = np.linspace(0.02, 0.98, _POINTS_OF_A_CURVE)
    if len(doses := np.unique(seen.column(name))) > _POINTS_OF_A_CURVE:
        doses = np.unique([_quantile(seen, name, each) for each in shares])
    return list(doses.tolist())


def check_variation(question: Question, table: Dataset) -> None:
    """Refuse a question that these rows say nothing about."""
    numeric = question.domain.numeric
    if not np.ptp(table.column(question.outcome)) and len(question.states) == 1:
        raise InputError(f"every case has the same {question.outcome!r}, so no effect can show")
    if question.is_mean and table.n_cases <= len(question.levels) + 1:
        raise InputError(f"{table.n_cases:g} cases are too few to show how the outcome varies")
    for subgroup in question.subgroups:
        seen = table.take(subgroup.in_subgroup(table))
        case = "case" if subgroup.group is None else f"case with {subgroup.group}"
        for name in question.roles:
            if len(np.unique(seen.column(name))) < 2:
                raise InputError(f"every {case} has the same {name!r}, so none can be compared")
        for level in question.levels:
            pairs = zip(question.treatments, level, strict=True)
            matches = [seen.column(name) == x for name, x in pairs if name not in numeric]
            if not np.all(matches, axis=0).any():
                raise InputError(
                    f"no {case} has {question.words(level)}, so nothing shows its effect"
                )
    if question.instruments and len(_usual_levels(table, question.treatment)) > 2:
        raise InputError(
            f"an instrument needs a treatment that is a number or has two states; give numeric "
            f"(--numeric) if the states of {question.treatment!r} are amounts"
        )
