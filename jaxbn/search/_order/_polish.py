"""The last steps of a search over orders."""

from collections.abc import Sequence

from jaxbn.search._driver import Steps, StopReason
from jaxbn.search._local import Walk, climb, fill_top
from jaxbn.search._order._copies import gather_copies


def polish(walk: Walk, parents: Sequence[int]) -> Steps[StopReason]:
    """Climb from a graph, now with every variable as a possible parent, and fill the top l."""
    yield from walk.go_to(list(parents))
    yield from climb(walk)
    yield from gather_copies(walk)
    if walk.run.top.size > 1:
        yield from fill_top(walk.run)
    return "converged"
