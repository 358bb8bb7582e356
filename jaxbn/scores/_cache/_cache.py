"""The score cache: a table, a score, and the family scores computed so far.

A search calls `extensions` with a list of families. The cache reads them from its `Store`, which
has the kernel compute those that it lacks, and then adds the structure prior on the host. Requests
from several caches, such as the replicates of a bootstrap, go the same way together, so that they
share kernel launches and one transfer from the device.
"""

from __future__ import annotations

import collections
import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from jaxbn._deferred import kernels
from jaxbn.core import Dataset, InputError, Scorer, TooLargeError
from jaxbn.core.internal import (
    BulkReader,
    Engine,
    Family,
    Floats,
    NeighbourReader,
    check_integer,
    progress_bar,
)
from jaxbn.io.internal import TableLike
from jaxbn.scores._base import SCORES, DecomposableScore
from jaxbn.scores._cache._all_families import CacheReader
from jaxbn.scores._cache._fill import Fill
from jaxbn.scores._cache._local_scores import FAMILIES_PER_READ, by_names, read_by_families
from jaxbn.scores._cache._neighbours import CacheNeighbourReader
from jaxbn.scores._cache._single_families import can_count, counted_scores, names_in
from jaxbn.scores._cache._sources import (
    Source,
    encode,
    grid_sources,
    replicate_sources,
    sampled_source,
    source_for,
    table_for,
)
from jaxbn.scores._cache._store import INDEX_BYTES_PER_FAMILY, Read, Store, read_all
from jaxbn.scores._held_out import HeldOut
from jaxbn.scores._oversize import oversize_advice
from jaxbn.scores._reading import read_for

if TYPE_CHECKING:
    from jaxbn.kernels import FilledScores


