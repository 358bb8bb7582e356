"""Batches of families that have too many joint states to list them all.

The host numbers the joint states that occur, of which there are no more than there are rows, and
tells the kernel each case's row of the table.

On a wide table a pass over the cases is dear, so families may share one. The joint states that
occur of all their variables together are counted in the table's spare rows, and each family is
then a marginal of those.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxbn.core import TooLargeError
from jaxbn.core.internal import Family, Ints, number_rows
from jaxbn.kernels._counting._batch import DROPPED, Batch, BatchShape, Entry, Observed, Runs, filled
from jaxbn.kernels._rows import EncodedRows
from jaxbn.kernels._runtime import uninterrupted

_MOST_TABLE_BYTES = 2**31
"""A family whose count table would be larger is refused. A round 2 GiB."""
_MOST_SHARED_STATES = 512
"""The most joint states of a shared pass. It sizes the list of marginals."""


class CaseKeys(NamedTuple):
    """The keying of a sparse batch."""

    cases: Any  # [families, rows] each case's row of the table, for each pass
    parent_rows: Any  # as `Batch.parent_rows`
    n_families: Any  # how many passes there are: one for each family, unless they share
    replicates: Any  # [families]
    used_rows: Any  # [1] of the table
    # Where families share passes, which only the CPU's kernel allows:
    marginals: Any = None  # [2, any length] a row that a pass counts in, and a cell that it adds to
    n_marginals: Any = None


def observed_states(rows: EncodedRows, entry: Entry) -> Observed:
    """Number the joint states of a family that occur in any process's rows.

    They are numbered in sorted order, so that every process numbers them alike.
    """
    child, n_own = entry.family[0], rows.codes.shape[1]
    variables = [*entry.parents, child]
    members, sizes = rows.codes[variables], [rows.sizes[j] for j in variables]
    if rows.peers is not None:
        own = members[:, number_rows(members, sizes, n_own)[1]]
        with uninterrupted():
            rows.peers.announce("observe", [(child, entry.parents)], None)
            parts = rows.peers.gather_bytes(own.astype("<i4").tobytes())
        seen = (np.frombuffer(part, "<i4").reshape(len(own), -1) for part in parts)
        members = np.concatenate([members, *seen], axis=1, dtype=own.dtype)
    parent_of_case, parent_cases = number_rows(members[:-1], sizes[:-1], members.shape[1])
    cell_of_case, cell_cases = number_rows(
        [parent_of_case, members[-1]], [len(parent_cases), rows.sizes[child]], members.shape[1]
    )
    return Observed(
        entry._replace(cell_rows=len(cell_cases), parent_rows=len(parent_cases)),
        cell_of_case[:n_own],
        parent_of_case[cell_cases],
        members.take(np.concatenate([cell_cases, parent_cases]), axis=1),
    )


def sparse_batches(
    rows: EncodedRows, entries: Sequence[Entry], shapes: Sequence[BatchShape], most: int
) -> Iterator[Batch]:
    """Batches of at most `most` families, each in the first of the rising shapes that holds it.

    A family that outgrows the last shape gets a longer table.
    """
    observed: dict[tuple[Family, int], Observed] = {}

    def numbered() -> Iterator[Entry]:
        for entry in entries:
            observed[entry.family, entry.replicate] = each = observed_states(rows, entry)
            yield each.entry

    for group in filled(numbered(), shapes[-1].table_rows, most):
        used = sum(entry.table_rows for entry in group)
        fitting = (s for s in shapes if s.table_rows >= used and s.families >= len(group))
        shape = next(fitting, shapes[-1])
        first, table_rows = group[0], shape.table_rows
        while table_rows < first.table_rows:
            table_rows *= 4
        needed = table_rows * rows.n_stored_columns * max(4, rows.dtype.itemsize)
        if needed > _MOST_TABLE_BYTES:
            raise TooLargeError(
                f"counting {rows.domain.variables[first.family[0]]!r} with {len(first.parents)} "
                f"parents needs {needed / 2**30:.1f} GiB; set max_parents, or merge rare states"
            )
        states = [observed.pop((entry.family, entry.replicate)) for entry in group]
        yield Batch.of(rows, shape._replace(table_rows=table_rows), group, states)


def sparse_shape(dense: BatchShape) -> BatchShape:
    """Sparse families are large, so a batch has an eighth of the places and twice the rows."""
    return dense._replace(families=max(1, dense.families // 8), table_rows=2 * dense.table_rows)


def case_keys(batch: Batch) -> CaseKeys:
    """The keying in which each family has a pass of its own."""
    rows, n = batch.rows, len(batch.keys)
    cases = np.full((batch.shape.families, rows.padded_rows), DROPPED, np.int32)
    for keys, each, start in zip(cases, batch.observed, Runs(*batch.starts.T).cells, strict=False):
        keys[: len(each.cell_of_case)] = start + each.cell_of_case
        if rows.intervened is not None:
            keys[np.flatnonzero(rows.intervened[each.entry.family[0]])] = DROPPED
    replicates = np.zeros(batch.shape.families, np.int32)
    replicates[:n] = [entry.replicate for entry in batch.entries]
    used_rows = np.array([batch.scored_rows], np.int32)
    return CaseKeys(cases, batch.parent_rows(), np.int32(n), replicates, used_rows)


class _SharedPass(NamedTuple):
    members: list[int]  # positions in the batch
    state_of_case: Ints
    examples: Ints  # one case of each joint state


def shared_case_keys(batch: Batch) -> CaseKeys:
    """The keying in which neighbouring families share a pass, if few of its joint states occur."""
    keys = case_keys(batch)
    cases, replicates = np.full_like(keys.cases, DROPPED), np.zeros_like(keys.replicates)
    sources, targets = marginals = np.zeros((2, len(cases) * _MOST_SHARED_STATES), np.int32)
    targets[:] = DROPPED
    passes, free, n_marginals = _shared_passes(batch), batch.scored_rows, 0
    for i, (members, state_of_case, examples) in enumerate(passes):
        replicates[i] = keys.replicates[members[0]]
        if len(members) == 1:
            cases[i] = keys.cases[members[0]]
            continue
        cases[i, : len(state_of_case)] = free + state_of_case
        listed = slice(n_marginals, n_marginals + len(members) * len(examples))
        sources[listed] = np.tile(free + np.arange(len(examples)), len(members))
        targets[listed] = keys.cases[members][:, examples].ravel()
        free, n_marginals = free + len(examples), listed.stop
    n_passes, used_rows = np.int32(len(passes)), np.array([free], np.int32)
    return CaseKeys(
        cases, keys.parent_rows, n_passes, replicates, used_rows, marginals, np.int32(n_marginals)
    )


def _shared_passes(batch: Batch) -> list[_SharedPass]:
    passes: list[_SharedPass] = []
    spare = batch.shape.table_rows - batch.scored_rows
    for i, (entry, cells, _, _) in enumerate(batch.observed):
        if passes and entry.replicate == batch.entries[i - 1].replicate:
            members, states, examples = passes[-1]
            held = len(examples) if len(members) > 1 else 0
            sizes = int(states.max(initial=0)) + 1, entry.table_rows
            joint, examples = number_rows([states, cells], sizes, len(cells))
            if len(examples) <= min(_MOST_SHARED_STATES, spare + held):
                passes[-1] = _SharedPass([*members, i], joint, examples)
                spare += held - len(examples)
                continue
        passes.append(_SharedPass([i], cells, cells[:0]))
    return passes
