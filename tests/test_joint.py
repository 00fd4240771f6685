"""Candidates whose points are vectors: independent marginals and multivariate normals."""

import jax
import numpy as np
import pytest
from scipy import integrate, stats

import jax_ell as ell
from jax_ell.distributions.normal_pairs import Spectrum
from jax_ell.losses.hellinger import Hellinger

RANDOM = np.random.default_rng(0)
T = np.linspace(0, 2, 40)
Y = np.append(1.5 * T[:36] + RANDOM.normal(0, 0.5, 36), [30, 40, -50, 1e17])
WEIGHTS = RANDOM.integers(0, 4, 40).astype(float)
SLOPES, SCALES = np.array([[0.0], [1.0], [1.5], [2.0], [1.5]]), np.array([[1.0], [0.7], [0.5], [0.5], [2.0]])
LINES = ell.Independent(ell.Normal(SLOPES * T, SCALES * (1 + T / 4)))
COVS = np.array([[[1, 0], [0, 1]], [[2, 0.9], [0.9, 0.6]], [[1, 0], [0, 1]], [[0.3, 0], [0, 5]]])
NORMALS = ell.MultivariateNormal([[0, 0], [0.5, -0.3], [1, 1], [0, 0]], COVS)
POINTS = RANDOM.normal(size=(40, 2))


@pytest.mark.parametrize("loss", ["tv", "hellinger", "kl"])
def test_independent_marginals_add_their_own_statistics(loss):
    y = Y if loss != "kl" else np.minimum(Y, 50)
    each = [ell.pairwise(y[k : k + 1], LINES.dist[:, k], loss=loss) for k in range(len(y))]
    found = ell.pairwise(y, LINES, loss=loss, weights=WEIGHTS)
    np.testing.assert_allclose(found, np.tensordot(WEIGHTS, each, 1), rtol=1e-9, atol=1e-5)
    assert (found == -found.T).all()


def test_select_and_compare_take_independent_marginals():
    matrix, result = ell.pairwise(Y, LINES), ell.select(Y, LINES)
    assert result.index == matrix.max(1).argmin() == 2
    assert result.criterion == pytest.approx(matrix.max(1).min()) and result.n == 40
    np.testing.assert_array_equal(result.dist.loc, 1.5 * T)
    test = ell.compare(np.where(T == 0, np.nan, Y), LINES[0], LINES[2], nan_policy="omit")
    assert test.choice == 1 and test.n == 39 and test.error_bound < 0.01
    assert test.distance == pytest.approx(ell.distance(LINES.dist[0], LINES.dist[2])[1:].mean())
    assert len(test.plot(Y).lines) >= 2


def test_identical_marginals_of_two_families_give_the_plain_statistic():
    plain = [ell.Normal(0, 1), ell.Cauchy(1, 2)]
    repeated = [ell.Independent(type(dist)(np.full(40, dist.loc), dist.scale)) for dist in plain]
    np.testing.assert_allclose(
        ell.pairwise(Y, repeated, loss="rho"), ell.pairwise(Y, plain, loss="rho"), atol=1e-4
    )
    assert repeated[1].log_prob(Y) == pytest.approx(plain[1].log_prob(Y).sum())
    assert LINES.sample(0, 3).shape == (3, 5, 40)


def on_a_grid(loss, first, second):
    """φ at the points, and the distance."""
    axis = np.linspace(-14, 14, 1400)
    grid, cell = np.stack(np.meshgrid(axis, axis * 2**0.25), -1), (axis[1] - axis[0]) ** 2 * 2**0.25
    laws = [stats.multivariate_normal(each.loc, each.cov) for each in (first, second)]
    (log_p, log_q), (a, b) = [law.logpdf(grid) for law in laws], [law.pdf(POINTS) for law in laws]
    p, q = np.exp(log_p) * cell, np.exp(log_q) * cell
    if loss == "tv":
        return (np.sign(b - a) - q[q > p].sum() + p[p > q].sum()) / 2, abs(p - q).sum() / 2
    if loss == "kl":
        return np.log(b / a) / 2, (p * (log_p - log_q)).sum()
    hellinger = (np.sqrt(p + q) * (q**0.5 - p**0.5)).sum() / 4 + (b**0.5 - a**0.5) / np.sqrt(a + b) / 2
    return np.tanh(np.log(b / a) / 4) / 2 if loss == "rho" else hellinger, 1 - np.sqrt(p * q).sum()


