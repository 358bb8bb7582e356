"""Deciding which state each value of a column stands for.

There are three cases. `seen_states` makes a state of each label in the column, `binned_states` cuts
numbers into intervals, and `matched_states` looks values up among states that are already fixed.
Before the first, `why_not_discrete` catches columns of measurements or identifiers.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from jaxbn.core import InputError
from jaxbn.core.internal import MISSING, Bools, Floats, Ints, listed, notify, warn
from jaxbn.io._tables._bins import BinRule, bin_labels
from jaxbn.io._tables._cells import Cells
from jaxbn.io._tables._intervals import intervals_in, located
from jaxbn.io._tables._labels import as_number, clean, groups_by, natural_key, without_point_zero
from jaxbn.io._tables._options import TableOptions, option
from jaxbn.io._tables._suspects import notice_codes, notice_marks

_MAX_DECIMALS = 32
_MIN_DISTINCT_DECIMALS = 10
_MIN_IDENTIFIERS = 20
_DISTINCT_FRACTION = 0.95
"""When a column is refused as not discrete. All four are round figures, not tuned.

It holds measurements if it has more than 32 different decimals, or at least 10 that differ in over
95% of the cases. It holds identifiers if it has at least 20 values that differ as often.
"""

_MANY_STATES = 50
"""A column with more states than this gets a notice. A round figure, not tuned."""


@dataclass(frozen=True)
class States:
    """A variable's states, and for each value of its column the code of its state."""

    labels: tuple[str, ...]
    codes: Ints
    edges: tuple[float, ...] | None = None


def why_not_discrete(cells: Cells, weights: Floats | None) -> str | None:
    """What an undeclared column holds, if that is measurements or identifiers and not states."""
    distinct = int(cells.is_seen.sum())
    if cells.raw.declared or distinct < _MIN_DISTINCT_DECIMALS:
        return None
    rows = int(cells.raw.counts[:-1][cells.is_seen].sum())
    # In a table of counts, each row may well have a state of its own.
    cases = rows if weights is None else max(rows, weights[~cells.missing_rows()].sum())
    all_differ = distinct > _DISTINCT_FRACTION * cases
    if (all_differ or distinct > _MAX_DECIMALS) and cells.holds_decimals:
        return f"{cells.name!r} holds {distinct:,} different decimal numbers"
    if all_differ and distinct >= _MIN_IDENTIFIERS:
        return f"{cells.name!r} holds {distinct:,} different values in {rows:,} rows"
    return None


def holds_measurements(cells: Cells, weights: Floats | None) -> bool:
    """Whether a column is not discrete because of its many different decimals."""
    return why_not_discrete(cells, weights) is not None and cells.holds_decimals


def seen_states(cells: Cells, options: TableOptions) -> States:
    """The states that the column itself shows or declares."""
    is_state = ~cells.is_missing if cells.raw.declared else cells.is_seen
    totals: Counter[str] = Counter()
    for i in np.flatnonzero(is_state):
        totals[cells.labels[i]] += int(cells.raw.counts[i])
    labels = list(totals) if cells.raw.ordered else sorted(totals, key=natural_key)
    spelling: dict[str, str] = {}
    if options.merge_case:
        for group in groups_by(labels, str.casefold):
            spelling |= dict.fromkeys(group, max(group, key=totals.__getitem__))
        labels = [text for text in labels if spelling.get(text, text) == text]
    if not cells.raw.verbatim:
        _warn_of_odd_labels(labels, cells, options)
    positions = {text: i for i, text in enumerate(labels)}
    codes = [positions.get(spelling.get(text, text), MISSING) for text in cells.labels]
    edges = cells.raw.edges if len(labels) == len(cells.labels) else None
    return States(tuple(labels), np.array(codes, np.int64), edges)


def _warn_of_odd_labels(labels: list[str], cells: Cells, options: TableOptions) -> None:
    column = f"{cells.table.source}, column {cells.name!r}"
    if groups := groups_by(labels, str.casefold):
        warn(
            f"{column}: {listed(text for group in groups for text in group)} differ only in case "
            f"and are separate states; {option('merge_case')} merges them"
        )
    if groups := groups_by(labels, without_point_zero):
        warn(f"{column}: {listed(groups[0])} spell one number and are separate states")
    notice_marks(labels, cells)
    if len(labels) > _MANY_STATES and not cells.raw.declared:
        notify(f"{column} has {len(labels):,} states; see {option('bins')} and {option('drop')}")


