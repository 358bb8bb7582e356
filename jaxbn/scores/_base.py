"""What the score cache, `fit` and the command line may ask of any score.

A score is used in three ways. The cache hands its `formula` to the kernel, which counts rows and
scores them. EM and Bound and Collapse have counts already, and call `score_counts`. `fit` asks for
its Dirichlet prior, `fitting_priors`. Every score answers all of these, so no caller needs to know
which class it holds. Equations are those of Heckerman, Geiger and Chickering (1995).
"""

from __future__ import annotations

import abc
import copy
import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, Self, get_args

import numpy as np

from jaxbn.core import Dag, Dataset, Domain, Network
from jaxbn.core.internal import (
    Arc,
    Floats,
    Registry,
    check_positive,
    labelled_arcs,
    options_of,
    table_shape,
)
from jaxbn.io.internal import arcs_if_dynamic, as_dag
from jaxbn.scores._given_counts import FamilyCounts, evaluate, families_of, family_counts
from jaxbn.scores._prior_network import PriorJoint, PriorJoints
from jaxbn.scores._structure_prior import StructurePrior

if TYPE_CHECKING:
    from jaxbn.kernels import EncodedRows, Formula, PriorProbabilities

Centre = Dag | Network | str | Literal["empty"] | None
ArcWeights = Mapping[Arc, float] | None
Counting = Callable[[Dag, Dataset], Mapping[str, Floats]]
Price = Literal["falls", "stays", "rises"]
Kappa = float | Literal["auto"]

SCORES = Registry("score")


Columns = Literal["any", "one kind", "categories"]
"""What a score or a method needs of a table's columns, from least to most."""


