import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from experiments.gpu_parts import forecast, timing
from experiments.gpu_parts.h100 import launches
from experiments.gpu_parts.jobs import JOBS

ROOT = Path(__file__).parents[2]
ONLY_THESE = """
import sys
from importlib.machinery import PathFinder

HAD = set(sys.stdlib_module_names) | set('''
    jax jaxlib numpy scipy networkx optax pyarrow matplotlib tqdm filelock jinja2 narwhals
    lazy_loader pytest
    _pytest absl contourpy cycler dateutil fontTools iniconfig jax_plugins kiwisolver markupsafe
    ml_dtypes mpl_toolkits opt_einsum packaging PIL pluggy py pygments pyparsing six
    experiments jaxbn tests
'''.split())

class OnlyThese(PathFinder):
    @classmethod
    def find_spec(cls, name, path=None, target=None):
        if path is not None or name in HAD or name.startswith("_sysconfigdata"):
            return super().find_spec(name, path, target)

sys.meta_path[sys.meta_path.index(PathFinder)] = OnlyThese
"""
"""What a GPU's machine has, then what those need, then the checkout."""


@pytest.fixture
def bare(tmp_path):
    """Run Python so that neither it nor its children can import anything else."""
    (tmp_path / "sitecustomize.py").write_text(ONLY_THESE)
    environment = os.environ | {"PYTHONPATH": str(tmp_path), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    environment.pop("PYTEST_ADDOPTS", None)

    def run(*arguments):
        command = [sys.executable, *arguments]
        return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)

    assert "No module named 'xopen'" in run("-c", "import xopen").stderr
    return run


def test_the_script_runs_on_a_bare_machine(bare):
    done = bare("experiments/gpu.py", "--tiny", "--json", "--only", "fill-prior")
    assert done.returncode == 0, done.stderr
    [row] = json.loads(done.stdout)["timings"]
    assert row["cpu_first"] > 0
    assert row["cpu_again"] > 0


def test_the_gpus_tests_run_on_a_bare_machine(bare):
    some = "test_jobs and not search-alarm or test_a_command or test_doctor_passes or private"
    done = bare("-m", "pytest", "-p", "no:cacheprovider", "tests/gpu", "-k", some)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.filterwarnings("ignore::jaxbn.core.JaxbnWarning")
@pytest.mark.parametrize("name", JOBS)
def test_every_job_gives_numbers_to_compare(name):
    numbers = np.asarray(JOBS[name].prepare(True)("cpu"), float)
    assert np.isfinite(numbers).all()
    assert np.ptp(numbers) > 0


def test_a_forecast_names_what_is_over_its_budget():
    row = dict.fromkeys(forecast.TINY_BUDGETS["search-alarm"], 1) | {"job": "search-alarm"}
    assert not [*forecast._missed(row | {"waits": 0, "useful_share": 0.5}, tiny=True)]
    row |= {"launches": 3001, "waits": 1, "useful_share": 0.49}
    missed = ["waits above 0", "launches above 3,000", "useful_share below 0.5"]
    assert [*forecast._missed(row, tiny=False)] == missed


def test_a_job_without_time_gets_only_a_note():
    [row] = timing.timed(["search-alarm"], True, time.monotonic())
    assert row == {"job": "search-alarm", "note": "out of time", "aim": None, "missed": ""}


def test_missed_aims_are_named():
    times = {"gpu_first": 9.0, "gpu_again": 1.0, "cpu_first": 8.0, "default_first": 9.0}
    row = timing._judged("fill-alarm", times, tiny=False)
    assert (row["speed_up"], row["missed"]) == (8, "the speed-up, the default's time")
    times |= {"cpu_first": 12.0}
    assert not timing._judged("fill-alarm", times, tiny=False)["missed"]


COMPILED = """HloModule jit_f, is_scheduled=true

%fused (p: s32[]) -> s32[] {
  %p = s32[] parameter(0)
  ROOT %add = s32[] add(%p, %p)
}

%body (t: (s32[])) -> (s32[]) {
  %t = (s32[]) parameter(0)
  %x = s32[] get-tuple-element(%t), index=0
  %y = s32[] fusion(%x), kind=kLoop, calls=%fused
  %z = s32[]{:S(5)} copy(%y)
  ROOT %r = (s32[]) tuple(%z)
}

ENTRY %main (a: (s32[])) -> (s32[]) {
  %a = (s32[]) parameter(0)
  %b = (s32[]) while(%a), condition=%c, body=%body, backend_config={"known_trip_count":{"n":"7"}}
  %c = (s32[], s8[4]{0}) custom-call(%b), custom_call_target="__cublas$gemm"
  ROOT %d = (s32[]) while(%b), condition=%c, body=%body
}
"""


def test_a_loops_kernels_count_once_for_each_turn():
    assert launches(COMPILED) == (7 * 2 + 1 + 2, 1)
