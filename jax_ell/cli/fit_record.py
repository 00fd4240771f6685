"""All that `jax-ell fit` reports, as the plain values that `--json` prints."""

from typing import Any

import numpy as np

import jax_ell as ell
from jax_ell.cli.facts import data_record
from jax_ell.distributions.model import flat_parameters
from jax_ell.io.column import Column

# A wrong family also discounts much of the data, and may do so with no status to show for it.
_SUSPECT_CONTAMINATION = 0.15


def plain_parameters(dist: ell.Distribution) -> dict[str, Any]:
    return {name: np.asarray(value).tolist() for name, value in flat_parameters(dist).items()}


def as_record(
    result: ell.Reweighted,
    observed: Column,
    loss: str,
    interval: dict[str, Any] | None,
    comparison: dict[str, Any] | None,
) -> dict[str, Any]:
    raw = result.raw
    flagged = (part[result.outliers].tolist() for part in (observed.places, observed.values, result.weights))
    statuses = {"reweighted estimate": result.status, "raw estimate": raw.status}
    if interval is not None:
        statuses["intervals"] = ell.Status[interval["status"]]
    warnings = status_warnings(statuses)
    if result.contamination > _SUSPECT_CONTAMINATION:
        others = "a normalmixture" if comparison else "--family auto or a normalmixture"
        warnings.append(
            f"{result.contamination:.0%} of the weight is discounted. Unless you expect that many outliers, "
            f"the family may not suit the data: try {others}."
        )
    return {
        "family": result.dist.family,
        "parameters": plain_parameters(result.dist),
        "fixed": list(result.model.fixed),
        "status": result.status.name,
        "interval": interval,
        "raw": {
            "parameters": plain_parameters(raw.dist),
            "criterion": float(raw.criterion),
            "status": raw.status.name,
        },
        "loss": loss,
        "contamination": max(float(result.contamination), 0.0),
        **data_record(observed),
        "warnings": warnings,
        "comparison": comparison,
        "flagged": [
            {observed.unit: place, "value": value, "weight": weight}
            for place, value, weight in zip(*flagged, strict=True)
        ],
    }


def status_warnings(statuses: dict[str, ell.Status]) -> list[str]:
    return [
        f"{status.name}, for the {' and the '.join(part for part in statuses if statuses[part] is status)}: "
        f"{status.advice}."
        for status in dict.fromkeys(statuses.values())
        if status is not ell.Status.OK
    ]
