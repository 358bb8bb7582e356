"""Measure the posterior over structures: the exact sums, and the sampler against them.

    python experiments/benchmarks/posterior.py exact nltcs sachs nltcs16
    python experiments/benchmarks/posterior.py sample nltcs sachs votes mushrooms abalone --seeds 5
    python experiments/benchmarks/posterior.py agree hepar2 ecoli70 --seeds 3

`exact` times the sums, and compares them with the reference values where there are any. `sample`
forces the sampler, and compares it with the sums. `agree` compares seeds with each other. Only the
first run of a shape includes compilation.
"""

import argparse
import json
import time

import numpy as np
from parts.pages import PAGE, REFERENCE, rewrite

import jaxbn as bn


def first_columns(path, count, **reading):
    table = bn.read_table(REFERENCE / path, **reading)
    return table.select(table.variables[:count])


def binary(name, count):
    rows = np.loadtxt(REFERENCE / f"tables/{name}.train.data.gz", int, delimiter=",")
    return {f"v{i}": rows[:, i] for i in range(count)}


def sachs():
    cells = np.loadtxt(REFERENCE / "continuous/sachs.continuous.txt.gz", str)
    return dict(zip(cells[0].tolist(), np.log(cells[1:].astype(float)).T, strict=True))


def categories(name, count):
    cells = np.loadtxt(REFERENCE / "tables" / name, str, delimiter=",")
    return {f"v{i}": np.char.add("s", cells[:, i]) for i in range(count)}


PROBLEMS = {
    "nltcs": (lambda: binary("nltcs", 13), "bdeu"),
    "sachs": (sachs, "bge"),
    "nltcs16": (lambda: binary("nltcs", 16), "bdeu"),
    "votes": (lambda: categories("house-votes-84.data", 17), None),
    "mushrooms": (lambda: categories("agaricus-lepiota.data", 15), None),
    "plants": (lambda: binary("plants", 16), None),
    "abalone": (lambda: first_columns("continuous/abalone.txt", None), None),
    "hepar2": (lambda: first_columns("tables/hepar2_10k.csv.gz", None), None),
    "ecoli70": (lambda: first_columns("continuous/ecoli70_2k.csv.gz", None), None),
    "alarm": (lambda: first_columns("tables/alarm_10k.csv.gz", None), None),
}


def timed(name, **options):
    make, score = PROBLEMS[name]
    table, began, cpu_began = make(), time.perf_counter(), time.process_time()
    result = bn.search.mcmc(table, score=score, progress=False, **options)
    return result, time.perf_counter() - began, time.process_time() - cpu_began


def greatest_difference(*results):
    return max(np.ptp([each.get(arc, 0) for each in results]) for arc in set().union(*results))


def exact(name, _):
    result, seconds, cpu_seconds = timed(name, method="exact")
    line = f"{seconds:.1f} s ({cpu_seconds:.1f} of CPU), log evidence {result.log_evidence:.3f}"
    if known := json.loads((REFERENCE / "expected/arc_posteriors.json").read_text()).get(name):
        arcs = {(parent, child): p for parent, child, p in known["arcs"]}
        error = greatest_difference(arcs, result.arc_probabilities())
        line += f" against {known['log_evidence']}, greatest error {error:.1e}"
    return [name, line]


def sampled(name, seeds):
    """Each seed's arcs, and a row's first cells."""
    runs = []
    for seed in seeds:
        result, *times = timed(name, method="sample", seed=seed)
        runs.append((result.arc_probabilities(), result.converged, *times))
        print(f"{name}, seed {seed}: {result.n_samples:,} samples in {times[0]:.0f} s", flush=True)
    arcs, converged, *times = zip(*runs, strict=True)
    spans = (f"{min(each):.0f} to {max(each):.0f}" for each in times)
    return arcs, [name, len(result.dag.variables), f"{sum(converged)} of {len(runs)}", *spans]


def sample(name, seeds):
    truth, (found, cells) = timed(name, method="exact")[0].arc_probabilities(), sampled(name, seeds)
    return [*cells, f"{max(greatest_difference(truth, arcs) for arcs in found):.3f}"]


def agree(name, seeds):
    found, cells = sampled(name, seeds)
    return [*cells, f"{greatest_difference(*found):.3f}"]


def write_row(block, cells):
    """Put a row into a table of the manual, in place of any with the same name."""
    text = PAGE.read_text("utf-8").split(f"<!-- {block} -->")[1].split(f"<!-- /{block} -->")[0]
    rows = {line.split("|")[1].strip(): line for line in text.strip().splitlines()}
    rows[cells[0]] = f"| {' | '.join(map(str, cells))} |"
    rewrite(PAGE, block, "\n".join(rows.values()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    tasks = {each.__name__: each for each in (exact, sample, agree)}
    parser.add_argument("task", choices=tasks)
    parser.add_argument("tables", nargs="+", choices=PROBLEMS)
    parser.add_argument("--seeds", type=int, default=1, help="how many seeds")
    parser.add_argument("--write", action="store_true", help="put the figures in the manual")
    args = parser.parse_args()
    if args.write and args.task == "exact":
        parser.error("--write is for sample and agree")
    for name in args.tables:
        cells = tasks[args.task](name, range(args.seeds))
        print(*cells, sep=" | ", flush=True)
        if args.write:
            write_row(f"posterior {args.task}", cells)


if __name__ == "__main__":
    main()
