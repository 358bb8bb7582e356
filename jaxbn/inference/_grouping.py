"""Dividing rows that lack different cells into groups, each with a plan of its own.

A plan for several rows must keep every variable that any of them needs, and can cut only those that
all of them hold. So a smaller group has a cheaper plan, but each plan takes time to make. Rows that
fall into kinds are divided by kind. Otherwise they are cut into runs of the best length.
"""

import math
from collections.abc import Iterator

import numpy as np

from jaxbn.core.internal import MISSING, Bools, Ints
from jaxbn.inference._factors import Factors
from jaxbn.inference._row_question import RowQuestion

_SECONDS_WORTH_A_DIVISION = 1.0
"""A part may need a compilation, so a shorter job is not divided."""
_PLANS_WORTH_KINDS = 4
_PLANS_WORTH_RUNS = 20
"""A job must also take longer than so many plans. Finding the length of the runs makes several."""
_LEAST_SAVING = 0.15
"""Two kinds of rows get a plan each if that leaves out this share of the unobserved variables."""
_COLUMNS_TRIED = 16
_RARE_SHARES = (0.003, 0.01, 0.03, 0.1, 0.3)
_SAMPLES = 8
"""If so many rows from all over a group are each too large alone, the others are taken to be."""


def groups(question: RowQuestion) -> Iterator[tuple[Ints | slice, RowQuestion]]:
    """The positions of each group's rows, and the question about them."""
    parts = [] if question.is_small else _division(question)
    if not parts:
        yield slice(None), question
    for part in parts:
        for positions, group in groups(_about(question, part)):
            yield part[positions], group


def _about(question: RowQuestion, rows: Ints) -> RowQuestion:
    return RowQuestion(question.ask, question.rows.take(rows))


def _division(question: RowQuestion) -> list[Ints]:
    """The rows of each part, or no parts if one plan for all is best."""
    seconds, planning = question.seconds, question.planning_seconds
    if seconds < max(_PLANS_WORTH_KINDS * planning, _SECONDS_WORTH_A_DIVISION):
        return []
    seen = question.rows.codes != MISSING
    packed = np.ascontiguousarray(np.packbits(seen, axis=1))
    _, patterns = np.unique(packed.view(f"V{packed.shape[1]}").ravel(), return_inverse=True)
    if not patterns.any():
        return []
    kinds = _two_kinds(question, seen)
    return kinds if kinds or seconds < _PLANS_WORTH_RUNS * planning else _runs(question, patterns)


def _two_kinds(question: RowQuestion, seen: Bools) -> list[Ints]:
    """Divide by whether a row holds some column, or needs a variable that few others do."""
    network, asked = question.ask.network, question.ask.variables
    seen, scopes = np.ascontiguousarray(seen.T), Factors.of(network).scopes
    needed = seen.copy()
    needed[asked.start : asked.stop] = True
    for variable in map(network.domain.index, reversed(network.dag.order)):
        for parent in scopes[variable][:-1]:
            needed[parent] |= needed[variable]

    def work(rows: Bools) -> int:
        is_free = (needed & rows).any(axis=1) & (~seen & rows).any(axis=1)
        return int(rows.sum() * is_free.sum())

    free = needed & ~seen
    rarity = free.mean(axis=1)
    kinds = [free[rarity <= share].any(axis=0) for share in _RARE_SHARES]
    counts = seen.sum(axis=1)
    columns = [v for v in np.argsort(counts, kind="stable") if 0 < counts[v] < seen.shape[1]]
    kinds += [seen[v] for v in columns[:: -(-len(columns) // _COLUMNS_TRIED)]]
    best = min(kinds, key=lambda kind: work(kind) + work(~kind))
    if work(best) + work(~best) >= (1 - _LEAST_SAVING) * work(best | ~best):
        return []
    return [np.flatnonzero(best), np.flatnonzero(~best)]


def _runs(question: RowQuestion, patterns: Ints) -> list[Ints]:
    """Runs of 1, 4, 16 or more patterns of missing cells, whichever a sample shows to be best."""
    n_patterns, ranked = int(patterns.max()) + 1, np.sort(patterns)
    if n_patterns <= _SAMPLES and question.seconds == math.inf:
        return _rows_by(patterns)

    def total_seconds(length: int, pattern: int) -> float:
        rows = np.flatnonzero(patterns // length == pattern // length)
        sample = _about(question, rows)
        planning = math.ceil(n_patterns / length) * sample.planning_seconds
        return planning + sample.seconds * len(patterns) / len(rows)

    samples = np.unique(ranked[len(ranked) // (2 * _SAMPLES) :: -(-len(ranked) // _SAMPLES)])
    for pattern in samples.tolist():
        if (least := total_seconds(1, pattern)) < math.inf:
            break
    else:
        return []
    length = 1
    while 8 * length <= n_patterns and (seconds := total_seconds(4 * length, pattern)) < least:
        length, least = 4 * length, seconds
    # One sample is a rough guide, so the saving must be clear.
    return _rows_by(patterns // length) if 2 * least < question.seconds else []


def _rows_by(keys: Ints) -> list[Ints]:
    return np.split(np.argsort(keys, kind="stable"), np.bincount(keys).cumsum()[:-1])
