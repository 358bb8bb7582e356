"""The score with nothing to tune: each family averages over several Dirichlet priors.

No single prior suits every table. One that is nearly deterministic wants tiny exponents, and one
that is nearly uniform wants large ones. So each family has a prior over a few *components*, which
are equally likely. Each component is a BD prior (Heckerman, Geiger and Chickering 1995, Eq. 28)
with the same exponent in every cell. A prior network adds further components, which are its BDe
priors (Eq. 35) at several N', each with a little more in every cell. The family's score is the
logarithm of the components' mean marginal likelihood, which is still an exact marginal likelihood.

A fitted table is the exact posterior mean under that prior: the mean of the components' estimates,
weighted by their posterior probabilities w_c. Let A_cj be the total of component c's exponents in
row j. Then the same estimate comes from one Dirichlet prior, whose exponents in that row are the
mean of the components' with the weights w_c / (N_ij + A_cj). Those are the score's
`fitting_priors`, so EM, `update` and the intervals treat it as they treat any other Dirichlet
score. The one exception is a row without cases, which keeps the prior network's probabilities.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self

import numpy as np

from jaxbn._deferred import jax, jnp, kernels
from jaxbn.continuous.internal import NumericScore
from jaxbn.core import Dag, Dataset, Domain, InputError, Network
from jaxbn.core.internal import Arc, Floats, table_shape, unknown
from jaxbn.io.internal import as_network
from jaxbn.scores._base import SCORES, ArcWeights, Centre, Counting, DecomposableScore, Kappa
from jaxbn.scores._formulas._bde import BDe
from jaxbn.scores._formulas._bge import BGe, in_transforms_of
from jaxbn.scores._formulas._dirichlet import constant_term, supplied_term
from jaxbn.scores._formulas._score import Score, register
from jaxbn.scores._given_counts import FamilyCounts, families_of, family_counts
from jaxbn.scores._oversize import oversize_penalty
from jaxbn.scores._prior_network import PriorJoints, in_states_of

if TYPE_CHECKING:
    from jaxbn.kernels import Cells, Formula

EXPONENTS = (0.004, 0.02, 0.1, 0.5, 2.5)
"""The exponent of every cell, in each component that needs no prior network.

They were chosen on the networks that docs/benchmarks.md names. Unequal weights, a finer grid and
exponents centred on the child's marginal each gained only a few percent in KL divergence."""

SAMPLE_SIZES = (16.0, 64.0, 256.0, 1024.0, 4096.0, 16384.0, 65536.0)
"""The N' of each component that follows a prior network. All exceed `EXPONENTS`, and
`_exponent` tells the two kinds apart by that."""

_DOUBT = 0.8
"""Divided by √N', what such a component adds to each cell. Without it, a cell that the expert calls
rare and that no case has reached is fitted as nearly impossible, however poor the expert."""

_LEVELS_OF_BELIEF = 9

_ODDS_FOR_UNSEEN_ROWS = 300.0
"""A row that no case has reached is the prior network's, unless the family's other rows speak
against that network by about these odds."""


def _exponent(strength: Any, probability: Any, n_cells: Any) -> Any:
    """A component's exponent for a sum of cells. It takes NumPy's arrays and JAX's."""
    follows = strength >= SAMPLE_SIZES[0]
    floor = ~follows * strength + follows * _DOUBT * strength**-0.5
    return floor * n_cells + follows * strength * probability


_STRENGTHS = np.array(EXPONENTS + SAMPLE_SIZES)
_FLOORS, _SIZES = _exponent(_STRENGTHS, 0, 1), _exponent(_STRENGTHS, 1, 0)


def _with_prior_term(cells: Cells) -> jax.Array:
    n_cells = jnp.where(cells.of_parents, cells.child_states, 1)
    exponent = _exponent(cells.strength, cells.prior_probability, n_cells)
    return supplied_term(cells._replace(strength=jnp.ones(()), prior_probability=exponent))


class Belief(NamedTuple):
    """How far one family's counts bear the prior network out.

    Attributes:
        weight: The posterior probability of the components that follow the prior network.
        ess: The N' of the most probable of them.
    """

    weight: float
    ess: float


