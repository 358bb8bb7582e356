"""The `Scorer` of a table whose families are not all tables. Every search works on it unchanged.

It only routes. A numeric child goes to `GaussianModel`. A discrete child goes to the scorer of the
discrete columns while all its parents are discrete, and to `LogisticModel` once one is numeric. A
registered model's score counts wherever it is higher.
"""

import contextlib
import functools
import math
from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np

from jaxbn._deferred import kernels
from jaxbn.continuous._columns import Columns
from jaxbn.continuous._gaussian_model import MOST_PARENT_STATES, GaussianModel
from jaxbn.continuous._local_model import rivals
from jaxbn.continuous._logistic_model import LogisticModel
from jaxbn.continuous._neighbours import GaussianNeighbours, StructurePrior
from jaxbn.continuous._priors import NumericScore
from jaxbn.core import Dag, Dataset, Scorer
from jaxbn.core.internal import Bools, Engine, Family, Floats, NeighbourReader, bits, mask_of

_Names = tuple[str, ...]

_FAMILIES_KEPT = 2**18
"""So many single scores are cached, which takes about 100 MB."""

_MOST_READ_WHOLE = 64
"""With no more variables, a narrower kernel would not repay its compilation."""

COST_OF_TOO_MANY_STATES = 1e3
"""For each case and parent. A family that could not be fitted loses to any other, and yet its score
is finite and rises as parents are dropped, so a search that starts there finds its way out.
"""


