import duckdb
import numpy as np
import pytest

from jax_ell.io.reader import read, read_column


@pytest.fixture
def parquet(tmp_path):
    def save(query, name="data.parquet"):
        with duckdb.connect() as connection:
            connection.sql(query).write_parquet(str(tmp_path / "written"))
        return (tmp_path / "written").replace(tmp_path / name)

    return save


@pytest.fixture
def npy(tmp_path):
    def save(array):
        np.save(tmp_path / "data.npy", array)
        return tmp_path / "data.npy"

    return save


def test_parquet_chooses_the_numeric_column(parquet):
    column = read_column(parquet("SELECT 'a' AS n, 0.1 AS x, 7 AS __index_level_0__"))
    assert (column.name, column.values.tolist()) == ("x", [0.1])


def test_parquet_names_are_only_text(parquet):
    parquet("SELECT 9 AS x", "a1.parquet")
    path = parquet('SELECT 1 AS x, 2 AS "it\'s ""y"""', "a[1].parquet")
    assert read(path, column='it\'s "y"').tolist() == [2]


def test_parquet_nulls(parquet):
    path = parquet("SELECT unnest([1::DOUBLE, NULL, 'nan'::DOUBLE, 2]) AS x")
    with pytest.raises(ValueError, match="row 2: the value is null"):
        read(path)
    with pytest.warns(UserWarning, match="rows 2, 3"):
        assert read(path, missing="omit").tolist() == [1, 2]


def test_parquet_text(parquet):
    column = read_column(parquet("SELECT unnest(['1,5', '<0,05', NULL]) AS x"), missing="omit")
    assert (column.values.tolist(), column.omitted) == ([1.5], (2, 3))


@pytest.mark.parametrize(
    ("query", "message"),
    [("SELECT DATE '2020-01-01' AS x", "holds DATE"), ("SELECT 1 AS x LIMIT 0", "no data")],
)
def test_parquet_refusals(parquet, query, message):
    with pytest.raises(ValueError, match=message):
        read(parquet(query))


def test_truncated_files(parquet, npy):
    for path in parquet("SELECT 1 AS x"), npy(np.arange(9)):
        path.write_bytes(path.read_bytes()[:-10])
        with pytest.raises(ValueError, match="cannot read this"):
            read(path)


@pytest.mark.parametrize(
    ("array", "column"),
    [
        (np.array([1, 2], ">i2"), None),
        (np.array([[1.0], [2.0]], "f4"), None),
        (np.array([[5, 1], [6, 2]]), 1),
        (np.array([("a", 1), ("b", 2)], [("n", "U1"), ("x", "f8")]), None),
        (np.array([(5, 1), (6, 2)], [("w", "i4"), ("x", "f8")]), "x"),
    ],
)
def test_npy(npy, array, column):
    values = read(npy(array), column=column)
    assert (type(values), values.dtype, values.tolist()) == (np.ndarray, np.float64, [1, 2])


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.array([1, np.inf]), "row 2: 'inf'"),
        (np.array([1j]), "complex"),
        (np.array(["1"]), "not one real number"),
        (np.array([1, None]), "cannot read"),
        (np.ones((2, 2)), "several numeric"),
        (np.ones((2, 2, 2)), "shape"),
        (np.ones(0), "no data"),
    ],
)
def test_npy_refusals(npy, array, message):
    with pytest.raises(ValueError, match=message):
        read(npy(array))
