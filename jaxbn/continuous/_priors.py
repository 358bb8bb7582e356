"""How families with a numeric member are scored, and the priors that this implies.

The prior of BGe is a normal-Wishart distribution over the mean and precision of all n numeric
variables (Geiger and Heckerman 2002). One equivalent sample size N' sets both of its weights: the
mean has N' and the precision N' + n + 1. Its scatter matrix is N'² / (N' + 1) times a covariance,
which makes that covariance the one expected of the next case. The covariance and the mean are the
prior network's. Without one, the variables are independent around their sample means. With N' = 1
and unit variances those are bnlearn's defaults.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from jaxbn.core import Domain, InputError, Network
from jaxbn.core.internal import Bools, Floats, listed, namespace_of

NOISE_LEVELS = (1.0, 1e-2, 1e-4)
"""The shares of a variable's variance that an averaged score expects its parents to leave. With the
first alone, a nearly exact relation gains needless parents.
"""

PRIOR_STRENGTHS = (4.0, 16.0, 64.0, 256.0, 1024.0)
"""The values of N' at which a prior network joins the average."""

_LEAST_VARIANCE = 1e-12
"""A maximum-likelihood variance is kept above this share of the column's, so that it is never 0."""


class NormalWisharts(NamedTuple):
    """A few equally probable priors, on the standardised columns.

    Attributes:
        means: [priors, variables].
        mean_weights: [priors] how many cases each mean is worth.
        freedom: [priors] the degrees of freedom less the number of variables.
        scatters: [priors, variables, variables].
    """

    means: Floats
    mean_weights: Floats
    freedom: Floats
    scatters: Floats

    def updates(self, cases: Any, means: Any) -> tuple[Any, Any]:
        """By prior and state: the data's mean less the prior's, and its weight in the scatter."""
        weights = self.mean_weights[:, None]
        return means - self.means[:, None], weights * cases / (weights + cases)


@dataclass(frozen=True, kw_only=True)
class NumericScore:
    """What a `Score` says about the families that have a numeric member.

    Attributes:
        criterion: A penalised likelihood, or None for the marginal likelihood.
        ess: N'.
        prior: A Gaussian prior network.
        unit_variances: Whether a variable that no prior network covers is expected to have variance
            1, and not its sample variance. The score then depends on the columns' units.
        averaged: Whether each family averages over several levels of noise and, with a prior
            network, over several values of N'.
        may_share: Whether it also averages over a model in which the states of its discrete parents
            have the same slopes and variance.
        flexible: Whether relations may be curves, and families flexible.
    """

    criterion: Literal["loglik", "aic", "bic"] | None = None
    ess: float = 1.0
    prior: Network | None = None
    unit_variances: bool = False
    averaged: bool = False
    may_share: bool = False
    flexible: bool = False
    noise_levels: tuple[float, ...] = NOISE_LEVELS

    def penalty(self, n_cases: Any) -> Any:
        """What each free parameter costs under the criterion."""
        if self.criterion == "bic":
            xp = namespace_of(n_cases)
            return xp.log(xp.maximum(n_cases, 1)) / 2
        return float(self.criterion == "aic")

    def priors(
        self, domain: Domain, names: Sequence[str], centres: Any, scales: Any, n_cases: Any
    ) -> NormalWisharts:
        """For these numeric columns, once standardised. The arrays may be NumPy's or JAX's."""
        xp = namespace_of(centres)
        zero, unit = xp.zeros(len(names)), xp.eye(len(names))
        if self.criterion is not None:
            each = [(zero, 0.0, 0.0, unit * _LEAST_VARIANCE * n_cases)]
        else:
            strengths: tuple[float, ...] = (self.ess,)
            each = []
            if self.averaged:
                strengths = () if self.prior is None else PRIOR_STRENGTHS
                scatter = unit * self.ess**2 / (self.ess + 1)
                each = [(zero, self.ess * x, self.ess + 1, scatter * x) for x in self.noise_levels]
            is_known, believed_mean, believed = self._believed(domain, names)
            mean = xp.where(is_known, (believed_mean - centres) / scales, 0)
            own = unit if self.unit_variances else xp.diag(scales**2)
            covariance = xp.where(np.outer(is_known, is_known), believed, own) / xp.outer(
                scales, scales
            )
            each += [(mean, ess, ess + 1, covariance * ess**2 / (ess + 1)) for ess in strengths]
        return NormalWisharts(*map(xp.array, zip(*each, strict=True)))

    def pooled(
        self, priors: NormalWisharts, cases: Any, means: Any, scatter: Any
    ) -> tuple[Any, ...]:
        """The fields of `kernels.Priors`, for the moments of the standardised columns."""
        xp, n = namespace_of(means), len(priors.means)
        gaps, weights = priors.updates(cases[None], means[None])
        posterior = priors.scatters + scatter + weights[..., None] * gaps.mT * gaps
        prior = priors.scatters.diagonal(0, 1, 2) if self.prior is None else priors.scatters
        offsets = self.mean_terms(priors, cases[None])[:, None] - math.log(n) + xp.zeros((n, 1))
        own = prior if self.criterion is None else None
        return posterior, own, xp.full((n, 1), cases), priors.freedom[:, None], offsets

    def mean_terms(self, priors: NormalWisharts, cases: Any) -> Any:
        """[priors] the part of the score that comes from not knowing the [states]' means."""
        xp = namespace_of(cases)
        if self.criterion is not None:
            return xp.zeros(1)
        return -xp.log1p(cases / priors.mean_weights[:, None]).sum(axis=1) / 2

    def _believed(self, domain: Domain, names: Sequence[str]) -> tuple[Bools, Floats, Floats]:
        """Which of these variables the prior network has, and its mean and covariance for them."""
        n = len(names)
        is_known, mean, covariance = np.zeros(n, bool), np.zeros(n), np.zeros((n, n))
        if self.prior is not None:
            shared = [name for name in self.prior.variables if name in domain]
            if not shared:
                raise InputError("the prior network has no variable in common with the table")
            scales = self.prior.domain.numeric
            if odd := [name for name in shared if domain.numeric.get(name) != scales[name]]:
                raise InputError(
                    f"{listed(odd)} must be numeric in the table as in the prior network, and have "
                    "the same transform"
                )
            ours, theirs = [*map(names.index, shared)], [*map(self.prior.domain.index, shared)]
            believed_mean, believed_covariance = self.prior.moments()
            is_known[ours], mean[ours] = True, believed_mean[theirs]
            covariance[np.ix_(ours, ours)] = believed_covariance[np.ix_(theirs, theirs)]
        return is_known, mean, covariance
