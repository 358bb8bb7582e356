"""The estimator's parts against refitting and least squares, and tables that fool a plain line."""

import numpy as np
import pytest
from scipy.signal import lfilter
from scipy.special import expit

from jaxbn.causal import effect
from jaxbn.causal._estimation import _robust
from jaxbn.causal._estimation._fit import FREE, IDENTITY, LOGIT, Fit
from jaxbn.causal._estimation._terms import Terms
from jaxbn.core import InputError
from jaxbn.io import read_table
from tests.causal.tables import coin, confounded, tiered

pytestmark = pytest.mark.filterwarnings("ignore::jaxbn.core.JaxbnWarning")
LINES = {((), (("z", "line"),)): FREE, ((("z", "smooth"),),): 0.5}


def holds(found, truth, widest):
    row = found.effects[-1]
    return row.low < truth < row.high < row.low + widest


@pytest.mark.parametrize(("link", "error"), [(IDENTITY, 1e-6), (LOGIT, 0.01)])
@pytest.mark.parametrize("size", [1, 5])
def test_held_out_predictions_are_those_of_refitting(link, error, size):
    table, units = read_table(confounded(rows=100)), np.arange(100) // size
    terms = Terms(table.with_metadata(groups=units if size > 1 else None))
    outcomes = table.column("y" if link is IDENTITY else "x")
    fit = Fit(terms, outcomes, link, LINES)
    for unit in range(4):
        rest = Fit(terms.take(np.flatnonzero(units != unit)), outcomes[units != unit], link, LINES)
        refitted = rest.at({}, terms)[0][units == unit]
        assert fit.held_out[units == unit] == pytest.approx(refitted, abs=error)
        assert abs(fit.fitted[units == unit] - refitted).max() > 1e-4


@pytest.mark.parametrize(("rows", "width"), [(100, 12), (800, 210)])
def test_every_declared_confounder_counts_and_a_line_costs_little(rows, width):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(width, rows))
    t = coin(rng, index := x.sum(axis=0) / width**0.5)
    y = 2 * index + rng.normal(size=rows)
    found = tiered({f"x{i}": each for i, each in enumerate(x)} | {"t": t, "y": y})
    design = np.column_stack([t, t**0, *x])
    (slope, *_), [squares], *_ = np.linalg.lstsq(design, y)
    error = (squares / (rows - width - 2) * np.linalg.inv(design.T @ design)[0, 0]) ** 0.5
    [row] = found.effects
    assert len(found.adjustment_set) == width
    assert row.difference == pytest.approx(slope, abs=error)
    assert 0.9 < (row.high - row.low) / (2 * 1.66 * error) < 1.2


def test_a_right_model_of_the_treatment_mends_a_wrong_one_of_the_outcome(monkeypatch):
    def blind(terms, outcomes, link, treatments, *_):
        return Fit(terms, outcomes, link, {((), ((treatments[0], "line"),)): FREE})

    monkeypatch.setattr(_robust, "outcome_model", blind)
    [row] = effect(confounded(rows=20_000), "x", "y", structure="z -> x -> y <- z").effects
    assert row.difference == pytest.approx(1, abs=0.12)
    assert row.unadjusted > 2.5


@pytest.mark.parametrize(
    "shape",
    [
        lambda x: x[0] ** 2,
        lambda x: 2 * np.sin(2 * x[0]),
        lambda x: x[0] * x[1],
        lambda x: 3.0 * ((x[0] > 0) == (x[1] > 0.5)),
        lambda x: 2 * abs(x.sum(axis=0)) / 5**0.5,
    ],
    ids=["square", "wave", "product", "thresholds", "ridge"],
)
def test_a_confounder_may_act_along_any_shape(shape):
    rng = np.random.default_rng(1)
    x = rng.normal(size=(5, 2000))
    cause = shape(x) - shape(x).mean()
    t = coin(rng, 0.7 * cause)
    table = {f"x{i}": each for i, each in enumerate(x)}
    found = tiered(table | {"t": t, "y": t + cause + rng.normal(size=2000)}, level=0.99)
    assert holds(found, 1, 0.35)
    assert found.effects[0].unadjusted_low > 1.2


