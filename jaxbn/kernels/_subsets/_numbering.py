"""A number for each small set of variables, so that an array can stand in for a dictionary.

Sets are ordered by size, and then by the combinatorial number system: the set whose members are
a < b < c has the rank C(a, 1) + C(b, 2) + C(c, 3). Both directions take a few operations on whole
arrays, so a kernel can list its own sets. A set is written as a row of *slots*, with the constant
variable, `width - 1`, in those that it does not need.
"""

import itertools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxbn.kernels._runtime import pick

FEWEST_SLOTS = 4
"""Smaller sets get this many slots too, so that the usual sizes share their compiled programs."""
_BEYOND_ANY_RANK = 2**62


def n_sets(n_variables: int, most: int) -> int:
    """How many sets have at most this many members."""
    return sum(math.comb(n_variables, size) for size in range(most + 1))


class Numbering(NamedTuple):
    """The tables for sets of up to some size. Its methods are for use inside a kernel."""

    binomials: Any  # [size, variable] C(variable, size)
    starts: Any  # [size] the number of the first set of each size, and then how many there are

    @staticmethod
    def of(n_variables: int, most: int, width: int) -> "Numbering":
        binomials = np.full((most + 1, width), _BEYOND_ANY_RANK)
        for size, variable in itertools.product(range(most + 1), range(n_variables)):
            binomials[size, variable] = min(math.comb(variable, size), _BEYOND_ANY_RANK)
        starts = [min(n_sets(n_variables, size - 1), _BEYOND_ANY_RANK) for size in range(most + 2)]
        return Numbering(binomials, np.array(starts))

    @property
    def unused(self) -> int:
        """What an unused slot holds."""
        return int(self.binomials.shape[1]) - 1

    def members(self, numbers: jax.Array, slots: int) -> jax.Array:
        """[sets, slots] the members of the sets with these numbers, in rising order."""
        size = (self.starts[1:] <= numbers[:, None]).sum(axis=1)
        ranks, members = numbers - pick(self.starts, size), []
        for slot in reversed(range(slots)):
            binomials = self.binomials[slot + 1]
            member = (binomials <= ranks[:, None]).sum(axis=1) - 1
            members.append(jnp.where(slot < size, member, self.unused))
            ranks -= jnp.where(slot < size, pick(binomials, member), 0)
        return jnp.stack(members[::-1], axis=1)

    def numbers(self, slots: list[Any]) -> jax.Array:
        """The numbers of sets, given one array for each slot. The members may be in any order."""
        number = pick(self.starts, sum((member != self.unused).astype(int) for member in slots))
        for member in slots:
            place = sum((other < member).astype(int) for other in slots)
            binomial = self.binomials.at[place + 1, member].get(mode="clip")
            number += jnp.where(member != self.unused, binomial, 0)
        return number
