"""Launching a block of steps for many chains, on the host's cores."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np

from jaxbn.core.internal import SLOTS, Ints
from jaxbn.kernels._orders._candidates import Candidates, Reader, padded_width
from jaxbn.kernels._orders._chain import Block, run_block
from jaxbn.kernels._runtime import (
    ONE_KERNEL_OPTIONS,
    as_one_kernel,
    compile_ahead,
    compiled_once,
    fetch,
    float64,
    host,
    map_on_cores,
)

_STEPS_PER_VARIABLE, _MOST_STEPS = 16, 2**14
"""A block kicks each variable about once, and takes a CPU at most a fraction of a second."""


class Chain(NamedTuple):
    """A chain at the start of a block."""

    candidates: int  # which of the block's lists of candidates it chooses from
    place: Ints  # [variables]
    seed: int


def run_blocks(candidates: Sequence[Candidates], chains: Sequence[Chain]) -> list[Block]:
    """Advance every chain by one block, in a launch of its own. Results keep the padding."""
    return map_on_cores(lambda chain: _run_one(candidates[chain.candidates], chain), chains)


def prepare_blocks(n_variables: int) -> None:
    """Compile the program for blocks on another core, while the caller carries on."""

    def first_block() -> None:
        variables = np.arange(n_variables)
        empty = np.zeros(n_variables, int)
        nothing = Candidates.of(empty, empty * 0.0, variables, np.tile(empty[:, None], SLOTS), 1.0)
        _run_one(nothing, Chain(0, variables, 0))

    compile_ahead((run_block, padded_width(n_variables)), first_block)


def _run_one(candidates: Candidates, chain: Chain) -> Block:
    width = len(candidates.first)
    place = np.append(chain.place, np.arange(len(chain.place), width)).astype(np.int32)
    with compiled_once((run_block, width)), float64(), jax.default_device(host()):
        started = _program(candidates, place, np.uint32(chain.seed))
    block: Block = fetch(started)
    return block


@functools.partial(jax.jit, compiler_options=ONE_KERNEL_OPTIONS)
@as_one_kernel
def _program(candidates: Candidates, place: jax.Array, seed: jax.Array) -> Block:
    steps = min(_STEPS_PER_VARIABLE * len(place), _MOST_STEPS)
    return run_block(Reader(candidates), steps, place, seed)
