import numpy as np
import pytest
from scipy import optimize, stats

import jax_ell as ell
from benchmarks.mixtures import FIXED, in_space, separated
from tests.helpers import levels, normal_scores, shared_table

TWO = FIXED[1].draw(2000, np.random.default_rng(0))


@pytest.mark.parametrize("outliers", ["none", "5% uniform"])
def test_the_order_of_random_mixtures(outliers):
    random = np.random.default_rng(0)
    truths = [separated(random) for _ in range(60)]
    assert (
        np.mean([ell.select_order(t.draw(2000, random, outliers)).order == len(t.locs) for t in truths])
        >= 0.9
    )


def test_faithful():
    table = shared_table("faithful")
    assert ell.select_order(table.waiting).order == ell.select_order(table.waiting, rule="split").order == 2
    assert ell.select_order(table[["eruptions", "waiting"]]).order == 2


def test_the_published_rule_is_as_published():
    x, width = TWO[:601], 0.5
    result = ell.select_order(x, rule="split", width=width, shuffle=False)
    edges = np.arange(-12, 20, width)
    first, second = (np.histogram(half, edges)[0] / 300 for half in (x[:300], x[300:600]))
    assert result.threshold == pytest.approx(np.abs(first - second).sum())
    assert result.order == 1 + np.argmax(result.distances <= result.threshold) == 2

    def residuals(point):
        locs, scales = np.reshape(point[1:], (2, 2, 1))
        cdf = [point[0], 1 - point[0]] @ stats.norm.cdf(edges, locs, np.abs(scales))
        return np.diff(cdf) - np.histogram(x, edges)[0] / len(x)

    point = [0.6, 0, 6, 1, 1]
    for softness in 1e-3, 1e-4, 1e-5, 1e-6:
        point = optimize.least_squares(residuals, point, loss="soft_l1", f_scale=softness).x
    assert result.distances[1] == pytest.approx(np.abs(residuals(point)).sum(), rel=0.02)
    assert ell.select_order(np.sort(TWO), rule="split").order == 2


def test_outliers_are_reported_and_leave_the_estimate_alone(tmp_path):
    x = np.concatenate([[np.nan, 1e17], np.linspace(-90, -30, 60), TWO])
    result = ell.select_order(x, nan_policy="omit")
    assert (result.order, result.fits, result.status) == (2, True, ell.Status.OK)
    assert not result.outliers[0] and result.outliers[1:62].all() and result.outliers[62:].sum() <= 2
    assert result.contamination == pytest.approx(result.outliers.sum() / 2061)
    np.testing.assert_allclose(np.array(list(result.dist.parameters.values())), FIXED[1], atol=0.12)
    result.save(tmp_path / "order.json")
    assert repr(ell.load(tmp_path / "order.json")) == repr(result)
    assert len(result.plot().lines[0].get_ydata()) == 6 and "flagged" in str(
        result.plot(x).get_legend().texts
    )


def test_the_error_falls_as_one_over_root_n():
    truth, grid = ell.NormalMixture(*FIXED[1]), np.linspace(-6, 12, 1001)
    for n in 10**3, 10**5:
        fits = [ell.select_order(FIXED[1].draw(n, np.random.default_rng(seed))).dist for seed in range(5)]
        errors = [
            np.abs(np.exp(fit.log_prob(grid)) - np.exp(truth.log_prob(grid))).sum() * 0.018 for fit in fits
        ]
        assert np.median(errors) < 3 / np.sqrt(n)


@pytest.mark.parametrize("rule", ["robust", "split"])
def test_it_says_when_no_order_fits(rule):
    result = ell.select_order(np.random.default_rng(0).exponential(size=10**6), rule=rule)
    assert (result.fits, result.status) == (False, ell.Status.NO_ORDER_FITS)
    assert "no order fits" in repr(result)


@pytest.mark.parametrize(("unit", "offset"), [(1e-9, 0), (1e12, 0), (1, 1.7e9)])
def test_it_follows_the_units(unit, offset):
    plain, moved = ell.select_order(TWO).dist, ell.select_order(TWO * unit + offset).dist
    np.testing.assert_allclose(
        [(moved.locs - offset) / unit, moved.scales / unit], [plain.locs, plain.scales], atol=1e-3
    )


