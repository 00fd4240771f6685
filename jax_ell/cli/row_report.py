"""The record and the files of a fit that keeps or flags whole rows."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from jax_ell.cli.facts import Fact, data_facts, facts_as_text, unit_of
from jax_ell.cli.fit_html import report_writer
from jax_ell.cli.fit_record import status_warnings
from jax_ell.cli.fit_summary import Section
from jax_ell.cli.fit_text import section_as_text
from jax_ell.cli.outputs import deliver, plot_writer
from jax_ell.cli.samples import Rows
from jax_ell.io.column import list_places
from jax_ell.io.flagged import write_flagged


def row_record(result: Any, rows: Rows, loss: str) -> dict[str, Any]:
    return {
        "status": result.status.name,
        "loss": loss,
        "criterion": float(result.criterion),
        "contamination": max(float(result.contamination), 0.0),
        **rows.record,
        "warnings": status_warnings(
            {"reweighted estimate": result.status, "raw estimate": result.raw.status}
        ),
        "flagged": [{rows.unit: place} for place in rows.frame.index[result.outliers].tolist()],
    }


def report_rows(
    result: Any,
    rows: Rows,
    data: str,
    record: dict[str, Any],
    sections: list[Section],
    draw: Callable[[Any], object],
    as_json: bool,
    outputs: dict[str, Path],
) -> None:
    unit = unit_of(record)
    flagged = [row[unit] for row in record["flagged"]]
    facts: list[Fact] = [
        ("Family", record["family"]),
        *data_facts(record),
        ("Loss", record["loss"]),
        ("Flagged", f"{len(flagged):,}, on {list_places(unit, flagged)}" if flagged else "none"),
        *(("Warning", warning) for warning in record["warnings"]),
    ]
    places = rows.frame.index.to_numpy()
    writers = {
        "--save": result.save,
        "--flagged": lambda path: write_flagged(path, rows.table, places, result.outliers, result.weights),
        "--plot": plot_writer(draw),
        "--report": report_writer(
            f"{record['family']} fit to {record['column']}", data, facts, sections, draw
        ),
    }
    text = "\n\n".join([facts_as_text(facts), *map(section_as_text, sections)])
    deliver(json.dumps(record, indent=2, allow_nan=False) if as_json else text, outputs, writers)
