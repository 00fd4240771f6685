"""A file's rows written out again, each with its outlier flag and weight."""

import csv
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from jax_ell.io.cells import is_number
from jax_ell.io.column import Table

SUFFIXES = (".csv", ".tsv", ".txt")
_FORMULA_START = re.compile(r"[\t\r]|\s*[=+@-]")


def write_flagged(
    path: Path, table: Table, places: np.ndarray, outliers: np.ndarray, weights: np.ndarray
) -> None:
    """`outliers` and `weights` have an entry for each of the `places`. Other rows get empty cells."""
    added = {
        place: ("true" if flagged else "false", f"{weight:.6g}".replace(".", table.decimal))
        for place, flagged, weight in zip(places.tolist(), outliers.tolist(), weights.tolist(), strict=True)
    }
    with path.open("w", encoding=table.encoding, newline="") as file:
        writer = csv.writer(file, delimiter=_delimiter(path, table))
        writer.writerow([*map(as_text, table.names), *_added_names(table.names)])
        writer.writerows([*map(as_text, cells), *added.get(place, ("", ""))] for place, cells in table.rows())


def _delimiter(path: Path, table: Table) -> str:
    if path.suffix.lower() == ".tsv":
        return "\t"
    # Spreadsheets that use a decimal comma expect semicolons.
    return ";" if table.delimiter == ";" or table.decimal == "," else ","


def _added_names(names: Sequence[str]) -> list[str]:
    taken = {name.strip().casefold() for name in names}
    added = ["outlier", "weight"]
    while taken.intersection(added):
        added = [f"ell_{name}" for name in added]
    return added


def as_text(cell: str) -> str:
    """The cell, behind an apostrophe if a spreadsheet would otherwise run it as a formula."""
    runs = _FORMULA_START.match(cell) and cell.strip("- ") and not is_number(cell.rstrip("%€$£ "))
    return f"'{cell}" if runs else cell
