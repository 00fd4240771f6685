"""`fit`: known answers, symmetries, options and statuses. Samples hold at most 128 values where they can,
so that tests share compiled programs."""

import jax
import numpy as np
import optax
import pytest
from scipy import stats

import jax_ell as ell
from benchmarks.judge import judge
from tests.families import Kolmogorov
from tests.helpers import levels, normal_scores, with_outliers

UNIT = {"scale": 1.0}
X = with_outliers(120, 0)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("n", [25, 120])
def test_independent_challengers_find_little_more(n, seed):
    x = with_outliers(n, seed, at=[0, 2, 100][seed % 3])
    result = ell.fit(x, ell.Normal)
    own, best = judge(x, result, result.dist.scale * np.eye(2) * min(3 / n**0.5, 0.5))
    assert own - result.criterion <= 1 + 0.002 * n
    assert own - best <= 1 + 0.002 * n


@pytest.mark.parametrize("seed", range(4))
def test_a_moving_support_is_found(seed):
    x = np.random.default_rng(seed).uniform(2, 5, 1000)
    result = ell.fit(x, ell.Uniform)
    # Nothing scores more than half the observations left out, or half the room left empty.
    assert result.criterion <= 3
    assert (result.dist.low, result.dist.high) == pytest.approx((2, 5), abs=0.04)


def test_the_criterion_is_the_exact_statistic_against_the_challenger():
    result = ell.fit(X, ell.Normal)
    assert result.criterion == pytest.approx(
        ell.compare(X, result.dist, result.challenger).statistic, abs=1e-4
    )


@pytest.mark.parametrize(
    "loss", ["hellinger", "rho", "wasserstein", "l2", ell.Lp(1.5), Kolmogorov()], ids=str
)
def test_every_loss_is_accurate_and_ignores_an_enormous_value(loss):
    result = ell.fit(3 + 2 * normal_scores(100), ell.Normal, loss=loss)
    assert (result.dist.loc, result.dist.scale) == pytest.approx((3, 2), abs=0.05)
    assert result.status == ell.Status.OK
    spoilt = ell.fit(np.append(3 + 2 * normal_scores(100), 1e17), ell.Normal, loss=loss)
    assert ell.distance(spoilt.dist, result.dist) < 0.15


def test_a_large_sample_is_searched_thinned_and_counted_whole():
    x = with_outliers(6000, 1, at=3.0)
    result = ell.fit(x, ell.Normal, loss="l2")
    assert result.criterion == pytest.approx(
        max(ell.compare(x, result.dist, result.challenger, loss="l2").statistic, 0), abs=1e-6
    )
    # The L₂ estimate minimises ‖p‖² − 2·mean(p).
    locs, scales = np.meshgrid(np.linspace(-0.1, 0.2, 31), np.linspace(0.9, 1.3, 41))
    risk = 0.5 / (np.sqrt(np.pi) * scales) - 2 * stats.norm.pdf(x[:, None, None], locs, scales).mean(0)
    best = risk.argmin()
    assert (result.dist.loc, result.dist.scale) == pytest.approx(
        (locs.flat[best], scales.flat[best]), abs=0.01
    )


@pytest.mark.parametrize("x", [X, np.append(X, 1e17)], ids=["plain", "enormous"])
def test_kl_gives_the_mean_and_deviation(x):
    result = ell.fit(x, ell.Normal, loss="kl")
    assert (result.dist.loc, result.dist.scale) == pytest.approx((x.mean(), x.std()), rel=1e-6)


def test_kl_gives_the_gamma_mle_and_skips_impossible_values():
    x = np.random.default_rng(0).gamma(3, 2, 100)
    shape, _, scale = stats.gamma.fit(x, floc=0)
    for data in x, np.append(x, [-1, 0]):
        dist = ell.fit(data, ell.Gamma, loss="kl").dist
        assert (dist.shape, dist.rate) == pytest.approx((shape, 1 / scale), rel=1e-6)


