"""A prior network as a joint distribution over a table's variables.

BDe needs the prior probability of every cell of every family (Heckerman, Geiger and Chickering
1995, Eq. 35). They are found in one of three ways:

- For given families, each set's marginal comes from its ancestors alone (`marginals`).
- For a family with each other variable added, every joint state of its set is entered as evidence
  in the prior's junction tree. One batched inference then serves all the additions (`extended`).
- Where that is too costly, a sample of the prior is counted as the table is (`sampled`).
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxbn._deferred import jax, jit, jnp, kernels
from jaxbn.core import (
    Dag,
    Dataset,
    Domain,
    ImpossibleEvidenceError,
    InputError,
    Network,
    TooLargeError,
)
from jaxbn.core.internal import Floats, Ints, listed, notify
from jaxbn.inference import sample
from jaxbn.inference.internal import JunctionTree, SetMarginals

if TYPE_CHECKING:
    from jaxbn.kernels import Batch, Device, EncodedRows, PriorProbabilities, PriorSample

SMALLEST_PROBABILITY = 1e-270  # a possible cell's exponent must not underflow to 0

_DRAWS_FOR_A_SEARCH = 2**13
"""A search counts them for every family, so they cost about as much as a table of this length."""
_DRAWS_FOR_A_TABLE = 2**17
_MOST_REMEMBERED = 2**22
"""The extended states are forgotten when they have more probabilities than this."""
_MOST_TREE_CELLS = 2**24
_QUICK_CELLS = 2**20
_SECONDS_PER_TREE_CELL = 3e-9
"""For one row of evidence on a CPU. It is fixed, so that no result depends on the machine."""


def in_states_of(prior: Network, table: Dataset) -> Dataset:
    """The table with the prior's states for the variables that they share."""
    if not any(name in prior.domain for name in table.variables):
        raise InputError(
            f"the prior network has {listed(prior.variables, 4)} and the table has "
            f"{listed(table.variables, 4)}: no variable is in both"
        )
    numeric = {k: v for k, v in table.domain.numeric.items() if k not in prior.domain.discrete}
    states = {
        name: (prior.domain if name in prior.domain else table.domain).states(name)
        for name in table.variables
        if name not in numeric
    }
    bins = {k: v for k, v in table.domain.bins.items() if states[k] == table.domain.states(k)}
    bins |= {k: v for k, v in prior.domain.bins.items() if k in states}
    kinds = {name: numeric.get(name) or states[name] for name in table.variables}
    return table.align(Domain(kinds, bins=bins))


class PriorJoints(dict[Domain, "PriorJoint"]):
    """A prior network's distribution on each domain that has been asked for."""

    def __init__(self, prior: Network, mix: float = 0.0) -> None:
        self.prior, self.mix = prior, mix

    def __missing__(self, domain: Domain) -> PriorJoint:
        by_name = domain.select(sorted(domain))  # as the kernels have it
        joint = PriorJoint(self.prior, domain, self.mix) if domain == by_name else self[by_name]
        return self.setdefault(domain, joint)

    def __reduce__(self) -> tuple[Any, ...]:
        return PriorJoints, (self.prior, self.mix)  # the rest is on this process's device


