"""Graphs as the chains hold them: each set of variables is a row of 64-bit *words*.

Bit j of the row says whether variable j is in the set. The number of variables is padded to a
*width*, which is a whole number of words. The padding variables have no arcs.
"""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxbn.core.internal import Bools
from jaxbn.kernels._runtime import padded_size, row_at

WORD = 64
_PLACES = np.arange(WORD, dtype=np.uint64)
_ONE = np.uint64(1)


def chain_width(n_variables: int) -> int:
    """The number of variables, padded to one of a few sizes."""
    return WORD * padded_size(-(-n_variables // WORD), steps_per_doubling=2)


def as_words(masks: Sequence[int], width: int) -> Any:
    """[masks, words] from Python's bitmasks."""
    joined = bytearray().join(mask.to_bytes(width // 8, "little") for mask in masks)
    return np.frombuffer(joined, np.uint64).reshape(len(masks), width // WORD)


def as_masks(words: Any) -> list[int]:
    """The inverse of `as_words`."""
    masks: list[int] = words[:, 0].tolist()
    for i in range(1, words.shape[1]):
        masks = [m | word << WORD * i for m, word in zip(masks, words[:, i].tolist(), strict=True)]
    return masks


def as_flags(words: Any) -> Bools:
    """[..., width] the members of each set, in NumPy."""
    return np.unpackbits(words.view(np.uint8), axis=-1, bitorder="little").view(bool)


def only(variable: jax.Array, n_words: int) -> jax.Array:
    """The set of one variable. A shift by 64 or more gives 0, which clears the other words."""
    starts = np.arange(n_words, dtype=np.uint64) * np.uint64(WORD)
    shifts = variable.astype(np.uint64)[..., None] - starts
    return lax.shift_left(jnp.ones_like(shifts), shifts)


def holds(words: jax.Array, variable: jax.Array) -> jax.Array:
    """Whether one set holds the variable."""
    return row_at(words, variable >> 6) >> (variable & WORD - 1).astype(np.uint64) & _ONE != 0


def members(words: jax.Array) -> jax.Array:
    """`as_flags`, inside a kernel."""
    return (words[..., None] >> _PLACES & _ONE != 0).reshape(*words.shape[:-1], -1)


def reach(links: jax.Array, starts: jax.Array, barred: jax.Array) -> jax.Array:
    """Each set of `starts` with all that it leads to, on paths that never enter `barred`."""
    n_words = len(barred)
    last_places = np.arange(n_words, dtype=np.int32) * WORD + WORD - 1

    def visit(state: tuple[Any, Any]) -> tuple[Any, Any]:
        found, visited = state
        left = found ^ visited
        node = jnp.where(left != 0, last_places - lax.clz(left).astype(np.int32), 0).max()
        return found | row_at(links, node) & ~barred, visited | only(node, n_words)

    def from_one(start: jax.Array) -> Any:
        unvisited = start, jnp.zeros_like(start)
        return lax.while_loop(lambda s: (s[0] != s[1]).any(), visit, unvisited)[0]

    reached: jax.Array = lax.map(from_one, starts) if starts.ndim > 1 else from_one(starts)
    return reached
