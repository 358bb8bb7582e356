"""The prior probability of each cell of a batch's table, as the scoring kernel reads it.

The probabilities are either given, or estimated from a sample of the prior. Heckerman, Geiger and
Chickering (1995) note that a prior acts as an equivalent database. A sample of it is such a
database, and is counted by the same kernel as the table is.
"""

import copy
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxbn.core import Dataset
from jaxbn.core.internal import Engine, Floats, Ints, number_rows
from jaxbn.kernels._counting import Batch, Observed, counter_for
from jaxbn.kernels._rows import Cases, EncodedRows, StateColumns
from jaxbn.kernels._runtime import cut, pick
from jaxbn.kernels._scoring._formula import Cells


class GivenProbabilities(NamedTuple):
    """A probability for each cell."""

    table: Any  # [table rows, state columns]

    def of(self, cells: Cells, start: jax.Array) -> jax.Array:
        """Inside the kernel: those of the cells in the rows from `start` on."""
        return cut(self.table, start, len(cells.counts))


class SampledProbabilities(NamedTuple):
    """A sample's shares, mixed with the uniform distribution so that no cell is impossible.

    That is still one joint distribution, so a BDe score stays likelihood equivalent.
    """

    table: Any  # [table rows, stored columns] the sample's counts
    columns: StateColumns
    for_each_case: Any
    uniform: Any

    def of(self, cells: Cells, start: jax.Array) -> jax.Array:
        counts = state_counts(cut(self.table, start, len(cells.counts)), self.columns)
        # Fused with the gathers, the arithmetic that follows would not be vectorised.
        counts = jax.lax.optimization_barrier(counts).astype(np.float64)  # type: ignore[no-untyped-call]
        states = cells.parent_states * jnp.where(cells.of_parents, 1, cells.child_states)
        probabilities: jax.Array = self.for_each_case * counts + self.uniform / states
        return probabilities


Probabilities = GivenProbabilities | SampledProbabilities

GivenPrior = Callable[[Batch, Ints, Ints], Floats]
"""Takes the family and the states of some rows of a batch's table, as in `Batch.states`, and
returns their [rows, state columns] probabilities. Several threads may call it at once."""


def state_counts(stored: jax.Array, columns: StateColumns) -> jax.Array:
    """Inside a kernel: [rows, state columns] counts, from rows of a table of stored columns."""
    return pick(stored, np.s_[:, columns.upper]) - pick(stored, np.s_[:, columns.lower])


class PriorSample:
    """Counts a sample of a prior for the batches of a table.

    Args:
        sample: Cases in the table's domain.
        uniform: The weight of the uniform distribution in the mixture.
        table: The table's rows, on whose device the sample is put.
    """

    def __init__(self, sample: Dataset, uniform: float, table: EncodedRows) -> None:
        engine = Engine(kernel=table.engine.kernel)
        self._rows = EncodedRows(Cases.of(sample), table.device, engine)
        self._counter = counter_for(self._rows)
        self._weights = np.array((1 - uniform) / sample.n_cases), np.array(uniform)

    def __call__(self, batch: Batch) -> SampledProbabilities:
        own = copy.copy(batch)
        own.rows, own.observed = self._rows, [*map(self._keyed, batch.observed)]
        counts = self._counter.count(own)
        return SampledProbabilities(counts, self._rows.device_columns, *self._weights)

    def _keyed(self, observed: Observed) -> Observed:
        """The sample's cases in a sparse family, which lists only the states that the table has.

        A case that fits no cell counts toward its state of the parents, or else in an empty row.
        """
        entry, seen = observed.entry, observed.states
        variables = [*entry.parents, entry.family[0]]
        both = np.hstack([seen, self._rows.codes[variables]])
        sizes, n_listed = [self._rows.sizes[j] for j in variables], seen.shape[1]
        of_parents, examples = number_rows(both[:-1], sizes[:-1], both.shape[1])
        row_of = np.full((len(examples), sizes[-1]), entry.cell_rows)
        cells, parents = np.split(np.arange(n_listed), [entry.cell_rows])
        row_of[of_parents[parents]] = parents[:, None] + 1
        row_of[of_parents[cells], seen[-1, cells]] = cells
        return observed._replace(cell_of_case=row_of[of_parents[n_listed:], both[-1, n_listed:]])


PriorProbabilities = GivenPrior | PriorSample