def test_numbered_sites_are_no_quantity_whatever_their_name():
    rng = np.random.default_rng(0)
    site, levels = rng.integers(25, size=1500), rng.normal(size=25)
    t = coin(rng, 1.5 * levels[site])
    table = {"where": site, "t": t, "y": 4 * levels[site] + rng.normal(size=1500)}
    assert holds(tiered(table, level=0.99), 0, 0.45)


def test_a_dose_follows_its_curve_and_has_a_band():
    rng = np.random.default_rng(0)
    x = rng.normal(size=1500)
    t = np.exp(2.5 + x / 2 + rng.normal(size=1500))
    table = {"x": x, "t": t, "y": 10 * t / (t + 5) + x + rng.normal(size=1500)}
    for low, high in ((2, 10), (60, 100)):
        found = tiered(table, treated=high, control=low, level=0.99)
        assert holds(found, 10 * high / (high + 5) - 10 * low / (low + 5), 0.8)
    assert len(found.curve) == 15
    for point in found.curve:
        assert (
            point.low < 10 * point.dose / (point.dose + 5) + x.mean() < point.high < point.low + 1
        )
    assert len(found.plot().axes) == 2


def test_intervals_allow_for_a_curve_that_the_rows_barely_show():
    held = 0
    for rng in map(np.random.default_rng, range(40)):
        t = 10 * expit(rng.normal(size=300))
        table = {"t": t, "y": 1.5 * expit(1.5 * (t - 5)) + rng.normal(size=300)}
        found = effect(table, "t", "y", structure="t -> y", treated=7, control=3)
        held += holds(found, 1.5 * (expit(3) - expit(-3)), 0.9)
    assert held >= 32


@pytest.mark.parametrize("known", [{"structure": "t -> y"}, {"tiers": [["t"], ["y"]]}])
def test_a_dose_that_is_declared_straight_is_as_precise_as_least_squares(known):
    t, noise = np.random.default_rng(1).normal(size=(2, 400))
    table, levels = {"t": t, "y": t / 2 + noise}, {"treated": 1, "control": 0}
    [straight], [open_] = (
        effect(table, "t", "y", families=each, **levels, **known).effects
        for each in ("linear", "auto")
    )
    width = 2 * 1.645 * noise.std() / t.std() / 400**0.5
    assert width < straight.high - straight.low < 1.2 * width < open_.high - open_.low


@pytest.mark.parametrize("cause", ["x", "sick"])
def test_dropout_is_weighted_for(cause):
    rng = np.random.default_rng(0)
    x, t = rng.integers(2, size=(2, 3000))
    sick = coin(rng, 3 * t - 2)
    table = {"x": x, "t": t, "sick": sick, "y": 4 * t * x + 3 * sick + rng.normal(size=3000)}
    table["y"][rng.random(3000) < 0.6 * table[cause]] = np.nan
    found = effect(table, "t", "y", tiers=[["x"], ["t"], ["sick", "y"]], level=0.99)
    assert holds(found, truth := 2 + 3 * (expit(1) - expit(-2)), 0.6)
    assert found.effects[0].unadjusted_high < truth
    assert found.n_dropouts == np.isnan(table["y"]).sum() == 3000 - found.n_cases
    table["y"][x == 1] = np.nan
    with pytest.raises(InputError, match="nearly always missing"):
        effect(table, "t", "y", tiers=[["x"], ["t"], ["sick", "y"]])


def test_a_curved_confounder_is_imputed_along_its_curve():
    rng = np.random.default_rng(0)
    x = rng.normal(size=1500)
    t = coin(rng, x**2 - 1)
    table = {"x": np.where(rng.random(1500) < 0.3, np.nan, x), "t": t}
    assert holds(tiered(table | {"y": t + x**2 + rng.normal(size=1500)}, level=0.99), 1, 0.55)


