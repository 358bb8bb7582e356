"""Which parameters an answer is most sensitive to.

When one probability moves, the others of its row move in proportion, so that they still sum to 1.
The answer is then a ratio of two linear functions of that probability (Coupé and van der Gaag
2002). One gradient fixes both, so it gives the exact answer after a step of any size. For a
coefficient or a deviation, the answer after a step is read from the tangent.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from jaxbn.continuous import Categorical, Flexible, LinearGaussian, Logistic
from jaxbn.continuous.internal import Neural
from jaxbn.core import Domain, InputError, Network
from jaxbn.core.internal import Floats, check_positive
from jaxbn.inference._engines import Method
from jaxbn.inference._evidence import Evidence, States
from jaxbn.inference._gradients import MixedGradients, TableGradient, discrete_gradients
from jaxbn.inference._ranking import Inquiry, Ranking, answer_in, answer_in_words, state_of_interest

DEFAULT_STEP = 0.25
"""It multiplies a probability's odds by about 1.3."""

LARGEST_STEP = 20.0
"""A step of this size in log odds makes nearly any probability 0 or 1."""

_ROUNDING = 1e-13
"""A swing of less than this share of the answer is rounding error."""


class _Row(NamedTuple):
    variable: str
    given: str
    term: str
    value: float
    derivative: float
    lowered: float
    raised: float

    @property
    def swing(self) -> float:
        return abs(self.raised - self.lowered)


@dataclass(frozen=True, eq=False, repr=False)
class ParameterSensitivity(Ranking):
    """How an answer depends on each parameter. `parameter_sensitivity` returns one.

    Attributes:
        target: The variable.
        state: The state whose probability is the answer, or None if the answer is a mean.
        answer: The answer with the parameters as they are.
        step: How far each parameter was moved.
        rows: A named tuple for each parameter, with first the one whose step moves the answer most.
            It has the `variable`, the parents' states as text in `given`, the `term`, the
            parameter's `value`, the answer's `derivative` by it, and the answer once it is
            `lowered` or `raised` by a step. A probability's term is its state. In a logistic
            regression, `given` is the variable's own state. A flexible family's only term is
            "(level)", as its weights mean nothing one by one. That is an amount, now 0, which is
            added to every case's normal score, or to one state's log odds.
        approximate: Whether any figure is an estimate from samples.
    """

    target: str
    state: str | None
    answer: float
    step: float
    rows: tuple[_Row, ...]
    approximate: bool
    _domain: Domain
    _tables: frozenset[str]

    def _table(self) -> tuple[tuple[str, ...], tuple[_Row, ...]]:
        return _Row._fields, self.rows

    def caption(self) -> str:
        asked = answer_in_words(self.target, self.state)
        return f"How {asked} = {self.answer:.4g} moves with a step of {self.step:g} in a parameter"

    def listed(self) -> list[_Row]:
        """Internal: the rows that move the answer. Of two probabilities, the first will do."""
        states = {name: self._domain.states(name) for name in self._tables}
        mirrors = {(name, each[1]) for name, each in states.items() if len(each) == 2}
        return [
            row
            for row in self.rows
            if row.swing > _ROUNDING * abs(self.answer) and (row.variable, row.term) not in mirrors
        ]

    def label(self, row: _Row) -> str:
        if row.variable in self._tables:
            return f"P({row.variable}={row.term}{row.given and ' | '}{row.given})"
        return f"{row.variable}: {row.term}{row.given and ' | '}{row.given}"


def parameter_sensitivity(
    network: Any,
    target: object,
    state: object = None,
    *,
    given: States = None,
    do: States = None,
    soft: States = None,
    step: float = DEFAULT_STEP,
    draws: int | None = None,
    seed: int = 0,
    device: str | None = None,
) -> ParameterSensitivity:
    """The derivative of an answer by every parameter at once, and the answer after a step in each.

    Args:
        network: A network, a network file or an example's name.
        target: The variable that is asked about.
        state: The answer is this state's probability. Default: the most probable state, or for a
            numeric target its mean.
        given, do, soft: The evidence, as in `query`.
        step: How far a parameter is moved each way. A probability moves by this much in log odds,
            and a deviation in its logarithm. A coefficient moves a typical case's mean by this many
            residual deviations, or its log odds by this much.
        draws, seed: As in `query`, for a mixed network that has no exact answer.
        device: "cpu" or "gpu". Default: the CPU.

    Raises:
        TooLargeError: If a discrete network is too dense for an exact answer.

    Example:
        >>> first = parameter_sensitivity("asia", "bronc", "yes", given={"smoke": "no"}).rows[0]
        >>> first.variable, first.given, round(first.derivative, 6)
        ('bronc', 'smoke=no', 1.0)
    """
    step = check_positive("step", step, LARGEST_STEP)
    inquiry = Inquiry.of(network, target, given, do, soft, draws=draws, seed=seed, device=device)
    if len(inquiry.mixture) > 1:
        raise InputError("a mixture has no parameters of its own; ask about one of its networks")
    [net] = inquiry.mixture.networks
    exactly = {"method": "exact"} if net.is_tabular else {}
    posterior = inquiry.posterior(options=inquiry.options | exactly)
    chosen = state_of_interest(posterior, state)
    moves = _Moves(net.domain, answer_in(posterior, chosen), step, chosen is not None)
    if not net.is_tabular:
        method = Method("auto", draws, seed, device)
        gradients = MixedGradients(net, inquiry, chosen, method)
        rows, is_estimate = list(_of_mixed(net, gradients, moves, method)), gradients.approximate
    else:
        assert chosen is not None
        by_table = discrete_gradients(net, inquiry, chosen, posterior.log_evidence, device)
        rows, is_estimate = [], False
        for name, table in net.tables.items():
            rows += moves.of_table(name, net.dag.parents(name), table, by_table.get(name))
    tables = frozenset(net.tables)
    # Rounding leaves rows that tie, such as the two of a binary variable, in the network's order.
    rows.sort(key=lambda row: -float(f"{row.swing:.9g}"))
    return ParameterSensitivity(
        inquiry.target, chosen, moves.answer, step, tuple(rows), is_estimate, net.domain, tables
    )


