"""Where a table's rows go: whole onto one device, or split."""

from jaxbn.core.internal import Engine
from jaxbn.kernels._rows._encoded import Cases, EncodedRows, padded_rows
from jaxbn.kernels._rows._split import SplitRows
from jaxbn.kernels._runtime import Device, Peers, choose_device, local_devices, make_room_for

_CPU_BUDGET = 2**31
"""The default row budget where a device does not state its memory: a round 2 GiB."""


def place_rows(cases: Cases, engine: Engine, peers: Peers | None = None) -> EncodedRows:
    """Encode the rows on the engine's devices, whole if they fit its row budget.

    With `peers`, `cases` holds this process's rows and the totals of all the processes.
    """
    if engine.device == "all":
        devices = local_devices("all")
    elif peers is not None:  # all processes must choose alike, however many rows each has
        devices = [peers.device]
    else:
        devices = [choose_device(engine.device, cells=cases.distinct.codes.size)]
    budget = engine.row_budget or min(map(_default_budget, devices))
    compact = cases.stay_compact(devices[0], engine)
    row_bytes = cases.row_bytes(cases.accumulator(compact=compact), compact=compact)
    n_rows = padded_rows(len(cases.distinct), engine)
    n_states = int(cases.distinct.domain.sizes.sum()) if compact else 0  # else in `row_bytes`
    make_room_for((n_rows, row_bytes, n_states))
    fits = n_rows * row_bytes <= budget
    if fits and len(devices) == 1 and peers is None:
        return EncodedRows(cases, devices[0], engine)
    return SplitRows(cases, devices, engine, budget, peers)


def _default_budget(device: Device) -> int:
    """Half of what JAX may use of a card, or a fixed size where the device does not say."""
    limit = None if device.platform == "cpu" else (device.memory_stats() or {}).get("bytes_limit")
    return _CPU_BUDGET if limit is None else int(limit) // 2
