"""Measure `effect`, and rewrite the figures in docs/benchmarks.md.

    python experiments/benchmarks/causal.py [studies] [coverage]

`studies` is the default, and takes under a minute. It reads ../shared, or $JAXBN_REFERENCE_DATA.
`coverage` takes about ten minutes. effects.py has the simulated designs.
"""

import argparse
import itertools
import logging
import time
import warnings
from typing import NamedTuple

import numpy as np
from parts.pages import PAGE, REFERENCE, markdown, rewrite

import jaxbn as bn
from jaxbn.causal import effect
from jaxbn.continuous import Categorical, LinearGaussian, Logistic, Transform
from jaxbn.core import Domain

EARLIER = "sex,age,race,education,smokeintensity,exercise,wt71"
NAMES, SIZES = list("abcdef"), (300, 3000)
SMALL = 0.05  # of a probability, or of the outcome's standard deviation
KINDS = {"Discrete": 0, "Mixed": 0.5, "Gaussian": 1, "Examples": None}  # the share that is numeric
KNOWLEDGE = {"The structure": 60, "Before and after": 30, "The outcome is later": 15, "Nothing": 15}
"""Questions for each kind of network and size of table. Those that need resamples are slower."""


def studies(args):
    earnings = "age,educ,black,hisp,marr,nodegree,re74,re75;treat;re78"
    runs = {
        "NHEFS: quitting smoking, on kilograms gained": (
            "tables/nhefs.csv",
            f"{EARLIER};qsmk;wt82_71",
            {},
        ),
        "LaLonde with CPS controls: training, on the earnings of the trained": (
            "real/lalonde-cps.csv.gz",
            earnings,
            {"estimand": "treated"},
        ),
        "The same with PSID controls": (
            "real/lalonde-psid.csv.gz",
            earnings,
            {"estimand": "treated"},
        ),
        "JOBS II: a workshop, on depression": (
            "real/jobs.csv.gz",
            "econ_hard,depress1,sex,age;treat;job_seek;depress2",
            {"mediator": "job_seek"},
        ),
        "Card: a year of school, on the log wage": (
            "real/card.csv.gz",
            "nearc4;educ;lwage",
            {"instrument": "nearc4"},
        ),
    }
    rows = []
    for name, (path, order, options) in runs.items():
        tiers = [tier.split(",") for tier in order.split(";")]
        options |= {"tiers": tiers, "columns": [*itertools.chain(*tiers)]}
        for row in effect(REFERENCE / path, *tiers[1], *tiers[-1], **options).effects:
            digits = 0 if row.high > 100 else 2 if row.high > 1 else 3
            figures = (row.difference, row.low, row.high, row.unadjusted)
            size, low, high, plain = ("" if x is None else f"{x:,.{digits}f}" for x in figures)
            label = name if row.part in (None, "total") else f"Its {row.part} part"
            rows.append([label, size, f"{low} to {high}", plain])
    return markdown(["Study", "Effect", "90% interval", "Unadjusted"], rows)


def random_network(rng, numeric):
    """Six variables in order. Each arc is there with probability 1/2, and many are weak."""
    kinds = {v: Transform() if v in numeric else range(rng.integers(2, 4)) for v in NAMES}
    families = {}
    for i, name in enumerate(NAMES):
        parents = [p for p in NAMES[:i] if rng.random() < 0.5]
        linear, discrete = (
            [p for p in parents if p in numeric],
            [p for p in parents if p not in numeric],
        )
        sizes, scale = [len(kinds[p]) for p in discrete], rng.choice([0.2, 1.0])
        named = {"numeric_parents": linear, "discrete_parents": discrete}
        if name in numeric:  # each joint state has its own intercept and slopes
            slopes = rng.normal(0, 0.5 * scale, (*sizes, 1 + len(linear)))
            families[name] = LinearGaussian(**named, coefficients=slopes, sd=np.ones(sizes))
        elif linear:
            odds = rng.normal(0, 0.7 * scale, (1 + len(linear) + sum(sizes), len(kinds[name])))
            families[name] = Logistic(**named, coefficients=odds)
        else:
            table = rng.dirichlet([1 / scale**2] * len(kinds[name]), sizes)
            families[name] = Categorical(**named, table=table)
    if numeric:
        return bn.Network.from_families(Domain(kinds), families)
    tables = {name: (each.parents, each.table) for name, each in families.items()}
    return bn.Network.from_families(bn.Domain(kinds), tables)


