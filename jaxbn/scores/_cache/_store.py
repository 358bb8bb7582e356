"""Scores kept on the device, within a budget of memory.

A *launch* is one call of the kernel, and scores a batch of families. Its output stays on the device
as one *page*. The host keeps a dictionary from each family to its page and row. A read launches the
families that are absent, copies the pages that it needs to the host in one transfer, and picks out
its rows there. When the pages outgrow the budget, the oldest are dropped.

After a fill by sets, the pages of the families that it covers are looked up and not counted.
"""

from __future__ import annotations

import collections
import itertools
import threading
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from jaxbn._deferred import jax, kernels
from jaxbn.core.internal import Family, Floats, Ints

if TYPE_CHECKING:
    from jaxbn.kernels import FilledScores, Launched, Launcher

INDEX_BYTES_PER_FAMILY = 250  # a rough size of a dictionary entry with its key and value
_ROW_BITS = 16  # a family's *slot* is its page's number, and below that its row in the page


class Variant(NamedTuple):
    """Which of a store's strengths, and which of its sets of row weights, a cache reads."""

    grid_point: int = 0
    replicate: int = 0


class _Page(NamedTuple):
    keys: list[Family]
    scores: jax.Array  # [families, width, grid]
    nbytes: int


class Store:
    """Computes what it lacks, and forgets its oldest pages when it outgrows the budget."""

    def __init__(self, launcher: Launcher, budget: int) -> None:
        self.budget, self.grid, self.n_variables = budget, launcher.grid, launcher.n_variables
        self.nbytes = 0
        self.launcher = launcher
        self._pages: dict[int, _Page] = {}  # the oldest first
        self._page_numbers = itertools.count()
        self._slots: dict[Family, int] = {}
        self._filled: dict[int, FilledScores] = {}  # by replicate
        self._unchecked: set[int] = set()  # pages that were started, and may yet fail
        self._lock = threading.Lock()
        self._by_point: Store | None = None
        self._stand_ins: weakref.WeakValueDictionary[str, Store] = weakref.WeakValueDictionary()

    def __len__(self) -> int:
        return len(self._slots)

    def stand_in(self, name: str, launcher: Callable[[], Launcher]) -> Store:
        """A second store on the same rows, which the caches of this one share while they use it."""
        store = self._stand_ins.get(name)
        if store is None:
            store = self._stand_ins[name] = Store(launcher(), self.budget // 2)
        return store

    def by_point(self, reads: Sequence[Read]) -> Store | None:
        """A store that scores a grid's absent families at single points, if that is quicker now."""
        if self.grid == 1 or self._filled or self.launcher.has_prior:  # which outweighs the terms
            return None
        asked = collections.Counter(
            family
            for read in reads
            for family in read.families
            if family not in self._slots and not self._holds_at(read.variant.grid_point, family)
        )
        if asked and not self.launcher.is_quicker_by_point(asked):
            return None
        if asked and self._by_point is None:
            self._by_point = Store(self.launcher.by_point(), self.budget // 4)
            self.budget -= self._by_point.budget
        return self._by_point

    def _holds_at(self, point: int, family: Family) -> bool:
        key = point * self.n_variables + family[0], family[1]
        return self._by_point is not None and key in self._by_point._slots

    def keys(self, families: Sequence[Family], variant: Variant) -> Sequence[Family]:
        """The families as a launcher takes them: each replicate has its own range of children."""
        first = variant.replicate * self.n_variables
        return [(first + child, mask) for child, mask in families] if first else families

    def filled(self, variant: Variant, size: int) -> FilledScores | None:
        """The result of a fill by sets, if there is one that holds this many parents."""
        filled = self._filled.get(variant.replicate)
        return filled if filled is not None and filled.size >= size else None

    def keep_filled(self, variant: Variant, filled: FilledScores) -> None:
        """Serve reads from these scores from now on. Pages make way for them."""
        with self._lock:
            self.nbytes += filled.nbytes - self._drop_filled(variant.replicate)
            self._filled[variant.replicate] = filled
            self._forget_oldest()

    def fill(self, keys: Sequence[Family]) -> None:
        """Launch those of these families that are absent."""
        with self._lock:
            self._keep(self.launcher.launch(self._look_up(self._absent(keys))))
            self._forget_oldest()

    def start(self, keys: Sequence[Family]) -> None:
        """Start on families that will be read soon, if the launcher can work in the background."""
        with self._lock:
            started = self.launcher.start(self._look_up(self._absent(keys)))
            self._unchecked.update(self._keep(started))

    def locate(self, keys: Sequence[Family]) -> tuple[list[int], dict[int, jax.Array]]:
        """Each family's slot, and the pages that hold them, after launching the absent ones."""
        with self._lock:
            if self._unchecked:
                self._drop_failed(keys)
            self._keep(self.launcher.launch(self._look_up(self._absent(keys))))
            slots = list(map(self._slots.__getitem__, keys))
            numbers = {slot >> _ROW_BITS for slot in slots}
            pages = {number: self._pages[number].scores for number in numbers}
            self._forget_oldest()
        return self._trimmed(slots, pages) if self.launcher.copies_reads else (slots, pages)

    def _trimmed(
        self, slots: list[int], pages: dict[int, jax.Array]
    ) -> tuple[list[int], dict[int, jax.Array]]:
        """The same, with only the wanted rows of each page of which few are wanted."""
        wanted: dict[int, list[int]] = collections.defaultdict(list)
        for slot in set(slots):
            wanted[slot >> _ROW_BITS].append(slot)
        moved: dict[int, int] = {}
        for number, each in wanted.items():
            first = number << _ROW_BITS
            picked = self.launcher.picked(pages[number], [slot - first for slot in each])
            if picked is not None:
                pages[number] = picked
                moved.update(zip(each, itertools.count(first)))
        return [moved.get(slot, slot) for slot in slots], pages

    def _drop_failed(self, keys: Sequence[Family]) -> None:
        """Wait for the started pages that hold these families, and drop any that failed."""
        numbers = {self._slots[key] >> _ROW_BITS for key in keys if key in self._slots}
        for number in numbers & self._unchecked:
            if not self.launcher.has_finished(self._pages[number].scores):
                self._drop_page(number)
        self._unchecked -= numbers

    def _look_up(self, keys: list[Family]) -> list[Family]:
        """Make pages for the families that a fill by sets covers, and return the others."""
        if not self._filled:
            return keys
        covered: dict[FilledScores | None, list[Family]] = collections.defaultdict(list)
        for key in keys:
            filled = self._filled.get(key[0] // self.n_variables)
            covered[filled if filled and key[1].bit_count() < filled.size else None].append(key)
        for filled, some in covered.items():
            if filled is not None:
                self._keep(filled.launch(some))
        return covered[None]

    def _absent(self, keys: Sequence[Family]) -> list[Family]:
        return list(itertools.filterfalse(self._slots.__contains__, dict.fromkeys(keys)))

    def _keep(self, launches: Launched) -> list[int]:
        numbers = []
        for launched, scores in launches:
            numbers.append(number := next(self._page_numbers))
            nbytes = 8 * scores.size + INDEX_BYTES_PER_FAMILY * len(launched)
            self._pages[number] = _Page(launched, scores, nbytes)
            self.nbytes += nbytes
            self._slots.update(zip(launched, itertools.count(number << _ROW_BITS)))
        return numbers

    def _forget_oldest(self) -> None:
        while self.nbytes > self.budget:
            if self._pages:
                self._drop_page(next(iter(self._pages)))
            else:  # several replicates have been filled
                self.nbytes -= self._drop_filled(next(iter(self._filled)))

    def _drop_page(self, number: int) -> None:
        page = self._pages.pop(number)
        self.nbytes -= page.nbytes
        self._unchecked.discard(number)
        for key in page.keys:
            self._slots.pop(key, None)

    def _drop_filled(self, replicate: int) -> int:
        """Returns the bytes that are freed."""
        filled = self._filled.pop(replicate, None)
        return 0 if filled is None else filled.nbytes


class Read(NamedTuple):
    """One cache's request to its store."""

    store: Store
    families: Sequence[Family]
    variant: Variant


def read_all(reads: Sequence[Read]) -> list[Floats]:
    """Each read's [families, variables] scores. Reads share launches and one transfer."""
    stores = {read.store for read in reads}
    by_point = {each: each.by_point([r for r in reads if r.store is each]) for each in stores}
    if all(each is None for each in by_point.values()):
        return _read_from_own_stores(reads)
    parts, is_held = [], []
    for store, families, variant in reads:
        other = by_point[store]
        is_held.append(np.array([other is None or each in store._slots for each in families], bool))
        parts.append(Read(store, [*itertools.compress(families, is_held[-1])], variant))
        if other is not None:
            store, variant = other, Variant(replicate=variant.grid_point)
        parts.append(Read(store, [*itertools.compress(families, ~is_held[-1])], variant))
    found = iter(_read_from_own_stores(parts))
    blocks = [np.empty((len(read.families), read.store.n_variables)) for read in reads]
    for block, held in zip(blocks, is_held, strict=True):
        block[held], block[~held] = next(found), next(found)
    return blocks


def _read_from_own_stores(reads: Sequence[Read]) -> list[Floats]:
    by_store: dict[Store, list[int]] = {}
    for i, read in enumerate(reads):
        by_store.setdefault(read.store, []).append(i)

    slots, pages = {}, {}
    for store, members in by_store.items():
        keys = [key for i in members for key in store.keys(reads[i].families, reads[i].variant)]
        slots[store], held = store.locate(keys)
        pages.update({(store, number): scores for number, scores in held.items()})
    fetched = dict(zip(pages, kernels.fetch([*pages.values()]), strict=True))

    blocks: dict[int, Floats] = {}
    for store, members in by_store.items():
        lengths = [len(reads[i].families) for i in members]
        points = [reads[i].variant.grid_point for i in members]
        whole = _gathered(store, slots[store], np.repeat(points, lengths), fetched)
        for i, length, end in zip(members, lengths, itertools.accumulate(lengths), strict=True):
            blocks[i] = whole[end - length : end]
    return [blocks[i] for i in range(len(reads))]


def _gathered(
    store: Store, slots: list[int], points: Ints, pages: Mapping[tuple[Store, int], Floats]
) -> Floats:
    """[slots, variables] the scores in these slots, each at its own grid point."""
    targets: dict[int, list[int]] = collections.defaultdict(list)
    for target, slot in enumerate(slots):
        targets[slot >> _ROW_BITS].append(target)
    rows = np.array([slot & (1 << _ROW_BITS) - 1 for slot in slots], np.intp)
    if len(targets) == 1:
        return pages[store, slots[0] >> _ROW_BITS][rows, : store.n_variables, points]
    whole = np.empty((len(slots), store.n_variables))
    for number, each in targets.items():
        at = np.array(each)
        whole[at] = pages[store, number][rows[at], : store.n_variables, points[at]]
    return whole
