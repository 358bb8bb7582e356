"""The choice between a linear and a logarithmic scale, for an axis or a colour bar."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

_LOGARITHMIC_FROM = 10
"""A scale is logarithmic if its greatest value is more than this many times its least."""
_FLAT = 0.02
"""A panel that fills less than this share of its height shows nothing."""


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


def scale_panels(heights: Mapping[Axes, Sequence[float]]) -> None:
    """Give panels of these heights one scale, or each its own if on one they would all be flat."""
    first, *others = heights
    together = [height for each in heights.values() for height in each]
    on_scale = np.log if together and spans_decades(together) else np.asarray
    spans = [np.ptp(on_scale(each)) for each in (*heights.values(), together) if each]
    if spans and 0 < max(spans[:-1]) < _FLAT * spans[-1]:
        for ax, own in heights.items():
            if own:
                scale_y(ax, own)
        return
    for ax in others:
        ax.sharey(first)
    first.autoscale(axis="y")
    if together:
        scale_y(first, together)
