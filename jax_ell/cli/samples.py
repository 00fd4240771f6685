"""Data of one column or several, for the commands that take any dimension."""

import functools
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from jax_ell.cli.facts import Fact, data_facts
from jax_ell.io.column import Choice, Table
from jax_ell.io.reader import read_columns

if TYPE_CHECKING:
    import pandas as pd


class Rows(NamedTuple):
    """The rows that hold a number in every chosen column, indexed by their line or row in the file."""

    frame: "pd.DataFrame"
    unit: str
    record: dict[str, Any]
    table: Table


def read_rows(
    path: str,
    columns: list[str] | None,
    missing: str,
    decimal: str | None,
    header: bool | None,
    others: bool = False,
) -> Rows:
    """With `others`, every other numeric column follows those that are named."""
    import pandas as pd

    read = read_columns(
        path,
        Choice(columns or [None] * (not others), others),
        missing=missing,
        decimal=decimal,
        header=header,
    )
    names = [column.name for column in read]
    places = functools.reduce(np.intersect1d, [column.places for column in read])
    values = np.stack([column.values[np.isin(column.places, places)] for column in read], 1)
    omitted, unit = sorted({place for column in read for place in column.omitted}), read[0].unit
    record: dict[str, Any] = {
        "column": ", ".join(names),
        "n": len(places),
        "omitted": len(omitted),
        f"omitted_{unit}s": omitted,
        "notes": list(dict.fromkeys(note for column in read for note in column.notes)),
    }
    if others and (unused := [name for name in read[0].table.names if name not in names]):
        record["notes"].append(f"Left out, as an index or not numeric: {', '.join(map(repr, unused))}.")
    return Rows(pd.DataFrame(values, places, names), unit, record, read[0].table)


def labelled_facts(label: str, record: dict[str, Any]) -> list[Fact]:
    (_, first), *rest = data_facts(record)
    return [(label, f"{first} in {record['file']}"), *rest]
