"""One question about many rows, answered exactly on the part of the network that they need.

There are two engines. `Contraction` multiplies matrices in NumPy, and shares work between rows that
agree in some columns. The compiled tree does every multiplication for every row, but is quicker
where tables are tiny and rows all differ, runs on a GPU, and also finds completions and the
posteriors of many variables. The choice between them goes by counts, and never by a clock.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from jaxbn._deferred import kernels
from jaxbn.core import Network, TooLargeError
from jaxbn.core.internal import MISSING, Floats, Ints
from jaxbn.inference._contraction import Contraction
from jaxbn.inference._elimination import MOST_CELLS, elimination_order, quick_cells
from jaxbn.inference._factors import Factors, remembered_layout
from jaxbn.inference._junction_tree import JunctionTree
from jaxbn.inference._propagator import Propagator
from jaxbn.inference._pruning import Pruned, Rows

if TYPE_CHECKING:
    from jaxbn.kernels import Device

# Rough costs in seconds, of which only the ratios matter.
_PLANNING_A_TABLE = 2e-4
_PRUNING_A_VARIABLE = 1.5e-5
_COMPILED_CELL = 2e-9  # for one row and one pass, on a CPU
_GPU_CELL = 4e-8  # for one block and one pass: a step of 256 cells is a few launches
_PATTERN_OF_A_ROW = 1e-7  # what `Contraction` spends at least on each cell of evidence

_FEWEST_ROWS = 4
"""The compiled tree takes as long for one row as for this many."""


class Ask(NamedTuple):
    """What is wanted for each row: the posteriors of a run of variables, or a completion."""

    network: Network
    variables: range
    device: Device | None
    completes: bool = False


class RowQuestion:
    """Nothing is planned until it is needed. The answers raise `TooLargeError` if none fits.

    Args:
        ask: What is wanted.
        rows: The evidence, of at least one row.
    """

    def __init__(self, ask: Ask, rows: Rows) -> None:
        self.ask, self.rows = ask, rows
        self._factors, self._n_rows = Factors.of(ask.network), len(rows.codes)
        self._passes = 1 if ask.completes or len(ask.variables) < 2 else 2

    @functools.cached_property
    def is_small(self) -> bool:
        """Whether the whole network's tree, which is kept, answers sooner than a plan is made."""
        sizes, scopes, tables = self._factors
        per_cell = _COMPILED_CELL * self._passes * max(self._n_rows, _FEWEST_ROWS)
        most = min(_PLANNING_A_TABLE * len(sizes) / per_cell, MOST_CELLS // 8)
        return sum(table.size for table in tables) <= most and quick_cells(sizes, scopes) <= most

    @functools.cached_property
    def _pruned(self) -> Pruned:
        return Pruned(self._factors, self.rows, self.ask.variables)

    @functools.cached_property
    def _device(self) -> Device:
        return kernels.choose_device() if self.ask.device is None else self.ask.device

    @property
    def planning_seconds(self) -> float:
        """About how long it takes to make this question's plan."""
        pruning = _PRUNING_A_VARIABLE * len(self._factors.sizes)
        return pruning + _PLANNING_A_TABLE * len(self._pruned.kept)

    @property
    def seconds(self) -> float:
        """About how long the answer then takes, or infinity if it is unlikely to fit."""
        return self._compiled_seconds if self._contraction is None else self._contraction.seconds

    @functools.cached_property
    def _compiled_seconds(self) -> float:
        _, cells = elimination_order(*self._pruned.graph, good_enough=MOST_CELLS)
        cells += self._pruned.table_cells
        if cells > MOST_CELLS:
            return math.inf
        # A seed's draws depend on how the rows are grouped, which must not depend on the device.
        if self.ask.completes or self._device.platform == "cpu":
            return _COMPILED_CELL * self._passes * cells * max(self._n_rows, _FEWEST_ROWS)
        n_blocks = math.ceil(self._n_rows / min(1024, 2 * MOST_CELLS / max(cells, 1)))
        return _GPU_CELL * self._passes * cells * n_blocks

    @functools.cached_property
    def _contraction(self) -> Contraction | None:
        """None where the compiled tree is the one to use."""
        if self.ask.completes or len(self.ask.variables) > 1 or not self._pruned.kept:
            return None
        pruned, rival = self._pruned, self._compiled_seconds
        names_a_gpu = self.ask.device is not None and self.ask.device.platform != "cpu"
        least = _PATTERN_OF_A_ROW * self._n_rows * pruned.n_seen
        if rival < (math.inf if names_a_gpu else least):
            return None
        try:
            contraction = Contraction(pruned.graph[0], *pruned.row_tables(), self._n_rows)
        except TooLargeError:
            return None
        return contraction if least + contraction.seconds <= rival else None

    @property
    def _takes_whole_tree(self) -> bool:
        return self.is_small or (self._pruned.is_whole and self._contraction is None)

    def _whole_tree(self) -> JunctionTree:
        return JunctionTree.of(self.ask.network, device=self._device)

    def _pruned_tree(self) -> tuple[Propagator, Rows]:
        (sizes, scopes, tables), rows = self._pruned.split()
        layout = remembered_layout(sizes, scopes, self._device, self._n_rows <= _FEWEST_ROWS)
        return Propagator(layout, tables), rows

    def posteriors(self) -> tuple[Floats, Floats]:
        """[rows, states] the posteriors side by side, and [rows] ln p(evidence)."""
        variables = self.ask.variables
        if self._takes_whole_tree:
            return _propagated(self._whole_tree(), self.rows, variables)
        pruned, sizes = self._pruned, self._factors.sizes
        found, logs = self._kept_posteriors()
        logs += pruned.looked_up()
        if len(pruned.asked) < len(variables):
            widths = sizes[variables.start : variables.stop]
            is_found = np.repeat(np.isin(variables, pruned.asked), widths)
            states = np.maximum(self.rows.codes[:, variables.start : variables.stop], 0)
            everything = np.zeros((self._n_rows, sum(widths)))
            np.put_along_axis(everything, np.cumsum(widths) - widths + states, 1, axis=1)
            everything[:, is_found] = found
            found = everything
        found[np.isneginf(logs)] = 0
        return found, logs

    def _kept_posteriors(self) -> tuple[Floats, Floats]:
        asked = range(len(self._pruned.asked))
        if not self._pruned.kept:
            return np.empty((self._n_rows, 0)), np.zeros(self._n_rows)
        if self._contraction is None:
            return _propagated(*self._pruned_tree(), asked)
        found, logs = self._contraction.posteriors()
        found = found if asked else found[:, :0]
        if (unlikely := np.isnan(logs)).any():
            tree, rows = self._pruned_tree()
            found[unlikely], logs[unlikely] = _propagated(tree, rows.take(unlikely), asked)
        return found, logs

    def completions(self, complete: Callable[[Propagator, Rows], Ints]) -> Ints:
        """The rows as `complete` fills them on a tree. Impossible rows stay as given."""
        if self._takes_whole_tree:
            return complete(self._whole_tree(), self.rows)
        pruned, codes = self._pruned, np.maximum(self.rows.codes, 0)
        if pruned.kept:
            codes[:, pruned.asked] = complete(*self._pruned_tree())[:, : len(pruned.asked)]
        impossible = (codes == MISSING).any(axis=1) | np.isneginf(pruned.looked_up())
        codes[impossible] = self.rows.codes[impossible]
        return codes


def _propagated(tree: Propagator, rows: Rows, variables: range) -> tuple[Floats, Floats]:
    if variables:
        return tree.marginals(*rows, variables=variables)
    return np.empty((len(rows.codes), 0)), tree.log_evidence(*rows)
