"""A CPU device that jaxbn takes for an H100, and a record of all that jaxbn asks of it.

JAX is started with two CPU devices. The first, which is JAX's default as a card would be, tells
jaxbn that it is a GPU. Every compiled call passes one function of JAX, where it is recorded, so no
program can be missed. That function is private, and so are the others that are wrapped here.
"""

import collections
import contextlib
import dataclasses
import functools
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from typing import NamedTuple
from unittest import mock

import jax
import numpy as np
from jax._src import pjit

NAME = "stand-in for an H100"
MEMORY = {"bytes_limit": 60 * 2**30, "bytes_in_use": 0}
"""JAX takes three quarters of a card's 80 GiB."""


class Program(NamedTuple):
    name: str
    jaxpr: object
    donated: tuple[bool, ...]


@dataclasses.dataclass
class Record:
    """What a job asked of the card."""

    calls: collections.Counter[Program] = dataclasses.field(default_factory=collections.Counter)
    uploads: int = 0
    uploaded_bytes: int = 0
    downloads: int = 0
    downloaded_bytes: int = 0
    host_seconds: float = 0.0


def wrap(owner: object, name: str, wrapper: Callable) -> None:
    """Pass a function's calls to `wrapper`, which gets the function before the arguments."""
    real = getattr(owner, name)
    setattr(owner, name, functools.wraps(real)(lambda *a, **k: wrapper(real, *a, **k)))


class StandIn:
    """Make one before JAX has started. It lasts as long as the process."""

    def __init__(self, kernel: str = "vmapped") -> None:
        jax.config.update("jax_platforms", "cpu")
        jax.config.update("jax_num_cpu_devices", 2)
        self._card, self._host = jax.devices()
        self._record, self._is_paused = Record(), False
        self._dry_thread, self._device_put = None, jax.device_put
        self._fetched = weakref.WeakValueDictionary()
        self._disguise()
        # A card's kernel is chosen by a measurement, which would mean nothing here.
        mock.patch("jaxbn.kernels._counting._choice.best_kernel", return_value=kernel).start()
        wrap(pjit, "_pjit_call_impl_python", self._call)
        wrap(jax, "device_put", self._put)
        wrap(jax, "device_get", self._get)
        compiling = (pjit, "_infer_params"), (jax.stages.Traced, "lower")
        for owner, name in (*compiling, (jax.stages.Lowered, "compile")):
            wrap(owner, name, self.untimed)

    @contextlib.contextmanager
    def recording(self) -> Iterator[Record]:
        self._record, began = Record(), time.thread_time()
        yield self._record
        self._record.host_seconds += time.thread_time() - began
        self._record = Record()

    def _disguise(self) -> None:
        def for_jaxbn(name: str, value: object) -> None:
            real = getattr(jax.Device, name)

            def read(device: jax.Device) -> object:
                is_asked = sys._getframe(1).f_globals["__name__"].startswith("jaxbn.")
                return value if is_asked and device == self._card else real.__get__(device)

            setattr(jax.Device, name, property(read))

        for_jaxbn("platform", "gpu")
        for_jaxbn("device_kind", NAME)
        for_jaxbn("memory_stats", lambda: MEMORY)
        jax.default_backend = lambda: "gpu"
        jax.local_devices = lambda backend=None: [self._host if backend == "cpu" else self._card]

    def untimed(self, real, /, *arguments, **keywords):
        """Call a function, and keep it out of the host's time."""
        if self._is_paused or threading.current_thread() is not threading.main_thread():
            return real(*arguments, **keywords)
        self._is_paused, began = True, time.thread_time()
        try:
            return real(*arguments, **keywords)
        finally:
            self._is_paused = False
            self._record.host_seconds -= time.thread_time() - began

    def without_running(self, real, /, *arguments):
        """Call a function whose programs are recorded as the card's, and give zeros."""
        self._dry_thread = threading.current_thread()
        try:
            return real(*arguments)
        finally:
            self._dry_thread = None

    def on_card(self, array: np.ndarray) -> jax.Array:
        """An array as if the card had computed it."""
        with jax.enable_x64(True):
            return self._device_put(array, self._card)

    def _zeros(self, *_, jaxpr, **params):
        return [self.on_card(np.zeros(a.shape, a.dtype)) for a in jaxpr.out_avals], None, None, []

    def _call(self, real, /, *arguments, **params):
        run = self._zeros if threading.current_thread() is self._dry_thread else real
        absent = [each for each in arguments if not self._is_on_card(each)]
        results, compiled, *rest = self.untimed(run, *arguments, **params)
        if not any(map(self._is_on_card, results)):
            return results, compiled, *rest
        self._record.calls[Program(params["name"], params["jaxpr"], params["donated_invars"])] += 1
        self._count_uploads(absent)
        return results, None, *rest  # given the executable, JAX would make later calls from C++

    def _put(self, real, /, arrays, *arguments, **keywords):
        placed = real(arrays, *arguments, **keywords)
        pairs = zip(jax.tree.leaves(arrays), jax.tree.leaves(placed), strict=True)
        self._count_uploads([b for a, b in pairs if self._is_on_card(b) > self._is_on_card(a)])
        return placed

    def _get(self, real, /, arrays):
        for each in filter(self._is_on_card, jax.tree.leaves(arrays)):
            if id(each) not in self._fetched:  # JAX keeps the copy that it has made
                self._fetched[id(each)] = each
                self._record.downloads += 1
                self._record.downloaded_bytes += each.nbytes
        return real(arrays)

    def _count_uploads(self, arrays: list) -> None:
        self._record.uploads += len(arrays)
        self._record.uploaded_bytes += sum(np.asarray(each).nbytes for each in arrays)

    def _is_on_card(self, array: object) -> bool:
        is_concrete = isinstance(array, jax.Array) and not isinstance(array, jax.core.Tracer)
        return is_concrete and self._card in array.sharding.device_set
