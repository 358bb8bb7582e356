"""Which plots a sweep gets, checked before it runs."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from jaxbn.core import InputError
from jaxbn.core.internal import unknown
from jaxbn.sweep._columns import MEASURES, Row
from jaxbn.sweep._config import blamed
from jaxbn.sweep._summary import values_in

_KINDS = ("means", "histogram")
_BEST_ON_X = ("ess", "size", "eta", "top", "kappa", "max_parents", "label", "search", "score")
_MOST_PANELS = 12
"""More panels than this would be too small to read."""

_BEST_IN_PANELS = {"gold": _MOST_PANELS, "size": 4}
"""The settings that the default plot puts in panels, if they have at most this many values."""


def planned_plots(
    given: Sequence[Mapping[str, Any]],
    settings: Sequence[str],
    choices: Sequence[Row],
    columns: Mapping[str, str],
) -> list[dict[str, Any]]:
    """The config's plots with their defaults filled in. If it has none, one plot is chosen."""
    if not given:
        x, *others = _varying(settings, choices) or ["search"]
        fitting = (k for k, most in _BEST_IN_PANELS.items() if _count(choices, k) <= most)
        given = [{"x": x, "panels": next((key for key in fitting if key in others), None)}]
    plots: dict[str, dict[str, Any]] = {}
    for number, each in enumerate(given, 1):
        with blamed(f"[[plot]] {number}"):
            plot = checked_plot(each, settings, choices, columns)
            file = each.get("file", f"{plot['y'][0]}_{plot['x'] or plot['kind']}.png")
            if not isinstance(file, str) or not re.fullmatch(r"\w[\w .-]*\.(png|svg|pdf)", file):
                raise InputError(f"file must be a plain name in .png, .svg or .pdf, not {file!r}")
            if file in plots:
                raise InputError(f"another plot is written to {file}; give this one a file")
        plots[file] = {"file": file, **plot}
    return list(plots.values())


def checked_plot(
    given: Mapping[str, Any],
    settings: Sequence[str],
    choices: Sequence[Row],
    columns: Mapping[str, str],
) -> dict[str, Any]:
    """One plot's `kind`, `x`, `y` and `panels`, checked and with their defaults filled in."""
    kind, x, panels = given.get("kind", "means"), given.get("x"), given.get("panels")
    if kind not in _KINDS:
        raise unknown("kind", kind, _KINDS)
    if panels == "gold" and "gold" not in settings and "kl" in columns:
        panels = None  # a list of gold networks that was cut down to one
    for key, name in {"x": x, "panels": panels}.items():
        if name is not None and name not in settings:
            raise unknown(f"setting for {key}:", name, settings)
    if kind == "histogram" and x is not None:
        raise InputError("a histogram has no use for x; y names its measures")
    if panels is not None and _count(choices, panels) > _MOST_PANELS:
        raise InputError(f"{panels} has too many values for panels: at most {_MOST_PANELS} fit")
    if kind == "means" and x is None:
        x = next((key for key in _varying(settings, choices) if key != panels), "search")
    return {"kind": kind, "x": x, "y": measures_named(given.get("y"), columns), "panels": panels}


def measures_named(given: object, columns: Mapping[str, str]) -> list[str]:
    """The names of one or more measures as a checked list, or the default ones for None."""
    if given is None:
        return ["kl", "structural_difference"] if "kl" in columns else ["log_likelihood", "n_arcs"]
    names: list[Any] = list(given) if isinstance(given, list | tuple) and given else [given]
    known = [name for name in MEASURES if name in columns]
    for name in (name for name in names if name not in known):
        raise unknown("measure", name, known)
    return names


def _count(choices: Sequence[Row], key: str) -> int:
    return len(set(map(str, values_in(choices, key))))


def _varying(settings: Sequence[str], choices: Sequence[Row]) -> list[str]:
    """The settings that take more than one value, those that suit an x axis best coming first."""
    keys = dict.fromkeys((*_BEST_ON_X, *sorted(settings, key=lambda key: key == "gold")))
    return [key for key in keys if _count(choices, key) > 1]