@pytest.mark.parametrize("loss", ["tv", "hellinger", "rho", "kl"])
def test_multivariate_statistics_match_a_grid_integral(loss):
    found = ell.pairwise(POINTS, NORMALS, loss=loss, weights=WEIGHTS)
    distances = ell.distance(NORMALS[0], NORMALS, loss=loss)
    for k in 1, 2, 3:
        phi, distance = on_a_grid(loss, NORMALS[0], NORMALS[k])
        assert found[0, k] == pytest.approx(WEIGHTS @ phi, abs=0.03 if loss == "tv" else 1e-6)
        assert distances[k] == pytest.approx(distance, abs=1e-5)


def test_the_contour_integral_holds_for_close_far_and_nearly_flat_pairs():
    random = np.random.default_rng(1)
    with jax.enable_x64():
        errors = jax.jit(lambda growth, shifts: Spectrum(growth, shifts).errors())
        for _ in range(200):
            log_variance, shift = random.normal(size=2) * 10 ** random.uniform(-7, 0.7, 2)
            # One axis that differs, beside one that almost does not.
            growth = np.array([np.expm1(log_variance), 1e-9 * min(abs(log_variance), abs(shift))])
            scale = np.sqrt(1 + growth[0])
            ends = np.sort(np.roots([growth[0], 2 * shift, -(shift**2) - scale**2 * np.log1p(growth[0])]))
            inside = [np.diff(stats.norm.cdf(ends, *law))[0] for law in ((0, 1), (shift, scale))]
            expected = (1 - inside[0], inside[1]) if growth[0] > 0 else (inside[0], 1 - inside[1])
            np.testing.assert_allclose(errors(growth, np.array([shift**2, 0])), expected, atol=1e-6)
        # In 100 dimensions, a change of size alone gives chi-squared probabilities.
        cut = 100 * np.log(1.1) * 11
        expected = stats.chi2.sf(cut, 100), stats.chi2.cdf(cut / 1.1, 100)
        np.testing.assert_allclose(errors(np.full(100, 0.1), np.zeros(100)), expected, atol=1e-8)

        def integrand(x):
            return float(Hellinger.integrand(stats.norm.logpdf(x), stats.norm.logpdf(x, 3, 4)))

        found = Spectrum(np.array([15.0]), np.array([9.0])).odd_integral(Hellinger.integrand)
        assert found == pytest.approx(integrate.quad(integrand, -20, 20)[0], abs=1e-8)


def test_select_on_a_grid_of_means_counts_half_planes():
    x = np.vstack([POINTS, [[1e17, 1e17]] * 5])
    means = np.stack(np.meshgrid(*[np.linspace(-1, 1, 9)] * 2), -1).reshape(-1, 2)
    middles, steps = (means[:, None] + means) / 2, means - means[:, None]
    votes = np.sign(np.einsum("ijd,nd->ijn", steps, x) - (middles * steps).sum(-1, keepdims=True)).sum(-1) / 2
    result = ell.select(x, ell.MultivariateNormal(means, np.eye(2)))
    assert (result.index, result.criterion) == (votes.max(1).argmin(), votes.max(1).min())
    assert result.plot(x).get_xlabel() == "0"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ell.select(Y[1:], LINES), "40 marginals, but x has 39"),
        (lambda: ell.select(Y, NORMALS), "2 coordinates, but x has 1"),
        (lambda: ell.select(POINTS, NORMALS, loss="l2"), "loss must be 'tv'"),
        (
            lambda: ell.select(POINTS, ell.Mixture([0.25] * 4, NORMALS), loss=ell.Wasserstein(0, 1)),
            "loss must be TV",
        ),
        (lambda: ell.select(POINTS, [NORMALS, ell.Independent(ell.Normal([0, 0], 1))]), "cannot be mixed"),
        (lambda: ell.Independent(ell.Normal(0, 1)), "needs 1 axes"),
        (lambda: ell.select(POINTS * [1, np.nan], NORMALS), r"x\[0, 1\] is NaN"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
