"""What was seen and set: for one question as a user gives it, or in the rows of a table."""

import bisect
import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from jaxbn.continuous.internal import bounds_of, included, number_for
from jaxbn.core import Dataset, Domain, ImpossibleEvidenceError, InputError
from jaxbn.core.internal import MISSING, Bools, Floats, Ints, label, listed
from jaxbn.io.internal import intervals_in, located

States = Mapping[Any, Any] | None


@dataclass(frozen=True)
class Observed:
    """What is known in each of some rows.

    Attributes:
        data: The cells, in the network's domain.
        ranges: The bounds, on their transforms' scales, of some unknown numbers in every row.
        likelihoods: Soft evidence on some discrete variables, in every row.
    """

    data: Dataset
    ranges: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    likelihoods: Mapping[str, Floats] = field(default_factory=dict)

    def take(self, rows: Bools | Ints | slice) -> "Observed":
        return replace(self, data=self.data.take(rows))


class Evidence:
    """What was seen and set for one question.

    Attributes:
        values: Each variable that was seen or set, with its number or the position of its state.
        was_set: The names in `do`.
        ranges: The bounds of the numeric variables that were given as a range.
        likelihoods: The soft evidence, scaled to a greatest entry of 1.
        log_scale: What that scaling took from ln p(evidence).
    """

    def __init__(
        self, domain: Domain, given: States = None, do: States = None, soft: States = None
    ) -> None:
        self.domain = domain
        self.ranges: dict[str, tuple[float, float]] = {}
        self._range_words: dict[str, str] = {}
        seen, set_to = self._read(given, "given"), self._read(do, "do")
        if both := [name for name in set_to if name in seen or name in self.ranges]:
            raise InputError(f"{listed(both)} cannot be both given and set by intervention")
        self.values, self.was_set = seen | set_to, tuple(set_to)
        unscaled = _likelihoods(domain, soft)
        self.likelihoods = {name: each / each.max() for name, each in unscaled.items()}
        self.log_scale = sum(math.log(each.max()) for each in unscaled.values())

    def _read(self, assignments: States, option: str) -> dict[str, Any]:
        domain, values = self.domain, dict[str, Any]()
        for key, value in items_of(assignments, option):
            name = domain.variables[domain.index(key)]
            if name not in domain.numeric:
                values[name] = _state_code(domain, name, value)
                continue
            if (bounds := bounds_of(name, value)) is None:
                values[name] = highest = number_for(name, value)
            elif option == "do":
                raise InputError(f"do sets {name!r} to one number, not to the range {value!r}")
            else:
                self.ranges[name], self._range_words[name] = included(value, *bounds)
                highest = self.ranges[name][1]
            if domain.numeric[name].kind == "log" and highest <= 0:
                raise ImpossibleEvidenceError(f"{name!r} has a log transform, so it is above 0")
        return values

    @functools.cached_property
    def observed(self) -> Observed:
        """The same, as one row."""
        domain, row = self.domain, [self.values.get(name, math.nan) for name in self.domain]
        data = Dataset(domain, [row], intervened=[[name in self.was_set for name in domain]])
        ranges = {k: tuple(domain.numeric[k].forward(np.array(v))) for k, v in self.ranges.items()}
        return Observed(data, ranges, self.likelihoods)

    @property
    def is_empty(self) -> bool:
        """Whether nothing was observed, though something may have been set."""
        return not (self.ranges or self.likelihoods or len(self.values) > len(self.was_set))

    def value_of(self, name: str) -> Any:
        """A variable's number, or the name of its state."""
        value = self.values[name]
        return value if name in self.domain.numeric else self.domain.states(name)[value]

    def described(self) -> list[str]:
        """Each part in words, such as "age=30", "income=100..200" or "do(smoke=no)"."""
        parts = []
        for name in self.values:
            text = f"{name}={self.value_of(name):{'.12g' * (name in self.domain.numeric)}}"
            parts.append(f"do({text})" if name in self.was_set else text)
        parts += [f"soft evidence on {name}" for name in self.likelihoods]
        return parts + [name + words for name, words in self._range_words.items()]

    def impossible(self) -> ImpossibleEvidenceError:
        return ImpossibleEvidenceError(
            f"the evidence is impossible: the network gives {listed(self.described())} "
            "probability 0"
        )


def _likelihoods(domain: Domain, soft: States) -> dict[str, Floats]:
    """Likelihood vectors by variable, from `{state: number}` or a list in state order."""
    coded = {}
    for name, given in items_of(soft, "soft", "{variable: {state: likelihood}}"):
        states, what = domain.states(name), f"the soft evidence on {label(name)!r}"
        if isinstance(given, Mapping):
            by_code = {domain.state_index(name, state): value for state, value in given.items()}
            absent = [state for code, state in enumerate(states) if code not in by_code]
            if absent:
                raise InputError(f"{what} gives no likelihood for {listed(absent)}")
            given = [by_code[code] for code in range(len(states))]
        try:
            vector = np.array(given, np.float64)
        except (TypeError, ValueError):
            raise InputError(f"{what} must hold numbers, not {given!r}") from None
        if vector.shape != (len(states),):
            raise InputError(f"{what} needs one number for each of {listed(states)}")
        if not (np.isfinite(vector).all() and vector.min() >= 0 and vector.max() > 0):
            raise InputError(f"{what} must be finite, not negative, and not all zero")
        coded[label(name)] = vector
    return coded


def items_of(given: States, option: str, form: str = "{variable: value}") -> list[tuple[Any, Any]]:
    if given is None:
        return []
    if not hasattr(given, "items"):
        raise InputError(f"{option} must be a dictionary {form}, not {given!r}")
    return list(given.items())


def _state_code(domain: Domain, name: str, state: Any) -> int:
    edges = domain.bins.get(name)
    is_label = isinstance(state, str) and state in domain.states(name)
    intervals = None if is_label or edges is not None else intervals_in(domain.states(name))
    if (edges is not None or intervals) and not is_label:
        try:
            number = float(state)
        except (TypeError, ValueError, OverflowError):
            number = math.nan
        if edges is not None and not math.isnan(number):
            return bisect.bisect_left(edges, number)
        if intervals and (code := int(located(np.array([number]), intervals)[0])) != MISSING:
            return code
    return domain.state_index(name, state)
