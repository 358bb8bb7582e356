"""Effects in a network and under a given structure, against enumeration and regression."""

import pickle

import numpy as np
import pytest
from scipy import stats

import jaxbn as bn
from jaxbn.causal import effect
from jaxbn.core import Dag, Domain, InputError, JaxbnWarning, Network
from tests import oracles
from tests.causal.tables import ARCS, confounded, enumerated, population, true_means
from tests.continuous.networks import clinic, random_gaussian


def question(network, rng):
    """A treatment, an outcome that comes later, and half of the time a subgroup."""
    order = network.dag.order
    x, y = order[rng.integers(1, len(order) - 1)], order[-1]
    return x, y, {order[0]: network.domain.states(order[0])[1]} if rng.random() < 0.5 else {}


@pytest.mark.parametrize("seed", range(2))
def test_the_effect_in_a_network_equals_enumeration(seed):
    rng = np.random.default_rng(seed)
    network = oracles.random_network(rng, density=0.9)
    x, y, given = question(network, rng)
    found = effect(network, x, y, given=given)
    assert found.method == "exact"
    for row in found.effects:
        treated, control = true_means(network, found, row, given)
        seen = [enumerated(network, y, None, given | {x: each}) for each in row[:2]]
        unadjusted = np.subtract(*seen)[network.domain.state_index(y, row.state)]
        figures = row.difference, row.ratio, row.unadjusted
        assert figures == pytest.approx((treated - control, treated / control, unadjusted))
        assert row.low is None


@pytest.mark.parametrize("seed", range(12))
def test_the_effect_on_a_whole_population_equals_enumeration(seed):
    rng = np.random.default_rng(seed)
    network = oracles.random_network(rng, 5, density=0.7, concentration=2)
    x, y, given = question(network, rng)
    found = effect(population(network), x, y, given=given, structure=network.dag)
    for row in found.effects:
        treated, control = true_means(network, found, row, given)
        assert row.difference == pytest.approx(treated - control, abs=1e-5)
        assert row.ratio == pytest.approx(treated / control, rel=1e-4)
        assert row.low - 1e-6 <= treated - control <= row.high + 1e-6 < row.low + 0.01


@pytest.mark.parametrize(
    ("arcs", "hidden"),
    [
        ("xm my ux uy", "u"),  # the front door
        ("xm my ux uy cx cm cy", "u"),  # with an observed confounder
        ("wz zx xy uw ux vw vy", "uv"),  # the napkin
    ],
)
def test_an_effect_that_no_adjustment_gives_equals_enumeration(arcs, hidden):
    rng, names = np.random.default_rng(0), sorted(set(arcs) - {" "})
    dag = Dag(names, map(tuple, arcs.split()))
    tables = {v: rng.dirichlet([2, 2], [2] * len(dag.parents(v))) for v in names}
    network = Network(Domain(dict.fromkeys(names, (0, 1))), dag, tables)
    table = population(network).select([name for name in names if name not in hidden])
    for given in [{}, *[{"c": "1"}] * ("c" in names)]:
        found = effect(table, "x", "y", structure=dag, unobserved=[*hidden], given=given)
        truth, row = (
            np.subtract(*true_means(network, found, found.effects[1], given)),
            found.effects[1],
        )
        assert (found.method, found.adjustment_set) == ("formula", None)
        assert row.difference == pytest.approx(truth, abs=1e-6)
        assert abs(row.unadjusted - truth) > 1e-4
        assert found.formula in repr(found)


def test_a_linear_front_door_multiplies_the_slopes():
    rng = np.random.default_rng(0)
    cause, *noise = rng.normal(size=(4, 2000))
    x = cause + noise[0]
    m = 2 * x + noise[1]
    table = {"x": x, "m": m, "y": 1.5 * m - 4 * cause + noise[2]}
    how = {"structure": "x -> m -> y", "unobserved": [("x", "y")], "treated": 1, "control": 0}
    found = effect(table, "x", "y", **how)
    slopes = np.linalg.lstsq(np.column_stack([m, x, x**0]), table["y"])[0]
    [row] = found.effects
    assert row.difference == pytest.approx(np.polyfit(x, m, 1)[0] * slopes[0])
    assert row.unadjusted < 2 < row.low < 3 < row.high
    assert "linear and additive" in " ".join(found.assumptions)


def test_an_effect_that_cannot_be_identified_is_refused():
    with pytest.raises(InputError, match="cannot be identified"):
        effect(confounded(), "x", "y", structure=ARCS, unobserved="z")


