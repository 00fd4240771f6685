"""The text of cells as numbers, with either decimal mark."""

import math
import re
from collections.abc import Iterable, Sequence

import numpy as np

from jax_ell.io.column import option

_TO_POINT_NOTATION = {".": str.maketrans("−", "-"), ",": str.maketrans("−,.", "-.,")}
# A plain space is no thousands separator here: "1 234" may be two values.
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([,'’\u00a0\u202f\u2009])\d{3}(\1\d{3})*(\.\d*)?")
_EITHER_WAY = re.compile(r"\s*[+−-]?[1-9]\d{0,2}[.,]\d{3}\s*")
_STARTS_AS_NUMBER = re.compile(r"[<>≤≥=~±+−$€£('\s-]*[.,]?\d")
# "Na" and "Nd" are chemical elements, and so likely names of columns.
_PLACEHOLDER = re.compile(
    r"NA|na|ND|nd|[-–—.?*]+|[<>].*|#[A-Z/0]+[!?]|(?i:#?n[/.][ad]\.?|[+-]?(nan|inf|infinity)"
    r"|null|none|nil|missing|unknown|error|bdl|lod|loq|not \w+|no data)"
)


def is_number(cell: str) -> bool:
    """Whether the cell is a finite number under either decimal mark."""
    return bool(_possible_marks(cell))


def is_reading(cell: str) -> bool:
    """Whether the cell is a number, perhaps with a bound, a currency or a percent sign."""
    return is_number(cell.strip("<>≤≥=~$€£% "))


def is_value(cell: str) -> bool:
    """Whether the cell looks like data, usable or not, rather than like a name."""
    return bool(_STARTS_AS_NUMBER.match(cell) or _PLACEHOLDER.fullmatch(cell))


def describe_cell(cell: str) -> str:
    """Say why a cell is unusable."""
    return f"{cell.strip()[:60]!r} is not a finite number" if cell.strip() else "the cell is empty"


def to_numbers(cells: Sequence[str], decimal: str) -> np.ndarray:
    """Convert cells, giving NaN for those that are not numbers."""
    # One translation of all the text is several times faster than one per cell.
    text = "\0".join(cells).translate(_TO_POINT_NOTATION[decimal])
    return np.fromiter(map(_to_float, text.split("\0")), np.float64, len(cells))


def find_decimal_mark(
    cells: Sequence[str], places: Sequence[int], unit: str, *, neighbours: Iterable[str], usual: str | None
) -> str:
    """Work out a column's decimal mark, refusing to guess what 1,234 means.

    Args:
        cells: The column.
        places: Each cell's line or row, as `unit` says.
        unit: "line" or "row".
        neighbours: Cells of other columns, consulted when the column itself does not tell.
        usual: The mark that the file's format suggests, if any.
    """
    fix = f"Name the decimal mark with {option('decimal', '.')} or {option('decimal', ',')}"

    def cite(index: int) -> str:
        return f"{unit} {places[index]}: {cells[index].strip()!r}"

    text = "".join(cells)
    present = [mark for mark in ".," if mark in text]
    proofs: dict[str, int] = {}
    doubtful: dict[str, int] = {}
    for mark in present:
        for index, cell in enumerate(cells):
            if mark not in cell:
                continue
            if _EITHER_WAY.fullmatch(cell):
                doubtful.setdefault(mark, index)
            elif possible := _possible_marks(cell):
                # This cell shows what the mark does, so cells such as 1,234 are in no doubt.
                proofs.setdefault(possible[0], index)
                doubtful.pop(mark, None)
                break
    if len(proofs) > 1:
        raise ValueError(
            f"decimal points and commas are mixed ({cite(proofs['.'])}, {cite(proofs[','])}). {fix}"
        )
    if not doubtful:
        return next(iter(proofs), ".")
    mark, index = next(iter(doubtful.items()))
    if not proofs and len(doubtful) == 1:
        nearby = {possible[0] for possible in map(_possible_marks, neighbours) if len(possible) == 1}
        # Three decimals throughout is a common format, but 950 beside 1.234 suggests thousands.
        if nearby == {mark} or (not nearby and mark == usual and not any(map(_is_whole, cells))):
            return mark
    raise ValueError(f"{cite(index)} may have a decimal mark or a thousands separator. {fix}")


def _is_whole(cell: str) -> bool:
    return cell.strip().lstrip("+-0").isdecimal()


def _possible_marks(cell: str) -> list[str]:
    return [
        mark for mark, table in _TO_POINT_NOTATION.items() if math.isfinite(_to_float(cell.translate(table)))
    ]


def _to_float(cell: str) -> float:
    try:
        # Python reads 1_2 as twelve.
        return math.nan if "_" in cell else float(cell)
    except ValueError:
        grouped = _GROUPED.fullmatch(cell.strip())
        return float(cell.replace(grouped[1], "")) if grouped else math.nan
