"""Each loss against SciPy, for families and shapes that the golden cases leave out."""

import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats

import jax_ell as ell
from jax_ell.distributions.union import as_model
from tests import oracle
from tests.families import (
    EVERY,
    ChiSquared,
    Geometric,
    Gumbel,
    Kolmogorov,
    Pareto,
    Triangle,
    TwoModes,
    batch,
    contaminated,
    marked,
)
from tests.helpers import all_distances, assert_within, scattered_normals, with_outliers

ORACLES = {
    "tv": ("tv", oracle.tv),
    "hellinger": ("hellinger", oracle.hellinger),
    "rho": ("rho", oracle.rho),
    "kl": ("kl", oracle.kl),
    "wasserstein": (ell.Wasserstein(-5, 20), oracle.wasserstein(-5, 20)),
    "l2": ("l2", oracle.lp(2)),
    "l1.2": (ell.Lp(1.2), oracle.lp(1.2)),
    "l3": (ell.Lp(3), oracle.lp(3)),
}
CHOSEN = {
    "hellinger": [ell.Cusp, ell.Weibull, ell.Histogram, ell.NegativeBinomial, TwoModes],
    "rho": [ell.Binomial, Pareto],
    "kl": [ell.LogNormal, Gumbel, Geometric],
    "wasserstein": [ell.Normal, ell.Gamma, ell.Histogram, ell.Poisson, ell.Categorical, Triangle],
    "l2": [ell.Maxwell, ell.Binomial, ChiSquared],
    "l1.2": [ell.Rayleigh, ell.Histogram, Gumbel],
    "l3": [ell.Power, ell.Poisson],
}
PAIRINGS = [("tv", family) for family in EVERY] + [
    (name, f) for name, chosen in CHOSEN.items() for f in chosen
]


def check(name, x, candidates, twins, distances=True):
    loss, statistic = ORACLES[name]
    expected, expected_distances = oracle.matrices(statistic, x, twins)
    if name != "kl" or np.isfinite(expected).all():
        assert_within(ell.pairwise(x, candidates, loss=loss), expected, len(x), 2e-5)
    if distances:
        assert_within(np.triu(all_distances(candidates, loss), 1), expected_distances, 1, 2e-5)


@pytest.mark.parametrize(("name", "family"), PAIRINGS)
def test_loss_matches_scipy(name, family):
    candidates, twins = batch(family)
    # For TV one pass gives both, so the distances need no second compilation to be checked.
    check(name, contaminated(twins), candidates, twins, distances=name != "tv")


@pytest.mark.parametrize("name", [name for name in ORACLES if name not in ("kl", "l3")])
def test_union_of_families_matches_scipy(name):
    parts = [batch(family) for family in (ell.Normal, ell.Gamma, ell.Uniform)]
    picks = [(0, 0), (1, 2), (2, 1), (0, 3), (1, 0)]
    candidates, twins = [parts[k][0][i] for k, i in picks], [parts[k][1][i] for k, i in picks]
    check(name, contaminated(twins), candidates, twins, distances=False)


@pytest.mark.parametrize(("name", "shapes"), [("tv", (0.15, 0.16, 0.05)), ("l2", (0.55, 0.6, 0.7))])
def test_strong_poles(name, shapes):
    candidates, twins = batch(ell.Gamma, [*zip(shapes, (1, 1.1, 3), strict=True), (2, 1)])
    twins = [marked(twin, np.geomspace(1e-250, 1, 2000)) for twin in twins]
    check(name, contaminated(twins), candidates, twins, distances=False)


def test_poles_at_one_where_floats_are_coarse():
    a, b, c, d = 0.3, 0.4, 5, 0.5
    affinity = special.beta((a + c) / 2, (b + d) / 2) / np.sqrt(special.beta(a, b) * special.beta(c, d))
    assert ell.distance(ell.Beta(a, b), ell.Beta(c, d), loss="hellinger") == pytest.approx(
        1 - affinity, abs=1e-5
    )


def test_tv_finds_two_crossings_between_neighbouring_knots():
    # These densities nearly touch, so the second is larger only on a narrow interval.
    twins = [stats.t(3, 0, 1), stats.t(0.7, 0.3, 1)]
    for scale in np.linspace(0.6, 0.8, 9):
        twins[1] = stats.t(0.7, 0.3, scale)
        x = np.linspace(-3, 3, 120)
        found = ell.pairwise(x, ell.StudentT([3, 0.7], [0, 0.3], [1, scale]))[0, 1]
        assert found == pytest.approx(oracle.tv(x, *twins)[0], abs=1e-4)


def test_the_normal_shortcut_equals_the_general_path():
    class General(ell.Normal):
        def log_prob(self, x):
            return super().log_prob(x)

    x, normals = with_outliers(100, 0, at=60), scattered_normals(30, 1)
    general = General(normals.loc, normals.scale)
    np.testing.assert_allclose(ell.pairwise(x, general), ell.pairwise(x, normals), atol=1e-6)


