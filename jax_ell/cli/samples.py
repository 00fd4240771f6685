"""Data of one column or several, for the commands that take any dimension."""

import functools
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from jax_ell.cli.facts import Fact, data_facts
from jax_ell.io.reader import read_columns

if TYPE_CHECKING:
    import pandas as pd


class Rows(NamedTuple):
    """The rows that hold a number in every chosen column, indexed by their line or row in the file."""

    frame: "pd.DataFrame"
    unit: str
    record: dict[str, Any]


def read_rows(
    path: str, columns: list[str] | None, missing: str, decimal: str | None, header: bool | None
) -> Rows:
    import pandas as pd

    read = read_columns(path, columns or [None], missing=missing, decimal=decimal, header=header)
    names = [column.name for column in read]
    if columns and len(set(columns)) < len(columns):
        raise ValueError("--column gives the same column twice")
    places = functools.reduce(np.intersect1d, [column.places for column in read])
    values = np.stack([column.values[np.isin(column.places, places)] for column in read], 1)
    omitted, unit = sorted({place for column in read for place in column.omitted}), read[0].unit
    record = {
        "column": ", ".join(names),
        "n": len(places),
        "omitted": len(omitted),
        f"omitted_{unit}s": omitted,
        "notes": list(dict.fromkeys(note for column in read for note in column.notes)),
    }
    return Rows(pd.DataFrame(values, places, names), unit, record)


def labelled_facts(label: str, record: dict[str, Any]) -> list[Fact]:
    (_, first), *rest = data_facts(record)
    return [(label, f"{first} in {record['file']}"), *rest]
