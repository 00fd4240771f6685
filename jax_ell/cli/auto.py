"""`--family auto`: fit each plausible family, and choose one."""

from collections.abc import Callable
from typing import Any

import numpy as np

import jax_ell as ell
from jax_ell.cli.fit_record import plain_parameters
from jax_ell.cli.progress import progress
from jax_ell.cli.ranking import TIE, cell_edges, choose, score
from jax_ell.cli.shortlist import plausible_families


def compare_families(
    x: np.ndarray, estimate: Callable[[type[ell.Distribution]], ell.Reweighted]
) -> tuple[ell.Reweighted, dict[str, Any]]:
    """The chosen fit, and the comparison's part of the record."""
    kind, families = plausible_families(x)
    fits, failed = [], {}
    for number, family in enumerate(families, 1):
        with progress(f"Fitting {family.__name__} ({number} of {len(families)})"):
            try:
                fits.append(estimate(family))
            except ValueError as error:
                failed[family.__name__] = str(error)
    if not fits:
        raise ValueError("no family could be fitted. " + "; ".join(map(": ".join, failed.items())))

    edges = cell_edges(x)
    scores = [score(x, fit.dist, fit.weights, edges) for fit in fits]
    chosen = fits[choose(scores, [len(fit.dist.parameters) for fit in fits])]
    rows = [
        {
            "family": fit.dist.family,
            "parameters": plain_parameters(fit.dist),
            "score": value - min(scores),
            "flagged": int(fit.outliers.sum()),
            "status": fit.status.name,
        }
        for value, fit in sorted(zip(scores, fits, strict=True), key=lambda pair: pair[0])
    ]
    return chosen, {"kind": kind, "tie": TIE, "families": rows, "failed": failed}
