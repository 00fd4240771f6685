"""One table of families, the package's and a user's, each beside its SciPy twin."""

from typing import ClassVar

import jax.numpy as jnp
import numpy as np
from jax.scipy import special
from scipy import special as scipy_special
from scipy import stats
from scipy.optimize import elementwise

import jax_ell as ell
from benchmarks.workloads import Gumbel


class Pareto(ell.Distribution):
    index: float = ell.parameter(ell.positive)
    start: float = ell.parameter(ell.positive)

    def support(self):
        return self.start, np.inf

    def log_prob(self, x):
        return jnp.log(self.index / x) - self.index * jnp.log(x / self.start)


class Triangle(ell.Distribution):
    """Declares neither its support nor its kink."""

    start: float
    width: float

    def log_prob(self, x):
        return jnp.log(jnp.maximum(1 - jnp.abs(2 * (x - self.start) / self.width - 1), 0) * 2 / self.width)


class TwoModes(ell.Distribution):
    left: float
    right: float

    def log_prob(self, x):
        return jnp.logaddexp(
            ell.Normal(self.left, 0.1).log_prob(x), ell.Normal(self.right, 1).log_prob(x)
        ) - np.log(2)


class ChiSquared(ell.Distribution):
    df: float = ell.parameter(ell.positive)

    def support(self):
        return 0, np.inf

    def log_prob(self, x):
        return (self.df / 2 - 1) * jnp.log(x / 2) - x / 2 - special.gammaln(self.df / 2) - np.log(2)


class Geometric(ell.Distribution):
    prob: float = ell.parameter(ell.probability)
    discrete: ClassVar[bool] = True

    def support(self):
        return 1, np.inf

    def log_prob(self, x):
        return jnp.log(self.prob) + (x - 1) * jnp.log1p(-self.prob)


class Kolmogorov(ell.VariationalLoss):
    def witness(self, p, q):
        points = p.crossings(q)
        gaps = p.cdf(points) - q.cdf(points)
        k = jnp.argmax(jnp.abs(gaps))
        return (lambda x: jnp.sign(gaps[k]) * (x <= points[k])), points[k]


class MixtureTwin:
    def __init__(self, weights, locs, scales):
        self.weights, self.parts = np.array(weights), stats.norm(locs, scales)
        self.marks = self.parts.ppf(np.linspace(0, 1, 200)[1:-1, None]).ravel()
        self.marks = np.append(self.marks, np.array(locs) + np.outer(np.linspace(-9, 9, 73), scales))

    def _mix(self, name, x):
        return scipy_special.logsumexp(
            getattr(self.parts, name)(np.expand_dims(x, -1)), axis=-1, b=self.weights
        )

    def logpdf(self, x):
        return self._mix("logpdf", x)

    def logcdf(self, x):
        return self._mix("logcdf", x)

    def logsf(self, x):
        return self._mix("logsf", x)

    def cdf(self, x):
        return np.exp(self.logcdf(x))

    def ppf(self, levels):
        return elementwise.find_root(lambda x, u: self.logcdf(x) - np.log(u), (-1e3, 1e3), args=(levels,)).x

    def isf(self, levels):
        return self.parts.isf(levels[:, None]).max(1)

    def support(self):
        return -np.inf, np.inf

    def mean(self):
        return self.weights @ self.parts.mean()

    def std(self):
        return np.sqrt(self.weights @ (self.parts.var() + self.parts.mean() ** 2) - self.mean() ** 2)


class CuspTwin(stats.rv_continuous):
    def _pdf(self, x, alpha):
        size = np.where(x == 0, np.inf, np.abs(x))
        return alpha / (2 * (1 + alpha)) * np.minimum(size ** (alpha - 1), size**-2.0)

    def _sf(self, x, alpha):
        inner = np.where(np.abs(x) < 1, np.abs(x) ** alpha, 1 + alpha - alpha / np.maximum(np.abs(x), 1))
        return 0.5 - np.sign(x) * inner / (2 + 2 * alpha)

    def _cdf(self, x, alpha):
        return self._sf(-x, alpha)

    def _ppf(self, level, alpha):
        inner = np.abs(2 * level - 1) * (1 + alpha)
        outer = alpha / (2 * (1 + alpha) * np.minimum(level, 1 - level))
        return np.sign(level - 0.5) * np.where(inner < 1, np.minimum(inner, 1) ** (1 / alpha), outer)

    def _stats(self, alpha):
        return np.nan, np.nan, np.nan, np.nan


def marked(dist, marks):
    dist.marks = np.asarray(marks, float)
    return dist


def histogram_twin(edges, heights):
    return marked(stats.rv_histogram((np.array(heights), np.array(edges, float)), density=True)(), edges)


NEAR_ZERO = np.concatenate([-np.geomspace(1e-60, 1, 300), [0], np.geomspace(1e-60, 1, 300)])

