"""The likelihood-equivalent Bayesian Dirichlet score, with or without a prior network.

Heckerman, Geiger and Chickering (1995) show that equivalent structures get the same marginal
likelihood if every exponent is N' times the cell's probability under one joint distribution. BDeu
takes the uniform distribution. BDe takes a prior network's, which `_prior_network` computes.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np

from jaxbn._deferred import jnp, kernels
from jaxbn.core import Dataset, Domain, InputError, Network
from jaxbn.core.internal import (
    Floats,
    check_positive,
    is_traced,
    label,
    listed,
    table_shape,
    unknown,
)
from jaxbn.io.internal import as_network
from jaxbn.scores._base import ArcWeights, Centre, Kappa
from jaxbn.scores._formulas._dirichlet import (
    DirichletScore,
    check_strength,
    spread_term,
    supplied_term,
)
from jaxbn.scores._formulas._score import register
from jaxbn.scores._given_counts import FamilyCounts
from jaxbn.scores._prior_network import PriorJoints, in_states_of

Ess = float | Mapping[str, float] | Literal["auto"]


@register("bde")
@register("bdeu")
class BDe(DirichletScore):
    """The BDe score of Heckerman, Geiger and Chickering (1995): N'_ijk = N' p(x_i = k, Π_i = j).

    The joint distribution p is that of the prior network (Eq. 35). Without one it is uniform, which
    is BDeu. Prior and data are matched by variable and state name: a variable that the prior lacks
    is uniform and independent, and one that the table lacks is summed out.

    Args:
        ess: The equivalent sample size N', which is how many cases the prior is worth. With
            "auto", `learn` and `fit` choose the N' of highest marginal likelihood. A mapping gives
            each variable its own N', and is not likelihood equivalent. Default: 1, but it must be
            given with a prior network.
        prior: The prior network, which holds what was believed before the data.
        uniform_mix: How much of the uniform distribution to mix into a prior network that calls
            some cases impossible. It is ε in (1 - ε) p + ε uniform, and keeps likelihood
            equivalence.

    `kappa`, `structure_prior` and `arc_weights` are as in `Score`.

    Example:
        >>> BDe(ess=16).kind
        'bdeu'
        >>> BDe(ess=63, prior="asia").kappa
        0.015625
    """

    can_choose_ess = True
    price = "rises"

    def __init__(
        self,
        *,
        ess: Ess | None = None,
        prior: Network | str | None = None,
        kappa: Kappa | None = None,
        structure_prior: Centre = None,
        arc_weights: ArcWeights = None,
        uniform_mix: float = 0.0,
    ) -> None:
        if prior is not None and ess is None:
            raise no_ess()
        if prior is None and uniform_mix:
            raise InputError("uniform_mix needs a prior network to mix with")
        self.prior = None if prior is None else as_network(prior)
        if self.prior is not None:
            self.prior.domain.require_discrete("the bde score (unlike bge and auto)")
        self.ess = _checked_ess(1.0 if ess is None else ess)
        self.uniform_mix = uniform_mix and check_positive("uniform_mix", uniform_mix, most=1)
        self.likelihood_equivalent = (
            not isinstance(self.ess, dict)
            or len({*(id(x) if is_traced(x) else x for x in self.ess.values())}) == 1
        )
        self._kappa_follows_ess = kappa is None and prior is not None
        super().__init__(
            kappa=self._default_kappa(self.ess) if kappa is None else kappa,
            structure_prior=self.prior if structure_prior is None else structure_prior,
            arc_weights=arc_weights,
        )
        if self.prior is not None:
            self._joints = PriorJoints(self.prior, self.uniform_mix)

    def _default_kappa(self, ess: Ess) -> float:
        if not self._kappa_follows_ess or isinstance(ess, str):
            return 1.0
        return 1 / (1 + (sum(ess.values()) / len(ess) if isinstance(ess, Mapping) else ess))

    def with_ess(self, ess: float) -> BDe:
        """The same score with `ess` as its N'. A `kappa` that was left to default follows it."""
        checked = check_strength("ess", ess)
        kappa = self._default_kappa(checked) if self._kappa_follows_ess else self.kappa
        return self.replace(ess=checked, kappa=kappa, likelihood_equivalent=True)

    @property
    def kind(self) -> str:
        return "bdeu" if self.prior is None else "bde"

    @property
    def prior_network(self) -> Network | None:
        return self.prior

    def _describe_prior(self, name: str | None) -> str:
        mixed = f" mixed with {self.uniform_mix:g} of the uniform" if self.uniform_mix else ""
        return "" if self.prior is None else f", prior network {name}{mixed}"

    def exponents(self, domain: Domain, child: str, parents: Sequence[str]) -> Floats:
        no_cases = np.zeros(table_shape(domain, child, parents))
        return self.fitting_priors(domain, [FamilyCounts(child, parents, no_cases)])[0]

    def fitting_priors(self, domain: Domain, families: Sequence[FamilyCounts]) -> list[Floats]:
        strengths = self.prior_strengths(domain.variables)
        keys = [(strengths[domain.index(each.child)], each.counts.shape) for each in families]
        if (
            joint := self._joint(domain)
        ) is None:  # families of one shape share an array, as there may be many
            flat = {(ess, s): np.full(s, ess * (1 / math.prod(s))) for ess, s in set(keys)}
            return [flat[key] for key in keys]
        joints = joint.marginals([(*each.parents, each.child) for each in families])
        return [ess * p.reshape(shape) for (ess, shape), p in zip(keys, joints, strict=True)]

    def settings(self) -> dict[str, Any]:
        settings = super().settings()
        if self.prior is not None and self.structure_prior == self.prior.dag:
            del settings["structure_prior"]
        return {name: value for name, value in settings.items() if value}

    def keywords(self) -> dict[str, Any]:
        keywords = self.settings()
        if self.prior is not None:  # a prior network changes the defaults of these two
            keywords["kappa"] = None if self._kappa_follows_ess else self.kappa
            if self.structure_prior is None:
                keywords["structure_prior"] = "empty"
        return keywords

    def aligned(self, data: Dataset) -> Dataset:
        return data if self.prior is None else in_states_of(self.prior, data)

    def check_cases(self, data: Dataset) -> None:
        if not data.domain.numeric and (joint := self._joint(data.domain)):
            joint.check_possible(data)

    def formula(self) -> kernels.Formula:
        return kernels.Formula(spread_term if self.prior is None else supplied_term)

    def prior_strengths(self, names: Sequence[str]) -> Floats:
        if isinstance(self.ess, str):
            raise InputError(
                'ess="auto" needs a structure to choose N\' for: use it in learn or fit'
            )
        if not isinstance(self.ess, Mapping):
            return self.ess * np.ones(len(names))  # type: ignore[no-any-return]
        for name in (name for name in self.ess if name not in names):
            raise unknown("variable in ess:", name, names)
        absent = [name for name in names if name not in self.ess]
        if absent:
            raise InputError(f"ess gives no equivalent sample size for {listed(absent)}")
        each = [self.ess[name] for name in names]
        return jnp.stack(each) if any(map(is_traced, each)) else np.array(each)  # type: ignore[return-value]


def no_ess() -> InputError:
    return InputError(
        "ess must be given with a prior: how many cases is the prior worth? If you name no score, "
        "the data decide that"
    )


def _checked_ess(ess: object) -> Ess:
    if isinstance(ess, Mapping):
        return {label(name): check_strength(f"ess[{name!r}]", each) for name, each in ess.items()}
    return "auto" if isinstance(ess, str) and ess == "auto" else check_strength("ess", ess)
