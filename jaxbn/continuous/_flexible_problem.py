"""One flexible family on its way into training and out again.

Least squares gives each family its start and its scale, and the network learns only what that
leaves. Its inputs are partly whitened, and its outputs are in units of the residual, so that one
learning rate suits a weak relation and a nearly exact one. An eighth of the rows is held out to say
when to stop.
"""

import math
from typing import Any, NamedTuple, Protocol

import numpy as np

from jaxbn._deferred import jax, jnp, kernels
from jaxbn.continuous._calibration import calibrated, level_moves
from jaxbn.continuous._flexible import (
    COMPONENTS,
    FAR,
    INPUTS,
    Flexible,
    FlexibleCategorical,
    Logistics,
    Neural,
    hidden_units,
    intervals,
    numeric_inputs,
)
from jaxbn.continuous._local_model import Names, family_rows
from jaxbn.continuous._logistic import log_softmax
from jaxbn.continuous._scale import Scale, is_ordered, smooth_scales
from jaxbn.core import Dataset, Domain
from jaxbn.core.internal import Floats

_UNITS = 32
_PRECISION_OF_UNITS, _PRECISION_OF_READOUT = 2.0, 6.0
_PRECISION_OF_LINES, _PRECISION_OF_ODDS, _RIDGE = 100.0, 2.0, 50.0
"""Of the weights' normal priors. They were chosen on four of the tables in docs/benchmarks.md."""
_LEAST_SHARE_OF_PRECISION = 0.15
"""The units' precision falls with the share that a line leaves, as a close relation needs finer
curves."""
_WHITENING_POWER = 0.3
"""With 0.5, every direction among collinear inputs would get unit variance."""
_INDICATOR, _INDICATOR_OF_ORDERED = 1.5, 0.45
FOLDS, _ROBUST_STEPS = 8, 5
BUFFERS = (2**13, 2**15, 2**17)
"""The rows that training may use. A longer table is sampled."""
LARGE_HEAP = 0.05
_LEAST_SHARE_FOR_A_TREND = 0.5
"""Of the child's variance, which a line must explain to be followed beyond the parents' range."""


class Scales(Protocol):
    """What the families of one table share."""

    def scale(self, name: str) -> Scale: ...

    def parent_line(self, name: str) -> tuple[Floats, Floats, Floats]: ...


class Fitted(NamedTuple):
    """A family, some rows that it was not trained on, and its log probability of each."""

    family: Neural
    held_out: Dataset
    logs: Floats


def _outputs(parameters: Any, inputs: Any) -> Any:
    sums = parameters["weights"].T @ inputs.T + parameters["biases"][:, None]
    return sums[_UNITS:] + parameters["readout"].T @ hidden_units(sums[:_UNITS])


def of_scores(parameters: Any, rows: Any) -> Any:
    inputs, ends = rows
    return Logistics.of(_outputs(parameters, inputs)).log_mass(*ends.T)


def of_states(parameters: Any, rows: Any) -> Any:
    inputs, states = rows
    logs = jax.nn.log_softmax(_outputs(parameters, inputs), axis=0)
    return jnp.where(jnp.arange(len(logs))[:, None] == states, logs, 0).sum(axis=0)


def _least_squares(inputs: Floats, targets: Floats, weights: Floats, ridge: float) -> Floats:
    products = (inputs.T * weights) @ inputs + ridge * np.eye(inputs.shape[1])
    return np.asarray(np.linalg.solve(products, inputs.T @ (weights * targets)))


class _Start(NamedTuple):
    """A line for a child's scores, its log-likelihood, and the intervals around it."""

    fit: float
    scale: Scale
    line: Floats
    level: float
    unit: float
    targets: Floats


