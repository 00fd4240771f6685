import itertools
import json

import jax
import numpy as np
import pytest
import pywt
from scipy import stats
from typer.testing import CliRunner

import jax_ell as ell
from benchmarks.shapes import SHAPES
from jax_ell.cli import app
from tests.helpers import levels, normal_scores

RANDOM = np.random.default_rng(0)
X, OTHER = RANDOM.normal(size=(2, 300, 3)) * [[[1]], [[1.3]]]


def density(result):
    return lambda x: np.exp(result.dist.log_prob(x))


def assert_identity(x, estimate, rival, j):
    """T(p̂, q) = −n‖p̂ − q‖ⱼ/(4Rʲ⁻¹)."""
    loss = ell.Lp(j, R=2.0)
    distance = ell.distance(estimate, rival, loss=loss)
    statistic = ell.pairwise(x, [estimate, rival], loss=loss)[0, 1]
    assert distance > 0.01 and statistic == pytest.approx(-len(x) * distance / 4 / 2 ** (j - 1), rel=1e-6)
    return distance


@pytest.mark.parametrize(("columns", "j"), [(1, 1.5), (2, 3), (3, 2)])
def test_a_histogram_is_numpys_and_beats_its_partition(columns, j):
    x, edges = X[:, :columns], [[-6, -1, -0.2, 0, 0.5, 2, 6]] + [np.linspace(-6, 6, 9)] * (columns - 1)
    result, rival = (ell.histogram(each[:, :columns], bins=edges, loss=ell.Lp(j)) for each in (X, OTHER))
    np.testing.assert_allclose(result.heights, np.histogramdd(x, edges, density=True)[0])
    np.testing.assert_allclose(ell.histogram(x, bins=7).heights, np.histogramdd(x, 7, density=True)[0])
    volumes = np.prod(np.meshgrid(*map(np.diff, edges), indexing="ij"), 0)
    expected = (volumes * abs(result.heights - rival.heights) ** j).sum() ** (1 / j)
    assert assert_identity(x, result.dist, rival.dist, j) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        (1, {"basis": "haar"}),
        (1, {}),
        (2, {"basis": "coif1"}),
        (3, {}),
        (2, {"basis": "cosine", "origin": -3, "width": 6}),
        (
            1,
            {
                "basis": lambda k, t: (2 * k + 1) ** 0.5 * np.polynomial.Legendre.basis(k)(2 * t - 1),
                "origin": 0,
                "width": 1,
            },
        ),
    ],
)
def test_a_projection_beats_its_space(columns, options):
    dist, rival = (ell.wavelet_density(each[:, :columns], level=1, **options).dist for each in (X, OTHER))
    assert_identity(X[:, :columns], dist, rival, 2)
    shaken = dist.with_coefficients(dist.coefficients + 0.03 * RANDOM.normal(size=dist.coefficients.shape))
    assert_identity(X[:, :columns], dist, shaken, 2)


def test_the_coefficients_are_the_means_of_the_scaling_function():
    dist = ell.wavelet_density(X[:, :2], level=1, basis="db3").dist
    phi, _, t = pywt.Wavelet("db3").wavefun(14)
    values = np.interp(2 * X[:, None, :2] - dist.cells, t, phi, 0, 0).prod(-1)
    np.testing.assert_allclose(dist.coefficients[:, 0], values.mean(0), atol=3e-4)
    assert values.any(0).all()


def test_a_signed_estimate_is_an_ordinary_distribution():
    dist, t = ell.wavelet_density(X[:, 0], level=2).dist, 16 * levels(8191) - 8
    signed, proper = dist.density(t), dist.proper().density(t)
    assert signed.min() < 0 and (signed.mean(), proper.mean()) == pytest.approx((1 / 16, 1 / 16), rel=1e-4)
    np.testing.assert_allclose(np.exp(dist.log_prob(t)), proper, atol=1e-12)
    np.testing.assert_allclose(dist.cdf(t + 8 / 8191), np.cumsum(proper) * 16 / 8191, atol=1e-4)
    assert dist.cdf(dist.quantile(0.3)) == pytest.approx(0.3)
    assert dist.mean() == pytest.approx(np.average(t, weights=proper), abs=1e-4)
    assert stats.kstest(dist.sample(0, 2**13), dist.cdf).pvalue > 0.01
    normal = stats.norm.pdf(t)
    for each, values in (dist, signed), (dist.proper(), proper):
        assert ell.distance(each, ell.Normal(0, 1), loss="l2") ** 2 == pytest.approx(
            16 * np.mean((values - normal) ** 2), rel=1e-3
        )
    signs = np.sign(stats.norm.pdf(OTHER[:, 0]) - np.exp(dist.log_prob(OTHER[:, 0])))
    expected = (signs.sum() - 300 * 16 * np.mean(np.sign(normal - proper) * np.maximum(normal, proper))) / 2
    assert ell.compare(OTHER[:, 0], dist, ell.Normal(0, 1)).statistic == pytest.approx(expected, abs=0.3)


