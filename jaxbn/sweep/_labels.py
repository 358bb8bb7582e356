"""How a sweep's plots name settings, measures and groups of runs."""

from collections.abc import Sequence

from jaxbn.plot.internal import style
from jaxbn.sweep._columns import Row
from jaxbn.sweep._grid import shown
from jaxbn.sweep._summary import grouped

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


def axis_title(name: str) -> str:
    return _TITLES.get(name, name.replace("_", " "))


def named(key: str, value: object) -> str:
    if key == "size" and isinstance(value, int):
        return f"{value:,} cases"
    text = "none" if value is None else shown(value)
    prefix = "" if key in ("gold", "label", "score", "search") else f"{_SYMBOLS.get(key, key)} = "
    return style.printable(prefix + text)


def named_groups(rows: list[Row], keys: Sequence[str]) -> list[tuple[str, list[Row]]]:
    """Group the rows by `keys`, and name each group by as few settings as tell it from the rest."""
    groups = grouped(rows, keys)
    in_name = [key for key in keys if len(grouped(rows, [key])) > 1]
    for key in reversed(in_name.copy()):
        fewer = [each for each in in_name if each != key]
        firsts = [members[0] for members in groups.values()]
        if len(grouped(firsts, fewer)) == len(groups) and _nameable(firsts, fewer):
            in_name = fewer

    def name(row: Row) -> str:
        return ", ".join(named(key, row[key]) for key in in_name if row[key] is not None)

    return [(name(members[0]), members) for members in groups.values()]


def _nameable(rows: list[Row], keys: list[str]) -> bool:
    return all(any(row[key] is not None for key in keys) for row in rows)
