import json
import shutil
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import jax_ell as ell
from jax_ell.cli import app
from jax_ell.studies.config import read_config
from jax_ell.studies.plan import Plan
from jax_ell.studies.store import Store

ROOT = Path(__file__).parent.parent
CONFIG = {
    "replicates": 200,
    "n": 100,
    "truth": {"=normal": {"family": "normal", "loc": 3, "scale": 2}},
    "contamination": {"far": {"outliers": 53, "fraction": [0, 0.1], "model": "replacement"}},
    "estimator": {"mean": "mean"},
}


def test_the_table_holds_theory_within_its_standard_errors():
    models = {
        model: {"outliers": 53, "fraction": 0.1, "model": model}
        for model in ("huber", "replacement", "rising")
    }
    table = ell.run_study(CONFIG, contamination=models, replicates=600).set_index("contamination")
    assert (abs(table.bias - 5) < 3 * table.bias_se).all() and (table.target == 3).all()
    variances = np.array([3.6 + 225, 3.6, 3.6 + 2500 * (0.1 - 0.04 / 3)]) / 100
    assert (abs(table.sd - variances**0.5) < 3 * table.sd_se).all()
    np.testing.assert_allclose(table.mean_se, table.sd / 600**0.5)
    np.testing.assert_allclose(table.sd_se, table.sd / 1200**0.5, rtol=0.15)


def test_a_killed_study_resumes_to_the_same_table(tmp_path, monkeypatch):
    expected, write, written = ell.run_study(CONFIG), Store.write, []

    def dies_later(*arguments):
        if len(written) == 9:
            raise KeyboardInterrupt
        written.append(write(*arguments))

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Store, "write", dies_later)
        ell.run_study(CONFIG, output=tmp_path / "[a]*", batch_size=7)
    with pytest.raises(ValueError, match="not finished"):
        ell.load_study(tmp_path / "[a]*")
    before = {path: path.stat().st_mtime_ns for path in tmp_path.glob("*/replicates/*")}
    resumed = ell.run_study(CONFIG, output=tmp_path / "[a]*", batch_size=90)
    for table in resumed, ell.load_study(tmp_path / "[a]*"):
        pd.testing.assert_frame_equal(table, expected, check_exact=True)
    assert len(before) == 9 and all(path.stat().st_mtime_ns == time for path, time in before.items())
    assert (pd.read_csv(tmp_path / "[a]*" / "table.csv").truth == "'=normal").all()


def test_nothing_is_overwritten_silently(tmp_path):
    def study(factor, **options):
        estimator = {"own": lambda x, weights: {"loc": factor * jnp.average(x, weights=weights)}}
        return ell.run_study(CONFIG, estimator=estimator, output=tmp_path, **options)

    (tmp_path / "table.csv").write_text("mine")
    with pytest.raises(ValueError, match=r"already holds a file table\.csv"):
        study(1)
    first = study(1, overwrite=True)
    assert first.equals(study(1)) and (tmp_path / "figure-1.png").exists()
    for options, message in ({"factor": 2}, "another function"), ({"factor": 1, "seed": 1}, "another 'seed'"):
        with pytest.raises(ValueError, match=message):
            study(**options)
    with pytest.raises(ValueError, match="unknown quantity"):
        study(2, overwrite=True, figure={"quantity": "scale"})
    assert ell.load_study(tmp_path)["mean"].equals(first["mean"])


def test_a_stored_study_of_version_1_opens(tmp_path):
    folder = shutil.copytree(ROOT / "tests" / "study_v1", tmp_path / "study")
    table = ell.load_study(folder)
    assert table.attrs["seed"] == 0 and table.bias[1] == pytest.approx(5, abs=0.2)
    assert ell.run_study(table.attrs["config"], output=folder)["mean"].equals(table["mean"])
    (folder / "study.json").write_text(json.dumps({"format": "jax_ell study", "version": 2}))
    with pytest.raises(ValueError, match="upgrade jax_ell"):
        ell.load_study(folder)


def test_the_command_runs_a_config(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    arguments = ["run", str(ROOT / "configs" / "l1_large_deviations.toml"), "--replicates", "16"]
    assert "statistic > 0.5" in CliRunner().invoke(app, arguments, catch_exceptions=False).stdout
    assert (ell.load_study("results/l1_large_deviations").replicates == 16).all()


@pytest.mark.parametrize("path", sorted((ROOT / "configs").glob("*.toml")), ids=lambda path: path.stem)
def test_the_shipped_configs_are_sound(path):
    config = read_config(path)
    assert Plan.of(config).cells and all(
        "theory" in each or "error_bound" in each["quantity"] for each in config["figure"]
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"replicate": 3}, "unknown key 'replicate': did you mean 'replicates'"),
        ({"n": [10, 0]}, "n must be a whole number"),
        ({"replicates": 10**9}, "over the limit"),
        ({"n": 10**9}, "memory_gb"),
        (
            {"truth": {"a": {"family": "normal", "loc": 0, "scale": -1}}},
            "truth.a: Normal: scale must be positive",
        ),
        ({"truth": {"a": {"family": "normal", "loc": 0}}}, "truth.a: .*'scale'"),
        ({"truth": {"a": {"family": "__import__('os')"}}}, "truth.a: unknown family"),
        ({"contamination": {"a": {"outliers": 1, "fraction": 2}}}, "contamination.a: fraction must be"),
        (
            {"estimator": {"a": {"method": "fit", "family": "normal", "los": "tv"}}},
            "estimator.a: unknown key 'los'",
        ),
        (
            {"estimator": {"a": {"method": "fit", "family": "normal", "fixed": {"sd": 1}}}},
            "estimator.a.* names 'sd'",
        ),
        ({"estimator": {"a": "regress"}}, "estimator.a.* go only with each other"),
        ({"figure": [{"quantity": "loc", "y": "mode"}]}, "figure 1: unknown y 'mode'"),
    ],
)
def test_a_wrong_config_is_refused_before_any_work(change, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        ell.run_study(CONFIG | change, output=tmp_path / "out")
    assert not list(tmp_path.iterdir())


def test_the_bounds_have_the_published_constants():
    bounds, level = ell.bounds, 1 - 0.37 * np.exp(-2)
    assert bounds.tv(400, 4, level=level, misfit=0.01, epsilon=2) == pytest.approx(0.05 + 17.9 + 0.2 + 0.01)
    assert bounds.tv_regression(400, 3, level=level) == pytest.approx(55.2 + 0.2)
    assert bounds.l2(400, 3, level=level) == pytest.approx(3 * bounds.wasserstein(400, level=level))
    assert bounds.general(400, 0, loss=ell.Wasserstein(0, 1), level=level) == pytest.approx(
        (8 * 2**0.5 + 8) / 20
    )
    assert bounds.wasserstein(400, level=level) == pytest.approx((8 * 2**0.5 + 8) / 20)
    assert bounds.normal_location(400, 3, level=level, contamination=0.1) == pytest.approx(
        0.77 + 23 + 0.066**0.5
    )
    assert bounds.test_error(100, 0.4) == pytest.approx(np.exp(-8)) and bounds.pieces(9, 1) == bounds.tv(9, 4)
    for fast in bounds.fast([1e9, 1e10], 1e6), bounds.tv_fast(np.array([1e9, 1e10]), 2, 1):
        assert 8 < fast[0] / fast[1] <= 10.001
    with pytest.raises(ValueError, match="does not state the constants"):
        bounds.fast(100, 1, loss="tv")