@pytest.mark.parametrize(
    "x", [X, X[:99], X.round(), [0, 1, 1, 1, 1, 1, 2], [0, 0, 5, 5], [0, 0.1, 5, 7], [3]]
)
@pytest.mark.parametrize("scale", [1.0, 0.01, 50.0])
def test_a_fixed_scale_gives_the_median(x, scale):
    result = ell.fit(x, ell.Normal, fixed={"scale": scale})
    assert result.dist.loc == pytest.approx(np.median(x), abs=1e-6)
    assert (result.dist.scale, result.criterion, result.status) == (scale, 0, ell.Status.OK)


def shift(x, base):
    return ell.fit(x, ell.Shifted, fixed={"base": base}).dist.shift


def test_a_flat_minimum_gives_its_centre():
    x = np.random.default_rng(0).uniform(3, 4, 1000)
    room = 1 - np.ptp(x)
    assert shift(x, ell.Uniform(0, 1)) == pytest.approx(x.min() - room / 2, abs=room / 100)


@pytest.mark.parametrize("n", [1000, 16000])
def test_shifted_uniforms_converge_at_rate_one_over_n(n):
    errors = []
    for seed in range(15):
        random = np.random.default_rng(seed)
        x = np.append(random.uniform(3, 4, n * 9 // 10), random.uniform(-5, 12, n // 10))
        errors.append(abs(shift(x, ell.Uniform(0, 1)) - 3))
    assert n * np.median(errors) < 2


def test_a_shifted_pole_beats_the_usual_rate():
    samples = [3 + np.random.default_rng(seed).random(1000) ** 2 for seed in range(9)]
    distances = [abs(shift(x, ell.Power(0.5)) - 3) ** 0.5 for x in samples]
    assert np.median(distances) < 4 / 1000


@pytest.mark.parametrize("x", [X, X.round(), X[:7]], ids=["plain", "rounded", "tiny"])
def test_results_follow_the_sign_units_and_offset_of_the_data(x):
    dist = ell.fit(x, ell.Normal).dist
    for factor, offset in (-1, 0), (1e-9, 0), (1e-3, 0), (-1e12, 0), (1, 1024):
        moved = ell.fit(factor * x + offset, ell.Normal).dist
        restored = (moved.loc - offset) / factor, moved.scale / abs(factor)
        assert restored == pytest.approx((dist.loc, dist.scale), abs=1e-6)


def test_mirrored_data_mirror_a_uniform():
    x = np.random.default_rng(5).uniform(2, 5, 1000) ** 1.2
    dist, mirrored = (ell.fit(sign * x, ell.Uniform).dist for sign in (1, -1))
    assert (-mirrored.high, -mirrored.low) == pytest.approx((dist.low, dist.high), abs=1e-6)


def test_weights_are_multiplicities():
    weights = np.random.default_rng(0).integers(0, 4, len(X))
    weighted, repeated = ell.fit(X, ell.Normal, weights=weights), ell.fit(np.repeat(X, weights), ell.Normal)
    assert repr(weighted) == repr(repeated)


def test_nan_is_skipped_on_request():
    assert repr(ell.fit(np.append(X, np.nan), ell.Normal, nan_policy="omit")) == repr(ell.fit(X, ell.Normal))


def test_bounds_hold_and_are_reported():
    for bounds, name, value in ({"loc": (1, None)}, "loc", 1), ({"scale": (0, 0.5)}, "scale", 0.5):
        result = ell.fit(X, ell.Normal, bounds=bounds)
        assert getattr(result.dist, name) == pytest.approx(value)
        assert result.status == ell.Status.AT_BOUND
        assert "widen the bounds" in str(result.status)
    assert ell.fit(X, ell.Normal, bounds={"loc": (-3, 3)}).status == ell.Status.OK


@pytest.mark.parametrize("optimizer", [optax.lbfgs(), optax.sgd(1e30)], ids=["line search", "divergent"])
def test_no_optimiser_spoils_the_estimate(optimizer):
    assert ell.fit(X, ell.Normal, optimizer=optimizer).criterion <= ell.fit(X, ell.Normal).criterion + 1


def test_the_optimiser_runs_and_smoothing_returns_its_estimate():
    steps = []

    def update(gradient, state, params=None):
        jax.debug.callback(lambda: steps.append(1))
        return gradient, state

    optimizer = optax.chain(optax.GradientTransformation(lambda _: (), update), optax.adam(0.05))
    skewed = stats.expon.ppf(levels(101))
    ell.fit(skewed, ell.Normal, fixed=UNIT, optimizer=optimizer)
    sharp, smooth = (
        ell.fit(skewed, ell.Normal, fixed=UNIT, smoothing=width).dist.loc for width in (0.02, 2.0)
    )
    assert steps
    assert sharp == pytest.approx(np.median(skewed), abs=0.02)
    assert np.median(skewed) + 0.1 < smooth < skewed.mean() + 0.05


def test_an_instance_is_a_start_and_nothing_more():
    dist = ell.fit(X, ell.Normal(30, 0.1)).dist
    assert ell.distance(dist, ell.fit(X, ell.Normal).dist) < 0.03


def test_a_spike_collapses_a_mixture_and_the_status_says_so():
    result = ell.fit(np.append(normal_scores(800), [3.0] * 200), ell.NormalMixture, components=2)
    assert result.status == ell.Status.COLLAPSED
    assert "lower bound" in repr(result)


@pytest.mark.parametrize(
    ("family", "options", "message"),
    [
        ("normal", {}, "family must be a class"),
        (ell.Normal, {"fixed": {"sigma": 1}}, "'sigma', but Normal has the parameters loc, scale"),
        (ell.Normal, {"fixed": {"scale": -1}}, r"fixed\['scale'\] must be positive and finite, got -1"),
        (ell.Normal, {"fixed": {"scale": [1, 2]}}, r"must have shape \(\)"),
        (ell.Normal, {"fixed": {"loc": 0, "scale": 1}}, "no parameter of Normal is left"),
        (ell.Normal, {"fixed": 1.0}, "fixed must be a dictionary"),
        (ell.Normal, {"scale": 1.0}, "to hold it, pass fixed="),
        (ell.Normal, {"bounds": {"loc": (2, 1)}}, "low < high"),
        (ell.Normal, {"bounds": {"loc": (np.nan, 1)}}, "low < high"),
        (ell.Normal, {"bounds": {"scale": (-2, -1)}}, "positive and finite"),
        (ell.Normal, {"bounds": {"loc": 3}}, r"must be \(low, high\)"),
        (ell.Normal, {"bounds": {"scale": (1, 2)}, "fixed": UNIT}, "scale is fixed"),
        (ell.Normal, {"optimizer": optax.adam}, "must be an optax optimiser"),
        (ell.Normal, {"smoothing": 0}, "smoothing must be one positive"),
        (ell.Normal, {"loss": "l0"}, "unknown loss"),
        (ell.Normal, {"weights": [1, 2]}, "weights has 2 entries"),
        (ell.Normal([0, 1], 1), {}, "one distribution"),
        (ell.NormalMixture, {}, "components=2"),
        (ell.NormalMixture, {"components": 0}, "components must be a whole number"),
        (ell.NormalMixture, {"components": 12}, "35 free parameters; the limit is 32"),
        (ell.NormalMixture, {"components": 2, "bounds": {"weights": (0.1, 0.9)}}, "cannot have bounds"),
        (ell.Shifted, {}, "needs its base"),
        (ell.Histogram, {"fixed": {"edges": [0, 2, 1]}}, "strictly increasing"),
    ],
)
def test_bad_arguments_are_named(family, options, message):
    with pytest.raises(ValueError, match=message):
        ell.fit(X, family, **options)


@pytest.mark.parametrize(("x", "message"), [([], "empty"), ([1, np.nan], "NaN"), ([1, np.inf], "finite")])
def test_bad_data_are_refused(x, message):
    with pytest.raises(ValueError, match=message):
        ell.fit(x, ell.Normal)
