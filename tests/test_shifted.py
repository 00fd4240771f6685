import numpy as np
import pytest
from scipy import stats

import jax_ell as ell


def test_it_is_its_base_moved():
    dists, twin = ell.Shifted(ell.Exponential([1, 4]), [-3, 1e3]), stats.expon([-3, 1e3], [1, 0.25])
    x = np.array([-4, -3, 0, 1000.1])[:, None]
    np.testing.assert_allclose(dists.log_prob(x), twin.logpdf(x))
    np.testing.assert_allclose(dists.cdf(x), twin.cdf(x))
    np.testing.assert_allclose(dists.quantile(0.3), twin.ppf(0.3))
    np.testing.assert_allclose([dists.mean(), dists.std()], [twin.mean(), twin.std()])
    np.testing.assert_allclose(dists.sample(0, 4000).mean(0), twin.mean(), atol=0.05)


def test_shifted_uniforms_count_the_points_in_each_window():
    x, shifts = np.random.default_rng(0).uniform(-1, 2, 50), np.array([0.1, 0.4, 0.45, -0.7, 5])
    candidates = ell.grid(ell.Shifted, base=ell.Uniform(0, 1), shift=shifts)
    counts = ((x >= shifts[:, None]) & (x <= shifts[:, None] + 1)).sum(1)
    np.testing.assert_allclose(ell.pairwise(x, candidates), (counts - counts[:, None]) / 2, atol=1e-9)


def test_the_distance_between_shifted_poles():
    shifts = np.array([1e-8, 1e-3, 0.3, 2])
    distances = ell.distance(ell.Shifted(ell.Power(0.5), 3), ell.Shifted(ell.Power(0.5), 3 + shifts))
    np.testing.assert_allclose(distances, np.minimum(shifts**0.5, 1), rtol=1e-3)


def test_bad_parameters_are_named():
    with pytest.raises(ValueError, match="base must be a distribution"):
        ell.Shifted(ell.Uniform, 1)
    with pytest.raises(ValueError, match="shift must be a whole number"):
        ell.Shifted(ell.Poisson(3), 0.5)