# For each family: its twin, and candidates that include close pairs, distant pairs and hard shapes.
CONTINUOUS = {
    ell.Normal: (stats.norm, [(0, 1), (0.01, 1.02), (0.3, 0.002), (4, 9)]),
    ell.Cauchy: (stats.cauchy, [(0, 1), (0.01, 1.02), (0.3, 0.002), (4, 9)]),
    ell.Laplace: (lambda *a: marked(stats.laplace(*a), a[:1]), [(0, 1), (0.5, 1), (0.3, 0.1), (4, 9)]),
    ell.StudentT: (stats.t, [(3, 0, 1), (3.2, 0.01, 1.02), (0.7, 0.3, 0.1), (60, 1, 2)]),
    ell.Uniform: (lambda a, b: stats.uniform(a, b - a), [(0, 1), (0.25, 1.25), (1, 3), (-2, 4)]),
    ell.Exponential: (lambda rate: stats.expon(0, 1 / rate), [(1,), (1.01,), (20,), (0.05,)]),
    ell.Gamma: (lambda a, b: stats.gamma(a, 0, 1 / b), [(2, 1), (2.1, 1.03), (0.8, 0.3), (300, 100)]),
    ell.Beta: (stats.beta, [(2, 3), (2.1, 3.05), (0.8, 0.9), (200, 40)]),
    ell.LogNormal: (lambda m, s: stats.lognorm(s, 0, np.exp(m)), [(0, 1), (0.02, 1.01), (1, 0.1), (-1, 1.8)]),
    ell.Weibull: (lambda k, s: stats.weibull_min(k, 0, s), [(2, 1), (2.05, 1.01), (0.8, 3), (1, 2)]),
    ell.Rayleigh: (lambda s: stats.rayleigh(0, s), [(1,), (1.01,), (0.6,), (30,)]),
    ell.Maxwell: (lambda s: stats.maxwell(0, s), [(1,), (1.01,), (0.6,), (30,)]),
    ell.Power: (stats.powerlaw, [(0.8,), (0.82,), (1,), (6,)]),
    ell.Cusp: (lambda a: marked(CuspTwin()(a), NEAR_ZERO), [(0.8,), (0.82,), (0.9,), (1,)]),
    ell.NormalMixture: (
        MixtureTwin,
        [
            ([0.5, 0.5], [-2, 2], [1, 1]),
            ([0.45, 0.55], [-2.1, 2.2], [1.1, 0.9]),
            ([0.9, 0.1], [0, 15], [1.5, 0.05]),
            ([1, 0], [0, 1], [2, 1]),
        ],
    ),
    ell.Histogram: (
        histogram_twin,
        [
            ([0, 1, 2, 3], [0.25, 0.5, 0.25]),
            ([0, 1, 2, 3], [0.25, 0.25, 0.5]),
            ([-1, 0.5, 2, 2.5], [0.5, 0, 0.5]),
            ([0.1, 0.2, 0.4, 4.4], [4, 1, 0.1]),
        ],
    ),
}
USER = {
    Gumbel: (stats.gumbel_r, [(0, 1), (0.02, 1.01), (3, 0.5), (-4, 7)]),
    Pareto: (lambda a, s: stats.pareto(a, 0, s), [(3, 1), (3.1, 1), (1.2, 0.5), (8, 2)]),
    Triangle: (
        lambda a, w: marked(stats.triang(0.5, a, w), [a + w / 2]),
        [(0, 2), (0.1, 2.1), (1, 5), (-3, 1)],
    ),
    TwoModes: (
        lambda a, b: MixtureTwin([0.5, 0.5], [a, b], [0.1, 1]),
        [(0, 1), (0.05, 1.2), (-20, 3), (9, 0)],
    ),
    ChiSquared: (stats.chi2, [(3,), (3.1,), (1.7,), (90,)]),
}
DISCRETE = {
    ell.Poisson: (stats.poisson, [(3,), (3.1,), (0.2,), (400,)]),
    ell.Binomial: (stats.binom, [(10, 0.4), (10, 0.6), (25, 0.1), (6, 1.0)]),
    ell.NegativeBinomial: (stats.nbinom, [(3, 0.5), (3.2, 0.52), (0.3, 0.05), (40, 0.9)]),
    ell.Categorical: (
        lambda probs: stats.rv_discrete(values=(range(4), probs))(),
        [([0.25] * 4,), ([0.25, 0.5, 0.125, 0.125],), ([0.5, 0, 0, 0.5],), ([0, 1, 0, 0],)],
    ),
    Geometric: (stats.geom, [(0.3,), (0.31,), (0.6,), (0.02,)]),
}
EVERY = CONTINUOUS | USER | DISCRETE


def batch(family, rows=None):
    """The family's candidates, and their twins."""
    twin, table = EVERY[family]
    rows = table if rows is None else rows
    return family(*zip(*rows, strict=True)), [twin(*row) for row in rows]


def contaminated(twins, seed=0):
    """Draws from every twin, with ties, outliers and points off every support."""
    random = np.random.default_rng(seed)
    clean = np.concatenate([twin.ppf(random.random(8)) for twin in twins])
    return np.concatenate([clean, clean[:3], [-3, 1, 2, 5, 0.5, 14, 19]])
