"""The lazy search against the dense matrix."""

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import jax_ell as ell
from tests.families import Gumbel
from tests.helpers import LOSSES, normal_scores, scattered_normals, with_outliers

every_loss = pytest.mark.parametrize("loss", LOSSES.values(), ids=LOSSES)
GRID = ell.grid(ell.Normal, loc=np.linspace(-2, 3, 17), scale=np.geomspace(0.3, 4, 13))


def assert_equals_dense(x, candidates, loss="tv", epsilon=0.0, **options):
    matrix = ell.pairwise(x, candidates, loss=loss, **options)
    maxima = matrix.max(1)
    result = ell.select(x, candidates, loss=loss, epsilon=epsilon, **options)
    assert result.index == maxima.argmin()
    assert result.criterion == pytest.approx(maxima.min(), rel=1e-12, abs=1e-12)
    assert result.challenger_index == matrix[result.index].argmax()
    assert np.array_equal(result.minimizers, maxima <= maxima.min() + epsilon)
    return result


@every_loss
@pytest.mark.parametrize("seed", range(3))
def test_equals_dense_on_grids_shuffles_duplicates_and_scatter(loss, seed):
    random = np.random.default_rng(seed)
    x = with_outliers(101, seed)
    duplicated = GRID[random.permutation(np.tile(random.choice(len(GRID), 73), 3))]
    for candidates in GRID, GRID[random.permutation(len(GRID))], duplicated, scattered_normals(211, seed):
        assert_equals_dense(x, candidates, loss, epsilon=0.7 * seed)


@every_loss
@pytest.mark.parametrize("seed", range(3))
def test_duplicates_get_identical_rows_so_the_first_wins(loss, seed):
    order = np.random.default_rng(seed).permutation(np.tile(np.arange(73), 3))
    x, candidates = with_outliers(101, seed), scattered_normals(73, seed)[order]
    matrix = ell.pairwise(x, candidates, loss=loss)
    first = np.argmax(order[:, None] == order[None], axis=1)
    assert np.array_equal(matrix, matrix[first])
    index = ell.select(x, candidates, loss=loss).index
    assert first[index] == index


@every_loss
def test_exact_symmetry_is_settled_as_the_dense_matrix_settles_it(loss):
    candidates = ell.grid(ell.Normal, loc=(np.arange(20) - 9.5) / 4, scale=np.arange(1, 11) / 4)
    scores = normal_scores(100)[50:]
    for half in scores, scores / 5 + 1.5:
        assert_equals_dense(np.concatenate([-half, half]), candidates, loss)


def test_a_flat_criterion_gives_the_lowest_index_without_confirming_every_tie():
    candidates = ell.grid(ell.Normal, loc=np.linspace(-1, 5, 241), scale=1)
    result = assert_equals_dense([0.01, 0.02, 3.01, 3.02], candidates)
    assert result.minimizers.sum() > 100
    assert result.pairs_evaluated < 20 * len(candidates)


@pytest.mark.parametrize("count", [1, 2, 3, 9, 65, 257, 1031])
@pytest.mark.parametrize("loss", ["tv", "rho"])
def test_sizes_that_no_tile_divides(count, loss):
    assert_equals_dense(with_outliers(131, count), scattered_normals(count, count), loss)


@pytest.mark.parametrize("loss", ["tv", "hellinger"])
def test_several_panels_and_blocks(loss):
    x, candidates = with_outliers(2203, 0, at=300), scattered_normals(2111, 0)
    maxima = ell.pairwise(x, candidates, loss=loss).max(1)
    np.testing.assert_allclose(ell.criterion(x, candidates, loss=loss), maxima, rtol=1e-12)
    np.testing.assert_allclose(
        ell.criterion(x, candidates, loss=loss, at=[5, -1, 700]), maxima[[5, -1, 700]], rtol=1e-12
    )
    assert ell.select(x, candidates, loss=loss).index == maxima.argmin()


@pytest.mark.parametrize("outlier", [40, 1e3, 1e6, 1e12])
def test_gross_outliers_do_not_tie_under_rho(outlier):
    x = np.append(with_outliers(60, 0), np.linspace(outlier, 2 * outlier, 67))
    log_densities = stats.norm.logpdf(x, GRID.loc[:, None], GRID.scale[:, None])
    expected = np.tanh((log_densities[None] - log_densities[:, None]) / 4).sum(-1) / 2
    np.testing.assert_allclose(ell.pairwise(x, GRID, loss="rho"), expected, atol=1e-4)
    assert_equals_dense(x, GRID, "rho")


