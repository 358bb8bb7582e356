"""Forward sampling, and likelihood weighting, which is forward sampling around evidence.

Forward sampling draws each variable given its parents, in a topological order (Henrion 1988).
Draws are made on the host from NumPy's generator, so a seed gives the same rows on every device.
"""

import itertools
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from jaxbn.continuous import MixedDomain
from jaxbn.core import Dataset, Network, TooLargeError
from jaxbn.core.internal import MISSING, Bools, Floats, Ints, check_integer, code_type, progress_bar
from jaxbn.inference import _mixed
from jaxbn.inference._evidence import coded_states
from jaxbn.inference._factors import Factors
from jaxbn.inference._mixture import as_mixture
from jaxbn.inference._propagator import Seed

CELLS_DRAWN_AT_ONCE = 2**24
"""The most cells that a caller asks of likelihood weighting at a time, to bound its memory."""
_ROWS_AT_ONCE = 2**15
"""Rows are drawn in blocks of a round size that stays in a CPU's cache."""
_MOST_STATES_TO_SCAN = 8
"""With more states than this, a draw is found by bisection and not by a scan. A round figure."""


def sample(network: Any, n: int, *, seed: int = 0, do: Mapping[Any, Any] | None = None) -> Dataset:
    """Draw cases from a network, each variable given its parents.

    Args:
        network: A network, a `Mixture`, a network file or an example's name.
        n: How many cases.
        seed: The same seed gives the same cases, and a larger `n` only adds to them.
        do: States set by intervention, by variable. The result marks these cells as `intervened`.

    Example:
        >>> sample("asia", 1000, seed=1, do={"smoke": "no"})
        <Dataset of 1,000 rows and 8 variables>
    """
    mixture = as_mixture(network)
    domain = mixture.domain
    n = check_integer("n", n)
    if isinstance(domain, MixedDomain):
        return _mixed.sample(mixture, n, check_integer("seed", seed), do)
    set_states = coded_states(domain, do, "do")
    choosing, *streams = np.random.default_rng(check_integer("seed", seed)).spawn(len(mixture) + 1)
    samplers = [
        _Sampler(member, Factors.of(member).with_states_set(set_states), rng)
        for member, rng in zip(mixture.networks, streams, strict=True)
    ]
    try:
        codes = np.empty((len(domain), n), code_type(domain))
    except (MemoryError, ValueError):
        gigabytes = n * len(domain) * code_type(domain).itemsize // 10**9
        raise TooLargeError(f"{n:,} cases need {gigabytes:,} GB of memory") from None
    with progress_bar("sampling", unit="rows", total=n) as bar:
        for start in range(0, n, _ROWS_AT_ONCE):
            block = codes[:, start : start + _ROWS_AT_ONCE]
            bar.update(block.shape[1])
            if len(samplers) == 1:
                samplers[0].fill(block)
                continue
            members = choosing.choice(len(samplers), block.shape[1], p=mixture.weights)
            for member in np.unique(members):
                rows = members == member
                block[:, rows] = samplers[member].fill(block[:, rows])
    was_set = np.isin(np.arange(len(domain)), list(set_states))
    intervened = np.broadcast_to(was_set, codes.T.shape) if set_states else None
    return Dataset(domain, codes.T, intervened=intervened)


