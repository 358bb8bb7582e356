import numpy as np
import pytest
from scipy.special import rel_entr

import jaxbn as bn
from jaxbn import edit
from jaxbn.continuous import Transform
from jaxbn.core import Domain, ImpossibleEvidenceError, InputError, Network
from jaxbn.inference import Mixture, finding_impacts, informative, parameter_sensitivity
from tests.continuous.networks import HEIGHTS, WEIGHTS, clinic, clinic_density, random_gaussian
from tests.evaluation.zeros import with_zeros
from tests.oracles import joint, random_network


def information(cells, first, second):
    pair = np.einsum(cells, range(cells.ndim), [first, second]) / cells.sum()
    return rel_entr(pair, np.outer(pair.sum(axis=1), pair.sum(axis=0))).sum()


def conditioned(net, given, do, soft):
    """The joint distribution times the evidence, with `do` applied."""
    certain = {name: np.eye(len(net.domain.states(name)))[int(s[1:])] for name, s in do.items()}
    tables = {name: np.broadcast_to(row, net.tables[name].shape) for name, row in certain.items()}
    cells = joint(Network(net.domain, net.dag, net.tables | tables))
    seen = {name: np.array(net.domain.states(name)) == state for name, state in given.items()}
    for name, likelihood in (seen | soft).items():
        cells = cells * np.expand_dims(likelihood, [*range(1, cells.ndim - net.domain.index(name))])
    return cells


@pytest.fixture(params=range(4))
def case(request):
    """A network, with zeros in half the cases, a target's position, and possible evidence."""
    rng = np.random.default_rng(request.param)
    net = random_network(rng, 5, density=0.6)
    net = with_zeros(rng, net) if request.param % 2 else net
    target, seen, set_to, softened, _ = (net.variables[i] for i in rng.permutation(5))
    do = {set_to: "s0"} if request.param % 4 > 1 else {}
    soft = {softened: rng.uniform(1, 3, len(net.domain.states(softened)))}
    state = f"s{bn.query(net, seen, do=do).values.argmax()}"
    return net, target, {"given": {seen: state}, "do": do, "soft": soft}


def enumerated(net, target, **evidence):
    cells = conditioned(net, **evidence)
    return cells.take(0, net.domain.index(target)).sum() / cells.sum()


def test_information_equals_enumeration(case):
    net, target, evidence = case
    found, index = informative(net, target, **evidence), net.domain.index
    others = set(net.variables) - {target, *evidence["given"], *evidence["do"]}
    cells = conditioned(net, **evidence)
    assert dict(found) == pytest.approx(
        {n: information(cells, index(target), index(n)) for n in others}
    )
    assert list(found.values()) == sorted(found.values(), reverse=True)


def test_impacts_equal_enumeration(case):
    net, target, evidence = case
    found = finding_impacts(net, target, "s0", **evidence)
    each = [enumerated(net, target, **evidence | {kind: {}}) for kind in ("given", "soft")]
    by_kind = sorted(found.rows, key=lambda row: row.variable in evidence["soft"])
    assert [row.without for row in by_kind] == pytest.approx(each)
    assert [row.alone for row in by_kind] == pytest.approx(each[::-1])
    assert found.rows[0].without + found.rows[0].change == pytest.approx(found.answer)
    assert found.prior == pytest.approx(
        enumerated(net, target, given={}, do=evidence["do"], soft={})
    )


def moved(net, row, value):
    """The network with one parameter set, and the rest of a table's row in proportion."""
    given = dict(each.split("=") for each in row.given.split(", ") if each)
    return edit.set_row(net, row.variable, {row.term: value}, given=given)


def test_sensitivities_equal_finite_differences_and_steps_are_exact(case):
    net, target, evidence = case
    found = parameter_sensitivity(net, target, "s0", step=1, **evidence)
    assert len(found.rows) == sum(table.size for table in net.tables.values())
    for row in found.rows:
        h, p = 1e-7 if row.value < 0.5 else -1e-7, row.value
        near, raised = (
            enumerated(moved(net, row, value), target, **evidence)
            for value in (p + h, min(1, p * np.e / (1 - p + p * np.e)))
        )
        assert row.derivative == pytest.approx((near - found.answer) / h, rel=1e-3, abs=1e-6)
        assert row.raised == pytest.approx(raised)


def test_evidence_whose_probability_underflows_has_a_gradient():
    domain = Domain(dict.fromkeys(map(str, range(81)), (0, 1)))
    child = (["0"], [[1 - 1e-5, 1e-5], [1 - 1.01e-5, 1.01e-5]])
    net = Network.from_families(domain, dict.fromkeys(domain, child) | {"0": ((), [0.5, 0.5])})
    found = parameter_sensitivity(net, "0", 1, given=dict.fromkeys(domain.variables[1:], 1))
    [prior] = (row for row in found.rows if row[:3] == ("0", "", "1"))
    assert prior.derivative == pytest.approx(4 * found.answer * (1 - found.answer))


def test_a_mixture_has_information_and_impacts_but_no_parameters():
    rng = np.random.default_rng(0)
    first = random_network(rng)
    second = random_network(rng, domain=first.domain)
    mixture, cells = Mixture([first, second], [1, 2]), joint(first) + 2 * joint(second)
    found = informative(mixture, "v0", given={"v3": "s0"})
    assert found["v1"] == pytest.approx(information(cells[..., 0], 0, 1))
    assert finding_impacts(mixture, "v0", "s0").answer == pytest.approx(cells[0].sum() / 3)
    with pytest.raises(InputError, match="one of its networks"):
        parameter_sensitivity(mixture, "v0")


