"""Users' families and extreme inputs that reach the edges of the general machinery."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jax_ell as ell
from tests.families import Triangle
from tests.helpers import levels, normal_scores

GRID = ell.grid(ell.Normal, loc=np.linspace(-1, 1, 9), scale=[0.5, 1, 2])


class ShiftedExponential(ell.Distribution):
    """Its support is left for the package to discover."""

    loc: float
    scale: float

    def log_prob(self, x):
        return jax.scipy.stats.expon.logpdf(x, self.loc, self.scale)


class ZeroInflated(ell.Distribution):
    share: float
    rate: float
    discrete = True

    def support(self):
        return 0, np.inf

    def log_prob(self, x):
        return jnp.log(self.share * (x == 0) + (1 - self.share) * jax.scipy.stats.poisson.pmf(x, self.rate))


def test_a_users_family_is_refined_inside_a_union():
    assert ell.distance(ell.Exponential(2), ShiftedExponential(0, 1)) == pytest.approx(0.25, abs=1e-5)


def test_observations_on_an_undeclared_end_of_the_support():
    class Declared(ShiftedExponential):
        def support(self):
            return self.loc, np.inf

    x, parameters = [0, 0, 0.3, 1, 1, 1, 1.5, -1], ([0, 0.3, 1, -1], [1, 1.2, 0.25, 2])
    np.testing.assert_allclose(
        ell.pairwise(x, ShiftedExponential(*parameters)), ell.pairwise(x, Declared(*parameters)), atol=1e-4
    )


def test_a_discrete_family_with_distant_modes():
    found = ell.distance(ZeroInflated([0.3, 0.999], [200, 60]), ZeroInflated(0.2, [200, 60]))
    np.testing.assert_allclose(found, [0.1, 0.799], atol=1e-7)
    assert ZeroInflated(0.5, 100).mean() == pytest.approx(50)


@pytest.mark.parametrize(
    ("dist", "twin"),
    [
        (ell.Poisson(1e6), stats.poisson(1e6)),
        (ell.Binomial(2**20, 0.25), stats.binom(2**20, 0.25)),
        (ell.NegativeBinomial(2**17, 0.5), stats.nbinom(2**17, 0.5)),
        (ell.Gamma(2**17, 1), stats.gamma(2**17)),
        (ell.Beta(2**15, 2**16), stats.beta(2**15, 2**16)),
    ],
    ids=lambda value: getattr(value, "family", ""),
)
def test_large_counts_keep_their_digits_in_float32(dist, twin):
    x = twin.ppf(levels(20)).astype(np.float32)
    expected = twin.logpmf(x.astype(float)) if dist.discrete else twin.logpdf(x.astype(float))
    np.testing.assert_allclose(jax.jit(lambda x: dist.log_prob(x))(x), expected, atol=1e-3)


@pytest.mark.parametrize("half", [1e2, 1e8, 1e17])
def test_a_wide_wasserstein_interval_only_rescales_the_statistic(half):
    x = normal_scores(50)
    narrow = ell.pairwise(x, GRID, loss=ell.Wasserstein(-20, 20))
    np.testing.assert_allclose(
        ell.pairwise(x, GRID, loss=ell.Wasserstein(-half, half)) * half, narrow * 20, atol=1e-5
    )
    assert _traced_wasserstein_index(x, half) == narrow.max(1).argmin()


@jax.jit
def _traced_wasserstein_index(x, half):
    return ell.select(x, GRID, loss=ell.Wasserstein(-half, half)).index


def test_kl_is_maximum_likelihood_even_near_overflow():
    assert ell.select([1, 2, 3, 1e300], ell.Exponential([0.5, 0.05]), loss="kl").index == 1


def test_a_traced_union_reads_like_its_winner():
    samples = np.stack([3 + normal_scores(60), stats.expon.ppf(levels(60))])
    results = jax.vmap(lambda x: ell.select(x, [ell.Normal([0, 3], 1), ell.Exponential(1)], loss="kl"))(
        samples
    )
    np.testing.assert_array_equal(results.dist.loc, [3, np.nan])
    assert results.to_frame()["family"].tolist() == ["Normal", "Exponential"]
    with pytest.raises(ValueError, match="must be one result to plot"):
        results.plot()


def test_a_faulted_result_says_why():
    result = jax.jit(lambda x: ell.select(x, GRID, loss="kl"))(np.array([np.nan, 1]))
    assert "the data hold NaN" in repr(result)
    with pytest.raises(ValueError, match="the data hold NaN"):
        result.plot()


def test_a_users_loss_may_have_ordinary_fields():
    class Medians(ell.Loss):
        name: str = "medians"
        repeats: int = 3
        height: float = 0.5

        def phi(self, p, q, x):
            return jnp.full(
                self.repeats, self.height * jnp.sign(jnp.abs(x - p.loc) - jnp.abs(x - q.loc))
            ).mean()

    assert ell.pairwise([0.9, 1, 5], [ell.Normal(0, 1), ell.Laplace(1, 1)], loss=Medians())[0, 1] == 1.5


def test_methods_take_their_argument_by_name():
    assert ell.Normal(0, 1).cdf(x=0) == 0.5


def test_close_densities_that_cross_next_to_a_pole():
    p, q = stats.gamma(0.15, 0, 1 / 12), stats.gamma(0.150013, 0, 1 / 12.18)
    x = p.ppf((np.arange(100) + 0.5) / 100)
    fine = p.ppf((np.arange(200_000) + 0.5) / 200_000)
    signs, ratios = np.sign(q.logpdf(fine) - p.logpdf(fine)), np.exp(q.logpdf(fine) - p.logpdf(fine))
    expected = (np.sign(q.logpdf(x) - p.logpdf(x)).sum() - 100 * np.mean(signs * np.maximum(ratios, 1))) / 2
    found = ell.compare(x, ell.Gamma(0.15, 12), ell.Gamma(0.150013, 12.18)).statistic
    assert found == pytest.approx(expected, abs=1e-3)


def test_an_undeclared_end_far_from_every_parameter():
    starts, widths = np.array([10.2739, 9.08195, 10.6265, 10]), np.array([3.95904, 5.01758, 4.73306, 4])
    np.testing.assert_allclose(Triangle(starts, widths).cdf(starts + widths / 2), 0.5, atol=1e-5)
