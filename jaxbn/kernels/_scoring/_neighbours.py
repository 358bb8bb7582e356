"""Scoring many families against a few neighbours each, with no host step for each family.

A search over orders asks for thousands of families at once, as arrays, and wants each one extended
by its child's neighbours only. The cost of a family then does not grow with the width of the table.
The families of one child form a *group*.

Each of a group's `SLOTS` slots stands for a variable to add and for a set of row weights. Usually
the variables differ. If instead the weights differ, one pass over the rows scores a family for 32
bootstrap replicates, which share its keys.
"""

from collections.abc import Iterator

import numpy as np

from jaxbn.core.internal import SLOTS, Floats, Ints
from jaxbn.kernels._counting import MOST_DENSE_CELLS
from jaxbn.kernels._rows import EncodedRows
from jaxbn.kernels._runtime import n_cores, overlapped, retried
from jaxbn.kernels._scoring._formula import Formula
from jaxbn.kernels._scoring._neighbour_groups import Groups, Launches, Members
from jaxbn.kernels._scoring._neighbours_cpu import CpuLaunches
from jaxbn.kernels._scoring._neighbours_gpu import GpuLaunches

_CELLS_WORTH_A_COMPILATION = 2**18
"""On fewer rows times states, the usual kernel does a whole search before this one has compiled."""
_MOST_COLUMNS = 1024
"""With more states among 31 neighbours, few families fit a dense table."""
_ADVICE = "to score even one family; free some, or lower memory_budget or max_parents"


class NeighbourScorer:
    """Scores families on one table, under a formula whose terms need only counts and sizes."""

    def __init__(self, rows: EncodedRows, formula: Formula) -> None:
        self._rows = rows
        self._launches: Launches = (
            CpuLaunches(rows, formula) if rows.uses_cpu_kernel else GpuLaunches(rows, formula)
        )

    @staticmethod
    def suits(rows: EncodedRows, formula: Formula) -> bool:
        """Whether this kernel can score the table, and is worth its compilation."""
        n_columns = sum(sorted(rows.sizes)[1 - SLOTS :])
        if type(rows) is not EncodedRows or formula.needs_seen_states or n_columns >= _MOST_COLUMNS:
            return False
        sets = 1 if rows.replicates is None else len(rows.replicates)
        # For one narrow table a CPU's usual kernel is as quick, because its families share passes.
        saves_work = sum(rows.sizes) >= 2 * n_columns or sets > 1 or not rows.uses_cpu_kernel
        cells = sets * rows.padded_rows * rows.n_state_columns
        return saves_work and cells >= _CELLS_WORTH_A_COMPILATION

    def fill(self, scores: Floats, groups: Groups, group: Ints, masks: Ints) -> Iterator[None]:
        """Write the families' scores into [families, SLOTS], and yield after each launch.

        `group` is each family's group, and must not fall. The row of a family that is too large for
        a dense table is left as it is.
        """
        rows = self._rows
        members = Members.of(groups, group, masks, rows.padded_sizes)
        left = np.flatnonzero(members.n_cells <= MOST_DENSE_CELLS)
        is_child = groups.added == groups.child[:, None]
        groups = groups._replace(added=np.where(is_child, rows.width - 1, groups.added))

        def attempt() -> Iterator[None]:
            nonlocal left
            started = self._launches.started(groups, members.take(left), bool(is_child.all()))
            for n, found in overlapped(started, 2 * n_cores()):
                scores[left[:n]], left = found[:n], left[n:]
                yield

        if len(left):
            yield from retried(attempt, self._launches.halve, rows.device, _ADVICE)
