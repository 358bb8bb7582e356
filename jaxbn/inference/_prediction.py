"""Whole tables at once: prediction, log-likelihood and imputation.

The table is taken a block of rows at a time. Each member of a mixture answers for the block, and
the answers are averaged by each member's probability given each row.
"""

import dataclasses
import functools
import math
from collections.abc import Iterable, Iterator
from typing import Any, Literal, overload

import numpy as np
from numpy.typing import NDArray

from jaxbn.continuous import NumericPrediction
from jaxbn.continuous.internal import probability_error
from jaxbn.core import Dataset, Domain, InputError, Network, TooLargeError
from jaxbn.core.internal import (
    Bools,
    Floats,
    Ints,
    check_integer,
    frozen,
    listed,
    progress_bar,
    warn,
)
from jaxbn.core.internal import unknown as unknown_name
from jaxbn.inference._answers import Imputation, Prediction
from jaxbn.inference._engines import WAYS_ON, Marginals, Method, MethodName, widths_of
from jaxbn.inference._evidence import Observed
from jaxbn.inference._mixture import Mixture, as_mixture, reweighted
from jaxbn.io.internal import as_dataset

_Unknown = Literal["error", "missing"]
FILLS = ("most-probable", "marginal", "draw")

_ROWS_AT_ONCE = 2**14
"""Rows that are taken together share work. This bounds their memory and keeps the progress bar
moving. Imputation holds every variable's posterior, so it takes half as many."""
_MIXED_ROWS_AT_ONCE = 128
_TOO_UNLIKELY = "there is no exact answer, and the cells are too unlikely for sampling, in"


def predict(
    network: Any,
    data: Any,
    target: object,
    *,
    unknown: _Unknown = "error",
    method: MethodName = "auto",
    draws: int | None = None,
    seed: int = 0,
    device: str | None = None,
    progress: bool | None = None,
) -> Any:
    """The posterior of one variable in every row, given whatever else the row holds.

    Args:
        network: A network, a `Mixture`, a network file or an example's name.
        data: A table. Cells and whole columns may be missing; other columns are ignored.
        target: The variable to predict. Its own column, if there is one, is not looked at.
        unknown: Whether a state that the network lacks is an "error" or a "missing" cell.
        method: "exact", "weighting" or "auto", as for `query`.
        draws: How many draws an estimate takes for each row. Default: 1,000, and more where the
            standard error is above 0.05 for a probability, or a tenth of the standard deviation.
        seed: Its seed.
        device: "cpu" or "gpu". Default: a GPU for a very large table, and otherwise the CPU.
        progress: Whether long work shows a bar. Default: in a terminal or a notebook.

    Returns:
        A `Prediction`, or for a numeric target a `jaxbn.continuous.NumericPrediction`. A row that
        the network calls impossible, or that is too unlikely for sampling, gets zeros, or NaN for a
        number, and a warning names it.

    Example:
        >>> cases = {"smoke": ["yes", "no"], "xray": ["yes", None]}
        >>> predict("asia", cases, "lung").labels.tolist()
        ['yes', 'no']
    """
    mixture = as_mixture(network)
    domain, chosen = mixture.domain, _for_rows(method, draws, seed, device)
    position = domain.index(target)
    name, asked = domain.variables[position], range(position, position + 1)
    others = domain.select(each for each in domain if each != name)
    cases = _cases(data, others, unknown, progress).padded(domain)
    found, logs = np.empty((len(cases), widths_of(domain, asked)[0])), np.empty(len(cases))
    worth = np.empty(len(cases))
    for span in _spans(len(cases), "predicting", progress, _ROWS_AT_ONCE):
        average = _Average(mixture, cases.take(span), asked, chosen)
        found[span], logs[span], worth[span] = average.of_all()
    _warn_of_unanswered(logs, chosen, "no prediction")
    found[np.isnan(logs)], worth[np.isnan(logs)] = 0, np.inf
    facts = frozen(logs), chosen.approximate
    if name not in domain.numeric:
        errors = frozen(probability_error(found, worth[:, None]).max(axis=1))
        return Prediction(name, domain.states(name), frozen(found), *facts, errors)
    mean, variance = np.where(logs > -np.inf, found.T, np.nan)
    sd, errors = frozen(np.sqrt(variance)), frozen(np.sqrt(variance / worth))
    again = functools.partial(_components, mixture, cases, name, (method, draws, seed, device))
    return NumericPrediction(name, frozen(mean), sd, *facts, errors, domain.numeric[name], again)


