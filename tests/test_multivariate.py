import numpy as np
import pandas as pd
import pytest

import jax_ell as ell
from tests.depth import greatest_tukey_depth, tukey_depth
from tests.helpers import shared_table

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(100, 3)) @ [[1, 0.8, 0], [0, 0.6, 0], [0, 0, 2]] + 9 * (np.arange(100) < 10)[:, None]


def robust(x, **options):
    return ell.reweight(x, ell.fit(x, ell.MultivariateNormal, **options))


def test_with_a_fixed_covariance_the_estimate_is_the_tukey_median():
    random = np.random.default_rng(1)
    for trial in range(6):
        x = random.normal(size=(50, 2)) + 5 * (np.arange(50) < 10 * (trial % 2))[:, None]
        result = ell.fit(x, ell.MultivariateNormal, fixed={"cov": [[2, 1], [1, 3]]})
        depth = tukey_depth(x, result.dist.loc)
        assert depth >= greatest_tukey_depth(x) and result.criterion == pytest.approx(25 - depth)
    x[:30] = 1
    np.testing.assert_array_equal(ell.fit(x, ell.MultivariateNormal, fixed={"cov": 1}).dist.loc, [1, 1])


def test_the_criterion_is_exact_and_reweighting_gives_the_good_rows_moments():
    clean = robust(X)
    assert clean.criterion == pytest.approx(ell.compare(X, clean.raw.dist, clean.challenger).statistic)
    assert 0 < clean.criterion < 25 and np.abs(clean.raw.dist.loc).max() < 0.6
    assert list(np.flatnonzero(clean.outliers)) == list(range(10)) and clean.contamination == pytest.approx(
        0.1
    )
    np.testing.assert_allclose(clean.dist.loc, X[10:].mean(0))
    np.testing.assert_allclose(clean.dist.cov, np.cov(X[10:].T, bias=True))
    np.testing.assert_allclose(robust(X, fixed={"loc": 0}).dist.cov, X[10:].T @ X[10:] / 90)
    np.testing.assert_allclose(ell.fit(X, ell.MultivariateNormal, loss="kl").dist.cov, np.cov(X.T, bias=True))


@pytest.mark.parametrize("fixed", [None, {"cov": np.eye(30)}], ids=["free", "fixed"])
def test_clusters_at_an_ordinary_distance_are_found(fixed):
    random = np.random.default_rng(2)
    x, bad = random.normal(size=(4000, 30)), np.arange(4000)[:, None] < 800
    oracle = np.linalg.norm(x[800:].mean(0))
    for spoiled in x + bad, np.where(bad, 0.4, x), x + bad * 6 * np.eye(30)[np.arange(4000) % 4]:
        clean = robust(spoiled, fixed=fixed)
        assert np.linalg.norm(clean.dist.loc) < 1.15 * oracle and np.linalg.norm(clean.raw.dist.loc) < 0.75
    assert robust(x, fixed=fixed).outliers.sum() <= 2


def test_hbk_and_its_names(tmp_path):
    frame = shared_table("hbk")[["x1", "x2", "x3"]]
    robust(frame).save(tmp_path / "fit.json")
    clean = ell.reweight(frame[["x3", "x1", "x2"]], ell.load(tmp_path / "fit.json"))
    assert list(np.flatnonzero(clean.outliers)) == list(range(14))
    np.testing.assert_allclose(
        clean.to_frame()["loc"][["x1", "x2", "x3"]], [1.5377, 1.7803, 1.6869], atol=1e-4
    )
    assert clean.plot(frame).get_xlabel() == "x1"


def test_units_offsets_weights_and_enormous_values():
    clean, units, wild = robust(X), np.array([1e-9, 1e12, 1.0]), X.copy()
    moved = robust(X * units + [0, 0, 1.7e9])
    np.testing.assert_allclose(moved.dist.cov / units / units[:, None], clean.dist.cov, atol=1e-6)
    wild[0], wild[1, 0] = 1e300, -1e17
    np.testing.assert_allclose(robust(wild).dist.cov, clean.dist.cov)
    counts = np.resize([0, 1, 2], 100)
    np.testing.assert_allclose(robust(X, weights=counts).dist.cov, robust(X.repeat(counts, 0)).dist.cov)


def test_most_rows_on_a_subspace_give_a_status():
    x = np.where(np.arange(100)[:, None] >= 30, X[:, [0, 1, 0]], X)
    clean = robust(x)
    assert clean.status is ell.Status.EXACT_FIT and clean.dist.is_valid() and clean.outliers.sum() == 30


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        (
            pd.DataFrame(X, columns=[*"abc"]).eval("d = a - b + 1"),
            {},
            "subspace, since column 'd' is .* 'a', 'b'",
        ),
        (X[:4], {}, "at least 5 rows"),
        (X, {"fixed": {"cov": np.eye(2)}}, r"must have shape \(3, 3\)"),
        (X, {"fixed": {"cov": np.ones((3, 3)) - np.eye(3)}}, "positive definite"),
        (X, {"fixed": {"scale": 1}}, "has the parameters loc, cov"),
        (X, {"bounds": {"loc": (0, 1)}}, "bounds does not apply"),
        (X, {"loss": "wasserstein"}, "loss must be 'tv'"),
    ],
)
def test_bad_input_is_named(x, options, message):
    with pytest.raises(ValueError, match=message):
        ell.fit(x, ell.MultivariateNormal, **options)
