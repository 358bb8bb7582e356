"""Whole tables at once: prediction, log-likelihood and imputation.

The table is taken a block of rows at a time. Each member of a mixture answers for the block, and
the answers are averaged by each member's probability given each row.
"""

import math
from collections.abc import Iterator
from typing import Any, Literal, overload

import numpy as np

from jaxbn.continuous import MixedDataset, MixedDomain
from jaxbn.core import Dataset, Domain, InputError
from jaxbn.core.internal import MISSING, Floats, code_type, frozen, listed, progress_bar, warn
from jaxbn.core.internal import unknown as unknown_name
from jaxbn.inference import _mixed, _rows
from jaxbn.inference._answers import Imputation, Prediction
from jaxbn.inference._method import Method, MethodName
from jaxbn.inference._mixture import Mixture, as_mixture, reweighted
from jaxbn.io.internal import as_dataset

_Unknown = Literal["error", "missing"]
FILLS = ("most-probable", "marginal", "draw")

_ROWS_AT_ONCE = 2**14
"""Rows that are taken together share work. This bounds their memory and keeps the progress bar
moving. Imputation holds every variable's posterior, so it takes half as many."""


def predict(
    network: Any,
    data: Any,
    target: object,
    *,
    unknown: _Unknown = "error",
    method: MethodName = "auto",
    draws: int = 1000,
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
        draws: How many draws likelihood weighting makes for each row.
        seed: Its seed.
        device: "cpu" or "gpu". Default: a GPU for a very large table, and otherwise the CPU.
        progress: Whether long work shows a bar. Default: in a terminal or a notebook.

    Returns:
        A `Prediction`, or for a numeric target a `jaxbn.continuous.NumericPrediction`. A row that
        the network calls impossible gets zeros, or NaN for a number, and a warning.

    Example:
        >>> cases = {"smoke": ["yes", "no"], "xray": ["yes", None]}
        >>> predict("asia", cases, "lung").labels.tolist()
        ['yes', 'no']
    """
    mixture = as_mixture(network)
    domain, chosen = mixture.domain, Method(method, draws, seed, device)
    if isinstance(domain, MixedDomain):
        with progress_bar("predicting", show=progress):
            found = _mixed.predict(mixture, data, target, unknown, chosen)
        _warn_of_impossible(found.log_evidence, chosen, "no prediction")
        return found
    position = domain.index(target)
    others = domain.select(name for i, name in enumerate(domain) if i != position)
    cases = _cases(data, others, unknown, progress)
    codes = np.insert(cases.codes.astype(code_type(domain)), position, MISSING, axis=1)
    was_set = cases.intervened
    rows = _rows.Rows(codes, None if was_set is None else np.insert(was_set, position, 0, axis=1))
    posteriors, logs = np.empty((len(cases), domain.sizes[position])), np.empty(len(cases))
    for span in _spans(len(cases), "predicting", progress, _ROWS_AT_ONCE):
        average = _Average()
        for member, weight in zip(mixture.networks, mixture.weights, strict=True):
            average.add(weight, *_rows.target_posteriors(member, rows.take(span), position, chosen))
        posteriors[span], logs[span] = average.posteriors, average.logs
    _warn_of_impossible(logs, chosen, "no prediction")
    return Prediction(
        domain.variables[position],
        domain.states(target),
        frozen(posteriors),
        frozen(logs),
        chosen.approximate,
    )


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
    draws: int = 1000,
    seed: int = 0,
    device: str | None = None,
    progress: bool | None = None,
) -> float | Floats:
    """Σ weight × ln p(the row's cells), with missing cells summed out; -inf if one is impossible.

    A cell that was set by intervention adds no term of its own. Complete rows are read from the
    tables, so they are exact however dense the network is. With `per_row`, the result is each row's
    ln p, unweighted. The other arguments are those of `predict`.

    Example:
        >>> round(log_likelihood("asia", {"smoke": ["yes", "no"]}), 4)
        -1.3863
    """
    mixture, chosen = as_mixture(network), Method(method, draws, seed, device)
    cases = _cases(data, mixture.domain, unknown, progress)
    logs = np.full(len(cases), -np.inf)
    for span in _spans(len(cases), "scoring", progress, _ROWS_AT_ONCE):
        if isinstance(cases, MixedDataset):
            logs[span] = _mixed.log_likelihoods(mixture, cases.take(span), chosen)
            continue
        rows = _rows.Rows(cases.codes, cases.intervened)
        for member, weight in zip(mixture.networks, mixture.weights, strict=True):
            own = _rows.log_evidence(member, rows.take(span), chosen)
            logs[span] = np.logaddexp(logs[span], np.log(weight) + own)
    counted = cases.weights > 0
    return logs if per_row else float(logs[counted] @ cases.weights[counted])


def impute(
    network: Any,
    data: Any,
    *,
    fill: Literal["most-probable", "marginal", "draw"] = "most-probable",
    unknown: _Unknown = "error",
    method: MethodName = "auto",
    draws: int = 1000,
    seed: int = 0,
    device: str | None = None,
    progress: bool | None = None,
) -> Imputation:
    """Fill a table's missing cells, and say how probable each filled value is.

    `fill` is "most-probable" (each row's jointly most probable completion; not for a mixture),
    "marginal" (each cell's own most probable state, which gets the most cells right but may make an
    impossible row) or "draw" (a draw from the row's posterior: vary `seed` for multiple
    imputation). A row that the network calls impossible stays as it is, with a warning. The other
    arguments are those of `predict`.

    If the network has numeric variables, both of the first two give each number its mean and each
    state by itself, and a filled number's probability is NaN.

    Example:
        >>> result = impute("asia", {"lung": ["yes"], "xray": [None]})
        >>> xray = result.data.domain.index("xray")
        >>> result.to_pandas()["xray"][0], float(result.probabilities[0, xray].round(2))
        ('yes', 0.98)
    """
    mixture, chosen = as_mixture(network), Method(method, draws, seed, device)
    if fill not in FILLS:
        raise unknown_name("fill", fill, FILLS)
    if fill == "most-probable" and len(mixture) > 1:
        raise InputError('a mixture has no most probable completion; use fill="marginal" or "draw"')
    cases = _cases(data, mixture.domain, unknown, progress)
    if isinstance(cases, MixedDataset):
        with progress_bar("imputing", show=progress):
            filled, logs = _mixed.impute(mixture, cases, fill, chosen)
        _warn_of_impossible(logs, chosen, "left unfilled")
        return filled
    codes, probabilities = cases.codes.copy(), np.ones(cases.codes.shape)
    logs = np.zeros(len(cases))
    incomplete = np.flatnonzero((codes == MISSING).any(axis=1))
    for span in _spans(len(incomplete), "imputing", progress, _ROWS_AT_ONCE // 2):
        these = incomplete[span]
        rows = _rows.Rows(cases.codes, cases.intervened).take(these)
        codes[these], probabilities[these], logs[these] = _filled(mixture, rows, fill, chosen)
    _warn_of_impossible(logs, chosen, "left unfilled")
    whole = Dataset(cases.domain, codes, weights=cases.weights, intervened=cases.intervened)
    return Imputation(
        whole._like(cases),
        frozen(codes != cases.codes),
        frozen(probabilities),
        chosen.approximate,
    )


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
    """Members' posteriors, weighted by each member's probability given each row."""

    posteriors: Floats
    logs: Floats

    def __init__(self) -> None:
        self._is_empty = True

    def add(self, weight: float, posteriors: Floats, logs: Floats) -> Floats:
        """Take in one member, and return its probability in each row among those so far."""
        if self._is_empty:
            self.posteriors, self.logs, self._is_empty = posteriors, logs + np.log(weight), False
            return np.ones(len(logs))
        (old, new), self.logs = reweighted(np.stack([self.logs, logs + np.log(weight)]))
        self.posteriors = old[:, None] * self.posteriors + new[:, None] * posteriors
        return np.asarray(new)


def _filled(
    mixture: Mixture, rows: _rows.Rows, fill: str, method: Method
) -> tuple[Any, Floats, Floats]:
    """The rows' completions, each cell's probability, and ln p(evidence)."""
    codes, average = rows.codes.copy(), _Average()
    for member, weight in zip(mixture.networks, mixture.weights, strict=True):
        everything = range(len(member.domain))
        chance = average.add(weight, *_rows.posteriors(member, rows, everything, method))
        if fill != "marginal":
            # Replacing each row with this probability draws the row's member in one pass.
            taken = method.rng.random(len(chance)) < chance
            codes[taken] = _rows.completions(member, rows.take(taken), method, draw=fill == "draw")
    starts = mixture.domain.sizes.cumsum() - mixture.domain.sizes
    if fill == "marginal":
        for variable, own in enumerate(np.split(average.posteriors, starts[1:], axis=1)):
            codes[:, variable] = own.argmax(axis=1)
    logs = np.where((codes == MISSING).any(axis=1), -np.inf, average.logs)
    impossible = np.isneginf(logs)
    codes[impossible] = rows.codes[impossible]
    probabilities = np.take_along_axis(average.posteriors, starts + np.maximum(codes, 0), axis=1)
    probabilities[rows.codes != MISSING] = 1
    probabilities[impossible] = 0
    return codes, np.minimum(probabilities, 1), logs


def _warn_of_impossible(logs: Floats, method: Method, outcome: str) -> None:
    rows = (np.flatnonzero(np.isneginf(logs)) + 1).tolist()
    if rows:
        cause = (
            "no draw agreed with" if method.approximate else "the network gives probability 0 to"
        )
        warn(f"{cause} row{'s' * (len(rows) > 1)} {listed(rows)}: {outcome}")
