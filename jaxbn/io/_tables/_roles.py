"""Reading the columns that are not variables: row weights, interventions and groups.

A cell of the intervention column lists the variables that were set in its row, by name or by
1-based position. Names that could be misread are written as a JSON list.
"""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from jaxbn.core import InputError
from jaxbn.core.internal import Bools, Floats, Groups, notify, unknown
from jaxbn.io._tables._cells import Cells
from jaxbn.io._tables._labels import without_point_zero
from jaxbn.io._tables._options import (
    GROUP_COLUMN,
    INTERVENTION_COLUMN,
    WEIGHT_COLUMN,
    TableOptions,
    option,
)
from jaxbn.io._tables._raw import RawTable
from jaxbn.io._tables._weights import check_counts

_BETWEEN_NAMES = re.compile(r"[,;|+]")
_POSITION = re.compile(r"\d{1,9}", re.ASCII)


def with_roles(table: RawTable, options: TableOptions) -> RawTable:
    """The table with its weights, interventions and groups read, and their columns gone."""

    def column_for(given: str | None, reserved: str, role: str) -> str | None:
        taken = (*options.drop, *(options.columns or ()), *(options.domain or ()))
        if given is not None or reserved not in table.columns or reserved in taken:
            return given
        notify(f"{table.source}: column {reserved!r} holds the {role}")
        return reserved

    def typed(name: str, states: Iterable[str] = ()) -> Cells:
        return Cells(table, name, options, states, as_typed=True)

    weight = column_for(options.weights, WEIGHT_COLUMN, "weights")
    setting = column_for(options.interventions, INTERVENTION_COLUMN, "interventions")
    group = column_for(options.groups, GROUP_COLUMN, "groups")
    roles = [name for name in (weight, setting, group) if name is not None]
    if group is not None:
        if options.drop_incomplete:
            table = complete_rows(table, ~typed(group).missing_rows())
        table = replace(table, groups=read_groups(typed(group)))
    weights, intervened = table.weights, dict(table.intervened)
    if weight is not None:
        own = read_weights(typed(weight))
        if options.weight_kind is None:
            check_counts(own, weight, table, roles)
        weights = own * (1 if weights is None else weights)
    if setting is not None:
        for name, rows in read_interventions(typed(setting, table.columns), roles).items():
            intervened[name] = rows | intervened.get(name, False)
    columns = {name: load for name, load in table.columns.items() if name not in roles}
    return replace(table, columns=columns, weights=weights, intervened=intervened)


def complete_rows(table: RawTable, complete: Bools) -> RawTable:
    if not complete.any():
        raise InputError(f"{table.source} has no complete row to keep: {option('drop_incomplete')}")
    if complete.all():
        return table
    notify(
        f"{table.source}: {np.sum(~complete):,} of {len(complete):,} rows are incomplete, and "
        "are left out"
    )
    n_left_out = table.n_left_out + int(np.sum(~complete))
    return replace(table.take(np.flatnonzero(complete)), n_left_out=n_left_out)


def read_weights(cells: Cells) -> Floats:
    """Each row's weight."""
    numbers = cells.numbers("a weight")
    bad = cells.is_seen & ~(np.isfinite(numbers) & (numbers >= 0))
    if bad.any():
        raise cells.error(bad, "is not a weight, which must be finite and not negative")
    weights: Floats = cells.raw.spread(numbers, np.nan)
    if np.isnan(weights).any():
        raise cells.table.error(cells.name, int(np.isnan(weights).argmax()), "it has no weight")
    return weights


def read_groups(cells: Cells) -> Groups:
    """Each row's group."""
    if (missing := cells.missing_rows()).any():
        raise cells.table.error(
            cells.name,
            int(missing.argmax()),
            f"it has no group ({missing.sum():,} such rows in all); give each one, or leave them "
            f"out with {option('drop_incomplete')}",
        )
    return Groups.of(cells.labels, cells.raw.codes)


def read_interventions(cells: Cells, not_variables: Sequence[str]) -> dict[str, Bools]:
    """For each column that some row sets, the rows that set it."""
    order = list(cells.table.columns)
    # Names that are only positions would hide the 1-based positions.
    names = set() if cells.table.named_by_position else set(order)
    values_that_set: dict[str, Bools] = {}
    for i in np.flatnonzero(cells.is_seen):
        for word in _words(cells.labels[i], names):
            name = word if word in names else _at_position(word, order)
            if name is None or name in not_variables:
                fault = f"{unknown('column', word, order)}" if name is None else f"it is {name!r}"
                raise cells.error(
                    np.arange(len(cells.labels)) == i,
                    f"is neither the name nor the 1-based position of a variable: {fault}",
                )
            if name:
                values_that_set.setdefault(name, np.zeros(len(cells.labels), bool))[i] = True
    return {name: cells.raw.spread(values, False) for name, values in values_that_set.items()}


def intervention_text(names: Sequence[str]) -> str:
    """The cell that `read_interventions` reads as these names."""
    if all(name.isidentifier() and name not in ("NA", "NaN") for name in names):
        return ";".join(names)
    return json.dumps(list(names), ensure_ascii=False)


def _words(text: str, names: set[str]) -> list[str]:
    if text in names:
        return [text]
    if text.startswith("["):
        try:
            return [str(word) for word in json.loads(text)]
        except (ValueError, RecursionError):
            return [text]
    parts = [part.strip() for part in _BETWEEN_NAMES.split(without_point_zero(text))]
    return [word for part in parts for word in ([part] if part in names else part.split())]


def _at_position(word: str, order: list[str]) -> str | None:
    """The column at a 1-based position, which is "" for 0."""
    if not _POSITION.fullmatch(word) or int(word) > len(order):
        return None
    return order[int(word) - 1] if int(word) else ""
