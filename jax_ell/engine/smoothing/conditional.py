"""The smoothed estimates of a model that gives each observation its own distribution."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_ell.engine.conditional.model import Conditional
from jax_ell.engine.conditional.scoring import whitening_at
from jax_ell.engine.conditional.settling import Settled
from jax_ell.engine.smoothing.common import default_width, find_root, score_weights
from jax_ell.losses.base import Loss
from jax_ell.losses.kl import KL
from jax_ell.numerics.boundary import Array
from jax_ell.numerics.derivatives import as_root, differentiated_as, jacobian, solved
from jax_ell.numerics.linear import product, row_totals


def moving_with_data(settled: Settled, model: Conditional) -> Settled:
    """The reweighted estimate, differentiated as the likeliest point for the rows that are kept."""

    def likeliest(point: Array, model: Conditional, kept: Array, dispersion: Array) -> Array:
        # A row of no weight counts unless one observation there would be flagged.
        frozen = lax.stop_gradient(model)
        limit = jax.scipy.special.ndtri(0.005 / (frozen.counts > 0).sum()) ** 2
        kept |= (frozen.counts == 0) & frozen.possible & (frozen.surprises(point) < limit * dispersion)
        width = default_width(model.counts)
        return _root(model, point, kept, kept, KL(), width, point, None)[0]

    point = differentiated_as(
        likeliest, settled.point, model, settled.kept, lax.stop_gradient(settled.dispersion)
    )
    return settled._replace(point=point)


def smoothed(model: Conditional, start: Settled, loss: Loss, width: Any, guess: Array) -> tuple[Array, Array]:
    """The root near `guess`, and whether it was reached. Without a `width`, a rough one at the default."""
    precise, width = width is not None, default_width(model.counts) if width is None else width
    anchor = start.point
    if model.kinked:
        # The likeliest point has corners of its own, and lengths are measured there.
        anchor = _root(model, anchor, start.kept, start.kept, KL(), width, anchor, precise)[0]
    return _root(model, anchor, start.kept, model.possible, loss, width, guess, precise)


def _root(
    model: Conditional,
    anchor: Array,
    trusted: Array,
    counted: Array,
    loss: Loss,
    width: Array,
    guess: Array,
    precise: bool | None,
) -> tuple[Array, Array]:
    """Unless it is to be `precise` or rough, the guess stands for the root."""
    equation, _, _ = _equation(model, anchor, trusted, counted, loss, width)
    model, anchor, width, point = lax.stop_gradient((model, anchor, width, guess))
    _, linearised, axes = _equation(model, anchor, trusted, counted, loss, width)

    def propose(point: Array) -> Any:
        value, matrix = linearised(point)
        step = -solved(product(matrix, axes.T), value)
        # Far from the root the Jacobian may point the wrong way, and the pull itself never does.
        step = jnp.where((step * value).sum() > 0, step, value)
        return step, lambda step: model.clip(point + product(step * model.live, axes))

    point, rests = (point, True) if precise is None else find_root(propose, point, precise)
    return as_root(equation, point, linearised(point)[1]), rests


def _equation(
    model: Conditional, start: Array, trusted: Array, counted: Array, loss: Loss, width: Array
) -> Any:
    """The mean capped score less its expectation; that with its Jacobian; and the axes that it is in.

    Lengths are measured at `start`, by the information of the `trusted` rows.
    """
    weights = model.counts * trusted
    whitening = whitening_at(model, start, weights / weights.sum())
    shares = jnp.where(counted, model.counts, 0.0) / model.counts.sum()
    # A row that does not count may be wild enough to overflow.
    usual = lax.stop_gradient(jax.vmap(model.local_nodes)(model.local(start))[0])
    y = jnp.where(counted, model.y, usual[:, usual.shape[1] // 2])
    likelihood = isinstance(loss, KL)

    def exact_scores(local: Array, values: Array) -> Array:
        return jax.jacfwd(model.local_log_density)(local, values)

    def measure(local: Array, rows: Array) -> tuple[Array, Array]:
        values, masses = model.local_nodes(local)
        scores, metric = exact_scores(local, values), product(rows, rows.T)
        typical = product(masses, _squares(scores, metric)) + 1e-12
        return metric / typical, lax.rsqrt(typical)

    def pull(local: Array, y: Array, metric: Array) -> Array:
        values, masses = (
            (jnp.zeros(0), jnp.zeros(0)) if likelihood and not model.kinked else model.local_nodes(local)
        )
        nodes, values = values, jnp.append(y, values)
        if model.kinked:
            information = product(masses, exact_scores(local, nodes) ** 2)
            steps = jnp.minimum(width, 0.5) * lax.rsqrt(jnp.where(information > 0, information, 1e6))
            ahead, behind = jnp.split(
                jax.vmap(model.local_log_density, (0, None))(
                    local + jnp.concatenate([jnp.diag(steps), -jnp.diag(steps)]), values
                ),
                2,
            )
            scores = (ahead - behind).T / (2 * steps)
        else:
            scores = exact_scores(local, values)
        scores = scores if likelihood else scores.clip(-1e15, 1e15)
        squares = _squares(scores, metric)
        return product(jnp.append(1.0, -masses) * score_weights(squares, loss, width), scores)

    rows = product(jax.jacfwd(model.local)(start), whitening.T)
    metrics, sizes = jax.vmap(measure)(model.local(start), rows)
    shares = shares if likelihood else shares * sizes

    def total(pulls: Callable[[Array], Array], point: Array) -> Array:
        local, back = jax.vjp(model.local, point)
        summed = product(whitening, back(pulls(local) * shares[:, None])[0])
        return jnp.where(model.live, summed, lax.stop_gradient(point) - point)

    def linearised(point: Array) -> tuple[Array, Array]:
        # A row depends on few numbers, so its slopes cost less than a pass for each parameter.
        centre = model.local(point)
        slopes, pulls = jax.vmap(jax.jacfwd(lambda *row: (pull(*row),) * 2, has_aux=True))(centre, y, metrics)

        # Not `.sum`, which in JAX 0.10 joins the product that follows it in a CPU kernel that is wrong.
        def near(local: Array) -> Array:
            return pulls + sum(slopes[..., k] * (local - centre)[:, k, None] for k in range(local.shape[1]))

        value, linear = jax.linearize(functools.partial(total, near), point)
        return value, jacobian(linear, point)

    return functools.partial(total, lambda local: jax.vmap(pull)(local, y, metrics)), linearised, whitening


def _squares(scores: Array, metric: Array) -> Array:
    """Each score's squared length. Written out, it runs along the rows and not as many tiny products."""
    if len(metric) > 3:
        return row_totals(product(scores, metric) * scores)
    return sum(scores[:, a] * metric[a, b] * scores[:, b] for a, b in np.ndindex(metric.shape))
