"""Estimands, subgroups, several treatments, mediators and instruments, against their formulas."""

import numpy as np
import pytest

import jaxbn as bn
from jaxbn.causal import adjustment_sets, effect
from jaxbn.core import Dag, Domain, InputError, JaxbnWarning, Network
from tests import oracles
from tests.causal.tables import ARCS, TIERS, coin, confounded, enumerated, population, tiered

pytestmark = pytest.mark.filterwarnings("ignore:No case has")


def complete(names, seed):
    """Binary variables, each a cause of all that follow it, and their joint distribution."""
    rng = np.random.default_rng(seed)
    dag = Dag([*names], [(a, b) for i, b in enumerate(names) for a in names[:i]])
    tables = {name: rng.dirichlet([3, 3], [2] * i) for i, name in enumerate(names)}
    network = Network(Domain(dict.fromkeys(names, (0, 1))), dag, tables)
    return network, oracles.joint(network)


def conditional(joint):
    return joint / joint.sum(axis=-1, keepdims=True)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("estimand", ["all", "treated", "overlap"])
def test_an_estimand_weights_each_strata_effect(seed, estimand):
    network, joint = complete("wzty", seed)
    cases, chances = joint.sum(axis=(2, 3)), conditional(joint.sum(axis=3))
    tilt = {"all": 1, "treated": chances[..., 1], "overlap": chances.prod(axis=-1)}[estimand]
    truth = np.average(np.diff(conditional(joint)[..., 1])[..., 0], weights=cases * tilt)
    found = effect(population(network), "t", "y", structure=network.dag, estimand=estimand)
    assert found.effects[1].difference == pytest.approx(truth, abs=1e-5)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("known", ["structure", "tiers"])
def test_direct_and_indirect_effects_are_those_of_the_mediation_formula(seed, known):
    network, joint = complete("ztmy", seed)
    z, m, y = joint.sum(axis=(1, 2, 3)), conditional(joint.sum(axis=3)), conditional(joint)[..., 1]
    worlds = np.einsum("z,zam,zbm->ab", z, m, y)  # the mediator follows a, and the outcome b
    how = {known: network.dag if known == "structure" else [*zip("ztmy")]}
    rows = effect(population(network), "t", "y", mediator="m", **how).effects[1::2]
    direct, indirect = worlds[0, 1] - worlds[0, 0], worlds[1, 1] - worlds[0, 1]
    expected = {"total": direct + indirect, "direct": direct, "indirect": indirect}
    assert {row.part: row.difference for row in rows} == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("known", ["structure", "tiers", "network"])
def test_treatments_with_a_confounder_between_them_are_set_together(seed, known):
    network, _ = complete("zalby", seed)
    how = {"structure": {known: network.dag}, "tiers": {known: [*zip("zalby")]}, "network": {}}[
        known
    ]
    data = population(network) if how else network
    found = effect(data, ["b", "a"] if how else ["a", "b"], "y", **how)
    means = {
        f"a={a}, b={b}": enumerated(network, "y", {"a": a, "b": b})[1] for a, b in np.ndindex(2, 2)
    }
    assert [row.treated for row in found.effects[::2]] == ["a=1, b=1", "a=0, b=1", "a=1, b=0"]
    for row in found.effects[1::2]:
        assert row.difference == pytest.approx(means[row.treated] - means[row.control], abs=1e-5)
    named = effect(data, ["a", "b"], "y", treated={"b": 0, "a": 1}, control=1, **how).effects[1]
    assert named.difference == pytest.approx(means["a=1, b=0"] - means["a=1, b=1"], abs=1e-5)


def test_subgroups_are_those_of_given_and_their_gap_has_an_interval():
    rng, table = np.random.default_rng(1), confounded(rows=1500)
    table["s"] = rng.choice(["f", "m"], 1500)
    table["y"] += 2 * table["x"] * (table["s"] == "m")
    how = {"structure": f"{ARCS}; s -> y"}
    found = effect(table, "x", "y", by="s", **how)
    apart = [effect(table, "x", "y", given={"s": s}, **how).effects[0] for s in "fm"]
    for row, alone in zip(found.effects, apart, strict=True):
        assert row[3:6] == pytest.approx(alone[3:6], abs=0.005)
    [gap] = found.gaps
    assert (gap.group, gap.other) == ("s=m", "s=f")
    assert gap.low < 2 < gap.high
    assert gap.high - gap.low == pytest.approx(np.hypot(*(x.high - x.low for x in apart)), rel=0.03)
    assert f"less that with s=f, is {gap.difference:.2f} (" in repr(found)
    halves = effect(table, "x", "y", by="z", **how)
    assert [row.group[:2] for row in halves.effects] == ["z<", "z>"]


