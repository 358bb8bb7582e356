"""The leave-one-out likelihood, which guides a search to large families.

A marginal likelihood charges several nats for a parameter that many cases share, and less as the
rows of a table thin out. So a large family can be worth its price when none of its parts is. This
score charges about one nat for a parameter at any size, so the parts of such a family gain too.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from jaxbn._deferred import jax, jnp, kernels
from jaxbn.scores._base import DecomposableScore
from jaxbn.scores._oversize import oversize_penalty

if TYPE_CHECKING:
    from jaxbn.kernels import Cells, Formula

_EXPONENTS = (0.02, 0.1, 0.5, 2.5, 12.5)


def _term(cells: Cells) -> jax.Array:
    exponent = cells.strength * jnp.where(cells.of_parents, cells.child_states, 1)
    return cells.counts * kernels.log(jnp.maximum(cells.counts - 1, 0) + exponent)


class HeldOut(DecomposableScore):
    """The log probability of each case given all the others, averaged over a few priors."""

    def formula(self) -> Formula:
        return kernels.Formula(
            _term, oversize_penalty, components=_EXPONENTS, term_needs_parents=False
        )
