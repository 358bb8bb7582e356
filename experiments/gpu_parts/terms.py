"""How many of the terms that the scoring launches evaluate are needed.

A score needs one term for each cell of its family's table, and one for each state of the parents.
A launch evaluates one for each entry of its whole table of counts, with all the padding.
"""

import contextlib
import dataclasses
from collections.abc import Iterator
from unittest import mock

import numpy as np

from jaxbn.kernels._counting._gpu import GpuCounter
from jaxbn.kernels._scoring._neighbours_gpu import GpuLaunches


@dataclasses.dataclass
class Terms:
    needed: float = 0
    evaluated: float = 0

    @property
    def share(self) -> float | None:
        return float(self.needed / self.evaluated) if self.evaluated else None


@contextlib.contextmanager
def counting_terms() -> Iterator[Terms]:
    terms, prepare, start = Terms(), GpuCounter.prepare, GpuLaunches.start

    def against_all(counter, batch, reduction):
        # No family is extended by one of its own members, and each has a column for itself.
        rows, facts = counter.rows, batch.family_facts()
        of_members = batch.is_parent[: len(batch.keys)] @ rows.padded_sizes + facts.child_states
        terms.needed += batch.lengths[:, ::2].sum(axis=1) @ (sum(rows.sizes) - of_members + 1)
        terms.evaluated += batch.shape.table_rows * rows.n_state_columns
        return prepare(counter, batch, reduction)

    def against_neighbours(launches, kernel, families):
        keys, sizes = families.keys, launches.rows.padded_sizes
        members = keys.members[keys.strides[:, 0] > 0] % len(sizes)
        members, added = members[:, :-1], families.added[: len(members)]
        is_new = (added[:, :, None] != members[:, None]).all(axis=2) & (sizes[added] > 1)
        columns = (sizes[added] * is_new).sum(axis=1) + keys.replicates.shape[1]
        parent_states = np.prod(sizes[members[:, 1:]], axis=1)
        terms.needed += parent_states * (sizes[members[:, 0]] + 1) @ columns
        terms.evaluated += kernel.entries
        return start(launches, kernel, families)

    with (
        mock.patch.object(GpuCounter, "prepare", against_all),
        mock.patch.object(GpuLaunches, "start", against_neighbours),
    ):
        yield terms