@dataclass(frozen=True)
class _Moves:
    """Turns gradients into rows."""

    domain: Domain
    answer: float
    step: float
    is_probability: bool

    def of_table(
        self, name: str, parents: Sequence[str], table: Floats, gradient: TableGradient | None
    ) -> Iterator[_Row]:
        n = table.shape[-1]
        others = 1 - np.eye(n)
        rest = table @ others  # not 1 less the entry, which would lose a small rest

        def covarying(slopes: Floats) -> Floats:
            # Where the others are all 0, they share equally what the entry gives up.
            equally = slopes @ others / (n - 1)
            given_up: Floats = np.divide((slopes * table) @ others, rest, equally, where=rest > 0)
            return slopes - given_up

        zeros = np.zeros_like(table)
        slope, bend = (zeros, zeros) if gradient is None or n == 1 else map(covarying, gradient)
        ends = []
        for factor in (math.exp(-self.step), math.exp(self.step)):
            move = table * rest * (factor - 1) / (rest + table * factor)
            ends.append(self.answer + slope * move / (1 + bend * move))
        return self._rows(
            name, self.joint_states(parents), self.domain.states(name), table, slope, *ends
        )

    def of_terms(
        self,
        name: str,
        conditions: Sequence[str],
        terms: Sequence[str],
        values: Floats,
        slopes: Floats,
        moves: tuple[Floats, Floats],
    ) -> Iterator[_Row]:
        ends = (self.answer + slopes * move for move in moves)
        return self._rows(name, conditions, terms, values, slopes, *ends)

    def joint_states(self, parents: Sequence[str]) -> list[str]:
        named = ([f"{each}={state}" for state in self.domain.states(each)] for each in parents)
        return list(map(", ".join, itertools.product(*named)))

    def _rows(
        self, name: str, conditions: Sequence[str], terms: Sequence[str], *arrays: Floats
    ) -> Iterator[_Row]:
        values, slopes, *ends = arrays
        ends = [each.clip(0, 1) if self.is_probability else each for each in ends]
        numbers = np.stack([values, slopes, *ends], axis=-1).reshape(-1, 4).tolist()
        for (given, term), each in zip(itertools.product(conditions, terms), numbers, strict=True):
            yield _Row(name, given, term, *each)


def _of_mixed(
    network: Network, gradients: MixedGradients, moves: _Moves, method: Method
) -> Iterator[_Row]:
    sizes, step = _typical_sizes(network, method), moves.step
    for name, family in network.families.items():
        matters, discrete = name in gradients.needed, family.discrete_parents
        if isinstance(family, Categorical):
            gradient = gradients.of_table(name, family) if matters else None
            yield from moves.of_table(name, discrete, family.table, gradient)
            continue
        if isinstance(family, Neural):
            conditions = [""] if isinstance(family, Flexible) else moves.joint_states([name])
            zeros = np.zeros(len(conditions))
            slopes, unit = gradients.of_levels(name, family, len(zeros)) if matters else (zeros, 1)
            ends = zeros - step * unit, zeros + step * unit
            yield from moves.of_terms(name, conditions, ["(level)"], zeros, slopes, ends)
            continue
        if not isinstance(family, LinearGaussian | Logistic):
            continue  # its numbers mean nothing one by one
        terms = ["(intercept)", *family.numeric_parents]
        steps = step / np.array([1, *(sizes[parent] for parent in family.numeric_parents)])
        if isinstance(family, LinearGaussian):
            values = np.append(family.coefficients, family.sd[..., None], axis=-1)
            slopes = gradients.of_linear(name, family) if matters else np.zeros_like(values)
            down = np.append(-steps, math.expm1(-step)) * family.sd[..., None]
            up = np.append(steps, math.expm1(step)) * family.sd[..., None]
            conditions, terms = moves.joint_states(discrete), [*terms, "(sd)"]
        else:
            values = family.coefficients.T
            slopes = gradients.of_logistic(name, family).T if matters else np.zeros_like(values)
            terms += [each for parent in discrete for each in moves.joint_states([parent])]
            up = np.pad(steps, (0, len(terms) - len(steps)), constant_values=step)
            conditions, down = moves.joint_states([name]), -up
        rows = moves.of_terms(name, conditions, terms, values, slopes, (down, up))
        if not isinstance(family, LinearGaussian):
            # The terms of first states are 0 by convention, and are no parameters.
            firsts = {moves.joint_states([each])[0] for each in (name, *discrete)}
            rows = (row for row in rows if row.value or not firsts & {row.given, row.term})
        yield from rows


def _typical_sizes(network: Network, method: Method) -> dict[str, float]:
    """Each numeric parent's root mean square without evidence, on the scale of its transform."""
    parents = tuple(name for name in network.domain.numeric if network.dag.children(name))
    block = method.block(network, Evidence(network.domain), parents)
    return {
        name: math.sqrt((block.weights * (block.of(name) ** 2 + block.sd(name) ** 2)).sum())
        for name in parents
    }
