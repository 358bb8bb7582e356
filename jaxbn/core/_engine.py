"""Where scores are computed, and how much memory that may take."""

from dataclasses import dataclass
from typing import Literal

from jaxbn.core._options import Count, Options, PositiveCount

Kernel = Literal["in-turn", "vmapped", "product"]


@dataclass(frozen=True, kw_only=True)
class Engine(Options):
    """Settings that change how fast scores are computed, and never what they are.

    Args:
        device: "cpu", "gpu", or "all" to shard the rows over every local device. Default: a GPU if
            JAX sees one and the table is large, and otherwise the CPU.
        memory_budget: How many bytes of scores to keep. Beyond it the oldest are dropped, and
            computed again if they are asked for.
        row_budget: How many bytes the encoded rows may take on a device. Beyond it they are
            streamed in blocks. Default: half of a GPU's memory, or 2 GiB on a CPU.
        growing: Whether more rows will follow. They are then padded coarsely, because each padded
            size costs a compilation.
        kernel: Which counting kernel to use, so that each can be checked on any device. Default:
            "in-turn" on a CPU, and on a GPU the faster of the other two.
    """

    device: str | None = None
    memory_budget: Count = 2**30
    row_budget: PositiveCount | None = None
    growing: bool = False
    kernel: Kernel | None = None
