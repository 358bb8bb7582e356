"""Plots of series of runs: a measure's means against a setting, or its histograms.

Runs that agree in every setting are averaged. Each combination of the settings that are neither on
the x axis nor in the panels' titles is one series. The panels of one measure share their scale,
unless that would flatten them all.
"""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator

from jaxbn.plot.internal import new_figure, style, style_axes
from jaxbn.sweep._columns import Row
from jaxbn.sweep._labels import axis_title, named, named_groups
from jaxbn.sweep._scales import scale_panels, spans_decades
from jaxbn.sweep._summary import grouped, mean_and_deviation, values_in

_MARKERS = "osD^vPX<>*"
_MOST_IN_LEGEND = 24
_MOST_TICKS = 13


class _Series(NamedTuple):
    name: str
    rows: list[Row]
    colour: str
    marker: str


def draw_series(
    rows: list[Row], settings: Sequence[str], *, x: str | None, y: list[str], panels: str | None
) -> Figure:
    """Draw a panel for each measure or, with `panels`, a row of panels for each measure.

    Without `x`, the panels are histograms.
    """
    series = _series(rows, [key for key in settings if key not in (x, panels)], x)
    parts = list(grouped(rows, [panels] if panels else []))
    across = len(parts) if panels else min(len(y), 3)
    down = -(-len(y) * len(parts) // across)
    width = 6.4 if across == 1 else 4.2 if across == 2 else 3.3
    figure = new_figure(width * across + 1, 3.1 * down + 0.4)
    legend: dict[str, Any] = {}
    for measure in y:
        heights: dict[Axes, list[float]] = {}
        for part in parts:
            ax = figure.add_subplot(down, across, len(figure.axes) + 1)
            heights[ax] = []
            here = [
                each._replace(rows=[r for r in each.rows if not panels or r[panels] == part[0]])
                for each in series
            ]
            here = [each for each in here if each.rows]
            if x is None:
                ax.sharex(next(iter(heights)))
                legend |= _histogram(ax, here, measure, _finite(rows, measure))
            else:
                legend |= _means(ax, here, x, measure, heights[ax])
            if panels:
                ax.set_title(named(panels, part[0]), size=style.FONT_SIZE)
            style_axes(ax, "y")
        scale_panels(heights)
    if len(series) > 1:
        names = list(legend)[:_MOST_IN_LEGEND]
        figure.legend(
            [legend[name] for name in names],
            [style.printable(name) for name in names],
            loc="outside right center",
            frameon=False,
            fontsize=style.SMALL_FONT_SIZE,
            title=f"{len(names)} of {len(legend)}" if len(names) < len(legend) else None,
        )
    return figure


def _series(rows: list[Row], keys: list[str], x: str | None) -> list[_Series]:
    if x == "label":  # what a label determines is shown on the axis already
        keys = [k for k in keys if len(grouped(rows, [x, k])) > len(grouped(rows, [x]))]
    looks = zip(itertools.cycle(style.SERIES), itertools.cycle(_MARKERS))
    return [_Series(*group, *next(looks)) for group in named_groups(rows, keys)]


def _means(
    ax: Axes, series: list[_Series], x: str, measure: str, heights: list[float]
) -> dict[str, Any]:
    """Draw each series' means with their standard errors, and return the legend's entries.

    The means are added to `heights`.
    """
    values = list(dict.fromkeys(values_in([row for each in series for row in each.rows], x)))
    numeric = all(type(value) in (int, float) for value in values)
    place = {value: value if numeric else i for i, value in enumerate(values)}
    handles: dict[str, Any] = {}
    for i, each in enumerate(series):
        shift = 0 if numeric else 0.5 * ((i + 0.5) / len(series) - 0.5)
        spots = []
        for (value,), rows in grouped(each.rows, [x]).items():
            mean, deviation = mean_and_deviation(values_in(rows, measure))
            if not math.isfinite(mean):
                continue
            heights.append(mean)
            if value is None:  # the setting does not bear on this series
                handles[each.name] = ax.axhline(mean, color=each.colour, linestyle="--", lw=1.2)
            else:
                error = 0 if math.isnan(deviation) else deviation / math.sqrt(len(rows))
                spots.append((place[value] + shift, mean, error))
        if spots:
            along, means, errors = np.array(sorted(spots)).T
            look = each.marker + "-" * numeric
            bars = ax.errorbar(along, means, errors, fmt=look, color=each.colour, ms=3.5, lw=1.2)
            handles[each.name] = bars.lines[0]
    if not numeric:
        labels = [style.wrapped(str(value), 9) for value in values]
        ax.set_xticks(range(len(values)), labels)
        ax.set_xlim(-0.5, len(values) - 0.5)
    elif values:
        _numeric_x(ax, sorted(values))
    ax.set_xlabel(axis_title(x), size=style.FONT_SIZE)
    ax.set_ylabel(axis_title(measure), size=style.FONT_SIZE)
    return handles


def _numeric_x(ax: Axes, values: list[float]) -> None:
    if spans_decades(values):
        ax.set_xscale("log")
    ticks = values[:: -(-len(values) // (_MOST_TICKS if values[-1] < 100 else 7))]
    ax.set_xticks(ticks, [f"{value:g}" for value in ticks])
    ax.xaxis.set_minor_locator(NullLocator())


def _finite(rows: list[Row], measure: str) -> list[float]:
    return [value for value in values_in(rows, measure) if math.isfinite(value)]


def _histogram(
    ax: Axes, series: list[_Series], measure: str, in_all_panels: list[float]
) -> dict[str, Any]:
    """Draw each series' histogram, or a line for a single run, and return the legend's entries."""
    edges = np.histogram_bin_edges(in_all_panels, 20).tolist()
    handles: dict[str, Any] = {}
    for i, each in enumerate(series):
        values = _finite(each.rows, measure)
        if len(values) > 1:
            ax.hist(values, edges, color=each.colour, alpha=0.35, edgecolor="white")
            handles[each.name] = ax.patches[-1]
        elif values:
            # Each marker has a height of its own, so that lines which coincide are both seen.
            top = 1 - 0.5 * i / len(series)
            handles[each.name] = ax.axvline(
                values[0], 0, top, color=each.colour, marker=each.marker, markevery=[1], ms=4.5
            )
    ax.yaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set_xlabel(axis_title(measure), size=style.FONT_SIZE)
    ax.set_ylabel("runs", size=style.FONT_SIZE)
    return handles
