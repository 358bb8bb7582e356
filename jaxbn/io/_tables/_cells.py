"""A raw column's values as labels and as numbers, and which of them mark a missing cell.

Numbers may have a decimal point or a decimal comma, and separators between thousands. A column is
parsed both ways, and the way that reads more of its values wins. If both read equally many and
disagree, as for `1,234`, the user is asked to choose.
"""

import functools
import re
from collections.abc import Iterable

import numpy as np

from jaxbn.core import InputError
from jaxbn.core.internal import Bools, Floats, Ints, label
from jaxbn.io._tables._labels import are_numbers, as_number, clean
from jaxbn.io._tables._options import TableOptions, option
from jaxbn.io._tables._raw import RawTable

_VALUES_SAMPLED = 10_000
_SPACES = " '’\u00a0\u202f"


def _number_pattern(decimal: str, group: str) -> re.Pattern[str]:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{group}{_SPACES}]\d{{3}})+)"
    number = rf"({whole}([{decimal}]\d*)?|[{decimal}]\d+)(e[+-]?\d+)?"
    return re.compile(rf"[+\-−]?({number}|inf|infinity)", re.ASCII | re.IGNORECASE)


_NUMBER_PATTERNS = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
_TO_PLAIN = {
    ".": str.maketrans("−", "-", "," + _SPACES),
    ",": str.maketrans("−,", "-.", "." + _SPACES),
}


class Cells:
    """One column. Every array here has an entry for each value, not for each row.

    Args:
        states: Declared states. A default mark of a missing cell, such as NA, is a state if
            it is among them.
    """

    def __init__(
        self, table: RawTable, name: str, options: TableOptions, states: Iterable[str] = ()
    ) -> None:
        self.table = table
        self.name = name
        self.raw = table.columns[name]()
        self._decimal = options.decimal
        self._marks = options.missing
        if options.missing_is_default:
            self._marks = frozenset() if self.raw.verbatim else self._marks.difference(states)
            self._marks |= options.also_missing
        elif self.raw.verbatim:
            self._marks -= {""}

    @property
    def kind(self) -> str:
        """NumPy's letter for the values' type, which is `U` for text."""
        return self.raw.values.dtype.kind if isinstance(self.raw.values, np.ndarray) else "U"

    @functools.cached_property
    def labels(self) -> list[str]:
        if self.raw.verbatim:
            return list(self.raw.values)
        return list(map(clean if self.kind == "U" else label, self.raw.values))

    @functools.cached_property
    def is_missing(self) -> Bools:
        if self.kind in "iuf":
            marks = _parse_numbers(list(self._marks), ".")
            values = np.asarray(self.raw.values)
            missing: Bools = np.isnan(values) | np.isin(values, marks[~np.isnan(marks)])
            return missing
        return np.array([text in self._marks for text in self.labels], bool)

    @functools.cached_property
    def is_seen(self) -> Bools:
        """Values that some row holds, and that do not mark a missing cell."""
        seen: Bools = (self.raw.counts[:-1] > 0) & ~self.is_missing
        return seen

    def missing_rows(self) -> Bools:
        return self.raw.spread(self.is_missing, True)

    def missing_counts(self) -> dict[str, int]:
        """How many cells hold each mark of a missing cell. Nulls count as empty, in files."""
        counts = {"": int(self.raw.counts[-1]) if self.table.is_file else 0}
        for i in np.flatnonzero(self.is_missing).tolist():
            mark = clean(label(self.raw.values[i]))
            counts[mark] = counts.get(mark, 0) + int(self.raw.counts[i])
        return counts

    def reads_as_number(self) -> Bools:
        if self.kind != "U":
            return np.full(len(self.raw.values), self.kind != "b")
        point, comma = (pattern.fullmatch for pattern in _NUMBER_PATTERNS.values())
        reads = np.zeros(len(self.labels), bool)
        reads[self._plain] = not self.raw.verbatim  # whose labels keep their padding
        for i in np.flatnonzero(~reads).tolist():
            reads[i] = bool(point(self.labels[i]) or comma(self.labels[i]))
        return reads

    @functools.cached_property
    def _sample(self) -> Ints:
        return np.flatnonzero(self.is_seen)[:_VALUES_SAMPLED]

    @functools.cached_property
    def _plain(self) -> Ints:
        """The positions in the sample of finite numbers, or of text that `as_number` reads."""
        if self.kind != "U":
            is_finite = np.isfinite(np.asarray(self.raw.values)[self._sample])
            return np.extract(is_finite & (self.kind != "b"), self._sample)
        values = self.raw.values
        texts = [values[i].strip() for i in self._sample.tolist()]
        return self._sample[are_numbers(texts)]

    @functools.cached_property
    def holds_decimals(self) -> bool:
        """Whether most of the first values seen are plain numbers, and not all of those whole."""
        if len(self._plain) <= 0.8 * len(self._sample):
            return False
        if self.kind != "U":
            return bool((np.asarray(self.raw.values)[self._plain] % 1).any())
        numbers = (as_number(self.raw.values[i].strip()) for i in self._plain)
        return any(number and not number.is_integer() for number in numbers)

    def numbers(self, purpose: str, wanted: Bools | None = None) -> Floats:
        """The seen values, or the `wanted` ones, as numbers; NaN for the rest."""
        wanted = self.is_seen if wanted is None else wanted
        if self.kind != "U":
            values = np.asarray(self.raw.values)
            # By way of text, a float32 0.1 stays 0.1 and falls in the same bin as it does in CSV.
            exact = values.astype(str) if values.dtype in (np.float16, np.float32) else values
            return np.where(wanted, exact.astype(np.float64), np.nan)
        texts = [text if keep else "" for text, keep in zip(self.labels, wanted, strict=True)]
        numbers = self._parsed(texts)
        failed = wanted & np.isnan(numbers)
        if failed.any():
            raise self.error(
                failed,
                f"is not a number, which {purpose} needs; if it marks a missing cell, add it to "
                f"{option('also_missing')}",
            )
        return numbers

    def _parsed(self, texts: list[str]) -> Floats:
        if self._decimal:
            return _parse_numbers(texts, self._decimal)
        by_point = _parse_numbers(texts, ".")
        if not (self.table.points_may_group or "," in "".join(texts)):
            return by_point
        by_comma = _parse_numbers(texts, ",")
        lead = int(np.isnan(by_comma).sum() - np.isnan(by_point).sum())
        if lead:
            return by_point if lead > 0 else by_comma
        differ = (by_point != by_comma) & ~(np.isnan(by_point) & np.isnan(by_comma))
        if differ.any():
            raise self.error(
                differ, f"leaves open whether '.' or ',' marks decimals; set {option('decimal')}"
            )
        return by_point

    def error(self, values: Bools, problem: str) -> InputError:
        """The error for the first cell that holds one of these values, which it quotes."""
        row = self.raw.first_row(values)
        text = label(self.raw.values[self.raw.codes[row]]).strip()
        return self.table.error(self.name, row, f"{text[:80]!r} {problem}")


def _parse_numbers(texts: list[str], decimal: str) -> Floats:
    matches, plain = _NUMBER_PATTERNS[decimal].fullmatch, _TO_PLAIN[decimal]
    return np.array([float(t.translate(plain)) if matches(t) else np.nan for t in texts], float)
