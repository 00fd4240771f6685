"""The mixture whose cell masses are nearest the data's in L1, by Levenberg–Marquardt with reweighting.

A point has a row for each component: its log-weight, and then its own coordinates. Derivatives are finite
differences, since JAX cannot differentiate some CDFs in their shapes.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_ell.numerics.boundary import Array
from jax_ell.numerics.floats import divide, ulp

_PROBE = 1e-4
# |r| is smoothed to √(r² + δ²). These are δ over the mean |r|: for each start, then for the best of them.
_SOFTNESS = (0.6, 0.12, 0.012)
_ITERATIONS = (14, 24, 8)
_TOLERANCE = (1e-2, 5e-4, 5e-4)


class Target(NamedTuple):
    """The model's masses, scaled to total `share`, are compared with the `observed` shares.

    Up to `most_background` of the model may be spread as `background` instead.
    """

    observed: Array
    background: Array
    most_background: Array
    share: Array


class Space(NamedTuple):
    """`masses` maps one component's coordinates to its cells. Only the first `count` rows have weight.

    No coordinate's unit exceeds its entry in `longest`, where 0 holds it. A step is at most `stride` units.
    """

    masses: Callable[[Array], Array]
    clip: Callable[[Array], Array]
    count: Array
    longest: Array
    stride: float

    def weights(self, point: Array) -> Array:
        return jax.nn.softmax(jnp.where(np.arange(len(point)) < self.count, point[:, 0], -jnp.inf))

    def mixed(self, points: Array) -> Array:
        """The masses of a batch of points."""
        return (jax.vmap(self.weights)(points).T[..., None] * self._each(points[..., 1:].swapaxes(0, 1))).sum(
            0
        )

    def _each(self, coordinates: Array) -> Array:
        """The masses at a batch of coordinates for each slot, and 0 in the slots that are not in use."""
        masses = jax.jit(jax.vmap(self.masses))
        blank = jnp.zeros((len(coordinates), *jax.eval_shape(masses, coordinates[0]).shape))
        return lax.fori_loop(0, self.count, lambda k, parts: parts.at[k].set(masses(coordinates[k])), blank)

    def moved(self, point: Array, step: Array) -> Array:
        point = point + step
        return jnp.concatenate([jnp.clip(point[:, :1], -20, 20), self.clip(point[:, 1:])], 1)

    def linearised(self, point: Array, units: Array) -> tuple[Array, Array, Array]:
        """The masses, their change along each coordinate, and new units, in which that change is about 1."""
        coordinates, size = point[:, 1:], point.shape[1] - 1
        steps = (coordinates + jnp.maximum(_PROBE * units[:, 1:], 16 * ulp(coordinates))) - coordinates
        probes = coordinates[:, None] + np.eye(size + 1, size, -1) * steps[:, None]
        parts = self._each(probes)
        weights = self.weights(point)[:, None]
        masses = (weights * parts[:, 0]).sum(0)
        slopes = jnp.concatenate([parts[:, :1] - masses, (parts[:, 1:] - parts[:, :1]) / steps[..., None]], 1)
        slopes = jnp.where(jnp.isfinite(slopes), slopes, 0.0)
        units = jnp.minimum(divide(1.0, jnp.abs(slopes).sum(-1), jnp.inf), self.longest) * (weights > 0)
        return masses, (slopes * (units * weights)[..., None]).reshape(-1, len(masses)), units


class Nearest(NamedTuple):
    point: Array
    background: Array
    units: Array
    residuals: Array

    @property
    def distance(self) -> Array:
        return jnp.nan_to_num(jnp.abs(self.residuals).sum(), nan=jnp.inf, posinf=jnp.inf)


class _State(NamedTuple):
    best: Nearest
    jacobian: Array
    step: Array
    damping: Array
    iteration: Array
    finished: Array


def nearest(space: Space, target: Target, starts: Array, count: Array) -> Nearest:
    """Descend briefly from each of the first `count` starts, and then further from the best."""

    def evaluated(last: Nearest, step: Array) -> tuple[Nearest, Array]:
        point = space.moved(last.point, step[:-1].reshape(last.units.shape) * last.units)
        background = jnp.clip(last.background + step[-1] / 4, 0, target.most_background)
        masses, slopes, units = space.linearised(point, last.units)
        # Conditioning on the cells truncates the mixture to them.
        shares, weight = masses / masses.sum(), target.share - background
        slopes = (slopes - slopes.sum(1, keepdims=True) * shares) * (weight / masses.sum())
        residuals = weight * shares + background * target.background - target.observed
        jacobian = jnp.concatenate([slopes, (target.background - shares)[None] / 4])
        return Nearest(point, background, units, residuals), jacobian

    def descend(start: Nearest, stage: Array) -> Nearest:
        softness, iterations, tolerance = (
            jnp.array(each)[stage] for each in (_SOFTNESS, _ITERATIONS, _TOLERANCE)
        )

        def iterate(state: _State) -> _State:
            trial, jacobian = evaluated(state.best, state.step)
            first = state.iteration == 0
            delta = softness * jnp.abs(jnp.where(first, trial.residuals, state.best.residuals)).mean() + 1e-12
            before, after = (jnp.hypot(each.residuals, delta).sum() for each in (state.best, trial))
            better = first | (after < before)
            best, jacobian = jax.tree.map(
                lambda new, old: jnp.where(better, new, old), (trial, jacobian), state[:2]
            )
            damping = state.damping * jnp.where(better, 0.2, 8.0)

            weighted = jacobian * lax.rsqrt(best.residuals**2 + delta**2)
            gradient = (weighted * best.residuals).sum(1)
            pinned = jnp.where(
                gradient[-1] > 0, best.background <= 0, best.background >= target.most_background
            )
            free = (np.arange(len(gradient)) < len(gradient) - 1) | ~pinned
            curvature = jnp.matmul(weighted, jacobian.T, precision="highest") * free * free[:, None]
            diagonal = jnp.diag(curvature)
            curvature += jnp.diag(damping * (diagonal + diagonal.mean() / 10) + 1e-12)
            step = -jax.scipy.linalg.cho_solve(
                (lax.linalg.cholesky(curvature, symmetrize_input=False), True), gradient * free
            )
            step = jnp.nan_to_num(step)
            step /= jnp.maximum(jnp.abs(step).max() / space.stride, 1.0)
            stalled = jnp.where(
                better, ~first & (before - after < tolerance * after) & (damping < 0.01), damping > 1e3
            )
            return _State(
                best, jacobian, step, damping, state.iteration + 1, stalled | (state.iteration >= iterations)
            )

        size = start.point.size + 1
        blank = jnp.zeros((size, len(start.residuals)))
        state = _State(
            start, blank, jnp.zeros(size), jnp.where(stage == 0, 0.1, 1e-3), jnp.int32(0), jnp.asarray(False)
        )
        return lax.while_loop(lambda state: ~state.finished, iterate, state).best

    def attempt(index: Array, best: Nearest) -> Nearest:
        fresh = blank._replace(point=starts[jnp.minimum(index, len(starts) - 1)])
        start = jax.tree.map(lambda new, old: jnp.where(index < count, new, old), fresh, best)
        found = descend(start, jnp.maximum(index - count + 1, 0))
        return jax.tree.map(lambda new, old: jnp.where(found.distance < best.distance, new, old), found, best)

    units = jnp.broadcast_to(space.longest / 16, starts[0].shape)
    blank = Nearest(
        starts[0], target.most_background / 4, units, jnp.full(len(target.observed), jnp.inf, float)
    )
    return lax.fori_loop(0, count + len(_SOFTNESS) - 1, attempt, blank)


def perturbations(space: Space, found: Nearest, total: Array, size: int) -> Array:
    """The point, and others in opposite pairs about one and a half standard errors away in all."""
    masses, slopes, units = space.linearised(found.point, found.units)
    information = jnp.matmul(slopes / (masses + 1 / total), slopes.T, precision="highest")
    # The ridge keeps a direction that the data do not determine from being followed far.
    root = jnp.linalg.cholesky(total * information + 25 * np.eye(len(slopes)))
    noise = np.random.default_rng(0).normal(size=(len(slopes), size // 2)) * (units.reshape(-1, 1) > 0)
    steps = jax.scipy.linalg.solve_triangular(root.T, noise * 1.5 / jnp.sqrt((units > 0).sum()))
    steps = jnp.concatenate([jnp.zeros((1, len(slopes))), steps.T, -steps.T])[:size]
    return jax.vmap(lambda step: space.moved(found.point, step.reshape(units.shape) * units))(steps)
