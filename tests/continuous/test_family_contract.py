"""What every kind of family must do, the manual's Poisson regression included."""

import dataclasses
import functools
import pickle
import re
from pathlib import Path

import numpy as np
import pytest

import jaxbn as bn
from jaxbn.continuous import Categorical, LinearGaussian, Logistic, Transform
from jaxbn.continuous.internal import MODELS
from jaxbn.core.internal import FAMILIES
from jaxbn.temporal import DynamicNetwork

PAGE = Path(__file__).parents[2] / "docs" / "extending.md"
NORMAL, COIN = LinearGaussian(coefficients=[0], sd=1), Categorical(table=[0.4, 0.6])
STATES = ["a", "b", "c"]
KINDS = ["flexible", "flexible-categorical", "table", "gaussian", "logistic", "poisson"]


@pytest.fixture(scope="module")
def poisson():
    [code] = [x for x in re.findall(r"(?s)```python\n(.*?)```", PAGE.read_text()) if "Poisson" in x]
    with pytest.MonkeyPatch.context() as patch:
        for registry in (FAMILIES, MODELS):
            patch.setattr(registry, "classes", dict(registry.classes))
        exec(code, namespace := {"__name__": __name__})
        patch.setitem(globals(), "Poisson", namespace["Poisson"])  # so that it can be pickled
        yield namespace["Poisson"]


@functools.cache
def fitted_to_a_curve(kind):
    rng = np.random.default_rng(0)
    x = rng.normal(size=2000)
    y = rng.binomial(30, 1 / (1 + np.exp(1 - x**2 / 2)))
    y = y if kind == "flexible" else np.array(STATES)[np.digitize(y, [8, 12])]
    network = bn.fit("[x][y|x]", {"x": x, "y": y})
    assert network.families["y"].kind == kind
    unfitted = dataclasses.replace(network.families["y"], error_factor=None)
    return network.with_families({"y": unfitted})


def is_trained(gold):
    """Such a family has no true parameters to find, and two fits of it differ by chance."""
    return gold.families["y"].kind.startswith("flexible")


@pytest.fixture(params=KINDS)
def gold(request, poisson):
    """x -> y, where y has the family in question."""
    on_x = {"numeric_parents": ["x"]}
    if request.param.startswith("flexible"):
        return fitted_to_a_curve(request.param)
    x_kind, x, y_kind, y = {
        "table": ([0, 1], COIN, STATES, (["x"], [[0.7, 0.2, 0.1], [0.1, 0.3, 0.6]])),
        "gaussian": (
            Transform(),
            NORMAL,
            Transform(),
            LinearGaussian(**on_x, coefficients=[1, 2], sd=1),
        ),
        "logistic": (
            Transform(),
            NORMAL,
            STATES,
            Logistic(**on_x, coefficients=[[0, 0.5, -0.5], [0, 1, 2.5]]),
        ),
        "poisson": (Transform(), NORMAL, Transform(), poisson(**on_x, coefficients=[1, 0.8])),
    }[request.param]
    return bn.Network.from_families(bn.Domain({"x": x_kind, "y": y_kind}), {"x": x, "y": y})


def support(network, name):
    """Points that cover a variable's values, and the width that each stands for."""
    if name not in network.domain.numeric:
        return np.arange(len(network.domain.states(name)), dtype=float), 1.0
    if network.families[name].kind == "poisson":
        return np.arange(2000.0), 1.0
    if network.families[name].kind == "flexible":
        return np.arange(network.families[name].bounds[0], 31), 1.0
    return np.linspace(*((-7, 7) if name == "x" else (-20, 20)), 1401, retstep=True)


def joint(network):
    """p(x, y) on a grid, with the grid."""
    (x, dx), (y, dy) = support(network, "x"), support(network, "y")
    logs = network.families["x"].log_prob(x, {})[:, None]
    return np.exp(logs + network.families["y"].log_prob(y, {"x": x[:, None]})) * dx * dy, x, y


def mean_of(posterior):
    return (
        posterior.mean
        if hasattr(posterior, "sd")
        else posterior.values @ np.arange(len(posterior.values))
    )


def with_gaps(data, share=0.2):
    blank = np.random.default_rng(0).random(data.values.shape) < share
    return bn.Dataset(data.domain, np.where(blank, np.nan, data.values))


def test_every_kind_is_covered(poisson):
    assert sorted(FAMILIES.classes) == sorted(KINDS)


