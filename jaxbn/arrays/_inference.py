"""Probabilities of rows, marginals and samples, as differentiable functions of the parameters.

A variable that no row lacks is looked up. Each other discrete one is summed out, and the numbers
that are missing are integrated out together, which is exact where their families are linear.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxbn.arrays._cases import Cases, checked
from jaxbn.arrays._factors import Factor, planned, total
from jaxbn.arrays._structure import Parameters, Structure
from jaxbn.arrays._tracing import compiled, on_device
from jaxbn.core import InputError
from jaxbn.core.internal import Categorical, check_integer, label, listed

_CELLS_AT_ONCE = 2**24
"""Rows are taken in blocks that need about so many numbers."""


def log_prob(structure: Structure, parameters: Parameters, cases: Cases) -> Array:
    """[rows] ln of the probability or density of each row's cells, with missing ones summed out.

    A cell that was set by intervention adds no term. An impossible row has -inf and no gradient.
    The rows' weights play no part. A missing number must be linear and normal, and so must its
    children.

    Example:
        >>> from jaxbn import arrays
        >>> structure, parameters = arrays.split("asia")
        >>> rows = arrays.cases({"smoke": ["yes"]}, structure)
        >>> round(float(jnp.exp(log_prob(structure, parameters, rows))[0]), 4)
        0.5
    """
    return _log_prob(structure, parameters, checked(cases, structure.domain))


@compiled()
def _log_prob(structure: Structure, parameters: Parameters, cases: Cases) -> Array:
    logs = _Rows(structure, cases, structure.variables).each(
        lambda rows: rows.total(parameters).logs, cases
    )
    return jnp.where(cases.is_sound(), logs, jnp.nan)


def marginals(
    structure: Structure,
    parameters: Parameters,
    log_evidence: Any = None,
    cases: Cases | None = None,
) -> Any:
    """Each discrete variable's exact posterior, given soft evidence.

    Args:
        structure, parameters: As `split` gives them.
        log_evidence: For any discrete variables, by name, [..., states] ln p(what was seen |
            state). Only differences between states matter, and -inf rules a state out. It may
            instead be one [..., variables, most states] array, whose padding is ignored.
        cases: Cells that were seen or set as well, one row for each [rows, states] of evidence.

    Returns:
        The probabilities in the same form as the evidence, with zeros for padding. They are NaN
        where the evidence is impossible.

    Example:
        >>> from jaxbn import arrays
        >>> found = marginals(*arrays.split("asia"), {"smoke": [0.0, -jnp.inf]})
        >>> round(float(found["bronc"][0]), 4)
        0.6
    """
    domain = structure.domain
    if isinstance(log_evidence, Mapping | None):
        given: Any = {label(k): on_device(v, float) for k, v in (log_evidence or {}).items()}
        for name, logs in given.items():
            if logs.shape[-1:] != (size := len(domain.states(name)),):
                raise InputError(f"the evidence on {name!r} needs a last axis of {size} states")
    elif (given := on_device(log_evidence, float)).shape[-2:] != (len(domain), domain.sizes.max()):
        raise InputError(f"log_evidence must end in the axes ({len(domain)}, {domain.sizes.max()})")
    return _marginals(structure, parameters, given, cases and checked(cases, domain))


@compiled()
def _marginals(
    structure: Structure, parameters: Parameters, given: Any, cases: Cases | None
) -> Any:
    domain, discrete = structure.domain, structure.domain.discrete
    sizes = {name: len(domain.states(name)) for name in discrete}
    soft = (
        given
        if isinstance(given, dict)
        else {v: given[..., i, : sizes[v]] for i, v in enumerate(domain)}
    )
    lead = jnp.broadcast_shapes(
        *(x.shape[:-1] for x in soft.values()), () if cases is None else cases.weights.shape
    )
    n, needed = math.prod(lead), structure.variables
    if cases is None:
        needed = tuple(
            name for name in domain if name in {*discrete, *structure.dag.ancestors(*discrete)}
        )
        values = jnp.zeros((n, len(domain))) if domain.numeric else None
        cases = Cases(
            domain, (), jnp.zeros((n, len(domain)), int), values, jnp.ones(n), None
        ).hide()
    elif lead != cases.weights.shape:
        raise InputError(f"the evidence must have one row for each case, not the shape {lead}")
    soft = {
        v: jnp.broadcast_to(soft.get(v, 0.0), (*lead, k)).reshape(n, k) for v, k in sizes.items()
    }
    rows = _Rows(structure, cases.hide(*discrete, where=False), needed)

    def posteriors(rows: _Rows, soft: dict[str, Array]) -> dict[str, Array]:
        # A marginal is the derivative of ln p(evidence) by the logarithm of its own evidence.
        def logs(tilts: dict[str, Array]) -> Array:
            factors = [Factor.of_logs([v], (soft[v] + tilts[v]).T) for v in soft]
            return rows.total(parameters, factors).logs

        found, pull_back = jax.vjp(logs, jax.tree.map(jnp.zeros_like, soft))
        is_possible = ((found > -jnp.inf) & rows.cases.is_sound())[:, None]
        return {
            v: jnp.where(is_possible, p, jnp.nan)
            for v, p in pull_back(jnp.ones_like(found))[0].items()
        }

    # Taking off each peak keeps the precision that a large common term would cost.
    soft = {
        v: x - lax.stop_gradient(jnp.nan_to_num(x.max(axis=1, keepdims=True), neginf=0))
        for v, x in soft.items()
    }
    found = {v: p.reshape(*lead, -1) for v, p in rows.each(posteriors, rows.cases, soft).items()}
    if isinstance(given, dict):
        return found
    widths = [[(0, 0)] * len(lead) + [(0, given.shape[-1] - k)] for k in sizes.values()]
    return jnp.stack([jnp.pad(found[v], each) for v, each in zip(sizes, widths, strict=True)], -2)


class _Rows:
    """The factors of some rows, for the families of the `needed` variables."""

    def __init__(self, structure: Structure, cases: Cases, needed: Sequence[str]) -> None:
        self._structure, self.cases, self._needed = structure, cases, needed
        domain, dag, gaps = structure.domain, structure.dag, {*cases.gaps} & {*needed}
        self._sizes = {
            v: len(domain.states(v)) for v in needed if v in gaps and v not in domain.numeric
        }
        # A missing number without children drops out by itself.
        self._numbers = [
            v
            for v in needed
            if v in gaps and v in domain.numeric and {*dag.children(v)} & {*needed}
        ]
        self._joined = [v for v in needed if {v, *dag.parents(v)} & {*self._numbers}]
        self._groups = [[v] for v in needed if v not in self._joined] + [self._joined] * bool(
            self._joined
        )
        self._order, cells = planned(self._sizes, [*map(self._scope, self._groups)])
        states = math.prod(map(self._sizes.__getitem__, self._scope(self._joined)))
        self._cells = cells + states * len(self._joined) * len(self._numbers)

    def each(self, function: Callable[..., Any], cases: Cases, *others: Any) -> Any:
        """`function(rows, *others)`, in blocks of rows if they would not fit at once."""
        n_rows, at_once = len(cases.codes), max(1, _CELLS_AT_ONCE // self._cells)
        if n_rows <= at_once:
            return function(self, *others)
        n_blocks = -(-n_rows // at_once)
        picked = np.minimum(np.arange(n_blocks * -(-n_rows // n_blocks)), n_rows - 1).reshape(
            n_blocks, -1
        )

        @jax.checkpoint
        def block(part: Any) -> Any:
            return function(_Rows(self._structure, part[0], self._needed), *part[1:])

        found = lax.map(block, jax.tree.map(lambda x: x[picked], (cases, *others)))
        return jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:])[:n_rows], found)

    def _scope(self, children: Sequence[str]) -> tuple[str, ...]:
        members = (v for child in children for v in (*self._structure.dag.parents(child), child))
        return tuple(dict.fromkeys(v for v in members if v in self._sizes))

    def total(self, parameters: Parameters, more: Sequence[Factor] = ()) -> Factor:
        """[rows] the sum of the product of all the factors, and these too."""
        families = self._structure.families(parameters)
        jacobian = sum(map(self.cases.log_jacobian, self._needed), jnp.zeros(len(self.cases.codes)))
        factors = [*more, Factor.of_logs((), jacobian)]
        for name, size in self._sizes.items():
            codes, is_missing = self.cases.column(name)
            is_open = is_missing | (codes == jnp.arange(size)[:, None])
            factors.append(Factor((name,), is_open.astype(float), jnp.zeros((1, 1))))
        factors += [self._factor({v: families[v] for v in group}) for group in self._groups]
        return total(factors, self._order)

    def _factor(self, families: Mapping[str, Any]) -> Factor:
        scope, cases = self._scope([*families]), self.cases
        grid = np.indices([*map(self._sizes.__getitem__, scope), 1], sparse=True)
        members = {v for child, each in families.items() for v in (child, *each.parents)}
        cells: dict[str, Any] = {v: cases.column(v)[0] for v in members}
        cells.update(zip(scope, map(jnp.asarray, grid), strict=False))
        shape = (*map(self._sizes.__getitem__, scope), -1)

        def full(array: Array) -> Array:
            return jnp.broadcast_to(array, jnp.broadcast_shapes(array.shape, (*shape[:-1], 1)))

        [(child, family), *_] = families.items()
        if child not in self._joined and isinstance(family, Categorical):
            values: Any = family.table[(*family.parent_states(cells), cells[child])]
            if cases.intervened is not None:
                values = jnp.where(cases.was_set(child), self._when_set(child), values)
            return Factor.of(scope, full(values))
        logs: Any = 0
        if child in self._joined:
            cells, logs = self._integrated(families, cells)
        for child, family in families.items():
            own = family.log_prob(cells[child], cells)
            logs += jnp.where(self._counts(child), own, jnp.log(self._when_set(child)))
        return Factor.of_logs(scope, full(logs))

    def _when_set(self, child: str) -> Any:
        """A discrete variable that was set to an unknown state is uniform."""
        return jnp.where(self.cases.column(child)[1], 1 / self._sizes.get(child, 1), 1)

    def _counts(self, child: str) -> Array:
        """[rows] whether a variable's family adds a term."""
        is_missing, was_set = self.cases.column(child)[1], self.cases.was_set(child)
        if child not in self._structure.domain.numeric:
            return ~was_set
        return jnp.where(is_missing, child in self._numbers, ~was_set)

    def _integrated(
        self, families: Mapping[str, Any], cells: dict[str, Array]
    ) -> tuple[dict[str, Array], Array]:
        """The cells with each missing number at its mode, and ln of the volume around that."""
        if odd := [name for name, each in families.items() if not each.is_linear]:
            raise InputError(
                f"the missing numbers of {listed(self._numbers)} cannot be summed out exactly, "
                f"because {listed(odd)} is not linear and normal"
            )
        is_missing = jnp.stack([self.cases.column(name)[1] for name in self._numbers], axis=-1)
        rows, residuals = [], []
        for child, family in families.items():
            line, sd = family.linear(cells)
            scale = self._counts(child) / sd
            slopes = {name: -line[..., i] for i, name in enumerate(family.numeric_parents, 1)}
            terms = [(slopes | {child: 1}).get(name, 0) * scale for name in self._numbers]
            rows.append(jnp.stack(jnp.broadcast_arrays(*terms), axis=-1) * is_missing)
            residuals.append((cells[child] - family.mean(cells)) * scale)
        design, gaps = (
            jnp.stack(jnp.broadcast_arrays(*rows), -2),
            jnp.stack(jnp.broadcast_arrays(*residuals), -1),
        )
        precision = jnp.einsum("...ei,...ej->...ij", design, design, precision="highest")
        factor = jnp.linalg.cholesky(
            precision + ~is_missing[..., None] * jnp.eye(len(self._numbers))
        )
        pull = (design * gaps[..., None]).sum(axis=-2)
        factor = jnp.broadcast_to(factor, (*pull.shape, pull.shape[-1]))
        steps = jax.scipy.linalg.cho_solve((factor, True), pull[..., None])[..., 0]
        moved = {name: cells[name] - steps[..., i] for i, name in enumerate(self._numbers)}
        volume = is_missing * math.log(2 * math.pi) / 2 - jnp.log(factor.diagonal(0, -2, -1))
        return cells | moved, volume.sum(axis=-1)


