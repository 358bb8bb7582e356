"""Launching a block of steps for many chains: on a CPU's threads, or side by side on a GPU.

A *block* is a function of a `Form`, of what all the chains share, and of one chain's own arrays.
"""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import numpy as np

from jaxbn.kernels._chains._forms import Form, InTurn, SideBySide
from jaxbn.kernels._runtime import (
    CPU_OPTIONS,
    Device,
    as_one_kernel,
    choose_device,
    fetch,
    float64,
    padded_size,
    put,
    thread_pool,
)

_Shared = TypeVar("_Shared")
_Own = TypeVar("_Own")
_Result = TypeVar("_Result")

_CHAINS_PER_LAUNCH = 4
"""On ALARM, a CPU's launch costs about as much as one chain's block, so a few chains share it."""


def to_device(shared: _Shared, device: Device | None = None) -> _Shared:
    """Place what the chains share, once for many blocks. The device None is the CPU."""
    placed: _Shared = put(shared, device or choose_device("cpu"))
    return placed


def run_chains(
    block: Callable[[Form, _Shared, _Own], _Result], shared: _Shared, chains: _Own
) -> _Result:
    """Run one block of each chain, on the device where `to_device` has put `shared`.

    The chains lie along the first axis of every array of `chains`, and of the result.
    """
    is_cpu = jax.tree.leaves(shared)[0].device.platform == "cpu"
    result: _Result = (run_in_turn if is_cpu else run_side_by_side)(block, shared, chains)
    return result


def run_in_turn(block: Any, shared: Any, chains: Any) -> Any:
    """A launch takes a few chains one after another, and the launches share the cores."""
    n_chains = len(chains[0])
    size = _CHAINS_PER_LAUNCH if n_chains > 1 else 1
    groups = [_some(chains, first, size) for first in range(0, n_chains, size)]
    leaves, tree = jax.tree.flatten((shared, groups[0]))
    shapes = tuple((each.shape, each.dtype) for each in leaves)
    program = _in_turn_program(block, tree, shapes, leaves[0].sharding)

    def launch(group: Any) -> Any:
        with float64():
            return fetch(program(shared, group))

    results = (thread_pool().map if len(groups) > 1 else map)(launch, groups)
    return jax.tree.map(lambda *each: np.concatenate(each)[:n_chains], *results)


@functools.lru_cache(maxsize=16)
def _in_turn_program(block: Any, tree: Any, shapes: Any, on_device: Any) -> Any:
    """Compiled ahead of its first call, so that the threads do not each compile it."""

    def each_chain(shared: Any, chains: Any) -> Any:
        return jax.lax.map(functools.partial(block, InTurn(), shared), chains)

    with float64():
        described: Any = jax.ShapeDtypeStruct
        arguments = tree.unflatten(described(*each, sharding=on_device) for each in shapes)
        program = jax.jit(as_one_kernel(each_chain), compiler_options=CPU_OPTIONS)
        return program.lower(*arguments).compile()


def run_side_by_side(block: Any, shared: Any, chains: Any) -> Any:
    """One launch takes all the chains."""
    n_chains = len(chains[0])
    with float64():
        found = side_by_side_program(block, shared, _some(chains, 0, padded_size(n_chains)))
        return jax.tree.map(lambda each: each[:n_chains], fetch(found))


def _some(chains: Any, first: int, size: int) -> Any:
    """`size` chains from `first` on. Copies of the last chain make up for any that are lacking."""
    last = len(chains[0]) - 1
    which: Any = slice(first, first + size)
    if first + size - 1 > last:
        which = np.minimum(np.arange(first, first + size), last)
    return chains._make(each[which] for each in chains)


@functools.partial(jax.jit, static_argnums=0)
def side_by_side_program(block: Any, shared: Any, chains: Any) -> Any:
    """All chains' blocks, in loops of fixed length. The chains lie along the first axis."""
    return jax.vmap(functools.partial(block, SideBySide(), shared))(chains)
