"""Turn a family's formulas, written for one candidate and one point, into its public methods."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np

from jax_ell.numerics.boundary import Array, as_floats, as_key, broadcasting, compiled, is_concrete, is_eager

if TYPE_CHECKING:
    from jax_ell.distributions.base import Distribution

Formula = Callable[..., Array]


def public_method(name: str, formula: Formula) -> Formula:
    """The method `name`: `formula`, made right off the support and broadcast over candidates and points."""
    guarded = _GUARDS[name](formula) if name in _GUARDS else formula

    def checked(dist: "Distribution", *arguments: Any) -> Array:
        return jnp.where(dist.is_valid(), jnp.asarray(guarded(dist, *arguments), float), jnp.nan)

    method = _sampler(checked) if name == "sample" else _evaluator(name, checked)
    functools.update_wrapper(method, formula, ("__doc__", "__module__"), ())
    del method.__wrapped__  # type: ignore[attr-defined]
    method.__name__ = name
    method.formula = guarded  # type: ignore[attr-defined]
    return method


def _evaluator(name: str, formula: Formula) -> Formula:
    @broadcasting
    def broadcast(dist: "Distribution", *points: Array) -> Array:
        leaves, structure = jax.tree.flatten(dist)
        batch_rank = len(dist.batch_shape)
        events = [[f"a{i}_{k}" for k in range(batch_rank, leaf.ndim)] for i, leaf in enumerate(leaves)]
        point = ["d"] * len(dist.event_shape)
        signature = ",".join(f"({','.join(event)})" for event in events + [point] * len(points))
        signature += "->()" if points else f"->({''.join(point)})"

        def for_one(*values: Array) -> Array:
            return formula(jax.tree.unflatten(structure, values[: len(leaves)]), *values[len(leaves) :])

        return jnp.vectorize(for_one, signature=signature)(*leaves, *points)

    eager = compiled(broadcast)

    def method(self: "Distribution", *points: Any, **named: Any) -> Array:
        points = tuple(as_floats(point, f"the argument of {name}") for point in (*points, *named.values()))
        if self.event_shape and name in ("cdf", "quantile"):
            raise ValueError(f"{self.family} is multivariate, and has no {name}")
        for point in points:
            rank = point.ndim - len(self.event_shape)
            if rank < 0 or point.shape[rank:] != self.event_shape:
                raise ValueError(f"{name} needs points of shape {self.event_shape}, got shape {point.shape}")
            try:
                np.broadcast_shapes(point.shape[:rank], self.batch_shape)
            except ValueError:
                raise ValueError(
                    f"{name} got shape {point.shape}, which does not broadcast with the candidates' "
                    f"{self.batch_shape}: pass x[:, None] for every point under every candidate"
                ) from None
        # A nested jit would hide the formula's parts from hoisting.
        return eager(_bucketed(self), *points) if is_eager(self, points) else broadcast(self, *points)

    return method


def _sampler(formula: Formula) -> Formula:
    def draw(dist: "Distribution", key: Array, *, shape: tuple[int, ...]) -> Array:
        def for_one(dist: "Distribution", key: Array) -> Array:
            return formula(dist, key, shape)

        for _ in dist.batch_shape:
            for_one = jax.vmap(for_one, out_axes=len(shape))
        return for_one(dist, jax.random.split(key, dist.batch_shape) if dist.batch_shape else key)

    drawn = compiled(draw, static=("shape",))

    def method(self: "Distribution", key: Any = 0, shape: int | tuple[int, ...] = ()) -> Array:
        return drawn(_bucketed(self), as_key(key), shape=tuple(int(size) for size in np.atleast_1d(shape)))

    return method


def _bucketed(dist: "Distribution") -> "Distribution":
    return dist if dist.batch_shape or not is_concrete(dist) else dist.bucketed()


def _unbounded(low: Array, high: Array) -> bool:
    return is_concrete(low, high) and low == -np.inf and high == np.inf


def _interior(low: Array, high: Array) -> Array:
    """A harmless argument for a formula whose value is about to be discarded."""
    inner_low = jnp.where(jnp.isfinite(low), low, jnp.minimum(high, 0.0) - 2)
    return inner_low + jnp.minimum((high - inner_low) / 2, 1.0)


def _guard_log_prob(formula: Formula) -> Formula:
    def log_prob(dist: "Distribution", x: Array) -> Array:
        low, high = dist.support()
        if _unbounded(low, high) and not dist.discrete:
            return jnp.asarray(formula(dist, x), float)
        outside = (x < low) | (x > high) | (dist.discrete & (jnp.abs(x - jnp.round(x)) > 0))
        value = formula(dist, jnp.where(outside, low if dist.discrete else _interior(low, high), x))
        # At the very end of the support, a formula such as 0·log 0 stands for a density of zero.
        return jnp.where(outside | (jnp.isnan(value) & ((x == low) | (x == high))), -jnp.inf, value)

    return log_prob


def _guard_cdf(formula: Formula) -> Formula:
    def cdf(dist: "Distribution", x: Array) -> Array:
        low, high = dist.support()
        x = jnp.floor(x) if dist.discrete else x
        under, over = (x < low if dist.discrete or dist.atomic else x <= low), x >= high
        value = formula(dist, jnp.where(under | over, low if dist.discrete else _interior(low, high), x))
        return jnp.where(over, 1.0, jnp.where(under, 0.0, value))

    return cdf


def _guard_quantile(formula: Formula) -> Formula:
    return lambda dist, level: jnp.where((level >= 0) & (level <= 1), formula(dist, level), jnp.nan)


_GUARDS = {"log_prob": _guard_log_prob, "cdf": _guard_cdf, "quantile": _guard_quantile}
