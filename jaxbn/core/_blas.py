"""Keeping NumPy's linear algebra on one thread, for work that is many small products.

Its idle threads spin between products, and so take the cores that compiled programs need.
"""

import contextlib
import threading
from collections.abc import Iterator

_LOCK, _LIMITS = threading.Lock(), contextlib.ExitStack()
_users = 0


@contextlib.contextmanager
def one_blas_thread() -> Iterator[None]:
    """The limit is the whole process's, so it is lifted when the last such block ends."""
    global _users
    with _LOCK, contextlib.suppress(ImportError):  # only speed depends on it
        _users += 1
        if _users == 1:
            from threadpoolctl import threadpool_limits

            _LIMITS.enter_context(threadpool_limits(1, "blas"))
    try:
        yield
    finally:
        with _LOCK:
            _users -= 1
            if not _users:
                _LIMITS.close()
