"""A true distribution for each family, with a SciPy twin to draw from and to measure errors against."""

from typing import NamedTuple

import numpy as np
from scipy import stats

import jax_ell as ell
from benchmarks.workloads import Gumbel


class Case(NamedTuple):
    truth: ell.Distribution
    twin: object
    options: dict

    def draw(self, n, seed):
        return self.twin.ppf(np.random.default_rng(seed).random(n)).astype(float)


class _Twin:
    """For a family that SciPy lacks: its own density, and quantiles from a table of its CDF."""

    def __init__(self, dist, points):
        self.logpdf, self.dist, self.points = dist.log_prob, dist, points

    def ppf(self, levels):
        return np.interp(levels, self.dist.cdf(self.points), self.points)


def _case(truth, twin, **options):
    return Case(truth, _Twin(truth, twin) if isinstance(twin, np.ndarray) else twin, options)


_SIZES = np.geomspace(1e-12, 1e7, 20_000)
_EDGES = np.array([0.0, 1, 2, 4])
FAMILIES = {
    "Normal": _case(ell.Normal(3, 2), stats.norm(3, 2)),
    "Cauchy": _case(ell.Cauchy(3, 2), stats.cauchy(3, 2)),
    "Laplace": _case(ell.Laplace(3, 2), stats.laplace(3, 2)),
    "StudentT": _case(ell.StudentT(4, 3, 2), stats.t(4, 3, 2)),
    "Uniform": _case(ell.Uniform(2, 5), stats.uniform(2, 3)),
    "Exponential": _case(ell.Exponential(2), stats.expon(0, 0.5)),
    "Gamma": _case(ell.Gamma(3, 2), stats.gamma(3, 0, 0.5)),
    "Beta": _case(ell.Beta(2, 5), stats.beta(2, 5)),
    "LogNormal": _case(ell.LogNormal(1, 0.8), stats.lognorm(0.8, 0, np.e)),
    "Weibull": _case(ell.Weibull(1.3, 2), stats.weibull_min(1.3, 0, 2)),
    "Rayleigh": _case(ell.Rayleigh(2), stats.rayleigh(0, 2)),
    "Maxwell": _case(ell.Maxwell(2), stats.maxwell(0, 2)),
    "Power": _case(ell.Power(0.5), stats.powerlaw(0.5)),
    "Cusp": _case(ell.Cusp(0.5), np.append(-_SIZES[::-1], _SIZES)),
    "Poisson": _case(ell.Poisson(4), stats.poisson(4)),
    "Binomial": _case(ell.Binomial(20, 0.3), stats.binom(20, 0.3), fixed={"trials": 20}),
    "NegativeBinomial": _case(ell.NegativeBinomial(5, 0.3), stats.nbinom(5, 0.3)),
    "Categorical": _case(
        ell.Categorical([0.2, 0.5, 0.3]), stats.rv_discrete(values=([0, 1, 2], [0.2, 0.5, 0.3]))
    ),
    "Histogram": _case(
        ell.Histogram(_EDGES, [0.2, 0.6, 0.1]),
        stats.rv_histogram((np.array([0.2, 0.6, 0.1]), _EDGES), density=True),
        fixed={"edges": _EDGES},
    ),
    "NormalMixture": _case(
        ell.NormalMixture([0.3, 0.7], [0, 5], [1, 1.5]), np.linspace(-8, 17, 40_000), components=2
    ),
    "Shifted exponential": _case(
        ell.Shifted(ell.Exponential(2), 3), stats.expon(3, 0.5), base=ell.Exponential
    ),
    "Gumbel": _case(Gumbel(300, 20), stats.gumbel_r(300, 20)),
}


def total_variation(case, dist):
    """From the truth to `dist`, as the mean over the truth's quantiles of (1 − q/p)₊."""
    x = case.twin.ppf((np.arange(20_000) + 0.5) / 20_000).astype(float)
    log_truth = case.twin.logpmf(x) if dist.discrete else case.twin.logpdf(x)
    return np.maximum(-np.expm1(dist.log_prob(x) - log_truth), 0).mean()
