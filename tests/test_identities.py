"""Identities that the theory gives, on seeded random inputs."""

import numpy as np
import pytest
from scipy import stats

import jax_ell as ell
from tests.helpers import LOSSES, all_distances, levels, scattered_normals, with_outliers

seeds = pytest.mark.parametrize("seed", range(3))
every_loss = pytest.mark.parametrize("loss", LOSSES.values(), ids=LOSSES)


def categoricals(seed, floor=0):
    """Eight distributions on five points, with zeros and ties unless `floor` is positive."""
    random = np.random.default_rng(seed)
    counts = floor + random.multinomial(12, random.dirichlet(np.ones(5), 8))
    return counts / counts.sum(1, keepdims=True)


def phi_table(probs, loss):
    """φ[i, j, x] for every pair and every point."""
    return np.stack([ell.pairwise([x], ell.Categorical(probs), loss=loss) for x in range(probs.shape[1])], -1)


@every_loss
@seeds
def test_antisymmetric_and_additive(loss, seed):
    candidates = scattered_normals(6, seed)[[0, 1, 2, 3, 4, 5, 0, 3]]
    first, second = np.round(with_outliers(60, seed), 1), with_outliers(40, seed + 9, at=-30)
    whole = ell.pairwise(np.concatenate([first, second]), candidates, loss=loss)
    assert np.array_equal(whole, -whole.T)
    assert whole[0, 6] == whole[3, 7] == 0
    parts = ell.pairwise(first, candidates, loss=loss) + ell.pairwise(second, candidates, loss=loss)
    np.testing.assert_allclose(whole, parts, atol=1e-5)


@pytest.mark.parametrize("loss", ["tv", "hellinger", "rho", "kl", "l2", "wasserstein"])
def test_data_outside_every_support(loss):
    matrix = ell.pairwise([-9, 0.5, 50], ell.Uniform([0, 0.25, 0], [1, 2, 1]), loss=loss)
    assert np.isfinite(matrix).all()
    assert np.array_equal(matrix, -matrix.T)


@pytest.mark.parametrize("name", ["tv", "hellinger", "rho", "wasserstein"])
@seeds
def test_one_observation_moves_the_statistic_by_at_most_one(name, seed):
    x, candidates = with_outliers(50, seed), scattered_normals(8, seed)
    before = ell.pairwise(x, candidates, loss=LOSSES[name])
    for value in -1e9, -2, 0.3, 1e17:
        after = ell.pairwise(np.append(x[1:], value), candidates, loss=LOSSES[name])
        assert np.abs(after - before).max() <= 1 + 1e-5


@pytest.mark.parametrize(
    ("loss", "factor"),
    [("tv", 1 / 2), (ell.Wasserstein(0, 4), 1 / 16), (ell.Lp(3, 1.5), 1 / 9), (ell.KL(3.0), 1 / 6)],
    ids=str,
)
@seeds
def test_mean_of_phi_under_p(loss, factor, seed):
    probs = categoricals(seed, floor=isinstance(loss, ell.KL))
    phi = phi_table(probs, loss)
    expected = -factor * all_distances(ell.Categorical(probs), loss)
    np.testing.assert_allclose((phi * probs[:, None]).sum(-1), expected, atol=1e-6)
    assert np.ptp(phi, axis=-1).max() <= 1 + 1e-6


@pytest.mark.parametrize("loss", ["tv", ell.Wasserstein(0, 4), ell.Lp(3, 1.5), "hellinger"], ids=str)
@seeds
def test_mean_of_phi_under_the_midpoint(loss, seed):
    probs = categoricals(seed)
    middle = (probs[:, None] + probs[None]) / 2
    expected = 0
    if loss == "hellinger":
        expected = (np.sqrt(middle * probs[None]) - np.sqrt(middle * probs[:, None])).sum(-1) / np.sqrt(2)
    np.testing.assert_allclose((phi_table(probs, loss) * middle).sum(-1), expected, atol=1e-6)


@pytest.mark.parametrize("loss", ["tv", "hellinger", "rho"])
def test_disjoint_supports(loss):
    pair = ell.Uniform([0, 2], [1, 5])
    phi = [ell.pairwise([x], pair, loss=loss)[0, 1] for x in (0, 0.5, 1, 2, 3, 1.5, -4)]
    np.testing.assert_allclose(phi, [-0.5, -0.5, -0.5, 0.5, 0.5, 0, 0], atol=1e-7)


