"""Whether a network's rows look like a table's, and its intervals hold what they claim."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxbn.core import InputError
from jaxbn.core.internal import (
    Fraction,
    PositiveCount,
    aligned,
    check_integer,
    listed,
    options_of,
    progress_bar,
)
from jaxbn.inference import sample
from jaxbn.inference.internal import as_mixture
from jaxbn.io.internal import TableLike, as_dataset
from jaxbn.plot.internal import html, style
from jaxbn.trust import _fit_picture
from jaxbn.trust._finding import Columns, Finding, columns_of, counted
from jaxbn.trust._fit_columns import ColumnFit, Histogram, compared, coverage_of
from jaxbn.trust._fit_pairs import PairFit, compared_pairs

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_PAIRED, _PAIRS_KEPT, _PAIRS_SHOWN = 300, 1000, 5
"""Pairs are formed among so many columns, which bounds the memory."""


@dataclass(frozen=True, kw_only=True, repr=False)
class FitCheck(Finding):
    """How a network's sampled rows compare with real ones. `check_fit` returns one.

    Attributes:
        columns: A named tuple for each variable that the table shows, by name. Its fields are the
            columns of `to_pandas()`.
        pairs: A named tuple for each of up to 1,000 pairs of columns, worst first. It has `first`,
            `second`, `cases`, their `real` and `sampled` dependence, `distance` and `chance`.
        histograms: For each variable, the shares that the picture draws.
        n_pairs, n_pairs_beyond_chance: How many pairs were compared, and how many of those differ
            by more than their `chance`.
        level: The probability that each predictive interval claims.
        n_cases, draws: How many real cases and sampled rows were compared.
        n_intervened: The rows that were left out because a variable was set in them.
        is_complete: Whether the compared columns have no missing cell.
    """

    columns: dict[str, ColumnFit]
    pairs: tuple[PairFit, ...]
    histograms: dict[str, Histogram]
    n_pairs: int
    n_pairs_beyond_chance: int
    level: float
    n_cases: float
    draws: int
    n_intervened: int
    is_complete: bool

    @property
    def coverage(self) -> float | None:
        """The mean coverage of the numeric variables, or of all if none is numeric."""
        known = [each for each in self.columns.values() if each.coverage is not None]
        chosen = [each for each in known if each.real_mean is not None] or known
        return sum(each.coverage or 0 for each in chosen) / len(chosen) if chosen else None

    def plot(self) -> "Figure":
        """Draw the columns' distributions, their coverage and the worst pairs."""
        return _fit_picture.draw(self._worst_first(), self.histograms, self.pairs, self.level)

    def _worst_first(self) -> list[ColumnFit]:
        return sorted(self.columns.values(), key=lambda each: each.chance - each.distance)

    def _columns(self) -> Columns:
        return columns_of([*self.columns.values()], ColumnFit._fields)

    def _shown(self) -> tuple[list[str], list[list[str]]]:
        rows = [
            {
                "variable": x.variable,
                "distance": f"{x.distance:.3f}{'*' if x.distance > x.chance else ' '}",
                "chance": f"{x.chance:.3f}",
                "coverage": _percent(x.coverage),
                "impossible": _percent(x.impossible),
                "not whole": _percent(x.not_whole or None),
                "mean": _both(x.real_mean, x.sampled_mean, _digits(x.real_mean, 4)),
                "sd": _both(x.real_sd, x.sampled_sd, _digits(x.real_sd, 3)),
                "commonest": style.printable(x.heap or "", 16),
                "its share": _both(x.real_heap, x.sampled_heap, ".1%"),
            }
            for x in self._worst_first()
        ]
        header = [name for name in rows[0] if any(row[name] for row in rows)]
        return header, [[row[name] for name in header] for row in rows]

    def _shown_pairs(self) -> list[list[str]]:
        """The header, and the worst pairs."""
        rows = [
            [*map(style.printable, each[:2]), *(f"{x:.3f}" for x in each[3:])]
            for each in self.pairs[:_PAIRS_SHOWN]
        ]
        return [["worst pairs", "", "real", "sampled", "distance", "chance"], *rows]

    def _notes(self) -> list[str]:
        notes = [
            f"{self.n_cases:,.10g} real cases against {counted(self.draws, 'sampled row')}, worst "
            "column first. Two figures are real / sampled.",
            "Distance is the share of the cases that are out of place. Chance alone exceeds "
            "the column chance about one time in twenty, and a star marks a distance that does.",
        ]
        if self.coverage is not None:
            notes.append(
                f"Given its parents, a cell's {100 * self.level:g}% interval holds it "
                f"{self.coverage:.1%} of the time. Tied values and states count in part."
            )
        if odd := [name for name, each in self.columns.items() if each.impossible]:
            notes.append(f"Sampled values go beyond the real ones' bounds in {listed(odd)}.")
        if self.pairs:
            worst = self.pairs[0]
            notes.append(
                f"The dependence differs beyond chance in {self.n_pairs_beyond_chance:,} of "
                f"{counted(self.n_pairs, 'pair')}"
                + f", most for {worst.first} and {worst.second}" * (worst.distance > worst.chance)
                + "."
            )
        if not self.is_complete:
            notes.append(
                "Only observed cells are compared, so a column can differ because its gaps depend "
                "on other columns."
            )
        if self.n_intervened:
            notes.append(f"Rows left out because a variable was set: {self.n_intervened:,}.")
        return [*notes, "The rows that a network was fitted to flatter it."]

    def _methods(self) -> str:
        held = ""
        if self.coverage is not None:
            held = (
                f", and {100 * self.level:g}% predictive intervals given the parents held "
                f"{self.coverage:.1%} of the cells"
            )
        return (
            f"The fit was checked by comparing {self.n_cases:,.10g} cases with "
            f"{counted(self.draws, 'sampled row')}, by column and in pairs{held}."
        )

    def __repr__(self) -> str:
        return super().__repr__() + f"\n\n{aligned(self._shown_pairs())}" * bool(self.pairs)

    def _repr_html_(self) -> str:
        header, *rows = self._shown_pairs()
        return super()._repr_html_() + html.table("Dependence", header, rows, "") * bool(rows)