class DecomposableScore(abc.ABC):
    """A score that is a sum over families, with its priors. `Score` adds the way to compute it.

    Methods whose names start with an underscore are for the rest of the package, not for users.
    """

    likelihood_equivalent: bool = False
    """Whether the data never tell equivalent structures apart under this score."""

    ess: Any = None
    """The equivalent sample size N', if the score has one."""

    kappa: Any = 1.0
    """The structure prior's factor for each arc: a number, or "auto" for 1 / variables."""

    structure_prior: Dag | None = None
    arc_weights: Mapping[Arc, float] = {}

    is_bayesian = False  # whether it is the marginal likelihood under its own `fitting_priors`
    is_penalised_likelihood = False  # whether it is the maximised likelihood less a penalty
    price: Price = "falls"  # of a parameter, as its table grows
    can_choose_ess = False
    column_needs: Columns = "categories"
    chooses_exponents = False  # whether `fitting_priors` weighs several priors by the counts
    _joints: PriorJoints | None = None  # where the exponents follow a prior network

    def __init__(
        self, *, kappa: Kappa = 1.0, structure_prior: Centre = None, arc_weights: ArcWeights = None
    ) -> None:
        is_auto = isinstance(kappa, str) and kappa == "auto"
        self.kappa = "auto" if is_auto else check_positive("kappa", kappa, most=1)
        is_empty = isinstance(structure_prior, str) and structure_prior == "empty"
        if structure_prior is not None and not is_empty:
            self.structure_prior = as_dag(arcs_if_dynamic(structure_prior))
        self.arc_weights = {
            labelled_arcs([arc], "arc_weights")[0]: check_positive(f"arc_weights[{arc}]", weight)
            for arc, weight in (arc_weights or {}).items()
        }

    @property
    def kind(self) -> str:
        """The score's name, as the command line and results give it."""
        return SCORES.name_of(type(self)) or type(self).__name__.lower()

    @property
    def prior_network(self) -> Network | None:
        """The prior network, if the score has one."""
        return None

    def exponents(self, domain: Domain, child: str, parents: Sequence[str]) -> Floats:
        """The Dirichlet prior under which `fit` estimates a table, shaped like that table.

        A score with no prior of its own, such as BIC, gives BDeu's with N' = 1.

        Args:
            domain: The variables and their states.
            child: The variable whose table it is.
            parents: Its parents, in the order of the table's axes. The child's axis is the last.
        """
        shape = table_shape(domain, child, parents)
        return np.full(shape, 1 / np.prod(shape))

    def __repr__(self) -> str:
        shown = ", ".join(f"{key}={value!r}" for key, value in self.settings().items())
        return f"{type(self).__name__}({shown})"

    def settings(self) -> dict[str, Any]:
        """Internal: the keywords that `repr` shows: the score's own, and any structure prior."""
        common = options_of(DecomposableScore)
        own = (name for name in options_of(type(self)) if name in vars(self) and name not in common)
        set_here = (n for n in common if getattr(self, n) != getattr(DecomposableScore, n))
        return {name: getattr(self, name) for name in (*own, *set_here)}

    def keywords(self) -> dict[str, Any]:
        """Internal: the keywords that make this score again, for a stored file."""
        return self.settings()

    def replace(self, **attributes: Any) -> Self:
        changed = copy.copy(self)
        vars(changed).update(attributes)
        return changed

    def needing(self, columns: Columns) -> Self:
        """Internal: the same score, for a method that asks this much of the table."""
        return self.replace(
            column_needs=max(self.column_needs, columns, key=get_args(Columns).index)
        )

    def with_ess(self, ess: float) -> Self:
        """Internal: the same score with another N'."""
        return self.replace(ess=ess)

    def for_variables(self, n_variables: int) -> Self:
        """Internal: the same score with a number for `kappa`."""
        return self.replace(kappa=1 / max(1, n_variables)) if isinstance(self.kappa, str) else self

    def for_table(self, table: Dataset, count: Counting = family_counts) -> Self:
        """Internal: the same score with what the cases decide about its structure prior."""
        return self

    def _describe_prior(self, name: str | None) -> str:
        """What follows the score's name and N' in a summary. `name` is the prior network's."""
        return ""

    @property
    def believed_structure(self) -> Dag | None:
        """Internal: the structure that was believed before the data."""
        return self.structure_prior if self.prior_network is None else self.prior_network.dag

    def log_structure_prior(self, names: Sequence[str]) -> StructurePrior | None:
        """Internal: the structure prior over these variables, or None where it is uniform."""
        kappa = self.for_variables(len(names)).kappa
        if kappa == 1 and not self.arc_weights:
            return None
        return StructurePrior(names, kappa, self.structure_prior, self.arc_factors(names))

    def arc_factors(self, names: Sequence[str]) -> Mapping[Arc, float]:
        """Internal: the arcs that have a factor of their own in place of κ."""
        return self.arc_weights

    def is_equivalent_under(self, prior: StructurePrior | None) -> bool:
        """Internal: whether equivalent structures score the same, if no variable was set by
        intervention.
        """
        return self.likelihood_equivalent and (prior is None or prior.depends_only_on_skeleton)

    def aligned(self, data: Dataset) -> Dataset:
        """Internal: the data, with the states that this score's prior knows."""
        return data

    def for_discrete_columns(self) -> DecomposableScore:
        """Internal: the score of the all-discrete families in a mixed table."""
        return self.replace(kappa=1.0, structure_prior=None, arc_weights={})

    def check_cases(self, data: Dataset) -> None:  # noqa: B027
        """Internal: refuse cases that this score's prior rules out."""

    def rounding_tolerance(self, names: Sequence[str], n_cases: float) -> float:
        """Internal: how far rounding may move a family's score.

        Scores are differences of terms as large as N ln N, and each is rounded to 16 digits. The
        factor leaves four digits to spare, and the 100 cases keep it above 0 on a tiny table.
        """
        cases = n_cases + float(self.prior_strengths(names).max()) + 100
        return 1e-12 * cases * math.log(cases)

    def fitting_priors(self, domain: Domain, families: Sequence[FamilyCounts]) -> list[Floats]:
        """Internal: each family's Dirichlet prior, shaped like its counts. It may depend on the
        counts.
        """
        return [
            np.reshape(self.exponents(domain, each.child, each.parents), each.counts.shape)
            for each in families
        ]

    def posteriors(
        self, domain: Domain, dag: Dag, counts: Mapping[str, Floats]
    ) -> dict[str, Floats]:
        """Internal: each table's counts with the prior's exponents added (Eq. 27)."""
        exponents = self.fitting_priors(domain, families_of(dag, counts))
        return {name: counts[name] + each for name, each in zip(counts, exponents, strict=True)}

    def score_counts(
        self, domain: Domain, families: Sequence[FamilyCounts], n_cases: float, device: str | None
    ) -> Floats:
        """Internal: each family's whole log score from its counts, without the structure prior.

        `domain` and `n_cases` are those of the whole table, which a penalty may depend on.
        """
        return evaluate(self.formula(), families, None, n_cases, len(domain), device)

    @abc.abstractmethod
    def formula(self) -> Formula:
        """Internal: the terms that the kernel sums."""

    @property
    def _sums_by_set(self) -> bool:
        """Whether a set's terms are the same whichever member is the child (Eq. 36).

        A user's terms may depend on the family, so only the package's own are known to be.
        """
        return self.likelihood_equivalent and (self.is_bayesian or self.is_penalised_likelihood)

    def prior_strengths(self, names: Sequence[str]) -> Floats:
        """Internal: the number that scales each variable's prior: its N', or BD's constant
        exponent.
        """
        return np.ones(len(names))

    def _joint(self, domain: Domain) -> PriorJoint | None:
        """The prior network's distribution on a table's variables, if the exponents follow one."""
        return None if self._joints is None else self._joints[domain]

    def has_estimated(self, domain: Domain, dag: Dag) -> bool:
        """Internal: whether some of this structure's exponents are estimates."""
        joint = None if self._joints is None else self._joints.get(domain)
        return joint is not None and any(joint.was_estimated((*dag.parents(v), v)) for v in domain)

    def _prior_probabilities(self, rows: EncodedRows) -> PriorProbabilities | None:
        joint = self._joint(rows.domain)
        return None if joint is None else joint.probabilities(rows)

    def _prior_key(self) -> Hashable:
        """Scores with one formula and equal keys differ only in strength, and can share a batch."""
        return None if self._joints is None else (id(self._joints.prior), self._joints.mix)
