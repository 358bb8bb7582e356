"""Flexible families against the distributions that their tables were drawn from."""

import json

import numpy as np
import pytest
from scipy import stats

import jaxbn as bn
from jaxbn.core import InputError
from tests import curved

RNG = np.random.default_rng(0)
X = RNG.normal(size=3000)
CALLS = RNG.poisson(1 + 3 * X**2)
DEBT = np.exp(X / 2 + RNG.normal(size=3000) / 2) * (RNG.random(3000) < stats.norm.cdf(X))
TABLE = {"x": X, "calls": CALLS, "debt": DEBT}
STRUCTURE = "[x][calls|x][debt|x]"


@pytest.fixture(scope="module")
def network():
    return bn.fit(STRUCTURE, TABLE)


def kinds(network):
    return [each.kind for each in network.families.values()]


def test_the_data_choose_unless_linear_is_asked_for(network):
    assert kinds(network) == ["gaussian", "flexible", "flexible"]
    assert kinds(bn.fit(STRUCTURE, TABLE, families="linear")) == ["gaussian"] * 3
    assert kinds(bn.fit(STRUCTURE, TABLE, score="bic", families="linear")) == ["gaussian"] * 3
    with pytest.raises(InputError, match="linear"):
        bn.fit(STRUCTURE, TABLE, families="lineal")


@pytest.mark.parametrize("seed", range(5))
def test_linear_and_tabular_data_keep_their_families(seed):
    rng = np.random.default_rng(seed)
    n = 100 * 3**seed
    g, x = rng.integers(2, size=n), rng.normal(size=n)
    ill = rng.random(n) < 1 / (1 + np.exp(-x))
    table = {"g": g, "x": x, "y": x * (1 + g) + rng.normal(0, 1 + g), "ill": ill}
    assert bn.fit("[g][x][y|g:x][ill|x]", table) == bn.fit(
        "[g][x][y|g:x][ill|x]", table, families="linear"
    )


@pytest.mark.parametrize("x", [-1.5, 0, 1])
def test_counts_zeros_and_curves_are_followed(network, x):
    drawn = bn.sample(network, 20_000, do={"x": x})
    calls, debt = drawn.column("calls"), drawn.column("debt")
    assert min(calls.min(), debt.min()) >= 0
    assert not (calls % 1).any()
    assert calls.mean() == pytest.approx(1 + 3 * x**2, rel=0.15)
    assert np.mean(debt > 0) == pytest.approx(stats.norm.cdf(x), abs=0.05)
    assert debt.mean() == pytest.approx(stats.norm.cdf(x) * np.exp(x / 2 + 1 / 8), abs=0.12)


def test_whole_numbers_stay_whole_though_they_are_normal():
    drawn = bn.sample(bn.fit("[age]", {"age": (45 + 10 * X).round()}), 1000).column("age")
    assert not (drawn % 1).any()
    assert drawn.std() == pytest.approx(10, rel=0.1)


def test_a_saved_network_is_whole_and_holds_no_row(network, tmp_path):
    bn.save(network, tmp_path / "net.json")
    assert bn.load(tmp_path / "net.json") == network
    numbers = []
    json.loads((tmp_path / "net.json").read_text(), parse_float=lambda x: numbers.append(float(x)))
    assert not {*numbers} & {*X, *DEBT[DEBT > 0]}


def test_the_order_of_rows_hardly_matters(network):
    other = bn.fit(STRUCTURE, {name: TABLE[name][::-1] for name in reversed(TABLE)})
    assert bn.log_likelihood(other, TABLE) == pytest.approx(
        bn.log_likelihood(network, TABLE), abs=3
    )


def test_few_distinct_rows_as_repeats_or_as_counts():
    values, counts = np.unique(np.random.default_rng(1).poisson(4, 50_000), return_counts=True)
    table = bn.read_table({"k": values}, numeric=["k"])
    for cases in (table.with_weights(counts), table.take(np.arange(len(counts)).repeat(counts))):
        found = bn.log_likelihood(bn.fit("[k]", cases), {"k": np.arange(8)}, per_row=True)
        assert np.allclose(np.exp(found), stats.poisson.pmf(range(8), 4), atol=0.015)


def test_a_trend_with_skewed_noise_extrapolates():
    t = np.arange(400.0)
    network = bn.fit("[t][y|t]", {"t": t, "y": 2 * t + RNG.exponential(20, 400)})
    assert network.families["y"].kind == "flexible"
    assert bn.query(network, "y", given={"t": 800}).mean == pytest.approx(1620, rel=0.03)


def test_missing_cells_leave_the_curve_and_the_bounds():
    gaps = np.random.default_rng(2).random((2, 3000)) < 0.25
    table = {"x": np.where(gaps[0], np.nan, X), "calls": np.where(gaps[1], np.nan, CALLS)}
    network = bn.fit("[x][calls|x]", table)
    assert bn.query(network, "calls", given={"x": 1.5}).mean == pytest.approx(7.75, rel=0.15)
    first, second = bn.inference.impute(network, table, copies=2).copies
    assert (first.values != second.values).any()
    assert first.column("calls").min() == 0


def test_arrays_take_it(network):
    cases = bn.arrays.cases(bn.sample(network, 20), network)
    structure, parameters = bn.arrays.split(network)
    expected = bn.log_likelihood(network, cases.to_dataset(), per_row=True)
    assert np.allclose(bn.arrays.log_prob(structure, parameters, cases), expected, atol=0.02)


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_long_tails_give_the_columns_own_mean_and_deviation(seed):
    rng = np.random.default_rng(seed)
    assets = rng.lognormal(0, 1.5, 3000)
    debt = (assets**0.3 * rng.lognormal(0, 0.9, 3000)).round(2) * (rng.random(3000) < 0.3)
    table = {"assets": assets, "z": X, "debt": debt}
    drawn = bn.sample(bn.fit("[assets][z][debt|assets:z]", table), 300_000).column("debt")
    assert drawn.mean() == pytest.approx(debt.mean(), rel=0.03)
    assert drawn.std() == pytest.approx(debt.std(), rel=0.12)
    assert drawn.max() < 4 * debt.max()


def test_values_that_a_few_rows_each_repeat_are_drawn_again():
    rng = np.random.default_rng(0)
    recipes = rng.uniform(800, 1100, 40).round(1)
    table = {"sand": np.append(recipes.repeat(6), rng.uniform(800, 1100, 400).round(1))}
    drawn = bn.sample(bn.fit("[sand]", table), 5000).column("sand")
    assert np.isin(drawn, recipes).mean() == pytest.approx(240 / 640, abs=0.07)


def test_a_flexible_category_gives_each_state_its_share():
    table = bn.read_table(curved.table())
    family = curved.network().families["kind"]
    shares = np.exp(family.log_probabilities({"x": table.column("x")})).mean(axis=0)
    assert shares == pytest.approx(np.bincount(table.column("kind").astype(int)) / 3000, abs=1e-3)