def test_gaussian_information_follows_from_the_partial_correlation():
    net = random_gaussian(1)
    covariance = np.linalg.inv(np.linalg.inv(net.moments()[1])[:4, :4])
    squares = covariance[0, 1:] ** 2 / covariance[0, 0] / covariance.diagonal()[1:]
    found = informative(net, "x0", given={"x4": 1})
    assert [found[f"x{i}"] for i in (1, 2, 3)] == pytest.approx(-np.log1p(-squares) / 2)
    assert not found.approximate


def test_mixed_information_equals_a_sum_over_a_grid():
    cells = clinic_density(*np.meshgrid([0, 1], HEIGHTS[::4], WEIGHTS[::4], [0, 1], indexing="ij"))
    found = informative(clinic(), "height")
    assert found["sex"] == pytest.approx(information(cells, 1, 0), abs=1e-4)
    assert found["weight"] == pytest.approx(information(cells, 1, 2), abs=1e-4)
    assert found["ill"] == pytest.approx(information(cells, 1, 3), abs=0.003)
    sampled = informative(clinic(), "height", given={"ill": "yes"})
    assert sampled["weight"] == pytest.approx(information(cells[..., 1], 1, 2), abs=0.01)
    assert sampled.approximate


def without_ill(transform):
    """sex -> height -> weight, with a zero in the table of sex."""
    net = edit.add_state(edit.remove_variable(clinic(), "ill"), "sex", "x")
    kinds = {"sex": net.domain.states("sex"), **net.domain.numeric, "height": transform}
    return Network.from_families(Domain(kinds), net.families)


LOG, NONE = Transform("log"), Transform()
RANK = Transform("rank", (0, 1, 4), (0, 1.5, 3))


@pytest.mark.parametrize(
    ("net", "target", "evidence", "tolerance"),
    [
        (without_ill(NONE), "height", {"given": {"weight": 2}}, 1e-5),
        (without_ill(LOG), "height", {"given": {"weight": 2}}, 1e-5),
        (without_ill(RANK), "height", {"given": {"weight": 2}}, 0.02),
        (without_ill(NONE), "sex", {"given": {"weight": 2}, "soft": {"sex": [1, 2, 3]}}, 1e-5),
        (without_ill(NONE), "weight", {"do": {"height": 2}}, 1e-5),
        (clinic(), "height", {"given": {"weight": 2, "ill": "yes"}}, 1e-5),
        (clinic(), "ill", {"given": {"height": (1, None)}, "draws": 20_000}, 0.03),
    ],
)
def test_mixed_sensitivities_equal_finite_differences(net, target, evidence, tolerance):
    found = parameter_sensitivity(net, target, **evidence)
    assert found.approximate == ("draws" in evidence)
    assert len(found.rows) == len(net.parameters()) + net.table("sex").values.size
    for row in found.rows:
        after = bn.query(moved(net, row, row.value + 1e-7), target, **evidence)
        change = (after.mean if found.state is None else after[found.state]) - found.answer
        assert row.derivative == pytest.approx(change / 1e-7, abs=tolerance, rel=1e-5), row


@pytest.mark.parametrize("function", [informative, finding_impacts, parameter_sensitivity])
def test_bad_questions_are_refused(function):
    with pytest.raises(InputError, match="itself given"):
        function("asia", "lung", given={"lung": "yes"})
    with pytest.raises(InputError, match="did you mean 'lung'"):
        function("asia", "lungs")
    with pytest.raises(ImpossibleEvidenceError):
        function("asia", "smoke", given={"lung": "yes", "either": "no"})


def test_the_command_prints_draws_and_writes(cli, tmp_path):
    question = ["explain", "asia", "lung", "--given", "xray=yes", "--state", "yes"]
    fields = cli(*question, "--json").json
    assert fields["informative"] == dict(informative("asia", "lung", given={"xray": "yes"}))
    assert fields["findings"][0]["without"] == pytest.approx(0.055)
    assert len(fields["parameters"]) == 36
    files = ["--plot", tmp_path / "a.svg", "--write-table", tmp_path / "a.csv"]
    assert "34 more are not shown" in cli(*question, "--top", 2, *files).out
    assert "P(lung=yes | smoke=yes)" in (tmp_path / "a.svg").read_text()
    assert len((tmp_path / "a.csv").read_text().splitlines()) == 37
    bn.save(Mixture([bn.example("asia")] * 2), tmp_path / "two.json")
    assert "parameters are left out" in cli("explain", tmp_path / "two.json", "lung").out
    assert "has no state" in cli("explain", "asia", "lung", "--state", "maybe").err
    assert "step must be" in cli("explain", "asia", "lung", "--step", "99").err


def test_a_gradient_is_refused_where_an_impossible_cause_would_swamp_it():
    domain = Domain(dict.fromkeys(map(str, range(41)), (0, 1)))
    child = (["0"], [[1 - 1e-5, 1e-5], [0, 1]])
    net = Network.from_families(domain, dict.fromkeys(domain, child) | {"0": ((), [1, 0])})
    some, all_ = (dict.fromkeys(domain.variables[1:n], 1) for n in (11, 41))
    rows = parameter_sensitivity(net, "0", 1, given=some).rows
    assert [x.derivative for x in rows if x[:3] == ("0", "", "1")] == [pytest.approx(1e50)]
    with pytest.raises(InputError, match="favours an impossible case"):
        parameter_sensitivity(net, "0", 1, given=all_)
