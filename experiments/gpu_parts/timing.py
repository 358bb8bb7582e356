"""Timing the jobs on each device, each job in a process that can be stopped when time is up."""

import json
import os
import subprocess
import sys
import time
import warnings
from collections.abc import Iterator
from pathlib import Path

import jax

from experiments.gpu_parts.jobs import JOBS, agree

ROOT = Path(__file__).parents[2]
REPEAT_BELOW_SECONDS = 15
SECONDS_KEPT_FOR_A_JOB = 10
"""A slow job is stopped in time to leave this much for each of the later ones."""
SLOWEST_DEFAULT = 1.1
"""The aim for a first run with no device named, as a multiple of the CPU's."""


def runs(name: str, tiny: bool) -> Iterator[dict]:
    """Run a job with its compilations and again without: on the GPU, on the CPU and by default."""
    work, results = JOBS[name].prepare(tiny), []
    has_gpu = jax.default_backend() == "gpu"
    for device in ("gpu", "cpu", None) if has_gpu else ("cpu",):
        if has_gpu:
            jax.clear_caches()  # the default device must compile for itself, as a user's would
        for run in ("first", "again") if device else ("first",):
            began = time.perf_counter()
            results.append(work(device))
            seconds = time.perf_counter() - began
            yield {f"{device or 'default'}_{run}": seconds, "agree": agree(results[-1], results[0])}
            if seconds > REPEAT_BELOW_SECONDS:
                break


def timed(names: list[str], tiny: bool, deadline: float) -> Iterator[dict]:
    """Each job's seconds, and what it missed. Without time for a job, only a note."""
    for i, name in enumerate(names):
        left = deadline - time.monotonic()
        allowed = max(left - SECONDS_KEPT_FOR_A_JOB * (len(names) - i - 1), left / 3)
        yield _judged(name, _in_a_process(name, tiny, allowed), tiny)


def _in_a_process(name: str, tiny: bool, seconds: float) -> dict:
    command = [sys.executable, "-m", __name__, name, *["--tiny"] * tiny]
    environment = os.environ | {"JAX_ENABLE_COMPILATION_CACHE": "false"}
    try:
        done = subprocess.run(
            command, cwd=ROOT, env=environment, stdout=subprocess.PIPE, timeout=max(0, seconds)
        )
        printed, row = done.stdout, {"failure": "it raised an error"} if done.returncode else {}
    except subprocess.TimeoutExpired as late:
        printed, row = late.stdout or b"", {"note": "out of time"}
    for run in map(json.loads, printed.splitlines()):
        if not run.pop("agree"):
            row["failure"] = "the results differ"
        row |= run
    return row


def _judged(name: str, row: dict, tiny: bool) -> dict:
    def latest(device: str) -> float | None:
        return row.get(f"{device}_again", row.get(f"{device}_first"))

    aim, missed = None if tiny else JOBS[name].speed_up, []
    if latest("gpu") and latest("cpu"):
        row["speed_up"] = latest("cpu") / latest("gpu")
        if aim and row["speed_up"] < aim:
            missed.append("the speed-up")
    if "default_first" in row and row["default_first"] > SLOWEST_DEFAULT * row["cpu_first"]:
        missed.append("the default's time")
    return {"job": name, **row, "aim": aim, "missed": ", ".join(missed)}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for each in runs(sys.argv[1], "--tiny" in sys.argv):
        print(json.dumps(each), flush=True)
