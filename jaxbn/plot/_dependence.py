"""A picture of how a variable depends on each of its parents."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxbn.core import Domain, Network
from jaxbn.core.internal import label
from jaxbn.io.internal import as_network
from jaxbn.plot import _style as style
from jaxbn.plot._chart import name_states, new_figure, style_axes
from jaxbn.plot._influence import BAND, Curve, Influences

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_PANEL, _PANELS_IN_A_ROW, _LEAST_WIDTH = (2.5, 2.1), 3, 4.6
"""Lengths are in inches. They only affect the look."""

_MARKERS = "osD^v<>"
_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False, "size": style.SMALL_FONT_SIZE}


def dependence(network: object, variable: object, *, seed: int = 0) -> "Figure":
    """Draw how a variable depends on each of its parents, in a panel for each.

    A number has its mean and a band that holds 90% of its values. A discrete variable has the
    probabilities of its states, or of the seven commonest. A panel sets one parent, and averages
    over the others as the network draws them.

    Args:
        network: A network, a result of `learn`, a network file or an example's name. For a dynamic
            network, pass its `transition`.
        variable: The name of a variable, which may have any kind of family.
        seed: The seed of the draws.

    Example:
        >>> [ax.get_xlabel() for ax in dependence("asia", "dysp").axes]
        ['bronc', 'either']
    """
    net = as_network(network)
    net.domain.index(variable)
    return draw_dependence(net, label(variable), Influences(net, seed))


def draw_dependence(network: Network, child: str, influences: Influences) -> "Figure":
    domain, parents = network.domain, network.dag.parents(child)
    curves = {parent: influences.curve(parent, child) for parent in parents or (None,)}
    n_rows = math.ceil(len(curves) / _PANELS_IN_A_ROW)
    n_columns = math.ceil(len(curves) / n_rows)
    figure = new_figure(max(0.5 + _PANEL[0] * n_columns, _LEAST_WIDTH), 0.8 + _PANEL[1] * n_rows)
    shares = influences.curve(None, child).heights[0]
    shown = np.sort(np.argsort(-shares, kind="stable")[: len(style.SERIES)])
    for i, (parent, curve) in enumerate(curves.items()):
        ax = figure.add_subplot(n_rows, n_columns, i + 1, sharey=figure.axes[0] if i else None)
        style_axes(ax, "y")
        is_line = parent in domain.numeric
        if child in domain.numeric:
            _draw_mean(ax, curve, is_line)
        else:
            _draw_states(ax, curve, is_line, {k: domain.states(child)[k] for k in shown.tolist()})
        _name_parent(ax, domain, parent)
        if i % n_columns == 0:
            measure = child if child in domain.numeric else "probability"
            ax.set_ylabel(style.printable(measure, 32), **_TEXT)
    if child not in domain.numeric:
        figure.axes[0].set_ylim(bottom=0)
    title = style.printable(child, 36)
    title = f"How {title} depends on each parent" if parents else f"{title} has no parents"
    figure.suptitle(title, **_TEXT | {"size": style.FONT_SIZE, "weight": "bold"})
    lines = [*figure.axes[0].lines, *figure.axes[0].collections]
    labels = [str(each.get_label()).strip() for each in lines]
    entry = 0.6 + 0.075 * max(map(len, labels))  # inches
    key = figure.legend(
        lines,
        labels,
        loc="outside lower center",
        ncols=int(np.clip(figure.get_figwidth() // entry, 1, 2 + n_columns)),
        frameon=False,
    )
    for text in key.get_texts():
        text.set(**_TEXT)
    return figure


def _draw_mean(ax: "Axes", curve: Curve, is_line: bool) -> None:
    (mean, low, high), name = curve.heights.T, f"{BAND[1] - BAND[0]:.0%} of the values"
    if is_line:
        ax.fill_between(curve.at, low, high, color=style.LIGHT_BLUE, linewidth=0, label=name)
    else:
        width = min(9, 90 / len(mean))
        ax.vlines(curve.at, low, high, color=style.LIGHT_BLUE, linewidth=width, label=name)
    ax.plot(curve.at, mean, "-" if is_line else "o", color=style.BLUE, markersize=4, label="mean")


def _draw_states(ax: "Axes", curve: Curve, is_line: bool, states: dict[int, str]) -> None:
    for i, (k, state) in enumerate(states.items()):
        look: dict[str, Any] = {"markevery": (i, 8)} if is_line else {"linestyle": ":", "lw": 0.8}
        look |= {"color": style.SERIES[i], "marker": _MARKERS[i], "markersize": 4, "clip_on": False}
        # The space keeps matplotlib from hiding a name that starts with an underscore.
        ax.plot(curve.at, curve.heights[:, k], label=f" {style.printable(state, 18)}", **look)


def _name_parent(ax: "Axes", domain: Domain, parent: str | None) -> None:
    if parent is None:
        ax.set_xticks([])
        return
    ax.set_xlabel(style.printable(parent, 36), **_TEXT)
    if parent in domain.numeric:
        ax.locator_params(axis="x", nbins=5)
        return
    name_states(ax, domain.states(parent))
