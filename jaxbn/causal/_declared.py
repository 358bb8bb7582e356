"""Effects for which no structure is learned, as the tiers must say what to adjust for.

A search cannot allow for the hidden confounder that calls for an instrument, and cannot be trusted
with the order of several treatments and what lies between them.
"""

import math

from jaxbn.causal._question import Adjustment
from jaxbn.causal._readings import tier_numbers
from jaxbn.causal._result import Effect
from jaxbn.causal._study import Study
from jaxbn.core import Dag, InputError
from jaxbn.core.internal import listed, on_device


@on_device("study.recipe.device")
def under_tiers(study: Study) -> Effect:
    """The effect, adjusted for whatever the tiers place before the last treatment."""
    question, names = study.question, study.cases.table.variables
    tier, treatments = tier_numbers(study.recipe.constraints), question.treatments
    study.recipe.check_for(study.cases.table.domain)
    fixed = set(question.given).difference(question.ranged)
    roles = {*treatments, question.outcome, *question.instruments}
    if tier.get(question.outcome, math.inf) < max(tier.get(name, -1) for name in treatments):
        raise InputError(f"the tiers place {question.outcome!r} before a treatment")
    places = [tier.get(name, -1) for name in treatments]
    others = [name for name in names if name not in roles | fixed]
    unplaced = [
        v
        for v in others
        if v not in question.given and (-1 in places or tier.get(v, places[0]) in places)
    ]
    if late := [
        v for v in (*question.given, *question.instruments) if tier.get(v, -1) > places[0] >= 0
    ]:
        raise InputError(f"the tiers place {listed(late)} after {treatments[0]!r}")
    if unplaced and not question.instruments:
        raise InputError(
            f"with several treatments, tiers (--tiers) must place {listed(unplaced)} before, "
            "between or after them; or drop those (--drop), or give a structure (--structure)"
        )
    after = {
        v: sum(tier.get(v, -1) > at >= 0 for at in places) for v in others if v not in unplaced
    }
    adjusted = tuple(name for name, count in after.items() if count < len(treatments))
    order = [*adjusted, *question.instruments]
    order = sorted(
        [*order, *treatments],
        key=lambda v: 2 * after.get(v, 0) if v in order else 2 * treatments.index(v) + 1,
    )
    arcs = [(a, b) for i, b in enumerate(order) if b in treatments for a in order[:i]]
    arcs += [(name, question.outcome) for name in (*adjusted, *treatments)]
    table = study.cases.for_learning().select([*order, question.outcome])
    fitting = {"score": study.recipe.score, "seed": study.recipe.seed}
    study.facts |= {"_given": (table, Dag(table.variables, arcs), fitting), "_from_tiers": True}
    return study.under(Adjustment(adjusted, tuple((v, after[v]) for v in adjusted if after[v])))
