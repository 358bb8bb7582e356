import csv
import gzip
import math
import pickle

import numpy as np
import pytest
from scipy.special import rel_entr

from jaxbn.core import Dag, Domain, InputError, JaxbnWarning, Network
from jaxbn.evaluation import _divergence, kl_divergence
from jaxbn.inference import Mixture
from jaxbn.inference.internal import SetMarginals
from jaxbn.io import load
from tests.evaluation.zeros import with_zeros
from tests.oracles import joint, random_network


def summed(gold, model):
    mixture = model if isinstance(model, Mixture) else Mixture([model])
    mixed = np.average([joint(each) for each in mixture.networks], 0, mixture.weights)
    return rel_entr(joint(gold), mixed).sum()


def coin(**states):
    return Network.from_families(Domain({"coin": states}), {"coin": ((), list(states.values()))})


def mixture_for(gold, rng, n=3):
    return Mixture([random_network(rng, domain=gold.domain) for _ in range(n)], rng.random(n))


@pytest.fixture
def always_sampled(monkeypatch):
    monkeypatch.setattr(_divergence, "_MOST_STATES_SUMMED", 0)


def test_it_is_the_sum_over_the_joint_space_zeros_included():
    rng, found = np.random.default_rng(0), []
    for _ in range(8):
        gold = with_zeros(rng, random_network(rng, 5))
        assert kl_divergence(gold, gold) == 0
        others = [random_network(rng, domain=gold.domain) for _ in range(3)]
        for other in (*others, with_zeros(rng, others[0]), with_zeros(rng, gold)):
            found.append(kl_divergence(gold, other))
            assert found[-1] == pytest.approx(summed(gold, other), rel=1e-10)
    assert math.inf in found


def test_a_zero_costs_nothing_where_the_gold_network_never_goes():
    domain = Domain({"a": [0, 1], "b": [0, 1]})
    gold = Network.from_families(domain, {"a": ((), [1, 0]), "b": ((), [0.5, 0.5])})
    other = Network.from_families(domain, {"a": ((), [0.5, 0.5]), "b": ("a", [[0.5, 0.5], [1, 0]])})
    assert kl_divergence(gold, other) == pytest.approx(math.log(2))


def test_variables_and_states_are_matched_by_name():
    rng = np.random.default_rng(1)
    gold = random_network(rng, 5)
    other = random_network(rng, domain=gold.domain, density=0.8)
    backwards = Domain({name: gold.domain.states(name)[::-1] for name in gold.variables[::-1]})
    families = {name: (other.dag.parents(name), np.flip(t)) for name, t in other.tables.items()}
    found = kl_divergence(gold, Network.from_families(backwards, families))
    assert found == pytest.approx(summed(gold, other))


def test_states_that_only_one_network_has():
    assert kl_divergence(coin(h=1), coin(t=0.75, h=0.25)) == pytest.approx(math.log(4))
    with pytest.warns(JaxbnWarning, match="lacks 'coin=t'"):
        assert kl_divergence(coin(t=0.75, h=0.25), coin(h=1)) == math.inf
    with pytest.raises(InputError, match="states of 'coin' do not match"):
        kl_divergence(coin(h=0.5, t=0.5), coin(h=0.5, T=0.5))


def test_a_small_mixture_is_exact_also_where_its_members_share_tables():
    rng = np.random.default_rng(2)
    for _ in range(4):
        gold = with_zeros(rng, random_network(rng, 5))
        apart = mixture_for(gold, rng)
        first = apart.networks[0]
        changed = {"v2": np.flip(first.tables["v2"])}
        alike = Mixture([first, Network(first.domain, first.dag, first.tables | changed)], [1, 2])
        for mixture in (apart, alike, Mixture([first, with_zeros(rng, first)])):
            found = kl_divergence(gold, mixture)
            assert (found, found.standard_error) == (pytest.approx(summed(gold, mixture)), 0)


def test_a_sampled_mixture_has_the_standard_error_that_it_states(always_sampled):
    rng = np.random.default_rng(3)
    gold = random_network(rng, 5)
    members = mixture_for(gold, rng).networks
    mixture = Mixture([*members, with_zeros(rng, members[0])], [1, 2, 3, 1])
    found = [kl_divergence(gold, mixture, draws=500, seed=seed) for seed in range(200)]
    scores = [(each - summed(gold, mixture)) / each.standard_error for each in found]
    assert abs(np.mean(scores)) < 0.25
    assert 0.8 < np.std(scores) < 1.2
    assert pickle.loads(pickle.dumps(found[0])).standard_error == found[0].standard_error


def test_sampling_when_every_member_has_zeros(always_sampled):
    halves = Mixture([coin(a=1, b=0, c=0), coin(a=0, b=1, c=0)])
    assert kl_divergence(coin(a=0.4, b=0.4, c=0.2), halves, draws=100) == math.inf
    with pytest.warns(JaxbnWarning, match="the divergence is infinite"):
        assert kl_divergence(coin(a=0.5, b=0.5, c=0), halves, draws=100) == pytest.approx(0)


def test_the_reference_values_for_alarm(reference):
    alarm = load(reference / "networks/alarm.bif")
    assert kl_divergence(alarm, reference / "networks/alarm_prior.bif") == pytest.approx(
        0.837995, abs=1e-6
    )
    with gzip.open(reference / "tables/alarm_10k.csv.gz", "rt") as file:
        rows = list(csv.DictReader(file))
    codes = {v: [alarm.domain.states(v).index(row[v]) for row in rows] for v in alarm.variables}
    fitted = {}
    for name, table in alarm.tables.items():
        counts = np.full(table.shape, 16 / table.size)
        np.add.at(counts, tuple(codes[v] for v in (*alarm.dag.parents(name), name)), 1)
        fitted[name] = counts / counts.sum(axis=-1, keepdims=True)
    bdeu = Network(alarm.domain, alarm.dag, fitted)
    assert kl_divergence(alarm, bdeu) == pytest.approx(0.021775, abs=1e-6)
    singles = [SetMarginals(alarm).joint([name]) for name in alarm.variables]
    product = Network(
        alarm.domain, Dag(alarm.domain), dict(zip(alarm.domain, singles, strict=True))
    )
    assert kl_divergence(alarm, product) == pytest.approx(10.0598, abs=1e-4)
