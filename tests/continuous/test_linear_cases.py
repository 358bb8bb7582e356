"""Tables on which a linear family or EM once gave a confident wrong answer."""

import csv

import numpy as np
import pytest

import jaxbn as bn


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_states_that_never_occur_together_add_their_effects(rng):
    a, b = np.array([(0, 0), (0, 1), (1, 0), (1, 1), (2, 0)] * 60).T
    network = bn.fit("[a][b][y|a:b]", {"a": a, "b": b, "y": rng.normal(100 + 10 * a + 30 * b)})
    seen, unseen = (bn.query(network, "y", given={"a": 2, "b": k}) for k in (0, 1))
    assert unseen.mean == pytest.approx(150, abs=1)
    assert unseen.sd > 3 * seen.sd


def test_a_nearly_exact_relation_keeps_its_small_deviation(rng):
    x = rng.normal(0, 1000, 500)
    network = bn.learn({"x": x, "y": rng.normal(x, 0.01)}).network
    assert bn.query(network, "y", given={"x": 5}).sd == pytest.approx(0.01, rel=0.15)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("states", "labelled"), [(0, 57), (0, 20), (4, 57), (10, 57)])
def test_a_few_labels_are_enough(states, labelled, seed):
    rng = np.random.default_rng(seed)
    group = rng.integers(2, size=2000)
    labels = np.where(np.arange(2000) < labelled, np.array(["a", "b"])[group], None)
    y = group + 2 * rng.integers(states // 2, size=2000) if states else rng.normal(6 * group)
    network = bn.learn({"g": labels, "y": y, "z": rng.integers(2, size=2000)}).network
    assert bn.query(network, "g", given={"y": 1 if states else 6})["b"] > 0.8


def test_standard_errors_are_those_of_the_rows_that_were_seen(rng):
    x = rng.normal(size=600)
    y = rng.normal(x)
    found = bn.fit("[x][y|x]", {"x": x, "y": np.where(x > 0, np.nan, y)}).parameters("y")
    expected = np.polyfit(x[x <= 0], y[x <= 0], 1, cov=True)[1].diagonal()[::-1] ** 0.5
    assert np.allclose([each.standard_error for each in found[:2]], expected, rtol=0.05)


@pytest.mark.parametrize("is_numeric", [True, False])
def test_imputed_copies_vary_as_the_posterior_does(rng, is_numeric):
    seen = rng.normal(size=200) if is_numeric else rng.integers(2, size=200) * 1.0
    table = {"y": np.append(seen, [np.nan] * 200)}
    copies = bn.inference.impute(bn.fit("[y]", table), table, copies=300).copies
    # Half of the variance of the missing half's mean comes from not knowing the parameters.
    between = np.var([each.values[200:].mean() for each in copies])
    assert between == pytest.approx(seen.var() / 100, rel=0.25)


def test_the_command_stacks_the_copies(cli, tmp_path):
    (tmp_path / "in.csv").write_text("smoke,lung\nyes,\n,no\n")
    cli("impute", "asia", tmp_path / "in.csv", "--copies", "3", "-o", tmp_path / "out.csv")
    rows = [*csv.DictReader((tmp_path / "out.csv").read_text().splitlines())]
    assert [row["imputation"] for row in rows] == [*"112233"]
    assert all(row["lung"] for row in rows)
