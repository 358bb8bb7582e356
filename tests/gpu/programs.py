"""The programs that a GPU runs, which `compile_for_h100.py` compiles without a card.

Each row of `PROGRAMS` names a jitted function, and a job that calls it in the GPU's way. The job
runs on the CPU only as far as that call. A function that makes the jitted one from a platform's
name may be named instead.
"""

from collections.abc import Callable
from typing import NamedTuple
from unittest import mock

import numpy as np

import jaxbn as bn
from jaxbn import temporal
from jaxbn.core.internal import Engine, LocalFamilies
from jaxbn.inference._layout import Layout
from jaxbn.inference.internal import JunctionTree
from jaxbn.kernels import IncompleteRows, choose_device
from jaxbn.scores import BIC, BDs
from jaxbn.search._driver import Run
from jaxbn.search._order._reader import Reader
from tests.temporal.dynamic_networks import DISCRETE, GAUSSIAN


class Program(NamedTuple):
    name: str
    function: str  # below jaxbn.kernels, as `mock.patch` takes it
    job: Callable[[], object]
    most_mebibytes: int  # for its temporary arrays and its results


def cache(kernel, score=None, rows=10_000):
    """A cache on ALARM that counts with one of the GPU's kernels."""
    return (score or bn.BDe()).scorer(bn.sample("alarm", rows), engine=Engine(kernel=kernel))


def score_families(kernel, score=None, rows=10_000, parents=2):
    masks = ((1 << parents) - 1 << shift for shift in range(37 - parents))
    families = [(child, mask) for mask in masks for child in range(37) if not mask >> child & 1]
    cache(kernel, score, rows).extensions(families)


def propagate(task, *more, rows):
    """Call one of a junction tree's methods, with a layout that believes it is on a GPU."""
    make = Layout.__init__

    def as_on_a_gpu(layout, plan, device):
        make(layout, plan, mock.Mock(platform="gpu"))
        layout.device = device

    with mock.patch.object(Layout, "__init__", as_on_a_gpu):
        tree = JunctionTree.of(bn.example("insurance"))
        getattr(tree, task)(np.full((rows, 27), -1), *more)


def count_incomplete():
    rows = IncompleteRows(bn.sample("alarm", 10_000), choose_device())
    rows._has_fixed_loops = True
    list(rows.counts([(0, 1)]))


def after_a_fill(read):
    filled = cache("vmapped", BIC(), rows=100)
    filled.fill(2)
    read(filled)


def score_against_neighbours():
    neighbours = (np.arange(37)[:, None] + np.arange(1, 33) % 32) % 37
    families = LocalFamilies(neighbours, np.arange(37), np.full(37, 5))
    Reader([Run(cache("vmapped"))]).against_neighbours(families)


def over_time(function, network, hidden):
    """Ask about 256 sequences of 100 steps, which lack some variables."""
    drawn = temporal.sample(network, 256, 100)
    function(network, {name: cells for name, cells in drawn.items() if name not in hidden})


ELIMINATE, KALMAN = "_sequences.eliminate", "_sequences.kalman"
COUNT, FILL = "_counting._gpu.count_and_reduce", "_subsets._set_sums.compiled"
PROGRAMS = [
    Program("families, vmapped", COUNT, lambda: score_families("vmapped"), 512),
    Program("families, product", COUNT, lambda: score_families("product", rows=200_000), 512),
    Program("large families", COUNT, lambda: score_families("vmapped", BDs(), parents=20), 512),
    Program("fill, vmapped", FILL, lambda: cache("vmapped").fill(4), 512),
    Program("fill, product", FILL, lambda: cache("product").fill(4), 512),
    Program(
        "reading a fill",
        "_subsets._fill.extensions",
        lambda: after_a_fill(lambda filled: filled.extensions([(0, 2)])),
        16,
    ),
    Program(
        "pruning",
        "_subsets._pruning.unbeaten",
        lambda: after_a_fill(lambda filled: filled.local_scores(2, prune=True)),
        16,
    ),
    Program("incomplete rows", "_counting._incomplete._count", count_incomplete, 16),
    Program("one query", "_propagation.marginals", lambda: propagate("marginals", rows=1), 16),
    Program("draws", "_propagation.completions", lambda: propagate("draw", rows=16_384), 1024),
    Program("neighbours", "_scoring._neighbour_kernel.program", score_against_neighbours, 2048),
    Program("filtering", ELIMINATE, lambda: over_time(temporal.filter, DISCRETE, "sx"), 64),
    Program("smoothing", ELIMINATE, lambda: over_time(temporal.smooth, DISCRETE, "sx"), 64),
    Program("paths", ELIMINATE, lambda: over_time(temporal.most_probable_path, DISCRETE, "sx"), 64),
    Program("Kalman filter", KALMAN, lambda: over_time(temporal.filter, GAUSSIAN, "sx"), 64),
    Program("Kalman smoother", KALMAN, lambda: over_time(temporal.smooth, GAUSSIAN, "sx"), 64),
]