def test_more_discrete_confounders_than_a_table_holds_are_imputed():
    rng = np.random.default_rng(0)
    x = rng.integers(3, size=(16, 1500))
    t = coin(rng, cause := (x.sum(axis=0) - 16) / 3)
    table = {f"x{i}": each for i, each in enumerate(x)} | {"t": t, "y": coin(rng, cause)}
    table["x0"] = np.where(rng.random(1500) < 0.3, np.nan, x[0])
    found = tiered(table, level=0.99)
    assert holds(found, 0, 0.2)
    assert found.n_imputed == np.isnan(table["x0"]).sum()


def series(seed, memory):
    t, y = lfilter([1], [1, -memory], np.random.default_rng(seed).normal(size=(2, 400)))
    return {"t": t, "y": y}


def test_unrelated_series_get_an_interval_that_allows_for_their_memory():
    found = [tiered(series(seed, 0.8)) for seed in range(20)]
    assert sum(holds(each, 0, 3) for each in found) >= 16
    assert all(each.n_blocks for each in found)
    assert "Neighbouring rows depend on each other" in repr(found[0])
    with pytest.raises(InputError, match="neighbouring rows depend on each other"):
        tiered(series(0, 1.0))


@pytest.mark.parametrize("keys", ["y", "xy", "xz", "z"])
def test_a_sorted_table_gives_what_a_shuffled_one_gives(keys):
    table = confounded()
    order = np.lexsort([table[name] for name in reversed(keys)])
    first, second = (
        effect({name: x[rows] for name, x in table.items()}, "x", "y", structure="z -> x -> y <- z")
        for rows in (order, slice(None))
    )
    assert first.effects[0][3:6] == pytest.approx(second.effects[0][3:6])


@pytest.mark.parametrize("seed", range(4))
def test_units_do_not_matter(seed):
    rng = np.random.default_rng(seed)
    z = rng.normal(size=400)
    t = coin(rng, z + z**2 / 2)
    y, (scale, other) = t + np.sin(2 * z) + rng.normal(size=400), 10.0 ** rng.integers(-6, 7, 2)
    [row] = tiered({"z": z, "t": t, "y": y}).effects
    [scaled] = tiered({"z": z * other, "t": t, "y": (y - 1000) * scale}).effects
    assert np.divide(scaled[3:6], scale) == pytest.approx(row[3:6], rel=1e-4)


def test_a_few_rows_are_not_fitted_exactly():
    table = {"x": [1, 2, 3.5, 4, 5.1, 6], "t": [0, 1] * 3, "y": [1.2, 2, 3, 5.5, 4, 7]}
    [row] = tiered(table).effects
    assert row.high - row.low > 2
    with pytest.raises(InputError, match="too few"):
        tiered({"t": [0, 1], "y": [1.2, 2.5]}, numeric="y")


def test_a_risk_ratio_has_the_score_interval_under_any_seed():
    table = {"t": [1, 1, 0, 0], "y": [1, 0, 1, 0], "n": [4, 43, 12, 48]}
    how = {"structure": "t -> y", "weights": "n", "level": 0.95}
    first, second = (effect(table, "t", "y", **how, seed=seed).effects[1] for seed in (0, 1))
    assert first == second
    # Miettinen and Nurminen's interval.
    assert (first.ratio_low, first.ratio_high) == pytest.approx((0.150, 1.157), rel=0.03)


@pytest.mark.parametrize(
    "course",
    [
        lambda rng: (1 + 0.6 * rng.normal(size=(2, 200))).cumsum(axis=1),
        lambda rng: np.linspace(0, 3, 200) + rng.normal(size=(2, 200)),
        lambda rng: 2 * np.sin(np.arange(200) * np.pi / 6) + rng.normal(size=(2, 200)),
    ],
    ids=["growth", "trend", "season"],
)
def test_series_that_share_a_course_are_refused(course):
    t, y = course(np.random.default_rng(0))
    with pytest.raises(InputError, match="adjust for a column of the time"):
        tiered({"t": t, "y": y})