def test_the_effect_in_a_gaussian_network_sums_over_the_paths():
    network = random_gaussian(0)
    slopes = np.zeros((5, 5))
    for i, family in enumerate(network.families.values()):
        slopes[i, [int(name[1]) for name in family.numeric_parents]] = family.coefficients[1:]
    total = np.linalg.inv(np.eye(5) - slopes)
    for cause in (0, 1):
        [row] = effect(network, f"x{cause}", "x4", treated=3, control=1).effects
        assert row.difference == pytest.approx(2 * total[4, cause])
    assert total[4, :2].any()


def test_a_dose_in_a_mixed_table_has_the_effect_that_an_experiment_shows():
    network = clinic()
    table = bn.sample(network, 4000, seed=0)
    row = effect(
        table, "height", "ill", treated=2, control=1, structure=network, level=0.99
    ).effects
    trials = (bn.sample(network, 40_000, seed=1, do={"height": dose}) for dose in (2, 1))
    truth = np.subtract(*((trial.to_pandas()["ill"] == "yes").mean() for trial in trials))
    assert row[1].low < truth < row[1].high < row[1].low + 0.1


def test_without_confounders_the_interval_is_welchs():
    table = confounded(rows=80)
    [row] = effect(table, "x", "y", structure="x -> y").effects
    arms = (table["y"][table["x"] == level] for level in (1, 0))
    low, high = stats.ttest_ind(*arms, equal_var=False).confidence_interval(0.9)
    assert (row.low, row.high) == pytest.approx((low, high), abs=0.05 * (high - low))


def test_intervals_hold_the_truth_about_as_often_as_they_claim():
    tables = (confounded(seed, rows=150, slope=0.05) for seed in range(60))
    with pytest.warns(JaxbnWarning):  # some tables have no treated case at an end of z's range
        rows = [effect(table, "x", "y", structure=ARCS).effects[0] for table in tables]
    assert 50 <= sum(row.low < 0.05 < row.high for row in rows) <= 58
    assert not any(row.unadjusted_low < 0.05 for row in rows)


def test_counts_give_what_repeated_rows_give():
    counted = {"x": [0, 0, 1, 1], "y": [0, 1, 0, 1], "n": [30, 10, 15, 25]}
    repeated = {name: np.repeat(counted[name], counted["n"]) for name in "xy"}
    found = effect(counted, "x", "y", structure="x -> y", weights="n")
    assert found == effect(repeated, "x", "y", structure="x -> y")
    assert (found.effects[1].difference, found.effects[1].ratio) == pytest.approx((0.375, 2.5))
    assert pickle.loads(pickle.dumps(found)) == found


def test_survey_weights_change_the_estimate_and_do_not_add_cases():
    table = confounded() | {"w": np.random.default_rng(1).uniform(100, 900, 600)}
    found = effect(table, "x", "y", structure="x -> y", weights="w", weight_kind="survey")
    means = (np.average(table["y"], weights=table["w"] * (table["x"] == x)) for x in (1, 0))
    [row], [plain] = found.effects, effect(table, "x", "y", structure="x -> y").effects
    assert row.difference == pytest.approx(np.subtract(*means))
    assert 1 < (row.high - row.low) / (plain.high - plain.low) < 1.25
    assert "There were 600 cases, with survey weights." in repr(found)


@pytest.mark.parametrize(("keyword", "unobserved"), [("groups", ()), ("subject", [("x", "y")])])
def test_copies_of_a_case_within_its_group_do_not_narrow_the_interval(keyword, unobserved):
    table = confounded(rows=100)
    table = {"x": table["x"], "m": table["x"] + table["z"], "y": table["y"]}
    copied = {name: np.repeat(each, 9) for name, each in (table | {"id": range(100)}).items()}

    def width(cases, **options):
        how = {"structure": "x -> m -> y", "unobserved": unobserved}
        found = effect(cases, "x", "y", **how, **options)
        assert found.n_groups == (100 if options else None)
        return found.effects[0].high - found.effects[0].low

    assert width(copied, **{keyword: "id"}) == pytest.approx(width(table), rel=0.15)
    order = np.random.default_rng(0).permutation(900)  # in their order, the copies are noticed
    shuffled = {name: each[order] for name, each in copied.items()}
    assert width(shuffled) == pytest.approx(width(table) / 3, rel=0.15)
    assert width(copied) > 0.8 * width(table)


def test_a_subgroup_has_its_own_effect():
    table = confounded(rows=2000)
    table["y"] += 3 * table["x"] * (table["z"] > 0)
    for side, truth in (("..0", 1), ((0, None), 4)):
        found = effect(table, "x", "y", structure=ARCS, given={"z": side}, level=0.99)
        assert found.effects[0].low < truth < found.effects[0].high < truth + 0.5
        assert found.n_cases + found.excluded["outside the subgroup"] == 2000


