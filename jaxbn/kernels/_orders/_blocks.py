"""Launching a block of steps for many chains: on a CPU's threads, or side by side on a GPU."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxbn.core.internal import SLOTS, Ints
from jaxbn.kernels._orders._candidates import Candidates, InTurn, SideBySide, padded_width
from jaxbn.kernels._orders._chain import Block, run_block
from jaxbn.kernels._runtime import (
    ONE_KERNEL_OPTIONS,
    Device,
    as_one_kernel,
    choose_device,
    compile_ahead,
    compiled_once,
    fetch,
    float64,
    padded_size,
    put,
    thread_pool,
)

_STEPS_PER_VARIABLE, _MOST_STEPS = 16, 2**14
"""A block kicks each variable about once, and takes a CPU at most a fraction of a second."""


class Chain(NamedTuple):
    """A chain at the start of a block."""

    candidates: int  # which of the block's lists of candidates it chooses from
    place: Ints  # [variables]
    seed: int


def run_blocks(
    candidates: Sequence[Candidates], chains: Sequence[Chain], device: Device | None = None
) -> list[Block]:
    """Advance every chain by one block. The device None is the CPU. Results keep the padding."""
    device = device or choose_device("cpu")
    run = run_in_turn if device.platform == "cpu" else run_side_by_side
    return run(candidates, chains, device)


def prepare_blocks(n_variables: int, device: Device | None = None) -> None:
    """Have a CPU compile its program for blocks on another core, while the caller carries on."""
    device = device or choose_device("cpu")

    def first_block() -> None:
        variables = np.arange(n_variables)
        empty = np.zeros(n_variables, int)
        nothing = Candidates.of(empty, empty * 0.0, variables, np.tile(empty[:, None], SLOTS), 1.0)
        _run_one(nothing, Chain(0, variables, 0), device)

    if device.platform == "cpu":
        compile_ahead((run_block, padded_width(n_variables), device), first_block)


def run_in_turn(
    candidates: Sequence[Candidates], chains: Sequence[Chain], device: Device
) -> list[Block]:
    """Each chain is a launch of its own, and the launches share the cores."""
    return list(thread_pool().map(lambda c: _run_one(candidates[c.candidates], c, device), chains))


def _run_one(candidates: Candidates, chain: Chain, device: Device) -> Block:
    width = len(candidates.first)
    with compiled_once((run_block, width, device)), float64(), jax.default_device(device):
        started = _in_turn_program()(candidates, _padded(chain.place, width), np.uint32(chain.seed))
    block: Block = fetch(started)
    return block


@functools.cache
def _in_turn_program() -> Callable[..., Any]:
    return jax.jit(
        as_one_kernel(functools.partial(_block, InTurn)), compiler_options=ONE_KERNEL_OPTIONS
    )


def run_side_by_side(
    candidates: Sequence[Candidates], chains: Sequence[Chain], device: Device
) -> list[Block]:
    """One launch takes all the chains. Copies of the last one pad them to one of a few numbers."""
    width, padded = len(candidates[0].first), _with_copies(chains)
    stacked = Candidates(*map(np.stack, zip(*_with_copies(candidates), strict=True)))
    lists = np.array([chain.candidates for chain in padded], np.int32)
    places = np.stack([_padded(chain.place, width) for chain in padded])
    seeds = np.array([chain.seed for chain in padded], np.uint32)
    with float64():
        found = fetch(side_by_side_program(*put((stacked, lists, places, seeds), device)))
    return [Block(*(each[i] for each in found)) for i in range(len(chains))]


@jax.jit
def side_by_side_program(
    candidates: Candidates, lists: jax.Array, places: jax.Array, seeds: jax.Array
) -> Block:
    """All chains' blocks, in one loop of fixed length."""
    own = Candidates(*(each[lists] for each in candidates))
    return jax.vmap(functools.partial(_block, SideBySide))(own, places, seeds)


def _block(reader: Any, candidates: Candidates, place: jax.Array, seed: jax.Array) -> Block:
    steps = min(_STEPS_PER_VARIABLE * len(place), _MOST_STEPS)
    return run_block(reader(candidates), steps, place, seed)


def _padded(place: Ints, width: int) -> Ints:
    return np.append(place, np.arange(len(place), width)).astype(np.int32)


def _with_copies(items: Sequence[Any]) -> list[Any]:
    return [*items, *[items[-1]] * (padded_size(len(items)) - len(items))]
