"""The curves and products that a regression is offered, given what it has found to matter."""

import collections
import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

from jaxbn.causal._estimation._fit import Fit
from jaxbn.causal._estimation._terms import Group, Product
from jaxbn.causal._graph import Names

_WIDEST_GROUP, _MOST_OFFERED = 700, 2000
"""In columns."""
_CURVED, _PAIRED, _CROSSED = 25, 25, 4
"""So many of the variables that matter most are offered splines, products, and products of curves.
"""
_LEAST_COST, _SEARCH = 1.5, 1.5
"""In nats, for any term, and for one whose threshold was picked for its fit."""
_COSTS_FOR_A_DOSE = {"square": 0.0, "log": 0.0, "heap": 1.0, "smooth": 1.5, "rough": 3.0}
"""A simple bend is cheap, because a dose's curve is what was asked about."""

_CURVES = ("square", "log", "heap", "smooth", "rough", "codes")


class _Kind(NamedTuple):
    """Rival products, whether they are also offered all together, and what each costs besides."""

    products: list[Product]
    can_pool: bool = False
    search: float = 0.0


def candidates(
    fit: Fit, treatments: Names, covariates: Names, joint: list[str]
) -> dict[Group, float]:
    """Groups that might be added, each with the gain in nats that it must bring."""
    terms, found, products = fit.terms, dict[Group, float](), set[Product]()
    room = _MOST_OFFERED
    for kind, can_pool, search in _kinds(fit, treatments, covariates, joint):
        kind = [tuple(sorted(each)) for each in kind if all(k in terms.shapes(v) for v, k in each)]
        kept = []
        for product in dict.fromkeys(kind):
            width = terms.width([product])
            if width <= min(room, _WIDEST_GROUP):
                room -= width * (product not in products)
                products.add(product)
                kept.append(product)
        for product in kept:
            found.setdefault((product,), _LEAST_COST + search + math.log(len(kept)))
        if can_pool and len(kept) > 1 and terms.width(kept) <= _WIDEST_GROUP / 4:
            found[tuple(kept)] = _LEAST_COST + search / 2
    return {group: cost for group, cost in found.items() if group not in fit.variances}


def _kinds(fit: Fit, treatments: Names, covariates: Names, joint: list[str]) -> Iterator[_Kind]:
    """The likeliest come first."""
    terms, shares = fit.terms, collections.Counter[str]()
    for product, part in fit.by_product(fit.coefficients**2 * fit.gram.diagonal()):
        shares.update({name: part.sum() for name, _ in product})
    ranked = sorted(covariates, key=lambda name: -shares[name])
    lines = [(name, "line") for name in ranked]
    own = [(name, "line") for name in treatments]
    for shape, cost in _COSTS_FOR_A_DOSE.items():
        yield _Kind([((name, shape),) for name in treatments], search=cost - _LEAST_COST)
    yield _Kind([*itertools.combinations(own, 2)])
    if len(lines) > 1:
        yield _Kind([(each,) for each in lines])
    for shape in _CURVES:
        names = ranked[:_CURVED] if shape in ("smooth", "rough") else ranked
        yield _Kind([((name, shape),) for name in names], can_pool=shape in ("square", "log"))
    yield _Kind([(a, b) for a in own for b in lines], can_pool=True, search=-_LEAST_COST)
    found = [each[0] for each in fit.variances if len(each) == 1 and each[0]]
    moved = [(each,) for each in own] + [x for x in found if {v for v, _ in x} <= {*treatments}]
    moved += [tuple(own)] * (len(own) > 1)
    others = [x for x in found if {v for v, _ in x}.isdisjoint(treatments)]
    others += [((name, k),) for name in ranked[:_CURVED] for k in ("square", "log", "heap")]
    others += [((name, "gentle"),) for name in ranked[: 2 * _CROSSED]]
    yield _Kind([(*a, *b) for a in moved for b in (*others, *zip(lines[:_CROSSED]))])
    yield _Kind([*itertools.combinations(lines[:_PAIRED], 2)], can_pool=True)
    numbers = [name for name in ranked if "rough" in terms.shapes(name)][:_CURVED]
    yield _Kind([(terms.step(name, fit.residuals),) for name in numbers], search=_SEARCH)
    sides = [x for x in (*found, *moved) if terms.width([x]) == 1 and len(x) < 3]
    steps = [
        (*x, terms.step(name, fit.residuals * terms.matrix([x])[0]))
        for x in sides[-2 * _CROSSED :]
        for name in numbers[: 2 * _CROSSED]
        if name not in dict(x)
    ]
    yield _Kind(steps, search=_SEARCH)
    cells = [((name, "line"),) for name in joint]
    yield _Kind([*cells, *((*a, *b) for a in moved for b in cells)])
    grown = [x for x in found if (len(x) < 3 and x[0][1] != "line") or len(x) == 2]
    yield _Kind([(*x, b) for x in grown for b in lines[: 2 * _CROSSED] if b[0] not in dict(x)])
    gentle = [(name, "gentle") for name in ranked[:_CROSSED]]
    crossed = [tuple((name, "gentle") for name, _ in x) for x in found if len(x) == 2]
    yield _Kind([*crossed, *itertools.combinations(gentle, 2)])
