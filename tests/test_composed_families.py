import jax.numpy as jnp
import numpy as np
import pytest
from scipy import integrate, stats

import jax_ell as ell

WEIGHTS = np.array([0.3, 0.7])


@pytest.mark.parametrize(
    ("components", "twins"),
    [
        (ell.Gamma([0.5, 30], [1, 2]), [stats.gamma(0.5), stats.gamma(30, 0, 0.5)]),
        (ell.Poisson([2, 40]), [stats.poisson(2), stats.poisson(40)]),
        ([ell.Uniform(0, 1), ell.Laplace(4, 2)], [stats.uniform(), stats.laplace(4, 2)]),
    ],
    ids=["Gamma", "Poisson", "two families"],
)
def test_a_mixture_matches_scipy(components, twins):
    mixture, x = ell.Mixture(WEIGHTS, components), np.array([-1.0, 1, 3, 17, 44])
    densities = [twin.pmf(x) if mixture.discrete else twin.pdf(x) for twin in twins]
    np.testing.assert_allclose(np.exp(mixture.log_prob(x)), WEIGHTS @ densities)
    np.testing.assert_allclose(mixture.cdf(x), WEIGHTS @ [twin.cdf(x) for twin in twins])
    mean = WEIGHTS @ [twin.mean() for twin in twins]
    assert mixture.std() == pytest.approx(np.sqrt(WEIGHTS @ [twin.moment(2) for twin in twins] - mean**2))
    assert mixture.sample(0, 4000).mean() == pytest.approx(mean, abs=4 * mixture.std() / np.sqrt(4000))


def test_mixtures_are_candidates_and_starting_points():
    first, second = (ell.Mixture(WEIGHTS, ell.Exponential(rates)) for rates in ([1, 0.1], [3, 0.05]))
    gap = integrate.quad(
        lambda x: abs(np.exp(first.log_prob(x)) - np.exp(second.log_prob(x))), 0, 600, limit=500
    )
    assert ell.distance(first, second) == pytest.approx(gap[0] / 2, abs=1e-5)
    found = ell.fit(first.quantile((np.arange(500) + 0.5) / 500), second).dist
    np.testing.assert_allclose(np.sort(found.components.rate), [0.1, 1], rtol=0.1)


def test_multivariate_normal_matches_scipy():
    cov = np.array([[1e-12, 0.5], [0.5, 1e12]])
    batch, x = ell.MultivariateNormal([[0, 0], [1e-6, 0]], cov), np.array([[1e-6, 2e6], [0, 0], [-2e-6, 1e6]])
    standard = stats.multivariate_normal([1, 0], [[1, 0.5], [0.5, 1]])
    np.testing.assert_allclose(batch.log_prob(x[:, None])[:, 1], standard.logpdf(x * [1e6, 1e-6]))
    np.testing.assert_allclose(np.cov(batch[0].sample(0, 20_000).T), cov, rtol=0.06)
    mixture = ell.Mixture(WEIGHTS, batch)
    np.testing.assert_allclose(np.exp(mixture.log_prob(x)), np.exp(batch.log_prob(x[:, None])) @ WEIGHTS)
    np.testing.assert_allclose(mixture.sample(0, 20_000).std(0), mixture.std(), rtol=0.03)


def test_exponential_families_match_scipy():
    x = np.array([0.01, 0.7, 3.0, 9.0])
    gamma = ell.ExponentialFamily([-2, 0.5], 0, 60, statistics=lambda x: jnp.array([x, jnp.log(x)]))
    np.testing.assert_allclose(gamma.log_prob(x), stats.gamma.logpdf(x, 1.5, 0, 0.5), atol=1e-6)
    np.testing.assert_allclose(gamma.cdf(x), stats.gamma.cdf(x, 1.5, 0, 0.5), atol=1e-6)
    # The second Legendre polynomial is 1.5t² − 0.5.
    for deviation in 0.1, 1e-3:
        peak = ell.ExponentialFamily([0, -1 / (3 * deviation**2)], -1, 1)
        np.testing.assert_allclose(peak.cdf(x * deviation), stats.norm.cdf(x), atol=1e-6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ell.Mixture([0.5, 0.5], ell.Poisson([1, 2, 3])), "weights must be of length 3"),
        (lambda: ell.Mixture([1], ell.Poisson(1)), "components needs 1 axes"),
        (lambda: ell.MultivariateNormal([0, 0], [[1, 2], [2, 1]]), "positive definite"),
        (lambda: ell.MultivariateNormal([0, 0], np.eye(3)), "to match loc"),
        (lambda: ell.MultivariateNormal([0, 0], np.eye(2)).log_prob([1, 2, 3]), "points of shape"),
        (lambda: ell.MultivariateNormal([0, 0], np.eye(2)).cdf([1, 2]), "has no cdf"),
        (lambda: ell.Shifted(ell.MultivariateNormal([0, 0], np.eye(2)), 1), "is multivariate"),
        (lambda: ell.fit([1], ell.Mixture), "from a starting point"),
    ],
)
def test_bad_input_is_refused_by_name(call, message):
    with pytest.raises(ValueError, match=message):
        call()
