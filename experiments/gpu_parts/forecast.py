"""What each job would ask of an H100. Nothing runs on a GPU, so nothing here is a measurement."""

import collections
import os
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import jax

from experiments.gpu_parts import h100
from experiments.gpu_parts.jobs import JOBS
from experiments.gpu_parts.shortcuts import take_shortcuts
from experiments.gpu_parts.stand_in import Record, StandIn
from experiments.gpu_parts.terms import counting_terms
from jaxbn.kernels import n_cores

LEAST_USEFUL_SHARE = 0.5
"""The aim of the jobs that have a limit on their launches."""
TINY_BUDGETS = {
    "search-alarm": {
        "launches": 520,
        "uploads": 390,
        "uploaded_mib": 1.4,
        "downloads": 45,
        "temporary_mib": 100,
    }
}
"""The most that a job may take when it is tiny, with room for a new version of XLA."""


def forecasts(names: list[str], tiny: bool, kernel: str) -> Iterator[dict]:
    os.environ["JAX_SKIP_CUDA_CONSTRAINTS_CHECK"] = "1"
    jax.config.update("jax_enable_compilation_cache", False)  # only a card could read it back
    stand_in = StandIn(kernel)
    take_shortcuts(stand_in)
    try:
        h100.card()
    except (RuntimeError, NotImplementedError) as error:
        raise SystemExit(
            f"The forecast needs XLA's GPU compiler, which .ci/cuda-compiler installs: {error}"
        ) from None
    for name in names:
        with warnings.catch_warnings(action="ignore"):
            work = JOBS[name].prepare(tiny)
            with counting_terms() as terms, stand_in.recording() as record:
                work("gpu")
        row = {"job": name, **_figures(record), "useful_share": terms.share}
        yield row | {"missed": ", ".join(_missed(row, tiny))}


def _figures(record: Record) -> dict:
    with ThreadPoolExecutor(n_cores()) as pool:
        costs = dict(zip(record.calls, pool.map(h100.cost, record.calls), strict=True))
    by_name: collections.Counter[str] = collections.Counter()
    for program, calls in record.calls.items():
        by_name[program.name] += calls * costs[program].launches
    return {
        "programs": len(costs),
        "calls": record.calls.total(),
        "launches": by_name.total(),
        "launches_by_program": dict(by_name.most_common()),
        "waits": sum(calls * costs[program].waits for program, calls in record.calls.items()),
        "uploads": record.uploads,
        "uploaded_mib": record.uploaded_bytes / 2**20,
        "downloads": record.downloads,
        "downloaded_mib": record.downloaded_bytes / 2**20,
        "temporary_mib": max((each.temporary_bytes for each in costs.values()), default=0) / 2**20,
        "host_seconds": record.host_seconds,
    }


def _missed(row: dict, tiny: bool) -> Iterator[str]:
    aim = JOBS[row["job"]].most_launches
    budget = TINY_BUDGETS.get(row["job"], {}) if tiny else {"launches": aim} if aim else {}
    for key, most in ({"waits": 0} | budget).items():
        if row[key] > most:
            yield f"{key} above {most:,}"
    if not row["launches"]:
        yield "nothing was recorded"
    elif budget and (row["useful_share"] or 1) < LEAST_USEFUL_SHARE:
        yield f"useful_share below {LEAST_USEFUL_SHARE}"