def _components(
    mixture: Mixture, cases: Dataset, name: str, options: tuple[Any, ...]
) -> Iterator[tuple[Ints, Floats, Floats, Floats]]:
    """Some rows' positions, and the [rows, components] weights, means and sds of a number."""
    method = _for_rows(*options)
    if len(mixture) == 1:
        for rows, block in method.blocks(mixture.networks[0], Observed(cases), name):
            yield rows, block.weights, block.of(name), block.sd(name)
        return
    for start in range(0, len(cases), _MIXED_ROWS_AT_ONCE):
        rows = np.arange(start, min(start + _MIXED_ROWS_AT_ONCE, len(cases)))
        parts, logs = [], np.empty((len(mixture), len(rows)))
        for i, member in enumerate(mixture.networks):
            blocks = [*method.blocks(member, Observed(cases.take(rows)), name)]
            parts.append(np.zeros((3, len(rows), max(x.weights.shape[1] for _, x in blocks))))
            for these, x in blocks:
                parts[i][:, these, : x.weights.shape[1]] = x.weights, x.of(name), x.sd(name)
                logs[i, these] = x.log_evidence + np.log(mixture.weights[i])
        for part, shares in zip(parts, reweighted(logs)[0], strict=True):
            part[0] *= shares[:, None]
        weights, means, sds = np.concatenate(parts, axis=-1)
        yield rows, weights, means, sds


@overload
def log_likelihood(
    network: Any, data: Any, *, per_row: Literal[False] = False, **options: Any
) -> float: ...
@overload
def log_likelihood(
    network: Any, data: Any, *, per_row: Literal[True], **options: Any
) -> Floats: ...
def log_likelihood(  # type: ignore[misc]
    network: Any,
    data: Any,
    *,
    per_row: bool = False,
    unknown: _Unknown = "error",
    method: MethodName = "auto",
    draws: int | None = None,
    seed: int = 0,
    device: str | None = None,
    progress: bool | None = None,
) -> float | Floats:
    """Σ weight × ln p(the row's cells), with missing cells summed out; -inf if one is impossible.

    A cell that was set by intervention adds no term of its own. Complete rows are read from the
    tables, so they are exact however dense the network is. With `per_row`, the result is each row's
    ln p, unweighted, or NaN if it is too unlikely for sampling. The other arguments are those
    of `predict`.

    Example:
        >>> round(log_likelihood("asia", {"smoke": ["yes", "no"]}), 4)
        -1.3863
    """
    mixture, chosen = as_mixture(network), _for_rows(method, draws, seed, device)
    cases = _cases(data, mixture.domain, unknown, progress)
    logs = np.empty(len(cases))
    for span in _spans(len(cases), "scoring", progress, _ROWS_AT_ONCE):
        logs[span] = _Average(mixture, cases.take(span), range(0), chosen).of_all().logs
    counted = cases.weights > 0
    if per_row:
        _warn_of_unanswered(np.where(np.isnan(logs), logs, 0), chosen, "no log-likelihood")
    elif (is_hopeless := np.isnan(logs) & counted).any():
        raise TooLargeError(f"{_TOO_UNLIKELY} {_named(is_hopeless)}; {WAYS_ON}")
    return logs if per_row else float(logs[counted] @ cases.weights[counted])


