"""Series that are not linear and normal, sharp sensors, and confounding in the past."""

import numpy as np
import pytest
from scipy.signal import lfilter
from scipy.stats import norm

import jaxbn as bn
from jaxbn import temporal
from jaxbn.continuous import Flexible, LinearGaussian, Transform
from jaxbn.core import Domain, JaxbnWarning, Network, TooLargeError
from tests.temporal.dynamic_networks import with_gaps

QUICK = {"search": "hill-climb", "subject": "id", "time": "t"}


def long_table(**columns):
    """From [subjects, steps] arrays."""
    ids, times = np.indices(next(iter(columns.values())).shape)
    return {name: x.ravel() for name, x in ({"id": ids, "t": times} | columns).items()}


def line(*slopes, sd, parents=()):
    return LinearGaussian(numeric_parents=parents, coefficients=slopes, sd=sd)


def sensors(n, noise, drift=0.6):
    """A chain of hidden numbers, each with its own sensor."""

    def network(families):
        return Network.from_families(Domain(dict.fromkeys(families, Transform())), families)

    first = {f"x{i}": line(0, sd=1) for i in range(n)}
    first |= {f"y{i}": line(0, 1, sd=noise, parents=[f"x{i}"]) for i in range(n)}
    later = first | {f"{name}[t-1]": line(0, sd=1) for name in first}
    for i in range(n):
        parents = [f"x{i}[t-1]", f"x{i - 1}"][: 1 + (i > 0)]
        slopes = [(1 - drift**2) ** 0.5, 0.1][: len(parents)]
        later[f"x{i}"] = line(0, *slopes, sd=drift, parents=parents)
    return temporal.DynamicNetwork(network(first), network(later))


def check_against_kalman(function, model, table, names):
    found, exact = (function(model, table, names, method=m) for m in ("particles", "exact"))
    for name in names:
        is_open = exact[f"{name}_sd"] > 1e-6
        sds, errors = exact[f"{name}_sd"][is_open], found[f"{name}_se"][is_open]
        misses = (found[f"{name}_predicted"] - exact[f"{name}_predicted"])[is_open]
        assert found[f"{name}_sd"][is_open] == pytest.approx(sds, rel=0.15)
        assert (abs(misses) < 0.2 * sds).all()
        assert (errors < 0.06 * sds).all()
        assert 0.4 < np.sqrt(np.mean((misses / errors) ** 2)) < 2.2
        assert not found[f"{name}_se"][~is_open].any()


@pytest.mark.parametrize("function", [temporal.filter, temporal.smooth])
def test_particles_follow_several_sharp_sensors_and_know_their_error(function):
    model, names = sensors(4, 0.1), [f"x{i}" for i in range(4)]
    table = dict(temporal.sample(model, 6, 8))
    is_blank = np.random.default_rng(0).random(48) < 0.4
    table |= {name: np.where(is_blank, np.nan, table[name]) for name in names}
    check_against_kalman(function, model, table, names)
    found = temporal.log_likelihood(model, table, method="particles", per_step=True)
    error = np.sqrt((found["log_likelihood_se"] ** 2).sum())
    assert 0 < error < 0.5
    wanted = temporal.log_likelihood(model, table, method="exact")
    assert found["log_likelihood"].sum() == pytest.approx(wanted, abs=4 * error)


def test_particles_smooth_a_slow_series_from_far_ahead():
    model = sensors(1, 3, drift=0.1)
    table = dict(temporal.sample(model, 3, 120))
    del table["x0"]
    check_against_kalman(temporal.smooth, model, table, ["x0"])


def test_what_no_particle_can_reach_is_refused_and_spoils_no_other_subject():
    model, table = sensors(1, 0.1), {"subject": [1, 2], "time": [0, 0], "y0": [0.5, 30.0]}
    with pytest.warns(JaxbnWarning, match="of 'x0' for subject 2, time 0.*too unlikely"):
        found = temporal.filter(model, table, method="particles")
    assert found["x0_predicted"] == pytest.approx([0.495, np.nan], abs=0.02, nan_ok=True)
    with pytest.raises(TooLargeError, match="subject 2, time 0"):
        temporal.log_likelihood(model, table, method="particles")


@pytest.mark.parametrize("noise", ["normal", "skewed", "counts"])
def test_a_trend_extrapolates(noise):
    rng, times = np.random.default_rng(0), np.tile(np.arange(40.0), (15, 1))
    level = 5 + 2 * times
    y = {
        "normal": level + rng.normal(size=level.shape),
        "skewed": level + 2 * rng.exponential(size=level.shape) - 2,
        "counts": rng.poisson(level),
    }[noise]
    table = long_table(day=times + 0.5, y=y)
    model = bn.learn(table, **QUICK, tiers=[["day"], ["y"]], numeric=["day", "y"]).network
    found = temporal.forecast(model, table, 20)
    assert found["y_predicted"][found["ahead"] == 20].mean() == pytest.approx(123, rel=0.06)


def test_steady_growth_extrapolates():
    rng = np.random.default_rng(0)
    y = np.exp(rng.normal(3, 0.2, (12, 1)) + rng.normal(0.04, 0.01, (12, 50)).cumsum(axis=1))
    table = long_table(y=y)
    found = temporal.forecast(bn.learn(table, **QUICK).network, table, 15)
    assert found["y_predicted"][14::15] == pytest.approx(y[:, -1] * np.exp(0.6), rel=0.1)


