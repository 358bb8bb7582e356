"""A network as plain arrays, and the part of it that one question needs.

The tables of *barren* variables, which are no ancestors of anything asked or seen, sum to 1 and are
dropped (Shachter 1986). An intervention replaces a table by a certainty (Pearl 2009).
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from jaxbn._deferred import kernels
from jaxbn.core import Network
from jaxbn.core.internal import Floats, Scope, quick_cells
from jaxbn.inference._contraction import Contraction, RowTable
from jaxbn.inference._layout import Layout
from jaxbn.inference._plan import EliminationPlan
from jaxbn.inference._propagator import Propagator
from jaxbn.inference._small_tree import SmallTree

if TYPE_CHECKING:
    from jaxbn.kernels import Device

_MOST_TERMS_REMEMBERED = 2**18
"""A larger plan is not remembered, which bounds the memory of those that are."""
_CELLS_FOR_MATRICES = 1000
"""With more cells than this for each variable, matrix products beat multiplying out the cliques."""


class Factors(NamedTuple):
    """Variable i has `sizes[i]` states and a table over `scopes[i]`: its parents, then itself."""

    sizes: tuple[int, ...]
    scopes: tuple[Scope, ...]
    tables: tuple[Floats, ...]

    @staticmethod
    def of(network: Network) -> Factors:
        """The network's arrays, which are kept for as long as it lives."""

        def made() -> Factors:
            domain, sizes = network.domain, tuple(network.domain.sizes.tolist())
            scopes = tuple((*map(domain.index, (*network.dag.parents(v), v)),) for v in domain)
            return Factors(sizes, scopes, tuple(network.tables[name] for name in domain))

        return network.derived(Factors, made)

    def with_states_set(self, states: Mapping[int, int]) -> Factors:
        """The network after an intervention: these variables lose their parents."""
        scopes, tables = list(self.scopes), list(self.tables)
        for variable, state in states.items():
            scopes[variable] = (variable,)
            tables[variable] = (np.arange(self.sizes[variable]) == state).astype(np.float64)
        return Factors(self.sizes, tuple(scopes), tuple(tables))

    def ancestral(self, variables: Iterable[int]) -> set[int]:
        """These variables and their ancestors. The tables of all others sum out to 1."""
        found = set(variables)
        stack = list(found)
        while stack:
            new = [parent for parent in self.scopes[stack.pop()] if parent not in found]
            found.update(new)
            stack += new
        return found


