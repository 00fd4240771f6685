"""A test's result as JSON and as text."""

from typing import Any

import numpy as np

import jax_ell as ell
from jax_ell.cli.facts import Fact, facts_as_text
from jax_ell.cli.fit_summary import Section
from jax_ell.cli.fit_text import section_as_text

_MOST_CELLS = 8
_METHODS = {
    "asymptotic": "by the normal limit",
    "strong": "an upper bound; the strong test goes by its threshold",
}


def as_record(result: ell.L1Test, seed: int) -> dict[str, Any]:
    """JSON has no infinity, so an open end, or a threshold that cannot be reached, is null."""
    cells = result.cells
    cells = cells.astype(object).where(np.isfinite(cells), None)
    return {
        "statistic": float(result.statistic),
        "pvalue": float(result.pvalue),
        "threshold": float(result.threshold) if np.isfinite(result.threshold) else None,
        "reject": bool(result.reject),
        "alpha": float(result.alpha),
        "method": result.method,
        "resamples": int(result.resamples),
        "seed": seed,
        "partition": result.partition,
        "cells": cells.to_dict("records"),
        "warnings": [str(result.status)] if result.status else [],
    }


def as_text(record: dict[str, Any], facts: list[Fact], hypothesis: str) -> str:
    how = _METHODS.get(record["method"], f"from {record['resamples']:,} resamples")
    level = "" if record["method"] == "strong" else f" at the {100 * record['alpha']:g}% level"
    facts = [
        *facts,
        (
            "Distance",
            f"{record['statistic']:.4g} in L1, on {len(record['cells']):,} cells ({record['partition']})",
        ),
        ("p-value", f"{record['pvalue']:.4g}, {how}"),
        ("Verdict", f"{'Reject' if record['reject'] else 'Do not reject'}{level} that {hypothesis}."),
        *(("Warning", warning) for warning in record["warnings"]),
    ]
    return f"{facts_as_text(facts)}\n\n{section_as_text(_cells(record['cells']))}"


def _cells(cells: list[dict[str, Any]]) -> Section:
    counts = ("x", "y") if "x" in cells[0] else ("observed", "expected")
    largest = sorted(sorted(range(len(cells)), key=lambda k: -abs(cells[k]["z"]))[:_MOST_CELLS])
    rows = [
        [_place(cells[k]), *(f"{round(cells[k][name], 1):,.15g}" for name in counts), f"{cells[k]['z']:+.1f}"]
        for k in largest
    ]
    title = "Cells" if len(cells) <= _MOST_CELLS else f"The {_MOST_CELLS} cells that differ most"
    return Section(title, [["cell", *counts, "z"], *rows], [])


def _place(cell: dict[str, Any]) -> str:
    parts = []
    for suffix in (name.removeprefix("low") for name in cell if name.startswith("low")):
        low, high = cell["low" + suffix], cell["high" + suffix]
        ends = [None if end is None else f"{end:.{12 if abs(end) >= 1e4 else 4}g}" for end in (low, high)]
        if any(ends):
            span = (
                f"under {ends[1]}"
                if low is None
                else f"from {ends[0]}"
                if high is None
                else " to ".join(map(str, ends))
            )
            parts.append(f"{suffix[1:]} {span}".strip())
    return ", ".join(parts) or ("impossible values" if cell.get("expected") == 0 else "everywhere")