@pytest.mark.parametrize("loss", ["tv", "hellinger", "rho", "kl"])
@seeds
def test_unchanged_by_a_bijection(loss, seed):
    x, normals = with_outliers(50, seed), scattered_normals(8, seed)
    logged = ell.pairwise(np.exp(x), ell.LogNormal(normals.loc, normals.scale), loss=loss)
    np.testing.assert_allclose(logged, ell.pairwise(x, normals, loss=loss), atol=1e-4)
    student = ell.pairwise(x, ell.StudentT(1, normals.loc, normals.scale), loss=loss)
    np.testing.assert_allclose(
        student, ell.pairwise(x, ell.Cauchy(normals.loc, normals.scale), loss=loss), atol=1e-4
    )


@pytest.mark.parametrize(
    "family", [ell.Normal, ell.Cauchy, ell.Laplace, lambda loc, s: ell.StudentT(4, loc, s)]
)
@seeds
def test_tv_counts_sides_of_the_midpoint_for_shifts(family, seed):
    random = np.random.default_rng(seed)
    # Whole numbers put observations exactly on midpoints, where the sign is 0.
    x, shifts = np.append(random.integers(-6, 7, 60), [1e17, -3e5]), random.integers(-4, 5, 8)
    middles = (shifts[:, None] + shifts[None]) / 2
    expected = np.sign(shifts[None] - shifts[:, None]) * np.sign(x - middles[..., None]).sum(-1) / 2
    assert np.array_equal(ell.pairwise(x, family(shifts, 1.3)), expected)


@pytest.mark.parametrize("j", [1.5, 2, 3])
@seeds
def test_the_histogram_beats_every_step_density_by_its_distance(j, seed):
    random = np.random.default_rng(seed)
    x, edges = random.beta(2, 3, 80), np.array([0, 0.2, 0.3, 0.7, 1])
    heights = np.vstack(
        [np.histogram(x, edges, density=True)[0], random.dirichlet(np.ones(4), 5) / np.diff(edges)]
    )
    norms = (np.abs(heights - heights[0]) ** j @ np.diff(edges)) ** (1 / j)
    row = ell.pairwise(x, ell.Histogram(edges, heights), loss=ell.Lp(j, 2.0))[0]
    np.testing.assert_allclose(row, -len(x) * norms / (4 * 2 ** (j - 1)), atol=1e-4)


@seeds
def test_the_empirical_measure_beats_every_other_by_its_distance(seed):
    probs = categoricals(seed)
    x = np.repeat(np.arange(5), np.round(12 * probs[0]).astype(int))
    distances = np.abs(np.cumsum(probs - probs[0], 1)).sum(1)
    row = ell.pairwise(x, ell.Categorical(probs), loss=ell.Wasserstein(0, 4))[0]
    np.testing.assert_allclose(row, -len(x) * distances / (4 * 4), atol=1e-9)


@seeds
def test_closed_form_distances(seed):
    shift, rates = np.random.default_rng(seed).uniform(0, 3, (2, 6))
    np.testing.assert_allclose(
        ell.distance(ell.Normal(0, 2), ell.Normal(2 * shift, 2)), 2 * stats.norm.cdf(shift / 2) - 1
    )
    np.testing.assert_allclose(
        ell.distance(ell.Cauchy(0, 2), ell.Cauchy(2 * shift, 2)), 2 / np.pi * np.arctan(shift / 2)
    )
    np.testing.assert_allclose(
        ell.distance(ell.Uniform(0, 1), ell.Uniform(shift, shift + 1)), np.minimum(shift, 1)
    )
    hellinger = ell.distance(ell.Poisson(2), ell.Poisson(rates), loss="hellinger")
    np.testing.assert_allclose(hellinger, 1 - np.exp(-((np.sqrt(2) - np.sqrt(rates)) ** 2) / 2), atol=1e-10)


@seeds
def test_tv_chooses_as_devroye_and_lugosi_do(seed):
    x, candidates = with_outliers(51, seed), scattered_normals(8, seed)
    matrix, twins = ell.pairwise(x, candidates), [stats.norm(dist.loc, dist.scale) for dist in candidates]
    for i, j in zip(*np.triu_indices(8, 1), strict=True):
        p, q = twins[i], twins[j]
        share, under_p, under_q = (
            np.mean(p.logpdf(points) > q.logpdf(points))
            for points in (x, p.ppf(levels(20_000)), q.ppf(levels(20_000)))
        )
        assert (matrix[i, j] > 0) == (abs(under_q - share) < abs(under_p - share))
