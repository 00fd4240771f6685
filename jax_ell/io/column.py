"""One column of a table: choosing it, and accounting for its cells that hold no number."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

_MOST_LISTED = 10


@dataclass(frozen=True)
class Table:
    """All the columns of a file, as text.

    Attributes:
        names: The header, with "column 0" and so on where a column has no name.
        rows: Makes one pass over the rows that are not empty, giving each one's line (or row) and cells.
        delimiter, decimal, encoding: How the file was written.
    """

    names: list[str]
    rows: Callable[[], Iterable[tuple[int, Sequence[str]]]]
    delimiter: str = ","
    decimal: str = "."
    encoding: str = "utf-8"


@dataclass(frozen=True)
class Column:
    """The numbers in one column of a file, and what was left out.

    Attributes:
        values: The numbers, as a one-dimensional float64 array.
        name: The column's name, or "column 0" and so on where it has none.
        places: The line (row, for Parquet and .npy) on which each value's row starts, counted from 1.
        table: The table that the column is part of.
        omitted: The lines or rows skipped by `missing="omit"`.
        notes: Sentences on anything else that was not read as data.
        unit: What `places` and `omitted` count, "line" or "row".
    """

    values: np.ndarray
    name: str
    places: np.ndarray
    table: Table
    omitted: tuple[int, ...] = ()
    notes: tuple[str, ...] = ()
    unit: str = "line"


@dataclass(frozen=True)
class RawColumn:
    """A column as its format's reader found it, with values that are not finite where a cell is unusable."""

    values: np.ndarray
    name: str
    unit: str  # "line" or "row"
    places: Sequence[int]
    describe_fault: Callable[[int], str]
    table: Table
    notes: tuple[str, ...] = ()

    def without_missing(self, *, omit: bool) -> Column:
        """Skip and count the unusable cells if `omit`; otherwise refuse them."""
        usable = np.isfinite(self.values)
        faults = np.flatnonzero(~usable).tolist()
        omitted = tuple(self.places[index] for index in faults)
        if not usable.size:
            raise ValueError(f"there is no data in {self.name!r}")
        if faults:
            fault = f"{self.unit} {omitted[0]}: {self.describe_fault(faults[0])}"
            if not usable.any():
                raise ValueError(f"there are no numbers in {self.name!r}; {fault}")
            if not omit:
                raise ValueError(
                    f"{fault}. Correct {list_places(self.unit, omitted)}, "
                    f"or skip and count such cells with {option('missing', 'omit')}"
                )
        places = np.asarray(self.places)[usable]
        return Column(self.values[usable], self.name, places, self.table, omitted, self.notes, self.unit)


def option(name: str, value: str | bool) -> str:
    """Spell an option for both Python and the command line."""
    if isinstance(value, bool):
        return f"{name}={value} (--{'' if value else 'no-'}{name})"
    return f"{name}={value!r} (--{name} {value if value.isalnum() else repr(value)})"


def list_places(unit: str, places: Sequence[int]) -> str:
    """Write "line 3" or "lines 3, 8", cutting a long list short."""
    listed = ", ".join(map(str, places[:_MOST_LISTED]))
    rest = f" and {len(places) - _MOST_LISTED} more" if len(places) > _MOST_LISTED else ""
    return f"{unit}{'s' * (len(places) > 1)} {listed}{rest}"


def column_names(names: Sequence[str]) -> list[str]:
    """The names, with one made up for each column that has none."""
    return [name or f"column {position}" for position, name in enumerate(names)]


class Choice(NamedTuple):
    """Columns by name or position. None is the only numeric one, and `others` adds all numeric ones."""

    wanted: Sequence[str | int | None]
    others: bool = False

    def among(self, names: Sequence[str], numeric: Sequence[int]) -> list[tuple[int, str]]:
        chosen = [_choose_column(names, numeric, wanted) for wanted in self.wanted]
        if len(set(chosen)) < len(chosen):
            raise ValueError(f"the column {max(chosen, key=chosen.count)[1]!r} is chosen twice")
        rest = [(i, column_names(names)[i]) for i in _data_columns(names, numeric)] if self.others else []
        if not (chosen or rest):
            raise ValueError("there is no numeric column")
        return chosen + [each for each in rest if each not in chosen]


def _data_columns(names: Sequence[str], numeric: Sequence[int]) -> list[int]:
    has_index = len(names) > 1 and not names[0] and all(names[1:])
    return [i for i in numeric if not (i == 0 and has_index)]


def _choose_column(names: Sequence[str], numeric: Sequence[int], wanted: str | int | None) -> tuple[int, str]:
    """Return the position and name of the wanted column, or else of the only (numeric) one."""

    def list_columns(positions: Sequence[int]) -> str:
        return ", ".join(f"{i} ({names[i]!r})" if names[i] else str(i) for i in positions)

    everything = range(len(names))
    if wanted is None:
        matches = _data_columns(names, numeric) if len(names) > 1 else list(everything)
        problem = "there are several numeric columns" if matches else "there is no numeric column"
    else:
        text = str(wanted).strip()
        by_name = everything if isinstance(wanted, str) else ()
        matches = (
            [i for i in by_name if names[i].strip() == text]
            or [i for i in by_name if names[i].strip().casefold() == text.casefold()]
            or [i for i in everything if str(i) == text]
        )
        problem = f"several columns are named {wanted!r}" if matches else f"there is no column {wanted!r}"
    if len(matches) != 1:
        raise ValueError(
            f"{problem}. Choose by position or name with column= (--column): "
            f"{list_columns(matches or everything)}"
        )
    return matches[0], column_names(names)[matches[0]]
