"""Derivatives for values that are computed in a way JAX cannot differentiate."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jax_ell.numerics.boundary import Array
from jax_ell.numerics.floats import eps, tiny


def with_derivative_of(smooth: Callable[..., Array], fast: Callable[..., Array]) -> Callable[..., Array]:
    """`fast`, differentiated as `smooth`. Integer sums and searches would otherwise give a silent zero."""
    function = jax.custom_jvp(fast)
    function.defjvp(lambda primals, tangents: (fast(*primals), jax.jvp(smooth, primals, tangents)[1]))
    return function


def without_derivative(tree: Any, name: str) -> Any:
    """`tree`, which raises if differentiated. A search would otherwise give a silent zero."""

    def refuse(*_: Any) -> Any:
        raise NotImplementedError(f"{name} has no derivative: wrap its arguments in jax.lax.stop_gradient")

    identity = jax.custom_jvp(lambda tree: tree)
    identity.defjvp(refuse)
    return identity(tree)


def differentiated_as(smooth: Callable[..., Any], value: Any, *arguments: Any) -> Any:
    """`value`, with the derivatives of `smooth(value, *arguments)`, which is traced only if they are wanted.

    `smooth` must close over no traced value.
    """

    @jax.custom_jvp
    def given(value: Any, arguments: Any) -> Any:
        return value

    @given.defjvp
    def rule(primals: Any, tangents: Any) -> Any:
        frozen = lax.stop_gradient(primals[0])
        return given(*primals), jax.jvp(lambda each: smooth(frozen, *each), primals[1:], tangents[1:])[1]

    return given(value, arguments)


def jacobian(linear: Callable[[Array], Array], like: Array) -> Array:
    """The matrix of a linear map, a few columns at a time so that memory ignores their number."""
    basis = jnp.eye(len(like), dtype=like.dtype)
    return (jax.vmap(linear)(basis) if len(like) <= 16 else lax.map(linear, basis, batch_size=8)).T


def solved(matrix: Array, vector: Array) -> Array:
    """For a matrix with a negative diagonal. A direction that it does not determine stays finite."""
    ridge = 4 * eps() * jnp.abs(jnp.diag(matrix)) + eps() ** 1.5 * jnp.abs(matrix).max() + tiny() ** 0.5
    return jnp.linalg.solve(matrix - jnp.diag(ridge), vector)


def as_root(equation: Callable[[Array], Array], point: Array, matrix: Array | None = None) -> Array:
    """`point`, differentiated as a root of the equation. No iteration that found it is unrolled.

    `matrix` is the equation's Jacobian there, if that is known more cheaply.
    """

    def solve(linear: Callable[[Array], Array], vector: Array) -> Array:
        if matrix is None:
            return solved(jacobian(linear, vector), vector)
        return lax.custom_linear_solve(
            linear, vector, lambda _, b: solved(matrix, b), lambda _, b: solved(matrix.T, b)
        )

    return lax.custom_root(equation, lax.stop_gradient(point), lambda _, point: point, solve)
