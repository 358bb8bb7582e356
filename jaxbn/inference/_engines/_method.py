"""The one place that chooses an inference engine: the first that supports the work gets it."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from jaxbn.core import Dataset, InputError, Network
from jaxbn.core.internal import Floats, Groups, Ints, check_deadline, one_blas_thread
from jaxbn.inference._engines._blocks import Block, BlockEngine, relevant_cells
from jaxbn.inference._engines._engine import (
    Found,
    InferenceEngine,
    Marginals,
    Names,
    Settings,
    widths_of,
)
from jaxbn.inference._engines._gaussian import ConditionalGaussian, GaussianSampler
from jaxbn.inference._engines._quadrature import Quadrature
from jaxbn.inference._engines._sampler import Sampler
from jaxbn.inference._engines._tables import Tables
from jaxbn.inference._engines._weighting import Weighting
from jaxbn.inference._evidence import Evidence, Observed

ENGINES: list[InferenceEngine] = [
    Tables(),
    ConditionalGaussian(),
    Quadrature(),
    GaussianSampler(),
    Weighting(),
]

_MOST_ASKED_ALONE = 64
"""Of more variables than this, none is tried by itself for an exact answer."""
_MANY_ROWS = 256

_Answer = TypeVar("_Answer")


class Completion(NamedTuple):
    """A table without missing cells, and the log-likelihood of the cells that were observed.

    The table's groups say which row each of its rows completes.
    """

    table: Dataset
    log_likelihood: float
    approximate: bool


def _no_exact_answer() -> InputError:
    return InputError(
        "there is no exact answer with so many joint states, or with several unobserved numbers "
        "and a range or a family that is not linear; leave method (--method) at auto, which samples"
    )


class Method(Settings):
    """Asks the engines in turn, under one call's options."""

    def _engines(self, network: Network) -> Iterator[InferenceEngine]:
        return (each for each in ENGINES if each.supports(network, self.method))

    def joints(self, network: Network, evidence: Evidence, sets: Sequence[Names]) -> list[Found]:
        """Each set's posterior. Several sets must be single variables."""
        found = self._together(network, evidence, sets, samples=False)
        if not found and len(sets) > 1 and not network.is_tabular:
            found = self._each_exactly(network, evidence, sets)
        if left := [names for names in sets if names not in found]:
            found |= self._together(network, evidence, left, samples=True)
        if len(found) < len(sets):
            raise _no_exact_answer()
        return [found[names] for names in sets]

    def _together(
        self, network: Network, evidence: Evidence, sets: Sequence[Names], *, samples: bool
    ) -> dict[Names, Found]:
        for engine in self._engines(network):
            if isinstance(engine, Sampler) == samples:
                for found in engine.joints(network, evidence, sets, self):
                    return dict(zip(sets, found.by_set(), strict=True))
        return {}

    def _each_exactly(
        self, network: Network, evidence: Evidence, sets: Sequence[Names]
    ) -> dict[Names, Found]:
        """The exact answers that single variables have, though not all together."""
        [is_needed], index = relevant_cells(network.dag, evidence.observed), network.domain.index
        # Every answer needs the evidence's ancestors, so if those are too hard then all are.
        shared = [names for names in sets if is_needed[index(names[0])]]
        found = self._together(network, evidence, shared, samples=False)
        is_cheap = len(sets) - len(shared) <= _MOST_ASKED_ALONE or self.method == "exact"
        if is_cheap and (found or not shared):
            for names in (names for names in sets if names not in shared):
                found |= self._together(network, evidence, [names], samples=False)
        return found

    def _by_rows(
        self,
        network: Network,
        observed: Observed,
        task: Callable[[InferenceEngine, Observed], Iterator[tuple[Ints, _Answer]]],
    ) -> Iterator[tuple[Ints, _Answer]]:
        is_left = np.ones(len(observed.data), bool)
        is_long = len(is_left) >= _MANY_ROWS and not network.is_tabular
        with one_blas_thread() if is_long else contextlib.nullcontext():
            for engine in self._engines(network):
                if not len(left := np.flatnonzero(is_left)):
                    return
                those = observed if is_left.all() else observed.take(left)
                for rows, answer in task(engine, those):
                    check_deadline()
                    is_left[left[rows]] = False
                    yield left[rows], answer
        if is_left.any():
            raise _no_exact_answer()

    def marginals(self, network: Network, observed: Observed, asked: range) -> Marginals:
        """The posteriors of a run of variables in every row."""
        n_rows, width = len(observed.data), int(widths_of(network.domain, asked).sum())
        summaries, logs, worth = np.empty((n_rows, width)), np.empty(n_rows), np.empty(n_rows)
        each = self._by_rows(network, observed, lambda e, x: e.marginals(network, x, asked, self))
        for rows, found in each:
            if len(rows) == n_rows and (np.diff(rows) > 0).all():
                return found
            summaries[rows], logs[rows], worth[rows] = found
        return Marginals(summaries, logs, worth)

    def completions(self, network: Network, observed: Observed, *, draw: bool) -> Floats:
        """[rows, variables] a draw from each row's posterior, or its mode. NaN if there is none."""
        values = np.empty((len(observed.data), len(network.domain)))
        each = self._by_rows(
            network, observed, lambda e, x: e.completions(network, x, self, draw=draw)
        )
        for rows, cells in each:
            values[rows] = cells if cells.dtype.kind == "f" else np.where(cells < 0, np.nan, cells)
        return values

    def block(self, network: Network, evidence: Evidence, asked: Sequence[str]) -> Block:
        """One question's posterior as weighted components, on the transforms' scales."""
        engines = (each for each in self._engines(network) if isinstance(each, BlockEngine))
        found = (
            x for each in engines for _, x in each.blocks(network, evidence.observed, asked, self)
        )
        if (block := next(found, None)) is None:
            raise _no_exact_answer()
        return block

    def blocks(
        self, network: Network, observed: Observed, name: str
    ) -> Iterator[tuple[Ints, Block]]:
        """A numeric variable's posterior in every row, finely enough for its quantiles."""

        def task(engine: InferenceEngine, rows: Observed) -> Iterator[tuple[Ints, Block]]:
            assert isinstance(engine, BlockEngine)
            return engine.for_quantiles(network, rows, name, self)

        return self._by_rows(network, observed, task)

    def completed(self, network: Network, data: Dataset) -> Completion:
        """The E-step of EM: each row is replaced by weighted points from its posterior."""
        data = data.align(network.domain).take(data.weights > 0)
        logs, parts = np.empty(len(data)), []
        each = self._by_rows(network, Observed(data), lambda e, x: e.expanded(network, x, self))
        for rows, (points, shares, logs[rows]) in each:
            kept = shares > 1e-12
            parts.append((points[kept], shares[kept], rows[kept.nonzero()[0]]))
        points, shares, rows = map(np.concatenate, zip(*parts, strict=True))
        seen = data.values[rows]
        is_set = None if data.intervened is None else data.intervened[rows]
        if is_set is not None:  # a number that was set to an unknown value counts as not set
            is_set = is_set & ~(
                np.isnan(seen) & [name in data.domain.numeric for name in data.domain]
            )
        values, weights = np.where(np.isnan(seen), points, seen), shares * data.weights[rows]
        table = Dataset(data.domain, values, weights=weights, intervened=is_set)
        table = table.with_metadata(groups=Groups(tuple(map(str, range(len(data)))), rows))
        return Completion(table, float(logs @ data.weights), self.approximate)