@register("auto")
class Auto(Score):
    """The default score, which has nothing to tune.

    Each family's marginal likelihood is averaged over Dirichlet priors from very weak to strong,
    and the fitted tables use the same weights. No table grows too large to be fitted and saved. The
    score is not likelihood equivalent, so `learn` takes qNML for a search that needs that. A
    numeric family averages likewise over Gaussian priors on standardised columns.

    Args:
        prior: The prior network, which holds what was believed before the data. Under the auto
            score it joins the average, so the data decide for each family how far its table
            is believed. Unless `kappa` or `structure_prior` is given, they weigh its arcs too.
        families: With "auto", the data choose between each variable's table or linear family and a
            flexible one, if the table has a numeric column. "linear" gives tables and coefficients
            throughout, as every other score does.

    `kappa`, `structure_prior` and `arc_weights` are as in `Score`, but `kappa` defaults to "auto".

    Example:
        >>> Auto().kind
        'auto'
    """

    chooses_exponents = True
    column_needs = "any"

    arc_odds: float | None = None
    """In a result's score, the prior odds that the data gave to the prior network's arcs."""

    def __init__(
        self,
        *,
        prior: Network | str | None = None,
        families: Literal["auto", "linear"] = "auto",
        kappa: Kappa = "auto",
        structure_prior: Centre = None,
        arc_weights: ArcWeights = None,
    ) -> None:
        if families not in ("auto", "linear"):
            raise unknown("choice of families", families, ("auto", "linear"))
        self.prior, self.families = None if prior is None else as_network(prior), families
        centre = self.prior if structure_prior is None else structure_prior
        super().__init__(kappa=kappa, structure_prior=centre, arc_weights=arc_weights)
        self._gaussian = None  # the prior network, if it is for the numeric families
        if self.prior is not None and self.prior.is_tabular:
            self._joints = PriorJoints(self.prior)
        elif self.prior is not None and self.prior.is_gaussian:
            self._gaussian = self.prior

    @property
    def prior_network(self) -> Network | None:
        return self.prior

    @property
    def _has_numbers(self) -> bool:
        return self.prior is not None and not self.prior.is_tabular

    def exponents(self, domain: Domain, child: str, parents: Sequence[str]) -> Floats:
        """The exponents before any case is seen. In a fitted table they depend on its counts."""
        no_cases = np.zeros(table_shape(domain, child, parents))
        return self.fitting_priors(domain, [FamilyCounts(child, parents, no_cases)])[0]

    def fitting_priors(self, domain: Domain, families: Sequence[FamilyCounts]) -> list[Floats]:
        joints = self.prior_joints(domain, families)
        weights = _normalised_exp(_log_likelihoods(families, joints))
        return [
            _mean_exponents(each.counts, None if joints is None else joints[i], weights[i])
            for i, each in enumerate(families)
        ]

    def score_counts(
        self, domain: Domain, families: Sequence[FamilyCounts], n_cases: float, device: str | None
    ) -> Floats:
        sums = _log_likelihoods(families, self.prior_joints(domain, families))
        r = np.array([each.counts.shape[-1] for each in families], float)
        q = np.array([each.counts.size for each in families]) / r
        facts: Any = q, r, None, n_cases, len(domain)
        return np.asarray(
            self.formula().combine(sums) - oversize_penalty(kernels.FamilySizes(*facts))
        )

    def beliefs(self, domain: Domain, families: Sequence[FamilyCounts]) -> list[Belief]:
        sums = _log_likelihoods(families, self.prior_joints(domain, families))
        weights = _normalised_exp(sums)[:, len(EXPONENTS) :].sum(axis=1).tolist()
        likeliest = sums[:, len(EXPONENTS) :].argmax(axis=1)
        return [Belief(w, SAMPLE_SIZES[i]) for w, i in zip(weights, likeliest, strict=True)]

    def for_table(self, table: Dataset, count: Counting = family_counts) -> Self:
        prior = self.prior
        if prior is None or self._gaussian or table.domain.numeric:
            return self
        is_left_to_us = self.kappa == "auto" and self.structure_prior == prior.dag
        if not is_left_to_us or self.arc_odds is not None:
            return self
        table = self.aligned(table)
        domain = table.domain
        dag = Dag(domain, self._weighed_arcs(domain.variables))
        families = [each for each in families_of(dag, count(dag, table)) if each.parents]
        if not families:
            return self
        without = [
            FamilyCounts(child, [*parents[:axis], *parents[axis + 1 :]], counts.sum(axis))
            for child, parents, counts, _ in families
            for axis in range(len(parents))
        ]
        both = [*families, *without]
        scores = self.formula().combine(_log_likelihoods(both, self.prior_joints(domain, both)))
        with_arc = scores[: len(families)].repeat([len(each.parents) for each in families])
        evidence = with_arc - scores[len(families) :]
        return self.replace(arc_odds=_likeliest_odds(evidence, len(domain)))

    def check_traceable(self, domain: Domain) -> None:
        weighs_arcs = (
            self._joints is not None and isinstance(self.kappa, str) and self.arc_odds is None
        )
        if weighs_arcs and self.prior is not None and self.structure_prior == self.prior.dag:
            raise InputError(
                "under the auto score the table decides how far the prior network's arcs are "
                "believed, which cannot be traced; give kappa, or use the score that learn returns"
            )

    def _weighed_arcs(self, names: Sequence[str]) -> list[Arc]:
        assert self.prior is not None
        known = set(names)
        return [arc for arc in self.prior.dag.arcs if known.issuperset(arc)]

    def arc_factors(self, names: Sequence[str]) -> Mapping[Arc, float]:
        if self.arc_odds is None:
            return self.arc_weights
        return {**dict.fromkeys(self._weighed_arcs(names), 1 / self.arc_odds), **self.arc_weights}

    def formula(self) -> Formula:
        if self.prior is None:
            return kernels.Formula(
                constant_term, oversize_penalty, components=EXPONENTS, term_needs_parents=False
            )
        return kernels.Formula(
            _with_prior_term, oversize_penalty, components=EXPONENTS + SAMPLE_SIZES
        )

    def rounding_tolerance(self, names: Sequence[str], n_cases: float) -> float:
        return super().rounding_tolerance(
            names, n_cases + (0 if self.prior is None else SAMPLE_SIZES[-1])
        )

    def numeric_score(self, domain: Domain) -> NumericScore:
        flexible = self.families == "auto" and self._gaussian is None
        return NumericScore(prior=self._gaussian, averaged=True, may_share=True, flexible=flexible)

    def for_discrete_columns(self) -> DecomposableScore:
        return Auto(kappa=1) if self._has_numbers else super().for_discrete_columns()

    def equivalent(self) -> Score:
        if self.prior is None or (self._has_numbers and self.prior.domain.discrete.variables):
            keywords = {k: v for k, v in self.keywords().items() if k != "prior"}
            keywords |= {"kappa": self.kappa, "structure_prior": self.structure_prior}
            return SCORES.find("qnml")(**keywords)  # type: ignore[no-any-return]
        centre = None if self.structure_prior == self.prior.dag else self.structure_prior
        if self._has_numbers:
            shared: dict[str, Any] = {"kappa": self.kappa, "arc_weights": self.arc_weights}
            return BGe(prior=self.prior, ess=4.0, structure_prior=centre or "empty", **shared)
        return BDe(
            prior=self.prior,
            ess="auto",
            uniform_mix=0.01,  # as under this score, no case is impossible
            kappa=self.kappa,
            structure_prior=centre or "empty",
            arc_weights=self.arc_weights,
        )

    def _describe_prior(self, name: str | None) -> str:
        return "" if self.prior is None else f", prior network {name}"

    def settings(self) -> dict[str, Any]:
        settings = super().settings() | {"kappa": None if self.kappa == "auto" else self.kappa}
        settings["families"] = None if self.families == "auto" else self.families
        if self.prior is not None and self.structure_prior == self.prior.dag:
            del settings["structure_prior"]
        elif self.prior is not None and self.structure_prior is None:
            settings["structure_prior"] = "empty"
        return {name: value for name, value in settings.items() if value is not None}

    def aligned(self, data: Dataset) -> Dataset:
        if self._has_numbers:
            data = in_transforms_of(self.prior, data)
        return data if self.prior is None or self._gaussian else in_states_of(self.prior, data)

    def prior_joints(self, domain: Domain, families: Sequence[FamilyCounts]) -> list[Floats] | None:
        """Internal: the prior network's probability of each family's cells."""
        if (prior := self._joint(domain)) is None:
            return None
        joints = prior.marginals([(*each.parents, each.child) for each in families])
        return [
            joint.reshape(each.counts.shape) for joint, each in zip(joints, families, strict=True)
        ]


