"""What the fits of whole rows share: their checks, and their findings in the input's order."""

from typing import Any

import jax
import numpy as np

from jax_ell.numerics.boundary import Array, array_module, is_concrete
from jax_ell.numerics.rows import Rows
from jax_ell.numerics.status import Status, is_fault, void_on_fault

MOST_COLUMNS = 512


def within_limit(count: int, what: str) -> None:
    if count > MOST_COLUMNS:
        raise ValueError(f"there are {count:,} {what}, and the limit is {MOST_COLUMNS}")


def checked(status: Array, tree: Any) -> Any:
    """`tree`, unless the status is a fault: that raises, or in a trace gives NaN."""
    if not is_concrete(status, tree):
        return jax.tree.map(lambda leaf: void_on_fault(status, leaf), tree)
    if is_fault(status):
        raise ValueError(Status(int(status)).advice)
    return tree


def worst(first: Array, second: Array) -> Array:
    """A fault if either is one, and otherwise the first warning."""
    xp = array_module(first, second)
    return xp.where((first == Status.OK) | (is_fault(second) & ~is_fault(first)), second, first).astype(
        np.int32
    )[()]


def verdicts(rows: Rows, kept: Array, size: int, status: Array) -> dict[str, Array]:
    """The fields that every reweighted result has."""
    weights = checked(status, rows.weights * kept)
    outliers = (rows.weights > 0) & (weights == 0)
    return {
        "weights": weights[:size],
        "outliers": outliers[:size],
        "contamination": 1 - weights.sum() / rows.total,
    }
