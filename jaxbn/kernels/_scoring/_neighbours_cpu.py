"""A CPU's launches of the kernel in `_neighbour_kernel`, which run side by side on its cores."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from jaxbn.core.internal import SLOTS, Ints, ranges
from jaxbn.kernels._rows import EncodedRows
from jaxbn.kernels._runtime import (
    compiled_once,
    fetch,
    float64,
    n_cores,
    padded_size,
    put,
    thread_pool,
)
from jaxbn.kernels._scoring import _neighbour_kernel
from jaxbn.kernels._scoring._formula import FamilySizes, Formula
from jaxbn.kernels._scoring._lookup import lookup_for
from jaxbn.kernels._scoring._neighbour_groups import Groups, Members
from jaxbn.kernels._scoring._neighbour_kernel import WORD, Columns, Families, NeighbourKernel

_MOST_FAMILIES, _MOST_COUNTS = 512, 2**28
"""The most families in a launch, and the most one-hot cells that they may add up. The second keeps
a launch on a long table to a fraction of a second."""


class CpuLaunches:
    """The `Launches` of a CPU."""

    def __init__(self, rows: EncodedRows, formula: Formula) -> None:
        self._rows, self._formula, self._sizes = rows, formula, rows.padded_sizes
        self._constant, self._lookup = rows.width - 1, lookup_for(rows, formula)
        weights = rows.weights[None] if rows.replicates is None else rows.replicates
        dtype = np.int32 if rows.n_lanes > 1 else rows.dtype
        n_sets = 1 if rows.replicates is None else padded_size(len(weights), least=8)
        padded = np.zeros((n_sets, rows.padded_rows), dtype)
        padded[: len(weights), : weights.shape[1]] = weights
        self._weights, self._running_sums = put(padded, rows.device), dtype != np.float64
        fitting = _MOST_COUNTS // (rows.padded_rows * self._n_columns(adds_nothing=False)[0])
        self._launch_size = min(_MOST_FAMILIES, padded_size(fitting, least=4))

    def started(
        self, groups: Groups, members: Members, adds_nothing: bool
    ) -> Iterator[tuple[int, Callable[[], Any]]]:
        has_interventions, n = self._rows.intervened is not None, len(members.group)
        kernel = NeighbourKernel(self._formula, self._running_sums, has_interventions, adds_nothing)
        n_launches = -(-n // (n_cores() * self._launch_size)) * n_cores()
        for part in filter(len, np.array_split(np.arange(n), n_launches)):
            families = self._families(groups, members.take(part), adds_nothing)
            yield len(part), thread_pool().submit(self._run, kernel, families).result

    def halve(self) -> bool:
        self._launch_size //= 2
        return self._launch_size > 0

    def _run(self, kernel: NeighbourKernel, families: Families) -> Any:
        arrays = self._rows.arrays.codes, self._weights
        shapes = [each.shape for each in (*arrays, families.columns.state, families.columns.slot)]
        with compiled_once((kernel, self._rows.device, *shapes)), float64():
            started = _neighbour_kernel.program(kernel, *arrays, families, self._lookup)
        return fetch(started)

    def _n_columns(self, *, adds_nothing: bool) -> tuple[int, int]:
        """How many stored columns and state columns any group may need.

        They depend on the table alone, so that one compilation serves a whole search.
        """
        sizes = np.ones(SLOTS, int)
        if not adds_nothing:
            largest = np.sort(self._sizes)[1 - SLOTS :]
            sizes[: len(largest)] = largest
        n_words = -(-int(np.maximum(sizes - self._running_sums, 1).sum()) // WORD)
        n_states = padded_size(int(sizes.sum()), steps_per_doubling=4)
        return WORD * padded_size(n_words, steps_per_doubling=4), n_states

    def _families(self, groups: Groups, members: Members, adds_nothing: bool) -> Families:
        rows, places = self._rows, self._launch_size
        used, first, group = np.unique(members.group, return_index=True, return_inverse=True)
        child, strength, _, added, replicate = Groups._make(each[used] for each in groups)

        def padded(values: Any, dtype: Any = np.int32) -> Any:
            array = np.zeros((places, *values.shape[1:]), dtype)
            array[: len(values)] = values
            return array

        floats = functools.partial(padded, dtype=np.float64)
        child_states = self._sizes[child][group, None]
        parent_states = members.n_cells[:, None] / child_states
        sizes = FamilySizes(
            parent_states=floats(parent_states * self._sizes[added][group]),
            child_states=floats(child_states),
            n_parents=floats(members.n_parents[:, None] + (added != self._constant)[group]),
            n_cases=floats(np.array(rows.cases_by_replicate)[replicate][group]),
            n_variables=floats(np.full((places, 1), len(rows.sizes))),
        )
        components = self._formula.components
        strengths = np.tile(components, (places, 1)) if components else strength[:, None]
        starts = np.full(places + 1, len(group), np.int32)
        starts[: len(first)] = first
        return Families(
            columns=Columns(*map(padded, self._columns(added, adds_nothing))),
            child=padded(child),
            replicate=padded(replicate),
            strengths=floats(strengths),
            first=starts,
            group=padded(group),
            members=padded(members.variables),
            strides=padded(members.strides),
            sizes=sizes,
        )

    def _columns(self, added: Ints, adds_nothing: bool) -> Columns:
        """Lay out each slot's states. With running sums, the last slot holds every slot's total."""
        n_stored_columns, n_state_columns = self._n_columns(adds_nothing=adds_nothing)
        n_states = self._sizes[added]
        n_stored = np.maximum(n_states - self._running_sums, 1)
        first_stored, first_state = (each.cumsum(axis=1) - each for each in (n_stored, n_states))
        owner, state = ranges(n_states.ravel())
        group, slot = np.divmod(owner, SLOTS)
        column, is_stored = first_stored.ravel()[owner] + state, state < n_stored.ravel()[owner]

        stored = np.zeros((2, len(added), n_stored_columns), np.int32)
        at = group[is_stored], column[is_stored]
        stored[0][at], stored[1][at] = added.ravel()[owner[is_stored]], state[is_stored]
        read = np.ones((4, len(added), n_state_columns), np.int32)
        columns = Columns(*stored, *read)
        columns.slot[:] = SLOTS  # a spare column is in no slot
        at = group, first_state.ravel()[owner] + state
        columns.upper[at] = np.where(is_stored, column, first_stored[group, -1])
        columns.lower[at] = np.where((state > 0) & self._running_sums, column - 1, -1)
        columns.slot[at], columns.n_states[at] = slot, n_states.ravel()[owner]
        return columns