class PriorJoint:
    """(1 - mix) p + mix · uniform on `domain`, where p is uniform in what the prior lacks."""

    def __init__(self, prior: Network, domain: Domain, mix: float) -> None:
        self._domain, self._mix = domain, mix
        self._network = _covering(prior, domain)
        whole = self._network.domain
        self._positions = [whole.index(name) for name in domain]
        # A table may order a variable's states otherwise than the prior does.
        self._states = [
            np.array([whole.state_index(v, s) for s in domain.states(v)]) for v in domain
        ]
        self._reordered = [i for i, each in enumerate(self._states) if np.any(np.diff(each) != 1)]
        first_column = (np.cumsum(whole.sizes) - whole.sizes)[self._positions]
        self._columns = np.concatenate([*map(np.add, first_column, self._states)])
        self._estimated: set[frozenset[str]] = set()
        self._extended: dict[bytes, Floats] = {}  # by joint state
        self._has_said_too_dense = False

    @property
    def seconds_per_state(self) -> float:
        """Roughly what `extended` takes for each joint state."""
        return _SECONDS_PER_TREE_CELL * min(SetMarginals.of(self._network).tree_cells, 10**100)

    @functools.cached_property
    def seconds_per_structure(self) -> float:
        """Roughly what it takes to extend every family of a structure like the prior's."""
        return self.seconds_per_state * sum(each.size for each in self._network.tables.values())

    @property
    def is_too_dense(self) -> bool:
        """Whether the prior's junction tree is too large, so that `extended` cannot be used."""
        return SetMarginals.of(self._network).tree_cells > _MOST_TREE_CELLS

    def say_too_dense(self) -> None:
        """Say once that estimates have taken the place of exact probabilities."""
        if not self._has_said_too_dense:
            notify(
                "the prior network is too dense for exact inference, so some exponents are "
                "estimated from a sample of it, and the scores and tables that use them are "
                "approximate"
            )
        self._has_said_too_dense = True

    def is_quick(self, names: Sequence[str]) -> bool:
        """Whether `marginals` finds this set's distribution within a few milliseconds."""
        return SetMarginals.of(self._network).cost(names) <= _QUICK_CELLS

    def was_estimated(self, names: Sequence[str]) -> bool:
        """Whether `marginals` has found this set too dense for exact inference, and sampled."""
        return frozenset(names) in self._estimated

    def marginals(self, sets: Sequence[Sequence[str]]) -> list[Floats]:
        """The joint distribution of each set of variables. They must not be changed."""
        tables, mix = map(self._marginal, sets), self._mix
        return [(1 - mix) * each + mix / each.size if mix else each for each in tables]

    def _marginal(self, names: Sequence[str]) -> Floats:
        members = [*map(self._domain.index, names)]
        if not self.was_estimated(names):
            try:
                exact = SetMarginals.of(self._network).joint(names)
            except TooLargeError:
                self.say_too_dense()
                self._estimated.add(frozenset(names))
            else:
                picks = (self._states[j] for j in members)
                return exact[np.ix_(*picks)] if self._reordered else exact
        shape = self._domain.sizes[members].tolist()
        cells = np.ravel_multi_index(tuple(self._large_sample.codes.T[members]), shape)
        counts = np.bincount(cells, minlength=math.prod(shape)).reshape(shape)
        return (counts + 1 / counts.size) / (_DRAWS_FOR_A_TABLE + 1)

    @functools.cached_property
    def _large_sample(self) -> Dataset:
        return self._sample(_DRAWS_FOR_A_TABLE)

    @functools.cached_property
    def _small_sample(self) -> Dataset:
        return self._sample(_DRAWS_FOR_A_SEARCH)

    def _sample(self, draws: int) -> Dataset:
        return sample(self._network, draws).select(self._domain.variables).align(self._domain)

    def sampled(self, rows: EncodedRows) -> PriorSample:
        """Estimates of `probabilities`. The uniform distribution joins them as one more case."""
        kept = (1 - self._mix) * _DRAWS_FOR_A_SEARCH / (_DRAWS_FOR_A_SEARCH + 1)
        return kernels.PriorSample(self._small_sample, 1 - kept, rows)

    def probabilities(self, rows: EncodedRows) -> PriorProbabilities:
        """What gives the cells of these rows' batches their probabilities: exactly, if it can."""
        return self.sampled(rows) if self.is_too_dense else self._remembered

    def _remembered(self, batch: Batch, _: Ints, states: Ints) -> Floats:
        """`extended`, on the host. A joint state serves every family and table that has it.

        A search asks for a few states at a time, which is a chain of small steps and not wide work.
        """
        n_columns = batch.rows.n_state_columns
        if len(self._extended) * n_columns > _MOST_REMEMBERED:
            self._extended = {}
        known, states = self._extended, np.ascontiguousarray(states)
        keys: list[bytes] = states.view(f"V{states.itemsize * states.shape[1]}").ravel().tolist()
        if new := {key: i for i, key in enumerate(keys) if key not in known}:
            found = kernels.fetch(self.extended(kernels.host(), n_columns, states[[*new.values()]]))
            known.update(zip(new, found[: len(new)].copy(), strict=True))
        return np.array([known[key] for key in keys]).reshape(len(keys), n_columns)

    def extended(self, device: Device, n_columns: int, states: Ints) -> jax.Array:
        """[padded rows, state columns] p(a row's states, a variable's state), on the device.

        `states` is [rows, variables], with -1 for a variable that is free.
        """
        tree = JunctionTree.of(self._network, device=device)
        posteriors, logs = tree.device_marginals(self._evidence(states))
        sizes = self._domain.sizes
        columns = np.pad(self._columns, (0, n_columns - len(self._columns)), constant_values=-1)
        of_row, of_column = np.zeros(len(logs)), np.ones(n_columns)
        if self._mix:
            of_row[: len(states)] = self._mix * np.exp(-np.dot(states >= 0, np.log(sizes)))
        of_column[: sizes.sum()] /= np.repeat(sizes, sizes)
        with kernels.float64():
            joint: jax.Array = _joint(posteriors, logs, columns, 1.0 - self._mix, of_row, of_column)
        return joint

    def check_possible(self, data: Dataset) -> None:
        """Refuse a case of probability 0: its exponent would be 0, and its score -inf."""
        network = self._network
        if self._mix or all(table.min() > 0 for table in network.tables.values()):
            return
        evidence = self._evidence(data.select(self._domain.variables).codes)
        for child, table in network.tables.items():
            family = (*network.dag.parents(child), child)
            cells = evidence[:, [network.domain.index(name) for name in family]]
            ruled_out = (table[tuple(cells.T)] == 0) & (cells >= 0).all(axis=1)
            for row in np.flatnonzero(ruled_out & (data.weights > 0))[:1]:
                states = [
                    network.domain.states(v)[i] for v, i in zip(family, cells[row], strict=True)
                ]
                raise _impossible(row, ", ".join(map("{}={}".format, family, states)))
        partial = np.flatnonzero((evidence < 0).any(axis=1) & (data.weights > 0))
        if len(partial) and not self.is_too_dense:
            log_evidence = JunctionTree.of(network).log_evidence(evidence[partial])
            for row in partial[np.isneginf(log_evidence)][:1]:
                raise _impossible(row, "its states together")

    def _evidence(self, states: Ints) -> Ints:
        evidence = np.full((len(states), len(self._network.variables)), -1, states.dtype, order="F")
        evidence[:, self._positions] = states
        for i in self._reordered:
            evidence[:, self._positions[i]] = np.append(self._states[i], -1)[states[:, i]]
        return evidence


