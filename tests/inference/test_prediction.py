import numpy as np
import pytest

from jaxbn.core import Dataset, InputError, JaxbnWarning
from jaxbn.inference import Mixture, impute, log_likelihood, predict, sample
from tests import oracles
from tests.inference.enumeration import assert_follows, normalised, onto, restricted

IMPOSSIBLE = {"lung": ["no", "yes"], "either": ["no", "no"]}


def table(n_members, rows=40):
    """A model, and weighted rows with holes and interventions, from complete to wholly empty."""
    rng = np.random.default_rng(n_members)
    domain = oracles.random_domain(rng, 5)
    networks = [oracles.random_network(rng, domain=domain) for _ in range(n_members)]
    codes = oracles.draw(rng, networks[0], rows).codes
    holes = rng.random(codes.shape) < np.linspace(-0.2, 1, rows)[:, None]
    intervened = (rng.random(codes.shape) < 0.2) & [False, True, True, True, True]
    data = Dataset(
        domain, np.where(holes, -1, codes), weights=rng.random(rows), intervened=intervened
    )
    return Mixture(networks, rng.uniform(1, 2, n_members)), data


@pytest.fixture
def several_spans(monkeypatch):
    monkeypatch.setattr("jaxbn.inference._prediction._ROWS_AT_ONCE", 25)


def joints(mixture, codes, intervened):
    return [
        np.tensordot(mixture.weights, [restricted(n, *row) for n in mixture.networks], 1)
        for row in zip(codes, intervened, strict=True)
    ]


METHODS = [({}, 1e-11), ({"method": "weighting", "draws": 8000}, 0.06)]


@pytest.mark.usefixtures("several_spans")
@pytest.mark.parametrize(("options", "error"), METHODS)
@pytest.mark.parametrize("n_members", [1, 3])
def test_prediction_and_log_likelihood_equal_enumeration(n_members, options, error):
    model, data = table(n_members)
    found = predict(model, data, "v0", **options)
    hidden = joints(model, np.where(np.arange(5) == 0, -1, data.codes), data.intervened)
    expected = [onto(normalised(p), [0]) for p in hidden]
    np.testing.assert_allclose(found.probabilities, expected, atol=error)
    np.testing.assert_allclose(found.log_evidence, np.log([p.sum() for p in hidden]), atol=error)
    assert found.approximate == bool(options)

    logs = np.log([p.sum() for p in joints(model, data.codes, data.intervened)])
    np.testing.assert_allclose(
        log_likelihood(model, data, per_row=True, **options), logs, atol=error
    )
    assert log_likelihood(model, data, **options) == pytest.approx(logs @ data.weights, rel=error)


@pytest.mark.usefixtures("several_spans")
@pytest.mark.parametrize(("options", "error"), METHODS)
@pytest.mark.parametrize(("n_members", "fill"), [(1, "most-probable"), (3, "marginal")])
def test_imputation_equals_enumeration(n_members, fill, options, error):
    model, data = table(n_members)
    found = impute(model, data, fill=fill, **options)
    np.testing.assert_array_equal(found.filled, data.codes < 0)
    np.testing.assert_array_equal(found.data.weights, data.weights)
    for i, p in enumerate(map(normalised, joints(model, data.codes, data.intervened))):
        row = found.data.codes[i]
        own = [onto(p, [v]) for v in range(5)]
        chosen = [each[state] for each, state in zip(own, row, strict=True)]
        np.testing.assert_allclose(found.probabilities[i], chosen, atol=error)
        if fill == "marginal":
            np.testing.assert_allclose(chosen, list(map(max, own)), atol=error)
        else:
            assert p[tuple(row)] == pytest.approx(p.max())


@pytest.mark.parametrize("options", [{}, {"method": "weighting", "draws": 100}])
def test_imputed_draws_follow_a_mixtures_posterior(options):
    model, _ = table(3)
    row = np.array([1, -1, -1, 0, -1])
    data = Dataset(model.domain, np.tile(row, (4000, 1)))
    [p] = joints(model, [row], [None])
    assert_follows(impute(model, data, fill="draw", **options).data.codes, p)


def test_complete_rows_are_exact_however_dense_the_network(dense, caplog):
    data = sample(dense, 20)
    columns = dict(zip(dense.variables, data.codes.T, strict=True))
    expected = sum(
        np.log(table[tuple(columns[v] for v in (*dense.dag.parents(name), name))]).sum()
        for name, table in dense.tables.items()
    )
    assert log_likelihood(dense, data, method="exact") == pytest.approx(expected)
    assert not predict(dense, data, "r3").approximate
    assert predict(dense, data.select(dense.variables[16:]), "r3").approximate
    assert caplog.text.count("approximate") == 1


def test_an_impossible_row_is_named_and_the_others_are_kept():
    with pytest.warns(JaxbnWarning, match="probability 0 to row 2"):
        found = predict("asia", IMPOSSIBLE, "xray")
    assert found.labels.tolist() == ["no", None]
    np.testing.assert_allclose(found.probabilities, [[0.05, 0.95], [0, 0]])
    assert found.to_pandas().columns.tolist() == ["xray_predicted", "P(xray=yes)", "P(xray=no)"]
    for fill in ("most-probable", "marginal", "draw"):
        with pytest.warns(JaxbnWarning, match="row 2: left unfilled"):
            assert impute("asia", IMPOSSIBLE, fill=fill).filled.sum(axis=1).tolist() == [6, 0]
    assert log_likelihood("asia", IMPOSSIBLE) == -np.inf


def test_an_impossible_row_of_no_weight_does_not_count():
    data = impute("asia", {"lung": ["no", "yes"]}).data
    codes = data.codes.copy()
    codes[1, data.domain.index("either")] = data.domain.state_index("either", "no")
    weighted = Dataset(data.domain, codes, weights=[1, 0])
    assert log_likelihood("asia", weighted) == log_likelihood("asia", data.take([0]))


def test_an_unknown_state_is_an_error_or_a_missing_cell():
    data = {"smoke": ["yes", "pipe"], "lung": ["unsure", "unsure"]}
    with pytest.raises(InputError, match="pipe"):
        predict("asia", data, "lung")
    found = predict("asia", data, "lung", unknown="missing")
    np.testing.assert_allclose(found.probabilities[:, 0], [0.1, 0.055])
