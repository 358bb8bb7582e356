"""Plans for many rows: each engine, and each way to group the rows, against enumeration."""

import itertools
import math
from types import SimpleNamespace

import numpy as np
import pytest

from jaxbn.core import Dataset, Domain, Network, TooLargeError
from jaxbn.inference import _grouping, impute, log_likelihood, predict, query, sample
from jaxbn.inference._contraction import Contraction, RowTable
from jaxbn.inference._contraction_tree import Effort
from jaxbn.inference._layout import Layout
from jaxbn.inference._pruning import Rows
from jaxbn.inference._row_question import Ask, RowQuestion
from tests.inference.enumeration import assert_follows, case, normalised, onto, restricted

pytestmark = pytest.mark.filterwarnings("ignore:the network gives probability 0")


def change(monkeypatch, module, **constants):
    for name, value in constants.items():
        monkeypatch.setattr(f"jaxbn.inference.{module}.{name}", value)


def never_whole(monkeypatch):
    monkeypatch.setattr(RowQuestion, "_whole_tree_has_at_most", lambda *_: False)


@pytest.fixture(params=["matrices", "compiled", "as on a GPU", "in groups"])
def each_way(request, monkeypatch):
    """Small networks take the ways that are meant for large ones."""
    never_whole(monkeypatch)
    if request.param in ("compiled", "as on a GPU"):
        monkeypatch.setattr(RowQuestion, "_contraction", None)
    if request.param == "in groups":
        monkeypatch.setattr(RowQuestion, "planning_seconds", 0)
        change(monkeypatch, "_grouping", _SECONDS_WORTH_A_DIVISION=0)
    elif request.param == "as on a GPU":

        def on_a_gpu(plan, device):
            layout = Layout(plan, SimpleNamespace(platform="gpu"))
            layout.device = device
            return layout

        change(monkeypatch, "_factors", Layout=on_a_gpu, _MOST_TERMS_REMEMBERED=-1)


def table(seed, rows=14):
    """Columns that are full, empty or have holes, and that are set never, sometimes or always."""
    network, _, rng = case(seed)
    possible = sample(network, rows, seed=seed).codes
    codes = np.where(rng.random((rows, 6)) < 0.1, rng.integers(network.domain.sizes), possible)
    holes = rng.random(codes.shape) < rng.permutation([0, 0, 0.4, 0.4, 1, 1])
    was_set = rng.random(codes.shape) < rng.choice([0, 0, 0.4, 1], 6) * (seed % 2)
    return network, Dataset(network.domain, np.where(holes, -1, codes), intervened=was_set), was_set


def logs_of(joints):
    return [math.log(p.sum()) if p.any() else -math.inf for p in joints]


@pytest.mark.usefixtures("each_way")
@pytest.mark.parametrize("seed", range(8))
def test_prediction_and_log_likelihood_equal_enumeration(seed):
    network, data, was_set = table(seed)
    joints = [restricted(network, *row) for row in zip(data.codes, was_set, strict=True)]
    found = log_likelihood(network, data, per_row=True)
    np.testing.assert_allclose(found, logs_of(joints), atol=1e-11)
    for target, name in enumerate(network.variables):
        others = np.arange(6) != target
        rows = zip(np.where(others, data.codes, -1), was_set & others, strict=True)
        joints = [restricted(network, *row) for row in rows]
        found = predict(network, data, name)
        expected = [onto(normalised(p), [target]) for p in joints]
        np.testing.assert_allclose(found.probabilities, expected, atol=1e-11)
        np.testing.assert_allclose(found.log_evidence, logs_of(joints), atol=1e-11)


@pytest.mark.usefixtures("each_way")
@pytest.mark.parametrize("fill", ["most-probable", "marginal"])
@pytest.mark.parametrize("seed", range(6))
def test_imputation_equals_enumeration(seed, fill):
    network, data, was_set = table(seed)
    found = impute(network, data, fill=fill)
    for i, row in enumerate(found.data.codes):
        p = normalised(restricted(network, data.codes[i], was_set[i]))
        own = [onto(p, [v]) for v in range(6)]
        chosen = [each[state] for each, state in zip(own, row, strict=True)]
        np.testing.assert_allclose(found.probabilities[i], chosen, atol=1e-11)
        if not p.any():
            np.testing.assert_array_equal(row, data.codes[i])
        elif fill == "marginal":
            np.testing.assert_allclose(chosen, list(map(max, own)), atol=1e-11)
        else:
            assert p[tuple(row)] == pytest.approx(p.max())


def test_draws_around_cut_columns_follow_the_posterior(monkeypatch):
    never_whole(monkeypatch)
    network, _, _ = case(3)
    row = np.where([1, 0, 0, 1, 0, 0], sample(network, 1).codes[0], -1)
    drawn = impute(network, Dataset(network.domain, np.tile(row, (4000, 1))), fill="draw")
    assert_follows(drawn.data.codes, restricted(network, row))


