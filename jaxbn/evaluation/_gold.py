"""A gold network's sampled cases, kept because a sweep compares thousands of networks with it."""

import weakref

import numpy as np

from jaxbn.core import Network
from jaxbn.core.internal import Ints
from jaxbn.inference import sample

_LATEST: weakref.WeakKeyDictionary[Network, tuple[int, int, Ints]] = weakref.WeakKeyDictionary()


def cases(network: Network, n: int, seed: int) -> Ints:
    """[variables, n] sampled states. The latest sample is kept for as long as the network lives."""
    latest = _LATEST.get(network)
    if latest is None or latest[:2] != (n, seed):
        drawn = np.ascontiguousarray(sample(network, n, seed=seed).codes.T)
        _LATEST[network] = latest = n, seed, drawn
    return latest[2]
