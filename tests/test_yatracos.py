import jax
import numpy as np
import pytest
from scipy import optimize, stats

import jax_ell as ell
from jax_ell.engine.search import one_sided_minimax
from tests.helpers import scattered_normals, with_outliers


def brute_force(heights, masses, observed, heights_at_data):
    """Every candidate's Δ, from its masses on cells over which the order of the densities is constant."""
    sets = (heights[:, None] > heights).reshape(-1, heights.shape[1])
    shares = (heights_at_data[:, None] > heights_at_data).reshape(len(sets), -1) @ observed
    return np.abs(masses @ sets.T - shares).max(1)


def on_a_grid(log_density, cdf, x, edges):
    heights, masses = log_density(edges[:-1] / 2 + edges[1:] / 2), np.diff(cdf(edges))
    return brute_force(heights, masses, np.full(len(x), 1 / len(x)), log_density(x))


@pytest.mark.parametrize("seed", range(4))
def test_normals_equal_brute_force_and_meet_the_bound(seed):
    x, candidates = with_outliers(100, seed), scattered_normals(14, seed)
    twin = stats.norm(candidates.loc[:, None], candidates.scale[:, None])
    edges = np.linspace(-20, 20, 80_001)
    deviations = on_a_grid(twin.logpdf, twin.cdf, x, edges)
    result = ell.minimum_distance(x, candidates)
    assert result.criterion == pytest.approx(deviations.min(), abs=5e-4)
    assert deviations[result.index] == pytest.approx(deviations.min(), abs=5e-4)

    larger, smaller = (stats.norm(each.loc, each.scale) for each in result.witnesses)
    inside = larger.logpdf(edges[1:]) > smaller.logpdf(edges[1:])
    gap = np.diff(twin.cdf(edges))[result.index] @ inside - np.mean(larger.logpdf(x) > smaller.logpdf(x))
    assert abs(gap) == pytest.approx(result.criterion, abs=1e-3)

    masses, truth = (
        np.diff(twin.cdf(edges)),
        np.diff(0.9 * stats.norm.cdf(edges) + 0.1 * stats.norm.cdf(edges, 8)),
    )
    own = brute_force(twin.logpdf(edges[1:]), truth[None], np.full(100, 0.01), twin.logpdf(x))[0]
    errors = np.abs(masses - truth).sum(1)
    assert errors[result.index] <= 3 * errors.min() + 4 * own + 3 / 200


def test_a_union_with_mixtures_and_jumps_equals_brute_force():
    random = np.random.default_rng(0)
    mixtures = ell.NormalMixture([0.4, 0.6], random.normal(0, 2, (6, 2)), random.uniform(0.5, 2, (6, 2)))
    boxes = ell.Uniform([-2, -1, -3], [2, 4, 1])

    def stacked(name):
        return lambda x: np.concatenate([getattr(each, name)(x[:, None]).T for each in (mixtures, boxes)])

    for seed in range(3):
        x = np.random.default_rng(seed).uniform(-2, 2 + seed, 100)
        deviations = on_a_grid(stacked("log_prob"), stacked("cdf"), x, np.linspace(-20, 20, 40_001))
        result = ell.minimum_distance(x, [mixtures, boxes])
        assert (result.index, result.criterion) == (
            deviations.argmin(),
            pytest.approx(deviations.min(), abs=5e-4),
        )


def test_tied_histograms_need_both_sets_of_each_pair():
    for seed in range(40):
        random = np.random.default_rng(seed)
        probs, x = random.multinomial(8, np.ones(5) / 5, 9) / 8, random.integers(5, size=16)
        deviations = brute_force(probs, probs, np.bincount(x, minlength=5) / 16, probs)
        for candidates, data in (ell.Categorical(probs), x), (ell.Histogram(np.arange(6), probs), x + 0.5):
            result = ell.minimum_distance(data, candidates)
            assert (result.index, result.criterion) == (
                deviations.argmin(),
                pytest.approx(deviations.min(), abs=1e-9),
            )


