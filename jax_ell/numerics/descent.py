"""A local minimiser that needs only values: BFGS on central differences, backed by a compass search.

Likelihoods here have kinks, walls at the ends of a support, and CDFs that JAX cannot differentiate. The
quasi-Newton step is fast where the function is smooth, and the compass step is safe where it is not.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_ell.numerics.batching import pad
from jax_ell.numerics.boundary import Array
from jax_ell.numerics.floats import divide, eps

# A value of this or more stands for a point that is ruled out, and may still say how badly.
WALL = 1e6
_STRIDES = (1.0, 0.5, 2.0, 0.2, 4.0, 0.04, 16.0, 0.004)


class Minimum(NamedTuple):
    point: Array
    value: Array
    converged: Array
    extras: Any


class _State(NamedTuple):
    """Positions are offsets from the start, in its units."""

    position: Array
    value: Array
    steps: Array
    gradient: Array
    inverse_hessian: Array
    direction: Array
    move: Array
    compass: Array
    compass_value: Array
    walled: Array
    finished: Array
    iteration: Array


def _rounding(value: Array) -> Array:
    return 4 * eps() * (1 + jnp.abs(jnp.nan_to_num(value, posinf=0.0)))


def minimise(
    function: Callable[[Array], tuple[Array, Any]],
    starts: Array,
    units: Array,
    clip: Callable[[Array], Array],
    tolerance: Array,
    iterations: Array,
    extras: Any = None,
) -> Minimum:
    """Descend from the best of up to eight `starts`, the first if they tie.

    `function` takes a batch of points, and its value changes by about 1 over `units`. It also returns
    anything else about the first point, shaped like `extras`.
    """
    start, size = starts[0], starts.shape[1]
    batch = max(2 * size + 1, len(_STRIDES))
    slots = np.arange(batch - 1)
    stencil = np.concatenate([np.eye(size), -np.eye(size)])[slots % (2 * size)]
    stencil = np.pad(stencil * 4.0 ** (slots // (2 * size))[:, None], ((1, 0), (0, 0)))
    strides = np.append(_STRIDES, np.geomspace(0.01, 8, batch - len(_STRIDES)))[:, None]

    def aim(state: _State, trials: Array, values: Array) -> _State:
        ahead, behind, steps = values[1 : size + 1], values[size + 1 : 2 * size + 1], state.steps
        walled = jnp.maximum(ahead, behind) >= WALL
        level = walled | (jnp.abs(ahead - behind) <= _rounding(state.value))
        gradient = jnp.where(level, 0.0, (ahead - behind) / (2 * steps))
        curvature = jnp.where(walled, 0.0, (ahead + behind - 2 * state.value) / steps**2)
        diagonal = jnp.diag(
            divide(1.0, jnp.maximum(curvature, jnp.abs(gradient) / jnp.maximum(4 * steps, 0.5)))
        )

        change = gradient - state.gradient
        overlap = (state.move * change).sum()
        bent = (state.inverse_hessian * change).sum(1)
        share = divide(state.move, overlap)
        cross = share[:, None] * bent
        updated = state.inverse_hessian - cross - cross.T
        updated += share[:, None] * (state.move + share * (change * bent).sum())
        usable = (overlap > 0) & (walled == state.walled).all() & state.inverse_hessian.any()
        inverse_hessian = jnp.where(usable, updated, diagonal)

        best = jnp.argmin(values)
        return state._replace(
            gradient=gradient,
            inverse_hessian=inverse_hessian,
            direction=jnp.where(walled, 0.0, -(inverse_hessian * gradient).sum(1)),
            compass=trials[best],
            compass_value=values[best],
            walled=walled,
        )

    def advance(state: _State, trials: Array, values: Array) -> _State:
        # Near the minimum rounding hides the gain, and the full step is then the best guess.
        rounding = _rounding(jnp.minimum(state.value, values.min()))
        best = jnp.argmax(values <= values.min() + rounding)
        by_compass = state.compass_value < jnp.minimum(values[best], state.value) - rounding
        by_line = ~by_compass & (values[best] <= state.value + rounding)
        position = jnp.where(by_compass, state.compass, jnp.where(by_line, trials[best], state.position))
        value = jnp.where(by_compass, state.compass_value, jnp.where(by_line, values[best], state.value))
        move = position - state.position

        smallest = jnp.where(state.walled, jnp.maximum(tolerance**1.5, eps()), eps() ** (1 / 3))
        steps = jnp.where(
            by_compass,
            jnp.where(move != 0, 2 * jnp.abs(move), state.steps),
            jnp.maximum(jnp.clip(jnp.abs(move) / 8, state.steps / 8, state.steps), smallest),
        )
        fine = state.steps <= jnp.maximum(smallest, jnp.where(state.walled, 0.0, jnp.sqrt(tolerance) / 4))
        stalled = (state.value - value <= jnp.maximum(tolerance**2, rounding)) | (value == state.value)
        return state._replace(
            position=position,
            value=value,
            steps=steps,
            move=move,
            inverse_hessian=jnp.where(by_line, state.inverse_hessian, 0.0),
            finished=stalled & fine.all(),
            iteration=state.iteration + 1,
        )

    # The two halves of an iteration share one call of the function, which is most of the compilation.
    def half(carry: tuple[_State, Any], along_line: Array) -> tuple[tuple[_State, Any], None]:
        state = carry[0]
        line = jnp.where(
            state.iteration == 0, pad((starts - start) / units, batch), strides * state.direction
        )
        trials = state.position + jnp.where(along_line, line, stencil * state.steps)
        points = clip(start + units * trials)
        values, extras = function(points)
        values = jnp.where(jnp.abs(values) < jnp.inf, values, jnp.inf)
        trials = jnp.where(points == start + units * trials, trials, (points - start) / units)
        return (lax.cond(along_line, advance, aim, state, trials, values), extras), None

    zeros, unknown, flat = jnp.zeros(size), jnp.inf + jnp.zeros(()), jnp.zeros((size, size))
    state = _State(zeros, unknown, zeros + 1, zeros, flat, zeros, zeros, zeros, unknown, zeros > 0, False, 0)
    state, extras = lax.while_loop(
        lambda carry: ~carry[0].finished & (carry[0].iteration < iterations),
        lambda carry: lax.scan(half, carry, np.array([True, False]))[0],
        (jax.tree.map(jnp.asarray, state), extras),
    )
    return Minimum(clip(start + units * state.position), state.value, state.finished, extras)