def weighted_completions(
    network: Network,
    evidence: Ints,
    draws: int,
    seed: Seed = 0,
    intervened: Bools | None = None,
) -> tuple[Ints, Floats]:
    """Likelihood weighting (Fung and Chang 1990; Shachter and Peot 1990), for any density.

    Returns [rows, draws, variables] completions of the rows of `evidence`, and [rows, draws] the
    logarithms of their weights. A row's mean weight estimates p(evidence); normalised, its weights
    estimate its posterior. A completion that contradicts the evidence has -inf. `evidence` and
    `intervened` are as `JunctionTree` takes them.
    """
    sampler = _Sampler(network, Factors.of(network), np.random.default_rng(seed))
    codes = np.repeat(evidence.T.astype(code_type(network.domain)), draws, axis=1)
    was_set = None if intervened is None else np.repeat(intervened.T, draws, axis=1)
    log_weights = np.empty(codes.shape[1])
    for start in range(0, len(log_weights), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        set_here = None if was_set is None else was_set[:, rows]
        log_weights[rows] = sampler.complete(codes[:, rows], set_here)
    shape = len(evidence), draws
    return codes.T.reshape(*shape, len(codes)), log_weights.reshape(shape)


def log_probabilities(network: Network, codes: Ints, intervened: Bools | None = None) -> Floats:
    """[rows] ln p of complete rows, read straight from the tables."""
    return log_cells(Factors.of(network), range(len(network.domain)), codes, intervened)


def log_cells(
    factors: Factors, variables: Iterable[int], codes: Ints, intervened: Bools | None
) -> Floats:
    """[rows] ln of the product of these variables' tables, in rows that hold their families."""
    logs = np.zeros(len(codes))
    if len(codes):
        columns = np.ascontiguousarray(codes.T)
        for variable in variables:
            table = factors.tables[variable]
            cells = table.ravel().take(_row_starts(factors, variable, columns) + columns[variable])
            logs += _log(cells, True if intervened is None else ~intervened[:, variable])
    return logs


def _log(cells: Floats, counted: Bools | bool) -> Floats:
    with np.errstate(divide="ignore"):
        return np.log(np.where(counted, cells, 1))


def _row_starts(factors: Factors, variable: int, codes: Ints) -> Ints:
    """Where, in the variable's flat table, the row for each case's parents starts."""
    starts = np.zeros(codes.shape[1], np.int32)
    for parent, following in itertools.pairwise(factors.scopes[variable]):
        starts += codes[parent]
        starts *= factors.sizes[following]
    return starts.astype(np.intp)


class _Sampler:
    """Works on codes laid out [variables, rows], with a stream of numbers for each variable."""

    def __init__(self, network: Network, factors: Factors, rng: np.random.Generator) -> None:
        self._factors = factors
        self._order = [network.domain.index(name) for name in network.dag.order]
        self._streams = rng.spawn(len(self._order))
        # Dividing by the total makes the last threshold exactly 1: a zero is never drawn.
        totals = (np.cumsum(table, axis=-1) for table in factors.tables)
        self._thresholds = [(total / total[..., -1:]).ravel() for total in totals]

    def fill(self, codes: Ints) -> Ints:
        """Draw every cell."""
        for variable in self._order:
            codes[variable] = self._draw(variable, _row_starts(self._factors, variable, codes))
        return codes

    def complete(self, codes: Ints, intervened: Bools | None) -> Floats:
        """Draw the missing cells, and return ln p of the others given their parents."""
        log_weights = np.zeros(codes.shape[1])
        for variable in self._order:
            starts = _row_starts(self._factors, variable, codes)
            missing = codes[variable] == MISSING
            counted = ~missing
            if missing.any():
                np.copyto(codes[variable], self._draw(variable, starts), where=missing)
            if intervened is not None:
                counted &= ~intervened[variable]
                unknown = np.flatnonzero(missing & intervened[variable])
                size = self._factors.sizes[variable]
                codes[variable, unknown] = self._streams[variable].integers(size, size=len(unknown))
            if counted.any():
                cells = self._factors.tables[variable].ravel().take(starts + codes[variable])
                log_weights += _log(cells, counted)
        return log_weights

    def _draw(self, variable: int, starts: Ints) -> Ints:
        size, thresholds = self._factors.sizes[variable], self._thresholds[variable]
        uniform = self._streams[variable].random(len(starts))
        if size <= _MOST_STATES_TO_SCAN:
            passed = np.zeros(len(starts), np.int8)
            for state in range(size - 1):
                passed += (uniform >= thresholds[state:].take(starts)).view(np.int8)
            return passed
        states = np.zeros(len(starts), np.intp)
        for bit in reversed(range((size - 1).bit_length())):
            last_skipped = np.minimum(states + (1 << bit), size) - 1
            states += (uniform >= thresholds.take(starts + last_skipped)) * (1 << bit)
        return states
