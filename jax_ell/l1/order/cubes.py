"""The least L1 distance of a normal mixture to counts on cubes, whose probabilities come by quadrature."""

import functools
import itertools

import jax.numpy as jnp
import numpy as np

from jax_ell.l1.order.descent import Space, Target, nearest
from jax_ell.l1.order.trimmed_em import Normals
from jax_ell.numerics.boundary import Array, compiled
from jax_ell.numerics.quadrature import gauss


@compiled
def distance_on_cubes(start: Normals, corners: Array, sides: Array, real: Array, target: Target) -> Array:
    """A component's coordinates are its mean and its precision's Cholesky factor, with a log diagonal."""
    dimension = corners.shape[1]
    lower, diagonal = np.tril_indices(dimension), np.eye(dimension, dtype=bool)
    rule = gauss(3)
    offsets = np.array(list(itertools.product(rule.nodes[:, 0], repeat=dimension)))
    volumes = (
        functools.reduce(np.outer, [rule.weights[:, 0]] * dimension).reshape(-1, 1) * sides.prod() * real
    )
    nodes = corners.T[:, None] + (offsets * sides).T[..., None]

    def factor(coordinates: Array) -> Array:
        entries = jnp.zeros((dimension, dimension)).at[lower].set(coordinates[dimension:])
        return jnp.where(diagonal, jnp.exp(entries), entries)

    def masses(coordinates: Array) -> Array:
        root = factor(coordinates)
        squares = sum(
            sum(root[i, j] * (nodes[i] - coordinates[i]) for i in range(j, dimension)) ** 2
            for j in range(dimension)
        )
        inside = (
            (volumes * jnp.exp(-squares / 2)).sum(0) * jnp.diag(root).prod() / (2 * np.pi) ** (dimension / 2)
        )
        # Quadrature misjudges a component far narrower than a cube, which must not gain mass by it.
        inside /= jnp.maximum(inside.sum(), 1.0)
        return jnp.append(inside, 1 - inside.sum())

    # Blurring by a fraction of a cube keeps each start within reach of the quadrature.
    roots = jnp.linalg.cholesky(jnp.linalg.inv(start.covs + jnp.diag(sides**2) / 100))
    entries = jnp.where(diagonal, jnp.log(jnp.abs(roots)), roots)[:, *lower]
    point = jnp.concatenate([jnp.log(start.weights + 1e-9)[:, None], start.locs, entries], 1)
    longest = np.concatenate([np.full(1 + dimension, 1.5), np.where(diagonal[lower], 1.5, 10.0)])
    space = Space(masses, lambda coordinates: coordinates, (start.weights > 0).sum(), longest, 1.0)
    return nearest(space, target, point[None], 1).distance
