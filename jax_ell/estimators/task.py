"""Data, candidates and a loss, matched to one another."""

from typing import Any

import jax

from jax_ell.distributions.base import Distribution
from jax_ell.distributions.independent import Independent
from jax_ell.losses.base import Loss
from jax_ell.losses.joint import OverMarginals, for_points
from jax_ell.numerics.batching import pad
from jax_ell.numerics.rows import as_rows, checked_rows
from jax_ell.numerics.sample import as_sample, as_vector


def as_task(x: Any, model: Distribution, loss: Loss, weights: Any, nan_policy: str) -> tuple[Any, Loss, Any]:
    """The candidates, the loss and the observations, in the forms that the engine takes."""
    if not model.event_shape:
        return model, loss, as_sample(x, weights, nan_policy)
    (size,) = model.event_shape
    if not isinstance(model, Independent):
        if (x := as_rows(x, "x")).shape[1] != size:
            raise ValueError(f"the candidates have {size} coordinates, but x has {x.shape[1]} columns")
        return model, for_points(loss, model), checked_rows({"x": x}, weights, nan_policy)
    if len(x := as_vector(x, "x")) != size:
        raise ValueError(f"each candidate has {size} marginals, but x has {len(x)} observations")
    rows = checked_rows({"x": x}, weights, nan_policy)
    padded = jax.tree.map(lambda leaf: pad(leaf.swapaxes(0, 1), len(rows.weights)).swapaxes(0, 1), model)
    return padded, OverMarginals(loss, rows.weights / rows.total), rows
