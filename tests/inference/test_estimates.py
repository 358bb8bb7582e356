"""Sampled answers: their standard errors are true, and are small unless the answer is refused."""

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import norm

import jaxbn as bn
from jaxbn.continuous import LinearGaussian, Logistic, Transform
from jaxbn.inference import marginals


def hidden_chain(length, is_linked=True):
    families = {}
    for t in range(length):
        link = [f"h{t - 1}"], [[0.9, 0.1], [0.2, 0.8]]
        families[f"h{t}"] = link if t and is_linked else ((), [0.5, 0.5])
        families[f"o{t}"] = [f"h{t}"], [[0.8, 0.2], [0.1, 0.9]]
    network = bn.Network.from_families(bn.Domain(dict.fromkeys(families, (0, 1))), families)
    case = bn.sample(network, 1)
    return network, {f"o{t}": int(case.column(f"o{t}")[0]) for t in range(length)}


@pytest.mark.parametrize("is_linked", [True, False])
def test_much_evidence_leaves_small_and_true_errors(is_linked):
    network, given = hidden_chain(80, is_linked)
    hidden = [name for name in network.variables if name not in given]
    exact, found = (
        marginals(network, hidden, given=given, method=x) for x in ("exact", "weighting")
    )
    errors = np.array([found[name].standard_error for name in hidden])
    scores = [found[name][1] - exact[name][1] for name in hidden] / errors
    assert errors.max() < 0.015
    assert 0.6 < np.sqrt(np.mean(scores**2)) < 1.4
    assert found["h0"].log_evidence == pytest.approx(exact["h0"].log_evidence, abs=0.3)


def test_rows_with_different_gaps_have_true_errors():
    network, _ = hidden_chain(15)
    cells = bn.sample(network, 150).values.astype(float)
    cells[np.random.default_rng(0).random(cells.shape) < 0.5] = np.nan
    data = bn.Dataset(network.domain, cells)
    exact, found = (bn.predict(network, data, "h2", method=x) for x in ("exact", "weighting"))
    scores = (found.probabilities - exact.probabilities)[:, 0] / found.standard_error
    assert 0 < found.standard_error.max() <= 0.05
    assert 0.6 < np.sqrt(np.mean(scores**2)) < 1.4
    assert np.abs(found.log_evidence - exact.log_evidence).mean() < 0.15
    assert "standard error" in repr(found)


