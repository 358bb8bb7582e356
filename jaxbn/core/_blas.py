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
    from threadpoolctl import threadpool_limits

    global _users
    with _LOCK:
        if not _users:
            _LIMITS.enter_context(threadpool_limits(1, "blas"))
        _users += 1
    try:
        yield
    finally:
        with _LOCK:
            _users -= 1
            if not _users:
                _LIMITS.close()
