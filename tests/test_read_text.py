import io
import sys
from pathlib import Path

import numpy as np
import pytest

from jax_ell.io.reader import read, read_column


@pytest.fixture
def save(tmp_path):
    def save(text):
        path = tmp_path / "data.csv"
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return path

    return save


def test_newcomb():
    path = Path(__file__).parents[1] / "jax_ell/data/newcomb.csv"
    column = read_column(path)
    assert (column.name, column.omitted, column.notes) == ("time", (), ())
    assert column.values.dtype == np.float64
    np.testing.assert_array_equal(column.values, np.loadtxt(path, skiprows=1))


@pytest.mark.parametrize(
    "text",
    [
        "x\n1.5\n-2\n30.25\n",
        "1.5\n-2\n30.25",
        "\ufeffx\r\n1.5\r\n-2\r\n30.25\r\n",
        "x\r1.5\r-2\r30.25\r",
        "x\n1,5\n−2\n30,25\n",
        "1,5\n-2\n30,25\n",
        "Weight, kg\n1,5\n-2\n30,25\n",
        "Weight, kg\n1.5\n-2\n30.25\n",
        '"1,5"\n"-2,0"\n"30,25"\n',
        "\nx\n\n1.5\n  \n-2\n30.25\n\n",
        "Report\n\nx\n1.5\n-2\n30.25\n",
        "# Exported: 2022-01-08\nx\n1.5\n-2\n30.25\n",
        'Report\n""\nx\n1.5\n-2\n30.25\n',
        "sep=,\nx\n1.5\n-2\n30.25\n",
        "name,x\nAda,1.5\nMin,-2\nMax,30.25\n",
        "Na\n1.5\n-2\n30.25\n",
        "PAR1\n1.5\n-2\n30.25\n",
        "x,\n1.5,\n-2,\n,\n30.25,\n",
        "name;x\na;1,5\nb;-2\nc;30,25\n",
        "a;1,5\nb;-2\nc;30,25\n",
        "name\tx\na, b\t1,5\nc, d\t-2\ne, f\t30,25\n",
        'name,x\na,"1,5"\nb,-2\nc,"30,25"\n',
        "x,tags\n1.5,a;b\n-2,c;d\n30.25,e;f\n",
        "sep=;\nname;x\na;1,5\nb;-2\nc;30,25\n",
        "Report,\n,\nname,x\na,1.5\nb,-2\nc,30.25\n",
        "Report\nname,x\na,1.5\nb,-2\nc,30.25\n",
        "Report\na,1.5\nb,-2\nc,30.25\n",
        "Samples;3\n\nname;site;x\na;u;1,5\nb;v;-2\nc;w;30,25\n",
        ",x\n0,1.5\n1,-2\n2,30.25\n",
        '"","x"\n"1",1.5\n"2",-2\n"3",30.25\n',
        "2020-01-01,1.5\n2020-01-02,-2\n2020-01-03,30.25\n",
        "kind,x\ntotal,1.5\nfree,-2\ntotal,30.25\n",
    ],
)
def test_files_as_people_save_them(save, text):
    assert read(save(text)).tolist() == [1.5, -2, 30.25]


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("x,y\n1,5\n2,7\n", {"column": "y"}, [5, 7]),
        ("x,y\n1,5\n2,7\n", {"column": "Y"}, [5, 7]),
        ("x,y\n1,5\n2,7\n", {"column": 1}, [5, 7]),
        ("x,y\n1,5\n2,7\n", {"column": "1"}, [5, 7]),
        (",y\n0,5\n1,7\n", {}, [5, 7]),
        ("x,\n1,\n2,\n", {}, [1, 2]),
        ("x\n1,5\n2,7\n", {}, [1.5, 2.7]),
        ("1,5\n2,7\n", {"decimal": ","}, [1.5, 2.7]),
        ("1,5\n2,7\n", {"decimal": ".", "column": 1}, [5, 7]),
        ("1,5;2,5\n3,5;4,5\n", {"column": 1}, [2.5, 4.5]),
        ("x\n1,234\n2,345\n", {"decimal": "."}, [1234, 2345]),
        ("x\n1,234\n2,345\n", {"decimal": ","}, [1.234, 2.345]),
        ("x\n1.234\n2.345\n", {}, [1.234, 2.345]),
        ("x\n1.234\n2.345,5\n", {}, [1234, 2345.5]),
        ('x\n"1,234"\n"2,345,678"\n', {}, [1234, 2345678]),
        ("x;y\n1,234;0,5\n2,345;1\n", {"column": "x"}, [1.234, 2.345]),
        ("x\n1\u00a0234,5\n2\n", {}, [1234.5, 2]),
        ("1,0\n5.5,6.5\n", {"header": True, "column": "1"}, [5.5]),
        ("Report,\n2019,2020\n5.5,6.5\n", {"header": True, "column": "2020"}, [6.5]),
        ("0\n5.5\n", {"header": False}, [0, 5.5]),
        ("Report\nx\n1\n2\n", {"column": "x"}, [1, 2]),
        ("Samples,2\nname,x\na,1\nb,2\n", {"column": "x"}, [1, 2]),
        ('"a ""b""",c\n1,2\n', {"column": 'a "b"'}, [1]),
        ("x\n0.30000000000000004\n1e-300\n", {}, [0.1 + 0.2, 1e-300]),
    ],
)
def test_options_and_notations(save, text, options, expected):
    assert read(save(text), **options).tolist() == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no data"),
        ("\n \n", "no data"),
        ("x\n", "no data below the header"),
        ("x\na\nb\n", "no numbers in 'x'"),
        ("x,y\n1,2\n", r"several numeric.*0 \('x'\), 1 \('y'\)"),
        ("id,x\n1,<0.05\n2,<0.05\n", "several numeric"),
        ("1,5\n2,7\n", "line 1: '1,5' may be one number or several columns"),
        ("Report\n\n1,5\n2,7\n", "line 3: '1,5' may be one number"),
        ("x,y\nfailed\n1,5\n2,7\n", "line 3: '1,5' may be one number"),
        ("Weight, kg\n1,5\n2,7\n", "line 2: '1,5' may be one number"),
        ("x\n1,234\n2,345\n", "line 2: '1,234' may have .* thousands"),
        ("x\n950\n1.234\n", "line 3: '1.234' may have .* thousands"),
        ("n;x\na;1.234\n", "line 2: '1.234' may have .* thousands"),
        ("x\n1.5\n1,234\n", "line 3: '1,234' may have .* thousands"),
        ("x\n1.5\n2,5\n", "mixed.*line 2.*line 3"),
        ("0\n1.5\n2.5\n", "line 1.*header or data"),
        (",0\n0,28\n1,29\n", "line 1.*header or data"),
        ("country,2020\nFR,1.5\nDE,2.5\n", "line 1.*header or data"),
        ("dose,10\n1.5,2.5\n3.5,4.5\n", "line 1.*header or data"),
        ("n,x\na,1.5\nb,2,5\nc,3.5\n", "line 3.*3 cell"),
        ("n,x\na,1,5\nb,2,5\n", "line 2.*3 cell"),
        ("1.5\n2.5,a\n3.5,b\n", "line 1.*1 cell"),
        ('x,n\n1,"a\n2,b\n', "line 2.*quotation marks"),
        ("x\n1\né\n".encode("latin-1"), "line 3.*UTF-8"),
        ("x\n1\n".encode("utf-16-le"), "UTF-8"),
    ],
)
@pytest.mark.parametrize("missing", ["error", "omit"])
def test_refusals_name_the_cause(save, text, message, missing):
    with pytest.raises(ValueError, match=message):
        read(save(text), missing=missing)


