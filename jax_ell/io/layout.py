"""Telling title lines, the header and the data apart, from the first rows of a text file."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

from jax_ell.io.cells import is_number, is_reading, is_value
from jax_ell.io.column import option
from jax_ell.io.delimiter import Row

_YEAR = re.compile(r"(19|20)\d\d")


@dataclass(frozen=True)
class Layout:
    """Where a table starts. `names` has one entry for each column, empty where it has no name."""

    names: list[str]
    title_lines: list[int]
    last_line_above_data: int


@dataclass(frozen=True)
class _Shape:
    """What a typical row of data looks like."""

    width: int
    numeric: list[int]

    @classmethod
    def of(cls, rows: Sequence[Row]) -> "_Shape":
        data = [cells for _, cells in rows if any(map(is_reading, cells))] or [cells for _, cells in rows]
        # Reversed, so that a tie goes to the rows furthest from any title.
        width = Counter(map(len, reversed(data))).most_common(1)[0][0]
        counts = Counter(i for cells in data for i, cell in enumerate(cells[:width]) if is_reading(cell))
        most = max(counts.values(), default=0)
        return cls(width, [i for i in range(width) if 2 * counts[i] >= most])

    def numeric_cells(self, cells: list[str]) -> list[str]:
        return [cells[i] if i < len(cells) else "" for i in self.numeric]

    def is_data(self, cells: list[str]) -> bool:
        return is_number(cells[0]) or (
            len(cells) >= self.width and all(map(is_value, self.numeric_cells(cells)))
        )

    def is_title(self, cells: list[str]) -> bool:
        if cells[0].startswith("# ") and not any(map(is_number, cells)):
            return True
        # In a table of names and numbers, "Alice," is a row with an empty cell.
        cannot_be_row = len(cells) < self.width or (self.numeric[0] == 0 and len(self.numeric) > 1)
        return cannot_be_row and not any(cells[1:]) and not is_value(cells[0])


def find_layout(rows: Sequence[Row], column: str | int | None, header: bool | None) -> Layout:
    """Find the header, if any, among rows that are stripped and not empty."""
    shape = _Shape.of(rows)
    position = None
    if header is not False:
        position = _row_naming(rows, column, shape)
        if position is None:
            position = _row_of_names(rows, shape)
    if position is None:
        position = len(list(takewhile(lambda row: shape.is_title(row[1]), rows[:-1])))
        if header is None:
            _refuse_doubtful_first_row(rows[position:], shape)
    else:
        header = True
    line, cells = rows[position]
    titles = [title_line for title_line, _ in rows[:position]]
    if header:
        return Layout(cells, titles, line)
    return Layout([""] * shape.width, titles, max(titles, default=0))


def _row_naming(rows: Sequence[Row], column: str | int | None, shape: _Shape) -> int | None:
    """The row that holds the requested name, which settles doubts about titles."""
    if not isinstance(column, str) or is_number(column):
        return None
    above_numbers = takewhile(lambda row: not is_number(row[1][0]), rows)
    matches = [
        i for i, (_, cells) in enumerate(above_numbers) if column in cells and not shape.is_title(cells)
    ]
    return matches[0] if matches else None


def _row_of_names(rows: Sequence[Row], shape: _Shape) -> int | None:
    """The row above the data that names the most numeric columns."""
    ranked = []
    block = 0
    may_follow_data = False
    for position, (line, cells) in enumerate(takewhile(lambda row: not shape.is_data(row[1]), rows)):
        if position and line > rows[position - 1][0] + 1:
            block, may_follow_data = block + 1, False
        is_comment = cells[0].startswith("#")
        named = sum(map(bool, shape.numeric_cells(cells)))
        if any(map(is_value, cells)):
            may_follow_data |= len(cells) >= shape.width and any(map(is_reading, cells)) and not is_comment
        elif not may_follow_data and (is_comment or not shape.is_title(cells)) and (named or any(cells[1:])):
            # Among equals, take the first after the last empty row: the others are then reported, not lost.
            ranked.append((named, min(len(cells), shape.width), not is_comment, block, -position))
    if not ranked:
        return None
    best = -max(ranked)[-1]
    cells = rows[best][1]
    return None if shape.is_title(cells) and len(cells) < shape.width else best


def _refuse_doubtful_first_row(rows: Sequence[Row], shape: _Shape) -> None:
    """Stop if the first row could be a header of numbers, such as years or pandas' 0, 1, 2."""
    line, cells = rows[0]
    first = shape.numeric_cells(cells)
    labels = [cell for cell in first if is_number(cell)]
    below = [cell for _, row in rows[1:] for top, cell in zip(cells, row, strict=False) if is_number(top)]
    fractions = sum(not cell.lstrip("+-").isdecimal() for cell in below if is_number(cell))
    counts_from_zero = labels == [str(i) for i in range(len(labels))]
    if (
        any(cell and not is_value(cell) for cell in first)
        or (labels and counts_from_zero and (not cells[0] or 2 * fractions > len(below)))
        or (
            labels
            and below
            and all(map(_YEAR.fullmatch, labels))
            and not any(len(cell) == 4 and cell.isdecimal() for cell in below)
        )
    ):
        raise ValueError(
            f"line {line}: {', '.join(cells)[:80]!r} may be a header or data. "
            f"Say which with {option('header', True)} or {option('header', False)}"
        )