def test_a_gap_within_groups_is_spared_what_the_groups_share():
    rng = np.random.default_rng(0)
    unit, s = np.arange(2000) // 50, rng.integers(2, size=2000)
    table = {"unit": unit, "s": s, "t": unit % 2}
    table["y"] = 3 * rng.normal(size=40)[unit] + rng.normal(size=2000)
    found = effect(table, "t", "y", structure="t -> y <- s", groups="unit", by="s")
    assert np.ptp(found.gaps[0][-2:]) < np.ptp(found.effects[0][4:6]) / 3


def encouraged(rows=2000):
    rng = np.random.default_rng(0)
    hidden, noise, other = rng.normal(size=(3, rows))
    z, w = rng.integers(2, size=(2, rows))
    t = z + w / 2 + hidden + noise
    return {"z": z, "w": w, "t": t, "y": 2 * t + 3 * hidden + other}


def test_an_instrument_gives_walds_ratio_and_its_strength():
    table = encouraged()
    z, t, y = (table[name] for name in "zty")
    given = effect(table, "t", "y", instrument="z")
    sought = effect(table, "t", "y", structure="z -> t -> y", unobserved=[("t", "y")])
    for found in (given, sought):
        [row] = found.effects
        assert (found.method, found.instruments) == ("instrument", ("z",))
        assert row.treated - row.control == pytest.approx(1)
        assert row.difference == pytest.approx(np.cov(z, y)[0, 1] / np.cov(z, t)[0, 1])
        assert row.unadjusted == pytest.approx(np.polyfit(t, y, 1)[0])
        assert row.low < 2 < row.high < row.unadjusted_low
        share = np.corrcoef(z, t)[0, 1] ** 2
        assert found.instrument_strength == pytest.approx(1998 * share / (1 - share), rel=0.05)
        assert "z acts on y only through t." in found.assumptions
    [both] = effect(table, "t", "y", instrument=["z", "w"]).effects
    assert both.low < 2 < both.high < both.low + row.high - row.low


def test_an_instrument_is_adjusted_for_its_own_confounders():
    table = encouraged()
    table["c"] = table["z"] + np.random.default_rng(1).normal(size=2000)
    table["y"] += 2 * table["c"]
    arcs = "c -> z -> t -> y <- c"
    found = effect(table, "t", "y", structure=arcs, unobserved=[("t", "y")], level=0.99)
    assert (found.instruments, found.adjustment_set) == (("z",), ("c",))
    assert found.effects[0].low < 2 < found.effects[0].high < 3


def test_a_weak_instrument_is_named_and_a_useless_one_refused():
    with pytest.warns(JaxbnWarning, match="hardly moves"):
        effect(encouraged(60), "t", "y", instrument="z", level=0.5)
    with pytest.raises(InputError, match="would have no ends"):
        effect(encouraged() | {"z": np.arange(2000) % 2}, "t", "y", instrument="z", level=0.99)


def unusual_few():
    rng = np.random.default_rng(0)
    t = (rng.random(3000) < 0.05).astype(int)
    x = np.where(t, rng.uniform(7, 10, 3000), rng.uniform(0, 10, 3000))
    return {"x": x, "t": t, "y": t * x / 4 + np.sin(x) + rng.normal(size=3000)}


