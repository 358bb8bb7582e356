"""Compiling a program for an H100 without a card, and reading its cost from the compiled code.

This needs JAX's CUDA plugin and `ptxas`, which `.ci/cuda-compiler` installs.
"""

import functools
import re
from typing import NamedTuple

import jax
from jax.experimental import topologies
from jax.extend.core import jaxpr_as_fun

from experiments.gpu_parts.stand_in import Program

H100 = """
platform_name: "CUDA"
device_description_str: "NVIDIA H100 80GB HBM3"
dnn_version_info { major: 9 minor: 10 }
gpu_device_info {
  cuda_compute_capability { major: 9 feature_extension: ACCELERATED_FEATURES }
  core_count: 132
  fpus_per_core: 128
  clock_rate_ghz: 1.98

  device_memory_size: 84942979072
  memory_bandwidth: 3352320000000
  l2_cache_size: 52428800
  shared_memory_per_core: 233472
  shared_memory_per_block: 49152
  shared_memory_per_block_optin: 232448
  registers_per_core_limit: 65536
  registers_per_block_limit: 65536

  threads_per_warp: 32
  threads_per_block_limit: 1024
  threads_per_core_limit: 2048
  block_dim_limit_x: 2147483647
  block_dim_limit_y: 65535
  block_dim_limit_z: 65535
}
"""
NO_LAUNCH = {"parameter", "constant", "tuple", "get-tuple-element", "bitcast", "after-all"}
COMPUTATION = re.compile(r"^(ENTRY )?%?([\w.-]+) [^\n]*\{\n(.*?)^\}", re.MULTILINE | re.DOTALL)
OPERATION = re.compile(r" = .*? ([a-z][\w-]*)\(")


class Cost(NamedTuple):
    """Of one call."""

    launches: int  # kernels and copies
    waits: int  # loops of unknown length and branches, for which the host must wait for the card
    temporary_bytes: int


@functools.cache
def card() -> jax.NamedSharding:
    topology = topologies.get_topology_desc(platform="cuda", target_config=H100, topology="1x1x1")
    return jax.NamedSharding(jax.sharding.Mesh(topology.devices, ["card"]), jax.P())


@functools.cache
def cost(program: Program) -> Cost:
    donated = [i for i, is_donated in enumerate(program.donated) if is_donated]
    function = jax.jit(jaxpr_as_fun(program.jaxpr), donate_argnums=donated, out_shardings=card())
    with jax.enable_x64(True):
        arguments = [
            jax.ShapeDtypeStruct(each.shape, each.dtype, sharding=card(), weak_type=each.weak_type)
            for each in program.jaxpr.in_avals
        ]
        compiled = function.lower(*arguments).compile()
    return Cost(*launches(compiled.as_text()), compiled.memory_analysis().temp_size_in_bytes)


def launches(text: str) -> tuple[int, int]:
    """The launches and the waits of a compiled module.

    XLA runs a loop on the host, and launches its body at every turn. A loop of unknown length
    counts as one turn and one wait.
    """
    bodies = {"ENTRY" if entry else name: body for entry, name, body in COMPUTATION.findall(text)}

    def count(name: str) -> tuple[int, int]:
        total = waits = 0
        for line in bodies[name].splitlines():
            operation = OPERATION.search(line)[1]
            if operation in ("while", "call", "conditional"):
                turns = re.search(r'"known_trip_count":\{"n":"(\d+)"', line)
                times = int(turns[1]) if turns else 1
                named = re.findall(r"(?:body|to_apply|_computations?)=(\{[^}]*|[%\w.-]+)", line)
                inner = max(map(count, re.findall(r"[\w.-]+", " ".join(named))))
                total += times * inner[0]
                waits += times * inner[1] + (operation != "call" and not turns)
            elif operation not in NO_LAUNCH and not operation.endswith("-done"):
                total += 1
        return total, waits

    return count("ENTRY")
