"""Time this checkout beside an earlier commit, in one run.

    python experiments/benchmarks/revisions.py [--against COMMIT] [--only START...] [--list]

Each job runs in two processes, one for each version, which take turns so that both meet the same
machine. The jobs are in `parts/jobs.py`, and use only what the earlier commit offers too. The table
gives the median times, their ratio, the share of the time that Python's own thread was busy, the
peak memory, and a figure by which the two results can be compared, such as the score.
"""

import argparse
import contextlib
import io
import json
import os
import statistics
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from parts.jobs import JOBS

ROOT = Path(__file__).resolve().parents[2]
RELEASE = "d5bdba5"
MOST_RUNS = 15


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--against", default=RELEASE, metavar="COMMIT")
    parser.add_argument("--only", nargs="+", metavar="START", help="jobs whose names start so")
    parser.add_argument("--seconds", type=float, default=4, help="repeat a job for this long")
    parser.add_argument("--list", action="store_true", help="only name the jobs")
    args = parser.parse_args()
    names = [name for name in JOBS if not args.only or any(map(name.startswith, args.only))]
    if args.list:
        print("\n".join(names))
        return
    with checked_out(args.against) as earlier:
        print(f"| Job | {args.against} | Now | Times faster | Python's share | MiB | Result |")
        print("| --- | --: | --: | --: | --: | --: | --- |")
        for name in names:
            print(row(name, *measure(name, [earlier, ROOT], args.seconds)), flush=True)


@contextlib.contextmanager
def checked_out(commit):
    """A folder that holds a commit's package."""
    archive = subprocess.check_output(["git", "archive", commit, "jaxbn"], cwd=ROOT)
    with tempfile.TemporaryDirectory() as folder, tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        tar.extractall(folder, filter="data")
        yield Path(folder)


def measure(name, trees, seconds):
    """Each tree's runs of one job."""
    runs = [[] for _ in trees]
    with contextlib.ExitStack() as stack:
        workers = [stack.enter_context(worker(name, tree)) for tree in trees]
        for ask in workers:  # they compile at the same time, and are timed only once both are idle
            ask(is_first=True)
        while len(runs[0]) < MOST_RUNS and sum(run["seconds"] for run in runs[0]) < seconds:
            for ask, own in zip(workers, runs, strict=True):
                own.append(ask())
    return runs


@contextlib.contextmanager
def worker(name, tree):
    """A process that runs the job once by itself, and then whenever it is asked to."""
    with tempfile.TemporaryDirectory() as folder:
        # The caller's path may hold a package that only the earlier commit needs.
        path = os.pathsep.join(filter(None, [str(tree), os.environ.get("PYTHONPATH")]))
        environment = os.environ | {"PYTHONPATH": path, "XDG_CACHE_HOME": folder}
        environment.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
        command = [sys.executable, str(Path(__file__).with_name("parts") / "jobs.py"), name]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, env=environment, cwd=folder, **pipes) as process:

            def ask(is_first=False):
                if not is_first:
                    print(file=process.stdin, flush=True)
                return json.loads(process.stdout.readline() or sys.exit(f"{name} failed"))

            yield ask


def row(name, before, now):
    def both(key, text):
        return ", ".join(text.format(median(runs, key)) for runs in (before, now))

    old, new = median(before, "seconds"), median(now, "seconds")
    cells = [name, f"{old:.3g} s", f"{new:.3g} s", f"{old / new:.2f}"]
    cells += both("share", "{:.0%}"), both("mebibytes", "{:.0f}"), both("result", "{:.8g}")
    return f"| {' | '.join(cells)} |"


def median(runs, key):
    return statistics.median(run[key] for run in runs)


if __name__ == "__main__":
    main()
