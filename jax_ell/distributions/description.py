"""From a user's family, `fixed` and `bounds` to a `Model`."""

import dataclasses
import inspect
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from jax_ell.distributions.adapter import adapt
from jax_ell.distributions.base import Distribution
from jax_ell.distributions.model import Model, assembled, flat_declarations, flat_parameters
from jax_ell.distributions.parameters import Declaration, declarations, distribution
from jax_ell.distributions.transforms import transform_for
from jax_ell.distributions.union import Union
from jax_ell.numerics.boundary import Array, array_module, as_floats, is_concrete
from jax_ell.numerics.sample import Sample


def as_family_model(
    family: Any, fixed: Any, bounds: Any, sample: Sample | None, structure: dict[str, Any]
) -> Model:
    """Check a user's description of a model."""
    fixed, bounds = (
        as_mapping(fixed, "fixed", "{'scale': 1.0}"),
        as_mapping(bounds, "bounds", "{'loc': (0, 1)}"),
    )
    family = _as_family(family)
    template, held = _template(family, fixed, sample if is_concrete(sample) else None, structure)
    template.require_line()
    declared, values = flat_declarations(template), flat_parameters(template)
    for option, names in ("fixed", set(fixed) - set(declarations(template))), ("bounds", bounds):
        if unknown := [name for name in names if name not in declared]:
            raise ValueError(
                f"{option} names {unknown[0]!r}, but {template.family} has the parameters "
                f"{', '.join(declared)}"
            )
    if both := [name for name in bounds if name in held]:
        raise ValueError(f"{both[0]} is fixed, so it cannot have bounds")
    free = tuple(name for name in declared if name not in held)
    ends = [
        _coordinate_bounds(name, bounds.get(name), declared[name], np.shape(values[name])) for name in free
    ]
    if not sum(len(low) for low, _ in ends):
        raise ValueError(f"no parameter of {template.family} is left to fit")
    low, high = (array_module(side).concatenate(side) for side in zip(*ends, strict=True))
    return Model(template, low, high, free, isinstance(family, Distribution), not held and not bounds)


def _as_family(family: Any) -> Any:
    if isinstance(family, Distribution) or (isinstance(family, type) and issubclass(family, Distribution)):
        return family
    if hasattr(family, "log_prob"):
        return adapt(family)
    raise ValueError(f"family must be a class such as ell.Normal, or the result of ell.adapt, got {family!r}")


def as_mapping(value: Any, name: str, example: str) -> dict[str, Any]:
    if value is not None and not isinstance(value, Mapping):
        raise ValueError(f"{name} must be a dictionary such as {example}, got {value!r}")
    return dict(value or {})


def _template(
    family: Any, fixed: dict[str, Any], sample: Sample | None, structure: dict[str, Any]
) -> tuple[Distribution, set[str]]:
    """A member with the fixed values in place, and the names of those."""
    kind = family if isinstance(family, type) else type(family)
    declared = declarations(kind)
    fields, fixed = _blank_fields(family, fixed, sample, structure)
    held = set()
    for name, (constraint, rank, _) in declared.items():
        if constraint is distribution:
            inner = {
                key.partition(".")[2]: value for key, value in fixed.items() if key.startswith(f"{name}.")
            }
            if (nested := fixed.get(name, fields.get(name))) is None:
                raise ValueError(
                    f"{kind.__name__} needs its {name}: pass fixed={{'{name}': ell.Uniform(0, 1)}} for a "
                    f"known one, or {name}=ell.Gamma to estimate it too"
                )
            nested = _as_family(nested)
            fields[name], names = _components(nested, inner) if rank else _template(nested, inner, None, {})
            known = name in fixed or not rank
            names = set(flat_parameters(nested)) if isinstance(nested, Distribution) and known else names
            held |= {f"{name}.{each}" for each in names}
        elif name in fixed:
            value = as_floats(fixed[name], f"fixed[{name!r}]")
            shape = (
                np.shape(fields[name])
                if name in fields
                else value.shape[:rank]
                if value.ndim
                else (1,) * rank
            )
            if value.shape not in ((), shape):
                raise ValueError(f"fixed[{name!r}] must have shape {shape}, got {value.shape}")
            fields[name] = value = array_module(value).broadcast_to(value, shape)[()]
            if is_concrete(value) and not np.all(constraint.holds(value)):
                raise ValueError(f"fixed[{name!r}] must be {constraint.text}, got {value}")
            held.add(name)
        elif name not in fields and rank:
            raise ValueError(
                f"the length of {name} is unknown: pass a starting point, {kind.__name__}(...), as the family"
            )
        else:
            fields.setdefault(name, np.float64(1.0))
    return assembled(kind, fields), held


