"""Sets of small integers held in one Python int, as the searches' inner loops want them."""

from collections.abc import Iterable, Sequence

import numpy as np

from jaxbn.core._arrays import Bools


def bits(mask: int) -> list[int]:
    """The positions of the set bits, rising. The cost follows their number, not the width."""
    found = []
    while mask:
        highest = mask.bit_length() - 1
        found.append(highest)
        mask ^= 1 << highest
    found.reverse()
    return found


def flags(mask: int, length: int) -> Bools:
    """The first `length` bits, as an array."""
    packed = np.frombuffer(mask.to_bytes(length // 8 + 1, "little"), np.uint8)
    return np.unpackbits(packed, count=length, bitorder="little").view(bool)


def mask_of(positions: Iterable[int]) -> int:
    """The inverse of `bits`."""
    mask = 0
    for position in positions:
        mask |= 1 << int(position)  # a NumPy integer would wrap at 64 bits
    return mask


def reachable(links: Sequence[int], frontier: int) -> int:
    """The variables of `frontier`, and all that following `links` from them reaches."""
    found = frontier
    while frontier:
        node = frontier.bit_length() - 1
        new = links[node] & ~found
        found |= new
        frontier ^= 1 << node | new
    return found