@pytest.mark.filterwarnings("ignore:No case has")
def test_missing_cells_are_imputed_or_their_rows_are_counted():
    table = confounded()
    table["y"][:20], table["z"][20:80] = np.nan, np.nan
    found = effect(table, "x", "y", structure=ARCS, level=0.99, score="auto")
    assert (found.n_cases, found.excluded, found.n_imputed) == (580, {"y is missing": 20}, 60)
    assert found.effects[0].low < 1 < found.effects[0].high < found.effects[0].unadjusted_low
    dropped = effect(table, "x", "y", structure=ARCS, drop_incomplete=True)
    assert (dropped.n_cases, dropped.excluded) == (520, {"a cell is missing": 80})


def test_a_structure_without_the_arc_does_not_make_the_interval_a_point():
    found = effect(confounded(), "x", "y", structure="x <- z -> y")
    [row] = found.effects
    assert (found.method, row.difference, row.low) == ("ruled out", 0, 0)
    assert row.high > 0.9


def test_an_outcome_that_never_occurs_among_the_treated_is_not_impossible():
    table = {"x": [0, 0, 1], "y": [0, 1, 0], "n": [30, 10, 20]}
    row = effect(table, "x", "y", structure="x -> y", weights="n").effects[1]
    assert row.if_treated == 0
    assert 0.1 < row.ratio_high < 1


@pytest.mark.parametrize(
    ("as_read", "kind"),
    [
        (lambda z: z, "z above"),
        (lambda z: np.where(z > 1, "old", "young"), "z=old"),
        (lambda z: np.char.mod("age %.1f", z), "z among 'age 1.1'"),
    ],
)
def test_a_kind_of_case_that_is_never_treated_is_named(as_read, kind):
    rng = np.random.default_rng(0)
    z = rng.uniform(-2, 2, 400).round(1)
    table = {"z": as_read(z), "x": (rng.random(400) < 0.3) & (z <= 1), "y": rng.normal(size=400)}
    with pytest.warns(JaxbnWarning, match=f"No case has x=True among those with {kind}"):
        found = effect(table, "x", "y", structure=ARCS)
    assert f"Caution: {found.cautions[0]}" in repr(found)


@pytest.mark.parametrize(
    ("states", "keywords", "compared"),
    [
        (["Drug", "Placebo"], {}, ("Drug", "Placebo")),
        (["0.0", "1.0"], {"treated": 0}, ("0.0", "1.0")),
        (["-1.0", "0.0"], {}, ("-1.0", "0.0")),
        (["No", "Yes"], {"control": "yes"}, ("No", "Yes")),
    ],
)
def test_levels_are_found_however_they_are_spelled(states, keywords, compared):
    table = confounded()
    table["x"] = np.array(states)[table["x"]]
    assert effect(table, "x", "y", structure="x -> y", **keywords).effects[0][:2] == compared


def test_a_count_of_few_values_has_the_effect_on_its_mean(caplog):
    table = confounded()
    table["y"] = table["y"].round().clip(-2, 2)
    [row] = effect(table, "x", "y", structure="x -> y").effects
    means = (table["y"][table["x"] == x].mean() for x in (1, 0))
    assert (row.state, row.difference) == (None, pytest.approx(np.subtract(*means)))
    assert "discrete=['y']" in caplog.text
    assert len(effect(table, "x", "y", structure=ARCS, discrete="y").effects) == 5


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"treatment": "X"}, "did you mean 'x'"),
        ({"treatment": "y"}, "both the treatment and the outcome"),
        ({"treated": 2}, "no state '2'"),
        ({"treated": 1, "control": 1}, "both the treated level and the control"),
        ({"level": 90}, "level must be"),
        ({"given": {"z": 0.5}}, "takes a range"),
        ({"given": ["z"]}, "given must"),
        ({"structure": "w -> x -> y <- w"}, "no column 'w'"),
        ({"tiers": [["x"], ["y"]]}, "no use for 'tiers'"),
        ({"structure": None, "unobserved": "z"}, "give the structure"),
        ({"structure": None, "ensemble": 3}, "no use for ensemble"),
        ({"structure": None, "subject": "z", "time": "x"}, "no use for 'time'"),
        ({"subject": "z", "groups": "x"}, "give only one"),
        ({"data": confounded() | {"x": [1] * 600}}, "no second value"),
        ({"data": confounded() | {"y": [1] * 600}}, "the same 'y'"),
        ({"data": "asia"}, "no use for 'structure'"),
    ],
)
def test_a_wrong_question_is_refused(keywords, message):
    usual = {"data": confounded(), "treatment": "x", "outcome": "y", "structure": ARCS}
    with pytest.raises(InputError, match=message):
        effect(**usual | keywords)
