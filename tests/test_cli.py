import io
import json
import os
import subprocess
import sys
from importlib import resources

import numpy as np
import pytest
from typer.testing import CliRunner

import jax_ell as ell
from jax_ell.cli import app

NEWCOMB = str(resources.files("jax_ell") / "data" / "newcomb.csv")
MODEL = ["--family", "normal", "--grid", "loc=20:35:31", "--grid", "scale=1:20:20:log"]
CANDIDATES = ell.grid(ell.Normal, loc=np.linspace(20, 35, 31), scale=np.geomspace(1, 20, 20))


def select(*arguments, **options):
    return CliRunner().invoke(app, ["select", *map(str, arguments)], catch_exceptions=False, **options).stdout


@pytest.mark.parametrize(
    ("options", "loss"),
    [
        ([], "tv"),
        (["--loss", "l1.5"], ell.Lp(1.5)),
        (["--loss", "wasserstein", "--interval", "-5:50"], ell.Wasserstein(-5, 50)),
    ],
)
def test_json_equals_the_python_call(options, loss):
    record = json.loads(select(NEWCOMB, *MODEL, "--json", *options))
    result = ell.select(ell.read(NEWCOMB), CANDIDATES, loss=loss)
    assert record["parameters"] == result.dist.parameters
    assert (record["criterion"], record["n"]) == (result.criterion, 66)


def test_omitted_cells_are_counted():
    text = "id;mass\na;27,5\nb;n/a\nc;28,5\nd;<0.05\ne;26\n"
    arguments = "-", *MODEL, "--column", "mass", "--missing", "omit"
    assert "2 without a number, on lines 3, 5" in select(*arguments, input=text)
    record = json.loads(select(*arguments, "--json", input=text))
    assert (record["n"], record["omitted"], record["omitted_lines"]) == (3, 2, [3, 5])


def test_warns_at_the_edge_of_the_grid_and_reports_near_ties():
    text = select(
        NEWCOMB, "--family", "normal", "--grid", "loc=0:20:21", "--grid", "scale=5", "--epsilon", 100
    )
    assert "loc = 20 is at the edge" in text
    assert "21 candidates: loc 0 to 20" in text


def test_plot_is_written_and_keeps_the_columns_name_as_text(tmp_path):
    select("-", *MODEL, "--plot", tmp_path / "out.png", input="$\\cost$\n27\n28\n25\n")
    assert (tmp_path / "out.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--family", "gauss"], "unknown family 'gauss'"),
        (MODEL[:4], "one --grid for each of loc, scale"),
        ([*MODEL, "--grid", "loc=1"], "loc twice"),
        ([*MODEL[:4], "--grid", "scale=1:2"], "not an axis"),
        ([*MODEL[:4], "--grid", "scale=1:2:0"], "COUNT must be"),
        ([*MODEL[:4], "--grid", "scale=-1:2:3"], "scale must be positive"),
        ([*MODEL, "--loss", "l1"], "use the 'tv' loss"),
        ([*MODEL, "--loss", "huber"], "unknown loss 'huber'"),
        ([*MODEL, "--loss", "wasserstein"], "--interval LOW:HIGH"),
        ([*MODEL, "--interval", "0:1"], "wasserstein only"),
        ([*MODEL, "--column", "speed"], "no column 'speed'.*time"),
    ],
)
def test_bad_options_name_their_cause(arguments, message):
    with pytest.raises(ValueError, match=message):
        select(NEWCOMB, *arguments)


def test_the_real_process(tmp_path):
    def run(data):
        environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(tmp_path)}
        command = [sys.executable, "-m", "jax_ell", "select", "-", *MODEL]
        return subprocess.run(command, input=data, capture_output=True, env=environment, check=False)

    stored = io.BytesIO()
    np.save(stored, ell.read(NEWCOMB))
    done = run(stored.getvalue())
    assert (done.returncode, done.stderr) == (0, b"")
    assert str(ell.select(ell.read(NEWCOMB), CANDIDATES).dist).encode() in done.stdout

    failed = run(b"x\n1\nn/a\n")
    assert (failed.returncode, failed.stdout) == (1, b"")
    assert b"line 3" in failed.stderr
    assert b"Traceback" not in failed.stderr


def test_importing_the_package_leaves_the_heavy_extras_alone():
    extras = "{'duckdb', 'matplotlib', 'pandas', 'typer', 'platformdirs'}"
    code = f"import sys, jax_ell; print({extras} & set(sys.modules))"
    assert (
        subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
        == "set()\n"
    )