class LocalModelScorer(Scorer):
    """The scores of families on a complete table with numeric columns.

    Args:
        data: The table.
        score: How families with a numeric member are scored.
        discrete: The scorer of the discrete columns, if there are any.
        structure_prior: The log factors that are added to every family, if any.
        is_equivalent: Whether that prior is the same for equivalent structures.
    """

    def __init__(
        self,
        data: Dataset,
        score: NumericScore,
        discrete: Scorer | None,
        *,
        structure_prior: StructurePrior | None,
        is_equivalent: bool,
        kappa: float,
        prior_structure: Dag | None,
        max_parents: int | None,
        engine: Engine,
    ) -> None:
        self.data, self.variables, self.max_parents = data, data.variables, max_parents
        self.kappa, self.prior_structure = kappa, prior_structure
        self._score, self._discrete, self._prior = score, discrete, structure_prior
        self._engine, self._columns = engine, Columns(data)
        self._linear = GaussianModel(self._columns, score, engine)
        made = functools.cache(lambda model: model(self._columns, score, engine))
        self._rivals = {name: [*map(made, each)] for name, each in rivals(data).items()}
        self._rival_score = functools.lru_cache(_FAMILIES_KEPT)(self._best_rival)
        # One matrix serves every family only if all columns are numeric and none was ever set.
        self._is_pooled = discrete is None and data.intervened is None
        self.score_equivalent = is_equivalent and self._is_pooled
        self.score_equivalent &= not (score.averaged or self._rivals)
        position = {name: i for i, name in enumerate(self.names)}
        self._numeric_at = [position[name] for name in self._columns.numeric]
        self._discrete_at = [position[name] for name in self._columns.discrete]
        inert = [self._numeric_at[i] for i in np.flatnonzero(self._columns.is_constant)]
        inert += [position[n] for n, codes in self._columns.codes.items() if not np.ptp(codes)]
        self.inert = tuple(sorted(inert))
        cases = data.n_cases + score.ess + 100
        self.tolerance = 1e-11 * cases * math.log(cases)
        self._single: dict[tuple[str, _Names, _Names], float] = {}
        self._allowed: Bools | None = None

    @property
    def device(self) -> str:
        pooled = kernels.describe_device(kernels.choose_device(self._engine.device))
        if self._is_pooled:
            return pooled
        devices = {}
        if self._discrete is not None:
            devices["discrete families"] = self._discrete.device
        if not all(map(self._columns.was_ever_set, self._columns.numeric)):
            devices["all-numeric families"] = pooled
        elsewhere = (f"{on} for {kind}" for kind, on in devices.items() if not on.startswith("cpu"))
        return "; ".join(["cpu", *elsewhere])  # the other families are scored in NumPy

    @property
    def experiments(self) -> Dataset | None:
        return None if self.data.intervened is None else self.data

    @functools.cached_property
    def _logistic(self) -> LogisticModel:
        return LogisticModel(self._columns, self._score)

    def extensions(self, families: Sequence[Family]) -> Floats:
        listed_out = [(child, bits(mask)) for child, mask in families]
        if self._is_pooled:
            scores = self._linear.pooled_extensions(listed_out)
        else:
            scores = self._mixed_extensions(listed_out)
        for row, (child, parents) in zip(scores, listed_out, strict=True) if self._rivals else ():
            for j in (
                np.flatnonzero(row > -np.inf).tolist() if self.names[child] in self._rivals else ()
            ):
                names = tuple(self.names[i] for i in sorted({*parents, j} - {child}))
                row[j] = max(row[j], self._rival_score(self.names[child], names))
        if self._prior is not None and len(families):
            scores += self._prior.extensions(families)
        limit = math.inf if self.max_parents is None else self.max_parents
        for row, (child, parents) in zip(scores, listed_out, strict=True):
            if len(parents) >= limit:
                row[:child] = row[child + 1 :] = -np.inf
            elif parents:
                row[parents] = -np.inf
        return scores

    def _best_rival(self, child: str, parents: _Names) -> float:
        models = (each for each in self._rivals[child] if each.accepts(self.data, child, parents))
        return max((each.score(child, parents) for each in models), default=-math.inf)

    @contextlib.contextmanager
    def restricted_to(self, allowed: Bools) -> Iterator[None]:
        """Internal: families that are fitted one by one are slow, and a lagged table forbids most
        of them.
        """
        before, self._allowed = self._allowed, allowed
        try:
            yield
        finally:
            self._allowed = before

    def family_scores(self, families: Sequence[Family]) -> Floats:
        with self.restricted_to(np.zeros((len(self.names),) * 2, bool)):
            return super().family_scores(families)

    @classmethod
    def neighbour_reader(cls, scorers: Sequence[Self]) -> NeighbourReader | None:
        first, *others = scorers
        if others or first._rivals or not first._is_pooled or len(first.names) <= _MOST_READ_WHOLE:
            return None
        return GaussianNeighbours(first._linear, first._prior, first.max_parents)

    def lenient(self, *, is_dense: bool) -> Scorer | None:
        return None if self._discrete is None else self._discrete.lenient(is_dense=is_dense)

    def structure_prior_terms(self, families: Sequence[Family]) -> Floats | float:
        return 0.0 if self._prior is None else self._prior.extensions(families)

    def _mixed_extensions(self, families: Sequence[tuple[int, Sequence[int]]]) -> Floats:
        columns, names, position = self._columns, self.names, self._columns.position
        scores = np.zeros((len(families), len(names)))
        pooled, tabled = {}, {}
        for i, (at, members) in enumerate(families):
            child, parents = names[at], [names[j] for j in members]
            discrete = tuple(name for name in parents if name in columns.sizes)
            numeric = tuple(name for name in parents if name not in columns.sizes)
            singly = self._discrete_at  # the entries that no batch gives
            if child in columns.sizes and numeric:
                singly = [*range(len(names))]
            elif child in columns.sizes:
                tabled[i] = position[child], mask_of(position[name] for name in discrete)
                singly = self._numeric_at
            elif not discrete and not columns.was_ever_set(child):
                pooled[i] = position[child], [position[name] for name in numeric]
            elif columns.n_states(discrete) <= MOST_PARENT_STATES:
                scores[i, self._numeric_at] = self._linear.extensions(child, discrete, numeric)
            else:
                singly = [*range(len(names))]
            may_grow = self.max_parents is None or len(members) < self.max_parents
            for j in singly:
                if j == at:
                    scores[i, j] = self._one(child, discrete, numeric)
                elif self._allowed is not None and not self._allowed[at, j]:
                    scores[i, j] = -np.inf
                elif may_grow and j not in members:
                    if names[j] in columns.sizes:
                        scores[i, j] = self._one(child, _with(discrete, names[j]), numeric)
                    else:
                        scores[i, j] = self._one(child, discrete, _with(numeric, names[j]))
        if pooled:
            block = self._linear.pooled_extensions([*pooled.values()])
            scores[np.ix_([*pooled], self._numeric_at)] = block
        if tabled:
            scores[np.ix_([*tabled], self._discrete_at)] = self._of_tables([*tabled.values()])
        return scores

    def _of_tables(self, families: Sequence[Family]) -> Floats:
        assert self._discrete is not None
        return self._discrete.extensions(families) - self._discrete.structure_prior_terms(families)

    @functools.cached_property
    def _without_parents(self) -> dict[str, float]:
        """Each discrete variable's score with no parents."""
        names = self._columns.discrete
        scores = self._of_tables([(i, 0) for i in range(len(names))]).diagonal()
        return dict(zip(names, scores.tolist(), strict=True))

    def _one(self, child: str, discrete: _Names, numeric: _Names) -> float:
        """The score of one family that has a numeric member."""
        key = child, discrete, numeric
        if key not in self._single:
            if len(self._single) > _FAMILIES_KEPT:
                self._single.clear()
            if child in self._columns.sizes:
                score = self._without_parents[child] + self._logistic.gain(
                    child, numeric + discrete
                )
            elif self._columns.n_states(discrete) <= MOST_PARENT_STATES:
                score = self._linear.score(child, discrete + numeric)
            else:
                cost = COST_OF_TOO_MANY_STATES * self.data.n_cases * len(discrete + numeric)
                score = self._one(child, (), ()) - cost
            self._single[key] = score
        return self._single[key]


def _with(names: _Names, name: str) -> _Names:
    return tuple(sorted((*names, name)))
