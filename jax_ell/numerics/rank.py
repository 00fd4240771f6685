"""Columns that repeat what other columns say."""

from collections.abc import Sequence

import numpy as np

_GLANCE = 512


def dependent_columns(values: np.ndarray, affine: bool) -> tuple[list[int], list[int]]:
    """The columns that follow from earlier ones, with a constant if `affine`, and those the first needs."""
    glance = values[:: -(-len(values) // max(_GLANCE, 4 * values.shape[1]))]
    found = _dependent(glance, affine)
    # A rare category is constant in most glances.
    return _dependent(values, affine) if found[0] and len(glance) < len(values) else found


def _dependent(values: np.ndarray, affine: bool) -> tuple[list[int], list[int]]:
    # Offsets and units go, and then the rows are scaled, so that no outlier hides a direction.
    middle = len(values) // 2
    offsets = values - np.partition(values, middle, 0)[middle] if affine else values
    sizes = np.array([np.median(size[size > 0]) if size.any() else 1.0 for size in np.abs(offsets).T])
    rows = np.insert(offsets / sizes, [0] * affine, 1.0, 1)
    columns = np.linalg.qr(rows / (1 + np.abs(rows).max(1, keepdims=True)), "r")
    columns /= np.maximum(np.linalg.norm(columns, axis=0), 1e-300)
    dependent: list[int] = []
    basis, kept, needed = columns[:, :0], [], []
    for k, column in enumerate(columns.T):
        rest = column - basis @ (basis.T @ column)
        rest -= basis @ (basis.T @ rest)
        if (size := np.linalg.norm(rest)) > 1e-7:
            basis = np.column_stack([basis, rest / size])
            kept.append(k)
            continue
        if not dependent:
            shares = np.linalg.lstsq(columns[:, kept], column)[0]
            needed = [j - affine for j, share in zip(kept, shares, strict=True) if abs(share) > 1e-6]
        dependent.append(k - affine)
    return dependent, needed


def describe_dependence(values: np.ndarray, affine: bool, names: Sequence[str]) -> str:
    """A clause on the first column that follows from the others, or nothing."""
    dependent, needed = dependent_columns(values, affine)
    if not dependent:
        return ""
    others = ", ".join(repr(names[k]) for k in needed if k >= 0)
    relation = f"is a linear function of {others}" if others else "is constant"
    more = f" (so are {len(dependent) - 1} more, of other columns)" if len(dependent) > 1 else ""
    return f"column {names[dependent[0]]!r} {relation}{more}"


def check_full_rank(values: np.ndarray, least_rows: int, names: Sequence[str] = ()) -> None:
    """Refuse data for which a covariance would be singular."""
    if len(values) < least_rows:
        raise ValueError(f"{values.shape[1]} columns need at least {least_rows} rows, got {len(values)}")
    if clause := describe_dependence(values, True, names or [str(k) for k in range(values.shape[1])]):
        raise ValueError(f"the data lie on a subspace, since {clause}: drop it")
