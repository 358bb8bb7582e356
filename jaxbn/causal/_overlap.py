"""Whether the treated and the controls are alike enough to compare, and how alike they become."""

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from jaxbn.causal import _pictures
from jaxbn.causal._estimation import Weighing
from jaxbn.causal._finding import CausalFinding, Columns
from jaxbn.causal._question import Adjustment, Question, as_text
from jaxbn.core import Dataset, InputError
from jaxbn.core.internal import Bools, Floats, listed

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FEW_CASES, _SHARE_OF_CHANCE = 4, 0.03
"""Cases are beyond a level's reach if at most so few of them have it, and so much fewer than would
by chance."""
_MOSTLY, _NOTABLY = 0.5, 0.2
_BINS = 20


class Weighed(NamedTuple):
    """A subgroup's rows, and each treated level's weights for them."""

    subgroup: Question
    table: Dataset
    weighings: list[Weighing]


class Balance(NamedTuple):
    """How far the treated are above the controls in a variable, in standard deviations."""

    variable: str
    treated: str | float
    before: float
    after: float


@dataclass(frozen=True, kw_only=True, repr=False)
class Overlap(CausalFinding):
    """How alike the treated and the controls are. An `Effect` has one as `overlap`.

    Attributes:
        treatment: Its name.
        balance: For each adjusted `variable` or state, and each `treated` level, the standardised
            difference of means `before` and `after` the cases are weighted by their chances.
        effective_cases: How many controls and how many treated cases the weighted ones are worth,
            for the first treated level.
    """

    treatment: str
    balance: tuple[Balance, ...]
    effective_cases: tuple[float, float]
    _levels: tuple[str, ...]
    _chance_of: str
    _counts: tuple[tuple[float, ...], ...] = dataclasses.field(compare=False)

    def plot(self) -> "Figure":
        """Draw each group's chances of the first treated level, beside the balance."""
        rows = [row for row in self.balance if row.treated == self.balance[0].treated]
        rows.sort(key=lambda row: -abs(row.before))
        return _pictures.overlap(self._levels, self._chance_of, np.array(self._counts), rows)

    def _columns(self) -> Columns:
        return {name: [getattr(row, name) for row in self.balance] for name in Balance._fields}

    def _shown(self) -> tuple[list[str], list[list[str]]]:
        rows = [[v, as_text(x), f"{a:z.2f}", f"{b:z.2f}"] for v, x, a, b in self.balance]
        return ["variable", self.treatment, "before", "after"], rows

    def _notes(self) -> list[str]:
        controls, treated = self.effective_cases
        return [
            "Standardised differences from the controls, before and after weighting.",
            f"Weighted, those with {self._levels[1]} are worth {treated:,.0f} cases and those with "
            f"{self._levels[0]} {controls:,.0f}. The outcome's model adjusts for what is left.",
        ]

    def _methods(self) -> str:
        before, after = (max(abs(row[i]) for row in self.balance) for i in (2, 3))  # type: ignore[arg-type]
        return (
            f"Weighting took the largest standardised difference from {before:.2f} to {after:.2f}."
        )


def overlap_of(question: Question, weighed: Sequence[Weighed], adjustment: Adjustment) -> Overlap:
    """Over all subgroups together."""
    table, balance = Dataset.concat([each.table for each in weighed]), []
    cases = np.concatenate([each.table.weights for each in weighed])
    weighings = [
        Weighing(*(np.concatenate(x, axis=-1) for x in zip(*each, strict=True)))
        for each in zip(*(part.weighings for part in weighed), strict=True)
    ]
    for level, each in zip(question.levels[1:], weighings, strict=True):
        found = _differences(table, adjustment, each.received * cases, each.weights * cases)
        balance += [Balance(name, question.named(level), *sizes) for name, sizes in found]
    # Later treatments' chances depend on this one, so they cannot be compared between the levels.
    at = int(np.not_equal(question.levels[0], question.levels[1]).argmax())
    (_, chances, weights), received = weighings[0], weighings[0].received
    shares = chances[1, at] / chances[:, at].sum(axis=0)
    squares = weights**2 @ cases ** (1 if table.weight_kind == "counts" else 2)
    controls, treated = ((weights @ cases) ** 2 / squares).tolist()
    return Overlap(
        treatment=question.treatment,
        balance=tuple(balance),
        effective_cases=(controls, treated),
        _levels=tuple("about " * question.is_dose + question.words(x) for x in question.levels[:2]),
        _chance_of="=".join(map(as_text, [*question.setting(question.levels[1]).items()][at])),
        _counts=tuple(
            tuple(np.histogram(shares, _BINS, (0, 1), weights=x * cases)[0]) for x in received
        ),
    )