def test_a_shared_trend_can_be_adjusted_for():
    time = np.linspace(0, 3, 200)
    t, y = time + np.random.default_rng(0).normal(size=(2, 200))
    assert holds(tiered({"time": time, "t": t, "y": y}, level=0.99), 0, 1)


@pytest.mark.parametrize("kind", ["many", "small", "sorted", "gaps", "groups"])
def test_sites_are_adjusted_for_however_they_come(kind):
    rng = np.random.default_rng(0)
    count, rows = {"many": (320, 1500), "small": (60, 170)}.get(kind, (30, 900))
    site, levels = rng.integers(count, size=rows), rng.normal(size=count)
    site = np.sort(site) if kind == "sorted" else site
    t = coin(rng, levels[site])
    table = {"where": site, "t": t, "y": 2 * levels[site] + rng.normal(size=rows)}
    if kind == "gaps":
        table["where"] = np.where(rng.random(rows) < 0.2, np.nan, site)
    options = {"groups": "where"} if kind == "groups" else {}
    given = effect(table, "t", "y", structure="where -> t -> y <- where", level=0.99, **options)
    for found in (tiered(table, level=0.99, **options), given):
        assert holds(found, 0, 1.5 if kind == "small" else 0.7)
        assert found.effects[0].unadjusted_low > 0.3


def test_a_whole_number_that_acts_smoothly_stays_a_number():
    rng = np.random.default_rng(0)
    age = rng.integers(20, 80, 3000)
    table = {"age": age, "t": coin(rng, age / 25 - 2), "y": (age > 65) + rng.normal(age / 10)}
    assert [row.variable for row in tiered(table).overlap.balance] == ["age"]


def test_confounders_that_interact_are_imputed_with_their_product():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2, 800))
    t = coin(rng, x[0] * x[1])
    y = t + 1.5 * x[0] * x[1] + rng.normal(size=800)
    x[coin(rng, np.array([0.4 * y - 1.8] * 2)) == 1] = np.nan
    [row] = tiered({"a": x[0], "b": x[1], "t": t, "y": y}).effects
    assert row.difference == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("lacking", ["t", "sick"])
def test_gaps_in_the_treatment_or_in_what_explains_dropout_change_no_population(lacking):
    rng = np.random.default_rng(0)
    x, t = rng.integers(2, size=(2, 2000))
    sick = t + rng.normal(size=2000)
    table = {"x": x, "t": 1.0 * t, "sick": sick, "y": 4 * t * x + sick + rng.normal(size=2000)}
    if lacking == "t":
        table["t"][rng.random(2000) < 0.6 * x] = np.nan
    else:
        table["y"][coin(rng, 2 * sick - 2) == 1], sick[:3] = np.nan, np.nan
    found = effect(table, "t", "y", tiers=[["x"], ["t"], ["sick", "y"]], level=0.99)
    assert holds(found, 3, 0.8)


def test_a_long_tail_buys_no_wild_terms():
    def estimate(rng):
        x = rng.normal(size=600)
        t = coin(rng, x)
        return tiered({"x": x, "t": t, "y": np.exp(0.3 * t + 0.8 * x + rng.normal(size=600))})

    found = [estimate(np.random.default_rng(seed)).effects[0].difference for seed in range(8)]
    assert found == pytest.approx([np.expm1(0.3) * np.exp(0.82)] * 8, abs=2.5)


def test_a_plateau_is_no_parabola_and_its_band_is_even():
    rng = np.random.default_rng(0)
    t = rng.integers(12, size=3000)
    table = {"t": t, "y": 0.5 * np.minimum(t, 5) + rng.normal(size=3000)}
    found = tiered(table, treated=10, control=7, level=0.99)
    assert holds(found, 0, 0.5)
    widths = [point.high - point.low for point in found.curve]
    assert max(widths) < 2 * min(widths)
