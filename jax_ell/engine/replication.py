"""An estimator run on resampled weights, in batches on the device."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_ell.numerics.batching import power_of_two
from jax_ell.numerics.boundary import Array, array_module, compiled, is_eager
from jax_ell.numerics.sample import one_observation

# estimator(constants, x, weights). Its constants are arguments, so that new values need no new program.
Estimator = Callable[[Any, Any, Array], Any]

# A resample's counts vary about twice as much as the data's. An estimator that tests them reads this while it
# is traced, since its caller's function passes it nothing but the weights.
DISPERSION: ContextVar[Array] = ContextVar("dispersion", default=1.0)


def sample_size(x: Any, weights: Array | None) -> Array:
    if weights is None:
        return np.float64(len(jax.tree.leaves(x)[0]))
    return (weights.sum() / one_observation(weights)).round()


def replicate(
    estimator: Estimator, constants: Any, x: Any, weights: Array | None, key: Array, draws: Array, count: int
) -> tuple[Any, Any]:
    """The estimate, and `count` replicates on resamples of size `draws`. Batching changes none."""
    size = len(jax.tree.leaves(x)[0])
    # A fit's own workspace is like that of 2¹⁶ observations. A CPU gains nothing beyond its cache.
    budget = 2**20 if jax.default_backend() == "cpu" else 2**26
    batch = power_of_two(max(budget // (size + 2**16), 1))
    indices = np.arange(-(-(count + 1) // batch) * batch).reshape(-1, batch)

    def run(indices: Array) -> Any:
        return _batch(constants, x, weights, key, draws, indices, estimator=estimator)

    if is_eager(constants, x, weights, key):
        batches = jax.tree.map(lambda *parts: np.stack(parts), *map(run, indices))
    else:
        batches = lax.map(run, indices)
    rows = jax.tree.map(lambda leaf: array_module(leaf).concatenate(leaf), batches)
    return jax.tree.map(lambda leaf: leaf[0], rows), jax.tree.map(lambda leaf: leaf[1 : count + 1], rows)


def _run_batch(
    constants: Any,
    x: Any,
    weights: Array | None,
    key: Array,
    draws: Array,
    indices: Array,
    estimator: Estimator,
) -> Any:
    size, observations = len(jax.tree.leaves(x)[0]), sample_size(x, weights)

    def resample(index: Array) -> Array:
        """Index 0 is the sample itself."""
        own_key = jax.random.fold_in(key, index)
        if weights is None:
            chosen = jax.random.randint(own_key, (size,), 0, size, jnp.int32)
            return jnp.where(index == 0, 1.0, jnp.zeros(size).at[chosen].add(jnp.arange(size) < draws))
        counts = jax.random.multinomial(own_key, draws, weights / weights.sum())
        return jnp.where(index == 0, weights, counts * one_observation(weights))

    def estimate(weights: Array, index: Array) -> Any:
        restore = DISPERSION.set(jnp.where(index == 0, 1.0, 1 + draws / jnp.maximum(observations, draws)))
        try:
            return estimator(constants, x, weights)
        finally:
            DISPERSION.reset(restore)

    try:
        results, reads_weights = _mapped(estimate, jax.vmap(resample)(indices), indices)
    except jax.errors.JAXTypeError as error:
        raise ValueError(
            "the estimator must be written with jax.numpy and this package, since its replicates run as one "
            f"batch: {str(error).splitlines()[0]}"
        ) from error
    if not reads_weights:
        raise ValueError(
            "the estimator ignores its weights, which are what is resampled: pass on weights=weights"
        )
    return results


def _mapped(function: Callable[[Array, Array], Any], weights: Array, indices: Array) -> tuple[Any, bool]:
    """`vmap(function)(weights, indices)`, and whether it reads the weights at all."""
    traced, shapes = jax.make_jaxpr(jax.vmap(function), return_shape=True)(weights, indices)
    argument, _ = traced.jaxpr.invars
    readers = [traced.jaxpr.outvars, *(equation.invars for equation in traced.jaxpr.eqns)]
    leaves = jax.core.eval_jaxpr(traced.jaxpr, traced.consts, weights, indices)
    return jax.tree.unflatten(jax.tree.structure(shapes), leaves), any(
        v is argument for each in readers for v in each
    )


_batch = compiled(_run_batch, static=("estimator",))
