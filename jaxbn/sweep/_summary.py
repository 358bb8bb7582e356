"""Grouping a sweep's rows, and averaging within a group."""

import math
import statistics
from collections.abc import Iterable, Sequence
from typing import Any

from jaxbn.sweep._columns import Row


def grouped(rows: Iterable[Row], keys: Sequence[str]) -> dict[tuple[Any, ...], list[Row]]:
    """The rows by their values of `keys`, in order of first appearance."""
    groups: dict[tuple[Any, ...], list[Row]] = {}
    for row in rows:
        groups.setdefault(tuple(row[key] for key in keys), []).append(row)
    return groups


def succeeded(rows: Iterable[Row]) -> list[Row]:
    return [row for row in rows if row["status"] == "ok"]


def values_in(rows: Iterable[Row], name: str) -> list[Any]:
    return [row[name] for row in rows if row.get(name) is not None]


def mean_and_deviation(values: Sequence[float]) -> tuple[float, float]:
    """The mean and the sample standard deviation. Either is NaN if it is not defined."""
    mean = sum(values) / len(values) if values else math.nan
    return mean, statistics.stdev(values) if len(values) > 1 and math.isfinite(mean) else math.nan
