"""What `jax-ell select` prints. The text and the JSON come from one record."""

import math
from typing import Any

import numpy as np

import jax_ell as ell
from jax_ell.cli.facts import data_facts, data_record, facts_as_text
from jax_ell.distributions.base import show
from jax_ell.io.column import Column

LEVEL = 0.95


def as_record(
    result: ell.Selection,
    observed: Column,
    candidates: ell.Distribution,
    axes: dict[str, np.ndarray],
    loss: str,
) -> dict[str, Any]:
    estimate, bound = _parameters(result.dist), float(result.risk_bound(LEVEL))
    record = {
        "family": type(result.dist).__name__,
        "parameters": estimate,
        "index": int(result.index),
        "loss": loss,
        "criterion": float(result.criterion),
        "challenger": _parameters(result.challenger),
        "candidates": int(result.candidates),
        "pairs_evaluated": int(result.pairs_evaluated),
        "risk_bound": {
            "level": LEVEL,
            "value": bound if math.isfinite(bound) else None,
            "assumptions": result.assumptions,
        },
        **data_record(observed),
        "warnings": [
            f"{name} = {show(estimate[name])} is at the edge of its grid: a better value may lie beyond."
            for name, axis in axes.items()
            if len(axis) > 2 and estimate[name] in (axis.min(), axis.max())
        ],
    }
    if result.epsilon > 0:
        close = candidates[result.minimizers]
        ranges = {
            name: [float(values.min()), float(values.max())] for name, values in close.parameters.items()
        }
        record["minimizers"] = {"epsilon": float(result.epsilon), "count": len(close), "ranges": ranges}
    return record


def as_text(record: dict[str, Any], result: ell.Selection) -> str:
    against = f"against {result.challenger}" if record["criterion"] > 0 else "since no candidate beats it"
    bound = record["risk_bound"]
    guarantee = (
        "" if bound["value"] is None else f"{bound['value']:.3g} with probability {LEVEL:.0%}, for misfit 0. "
    )
    if record["loss"] in ("tv", "hellinger", "rho") and bound["value"] >= 1:
        guarantee = f"{bound['value']:.3g} at {LEVEL:.0%}: above 1, so uninformative at this sample size. "
    rows = [
        ("Estimate", str(result.dist)),
        *data_facts(record),
        ("Loss", record["loss"]),
        ("Criterion", f"{record['criterion']:.6g}, {against}"),
        (
            "Search",
            f"exact over {record['candidates']:,} candidates, from {record['pairs_evaluated']:,} pairs",
        ),
    ]
    if close := record.get("minimizers"):
        ranges = ", ".join(
            f"{name} {show(low)} to {show(high)}" for name, (low, high) in close["ranges"].items()
        )
        rows.append((f"Within {close['epsilon']:g}", f"{close['count']:,} candidates: {ranges}"))
    rows.append(("Risk bound", guarantee + bound["assumptions"]))
    rows += [("Warning", warning) for warning in record["warnings"]]
    return facts_as_text(rows)


def _parameters(dist: ell.Distribution) -> dict[str, float]:
    return {name: float(value) for name, value in dist.parameters.items()}