def test_counts_over_time_are_flexible_throughout(tmp_path):
    rng, y = np.random.default_rng(0), np.zeros((150, 8))
    for step in range(8):
        y[:, step] = rng.poisson(1 + 0.7 * y[:, step - 1] if step else rng.exponential(4, 150))
    table = long_table(y=y)
    model = bn.learn(table, **QUICK, numeric=["y"]).network
    assert {type(x.families["y"]) for x in (model.initial, model.transition)} == {Flexible}
    bn.save(model, tmp_path / "model.json")
    assert bn.load(tmp_path / "model.json") == model
    drawn = temporal.sample(model, 500, 8)["y"]
    assert (drawn == drawn.round().clip(0)).all()
    assert drawn.mean() == pytest.approx(y.mean(), rel=0.1)
    unrolled = temporal.unroll(model, 8)
    wanted = bn.log_likelihood(unrolled, {f"y[{k}]": y[:, k] for k in range(8)})
    assert temporal.log_likelihood(model, table) == pytest.approx(wanted)
    counts, family = np.arange(60.0), model.transition.families["y"]
    joint = family.log_prob(counts, {"y[t-1]": np.full(60, 2.0)})
    joint = np.exp(joint + family.log_prob(np.full(60, 7.0), {"y[t-1]": counts}))
    found = temporal.smooth(model, {"id": [1] * 3, "t": [0, 1, 2], "y": [2, None, 7]})
    wanted = joint @ counts / joint.sum()
    assert found["y_predicted"][1] == pytest.approx(wanted, abs=4 * found["y_se"][1])
    assert temporal.forecast(model, with_gaps(table, 0.1), 2)["y_q05"].min() == 0


def test_hidden_states_take_flexible_emissions():
    rng = np.random.default_rng(0)
    state = (rng.random((20, 30)) < 0.1).cumsum(axis=1) % 2
    table = long_table(y=rng.exponential(1 + state) + 8 * state)
    model = bn.learn(table, **QUICK, hidden={"h": 2}).network
    assert isinstance(model.transition.families["y"], Flexible)
    guesses = temporal.smooth(model, table)["h_predicted"]
    assert abs(np.mean((guesses == guesses[0]) == state.ravel()) - 0.5) > 0.48
    assert temporal.sample(model, 50, 10)["y"].min() >= 0


def test_intervals_widen_for_momentum_and_for_nothing_else():
    rng = np.random.default_rng(0)
    speed, plain = rng.normal(size=(2, 150, 25))
    for step in range(1, 25):
        speed[:, step] = 0.8 * speed[:, step - 1] + 0.6 * speed[:, step]
        plain[:, step] += 0.7 * plain[:, step - 1]
    columns = {"y": speed.cumsum(axis=1) + rng.normal(0, 30, (150, 1)), "z": plain}
    table = long_table(**{name: each[:, :20] for name, each in columns.items()})
    model = bn.learn(table, **QUICK).network
    found = temporal.forecast(model, table, 5)
    last = columns["y"][:, -1]
    held = np.mean((found["y_q05"][4::5] <= last) & (last <= found["y_q95"][4::5]))
    assert 0.83 < held < 0.97
    assert not found.approximate
    width = norm.ppf(0.95) * model.transition.families["z"].sd
    assert (found["z_q95"] - found["z_q50"])[::5] == pytest.approx(width)
    tested = bn.trust.backtest(long_table(**columns), steps=5, holdout=0.2, **QUICK)
    assert tested.errors[4][:2] == ("y", 5)
    assert tested.errors[4].coverage == pytest.approx(held, abs=0.02)
    assert "In 90% interval" in str(tested)


def test_the_past_has_the_arcs_of_the_present():
    heat, water, growth = np.random.default_rng(0).normal(size=(3, 1, 1500))
    water += 2 * heat
    growth[:, 1:] += 0.5 * water[:, :-1] + 2.5 * heat[:, :-1]
    table = long_table(heat=heat, water=water, growth=growth)
    model = bn.learn(table, **QUICK, tiers=[["heat"], ["water"], ["growth"]]).network
    for kind, wanted in (("given", 0.5 + 2.5 * 2 / 5), ("do", 0.5)):
        found = bn.query(model.transition, "growth", **{kind: {"water[t-1]": 1}})
        assert found.mean == pytest.approx(wanted, abs=0.15)
    for structure in (model.dag, model.transition):
        found = bn.causal.adjustment_sets(structure, "water[t-1]", "growth")
        assert found.minimal == (("heat[t-1]",),)


def test_intervals_allow_for_a_drift_that_few_shared_shocks_gave():
    held = []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        shared = lfilter([0.5], [1, -0.6], rng.normal(size=16))
        y = (shared + rng.normal(size=(100, 16))).cumsum(axis=1) + rng.normal(0, 20, (100, 1))
        table = long_table(y=y[:, :12])
        found = temporal.forecast(bn.learn(table, **QUICK).network, table, 4)
        held.append((found["y_q05"][3::4] <= y[:, -1]) & (y[:, -1] <= found["y_q95"][3::4]))
    assert 0.875 < np.mean(held) < 0.95
