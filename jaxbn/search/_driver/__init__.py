"""What every search shares: the `Search` value, one run of it, and its result."""

from jaxbn.search._driver._directions import Directions, with_curves
from jaxbn.search._driver._links import directed_like
from jaxbn.search._driver._result import (
    STOP_REASONS,
    ScoredDag,
    SearchResult,
    StopReason,
    TracePoint,
)
from jaxbn.search._driver._run import OutOfTimeError, Run, RunOptions, Steps, lockstep
from jaxbn.search._driver._search import SEARCHES, Search, equivalent_if, register, run_search
from jaxbn.search._driver._space import SearchSpace
from jaxbn.search._driver._stages import Stages, drive_stages, rescoring, search_together
from jaxbn.search._driver._together import Job, Outcome, WarmStart, drive_together, in_turns
