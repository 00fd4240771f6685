"""Values on a few cells of an endless lattice. A cell is a row of whole numbers, held as floats."""

import math

import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_ell.numerics.batching import power_of_two, take
from jax_ell.numerics.boundary import Array


def distinct_cells(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows in lexicographic order, and the place of each row among them."""
    keys, size = np.zeros(len(cells), np.intp), 1
    for column in cells.T:
        low = column.min()
        if (span := column.max() - low + 1) <= 4 * len(cells):
            ranks = (column - low).astype(np.intp)
        else:
            levels, ranks = np.unique(column, return_inverse=True)
            span = len(levels)
        if size * span > 2**60:
            keys, size = _ranked(keys, size)
        keys, size = keys * int(span) + ranks if size > 1 else ranks, size * int(span)
    places, size = _ranked(keys, size)
    examples = np.empty(size, np.intp)
    examples[places] = np.arange(len(cells))
    return cells[examples], places


def _ranked(keys: np.ndarray, size: int) -> tuple[np.ndarray, int]:
    if size > 8 * len(keys):
        levels, ranks = np.unique(keys, return_inverse=True)
        return ranks, len(levels)
    held = np.zeros(size, bool)
    held[keys] = True
    ranks = np.cumsum(held) - 1
    return ranks[keys], int(ranks[-1]) + 1


def spread(cells: np.ndarray, values: np.ndarray, axis: int, direction: int) -> tuple[np.ndarray, np.ndarray]:
    """Move each `values[k, r]` by r cells along an axis. Returns the cells reached, and the values there."""
    lags = np.arange(values.shape[1])
    moved = cells[:, None] + direction * np.outer(lags, np.arange(cells.shape[1]) == axis)
    reached, places = distinct_cells(moved.reshape(-1, cells.shape[1]))
    arrived = np.zeros((len(reached), *values.shape[1:]))
    arrived[places.reshape(len(cells), -1), lags] = values
    return reached, arrived


def cells_before(cells: Array, cell: Array) -> Array:
    """How many of the ordered `cells` come before this one."""
    size, top = len(cells), jnp.int32(power_of_two(len(cells) + 1) // 2)

    def halve(level: Array, count: Array) -> Array:
        trial = jnp.minimum(count + (top >> level.astype(jnp.int32)), size)
        row, earlier = take(cells, trial - 1), jnp.asarray(False)
        for axis in reversed(range(len(cell))):
            earlier = (row[axis] < cell[axis]) | ((row[axis] == cell[axis]) & earlier)
        return jnp.where(earlier, trial, count)

    return lax.scan(
        lambda count, level: (halve(level, count), None), jnp.int32(0), jnp.arange(size.bit_length())
    )[0]


def lengthened(cells: np.ndarray, values: np.ndarray, least: int) -> tuple[np.ndarray, np.ndarray]:
    """With further cells that hold 0, up to `least` times a power of four."""
    extra = least * 4 ** max(math.ceil(math.log(len(cells) / least, 4) - 1e-9), 0) - len(cells)
    further = cells[-1] + np.outer(np.arange(1, extra + 1), np.arange(cells.shape[1]) == cells.shape[1] - 1)
    return np.concatenate([cells, further]), np.concatenate([values, np.zeros((extra, *values.shape[1:]))])
