"""One network's answers for many rows of evidence.

Each row takes the cheapest way that suits it. A complete row is read straight from the tables, and
the others are grouped by the cells that they lack. Each group is answered exactly on the part of
the network that it needs, or by likelihood weighting if that part is too dense.
"""

import functools
from collections.abc import Iterable, Iterator

import numpy as np

from jaxbn.core import Network
from jaxbn.core.internal import MISSING, Floats, Ints
from jaxbn.inference._grouping import groups
from jaxbn.inference._method import Method
from jaxbn.inference._mixture import reweighted
from jaxbn.inference._propagator import Propagator
from jaxbn.inference._pruning import Rows as Rows
from jaxbn.inference._row_question import Ask, RowQuestion
from jaxbn.inference._sampling import CELLS_DRAWN_AT_ONCE, log_probabilities, weighted_completions


def log_evidence(network: Network, rows: Rows, method: Method) -> Floats:
    """[rows] ln p(the cells seen). Complete rows need no tree."""
    complete = (rows.codes != MISSING).all(axis=1)
    logs = np.empty(len(complete))
    logs[complete] = log_probabilities(network, *rows.take(complete))
    if not complete.all():
        logs[~complete] = posteriors(network, rows.take(~complete), range(0), method)[1]
    return logs


def posteriors(
    network: Network, rows: Rows, variables: range, method: Method
) -> tuple[Floats, Floats]:
    """[rows, states] the posteriors of a run of variables, side by side, and ln p(evidence)."""
    width = network.domain.sizes[variables.start : variables.stop].sum()
    found, logs = np.empty((len(rows.codes), width)), np.empty(len(rows.codes))
    for these, group in _groups(Ask(network, variables, method.device), rows, method):
        weighted = functools.partial(_weighted_posteriors, network, group.rows, variables, method)
        answer = method.answer(group.posteriors, weighted)
        if group.rows is rows:
            return answer
        found[these], logs[these] = answer
    return found, logs


def target_posteriors(
    network: Network, rows: Rows, target: int, method: Method
) -> tuple[Floats, Floats]:
    """`posteriors` for one variable that no row holds. Rows that lack only it need no tree."""
    size = network.domain.sizes[target]
    easy = np.count_nonzero(rows.codes == MISSING, axis=1) == 1
    found, logs = np.empty((len(easy), size)), np.empty(len(easy))
    codes, intervened = rows.take(easy)
    log_joint = np.empty((size, len(codes)))
    for state in range(size):
        codes[:, target] = state
        log_joint[state] = log_probabilities(network, codes, intervened)
    if intervened is not None:
        log_joint -= intervened[:, target] * np.log(size)
    by_state, logs[easy] = reweighted(log_joint)
    found[easy] = by_state.T
    if not easy.all():
        alone = range(target, target + 1)
        found[~easy], logs[~easy] = posteriors(network, rows.take(~easy), alone, method)
    return found, logs


def completions(network: Network, rows: Rows, method: Method, *, draw: bool) -> Ints:
    """Each row's most probable completion, or a posterior draw. Impossible rows stay as given."""

    def complete(tree: Propagator, rows: Rows) -> Ints:
        if draw:
            return tree.draw(rows.codes, method.rng, rows.intervened)
        return tree.most_probable(*rows)[0]

    ask = Ask(network, range(len(network.domain)), method.device, completes=True)
    codes = np.empty_like(rows.codes)
    for these, group in _groups(ask, rows, method):
        codes[these] = method.answer(
            functools.partial(group.completions, complete),
            functools.partial(_weighted_completions, network, group.rows, method, draw),
        )
    return codes


def _groups(ask: Ask, rows: Rows, method: Method) -> Iterable[tuple[Ints | slice, RowQuestion]]:
    if not len(rows.codes):
        return []
    question = RowQuestion(ask, rows)
    return groups(question) if method.tries_exact else [(slice(None), question)]


def _weighted_completions(network: Network, rows: Rows, method: Method, draw: bool) -> Ints:
    chosen = rows.codes.copy()
    for span, codes, logs in _weighted_draws(network, rows, method):
        if draw:
            merits = logs + method.rng.gumbel(size=logs.shape)
        else:
            was_set = rows.take(span).intervened
            was_set = None if was_set is None else was_set.repeat(method.draws, axis=0)
            flat = codes.reshape(logs.size, -1)
            merits = log_probabilities(network, flat, was_set).reshape(logs.shape)
        best = codes[np.arange(len(codes)), merits.argmax(axis=1)]
        np.copyto(chosen[span], best, where=(logs > -np.inf).any(axis=1, keepdims=True))
    return chosen


def _weighted_draws(
    network: Network, rows: Rows, method: Method
) -> Iterator[tuple[slice, Ints, Floats]]:
    at_once = max(1, CELLS_DRAWN_AT_ONCE // (method.draws * len(network.domain)))
    for start in range(0, len(rows.codes), at_once):
        span = slice(start, start + at_once)
        codes, intervened = rows.take(span)
        yield span, *weighted_completions(network, codes, method.draws, method.rng, intervened)


def _weighted_posteriors(
    network: Network, rows: Rows, variables: range, method: Method
) -> tuple[Floats, Floats]:
    sizes = network.domain.sizes[list(variables)].tolist()
    found, logs = np.empty((len(rows.codes), sum(sizes))), np.empty(len(rows.codes))
    for span, codes, log_weights in _weighted_draws(network, rows, method):
        weights, logs[span] = reweighted(log_weights.T)
        flat_weights, end = weights.T.ravel(), 0
        for variable, size in zip(variables, sizes, strict=True):
            cells = np.arange(len(codes))[:, None] * size + codes[..., variable]
            totals = np.bincount(cells.ravel(), flat_weights, len(codes) * size)
            found[span, end : (end := end + size)] = totals.reshape(-1, size)
    return found, logs - np.log(method.draws)
