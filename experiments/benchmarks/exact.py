"""Time exact search, GES or PC on a table's first columns: one run, compilation included.

    python experiments/benchmarks/exact.py insurance --columns 20
    python experiments/benchmarks/exact.py cases.csv --columns 25 --max-parents 4
    python experiments/benchmarks/exact.py alarm --search ges --gold alarm

A source that is not a file is an example network, from which 10,000 rows are sampled.
"""

import argparse
import resource
import sys
import time
from pathlib import Path

import numpy as np

import jaxbn as bn
from jaxbn.core import Dataset


def table(args: argparse.Namespace) -> Dataset:
    if Path(args.source).is_file():
        data = bn.read_table(args.source)
    else:
        data = bn.sample(bn.example(args.source), 10_000, seed=0)
    data = data.select(data.variables[: args.columns])
    rng = np.random.default_rng(0)
    weights = 2 * rng.random(len(data)) if args.fractional_weights else None
    target = rng.integers(0, 2 * args.intervened + 1, (len(data), 1))
    column = np.arange(len(data.variables))
    intervened = (target == column) & (column < args.intervened)
    return Dataset(data.domain, data.codes, weights=weights, intervened=intervened)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("source", help="a table, or an example network's name")
    parser.add_argument("--search", default="exact", choices=["exact", "ges", "pc"])
    parser.add_argument("--score", default="bdeu")
    parser.add_argument("--columns", type=int, help="how many of the first columns to use")
    parser.add_argument("--max-parents", type=int)
    parser.add_argument("--top", type=int, default=1)
    parser.add_argument("--gold", help="the true network, to report the SHD from")
    parser.add_argument("--fractional-weights", action="store_true", help="weigh rows at random")
    parser.add_argument("--intervened", type=int, default=0, help="mark this many columns as set")
    args = parser.parse_args()

    data = table(args)
    options = {name: getattr(args, name) for name in ("search", "score", "max_parents", "top")}
    began = time.perf_counter()
    result = bn.learn(data, **options)
    seconds = time.perf_counter() - began
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    peak /= 2**30 if sys.platform == "darwin" else 2**20
    print(f"{seconds:.1f} s, and {peak:.1f} GiB at the peak: {result!r}")
    if args.gold:
        gold = bn.load(args.gold) if Path(args.gold).is_file() else bn.example(args.gold)
        print(f"SHD {bn.compare(gold.dag, result.dag).shd}")


if __name__ == "__main__":
    main()