def test_awkward_samples():
    assert ell.select_order(np.round(2 * normal_scores(400))).order == 1
    assert ell.select_order(np.append(levels(99), 1e17)).outliers.nonzero()[0].tolist() == [99]
    tiny = ell.select_order([9.8, 10.1, 10, 10.3, 55])
    assert 9.8 < tiny.dist.locs[0] < 10.3 and tiny.outliers.tolist() == [False] * 4 + [True]
    tied = ell.select_order([7] * 8 + [5, 6.5, 9, 40])
    assert tied.status == ell.Status.MOSTLY_TIED and tied.dist.locs == pytest.approx([7], abs=0.1)
    assert [ell.select_order([3.0] * 9, rule=rule).order for rule in ("robust", "split")] == [1, 1]
    apart = ell.select_order(np.concatenate([normal_scores(500) + loc for loc in (0, 1e4, 1e7)]))
    np.testing.assert_allclose(apart.dist.scales, [1, 1, 1], atol=0.1)
    values, counts = np.unique(TWO.round(1), return_counts=True)
    assert repr(ell.select_order(values, weights=counts).dist) == repr(ell.select_order(TWO.round(1)).dist)


def test_a_mixture_of_counts():
    random = np.random.default_rng(0)
    x = np.concatenate([[-1, 2.5, 900], random.poisson(2, 1000), random.poisson(15, 700)])
    result = ell.select_order(x, ell.Poisson, max_order=3)
    assert result.order == 2 and result.outliers[:3].all()
    np.testing.assert_allclose(result.dist.components.rate, [2, 15], rtol=0.06)


def test_increasing_exponential_families():
    random = np.random.default_rng(0)
    x = random.uniform(-1, 1, 30_000)
    x = x[random.random(len(x)) < np.exp(np.polynomial.legendre.legval(x, [-2, 0.5, -1, 0.8, -1.5]))]
    for sample, order in (x, 4), (random.normal(size=3000), 2), (random.exponential(size=3000), 1):
        result = ell.select_order(sample, ell.ExponentialFamily)
        assert (result.order, result.fits, len(result.dist.natural)) == (order, True, order)


def test_a_users_sequence():
    for scale, order in (1, 1), (2, 2):
        nested = [(ell.Normal, {"fixed": {"scale": 1}}), ell.Normal]
        result = ell.select_order(3 + scale * normal_scores(500), nested)
        assert result.order == order and result.dist.scale == pytest.approx(scale, rel=0.02)


@pytest.mark.parametrize("seed", range(6))
def test_normal_mixtures_in_space(seed):
    x, order = in_space(1000, 2, np.random.default_rng(seed), 0.05 * (seed % 2))
    result = ell.select_order(x * [1e-6, 1e6] + [0, 1e12])
    assert result.order == order and result.fits
    assert result.contamination == pytest.approx(0.05 * (seed % 2), abs=0.02)
    if seed == 0:
        assert ell.select_order(x, rule="split").order == order
        assert len(result.plot(x * [1e-6, 1e6] + [0, 1e12]).lines) > order


def test_rounded_data_in_space_have_one_component():
    result = ell.select_order(np.random.default_rng(0).normal(0, 2, (1000, 2)).round())
    assert (result.order, result.fits) == (1, True)
    np.testing.assert_allclose(result.dist.std(), [2, 2], rtol=0.07)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ell.select_order([]), "x is empty"),
        (lambda: ell.select_order(TWO, rule="bic"), "unknown rule"),
        (lambda: ell.select_order(TWO, max_order=0), "max_order must"),
        (lambda: ell.select_order(TWO, max_order=99), "the limit is 24"),
        (lambda: ell.select_order(TWO, contamination=5), "at most 0.4"),
        (lambda: ell.select_order(TWO, width=1), "rule='split' only"),
        (lambda: ell.select_order(TWO, "normal"), "family must be a class"),
        (lambda: ell.select_order(TWO, ell.Poisson), "whole numbers"),
        (lambda: ell.select_order(TWO, [ell.Normal], max_order=2), "too few"),
        (lambda: ell.select_order(TWO.reshape(-1, 2), ell.Gamma), "only normal mixtures"),
        (lambda: ell.select_order(TWO[:220].reshape(22, 10)), "at least 50 rows"),
        (lambda: ell.select_order(np.c_[TWO, TWO[::-1], 2 * TWO]), "column '2' is a linear function of '0'"),
    ],
)
def test_bad_input_is_refused_by_name(call, message):
    with pytest.raises(ValueError, match=message):
        call()