def _components(batch: Distribution, fixed: dict[str, Any]) -> tuple[Distribution, set[str]]:
    """A mixture's components with the fixed values in place, and the names of those."""
    if isinstance(batch, Union):
        raise ValueError("only a mixture whose components are of one family can be fitted")
    known = {name: value for name, value in fixed.items() if name in batch.parameters}
    return dataclasses.replace(batch, **known), set(known)


def _blank_fields(
    family: Any, fixed: dict[str, Any], sample: Sample | None, structure: dict[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The fields that are known without fitting, and all that is fixed."""
    if isinstance(family, Distribution):
        if family.batch_shape or structure:
            raise ValueError("a starting point must be one distribution, with no further keywords")
        return {field.name: getattr(family, field.name) for field in dataclasses.fields(family)}, fixed
    declared, structure, fields = declarations(family), dict(structure), {}
    for field in dataclasses.fields(family):
        if field.name not in declared or declared[field.name].constraint is distribution:
            value = structure.pop(field.name, field.default)
            if value is not dataclasses.MISSING:
                fields[field.name] = value
            elif field.name not in declared:
                raise ValueError(f"{family.__name__} needs the keyword {field.name}=")
    if unknown := set(structure) - set(list(inspect.signature(family.outline).parameters)[2:]):
        name = min(unknown)
        hint = f": to hold it, pass fixed={{'{name}': ...}}" if name in declared else ""
        raise ValueError(f"fit has no keyword {name!r} for {family.__name__}{hint}")
    lengths, chosen = family.outline(sample, fixed, **structure)
    return fields | {name: np.ones(length) / length for name, length in lengths.items()}, chosen | fixed


def _coordinate_bounds(name: str, ends: Any, declared: Declaration, shape: tuple[int, ...]) -> list[Array]:
    transform = transform_for(declared.constraint)
    size = math.prod(shape) - transform.redundant
    if ends is None and declared.ceiling < np.inf:
        ends = None, declared.ceiling
    if ends is None:
        return [np.full(size, -np.inf), np.full(size, np.inf)]
    if transform.redundant:
        raise ValueError(f"{name} must sum to 1, and cannot have bounds: fix it or leave it free")
    if not isinstance(ends, tuple | list | np.ndarray) or len(ends) != 2:
        raise ValueError(f"bounds[{name!r}] must be (low, high), with None for an open end, got {ends!r}")
    low, high = (
        as_floats(open_end if end is None else end, f"bounds[{name!r}]")
        for end, open_end in zip(ends, (-np.inf, np.inf), strict=True)
    )
    if {low.shape, high.shape} - {(), shape}:
        raise ValueError(f"each end of bounds[{name!r}] must be one number or have shape {shape}")
    xp = array_module(low, high)
    with np.errstate(divide="ignore"):
        sides = [
            transform.coordinates(xp.broadcast_to(xp.clip(end, *transform.domain), shape).ravel())
            for end in (low, high)
        ]
    if is_concrete(sides) and not np.all(sides[0] < sides[1]):
        raise ValueError(
            f"bounds[{name!r}] must have low < high and allow values that are {declared.constraint.text}, "
            f"got {ends!r}"
        )
    return sides
