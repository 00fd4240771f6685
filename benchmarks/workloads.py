"""The data and candidates that the benchmarks time."""

import math

import jax.numpy as jnp
import numpy as np

import jax_ell as ell


class Gumbel(ell.Distribution):
    """A user's family: it states a log-density and nothing else."""

    loc: float = ell.parameter()
    scale: float = ell.parameter(ell.positive)

    def log_prob(self, x):
        z = (x - self.loc) / self.scale
        return -z - jnp.exp(-z) - jnp.log(self.scale)


LOSSES = {
    "tv": "tv",
    "rho": "rho",
    "hellinger": "hellinger",
    "kl": "kl",
    "wasserstein": ell.Wasserstein(-10, 20),
    "l2": "l2",
    "l3": ell.Lp(3),
    "l1.5": ell.Lp(1.5),
}
MODELS = ("normal", "shuffled", "gamma", "studentt", "subclass")


def workload(model, candidates=10_000, n=1_000, seed=0):
    """A sample with 10% of its points moved to N(8, 1), and a square grid around the truth."""
    random = np.random.default_rng(seed)
    side = math.isqrt(candidates)
    axes = {"loc": np.linspace(-3, 8, side), "scale": np.geomspace(0.2, 5, side)}
    if model == "gamma":
        x = random.gamma(3, 1 / 2, n)
        grid = ell.grid(ell.Gamma, shape=np.geomspace(1, 10, side), rate=np.geomspace(0.3, 8, side))
    elif model == "studentt":
        x, grid = random.standard_t(4, n), ell.grid(ell.StudentT, df=4, **axes)
    elif model == "subclass":
        x, grid = random.gumbel(size=n), ell.grid(Gumbel, **axes)
    else:
        x, grid = random.normal(size=n), ell.grid(ell.Normal, **axes)
    x[: n // 10] = random.normal(8, 1, n // 10)
    return random.permutation(x), grid[random.permutation(len(grid))] if model == "shuffled" else grid
