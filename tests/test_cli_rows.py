import json

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import jax_ell as ell
from jax_ell.cli import app

RANDOM = np.random.default_rng(0)
TABLE = pd.DataFrame(RANDOM.normal(size=(60, 2)), columns=["y", "a<b>"]).assign(label="=x")
TABLE["y"] += 2 * TABLE["a<b>"] + 40 * (np.arange(60) < 3)


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("t.csv", sep=";", decimal=",")
    return lambda line: CliRunner().invoke(app, line.split(), catch_exceptions=False).stdout


def test_regress_equals_the_python_call(run, tmp_path):
    record = json.loads(run("regress t.csv --target y --json --flagged f.csv --report r.html --save s.json"))
    expected = ell.reweight(TABLE[["a<b>"]], TABLE.y, ell.regress(TABLE[["a<b>"]], TABLE.y))
    pd.testing.assert_frame_equal(
        pd.DataFrame(record["coefficients"]).set_index("name").rename_axis(None), expected.to_frame()
    )
    assert record["flagged"] == [{"line": 2}, {"line": 3}, {"line": 4}] and "'label'" in record["notes"][0]
    assert pd.read_csv("f.csv", sep=";").outlier.sum() == 3 and ell.load("s.json").names == ("a<b>",)
    assert "a<b>" not in (tmp_path / "r.html").read_text() and "std. error" in run("regress t.csv --target y")


def test_fit_takes_several_columns(run):
    record = json.loads(run("fit t.csv --family multivariate-normal --json"))
    np.testing.assert_allclose(record["parameters"]["loc"], TABLE.iloc[3:, :2].mean())
    assert record["names"] == ["y", "a<b>"] and "Correlations" in run("fit t.csv --column y --column a<b>")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("regress t.csv --target z", "no column 'z'"),
        ("regress t.csv --target y --column y", "chosen twice"),
        ("regress t.csv --target y --column label", "no numbers in 'label'"),
        ("regress t.csv --target y --save t.csv", "would overwrite the data"),
        ("fit t.csv --column y --column a<b> --family gamma", "need --family normal"),
    ],
)
def test_bad_options_are_named(run, line, message):
    with pytest.raises(ValueError, match=message):
        run(line)