def sample(structure: Structure, parameters: Parameters, key: Array, n: int) -> Cases:
    """Draw `n` cases, each variable given its parents.

    A number is a differentiable function of the parameters, given the key.

    Example:
        >>> from jaxbn import arrays
        >>> sample(*arrays.split("asia"), jax.random.key(0), 100).codes.shape
        (100, 8)
    """
    return _sample(structure, parameters, key, check_integer("n", n))


class _Generator:
    """What a family asks of NumPy's generator, from a key."""

    def __init__(self, key: Array) -> None:
        self._key = key

    def _next(self) -> Any:
        self._key, key = jax.random.split(self._key)
        return key

    def random(self, shape: tuple[int, ...]) -> Array:
        return jax.random.uniform(self._next(), shape)

    def standard_normal(self, shape: tuple[int, ...]) -> Array:
        return jax.random.normal(self._next(), shape)


@compiled("n")
def _sample(structure: Structure, parameters: Parameters, key: Array, n: int) -> Cases:
    domain, families = structure.domain, structure.families(parameters)
    cells: dict[str, Any] = {}
    for name in structure.dag.order:
        rng = _Generator(jax.random.fold_in(key, domain.index(name)))
        cells[name] = families[name].sample(rng, cells, (n,))
    zeros = jnp.zeros(n, jnp.int32)
    codes = jnp.stack(
        [zeros if v in domain.numeric else cells[v].astype(jnp.int32) for v in domain], 1
    )
    numbers = [
        domain.numeric[v].inverse(cells[v]) if v in domain.numeric else zeros for v in domain
    ]
    return Cases(
        domain, (), codes, jnp.stack(numbers, 1) if domain.numeric else None, jnp.ones(n), None
    )
