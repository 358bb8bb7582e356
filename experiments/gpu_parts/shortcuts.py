"""Scores from the CPU's own kernels, in place of those of the card's two scoring programs.

A CPU runs a GPU's scatters a hundred times more slowly than its own kernels. So on a large table
without a prior network, those programs are called and recorded as usual, but are not run.
"""

import functools
import weakref

import numpy as np

from experiments.gpu_parts.stand_in import StandIn, wrap
from jaxbn.core.internal import Engine
from jaxbn.kernels import EncodedRows, Launcher, choose_device
from jaxbn.kernels._counting._gpu import GpuCounter
from jaxbn.kernels._scoring._neighbours_cpu import CpuLaunches
from jaxbn.kernels._scoring._neighbours_gpu import GpuLaunches


def take_shortcuts(stand_in: StandIn) -> None:
    """For the rest of this process."""
    twins = weakref.WeakKeyDictionary()  # for an object of the card's, one like it on the host

    def encode(real, rows, cases, device, engine):
        real(rows, cases, device, engine)
        twins[rows] = functools.cache(lambda: EncodedRows(cases, choose_device("cpu"), Engine()))

    def make_launcher(real, launcher, rows, *rest):
        real(launcher, rows, *rest)
        if launcher.suits_neighbour_kernel and not rows.uses_cpu_kernel:
            twins[launcher._counter] = stand_in.untimed(lambda: Launcher(twins[rows](), *rest))

    def against_all(real, counter, batch, reduction):
        launch = real(counter, batch, reduction)

        def on_host(blank):
            scores, found = np.zeros(blank.shape), {}
            for keys, page in twins[counter].launch([*dict.fromkeys(batch.keys)]):
                found.update(zip(keys, np.asarray(page), strict=False))
            scores[: len(batch.keys)] = [found[key] for key in batch.keys]
            return stand_in.on_card(scores)

        if counter not in twins:
            return launch
        return lambda: stand_in.untimed(on_host, stand_in.without_running(launch))

    def against_neighbours(real, launches, *request):
        def on_host():
            if launches not in twins:
                twins[launches] = CpuLaunches(twins[launches.rows](), launches._formula)
            return np.vstack([wait()[:n] for n, wait in list(twins[launches].started(*request))])

        left = stand_in.untimed(on_host)
        for n, wait in real(launches, *request):
            wait()  # so that the download is recorded
            yield n, left[:n].copy
            left = left[n:]

    wrappers = [
        (EncodedRows, "__init__", encode),
        (Launcher, "__init__", make_launcher),
        (GpuCounter, "prepare", against_all),
        (GpuLaunches, "started", against_neighbours),
        (GpuLaunches, "start", stand_in.without_running),
    ]
    for each in wrappers:
        wrap(*each)