def _percent(share: float | None) -> str:
    return "" if share is None else "<0.1%" if 0 < share < 0.0005 else f"{share:.1%}"


def _digits(value: float | None, digits: int) -> str:
    """A format without an exponent for amounts such as earnings."""
    return ",.0f" if 10 ** (digits - 1) <= abs(value or 0) < 1e12 else f".{digits}g"


def _both(real: float | None, sampled: float | None, form: str) -> str:
    return "" if real is None else f"{real:{form}} / {sampled:{form}}"


def check_fit(
    network: Any,
    data: TableLike,
    *,
    level: Fraction = 0.9,
    draws: PositiveCount = 20_000,
    seed: int = 0,
) -> FitCheck:
    """Compare rows sampled from a network with a table's, by column and in pairs.

    It also finds how often a cell lies in its predictive interval given its parents. A discrete
    variable's interval is the set of its likeliest states.

    Args:
        network: A network, a `Mixture`, a result of `learn`, a network file or an example's name.
        data: A table, which is best one that the network was not fitted to. Cells and whole columns
            may be missing, and other columns are ignored. `read_table` gives it weights.
        level: The probability that each predictive interval claims.
        draws: How many rows are sampled.
        seed: The seed of those rows.

    Example:
        >>> found = check_fit("asia", sample("asia", 2000, seed=1))
        >>> round(found.coverage, 2), found.columns["smoke"].distance < 0.03
        (0.9, True)
    """
    for name, value in {"level": level, "draws": draws}.items():
        options_of(check_fit)[name].check(value)
    mixture = as_mixture(network)
    table = as_dataset(data, mixture.domain, allow_absent=True)
    was_set = np.zeros(len(table), bool) if table.intervened is None else table.intervened.any(1)
    real = table.take((table.weights > 0) & ~was_set)
    names = [name for name in real.variables if not np.isnan(real.column(name)).all()]
    if not names:
        raise InputError(
            "the table has no cell of the network's variables"
            + ", but for rows in which one was set" * bool(was_set.any())
        )
    # A table that was itself sampled with this seed must not meet its own rows.
    rng = np.random.default_rng([check_integer("seed", seed), 1])
    sampled, found = sample(mixture, draws, seed=int(rng.integers(2**31))), {}
    with progress_bar("checking the fit", unit="columns", total=len(names)) as bar:
        for name in names:
            found[name] = compared(
                name, real, sampled, coverage_of(mixture, real, name, level, rng)
            )
            bar.update()
        pairs = compared_pairs(names[:_MOST_PAIRED], real, sampled)
    return FitCheck(
        columns={name: column for name, (column, _) in found.items()},
        pairs=tuple(pairs[:_PAIRS_KEPT]),
        histograms={name: bars for name, (_, bars) in found.items()},
        n_pairs=len(pairs),
        n_pairs_beyond_chance=sum(each.distance > each.chance + 1e-12 for each in pairs),
        level=float(level),
        n_cases=float(real.n_cases),
        draws=int(draws),
        n_intervened=int(was_set.sum()),
        is_complete=bool(real.select(names).is_complete),
    )