def binned_states(
    cells: Cells, rule: BinRule, row_cases: Floats | None, names: Sequence[str] | None
) -> States:
    """Intervals fitted to the column, in which each row counts as `row_cases` cases."""
    numbers = _measurements(cells)
    cases = np.bincount(cells.raw.codes + 1, row_cases, len(numbers) + 1)[1:]
    edges = rule.edges(numbers, cases.astype(np.float64))
    if names is not None and len(names) != len(edges) + 1:
        raise InputError(
            f"column {cells.name!r} is cut into {len(edges) + 1} bins, "
            f"but {len(names)} states are declared for it"
        )
    if len(edges) + 1 < rule.count:
        notify(
            f"{cells.table.source}, column {cells.name!r}: equal values leave "
            f"{len(edges) + 1} bins, not {rule.count}"
        )
    return States(tuple(names or bin_labels(edges)), cut(numbers, edges), edges)


def _measurements(cells: Cells, wanted: Bools | None = None) -> Floats:
    numbers = cells.numbers("binning", wanted)
    notice_codes(numbers, cells)
    return numbers


def cut(numbers: Floats, edges: Sequence[float]) -> Ints:
    return np.where(np.isnan(numbers), MISSING, np.searchsorted(edges, numbers))


def matched_states(
    cells: Cells,
    states: tuple[str, ...],
    edges: tuple[float, ...] | None,
    options: TableOptions,
) -> States:
    """The column in states that are already fixed."""
    if edges is not None and cells.kind != "U":
        return States(states, cut(_measurements(cells), edges), edges)
    codes = np.full(len(cells.is_seen), MISSING)
    for key in spellings(cells, options):
        pending = np.flatnonzero(cells.is_seen & (codes == MISSING))
        if not len(pending):
            return States(states, codes, edges)
        positions = _unique_positions([key(state) for state in states])
        codes[pending] = [positions.get(key(cells.labels[i]), MISSING) for i in pending]
    unmatched: Bools = cells.is_seen & (codes == MISSING)
    if edges is not None and unmatched.any():
        # States named 0, 1, 2 must not catch the measurements 0, 1, 2.
        is_number = cells.reads_as_number()
        measured = unmatched | (cells.is_seen & is_number)
        if options.unknown == "missing":
            measured &= is_number
        codes = np.where(measured, cut(_measurements(cells, measured), edges), codes)
        unmatched &= ~measured
    elif unmatched.any() and (intervals := intervals_in(states)):
        numbers = _measurements(cells, unmatched & cells.reads_as_number())
        codes = np.where(unmatched, located(numbers, intervals), codes)
        unmatched &= codes == MISSING
    if unmatched.any():
        _report_unknown(cells, unmatched, states, options)
    return States(states, codes, edges)


def spellings(cells: Cells, options: TableOptions) -> list[Callable[[str], object]]:
    """Functions that normalise a value or a state for comparison, from strictest to loosest."""
    keys: list[Callable[[str], object]] = [str, clean, without_point_zero]
    # A data frame has parsed TRUE or 01, and no longer knows how it was spelled.
    if options.merge_case or cells.kind == "b" or set(cells.labels) <= {"True", "False"}:
        keys.append(lambda text: clean(text).casefold())
    if cells.kind in "iuf":
        keys.append(as_number)
    return keys


def _unique_positions(keys: list[object]) -> dict[object, int]:
    counts = Counter(keys)
    return {key: i for i, key in enumerate(keys) if counts[key] == 1 and key is not None}


def _report_unknown(
    cells: Cells, unmatched: Bools, states: tuple[str, ...], options: TableOptions
) -> None:
    unknown_labels = [cells.labels[i] for i in np.flatnonzero(unmatched)]
    if options.unknown == "missing":
        notify(
            f"{cells.table.source}, column {cells.name!r}: unknown states are read as missing in "
            f"{cells.raw.counts[:-1][unmatched].sum():,} cells: {listed(unknown_labels)}"
        )
        return
    remedy = "unknown='missing' (--unknown missing) treats such cells as missing"
    if unknown_labels[0].casefold() in {state.casefold() for state in states}:
        remedy = f"{option('merge_case')} ignores case"
    raise cells.error(unmatched, f"is not one of the states {listed(states)}; {remedy}")
