"""Tables whose effects are known, and those effects by enumeration."""

import numpy as np
from scipy.special import expit

from jaxbn.causal import effect
from jaxbn.core import Dataset
from tests import oracles
from tests.inference.enumeration import normalised, onto, restricted


def population(network, cases=10**9):
    """Every possible case, as often as the network expects it."""
    joint = oracles.joint(network)
    codes = np.indices(joint.shape).reshape(joint.ndim, -1).T
    return Dataset(network.domain, codes, weights=np.round(joint.ravel() * cases))


def enumerated(network, outcome, do=None, given=None):
    """The outcome's distribution, from the whole joint distribution."""
    domain, fixed = network.domain, (do or {}) | (given or {})
    row = [domain.state_index(v, fixed[v]) if v in fixed else -1 for v in domain]
    joint = restricted(network, row, [name in (do or {}) for name in domain])
    return normalised(onto(joint, [domain.index(outcome)]))


def true_means(network, found, row, given=None):
    """The probability of a row's state under its treated level, and under its control."""
    at = network.domain.state_index(found.outcome, row.state)
    levels = ({found.treatment: level} for level in (row.treated, row.control))
    return [enumerated(network, found.outcome, do, given)[at] for do in levels]


def confounded(seed=0, rows=600, slope=1.0):
    """A binary x raises the number y by `slope`, and the number z raises both."""
    rng = np.random.default_rng(seed)
    z = rng.normal(size=rows)
    x = (rng.random(rows) < expit(z)).astype(int)
    return {"z": z, "x": x, "y": slope * x + 2 * z + rng.normal(size=rows)}


ARCS, TIERS = "z -> x -> y <- z", [["z"], ["x"], ["y"]]


def coin(rng, odds):
    return (rng.random(np.shape(odds)) < expit(odds)).astype(int)


def tiered(table, **options):
    """The effect of t on y, when every other column comes first."""
    tiers = [[name for name in table if name not in ("t", "y")], ["t"], ["y"]]
    return effect(table, "t", "y", tiers=[*filter(None, tiers)], **options)
