"""Bootstrap intervals at a cost that does not grow with the file."""

from typing import Any

import numpy as np

import jax_ell as ell
from jax_ell.distributions.model import flat_parameters


def interval_record(
    result: ell.Reweighted, x: np.ndarray, *, replicates: int, level: float, seed: int, most_rows: int
) -> dict[str, Any]:
    """Intervals for the reweighted estimate, from at most `most_rows` rows unless more cost no more."""
    # Tied values are resampled as counts, and a table of frequencies needs its rare cells.
    whole = result.dist.saturated or len(np.unique(x)) <= most_rows
    rows = x if whole else np.random.default_rng(seed).choice(x, most_rows, replace=False)
    interval = result.interval(rows, replicates=replicates, level=level, key=seed)

    def side(end: ell.Distribution) -> dict[str, Any]:
        ends = flat_parameters(end)
        if not whole:
            centres, estimates = flat_parameters(interval.estimate), flat_parameters(result.dist)
            shrinkage = np.sqrt(len(rows) / len(x))
            ends = {name: estimates[name] + shrinkage * (ends[name] - centres[name]) for name in ends}
        return {name: np.asarray(value).tolist() for name, value in ends.items()}

    return {
        "level": level,
        "low": side(interval.low),
        "high": side(interval.high),
        "replicates": replicates,
        "failed": int(interval.failed),
        "seed": seed,
        "rows": len(rows),
        "subsampled": bool(interval.subsampled),
        "status": ell.Status(int(interval.status)).name,
    }