def impute(
    network: Any,
    data: Any,
    *,
    fill: Literal["most-probable", "marginal", "draw"] | None = None,
    copies: int = 1,
    unknown: _Unknown = "error",
    method: MethodName = "auto",
    draws: int | None = None,
    seed: int = 0,
    device: str | None = None,
    progress: bool | None = None,
) -> Imputation:
    """Fill a table's missing cells, and say how probable each filled value is.

    `fill` is "most-probable" (the default: each row's jointly most probable completion; not for a
    mixture), "marginal" (each cell's own most probable state, which gets the most cells right but
    may make an impossible row) or "draw" (a draw from the row's posterior). A row that the network
    calls impossible, or that is too unlikely for sampling, stays as it is, with a warning. The
    other arguments are those of `predict`.

    For multiple imputation, ask for several `copies`, which are drawn. A fitted network's
    parameters are drawn anew for each, so that Rubin's rules allow for the doubt about them.

    If the network has numeric variables, both of the first two give each number its mean and each
    state by itself, and a filled number's probability is NaN.

    Example:
        >>> result = impute("asia", {"lung": ["yes"], "xray": [None]})
        >>> xray = result.data.domain.index("xray")
        >>> result.to_pandas()["xray"][0], float(result.probabilities[0, xray].round(2))
        ('yes', 0.98)
    """
    mixture, chosen = as_mixture(network), _for_rows(method, draws, seed, device)
    copies = check_integer("copies", copies, 1)
    fill = fill or ("draw" if copies > 1 else "most-probable")
    if fill not in FILLS:
        raise unknown_name("fill", fill, FILLS)
    if copies > 1 and fill != "draw":
        raise InputError(f'copies would all be the same under fill="{fill}"; use fill="draw"')
    if fill == "most-probable" and not all(each.is_tabular for each in mixture.networks):
        fill = "marginal"
    if fill == "most-probable" and len(mixture) > 1:
        raise InputError('a mixture has no most probable completion; use fill="marginal" or "draw"')
    cases = _cases(data, mixture.domain, unknown, progress)
    if fill != "draw":
        return _imputed(mixture, cases, fill, chosen, progress)
    drawn = (_with_drawn_parameters(mixture, cases, chosen.rng) for _ in range(copies))
    first = _imputed(next(drawn), cases, fill, chosen, progress)
    others = (_another_copy(each, cases, first.filled, chosen, progress) for each in drawn)
    return dataclasses.replace(first, _others=tuple(others))


def _with_drawn_parameters(mixture: Mixture, cases: Dataset, rng: np.random.Generator) -> Mixture:
    def drawn(network: Network) -> Network:
        families = dict(network.families)
        for name, family in families.items():
            # EM's counts hold the cells that it filled, and those are worth nothing.
            if network.is_tabular and abs(family.n_cases - cases.n_cases) < cases.n_cases / 5:
                family = family.widened(cases.share_seen((*family.parents, name)))
            families[name] = family.draw_parameters(rng)
        return network.with_families(families)

    return Mixture([*map(drawn, mixture.networks)], mixture.weights)


