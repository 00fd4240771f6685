"""`reweight` for the normal family, and the results of both steps."""

import logging
from pathlib import Path

import jax
import jax.numpy as jnp
import matplotlib.figure
import numpy as np
import pytest

import jax_ell as ell
from benchmarks.contaminations import CONTAMINATIONS, contaminate, normal_error
from tests.helpers import levels, normal_scores, shared_table, with_outliers

NEWCOMB = Path(ell.__file__).parent / "data" / "newcomb.csv"
X = with_outliers(120, 0)


def both(x, **options):
    return ell.reweight(x, ell.fit(x, ell.Normal, **options))


def moments(result):
    return result.dist.loc, result.dist.scale


@pytest.mark.parametrize("name", [*list(CONTAMINATIONS)[:7], "40% N(6, 1)", "30% N(1.5, 0.2²)"])
def test_contamination_is_undone(name):
    errors = [normal_error(*moments(both(contaminate(name, 1000, seed)))) for seed in range(100, 140)]
    assert np.mean(errors) < 0.04


@pytest.mark.parametrize("n", [5, 10, 20, 50, 1000])
@pytest.mark.parametrize("step", [0, 0.5])
def test_clean_data_lose_little(n, step):
    errors, flagged = [], []
    for seed in range(max(100, 2000 // n)):
        x = np.random.default_rng(seed).normal(size=n)
        x = np.round(x / step) * step if step else x
        result = both(x)
        errors.append([normal_error(*moments(result)), normal_error(x.mean(), max(x.std(), 1e-3))])
        flagged.append(result.outliers.mean())
    ours, likelihood = np.mean(errors, 0)
    assert ours < 1.15 * likelihood
    assert np.mean(flagged) < 0.01


def test_with_nothing_discounted_it_is_maximum_likelihood():
    x = np.random.default_rng(3).normal(size=100)
    result = both(x)
    assert moments(result) == pytest.approx((x.mean(), x.std()), abs=1e-6)
    assert result.contamination == 0
    assert (result.weights == 1).all()


def test_newcomb():
    x = ell.read(NEWCOMB)
    result = both(x)
    assert sorted(x[result.outliers]) == [-44, -2]
    assert moments(result) == pytest.approx((27.66, 4.88), abs=0.25)
    for unit in 1e-9, 1e-3, 1e12:
        assert np.divide(moments(both(x * unit)), unit) == pytest.approx(moments(result), rel=1e-6)


def test_chem():
    x = shared_table("chem").iloc[:, -1]
    result = both(x)
    assert result.outliers[x.argmax()]
    assert result.outliers.sum() <= 2
    assert moments(result) == pytest.approx((3.16, 0.6), abs=0.1)


def test_large_offset():
    result = both(1.7e9 + 7 + np.arange(-20, 21))
    assert (result.raw.dist.loc, result.dist.loc) == pytest.approx((1700000007, 1700000007), abs=1e-3)


def test_tiny_sample():
    result = both([9.8, 10.1, 10, 10.3, 55])
    assert 9.8 < result.raw.dist.loc < 10.3
    assert result.dist.loc == pytest.approx(10.05)
    assert result.outliers.tolist() == [False, False, False, False, True]


@pytest.mark.parametrize("x", [[7] * 8 + [5, 6.5, 9, 40], [7] * 5, [7]])
def test_mostly_tied(x):
    result = both(x)
    assert result.raw.dist.loc == 7
    assert result.dist.loc == pytest.approx(7, abs=0.3)
    assert result.dist.scale > 0
    assert result.status == result.raw.status == ell.Status.MOSTLY_TIED
    assert "over half the weight is on one value" in str(result.status)
    assert not result.outliers[0]


@pytest.mark.parametrize("value", [1e17, -1e300])
def test_one_enormous_value(value):
    result = both(np.append(levels(99), value))
    assert moments(result) == pytest.approx((0.5, levels(99).std()), abs=1e-6)
    assert np.flatnonzero(result.outliers).tolist() == [99]


def test_duplicates_and_uneven_weights_are_not_outliers():
    random = np.random.default_rng(0)
    x = random.normal(size=1000)
    for weights in np.full(1000, 3), random.integers(1, 6, 1000), 30 * random.exponential(size=1000):
        result = both(x, weights=weights)
        assert result.contamination < 0.005
        assert result.dist.loc == pytest.approx(np.average(x, weights=weights), abs=0.02)


def test_weights_that_sum_to_one_still_find_the_outliers():
    assert both(X, weights=np.full(120, 1 / 120)).outliers.tolist() == both(X).outliers.tolist()


def test_a_light_outlier_is_still_one():
    result = both(np.append(normal_scores(99), 30), weights=np.append(np.ones(99), 0.01))
    assert result.outliers[-1]
    assert result.dist.scale == pytest.approx(normal_scores(99).std())


def test_the_wrong_family_is_reported():
    assert both(np.random.default_rng(0).gamma(3, 2, 1000)).status == ell.Status.POOR_FIT


def test_masks_keep_the_order_of_the_input():
    order = np.random.default_rng(0).permutation(120)
    x, weights = np.append(X[order], np.nan), np.append(2 + order % 2, 1)
    result = both(x, weights=weights, nan_policy="omit")
    assert result.outliers.tolist() == [*(order < 12), False]
    np.testing.assert_allclose(result.weights, np.append((order >= 12) * weights[:-1], 0), atol=1e-4)
    assert result.weights.sum() == pytest.approx((1 - result.contamination) * result.n)


def test_fixed_values_stay_fixed():
    result = both(X, fixed={"scale": 1.0})
    assert moments(result) == pytest.approx((X[12:].mean(), 1), abs=1e-5)


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match=r"result must come from ell\.fit or ell\.regress, got Normal"):
        ell.reweight(X, ell.Normal(0, 1))
    with pytest.raises(ValueError, match="the fit had 120 weights but x has 5"):
        ell.reweight(X[:5], ell.fit(X, ell.Normal, weights=np.ones(120)))


def test_jit_and_vmap_agree_with_eager_calls_and_flag_bad_data():
    samples = np.stack([X, -1e6 * X, np.where(np.arange(120) == 3, np.nan, X), np.ones(120)])
    results, eager = jax.jit(jax.vmap(both))(samples), both(X)
    assert results.dist.loc.dtype == jnp.ones(1).dtype == jnp.float32
    np.testing.assert_allclose(results.dist.loc[:2], eager.dist.loc * np.array([1, -1e6]), rtol=0.01)
    np.testing.assert_allclose(results.raw.dist.scale[0], eager.raw.dist.scale, rtol=0.03)
    assert (results.outliers[:2] == eager.outliers).all()
    assert results.status.tolist() == [0, 0, ell.Status.BAD_DATA, ell.Status.MOSTLY_TIED]
    assert np.isnan([results.dist.loc[2], results.criterion[2], results.contamination[2]]).all()
    assert results.to_frame().flagged.tolist() == [12, 12, 0, 0]


def test_thirty_sample_sizes_compile_twice_at_most(caplog):
    with jax.log_compiles(), caplog.at_level(logging.WARNING):
        for n in range(100, 130):
            ell.fit(normal_scores(n), ell.Normal)
    assert sum("Compiling" in record.message for record in caplog.records) <= 2


def test_results_round_trip_and_can_be_used_again(tmp_path):
    raw = ell.fit(X, ell.Normal, fixed={"scale": 1.0}, weights=1 + np.arange(120) % 2)
    for result in raw, ell.reweight(X, raw):
        result.save(tmp_path / "result.json")
        loaded = ell.load(tmp_path / "result.json")
        assert jax.tree.structure(loaded) == jax.tree.structure(result)
        assert jax.tree.all(jax.tree.map(np.array_equal, loaded, result))
        assert repr(ell.reweight(X, loaded)) == repr(ell.reweight(X, raw))


def test_a_file_of_format_1_still_opens():
    result = ell.load(Path(__file__).parent / "reweighted_v1.json")
    assert moments(result) == pytest.approx((27.75, 5.0436), abs=1e-3)
    assert result.outliers.sum() == 2
    assert moments(ell.reweight(ell.read(NEWCOMB), result.raw)) == pytest.approx(moments(result), abs=1e-3)


def test_the_plot_tells_the_estimates_apart():
    ax = both(X).plot(X, ax=matplotlib.figure.Figure().subplots())
    assert [line.get_label().split(":")[0] for line in ax.lines] == ["reweighted", "raw ℓ-estimate"]


def test_a_large_sample_keeps_the_exact_ends_of_its_good_points():
    good = np.random.default_rng(0).uniform(2, 5, 100_000)
    x = np.append(good, np.linspace(-9, -3, 10_000))
    result = ell.reweight(x, ell.fit(x, ell.Uniform))
    np.testing.assert_allclose([result.dist.low, result.dist.high], [good.min(), good.max()], atol=2e-5)
    assert result.outliers.sum() == 10_000


def test_a_point_mass_that_the_raw_fit_straddles_is_found():
    random = np.random.default_rng(0)
    random.normal(size=100), random.exponential(size=100), random.normal(size=200)
    x, weights = np.append(random.normal(size=100), 3.9), np.append(np.full(100, 0.8), 20)
    assert ell.reweight(x, ell.fit(x, ell.Normal, weights=weights)).outliers[-1]
