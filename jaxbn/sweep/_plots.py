"""Drawing a plot that `_plot_choice` has checked."""

from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.figure import Figure
from matplotlib.text import Text

from jaxbn.plot.internal import style
from jaxbn.sweep._columns import Row
from jaxbn.sweep._heat_maps import draw_heat_maps
from jaxbn.sweep._series import draw_series
from jaxbn.sweep._summary import succeeded


def draw(runs: list[Row], settings: Sequence[str], plot: Mapping[str, Any], title: str) -> Figure:
    options = {key: value for key, value in plot.items() if key != "kind"}
    if plot["kind"] == "heatmap":
        figure = draw_heat_maps(runs, settings, **options)
    else:
        figure = draw_series(succeeded(runs), settings, **options)
    if title:
        figure.suptitle(style.printable(title, 100), size=style.FONT_SIZE + 1)
    for text in figure.findobj(Text):
        text.set(parse_math=False, usetex=False)
    return figure
