"""Simulated studies whose effects are known. Each makes a table from a random generator."""

from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter
from scipy.special import expit, ndtr


class Study(NamedTuple):
    """The treatment is t and the outcome y. Unless `options` has tiers, all else comes first.

    `row` picks the figure out of the result. `peer` is DoubleML's model, if one applies.
    """

    table: dict
    truth: float
    options: dict = {}  # noqa: RUF012
    peer: str | None = "ATE"
    is_linear: bool = False
    row: object = lambda found: found.effects[-1]


DESIGNS = {}


def design(function):
    DESIGNS[function.__name__] = function
    return function


def named(x):
    return {f"x{i}": each for i, each in enumerate(x)}


def coin(rng, odds):
    return (rng.random(np.shape(odds)) < expit(odds)).astype(int)


def linear_study(rng, rows, width, strength):
    x = rng.normal(size=(width, rows))
    index = x.sum(axis=0) / width**0.5
    t = coin(rng, strength * index)
    y = t + 1.5 * index + rng.normal(size=rows)
    return Study(named(x) | {"t": t, "y": y}, 1, is_linear=True)


@design
def linear(rng):
    """Linear, 5 confounders"""
    return linear_study(rng, 1000, 5, 1)


@design
def strong(rng):
    """Linear, strong confounding"""
    return linear_study(rng, 1000, 5, 2)


@design
def few_rows(rng):
    """Linear, 12 confounders, 100 rows"""
    return linear_study(rng, 100, 12, 1.2)


@design
def wide(rng):
    """Linear, 220 confounders"""
    return linear_study(rng, 1000, 220, 1)._replace(peer=None)  # it would take a quarter of an hour


@design
def linear_dose(rng):
    """Linear, a dose"""
    x = rng.normal(size=(3, 1000))
    t = x[0] + x[1] / 2 + rng.normal(size=1000)
    table = named(x) | {"t": t, "y": t / 2 + x.sum(axis=0) + rng.normal(size=1000)}
    return Study(table, 0.5, {"treated": 0.5, "control": -0.5}, "PLR", is_linear=True)


@design
def curved(rng):
    """Curves and products"""
    x = rng.normal(size=(6, 1000))
    t = coin(rng, 0.5 * x[0] ** 2 + 0.6 * x[1] * x[2] + np.sin(x[3]) - 0.5)
    y = t + x[0] ** 2 + x[1] * x[2] + 2 * np.sin(1.5 * x[3]) + abs(x[4]) + rng.normal(size=1000)
    return Study(named(x) | {"t": t, "y": y}, 1)


@design
def steps(rng):
    """Thresholds"""
    x = rng.normal(size=(5, 1000))
    high, both = x[0] > 0.5, (x[1] > 0) & (x[2] > 0)
    t = coin(rng, 1.5 * high + 1.2 * both - 0.8)
    return Study(named(x) | {"t": t, "y": t + 2 * high + 2 * both + rng.normal(size=1000)}, 1)


@design
def friedman(rng):
    """Friedman's surface, with a varying effect"""
    x = rng.random((8, 1000))
    wave = np.sin(np.pi * x[0] * x[1])
    t = coin(rng, 3 * wave - 1.6)
    base = wave + 2 * (x[2] - 0.5) ** 2 + x[3] + x[4] / 2
    y = 2 * base + t * (x[0] + x[1]) + rng.normal(size=1000)
    return Study(named(x) | {"t": t, "y": y}, 1)


@design
def tangled(rng):
    """Confounders seen through Kang and Schafer's transforms"""
    z = rng.normal(size=(4, 1000))
    x = [np.exp(z[0] / 2), z[1] / (1 + np.exp(z[0])), (z[0] * z[2] / 25 + 0.6) ** 3]
    x.append((z[1] + z[3] + 20) ** 2)
    t = coin(rng, [-1, 0.5, -0.25, -0.1] @ z)
    y = t + [1, 0.5, 0.5, 0.5] @ z + rng.normal(size=1000)
    return Study(named(x) | {"t": t, "y": y}, 1)


@design
def ridge(rng):
    """A curve of a sum of six confounders"""
    x = rng.normal(size=(6, 1000))
    bend = abs(x.sum(axis=0) / 6**0.5)
    t = coin(rng, 1.5 * bend - 1.2)
    return Study(named(x) | {"t": t, "y": t + 2 * bend + rng.normal(size=1000)}, 1)


@design
def varying(rng):
    """An effect that varies with the confounder"""
    x = rng.normal(size=(3, 500))
    t = coin(rng, 1.2 * x[0] - 1)
    y = t * (1 + 0.3 * x[0]) + x[0] + x[1] + rng.normal(size=500)
    return Study(named(x) | {"t": t, "y": y}, 1)


@design
def skewed(rng):
    """A log-normal confounder"""
    z = rng.normal(size=1000)
    t = coin(rng, z)
    return Study({"x": np.exp(1.3 * z), "t": t, "y": t + 2 * z + rng.normal(size=1000)}, 1)