def networks(kind, rng):
    if KINDS[kind] is None:
        return itertools.cycle(map(bn.example, ("asia", "child")))
    numeric = ([v for v in NAMES if rng.random() < KINDS[kind]] for _ in itertools.count())
    return (random_network(rng, names) for names in numeric)


class Trial(NamedTuple):
    """One interval. Its width and the true effect's size are in the outcome's sd, if numeric."""

    held: bool
    width: float
    size: float


def trial(network, rows, known, rng):
    """A random question, or None if it is refused, as where the groups do not overlap."""
    order = network.dag.order
    treatment = rng.choice([name for name in order if network.dag.children(name)] or order[:-1])
    at, affected = order.index(treatment), network.dag.descendants(treatment)
    outcome = rng.choice(sorted(affected) if affected and rng.random() < 0.8 else order[at + 1 :])
    data = bn.sample(network, rows, seed=(seed := int(rng.integers(2**31))))
    if known == "Nothing" and seed % 5 == 0:  # a user who knows nothing may also ask backwards
        treatment, outcome = outcome, treatment
    tiers = [tier for tier in (order[:at], [treatment], order[at + 1 :]) if tier]
    options = {
        "The structure": {"structure": network.dag},
        "Before and after": {"tiers": tiers},
        "The outcome is later": {"tiers": [[treatment], [outcome]]},
        "Nothing": {},
    }[known]
    try:
        states = {"discrete": [outcome]} if outcome not in network.domain.numeric else {}
        found = effect(data, treatment, outcome, **options, **states).effects
    except bn.core.InputError:
        return None
    row = found[rng.integers(len(found))]
    truths = effect(network, treatment, outcome, treated=row.treated, control=row.control).effects
    [truth] = [each.difference for each in truths if each.state == row.state]
    unit = 1 if row.state is not None else bn.query(network, outcome).sd
    return Trial(row.low <= truth <= row.high, (row.high - row.low) / unit, abs(truth) / unit)


def share_held(trials):
    return f"{np.mean([each.held for each in trials]):.0%} of {len(trials)}" if trials else ""


def summary(by_size):
    trials = [*itertools.chain(*by_size)]
    small = [each for each in trials if 1e-9 < each.size < SMALL]
    widths = (f"{np.median([each.width for each in some]):.3f}" for some in by_size)
    return [share_held(trials), share_held(small), *widths]


def coverage(args):
    table = []
    for known in KNOWLEDGE:
        everything = [[] for _ in SIZES]
        for seed, kind in enumerate(KINDS):
            found = []
            count = args.questions or KNOWLEDGE[known] // (3 if kind == "Examples" else 1)
            for rows, total in zip(SIZES, everything, strict=True):
                rng = np.random.default_rng([args.seed, seed, rows])  # the same for all knowledge
                trials = (trial(network, rows, known, rng) for network in networks(kind, rng))
                found.append([*itertools.islice(filter(None, trials), count)])
                total += found[-1]
            table.append([known, kind, *summary(found)])
            print(*table[-1], f"{time.process_time():.0f} s", sep=" | ", flush=True)
        table.append([f"**{cell}**" for cell in (known, "All", *summary(everything))])
    widths = (f"Width, {rows:,} rows" for rows in SIZES)
    return markdown(["What is known", "Networks", "Held", "Held, small effects", *widths], table)


PARTS = {part.__name__: part for part in (studies, coverage)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--questions", type=int, help="so many for each row and size of table")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--dry", action="store_true", help="print, and leave the page alone")
    args = parser.parse_args()
    logging.getLogger("jaxbn").setLevel(logging.ERROR)
    warnings.simplefilter("ignore", bn.core.JaxbnWarning)
    for name in args.parts or ["studies"]:
        print(text := PARTS[name](args), flush=True)
        if not args.dry:
            rewrite(PAGE, f"causal {name}", text)


if __name__ == "__main__":
    main()
