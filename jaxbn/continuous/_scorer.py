"""The `Scorer` of a table with numeric columns, on which every search works unchanged.

It only routes. A numeric child goes to `LinearFamilies`. A discrete child goes to the scorer of the
discrete columns while all its parents are discrete, and to `LogisticFamilies` once one is numeric.
"""

import contextlib
import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Self

import numpy as np

from jaxbn._deferred import kernels
from jaxbn.continuous._columns import Columns
from jaxbn.continuous._linear import MOST_PARENT_STATES, LinearFamilies
from jaxbn.continuous._logistic import LogisticFamilies
from jaxbn.continuous._neighbours import GaussianNeighbours, StructurePrior
from jaxbn.continuous._priors import NumericScore
from jaxbn.continuous._table import MixedDataset
from jaxbn.core import Dag, InputError, Scorer
from jaxbn.core.internal import (
    Bools,
    Engine,
    Family,
    Floats,
    NeighbourReader,
    bits,
    listed,
    mask_of,
)

_Names = tuple[str, ...]

_FAMILIES_KEPT = 2**18
"""So many single scores are cached, which takes about 100 MB. A round figure."""

_MOST_READ_WHOLE = 64
"""With no more variables, a narrower kernel would not repay its compilation. A round figure."""

_COST_OF_TOO_MANY_STATES = 1e3
"""For each case and parent. A family that could not be fitted loses to any other, and yet its score
is finite and rises as parents are dropped, so a search that starts there finds its way out.
"""


class MixedScorer(Scorer):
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
        data: MixedDataset,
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
        self._linear = LinearFamilies(self._columns, score, engine)
        # One matrix serves every family only if all columns are numeric and none was ever set.
        self._is_pooled = discrete is None and data.intervened is None
        self.score_equivalent = is_equivalent and self._is_pooled and not score.averaged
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
        return describe_parts(devices)

    @property
    def _experiments(self) -> MixedDataset | None:
        return None if self.data.intervened is None else self.data

    @functools.cached_property
    def _logistic(self) -> LogisticFamilies:
        return LogisticFamilies(self._columns, self._score)

    def extensions(self, families: Sequence[Family]) -> Floats:
        listed_out = [(child, bits(mask)) for child, mask in families]
        if self._is_pooled:
            scores = self._linear.pooled_extensions(listed_out)
        else:
            scores = self._mixed_extensions(listed_out)
        if self._prior is not None and len(families):
            scores += self._prior.extensions(families)
        limit = math.inf if self.max_parents is None else self.max_parents
        for row, (child, parents) in zip(scores, listed_out, strict=True):
            if len(parents) >= limit:
                row[:child] = row[child + 1 :] = -np.inf
            elif parents:
                row[parents] = -np.inf
        return scores

    @contextlib.contextmanager
    def _only(self, allowed: Bools) -> Iterator[None]:
        """Families that are fitted one by one are slow, and a lagged table forbids most of them."""
        self._allowed = allowed
        try:
            yield
        finally:
            self._allowed = None

    @classmethod
    def _neighbour_reader(cls, scorers: Sequence[Self]) -> NeighbourReader | None:
        first, *others = scorers
        if others or not first._is_pooled or len(first.names) <= _MOST_READ_WHOLE:
            return None
        return GaussianNeighbours(first._linear, first._prior, first.max_parents)

    def _log_prior(self, families: Sequence[Family]) -> Floats | float:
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
        return self._discrete.extensions(families) - self._discrete._log_prior(families)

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
                score = self._linear.score(*key)
            else:
                cost = _COST_OF_TOO_MANY_STATES * self.data.n_cases * len(discrete + numeric)
                score = self._one(child, (), ()) - cost
            self._single[key] = score
        return self._single[key]

    def fisher_z(
        self, wanted: Mapping[Family, int]
    ) -> Iterator[tuple[int, int, int, float, float]]:
        """Fisher's z test of each (x, set) against the variables in its mask, as PC asks for them.

        A partial correlation r raises the maximised log-likelihood by -N ln(1 - r²) / 2, so the
        scoring kernel gives it.
        """
        from scipy.special import ndtr

        if self._discrete is not None:
            raise InputError(
                "pc has no test between a numeric and a discrete column, and "
                f"{listed(self._columns.discrete)} are discrete; use a search with a score"
            )
        if not self._is_pooled:
            raise InputError(
                "pc's tests assume that no variable was set; use a search with a score"
            )
        gains = self._likelihoods.pooled_extensions([(x, bits(given)) for x, given in wanted])
        cases = self.data.n_cases
        for row, ((x, given), mask) in zip(gains, wanted.items(), strict=True):
            others, freedom = bits(mask), max(cases - given.bit_count() - 3, 0)
            squared = -np.expm1(-2 * (row[others] - row[x]).clip(0) / cases)
            statistics = np.arctanh(np.sqrt(squared).clip(max=1 - 1e-15)) * math.sqrt(freedom)
            p_values = 2 * ndtr(-statistics)
            for y, p_value, z in zip(others, p_values.tolist(), statistics.tolist(), strict=True):
                yield x, y, given, p_value, z

    @functools.cached_property
    def _likelihoods(self) -> LinearFamilies:
        return LinearFamilies(self._columns, NumericScore(criterion="loglik"), self._engine)


def describe_parts(devices: Mapping[str, str]) -> str:
    """Where a mixed table is scored: these kinds of family on their devices, the rest in NumPy."""
    elsewhere = (f"{on} for {kind}" for kind, on in devices.items() if not on.startswith("cpu"))
    return "; ".join(["cpu", *elsewhere])


def _with(names: _Names, name: str) -> _Names:
    return tuple(sorted((*names, name)))