@design
def sites(rng):
    """20 sites, numbered"""
    site, levels = rng.integers(20, size=2000), rng.normal(size=20)
    t = coin(rng, 1.5 * levels[site])
    return Study({"place": site + 1, "t": t, "y": 4 * levels[site] + rng.normal(size=2000)}, 0)


def saturating(rng, treated, control):
    t = rng.choice([0, 1, 2, 5, 10, 15, 20, 30, 40, 60, 80, 100], 1500)
    truth = 10 * treated / (treated + 5) - 10 * control / (control + 5)
    table = {"t": t, "y": 10 * t / (t + 5) + rng.normal(size=1500)}
    return Study(table, truth, {"treated": treated, "control": control}, None)


@design
def low_dose(rng):
    """A dose that saturates, 10 against 0"""
    return saturating(rng, 10, 0)


@design
def high_dose(rng):
    """The same, 100 against 60"""
    return saturating(rng, 100, 60)


@design
def confounded_dose(rng):
    """A skewed, confounded dose with a peak"""
    x = rng.normal(size=1500)
    t = np.exp(1 + 0.5 * x + 0.7 * rng.normal(size=1500))
    y = 6 * t * np.exp(-t / 4) + 2 * x + rng.normal(size=1500)
    truth = 12 * np.exp(-0.5) - 6 * np.exp(-0.25)
    return Study({"x": x, "t": t, "y": y}, truth, {"treated": 2, "control": 1}, None)


@design
def rare(rng):
    """A rare binary outcome, 400 rows"""
    x = rng.normal(size=(2, 400))
    t, grid = coin(rng, 0.8 * x[0]), np.random.default_rng(0).normal(size=10**5)
    truth = (expit(grid - 2.3) - expit(grid - 3)).mean()
    return Study(named(x) | {"t": t, "y": coin(rng, 0.7 * t + x[0] - 3)}, truth)


@design
def count(rng):
    """A count of 0 to 8"""
    x = rng.normal(size=(2, 800))
    t, grid = coin(rng, x[0]), np.random.default_rng(0).normal(size=10**5)
    truth = 8 * (expit(0.6 * grid - 0.6) - expit(0.6 * grid - 1)).mean()
    return Study(named(x) | {"t": t, "y": rng.binomial(8, expit(0.4 * t + 0.6 * x[0] - 1))}, truth)


@design
def dropout(rng):
    """Dropout, where the effect is largest"""
    x = rng.normal(size=1000)
    t = coin(rng, x / 2)
    y = t * (1 + x) + x + rng.normal(size=1000)
    return Study({"x": x, "t": t, "y": np.where(coin(rng, x + t - 1.5), np.nan, y)}, 1, peer=None)


@design
def side_effect(rng):
    """Dropout after a side effect"""
    x = rng.normal(size=1000)
    t = coin(rng, x / 2)
    sick = t + rng.normal(size=1000)
    y = np.where(coin(rng, sick - 1.5), np.nan, x + sick + rng.normal(size=1000))
    tiers = [["x"], ["t"], ["sick", "y"]]
    return Study({"x": x, "t": t, "sick": sick, "y": y}, 1, {"tiers": tiers}, None)


@design
def imputed(rng):
    """A curved confounder, a fifth of it missing"""
    x = rng.normal(size=1000)
    t = coin(rng, x**2 - 1)
    y = t + x**2 + rng.normal(size=1000)
    return Study({"x": np.where(rng.random(1000) < 0.2, np.nan, x), "t": t, "y": y}, 1, peer=None)


@design
def series(rng):
    """Two unrelated series"""
    t, y = lfilter([1], [1, -0.8], rng.normal(size=(2, 500)))[:, 100:]
    return Study({"t": t, "y": y}, 0, {"treated": 1, "control": 0}, None)


@design
def clinics(rng):
    """30 clinics of 20 rows, with `groups`"""
    clinic = np.arange(600) // 20
    x, habit, quality = rng.normal(size=600), *rng.normal(size=(2, 30))[:, clinic]
    t = coin(rng, x + habit)
    table = {"clinic": clinic, "x": x, "t": t, "y": t + x + quality + rng.normal(size=600)}
    return Study(table, 1, {"groups": "clinic", "tiers": [["x"], ["t"], ["y"]]}, None)


@design
def survey(rng):
    """Survey weights"""
    x, hidden = rng.normal(size=(2, 3000))
    t, chance = coin(rng, x), expit(hidden - 1)
    table = {"x": x, "t": t, "y": t * (1 + hidden) + x + rng.normal(size=3000), "w": 1 / chance}
    kept = rng.random(3000) < chance
    options = {"weights": "w", "weight_kind": "survey", "tiers": [["x"], ["t"], ["y"]]}
    return Study({name: each[kept] for name, each in table.items()}, 1, options, None)


