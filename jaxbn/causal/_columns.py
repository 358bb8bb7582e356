"""Columns that must be adjusted for as categories, though the table has them otherwise."""

from collections.abc import Collection

import numpy as np

from jaxbn.causal._question import Question
from jaxbn.core import Dataset, Domain
from jaxbn.core.internal import Floats, Ints, listed, notify

_FEWEST_CODES, _MOST_CODES, _ROWS_FOR_A_CODE = 10, 3000, 2
_SURPRISE, _LARGEST_JUMP = 4.0, 9.0
"""The z-score that shows codes, and the most that one jump adds to it, so that a kink does not."""


def with_groups_as_column(table: Dataset, name: str) -> Dataset:
    """The groups, which are no variable of the table as it is read, as one."""
    assert table.groups is not None
    return with_states(table, name, table.groups.labels, table.groups.numbers)


def with_codes_as_states(table: Dataset, question: Question, declared: Collection[str]) -> Dataset:
    """Whole numbers between whose neighbours the outcome jumps about, as it does between sites."""
    taken, found = {*question.roles, question.outcome, *question.given, *declared}, []
    for name in (name for name in table.domain.numeric if name not in taken):
        cells = table.column(name)
        values = np.unique(cells[~np.isnan(cells)])
        is_repeated = _FEWEST_CODES < len(values) <= min(_MOST_CODES, len(cells) / _ROWS_FOR_A_CODE)
        codes = np.where(np.isnan(cells), np.nan, np.searchsorted(values, cells))
        if is_repeated and not (values % 1).any() and _are_codes(codes, table, question):
            table = with_states(table, name, [f"{each:.0f}" for each in values], codes)
            found.append(name)
    if found:
        notify(
            f"{listed(found)} is adjusted for as categories, because {question.outcome!r} jumps "
            "about between neighbouring values; numeric (--numeric) keeps a column a number"
        )
    return table


def _are_codes(codes: Floats, table: Dataset, question: Question) -> bool:
    outcomes, doses = (table.column(name) for name in (question.outcome, question.treatments[0]))
    rows = ~np.isnan(codes + outcomes + doses) & (table.weights > 0)
    _, places = np.unique(codes[rows], return_inverse=True)
    weights = table.weights[rows] if table.weight_kind == "counts" else np.ones(rows.sum())
    cases = np.bincount(places, weights)

    def split(values: Floats) -> tuple[Floats, float]:
        """Each code's mean, and the variance within the codes."""
        means = np.bincount(places, weights * values) / cases
        squares = float(weights @ (values - means[places]) ** 2)
        return means, squares / max(cases.sum() - len(cases), 1)

    # A number that all but fixes the treatment could not be adjusted for in any other way.
    if len(cases) <= _FEWEST_CODES or split(doses[rows])[1] < doses[rows].var() / 10:
        return False
    means, within = split(outcomes[rows])
    noise = np.convolve(1 / cases, [1, 4, 1], "valid") * within + 1e-12 * outcomes[rows].var()
    jumps = np.minimum(np.diff(means, 2) ** 2 / (noise + 1e-300), _LARGEST_JUMP)
    return bool((jumps.mean() - 1) * np.sqrt(len(jumps) / 4) > _SURPRISE)


def with_states(
    table: Dataset, name: str, states: Collection[str], codes: Floats | Ints
) -> Dataset:
    """The table with this discrete column, in place of any of that name."""
    domain = Domain({**table.domain.to_dict(), name: tuple(states)})
    cells = [codes if v == name else table.column(v) for v in domain]
    was_set = [
        table.was_set(v) if v in table.domain else np.zeros(len(table), bool) for v in domain
    ]
    intervened = None if table.intervened is None else np.transpose(was_set)
    found = Dataset(domain, np.transpose(cells), weights=table.weights, intervened=intervened)
    return found.with_metadata(
        weight_kind=table.weight_kind, groups=table.groups, n_left_out=table.n_left_out
    )
