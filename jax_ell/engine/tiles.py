"""A square matrix assembled from tiles."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_ell.numerics.boundary import Array


def upper_triangle(side: int) -> np.ndarray:
    return np.stack(np.triu_indices(side), 1)


def over_tiles(one_tile: Callable[[Array, Array], Array], side: int, tile: int, upper_only: Array) -> Array:
    """Place `one_tile(top, left)` at every corner, or with `upper_only` skip those below the diagonal."""
    upper, lower = upper_triangle(side // tile), np.stack(np.tril_indices(side // tile, -1), 1)
    corners = jnp.asarray(tile * np.concatenate([upper, lower]))
    one_tile = jax.checkpoint(one_tile)

    def place(k: Array, whole: Array) -> Array:
        top, left = corners[k]
        return lax.dynamic_update_slice(whole, one_tile(top, left), (top, left))

    return lax.fori_loop(0, len(corners) - upper_only * len(lower), place, jnp.zeros((side, side)))
