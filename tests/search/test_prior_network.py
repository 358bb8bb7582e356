"""Searches that go in stages, because a prior network makes the exact score too costly."""

import math

import numpy as np
import pytest

import jaxbn as bn
from jaxbn.core import TooLargeError
from jaxbn.inference._set_marginals import SetMarginals
from jaxbn.scores import Auto, _prior_network
from jaxbn.search._order import _refining
from tests.oracles import draw, joint, random_network
from tests.scores import slow_scores as slow

RNG = np.random.default_rng(0)
GOLD = random_network(RNG, 10, density=0.3, concentration=0.5)
PRIOR = bn.evaluation.noisy_prior(GOLD, 1)
TABLE = draw(RNG, GOLD, 200)
JOINT = joint(PRIOR)


def bde():
    return bn.BDe(ess=30, prior=PRIOR, kappa=0.1)


def auto():
    return Auto(prior=PRIOR, kappa=0.1)


def slow_score(dag, make=bde):
    def of(family):
        return slow.bde(family, 30, JOINT) if make is bde else slow.auto(family, JOINT)

    families = (slow.SlowFamily(TABLE, name, dag.parents(name)) for name in dag.variables)
    return sum(map(of, families)) + len({*dag.arcs} ^ {*PRIOR.dag.arcs}) * math.log(0.1)


@pytest.fixture
def costly(monkeypatch):
    """The prior counts as too costly to be inferred for every candidate, and must not be."""
    monkeypatch.setattr(_prior_network, "_SECONDS_PER_TREE_CELL", 1.0)
    monkeypatch.delattr(_prior_network.PriorJoint, "extended")


@pytest.fixture
def too_dense(costly, monkeypatch):
    def refuse(self, names):
        raise TooLargeError("too dense")

    monkeypatch.setattr(_prior_network, "_MOST_TREE_CELLS", 0)
    monkeypatch.setattr(SetMarginals, "joint", refuse)


@pytest.fixture(scope="module", params=[bde, auto])
def best(request):
    return request.param, bn.learn(TABLE, score=request.param(), search="exact", max_parents=3)


@pytest.mark.parametrize("is_costly", [False, True])
def test_the_default_search_reaches_the_optimum_and_shows_exact_scores(best, is_costly, request):
    make, optimum = best
    if is_costly:
        request.getfixturevalue("costly")
    found = bn.learn(TABLE, score=make(), max_parents=3, top=3)
    assert found.log_score == pytest.approx(optimum.log_score, abs=1e-6)
    assert (found.sampled_prior, found.approximate) == (is_costly, False)
    assert len({each.dag for each in found.top}) == 3
    for dag, log_score, _ in found.top:
        assert log_score == pytest.approx(slow_score(dag, make), abs=1e-6)
    assert max(point.log_score for point in found.trace) == pytest.approx(found.log_score)


@pytest.mark.parametrize("search", ["k2", "hill-climb", "branching", "tabu"])
def test_the_papers_searches_say_when_a_sample_steered_them(search, request):
    exactly = bn.learn(TABLE, score=bde(), search=search)
    request.getfixturevalue("costly")
    found = bn.learn(TABLE, score=bde(), search=search)
    assert (exactly.sampled_prior, found.sampled_prior) == (False, True)
    assert found.stop_reason != "optimal"
    assert found.log_score == pytest.approx(slow_score(found.dag), abs=1e-6)
    assert [point.log_score for point in found.trace] == [found.log_score]
    assert found.log_score > exactly.log_score - 5


@pytest.mark.parametrize("is_costly", [False, True])
def test_every_stage_keeps_the_constraints(is_costly, request):
    if is_costly:
        request.getfixturevalue("costly")
    joined = {frozenset(arc) for arc in (*GOLD.dag.arcs, *PRIOR.dag.arcs)}
    link, arc, *_ = (("v0", v) for v in GOLD.variables[1:] if frozenset(("v0", v)) not in joined)
    forbid = [PRIOR.dag.arcs[0], PRIOR.dag.arcs[0][::-1]]
    dag = bn.learn(TABLE, score=bde(), require_link=[link], require=[arc], forbid=forbid).dag
    assert arc in dag.arcs
    assert {link, link[::-1]} & {*dag.arcs}
    assert not {*forbid} & {*dag.arcs}


def test_a_grid_ends_as_its_searches_do_alone(tmp_path):
    grid = {"size": 200, "prior": PRIOR, "score": "bde", "ess": [2, 500]}
    shared, alone = (
        bn.sweep.run({"gold": GOLD, "grid": grid, "share_counts": each}, tmp_path / str(each)).rows
        for each in (True, False)
    )
    assert [row["status"] for row in shared] == ["ok", "ok"]
    assert [r["log_score"] for r in shared] == pytest.approx([r["log_score"] for r in alone])


@pytest.mark.parametrize("where", ["first stage", "rescoring", "refining"])
def test_ctrl_c_leaves_a_structure_with_its_exact_score(where, monkeypatch):
    owner, name = {
        "first stage": (_refining.Rounds, "run"),
        "rescoring": (bn.ScoreCache, "log_score"),
        "refining": (_refining, "_reorder"),
    }[where]
    original = getattr(owner, name)

    def interrupt_once(*_):
        monkeypatch.setattr(owner, name, original)
        raise KeyboardInterrupt

    monkeypatch.setattr(owner, name, interrupt_once)
    found = bn.learn(TABLE, score=bde())
    assert (found.stop_reason, bool(found.dag.arcs)) == ("interrupted", True)
    assert found.log_score == pytest.approx(slow_score(found.dag), abs=1e-6)


@pytest.mark.parametrize("limit", [1e-6, 0.3])
def test_a_time_limit_leaves_an_exact_score(costly, limit):
    found = bn.learn(TABLE, score=bde(), time_limit=limit)
    assert found.stop_reason == "time_limit"
    assert found.log_score == pytest.approx(slow_score(found.dag), abs=1e-6)


def test_a_search_that_reads_a_dense_priors_extensions_is_labelled(costly, monkeypatch):
    monkeypatch.setattr(_prior_network, "_MOST_TREE_CELLS", 0)
    assert bn.learn(TABLE, score=bde(), search="exact", max_parents=1).approximate
    assert not bn.learn(TABLE, score=bde(), search="branching").approximate


def test_a_prior_too_dense_for_inference_is_sampled_and_labelled(too_dense, caplog, cli, tmp_path):
    found = bn.learn(TABLE, score=bde())
    assert found.approximate
    assert caplog.text.count("the prior network is too dense") == 1
    assert found.log_score == pytest.approx(slow_score(found.dag), abs=1)
    for name, table in found.network.counts.items():
        axes = [PRIOR.domain.index(v) for v in (*found.dag.parents(name), name)]
        exponents = table - bn.fit(found.dag, TABLE, method="mle").counts[name]
        np.testing.assert_allclose(exponents, 30 * np.einsum(JOINT, range(10), axes), atol=0.2)

    bn.save(PRIOR, tmp_path / "prior.json")
    bn.io.write_table(TABLE, tmp_path / "cases.csv")
    files = tmp_path / "cases.csv", "--prior", tmp_path / "prior.json", "--ess", 30, "--json"
    for command in (["learn"], ["score", files[2]], ["fit", "-o", tmp_path / "out.json", files[2]]):
        assert cli(*command, *files).json["approximate"]
