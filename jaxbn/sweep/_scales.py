"""The choice between a linear and a logarithmic scale, for an axis or a colour bar."""

from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

_LOGARITHMIC_FROM = 10
"""A scale is logarithmic if its greatest value is more than this many times its least."""


def spans_decades(values: Sequence[float]) -> bool:
    return bool(values) and min(values) > 0 and max(values) / min(values) > _LOGARITHMIC_FROM


def scale_y(ax: Axes, values: Sequence[float]) -> None:
    """Give the y axis the scale that suits these values, with ticks in plain numbers."""
    if spans_decades(values):
        ax.set_yscale("log")
        few_decades = max(values) / min(values) < 2000
        ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if few_decades else (1,)))
        ax.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        ax.yaxis.set_minor_formatter(NullFormatter())
    else:
        ax.ticklabel_format(axis="y", style="plain", useOffset=False)
