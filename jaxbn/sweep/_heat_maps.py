"""Heat maps of a measure's means over two settings. One measure's panels share a colour bar."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure
from numpy.typing import NDArray

from jaxbn.plot.internal import new_figure, style
from jaxbn.sweep._columns import Row
from jaxbn.sweep._grid import shown
from jaxbn.sweep._labels import axis_title, named_groups
from jaxbn.sweep._plot_choice import heat_map_runs
from jaxbn.sweep._scales import scale_y, spans_decades
from jaxbn.sweep._summary import grouped, mean_and_deviation, succeeded, values_in

_COLOURS = colormaps["viridis"].with_extremes(bad=style.PAPER)
_DARK_BELOW = 0.55
"""Cells in this lower part of the colour bar take white text."""

# Sizes in inches. A character is one of the small font.
_CHARACTER, _LINE = 0.072, 0.16
_CELL_HEIGHT = 0.36
_SMALLEST_PANEL, _LARGEST_PANEL = (2.4, 1.6), (9.0, 6.0)
_WIDEST_ROW = 14.0


class _Axis(NamedTuple):
    setting: str
    values: list[Any]

    @classmethod
    def of(cls, runs: list[Row], setting: str) -> "_Axis":
        """Numbers are sorted, and words keep the config's order."""
        values = list(dict.fromkeys(values_in(runs, setting)))
        return cls(setting, values if isinstance(values[0], str) else sorted(values))

    @property
    def labels(self) -> list[str]:
        return [
            style.wrapped(value, 9) if isinstance(value, str) else shown(value)
            for value in self.values
        ]


