"""Measure time and memory on large tables, and write the figures into docs/benchmarks.md.

    python experiments/benchmarks/scaling.py                  # every row: about ten minutes
    python experiments/benchmarks/scaling.py munin wide       # these rows only
    python experiments/benchmarks/scaling.py --fraction 0.1   # a smaller trial; writes nothing

Each measurement has a process of its own, whose peak resident memory is reported. Commands start
with an empty cache of compilations. The munin row needs pgmpy, which ships that network.
"""

import argparse
import importlib.util
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from parts.pages import PAGE, replace_between

import jaxbn as bn
from jaxbn.search import order_search

GB, MB = 10**9, 10**6
STREAMING_BUDGET = 16 * MB
CACHE_BUDGET = 16 * MB


class Measured(NamedTuple):
    output: Any
    seconds: float
    peak: int


class Finding(NamedTuple):
    """The figures for the page, and whether they meet their target, which is only printed."""

    text: str
    met: bool


def measure(folder: Path, *arguments: object) -> Measured:
    """Run Python with these arguments. It must print JSON."""
    with tempfile.TemporaryDirectory(dir=folder) as cache, tempfile.TemporaryFile() as out:
        environment = os.environ | {"XDG_CACHE_HOME": cache, "JAX_COMPILATION_CACHE_DIR": cache}
        began = time.perf_counter()
        command = [sys.executable, *map(str, arguments)]
        process = subprocess.Popen(command, stdout=out, env=environment)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - began, os.waitstatus_to_exitcode(status)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, command)
        out.seek(0)
        unit = 1 if sys.platform == "darwin" else 1024
        return Measured(json.load(out), seconds, usage.ru_maxrss * unit)


def command(folder: Path, *arguments: object) -> Measured:
    return measure(folder, "-m", "jaxbn", *arguments, "--json")


def task(folder: Path, function: Callable[..., Any], *arguments: object) -> Measured:
    """Call a function of this file in a new process."""
    return measure(folder, __file__, "--task", json.dumps([function.__name__, *arguments]))


def sampled(folder: Path, network: object, rows: float) -> Path:
    path = folder / f"{Path(str(network)).name}_{int(rows)}.parquet"
    if not path.exists():
        command(folder, "sample", network, "-n", int(rows), "-o", path)
    return path


def climb(folder: Path, table: Path, *flags: object) -> Measured:
    output = folder / "learned.json"
    return command(
        folder, "learn", table, "--score", "bdeu", "--search", "hill-climb", "-o", output, *flags
    )


def cost(run: Measured) -> str:
    return f"{run.seconds:.1f} s and {run.peak / GB:.2f} GB"


def rows(folder: Path, fraction: float) -> Finding:
    small, large = (climb(folder, sampled(folder, "alarm", n * fraction)) for n in (1e6, 1e7))
    ratio = large.seconds / small.seconds
    text = f"{cost(large)}; {ratio:.1f} times the {small.seconds:.1f} s for 1 million"
    return Finding(text, large.seconds <= 60 and large.peak <= 4 * GB and ratio <= 12)


def streaming(folder: Path, fraction: float) -> Finding:
    table = sampled(folder, "alarm", 1e6 * fraction)
    whole = climb(folder, table)
    streamed = climb(folder, table, "--row-budget", int(STREAMING_BUDGET * fraction))
    ours, theirs = streamed.output, whole.output
    gap = abs(ours["log_score"] / theirs["log_score"] - 1)
    same = ours["arcs"] == theirs["arcs"] and gap < 1e-12
    text = (
        f"{'the same' if same else 'another'} network and score; "
        f"{ours['device'].partition(', ')[2] or 'not streamed'}, {streamed.seconds:.1f} s "
        f"against {whole.seconds:.1f} s"
    )
    return Finding(text, same and "streamed" in ours["device"])


def munin(folder: Path, fraction: float) -> Finding:
    pgmpy = importlib.util.find_spec("pgmpy")
    shipped = [] if pgmpy is None else list(Path(str(pgmpy.origin)).parent.rglob("munin.bif*"))
    if not shipped:
        raise FileNotFoundError("munin needs a release of pgmpy that ships munin.bif.gz")
    table = sampled(folder, shipped[0], 10_000 * fraction)
    run = command(
        folder, "learn", table, "--score", "bdeu", "--search", "hill-climb"
    )  # too dense to be fitted
    text = f"{cost(run)}; {len(run.output['arcs']):,} arcs"
    return Finding(text, run.seconds <= 120 and run.peak <= 4 * GB)


def write_binary_network(path: str, n: int) -> None:
    """Each variable has up to three earlier ones as parents, and uniformly random probabilities."""
    rng = np.random.default_rng(0)
    names = [f"x{i}" for i in rng.permutation(n)]
    parents = [rng.choice(i, min(i, rng.integers(4)), replace=False) for i in range(n)]
    dag = bn.Dag(names, [(names[j], names[i]) for i in range(n) for j in parents[i]])
    tables = {
        name: rng.dirichlet([1, 1], (2,) * len(each))
        for name, each in zip(names, parents, strict=True)
    }
    bn.save(bn.Network(bn.Domain(dict.fromkeys(names, ("no", "yes"))), dag, tables), path)


