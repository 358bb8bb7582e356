"""The commands, their files, and effects in a report."""

import csv
import shlex
from pathlib import Path

import pytest

import jaxbn as bn
from jaxbn.causal import adjustment_sets, counterfactual, effect
from tests.causal.tables import ARCS, confounded

QUESTION = "effect cases.csv --treatment x --outcome y"
KEYS = {"treated", "control", "difference", "low", "high", "state"}


@pytest.fixture
def run(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    bn.io.write_table(confounded(), "cases.csv")
    return lambda line: cli(*shlex.split(line))


def test_the_command_gives_what_python_gives_with_a_table_and_a_picture(run):
    files = "--write-table out.csv --plot out.svg"
    found = run(f"{QUESTION} --structure '{ARCS}' --level 0.95 --given z=-2..2 {files} --json").json
    expected = effect("cases.csv", "x", "y", structure=ARCS, level=0.95, given={"z": (-2, 2)})
    assert expected.effects[0].ratio_high == float("inf")  # the control's mean may be 0
    assert found["effects"] == [expected.effects[0]._asdict() | {"ratio_high": "inf"}]
    assert found["effects"][0].keys() >= KEYS
    assert (found["adjustment_set"], found["assumptions"]) == (["z"], [*expected.assumptions])
    [row] = csv.DictReader(Path("out.csv").read_text().splitlines())
    assert float(row["low"]) == expected.effects[0].low
    assert "95% interval" in Path("out.svg").read_text()


def test_a_discrete_outcome_has_a_row_for_each_state(run):
    rows = run("effect asia --treatment smoke --outcome lung --json").json["effects"]
    assert [(row["treated"], row["control"], row["state"]) for row in rows] == [
        ("yes", "no", "yes"),
        ("yes", "no", "no"),
    ]
    assert rows[0]["difference"] == pytest.approx(0.1 - 0.01)


@pytest.mark.parametrize("how", ["--tiers z;x;y --search hill-climb", f"--structure '{ARCS}'"])
def test_a_report_holds_the_effect_and_its_methods(run, how):
    table = confounded()
    table["y"][:7] = float("nan")
    bn.io.write_table(table, "cases.csv")
    row = run(f"{QUESTION} {how} --write-report page.html --json").json["effects"][0]
    page = Path("page.html").read_text()
    assert "<h2>The effect of x on y, with 90% intervals</h2>" in page
    assert f"{row['difference']:.2f} ({row['low']:.2f} to {row['high']:.2f})" in page
    methods = page.partition("Methods")[2]
    assert "adjusted for z." in methods
    assert "7 incomplete rows" in methods


def test_every_result_can_go_into_a_report_and_names_stay_text(tmp_path):
    x, y = "<script>$x", "$\\y$ & <b>"
    table = {x: ["no", "<i>"] * 40, y: [0, 1, 1, 1] * 20}
    kept = bn.trust.record(table, structure=[(x, y)])
    results = [
        effect(table, x, y, structure=kept.dag),
        adjustment_sets(kept.dag, x, y),
        counterfactual(kept.network, y, given={x: "no", y: 0}, do={x: "<i>"}),
    ]
    kept.report(tmp_path / "page.html", effects=results)
    for text in ((tmp_path / "page.html").read_text(), *(each._repr_html_() for each in results)):
        assert "&lt;script&gt;" in text
        assert not any(tag in text for tag in ("<script>", "<b>", "<i>"))
    methods = kept.methods(effects=results)
    assert all(words in methods for words in ("g-formula", "ID algorithm", "Tian and Pearl"))


def test_the_other_two_commands(run):
    front = run("adjustment-sets 'x -> m -> y' --treatment x --outcome y --unobserved x:y --json")
    assert (front.json["minimal"], front.json["identified"]) == ([], True)
    assert "optimal  either" in run("adjustment-sets asia --treatment bronc --outcome dysp").out
    case = "--given smoke=yes --given lung=yes --do smoke=no"
    found = run(f"counterfactual asia lung {case} --json").json
    assert (found["state"], found["low"], found["high"]) == ("no", pytest.approx(0.9), 1)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--plot out.txt", "out.txt"),
        ("--write-report out.pdf", "must end in .html"),
        ("--write-table cases.csv", "cases.csv"),
        ("--given z", "an equals sign"),
        ("--subject z --time x", "no use for 'time'"),
        ("--structure x->y --unobserved x:y", "cannot be identified"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(run, flags, message):
    before = Path("cases.csv").read_bytes()
    refused = run(f"{QUESTION} {flags}")
    assert (refused.status, refused.out) == (2, "")
    assert message in refused.err
    assert [path.read_bytes() for path in Path().iterdir()] == [before]


def test_overlap_and_balance_reach_files_json_and_the_report(run):
    files = "--write-balance balance.csv --write-overlap overlap.svg --write-report page.html"
    found = run(f"{QUESTION} --structure '{ARCS}' --estimand overlap {files} --json").json
    [row] = csv.DictReader(Path("balance.csv").read_text().splitlines())
    assert float(row["before"]) == found["balance"][0]["before"] > 0.5
    assert "after weighting" in Path("overlap.svg").read_text()
    before, _, methods = Path("page.html").read_text().partition("<h2>Methods")
    assert before.index("Overlap and balance") < before.index("<h2>The network")
    assert all(x in methods for x in ("Zaslavsky", "standardised difference", "hidden confounder"))


@pytest.mark.parametrize(
    ("flags", "rows", "words"),
    [
        ("--by s --tiers z,s;x;y,m", 2, "Each subgroup of s"),
        ("--mediator m --tiers z,s;x;m;y", 3, "natural ones"),
        ("--instrument z --drop s,m", 1, "first-stage F"),
        ("--treatment s --treated x=1,s=b --tiers z;x,s;y,m", 1, "effect of x and s on y"),
    ],
)
def test_each_kind_of_effect_has_its_flag_and_its_methods(run, flags, rows, words):
    bn.io.write_table(confounded() | {"s": ["a", "b"] * 300, "m": confounded(1)["z"]}, "cases.csv")
    found = run(f"{QUESTION} {flags} --search hill-climb --write-report page.html --json").json
    assert len(found["effects"]) == rows
    assert words in Path("page.html").read_text().partition("<h2>Methods")[2]
