"""Derivatives for values that are computed in a way JAX cannot differentiate."""

from collections.abc import Callable

import jax

from jax_ell.numerics.boundary import Array


def with_derivative_of(smooth: Callable[..., Array], fast: Callable[..., Array]) -> Callable[..., Array]:
    """`fast`, differentiated as `smooth`. Integer sums and searches would otherwise give a silent zero."""
    function = jax.custom_jvp(fast)
    function.defjvp(lambda primals, tangents: (fast(*primals), jax.jvp(smooth, primals, tangents)[1]))
    return function