def _log_likelihoods(families: Sequence[FamilyCounts], joints: list[Floats] | None) -> Floats:
    """[families, components] the log marginal likelihood of each family under each component."""
    r = np.array([each.counts.shape[-1] for each in families])
    q = np.array([each.counts.size for each in families]) // r
    family_of_row = np.repeat(np.arange(len(families)), q)
    row_of = np.repeat(np.arange(q.sum()), r[family_of_row])

    def cells_then_rows(cells: Floats) -> Floats:
        return np.append(cells, np.bincount(row_of, cells))

    counts = cells_then_rows(np.concatenate([each.counts for each in families], axis=None))
    used = np.flatnonzero(counts > 0)
    family = np.append(family_of_row[row_of], family_of_row)[used]
    sign = np.where(used < len(row_of), 1, -1)
    strengths = _STRENGTHS[: len(EXPONENTS) if joints is None else None, None]
    believed = 0 if joints is None else cells_then_rows(np.concatenate(joints, axis=None))[used]
    exponents = _exponent(strengths, believed, np.where(sign > 0, 1, r[family]))
    terms = sign * (_log_gamma(counts[used] + exponents) - _log_gamma(exponents))
    return np.array([np.bincount(family, each, len(families)) for each in terms], float).T


def _log_gamma(values: Floats) -> Floats:
    """Counts repeat, so each distinct value is worked out once. That spares importing SciPy."""
    distinct, where = np.unique(values, return_inverse=True)
    return np.array([*map(math.lgamma, distinct.tolist())])[where].reshape(values.shape)


