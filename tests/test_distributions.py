import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jax_ell as ell
from tests import oracle
from tests.families import CONTINUOUS, DISCRETE, EVERY, Gumbel, Pareto, Triangle, batch, contaminated


# The general methods are one piece of code, and slow to compile: three users' families cover them.
@pytest.mark.parametrize("family", [*CONTINUOUS, *DISCRETE, Pareto, Triangle])
def test_family_matches_scipy(family):
    dists, twins = batch(family)
    x = np.append(contaminated(twins), 0.0)
    expected = np.array([oracle.log_density(twin, x) for twin in twins]).T
    # SciPy gives a pole at the end of Power's support, and leaves the last bin of a histogram open.
    kept = np.ones(len(x), bool)
    if family in (ell.Power, ell.Histogram):
        kept = ~np.isin(x, 0 if family is ell.Power else dists.edges[:, -1])
    np.testing.assert_allclose(dists.log_prob(x[:, None])[kept], expected[kept], rtol=1e-9, atol=1e-9)
    np.testing.assert_allclose(dists.cdf(x[:, None]).T, [twin.cdf(x) for twin in twins], atol=2e-6)

    levels = np.array([0.001, 0.26, 0.61, 0.999])
    quantiles = np.array([twin.ppf(levels) for twin in twins])
    np.testing.assert_allclose(dists.quantile(levels[:, None]).T, quantiles, rtol=1e-4, atol=1e-4)
    for moment in "mean", "std":
        expected = np.array([getattr(twin, moment)() for twin in twins])
        found = getattr(dists, moment)()
        assert np.array_equal(np.isfinite(found), np.isfinite(expected))
        np.testing.assert_allclose(
            found[np.isfinite(found)], expected[np.isfinite(found)], rtol=1e-5, atol=1e-5
        )

    draws = dists.sample(1, 4000)
    assert draws.shape == (4000, 4)
    shares = (draws.T[:, :, None] <= quantiles[:, None]).mean(1)
    np.testing.assert_allclose(
        shares, [twin.cdf(q) for twin, q in zip(twins, quantiles, strict=True)], atol=0.03
    )


@pytest.mark.parametrize("family", [family for family in EVERY if family.vetted])
def test_extreme_points_give_no_nan_and_nan_stays_nan(family):
    dists, _ = batch(family)
    x = np.array([-1e300, -1e17, -1e-300, 0, 1e-300, 1, 1e17, 1e300, np.nan])[:, None]
    values = dists.log_prob(x)
    assert not np.isnan(values[:-1]).any()
    assert np.isnan(values[-1]).all()


def test_batches_index_and_iterate():
    dists = ell.Normal([0, 1, 2], 3)
    assert len(dists) == 3
    assert dists.scale.tolist() == [3, 3, 3]
    assert [float(dist.loc) for dist in dists] == [0, 1, 2]
    assert dists[-1].batch_shape == ()
    assert dists[1:].loc.tolist() == dists[np.array([False, True, True])].loc.tolist() == [1, 2]
    assert dists[jnp.array([2, 0])].loc.tolist() == dists[[2, 0]].loc.tolist() == [2, 0]
    with pytest.raises(TypeError, match="no candidate axis"):
        len(dists[0])
    with pytest.raises(IndexError):
        ell.Categorical([0.5, 0.5])[0]


def test_parameters_keep_full_precision_and_do_not_alias_their_input():
    loc = np.array([1.7e9 + 7])
    dist = ell.Normal(loc, 1)
    loc[0] = 0
    assert dist.loc[0] == 1700000007
    assert dist.log_prob(1.7e9 + 8)[0] == pytest.approx(stats.norm.logpdf(1), abs=1e-14)


def test_methods_work_under_vmap_and_grad():
    dists = ell.Gamma([2.0, 3.0], 1.0)
    tensor = jax.vmap(lambda dist: dist.log_prob(jnp.arange(1.0, 4.0)))(dists)
    np.testing.assert_allclose(tensor, stats.gamma.logpdf([1, 2, 3], [[2], [3]]), rtol=1e-5)
    assert jax.grad(lambda rate: ell.Gamma(2.0, rate).log_prob(-1.0))(1.0) == 0
    median = jax.grad(lambda rate: ell.Gamma(2.0, rate).quantile(0.5))(1.0)
    assert median == pytest.approx(-stats.gamma.median(2), rel=1e-4)


def test_grid_varies_the_last_keyword_fastest():
    candidates = ell.grid(ell.StudentT, scale=[1, 2], df=4, loc=[5, 6, 7])
    assert candidates.loc.tolist() == [5, 6, 7, 5, 6, 7]
    assert candidates.scale.tolist() == [1, 1, 1, 2, 2, 2]
    mixtures = ell.grid(
        ell.NormalMixture, weights=[[0.5, 0.5], [0.1, 0.9]], locs=[[0, 1], [0, 2]], scales=[1, 1]
    )
    assert mixtures.locs[:, 1].tolist() == [1, 2, 1, 2]
    assert mixtures.weights[:, 0].tolist() == [0.5, 0.5, 0.1, 0.1]


@pytest.mark.parametrize(("loc", "scale"), [(1.7e9, 1), (0, 1e-9), (-3e12, 1e11)])
def test_a_users_family_is_found_at_any_offset_and_scale(loc, scale):
    assert Gumbel(loc, scale).cdf(loc + scale) == pytest.approx(stats.gumbel_r.cdf(1), abs=1e-6)


def test_a_users_heavy_tail_has_no_mean():
    assert Pareto(0.9, 1).mean() == np.inf


def test_a_subclass_with_its_own_density_drops_inherited_shortcuts():
    class Wider(ell.Normal):
        def log_prob(self, x):
            return super().log_prob(x / 2) - np.log(2)

    assert ell.distance(Wider(0, 1), Wider(1, 1.5)) == pytest.approx(
        ell.distance(ell.Normal(0, 2), ell.Normal(2, 3))
    )
