"""Reading a column of a Parquet or .npy file."""

import glob
import io
import tempfile
from pathlib import Path

import numpy as np

from jax_ell.io.cells import describe_cell, find_decimal_mark, to_numbers
from jax_ell.io.column import RawColumn, choose_column

_REAL_KINDS = "iuf"
_SQL_NUMBERS = {"float", "double", "decimal"} | {
    sign + size for sign in ("", "u") for size in ("tinyint", "smallint", "integer", "bigint", "hugeint")
}


def read_npy(content: bytes, column: str | int | None) -> RawColumn:
    """Read a vector, a column of a matrix or a field of a structured array."""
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
    position, name = choose_column(names, numeric, column)
    values = columns[position]
    if position not in numeric:
        raise ValueError(f"{name!r} holds {values.dtype} of shape {values.shape}, not one real number a row")
    return _from_array(values, name)


def read_parquet(content: bytes, column: str | int | None, decimal: str | None) -> RawColumn:
    """Read a column of numbers, or of text that spells numbers."""
    import duckdb

    offline: dict = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    # DuckDB takes a file's name as a pattern or a URL, so it sees only a copy under a name of ours.
    with tempfile.TemporaryDirectory() as folder, duckdb.connect(config=offline) as connection:
        copy = Path(folder, "data.parquet")
        copy.write_bytes(content)
        try:
            table = connection.read_parquet(glob.escape(str(copy)), hive_partitioning=False)
            types = [column_type.id for column_type in table.types]
            numeric = [
                i
                for i, name in enumerate(table.columns)
                if types[i] in _SQL_NUMBERS and not name.startswith("__index_level_")
            ]
            position, name = choose_column(table.columns, numeric, column)
            # Selecting by position keeps the column's name out of the query.
            source = f"#{position + 1}"
            if types[position] == "decimal":
                source += "::VARCHAR"  # Text is rounded correctly; the direct cast can be a bit off.
            if types[position] in _SQL_NUMBERS:
                return _from_array(table.select(f"{source}::DOUBLE AS x").fetchnumpy()["x"], name)
            if types[position] != "varchar":
                raise ValueError(f"{name!r} holds {table.types[position]}, not numbers")
            cells = [(cell or "").replace("\0", "\\0") for (cell,) in table.select(source).fetchall()]
        except duckdb.Error as error:
            reason = str(error).splitlines()[0].replace(str(copy), "input")
            raise ValueError(f"cannot read this Parquet file ({reason})") from None
    rows = range(1, len(cells) + 1)
    mark = decimal or find_decimal_mark(cells, rows, "row", neighbours=(), usual=".")
    return RawColumn(to_numbers(cells, mark), name, "row", rows, lambda index: describe_cell(cells[index]))


def _from_array(array: object, name: str) -> RawColumn:
    masked = np.ma.asarray(array, dtype=np.float64)

    def describe_fault(index: int) -> str:
        return "the value is null" if masked[index] is np.ma.masked else describe_cell(str(masked[index]))

    return RawColumn(masked.filled(np.nan), name, "row", range(1, len(masked) + 1), describe_fault)
