"""Plots of a sweep's measures against its settings.

Runs that agree in every setting are averaged. Each combination of the settings that are neither on
the x axis nor in the panels' titles is one series.
"""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter, NullLocator

from jaxbn.plot.internal import new_figure, style, style_axes
from jaxbn.sweep._columns import Row
from jaxbn.sweep._grid import shown
from jaxbn.sweep._summary import grouped, mean_and_deviation, values_in

_TITLES = {
    "ess": "equivalent sample size N′",
    "eta": "noise η in the prior network",
    "kappa": "κ",
    "size": "cases",
    "top": "structures averaged",
    "label": "",
    "gold": "gold network",
    "kl": "cross entropy (KL, nats)",
    "shd": "SHD between classes",
    "log_likelihood": "held-out log-likelihood per case",
    "n_arcs": "arcs",
    "cpu_seconds": "CPU seconds",
}
_SYMBOLS = {"ess": "N′", "eta": "η", "kappa": "κ"}
_MARKERS = "osD^vPX<>*"
_MOST_IN_LEGEND = 24
_MOST_TICKS = 13
"""The most labels in a legend and on an axis. They are limits for legibility, not tuned."""

_LOGARITHMIC_FROM = 10
"""An axis is logarithmic if its greatest value is more than this many times its least."""


class _Series(NamedTuple):
    name: str
    rows: list[Row]
    colour: str
    marker: str


def draw(
    rows: list[Row],
    settings: Sequence[str],
    *,
    title: str,
    x: str | None,
    y: list[str],
    panels: str | None,
) -> Figure:
    """Draw a panel for each measure or, with `panels`, a row of panels for each measure."""
    series = _series(rows, [key for key in settings if key not in (x, panels)], x)
    cells = list(itertools.product(y, grouped(rows, [panels] if panels else [])))
    across = len(cells) // len(y) if panels else min(len(y), 3)
    down = -(-len(cells) // across)
    width = 6.4 if across == 1 else 4.2 if across == 2 else 3.3
    figure = new_figure(width * across + 1, 3.1 * down + 0.4)
    legend: dict[str, Any] = {}
    for i, (measure, panel) in enumerate(cells, 1):
        ax = figure.add_subplot(down, across, i)
        here = [
            each._replace(rows=[r for r in each.rows if not panels or r[panels] == panel[0]])
            for each in series
        ]
        here = [each for each in here if each.rows]
        if x is None:
            legend |= _histogram(ax, here, measure)
        else:
            legend |= _means(ax, here, x, measure)
        if panels:
            ax.set_title(_named(panels, panel[0]), size=style.FONT_SIZE)
        style_axes(ax, "y")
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
    if title:
        figure.suptitle(style.printable(title, 100), size=style.FONT_SIZE + 1)
    for text in figure.findobj(Text):
        text.set(parse_math=False, usetex=False)
    return figure


def _series(rows: list[Row], keys: list[str], x: str | None) -> list[_Series]:
    """Group the rows by `keys`, and name each group by as few settings as tell it from the rest."""
    if x == "label":  # what a label determines is shown on the axis already
        keys = [k for k in keys if len(grouped(rows, [x, k])) > len(grouped(rows, [x]))]
    groups = grouped(rows, keys)
    in_name = [key for key in keys if len(grouped(rows, [key])) > 1]
    for key in reversed(in_name.copy()):
        fewer = [each for each in in_name if each != key]
        firsts = [members[0] for members in groups.values()]
        if len(grouped(firsts, fewer)) == len(groups) and _nameable(firsts, fewer):
            in_name = fewer

    def name(row: Row) -> str:
        return ", ".join(_named(key, row[key]) for key in in_name if row[key] is not None)

    looks = zip(groups.values(), itertools.cycle(style.SERIES), itertools.cycle(_MARKERS))
    return [_Series(name(members[0]), members, *look) for members, *look in looks]


def _nameable(rows: list[Row], keys: list[str]) -> bool:
    return all(any(row[key] is not None for key in keys) for row in rows)


def _named(key: str, value: object) -> str:
    if key == "size" and isinstance(value, int):
        return f"{value:,} cases"
    text = "none" if value is None else shown(value)
    prefix = "" if key in ("gold", "label", "score", "search") else f"{_SYMBOLS.get(key, key)} = "
    return style.printable(prefix + text)


def _title(name: str) -> str:
    return _TITLES.get(name, name.replace("_", " "))


def _means(ax: Axes, series: list[_Series], x: str, measure: str) -> dict[str, Any]:
    """Draw each series' means with their standard errors, and return the legend's entries."""
    values = list(dict.fromkeys(values_in([row for each in series for row in each.rows], x)))
    numeric = all(type(value) in (int, float) for value in values)
    place = {value: value if numeric else i for i, value in enumerate(values)}
    handles: dict[str, Any] = {}
    heights: list[float] = []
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
    if _spans_decades(heights):
        ax.set_yscale("log")
        few_decades = max(heights) / min(heights) < 2000
        ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if few_decades else (1,)))
        ax.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        ax.yaxis.set_minor_formatter(NullFormatter())
    else:
        ax.ticklabel_format(axis="y", useOffset=False)
    ax.set_xlabel(_title(x), size=style.FONT_SIZE)
    ax.set_ylabel(_title(measure), size=style.FONT_SIZE)
    return handles


def _numeric_x(ax: Axes, values: list[float]) -> None:
    if _spans_decades(values):
        ax.set_xscale("log")
    ticks = values[:: -(-len(values) // (_MOST_TICKS if values[-1] < 100 else 7))]
    ax.set_xticks(ticks, [f"{value:g}" for value in ticks])
    ax.xaxis.set_minor_locator(NullLocator())


def _spans_decades(values: Sequence[float]) -> bool:
    return bool(values) and min(values) > 0 and max(values) / min(values) > _LOGARITHMIC_FROM


def _histogram(ax: Axes, series: list[_Series], measure: str) -> dict[str, Any]:
    """Draw each series' histogram, or a line for a single run, and return the legend's entries."""
    finite = [[v for v in values_in(each.rows, measure) if math.isfinite(v)] for each in series]
    edges = np.histogram_bin_edges([value for values in finite for value in values], 20).tolist()
    handles: dict[str, Any] = {}
    for i, (each, values) in enumerate(zip(series, finite, strict=True)):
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
    ax.set_xlabel(_title(measure), size=style.FONT_SIZE)
    ax.set_ylabel("runs", size=style.FONT_SIZE)
    return handles