def test_estimates_in_the_plane_sample_plot_and_compete():
    x = X[:, :2] * [1, 3]
    results = ell.wavelet_density(x, level=[0, -1.5]), ell.histogram(x, bins=6)
    points = np.stack(np.meshgrid(*[20 * levels(256) - 10] * 2), -1).reshape(-1, 2) * [1, 3]
    for result in results:
        heights = density(result)(points)
        assert heights.mean() * 1200 == pytest.approx(1, abs=0.02)
        np.testing.assert_allclose(result.dist.sample(0, 2**14).std(0), result.dist.std(), rtol=0.02)
        np.testing.assert_allclose(result.dist.mean(), heights @ points / heights.sum(), atol=0.05)
    assert results[0].plot(x).get_xlabel() == "0"
    wrong = ell.MultivariateNormal([0, 0], np.eye(2))
    assert ell.select(OTHER[:, :2] * [0.8, 2.4], [wrong, results[0].dist]).index == 1


@pytest.mark.parametrize("loss", ["tv", "hellinger", "rho", "kl", ell.Lp(3)], ids=str)
def test_a_table_of_candidates_agrees_with_the_general_path(loss):
    x, edges = X[:, 0], np.array([-5, -1, 0, 0.5, 5])
    coarse = ell.histogram(OTHER[:, 0], bins=edges).dist
    fine = ell.Histogram(np.linspace(-5, 5, 101), np.exp(coarse.log_prob(10 * levels(100) - 5)))
    rivals = [ell.Normal(0, 1), ell.Uniform(-4.5, 4)]
    np.testing.assert_allclose(
        ell.pairwise(x, [fine, *rivals], loss=loss), ell.pairwise(x, [coarse, *rivals], loss=loss), atol=6e-3
    )


def test_a_kernel_estimate_is_scipys():
    x = X[:, 0]
    expected = stats.gaussian_kde(x, 0.3 / x.std(ddof=1))(x)
    np.testing.assert_allclose(density(ell.kernel_density(x, bandwidth=0.3))(x), expected, rtol=3e-3)


def test_the_besov_level_is_that_of_corollary_5():
    for s, alpha, r, columns in itertools.product((2, 4), (0.5, 2), (0.01, 30), (1, 2)):
        result = ell.wavelet_density(
            X[:, :columns], basis="haar", smoothness=alpha, integrability=s, radius=r
        )
        bound = max(1, (300 * r ** (s / (s - 1))) ** ((s - 1) / (columns * (s - 1) + s * alpha)))
        assert np.all(2**result.level <= bound) and np.all(bound < 2 ** (result.level + 1))


@pytest.mark.parametrize(
    "estimator", [ell.histogram, ell.wavelet_density, ell.kernel_density, ell.monotone_density]
)
def test_automatic_choices_follow_units_and_survive_awkward_data(estimator):
    x, counts = np.sort(X[:, 0]), np.resize([0, 1, 3], 300)
    plain, moved = estimator(x), estimator(1.7e9 + 1e3 * x)
    np.testing.assert_allclose(
        density(moved)(1.7e9 + 1e3 * OTHER[:, 0]) * 1e3, density(plain)(OTHER[:, 0]), atol=2e-3
    )
    assert estimator(x, weights=counts).method == estimator(x.repeat(counts)).method
    assert estimator(np.append(x, np.nan), nan_policy="omit").method == plain.method

    wild = estimator(np.append(levels(99), 1e17))
    assert wild.outside == pytest.approx(0.01) and wild.dist.mean() == pytest.approx(0.5, abs=0.03)
    for tiny in [3], [7] * 20, [1, 2], [7] * 8 + [5, 6.5, 9, 40], np.round(2 * normal_scores(400)):
        dist = estimator(tiny).dist
        assert dist.is_valid() and np.exp(dist.log_prob(np.median(tiny))) < 1.5