@pytest.mark.parametrize("room", [0, 2000, 2**25])
@pytest.mark.parametrize("seed", range(10))
def test_a_contraction_equals_einsum_however_it_is_rotated_and_blocked(seed, room, monkeypatch):
    change(monkeypatch, "_contraction", _CELLS_HELD=room, _CELLS_IN_A_BLOCK=64)
    change(monkeypatch, "_contraction", _FEWEST_IN_A_BLOCK=1 + seed % 3)
    change(monkeypatch, "_contraction", _EFFORTS=[Effort(False, seed)])
    rng, n_rows = np.random.default_rng(seed), 30
    sizes = tuple(rng.integers(2, 4, 8).tolist())
    scopes = [tuple(rng.permutation(8)[: rng.integers(4)].tolist()) for _ in range(8)]
    scopes += [(v,) for v in range(8)]
    tables = []
    for scope in scopes:
        n = rng.choice([1, 1, 2, 5])
        versions = rng.random([*(sizes[v] for v in scope), n])
        tables.append(RowTable(scope, versions, rng.integers(n, size=n_rows) if n > 1 else None))
    asked = tuple(rng.permutation(8)[: seed % 3].tolist())
    posteriors, logs = Contraction(sizes, tables, asked, n_rows).posteriors()
    for row in range(n_rows):
        own = [(t.versions[..., 0 if t.keys is None else t.keys[row]], t.scope) for t in tables]
        joint = np.einsum(*itertools.chain(*own), asked).ravel()
        np.testing.assert_allclose(posteriors[row], joint / joint.sum())
        assert logs[row] == pytest.approx(np.log(joint.sum()))


def test_large_matrices_that_both_vary_are_multiplied_row_by_row():
    rng = np.random.default_rng(0)
    a, b, keys = rng.random((20, 21, 3)), rng.random((21, 22, 3)), rng.integers(3, size=(2, 9))
    tables = [RowTable((0, 1), a, keys[0]), RowTable((1, 2), b, keys[1])]
    posteriors, logs = Contraction((20, 21, 22), tables, (0, 2), 9).posteriors()
    expected = [(a[..., i] @ b[..., j]).ravel() for i, j in keys.T]
    np.testing.assert_allclose(posteriors * np.exp(logs)[:, None], expected)


@pytest.mark.usefixtures("each_way")
def test_evidence_too_unlikely_for_floats_is_told_from_impossible_evidence():
    signs = [f"s{i}" for i in range(8)]
    families = {"cause": ((), [0.25, 0.75])}
    families |= dict.fromkeys(signs, (("cause",), [[1, 1e-99, 0], [1e-99, 1, 0]]))
    domain = Domain({"cause": range(2)} | dict.fromkeys(signs, range(3)))
    network = Network.from_families(domain, families)
    codes = [[-1, *[0] * 4, *[1] * 4], [-1, 2, *[-1] * 7], [-1, 0, *[-1] * 7]]
    found = predict(network, Dataset(domain, codes), "cause")
    np.testing.assert_allclose(found.probabilities, [[0.25, 0.75], [0, 0], [1, 0]], atol=1e-12)
    np.testing.assert_allclose(found.log_evidence, [4 * np.log(1e-99), -np.inf, np.log(0.25)])


def holding(network, columns_by_row):
    codes = sample(network, len(columns_by_row)).codes
    seen = [np.isin(network.variables, columns) for columns in columns_by_row]
    return Dataset(network.domain, np.where(seen, codes, -1))


def assert_equals_queries(network, data, target, found, rows):
    for i in rows:
        given = {v: k for v, k in zip(network.variables, data.codes[i], strict=True) if k >= 0}
        given.pop(target, None)
        expected = query(network, target, given=given, method="exact")
        np.testing.assert_allclose(found.probabilities[i], expected.values)
        assert found.log_evidence[i] == pytest.approx(expected.log_evidence)


def test_rows_are_exact_where_each_alone_is_though_together_they_need_everything(dense):
    rng = np.random.default_rng(0)
    data = holding(dense, [rng.choice(dense.variables[16:], 6) for _ in range(150)])
    found = predict(dense, data, "r3", method="exact")
    assert_equals_queries(dense, data, "r3", found, range(0, 150, 10))


def test_observed_roots_make_a_dense_network_exact_to_fill(dense):
    data = holding(dense, [dense.variables[2:]] * 5)
    found = impute(dense, data, method="exact")
    for row in found.data.codes:
        given = dict(zip(dense.variables[2:], row[2:], strict=True))
        joint = query(dense, ["r0", "r1"], given=given).values
        assert joint[tuple(row[:2])] == joint.max()


def test_only_the_rows_that_are_too_dense_are_estimated(dense):
    children = dense.variables[16:]
    data = holding(dense, [children[:5]] * 10 + [children] + [children[-5:]] * 10)
    found = predict(dense, data, "r3")
    assert found.approximate
    assert_equals_queries(dense, data, "r3", found, [0, 9, 11, 20])
    with pytest.raises(TooLargeError, match="too dense"):
        predict(dense, data, "r3", method="exact")


def test_many_patterns_share_a_plan_that_one_odd_row_does_not_spoil(dense):
    rng = np.random.default_rng(0)
    usual = np.array(dense.variables[16:28])
    data = holding(
        dense, [usual[rng.random(12) < 0.7] for _ in range(200)] + [dense.variables[16:]]
    )
    question = RowQuestion(Ask(dense, range(3, 4), None), Rows(data.codes, None))
    assert sorted(len(rows) for rows, _ in _grouping.groups(question)) == [1, 200]


def test_a_tree_beyond_the_compiled_limit_is_taken_if_matrix_products_are_quick():
    rng = np.random.default_rng(0)
    a, b, c = rng.random((3, 330, 330)) / 330
    tables = [RowTable(s, t[..., None]) for s, t in [((0, 1), a), ((1, 2), b), ((2, 0), c)]]
    [posterior], _ = Contraction((330,) * 3, tables, (0,)).posteriors()
    np.testing.assert_allclose(posterior, normalised(np.diag(a @ b @ c)))