def _normalised_exp(logs: Floats) -> Floats:
    weights = np.exp(logs - logs.max(axis=-1, keepdims=True))
    return np.asarray(weights / weights.sum(axis=-1, keepdims=True))


def _mean_exponents(counts: Floats, joint: Floats | None, weights: Floats) -> Floats:
    """The exponents of the one Dirichlet prior whose posterior mean is that of the average."""
    floors, sizes = _FLOORS[: len(weights)], _SIZES[: len(weights)]
    cases, uniform = counts.sum(axis=-1, keepdims=True), np.ones(counts.shape)
    of_rows = 0 if joint is None else joint.sum(axis=-1, keepdims=True)
    shares = weights / (cases + floors * counts.shape[-1] + sizes * of_rows)
    shares /= shares.sum(axis=-1, keepdims=True)  # [*parents, components]
    floor = (shares @ floors)[..., None]
    if joint is None:
        return np.asarray(floor * uniform)
    belief = _ODDS_FOR_UNSEEN_ROWS * weights[len(EXPONENTS) :].sum()
    kept = belief / (belief + weights[: len(EXPONENTS)].sum()) * np.maximum(1 - cases, 0)
    believed = np.divide(joint * counts.shape[-1], of_rows, out=uniform, where=of_rows > 0)
    return np.asarray(floor * (1 - kept + kept * believed) + (shares @ sizes)[..., None] * joint)


def _likeliest_odds(log_bayes_factors: Floats, n_variables: int) -> float:
    """The prior odds of an expert's arc that best explain the evidence for all such arcs.

    They run from n to 1, as κ = 1/n has it, down to the 1 to n of any other arc. Half of the prior
    weight is on the first, so that it takes evidence to doubt the expert.
    """
    log_odds = math.log(n_variables) * np.linspace(1, -1, _LEVELS_OF_BELIEF)
    each = (
        np.logaddexp(0, log_odds[:, None] + log_bayes_factors) - np.logaddexp(0, log_odds)[:, None]
    )
    evidence = each.sum(axis=1)
    evidence[0] += math.log(_LEVELS_OF_BELIEF - 1)
    return math.exp(log_odds[evidence.argmax()])
