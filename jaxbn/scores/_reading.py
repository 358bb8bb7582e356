"""Reading a table for a score.

What the score's prior network declares wins. A score or a method that was made for categories
takes whole numbers as codes, if the whole table can then be read as categories.
"""

import contextlib
from collections.abc import Mapping
from typing import Any

from jaxbn.core import Dataset, InputError
from jaxbn.core.internal import Bools, Floats, each_notice_once, listed, notify
from jaxbn.io.internal import (
    RawTable,
    TableLike,
    TableOptions,
    code_table,
    measured_columns,
    read_raw,
)
from jaxbn.scores._base import DecomposableScore

_FEW_CODES = 10


def read_for(
    score: DecomposableScore, data: TableLike, table_options: Mapping[str, Any]
) -> Dataset:
    """Read a table for a score. Numeric columns that its prior network bins are binned alike."""
    if isinstance(data, Dataset) and not table_options:
        return score.aligned(data)
    return code_for(score, read_raw(data, TableOptions(**table_options)), table_options)


def code_for(
    score: DecomposableScore,
    raw: RawTable,
    table_options: Mapping[str, Any],
    bin_rows: Bools | Floats | None = None,
) -> Dataset:
    """The second half of `read_for`. `bin_rows` is as in `code_table`."""
    given = {**table_options, **_declared_by_prior(score, raw, TableOptions(**table_options))}
    options = TableOptions(**given)
    is_decided = options.numeric is not None or options.domain is not None or options.transform
    if is_decided or score.column_needs == "any":
        return score.aligned(code_table(raw, options, bin_rows=bin_rows))
    with each_notice_once():
        table = None
        with contextlib.suppress(InputError):  # if not for a measurement, it is raised below
            given["numeric"] = []
            table = code_table(raw, TableOptions(**given), bin_rows=bin_rows)
        codes = [] if table is None else _coded_numbers(table, raw, options)
        if table is None or (
            score.column_needs == "one kind" and len(codes) == len(table.variables)
        ):
            table = code_table(raw, options, bin_rows=bin_rows)
        elif codes:
            notify(
                f"{raw.source}: this score or method needs categories, so the numbers in "
                f"{listed(codes)} are read as codes; if they are amounts, use bins (--bins)"
            )
    return score.aligned(table)


def _coded_numbers(table: Dataset, raw: RawTable, options: TableOptions) -> list[str]:
    """The columns whose many states are numbers, though nothing declared them to be."""
    return [
        name
        for name in table.variables
        if name not in table.domain.numeric and name not in options.states
        if len(states := table.domain.states(name)) > _FEW_CODES
        if all(state.strip("+-").replace(".", "", 1).isdigit() for state in states)
        if not raw.columns[name]().declared
    ]


def _declared_by_prior(
    score: DecomposableScore, raw: RawTable, options: TableOptions
) -> dict[str, Any]:
    """The options that give columns the kinds, states and bins of the score's prior network."""
    prior = score.prior_network
    if prior is None or options.domain is not None:
        return {}
    declared: dict[str, Any] = {}
    if numeric := prior.domain.numeric:
        asked = ("auto",) if options.numeric is None else options.numeric
        declared["numeric"] = (*asked, *(name for name in numeric if name in raw.columns))
    if not prior.domain.discrete.variables:
        return declared
    measured = [] if options.bins else measured_columns(raw, prior.domain.discrete, options)
    states = {
        name: each
        for name, each in prior.domain.discrete.to_dict().items()
        if name in raw.columns and name != options.groups
        if name in measured or any(map(str.isdigit, "".join(each)))  # it could pass for numeric
    }
    edges = {name: each for name, each in prior.domain.bins.items() if name in measured}
    return declared | {"states": states | dict(options.states)} | ({"bins": edges} if edges else {})
