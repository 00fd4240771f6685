"""A family with some parameters fixed or bounded, and coordinates in which to search the rest."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np

from jax_ell.distributions.base import Distribution, show
from jax_ell.distributions.parameters import Declaration, declarations, distribution
from jax_ell.distributions.transforms import Transform, transform_for
from jax_ell.numerics.boundary import Array


class Model(eqx.Module):
    """The distributions among which a fit chooses. A nested parameter has a name such as "base.rate".

    Attributes:
        template: a member of the family, which holds the fixed values and the shapes of the others.
        free: the names of the parameters to estimate.
        low, high: the bounds on each coordinate.
        seeded: whether the template's free values are a user's starting point.
        unrestricted: whether nothing is fixed or bounded.
    """

    template: Distribution
    low: Array
    high: Array
    free: tuple[str, ...] = eqx.field(static=True)
    seeded: bool = eqx.field(static=True)
    unrestricted: bool = eqx.field(static=True)

    @property
    def family(self) -> type[Distribution]:
        return type(self.template)

    @property
    def fixed(self) -> dict[str, Array]:
        return {
            name: value for name, value in flat_parameters(self.template).items() if name not in self.free
        }

    @property
    def size(self) -> int:
        return self.low.shape[-1]

    @property
    def names(self) -> list[str]:
        """The parameter to which each coordinate belongs."""
        return [name for name, _, _, size in self._parts() for _ in range(size)]

    @property
    def transforms(self) -> list[Transform]:
        """One for each coordinate."""
        return [transform for _, transform, _, size in self._parts() for _ in range(size)]

    @property
    def linear(self) -> np.ndarray:
        """Which coordinates are a parameter itself, and so may have the data's units."""
        return np.array([transform.linear for transform in self.transforms])

    @property
    def is_translation(self) -> bool:
        """Whether all that is free is one location."""
        return self.size == 1 and bool(self.linear[0])

    def clip(self, point: Array) -> Array:
        limits = np.array([transform.limits() for transform in self.transforms]).T
        return jnp.clip(point, jnp.maximum(self.low, limits[0]), jnp.minimum(self.high, limits[1]))

    def at(self, point: Array) -> Distribution:
        """The member with these coordinates. It is not checked."""
        values, start = {}, 0
        for name, transform, shape, size in self._parts():
            values[name] = transform.value(point[start : start + size]).reshape(shape)
            start += size
        dist = replaced(self.template, values)
        return replaced(dist, dist.settled(self.free))

    def locate(self, values: Mapping[str, Array]) -> Array:
        """The coordinates of these parameters: NaN for those that are missing."""
        return jnp.concatenate(
            [
                transform.coordinates(jnp.broadcast_to(jnp.asarray(values[name], float), shape).ravel())
                if name in values
                else jnp.full(size, jnp.nan)
                for name, transform, shape, size in self._parts()
            ]
        )

    def presented(self, point: Array) -> Distribution:
        dist = self.at(point)
        return replaced(dist, dist.ordered()) if self.unrestricted else dist

    def _parts(self) -> list[tuple[str, Transform, tuple[int, ...], int]]:
        declared, values = flat_declarations(self.template), flat_parameters(self.template)
        parts = []
        for name in self.free:
            transform, shape = transform_for(declared[name].constraint), np.shape(values[name])
            shape = shape[len(shape) - declared[name].rank :]
            parts.append((name, transform, shape, math.prod(shape) - transform.redundant))
        return parts

    def __repr__(self) -> str:
        fixed = "".join(f", {name}={show(value)}" for name, value in self.fixed.items())
        return f"Model({self.family.__name__}, free={list(self.free)}{fixed})"


def flat_parameters(dist: Distribution) -> dict[str, Array]:
    """The parameters by name, with those of a nested distribution in its place."""
    flat: dict[str, Any] = {}
    for name, value in dist.parameters.items():
        nested = flat_parameters(value) if isinstance(value, Distribution) else {"": value}
        flat |= {f"{name}.{inner}".rstrip("."): part for inner, part in nested.items()}
    return flat


def replaced(dist: Distribution, values: Mapping[str, Any]) -> Distribution:
    """A copy with other values, unchecked."""
    fields = {field.name: getattr(dist, field.name) for field in dataclasses.fields(dist)}
    for name, value in values.items():
        head, _, rest = name.partition(".")
        fields[head] = replaced(fields[head], {rest: value}) if rest else value
    return assembled(type(dist), fields)


def flat_declarations(dist: Distribution) -> dict[str, Declaration]:
    flat: dict[str, Any] = {}
    for name, declared in declarations(dist).items():
        nested = (
            flat_declarations(getattr(dist, name)) if declared.constraint is distribution else {"": declared}
        )
        # A batch of components adds its axis to each of their parameters.
        extra = declared.rank * (declared.constraint is distribution)
        flat |= {
            f"{name}.{inner}".rstrip("."): part._replace(rank=part.rank + extra)
            for inner, part in nested.items()
        }
    return flat


def assembled(family: type[Distribution], fields: dict[str, Any]) -> Distribution:
    dist = object.__new__(family)
    for name, value in fields.items():
        object.__setattr__(dist, name, value)
    return dist
