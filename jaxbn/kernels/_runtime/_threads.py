"""Keeping a device busy: the threads that run a CPU's launches, and launches that overlap.

A *launch* is one call of a compiled kernel. JAX returns from it at once, so the host can prepare
the next launch while the device works on this one.
"""

import collections
import contextlib
import functools
import os
import threading
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

_Key = TypeVar("_Key")
_Result = TypeVar("_Result")

_MOST_THREADS = 16
"""One Python thread prepares every launch, so it can feed only so many."""


def all_cores() -> int:
    """How many cores this process may use."""
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return usable or 1


def n_cores() -> int:
    """How many threads are worth running for short launches."""
    return min(all_cores(), _MOST_THREADS)


@functools.cache
def thread_pool() -> ThreadPoolExecutor:
    """The threads that all counters share."""
    return ThreadPoolExecutor(n_cores(), thread_name_prefix="jaxbn")


@functools.cache
def _chain_pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(all_cores(), thread_name_prefix="jaxbn-chain")


def map_on_cores(launch: Callable[[_Key], _Result], items: Sequence[_Key]) -> list[_Result]:
    """The result for each item, from launches that are long enough to keep every core busy."""
    return list(_chain_pool().map(launch, items) if len(items) > 1 else map(launch, items))


def overlapped(
    launches: Iterable[tuple[_Key, Callable[[], _Result]]], in_flight: int
) -> Iterator[tuple[_Key, _Result]]:
    """Yield the result of each launch, in order, while up to `in_flight` later ones run.

    Args:
        launches: Starts a launch each time that it is advanced, and gives a key of the caller's
            choice together with a function that waits for the result.
        in_flight: How many launches may be unfinished while the caller has control.
    """
    running: collections.deque[tuple[_Key, Callable[[], _Result]]] = collections.deque()
    for launch in launches:
        running.append(launch)
        if len(running) > in_flight:
            key, wait = running.popleft()
            yield key, wait()
    for key, wait in running:
        yield key, wait()


class _FirstCall:
    def __init__(self) -> None:
        self.lock, self.is_done = threading.Lock(), False


@functools.lru_cache(maxsize=64)
def _first_call(key: Hashable) -> _FirstCall:
    return _FirstCall()


@contextlib.contextmanager
def compiled_once(key: Hashable) -> Iterator[None]:
    """Let one thread make a program's first call alone, since each would otherwise compile it.

    `key` stands for all that the compilation depends on.
    """
    first = _first_call(key)
    with contextlib.nullcontext() if first.is_done else first.lock:
        yield
        first.is_done = True


def compile_ahead(key: Hashable, call: Callable[[], object]) -> None:
    """Make a first call in the background. If it fails, so will the call that needs the program."""

    def quietly() -> None:
        with contextlib.suppress(Exception):
            call()

    if not (_first_call(key).is_done or _first_call(key).lock.locked()):
        threading.Thread(target=quietly, name="jaxbn-compile").start()