def test_holdout_is_select_on_the_rest():
    built = []

    def rivals(x):
        built.append(x)
        return [ell.histogram(x, bins=k).dist for k in (2, 8, 80)]

    x = X[:, 0]
    result = ell.holdout(x, {"bins": rivals, "flat": ell.Uniform(-4, 4)}, fraction=0.5, refit=False)
    expected = ell.select(np.setdiff1d(x, built[0]), [*rivals(built[0]), ell.Uniform(-4, 4)])
    assert len(built[0]) == 150 and (result.index, result.method) == (1, "bins[1]") and expected.index == 1
    assert result.criterion == pytest.approx(expected.criterion)
    np.testing.assert_array_equal(result.dist.heights, expected.dist.heights)
    assert (
        ell.holdout(x, [ell.monotone_density, lambda x, w: ell.Normal(np.average(x, weights=w), 1)]).index
        == 1
    )


def test_the_default_choice_beats_scipys_kernel(tmp_path):
    for name in "spike", "Cauchy", "steps", "exponential, 5% scattered":
        shape = SHAPES[name]
        result = ell.holdout(x := shape.draw(1000, 7))
        assert shape.error(density(result)) < 0.6 * shape.error(stats.gaussian_kde(x))
    result.save(tmp_path / "fit.json")
    assert ell.load(tmp_path / "fit.json").to_frame().equals(result.to_frame())


def test_a_histogram_with_edges_can_be_traced():
    def first_height(weights, x=X[:, 0]):
        return ell.histogram(x, bins=2, range=(-5, 5), weights=weights).heights[0]

    below = X[:, 0] < 0
    np.testing.assert_allclose(jax.grad(first_height)(np.ones(300)), (below - below.mean()) / 1500, atol=1e-8)
    assert np.isnan(jax.jit(first_height)(np.ones(300), np.where(below, np.inf, 0)))
    with pytest.raises(ValueError, match="cannot run under jit"):
        jax.jit(ell.wavelet_density)(X[:, 0])


def test_the_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savetxt("x.csv", X[:, :2], delimiter=",", header="a,b", comments="")

    def run(line):
        return CliRunner().invoke(app, ["density", "x.csv", *line.split()], catch_exceptions=False).stdout

    record = json.loads(run("--column a --json --plot a.png --save a.json"))
    dist = ell.load("a.json").dist
    np.testing.assert_allclose(record["curve"]["density"], np.exp(dist.log_prob(record["curve"]["x"])))
    assert record["method"] == ell.holdout(X[:, 0]).method and (tmp_path / "a.png").stat().st_size
    assert "4 × 4 bins" in run("--column a --column b --bins 4") and "Left out" in run("--column a --start 0")
    with pytest.raises(ValueError, match="--bins does not apply to --method kernel"):
        run("--method kernel --bins 3")


@pytest.mark.parametrize(
    ("estimator", "options", "message"),
    [
        (ell.histogram, {"bins": 0}, "bins must be a whole number"),
        (ell.histogram, {"bins": 10**9}, "the limit is"),
        (ell.histogram, {"bins": [1, 0]}, "strictly increasing"),
        (ell.histogram, {"bins": [50, 60]}, "no observation is in the bins"),
        (ell.histogram, {"loss": "wasserstein"}, "loss must be"),
        (ell.histogram, {"pieces": 2, "bins": 3}, "leave out bins"),
        (ell.histogram, {"weights": -np.ones(300)}, "weights must be finite and non-negative"),
        (ell.wavelet_density, {"basis": "bior2.2"}, "must be orthogonal"),
        (ell.wavelet_density, {"basis": "fourier"}, "unknown basis"),
        (ell.wavelet_density, {"basis": lambda k, t: t**k}, "must be orthonormal"),
        (ell.wavelet_density, {"level": 1, "smoothness": 1}, "not both"),
        (ell.wavelet_density, {"level": 80}, "too narrow"),
        (ell.kernel_density, {"bandwidth": 0}, "must be a positive number"),
        (ell.monotone_density, {"start": 9}, "no observation is above"),
        (ell.holdout, {"estimators": [stats.gaussian_kde]}, "must return a result or distributions"),
        (ell.holdout, {"fraction": 1}, "fraction must be below 1"),
    ],
)
def test_bad_input_is_named(estimator, options, message):
    with pytest.raises(ValueError, match=message):
        estimator(X[:, 0], **options)
