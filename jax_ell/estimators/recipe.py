"""What a result remembers of the call that made it."""

from typing import Any

import equinox as eqx

from jax_ell.distributions.model import Model
from jax_ell.losses.base import Loss, positive_constant
from jax_ell.numerics.boundary import Array


class Recipe(eqx.Module):
    """The arguments of a fit other than the data, from which a bootstrap repeats it."""

    model: Model
    loss: Loss
    smoothing: Array | None
    # A function cannot be saved, so a loaded result has the default.
    optimizer: Any = eqx.field(static=True, default=None, metadata={"stored": False})


def check_optimizer(optimizer: Any) -> None:
    if optimizer is not None and not (hasattr(optimizer, "init") and hasattr(optimizer, "update")):
        raise ValueError(f"optimizer must be an optax optimiser such as optax.adam(0.1), got {optimizer!r}")


def as_smoothing(smoothing: Any) -> Array | None:
    return None if smoothing is None else positive_constant("fit", "smoothing", smoothing)
