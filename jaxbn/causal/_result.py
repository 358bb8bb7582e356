"""What `effect` returns, and how it is shown."""

import dataclasses
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from jaxbn.causal import _pictures, _wording
from jaxbn.causal._contrasts import Contrast, Gap, Point
from jaxbn.causal._finding import CausalFinding, Columns, number_format
from jaxbn.causal._graph import Names
from jaxbn.causal._overlap import Overlap
from jaxbn.causal._question import Estimand, as_text, main_row
from jaxbn.core import Dag, Dataset, InputError
from jaxbn.core.internal import Arc
from jaxbn.learning import LearnResult
from jaxbn.learning.internal import Recipe
from jaxbn.trust import Record, record
from jaxbn.trust.internal import learn_to_the_end

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_LISTED = 8


class Alternative(NamedTuple):
    """One way to direct the undecided arcs. See `Effect`."""

    arcs: tuple[Arc, ...]
    adjustment_set: Names | None
    differences: tuple[float, ...]


@dataclass
class Learner:
    """The structure behind an estimate, which is learned only if it is needed."""

    recipe: Recipe
    table: Dataset
    found: LearnResult | None = None

    def get(self) -> LearnResult:
        if self.found is None:
            self.found = learn_to_the_end(self.recipe, self.table)
        return self.found


