import jax
import numpy as np
import pytest
from scipy import stats

import jax_ell as ell
from tests.helpers import normal_scores, scattered_normals

P, Q = ell.Normal(0, 1), ell.Normal(1, 1)
X = normal_scores(100)
TV, H2 = 2 * stats.norm.cdf(0.5) - 1, 1 - np.exp(-1 / 8)


def test_choice_follows_the_sign():
    assert [int(ell.compare(X + shift, P, Q).choice) for shift in (0, 1)] == [0, 1]
    tie = ell.compare([0.5], P, Q)
    assert (tie.statistic, tie.choice) == (0, 0)


@pytest.mark.parametrize("contamination", [0, 0.03])
def test_tv_error_bound(contamination):
    far = TV - contamination
    expected = np.exp(-100 * (1 - 3 * contamination / far) ** 2 * far**2 / 2)
    assert ell.compare(X, P, Q, contamination=contamination).error_bound == pytest.approx(expected)


def test_nothing_is_promised_when_the_truth_may_be_far_from_both():
    assert ell.compare(X, P, Q, contamination=TV / 3).error_bound == 1
    assert ell.compare(X, P, P).error_bound == 1


@pytest.mark.parametrize("radius", [0, 0.002])
def test_hellinger_error_bound_uses_the_variance(radius):
    a1, a2, far = (np.sqrt(2) - 1) / 2, 1.5, (np.sqrt(H2) - np.sqrt(radius)) ** 2
    gamma = (3 + 2 * np.sqrt(2)) * radius / far
    expected = np.exp(-50 * far * a1 * (1 - gamma) ** 2 / ((1 - gamma) / 3 + (1 + gamma) * a2 / a1))
    assert ell.compare(X, P, Q, loss="hellinger", contamination=radius).error_bound == pytest.approx(expected)


@pytest.mark.parametrize("constant", [0.01, 1, 50])
def test_lp_error_bound_takes_its_constant_from_the_pair(constant):
    t = np.linspace(-9, 10, 100_001)
    gap = stats.norm.pdf(t) - stats.norm.pdf(t, 1)
    norm = np.sqrt(np.trapezoid(gap**2, t))
    expected = np.exp(-100 * norm**2 / (8 * (gap.max() / norm) ** 2))
    assert ell.compare(X, P, Q, loss=ell.Lp(2, constant)).error_bound == pytest.approx(expected, rel=1e-3)


def test_kl_promises_nothing_for_unbounded_ratios():
    assert ell.compare(X, P, Q, loss="kl").error_bound == 1
    result = ell.select(X, [P, Q], loss="kl")
    assert result.risk_bound() == np.inf
    assert result.assumptions.startswith("No bound applies")


def test_kl_bounds_for_bounded_ratios():
    pair = ell.Categorical([[0.5, 0.5], [0.25, 0.75]])
    least = min(stats.entropy(pair.probs[0], pair.probs[1]), stats.entropy(pair.probs[1], pair.probs[0]))
    a, a2 = 1, max(1 / 2, 1 / (8 * np.log(np.cosh(0.5))))
    margin = least / (2 * a)
    expected = np.exp(-max(200 * margin**2, 50 * margin / (1 / 3 + 2 * a * a2)))
    assert ell.compare([0, 1] * 50, *pair, loss="kl").error_bound == pytest.approx(expected)
    assert ell.select([0, 1] * 50, pair, loss="kl").risk_bound() < 1


def test_the_error_bound_holds_under_contamination():
    samples = np.random.default_rng(0).normal(size=(2000, 100))
    samples[:, :3] = 50
    tests = jax.vmap(lambda x: ell.compare(x, P, ell.Normal(0.5, 1), contamination=0.03))(samples)
    assert 0 < tests.choice.mean() <= tests.error_bound[0] < 1


def test_risk_bounds():
    candidates, complexity = scattered_normals(50, 0), np.log(50) - np.log(0.1)
    tv = ell.select(X, candidates, epsilon=2)
    assert tv.risk_bound(0.9, misfit=0.01) == pytest.approx(0.05 + np.sqrt(8 * complexity / 100) + 4 / 100)
    assert "independent" in tv.assumptions

    a1, a2, n = 3 / 16, 3 * np.sqrt(2) / 4, 10**6
    rho = ell.select(X, candidates, loss="rho", weights=np.full(100, n / 100))
    assert rho.risk_bound(0.9) == pytest.approx(4 * (a2 / a1 + 1 / 3) * complexity / (a1 * n))


def test_a_wrong_lp_constant_voids_the_risk_bound():
    candidates = ell.Normal(np.linspace(0, 0.1, 50), 0.01)
    assert ell.select(X, candidates, loss="l2").risk_bound() == np.inf
    assert ell.select(X, candidates, loss=ell.Lp(2, 10)).risk_bound() < np.inf
