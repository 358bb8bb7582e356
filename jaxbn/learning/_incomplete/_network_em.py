"""The steps of EM for families of any kind.

The E-step replaces each incomplete row by weighted points from its posterior, and the M-step fits
those as a complete table. Wherever inference is exact the points have exactly the expected moments,
so a search on them sees no noise.
"""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from jaxbn.continuous.internal import Chooser, Neural
from jaxbn.core import Dag, Dataset, InputError, Network, Scorer
from jaxbn.core.internal import Engine, Floats, Ints, without_notices
from jaxbn.inference import log_likelihood
from jaxbn.inference.internal import Completion, Method, Observed, relevant_cells
from jaxbn.learning._fitter import Fitter, chooser_for
from jaxbn.learning._incomplete._em import RESTARTS_WITH_HIDDEN, EmModel, Step
from jaxbn.learning._incomplete._expectation import DRAWS
from jaxbn.learning._incomplete._matching import completed_by_matching
from jaxbn.learning._options import Recipe, unobserved_variables
from jaxbn.scores import Score

_NOISE_OF_TRAINING = 0.005
"""About how far training a flexible family again moves its log-likelihood, for each case."""


class NetworkEm(EmModel):
    """Its parameters are a `Network`."""

    def __init__(
        self,
        table: Dataset,
        score: Score | None,
        seed: int,
        device: str | None,
        draws: int | None = None,
    ) -> None:
        super().__init__(score, seed, device, draws)
        self.rows = table.take(table.weights > 0)
        if self.rows.is_missing.all():
            raise InputError("the table has no case in which any cell is seen")
        self._chooser = chooser_for(self.rows, score, device)
        # The next search and the final fit start from one of the last two candidates.
        self._expected = deque[Step](maxlen=2)
        self._scorers = deque[Scorer](maxlen=2)

    def completion(self, network: Network, table: Dataset) -> Completion:
        # One seed for every E-step makes a sampled one repeatable, so that EM can settle.
        method = Method("auto", DRAWS, self.seed, self.device)
        method.copies = self.draws or method.copies
        with without_notices():
            return method.completed(network, table)

    def expect(self, parameters: Network) -> Step:
        for step in (each for each in self._expected if each.parameters is parameters):
            return step
        table, total, approximate = self.completion(parameters, self.rows)
        self._expected.append(Step(parameters.dag, parameters, table, total, total, approximate))
        return self._expected[-1]

    def maximise(self, step: Step) -> Any:
        return self.fitted(step.dag, step.expected, step)

    def starts(self, dag: Dag, given: Any, restarts: int | None, seed: int) -> Iterator[Any]:
        hidden = [name for name in unobserved_variables(self.rows) if dag.children(name)]
        if restarts is None:
            restarts = RESTARTS_WITH_HIDDEN if hidden and given is None else 0
        if given is not None:
            yield given
        for stream in range(given is not None, restarts + 1):
            yield self._guess(dag, hidden, np.random.default_rng([seed, stream]))

    def _guess(self, dag: Dag, hidden: Sequence[str], rng: np.random.Generator) -> Any:
        """A network in which each hidden variable stands for some pattern in its children."""
        table, domain = self.completed(None, rng), self.rows.domain
        values = np.array(table.values)
        for name in hidden:
            children = table.select(
                [each for each in dag.children(name) if each not in hidden] or [name]
            )
            if name in domain.numeric:
                guess = domain.numeric[name].inverse(_common_factor(children, rng))
            else:
                shares = clusters(children, len(domain.states(name)), np.arange(len(table)), rng)
                guess = (shares.cumsum(axis=1)[:, :-1] <= rng.random((len(table), 1))).sum(axis=1)
            values[:, domain.index(name)] = guess
        return self.fitted(dag, table.with_cells(values), None)

    def fitted(self, dag: Dag, completed: Dataset, source: Step | None) -> Any:
        return self._refitted(dag, completed, source, self._chooser)

    def start_from(self, dag: Dag, completed: Dataset, source: Step | None) -> Any:
        return self._refitted(
            dag, completed, source, self._chooser and self._chooser.keeping_fits()
        )

    def _refitted(
        self, dag: Dag, table: Dataset, source: Step | None, chooser: Chooser | None
    ) -> Any:
        """A filled cell with no observed descendant only repeats the last fit, so it is skipped."""
        is_idle = ~relevant_cells(dag, Observed(self.rows))
        is_idle &= ~is_idle.all(axis=0)
        table = table.align(self.rows.domain)
        is_idle = (
            is_idle if source is None or table.groups is None else is_idle[table.groups.numbers]
        )
        is_set = is_idle if table.intervened is None else is_idle | table.intervened
        marked = Dataset(table.domain, table.cells, weights=table.weights, intervened=is_set)
        marked = marked.with_metadata(groups=table.groups)
        return Fitter(marked, self.score, self.rows, chooser).network(dag)

    def noise(self, step: Step) -> float:
        families = self._of_rows(step).families.values()
        return _NOISE_OF_TRAINING * math.sqrt(sum(isinstance(each, Neural) for each in families))

    def completed(self, step: Step | None, rng: np.random.Generator) -> Dataset:
        return completed_by_matching(self.rows, rng) if step is None else step.expected

    def log_score(self, step: Step, **limits: Any) -> float:
        assert self.score is not None
        table = self.completed(step, np.random.default_rng(self.seed))
        as_if_seen = log_likelihood(self._of_rows(step), table, progress=False)
        self._scorers.append(self.score.scorer(table, engine=Engine(device=self.device)))
        return self._scorers[-1].log_score(step.dag) + step.log_likelihood - as_if_seen

    def scorer(self, recipe: Recipe, completed: Dataset) -> Scorer:
        is_usual = recipe.score is self.score and recipe.engine == Engine(device=self.device)
        if is_usual and recipe.constraints.max_parents is None:
            for scorer in (each for each in self._scorers if each.observed_table is completed):
                return scorer
        return super().scorer(recipe, completed)

    def _of_rows(self, step: Step) -> Network:
        """The network that describes `rows`."""
        network: Network = step.parameters
        return network


def _ranks(values: Floats) -> Floats:
    return np.where(np.isnan(values), np.nan, values.argsort(0).argsort(0) / len(values))


def clusters(table: Dataset, n: int, among: Ints, rng: np.random.Generator) -> Floats:
    """[rows, n] each row's share in n clusters, around rows that are drawn as in k-means++."""
    values, ranks = table.values, _ranks(table.values)
    is_numeric = np.array([name in table.domain.numeric for name in table.variables])

    def distances(row: Ints) -> Floats:
        gaps = np.where(is_numeric, 3 * (ranks - ranks[row]), np.sign(values - values[row]))
        return np.asarray(np.nansum(gaps**2, axis=1))

    each = [distances(rng.choice(among))]
    for _ in range(1, n):
        odds = np.min(each, axis=0)[among] + 1e-9
        each.append(distances(rng.choice(among, p=odds / odds.sum())))
    near = np.exp(np.min(each, axis=0) - each).T * rng.uniform(1, 2, n)
    return np.asarray(near / near.sum(axis=1, keepdims=True))


def _common_factor(table: Dataset, rng: np.random.Generator) -> Floats:
    """[rows] the first principal component of the columns' ranks, with some noise."""
    ranks = _ranks(table.values)
    factor = np.linalg.svd(ranks - ranks.mean(axis=0), full_matrices=False)[0][:, 0]
    return np.asarray(factor * np.sqrt(len(table)) + rng.normal(0, 0.5, len(table)))
