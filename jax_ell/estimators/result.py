"""What every result offers: a readable form, a table, and a file."""

import dataclasses
import functools
import html
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import equinox as eqx
import jax
import numpy as np

from jax_ell.distributions.base import Distribution, show
from jax_ell.distributions.model import Model
from jax_ell.estimators.recipe import Recipe
from jax_ell.io import stored
from jax_ell.losses.base import Loss
from jax_ell.numerics.boundary import Array, as_floats, is_concrete, is_eager
from jax_ell.numerics.sample import own_weights
from jax_ell.numerics.status import Status, is_fault

if TYPE_CHECKING:
    import pandas as pd


@jax.tree_util.register_pytree_node_class
class Deferred:
    """A part of a result that is costly and seldom read, computed on first use."""

    def __init__(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        self.function, self.arguments = function, arguments

    @functools.cached_property
    def value(self) -> Any:
        return self.function(*self.arguments)

    def tree_flatten(self) -> tuple[tuple[Any, ...], Callable[..., Any]]:
        return self.arguments, self.function

    @classmethod
    def tree_unflatten(cls, function: Callable[..., Any], arguments: tuple[Any, ...]) -> "Deferred":
        return cls(function, tuple(arguments))


def defer(function: Callable[..., Any], *arguments: Any) -> Any:
    """`function(*arguments)`, put off unless this is a trace, where XLA drops it if it is unused."""
    return Deferred(function, arguments) if is_eager(arguments) else function(*arguments)


def resolve(value: Any) -> Any:
    return value.value if isinstance(value, Deferred) else value


class Result(eqx.Module):
    """An immutable pytree. Under `vmap`, every field gains the mapped axis."""

    if TYPE_CHECKING:

        @property
        def status(self) -> Array: ...

    def summary(self) -> dict[str, Any]:
        """The fields worth showing, by name."""
        raise NotImplementedError

    def to_frame(self) -> "pd.DataFrame":
        """One row, or one for each result under `vmap`. A distribution gives a column for each parameter."""
        import pandas as pd

        batch = np.shape(self.status)
        columns: dict[str, Any] = {}
        for name, value in self.summary().items():
            parts = {name: value}
            if isinstance(value, Distribution):
                prefix = "" if name == "dist" else f"{name}_"
                parts = {prefix + "family": value.family}
                parts |= {prefix + key: part for key, part in value.parameters.items()}
            for key, part in parts.items():
                numeric = isinstance(part, np.ndarray | np.generic | jax.Array)
                columns[key] = (
                    np.reshape(part, (-1, *part.shape[len(batch) :])).tolist() if numeric else str(part)
                )
        return pd.DataFrame(columns)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write versioned JSON, which `ell.load` reads."""
        stored.write(path, jax.tree.map(resolve, self, is_leaf=lambda node: isinstance(node, Deferred)))

    def _shown(self) -> dict[str, Any]:
        status = self.status
        faults = {str(Status(int(code))) for code in np.ravel(status) if code} if is_concrete(status) else ()
        return self.summary() | ({"status": "; ".join(sorted(faults))} if faults else {})

    def _require_one(self, verb: str) -> None:
        """Refuse a batch of results, or one that failed."""
        status = self.status
        if np.ndim(status):
            raise ValueError(
                f"there must be one result to {verb}: take one out of the batch with jax.tree.map first"
            )
        if is_concrete(status) and is_fault(status):
            raise ValueError(f"there is nothing to {verb}: {Status(int(status)).advice}")

    def __repr__(self) -> str:
        lines = "".join(f"  {name}={show(value)},\n" for name, value in self._shown().items())
        return f"{type(self).__name__}(\n{lines})"

    def _repr_html_(self) -> str:
        rows = "".join(
            f'<tr><th style="text-align:left">{html.escape(name)}</th>'
            f'<td style="text-align:left">{html.escape(show(value))}</td></tr>'
            for name, value in self._shown().items()
        )
        return f"<table><caption>{html.escape(type(self).__name__)}</caption>{rows}</table>"


class Weighted(Result):
    """A fit, which remembers its weights for the steps that follow it."""

    def _weights_for(self, x: Any, weights: Any) -> Any:
        """The weights given, or else those of the fit."""
        own = self._weights  # type: ignore[attr-defined]
        if weights is None and own is not None and len(own) != len(x):
            raise ValueError(f"the fit had {len(own)} weights but x has {len(x)} entries: pass weights=")
        return own if weights is None else own_weights(weights)

    def _changed(self, dist: Any, n: Array, status: Array, weights: Any, nan_policy: str) -> dict[str, Any]:
        """The fields that a reweighted result inherits from this one, or replaces."""
        fields = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        return fields | {
            "raw": self,
            "dist": dist,
            "n": n,
            "_status": status,
            "_weights": weights,
            "_nan_policy": nan_policy,
        }


def load(path: str | os.PathLike[str]) -> Result:
    """Read a result written by `.save`. A family or loss of your own must be defined first."""
    result = stored.read(path, (Result, Distribution, Loss, Model, Recipe))
    if not isinstance(result, Result):
        raise ValueError(f"{path} does not hold a result")
    return result


def non_negative_option(name: str, value: Any) -> Any:
    value = as_floats(value, name)
    if value.ndim or (is_concrete(value) and not 0 <= value < np.inf):
        raise ValueError(f"{name} must be one non-negative, finite number, got {value}")
    return value[()]