def test_the_search_is_lazy_and_exact():
    search = jax.jit(lambda table, rows: one_sided_minimax(lambda i, j: table[i, j], 200, rows, 5000, 64))
    for seed, rows in enumerate([1, 2, 37, 200, 200]):
        random = np.random.default_rng(seed)
        table = (
            np.abs(random.normal(size=(200, 3)) @ random.normal(size=(3, 5000))).round().astype(np.float32)
        )
        found = search(table, rows)
        assert (found.index, found.criterion) == (table[:rows].max(1).argmin(), table[:rows].max(1).min())
    assert found.pairs < table.size / 10


def test_one_candidate_weights_and_far_outliers():
    assert ell.minimum_distance([1.0, 2.0], ell.Normal(0, 1)).criterion == 0
    candidates, x = scattered_normals(14, 0), with_outliers(100, 0, at=1e17).round(1)
    values, counts = np.unique(x, return_counts=True)
    result = ell.minimum_distance(values, candidates, weights=counts)
    assert repr(result) == repr(ell.minimum_distance(x, candidates))
    assert result.criterion == ell.minimum_distance(np.minimum(x, 1e4), candidates).criterion


def test_vmap_agrees_and_flags_bad_data():
    candidates, x = scattered_normals(14, 0), with_outliers(100, 0)
    batch = jax.jit(jax.vmap(lambda x: ell.minimum_distance(x, candidates)))(np.stack([x, x * np.nan]))
    assert batch.index.tolist() == [ell.minimum_distance(x, candidates).index, -1]
    assert np.isnan(batch.dist.loc[1]) and batch.status[1] == ell.Status.BAD_DATA


@pytest.mark.parametrize("seed", range(3))
def test_over_all_normals_it_nearly_minimises_kuipers_distance(seed, tmp_path):
    x = np.sort(np.random.default_rng(seed).normal(size=1000))

    def kuiper(parameters):
        gaps = stats.norm.cdf(x, *parameters) - np.arange(1000) / 1000
        return np.ptp(gaps) + 1 / 1000

    result, best = (
        ell.minimum_distance(x, ell.Normal),
        optimize.minimize(kuiper, [0, 1], method="Nelder-Mead"),
    )
    assert 0.7 * best.fun < result.criterion <= kuiper([result.dist.loc, result.dist.scale]) < 1.25 * best.fun
    moved = ell.minimum_distance(np.append(1.7e9 + x, 1e17), ell.Normal).dist
    assert abs(moved.loc - 1.7e9) < 0.15 and abs(moved.scale - 1) < 0.1
    result.save(tmp_path / "result.json")
    assert repr(ell.load(tmp_path / "result.json")) == repr(result)


def test_several_dimensions():
    locs = np.array([[x, y] for x in (-1, 0, 1, 3) for y in (0, 1, 2)])
    x = np.random.default_rng(0).normal([1, 2], 1, (500, 2))
    x[:50] = 40
    result = ell.minimum_distance(x, ell.MultivariateNormal(locs, np.eye(2)))
    assert result.dist.loc.tolist() == [1, 2] and 0.05 < result.criterion < 0.15


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ell.minimum_distance([], ell.Normal), "x is empty"),
        (lambda: ell.minimum_distance([1], []), "candidates is empty"),
        (lambda: ell.minimum_distance([1], scattered_normals(10**5, 0)), "too large to store"),
        (lambda: ell.minimum_distance([1], ell.Poisson([1, 1e9])), "more than 2²² integers"),
        (lambda: ell.minimum_distance([1], ell.Normal(0, 1), fixed={"loc": 0}), "need a family"),
        (lambda: ell.minimum_distance([1], ell.MultivariateNormal([0, 0], np.eye(2))), "x has dimension 1"),
    ],
)
def test_bad_input_is_refused_by_name(call, message):
    with pytest.raises(ValueError, match=message):
        call()