class Problem:
    """A family's rows as a task for the trainer, and the trained parameters as a family."""

    def __init__(
        self,
        model: Scales,
        table: Dataset,
        keys: tuple[Any, Any],
        child: str,
        parents: Names,
    ) -> None:
        self._table, domain, batch = table, table.domain, kernels.TRAINING_BATCH
        values, cells, weights = family_rows(table, child, parents)
        self._cases, rows = float(weights.sum()), np.flatnonzero(weights)
        self._rows = rows = rows[np.argsort(keys[0][rows], kind="stable")][: BUFFERS[-1] - batch]
        self._weights = weights[rows] / weights[rows].mean()
        is_held = keys[1][rows] % FOLDS == 0
        if not 0 < is_held.sum() < len(rows) / 2:  # the rows are nearly all alike
            is_held = np.arange(len(rows)) % FOLDS == 0
        self._held = np.flatnonzero(is_held)[: kernels.MOST_HELD_OUT]
        values, cells = values[rows], {name: each[rows] for name, each in cells.items()}
        numeric = tuple(sorted(name for name in parents if name in domain.numeric))
        discrete = tuple(sorted({*parents} - {*numeric}))
        lines = [model.parent_line(name) for name in numeric]
        self._keywords: dict[str, Any] = {
            "discrete_parents": discrete,
            "numeric_parents": numeric,
            "parent_sizes": [len(domain.states(name)) for name in discrete],
            "cases": self._cases,
        }
        self._keywords |= zip(
            ("parent_knots", "parent_scores", "parent_heaps"),
            zip(*lines, strict=True),
            strict=False,
        )
        inputs = [
            x
            for v, line in zip(numeric, lines, strict=True)
            for x in numeric_inputs(cells[v], *line)
        ]
        inputs += [cells[v] == k for v in discrete for k in range(len(domain.states(v)))]
        terms = np.reshape(inputs, (-1, len(rows))).T.astype(float)
        self._means = self._weights @ terms / len(rows)
        terms -= self._means
        self.whitening = self._whitened(model, domain, terms)
        self._inputs = terms @ self.whitening
        self.scale = model.scale(child) if is_ordered(domain, child) else None
        if self.scale is None:
            self.n_outputs = len(domain.states(child))
            self._targets: Any = values.astype(np.int32)
        else:
            self.n_outputs = 3 * COMPONENTS
            self._start_from_a_line(self.scale, values, [cells[name] for name in numeric], lines)

    def _whitened(self, model: Scales, domain: Domain, terms: Floats) -> Floats:
        """[terms, inputs] a map to inputs of about unit variance, less where a priori they matter
        less.
        """
        from scipy.linalg import block_diag

        covariance = (terms.T * self._weights) @ terms / len(terms)
        deviations = np.sqrt(covariance.diagonal())
        blocks = [np.zeros((0, 0))]
        for i in range(len(self._keywords["numeric_parents"])):
            own = deviations[INPUTS * i : INPUTS * (i + 1)]
            blocks.append(np.diag(1 / np.where(own > 1e-9, own, np.inf)))
        for name in self._keywords["discrete_parents"]:
            size = len(domain.states(name))
            blocks.append(np.eye(size) * _INDICATOR)
            if size > 2 and is_ordered(domain, name):
                low, high, _ = intervals(model.scale(name), np.arange(size, dtype=float))
                blocks[-1] = np.column_stack(
                    [_middles(low, high), np.eye(size) * _INDICATOR_OF_ORDERED]
                )
        basis = block_diag(*blocks)
        variances, axes = np.linalg.eigh(basis.T @ covariance @ basis)
        kept = variances > 1e-7
        # Nearly collinear inputs may differ in just what matters, so no direction is left tiny.
        stretch = (
            np.clip(variances[kept], 1e-7, 1) ** -_WHITENING_POWER
            / np.maximum(variances[kept], 1) ** 0.5
        )
        axes = axes[:, kept] * np.sign(np.arange(1, len(axes) + 1) ** 0.5 @ axes[:, kept])
        return np.asarray(basis @ axes * stretch)

    def _start_from_a_line(
        self, scale: Scale, values: Floats, numbers: list[Floats], lines: Any
    ) -> None:
        slopes, shift, smooth = np.zeros(len(numbers)), 0.0, list[Scale]()
        if numbers and not np.isin(values, [*scale.heaps, *scale.bounds]).mean() > LARGE_HEAP:
            raw, gaps = np.column_stack(numbers), values - np.average(values, 0, self._weights)
            spreads, smooth = np.maximum(raw.std(axis=0), 1e-100), smooth_scales(scale)
            design = (raw - np.average(raw, 0, self._weights)) / spreads
            found = _least_squares(design, gaps, self._weights, 1e-3)
            left = self._weights @ (gaps - design @ found) ** 2 / (self._weights @ gaps**2)
            if left < 1 - _LEAST_SHARE_FOR_A_TREND:
                slopes = found / spreads
                shift = (raw - raw.clip(*np.array([x[0][[0, -1]] for x in lines]).T)) @ slopes
        self._ranked, self._values = scale, values - shift
        starts = (self._start(each, self._values) for each in (scale, *smooth))
        _, self.scale, self._line, self._level, self._unit, self._targets = max(
            starts, key=lambda x: x.fit
        )
        self._keywords["slopes"] = slopes

    def _start(self, scale: Scale, values: Floats) -> "_Start":
        """A line through the scores, which outliers do not sway."""
        low, high, width = intervals(scale, values)
        middles, weights, left = _middles(low, high), self._weights, 0.0
        within = np.mean(np.minimum(width, 2) ** 2) / 12
        for _ in range(_ROBUST_STEPS):
            level, means = (np.average(each, 0, weights) for each in (middles, self._inputs))
            ridge = _RIDGE * left * len(values) / self._cases + 1e-6
            line = _least_squares(self._inputs - means, middles - level, weights, ridge)
            centres = level + (self._inputs - means) @ line
            squares = (middles - centres) ** 2
            left = float(weights @ squares) / len(values) + within + 1e-10
            weights = self._weights * 5 / (4 + squares / left)  # those of Student's t
        unit = math.sqrt(left)
        targets = np.column_stack([low - centres, high - centres, width]) / unit
        wide = Logistics(np.array([[0.9], [0.1]]), np.zeros((2, 1)), np.array([[0.6], [3]]))
        fit = float(self._weights @ wide.log_mass(*targets.T))
        return _Start(fit, scale, line, float(level - means @ line), unit, targets)

    def task(self, width: int, n_outputs: int) -> Any:
        inputs = np.pad(
            self._inputs.astype(np.float32), [(0, 0), (0, width - self._inputs.shape[1])]
        )
        targets = self._targets.astype(np.float32) if self.scale else self._targets
        n_inputs, rng = self._inputs.shape[1], np.random.default_rng(0)
        weights = np.zeros((width, _UNITS + n_outputs))
        weights[:n_inputs, :_UNITS] = (
            rng.normal(size=(n_inputs, _UNITS)) * 0.7 / max(n_inputs, 1) ** 0.5
        )
        biases = np.append(rng.normal(size=_UNITS) * 0.7, np.full(n_outputs, -30.0))
        if self.scale:
            biases[_UNITS:] = [
                *np.linspace(-0.9, 0.9, COMPONENTS),
                *[0] * COMPONENTS,
                *[-0.9] * COMPONENTS,
            ]
        else:
            cases = np.bincount(self._targets, self._weights, self.n_outputs) + 0.25
            biases[_UNITS : _UNITS + self.n_outputs] = np.log(cases / cases.sum())
        start = {"weights": weights, "biases": biases, "readout": np.zeros((_UNITS, n_outputs))}
        share = np.clip(self._unit**2, _LEAST_SHARE_OF_PRECISION, 1) if self.scale else 1
        of_weights = np.repeat(
            [
                _PRECISION_OF_UNITS * share,
                _PRECISION_OF_LINES if self.scale else _PRECISION_OF_ODDS,
            ],
            [_UNITS, n_outputs],
        )
        precisions: dict[str, Any] = {
            "weights": of_weights,
            "biases": 0.0,
            "readout": _PRECISION_OF_READOUT,
        }
        used = np.setdiff1d(np.arange(len(inputs)), self._held)
        length = next(each for each in BUFFERS if each >= len(inputs) + kernels.TRAINING_BATCH)
        rows = np.append(self._held, np.resize(used, length - len(self._held)))
        return kernels.Task(
            start={key: np.float32(value) for key, value in start.items()},
            precisions={key: np.float32(value / self._cases) for key, value in precisions.items()},
            rows=((inputs[rows], targets[rows]), self._weights[rows].astype(np.float32)),
            span=np.array([len(self._held), len(inputs)], np.int32),
        )

    def fitted(self, parameters: Any, logs: Floats) -> Fitted:
        """The family that has these trained parameters, in terms of the parents themselves."""
        kept, n_inputs = _UNITS + self.n_outputs, self._inputs.shape[1]
        weights, biases, readout = (
            parameters[key].astype(float) for key in ("weights", "biases", "readout")
        )
        weights, biases, readout = (
            weights[:n_inputs, :kept],
            biases[:kept],
            readout[:, : self.n_outputs],
        )
        units = hidden_units(self._inputs @ weights[:, :_UNITS] + biases[:_UNITS])
        logs, outputs = logs.astype(float), self._inputs @ weights[:, _UNITS:] + biases[_UNITS:]
        outputs += units @ readout
        errors = self._error_factor(units, outputs)
        cases = self._weights * min(1, self._cases / len(outputs))
        if self.scale:
            centres, scales = (
                slice(_UNITS, _UNITS + COMPONENTS),
                slice(_UNITS + 2 * COMPONENTS, None),
            )
            weights[:, centres] = weights[:, centres] * self._unit + self._line[:, None]
            biases[centres] = biases[centres] * self._unit + self._level
            readout[:, :COMPONENTS] *= self._unit
            biases[scales] += math.log(self._unit)
            logs -= math.log(self.scale.step)
            outputs = self._inputs @ weights[:, _UNITS:] + biases[_UNITS:] + units @ readout
            mixtures = Logistics.of(np.ascontiguousarray(outputs.T))
            scale = calibrated(self.scale, self._ranked, mixtures, self._values, cases)
            self._keywords |= Flexible.fields_for(scale)
        else:
            biases[_UNITS:] += level_moves(outputs, self._targets, cases)
        weights = self.whitening @ weights
        weights = np.vstack([biases - self._means @ weights, weights])
        kind = Flexible if self.scale else FlexibleCategorical
        arrays = {"weights": weights, "readout": readout, "error_factor": _rounded(errors)}
        family = kind(**arrays, **self._keywords)
        return Fitted(family, self._table.take(self._rows[self._held]), logs)

    def _error_factor(self, units: Floats, outputs: Floats) -> Floats:
        """By Laplace's approximation, for the weights that lead straight to the outputs."""
        from scipy.linalg import block_diag

        if self.scale:
            mixtures, (low, high, width), nudge = Logistics.of(outputs.T), self._targets.T, 1e-3
            up, down = (mixtures.log_mass(low + x, high + x, width) for x in (nudge, -nudge))
            information = np.full(len(units), np.mean(((up - down) / (2 * nudge)) ** 2))
        else:
            shares = np.exp(log_softmax(outputs))
            information = (
                (shares * (1 - shares)).sum(axis=1) * self.n_outputs / (self.n_outputs - 1)
            )
        basis = np.column_stack([np.ones(len(units)), self._inputs, units])
        weights = information * self._weights * self._cases / len(units)
        priors = np.repeat([1e-6, 1, _PRECISION_OF_READOUT], [1, self._inputs.shape[1], _UNITS])
        factor = np.linalg.inv(np.linalg.cholesky((basis.T * weights) @ basis + np.diag(priors))).T
        to_terms = block_diag(1, self.whitening, np.eye(_UNITS))
        to_terms[0, 1 : 1 + self.whitening.shape[1]] = -self._means @ self.whitening
        return np.asarray(to_terms @ factor * (self._unit if self.scale else 1))


def _middles(low: Floats, high: Floats) -> Floats:
    """The mean of a standard normal in each interval."""
    from scipy.special import ndtr

    mass, heights = ndtr(high) - ndtr(low), np.exp(-(low**2) / 2) - np.exp(-(high**2) / 2)
    narrow = np.where(low == -FAR, high, np.where(high == FAR, low, (low + high) / 2))
    return np.where(mass > 1e-4, heights / np.maximum(mass, 1e-4) / math.sqrt(2 * math.pi), narrow)


def _rounded(array: Floats) -> Floats:
    """To a few digits of its largest entry, which keeps a file short."""
    return array.round(5 - int(np.log10(np.abs(array).max())))
