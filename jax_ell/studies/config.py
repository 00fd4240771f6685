"""A study's config, checked whole before any work. It is data, and nothing in it is ever run."""

import difflib
import numbers
import os
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

import jax_ell
from jax_ell.distributions.base import Distribution
from jax_ell.distributions.parameters import declarations


def read_config(config: Any) -> dict[str, Any]:
    if isinstance(config, Mapping):
        return dict(config)
    if not isinstance(config, str | os.PathLike):
        raise ValueError(f"config must be the path of a TOML file, or a dict, got {config!r}")
    with naming(str(config)):
        return tomllib.loads(Path(config).read_text(encoding="utf-8-sig"))


@contextmanager
def naming(key: str) -> Iterator[None]:
    """Say which part of the config an error is about."""
    try:
        yield
    except (ValueError, TypeError) as error:
        raise ValueError(f"{key}: {error}") from None


def as_table(value: Any, known: Any = None, needed: tuple[str, ...] = ()) -> dict[str, Any]:
    """A copy, which must have the `needed` keys and only `known` ones."""
    if not isinstance(value, Mapping):
        raise ValueError(f"it must be a table of keys and values, got {value!r}")
    for key in value:
        if known is not None:
            one_of(key, known, "key")
    if missing := [key for key in needed if key not in value]:
        raise ValueError(f"the key {missing[0]!r} is missing")
    return dict(value)


def one_of(value: Any, known: Any, kind: str) -> Any:
    if not isinstance(value, str) or value not in known:
        near = difflib.get_close_matches(str(value), list(known), 1)
        hint = f"did you mean {near[0]!r}?" if near else f"use one of {', '.join(map(repr, known))}"
        raise ValueError(f"unknown {kind} {value!r}: {hint}")
    return value


def as_list(value: Any, name: str) -> list[Any]:
    """One value or several, all different."""
    values = list(value) if isinstance(value, list | tuple | np.ndarray) else [value]
    if not values or any(each in values[:k] for k, each in enumerate(values)):
        raise ValueError(f"{name} must hold at least one value, and none twice, got {value!r}")
    return values


def as_number(value: Any, name: str, low: float = -np.inf, high: float = np.inf) -> float:
    if (
        isinstance(value, bool)
        or not isinstance(value, numbers.Real)
        or not (low <= float(value) <= high and np.isfinite(float(value)))
    ):
        rule = "a finite number" if high == np.inf else f"a number from {low:g} to {high:g}"
        raise ValueError(f"{name} must be {rule}, got {value!r}")
    return float(value)


def as_flag(value: Any, name: str) -> bool:
    if not isinstance(value, bool):
        raise ValueError(f"{name} must be true or false, got {value!r}")
    return value


def as_family(name: Any) -> type[Distribution]:
    if isinstance(name, type) and issubclass(name, Distribution):
        return name
    families = {
        key.lower(): each
        for key, each in vars(jax_ell).items()
        if isinstance(each, type) and issubclass(each, Distribution) and each is not Distribution
    }
    return families[
        one_of(
            name.lower().replace("_", "").replace("-", "") if isinstance(name, str) else name,
            families,
            "family",
        )
    ]


def as_distribution(spec: Any) -> Distribution:
    """From a table with a `family` and its parameters."""
    if not isinstance(spec, Distribution):
        family = as_family(as_table(spec, needed=("family",))["family"])
        parameters = as_table(spec, ["family", *declarations(family)])
        spec = family(
            **{key: with_distributions(value) for key, value in parameters.items() if key != "family"}
        )
    if spec.batch_shape:
        raise ValueError(
            f"it must be one distribution, but its parameters give a batch of {spec.batch_shape}"
        )
    return spec


def with_distributions(value: Any) -> Any:
    """`value`, with every table that names a family made into a distribution."""
    if isinstance(value, Mapping):
        return (
            as_distribution(value)
            if "family" in value
            else {key: with_distributions(each) for key, each in value.items()}
        )
    return [with_distributions(each) for each in value] if isinstance(value, list) else value


def as_record(value: Any) -> Any:
    """The config as JSON. A function is recorded by its name."""
    if isinstance(value, Mapping):
        return {str(key): as_record(each) for key, each in value.items()}
    if isinstance(value, Distribution):
        return {"family": type(value).__name__} | as_record(value.parameters)
    if isinstance(value, list | tuple):
        return [as_record(each) for each in value]
    if hasattr(value, "tolist"):
        return value.tolist()
    if callable(value):
        return getattr(value, "__name__", type(value).__name__)
    return value if isinstance(value, str | int | float | None) else repr(value)
