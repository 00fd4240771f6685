import jax
import jax.numpy as jnp
import matplotlib.figure
import numpy as np
import pytest

import jax_ell as ell
from tests.helpers import with_outliers

X = np.random.default_rng(0).normal(size=40)


def mean(x, weights):
    return jnp.average(x, weights=weights)


def midrange(x, weights):
    return (jnp.where(weights > 0, x, jnp.inf).min() + jnp.where(weights > 0, x, -jnp.inf).max()) / 2


def coverage(estimator, draw, **options):
    samples = (draw(np.random.default_rng(seed)) for seed in range(300))
    intervals = [ell.bootstrap(estimator, x, replicates=200, **options) for x in samples]
    return np.mean([each.low <= 0 <= each.high for each in intervals])


def test_a_mean_is_covered():
    assert 0.92 <= coverage(mean, lambda random: random.normal(size=40)) <= 0.98


def test_an_estimate_with_rate_one_over_n_is_noticed_and_covered():
    def draw(random):
        return random.uniform(-1, 1, 200)

    assert 0.92 <= coverage(midrange, draw) <= 0.98
    assert coverage(midrange, draw, method="percentile") < 0.9


def test_percentile_gives_the_plain_quantiles():
    interval = ell.bootstrap(mean, X, method="percentile", level=0.9)
    assert interval.estimate == pytest.approx(X.mean())
    assert [interval.low, interval.high] == pytest.approx(np.quantile(interval.samples, [0.05, 0.95]))
    assert interval.samples.std() == pytest.approx(X.std() / np.sqrt(40), rel=0.1)


def test_replicates_depend_on_the_key_alone():
    few, many = (ell.bootstrap(mean, X, replicates=count, key=3).samples for count in (10, 100))
    assert few.tolist() == many[:10].tolist()
    assert few.tolist() != ell.bootstrap(mean, X, replicates=10, key=jax.random.key(4)).samples.tolist()


def test_weights_are_resampled_as_multiplicities():
    def total_and_mean(x, weights):
        return weights.sum(), mean(x, weights)

    total, means = ell.bootstrap(total_and_mean, [0.0, 1.0, 5.0], weights=[3e6, 1e6, 0]).samples
    assert (total == 4e6).all()
    assert means.std() == pytest.approx(np.sqrt(0.25 * 0.75 / 4e6), rel=0.1)


def test_tuples_in_and_pytrees_out(tmp_path):
    def slope(data, weights):
        t, y = data
        return {
            "slope": (weights * t * y).sum() / (weights * t * t).sum(),
            "both": jnp.array([mean(t, weights), 1]),
        }

    interval = ell.bootstrap(slope, (X, 2 * X + X[::-1]), replicates=50)
    assert interval.low["slope"] < 2 < interval.high["slope"]
    assert interval.to_frame().index.tolist() == ["both[0]", "both[1]", "slope"]
    ax = interval.plot(ax=matplotlib.figure.Figure().subplots())
    assert [label.get_text() for label in ax.get_yticklabels()] == ["both[0]", "slope"]
    interval.save(tmp_path / "interval.json")
    assert ell.load(tmp_path / "interval.json").to_frame().equals(interval.to_frame())


def test_failed_replicates_are_counted():
    interval = ell.bootstrap(lambda x, weights: jnp.where(weights[0] > 0, mean(x, weights), jnp.nan), X)
    assert 300 < interval.failed < 430
    assert interval.status == ell.Status.FAILED_REPLICATES
    assert interval.low < X.mean() < interval.high


def test_it_works_in_a_trace():
    interval = jax.jit(lambda x: ell.bootstrap(mean, x, replicates=400))(X)
    eager = ell.bootstrap(mean, X, replicates=400)
    assert (interval.low, interval.high) == pytest.approx((eager.low, eager.high), abs=1e-5)


def test_a_result_repeats_its_steps():
    x = with_outliers(120, 0)
    # Resampled ties must not pass for spikes, in rounded data either.
    for data in x, x.round(1):
        clean = ell.reweight(data, ell.fit(data, ell.Normal))
        interval = clean.interval(data, replicates=200)
        assert interval.estimate.loc == pytest.approx(clean.dist.loc, abs=1e-3)
        assert interval.low.loc < clean.dist.loc < interval.high.loc
        assert interval.high.loc - interval.low.loc == pytest.approx(
            3.92 * clean.dist.scale / 108**0.5, rel=0.25
        )
        assert not interval.subsampled


def test_a_moving_support_is_subsampled():
    x = np.random.default_rng(0).uniform(3, 4, 100)
    interval = ell.fit(x, ell.Shifted, fixed={"base": ell.Uniform(0, 1)}).interval(x, replicates=100)
    assert interval.subsampled
    assert 2.9 < interval.low.shift < 3 < interval.high.shift < 3.1


@pytest.mark.parametrize(
    ("estimator", "x", "options", "message"),
    [
        (lambda x, weights: x.mean(), X, {}, "ignores its weights"),
        (lambda x, weights: np.average(x, weights=weights), X, {}, r"written with jax\.numpy"),
        (mean, np.append(X[1:], np.nan), {}, "NaN on the data themselves"),
        (mean, [], {}, "must hold observations"),
        (mean, (X, X[:3]), {}, "must hold observations"),
        (mean, X, {"level": 95}, "level must lie strictly between 0 and 1"),
        (mean, X, {"replicates": 1}, "replicates must be a whole number, at least 2"),
        (mean, X, {"method": "bca"}, "method must be one of"),
        (mean, X, {"weights": -np.ones(40)}, "non-negative"),
        (mean, X, {"key": "a"}, "key must be"),
        (3, X, {}, "must be a function"),
    ],
)
def test_bad_arguments_are_named(estimator, x, options, message):
    with pytest.raises(ValueError, match=message):
        ell.bootstrap(estimator, x, **options)
