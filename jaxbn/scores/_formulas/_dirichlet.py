"""The Bayesian Dirichlet (BD) scores, and those among them that need no prior network.

A BD score is the marginal likelihood of a family's counts N_ijk under a Dirichlet prior with the
exponents N'_ijk (Heckerman, Geiger and Chickering 1995, Eq. 28). Each cell adds
ln Γ(N'_ijk + N_ijk) - ln Γ(N'_ijk), and each parent state takes away the same of its row's totals.
The scores differ only in their exponents. Where those follow from the table's size, the kernel
works them out itself, which is quicker than being sent one for each cell.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from jaxbn._deferred import jax, jnp, kernels
from jaxbn.core import Domain, InputError
from jaxbn.core.internal import Floats, Ints, bits, check_positive, is_traced, listed, table_shape
from jaxbn.scores._base import ArcWeights, Centre, Kappa
from jaxbn.scores._formulas._score import Score, register
from jaxbn.scores._given_counts import FamilyCounts, evaluate

if TYPE_CHECKING:
    from jaxbn.kernels import Batch, Cells, EncodedRows, PriorProbabilities

# Beyond these, ln Γ(N' + N) - ln Γ(N') loses the data to rounding, or N' / q underflows.
_WEAKEST, _STRONGEST = 1e-30, 1e12

Exponents = Callable[[str, tuple[str, ...]], ArrayLike]


def check_strength(option: str, value: object) -> float:
    """Return an equivalent sample size or exponent if it can be computed with."""
    strength = check_positive(option, value)
    if not is_traced(strength) and not _WEAKEST <= strength <= _STRONGEST:
        raise InputError(f"{option} must lie between {_WEAKEST:g} and {_STRONGEST:g}, not {value}")
    return strength


def spread_term(cells: Cells) -> jax.Array:
    """The term of BDeu and BDs, which spread N' evenly over the cells of the family's table."""
    states = cells.parent_states if cells.seen_parent_states is None else cells.seen_parent_states
    per_parent_state = jnp.where(cells.of_parents, 1, cells.child_states)
    return kernels.log_gamma(cells.counts + cells.strength / (states * per_parent_state))


def supplied_term(cells: Cells) -> jax.Array:
    """The term of a cell that has an exponent of its own, which may be 0 where no case falls."""
    assert cells.prior_probability is not None
    exponent = cells.strength * cells.prior_probability
    return jnp.where(
        cells.counts != 0,
        kernels.log_gamma(cells.counts + exponent) - kernels.log_gamma(exponent),
        0,
    )


def constant_term(cells: Cells) -> jax.Array:
    cells_summed = jnp.where(cells.of_parents, cells.child_states, 1)
    return kernels.log_gamma(cells.counts + cells.strength * cells_summed)


class DirichletScore(Score):
    """A score that is Eq. 28 with its `fitting_priors`."""

    is_bayesian = True

    def score_counts(
        self, domain: Domain, families: Sequence[FamilyCounts], n_cases: float, device: str | None
    ) -> Floats:
        exponents = [each.exponents for each in families if each.exponents is not None]
        if len(exponents) < len(families):
            exponents = self.fitting_priors(domain, families)
        return evaluate(
            kernels.Formula(supplied_term), families, exponents, n_cases, len(domain), device
        )


class BD(DirichletScore):
    """The Bayesian Dirichlet score with explicit exponents (Heckerman et al. 1995, Eq. 28).

    Args:
        exponents: One number for every N'_ijk, or a function of a child's name and a tuple of its
            parents' names that returns positive N'_ijk, broadcastable to (*parents, child). The
            function is called once for each candidate family, which makes a search much slower.

    `kappa`, `structure_prior` and `arc_weights` are as in `Score`.

    Example:
        >>> BD(exponents=0.5)  # Jeffreys' prior on every row
        BD(exponents=0.5)
    """

    def __init__(
        self,
        *,
        exponents: float | Exponents,
        kappa: Kappa = 1.0,
        structure_prior: Centre = None,
        arc_weights: ArcWeights = None,
    ) -> None:
        super().__init__(kappa=kappa, structure_prior=structure_prior, arc_weights=arc_weights)
        self._function = exponents if callable(exponents) else None
        self._constant = 1.0 if callable(exponents) else check_strength("exponents", exponents)

    def exponents(self, domain: Domain, child: str, parents: Sequence[str]) -> Floats:
        shape = table_shape(domain, child, parents)
        if self._function is None:
            return np.full(shape, self._constant)
        given = self._function(child, tuple(parents))
        family = f"the exponents of {child!r} given [{listed(parents)}]"
        try:
            exponents = np.broadcast_to(np.asarray(given, np.float64), shape)
        except (TypeError, ValueError):
            raise InputError(f"{family} must be numbers that fit the shape {shape}") from None
        if not np.all((exponents >= _WEAKEST) & (exponents <= _STRONGEST)):
            raise InputError(f"{family} must lie between {_WEAKEST:g} and {_STRONGEST:g}")
        return exponents

    def settings(self) -> dict[str, Any]:
        return {"exponents": self._function or self._constant, **super().settings()}

    def formula(self) -> kernels.Formula:
        return kernels.Formula(constant_term if self._function is None else supplied_term)

    def check_traceable(self, domain: Domain) -> None:
        if self._function is not None:
            raise InputError("a function of exponents cannot be traced; jaxbn.arrays.fill takes it")

    def prior_strengths(self, names: Sequence[str]) -> Floats:
        return self._constant * np.ones(len(names))

    def _prior_probabilities(self, rows: EncodedRows) -> PriorProbabilities | None:
        return None if self._function is None else self._called_exponents

    def _prior_key(self) -> Hashable:
        return id(self._function)

    def _called_exponents(self, batch: Batch, family_of_row: Ints, all_states: Ints) -> Floats:
        rows, names = batch.rows, batch.rows.domain.variables
        first_column = [0, *itertools.accumulate(rows.sizes)]
        exponents = np.ones((len(all_states), rows.n_state_columns))
        for i, (child, mask) in enumerate(batch.families):
            ours = family_of_row == i
            states, parents = all_states[ours], bits(mask)
            # The state -1 picks the last entry: the only one, or the sum appended for the child.
            index = tuple(states[:, j] for j in (*parents, child))
            for added in (j for j in range(len(names) + 1) if j != child and j not in parents):
                more = names[added : added + 1]  # nothing, for the family as it is
                table = self.exponents(
                    rows.domain, names[child], [*(names[j] for j in parents), *more]
                )
                table = table.swapaxes(-1, -2) if more else table[..., None]
                table = np.concatenate([table, table.sum(axis=-2, keepdims=True)], axis=-2)
                columns = slice(first_column[added], first_column[added] + table.shape[-1])
                exponents[ours, columns] = table[index]
        return exponents


@register("k2")
class K2(BD):
    """BD with every exponent 1 (Cooper and Herskovits 1992). Not likelihood equivalent.

    Takes the structure-prior arguments of `Score`.

    Example:
        >>> K2(kappa=0.5)
        K2(kappa=0.5)
    """

    def __init__(
        self, *, kappa: Kappa = 1.0, structure_prior: Centre = None, arc_weights: ArcWeights = None
    ) -> None:
        super().__init__(
            exponents=1.0, kappa=kappa, structure_prior=structure_prior, arc_weights=arc_weights
        )

    def settings(self) -> dict[str, Any]:
        return Score.settings(self)


@register("bds")
class BDs(DirichletScore):
    """BDeu with N' spread over only the parent states that occur (Scutari 2016).

    On a sparse table BDeu spends most of N' on parent states that never occur, and this score does
    not. It is not likelihood equivalent.

    Args:
        ess: The equivalent sample size N', which is how many cases the prior is worth.

    `kappa`, `structure_prior` and `arc_weights` are as in `Score`.

    Example:
        >>> BDs(ess=10)
        BDs(ess=10.0)
    """

    price = "rises"

    def __init__(
        self,
        *,
        ess: float = 1.0,
        kappa: Kappa = 1.0,
        structure_prior: Centre = None,
        arc_weights: ArcWeights = None,
    ) -> None:
        super().__init__(kappa=kappa, structure_prior=structure_prior, arc_weights=arc_weights)
        self.ess = check_strength("ess", ess)

    def exponents(self, domain: Domain, child: str, parents: Sequence[str]) -> Floats:
        """The exponents if every parent state occurs, which are those of BDeu."""
        return float(self.ess) * super().exponents(domain, child, parents)

    def fitting_priors(self, domain: Domain, families: Sequence[FamilyCounts]) -> list[Floats]:
        occurs = [each.counts.sum(axis=-1, keepdims=True) > 0 for each in families]
        cells = map(np.broadcast_to, occurs, (each.counts.shape for each in families))
        return [each * self.ess / max(1, each.sum()) for each in cells]

    def formula(self) -> kernels.Formula:
        return kernels.Formula(spread_term, needs_seen_states=True)

    def prior_strengths(self, names: Sequence[str]) -> Floats:
        return self.ess * np.ones(len(names))  # type: ignore[no-any-return]
