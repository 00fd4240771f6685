"""Reading columns of a CSV or TSV file, accounting for every line."""

import codecs
import io
import re
from bisect import bisect_left
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import dropwhile, islice

from jax_ell.io.cells import describe_cell, find_decimal_mark, is_number, is_reading, is_value, to_numbers
from jax_ell.io.column import Choice, RawColumn, Table, column_names, list_places, option
from jax_ell.io.delimiter import ONE_COLUMN, Row, find_delimiter, split_rows
from jax_ell.io.layout import find_layout

# Only the layout comes from a sample; every row is then checked against it.
_SAMPLE_SIZE = 200
_FOOTER_SIZE = 10
_EXCEL_DIRECTIVE = re.compile(r'"?sep=([,;|\t])"?[,;]*(?=[\r\n])')
_SUMMARY_LABEL = re.compile(
    r"(?:(?P<certain>(?:grand |sub-?)?totals?|sum|summe|gesamt|mean|average|avg|median)"
    r"|sd|std|std\.? ?dev|min|max|count|n)\s*(?:\(.*\))?[:.]?",
    re.IGNORECASE,
)


def read_delimited(
    content: bytes, choice: Choice, decimal: str | None, header: bool | None
) -> list[RawColumn]:
    """Read columns from the bytes of a text file."""
    text = _decode(content)
    declared = _EXCEL_DIRECTIVE.match(text)
    stream = io.StringIO(text[declared.end() :] if declared else text, newline="")
    delimiter = declared[1] if declared else find_delimiter(list(islice(stream, _SAMPLE_SIZE)), decimal)
    stream.seek(0)
    filled = (row for row in split_rows(stream, delimiter) if "".join(row[1]).strip())
    sample = [(line, [cell.strip() for cell in cells]) for line, cells in islice(filled, _SAMPLE_SIZE)]
    if not sample:
        raise ValueError("there is no data")
    layout = find_layout(sample, next(iter(choice.wanted), None), header)
    body = [row for row in sample if row[0] > layout.last_line_above_data]
    if not body:
        raise ValueError(f"there is no data below the header on line {layout.last_line_above_data}")

    # A separator at the end of each line does not make a column.
    names = list(layout.names)
    while len(names) > 1 and not names[-1] and not any(any(cells[len(names) - 1 :]) for _, cells in body):
        names.pop()
    numeric = {i for _, cells in body for i, cell in enumerate(cells[: len(names)]) if is_reading(cell)}
    chosen = choice.among(names, sorted(numeric))

    def rows() -> Iterator[Row]:
        stream.seek(0)
        return dropwhile(
            lambda row: row[0] <= layout.last_line_above_data, split_rows(stream, delimiter, strict=True)
        )

    split = list(rows()) if len(chosen) > 1 else None

    def read_one(position: int, name: str) -> RawColumn:
        cells, lines, faults, empty_lines = _collect(split or rows(), position, len(names), delimiter, body)
        mark = decimal or find_decimal_mark(
            cells,
            lines,
            "line",
            neighbours=(cell for _, row in body for cell in row),
            usual=None if delimiter == ";" else ".",
        )

        def describe_fault(index: int) -> str:
            fault = faults.get(lines[index]) or describe_cell(cells[index])
            cell = cells[index].strip()
            if index == 0 and cell and not header and not (any(names) and is_value(cell)):
                fix = option("column", cell[:60]) if any(names) else option("header", True)
                return f"{fault} (if this line is the header, use {fix})"
            return fault

        notes = []
        if layout.title_lines:
            notes.append(f"Skipped {list_places('line', layout.title_lines)} above the table.")
        if gaps := [line for line in empty_lines if lines and lines[0] < line < lines[-1]]:
            notes.append(f"Skipped empty {list_places('line', gaps)}.")
        table = Table(
            column_names(names),
            lambda: (
                (line, _fitted(row, len(names), delimiter))
                for line, row in rows()
                if not _is_empty(row, delimiter)
            ),
            delimiter,
            mark,
            "utf-8-sig" if content.startswith(codecs.BOM_UTF8) else "utf-8",
        )
        return RawColumn(to_numbers(cells, mark), name, "line", lines, describe_fault, table, tuple(notes))

    return [read_one(*each) for each in chosen]


def _decode(content: bytes) -> str:
    problem = 'this is not UTF-8 text, Parquet or .npy. Save it as "CSV UTF-8"'
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(f"line {line}: {problem}") from None
    if "\0" in text:
        raise ValueError(problem)
    return text


def _is_empty(cells: list[str], delimiter: str) -> bool:
    # pandas writes a missing value in a lone column as "", which is a cell and not an empty row.
    return not "".join(cells).strip() and not (delimiter == ONE_COLUMN and cells == [""])


def _fitted(cells: list[str], width: int, delimiter: str) -> list[str]:
    """Exactly `width` cells. A line of text that has more keeps them in the last."""
    if "".join(cells[width:]).strip():
        return [*cells[: width - 1], delimiter.join(cells[width - 1 :])]
    return cells[:width] + [""] * (width - len(cells))


def _collect(
    rows: Iterable[Row], position: int, width: int, delimiter: str, sample: Sequence[Row]
) -> tuple[list[str], list[int], dict[int, str], list[int]]:
    """Return a column's cells, their lines, the faults of whole rows by line, and the empty lines."""
    column: list[str] = []
    lines: list[int] = []
    faults: dict[int, str] = {}
    empty_lines: list[int] = []
    last_rows: deque[Row] = deque(maxlen=_FOOTER_SIZE)
    for row in rows:
        line, cells = row
        if len(cells) == width and cells[position].strip():
            column.append(cells[position])
        elif _is_empty(cells, delimiter):
            empty_lines.append(line)
            continue
        elif len(cells) >= width and not "".join(cells[width:]).strip():
            column.append(cells[position])
        else:
            faults[line] = (
                f"{delimiter.join(cells)[:60]!r} has {len(cells)} cell(s) where the table has {width}"
            )
            # Its numbers may have shifted between columns, so the row is not merely missing a value.
            if len(cells) > position and any(map(is_number, cells)):
                raise ValueError(
                    f"line {line}: {faults[line]}. Add the absent cells, or quote any that hold {delimiter!r}"
                )
            column.append("")
        lines.append(line)
        last_rows.append(row)

    for line, label in _summary_labels(last_rows, sample).items():
        faults[line] = f"the {label!r} row looks like a summary, not an observation"
        column[bisect_left(lines, line)] = ""
    return column, lines, faults, empty_lines


def _summary_labels(last_rows: Iterable[Row], sample: Sequence[Row]) -> dict[int, str]:
    """Find the labels of footers such as "Total", by line."""
    found = {
        line: label
        for line, cells in last_rows
        for cell in cells
        # A label that other rows carry too is a category, such as total cholesterol.
        if (label := _SUMMARY_LABEL.fullmatch(cell.strip()))
        and not any(label[0] in other for other_line, other in sample if other_line != line)
    }
    # On its own, "Max" may be a person and "SD" a state.
    certain = any(label["certain"] for label in found.values())
    return {line: label[0] for line, label in found.items() if certain}
