"""Which plots a sweep gets, checked before it runs."""

import contextlib
import re
from collections.abc import Mapping, Sequence
from typing import Any

from jaxbn.core import InputError
from jaxbn.core.internal import listed, unknown
from jaxbn.sweep._columns import MEASURES, Row
from jaxbn.sweep._config import blamed
from jaxbn.sweep._summary import values_in

_KINDS = ("means", "histogram", "heatmap")
_BEST_ON_X = ("ess", "size", "eta", "top", "kappa", "max_parents", "label", "search", "score")
_MOST_PANELS, _MOST_HEAT_MAPS = 12, 36
"""More would be too small to read. Panels stand in one row, and heat maps in several."""

_BEST_IN_PANELS = {"gold": _MOST_PANELS, "size": 4}
"""The settings that the default plot puts in panels, if they have at most this many values."""


def planned_plots(
    given: Sequence[Mapping[str, Any]],
    settings: Sequence[str],
    choices: Sequence[Row],
    columns: Mapping[str, str],
) -> list[dict[str, Any]]:
    """The config's plots with their defaults filled in. If it has none, some are chosen."""
    plots: dict[str, dict[str, Any]] = {}
    for number, each in enumerate(given or _default_plots(settings, choices, columns), 1):
        with blamed(f"[[plot]] {number}"):
            plot = checked_plot(each, settings, choices, columns)
            words = plot["y"][0], plot["x"] or plot["kind"], plot.get("rows")
            file = each.get("file", "_".join(filter(None, words)) + ".png")
            if not isinstance(file, str) or not re.fullmatch(r"\w[\w .-]*\.(png|svg|pdf)", file):
                raise InputError(f"file must be a plain name in .png, .svg or .pdf, not {file!r}")
            if file in plots:
                raise InputError(f"another plot is written to {file}; give this one a file")
        plots[file] = {"file": file, **plot}
    return list(plots.values())


def _default_plots(
    settings: Sequence[str], choices: Sequence[Row], columns: Mapping[str, str]
) -> list[dict[str, Any]]:
    """The main measures against one setting, and their heat maps over N' and η if both vary."""
    x, *others = _varying(settings, choices) or ["search"]
    fitting = (key for key, most in _BEST_IN_PANELS.items() if _count(choices, key) <= most)
    plots = [{"x": x, "panels": next((key for key in fitting if key in others), None)}]
    if {"ess", "eta"} <= set(_varying(settings, _having(choices, "ess", "eta"))):
        heat_map = {"kind": "heatmap", "x": "ess", "rows": "eta"}
        with contextlib.suppress(InputError):  # too many maps are no reason to refuse the sweep
            plots.append(checked_plot(heat_map, settings, choices, columns))
    return plots


def checked_plot(
    given: Mapping[str, Any],
    settings: Sequence[str],
    choices: Sequence[Row],
    columns: Mapping[str, str],
) -> dict[str, Any]:
    """One plot's keys but `file`, checked and with their defaults filled in."""
    kind = given.get("kind", "means")
    x, y, rows, panels = map(given.get, ("x", "y", "rows", "panels"))
    if kind not in _KINDS:
        raise unknown("kind", kind, _KINDS)
    if panels == "gold" and "gold" not in settings and "kl" in columns:
        panels = None  # a list of gold networks that was cut down to one
    for key, name in {"x": x, "rows": rows, "panels": panels}.items():
        if name is not None and name not in settings:
            raise unknown(f"setting for {key}:", name, settings)
    if kind == "heatmap":
        if y in settings:
            raise InputError(f'y names the measures; for the vertical axis, give rows = "{y}"')
        axes = _heat_map_axes(settings, choices, x, rows, panels)
        return {"kind": kind, **axes, "y": measures_named(y, columns), "panels": panels}
    if rows is not None:
        raise InputError('rows is for a heat map: give kind = "heatmap"')
    if kind == "histogram" and x is not None:
        raise InputError("a histogram has no use for x; y names its measures")
    if panels is not None and _count(choices, panels) > _MOST_PANELS:
        raise InputError(f"{panels} has too many values for panels: at most {_MOST_PANELS} fit")
    if kind == "means" and x is None:
        x = next((key for key in _varying(settings, choices) if key != panels), "search")
    return {"kind": kind, "x": x, "y": measures_named(y, columns), "panels": panels}


def _heat_map_axes(
    settings: Sequence[str], choices: Sequence[Row], x: Any, rows: Any, panels: str | None
) -> dict[str, str]:
    """A heat map's `x` and `rows`, with their defaults filled in."""
    free = [key for key in _varying(settings, choices) if key not in (x, rows, panels)]
    if rows is None and "eta" in free and (x is not None or len(free) > 1):
        free.remove(rows := "eta")
    if len(free) < [x, rows].count(None):
        raise InputError("a heat map needs two settings that vary, for x and rows")
    x, rows = x or free.pop(0), rows or free.pop(0)
    if len({x, rows, panels}) < 3:
        raise InputError("x, rows and panels must be different settings")
    runs, keys = heat_map_runs(choices, settings, x, rows)
    if not runs:
        raise InputError(f"no run has both {x} and {rows}, so a heat map of them would be empty")
    if (n_maps := _count_combinations(runs, keys)) > _MOST_HEAT_MAPS:
        varying = [key for key in keys if _count(runs, key) > 1]
        raise InputError(
            f"the combinations of {listed(varying)} make {n_maps:,} heat maps, "
            f"and at most {_MOST_HEAT_MAPS} fit"
        )
    return {"x": x, "rows": rows}


def heat_map_runs(
    runs: Sequence[Row], settings: Sequence[str], x: str, rows: str
) -> tuple[list[Row], list[str]]:
    """The runs that heat maps over `x` and `rows` show, and the settings that part the maps."""
    shown = _having(runs, x, rows)
    keys = [key for key in settings if key not in (x, rows)]
    unlabelled = [key for key in keys if key != "label"]
    # A label such as "BDe{eta}" varies within a map, and must not cut it into strips.
    label_cuts = _count_combinations(shown, keys) > _count_combinations(shown, unlabelled)
    return shown, unlabelled if label_cuts else keys


def measures_named(given: object, columns: Mapping[str, str]) -> list[str]:
    """The names of one or more measures as a checked list, or the default ones for None."""
    if given is None:
        return ["kl", "structural_difference"] if "kl" in columns else ["log_likelihood", "n_arcs"]
    names: list[Any] = list(given) if isinstance(given, list | tuple) and given else [given]
    known = [name for name in MEASURES if name in columns]
    for name in (name for name in names if name not in known):
        raise unknown("measure", name, known)
    return names


def _having(choices: Sequence[Row], *keys: str) -> list[Row]:
    return [each for each in choices if all(each.get(key) is not None for key in keys)]


def _count_combinations(choices: Sequence[Row], keys: Sequence[str]) -> int:
    return len({tuple(str(each.get(key)) for key in keys) for each in choices})


def _count(choices: Sequence[Row], key: str) -> int:
    return len(set(map(str, values_in(choices, key))))


def _varying(settings: Sequence[str], choices: Sequence[Row]) -> list[str]:
    """The settings that take more than one value, those that suit an x axis best coming first."""
    keys = dict.fromkeys((*_BEST_ON_X, *sorted(settings, key=lambda key: key == "gold")))
    return [key for key in keys if _count(choices, key) > 1]