def test_probabilities_sum_to_one_and_draws_follow_them(gold):
    p, x, y = joint(gold)
    drawn = bn.sample(gold, 50_000).values
    assert p.sum() == pytest.approx(1, abs=1e-6)
    for exact, each in [(p.sum(0) @ y, drawn[:, 1]), (x @ p @ y, drawn.prod(axis=1))]:
        assert each.mean() == pytest.approx(exact, abs=4 * each.std() / np.sqrt(len(each)))


def test_queries_agree_with_the_grid(gold):
    p, x, y = joint(gold)
    at = np.abs(y - 2).argmin()
    seen = y[at] if "y" in gold.domain.numeric else STATES[at]
    assert mean_of(bn.query(gold, "y")) == pytest.approx(p.sum(0) @ y, abs=0.05)
    expected = x @ p[:, at] / p[:, at].sum()
    assert mean_of(bn.query(gold, "x", given={"y": seen})) == pytest.approx(expected, abs=0.02)
    assert mean_of(bn.query(gold, "x", do={"y": seen})) == pytest.approx(x @ p.sum(1), abs=0.02)


def test_files_and_pickles_keep_it(gold, tmp_path):
    fitted = bn.fit(gold.dag, bn.sample(gold, 500))
    for network in (gold, fitted):
        bn.save(network, tmp_path / "net.json")
        assert bn.load(tmp_path / "net.json") == pickle.loads(pickle.dumps(network)) == network


@pytest.mark.parametrize("gaps", [0, 0.2])
def test_learning_recovers_it(gold, gaps):
    learned = bn.learn(with_gaps(bn.sample(gold, 2000), gaps), forbid=[("y", "x")]).network
    assert learned.families["y"].kind == gold.families["y"].kind
    assert bn.kl_divergence(gold, learned) < (0.05 if is_trained(gold) else 0.01)


def test_an_update_is_close_to_one_fit(gold):
    def divergences(seed):
        data = bn.sample(gold, 1000, seed=seed)
        first, whole = bn.fit(gold.dag, data.take(slice(200))), bn.fit(gold.dag, data)
        updated = bn.learning.update(first, data.take(slice(200, None)))
        return [bn.kl_divergence(whole, each) for each in (first, updated)]

    # A trained family's first rows may by chance hide a bound, so one table is too few.
    before, after = np.median([*map(divergences, range(3 if is_trained(gold) else 1))], axis=0)
    assert after < (before / 2 if is_trained(gold) else min(3e-4, before / 5))


def test_an_online_learner_ends_at_one_fit(gold, tmp_path):
    data, learner = (
        with_gaps(bn.sample(gold, 600), 0.05),
        bn.learning.OnlineLearner(structure=gold.dag),
    )
    for start in range(0, 600, 200):
        learner.update(data.take(slice(start, start + 200))).save(tmp_path / "learner.json")
        learner = bn.learning.OnlineLearner.load(tmp_path / "learner.json")
    assert bn.kl_divergence(bn.fit(gold.dag, data), learner.network) < (
        0.02 if is_trained(gold) else 1e-3
    )


def test_drawn_parameters_vary_only_once_it_is_fitted(gold):
    rng, family = np.random.default_rng(0), gold.families["y"]
    assert family.draw_parameters(rng) == family
    fitted = bn.fit(gold.dag, bn.sample(gold, 300)).families["y"]
    assert (fitted.draw_parameters(rng) != fitted) == (family.kind != "poisson")
    assert fitted.n_cases == pytest.approx(300, rel=0.05)


def test_a_dynamic_network_takes_it(gold):
    """y follows the last step's x."""
    x, y = gold.families["x"], gold.families["y"]
    domain = gold.domain.renamed({"x[t-1]": "x", "y[t-1]": "y", "x": "x", "y": "y"})
    later = y.renamed(lambda _: "x[t-1]")
    families = {"x[t-1]": x, "y[t-1]": later, "x": x, "y": later}
    model = DynamicNetwork(gold, bn.Network.from_families(domain, families))
    long = bn.temporal.sample(model, 50, 20).to_pandas()
    learned = bn.learn(long, subject="subject", time="time").network
    assert learned.dag.arcs == (("x[t-1]", "y"),)
    assert learned.transition.families["y"].kind == y.kind

    ahead = bn.temporal.forecast(model, long[long.subject == 1], steps=2, draws=50_000).to_pandas()
    p, _, values = joint(gold)
    last = ahead.iloc[1]
    found = last["y_predicted"] if "y_sd" in last else last[[f"P(y={s})" for s in STATES]] @ values
    assert found == pytest.approx(p.sum(0) @ values, abs=0.08)
