"""The gradient of an answer by every parameter of a network.

In a discrete network the probability of the evidence is a polynomial in the tables' entries
(Darwiche 2003), and so is that of the evidence with the target's state. The answer is their ratio.
The derivative of either's logarithm by an entry is that cell's posterior, divided by the entry.

In a mixed network, the answer's gradient is the posterior covariance of the target with the
gradient of the log density (Fisher's identity). The posterior is a mixture of normals and a linear
family's log density is quadratic, so that covariance has a closed form, which JAX differentiates.
"""

import dataclasses
import math
from typing import Any, NamedTuple

import numpy as np

from jaxbn._deferred import jax, jit, jnp, kernels
from jaxbn.continuous import Categorical, LinearGaussian, Logistic
from jaxbn.continuous.internal import Neural, with_levels_moved
from jaxbn.core import InputError, Network
from jaxbn.core.internal import Floats
from jaxbn.inference._engines import Block, Method, question_for
from jaxbn.inference._factors import Factors
from jaxbn.inference._ranking import Inquiry

_GRID = np.linspace(-8, 8, 257)
"""The standard scores at which a normal is summed over, where the target has a transform."""

_NUDGE = 1e-4
_FOR_A_ZERO = 1e-100
"""An entry of 0 is raised to this, so that its cell has a posterior to divide."""


class TableGradient(NamedTuple):
    """Derivatives by each entry of a table, with its other entries held fixed."""

    answer: Floats
    log_evidence: Floats


def discrete_gradients(
    network: Network, inquiry: Inquiry, state: str, log_evidence: float, device: str | None
) -> dict[str, TableGradient]:
    """The gradients by the tables that can matter. Those by all others are 0."""
    factors, evidence, domain = Factors.of(network), inquiry.evidence, network.domain
    tables = tuple(np.maximum(table, _FOR_A_ZERO) for table in factors.tables)
    target, on = domain.index(inquiry.target), device and kernels.choose_device(device)
    is_chosen = np.array(domain.states(inquiry.target)) == state
    with_state = (*tables[:target], tables[target] * is_chosen, *tables[target + 1 :])
    (part, log_part), (whole, log_whole) = (
        question_for(evidence, factors._replace(tables=each), [target]).families(on)
        for each in (with_state, tables)
    )
    if log_whole + evidence.log_scale > log_evidence + 1e-6:
        raise InputError("the evidence favours an impossible case too strongly for a gradient")
    answer = math.exp(log_part - log_whole)
    return {
        name: TableGradient(answer * (part[v] - whole[v]) / tables[v], whole[v] / tables[v])
        for v, name in enumerate(domain)
        if v in whole and name not in evidence.was_set
    }


