"""Exact answers with flexible families, against sums over every value of the unknown."""

import pickle
from dataclasses import dataclass

import numpy as np
import pytest
from scipy.stats import norm

import jaxbn as bn
from jaxbn.continuous import Conditional, Flexible, LinearGaussian, Logistic, Transform
from jaxbn.continuous._scale import Column
from jaxbn.inference.internal import Method


def flexible(column, **parents):
    rng, terms = np.random.default_rng(0), 1 + int(sum(parents.get("parent_sizes", [])))
    weights = 0.3 * rng.standard_normal((terms, 2 + 12))
    weights[0, -4:] -= 0.7
    scale = Flexible.fields_for(Column(column, np.ones(len(column))).scale())
    return Flexible(weights=weights, readout=0.1 * rng.standard_normal((2, 12)), **scale, **parents)


def survey(is_whole):
    """Drinks are mostly zero, and are otherwise whole numbers or any."""
    rng = np.random.default_rng(1)
    drinks = rng.gamma(2, 6, 2000) * (rng.random(2000) < 0.4)
    families = {
        "sex": ((), [0.4, 0.6]),
        "drinks": flexible(
            drinks.round() if is_whole else drinks, discrete_parents=["sex"], parent_sizes=[2]
        ),
        "test": LinearGaussian(numeric_parents=["drinks"], coefficients=[1, 0.5], sd=2),
        "ill": Logistic(numeric_parents=["drinks"], coefficients=[[0, -2], [0, 0.1]]),
    }
    domain = {"sex": ["f", "m"], "drinks": Transform(), "test": Transform(), "ill": ["no", "yes"]}
    return bn.Network.from_families(bn.Domain(domain), families)


COUNTS, AMOUNTS = survey(True), survey(False)
WHOLE = np.arange(3000.0)


def masses(network=COUNTS, values=WHOLE, widths=1.0, test=None):
    """[sex, values] p(sex, drinks, test)."""
    logs = network.families["drinks"].log_prob(values, {"sex": np.arange(2)[:, None]})
    p = np.exp(logs) * widths * [[0.4], [0.6]]
    return p if test is None else p * norm.pdf(test, 1 + 0.5 * values, 2)


def moments(values, p):
    mean = np.average(values, weights=p)
    return mean, np.sqrt(np.average((values - mean) ** 2, weights=p))


@pytest.mark.parametrize("test", [None, 0.0, 9.0, 40.0])
def test_a_count_has_its_exact_posterior(test):
    p, given = masses(test=test).sum(axis=0), {} if test is None else {"test": test}
    found = bn.query(COUNTS, "drinks", given=given, method="exact")
    assert (found.approximate, found.standard_error) == (False, 0)
    assert (found.mean, found.sd) == pytest.approx(moments(WHOLE, p), rel=1e-3)
    assert found.log_evidence == pytest.approx(np.log(p.sum()), abs=1e-4)
    for value in (0, 1, 30):
        assert found.cdf(value) == pytest.approx(p[: value + 1].sum() / p.sum(), abs=1e-4)


@pytest.mark.parametrize(
    ("bounds", "first", "last"),
    [(">0", 1, 3000), (">=30", 30, 3000), (">30", 31, 3000), ("<1", 0, 0), ((2.5, 7), 3, 7)],
)
def test_a_range_holds_just_its_own_values(bounds, first, last):
    p = masses()[:, first : last + 1].sum(axis=1)
    found = bn.query(COUNTS, "sex", given={"drinks": bounds}, method="exact")
    np.testing.assert_allclose(found.values * np.exp(found.log_evidence), p, rtol=1e-6)


def test_a_heap_among_fractions_keeps_its_mass():
    step, edges = float(AMOUNTS.families["drinks"].step), np.linspace(0, 100, 100_001)
    values = np.append(0, (edges[1:] + edges[:-1]) / 2)
    p = masses(AMOUNTS, values, np.append(step, np.diff(edges)), test=3.0)[0]
    found = bn.query(AMOUNTS, "drinks", given={"test": 3.0, "sex": "f"})
    assert (found.mean, found.sd) == pytest.approx(moments(values, p), rel=2e-3)
    assert found.cdf(0) == pytest.approx(p[0] / p.sum(), abs=1e-3)


def test_predictions_have_their_intervals_and_tied_probabilities():
    tests, seen = [0.0, 5.0, 9.0, 25.0], np.array([0, 0, 15, 44])
    found = pickle.loads(pickle.dumps(bn.predict(COUNTS, {"test": tests}, "drinks")))
    assert not found.approximate
    assert not found.standard_error.any()
    figures = zip(*found.interval(0.8), *found.cdf(seen), strict=True)
    for i, (low, high, below, at_most) in enumerate(figures):
        p = masses(test=tests[i]).sum(axis=0)
        assert (found.mean[i], found.sd[i]) == pytest.approx(
            moments(WHOLE, p), abs=0.01 * found.sd[i]
        )
        ends = np.append(0, p.cumsum() / p.sum())
        first, last = np.searchsorted(ends, [0.1, 0.9]) - 1
        inside = [(first, k) for k in range(last + 1)] + [(k, last) for k in range(first, last)]
        held = {(a, b): ends[b + 1] - ends[a] for a, b in inside}
        assert held[low, high] == pytest.approx(min(x for x in held.values() if x >= 0.8), abs=0.01)
        assert [below, at_most] == pytest.approx(ends[seen[i] : seen[i] + 2], abs=0.01)
    with pytest.raises(bn.core.InputError, match="level"):
        found.interval(90)


