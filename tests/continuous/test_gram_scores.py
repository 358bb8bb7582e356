"""The auto score on tables that are mixed, curved or far from normal."""

import numpy as np
import pytest
from scipy.stats import norm

import jaxbn as bn
from jaxbn import trust
from jaxbn.core import Dataset, InputError, Pdag
from jaxbn.core.internal import bits
from jaxbn.scores import Auto
from tests.continuous.networks import every_family

N = 600


def noise(k, seed=0, n=N):
    return np.random.default_rng(seed).normal(size=(k, n))


def links(dag):
    return {"".join(sorted(arc)) for arc in dag.arcs}


def awkward():
    """A curve, a heap, a spread that depends on a group, ordered states and a wide category."""
    e, wide = noise(6), np.arange(N) % 12
    group = e[0] > 0
    x = e[1] * (1 + 2 * group) + wide % 5
    table = {
        "group": group,
        "x": x,
        "bent": np.sin(x / 2) + e[2] / 4,
        "debt": np.exp(e[3]) * (e[4] + x / 3 > 1),
        "grade": np.digitize(e[5] + x / 3 + group, [0, 1, 2]),
        "wide": [f"w{k}" for k in wide],
    }
    return bn.read_table(table, numeric=["x", "bent", "debt"])


def regression_score(y, *columns):
    design, n, k = np.column_stack([np.ones(len(y)), *columns]), len(y), len(columns)
    errors = y - design @ np.linalg.lstsq(design, y)[0]
    penalty = np.log(n) / 2 * (2 + k * (n + 1) / (n - k - 2))
    return norm.logpdf(errors, 0, errors.std()).sum() - penalty


def test_a_number_scores_as_its_regression_on_the_rows_where_it_was_not_set():
    e, group = noise(2), np.arange(N) % 3
    y = 50 * (e[0] + group + e[1])
    data = bn.read_table({"g": np.array([*"abc"])[group], "x": e[0], "y": y})
    columns = np.array([e[0], group == 1, group == 2])
    found = Auto(kappa=1).scorer(data).family_score("y", ["g", "x"])
    assert found == pytest.approx(regression_score(y, *columns))
    was_set = np.outer(np.arange(N) < 100, [0, 0, 1])
    scorer = Auto(kappa=1).scorer(Dataset(data.domain, data.values, intervened=was_set))
    expected = regression_score(y[100:], *columns[:, 100:])
    assert scorer.family_score("y", ["g", "x"]) == pytest.approx(expected)


def test_each_state_may_have_its_own_slope_and_spread():
    e, group = noise(2), np.arange(N) % 2 == 0
    y = np.where(group, e[0] + e[1] / 2, e[1] - e[0])
    scorer = Auto(kappa=1).scorer(bn.read_table({"g": group, "x": e[0], "y": y}))
    expected = sum(regression_score(y[rows], e[0, rows]) for rows in (group, ~group))
    assert scorer.family_score("y", ["g", "x"]) == pytest.approx(expected)
    assert links(bn.learn({"g": group, "x": e[0], "y": e[1] * (1 + group)}).dag) == {"gy"}


def test_every_way_to_a_family_gives_one_score():
    scorer, families = Auto().scorer(awkward()), every_family(6)
    rows = dict(zip(families, scorer.extensions(families), strict=True))
    for (child, mask), row in rows.items():
        for j in set(range(6)) - {child, *bits(mask)}:
            if (child, mask | 1 << j) in rows:
                assert row[j] == pytest.approx(rows[child, mask | 1 << j][child], abs=1e-6)


def test_the_order_of_rows_and_columns_changes_nothing_and_weights_are_repeats():
    data, weights = awkward(), 1 + np.arange(N) % 2
    rows = np.random.default_rng(0).permutation(np.repeat(np.arange(N), weights))
    tables = data.with_weights(weights), data.take(rows).select(data.variables[::-1])
    first, second = (Auto().scorer(each).extensions(every_family(6)) for each in tables)
    np.testing.assert_allclose(first, second, atol=1e-5)


def test_curves_are_found_and_directed_but_leave_the_link_undecided():
    e = noise(3)
    y = e[0] ** 2 + e[1] / 2
    table = {"z": e[0], "y": y, "x": 2 * np.sin(y) + e[2] / 2}
    result = bn.learn(table)
    assert result.dag.arcs == result.pdag.by_curves == (("y", "x"), ("z", "y"))
    assert not result.pdag.arcs
    assert "y -- z  (a curve suggests z -> y)" in str(result)
    assert not bn.learn(table, families="linear").pdag.by_curves
    with pytest.raises(InputError, match="no edge joins"):
        Pdag(["a", "b"], by_curves=[("a", "b")])


@pytest.mark.parametrize("is_skewed", [False, True])
def test_lines_keep_the_gaussian_score(is_skewed):
    e = np.random.default_rng(0).exponential(size=(4, 2000)) if is_skewed else noise(4)
    data = bn.read_table({"a": e[0], "b": e[1], "c": e[:3].sum(axis=0), "d": e.sum(axis=0)})
    first, second = (
        Auto(families=each).scorer(data).extensions(every_family(4)) for each in ("auto", "linear")
    )
    np.testing.assert_array_equal(first, second)


def test_a_wide_table_shows_its_one_curve():
    e = noise(40)
    e[1] += e[0] ** 2 / 3
    scorer = Auto().scorer(bn.read_table({f"x{i}": x for i, x in enumerate(e)}))
    assert scorer.family_score("x1", ["x0"]) > scorer.family_score("x1") + 20


def test_ordered_states_can_have_more_parents_than_a_table_could():
    e, cuts = noise(7), [-1, -0.5, 0, 0.5, 1]
    table = {f"x{i}": np.digitize(x, cuts) for i, x in enumerate(e[:5])}
    table |= {"y": np.digitize(e[:6].sum(axis=0) / 2, cuts), "z": e[6]}
    assert bn.learn(table).dag.arcs == tuple((f"x{i}", "y") for i in range(5))


def test_independence_tests_see_a_curve_and_allow_for_one():
    e = noise(3)
    x = np.append(e[0, ::2], -e[0, ::2])
    for names in ("ab", "ba"):
        table = dict(zip(names, (x, x**2 + e[1]), strict=True))
        assert [each.test for each in trust.independence_tests("[a][b]", table).rejected] == [
            "curve"
        ]
    table = {"x": x, "a": x**2 + e[1], "b": x**2 + e[2]}
    assert not trust.independence_tests("[x][a|x][b|x]", table).rejected


def test_a_category_that_shifts_a_number_stays_its_parent():
    group = np.arange(2000) % 2 == 0
    scorer = Auto().scorer(bn.read_table({"g": group, "x": 2 * group + noise(1, n=2000)[0]}))
    forward, backward = (bn.Dag(["g", "x"], [arc]) for arc in (("g", "x"), ("x", "g")))
    assert scorer.log_score(forward) > scorer.log_score(backward)


@pytest.mark.parametrize("top", [1, 3])
def test_gaps_and_records_keep_the_directions_that_curves_give(top, tmp_path):
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, 600)
    y = np.where(rng.random(600) < 0.1, np.nan, rng.normal(x**2, 0.3))
    result = bn.learn({"x": x, "y": y}, top=top)
    bn.trust.record(result).save(tmp_path / "record.json")
    stored = bn.trust.load_record(tmp_path / "record.json")
    assert result.pdag.by_curves == stored.pdag.by_curves == (("x", "y"),)
