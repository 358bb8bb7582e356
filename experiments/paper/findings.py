"""The findings of Section 9 of Heckerman et al. (1995), each tested on a sweep's rows.

Each function returns a section of docs/reproduction.md. Where the paper's words need a threshold,
the finding states it.
"""

import itertools
import math
import statistics

from scipy import stats

import jaxbn as bn

SD = "structural_difference"
# Cross entropy, structural difference and time, as the paper gives them.
TABLE_1 = {
    "K2opt": ("0.026 ± 0.002", "3.9 ± 1.4", "1.9 min"),
    "K2rev": ("0.218 ± 0.009", "139.3 ± 1.7", "2.9 min"),
    "local": ("0.029 ± 0.005", "45.0 ± 7.8", "2.1 min"),
    "iterative local": ("0.026 ± 0.003", "42.0 ± 9.9", "251 min"),
    "annealing": ("0.024 ± 0.007", "19.5 ± 11.2", "93 min"),
}


def markdown(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def verdicts(*rows):
    """Each row is a claim, the conditions that make it up, and what was measured."""

    def verdict(conditions):
        return "held" if all(conditions) else "**in part**" if any(conditions) else "**no**"

    cells = [[claim, verdict(conditions), here] for claim, conditions, here in rows]
    return markdown(["The paper's finding", "Held?", "Here"], cells)


def curve(results, measure, x, **where):
    """The measure's mean at each value of `x`, among the runs with these settings."""
    return {
        row[x]: row[measure]
        for row in results.summary(measure)
        if all(row[key] == value for key, value in where.items())
    }


def column(results, measure, label):
    return [row[measure] for row in results.rows if row["label"] == label]


def falling(values):
    """For each step, whether it goes down."""
    return [later < earlier for earlier, later in itertools.pairwise(values)]


def best(points):
    return min(points, key=points.get)


def named(values, form="#.3g"):
    return ", ".join(f"{name} {value:{form}}".rstrip(".") for name, value in values.items())


def figure1(results, gold, prior, learned):
    before, after = bn.compare(gold, prior), bn.compare(gold, learned)
    table = markdown(
        ["Network", "Added", "Deleted", "Reversed", "Structural difference", "Cross entropy"],
        [
            [name, len(c.added), len(c.deleted), len(c.reversed), c.structural_difference, kl]
            for name, c, kl in (
                ("prior", before, f"{before.kl:#.3g}"),
                ("learned", after, f"{results.rows[0]['kl']:#.3g}"),
            )
        ],
    )
    claim = (
        "The learned structure is much closer to ALARM than the prior's (half the difference).",
        [2 * after.structural_difference <= before.structural_difference],
        f"{after.structural_difference} against {before.structural_difference}",
    )
    return f"{table}\n\n{verdicts(claim)}"


def figure6(results, gold):
    labels = ("BDe0", "BDe2", "BDe4", "K2")
    kl, sd = ({k: curve(results, m, "ess", label=k) for k in labels} for m in ("kl", SD))
    grid = list(kl["K2"])
    low, high, noisy = grid[0], grid[-1], ("BDe2", "BDe4")
    ordered = [kl["BDe0"][n] < kl["BDe2"][n] < kl["BDe4"][n] for n in grid]
    optimum = {k: best(kl[k]) for k in noisy}
    kl_low, sd_low, kl_high = (
        {k: points[k][n] for k in labels} for points, n in ((kl, low), (sd, low), (kl, high))
    )
    marginals = {name: ((), bn.query(gold, name).values) for name in gold.variables}
    empty = bn.kl_divergence(gold, bn.Network.from_families(gold.domain, marginals))
    steps = falling(kl["BDe0"].values())
    return verdicts(
        (
            "With η = 0, accuracy rises with N′.",
            steps,
            f"Cross entropy falls at {sum(steps)} of {len(steps)} steps, from "
            f"{kl_low['BDe0']:#.3g} to {kl_high['BDe0']:#.3g}",
        ),
        (
            "Accuracy falls as the prior network strays further.",
            ordered,
            f"BDe0 < BDe2 < BDe4 at {sum(ordered)} of {len(grid)} values of N′",
        ),
        (
            "With η > 0, some N′ between the extremes is best.",
            [low < optimum[k] < high for k in noisy],
            f"Least cross entropy: {named({k: kl[k][optimum[k]] for k in noisy})}",
        ),
        (
            "That N′ falls as η rises: 64 for η = 2, and 16 for η = 4.",
            [optimum["BDe4"] < optimum["BDe2"], optimum["BDe2"] == 64, optimum["BDe4"] == 16],
            f"Best N′: {named(optimum, 'g')}",
        ),
        (
            "At low N′ all metrics do about equally well (within a factor of 2).",
            [max(each.values()) < 2 * min(each.values()) for each in (kl_low, sd_low)],
            f"See the next two rows, for N′ = {low:g}",
        ),
        (
            "There, K2 has the lower cross entropy (the paper adds: slightly).",
            [kl_low["K2"] < kl_low[k] for k in labels[:3]],
            named(kl_low),
        ),
        (
            "There, BDe has the lower structural difference.",
            [sd_low[k] < sd_low["K2"] for k in labels[:3]],
            named(sd_low, ".1f"),
        ),
        (
            "At large N′, BDe does poorly (twice K2's cross entropy) unless η = 0.",
            [(kl_high[k] > 2 * kl_high["K2"]) == (k in noisy) for k in labels[:3]],
            f"At N′ = {high:g}: {named(kl_high)}",
        ),
        (
            "The empty network with ALARM's marginals has a cross entropy of 13.6.",
            [13.6 in (round(empty, 1), round(empty / math.log(2), 1))],
            f"{empty:.2f} nats, or {empty / math.log(2):.2f} bits",
        ),
    )


def figure7(results):
    sizes, labels = results.config["grid"]["size"], ("BDe4", "BDeu")
    kl = {(k, s): curve(results, "kl", "ess", label=k, size=s) for k in labels for s in sizes}
    grid = results.config["grid"]["ess"]
    wins = {s: [kl["BDeu", s][n] < kl["BDe4", s][n] for n in grid] for s in sizes}
    shrinks = [all(falling([kl[k, s][n] for s in sizes])) for k in labels for n in grid]
    least = {key: min(points.values()) for key, points in kl.items()}
    table = markdown(
        ["Cases", *(f"{k} at its best N′" for k in labels), "Values of N′ at which BDeu is better"],
        [
            [
                f"{s:,}",
                *(f"{least[k, s]:#.3g} (N′ = {best(kl[k, s]):g})" for k in labels),
                f"{sum(wins[s])} of {len(grid)}",
            ]
            for s in sizes
        ],
    )
    better = [least["BDeu", s] < least["BDe4", s] for s in sizes]
    claims = verdicts(
        (
            "Cross entropy falls as the database grows.",
            shrinks,
            f"For {sum(shrinks)} of {len(shrinks)} pairs of metric and N′",
        ),
        (
            "BDeu does better than BDe with η = 4, at every size (each at its best N′).",
            better,
            f"At {sum(better)} of {len(sizes)} sizes",
        ),
    )
    return f"{table}\n\n{claims}"


def figure8(results):
    random = column(results, "kl", "random graphs")
    others = {row["label"]: row["kl"] for row in results.rows if row["start"] != "random"}
    beaten = {name: sum(kl < each for each in random) / len(random) for name, kl in others.items()}
    rows = [[name, f"{kl:#.3g}", f"{beaten[name]:.0%}"] for name, kl in others.items()]
    spread = f"{min(random):#.3g} to {max(random):#.3g}, median {statistics.median(random):#.3g}"
    table = markdown(
        ["Start", "Cross entropy", "Random starts that end worse"],
        [*rows, [f"{len(random)} random graphs", spread, ""]],
    )
    priors = [beaten[f"prior network, η = {eta}"] for eta in (0, 4)]
    claims = verdicts(
        (
            "Prior networks with η = 0 and 4 end at the extreme low end (better than 90%).",
            [share >= 0.9 for share in priors],
            "Better than {:.0%} and {:.0%}".format(*priors),
        ),
        (
            "The maximum branching ends relatively low (better than half).",
            [beaten["maximum branching"] > 0.5],
            f"Better than {beaten['maximum branching']:.0%}",
        ),
    )
    return f"{table}\n\n{claims}"


def figure9(results):
    sizes, labels = results.config["grid"]["size"], ("distinct structures", "distinct classes")
    kl = {(k, s): curve(results, "kl", "top", label=k, size=s) for k in labels for s in sizes}
    shown = (1, 4, 10)
    table = markdown(
        ["Cases", "Kept", *(f"l = {top}" for top in shown)],
        [[f"{s:,}", k, *(f"{kl[k, s][top]:#.5g}" for top in shown)] for s in sizes for k in labels],
    )
    few = {k: kl[k, sizes[0]] for k in labels}
    early = {k: round(few[k][1] - few[k][4], 6) + 0.0 for k in labels}
    late = {k: round(few[k][4] - few[k][10], 6) + 0.0 for k in labels}
    gain = {key: round(points[1] - points[10], 6) + 0.0 for key, points in kl.items()}
    share = {k: gain[k, sizes[0]] / few[k][1] for k in labels}
    claims = verdicts(
        (
            "On 25 cases, cross entropy falls until l = 4.",
            [early[k] > 0 for k in labels],
            f"It falls by: {named(early, '.3f')}",
        ),
        (
            "After that there is little more to gain (under half as much).",
            [late[k] <= max(early[k], 0) / 2 for k in labels],
            f"From l = 4 to 10 it falls by: {named(late, '.3f')}",
        ),
        (
            "Larger databases gain less.",
            [gain[k, s] < gain[k, sizes[0]] for k in labels for s in sizes[1:]],
            "From l = 1 to 10, with distinct classes, it falls by "
            + ", ".join(f"{gain[labels[1], s]:z.4f} on {s:,}" for s in sizes),
        ),
        (
            "The gain is small (under 10%).",
            [each < 0.1 for each in share.values()],
            f"On 25 cases: {named(share, '.1%')}",
        ),
    )
    return f"{table}\n\n{claims}"


def table1(results):
    summary = {r["label"]: r for r in results.summary(["kl", SD])}
    # Medians, because the first search of a process pays for compiling.
    cpu = {label: statistics.median(column(results, "cpu_seconds", label)) for label in summary}

    def spread(label, measure, digits):
        return (
            f"{summary[label][measure]:.{digits}f} ± {summary[label][f'{measure}_sd']:.{digits}f}"
        )

    rows = []
    for label in summary:
        theirs = TABLE_1.get(label, ("",) * 3)
        ours = spread(label, "kl", 3), spread(label, SD, 1), f"{cpu[label]:.2f}"
        pairs = itertools.chain(*zip(ours, theirs, strict=True))
        rows.append([label, *pairs])
    header = ["Search", "Cross entropy", "1995", "Structural difference", "1995"]
    table = markdown([*header, "CPU seconds", "1995"], rows)

    kl, sd = ({k: summary[k][m] for k in TABLE_1} for m in ("kl", SD))
    worst = max(value for label, value in kl.items() if label != "K2rev")
    pair = (column(results, SD, label) for label in ("local", "annealing"))
    gaps = [local - annealed for local, annealed in zip(*pair, strict=True)]
    lower, higher = sum(gap > 0 for gap in gaps), sum(gap < 0 for gap in gaps)
    p = stats.binomtest(lower, lower + higher).pvalue if lower + higher else 1.0
    claims = verdicts(
        (
            "K2opt has the lowest structural difference of the paper's five searches.",
            [best(sd) == "K2opt"],
            f"The lowest is {best(sd)}'s",
        ),
        (
            "K2rev has the highest cross entropy and structural difference.",
            [max(each, key=each.get) == "K2rev" for each in (kl, sd)],
            f"The highest are {max(kl, key=kl.get)}'s and {max(sd, key=sd.get)}'s",
        ),
        (
            "All but K2rev reach a low cross entropy (under 0.05).",
            [worst < 0.05],
            f"At most {worst:.3f}",
        ),
        (
            "Local search is about as good as K2opt in cross entropy (within 25%), but not in "
            "structural difference.",
            [kl["local"] < 1.25 * kl["K2opt"], sd["local"] > 1.25 * sd["K2opt"]],
            f"Its cross entropy is {kl['local'] / kl['K2opt']:.2f} times K2opt's; differences of "
            f"{sd['local']:.1f} and {sd['K2opt']:.1f}",
        ),
        (
            "Annealing's structural difference is significantly lower than local search's.",
            [lower > higher and p < 0.05],
            f"Lower on {lower} databases and higher on {higher}; sign test, p = {p:.2g}",
        ),
        (
            "Annealing is considerably slower than local search (5 times).",
            [cpu["annealing"] > 5 * cpu["local"]],
            f"{cpu['annealing'] / max(cpu['local'], 1e-9):.0f} times the CPU time",
        ),
    )
    return f"{table}\n\n{claims}"
