"""Finding kinds of case that never get some level of the treatment.

For those, the table cannot show what the level would do, and the estimate is an extrapolation. A
kind is one or several states of an adjusted variable, an end of a numeric one's range, or a joint
state of two or of all the discrete confounders. Simple kinds are tried first.
"""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from jaxbn.causal._graph import Names
from jaxbn.causal._question import Question
from jaxbn.core import Dataset
from jaxbn.core.internal import Bools, listed, number_rows

_EXPECTED_CASES, _SMALL_SHARE, _LARGE_SHARE = 5, 0.05, 0.1
"""A kind is named if so many of its cases would have the level by chance, or if it is a large share
of all cases. Smaller kinds lack a level in any table, or hardly move the estimate.
"""

_MOST_JOINED = 12
_FEW_CASES, _MOST_NAMED = 10, 3
"""A rarer level gets a caution, and a sentence names at most so many kinds."""


def never_treated(question: Question, table: Dataset, adjusted: Names) -> list[str]:
    """A sentence for each level that is rare, or that some kind of case never gets."""
    doses, weights, sentences = table.column(question.treatment), table.weights, []
    for i, (level,) in enumerate(question.levels):
        words, has_level = question.words((level,)), doses == level
        if question.is_dose:
            is_high = level > np.median(doses)
            words += " or more" if is_high else " or less"
            has_level = doses >= level if is_high else doses <= level
        if not has_level.any():
            sentences.append(f"No case has {words}, so the estimate extrapolates to it.")
            continue
        if (count := weights @ has_level) < _FEW_CASES:
            sentences.append(f"Few cases have {words} ({count:.3g}), so trust its interval less.")
        if question.estimand == "overlap" or (question.estimand == "treated" and i):
            continue
        whom = weights * (question.estimand == "all" or doses != level)
        least = (_EXPECTED_CASES + math.log(len(adjusted) or 1)) / count
        least = max(table.n_cases * min(max(least, _SMALL_SHARE), _LARGE_SHARE), _EXPECTED_CASES)
        named, covered = [], np.zeros(len(table), bool)
        for kind, rows in _kinds_without(table, has_level, adjusted, least):
            if whom @ (rows & ~covered) >= least:
                named.append(f"{kind} ({whom @ rows:,.0f} cases)")
                covered |= rows
        if named:
            more = [f"{len(named) - _MOST_NAMED} more kinds"] * (len(named) > _MOST_NAMED)
            sentences.append(
                f"No case has {words} among those with {'; '.join(named[:_MOST_NAMED] + more)}. "
                f"The estimate extrapolates to this {whom @ covered / whom.sum():.0%} of the "
                "cases. Consider a subgroup without them."
            )
    return sentences


def _kinds_without(
    table: Dataset, has_level: Bools, adjusted: Names, least: float
) -> Iterator[tuple[str, Bools]]:
    """Each kind of at least `least` cases that lacks the level, in words and as rows."""
    numeric, states = table.domain.numeric, table.domain.states
    for name in (name for name in adjusted if name in numeric):
        values = table.column(name)
        low, high = values[has_level].min(), values[has_level].max()
        yield f"{name} below {low:.6g}", values < low
        yield f"{name} above {high:.6g}", values > high
    codes = {v: table.column(v).astype(np.int64) for v in adjusted if v not in numeric}
    discrete = tuple(codes)[:_MOST_JOINED]
    for names in (*zip(codes), *itertools.combinations(discrete, 2), discrete):
        sizes = [len(states(name)) for name in names]
        kinds, examples = number_rows([codes[name] for name in names], sizes, len(table))
        cases_of = np.bincount(kinds, table.weights)
        cases = cases_of * (np.bincount(kinds, has_level) == 0)
        for kind in sorted(np.flatnonzero(cases >= least), key=lambda kind: -cases[kind]):
            words = (f"{name}={states(name)[codes[name][examples[kind]]]}" for name in names)
            yield " and ".join(words), kinds == kind
        if len(names) == 1:
            # States that are each too small, such as years of age, may be telling together.
            by_chance = cases_of @ (1 - table.weights @ has_level / table.n_cases) ** cases_of
            if cases.sum() >= least + 2 * by_chance:
                lacking = (states(names[0])[code] for code in codes[names[0]][examples[cases > 0]])
                yield f"{names[0]} among {listed(lacking, _MOST_NAMED)}", (cases > 0)[kinds]