def test_extrapolation_is_refused_and_the_estimands_that_remain_work():
    with pytest.raises(InputError, match=r"mostly extrapolation.*'x'.*'treated'.*'overlap'"):
        tiered(table := unusual_few())
    found = tiered(table, estimand="treated", level=0.99)
    [row], [balance] = found.effects, found.overlap.balance
    assert row.low < 8.5 / 4 < row.high
    assert row.if_treated == pytest.approx(table["y"][table["t"] == 1].mean())
    arms = [table["x"][table["t"] == t] for t in (0, 1)]
    spread = np.mean([*map(np.var, arms)]) ** 0.5
    assert balance.before == pytest.approx((arms[1].mean() - arms[0].mean()) / spread)
    assert abs(balance.after) < 0.1
    assert found.overlap.effective_cases[1] == pytest.approx(len(arms[1]))
    with pytest.raises(InputError, match="no estimand is supported"):
        tiered(table | {"x": table["t"] + table["x"] / 100}, estimand="overlap")


def test_a_confounder_as_strong_as_stated_does_explain_the_effect_away():
    """A confounder is built to have that partial R² with both, and is then adjusted for."""
    rng = np.random.default_rng(0)
    t = rng.integers(2, size=5000)
    y = 0.5 * t + rng.normal(size=5000)
    found = tiered({"t": t, "y": y})
    share, parts = found.effects[0].robustness, [t**0, t, y, rng.normal(size=5000)]
    basis, signs = np.linalg.qr(np.transpose(parts))
    loads = np.sqrt([0, share, share * (1 - share), (1 - share) ** 2]) * np.sign(signs.diagonal())
    slope = np.linalg.lstsq(np.column_stack([t, t**0, basis @ loads]), y)[0][0]
    assert slope == pytest.approx(0, abs=0.005)
    assert 0 < found.effects[0].interval_robustness < share
    assert f"account for {share:.0%} of the variance" in repr(found)


def test_the_e_value_is_that_of_the_risk_ratio():
    found = effect("asia", "smoke", "lung")
    assert found.effects[0].e_value == pytest.approx(10 + 90**0.5)
    assert "a risk ratio of 19.49 with each" in repr(found)


def test_an_experts_tables_and_the_cases_give_a_posterior():
    domain, dag = Domain({"t": (0, 1), "y": (0, 1)}), Dag(["t", "y"], [("t", "y")])
    expert = Network(domain, dag, {"t": [0.5, 0.5], "y": [[0.8, 0.2], [0.4, 0.6]]})
    table = {"t": [0] * 10 + [1] * 10, "y": [0, 1] * 10}
    found = effect(table, "t", "y", structure=expert, prior=expert, ess=40)
    draws = np.subtract(*np.random.default_rng(0).beta([[17], [9]], [[13], [21]], (2, 10**5)))
    expected = 8 / 30, *np.quantile(draws, [0.05, 0.95])
    assert found.method == "posterior"
    assert found.effects[1][3:6] == pytest.approx(expected, abs=0.02)
    assert "posterior mean" in found.to_record().methods(effects=[found])


def test_a_proxy_of_a_hidden_cause_of_the_outcome_adds_precision():
    arcs, rng = "x -> y <- u -> w", np.random.default_rng(0)
    assert adjustment_sets(arcs, "x", "y", unobserved="u").optimal == ("w",)
    x, u = coin(rng, np.zeros(500)), rng.normal(size=500)
    table = {"x": x, "y": x + 3 * u + rng.normal(size=500)}
    how = {"structure": arcs, "unobserved": "u"}
    without, used = (effect(each, "x", "y", **how) for each in (table, table | {"w": u}))
    assert (without.adjustment_set, used.adjustment_set) == ((), ("w",))
    assert np.ptp(used.effects[0][4:6]) < np.ptp(without.effects[0][4:6]) / 2