@jit
def _joint(
    posteriors: Any, log_evidence: Any, columns: Any, kept: Any, of_row: Any, of_column: Any
) -> jax.Array:
    """Column -1 adds no variable. The last two are the uniform distribution's factors."""
    joint = jnp.where(columns < 0, 1, posteriors[:, columns]) * jnp.exp(log_evidence)[:, None]
    return jnp.maximum(kept * joint + jnp.outer(of_row, of_column), SMALLEST_PROBABILITY)


def _covering(prior: Network, domain: Domain) -> Network:
    """The prior with a uniform, unconnected node for each variable that it lacks."""
    extra = {name: domain.states(name) for name in domain if name not in prior.domain}
    if not extra:
        return prior
    whole = Domain(prior.domain.to_dict() | extra)
    uniform = {name: np.full(len(states), 1 / len(states)) for name, states in extra.items()}
    return Network(whole, Dag(whole, prior.dag.arcs), prior.tables | uniform)


def _impossible(row: int, states: str) -> ImpossibleEvidenceError:
    return ImpossibleEvidenceError(
        f"row {row + 1} of the table is impossible under the prior network, which gives "
        f"probability 0 to {states}; correct one of them, or mix the prior with the uniform "
        "distribution: uniform_mix=0.01 (--uniform-mix 0.01)"
    )