def draw_heat_maps(
    runs: list[Row], settings: Sequence[str], *, x: str, rows: str, y: list[str], panels: str | None
) -> Figure:
    """Draw for each measure a block of maps, one for each combination of the other settings."""
    runs, keys = heat_map_runs(runs, settings, x, rows)
    x_axis, y_axis = _Axis.of(runs, x), _Axis.of(runs, rows)
    maps = named_groups(runs, keys)
    means = [np.array([_means(each, x_axis, y_axis, name) for _, each in maps]) for name in y]
    texts = [_texts(each) for each in means]
    cell = _width_of([*x_axis.labels, *(text for each in texts for text in each.flat)])
    wanted = cell * len(x_axis.values), _CELL_HEIGHT * len(y_axis.values)
    width, height = np.clip(wanted, _SMALLEST_PANEL, _LARGEST_PANEL)
    cell_size = width / len(x_axis.values), height / len(y_axis.values)
    places = _places([members[0] for _, members in maps], keys, panels, int(_WIDEST_ROW // width))
    down, across = np.max(places, axis=0) + 1
    titles = [style.wrapped(name, int(width / _CHARACTER) - 8) for name, _ in maps]
    outer_width = width + _width_of(y_axis.labels) + 0.35
    outer_height = height + 0.65 + _LINE * max(len(title.splitlines()) for title in titles)
    figure = new_figure(outer_width * across + 1.2, outer_height * down * len(y) + 0.3)
    grid = figure.add_gridspec(down * len(y), across)
    for block, measure in enumerate(y):
        finite = means[block][np.isfinite(means[block])].tolist()
        norm = _norm(finite)
        colours = ScalarMappable(norm, _COLOURS)
        axes = [figure.add_subplot(grid[block * down + i, j]) for i, j in places]
        # The bar comes first, because it widens the range of a measure that has a single value.
        bar = figure.colorbar(colours, ax=axes, aspect=12 * down + 4, fraction=0.06, pad=0.02)
        bar.set_label(axis_title(measure), size=style.FONT_SIZE)
        bar.ax.tick_params(labelsize=style.SMALL_FONT_SIZE)
        scale_y(bar.ax, finite)
        fits = _width_of(list(texts[block].flat)) <= cell_size[0] + 1e-9 and cell_size[1] >= _LINE
        for ax, title, values, text in zip(axes, titles, means[block], texts[block], strict=True):
            _draw_cells(ax, values, text if fits else None, norm)
            _label_axes(ax, x_axis, y_axis, cell_size)
            ax.set_title(title, size=style.FONT_SIZE)
    return figure


def _means(runs: list[Row], x_axis: _Axis, y_axis: _Axis, measure: str) -> NDArray[np.float64]:
    """Each cell's mean, or NaN where no run succeeded."""
    cells = grouped(succeeded(runs), [y_axis.setting, x_axis.setting])
    means = np.full((len(y_axis.values), len(x_axis.values)), np.nan)
    for (row, column), members in cells.items():
        place = y_axis.values.index(row), x_axis.values.index(column)
        means[place], _ = mean_and_deviation(values_in(members, measure))
    return means


def _texts(means: NDArray[np.float64]) -> NDArray[np.str_]:
    """The means in three significant digits, or in more if they differ only in later ones."""
    finite = means[np.isfinite(means)]
    spread = np.ptp(finite) / np.abs(finite).max() if finite.any() else 0
    digits = min(max(3, 2 - math.floor(math.log10(spread or 1))), 6)

    def text(mean: float) -> str:
        if not math.isfinite(mean):
            return "" if math.isnan(mean) else str(mean).replace("inf", "∞")
        return f"{mean:,.0f}" if abs(mean) >= 10 ** (digits - 1) else f"{mean:.{digits}g}"

    return np.reshape([text(mean) for mean in means.flat], means.shape)


def _width_of(texts: Sequence[str]) -> float:
    return _CHARACTER * (1.5 + max(len(line) for text in texts for line in text.split("\n")))


def _places(
    firsts: list[Row], keys: Sequence[str], panels: str | None, most_across: int
) -> list[tuple[int, int]]:
    """Each map's row and column, from its first run. The values of `panels` go across."""
    varying = [key for key in keys if key != "label" and len(grouped(firsts, [key])) > 1]
    if panels is None and varying:
        panels = min(varying, key=lambda key: len(grouped(firsts, [key])))
    columns = list(grouped(firsts, [panels] if panels else []))
    others = [key for key in varying if key != panels]
    lines = list(grouped(firsts, others))
    if panels and len(columns) <= most_across and len(lines) * len(columns) == len(firsts):
        return [
            (lines.index(tuple(row[key] for key in others)), columns.index((row[panels],)))
            for row in firsts
        ]
    return [divmod(i, most_across) for i in range(len(firsts))]


def _norm(values: Sequence[float]) -> Normalize:
    kind = LogNorm if spans_decades(values) else Normalize
    return kind(min(values, default=0), max(values, default=1))


def _draw_cells(
    ax: Axes, means: NDArray[np.float64], texts: NDArray[np.str_] | None, norm: Normalize
) -> None:
    edges = [np.arange(n + 1) - 0.5 for n in means.shape[::-1]]
    cells = np.ma.masked_invalid(means)
    ax.pcolormesh(*edges, cells, cmap=_COLOURS, norm=norm, edgecolors="white", linewidth=0.4)
    if texts is None:
        return
    is_dark = np.ma.filled(norm(cells.ravel()) < _DARK_BELOW, False).reshape(means.shape)
    for (i, j), text in np.ndenumerate(texts):
        colour = "white" if is_dark[i, j] else "black"
        ax.text(j, i, text, color=colour, size=style.SMALL_FONT_SIZE, ha="center", va="center")


def _label_axes(ax: Axes, x_axis: _Axis, y_axis: _Axis, cell_size: tuple[float, float]) -> None:
    """Label every column and row, or every few where they are too narrow for that."""
    needed = _width_of(x_axis.labels), _LINE
    for drawn, axis, room, has in zip(
        (ax.xaxis, ax.yaxis), (x_axis, y_axis), needed, cell_size, strict=True
    ):
        step = math.ceil(room / has - 1e-9)
        drawn.set_ticks(range(0, len(axis.values), step), axis.labels[::step])
        drawn.set_label_text(axis_title(axis.setting), size=style.FONT_SIZE)
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0, labelsize=style.SMALL_FONT_SIZE)