class ScoreCache(Scorer):
    """Family scores for one table and one score, computed in batches and kept on the device.

    Every search takes one, and searches on the same cache reuse each other's work. With a score
    that takes numbers, such as `BGe`, a table that has some gives that score's own `Scorer`.

    Args:
        data: A complete table: a file's path, a data frame, a dict of columns or a `Dataset`.
        score: The score. Default: auto, in whose place `ges` and `per_class` use qNML.
        max_parents: A limit on parents that every search on this cache obeys.
        memory_budget: Bytes of scores to keep. Beyond it the oldest are dropped, and computed
            again if they are asked for.
        row_budget: Bytes that the encoded rows may take on a device. Beyond it they are streamed in
            blocks, with the same scores. Default: half of a GPU's memory, or 2 GiB on a CPU.
        device: "cpu", "gpu", or "all" to shard the rows over every local device. Default: a GPU
            for a very large table, and otherwise the CPU.

    Example:
        >>> import jaxbn as bn
        >>> cache = ScoreCache({"x": [1, 1], "y": [1, 0]}, bn.BDe(ess=4))
        >>> round(cache.family_score("y", ["x"]), 4)
        -1.6094
    """

    def __new__(cls, data: Any = None, score: Any = None, **options: Any) -> Any:
        if isinstance(data, Source) or getattr(score, "column_needs", "categories") == "categories":
            return super().__new__(cls)
        table = read_for(score, data, {})
        if not table.domain.numeric:
            return super().__new__(cls)
        most = options.pop("max_parents", None)
        return score.scorer(table, max_parents=most, engine=Engine(**options))

    def __init__(
        self,
        data: TableLike | Source,
        score: DecomposableScore | None = None,
        *,
        max_parents: int | None = None,
        memory_budget: int = Engine.memory_budget,
        row_budget: int | None = None,
        device: str | None = None,
    ) -> None:
        self._has_default_score = score is None
        self._score = score = SCORES.find("auto")() if score is None else score
        if max_parents is not None:
            self.max_parents = check_integer("max_parents", max_parents)
        if not isinstance(data, Source):
            engine = Engine(device=device, memory_budget=memory_budget, row_budget=row_budget)
            [data] = grid_sources(table_for([score], data), [score], engine)
        self._source = data
        self._data, self._rows, self._engine, self._store, self._variant, self._prior = data
        self.variables, self._joint = self._data.variables, score._joint(self._data.domain)
        self.kappa = score.for_variables(len(self.variables)).kappa
        self.prior_structure = score.believed_structure
        is_observed = self._data.intervened is None
        self.score_equivalent = is_observed and score.is_equivalent_under(self._prior)
        if self._prior is None:
            self.inert = tuple(j for j, size in enumerate(self._rows.sizes) if size == 1)
        self.tolerance = score.rounding_tolerance(self.names, self._rows.n_cases)
        self.tolerance += 2e-9 * max(self._rows.sizes)  # empty cells' terms cancel only roughly

    @staticmethod
    def grid(
        data: TableLike,
        scores: Sequence[DecomposableScore],
        *,
        max_parents: int | None = None,
        memory_budget: int = Engine.memory_budget,
        row_budget: int | None = None,
        device: str | None = None,
    ) -> list[ScoreCache]:
        """One cache for each score, all on one copy of the table.

        Scores that differ only in N' or in their structure prior share their counts as well: a
        family that one of them asks for is counted once, and scored for all in one vmapped batch.
        Without a prior network, a CPU scores a large family only for those that ask for it.

        Args:
            data: A complete table.
            scores: The scores. The other arguments are those of `ScoreCache`, and the caches
                divide `memory_budget` among them.
        """
        engine = Engine(device=device, memory_budget=memory_budget, row_budget=row_budget)
        return grid_caches(table_for(scores, data), scores, max_parents, engine)

    @property
    def data(self) -> Dataset:
        """The table, with the prior network's states if the score has one."""
        if self._rows.replicates is None:
            return self._data
        return self._data.with_weights(self._rows.replicates[self._variant.replicate])

    @property
    def score(self) -> DecomposableScore:
        """The score that the cache computes."""
        return self._score

    @property
    def device(self) -> str:
        """Where the scores are computed, and whether the rows are sharded or streamed."""
        return self._rows.describe()

    @property
    def nbytes(self) -> int:
        """The bytes that the stored scores take now."""
        return self._store.nbytes

    def extensions(self, families: Sequence[Family]) -> Floats:
        return self.extensions_together([(self, families)])[0]

    @classmethod
    def extensions_together(cls, requests: Sequence[tuple[Self, Sequence[Family]]]) -> list[Floats]:
        requests = [(cache, [(int(c), int(m)) for c, m in some]) for cache, some in requests]
        asked = [(cache, cache._to_read(families)) for cache, families in requests]
        blocks = _read_together(asked)
        for (cache, families), (_, read), block in zip(requests, asked, blocks, strict=True):
            if cache.max_parents is not None:
                _close_full_families(block, families, read, cache.max_parents)
        return blocks

    @classmethod
    def prefetch(cls, requests: Sequence[tuple[Self, Sequence[Family]]]) -> None:
        keys: dict[Store, list[Family]] = collections.defaultdict(list)
        for cache, families in requests:
            keys[cache._store] += cache._store.keys(cache._to_read(families), cache._variant)
        for store, each in keys.items():
            store.start(each)

    @classmethod
    def neighbour_reader(cls, scorers: Sequence[Self]) -> NeighbourReader | None:
        first = scorers[0]
        if cls is not ScoreCache or any(each._store is not first._store for each in scorers):
            return None
        if not first._store.launcher.suits_neighbour_kernel:
            return None
        scores, priors = [each._score for each in scorers], [each._prior for each in scorers]
        replicates = [each._variant.replicate for each in scorers]
        return CacheNeighbourReader(first._rows, scores, replicates, priors)

    def bulk_reader(self) -> BulkReader:
        if self._rows.peers is not None:  # the quicker reader would count our own rows only
            return super().bulk_reader()
        fill = Fill(self._source, self._score)
        return CacheReader(self.extensions, self.data, self._score, self._prior, self._rows, fill)

    @property
    def experiments(self) -> Dataset | None:
        return None if self._data.intervened is None else self.data

    def structure_prior_terms(self, families: Sequence[Family]) -> Floats | float:
        return 0.0 if self._prior is None else self._prior.extensions(families)

    def oversize_advice(self, parents: Sequence[int]) -> str | None:
        return oversize_advice(self.names, self._rows.sizes, parents)

    def independence_tests(self) -> kernels.IndependenceTests:
        """Internal: tests on this cache's rows and weights."""
        rows = self._rows if self._rows.replicates is None else encode(self.data, self._engine)
        return kernels.IndependenceTests(rows)

    def _to_read(self, families: Sequence[Family]) -> Sequence[Family]:
        """The families to read from the store in place of these.

        A family at `max_parents` needs only its own score. That is an extension of the family
        without its first parent, which the store is likely to hold already.
        """
        limit = self.max_parents
        if limit is None:
            return families
        return [(c, mask & mask - 1 if mask.bit_count() >= limit else mask) for c, mask in families]

    def _read(self, families: Sequence[Family]) -> Floats:
        """`extensions`, whatever `max_parents` is."""
        return _read_together([(self, families)])[0]

    def family_scores(self, families: Sequence[Family]) -> Floats:
        if self._joint is not None and can_count(self._source, families):
            return self.counted_on_host(families)
        return self._read(families)[range(len(families)), [child for child, _ in families]]

    def counted_on_host(self, families: Sequence[Family]) -> Floats:
        return counted_scores(self._source, self.data, self._score, families)

    def is_quick(self, family: Family) -> bool:
        return self._joint is None or self._joint.is_quick(names_in(self._source, family))

    def is_approximate(self, parents: Sequence[int], *, singly: bool) -> bool:
        joint, families = self._joint, list(enumerate(parents))
        if joint is None or not (singly and can_count(self._source, families)):
            return joint is not None and joint.is_too_dense
        return any(joint.was_estimated(names_in(self._source, each)) for each in families)

    def without_prior_tables(self) -> Scorer | None:
        return None if self._joint is None else self._stand_in(SCORES.find("auto")(), source_for)

    def lenient(self, *, is_dense: bool) -> Scorer | None:
        # A rising price is low for a row with one outcome, and only large families have many such.
        if self._score.price == "stays" or (self._score.price == "rises" and not is_dense):
            return None
        return self._stand_in(HeldOut(), lambda *x: source_for(*x)._replace(structure_prior=None))

    def equivalent(self) -> Scorer:
        """Internal: the cache for a search over equivalence classes. A score that the user chose
        stays.
        """
        if not self._has_default_score or type(self) is not ScoreCache:
            return self
        score = self._score.equivalent()  # type: ignore[union-attr]
        return ScoreCache(source_for(self._source, score), score, max_parents=self.max_parents)

    def stand_in(self, seconds: float) -> Scorer | None:
        is_quick = self._joint is None or self._joint.seconds_per_structure <= seconds
        return None if is_quick else self._stand_in(self._score, sampled_source)

    def _stand_in(
        self, score: DecomposableScore, make: Callable[[Source, DecomposableScore], Source]
    ) -> Scorer | None:
        if type(self) is not ScoreCache:  # a subclass may change the scores
            return None
        cache = ScoreCache(make(self._source, score), score, max_parents=self.max_parents)
        cache.kappa, cache.prior_structure = self.kappa, self.prior_structure
        cache._joint, cache.is_stand_in = None, True
        return cache

    def fill(self, max_parents: int | None = None, *, progress: bool | None = None) -> None:
        """Score every parent set up to a size, so that later searches compute nothing.

        Args:
            max_parents: The size. Default: the cache's own `max_parents`, or else no limit.
            progress: Whether a long run shows a bar. Default: in a terminal or a notebook.

        Raises:
            TooLargeError: At once, if the scores would not stay within the memory budget.
        """
        size = self._size_to_fill(max_parents)
        if self._fill_by_sets(size, progress) is None:
            self._fill_by_families(size, progress)

    def local_scores(
        self, max_parents: int | None = None, *, prune: bool = False
    ) -> dict[str, dict[tuple[str, ...], float]]:
        """Each variable's log score with every parent set up to a size.

        Args:
            max_parents: The size, as in `fill`.
            prune: Whether to leave out each set that scores no better than one of its subsets. Few
                sets are then left, and they still hold a best network, unless arcs are required.

        Returns:
            `{child: {parents: log score}}`, with each tuple of parents sorted by name.
        """
        size = self._size_to_fill(max_parents)
        if not prune:  # the result alone takes about as much memory as the families would
            self._check_families_fit(size)
        if (filled := self._fill_by_sets(size, None)) is None:
            self._fill_by_families(size, None)
        sets, found = kernels.ParentSets(self._rows, size), {}
        for name in self.variables:
            child = self.names.index(name)
            scores: Any
            if filled is None:
                scores = read_by_families(self._read, child, sets.members(child))
            else:
                log_prior = (
                    self.structure_prior_terms([(child, 0)]) + np.zeros((1, len(self.names)))
                )[0]
                scores = filled.of_child(child, sets.on_device, self._variant.grid_point, log_prior)
            kept = sets.unbeaten(scores, self.tolerance) if prune else slice(None)
            scores = self._checked(kernels.fetch(scores)[: sets.count])
            found[name] = by_names(self.names, sets.members(child, kept), scores[kept])
        return found

    def _checked(self, scores: Floats) -> Floats:
        if not scores.max(initial=0) < np.inf:
            raise InputError(f"{self.score!r} gives NaN or +inf; check its terms at a count of 0")
        return scores

    def _size_to_fill(self, max_parents: int | None) -> int:
        limit = self.max_parents if max_parents is None else max_parents
        most = len(self.variables) - 1
        return most if limit is None else min(check_integer("max_parents", limit), most)

    def _fill_by_sets(self, size: int, progress: bool | None) -> FilledScores | None:
        """Score each set of variables once, on the device. Returns None where that cannot be."""
        fill = Fill(self._source, self._score)
        if (filled := self._store.filled(self._variant, max(1, size))) is not None:
            return filled
        if (filled := fill.planned(size)) is None:
            return None
        with progress_bar("scoring", unit="sets", total=filled.n_sets, show=progress) as bar:
            shown = 0
            for fraction in fill.run(filled):
                done = max(shown, round(fraction * filled.n_sets))
                bar.update(done - shown)
                shown = done
        return filled

    def _check_families_fit(self, limit: int) -> int:
        """Count the families whose extensions are all sets up to a size, if their scores fit."""
        n = len(self.variables)
        total = n * sum(math.comb(n - 1, size) for size in range(max(1, limit)))
        # Pages are about half full when families are large.
        needed = total * (2 * 8 * self._rows.width * self._store.grid + INDEX_BYTES_PER_FAMILY)
        if needed > self._store.budget:
            raise TooLargeError(
                f"every set of up to {limit} parents among {n} variables needs about "
                f"{min(needed, 10**200) / 2**30:.3g} GiB, and memory_budget is "
                f"{self._store.budget / 2**30:.3g} GiB; lower max_parents or raise the budget"
            )
        return total

    def _fill_by_families(self, limit: int, progress: bool | None) -> None:
        n, total, sizes = len(self.variables), self._check_families_fit(limit), range(max(1, limit))
        singles = [1 << j for j in range(n)]
        masks = (sum(each) for size in sizes for each in itertools.combinations(singles, size))
        families = ((child, mask) for mask in masks for child in range(n) if not mask >> child & 1)
        with progress_bar("scoring", unit="sets", total=total, show=progress) as bar:
            while block := list(itertools.islice(families, FAMILIES_PER_READ)):
                self._store.fill(self._store.keys(block, self._variant))
                bar.update(len(block))

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the table and the settings. The scores are computed again when needed."""
        settings = {k: getattr(self._engine, k) for k in ("memory_budget", "row_budget", "device")}
        build = functools.partial(type(self), max_parents=self.max_parents, **settings)
        return build, (self.data, self._score)

    def __repr__(self) -> str:
        return (
            f"<ScoreCache of {self._score!r} on {len(self.variables)} variables: "
            f"{len(self._store):,} parent sets extended, on {self.device}>"
        )


def _read_together(requests: Sequence[tuple[ScoreCache, Sequence[Family]]]) -> list[Floats]:
    """Each request's scores from its cache's store, with the structure prior added."""
    reads = [Read(cache._store, families, cache._variant) for cache, families in requests]
    blocks = read_all(reads)
    for (cache, families), block in zip(requests, blocks, strict=True):
        if cache._prior is not None and families:
            block += cache._prior.extensions(families)
        cache._checked(block)
        if families and cache._joint is not None and cache._joint.is_too_dense:
            cache._joint.say_too_dense()
    return blocks


def _close_full_families(
    block: Floats, families: Sequence[Family], asked: Sequence[Family], limit: int
) -> None:
    """In each row that was read for a smaller family, leave only the family's own score."""
    for row, (child, mask), (_, smaller) in zip(block, families, asked, strict=True):
        if mask.bit_count() >= limit:
            own = row[(mask ^ smaller).bit_length() - 1 if mask else child]
            row[:] = -np.inf
            row[child] = own


def grid_caches(
    data: Dataset, scores: Sequence[DecomposableScore], max_parents: int | None, engine: Engine
) -> list[ScoreCache]:
    """`ScoreCache.grid`, for a table that has been read."""
    sources = zip(grid_sources(data, scores, engine), scores, strict=True)
    return [ScoreCache(source, score, max_parents=max_parents) for source, score in sources]


def replicate_caches(
    data: Dataset,
    score: DecomposableScore,
    weights: Floats,
    max_parents: int | None = None,
    engine: Engine | None = None,
) -> list[ScoreCache]:
    """One cache for each row of [replicates, rows] weights, which stand in for the table's own.

    They share one copy of the table and every launch. Give them `data.distinct()`: rows are not
    merged here. A size penalty takes each replicate's own number of cases.
    """
    sources = replicate_sources(data, score, weights, engine or Engine())
    return [ScoreCache(source, score, max_parents=max_parents) for source in sources]