class MixedGradients:
    """The gradients of one answer in a mixed network.

    Attributes:
        approximate: Whether any so far was estimated from samples.
    """

    def __init__(
        self, network: Network, inquiry: Inquiry, state: str | None, method: Method
    ) -> None:
        self._network, self._target, self._state = network, inquiry.target, state
        self._method, self.approximate = method, False
        self._evidence = inquiry.evidence
        self.needed = {inquiry.target, *inquiry.given, *inquiry.soft}
        for name in reversed(network.dag.order):
            if name in self.needed and name not in inquiry.do:
                self.needed.update(network.dag.parents(name))
        self.needed -= inquiry.do.keys()
        self._block = self._posterior(network)
        self._expansion = self._expanded(self._block)
        self._answer = float(self._block.weights[0] @ self._expansion[0])

    def _posterior(self, network: Network) -> Block:
        block = self._method.block(network, self._evidence, [self._target, *self.needed])
        self.approximate |= block.approximate
        return block

    def _expanded(self, block: Block) -> Floats:
        """[3, components] the means of f, f z and f (z² - 1).

        Here f is what the answer is the mean of, and z is the target's standard score.
        """
        means, domain = block.of(self._target)[0], self._network.domain
        if self._state is not None:
            return np.outer([1, 0, 0], means == domain.state_index(self._target, self._state))
        transform, sds = domain.numeric[self._target], block.sd(self._target)[0]
        if transform.kind == "none" or not sds.any():
            return np.array([transform.inverse(means), sds, np.zeros_like(sds)])
        if transform.kind == "log":
            return np.asarray(np.exp(means + sds**2 / 2) * sds ** np.arange(3)[:, None])
        masses = np.exp(-(_GRID**2) / 2)
        polynomials = np.array([np.ones_like(_GRID), _GRID, _GRID**2 - 1]) * masses / masses.sum()
        return np.asarray(polynomials @ transform.inverse(means + sds * _GRID[:, None]))

    def _states(self, block: Block, names: tuple[str, ...]) -> tuple[Any, ...]:
        return tuple(block.of(name)[0].astype(np.intp) for name in names)

    def of_table(self, name: str, family: Categorical) -> TableGradient:
        block, table, values = self._block, family.table, self._expansion[0]
        if not table.all():
            # The posterior never visits a zero, so it is taken under a table that has none.
            table = (table + 1 / table.shape[-1]) / 2
            smoothed = dataclasses.replace(family, table=table)
            block = self._posterior(self._network.with_families({name: smoothed}))
            values = self._expanded(block)[0]
        weights = block.weights[0] * math.exp(block.log_evidence[0] - self._block.log_evidence[0])
        sums, cells = np.zeros((2, *table.shape)), self._states(block, (*family.parents, name))
        np.add.at(sums[0], cells, weights * (values - self._answer))
        np.add.at(sums[1], cells, weights)
        return TableGradient(*sums / table)

    def of_linear(self, name: str, family: LinearGaussian) -> Floats:
        """[..., coefficients + 1] by the coefficients, and last by the sd."""
        block, members = self._block, (*family.numeric_parents, name)
        [weights], (level, first, second) = block.weights, self._expansion
        means = np.column_stack([np.ones_like(weights), *(block.of(n)[0] for n in members)])
        loadings = np.stack([block.loadings(each)[0] for each in members], axis=1)
        loadings = np.pad(loadings, [(0, 0), (1, 0), (0, 0)])
        with_target = np.zeros_like(means)
        if self._state is None and block.factors.shape[-1]:
            direction = block.loadings(self._target)[0] / block.sd(self._target)[0][:, None]
            with_target = (loadings @ direction[..., None])[..., 0]
        rows = np.zeros(len(weights), np.intp)
        for size, states in zip(
            family.sd.shape, self._states(block, family.discrete_parents), strict=True
        ):
            rows = rows * size + states
        parameters = np.append(family.coefficients, family.sd[..., None], axis=-1)
        tilts = weights * np.array([level - self._answer, first, second])
        arrays = rows, tilts, means, loadings @ loadings.mT, with_target
        flat = self._run(_linear_gradient, parameters.reshape(family.sd.size, -1), *arrays)
        return flat.reshape(parameters.shape)

    def of_logistic(self, name: str, family: Logistic) -> Floats:
        """By the coefficients. The posterior has points, wherever a numeric parent is unknown."""
        block = self._block
        [weights], states = block.weights, self._states(block, (*family.discrete_parents, name))
        columns = [np.ones_like(weights), *(block.of(n)[0] for n in family.numeric_parents)]
        columns += [np.eye(int(n))[k] for n, k in zip(family.parent_sizes, states, strict=False)]
        tilts = weights * (self._expansion[0] - self._answer)
        arrays = np.column_stack(columns), states[-1], tilts
        return self._run(_logistic_gradient, family.coefficients, *arrays)

    def of_levels(self, name: str, family: Neural, n_levels: int) -> tuple[Floats, float]:
        """By each level of a flexible family, and the residual deviation on their scale."""
        [weights] = self._block.weights
        cells = {each: self._block.of(each)[0] for each in (*family.parents, name)}
        latent = family.latent(cells, 1)
        unit = 1.0 if latent is None else float((weights * latent.moments()[1]).sum())
        tilts, slopes = weights * (self._expansion[0] - self._answer), []
        for nudge in _NUDGE * unit * np.eye(n_levels):
            up, down = (
                with_levels_moved(family, each).log_prob(cells[name], cells)
                for each in (nudge, -nudge)
            )
            slopes.append(tilts @ (up - down) / (2 * _NUDGE * unit))
        return np.array(slopes), unit

    def _run(self, function: Any, *arrays: Any) -> Floats:
        placed = kernels.put(arrays, self._method.device or kernels.choose_device())
        with kernels.float64():
            return np.asarray(kernels.fetch(function(*placed)))


@jit
def _linear_gradient(
    parameters: Any, rows: Any, tilts: Any, means: Any, covariances: Any, with_target: Any
) -> Any:
    """The last three have an axis for the components, then for 1, the parents and the child."""

    def covariance_with_log_density(parameters: Any) -> Any:
        sd, line = parameters[rows, -1], parameters[rows, :-1]
        contrast = jnp.pad(-line, [(0, 0), (0, 1)], constant_values=1)  # gives the residual
        mean, shared = (contrast * means).sum(axis=1), (contrast * with_target).sum(axis=1)
        variance = (contrast[:, :, None] * covariances * contrast[:, None, :]).sum(axis=(1, 2))
        squares = jnp.stack([mean**2 + variance, 2 * mean * shared, shared**2])
        return -(tilts * squares / (2 * sd**2)).sum() - (tilts[0] * jnp.log(sd)).sum()

    return jax.grad(covariance_with_log_density)(parameters)


@jit
def _logistic_gradient(coefficients: Any, design: Any, states: Any, tilts: Any) -> Any:
    def covariance_with_log_density(coefficients: Any) -> Any:
        logs = jax.nn.log_softmax(design @ coefficients)
        return (tilts * jnp.take_along_axis(logs, states[:, None], axis=1)[:, 0]).sum()

    return jax.grad(covariance_with_log_density)(coefficients)
