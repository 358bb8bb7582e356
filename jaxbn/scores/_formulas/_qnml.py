"""The quotient normalised maximum likelihood (Silander, Leppä-aho, Jääsaari and Roos 2018).

Take a set of variables as one variable with all their joint states. Its normalised maximum
likelihood is the maximised likelihood less a *regret*, which depends only on the number of states
and the number of cases. A family's score is that of its parents and child, less that of its parents
alone. Every such difference between sets is likelihood equivalent.

The regret is the approximation of Szpankowski and Weinberger (2012), as in the paper. It holds
whether the cases outnumber the states or the reverse.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from jaxbn.core import Domain
from jaxbn.core.internal import Floats
from jaxbn.scores._formulas._auto import Auto
from jaxbn.scores._formulas._information import PenalisedLikelihood
from jaxbn.scores._formulas._score import register
from jaxbn.scores._given_counts import FamilyCounts
from jaxbn.scores._oversize import oversize_penalty

if TYPE_CHECKING:
    from jaxbn.kernels import FamilySizes


def _regret(states: Any, n_cases: Any) -> Any:
    """N (ln α + (α + 2) ln C - 1 / C) - ln(C + 2 / α) / 2, for α = states / N."""
    xp = states.__array_namespace__()
    cases = xp.maximum(n_cases, 1)
    alpha = states / cases
    above_one = 2 / (alpha * (1 + xp.sqrt(1 + 4 / alpha)))  # C - 1, for C = (1 + √(1 + 4 / α)) / 2
    for_each_case = xp.log(alpha) + (alpha + 2) * xp.log1p(above_one) - 1 / (1 + above_one)
    regret = cases * for_each_case - xp.log1p(above_one + 2 / alpha) / 2
    return xp.where((states > 1) & (n_cases > 0), regret, 0)  # exact where there is no choice


def _quotient(family: FamilySizes) -> Any:
    q, cases = family.parent_states, family.n_cases
    return _regret(q * family.child_states, cases) - _regret(q, cases) + oversize_penalty(family)


@register("qnml")
class QNML(PenalisedLikelihood):
    """Quotient normalised maximum likelihood (Silander et al. 2018), which has no settings.

    It is likelihood equivalent. Its tables are fitted, and kept small enough to save, as under
    `Auto`. Takes the structure-prior arguments of `Score`.

    Example:
        >>> QNML().likelihood_equivalent
        True
    """

    _penalty = _quotient
    chooses_exponents = True
    price = "falls"

    def exponents(self, domain: Domain, child: str, parents: Sequence[str]) -> Floats:
        """The exponents before any case is seen. In a fitted table they depend on its counts."""
        return Auto().exponents(domain, child, parents)

    def fitting_priors(self, domain: Domain, families: Sequence[FamilyCounts]) -> list[Floats]:
        return Auto().fitting_priors(domain, families)