@pytest.mark.parametrize(
    "candidates",
    [
        ell.grid(ell.Gamma, shape=np.geomspace(0.5, 6, 15), rate=np.geomspace(0.3, 4, 14)),
        ell.grid(ell.StudentT, df=[1, 3, 10], loc=np.linspace(0, 3, 9), scale=np.geomspace(0.3, 4, 8)),
        ell.grid(Gumbel, loc=np.linspace(0, 3, 15), scale=np.geomspace(0.3, 4, 14)),
        ell.Uniform(np.arange(200) / 64 - 1, np.arange(200) / 64 + 1),
        ell.grid(ell.NegativeBinomial, size=np.geomspace(0.5, 20, 15), prob=np.linspace(0.2, 0.95, 14)),
    ],
    ids=lambda candidates: type(candidates).__name__,
)
def test_equals_dense_for_other_families(candidates):
    x = np.append(np.random.default_rng(0).gamma(3, 0.5, 90), [-4, 30, 31])
    assert_equals_dense(np.round(x) if candidates.discrete else x, candidates)


def test_a_union_keeps_its_order_and_returns_a_plain_family():
    x = np.random.default_rng(0).exponential(0.5, 120)
    result = assert_equals_dense(x, [GRID[:100], ell.Exponential([1, 2, 3]), GRID[100], GRID[:0], GRID[101:]])
    assert result.index == 101
    assert result.dist == ell.Exponential(2)


@every_loss
def test_weights_are_multiplicities(loss):
    random = np.random.default_rng(0)
    x, counts = with_outliers(50, 0), random.integers(0, 4, 50)
    weighted = ell.pairwise(x, GRID, loss=loss, weights=counts)
    np.testing.assert_allclose(weighted, ell.pairwise(np.repeat(x, counts), GRID, loss=loss), atol=1e-9)
    np.testing.assert_allclose(ell.pairwise(x, GRID, loss=loss, weights=counts / 7), weighted / 7, atol=1e-5)
    assert assert_equals_dense(x, GRID, loss, weights=counts).n == counts.sum()


@pytest.mark.parametrize("name", LOSSES)
@pytest.mark.parametrize(("offset", "unit"), [(1.7e9, 1), (0, 1e-9), (0, 1e12)])
def test_the_estimate_follows_the_units(name, offset, unit):
    x = with_outliers(101, 4)
    loss = ell.Wasserstein(offset - 5 * unit, offset + 20 * unit) if name == "wasserstein" else LOSSES[name]
    moved = ell.select(offset + unit * x, ell.Normal(offset + unit * GRID.loc, unit * GRID.scale), loss=loss)
    assert moved.index == ell.select(x, GRID, loss=LOSSES[name]).index
    assert moved.dist.loc == offset + unit * GRID.loc[moved.index]


def test_a_large_offset_keeps_float64_accuracy():
    x = 1.7e9 + 7 + np.arange(-20, 21)
    assert ell.select(
        x, ell.grid(ell.Normal, loc=1.7e9 + np.arange(200) / 4, scale=14)
    ).dist.loc == pytest.approx(1700000007, abs=0.5, rel=0)


def test_accepts_lists_jax_arrays_and_pandas():
    x = np.round(with_outliers(64, 0) * 8) / 8
    forms = x.tolist(), jax.numpy.asarray(x), pd.Series(x), pd.DataFrame({"x": x})
    assert {int(ell.select(form, GRID).index) for form in forms} == {int(ell.select(x, GRID).index)}


def test_omitting_nan_equals_removing_it():
    x = with_outliers(64, 0)
    holed = ell.select(np.append(x, np.nan), GRID, nan_policy="omit")
    assert (holed.n, holed.criterion) == (64, ell.select(x, GRID).criterion)


@pytest.mark.parametrize("shuffled", [False, True])
def test_a_large_grid_takes_few_pairs(shuffled):
    candidates = ell.grid(ell.Normal, loc=np.linspace(-3, 8, 300), scale=np.geomspace(0.2, 5, 300))
    if shuffled:
        candidates = candidates[np.random.default_rng(0).permutation(len(candidates))]
    x = with_outliers(5000, 0)
    result = ell.select(x, candidates)
    assert result.pairs_evaluated < 8 * len(candidates)
    close = (np.abs(candidates.loc - result.dist.loc) < 0.2) & (
        np.abs(candidates.scale - result.dist.scale) < 0.1
    )
    assert ell.criterion(x, candidates, at=close).min() == result.criterion


def test_new_sizes_rarely_compile(caplog):
    with jax.log_compiles():
        for n in range(100, 130):
            ell.select(with_outliers(n, n), ell.Laplace(np.linspace(-1, 1, n - 60), 1), loss="kl")
            ell.select(with_outliers(n, n), ell.Laplace(np.linspace(-1, 1, 40), 1), loss="kl")
    assert 1 <= sum(message.startswith("Compiling") for message in caplog.messages) <= 4
    assert jax.numpy.ones(1).dtype == np.float32
