"""Reading a number, or a range of numbers, that a question gives for a numeric variable."""

import math
import re
from typing import Any

from jaxbn.core import InputError
from jaxbn.core.internal import LARGEST_VALUE

_RANGE = re.compile(r"(?P<low>.*?)\.\.(?P<high>.*)|>=?(?P<above>.+)|<=?(?P<below>.+)")
_JUST_BEYOND = 1e-14


def number_for(name: str, value: Any) -> float:
    try:
        number = math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not abs(number) <= LARGEST_VALUE:
        raise InputError(
            f"{name!r} is numeric, so it takes a finite number or a range such as 10..20, ..20 or "
            f"10.., not {value!r}"
        )
    return number


def bounds_of(name: str, value: Any) -> tuple[float, float] | None:
    """The ends of a range, from a pair or from text. None if the value is not a range."""
    if isinstance(value, str) and (match := _RANGE.fullmatch(value.strip())):
        value = (match["low"] or match["above"] or None, match["high"] or match["below"] or None)
    if not isinstance(value, tuple | list) or len(value) != 2:
        return None
    low, high = (
        end if each is None or each == end else number_for(name, each)
        for each, end in zip(value, (-math.inf, math.inf), strict=True)
    )
    if not low < high:
        raise InputError(f"the range of {name!r} must rise, unlike {low:g}..{high:g}")
    return low, high


def included(value: Any, low: float, high: float) -> tuple[tuple[float, float], str]:
    """The least and the greatest number in a range, and its words. ">0" leaves out a heap at 0."""
    text = value.strip() if isinstance(value, str) and "=" not in value else ""
    if text.startswith(">"):
        return (low + _JUST_BEYOND * (abs(low) or 1e-200), high), f">{low:.12g}"
    if text.startswith("<"):
        return (low, high - _JUST_BEYOND * (abs(high) or 1e-200)), f"<{high:.12g}"
    return (low, high), f"={low:.12g}..{high:.12g}"
