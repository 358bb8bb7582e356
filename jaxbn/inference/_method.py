"""The choice between exact inference and likelihood weighting."""

from collections.abc import Callable
from typing import Any, Literal, TypeVar

import numpy as np

from jaxbn._deferred import kernels
from jaxbn.core import TooLargeError
from jaxbn.core.internal import check_integer, notify, unknown

MethodName = Literal["auto", "exact", "weighting"]
METHODS = ("auto", "exact", "weighting")

_Answer = TypeVar("_Answer")


def device_or_none(device: str | None) -> Any:
    """The device of this name. The default is left as None, since finding it would start JAX."""
    return None if device is None else kernels.choose_device(device)


class Method:
    """One call's checked options, and whether any part of its answer was approximate."""

    def __init__(self, name: str, draws: int, seed: int, device: str | None) -> None:
        if name not in METHODS:
            raise unknown("method", name, METHODS)
        self._name = name
        self.tries_exact = name != "weighting"
        self.draws = check_integer("draws", draws, 1)
        self.rng = np.random.default_rng(check_integer("seed", seed))
        self.device = device_or_none(device)
        self.approximate = False

    def answer(self, exact: Callable[[], _Answer], weighted: Callable[[], _Answer]) -> _Answer:
        """The exact answer if it is wanted and fits, and otherwise the estimate."""
        if self.tries_exact:
            try:
                return exact()
            except TooLargeError as error:
                if self._name == "exact":
                    raise
                if not self.approximate:
                    notify(
                        f"{error}; the answer is approximate, by likelihood weighting with "
                        f"{self.draws:,} draws"
                    )
        self.approximate = True
        return weighted()
