"""Launching a block of steps for many chains, on the host's cores.

A *block* is a function of what all the chains share, and of one chain's own arrays.
"""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import numpy as np

from jaxbn.kernels._runtime import (
    CPU_OPTIONS,
    all_cores,
    as_one_kernel,
    fetch,
    float64,
    map_on_cores,
    on_host,
)

_Shared = TypeVar("_Shared")
_Own = TypeVar("_Own")
_Result = TypeVar("_Result")

_CHAINS_PER_LAUNCH = 4
"""A launch costs about as much as one chain's block, so chains share it once no core is idle."""


def run_chains(block: Callable[[_Shared, _Own], _Result], shared: _Shared, chains: _Own) -> _Result:
    """Run one block of each chain. Pass `shared` through `on_host` once for many blocks.

    The chains lie along the first axis of every array of `chains`, and of the result.
    """
    n_chains = len(jax.tree.leaves(chains)[0])
    size = min(_CHAINS_PER_LAUNCH, -(-n_chains // all_cores()))
    groups = [_some(chains, first, size) for first in range(0, n_chains, size)]
    leaves, tree = jax.tree.flatten((shared, groups[0]))
    program = _program(block, tree, tuple((each.shape, each.dtype) for each in leaves))

    def launch(group: Any) -> Any:
        with float64():
            return fetch(program(shared, group))

    found = map_on_cores(launch, groups)
    result: _Result = jax.tree.map(lambda *each: np.concatenate(each)[:n_chains], *found)
    return result


@functools.lru_cache(maxsize=16)
def _program(block: Any, tree: Any, shapes: Any) -> Any:
    """Compiled ahead of its first call, so that the threads do not each compile it."""

    def each_chain(shared: Any, chains: Any) -> Any:
        return jax.lax.map(functools.partial(block, shared), chains)

    described: Any = jax.ShapeDtypeStruct
    sharding = on_host(0).sharding
    with float64():
        arguments = tree.unflatten(described(*each, sharding=sharding) for each in shapes)
        program = jax.jit(as_one_kernel(each_chain), compiler_options=CPU_OPTIONS)
        return program.lower(*arguments).compile()


def _some(chains: Any, first: int, size: int) -> Any:
    """`size` chains from `first` on. Copies of the last chain make up for any that are lacking."""
    last = len(chains[0]) - 1
    which: Any = slice(first, first + size)
    if first + size - 1 > last:
        which = np.minimum(np.arange(first, first + size), last)
    return chains._make(each[which] for each in chains)