def wide(folder: Path, fraction: float) -> Finding:
    network = folder / "binary.json"
    task(folder, write_binary_network, str(network), int(5000 * fraction))
    table = sampled(folder, network, 5000)
    tree = command(folder, "learn", table, "--score", "bdeu", "--search", "branching")
    run = command(folder, "learn", table, "--score", "bdeu", "--time-limit", 120 * fraction)
    found, best_tree = run.output["log_score"], tree.output["log_score"]
    text = f"{found:,.0f} against the tree's {best_tree:,.0f}; {cost(run)}"
    return Finding(text, found > best_tree and run.peak <= 8 * GB)


def resident() -> int:
    """This process's resident memory now."""
    listing = ["ps", "-o", "rss=", "-p", str(os.getpid())]
    statm = Path("/proc/self/statm")
    if statm.exists():
        return int(statm.read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    return 1024 * int(subprocess.run(listing, capture_output=True, check=True).stdout)


def growth_over_learns(n: int) -> int:
    """Bytes gained after the first fifth of the learns, by when the kernels are compiled."""
    alarm, sizes = bn.example("alarm"), []
    for seed in range(n):
        data = bn.sample(alarm, 2000, seed=seed)
        found = bn.learn(data, score="bdeu", search="hill-climb", memory_budget=CACHE_BUDGET)
        assert found.network.tables
        sizes.append(resident())
    return max(sizes[n // 5 :]) - sizes[n // 5]


def growth_in_a_search(seconds: float) -> tuple[int, int]:
    """Bytes gained after the search's first third, and the most that its cache held."""
    samples = []

    class Watched(bn.ScoreCache):
        def extensions(self, families: Any) -> Any:
            scores = super().extensions(families)
            samples.append((time.perf_counter(), resident(), self.nbytes))
            return scores

    cache = Watched(bn.sample(bn.example("alarm"), 2000), bn.BDe(), memory_budget=CACHE_BUDGET)
    began = time.perf_counter()
    order_search(cache, time_limit=seconds)
    later = [size for at, size, _ in samples if at > began + seconds / 3]
    return max(later) - later[0], max(held for _, _, held in samples)


def memory(folder: Path, fraction: float) -> Finding:
    learns = task(folder, growth_over_learns, int(200 * fraction)).output
    search, held = task(folder, growth_in_a_search, 30 * fraction).output
    text = (
        f"the process grew by {learns / MB:.0f} MB over the last 160 learns, and by "
        f"{search / MB:.0f} MB in the search's last 20 s; the cache held at most {held / MB:.1f} MB"
    )
    return Finding(text, max(learns, search, held) <= CACHE_BUDGET)


def write_labels(path: str, n_rows: int, n_columns: int) -> None:
    domain = bn.Domain({f"x{i}": ("low", "middle", "high") for i in range(n_columns)})
    codes = np.random.default_rng(0).integers(3, size=(n_rows, n_columns), dtype=np.int8)
    bn.io.write_table(bn.Dataset(domain, codes), path)


def seconds_to_read(path: str) -> float:
    began = time.perf_counter()
    bn.read_table(path)
    return time.perf_counter() - began


def reading(folder: Path, fraction: float) -> Finding:
    runs = []
    for name, n_rows, n_columns in ("a.parquet", 1e7, 37), ("b.csv", 1e6, 37), ("c.csv", 1e3, 5000):
        task(folder, write_labels, str(folder / name), int(n_rows * fraction), n_columns)
        run = task(folder, seconds_to_read, str(folder / name))
        runs.append(run._replace(seconds=run.output))
    return Finding("; ".join(map(cost, runs)), max(run.peak for run in runs) <= 4 * GB)


ROWS = {each.__name__: each for each in (rows, streaming, munin, wide, memory, reading)}


def rewrite(page: Path, name: str, text: str) -> None:
    replace_between(page, name, f"/{name}", text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"{', '.join(ROWS)} (default: all)")
    parser.add_argument("--fraction", type=float, default=1, help="of the full sizes")
    parser.add_argument("--task", type=json.loads, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.task:
        print(json.dumps(globals()[args.task[0]](*args.task[1:])))
        return
    if odd := set(args.rows) - ROWS.keys():
        parser.error(f"there is no row {odd.pop()!r}")
    with tempfile.TemporaryDirectory() as folder:
        for name in args.rows or ROWS:
            try:
                finding = ROWS[name](Path(folder), args.fraction)
            except (FileNotFoundError, subprocess.CalledProcessError) as error:
                print(f"{name}: not measured: {error}", flush=True)
                continue
            if args.fraction == 1:
                rewrite(PAGE, f"scaling {name}", finding.text)
                print(f"{name}: {finding.text} ({'met' if finding.met else 'missed'})", flush=True)
            else:
                print(f"{name}: {finding.text}", flush=True)


if __name__ == "__main__":
    main()
