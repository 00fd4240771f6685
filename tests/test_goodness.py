import jax
import numpy as np
import pytest
from scipy import stats

import jax_ell as ell
from tests.helpers import levels, normal_scores

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=1000)
STANDARD = ell.Normal(0, 1)
PLANE = ell.MultivariateNormal([1, 2], [[1, 0.5], [0.5, 2]])


def test_published_thresholds():
    edges = np.array([-1.5, -0.5, 0, 0.7, 2])
    shares = np.diff(stats.norm.cdf(edges), prepend=0, append=1)
    result = ell.goodness_of_fit(X, STANDARD, method="asymptotic", partition=edges)
    assert result.statistic == pytest.approx(np.abs(np.bincount(np.digitize(X, edges)) / 1000 - shares).sum())
    deviation = np.sqrt((1 - 2 / np.pi) / 1000)
    assert result.threshold == pytest.approx(np.sqrt(2 / np.pi * 6 / 1000) + deviation * stats.norm.ppf(0.95))
    np.testing.assert_allclose(result.cells.expected, 1000 * shares)
    strong = ell.goodness_of_fit(X, STANDARD, method="strong", partition=25)
    assert strong.threshold == pytest.approx(1.1775 * np.sqrt(25 / 1000))


def test_pvalue_on_two_cells_is_the_binomial_one():
    result = ell.goodness_of_fit([-1] * 6 + [1] * 14, STANDARD, partition=[0], resamples=99_999)
    assert result.pvalue == pytest.approx(stats.binomtest(6, 20).pvalue, abs=0.004)


@pytest.mark.parametrize(
    ("draw", "null", "runs"),
    [
        (lambda random: random.normal(size=10), STANDARD, 300),
        (lambda random: random.normal(0, 1, 2000).round(1), STANDARD, 300),
        (lambda random: random.poisson(2, 30), ell.Poisson(2), 300),
        (lambda random: random.normal(5, 3, 60), ell.Normal, 100),
        (lambda random: random.normal(5, 3, 2000).round(), ell.Normal, 100),
        (lambda random: random.poisson(2, 60), ell.Poisson, 100),
    ],
)
def test_pvalues_are_about_uniform(draw, null, runs):
    random = np.random.default_rng(1)
    pvalues = np.array(
        [ell.goodness_of_fit(draw(random), null, resamples=39, key=k).pvalue for k in range(runs)]
    )
    assert (pvalues <= 0.05).sum() <= stats.binom.ppf(0.99, runs, 0.05)
    # Without refitting, those of a family would crowd towards 1.
    assert 0.4 < pvalues.mean() < 0.65


@pytest.mark.parametrize("partition", [None, "cubic", 12, ell.Cubic(0.5), [-1, 0, 1]], ids=str)
def test_a_wrong_law_or_family_is_rejected(partition):
    x = np.random.default_rng(3).exponential(size=100) - 1
    for null in STANDARD, ell.Normal:
        result = ell.goodness_of_fit(x, null, partition=partition, resamples=79)
        assert result.reject
        assert result.cells.difference.abs().sum() == pytest.approx(result.statistic, abs=1e-5)
        assert not ell.goodness_of_fit(normal_scores(100), null, partition=partition, resamples=79).reject


def test_a_family_follows_the_units_and_is_not_blinded_by_an_enormous_value():
    result = ell.goodness_of_fit(1.7e9 + np.append(normal_scores(99), 1e17), ell.Normal, resamples=79)
    assert not result.reject and abs(result.dist.loc - 1.7e9) < 0.1 and result.dist.scale < 1.2
    bimodal = np.append(normal_scores(99) + 6 * (np.arange(99) % 2), 1e17) * 1e-9
    assert ell.goodness_of_fit(bimodal, ell.Normal, resamples=79).reject


def test_impossible_values_count_in_full():
    result = ell.goodness_of_fit(np.append(stats.poisson.ppf(levels(900), 3), [2.5, -1] * 50), ell.Poisson(3))
    assert result.reject and result.cells.observed.iloc[-1] == 100 and result.cells.expected.iloc[-1] == 0
    assert "impossible" in result.plot().get_title("right")


def test_a_rare_outcome_gets_its_own_cell():
    assert ell.goodness_of_fit([0, 1], ell.Categorical([0.002, 0.998]), weights=[100, 9900]).reject


def test_coarse_values_are_not_taken_as_rounded():
    assert ell.goodness_of_fit(np.repeat([-1, 0, 1], [31, 38, 31]), STANDARD).reject


def test_several_dimensions():
    x = PLANE.sample(0, 600)
    for null in PLANE, ell.MultivariateNormal:
        assert not ell.goodness_of_fit(x, null, resamples=199).reject
        assert not ell.goodness_of_fit(x.round(1), null, resamples=199).reject
    assert ell.goodness_of_fit(x, ell.Normal([1, 2], np.sqrt([1, 2])), resamples=199).reject
    assert ell.goodness_of_fit(RANDOM.standard_t(3, (600, 2)), ell.MultivariateNormal, resamples=199).reject
    result = ell.goodness_of_fit(x + 0.3, PLANE, partition=[[1], [2]], method="asymptotic")
    orthant = stats.multivariate_normal.cdf([0, 0], cov=PLANE.cov)
    assert result.reject and result.cells.expected[0] / 600 == pytest.approx(orthant, abs=0.01)
    assert len(result.plot().collections[0].get_paths()) == 4


def test_counts_equal_the_data():
    for cells in [-1, 0, 2], ell.Cubic(0.25), ell.partition(RANDOM.normal(size=99)), np.sign:
        counted = ell.count_cells(iter(np.split(X, 5)), cells)
        assert repr(ell.goodness_of_fit(counted, STANDARD)) == repr(
            ell.goodness_of_fit(X, STANDARD, partition=cells)
        )


def test_the_distribution_may_be_traced():
    test = jax.vmap(lambda loc: ell.goodness_of_fit(X, ell.Normal(loc, 1), resamples=99))
    assert test(np.array([0.0, 0.5])).reject.tolist() == [False, True]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ell.goodness_of_fit([], STANDARD), "x is empty"),
        (lambda: ell.goodness_of_fit(X, PLANE), "x has dimension 1"),
        (lambda: ell.goodness_of_fit(X.reshape(-1, 2), STANDARD), "x has dimension 2"),
        (lambda: ell.goodness_of_fit(X.reshape(-1, 2), ell.Gamma), "family on the line"),
        (lambda: ell.goodness_of_fit(X, "normal"), "dist must be a distribution"),
        (lambda: ell.goodness_of_fit(X, ell.Normal, method="strong"), "for a known distribution"),
        (lambda: ell.goodness_of_fit(X, STANDARD, fixed={"loc": 0}), "'fixed' is no option"),
        (lambda: ell.goodness_of_fit(np.c_[X, 2 * X], ell.MultivariateNormal), "on a subspace"),
        (lambda: ell.goodness_of_fit(ell.count_cells(X, [0]), ell.Normal), "not to counts"),
    ],
)
def test_bad_input_is_refused_by_name(call, message):
    with pytest.raises(ValueError, match=message):
        call()
