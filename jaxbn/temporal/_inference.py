"""The questions that a dynamic network answers about a long table."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from jaxbn.core import InputError, TooLargeError
from jaxbn.core.internal import (
    Bools,
    DynamicNetwork,
    Floats,
    Ints,
    PathLike,
    Timing,
    check_integer,
    documents,
    label,
    listed,
    notify,
    options_of,
    split_off,
    unknown,
    warn,
)
from jaxbn.io.internal import TableLike, TableOptions
from jaxbn.temporal._generating import as_dynamic, check_size, settings
from jaxbn.temporal._long_table import (
    Column,
    LongTable,
    by_name,
    estimate_columns,
    key_columns,
    value_column,
)
from jaxbn.temporal._methods import Method, ahead_of, exact_path, infer
from jaxbn.temporal._pieces import SMALL_ERROR
from jaxbn.temporal._reading import read_sequences, with_static
from jaxbn.temporal._replay import calibrated
from jaxbn.temporal._sequences import Sequences
from jaxbn.temporal._summaries import MEDIAN, SD, Answers

Model = DynamicNetwork | PathLike

_LARGE_ERROR = 3 * SMALL_ERROR
"""An estimate that still has this error with the most particles is refused."""
_TOO_SHARP = (
    "the observed cells there are too unlikely under the network, or too precise, for its "
    "particles; check them for outliers, or give more draws (--draws)"
)


@documents(*options_of(Method).values())
def filter(
    network: Model, data: TableLike, variables: Iterable[str] | None = None, **options: Any
) -> LongTable:
    """Each variable's distribution at each step, given its subject's steps up to that one.

    Args:
        network: A dynamic network, or its file.
        data: A long table. Cells, steps and whole columns may be missing.
        variables: The variables to report. Default: all.

    Further keywords are the options of `read_table`, and `subject`, `time`, `time_step` and
    `date_format` where they differ from the network's.

    Returns:
        A row for each subject and step, those that the table skips included.
    """
    return _estimated(network, data, variables, options, smooth=False)


def smooth(
    network: Model, data: TableLike, variables: Iterable[str] | None = None, **options: Any
) -> LongTable:
    """Each variable's distribution at each step, given all of its subject's steps.

    It takes the arguments of `filter`.
    """
    return _estimated(network, data, variables, options, smooth=True)


def forecast(
    network: Model,
    data: TableLike,
    steps: int = 1,
    variables: Iterable[str] | None = None,
    *,
    do: Mapping[str, Any] | None = None,
    **options: Any,
) -> LongTable:
    """Each variable's distribution at the steps that follow each subject's last row.

    A learned network's intervals and sds are widened if they failed too often in the table's past.

    Args:
        steps: How many steps to look ahead.
        variables: The variables to report. Default: all that are not static.
        do: Variables that are set by intervention in those steps: each to one value, or to a list
            with a value for each step, in which None leaves it alone.

    The other arguments are those of `filter`.

    Returns:
        `steps` rows for each subject. The column `ahead` counts them from 1.
    """
    model, sequences, how = _prepared(network, data, options)
    asked = _asked(model, sequences.changing if variables is None else variables)
    lengths, steps = sequences.lengths, check_integer("steps", steps, 1)
    check_size(len(lengths) * steps, model)
    everyone, set_to = np.arange(len(lengths)), settings(model, do, steps)
    spans = ahead_of(model, sequences, everyone, lengths, steps, asked)
    rows = _last(spans, steps)
    values, intervened = spans.values.copy(), spans.intervened.copy()
    set_to = np.tile(set_to, (len(lengths), 1))
    values[rows] = np.where(np.isnan(set_to), values[rows], set_to)
    intervened[rows] |= ~np.isnan(set_to)
    spans = dataclasses.replace(spans, values=values, intervened=intervened)
    found = infer(model, spans, [(name,) for name in asked], how)
    figures = _figures(spans, found, _impossible(spans, found), rows)
    by_step = {name: each.reshape(len(lengths), steps, -1) for name, each in figures.items()}
    by_step, widened = calibrated(model, sequences, by_step, how)
    figures = {name: each.reshape(len(rows), -1) for name, each in by_step.items()}
    if widened:
        notify(f"the intervals of {listed(widened)} were widened, as the table's past calls for")
    whole = sequences.spans(everyone, 0, lengths + steps)
    ahead = "ahead", np.tile(np.arange(1, steps + 1), len(lengths))
    return _table(whole, _last(whole, steps), figures, found, rows, ahead)


def most_probable_path(network: Model, data: TableLike, **options: Any) -> LongTable:
    """The table with its missing cells and skipped steps filled by the most probable sequence.

    The states are the jointly most probable (Viterbi 1967), and each number is its median given
    them. An approximate result has each state's own most probable value instead. It takes the
    arguments of `filter`.
    """
    model, sequences, how = _prepared(network, data, options)
    sequences, domain = exact_path(model, sequences, how), sequences.domain
    found = infer(model, sequences, [(name,) for name in domain], how, smooth=True)
    rows, is_impossible = np.arange(len(sequences.values)), _impossible(sequences, found)
    columns = key_columns(sequences, rows)
    for name, figures in _figures(sequences, found, is_impossible, rows, smooth=True).items():
        best = figures[:, MEDIAN] if name in domain.numeric else figures.argmax(axis=1)
        given = sequences.values[:, domain.index(name)]
        columns.append(value_column(domain, name, np.where(np.isnan(figures[:, 0]), given, best)))
    return LongTable(by_name(columns), found.approximate)


def log_likelihood(
    network: Model, data: TableLike, *, per_step: bool = False, **options: Any
) -> Any:
    """Σ weight × ln p(a step's observed cells | the steps before it); -inf if one is impossible.

    A cell that was set by intervention adds no term of its own. With `per_step` the result is a
    `LongTable` of those terms, unweighted, in the column `log_likelihood`, and for an estimate
    their standard errors in `log_likelihood_se`. The other arguments are those of `filter`.
    """
    model, sequences, how = _prepared(network, data, options)
    found = infer(model, sequences, [], how)
    columns = [*key_columns(sequences, np.arange(len(found.logs))), ("log_likelihood", found.logs)]
    if found.approximate:
        errors = np.where(_impossible(sequences, found), 0, found.errors[()])
        if (is_unsure := errors * (sequences.weights > 0) > 2 * _LARGE_ERROR).any():
            raise TooLargeError(f"no estimate for {_places(sequences, is_unsure)}: {_TOO_SHARP}")
        columns.append(("log_likelihood_se", errors))
        total = sequences.weighted_sum(errors**2 * sequences.weights) ** 0.5
        notify(f"the log-likelihood has a standard error of {total:.2g}")
    if per_step:
        return LongTable(by_name(columns), found.approximate)
    return sequences.weighted_sum(found.logs)


def _prepared(
    network: Model, data: TableLike, options: dict[str, Any]
) -> tuple[DynamicNetwork, Sequences, Method]:
    model, given = as_dynamic(network), dict(options)
    how = Method(**split_off(given, options_of(Method)))
    return model, sequences_in(model, data, given), how


def sequences_in(model: DynamicNetwork, data: TableLike, options: Mapping[str, Any]) -> Sequences:
    """A long table in the network's states, read with its timing unless the options say more."""
    given = dict(options)
    timing = dataclasses.replace(model.timing, **split_off(given, options_of(Timing)))
    known = [*options_of(TableOptions), *options_of(Method), *options_of(Timing)]
    for name in given:
        if name not in known:
            raise unknown("option", name, known)
        if name in ("domain", "drop_incomplete"):
            raise InputError(f"{name} does not apply: every row is read, in the network's states")
    reading = {"allow_absent": True, **given, "domain": model.domain}
    return with_static(read_sequences(data, timing, reading), model.static)


def _asked(network: DynamicNetwork, variables: Iterable[str]) -> tuple[str, ...]:
    return network.domain.select([variables] if isinstance(variables, str) else variables).variables


def _estimated(
    network: Model, data: TableLike, variables: Any, options: dict[str, Any], *, smooth: bool
) -> LongTable:
    model, sequences, how = _prepared(network, data, options)
    asked = _asked(model, model.variables if variables is None else variables)
    found = infer(model, sequences, [(name,) for name in asked], how, smooth=smooth)
    rows, is_impossible = np.arange(len(sequences.values)), _impossible(sequences, found)
    figures = _figures(sequences, found, is_impossible, rows, smooth=smooth)
    return _table(sequences, rows, figures, found, rows)


def _last(sequences: Sequences, steps: int) -> Ints:
    """The rows of each subject's last steps."""
    return np.flatnonzero(sequences.steps >= sequences.lengths[sequences.owners] - steps)


def _impossible(sequences: Sequences, found: Answers) -> Bools:
    """[rows] the steps from a subject's first impossible one on. A warning names them."""
    rows = np.arange(len(found.logs))
    latest = np.maximum.accumulate(np.where(found.logs > -np.inf, -1, rows))
    is_impossible: Bools = latest >= sequences.starts[sequences.owners]
    if is_impossible.any():
        names = map(label, sequences.subjects[np.unique(sequences.owners[is_impossible])])
        whose = "the series" if sequences.timing.subject is None else f"subject {listed(names)}"
        cause = (
            "no particle agreed with" if found.approximate else "the network gives probability 0 to"
        )
        warn(f"{cause} {whose}: no estimate")
    return is_impossible


def _figures(
    sequences: Sequences, found: Answers, is_impossible: Bools, rows: Ints, *, smooth: bool = False
) -> dict[str, Floats]:
    """Each variable's figures in these rows, with NaN where they rest on impossible evidence.

    So it is where their standard error is too large, and a warning says so.
    """
    ends = (sequences.starts + sequences.lengths - 1)[sequences.owners[rows]]
    lost = is_impossible[ends if smooth else rows, None]
    figures, is_unsure, names = {}, np.zeros(len(found.logs), bool), []
    for (name,), each in found.figures.items():
        source = ends if smooth and name in sequences.static else rows
        figures[name] = own = np.where(lost, np.nan, each[source])
        if found.approximate:
            errors = found.errors[name,]
            errors[rows] = errors[source]
            spread = (
                own[:, SD] + 1e-12 * abs(own[:, 0]) if name in sequences.domain.numeric else 0.5
            )
            if (unsure := (errors[rows] > _LARGE_ERROR * spread) & ~lost[:, 0]).any():
                own[unsure], is_unsure[rows[unsure]] = np.nan, True
                names.append(name)
    if names:
        warn(f"no estimate of {listed(names)} for {_places(sequences, is_unsure)}: {_TOO_SHARP}")
    return figures


def _places(sequences: Sequences, is_meant: Bools) -> str:
    """Some rows, in words."""
    keys = key_columns(sequences, np.flatnonzero(is_meant))
    first, more = ", ".join(f"{name} {cells[0]}" for name, cells in keys), is_meant.sum() - 1
    return f"{first} and {more:,} more steps" if more else first


def _table(
    sequences: Sequences,
    rows: Ints,
    figures: dict[str, Floats],
    found: Answers,
    source: Ints,
    *more: Column,
) -> LongTable:
    """These rows of the sequences, whose figures come from the `source` rows of the answers."""
    columns = [*key_columns(sequences, rows), *more]
    for name, each in figures.items():
        columns += estimate_columns(sequences.domain, name, each)
        if found.approximate:
            errors = np.where(np.isnan(each[:, 0]), np.nan, found.errors[name,][source])
            columns.append((f"{name}_se", errors))
    return LongTable(by_name(columns), found.approximate)
