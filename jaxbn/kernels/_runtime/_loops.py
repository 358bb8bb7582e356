"""Long loops of small steps, such as a Markov chain's.

They run on the host's cores, because a GPU would launch a kernel for each operation of each step.
Their random numbers come from a hash of a counter, so one seed gives one answer on any machine.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import numpy as np
from jax.experimental.xla_metadata import set_xla_metadata

_Result = TypeVar("_Result")

CPU_OPTIONS = {
    "xla_cpu_prefer_vector_width": 512,
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
}
"""For launches that run side by side on threads, where XLA's own threads would only add waiting."""

ONE_KERNEL_OPTIONS = CPU_OPTIONS | {
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner,tree_reduction_rewriter"
}
"""For `as_one_kernel`, where a reduction that XLA has split into windows is not vectorised."""

_GOLDEN_RATIO = np.uint32(0x9E3779B9)
"""2³² / φ. Its multiples are spread evenly over the 32-bit numbers."""


def as_one_kernel(function: Callable[..., _Result]) -> Callable[..., _Result]:
    """Have a CPU compile a function, with all its loops, into a single piece of machine code.

    Otherwise XLA's runtime dispatches each operation of each step, which takes several times as
    long as a small operation does. The attribute below is the one that XLA gives to small loops
    itself. Such a function cannot scatter or sort.
    """

    def marked(*arguments: Any) -> Any:
        (first, *rest), tree = jax.tree.flatten(jax.jit(function)(*arguments))
        mark: Any = set_xla_metadata
        first = mark(first, xla_cpu_small_call="true", inlineable="false")
        return jax.tree.unflatten(tree, [first, *rest])

    return marked


def random_bits(seed: Any, counter: Any) -> Any:
    """32 random bits for each counter, by Wellons's hash lowbias32. It takes NumPy arrays too."""
    x = seed + counter.astype(np.uint32) * _GOLDEN_RATIO
    x = (x ^ x >> np.uint32(16)) * np.uint32(0x7FEB352D)
    x = (x ^ x >> np.uint32(15)) * np.uint32(0x846CA68B)
    return x ^ x >> np.uint32(16)
