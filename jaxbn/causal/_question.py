"""What is asked: which levels of the treatment are compared, on which outcome, and in whom."""

import itertools
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from jaxbn.causal._graph import Names, as_names, check_roles
from jaxbn.core import Dataset, Domain, InputError
from jaxbn.core.internal import Bools, Floats, label, unknown
from jaxbn.inference.internal import Evidence

_CONTROL_WORDS = frozenset(
    {"control", "placebo", "untreated", "unexposed", "no", "none", "never", "false", "absent", "0"}
)
"""A state that is spelled as one of these is the control, unless the user names another."""


Estimand = Literal["all", "treated", "overlap"]
Level = tuple[float, ...]
"""For each treatment, a dose or the position of a state."""


class Comparison(NamedTuple):
    """A level against the control. `part` is one of a mediated effect's, or "curve"."""

    level: Level
    part: str | None


class Adjustment(NamedTuple):
    """The variables that are adjusted for.

    Attributes:
        after: For any that come after some of the treatments, after how many.
    """

    variables: Names
    after: tuple[tuple[str, int], ...] = ()

    def histories(self, treatments: Names) -> list[Names]:
        """Those that come before each treatment."""
        after = dict(self.after)
        steps = range(len(treatments))
        return [tuple(v for v in self.variables if after.get(v, 0) <= i) for i in steps]


def evidence_of(domain: Domain, given: Any, do: Any = None) -> Evidence:
    """States, numbers and ranges as the user typed them, checked against any domain."""
    return Evidence(domain, respelled(domain, given), respelled(domain, do), None)


def respelled(domain: Domain, values: Any) -> Any:
    """The same values, with each state spelled as the table has it: 1 may be 1.0, and yes Yes."""

    def state(name: str, value: Any) -> Any:
        states = () if name in domain.numeric or name not in domain else domain.states(name)
        same = [each for each in states if _plain(each) == _plain(label(value))]
        return same[0] if len(same) == 1 else value

    if not isinstance(values, Mapping):
        return values
    return {name: state(label(name), value) for name, value in values.items()}


def _plain(state: str) -> str:
    return re.sub(r"(?<=\d)\.0+$", "", state).casefold()


def linear_terms(table: Dataset, name: str, values: Floats | None = None) -> Floats:
    """[rows, terms] an indicator for each state, or a number standardised on its modelled scale.

    `values` stand in for the table's own cells.
    """
    own = table.column(name)
    values = own if values is None else values
    if (transform := table.domain.numeric.get(name)) is None:
        return np.equal.outer(values, range(len(table.domain.states(name)))).astype(np.float64)
    own = transform.forward(own)
    centre = np.average(own, weights=table.weights)
    scale = math.sqrt(np.average((own - centre) ** 2, weights=table.weights)) or 1.0
    return np.asarray((transform.forward(values)[:, None] - centre) / scale)


