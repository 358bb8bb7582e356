"""BGe, the Bayesian score of Gaussian networks, with or without a prior network.

It is to numeric variables what BDe is to discrete ones (Geiger and Heckerman 2002). One prior
network and one equivalent sample size give the prior of every family, and equivalent structures
score the same. `jaxbn.continuous` computes it.
"""

from collections.abc import Sequence
from typing import Any

from jaxbn.continuous.internal import NumericScore
from jaxbn.core import Dataset, Domain, InputError, Network
from jaxbn.core.internal import Floats, listed
from jaxbn.io.internal import as_network
from jaxbn.scores._base import ArcWeights, Centre, Kappa
from jaxbn.scores._formulas._bde import BDe, no_ess
from jaxbn.scores._formulas._dirichlet import check_strength
from jaxbn.scores._formulas._score import Score, register


@register("bge")
class BGe(Score):
    """The BGe score, as corrected by Kuipers, Moffa and Heckerman (2014).

    Without a prior network it expects independent variables of variance 1 around their sample
    means, as bnlearn does, so it depends on the columns' units. So it does for a column that the
    prior network lacks. Discrete columns are allowed: their own families get BDeu with the same N'.

    Args:
        ess: The equivalent sample size N'. Default: 1, but it must be given with a prior network.
        prior: A Gaussian prior network.

    `kappa`, `structure_prior` and `arc_weights` are as in `BDe`.

    Example:
        >>> BGe(ess=4).kind
        'bge'
    """

    likelihood_equivalent = True
    column_needs = "any"

    def __init__(
        self,
        *,
        ess: float | None = None,
        prior: Network | str | None = None,
        kappa: Kappa | None = None,
        structure_prior: Centre = None,
        arc_weights: ArcWeights = None,
    ) -> None:
        if prior is not None and ess is None:
            raise no_ess()
        self.prior = None if prior is None else gaussian_prior(as_network(prior))
        self.ess = check_strength("ess", 1.0 if ess is None else ess)
        self._kappa_follows_ess = kappa is None and prior is not None
        super().__init__(
            kappa=self._default_kappa(self.ess) if kappa is None else kappa,
            structure_prior=self.prior if structure_prior is None else structure_prior,
            arc_weights=arc_weights,
        )

    def _default_kappa(self, ess: float) -> float:
        return 1 / (1 + ess) if self._kappa_follows_ess else 1.0

    @property
    def prior_network(self) -> Network | None:
        return self.prior

    def with_ess(self, ess: float) -> "BGe":
        kappa = self._default_kappa(ess) if self._kappa_follows_ess else self.kappa
        return self.replace(ess=ess, kappa=kappa)

    def numeric_score(self, domain: Domain) -> NumericScore:
        return NumericScore(ess=self.ess, prior=self.prior, unit_variances=True)

    def for_discrete_columns(self) -> Score:
        return BDe(ess=self.ess)

    def aligned(self, data: Dataset) -> Dataset:
        return in_transforms_of(self.prior, data)

    def formula(self) -> Any:
        raise _no_numbers()

    def fitting_priors(self, domain: object, families: Sequence[object]) -> list[Floats]:
        raise _no_numbers()

    def _describe_prior(self, name: str | None) -> str:
        return "" if self.prior is None else f", prior network {name}"

    def settings(self) -> dict[str, Any]:
        settings = super().settings()
        if self.prior is not None:  # a prior network changes the defaults of these two
            settings["kappa"] = None if self._kappa_follows_ess else self.kappa
            is_default = self.structure_prior == self.prior.dag
            settings["structure_prior"] = None if is_default else self.structure_prior or "empty"
        return {name: value for name, value in settings.items() if value is not None}


def gaussian_prior(network: Network) -> Network:
    """The network, if it can be the prior of numeric variables."""
    if not (others := network.domain.discrete.variables):  # only its moments are used
        return network
    raise InputError(
        f"a prior network for numeric columns must be Gaussian, unlike its {listed(others)}; "
        "leave score and ess out, or use structure_prior (--structure-prior) for its arcs alone"
    )


def in_transforms_of(prior: Network | None, data: Dataset) -> Dataset:
    """The table, which must have numeric columns, on the scales of a Gaussian prior network."""
    if not data.domain.numeric:
        raise _no_numbers()
    theirs = {} if prior is None else prior.domain.numeric
    shared = {name: theirs[name] for name in data.domain.numeric if name in theirs}
    return data.align(data.domain.with_variables(shared))


def _no_numbers() -> InputError:
    return InputError(
        "the bge score, like a prior network with numbers, needs a numeric column; name some with "
        "numeric (--numeric)"
    )