@design
def treated(rng):
    """On the treated, who are few and unusual"""
    t = (rng.random(3000) < 0.06).astype(int)
    x = rng.normal(size=(3, 3000)) * (1 - 0.4 * t) + np.outer([1.2, 0.6, 0], t)
    y = t * x[0] + np.exp(x[0] / 2) + x[1] + rng.normal(size=3000)
    return Study(named(x) | {"t": t, "y": y}, 1.2, {"estimand": "treated"}, "ATTE")


@design
def overlap(rng):
    """Where the groups overlap"""
    x, grid = rng.normal(size=1500), np.random.default_rng(0).normal(size=10**5)
    t, chances = coin(rng, 3 * x - 2), expit(3 * grid - 2)
    table = {"x": x, "t": t, "y": t * (1 + x) + x**2 + rng.normal(size=1500)}
    truth = np.average(1 + grid, weights=chances * (1 - chances))
    return Study(table, truth, {"estimand": "overlap"}, None)


@design
def subgroups(rng):
    """The difference between two subgroups"""
    x, sex = rng.normal(size=1000), rng.integers(2, size=1000)
    t = coin(rng, x + sex - 0.5)
    table = {"x": x, "sex": sex, "t": t, "y": t * (1 + sex) + x + rng.normal(size=1000)}
    return Study(table, 1, {"by": "sex"}, None, row=lambda found: found.gaps[0])


@design
def two_steps(rng):
    """Two treatments, with a confounder between them"""
    x = rng.normal(size=1500)
    first = coin(rng, x)
    sign = first + x / 2 + rng.normal(size=1500)
    t = coin(rng, sign - 0.5)
    y = first / 2 + t * (1 + first / 2) + sign + x + rng.normal(size=1500)
    table = {"x": x, "first": first, "sign": sign, "t": t, "y": y}
    options = {"treatment": ["first", "t"], "tiers": [[name] for name in table]}
    return Study(table, 3, options, None, row=lambda found: found.effects[0])


def mediated(rng, part, truth):
    x = rng.normal(size=1000)
    t = coin(rng, x)
    m = 0.6 * t + x / 2 + rng.normal(size=1000)
    table = {"x": x, "t": t, "m": m, "y": t / 2 + m * (1 + t / 2) + x + rng.normal(size=1000)}
    options = {"mediator": "m", "tiers": [[name] for name in table]}
    return Study(table, truth, options, None, row=lambda found: found.effects[part])


@design
def direct(rng):
    """A direct effect"""
    return mediated(rng, 1, 0.5)


@design
def indirect(rng):
    """An indirect effect"""
    return mediated(rng, 2, 0.9)


@design
def instrument(rng):
    """An instrument, itself confounded"""
    x, hidden = rng.normal(size=(2, 1500))
    z = coin(rng, x**2 - 1)
    t = (rng.random(1500) < ndtr(1.2 * z + hidden - 0.5)).astype(int)
    table = {"x": x, "z": z, "t": t, "y": t + hidden + x**2 + rng.normal(size=1500)}
    return Study(table, 1, {"instrument": "z"}, "IIVM")


@design
def front_door(rng):
    """A front door, with the confounder unobserved"""
    hidden = rng.normal(size=600)
    t = coin(rng, hidden)
    m = t + rng.normal(size=600)
    options = {"structure": "t -> m -> y", "unobserved": [("t", "y")], "tiers": None}
    return Study({"t": t, "m": m, "y": m + hidden + rng.normal(size=600)}, 1, options, None)


@design
def bent_dose(rng):
    """A dose whose line bends a little"""
    x = rng.normal(size=600)
    t = x / 2 + rng.normal(size=600)
    y = t + 0.06 * t**2 + x + rng.normal(size=600)
    return Study({"x": x, "t": t, "y": y}, 1.06, {"treated": 1, "control": 0}, None)


def small_trial(rng, curve, treated, control):
    x = rng.normal(size=300)
    t = 10 * expit(x / 2 + rng.normal(size=300))
    table, levels = {"x": x, "t": t}, {"treated": treated, "control": control}
    table["y"] = curve(t) + x + rng.normal(size=300)
    return Study(table, curve(treated) - curve(control), levels, None)


@design
def plateau(rng):
    """A dose with a plateau that 300 rows barely show, along it"""
    return small_trial(rng, lambda t: 0.3 * np.minimum(t, 6), 8, 6)


@design
def s_shape(rng):
    """The same with an S-shape, between the quartiles"""
    return small_trial(rng, lambda t: 1.5 * expit(1.5 * (t - 5)), 7, 3)


@design
def small_line(rng):
    """The same with a line, between the quartiles"""
    return small_trial(rng, lambda t: 0.3 * t, 7, 3)._replace(is_linear=True)


@design
def declared_line(rng):
    """The same line, with `families="linear"`"""
    study = small_line(rng)
    return study._replace(options=study.options | {"families": "linear"})
