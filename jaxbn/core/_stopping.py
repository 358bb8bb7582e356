"""Stopping a long job, at its deadline or on Ctrl-C, and keeping what it has finished.

Both stop a job in the same way. Ctrl-C raises `KeyboardInterrupt` wherever the job is, and every
long loop calls `check_deadline`, which raises it too once the time is up. A job does its work in a
`stoppable` block, and stores each part as it is finished. After the block it returns those parts,
labelled with the block's `stop_reason`.

A deadline is a reading of `time.perf_counter`. It is taken before the table is read.
"""

import contextlib
import contextvars
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from jaxbn.core._errors import JaxbnError, check_positive

Ending = Literal["finished", "time_limit", "interrupted"]

SECONDS_TO_FINISH = 1.0
"""What a step that completes a result may take beyond the time limit."""

_DEADLINE = contextvars.ContextVar("jaxbn_deadline", default=math.inf)


def deadline_after(seconds: float | None, option: str = "total_time_limit") -> float:
    """The deadline that is so many seconds from now. Without a limit it is infinite."""
    return math.inf if seconds is None else time.perf_counter() + check_positive(option, seconds)


def is_time_up() -> bool:
    """Whether the work is part of a `stoppable` block whose time is up."""
    deadline = _DEADLINE.get()
    return deadline < math.inf and time.perf_counter() > deadline


def check_deadline() -> None:
    """Stop the work if its time is up."""
    if is_time_up():
        raise KeyboardInterrupt


@dataclass
class Job:
    """How a `stoppable` block ended."""

    stop_reason: Ending = "finished"

    @property
    def stopped(self) -> bool:
        return self.stop_reason != "finished"

    def require(self, finished: object, what: str) -> None:
        """Raise an error, or Ctrl-C again, if the job was stopped with nothing `finished`."""
        if not finished and self.stop_reason == "interrupted":
            raise KeyboardInterrupt
        if not finished and self.stop_reason == "time_limit":
            raise JaxbnError(f"the time limit was reached before {what}; allow more time")


@contextlib.contextmanager
def stoppable(deadline: float = math.inf) -> Iterator[Job]:
    """A block that Ctrl-C or the deadline ends, after which the code below it goes on.

    The deadline of an enclosing block holds too. To this block it is like Ctrl-C.
    """
    job, token = Job(), _DEADLINE.set(min(deadline, _DEADLINE.get()))
    try:
        yield job
    except KeyboardInterrupt:
        job.stop_reason = "time_limit" if time.perf_counter() > deadline else "interrupted"
    finally:
        _DEADLINE.reset(token)


def stopped_by(reason: str) -> str:
    """The words with which a result says that it was cut short."""
    return "Stopped at the time limit" if reason == "time_limit" else "Interrupted"