def _imputed(
    mixture: Mixture, cases: Dataset, fill: str, chosen: Method, progress: bool | None
) -> Imputation:
    missing = cases.is_missing
    cells = cases.cells.copy()
    probabilities, logs = np.ones(missing.shape), np.zeros(len(cases))
    incomplete = np.flatnonzero(missing.any(axis=1))
    for span in _spans(len(incomplete), "imputing", progress, _ROWS_AT_ONCE // 2):
        these = incomplete[span]
        values, chances, logs[these] = _filled(mixture, cases.take(these), fill, chosen)
        is_possible = logs[these, None] > -np.inf
        cells[these] = np.where(missing[these] & is_possible, values, cells[these])
        probabilities[these] = np.where(is_possible, np.where(missing[these], chances, 1), 0)
    _warn_of_unanswered(logs, chosen, "left unfilled")
    filled = frozen(missing & (logs[:, None] > -np.inf))
    return Imputation(cases.with_cells(cells), filled, frozen(probabilities), chosen.approximate)


def _another_copy(
    mixture: Mixture, cases: Dataset, filled: Bools, method: Method, progress: bool | None
) -> Dataset:
    """The table with these cells drawn, which needs none of their probabilities."""
    cells, rows = cases.cells.copy(), np.flatnonzero(filled.any(axis=1))
    for span in _spans(len(rows), "imputing", progress, _ROWS_AT_ONCE // 2):
        these, part = rows[span], cases.take(rows[span])
        shares = map(_Average(mixture, part, range(0), method).add, range(len(mixture)))
        values = _completions(mixture, part, shares if len(mixture) > 1 else [1], method, draw=True)
        cells[these] = np.where(filled[these] & ~np.isnan(values), values, cells[these])
    return cases.with_cells(cells)


def _for_rows(*options: Any) -> Method:
    method = Method(*options, first_draws=1000)
    method.leaves_hopeless = True
    return method


def _cases(data: Any, domain: Domain, unknown: _Unknown, progress: bool | None) -> Dataset:
    with progress_bar("reading the table", show=progress):
        return as_dataset(data, domain, unknown=unknown, allow_absent=True)


def _spans(n_rows: int, label: str, progress: bool | None, most: int) -> Iterator[slice]:
    # Spans of equal length can share a plan.
    length = math.ceil(n_rows / math.ceil(n_rows / most)) if n_rows else 1
    with progress_bar(label, unit="rows", total=n_rows, show=progress) as bar:
        for start in range(0, n_rows, length):
            yield slice(start, start + length)
            bar.update(min(length, n_rows - start))


class _Average:
    """The members' posteriors in some rows, weighted by each member's probability given the row."""

    found: Marginals

    def __init__(self, mixture: Mixture, cases: Dataset, asked: range, method: Method) -> None:
        self._mixture, self._asked, self._method = mixture, asked, method
        self._observed, domain = Observed(cases), mixture.domain
        widths = widths_of(domain, asked)
        self.starts: Ints = widths.cumsum() - widths
        self._means = self.starts[
            np.array([domain.variables[i] in domain.numeric for i in asked], bool)
        ]

    def add(self, member: int) -> Floats:
        """Take in the next member, and return its probability in each row among those so far."""
        found, logs, worth = self._method.marginals(
            self._mixture.networks[member], self._observed, self._asked
        )
        logs = logs + np.log(self._mixture.weights[member])
        if not member:
            self.found = Marginals(found, logs, worth)
            return np.ones(len(logs))
        before = self.found.summaries
        (old, new), logs = reweighted(np.stack([self.found.logs, logs]))
        mixed = old[:, None] * before + new[:, None] * found
        mixed[:, self._means + 1] += (old * new)[:, None] * (found - before)[:, self._means] ** 2
        with np.errstate(divide="ignore", invalid="ignore"):
            worth = 1 / (old**2 / self.found.effective_draws + new**2 / worth)
        self.found = Marginals(mixed, logs, worth)
        return np.asarray(new)

    def of_all(self) -> Marginals:
        for member in range(len(self._mixture)):
            self.add(member)
        return self.result()

    def result(self) -> Marginals:
        """Its logarithm is NaN in a row that sampling could not answer."""
        found = self.found
        return found._replace(logs=np.where(found.effective_draws > 0, found.logs, np.nan))


def _completions(
    mixture: Mixture, cases: Dataset, shares: Iterable[Any], method: Method, *, draw: bool
) -> Floats:
    """`shares` are each member's probabilities in the rows, among the members so far."""
    values = np.zeros((len(cases), len(mixture.domain)), order="F")
    for member, share in zip(mixture.networks, shares, strict=True):
        # Replacing each row with this probability draws the row's member in one pass.
        taken = method.rng.random(len(cases)) < share
        values[taken] = method.completions(member, Observed(cases.take(taken)), draw=draw)
    return values


def _filled(
    mixture: Mixture, cases: Dataset, fill: str, method: Method
) -> tuple[NDArray[Any], Floats, Floats]:
    """The rows' completions, each cell's probability, and ln p(evidence)."""
    domain = mixture.domain
    average = _Average(mixture, cases, range(len(domain)), method)
    if fill == "marginal":
        values = np.zeros((len(cases), len(domain)), order="F")
        average.of_all()
    else:
        shares = map(average.add, range(len(mixture)))
        values = _completions(mixture, cases, shares, method, draw=fill == "draw")
    (summaries, logs, _), chances = average.result(), np.full(values.shape, np.nan, order="F")
    logs = np.where(np.isnan(values).any(axis=1), -np.inf, logs)
    for i, own in enumerate(np.split(summaries, average.starts[1:], axis=1)):
        is_numeric = domain.variables[i] in domain.numeric
        if fill == "marginal":
            values[:, i] = own[:, 0] if is_numeric else own.argmax(axis=1)
        if not is_numeric:
            chances[:, i] = own[np.arange(len(own)), np.fmax(values[:, i], 0).astype(np.intp)]
    return values, np.minimum(chances, 1), logs


def _named(is_meant: Bools) -> str:
    rows = (np.flatnonzero(is_meant) + 1).tolist()
    return f"row{'s' * (len(rows) > 1)} {listed(rows)}"


def _warn_of_unanswered(logs: Floats, method: Method, outcome: str) -> None:
    cause = "no draw agreed with" if method.approximate else "the network gives probability 0 to"
    if np.isneginf(logs).any():
        warn(f"{cause} {_named(np.isneginf(logs))}: {outcome}")
    if np.isnan(logs).any():
        warn(f"{_TOO_UNLIKELY} {_named(np.isnan(logs))}: {outcome}; {WAYS_ON}")
