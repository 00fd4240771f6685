"""Finding what separates the cells of a text file."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile

from jax_ell.io.cells import is_number, is_value
from jax_ell.io.column import option

# Splitting on a character that text does not contain leaves each line whole, but still unquotes it.
ONE_COLUMN = "\x1f"

Row = tuple[int, list[str]]


def split_rows(lines: Iterable[str], delimiter: str, *, strict: bool = False) -> Iterator[Row]:
    """Yield each row's first physical line, counted from 1, and its cells."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter != ONE_COLUMN, strict=strict)
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"line {line}: {error}. Check that the quotation marks there are paired") from None


def find_delimiter(lines: Sequence[str], decimal: str | None) -> str:
    """Return the delimiter under which most of the text reads as numbers."""

    def score(delimiter: str) -> tuple[int, int]:
        # Line by line, so that a quotation mark misplaced by the wrong delimiter cannot swallow the rest.
        rows = [cells for line in lines for _, cells in split_rows([line], delimiter)]
        split = [cells for cells in rows if len(cells) > 1]
        counted = rows if delimiter == ONE_COLUMN else split
        return sum(len(cell.strip()) for cells in counted for cell in cells if is_number(cell)), len(split)

    text = "".join(lines)
    best = max([ONE_COLUMN, *(delimiter for delimiter in "\t;|," if delimiter in text)], key=score)
    return "," if best == ONE_COLUMN and decimal != "," and _commas_separate(lines, decimal) else best


def _commas_separate(lines: Sequence[str], decimal: str | None) -> bool:
    """Tell two columns of integers from one column of numbers such as 1,5."""
    filled = [(number, line.strip()) for number, line in enumerate(lines, 1) if line.strip()]
    doubtful = [(number, line) for number, line in filled if "," in line and is_number(line)]
    if not doubtful:
        return False
    if all(line.endswith(",") for _, line in doubtful):
        return True
    number, example = doubtful[0]
    above = [line.strip() for line in lines[: number - 1] if not line.startswith("# ")]
    names = [line for line in above if line and not is_value(line.strip('"'))]
    split = [line for line in names if any(len(cells) > 1 for _, cells in split_rows([line], ","))]
    # Text set apart by an empty line may be a title over a table that has no header.
    adjoining = set(takewhile(bool, reversed(above)))
    if adjoining.intersection(names) and not adjoining.intersection(split):
        return False
    # "Weight, kg" may be one name, and "Report," a title; ",0" is pandas' default header.
    if filled[0][1] == ",0" or (split and split[-1] == names[-1] and not re.search(", |,$", split[-1])):
        return True
    if any("," not in line and is_number(line) for _, line in filled):
        return False
    if decimal == "." or any(
        not is_number(line) and all(map(is_number, line.split(","))) for _, line in filled
    ):
        return True
    raise ValueError(
        f"line {number}: {example!r} may be one number or several columns. "
        f"Use {option('decimal', ',')} for decimal commas, or {option('decimal', '.')} for columns"
    )
