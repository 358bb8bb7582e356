import runpy
from pathlib import Path

import numpy as np
import pytest

import jaxbn as bn
from jaxbn import kernels
from jaxbn.scores import _held_out
from jaxbn.scores.internal import replicate_caches
from jaxbn.search import Auto
from jaxbn.search._driver import Run, RunOptions, drive_together
from jaxbn.search._order import _review, _screening
from jaxbn.search._order._pool import Pool
from tests.search.by_function import MadeUp

GRAPHS = runpy.run_path(str(Path(__file__).parents[3] / "experiments/benchmarks/parts/graphs.py"))


@pytest.fixture(scope="module")
def dense():
    rng = np.random.default_rng(0)
    return GRAPHS["gaussian_table"](GRAPHS["random_arcs"]("random", 50, 14, rng), 1000, rng)


def test_an_annealed_order_has_the_partial_correlations_of_its_regressions(dense):
    correlations, rng = np.corrcoef([*dense[0].values()][:20]), np.random.default_rng(0)
    prices, start = rng.uniform(2, 8, (20, 20)), rng.permutation(20)
    annealing = kernels.LinearOrder(correlations, 1000, prices, start, sweeps=5, seed=0)
    annealing.advance()
    order, losses = annealing.order, np.zeros((20, 20))
    for k, child in enumerate(order):
        precision = np.linalg.inv(correlations[np.ix_(order[: k + 1], order[: k + 1])])
        losses[child, order[: k + 1]] = (
            500 * precision[k] ** 2 / precision[k, k] / precision.diagonal()
        )
    assert annealing.is_finished
    assert sorted(order) == sorted(start)
    assert order.tolist() != start.tolist()
    assert annealing.cost == pytest.approx(np.minimum(losses, prices).sum(), abs=1)
    np.testing.assert_allclose(annealing.losses(), losses * (1 - np.eye(20)), atol=1e-2)


def test_a_dense_gaussian_graph_is_found_whatever_the_order_of_the_columns(dense):
    table, true = dense
    found = bn.learn(table)
    assert found.log_score > found.score.scorer(bn.read_table(table)).log_score(true) - 10
    assert bn.compare(true, found.dag).shd < 0.05 * len(true.arcs)
    assert bn.learn({name: table[name][::-1] for name in reversed(table)}).dag == found.dag


def test_a_dense_start_keeps_the_constraints_beside_a_category_and_a_copy(dense):
    table, true = dense
    table = table | {"copy": table["x0003"], "group": ["a", "b"] * 500}
    against, ruled_out = true.arcs[0][::-1], true.arcs[1:20]
    found = bn.learn(table, require=[against], forbid=ruled_out, max_parents=6, rounds=1)
    assert against in found.dag.arcs
    assert not set(ruled_out) & set(found.dag.arcs)
    assert max(len(found.dag.parents(name)) for name in table) == 6


def hiding(n_parents, states, seed):
    """Of 24 variables that are otherwise independent, the last has a table of unrelated rows."""
    rng = np.random.default_rng(seed)
    table = {f"x{i:02}": rng.integers(states, size=5000) for i in range(23)}
    parents = sorted(rng.choice([*table], n_parents, replace=False).tolist())
    row = np.ravel_multi_index([table[name] for name in parents], [states] * n_parents)
    ends = rng.dirichlet([0.5] * states, states**n_parents).cumsum(axis=1)[row, :-1]
    return table | {"y": (rng.random((5000, 1)) > ends).sum(axis=1)}, parents


@pytest.mark.parametrize("beside", [{}, {"size": np.random.default_rng(0).normal(size=5000)}])
def test_a_dive_finds_a_family_of_which_no_small_part_helps_in_a_sparse_graph(beside, monkeypatch):
    table, parents = hiding(7, 3, seed=0)
    found = bn.learn(table | beside)
    assert sorted(found.dag.arcs) == [(name, "y") for name in parents]
    monkeypatch.setattr(_review, "dived", lambda run, graph, effort: graph)
    assert bn.learn(table | beside).log_score < found.log_score - 100


def test_a_dive_keeps_the_constraints():
    table, parents = hiding(7, 3, seed=0)
    found = bn.learn(table, forbid=[(parents[0], "y")], require=[(parents[1], "y")], max_parents=6)
    assert set(found.dag.parents("y")) == set(parents[1:])


def test_a_dive_finds_the_rest_of_a_family_of_which_a_few_members_pay():
    rng = np.random.default_rng([102, 30, 8])
    arcs = GRAPHS["random_arcs"]("random", 30, 8, rng)
    table, true = GRAPHS["discrete_table"](arcs, 10_000, 3, rng)
    cache = bn.ScoreCache(bn.read_table(table))
    found = Auto().run(cache)
    assert found.log_score > cache.log_score(true) - 10
    assert found.stop_reason == "unsettled"  # nine parents have more states than there are cases


def test_the_lenient_score_is_the_likelihood_of_each_case_given_the_others():
    codes = np.random.default_rng(0).integers(0, 3, (40, 3))
    cache = bn.ScoreCache(dict(zip("abc", codes.T, strict=True)))
    same_row = (codes[:, None, 1:] == codes[:, 1:]).all(axis=2) & ~np.eye(40, dtype=bool)
    same_cell = same_row & (codes[:, None, 0] == codes[:, 0])
    each = [
        np.prod((same_cell.sum(axis=1) + a) / (same_row.sum(axis=1) + 3 * a))
        for a in _held_out._EXPONENTS
    ]
    found = cache.lenient(is_dense=False).family_score("a", ["b", "c"])
    assert found == pytest.approx(np.log(np.mean(each)), abs=1e-9)
    assert cache.family_score("a", ["b", "c"]) != pytest.approx(found)


def test_a_search_ends_early_if_its_starts_agree_and_in_a_batch_too():
    data = bn.sample("child", 1500).distinct()
    weights = np.random.default_rng(0).multinomial(300, data.weights / 1500, 4).astype(float)
    caches = replicate_caches(data, bn.BDe(), weights)
    alone = [Auto().run(cache) for cache in caches]
    together = drive_together([Auto()._begin(cache, RunOptions()) for cache in caches])
    assert [(x.dag, x.stop_reason) for x in together] == [(x.dag, x.stop_reason) for x in alone]
    early, full = next(
        x for x in zip(alone, caches, strict=True) if x[0].stop_reason == "converged"
    )
    assert len(early.trace) < len(Auto(rounds=12).run(full).trace)


def test_a_search_whose_starts_disagree_says_so():
    def rugged(child, mask):
        lot = np.random.default_rng([child, mask]).random()
        return 30 * lot * min(mask.bit_count(), 2) - 100 * (mask.bit_count() > 2)

    found = Auto(rounds=1).run(MadeUp([f"x{i:02}" for i in range(66)], rugged))
    assert found.stop_reason == "unsettled"
    assert "time_limit would help" in str(found)


def test_a_shortlist_that_descendants_fill_is_read_again(dense, monkeypatch):
    monkeypatch.setattr(_screening, "_SHORTLIST", 24)
    run = Run(bn.scores.Auto().scorer(bn.read_table(dense[0])))
    screen, rows = _screening.Screener(Pool([run])), np.arange(50)
    scores = run.read([(v, 0) for v in range(50)])
    for share in (0.1, 0.7):
        is_below = (np.random.default_rng(0).random((50, 50)) < share) | np.eye(50, dtype=bool)
        found = screen(rows, [0] * 50, is_below).acyclic
        for v in rows:
            best = np.sort(scores[v, ~is_below[v]])[::-1][:12]
            np.testing.assert_allclose(found.score[found.family == v], best, atol=1e-3)
