"""Every score as its paper writes it: dictionaries of counts, and one family at a time."""

import collections
import math

import numpy as np

from jaxbn.core import Dataset, Domain


def random_table(rng, sizes, rows, **extras):
    """Correlated columns, with names out of order and some states that never occur."""
    names = rng.permutation([f"v{i}" for i in range(len(sizes))]).tolist()
    domain = Domain({v: [f"s{k}" for k in range(r)] for v, r in zip(names, sizes, strict=True)})
    draws = np.where(rng.random((rows, len(sizes))) < 0.5, *rng.random((2, rows, len(sizes))))
    draws = np.where(rng.random(draws.shape) < 0.5, draws, draws[:, :1])
    return Dataset(domain, (0.8 * draws * sizes).astype(int), **extras)


class SlowFamily:
    """`counts[parents' states][child's state]` is N_ijk, by position in the table's domain."""

    def __init__(self, data, child, parents):
        self.child, self.parents, self.data = child, tuple(parents), data
        self.r = len(data.domain.states(child))
        self.q = math.prod(len(data.domain.states(name)) for name in parents)
        columns = [data.domain.index(name) for name in (*parents, child)]
        weights = data.weights
        if data.intervened is not None:
            weights = weights * ~data.intervened[:, columns[-1]]
        self.counts = collections.defaultdict(collections.Counter)
        for (*j, k), weight in zip(data.codes[:, columns].tolist(), weights.tolist(), strict=True):
            if weight:
                self.counts[tuple(j)][k] += weight


def bd(family, exponent):
    """Eq. 28, where `exponent(j, k)` is N'_ijk."""
    terms = []
    for j, row in family.counts.items():
        prior = sum(exponent(j, k) for k in range(family.r))
        terms += [math.lgamma(prior), -math.lgamma(prior + sum(row.values()))]
        for k, n in row.items():
            terms += [math.lgamma(exponent(j, k) + n), -math.lgamma(exponent(j, k))]
    return math.fsum(terms)


def bdeu(family, ess=1.0):
    return bd(family, lambda j, k: ess / (family.q * family.r))


def bds(family, ess=1.0):
    return bd(family, lambda j, k: ess / (len(family.counts) * family.r))


def bde(family, ess, joint):
    """`joint` has one axis for each of the table's variables."""
    axes = [family.data.domain.index(name) for name in (*family.parents, family.child)]
    marginal = np.einsum(joint, range(joint.ndim), axes)
    return bd(family, lambda j, k: ess * marginal[(*j, k)])


def auto_components(family, joint=None):
    """The functions that give each component's N'_ijk."""
    flat = [lambda j, k, a=a: a for a in (0.004, 0.02, 0.1, 0.5, 2.5)]
    if joint is None:
        return flat
    axes = [family.data.domain.index(name) for name in (*family.parents, family.child)]
    p = np.einsum(joint, range(joint.ndim), axes)
    return flat + [lambda j, k, ess=4**i: ess * p[(*j, k)] + 0.8 / ess**0.5 for i in range(2, 9)]


def auto(family, joint=None):
    """Without the structure prior."""
    logs = [bd(family, exponent) for exponent in auto_components(family, joint)]
    return np.logaddexp.reduce(logs) - math.log(len(logs))


def regret(n, states):
    """Szpankowski and Weinberger's approximation, as Silander et al. (2018) print it."""
    alpha = states / n
    c = 1 / 2 + math.sqrt(1 + 4 / alpha) / 2
    whole = n * (math.log(alpha) + (alpha + 2) * math.log(c) - 1 / c) - math.log(c + 2 / alpha) / 2
    return whole if states > 1 else 0


def qnml(family):
    n = family.data.n_cases
    return loglik(family) - regret(n, family.q * family.r) + regret(n, family.q)


def loglik(family):
    rows = family.counts.values()
    return math.fsum(n * math.log(n / sum(row.values())) for row in rows for n in row.values())


def aic(family):
    return loglik(family) - family.q * (family.r - 1)


def bic(family):
    return loglik(family) - family.q * (family.r - 1) * math.log(family.data.n_cases) / 2


def mdl(family):
    n = len(family.data.variables)
    return bic(family) - math.log(n * math.comb(n - 1, len(family.parents)))


def every_family(n):
    return [(child, mask) for child in range(n) for mask in range(2**n) if not mask >> child & 1]


def random_families(rng, n, sizes):
    """One family with each of these numbers of parents."""
    members = (rng.permutation(n)[: size + 1].tolist() for size in sizes)
    return [(child, sum(1 << j for j in parents)) for child, *parents in members]


def assert_extensions(cache, slow_score, families=None, *, data=None):
    """Every entry of `extensions` is the slow score, to within the cache's own tolerance."""
    names, data = cache.names, cache.data if data is None else data
    families = every_family(len(names)) if families is None else families
    expected = np.full((len(families), len(names)), -np.inf)
    for row, (child, mask) in zip(expected, families, strict=True):
        parents = [name for j, name in enumerate(names) if mask >> j & 1]
        for j in (j for j, name in enumerate(names) if name not in parents):
            more = [] if j == child else [names[j]]
            row[j] = slow_score(SlowFamily(data, names[child], parents + more))
    found = cache.extensions(families)
    assert type(found) is np.ndarray
    np.testing.assert_allclose(found, expected, rtol=1e-13, atol=cache.tolerance)
