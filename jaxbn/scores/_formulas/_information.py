"""The maximised log-likelihood, and the information criteria that penalise it.

A family's maximised log-likelihood is Σ N_ijk ln N_ijk - Σ N_ij ln N_ij. AIC (Akaike 1974), BIC
(Schwarz 1978) and MDL (Xiong, Cao and Liu 2013) take off a penalty that depends only on sizes,
chiefly the q (r - 1) free parameters of a child with r states and q joint states of its parents.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, ClassVar

from jaxbn._deferred import jax, jnp, kernels
from jaxbn.scores._base import Columns, Price
from jaxbn.scores._formulas._score import Score, register

if TYPE_CHECKING:
    from jaxbn.kernels import Cells, FamilySizes


def _n_log_n(cells: Cells) -> jax.Array:
    return cells.counts * kernels.log(cells.counts)


def _free_parameters(family: FamilySizes) -> jax.Array:
    return family.parent_states * (family.child_states - 1)


def _schwarz(family: FamilySizes) -> jax.Array:
    # Below one case the logarithm would turn the penalty into a reward.
    return _free_parameters(family) * jnp.log(jnp.maximum(family.n_cases, 1)) / 2


def _description_length(family: FamilySizes) -> jax.Array:
    n, k = family.n_variables, jnp.minimum(family.n_parents, family.n_variables - 1)
    log_choices = kernels.log_gamma(n) - kernels.log_gamma(k + 1) - kernels.log_gamma(n - k)
    return _schwarz(family) + jnp.log(n) + log_choices


class PenalisedLikelihood(Score):
    """The maximised log-likelihood less `_penalty`."""

    likelihood_equivalent = is_penalised_likelihood = True
    price: Price = "stays"
    column_needs: Columns = "any"
    _penalty: ClassVar[Callable[[FamilySizes], jax.Array] | None] = None

    def formula(self) -> kernels.Formula:
        return kernels.Formula(_n_log_n, type(self)._penalty)


@register("loglik")
class LogLikelihood(PenalisedLikelihood):
    """The maximised log-likelihood, Σ N_ijk ln(N_ijk / N_ij).

    No arc ever lowers it, so give the search `max_parents`.

    Takes the structure-prior arguments of `Score`.

    Example:
        >>> LogLikelihood().kind
        'loglik'
    """


@register("aic")
class AIC(PenalisedLikelihood):
    """The log-likelihood less the number of free parameters (Akaike 1974).

    Takes the structure-prior arguments of `Score`.

    Example:
        >>> AIC(kappa=0.5)
        AIC(kappa=0.5)
    """

    _penalty = _free_parameters


@register("bic")
class BIC(PenalisedLikelihood):
    """The log-likelihood less (ln N) / 2 for each free parameter (Schwarz 1978).

    Takes the structure-prior arguments of `Score`.

    Example:
        >>> BIC().kind
        'bic'
    """

    _penalty = _schwarz


@register("mdl")
class MDL(PenalisedLikelihood):
    """BIC less the structure's description length (Xiong, Cao and Liu 2013, Eq. 14).

    A node with k parents among n variables takes ln n + ln C(n - 1, k) to describe. A covered
    reversal only swaps two nodes' k, so equivalent structures score the same. Takes the
    structure-prior arguments of `Score`.

    Example:
        >>> MDL().likelihood_equivalent
        True
    """

    _penalty = _description_length
    column_needs = "categories"