class Question:
    """The smallest product of tables that answers one question.

    Variables that are no ancestor of anything asked or seen are dropped, and observed ones are cut
    out of every table, so a network that is too dense as a whole can often still be asked.

    Each method takes a device, or None for the default. NumPy answers a small question, and finds a
    joint posterior of any size, unless the device is given and is not a CPU.

    Args:
        factors: The network.
        asked: The variables whose posterior is wanted.
        observed: States, by variable.
        likelihoods: Soft evidence, by variable; no entry may exceed 1.
    """

    def __init__(
        self,
        factors: Factors,
        asked: Sequence[int],
        observed: Mapping[int, int] | None = None,
        likelihoods: Mapping[int, Floats] | None = None,
    ) -> None:
        self._asked = list(asked)
        self._sizes = factors.sizes
        self._observed = observed = observed or {}
        likelihoods = likelihoods or {}
        needed = sorted(factors.ancestral([*asked, *observed, *likelihoods]))
        self._free = {v: i for i, v in enumerate(v for v in needed if v not in observed)}
        self._free_sizes = tuple(self._sizes[v] for v in self._free)
        self._scopes, self._tables, self._cuts = [], [], {}
        for variable in needed:
            scope, table = factors.scopes[variable], factors.tables[variable]
            if variable in likelihoods:
                table = table * likelihoods[variable]
            cut = (*(observed.get(v, slice(None)) for v in scope), ...)
            self._scopes.append(self._renumbered(scope))
            self._tables.append(table[cut])
            self._cuts[variable] = table.shape, cut
        self._nothing_seen = np.full((1, len(self._free)), -1)

    def _renumbered(self, variables: Iterable[int]) -> Scope:
        return tuple(self._free[v] for v in variables if v in self._free)

    def _small_tree(
        self, device: Device | None, *extra: Scope, maximise: bool = False
    ) -> SmallTree | None:
        if not _is_host(device):
            return None
        sizes = self._free_sizes
        ones = (np.broadcast_to(1.0, [sizes[v] for v in scope]) for scope in extra)
        scopes, tables = (*self._scopes, *extra), [*self._tables, *ones]
        return SmallTree.of(sizes, scopes, tables, maximise=maximise)

    def _layout(self, device: Device | None, *extra: Scope) -> Layout:
        device = kernels.choose_device() if device is None else device
        return remembered_layout(self._free_sizes, (*self._scopes, *extra), device, one_row=True)

    def _contracted(self, device: Device | None, scope: Scope) -> tuple[Floats, float] | None:
        """`joint` by matrix products, unless the cliques are tiny or the evidence too unlikely."""
        sizes = self._free_sizes
        if not _is_host(device):
            return None
        if quick_cells(sizes, (*self._scopes, scope)) <= _CELLS_FOR_MATRICES * len(sizes):
            return None

        def varying(variables: Scope) -> Scope:
            return tuple(v for v in variables if sizes[v] > 1)

        tables = [
            RowTable(varying(own), table.squeeze()[..., None])
            for own, table in zip(self._scopes, self._tables, strict=True)
        ]
        [cells], [log_evidence] = Contraction(sizes, tables, varying(scope)).posteriors()
        return None if math.isnan(log_evidence) else (cells, log_evidence)

    def joint(self, device: Device | None) -> tuple[Floats, float]:
        """The joint posterior of the variables asked, and ln p(evidence)."""
        # A table of ones over those variables changes nothing, and its posterior is their joint.
        scope = self._renumbered(self._asked)
        if found := self._contracted(device, scope):
            cells, log_evidence = found
        elif small := self._small_tree(device, scope):
            [cells], log_evidence = small.posteriors([scope]), math.log(small.total)
        else:
            layout = self._layout(device, scope)
            probe = layout.plan.tables[-1]
            tree = Propagator(layout, [*self._tables, np.ones(probe.cells)])
            slots, [log_evidence] = tree.slot_counts([probe], self._nothing_seen, np.ones(1))
            cells = tree.cells_of(probe, slots)
        joint = np.zeros([self._sizes[v] for v in self._asked])
        free_part = joint[(*(self._observed.get(v, slice(None)) for v in self._asked), ...)]
        free_part[...] = cells.reshape(free_part.shape)
        return joint, float(log_evidence)

    def marginals(self, device: Device | None) -> tuple[list[Floats], float]:
        """The posterior of each variable asked, and ln p(evidence)."""
        if small := self._small_tree(device):
            each = small.posteriors([(i,) for i in self._free.values()])
            log_evidence = math.log(small.total)
        else:
            tree = Propagator(self._layout(device), self._tables)
            [posteriors], [log_evidence] = tree.marginals(self._nothing_seen)
            each = np.split(posteriors, tree.offsets[1:-1])
        return [
            each[self._free[v]]
            if v in self._free
            else (np.arange(self._sizes[v]) == self._observed[v]).astype(np.float64)
            for v in self._asked
        ], float(log_evidence)

    def families(self, device: Device | None) -> tuple[dict[int, Floats], float]:
        """The posterior of each needed table's cells, and ln p(evidence)."""
        if small := self._small_tree(device):
            each, log_evidence = small.posteriors(self._scopes), math.log(small.total)
        else:
            layout = self._layout(device)
            tree, tables = Propagator(layout, self._tables), layout.plan.tables
            slots, [log_evidence] = tree.slot_counts(tables, self._nothing_seen, np.ones(1))
            each = [tree.cells_of(table, slots) for table in tables]
        found = {variable: np.zeros(shape) for variable, (shape, _) in self._cuts.items()}
        for (variable, (_, cut)), cells in zip(self._cuts.items(), each, strict=True):
            found[variable][cut] = cells.reshape(found[variable][cut].shape)
        return found, float(log_evidence)

    def most_probable(self, device: Device | None) -> tuple[dict[int, int], float, float]:
        """The unobserved variables' likeliest states, ln p(those, evidence) and ln p(evidence)."""
        if (best := self._small_tree(device, maximise=True)) and (
            whole := self._small_tree(device)
        ):
            states = dict(zip(self._free, best.best_states(), strict=True))
            return states, math.log(best.total), math.log(whole.total)
        tree = Propagator(self._layout(device), self._tables)
        codes, logs = tree.most_probable(self._nothing_seen)
        states = dict(zip(self._free, codes[0].tolist(), strict=True))
        return states, float(logs[0]), float(tree.log_evidence(self._nothing_seen)[0])


def _is_host(device: Device | None) -> bool:
    return device is None or device.platform == "cpu"


def remembered_layout(
    sizes: tuple[int, ...], scopes: tuple[Scope, ...], device: Device, one_row: bool
) -> Layout:
    """A layout that is kept if it is small, since questions come in runs about the same things."""
    layout = _layout(sizes, scopes, device, one_row)
    if layout.plan.n_terms > _MOST_TERMS_REMEMBERED:
        _layout.cache_clear()
    return layout


@functools.lru_cache(maxsize=32)
def _layout(
    sizes: tuple[int, ...], scopes: tuple[Scope, ...], device: Device, one_row: bool
) -> Layout:
    return Layout(EliminationPlan(sizes, scopes, one_row=one_row), device)
