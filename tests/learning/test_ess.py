import itertools

import numpy as np
import pytest
from scipy.optimize import minimize_scalar
from scipy.special import gammaln

from jaxbn.core import Dag, Dataset, Domain, InputError, Network
from jaxbn.learning._ess import LEAST_ESS, MOST_ESS, choose_ess, learn_ess, likeliest_ess
from jaxbn.scores import BIC, BDe, ScoreCache
from jaxbn.scores.internal import family_counts
from jaxbn.search import SearchResult, hill_climb
from tests.oracles import draw, random_network


def log_marginal(dag, data, score):
    total = 0.0
    for child, counts in family_counts(dag, data).items():
        exponents = score.exponents(data.domain, child, dag.parents(child))
        for sign, n, a in ((1, counts, exponents), (-1, counts.sum(-1), exponents.sum(-1))):
            total += sign * np.sum(gammaln(n[n > 0] + a[n > 0]) - gammaln(a[n > 0]))
    return total


def best_ess(dag, data, score):
    def loss(x):
        return -log_marginal(dag, data, score.with_ess(np.exp(x)))

    return np.exp(minimize_scalar(loss, bounds=(-5, 8), options={"xatol": 1e-8}).x)


@pytest.mark.parametrize(("with_prior", "seed"), list(itertools.product([False, True], [0, 1])))
def test_choice_maximises_the_marginal_likelihood(with_prior, seed):
    rng = np.random.default_rng(seed)
    gold = random_network(rng)
    data = draw(rng, gold, 300)
    if seed:
        data = Dataset(
            data.domain, data.codes, weights=rng.random(300), intervened=rng.random((300, 4)) < 0.1
        )
    prior = random_network(rng, domain=gold.domain) if with_prior else None
    score = BDe(ess="auto", prior=prior)
    chosen = choose_ess(gold.dag, data, score=score)
    assert chosen == pytest.approx(best_ess(gold.dag, data, score), rel=1e-4)
    counts = family_counts(gold.dag, data)
    assert likeliest_ess(gold.dag, data, score, counts) == pytest.approx(chosen)


def test_exponents_of_zero_do_no_harm():
    domain = Domain({"a": [0, 1], "b": [0, 1]})
    prior = Network.from_families(
        domain, {"a": ((), [0.5, 0.5]), "b": (["a"], [[1, 0], [0.5, 0.5]])}
    )
    data = Dataset(domain, [[0, 0], [1, 0], [1, 1]], weights=[10, 30, 2])
    score = BDe(ess="auto", prior=prior)
    assert choose_ess(prior.dag, data, score=score) == pytest.approx(
        best_ess(prior.dag, data, score), rel=1e-4
    )


@pytest.mark.parametrize(
    ("weights", "ess", "notice"),
    [([50, 0], LEAST_ESS, "lower bound"), ([50, 50], MOST_ESS, "upper bound"), ([1, 0], 1, "")],
)
def test_bounds_and_flat_likelihoods(weights, ess, notice, caplog):
    data = Dataset(Domain({"a": [0, 1]}), [[0], [1]], weights=weights)
    assert choose_ess(Dag(["a"]), data) == ess
    assert notice in caplog.text
    assert bool(notice) == bool(caplog.text)


def test_a_family_too_large_for_a_table():
    names = [f"v{i}" for i in range(46)]
    data = Dataset(Domain(dict.fromkeys(names, (0, 1))), np.tri(10, 46, dtype=int))
    assert LEAST_ESS < choose_ess(Dag(names, [(v, "v45") for v in names[:-1]]), data) < MOST_ESS


def test_refusals():
    with pytest.raises(InputError, match="BDe and BDeu"):
        choose_ess(Dag(["a"]), {"a": [0, 1]}, score=BIC())
    with pytest.raises(InputError, match="missing"):
        choose_ess(Dag(["a"]), Dataset(Domain({"a": [0, 1]}), [[0], [-1]]))


def test_score_and_structure_settle_together():
    rng = np.random.default_rng(0)
    data = draw(rng, random_network(rng), 300)

    def search(score) -> SearchResult:
        return hill_climb(ScoreCache(data, score))

    score, result = learn_ess(search, data, BDe(ess="auto"))
    assert score.ess == pytest.approx(best_ess(result.dag, data, score), rel=0.01)
    assert result.log_score == pytest.approx(log_marginal(result.dag, data, score))