@dataclass(frozen=True, kw_only=True, repr=False)
class Effect(CausalFinding):
    """The effect of a treatment on an outcome. `effect` returns one.

    Each row of `effects` compares the level `treated` with the level `control`. `if_treated` and
    `if_control` are the outcome's mean, or the probability of its `state`, if every case had that
    level. Their `difference` has the interval `low` to `high`, and their `ratio` has `ratio_low` to
    `ratio_high`. `unadjusted`, `unadjusted_low`, `unadjusted_high` and `unadjusted_ratio` compare
    the cases as they were treated. A figure that does not exist is None. With `by` a row is about
    one `group`, and with a mediator about one `part`: "total", "direct" or "indirect".

    A hidden confounder would bring the difference to 0 if it explained the share `robustness` of
    the variance that is left in both the treatment and the outcome, and it would bring the interval
    to 0 with `interval_robustness`. For a probability, `e_value` is the risk ratio with each that
    it would need.

    If some arcs are `undecided`, the difference can be anything from `least` to `most`, and the
    intervals span all `alternatives`. The other figures are then those of the first alternative.

    Attributes:
        treatment, outcome: Their names.
        subgroup: The conditions that were given, in words.
        effects: A row for each treated level, and for each state of a discrete outcome.
        gaps: With `by`, how far each `group`'s effect is above that of the `other`, which is the
            first. A row has `treated`, `state`, `part`, `difference`, `low` and `high` too.
        curve: For a dose, the outcome's `mean` from `low` to `high` if every case had each `dose`.
            A row has `group` and `state` too.
        estimand, by, mediator, instruments: As they were asked for, or found in the structure.
        method: "adjustment" or "instrument"; with unobserved causes also "formula" or "linear
            formula"; "posterior" with a prior network; on a fitted network "exact" or "weighting";
            or "ruled out" by the user's structure or knowledge.
        overlap: How alike the groups are before and after weighting, if anything was adjusted for.
        instrument_strength: The F statistic of the instruments' hold on the treatment.
        level: The intervals' nominal probability. None on a network, which gives no intervals.
        adjustment_set: The variables that were adjusted for, or None if there was no adjusting.
        formula: What was estimated, where no adjustment set is valid.
        unobserved: The given structure's unobserved variables and common causes.
        selected: Its variables that decided which cases are in the table.
        undecided: The arcs at the treatment whose direction is open, and matters.
        alternatives: For each way to direct those, its `arcs`, its `adjustment_set`, and its
            `differences`, one for each row of `effects`.
        cautions: Sentences about kinds of case that are never treated, and doubtful directions.
        n_cases, n_groups: How many cases and groups the estimate is from. Survey weights make
            the first an effective number.
        n_blocks: How many blocks the rows were cut into, if they depend on their neighbours.
        excluded: How many rows are not among the cases, by the reason. Those that lack the
            treatment or the outcome still count in the population.
        n_dropouts: How many rows lack the outcome, and were weighted for.
        n_imputed: How many missing cells of the variables that were used were imputed.
        replicates: How many resamples the structure was learned from.
        stop_reason: "finished", or "time_limit" or "interrupted" if those were cut short.
    """

    treatment: str
    outcome: str
    subgroup: Names
    effects: tuple[Contrast, ...]
    gaps: tuple[Gap, ...]
    curve: tuple[Point, ...]
    estimand: Estimand
    by: str | None
    mediator: str | None
    instruments: Names
    method: Literal[
        "adjustment",
        "instrument",
        "formula",
        "linear formula",
        "posterior",
        "exact",
        "weighting",
        "ruled out",
    ]
    overlap: Overlap | None = None
    instrument_strength: float | None = None
    level: float | None = None
    adjustment_set: Names | None = None
    formula: str | None = None
    unobserved: Names = ()
    selected: Names = ()
    undecided: tuple[Arc, ...] = ()
    alternatives: tuple[Alternative, ...] = ()
    cautions: tuple[str, ...] = ()
    n_cases: float | None = None
    n_groups: int | None = None
    n_blocks: int | None = None
    excluded: Mapping[str, int] = dataclasses.field(default_factory=dict)
    n_dropouts: int = 0
    n_imputed: int = 0
    replicates: int = 0
    stop_reason: str = "finished"
    _learned: Learner | None = dataclasses.field(default=None, compare=False)
    _treatments: Names
    _from_tiers: bool = False
    _left_out: Mapping[str, int] = dataclasses.field(default_factory=dict)
    _n_surveyed: int | None = None  # the rows, if n_cases is a sum of scaled survey weights
    _given: tuple[Dataset, Dag, dict[str, Any]] | None = dataclasses.field(
        default=None, compare=False
    )

    @property
    def learned(self) -> LearnResult | None:
        """What `learn` gives on the table, unless the structure was given or was not needed.

        Where the knowledge settles what is adjusted for, it is learned on first use.
        """
        return None if self._learned is None else self._learned.get()

    @property
    def assumptions(self) -> tuple[str, ...]:
        """What must be true for the figures to be an effect. The table cannot show any of it."""
        return _wording.assumptions(self)

    def plot(self) -> "Figure":
        """Draw each difference with its interval, beside the unadjusted one, and a dose's curve."""
        names = [", ".join(self._names(row)) for row in self.effects]
        what = "mean" if self.effects[0].state is None else "probability"
        curve = () if self.undecided or self.method == "ruled out" else self.curve
        if len(states := [*dict.fromkeys(each.state for each in curve)]) == 2:
            curve = tuple(each for each in curve if each.state == states[main_row(states)])
        labels = self.treatment, f"{what} of {self.outcome}"
        if len(states) == 2:
            labels = self.treatment, f"{labels[1]}={curve[0].state}"
        return _pictures.forest(
            _wording.title(self),
            f"difference in {what}",
            self.level,
            names,
            self.effects,
            curve,
            labels,
        )

    def _names(self, row: Contrast) -> list[str]:
        return [*self._key(row).values()]

    def _key(self, row: Contrast) -> dict[str, str]:
        """What tells a row from the others, by its column's heading."""
        state = None if row.state is None else f"{self.outcome}={row.state}"
        levels = f"{as_text(row.treated)} vs {as_text(row.control)}"
        cells = {"group": row.group, "levels": levels, "outcome": state, "effect": row.part}
        return {name: cell for name, cell in cells.items() if cell is not None}

    def _columns(self) -> Columns:
        return {name: [getattr(row, name) for row in self.effects] for name in Contrast._fields}

    def _format(self) -> Callable[..., str]:
        figures = (
            x for row in self.effects for x in (row.least, row.most, row.unadjusted, row.low)
        )
        return number_format(figures, 0 if self.effects[0].state is None else 3)

    def _shown(self) -> tuple[list[str], list[list[str]]]:
        number, ratio = self._format(), number_format([1.0])

        rows = []
        for row in self.effects:
            difference, figures = number(row.difference), (row.if_treated, row.if_control)
            if self.undecided:
                difference = f"{number(row.least)} to {number(row.most)}"
            cells = {
                "if treated": number(figures[0]),
                "if control": number(figures[1]),
                "difference": difference + _between(number, row.low, row.high),
                "ratio": ratio(row.ratio) + _between(ratio, row.ratio_low, row.ratio_high),
                "unadjusted": number(row.unadjusted)
                + _between(number, row.unadjusted_low, row.unadjusted_high),
            }
            if row.state is None and row.ratio_high == math.inf:  # the control's mean may be 0
                cells["ratio"] = ""
            rows.append(self._key(row) | cells)
        # No one alternative is shown as if it were the answer.
        hidden = ("if treated", "if control", "ratio") if self.undecided else ()
        names = [name for name in rows[0] if name not in hidden and any(x[name] for x in rows)]
        header = [self.treatment if name == "levels" else name for name in names]
        return header, [[row[name] for name in names] for row in rows]

    def _notes(self) -> list[str]:
        intervals = "" if self.level is None else f", with {100 * self.level:g}% intervals"
        return [
            f"{_wording.title(self)}{intervals}.",
            *self._gaps(),
            *self._open_directions(),
            *_wording.estimator(self, in_full=False),
            *self._checks(),
            *(f"Caution: {each}" for each in self.cautions),
            f"Assumed: {' '.join(self.assumptions)}",
        ]

    def _checks(self) -> list[str]:
        balance = [] if self.overlap is None or self.undecided else [self.overlap._methods()]
        return [*balance, *_wording.robustness(self), *_wording.rows_used(self)]

    def _gaps(self) -> list[str]:
        """Those of the state that a sentence quotes."""
        state = self.effects[main_row([row.state for row in self.effects])].state
        number, gaps = self._format(), [each for each in self.gaps if each.state == state]
        has_levels, lines = len({each.treated for each in gaps}) > 1, []
        for each in gaps[:_MOST_LISTED] if not self.undecided else ():
            of = f" of {as_text(each.treated)}" * has_levels
            of += f" on {self.outcome}={state}" * (state is not None)
            what = f"{each.part} effect" if each.part else "effect"
            size = number(each.difference) + _between(number, each.low, each.high)
            lines.append(
                f"The {what}{of} with {each.group}, less that with {each.other}, is {size}."
            )
        return lines + ["The others are in gaps."] * (len(gaps) > _MOST_LISTED)

    def _open_directions(self) -> list[str]:
        if not self.undecided:
            return []
        links = " and ".join(" -- ".join(arc) for arc in self.undecided)
        at = main_row([row.state for row in self.effects])
        row = f" for {', '.join(self._names(self.effects[at]))}," * (len(self.effects) > 1)
        lines = [
            f"The data leave the direction of {links} open, so the effect is a range. Decide it "
            "with tiers (--tiers) or forbid (--forbid)."
        ]
        for arcs, adjusted, found in self.alternatives[:_MOST_LISTED]:
            how = "" if adjusted is None else f", adjusted for {', '.join(adjusted) or 'nothing'}"
            case = " and ".join(" -> ".join(arc) for arc in arcs)
            lines.append(
                f"If {case}, then{row} the difference is {self._format()(found[at])}{how}."
            )
        if (more := len(self.alternatives) - _MOST_LISTED) > 0:
            lines.append(f"There are {more:,} more ways to direct them; see alternatives.")
        return lines

    def _html_below_caption(self) -> str:
        if self.overlap is None or self.undecided:
            return super()._html_below_caption()
        inside = f"<summary>Overlap and balance</summary>{self.overlap._repr_html_()}"
        return f"{super()._html_below_caption()}<details open>{inside}</details>"

    def _methods(self) -> str:
        links = " and ".join("–".join(arc) for arc in self.undecided)
        range_ = f"It is the range of the estimates over the directions of {links}."
        sentences = [f"{_wording.title(self)} was assessed.", *[range_] * bool(links)]
        return " ".join(sentences + _wording.estimator(self, in_full=True) + self._checks())

    def to_record(self) -> Record:
        """Internal: the network behind the estimate. Of a given structure, it is the part that was
        used.
        """
        if self.learned is not None:
            return record(self.learned)
        if self._given is None:
            raise InputError(
                "a report describes a network that was fitted to a table, and none was"
            )
        table, dag, options = self._given
        return record(table, structure=dag, **options)


def _between(show: Callable[..., str], low: float | None, high: float | None) -> str:
    return "" if low is None else f" ({show(low)} to {show(high)})"