def test_kl_is_infinite_where_it_should_be():
    assert ell.distance(ell.Cauchy(0, 1), ell.Normal(0, 1), loss="kl") == np.inf
    assert ell.distance(ell.Poisson(1), ell.Binomial(100, 0.01), loss="kl") == np.inf
    assert ell.distance(ell.Uniform(0, 1), ell.Uniform(0, [2, 0.9]), loss="kl").tolist() == [
        pytest.approx(np.log(2)),
        np.inf,
    ]


def test_kl_counts_a_heavy_tail_in_full():
    expected = np.log(2 * np.pi) / 2 + stats.t.var(2.5) / 2 - stats.t.entropy(2.5)
    assert ell.distance(ell.StudentT(2.5, 0, 1), ell.Normal(0, 1), loss="kl") == pytest.approx(
        expected, abs=1e-5
    )


def test_kl_prefers_the_candidate_that_rules_out_less():
    result = ell.select([0.1, 0.5, 1.4, -7], ell.Uniform(0, [1, 3, 1.5, 2]), loss="kl")
    assert (result.index, result.criterion) == (2, 0)


def test_wasserstein_takes_its_interval_from_bounded_supports():
    result = ell.compare([3.0], ell.Uniform(2, 4), ell.Uniform(3, 7), loss="wasserstein")
    assert (result.loss.low, result.loss.high) == (2, 7)
    assert result.distance == pytest.approx(2)


@pytest.mark.parametrize("name", ["tv", "wasserstein", "l1.2"])
def test_phi_sums_to_the_statistic(name):
    loss = ell.TV() if name == "tv" else ORACLES[name][0]
    x, pair = with_outliers(20, 2), ell.Normal([0, 1], [1, 2])
    assert loss.phi(*pair, x).sum() == pytest.approx(ell.pairwise(x, pair, loss=loss)[0, 1], abs=1e-5)


@pytest.mark.parametrize("family", [ell.Normal, Gumbel, ell.Poisson])
def test_a_users_kolmogorov_loss(family):
    candidates, twins = batch(family)
    x = contaminated(twins)

    def kolmogorov(x, p, q):
        points = np.arange(-1, 600) if family is ell.Poisson else oracle.edges(p, q, oracle.density_gap)
        gaps = p.cdf(points) - q.cdf(points)
        t, sign = points[np.argmax(np.abs(gaps))], np.sign(gaps[np.argmax(np.abs(gaps))])
        return sign * ((p.cdf(t) + q.cdf(t)) / 2 - (x <= t)).sum() / 2, 0

    expected, _ = oracle.matrices(kolmogorov, x, twins)
    result = ell.select(x, candidates, loss=Kolmogorov())
    assert result.index == expected.max(1).argmin()
    assert result.criterion == pytest.approx(expected.max(1).min(), abs=1e-4)


class Rho(ell.Loss):
    a0, a1 = 2, 3 / 16

    def phi(self, p, q, x):
        return jnp.nan_to_num(jnp.tanh((q.log_prob(x) - p.log_prob(x)) / 4) / 2)

    def distance(self, p, q):
        return 1 - p.expect(lambda x: jnp.exp((q.log_prob(x) - p.log_prob(x)) / 2))


def test_a_users_phi_matches_the_built_in_sum():
    x, candidates = with_outliers(3000, 3), scattered_normals(8, 4)
    np.testing.assert_allclose(
        ell.pairwise(x, candidates, loss=Rho()), ell.pairwise(x, candidates, loss="rho"), atol=2e-4
    )


@pytest.mark.parametrize(
    "loss", ["tv", "hellinger", "rho", "wasserstein", "l2", ell.Lp(3), Kolmogorov(), Rho()], ids=str
)
def test_conditions_hold_on_a_finite_sample_space(loss):
    assert ell.check_loss(loss)


def test_conditions_hold_for_kl_with_bounded_ratios():
    counts = 1 + np.random.default_rng(0).multinomial(12, [0.25] * 4, 40)
    assert ell.check_loss(ell.KL(np.log(13)), ell.Categorical(counts / 16))


def test_check_loss_catches_each_broken_condition():
    class Broken(Rho):
        a0, a1, a2 = 0.01, 1, 1e-3

        def phi(self, p, q, x):
            return 3 * super().phi(p, q, x) + 0.1

    found = ell.check_loss(Broken())
    assert not found
    assert min(found.antisymmetry, found.expectation, found.span, found.variance) > 0.1


def test_a_union_reports_each_members_moments():
    model, _ = as_model([ell.Normal(1, 2), ell.Exponential([4, 5])])
    np.testing.assert_allclose([model.mean(), model.std()], [[1, 0.25, 0.2], [2, 0.25, 0.2]])
