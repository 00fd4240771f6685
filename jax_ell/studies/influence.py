"""The influence function."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

from jax_ell.numerics.boundary import Array, as_floats, compiled, is_concrete
from jax_ell.numerics.rows import as_arrays
from jax_ell.numerics.sample import check_values
from jax_ell.studies.probing import IGNORES_WEIGHTS, Estimator, as_data, with_points


def influence(estimator: Estimator, x: Any, at: Any, *, weights: Any = None) -> Any:
    """The derivative of `estimator(x, weights)` in the fraction of its weight that is moved to each point.

    It has the structure of the estimate, with a first axis for the points `at`. For a regression, x and
    `at` are pairs (X, y).

    >>> ell.influence(ell.baselines.mean, [1, 2, 3], [0, 10]).round(6)
    array([-2.,  8.])
    """
    x, weights = as_data(estimator, x, weights)
    points = as_arrays(at, "at") if isinstance(x, tuple) else as_floats(at, "at")
    shapes = jax.tree.map(lambda part: part.shape[1:], x)
    single = jax.tree.map(np.shape, points) == shapes
    points = jax.tree.map(lambda part: part[None], points) if single else points
    if (
        jax.tree.map(lambda part: part.shape[1:], points) != shapes
        or len({len(part) for part in jax.tree.leaves(points)}) > 1
    ):
        raise ValueError(
            f"at must hold points like the rows of x, of shape {shapes}, got {jax.tree.map(np.shape, points)}"
        )
    for part in jax.tree.leaves(points):
        check_values(part, None, "raise", "at")
    found, responds = _influence(x, weights, points, estimator=estimator)
    if is_concrete(responds) and not responds:
        raise ValueError(f"{IGNORES_WEIGHTS}, and use them in a way that has a derivative")
    return jax.tree.map(lambda leaf: leaf[0], found) if single else found


@functools.partial(compiled, static=("estimator",))
def _influence(x: Any, weights: Array, points: Any, estimator: Estimator) -> tuple[Any, Array]:
    count, structure = len(jax.tree.leaves(points)[0]), []
    # The last entry shakes the sample's own weights, to tell a zero influence from weights that go unread.
    shake = np.random.default_rng(0).normal(size=len(weights))

    def estimate(moves: Array) -> Array:
        values, unravel = ravel_pytree(
            with_points(estimator, x, weights * (1 + moves[-1] * shake), points, moves[:-1])
        )
        structure.append(unravel)
        return values

    values, linear = jax.linearize(estimate, jnp.zeros(count + 1))
    if len(values) <= count:
        slopes = jax.lax.map(
            jax.linear_transpose(linear, jnp.zeros(count + 1)), jnp.eye(len(values)), batch_size=16
        )[0].T
    else:
        slopes = jax.lax.map(linear, jnp.eye(count + 1), batch_size=16)
    responds = (slopes != 0).any() | jnp.isnan(values).any()
    return jax.vmap(structure[0])(jnp.where(responds & ~jnp.isnan(values), slopes[:-1], jnp.nan)), responds