def _differences(
    table: Dataset, adjustment: Adjustment, *weightings: Floats
) -> Iterator[tuple[str, list[float]]]:
    """For each number and state, its standardised difference under each [2, rows] weighting."""
    shares = [each / (each.sum(axis=1, keepdims=True) + 1e-300) for each in weightings]
    for name in (name for name in adjustment.variables if name not in dict(adjustment.after)):
        cells = table.column(name)
        columns = {name: cells}
        if name not in table.domain.numeric:
            states, codes = table.domain.states(name), np.unique(cells).astype(int)
            columns = {f"{name}={states[k]}": 1.0 * (cells == k) for k in codes[len(codes) == 2 :]}
        for words, values in columns.items():
            values = values - values.mean()
            spread = np.sqrt(max((shares[0] @ values**2 - (shares[0] @ values) ** 2).mean(), 0))
            spread = max(spread, values.std() / 100) + 1e-300
            yield words, [float(np.diff(each @ values)[0] / spread) for each in shares]


def check_support(
    question: Question, weighed: Sequence[Weighed], adjustment: Adjustment
) -> list[str]:
    """Refuse an effect that is mostly extrapolation, and describe one that is so in part."""
    cautions = []
    for subgroup, table, weighings in weighed if adjustment.variables else ():
        for level, weighing in zip(question.levels[1:], weighings, strict=True):
            shares, lacked = _unsupported(weighing, table.weights)
            share, levels = shares[question.estimand], (question.levels[0], level)
            whom = "treated" if question.estimand == "treated" else "cases"
            whom += "" if subgroup.group is None else f" with {subgroup.group}"
            rare = " or ".join(question.words(levels[side]) for side in lacked)
            words = f"{share:.0%} of the {whom} are of kinds that hardly ever have {rare}"
            # Nearby doses say much about a dose, as long as the covariates leave it any room.
            if share > (0.99 if question.is_dose else _MOSTLY):
                found = _differences(table, adjustment, weighing.received * table.weights)
                unlike = [name for name, _ in sorted(found, key=lambda x: -abs(x[1][0]))[:3]]
                raise InputError(
                    f"{words}, so the effect would be mostly extrapolation; the groups differ most "
                    f"in {listed(unlike)}; {_remedy(question, shares)}"
                )
            if share > _NOTABLY:
                cautions.append(f"{words}, so for them the estimate extrapolates.")
    return cautions


def _unsupported(weighing: Weighing, cases: Floats) -> tuple[dict[str, float], list[int]]:
    """Each estimand's share of cases beyond a level's reach, and which levels those lack."""
    (steps, chances, _), received = weighing, weighing.received
    # A later treatment is judged among the cases that had the earlier ones.
    eligible = np.cumprod(np.insert(steps[:, :-1], 0, 1, axis=1), axis=1) * cases
    beyond = np.zeros(steps.shape, bool)
    for at in np.ndindex(steps.shape[:2]):
        beyond[at] = _beyond_reach(steps[at], chances[at], eligible[at])
    each = (beyond * eligible).sum(axis=-1) / (eligible.sum(axis=-1) + 1e-300)
    either = beyond[:, 0].any(axis=0)
    is_apart = (received * ~either @ cases).min() <= _FEW_CASES and either.mean() > _MOSTLY
    shares = {
        "all": max(np.average(either, weights=cases), each.max()),
        "treated": np.average(beyond[0, 0], weights=cases * received[1] + 1e-300),
        "overlap": float(is_apart),
    }
    return shares, np.flatnonzero(each.max(axis=1) > each.max() / 10).tolist()


def _remedy(question: Question, shares: dict[str, float]) -> str:
    is_plain = len(question.treatments) == 1 and not question.is_dose and not shares["overlap"]
    possible = [name for name, share in shares.items() if share <= _MOSTLY and is_plain]
    if not possible:
        return "no estimand is supported, so check that none of those restates the treatment"
    return "the table supports " + " and ".join(
        f"estimand={x!r} (--estimand {x})" for x in possible
    )


def _beyond_reach(received: Floats, chances: Floats, cases: Floats) -> Bools:
    """[rows] the most cases, from the least likely up, that hold next to none with the level."""
    _, ranks = np.unique(chances.round(9), return_inverse=True)
    totals, having = (np.bincount(ranks, each).cumsum() for each in (cases, cases * received))
    by_chance = totals * having[-1] / (totals[-1] + 1e-300)
    is_bare = (having <= np.minimum(_FEW_CASES, _SHARE_OF_CHANCE * by_chance)) & (
        by_chance > _FEW_CASES
    )
    return np.asarray(ranks <= np.flatnonzero(is_bare).max(initial=-1))
