"""A device that is named gets all the work, also of the parts that take no `device` argument."""

import jax
import numpy as np
import pytest

import jaxbn as bn
from jaxbn.core.internal import named_device

PRIOR = {"prior": "asia", "ess": 4, "uniform_mix": 0.01, "device": "cpu"}
QUICK = PRIOR | {"search": "hill-climb"}


@pytest.fixture(autouse=True)
def no_default_device(monkeypatch):
    """Asking JAX for its default device fails the test."""
    local_devices = jax.local_devices

    def named_only(backend=None):
        if backend is None:
            pytest.fail("some work went to the default device")
        return local_devices(backend=backend)

    monkeypatch.setattr(jax, "local_devices", named_only)
    yield
    assert named_device() is None


@pytest.fixture(scope="module")
def cases():
    return bn.sample("asia", 200)


@pytest.fixture(scope="module")
def with_gaps(cases):
    gaps = np.random.default_rng(0).random(cases.codes.shape) < 0.02
    return bn.Dataset(cases.domain, np.where(gaps, -1, cases.codes))


def test_learning_and_what_a_result_computes_later(cases):
    result = bn.learn(cases, top=2, **QUICK | {"ess": "auto"})
    assert len(result.averaged()) == 2
    assert result.changes() is not None


def test_fitting(cases, with_gaps):
    dag = bn.example("asia").dag
    assert bn.learning.fit_report(dag, cases, **PRIOR).log_likelihood < 0
    assert bn.learning.fit_report(dag, with_gaps, **PRIOR).log_likelihood < 0


def test_a_cache_that_checks_partial_cases_against_its_prior(cases):
    some = cases.select(cases.variables[1:])
    assert bn.ScoreCache(some, bn.BDe(ess=4, prior="asia"), device="cpu").device == "cpu"


def test_online_learning(cases):
    learner = bn.learning.OnlineLearner(**QUICK).update(cases)
    assert learner.network.variables == cases.variables


def test_trust(cases):
    found = bn.trust.bootstrap(cases, replicates=2, **QUICK)
    findings = [
        bn.trust.interval(found, "lung", draws=10),
        bn.trust.cross_validate(cases, folds=2, target="lung", **QUICK),
        bn.trust.sensitivity(cases, ess_grid=[4], query="lung", folds=2, **QUICK),
    ]
    assert found.network.variables == cases.variables
    assert bn.trust.record(found, *findings).device == "cpu"


def test_a_sweep(tmp_path):
    grid = {"size": 200, "ess": 4, "eta": 0.5, "search": "hill-climb"}
    results = bn.sweep.run({"gold": "asia", "grid": grid, "plot": []}, tmp_path, device="cpu")
    assert [row["status"] for row in results.rows] == ["ok"]


def test_a_command(cli, cases, tmp_path):
    bn.io.write_table(cases, path := tmp_path / "cases.parquet")
    flags = ["--prior", "asia", "--ess", "auto", "--uniform-mix", 0.01, "--device", "cpu"]
    assert cli("score", "asia", path, *flags).status == 0