@pytest.mark.parametrize(
    ("text", "line"),
    [
        *((f"x\n1\n{cell}\n2\n", 3) for cell in ["n/a", "<0.05", "nan", "-inf", "1e999", "1_0", "5%", '""']),
        *((f"{cell}\n1\n2\n", 1) for cell in ["n/a", "<0.05", "NA", "NaN", "#N/A", "#DIV/0!", "3 kg", '""']),
        ("x\nfailed\n1\n2\n", 2),
        ("n,x\na,failed\nb,1\nc,2\n", 2),
        ("a,\nb,1\nc,2\n", 1),
        ("a,n/a\nb,1\nc,2\n", 1),
        ("n,x\na,1\n\nb,\nc,2\n", 4),
        ("n,x\na,1\nb\nc,2\n", 3),
        ('n,x\n"a\nb",1\nc,?\nd,2\n', 4),
        ("n,x\na,1\nb,2\nTotal,3\n", 4),
        ("x,n\n1,a\n2,b\n\nSource: survey\n", 5),
    ],
)
def test_unusable_cells_are_reported_or_counted(save, text, line):
    with pytest.raises(ValueError, match=f"line {line}: .*--missing omit"):
        read(save(text))
    column = read_column(save(text), missing="omit")
    assert (column.values.tolist(), column.omitted) == ([1, 2], (line,))


def test_cells_beyond_the_sample_are_checked(save):
    assert read_column(save("x\n" + "1\n" * 5000 + "n/a\n"), missing="omit").omitted == (5002,)
    assert read(save("x\n" + "1\n" * 5000 + "2,5\n"))[-1] == 2.5
    assert read_column(save("x\n" + "n/a\n" * 5000 + "1\n"), missing="omit").values.tolist() == [1]


def test_omitting_warns_once(save):
    with pytest.warns(UserWarning, match="Omitted 2 of 3 cells in 'x': lines 2, 4") as caught:
        assert read(save("x\nn/a\n1\n<0.05\n"), missing="omit").tolist() == [1]
    assert len(caught) == 1


def test_notes_name_skipped_lines(save):
    notes = read_column(save("Report\n\nx\n1\n\n2\n")).notes
    assert notes == ("Skipped line 1 above the table.", "Skipped empty line 5.")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"column": "z"}, r"no column 'z'.*0 \('x'\), 1 \('x'\)"),
        ({"column": 2}, "no column 2"),
        ({"column": "x"}, "several columns are named"),
        ({"missing": "drop"}, "missing must be"),
        ({"decimal": ";"}, "decimal must be"),
        ({"header": 0}, "header must be"),
    ],
)
def test_bad_options(save, options, message):
    with pytest.raises(ValueError, match=message):
        read(save("x,x\n1,2\n"), **options)


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"1\n2\n")))
    assert read("-").tolist() == [1, 2]


def test_paths_that_are_not_files(tmp_path):
    with pytest.raises(FileNotFoundError):
        read(tmp_path / "*.csv")
    with pytest.raises(ValueError, match="folder"):
        read(tmp_path)
