"""Which of a prior network's tables the data kept, and which they overruled.

Under the auto score each family weighs the prior network against priors that know nothing. A table
is kept if the variable has the parents that the prior network gave it, most of the weight stays on
the prior network, and the fitted probabilities are close to that network's.
"""

from typing import NamedTuple

import numpy as np

from jaxbn.core import Dag, Dataset, InputError, Network
from jaxbn.core.internal import normalised
from jaxbn.scores import Auto, Score
from jaxbn.scores.internal import families_of, family_counts

_SMALL_CHANGE = 0.05


class PriorTable(NamedTuple):
    """What became of one variable's table in the prior network.

    Attributes:
        variable: The variable.
        kept: True if it has the same parents, `weight` is above 1/2, and `change` is below 0.05.
            Otherwise the table was overruled.
        same_parents: Whether the learned network gives it the same parents.
        weight: The posterior probability that the family follows the prior network at all.
        ess: How many cases the prior network is most probably worth for this family.
        change: How far the fitted probabilities lie from the prior network's for the same parents.
            It is the total variation distance between their rows, averaged over the cases.
    """

    variable: str
    kept: bool
    same_parents: bool
    weight: float
    ess: float
    change: float


def weighs_its_prior(score: Score) -> bool:
    """Whether the score has a prior network with tables, and decides how far each is believed."""
    return isinstance(score, Auto) and score.prior is not None and score.prior.is_tabular


def prior_tables(score: Score, network: Network, table: Dataset) -> tuple[PriorTable, ...]:
    """A verdict for each variable of the prior network in a complete table, most changed first."""
    if not isinstance(score, Auto) or score.prior is None:
        raise InputError("prior_tables needs a prior network under the auto score")
    if not score.prior.is_tabular:
        return ()
    names = [name for name in table.variables if name not in table.domain.numeric]
    # A variable with a numeric parent has no table.
    judged = [v for v in names if v in score.prior.domain and {*network.dag.parents(v)} <= {*names}]
    dag, table = Dag(names, [x for x in network.dag.arcs if x[1] in judged]), table.select(names)
    counts = family_counts(dag, table)
    families = families_of(dag, {name: counts[name] for name in judged})
    if not families:
        return ()
    beliefs, joints = (
        score.beliefs(table.domain, families),
        score.prior_joints(table.domain, families),
    )
    verdicts = []
    for family, (weight, ess), joint in zip(families, beliefs, joints or (), strict=True):
        name, cases = family.child, family.counts.sum(axis=-1)
        gaps = np.abs(np.asarray(network.table(name)) - normalised(joint))
        change = float(np.sum(cases * gaps.sum(axis=-1) / 2) / (cases.sum() or 1))
        same = {*family.parents} == {*score.prior.dag.parents(name)} & {*table.variables}
        kept = same and weight > 0.5 and change < _SMALL_CHANGE
        verdicts.append(PriorTable(name, kept, same, weight, ess, change))
    return tuple(sorted(verdicts, key=lambda each: (each.kept, -each.change, each.variable)))
