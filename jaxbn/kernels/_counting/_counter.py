"""The interface through which everything is counted.

A counter packs families into batches, and prepares a launch for each batch. What the launch returns
is up to the caller: a `Reduction` is compiled into the same program as the counting, so the table
of counts need never leave the device. Scoring is one reduction, and with none the result is the
table itself.

`CpuCounter` and `GpuCounter` count on one device. `SplitCounter` and `ProcessCounter` each wrap a
counter, and add up its tables over blocks and devices, or over processes.
"""

import abc
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import jax

from jaxbn.core.internal import Family
from jaxbn.kernels._counting._batch import Batch
from jaxbn.kernels._rows import EncodedRows
from jaxbn.kernels._runtime import n_cores, overlapped, retried, thread_pool

Launch = Callable[[], jax.Array]
"""Starts a kernel, and returns a result that may not be ready yet."""

_FAMILIES_WORTH_A_CORE = 4


@jax.tree_util.register_dataclass
@dataclass
class Reduction:
    """What a launch makes of its [table rows, stored columns] counts.

    Attributes:
        function: Takes the table and the operands, inside the kernel. It must be hashable, and
            each distinct one costs a compilation. None returns the table as it is.
        operands: Any tree of arrays.
    """

    function: Any = field(default=None, metadata={"static": True})
    operands: Any = None

    def __call__(self, table: jax.Array) -> jax.Array:
        return table if self.function is None else self.function(table, self.operands)


class Counter(abc.ABC):
    """Counts families on one table."""

    rows: EncodedRows
    in_flight = 2
    """How many launches may be running while the host prepares the next."""
    runs_beside_host = False
    """Whether it pays to start launches early, and leave them running beside other host work."""

    @abc.abstractmethod
    def batches(self, families: Sequence[Family]) -> Iterator[Batch]:
        """Pack families into batches."""

    @abc.abstractmethod
    def prepare(self, batch: Batch, reduction: Reduction) -> Launch:
        """Do the host's part of counting and reducing a batch."""

    @abc.abstractmethod
    def halve(self) -> bool:
        """Halve all later batches, or return False if they hold one family already."""

    def count(self, batch: Batch) -> jax.Array:
        """[table rows, stored columns] the counts of one batch."""
        return self.prepare(batch, Reduction())()

    def run(
        self,
        families: Sequence[Family],
        reduce: Callable[[Batch], Reduction],
        advice: str,
        finish: Callable[[Batch, jax.Array], jax.Array] | None = None,
    ) -> Iterator[tuple[Batch, jax.Array]]:
        """Count distinct families, and yield each batch with its finished result.

        When memory runs out, the families that are left are packed anew into smaller batches.
        `advice` ends the error message if even one family does not fit. `finish` is further work
        on each result, which is shared among the cores.
        """
        done: set[Family] = set()

        def attempt() -> Iterator[tuple[Batch, jax.Array]]:
            left = [key for key in families if key not in done] if done else families
            if finish is None:
                results = overlapped(self._started(left, reduce), self.in_flight)
            else:
                results = overlapped(self._finishing(left, reduce, finish), n_cores())
            for batch, result in results:
                done.update(batch.keys)
                yield batch, result

        return retried(attempt, self.halve, self.rows.device, advice) if families else iter(())

    def _finishing(
        self,
        families: Sequence[Family],
        reduce: Callable[[Batch], Reduction],
        finish: Callable[[Batch, jax.Array], jax.Array],
    ) -> Iterator[tuple[Batch, Callable[[], jax.Array]]]:
        cores = n_cores() if self.rows.uses_cpu_kernel else 1
        parts = max(1, min(cores, len(families) // _FAMILIES_WORTH_A_CORE))
        for first in range(parts):
            for batch in self.batches(families[first::parts]):
                result = self.prepare(batch, reduce(batch))()
                yield batch, thread_pool().submit(finish, batch, result).result

    def _started(
        self, families: Sequence[Family], reduce: Callable[[Batch], Reduction]
    ) -> Iterator[tuple[Batch, Callable[[], jax.Array]]]:
        """Start each batch's launch, and give the function that waits for it."""
        for batch in self.batches(families):
            yield batch, self.prepare(batch, reduce(batch))().block_until_ready


class DeviceCounter(Counter):
    """A counter that has a kernel of its own, which a wrapper can run on parts of the rows."""

    @abc.abstractmethod
    def keying(self, batch: Batch) -> Any:
        """The arrays that tell the kernel in which rows of the table each case is counted."""

    @abc.abstractmethod
    def kernel(self, batch: Batch) -> Any:
        """A hashable function that JAX can trace, from `RowArrays` and a keying to the table."""
