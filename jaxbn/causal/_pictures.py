"""Pictures of effects and of counterfactuals."""

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxbn.causal._contrasts import Contrast, Point
from jaxbn.core.internal import Floats
from jaxbn.plot.internal import new_figure, style, style_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_ROWS = 40
"""A picture shows at most this many rows, so that it fits on a page."""

_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False, "size": style.SMALL_FONT_SIZE}
_BAR: dict[str, Any] = {"color": style.SKY, "linewidth": 7}


def forest(
    title: str,
    measure: str,
    level: float | None,
    names: Sequence[str],
    rows: Sequence[Contrast],
    curve: Sequence[Point],
    curve_labels: tuple[str, str],
) -> "Figure":
    """A line for each contrast with the unadjusted difference below it, and then any curve."""
    if len(rows) > _MOST_ROWS:
        measure += f" (the first {_MOST_ROWS} of {len(rows)} rows)"
    names, rows = names[:_MOST_ROWS], rows[:_MOST_ROWS]
    figure, ax = _chart(title, names, measure)
    at = np.arange(len(rows)) - 0.12

    def of(field: str) -> Any:
        return np.array([getattr(row, field) for row in rows], float)

    ax.axvline(0, color=style.SLATE, linewidth=0.8)
    if level is not None:
        ax.hlines(at, of("low"), of("high"), **_BAR, label=f"{100 * level:g}% interval")
        ax.hlines(at + 0.3, of("unadjusted_low"), of("unadjusted_high"), color=style.GREY)
    if (of("least") < of("most")).any():
        ends: dict[str, Any] = {"marker": "|", "markersize": 9, "color": style.BLUE}
        lines = ax.plot([of("least"), of("most")], [at, at], **ends)
        lines[0].set_label("range over undecided arcs")
    else:
        ax.plot(of("difference"), at, "o", color=style.BLUE, label="effect")
    ax.plot(of("unadjusted"), at + 0.3, "x", color=style.VERMILION, label="unadjusted")
    if curve:
        height = figure.get_figheight()
        figure.set_figheight(height + 2.8)
        grid = figure.add_gridspec(2, 1, height_ratios=[height - 1.1, 2.6])
        ax.set_subplotspec(grid[0])
        _curves(figure.add_subplot(grid[1]), curve, curve_labels)
    return _with_key(figure)


def _curves(ax: "Axes", curve: Sequence[Point], labels: tuple[str, str]) -> None:
    """A line with a band for each subgroup and state."""
    lines: dict[str, list[tuple[float | None, ...]]] = {}
    for dose, group, state, *figures in curve:
        lines.setdefault(", ".join(filter(None, [group, state])), []).append((dose, *figures))
    drawn = []
    for points, colour in zip(lines.values(), itertools.cycle(style.SERIES)):
        doses, means, lows, highs = np.array(points, float).T
        ax.fill_between(doses, lows, highs, color=colour, alpha=0.25, linewidth=0)
        drawn += ax.plot(doses, means, color=colour, marker="o", markersize=2.5)
    if len(lines) > 1:
        key = ax.legend(drawn, [style.printable(x, 30) for x in lines], frameon=False)
        for text in key.get_texts():
            text.set(**_TEXT)
    style_axes(ax, "both")
    ax.set_xlabel(style.printable(labels[0]), **_TEXT)
    ax.set_ylabel(style.printable(labels[1], 40), **_TEXT)


def overlap(
    levels: Sequence[str],
    chance_of: str,
    counts: Floats,
    balance: Sequence[tuple[str, Any, float, float]],
) -> "Figure":
    """Mirrored histograms of [2, bins] chances, beside each variable's standardised differences."""
    shown = balance[: _MOST_ROWS // 2]
    figure = new_figure(8.5, max(3.0, 1.3 + 0.22 * len(shown)))
    left, right = figure.subplots(1, 2)
    edges = np.linspace(0, 1, counts.shape[1] + 1)
    for name, own, sign, colour in zip(
        levels, counts, (-1, 1), (style.GREY, style.SKY), strict=True
    ):
        left.stairs(sign * own / own.sum(), edges, fill=True, color=colour)
        words = f"{style.printable(name, 36)} ({own.sum():,.0f} cases)"
        left.text(
            0.98,
            0.5 + 0.45 * sign,
            words,
            transform=left.transAxes,
            ha="right",
            va="center",
            **_TEXT,
        )
    reach = 1.3 * (counts / counts.sum(axis=1, keepdims=True)).max()
    left.set(xlim=(0, 1), ylim=(-reach, reach))
    left.yaxis.set_major_formatter(lambda share, _: f"{abs(share):.0%}")
    style_axes(left, "y")
    left.set_xlabel(f"chance of {style.printable(chance_of, 36)}, against the control", **_TEXT)
    names, _, before, after = zip(*shown, strict=True)
    _name_rows(right, names)
    right.axvspan(-0.1, 0.1, color=style.MIST)
    right.plot(before, range(len(shown)), "x", color=style.VERMILION, label="before weighting")
    right.plot(after, range(len(shown)), "o", color=style.BLUE, label="after weighting")
    part = f" (the largest {len(shown)} of {len(balance)})" * (len(shown) < len(balance))
    right.set_xlabel(f"standardised difference{part}", **_TEXT)
    return _with_key(figure)


def two_worlds(
    title: str,
    measure: str,
    names: Sequence[str],
    rows: Sequence[tuple[float | None, float, float]],
    spread: str,
) -> "Figure":
    """A line for each world, with a point if there is one, and a bar from a low to a high end."""
    figure, ax = _chart(title, names, measure)
    points, lows, highs = np.array(rows, float).T
    if (lows < highs).any():
        ax.hlines(range(len(rows)), lows, highs, **_BAR, label=spread)
    ax.plot(points, range(len(rows)), "o", color=style.BLUE, label="value")
    return _with_key(figure)


def _chart(title: str, names: Sequence[str], measure: str) -> tuple["Figure", "Axes"]:
    figure = new_figure(6.5, 1.5 + 0.42 * len(names))
    ax = figure.add_subplot()
    _name_rows(ax, names)
    ax.set_xlabel(style.printable(measure), **_TEXT)
    figure.suptitle(style.printable(title, 90), **_TEXT | {"size": style.FONT_SIZE})
    return figure, ax


def _name_rows(ax: "Axes", names: Sequence[str]) -> None:
    style_axes(ax, "x")
    ax.set_yticks(range(len(names)), [style.printable(name, 44) for name in names], **_TEXT)
    ax.set_ylim(len(names) - 0.4, -0.6)


def _with_key(figure: "Figure") -> "Figure":
    figure.legend(loc="outside lower center", ncols=3, frameon=False, fontsize=_TEXT["size"])
    return figure
