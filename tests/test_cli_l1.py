import json

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import jax_ell as ell
from jax_ell.cli import app

RANDOM = np.random.default_rng(0)
A = pd.DataFrame({"mass": RANDOM.normal(size=100) + 7 * (np.arange(100) % 2), "$h": RANDOM.normal(size=100)})
B = pd.DataFrame({"mass": RANDOM.normal(3, 3, 80), "$h": RANDOM.normal(size=80)})


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    A.to_csv("a.csv", index=False)
    B.to_csv("b.csv", index=False, sep=";", decimal=",")
    return lambda line, **options: (
        CliRunner().invoke(app, line.split(), catch_exceptions=False, **options).stdout
    )


@pytest.mark.parametrize(
    ("words", "columns", "options"),
    [
        ("", ["mass"], {}),
        ("--column $h --seed 4", ["mass", "$h"], {"key": 4}),
        ("--method strong --partition cubic:2", ["mass"], {"method": "strong", "partition": ell.Cubic(2)}),
        ("--partition -1,2,5 --resamples 9", ["mass"], {"partition": [-1, 2, 5], "resamples": 9}),
    ],
)
def test_test_equals_the_python_call(run, tmp_path, words, columns, options):
    record = json.loads(run(f"test a.csv b.csv --column mass {words} --json --plot out.svg"))
    result = ell.two_sample_test(A[columns], B[columns], **options)
    assert (record["statistic"], record["pvalue"]) == (result.statistic, result.pvalue)
    assert [cell["x"] for cell in record["cells"]] == result.cells.x.tolist()
    assert (record["x"]["n"], record["y"]["n"]) == (100, 80) and (tmp_path / "out.svg").stat().st_size
    assert ("Reject" in run(f"test a.csv b.csv --column mass {words}")) == result.reject


def test_a_row_with_a_gap_is_omitted_whole(run):
    text = "mass,$h\n1,2\n,3\n4,n/a\n5,6\n"
    record = json.loads(run("test - b.csv --column mass --column $h --missing omit --json", input=text))
    assert (record["x"]["n"], record["x"]["omitted_lines"]) == (2, [3, 4])


def test_gof(run):
    record = json.loads(run("gof a.csv --column $h --fixed loc=0 --fixed scale=1 --json"))
    assert (record["pvalue"], record["fitted"]) == (
        ell.goodness_of_fit(A["$h"], ell.Normal(0, 1)).pvalue,
        False,
    )
    assert "Reject at the 5% level that the data follow some Normal" in run(
        "gof a.csv --column mass --resamples 39"
    )
    assert "some MultivariateNormal" in " ".join(
        run("gof b.csv --column mass --column $h --resamples 39").split()
    )


def test_order(run, tmp_path):
    text = "\n".join(map(repr, [*A.mass, 500.0]))
    record = json.loads(run("order - --json --plot out.png", input=text))
    assert (record["order"], record["fits"], record["set_aside_lines"]) == (2, True, [101])
    assert record["parameters"]["locs"] == ell.select_order([*A.mass, 500.0]).dist.locs.tolist()
    assert (tmp_path / "out.png").stat().st_size and "1, on line 101" in run("order -", input=text)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("test a.csv b.csv", "several numeric columns"),
        ("test a.csv b.csv --column 0 --column 1 --second-column 0", "differ in dimension"),
        ("test - -", "only one"),
        ("test a.csv b.csv --partition tree:x", "--partition tree:x"),
        ("test a.csv b.svg --plot b.svg", "would overwrite the data"),
        ("gof a.csv --family auto", "unknown family"),
        ("order a.csv --column 0 --plot out.txt", "must end in"),
    ],
)
def test_bad_input_is_refused_by_name(run, line, message):
    with pytest.raises(ValueError, match=message):
        run(line)