def test_a_time_limit_that_leaves_no_resample_widens_the_interval():
    found = effect(confounded(), "x", "y", tiers=TIERS[1:], total_time_limit=1e-3, level=0.99)
    assert (found.stop_reason, found.replicates) == ("time_limit", 0)
    assert found.effects[0].low < 1 < found.effects[0].high
    assert "no resample had finished" in repr(found)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"estimand": "att"}, "estimand must be|unknown estimand"),
        ({"treatment": "z", "estimand": "treated", "structure": None}, "no treated group"),
        ({"by": "x"}, "cannot name 'x'"),
        ({"by": "m"}, "'x' affects 'm'"),
        ({"by": ["z", "m"]}, "takes one variable"),
        ({"by": "z", "given": {"z": "0.."}}, "both by and given"),
        ({"mediator": "q"}, "'q'"),
        ({"mediator": "z"}, "does not come between"),
        ({"mediator": "z", "structure": None, "tiers": TIERS}, "do not place 'z' between"),
        ({"mediator": "m", "unobserved": [("m", "y")]}, "cannot be identified"),
        ({"mediator": "m", "structure": "x -> z -> m -> y <- z"}, "'x' affects 'z', which acts"),
        ({"mediator": "m", "instrument": "z"}, "cannot have both"),
        ({"instrument": "z"}, "is no instrument"),
        ({"instrument": "x", "structure": None}, "another role"),
        ({"instrument": "z", "structure": None, "tiers": [["x"], ["z"]]}, "place 'z' after"),
        ({"treatment": ["x", "m"], "structure": None}, "must place 'z'"),
        ({"treatment": ["x", "m"], "treated": {"x": 1}}, "needs a value for"),
        ({"treatment": ["x", "m"], "unobserved": "z"}, "no adjustment gives"),
        ({"treatment": []}, "name a treatment"),
    ],
)
def test_a_wrong_question_is_refused(keywords, message):
    table = confounded() | {"m": np.random.default_rng(1).normal(size=600)}
    usual = {"treatment": "x", "outcome": "y", "structure": "z -> x -> m -> y <- z"}
    with pytest.raises(InputError, match=message):
        effect(table, **usual | keywords)


def test_a_network_refuses_what_it_cannot_answer():
    with pytest.raises(InputError, match="total effect on everyone"):
        effect(bn.example("asia"), "smoke", "dysp", mediator="lung")


LALONDE = (
    "treat re78 --estimand treated --tiers age,educ,black,hisp,marr,nodegree,re74,re75;treat;re78"
)
JOBS = "econ_hard,depress1,sex,age"


@pytest.mark.parametrize(
    ("name", "question", "expected"),
    [
        ("lalonde-cps", LALONDE, {None: 1794}),
        ("lalonde-psid", LALONDE, {None: 1794}),
        ("card", "educ lwage --instrument nearc4", {None: 0.188}),
        (
            "jobs",
            f"treat depress2 --mediator job_seek --tiers {JOBS};treat "
            f"--columns {JOBS},treat,job_seek,depress2",
            {"direct": -0.035, "indirect": -0.011},
        ),
    ],
)
def test_real_studies_hold_their_published_values(cli, reference, name, question, expected):
    treatment, outcome, *flags = question.split()
    roles = "--treatment", treatment, "--outcome", outcome
    found = cli("effect", reference / f"real/{name}.csv.gz", *roles, *flags, "--json").json
    rows = {row["part"]: row for row in found["effects"]}
    assert all(rows[part]["low"] < x < rows[part]["high"] for part, x in expected.items())
    assert name != "lalonde-cps" or 1000 < rows[None]["difference"] < 2600


def test_an_instrument_may_act_along_a_curve_and_the_effect_is_that_of_one_unit():
    z, hidden, *noise = np.random.default_rng(0).normal(size=(4, 800))
    t = (z**2 + hidden + noise[0]) / 10
    [row] = effect(
        {"z": z, "t": t, "y": 5 * t + hidden + noise[1]}, "t", "y", instrument="z"
    ).effects
    assert row.low < 5 < row.high < row.unadjusted_low


def test_a_declared_step_that_confounds_the_mediator_is_refused():
    t, *noise = np.random.default_rng(0).normal(size=(4, 500))
    step = t + noise[0]
    table = {"t": t, "l": step, "m": step + noise[1], "y": step + noise[2]}
    with pytest.raises(InputError, match="'t' affects 'l', which acts on both"):
        effect(table, "t", "y", mediator="m", tiers=[*zip("tlmy")], search="hill-climb")


def test_a_column_that_only_the_search_places_after_the_outcome_is_named():
    rng = np.random.default_rng(0)
    t = rng.integers(2, size=1000)
    y = t + rng.normal(size=1000)
    table = {"t": t, "y": y, "u": y + rng.normal(size=1000)}
    found = effect(table, "t", "y", require=[("t", "y")], replicates=2)
    assert any("Only the search says that t affects u" in each for each in found.cautions)
