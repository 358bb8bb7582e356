"""What the other folders of jaxbn may use of `search`. None of it is public."""

from jaxbn.search._driver import (
    SEARCHES,
    STOP_REASONS,
    Directions,
    OutOfTimeError,
    RunOptions,
    Stages,
    Steps,
    StopReason,
    WarmStart,
    directed_like,
    drive_stages,
    run_search,
    search_together,
    with_curves,
)
from jaxbn.search._local import (
    START_NAMES,
    StartingSearch,
    can_add,
    changed_families,
    constrained_start,
    is_acyclic,
)
from jaxbn.search._mcmc import McmcOptions, find_posterior
