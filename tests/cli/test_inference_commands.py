import csv

import pytest

from jaxbn.core import Domain, Network
from jaxbn.io import save


def rows_of(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def cases(tmp_path):
    path = tmp_path / "cases.csv"
    path.write_text("id,smoke,xray,lung\n007,yes,yes,yes\n008,no,?,yes\n009,,no,\n")
    return path


def test_query_gives_nested_posteriors_and_the_evidence(cli):
    found = cli("query", "asia", "lung", "bronc", "--given", "smoke=yes", "--json").json
    assert found["posterior"]["lung"] == pytest.approx({"yes": 0.1, "no": 0.9})
    assert found["posterior"]["bronc"]["yes"] == pytest.approx(0.6)
    assert found["log_evidence"] == pytest.approx(-0.693147)
    assert found["approximate"] is False
    assert "dysp" in cli("query", "asia").out


def test_query_joint_under_an_intervention_and_soft_evidence(cli):
    flags = ["--joint", "--do", "lung=yes", "--soft", "smoke=3,1", "--json"]
    found = cli("query", "asia", "smoke", "bronc", *flags).json
    first = {"states": {"smoke": "yes", "bronc": "yes"}, "probability": pytest.approx(0.45)}
    assert found["joint"][0] == first
    assert found["posterior"]["smoke"]["yes"] == pytest.approx(0.75)


def test_query_explains_and_labels_estimates(cli):
    found = cli("query", "asia", "--most-probable", "--given", "lung=yes", "--json").json
    assert found["most_probable"]["smoke"] == "yes"
    assert "Approximate" in cli("query", "asia", "lung", "--method", "weighting").out


def test_names_and_states_may_hold_equals_signs(cli, tmp_path):
    network = Network.from_families(Domain({"a=b": ["<=1", ">1"]}), {"a=b": ((), [0.25, 0.75])})
    save(network, tmp_path / "net.json")
    found = cli("query", tmp_path / "net.json", "--given", "a=b=<=1", "--json").json
    assert found["posterior"] == {"a=b": {"<=1": 1, ">1": 0}}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("lung --given smoke", "equals sign"),
        ("lung --given smoke=yes --given smoke=no", "both"),
        ("tub --given lung=yes --given either=no", "impossible"),
        ("lung --soft xray=a,b", "must hold numbers"),
        ("lung --most-probable", "no VARIABLE"),
        ("lung --method exact --draws 5", "does not apply"),
    ],
)
def test_bad_queries_exit_with_one_message(cli, arguments, message):
    result = cli("query", "asia", *arguments.split())
    assert (result.status, result.out, result.err.count("\n")) == (2, "", 1)
    assert message in result.err


def test_sample_is_repeatable_and_records_interventions(cli, tmp_path):
    for name in ("a.csv", "b.csv"):
        cli("sample", "asia", "-n", 50, "-o", tmp_path / name, "--seed", 1, "--do", "tub=yes")
    rows = rows_of(tmp_path / "a.csv")
    assert len(rows) == 50
    assert rows == rows_of(tmp_path / "b.csv")
    assert {(row["either"], row["_intervened"]) for row in rows} == {("yes", "tub")}


def test_predict_keeps_the_tables_columns_and_reports_accuracy(cli, cases, tmp_path):
    found = cli("predict", "asia", cases, "--target", "lung", "-o", tmp_path / "out.csv", "--json")
    assert found.json["accuracy"] == 0.5
    rows = rows_of(tmp_path / "out.csv")
    assert [row["id"] for row in rows] == ["007", "008", "009"]
    assert [row["lung_predicted"] for row in rows] == ["yes", "no", "no"]
    assert float(rows[1]["P(lung=yes)"]) == pytest.approx(0.01)
    again = cli("predict", "asia", tmp_path / "out.csv", "--target", "lung", "-o", cases)
    assert "already has a column" in again.err


def test_impute_fills_cells_and_gives_their_probabilities(cli, cases, tmp_path):
    found = cli("impute", "asia", cases, "-o", tmp_path / "out.csv", "--probabilities", "--json")
    assert found.json["n_filled"] == 3 + 5 * 3
    first, second, _ = rows_of(tmp_path / "out.csv")
    assert (second["id"], second["xray"], second["either"]) == ("008", "yes", "yes")
    assert float(second["P(xray)"]) == pytest.approx(0.98)
    assert first["P(xray)"] == ""
