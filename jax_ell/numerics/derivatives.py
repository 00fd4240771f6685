"""Derivatives for values that are computed in a way JAX cannot differentiate."""

from collections.abc import Callable
from typing import Any

import jax

from jax_ell.numerics.boundary import Array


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