def test_a_mixtures_interval_is_that_of_its_query():
    mixture, given = bn.inference.Mixture([COUNTS, AMOUNTS], [1, 3]), {"drinks": 20.0, "sex": "m"}
    [low], [high] = bn.predict(mixture, {k: [v] for k, v in given.items()}, "test").interval()
    assert (low, high) == pytest.approx(norm(11, 2).interval(0.9))
    [[middle]] = bn.predict(mixture, {"test": [9.0]}, "drinks").quantiles([0.5])
    expected = bn.query(mixture, "drinks", given={"test": 9.0}).quantile(0.5)
    assert middle == pytest.approx(expected, abs=0.1)


@dataclass(frozen=True, kw_only=True, eq=False)
class Square(Conditional):
    kind = "square"
    sd: np.ndarray

    def log_prob(self, values, cells):
        return norm.logpdf(values, cells["x"] ** 2, self.sd)

    def sample(self, rng, cells, shape):
        return rng.normal(cells["x"] ** 2, self.sd, shape)


@pytest.mark.parametrize("sd", [1e-2, 1e-5])
def test_two_narrow_peaks_are_both_found(sd):
    families = {
        "x": LinearGaussian(coefficients=[0.3], sd=1),
        "y": Square(numeric_parents=["x"], sd=sd),
    }
    network = bn.Network.from_families(bn.Domain(dict.fromkeys("xy", Transform())), families)
    roots = np.linspace(0.5, 4, 200)
    found = bn.predict(network, {"y": roots**2}, "x")
    up, down = norm.pdf(roots, 0.3), norm.pdf(-roots, 0.3)
    np.testing.assert_allclose(found.mean / roots, (up - down) / (up + down), atol=0.03)
    np.testing.assert_allclose(found.log_evidence, np.log((up + down) / 2 / roots), atol=0.03)
    assert bn.query(network, "y", given={"x": 2}, draws=100).approximate  # it has no `latent`


@pytest.mark.parametrize("method", ["auto", "weighting"])
def test_filled_cells_are_possible_values_from_the_posterior(method):
    rows = np.tile([[np.nan, np.nan, 4.0, np.nan], [np.nan] * 4], (1500, 1))
    table = Method(method, 500).completed(COUNTS, bn.Dataset(COUNTS.domain, rows)).table
    drinks, is_tested = table.column("drinks"), table.column("test") == 4
    assert (drinks == np.abs(drinks).round()).all()
    for these, test in ((is_tested, 4.0), (~is_tested, None)):
        p = masses(test=test).sum(axis=0)
        assert np.mean(drinks[these] == 0) == pytest.approx(p[0] / p.sum(), abs=0.025)
        ill = np.average(1 / (1 + np.exp(2 - 0.1 * WHOLE)), weights=p)
        assert table.column("ill")[these].mean() == pytest.approx(ill, abs=0.02)


def test_a_row_that_lacks_one_value_is_imputed_exactly():
    cases = {"sex": ["f"] * 500, "test": [12.0] * 500, "ill": ["no"] * 500}
    drawn, means = (bn.inference.impute(AMOUNTS, cases, fill=x) for x in ("draw", "marginal"))
    assert (drawn.approximate, means.approximate) == (False, False)
    drinks = drawn.data.column("drinks")
    assert len(np.unique(drinks)) > 490
    assert drinks.mean() == pytest.approx(means.data.column("drinks")[0], abs=0.6)


def test_sampling_reaches_an_outlier_that_quadrature_finds():
    for network in (COUNTS, AMOUNTS):
        exact = bn.query(network, "drinks", given={"test": 150.0})
        assert exact.log_evidence < -15
        found = bn.query(network, "drinks", given={"test": 150.0}, method="weighting")
        assert found.mean == pytest.approx(exact.mean, abs=4 * found.standard_error)
        assert found.log_evidence == pytest.approx(exact.log_evidence, abs=0.1)
        row = bn.predict(network, {"test": [150.0]}, "drinks", method="weighting")
        assert row.mean[0] == pytest.approx(exact.mean, abs=0.4 * exact.sd)


@pytest.mark.parametrize(
    ("within", "first", "last"), [(">0", 1, 3000), (">=30", 30, 3000), ("<1", 0, 0), ((3, 7), 3, 7)]
)
def test_the_probability_of_a_range(within, first, last):
    found = bn.query(COUNTS, "drinks").probability(within)
    assert found == pytest.approx(masses()[:, first : last + 1].sum(), abs=1e-4)


def test_the_command_asks_about_ranges_and_takes_them(cli, tmp_path):
    bn.save(COUNTS, path := tmp_path / "net.json")
    found = cli("query", path, "drinks>=30", "test=..4", "--given", "drinks<40", "--json").json
    p = masses().sum(axis=0)[:40]
    wanted = {"drinks>=30": p[30:].sum(), "test=..4": p @ norm.cdf(4, 1 + WHOLE[:40] / 2, 2)}
    for text, each in wanted.items():
        slack = 4 * found["standard_error"][text] + 1e-4
        assert found["probability"][text] == pytest.approx(each / p.sum(), abs=slack)
    with pytest.raises(bn.core.InputError, match="takes a range"):
        bn.query(COUNTS, "drinks").probability(3)
