"""Every family through `fit` and `reweight`: clean, contaminated, and on the inputs that break other tools.

All that concerns a family is in one test, on samples of one padded size, so that it compiles once.
"""

import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jax_ell as ell
from benchmarks.families import FAMILIES, total_variation
from benchmarks.judge import judge
from tests.helpers import levels

N = 1000


def both(x, family, **options):
    return ell.reweight(x, ell.fit(x, family, **options))


def large_offset(family, options):
    dist = both(1.7e9 + stats.t.ppf(levels(N), 5), family).raw.dist
    assert dist.loc == pytest.approx(1.7e9, abs=0.05)
    assert dist.scale == pytest.approx(1, abs=0.1)
    assert 3 < dist.df < 9


def light_tails(family, options):
    result = both(stats.norm.ppf(levels(N)), family)
    assert 100 < result.dist.df <= 1e4 + 1e-6


def unbounded_density(family, options):
    result = both(stats.gamma.ppf(levels(N), 0.15), family)
    assert (result.raw.dist.shape, result.dist.shape) == pytest.approx((0.15, 0.15), abs=0.01)
    assert result.criterion < 3


def off_the_support(family, options):
    result = both(np.append(stats.expon.ppf(levels(N)), [-3, 0]), family)
    assert (result.raw.dist.rate, result.dist.rate) == pytest.approx((1, 1), abs=0.02)
    assert np.flatnonzero(result.outliers).tolist() == [N]
    with pytest.raises(ValueError, match="no probability to any of the data"):
        ell.fit(-levels(N), family)


def fractions(family, options):
    x = stats.poisson.ppf(levels(N), 4)
    result = both(np.append(x, [2.5, -1]), family)
    assert np.flatnonzero(result.outliers).tolist() == [N, N + 1]
    assert result.dist.rate == pytest.approx(x.mean())


def order_of_components(family, options):
    dist = both(-FAMILIES["NormalMixture"].draw(N, 3), family, **options).dist
    np.testing.assert_allclose(dist.locs, [-5, 0], atol=0.3)


EXTRAS = {
    "StudentT": [large_offset, light_tails],
    "Gamma": [unbounded_density],
    "Exponential": [off_the_support],
    "Poisson": [fractions],
    "NormalMixture": [order_of_components],
}
SCALABLE = {"Normal", "Cauchy", "Laplace", "StudentT", "Uniform", "Exponential", "Gamma", "LogNormal"}
SCALABLE |= {"Weibull", "Rayleigh", "Maxwell", "NormalMixture", "Gumbel"}


@pytest.mark.parametrize("name", FAMILIES)
def test_family(name):
    case = FAMILIES[name]
    family, options, x = type(case.truth), case.options, case.draw(N, 0)

    clean = both(x, family, **options)
    assert clean.status == clean.raw.status == ell.Status.OK
    assert clean.outliers.mean() < 0.01
    assert total_variation(case, clean.raw.dist) < 0.06
    assert total_variation(case, clean.dist) < 0.05

    raw_errors, errors, wrongly_flagged = [], [], []
    for seed in range(4):
        spoilt = case.draw(N, seed)
        spoilt[:100] = np.round(spoilt.max() * 1e3 + 100 * np.arange(100))
        spoilt[0] = 1e17
        result = both(spoilt, family, **options)
        raw_errors.append(total_variation(case, result.raw.dist))
        assert result.outliers[:100].mean() > 0.95
        errors.append(total_variation(case, result.dist))
        wrongly_flagged.append(result.outliers[100:].mean())
    # One sample may hold a chance cluster that is discounted, so these are means.
    assert np.mean(raw_errors) < 0.2
    assert np.mean(errors) < 0.04
    assert np.mean(wrongly_flagged) < 0.01

    if name in SCALABLE:
        probes = np.quantile(x, [0.1, 0.5, 0.9])
        for unit in 1e-9, 1e12:
            scaled = both(x * unit, family, **options)
            # The cells of a user's family come from a search, and differ a little from one unit to another.
            for found, expected in [(scaled.raw.dist, clean.raw.dist)] + [
                (scaled.dist, clean.dist)
            ] * family.vetted:
                heights = found.log_prob(probes * unit) + np.log(unit)
                np.testing.assert_allclose(heights, expected.log_prob(probes), atol=1e-3)
    for extra in EXTRAS.get(name, []):
        extra(family, options)


def test_rounded_weibull():
    quantiles = stats.weibull_min.ppf(levels(400), 1.3, 0, 2)
    result = both(np.floor(quantiles) + 0.5, ell.Weibull)
    assert (result.raw.dist.shape, result.dist.shape) == pytest.approx((1.3, 1.3), abs=0.2)
    # Values rounded to 0, where the density vanishes, are data like any other.
    result = both(np.round(quantiles), ell.Weibull)
    assert result.dist.shape == pytest.approx(1.3, abs=0.1)
    assert not result.outliers.any()


def test_a_numpyro_class_is_a_family(tmp_path):
    foreign = pytest.importorskip("numpyro.distributions")
    x = stats.gamma.ppf(levels(100), 3, 0, 0.5)
    result = ell.fit(np.append(x, [-1, 50]), foreign.Gamma)
    assert (result.dist.concentration, result.dist.rate) == pytest.approx((3, 2), rel=0.1)
    result.save(tmp_path / "fit.json")
    assert type(ell.load(tmp_path / "fit.json").dist) is ell.adapt(foreign.Gamma)

    assert ell.adapt(foreign.Poisson).discrete
    pareto = ell.adapt(foreign.Pareto(2.0, 3.0))
    np.testing.assert_allclose(pareto.log_prob([1.0, 4.0]), stats.pareto(3, 0, 2).logpdf([1, 4]))


def test_any_object_with_log_prob_is_a_distribution():
    class Lomax:
        def log_prob(self, x):
            return jnp.log(2.0) - 3 * jnp.log1p(x)

    dist = ell.adapt(Lomax(), support=(0, np.inf))
    np.testing.assert_allclose(dist.log_prob([-1.0, 1.0]), stats.lomax(2).logpdf([-1, 1]))
    np.testing.assert_allclose(type(dist)(5, 2).log_prob([4.0, 7.0]), stats.lomax(2, 5, 2).logpdf([4, 7]))
    with pytest.raises(ValueError, match="name the parameters of Lomax"):
        ell.adapt(Lomax)


def test_a_narrow_window_of_strong_challengers_is_found():
    x = FAMILIES["LogNormal"].draw(1000, 1000)
    lower, upper = np.quantile(x, [0.25, 0.75])
    x[:100] = upper + 0.3 * (upper - lower) * np.random.default_rng(1000).random(100)
    result = ell.fit(x, ell.LogNormal)
    own, best = judge(x, result, 0.08 * result.dist.scale * np.diag([1.3, 1]))
    assert own - min(result.criterion, best) <= 1 + 0.002 * len(x)