def test_a_chain_of_logistic_links_agrees_with_a_grid():
    domain, families = {"x0": Transform()}, {"x0": LinearGaussian(coefficients=[0], sd=1)}
    for t in range(1, 31):
        last = [f"x{t - 1}"]
        domain |= {f"d{t}": [0, 1], f"x{t}": Transform()}
        families[f"d{t}"] = Logistic(numeric_parents=last, coefficients=[[0, 0], [0, 3]])
        families[f"x{t}"] = LinearGaussian(numeric_parents=last, coefficients=[0, 0.9], sd=0.5)
    network = bn.Network.from_families(bn.Domain(domain), families)
    given = {f"d{t}": t // 4 % 2 for t in range(1, 31)}
    grid = np.linspace(-6, 6, 301)
    step, seen = norm.pdf(grid, 0.9 * grid[:, None], 0.5), expit(np.outer([-3, 3], grid))
    before, after = [norm.pdf(grid)], [np.ones(301)]
    for first, last in zip(given.values(), reversed(given.values()), strict=True):
        before.append(before[-1] * seen[first] @ step)
        after.insert(0, seen[last] * (step @ after[0]))
    p = np.multiply(before, after)
    found = marginals(network, [f"x{t}" for t in range(31)], given=given).values()
    gaps = [x.mean for x in found] - p @ grid / p.sum(axis=1)
    assert max(x.standard_error / x.sd for x in found) < 0.03
    assert 0.4 < np.sqrt(np.mean((gaps / [x.standard_error for x in found]) ** 2)) < 1.7


def rarely(chance):
    """b is 1 only if a is not 0, and then a is 1 three times in four."""
    families = {
        "a": ((), [1 - chance, 0.75 * chance, 0.25 * chance]),
        "b": (["a"], [[1, 0], [0, 1], [0, 1]]),
    }
    return bn.Network.from_families(bn.Domain({"a": [0, 1, 2], "b": [0, 1]}), families)


def test_drawing_goes_on_until_the_error_is_small():
    options = {"given": {"b": 1}, "method": "weighting"}
    found, fixed = (bn.query(rarely(2e-3), "a", draws=n, **options) for n in (None, 100_000))
    assert found.standard_error <= 0.01 < fixed.standard_error
    assert found[1] == pytest.approx(0.75, abs=0.03)
    assert f"standard error {found.standard_error:.2g}" in repr(found)
    rows = bn.predict(rarely(2e-3), {"b": [1, 0]}, "a", method="weighting")
    assert rows.probabilities[0, 1] == pytest.approx(0.75, abs=0.15)
    assert rows.standard_error.max() <= 0.05


def test_a_sampled_interval_takes_as_many_draws_as_its_mean():
    tables = {name: (x.parents, x.table) for name, x in rarely(1e-3).families.items()}
    y = LinearGaussian(discrete_parents=["a"], coefficients=[[0], [5], [5]], sd=[1, 1, 1])
    domain = bn.Domain({"a": [0, 1, 2], "b": [0, 1], "y": Transform()})
    network = bn.Network.from_families(domain, tables | {"y": y})
    found = bn.predict(network, {"b": [1, 0] * 3}, "y", method="weighting")
    expected = np.add.outer([-1.645, 1.645], [5, 0] * 3)
    np.testing.assert_allclose(found.interval(), expected, atol=0.5)


def test_an_error_that_stays_large_is_refused():
    with pytest.raises(bn.core.TooLargeError, match="too unlikely for sampling"):
        bn.query(rarely(3e-6), "a", given={"b": 1}, method="weighting")


def test_a_hopeless_row_is_named_and_spoils_no_other():
    network, table = rarely(2e-5), {"b": [0, 1]}
    with pytest.warns(match="too unlikely for sampling, in row 2: no prediction"):
        found = bn.predict(network, table, "a", method="weighting")
    assert found.probabilities.sum(axis=1) == pytest.approx([1, 0])
    with pytest.warns(match="row 2: left unfilled"):
        copies = bn.inference.impute(network, table, copies=2, method="weighting").copies
    assert [x.is_missing.any(axis=1).tolist() for x in copies] == [[False, True]] * 2
    with pytest.raises(bn.core.TooLargeError, match="in row 2"):
        bn.log_likelihood(network, table, method="weighting")


def test_the_command_gives_the_error(cli):
    asked = "query", "asia", "lung", "--given", "xray=yes"
    assert "standard error" in cli(*asked, "--method", "weighting").out
    found = cli(*asked, "--method", "weighting", "--json").json
    exact = cli(*asked, "--json").json
    gap = found["posterior"]["lung"]["yes"] - exact["posterior"]["lung"]["yes"]
    assert exact["standard_error"] == {"lung": 0}
    assert abs(gap) < 4 * found["standard_error"]["lung"] < 0.04


def test_one_surprise_takes_more_draws_only_nearby():
    families, given = {}, {}
    for part in range(12):
        chance = 0.004 if part == 0 else 0.5
        families[f"a{part}"] = (), [1 - chance, 0.75 * chance, 0.25 * chance]
        families[f"b{part}"] = [f"a{part}"], [[1, 0], [0, 1], [0, 1]]
        given[f"b{part}"] = 1
    domain = {name: range(3 if name[0] == "a" else 2) for name in families}
    network, names = bn.Network.from_families(bn.Domain(domain), families), [*families][::2]
    for found in marginals(network, names, given=given, method="weighting").values():
        assert found[1] == pytest.approx(0.75, abs=4 * found.standard_error)
        assert found.standard_error < 0.015
        assert found.log_evidence == pytest.approx(np.log(0.004 * 0.5**11), abs=0.2)
