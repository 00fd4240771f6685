import jax
import numpy as np
import pytest
from scipy import stats

import jax_ell as ell
from tests.helpers import levels

RANDOM = np.random.default_rng(0)
X = np.round(RANDOM.gamma(3, size=40), 1)
LOSS = ell.Wasserstein(-2, 30)


def test_it_is_a_distribution():
    dist = ell.Empirical([3, 0.5, 3, -1], [1, 2, 1, 0])
    np.testing.assert_allclose(np.exp(dist.log_prob([-1, 0.5, 1, 3])), [0, 0.5, 0, 0.5])
    np.testing.assert_allclose(dist.cdf([-1, 0.5, 2.9, 3]), [0, 0.5, 0.5, 1])
    np.testing.assert_array_equal(dist.quantile([0, 0.5, 0.51, 1]), [0.5, 0.5, 3, 3])
    assert (dist.mean(), dist.std()) == (1.75, 1.25) and set(dist.sample(0, 50)) == {0.5, 3}


def test_the_empirical_measure_beats_every_rival():
    others = RANDOM.uniform(0, 9, (3, 7))
    rivals = [ell.Empirical(others), ell.Poisson(3), ell.Normal(3, 1)]
    grid = 32 * levels(2**18) - 2
    cdfs = [stats.poisson(3).cdf(grid), stats.norm(3).cdf(grid)]
    distances = [stats.wasserstein_distance(X, other) for other in others]
    distances += [32 * np.mean(abs(cdf - stats.ecdf(X).cdf.evaluate(grid))) for cdf in cdfs]
    matrix = ell.pairwise(X, [ell.Empirical(X), *rivals], loss=LOSS)
    np.testing.assert_allclose(matrix[0, 1:], -40 * np.array(distances) / (4 * 32), rtol=1e-4)
    expected = ell.pairwise(X, [ell.Poisson(3), ell.Poisson(4)], loss=LOSS)[0, 1]
    atoms = ell.Empirical(np.arange(40), stats.poisson([[3], [4]]).pmf(np.arange(40)))
    assert ell.pairwise(X, atoms, loss=LOSS)[0, 1] == pytest.approx(expected)


def test_the_interval_comes_from_the_points_and_clips_outliers():
    candidates = ell.Empirical(100 + np.arange(5.0)[:, None] + [0, 1, 2])
    x = [102, 103, 104, 103, 1e17]
    result = ell.select(x, candidates, loss="wasserstein")
    assert (result.index, result.loss.low, result.loss.high) == (2, 100, 106) and len(
        result.plot(x).lines
    ) >= 2


def test_points_have_derivatives():
    def distance(points):
        return ell.distance(ell.Empirical(points), ell.Empirical([0.2, 0.6]), loss=ell.Wasserstein(0, 1))

    np.testing.assert_allclose(jax.grad(distance)(np.array([0.9, 0.1])), [0.5, -0.5], atol=1e-5)


def test_other_losses_compare_masses_and_refuse_densities():
    dist = ell.Empirical([0, 1, 1.5], [2, 1, 1])
    assert ell.distance(dist, ell.Categorical([0.25, 0.75])) == pytest.approx(0.5)
    assert ell.compare([1.5, 0, 7], dist, ell.Categorical([0.25, 0.75])).statistic == pytest.approx(-1)
    with pytest.raises(ValueError, match="use the Wasserstein loss"):
        ell.select(X, [dist, ell.Normal(0, 1)])
    with pytest.raises(ValueError, match="an Empirical has neither"):
        ell.minimum_distance(X, [dist, ell.Empirical([1, 2, 3])])
    with pytest.raises(ValueError, match="weights must be finite, non-negative"):
        ell.Empirical([0, 1], [-1, -1])
