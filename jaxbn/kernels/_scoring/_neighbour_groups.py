"""Families that are scored against a few neighbours, as both devices' kernels take them."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxbn.core.internal import SLOTS, Floats, Ints
from jaxbn.kernels._counting import DROPPED, MOST_DENSE_CELLS

MOST_MEMBERS = MOST_DENSE_CELLS.bit_length() - 1
"""The most variables in a family, which is as many binary ones as a dense table holds."""


class Groups(NamedTuple):
    """The children whose families are asked for.

    A slot whose added variable is the child itself adds nothing, and so gives the family's own
    score. The last slot must be such a one.
    """

    child: Ints  # [groups]
    strength: Floats  # [groups]
    parents: Ints  # [groups, SLOTS] the variables that the bits of a family's mask stand for
    added: Ints  # [groups, SLOTS]
    replicate: Ints  # [groups, SLOTS]


class Members(NamedTuple):
    group: Ints  # [families]
    variables: Ints  # [families, MOST_MEMBERS] the child, the parents, then the constant variable
    strides: Ints  # [families, MOST_MEMBERS]
    n_parents: Ints
    n_cells: Floats  # inf for a family that the kernel cannot take

    @staticmethod
    def of(groups: Groups, group: Ints, masks: Ints, all_sizes: Ints) -> "Members":
        """`all_sizes` ends with the size of the constant variable."""
        variables = np.full((MOST_MEMBERS, len(masks)), len(all_sizes) - 1, np.int32)
        variables[0], left, n_parents = groups.child[group], masks.copy(), np.bitwise_count(masks)
        for row in variables[1 : n_parents.max(initial=0) + 1]:
            slot = np.bitwise_count((left & -left) - 1) % SLOTS
            np.copyto(row, groups.parents[group, slot], "unsafe", left != 0)
            left &= left - 1
        sizes = all_sizes[variables].astype(np.float64)
        states = sizes.cumprod(axis=0)
        strides = np.minimum(states / sizes, MOST_DENSE_CELLS)
        n_cells = np.where((left != 0) | (sizes[0] == 1), np.inf, states[-1])
        return Members(group, variables.T, strides.T, n_parents, n_cells)

    def take(self, families: Ints) -> "Members":
        return Members._make(each[families] for each in self)


class Launches(Protocol):
    """One device's way to score families."""

    def started(
        self, groups: Groups, members: Members, adds_nothing: bool
    ) -> Iterator[tuple[int, Callable[[], Any]]]:
        """Start launches for the families in order. Yield how many each took, and its wait.

        A slot that adds nothing holds the constant variable. If all are such, `adds_nothing` is
        true and the slots may differ in their weights.
        """

    def halve(self) -> bool:
        """Halve all later launches, or return False if they cannot be smaller."""


class TableLayout(NamedTuple):
    """The rows of a family's table: its cells, an empty row, its parents' states, an empty row.

    An empty row gives the term at a count of zero, which is taken off for each row before it.
    """

    parent_states: Any
    child_states: Any

    @property
    def n_cells(self) -> Any:
        return self.parent_states * self.child_states

    @property
    def n_rows(self) -> Any:
        return self.n_cells + self.parent_states + 2

    def parent_row(self, row: jax.Array) -> jax.Array:
        """The row of a cell's state of the parents. Other rows have `DROPPED`."""
        cells = self.n_cells
        return jnp.where(row < cells, cells + 1 + lax.div(row, self.child_states), DROPPED)

    def multiplicity(self, row: jax.Array) -> jax.Array:
        """How many times a row's term is added to the score. It is 0 beyond the table."""
        q, beyond = self.parent_states, row - self.n_cells
        times = jnp.where(beyond < 0, 1, -self.n_cells)
        return jnp.where(beyond > 0, jnp.where(beyond <= q, -1, q * (beyond == q + 1)), times)
