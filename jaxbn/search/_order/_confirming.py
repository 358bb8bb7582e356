"""A climb under a score that is too costly to be asked for every possible change.

An estimate of the score ranks the changes. Only the best of them are scored exactly, and a change
is made only if that confirms its gain.
"""

import itertools
import math
from collections.abc import Iterable

from jaxbn.core import Scorer
from jaxbn.core.internal import Family
from jaxbn.search._driver import Run, Steps, StopReason
from jaxbn.search._local import Walk, changed_families, is_eligible, moved

_CHANGES_PER_VARIABLE = 2


def confirmed_climb(run: Run, estimate: Scorer) -> Steps[StopReason]:
    """Climb from the run's best structure."""
    ranking = Run(estimate)
    ranking.space = run.space
    walk, parents = Walk(ranking), list(run.top.kept[0].parents)
    exact: dict[Family, float] = {}

    def score(families: Iterable[Family]) -> None:
        new = [each for each in dict.fromkeys(families) if each not in exact]
        exact.update(zip(new, run.scorer._family_scores(new).tolist(), strict=True))

    score(enumerate(parents))
    while parents != walk.parents or math.isnan(walk.log_score):
        yield []  # lets the driver look at the clock
        ranking.answer(walk.go_to(parents))
        best = itertools.islice(walk.best_moves(), _CHANGES_PER_VARIABLE * run.n)
        changes = {move: changed_families(parents, move).items() for move, _ in best}
        changes = {m: each for m, each in changes.items() if all(map(run.scorer._is_quick, each))}
        walk.unblock()
        score(itertools.chain.from_iterable(changes.values()))
        gains = {
            move: sum(exact[child, mask] - exact[child, parents[child]] for child, mask in each)
            for move, each in changes.items()
        }
        # Changes to different families gain independently, so one round makes several.
        for move in sorted(gains, key=lambda move: -round(gains[move] / run.tolerance)):
            if gains[move] <= run.tolerance:
                break
            is_current = all(parents[child] == walk.parents[child] for child, _ in changes[move])
            if is_current and is_eligible(run, parents, move):
                after = moved(parents, move)
                if run.space.has_links(after):
                    parents = after
                    run.visit(math.fsum(exact[each] for each in enumerate(parents)), parents)
    return "converged"
