import numpy as np
import pytest
from scipy import stats

import jax_ell as ell
from benchmarks.shapes import SHAPES, Shape
from jax_ell.estimators.densities.monotone import _criterion
from jax_ell.estimators.densities.observations import as_observations
from tests.helpers import shared_table

EXPONENTIAL = Shape([stats.expon()])


def error(shape, result):
    return shape.error(lambda x: np.exp(result.dist.log_prob(x)))


def test_with_a_start_it_is_grenanders_estimate_from_r():
    x = shared_table("coal_intervals").iloc[:, -1]
    result = ell.monotone_density(x, start=0)
    np.testing.assert_allclose(result.dist.edges[[0, 1, 2, 3, -2, -1]], [0, 4, 20, 34, 1643, 2366])
    np.testing.assert_allclose(
        result.dist.heights[[0, 1, 2, -1]], [0.010582, 0.0069444, 0.0056689, 7.3181e-6], rtol=1e-4
    )
    assert result.outside == pytest.approx(1 / 190) and result.dist.log_prob(4) == result.dist.log_prob(3)
    free = ell.monotone_density(x)
    assert -2 < free.start < 2 and free.dist.heights[0] < 0.02


@pytest.mark.parametrize(
    "outliers", [stats.uniform(-5, 5), stats.norm(-3, 0.01), stats.uniform(-20, 40), stats.uniform(-1.5, 1)]
)
def test_outliers_on_the_left_do_not_move_the_start(outliers):
    x = EXPONENTIAL._replace(share=0.05, outliers=outliers).draw(2000, 0)
    result, grenander = ell.monotone_density(x), ell.monotone_density(x, start=x.min())
    assert abs(result.start) < 0.02 and error(EXPONENTIAL, result) < 0.5 * error(EXPONENTIAL, grenander)


@pytest.mark.parametrize("share", [0, 0.05])
def test_an_unknown_start_costs_little(share):
    x = EXPONENTIAL._replace(share=share, outliers=stats.norm(30, 3)).draw(2000, 1)
    known = ell.monotone_density(x, start=0)
    assert known.criterion == 0 and error(EXPONENTIAL, ell.monotone_density(x)) < 1.1 * error(
        EXPONENTIAL, known
    )


def strongest_by_search(x, dist):
    """The greatest T over all challengers that tilt the two pieces a little, cap them and move the start."""
    edges = np.unique(np.concatenate([x - 1e-9, x + 1e-9, dist.edges]))
    widths, counts, left = np.diff(edges), np.histogram(x, edges)[0], edges[:-1]
    p = np.pad(dist.heights, 1)[dist.edges.searchsorted(left, "right")]
    first, second, start, cap = np.meshgrid(edges, edges, left, [0.1, 0.21, 0.5, 1], sparse=True)
    cap = np.where(
        cap == 0.5, 0.7 / np.maximum(dist.edges[1] - start, 1), cap
    )  # it keeps the first piece's mass
    tilts = np.where(left < np.where(left < dist.edges[1], first[..., None], second[..., None]), 1e-7, -1e-7)
    q = np.where(left >= dist.edges[-1], 1e-12, np.where(left < dist.edges[0], p.max(), p) + tilts)
    q = np.minimum(q, cap[..., None]) * (left >= start[..., None])
    moved = np.maximum(np.maximum(q - p, 0) @ widths, np.maximum(p - q, 0) @ widths)
    return (np.sign(q - p) @ (counts - len(x) * p * widths) - len(x) * moved).max() / 2


@pytest.mark.parametrize("seed", range(8))
def test_the_criterion_is_the_supremum(seed):
    random = np.random.default_rng(seed)
    x = np.append(random.exponential(size=10), -random.exponential(0.1, seed % 4 * 2))
    start = [0.2, -0.5, 0, 0.1][seed % 4]
    dist = ell.Histogram(start + np.array([0, 1, 2.5]), [0.7, 0.2])
    exact = _criterion(as_observations(x, None, "raise", ""), dist.edges, dist.heights, True)
    assert strongest_by_search(x, dist) == pytest.approx(exact, abs=1e-4)


def test_few_pieces():
    x = EXPONENTIAL.draw(2000, 2)
    result = ell.monotone_density(x, pieces=4)
    assert (
        len(result.dist.heights) == 4
        and (np.diff(result.dist.heights) < 0).all()
        and error(EXPONENTIAL, result) < 0.3
    )

    shape = SHAPES["steps"]._replace(share=0.05, outliers=stats.uniform(-30, 80))
    result = ell.histogram(x := shape.draw(3000, 0), pieces=4)
    np.testing.assert_allclose(result.edges, [0, 1, 4, 6, 6.5], atol=0.05)
    assert 30 < result.criterion < 90 and len(result.challenger.heights) <= 4
    assert result.criterion == pytest.approx(
        ell.compare(x, result.dist, result.challenger).statistic, abs=1e-3
    )
    assert ell.histogram([9.8, 10.1, 10, 10.3, 55], pieces=3).heights.max() < 10
