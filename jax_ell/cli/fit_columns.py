"""`jax-ell fit` for several columns."""

from pathlib import Path
from statistics import NormalDist
from typing import Any

import numpy as np

import jax_ell as ell
from jax_ell.cli.fit_record import plain_parameters
from jax_ell.cli.fit_summary import Section, rounded
from jax_ell.cli.progress import progress
from jax_ell.cli.row_report import report_rows, row_record
from jax_ell.cli.samples import Rows

_MOST_CORRELATED = 12


def fit_columns(
    rows: Rows,
    data: str,
    model: dict[str, Any],
    loss: ell.Loss,
    loss_name: str,
    level: float,
    as_json: bool,
    outputs: dict[str, Path],
) -> None:
    x, size = rows.frame, rows.frame.shape[1]
    if np.size(model["fixed"].get("cov", 0)) == size**2:
        model["fixed"] |= {
            name: np.reshape(value, (size, size)) for name, value in model["fixed"].items() if name == "cov"
        }
    with progress("Fitting MultivariateNormal"):
        result = ell.reweight(x, ell.fit(x, ell.MultivariateNormal, loss=loss, **model))

    loc, deviations = result.dist.loc, np.sqrt(np.diag(result.dist.cov))
    margin = (
        NormalDist().inv_cdf((1 + level) / 2)
        * deviations
        / np.sqrt(result.weights.sum())
        * ("loc" in result.model.free)
    )
    record = {
        "family": "MultivariateNormal",
        "names": list(result.names),
        "parameters": plain_parameters(result.dist),
        "fixed": list(result.model.fixed),
        "interval": {
            "level": level,
            "low": {"loc": (loc - margin).tolist()},
            "high": {"loc": (loc + margin).tolist()},
        },
        "raw": {"parameters": plain_parameters(result.raw.dist), "status": result.raw.status.name},
    } | row_record(result, rows, loss_name)

    table = [["column", "mean", f"{100 * level:g}% interval", "raw", "deviation"]]
    for name, deviation, *numbers in zip(
        result.names, deviations, loc, result.raw.dist.loc, loc - margin, loc + margin, strict=True
    ):
        mean, raw, *ends = rounded(tuple(numbers))
        table.append([name, mean, " to ".join(ends), raw, f"{deviation:.4g}"])
    sections = [
        Section("Estimates", table, ["The intervals are the normal ones for the rows that are kept."])
    ]
    if size <= _MOST_CORRELATED:
        correlations = result.dist.cov / deviations / deviations[:, None]
        lines = [
            [name, *(f"{value:.3f}" for value in row)]
            for name, row in zip(result.names, correlations, strict=True)
        ]
        sections.append(Section("Correlations", [["", *result.names], *lines], []))
    report_rows(result, rows, data, record, sections, lambda ax: result.plot(x, ax=ax), as_json, outputs)
