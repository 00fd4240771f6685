"""Reading columns of numbers from a file or standard input."""

import os
import sys
import warnings
from pathlib import Path

import numpy as np

from jax_ell.io.binary import read_npy, read_parquet
from jax_ell.io.column import Choice, Column, RawColumn, list_places
from jax_ell.io.delimited import read_delimited

__all__ = ["Column", "read", "read_column", "read_columns"]


def read(
    path: str | os.PathLike[str],
    *,
    column: str | int | None = None,
    missing: str = "error",
    decimal: str | None = None,
    header: bool | None = None,
) -> np.ndarray:
    """Read one column of a CSV, TSV, Parquet or .npy file as a float64 vector.

    Args:
        path: A local file, or "-" for standard input.
        column: A name or a 0-based position. By default, the only numeric column.
        missing: "error" stops at cells that are not finite numbers; "omit" skips them with a warning.
        decimal: The decimal mark, "." or ",". By default it is worked out from the cells.
        header: Whether a text file has a header. By default it is worked out from the first rows.

    Raises:
        FileNotFoundError: If there is no such file.
        ValueError: If the data is empty, unusable or ambiguous. The message names the line and the fix.
    """
    result = read_column(path, column=column, missing=missing, decimal=decimal, header=header)
    if count := len(result.omitted):
        warnings.warn(
            f"Omitted {count} of {count + len(result.values)} cells in {result.name!r}: "
            f"{list_places(result.unit, result.omitted)}",
            stacklevel=2,
        )
    return result.values


def read_column(
    path: str | os.PathLike[str],
    *,
    column: str | int | None = None,
    missing: str = "error",
    decimal: str | None = None,
    header: bool | None = None,
) -> Column:
    """Like `read`, but return the column's name and what was left out instead of warning."""
    return read_columns(path, Choice([column]), missing=missing, decimal=decimal, header=header)[0]


def read_columns(
    path: str | os.PathLike[str],
    choice: Choice,
    *,
    missing: str,
    decimal: str | None,
    header: bool | None,
) -> list[Column]:
    if missing not in ("error", "omit"):
        raise ValueError(f"missing must be 'error' or 'omit', not {missing!r}")
    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal must be '.' or ',', not {decimal!r}")
    # pandas' header=0 means the opposite of False.
    if header is not None and not isinstance(header, bool):
        raise ValueError(f"header must be True, False or None, not {header!r}")
    source = os.fspath(path)
    try:
        content = sys.stdin.buffer.read() if source == "-" else Path(source).read_bytes()
        return [
            raw.without_missing(omit=missing == "omit") for raw in _parse(content, choice, decimal, header)
        ]
    except IsADirectoryError:
        raise ValueError(f"{source}: this is a folder, not a file") from None
    except ValueError as error:
        raise ValueError(f"{'standard input' if source == '-' else source}: {error}.") from None


def _parse(content: bytes, choice: Choice, decimal: str | None, header: bool | None) -> list[RawColumn]:
    if content.startswith(np.lib.format.MAGIC_PREFIX):
        return read_npy(content, choice)
    # A text file may start with PAR1, as a name, but has no NUL bytes.
    if content.startswith(b"PAR1") and b"\0" in content:
        return read_parquet(content, choice, decimal)
    return read_delimited(content, choice, decimal, header)
