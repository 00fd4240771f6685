"""A user's function from parameters to the observations' distributions, traced once."""

import dataclasses
import hashlib
import math
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from jax_ell.distributions.adapter import adapt
from jax_ell.distributions.base import Distribution
from jax_ell.distributions.independent import Independent
from jax_ell.numerics.boundary import Array, array_module, as_floats, is_concrete, is_eager, traced_apart


@dataclasses.dataclass(frozen=True)
class _Trace:
    """Equal to the trace of any function that does the same, so that both find one compiled program."""

    digest: bytes
    structure: Any
    moving_support: bool
    jaxpr: Any = dataclasses.field(compare=False)


class Formula(eqx.Module):
    """The arrays that the function reads are `constants`, so a change to them compiles nothing."""

    constants: list[Array]
    trace: _Trace = eqx.field(static=True)

    def __call__(self, point: Array) -> Distribution:
        leaves = jax.core.eval_jaxpr(self.trace.jaxpr, self.constants, point)
        return jax.tree.unflatten(self.trace.structure, leaves)


def as_point(parameters: Any) -> Array:
    """All the numbers of a pytree, as one vector."""
    leaves = [as_floats(leaf, "init").ravel() for leaf in jax.tree.leaves(parameters)]
    if not sum(leaf.size for leaf in leaves):
        raise ValueError(f"init must hold the starting values of the parameters, got {parameters!r}")
    return array_module(leaves).concatenate(leaves)


def as_parameters(point: Array, like: Any) -> Any:
    leaves, structure = jax.tree.flatten(like)
    ends = np.cumsum([math.prod(np.shape(leaf)) for leaf in leaves])
    parts = array_module(point).split(point, ends[:-1])
    return jax.tree.unflatten(
        structure, [part.reshape(np.shape(leaf))[()] for part, leaf in zip(parts, leaves, strict=True)]
    )


def trace_formula(function: Callable[[Any], Any], init: Any, size: int) -> Formula:
    """The function as a map from a vector to `size` marginals."""
    moves = []

    def marginals(point: Array) -> Distribution:
        dist = function(as_parameters(point, init))
        dist = dist.dist if isinstance(dist, Independent) else dist
        if not isinstance(dist, Distribution):
            if not hasattr(dist, "log_prob"):
                raise ValueError(
                    f"the model must return a distribution such as ell.Normal(...), got {dist!r}"
                )
            dist = adapt(dist)
        dist.require_line()
        if dist.batch_shape not in ((), (1,), (size,)):
            raise ValueError(
                f"the model must give one distribution for each of the {size} observations, "
                f"but its parameters have the shape {dist.batch_shape}"
            )
        moves.append(not dist.discrete and not is_concrete(dist.support()))
        return jax.tree.map(
            lambda leaf: jnp.broadcast_to(jnp.asarray(leaf, float), (size, *leaf.shape[1:])), dist.flattened()
        )

    with jax.enable_x64(True) if is_eager() else nullcontext():
        point = jax.ShapeDtypeStruct(as_point(init).shape, jnp.result_type(float))
        closed, shapes = traced_apart(marginals, "the model", point)
        # The lowered text includes any array that an inner `jit` has captured.
        abstract = [jax.ShapeDtypeStruct(var.aval.shape, var.aval.dtype) for var in closed.jaxpr.constvars]
        text = (
            jax.jit(lambda *given: jax.core.eval_jaxpr(closed.jaxpr, *given)).lower(abstract, point).as_text()
        )
    trace = _Trace(hashlib.sha256(text.encode()).digest(), jax.tree.structure(shapes), moves[0], closed.jaxpr)
    return Formula([np.asarray(each) if is_concrete(each) else each for each in closed.consts], trace)
