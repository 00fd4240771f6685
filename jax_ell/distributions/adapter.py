"""Families made from other libraries' distributions, or from anything else with `log_prob`."""

import functools
import inspect
import uuid
from collections.abc import Callable
from typing import Any

import numpy as np
from jax import numpy as jnp

from jax_ell.distributions import parameters
from jax_ell.distributions.base import Distribution
from jax_ell.distributions.parameters import Constraint, parameter
from jax_ell.numerics.boundary import Array, is_concrete

Ends = tuple[float, float] | Callable[..., tuple[Array, Array]] | None


def adapt(
    source: Any, /, *, support: Ends = None, discrete: bool | None = None, **constraints: Constraint
) -> Any:
    """A family or a distribution of this package, from one whose `log_prob` is written in JAX.

    - A class, or a function that builds such an object, gives a family. Name its parameters with their
      constraints; a NumPyro class states them itself.
    - A NumPyro distribution gives a member of its class's family.
    - Any other object gives that distribution, with a `loc` of 0 and a `scale` of 1 that can be fitted.

    `support` is (low, high), or a function of the parameters. It and `discrete` are read from NumPyro.

    >>> class Logistic:
    ...     def __init__(self, centre, width):
    ...         self.centre, self.width = centre, width
    ...
    ...     def log_prob(self, x):
    ...         z = jnp.abs(x - self.centre) / self.width
    ...         return -z - 2 * jnp.log1p(jnp.exp(-z)) - jnp.log(self.width)
    >>> ell.adapt(Logistic, centre=ell.real, width=ell.positive)(0, [1, 2]).log_prob(0.0).round(3)
    array([-1.386, -2.079])
    """
    support = support if support is None or callable(support) else tuple(map(float, support))  # type: ignore[assignment]
    if not isinstance(source, type) and hasattr(source, "log_prob"):
        stated = _stated_constraints(type(source))
        if stated and all(hasattr(source, name) for name in stated):
            family = adapt(type(source), support=support, discrete=discrete)
            return family(**{name: getattr(source, name) for name in stated})
        return _located_family(_Same(source), support, discrete)(0.0, 1.0)
    if not callable(source):
        raise ValueError(
            f"adapt needs an object with log_prob, or a class or function that makes one: {source!r}"
        )
    constraints = constraints or _stated_constraints(source)
    if not constraints or not all(isinstance(each, Constraint) for each in constraints.values()):
        raise ValueError(
            f"name the parameters of {getattr(source, '__name__', source)} with their constraints, as in "
            "ell.adapt(source, loc=ell.real, scale=ell.positive)"
        )
    return _family(source, support, discrete, tuple(constraints.items()))


class _Same:
    """A cache key for an object that may not be hashable."""

    def __init__(self, source: Any) -> None:
        self.source = source

    def __hash__(self) -> int:
        return id(self.source)

    def __eq__(self, other: Any) -> bool:
        return self.source is other.source


# Adapting again gives the same class, whose programs are already compiled.
@functools.lru_cache(maxsize=128)
def _family(
    make: Any, support: Ends, discrete: bool | None, constraints: tuple[Any, ...]
) -> type[Distribution]:
    def ends(self: Distribution) -> tuple[Array, Array]:
        if support is None:
            return _stated_ends(make(**self.parameters))
        return support(**self.parameters) if callable(support) else support

    def log_prob(self: Distribution, x: Array) -> Array:
        return make(**self.parameters).log_prob(x)

    return _define(make, dict(constraints), ends, log_prob, _is_discrete(make, discrete))


@functools.lru_cache(maxsize=128)
def _located_family(key: _Same, support: Ends, discrete: bool | None) -> type[Distribution]:
    if _is_discrete(key.source, discrete):
        raise ValueError("a discrete object has no scale to fit: adapt a function from its parameters to it")

    def ends(self: Any) -> tuple[Array, Array]:
        stated = _stated_ends(key.source) if support is None else support() if callable(support) else support
        low, high = (end if np.isinf(end) else self.loc + self.scale * end for end in stated)
        return low, high

    def log_prob(self: Any, x: Array) -> Array:
        return key.source.log_prob((x - self.loc) / self.scale) - jnp.log(self.scale)

    return _define(key.source, {"loc": parameters.real, "scale": parameters.positive}, ends, log_prob, False)


def _define(source: Any, constraints: dict[str, Constraint], ends: Any, log_prob: Any, discrete: bool) -> Any:
    # A saved result names its family, so two anonymous sources must not share a name.
    name = getattr(source, "__name__", "")
    name = name[0].upper() + name[1:] if name.isidentifier() else f"_{uuid.uuid4().hex[:8]}"
    members = {
        "__module__": "adapted",
        "__annotations__": dict.fromkeys(constraints, Array),
        "support": ends,
        "log_prob": log_prob,
        "discrete": discrete,
    }
    fields = {key: parameter(constraint) for key, constraint in constraints.items()}
    return type(Distribution)(f"Adapted{name}", (Distribution,), members | fields)  # type: ignore[misc]


def _is_discrete(source: Any, discrete: bool | None) -> bool:
    return (
        getattr(getattr(source, "support", None), "is_discrete", None) is True
        if discrete is None
        else discrete
    )


def _stated_ends(stating: Any) -> tuple[Array, Array]:
    """The ends of a NumPyro distribution's support, or of one of its constraints."""
    region = getattr(stating, "support", stating)
    return getattr(region, "lower_bound", -np.inf), getattr(region, "upper_bound", np.inf)


def _stated_constraints(source: Any) -> dict[str, Constraint]:
    stated = getattr(source, "arg_constraints", None)
    if not isinstance(stated, dict):
        return {}
    return {
        name: _translated(stated[name]) for name in inspect.signature(source).parameters if name in stated
    }


def _translated(constraint: Any) -> Constraint:
    low, high = _stated_ends(constraint)
    if getattr(constraint, "is_discrete", None) is True:
        return parameters.count
    known = {
        (0, np.inf): parameters.positive,
        (0, 1): parameters.probability,
        (-np.inf, np.inf): parameters.real,
    }
    if is_concrete(low, high) and (low, high) in known:
        return known[low, high]
    return _between(low, high)


@functools.cache
def _between(low: float, high: float) -> Constraint:
    return Constraint(lambda value: (value > low) & (value < high), f"between {low} and {high}")
