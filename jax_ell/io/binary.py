"""Reading columns of a Parquet or .npy file."""

import contextlib
import glob
import io
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from jax_ell.io.cells import describe_cell, find_decimal_mark, to_numbers
from jax_ell.io.column import Choice, RawColumn, Table, column_names

_REAL_KINDS = "iuf"
_SQL_NUMBERS = {"float", "double", "decimal"} | {
    sign + size for sign in ("", "u") for size in ("tinyint", "smallint", "integer", "bigint", "hugeint")
}


def read_npy(content: bytes, choice: Choice) -> list[RawColumn]:
    """Read a vector, columns of a matrix or fields of a structured array."""
    try:
        array = np.load(io.BytesIO(content), allow_pickle=False)
    except (ValueError, EOFError) as error:
        raise ValueError(f"cannot read this .npy file ({error}). Save an array of real numbers") from None
    if array.ndim not in (1, 2):
        raise ValueError(f"the array has shape {array.shape}. Save one with 1 or 2 dimensions")
    if not array.size:
        raise ValueError("there is no data")
    if array.dtype.names:
        names, columns = list(array.dtype.names), [array[name] for name in array.dtype.names]
    else:
        columns = list(array.reshape(len(array), -1).T)
        names = [""] * len(columns)
    numeric = [i for i, values in enumerate(columns) if values.dtype.kind in _REAL_KINDS and values.ndim == 1]
    chosen, table = (
        choice.among(names, numeric),
        Table(column_names(names), lambda: enumerate(_npy_rows(columns), 1)),
    )
    for position, name in chosen:
        if position not in numeric:
            values = columns[position]
            raise ValueError(
                f"{name!r} holds {values.dtype} of shape {values.shape}, not one real number a row"
            )
    return [_from_array(columns[position], name, table) for position, name in chosen]


def read_parquet(content: bytes, choice: Choice, decimal: str | None) -> list[RawColumn]:
    """Read columns of numbers, or of text that spells numbers."""
    with _opened(content) as relation:
        types = [column_type.id for column_type in relation.types]
        numeric = [
            i
            for i, name in enumerate(relation.columns)
            if types[i] in _SQL_NUMBERS and not name.startswith("__index_level_")
        ]
        table = Table(column_names(relation.columns), lambda: enumerate(_parquet_rows(content), 1))
        return [
            _parquet_column(relation, *each, table, decimal)
            for each in choice.among(relation.columns, numeric)
        ]


def _parquet_column(relation: Any, position: int, name: str, table: Table, decimal: str | None) -> RawColumn:
    kind = relation.types[position].id
    # Selecting by position keeps the column's name out of the query.
    source = f"#{position + 1}"
    if kind == "decimal":
        source += "::VARCHAR"  # Text is rounded correctly; the direct cast can be a bit off.
    if kind in _SQL_NUMBERS:
        return _from_array(relation.select(f"{source}::DOUBLE AS x").fetchnumpy()["x"], name, table)
    if kind != "varchar":
        raise ValueError(f"{name!r} holds {relation.types[position]}, not numbers")
    cells = [(cell or "").replace("\0", "\\0") for (cell,) in relation.select(source).fetchall()]
    rows = range(1, len(cells) + 1)
    mark = decimal or find_decimal_mark(cells, rows, "row", neighbours=(), usual=".")
    return RawColumn(
        to_numbers(cells, mark), name, "row", rows, lambda index: describe_cell(cells[index]), table
    )


@contextlib.contextmanager
def _opened(content: bytes) -> Iterator[Any]:
    """The bytes of a Parquet file as a DuckDB relation."""
    import duckdb

    offline: dict = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    # DuckDB takes a file's name as a pattern or a URL, so it sees only a copy under a name of ours.
    with tempfile.TemporaryDirectory() as folder, duckdb.connect(config=offline) as connection:
        copy = Path(folder, "data.parquet")
        copy.write_bytes(content)
        try:
            yield connection.read_parquet(glob.escape(str(copy)), hive_partitioning=False)
        except duckdb.Error as error:
            reason = str(error).splitlines()[0].replace(str(copy), "input")
            raise ValueError(f"cannot read this Parquet file ({reason})") from None


def _parquet_rows(content: bytes) -> list[tuple[str, ...]]:
    with _opened(content) as relation:
        return relation.select("coalesce(COLUMNS(*)::VARCHAR, '')").fetchall()


def _npy_rows(columns: list[np.ndarray]) -> Iterator[list[str]]:
    for row in zip(*columns, strict=True):
        yield [
            cell.decode(errors="backslashreplace") if isinstance(cell, bytes) else str(cell) for cell in row
        ]


def _from_array(array: object, name: str, table: Table) -> RawColumn:
    masked = np.ma.asarray(array, dtype=np.float64)

    def describe_fault(index: int) -> str:
        return "the value is null" if masked[index] is np.ma.masked else describe_cell(str(masked[index]))

    return RawColumn(masked.filled(np.nan), name, "row", range(1, len(masked) + 1), describe_fault, table)
