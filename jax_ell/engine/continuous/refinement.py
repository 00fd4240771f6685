"""The optax step: descend a smoothed criterion, while each challenger climbs its own smoothed statistic.

T is smoothed by averaging over the ε-grid around the estimate, which leaves a plane for each challenger,
and the maximum by a log-sum-exp of those planes. Both narrow with the grid. Because the planes come from
values of T itself, this serves every loss and family, even where T is a step function of the parameters.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import lax

from jax_ell.numerics.boundary import Array
from jax_ell.numerics.floats import divide, snapped

STEPS = 24
# The softness of the maximum, as a share of the steepest plane's rise across the grid.
_TEMPERATURE = 0.06
# The share of the criterion that a step across the grid must gain.
_SLIGHT = 0.003


def refine(
    optimizer: Any, ball: np.ndarray, values: Array, ascents: Array, sharpness: float
) -> tuple[Array, Array]:
    """A point of the unit ball for the estimate, and a step of length at most 1 for each challenger.

    `values[i, j]` is T from point i of the `ball` to its challenger j, and `ascents[j]` is that challenger's
    own uphill direction. At a `sharpness` of 1, each plane passes through T at the centre, and at 0
    through its mean. If the optimiser does no better than the grid, the grid's best point is returned.
    """
    fitted = jnp.matmul(np.linalg.pinv(np.insert(ball, 0, 1.0, 1)), values, precision="highest")
    fitted = fitted.at[0].add(sharpness * (values[0] - fitted[0]))
    level, slope = fitted[0].max(), jnp.sqrt((fitted[1:] ** 2).sum(0).max())
    planes = divide(fitted.at[0].add(-level), slope) / _TEMPERATURE

    def criterion(point: Array) -> Array:
        return _TEMPERATURE * jax.nn.logsumexp(planes[0] + (point[..., None] * planes[1:]).sum(-2), axis=-1)

    def objective(moves: Array) -> Array:
        outside = jnp.maximum((moves[0] ** 2).sum() - 1, 0.0)
        return criterion(moves[0]) + outside**2 + (moves[1:] * (moves[1:] / 2 - ascents)).sum()

    if optimizer is None:
        optimizer = optax.adam(optax.linear_schedule(0.25, 0.01, STEPS), b1=0.6, eps=1e-3)
    optimizer = optax.with_extra_args_support(optimizer)

    def step(carry: tuple[Array, Any], _: None) -> tuple[tuple[Array, Any], None]:
        moves, state = carry
        value, gradient = jax.value_and_grad(objective)(moves)
        updates, state = optimizer.update(
            gradient, state, moves, value=value, grad=gradient, value_fn=objective
        )
        return (optax.apply_updates(moves, updates), state), None

    moves = jnp.zeros((1 + len(ascents), ball.shape[1]))
    (moves, _), _ = lax.scan(step, (moves, optimizer.init(moves)), length=STEPS)
    moves = jnp.where(jnp.isfinite(moves), moves, 0.0)
    moves = snapped(moves / jnp.sqrt(jnp.maximum((moves**2).sum(1, keepdims=True), 1.0)))
    options = jnp.concatenate([ball, moves[:1]])
    # On a flat minimum, a gain too slight to matter would lead to its edge.
    reluctance = 1e-6 + divide(_SLIGHT * jnp.abs(level), slope)
    return options[jnp.argmin(criterion(options) + reluctance * (options**2).sum(1))], moves[1:]