@dataclass(eq=False)
class Question:
    """A question that has been checked against the variables.

    Attributes:
        treatments: In the order in which they act.
        asked: The subgroup as the user gave it.
        amounts: What each state of the outcome stands for, if its mean is wanted.
        expects_lines: Whether a dose's effect is taken as straight unless the rows show a bend.
        group: Which of the subgroups of `by` this question is about, in words.
        levels: The control and then each treated level. `choose_levels` sets them.
        curve: The doses at which a curve is estimated.
        subgroups: The question about each subgroup of `by`, or else this one. `divide` sets them.
    """

    domain: Domain
    treatments: Names
    outcome: str
    asked: Mapping[Any, Any]
    estimand: Estimand = "all"
    by: str | None = None
    mediator: str | None = None
    instruments: Names = ()
    amounts: Floats | None = None
    expects_lines: bool = False
    group: str | None = None
    levels: tuple[Level, ...] = ()
    curve: tuple[Level, ...] = ()

    def __post_init__(self) -> None:
        domain, self.subgroups = self.domain, [self]
        self.evidence, self.asked = evidence_of(domain, self.asked), respelled(domain, self.asked)
        self.given = as_names([*self.asked, *filter(None, [self.by])])
        for name in self.treatments:
            check_roles(domain.variables, name, self.outcome, self.given)
        taken = {*self.treatments, self.outcome, *self.given}
        for role, names in {"mediator": [self.mediator], "instrument": self.instruments}.items():
            for name in filter(None, names):
                if name not in domain:
                    raise unknown(role, name, domain.variables)
                if name in taken:
                    raise InputError(f"{name!r} cannot be the {role} and have another role too")
        self.is_dose = any(name in domain.numeric for name in self.treatments)
        if self.estimand != "all" and self.is_dose:
            raise InputError(
                f"a dose has no treated group, so estimand={self.estimand!r} does not apply; "
                "choose a subgroup with given (--given), or cut the dose into bins (--bins)"
            )

    @property
    def treatment(self) -> str:
        """The treatment, or all of them in words."""
        return " and ".join(self.treatments)

    @property
    def is_mean(self) -> bool:
        return self.outcome in self.domain.numeric or self.amounts is not None

    @property
    def states(self) -> Sequence[str | None]:
        """The outcome's states, or one None for its mean."""
        return (None,) if self.is_mean else self.domain.states(self.outcome)

    @property
    def roles(self) -> Names:
        """The variables that lie on the way to the outcome, in order."""
        return (*self.instruments, *self.treatments, *filter(None, [self.mediator]))

    @property
    def ranged(self) -> Names:
        """The variables that define a subgroup and still vary within it."""
        fixed = self.evidence.values
        return tuple(v for v in self.given if v in self.domain.numeric and v not in fixed)

    @property
    def all_levels(self) -> list[Level]:
        return [*dict.fromkeys((*self.levels, *self.curve))]

    @property
    def comparisons(self) -> list[Comparison]:
        parts = ("total", "direct", "indirect") if self.mediator else (None,)
        asked = itertools.product(self.levels[1:], parts)
        return [*map(Comparison._make, asked), *(Comparison(each, "curve") for each in self.curve)]

    def described(self) -> dict[str, Any]:
        """The fields of a result that say what was asked."""
        names = ("treatment", "outcome", "estimand", "by", "mediator", "instruments")
        subgroup = tuple(self.evidence.described())
        return {name: getattr(self, name) for name in names} | {
            "subgroup": subgroup,
            "_treatments": self.treatments,
        }

    def setting(self, level: Level) -> dict[str, str | float]:
        """Each treatment's value, as the user knows it."""
        return {v: self.value_of(v, x) for v, x in zip(self.treatments, level, strict=True)}

    def named(self, level: Level) -> str | float:
        return self.words(level) if len(level) > 1 else self.value_of(self.treatment, *level)

    def words(self, level: Level) -> str:
        return ", ".join(f"{name}={as_text(x)}" for name, x in self.setting(level).items())

    def value_of(self, name: str, value: float) -> str | float:
        return value if name in self.domain.numeric else self.domain.states(name)[int(value)]

    def in_subgroup(self, table: Dataset) -> Bools:
        """[rows] whether each case is in the subgroup."""
        rows = np.ones(len(table), bool)
        bounds = {name: (value, value) for name, value in self.evidence.values.items()}
        for name, (low, high) in (bounds | self.evidence.ranges).items():
            rows &= (table.column(name) >= low) & (table.column(name) <= high)
        return rows

    def outcomes(self, table: Dataset) -> Floats:
        """[rows, states] the outcome's numbers, or an indicator of each state."""
        if self.outcome in self.domain.numeric:
            return table.column(self.outcome)[:, None]
        return self.as_asked(linear_terms(table, self.outcome))

    def as_asked(self, probabilities: Floats) -> Floats:
        """[..., states] probabilities, or the mean that they imply if that is wanted."""
        return probabilities if self.amounts is None else probabilities @ self.amounts[:, None]


def as_text(level: str | float) -> str:
    return level if isinstance(level, str) else f"{level:.12g}"


def is_control(state: object) -> bool:
    return _plain(str(state)) in _CONTROL_WORDS


def amounts_of(domain: Domain, name: str) -> Floats | None:
    """The numbers that a variable's states spell, if it has three or more, as a count does."""
    states = () if name in domain.numeric else domain.states(name)
    are_numbers = all(re.fullmatch(r"-?\d+(\.\d+)?", each) for each in states)
    return np.array(states, float) if are_numbers and len(states) > 2 else None


def main_row(states: Sequence[str | None]) -> int:
    """The row that a sentence quotes: the first whose outcome is not a state such as "no"."""
    return next((i for i, each in enumerate(states) if not is_control(each or "")), 0)
