"""A network of numbers and categories as the prior of a fit."""

import dataclasses

import numpy as np
import pytest

import jaxbn as bn
from tests.continuous.networks import clinic

EXPERT = clinic()


def loss(network, truth=EXPERT):
    cases = bn.sample(truth, 5000, seed=99)
    return (bn.log_likelihood(truth, cases) - bn.log_likelihood(network, cases)) / len(cases)


@pytest.mark.parametrize("missing", [0, 0.2])
def test_a_good_expert_helps_a_small_table(missing):
    table = bn.sample(EXPERT, 25, seed=1)
    gaps = np.random.default_rng(0).random(table.values.shape) < missing
    table = table.with_cells(np.where(gaps, np.nan, table.values))
    assert loss(bn.fit(EXPERT, table)) < loss(bn.fit(EXPERT.dag, table)) / 3


def test_the_data_overrule_only_the_family_that_is_wrong():
    line = dataclasses.replace(EXPERT.families["weight"], coefficients=[[3, -1], [1, 0.4]])
    table = bn.sample(EXPERT, 80, seed=1)
    found = bn.fit(EXPERT.dag, table, prior=EXPERT.with_families({"weight": line}))
    assert found.families["weight"] == bn.fit(EXPERT.dag, table).families["weight"]
    assert np.allclose(found.families["height"].sd, [0.5, 0.8], atol=0.03)


def test_an_arm_that_no_case_has_stays_the_experts(tmp_path):
    table = bn.sample(EXPERT, 60, seed=2, do={"sex": "f"})
    columns = {name: table.column(name) for name in ("height", "weight")}
    columns |= {"sex": ["f"] * 60, "site": ["a", "b"] * 30}
    bn.save(EXPERT, tmp_path / "expert.json")
    structure = "[sex][site][height|sex][weight|height:sex]"
    found = bn.fit(structure, columns, prior=tmp_path / "expert.json")
    assert bn.query(found, "weight", do={"sex": "m"}).mean == pytest.approx(1.8, abs=0.1)


def test_learning_takes_its_arcs_and_its_families():
    result = bn.learn(bn.sample(EXPERT, 200, seed=3), prior=EXPERT)
    assert result.dag == EXPERT.dag
    assert loss(result.network) < 0.01
    with pytest.raises(bn.core.InputError, match="equivalent structures"):
        bn.learn(result.data, prior=EXPERT, search="ges")
    assert bn.trust.record(result).dag == EXPERT.dag
