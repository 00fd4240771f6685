"""A dozen densities for nonparametric estimates, and the L1 error from each."""

from typing import NamedTuple

import numpy as np
from scipy import stats


class Shape(NamedTuple):
    """A mixture, from which a `share` of the sample is replaced by `outliers`. Errors ignore those."""

    parts: list
    weights: tuple = (1.0,)
    share: float = 0.0
    outliers: object = stats.norm()

    def draw(self, n, seed):
        random = np.random.default_rng(seed)
        bad = round(self.share * n)
        counts = [*random.multinomial(n - bad, self.weights), bad]
        parts = zip([*self.parts, self.outliers], counts, strict=True)
        return np.concatenate([part.rvs(count, random_state=random) for part, count in parts])

    def error(self, density):
        """∫|f − p| = 2∫(p − f)₊ for a density f, at quantiles of each part."""
        levels = (np.arange(4096) + 0.5) / 4096
        x = np.array([part.ppf(levels) for part in self.parts])
        truth = sum(weight * part.pdf(x) for weight, part in zip(self.weights, self.parts, strict=True))
        found = np.reshape(density(x.ravel()), x.shape)
        return 2 * np.maximum(1 - found / truth, 0).mean(1) @ self.weights


SHAPES = {
    "normal": Shape([stats.norm()]),
    "bimodal": Shape([stats.norm(-1.5, 0.5), stats.norm(1, 1)], (0.4, 0.6)),
    "gamma": Shape([stats.gamma(3)]),
    "claw": Shape([stats.norm(), *(stats.norm(k / 2, 0.1) for k in range(-2, 3))], (0.5, *[0.1] * 5)),
    "spike": Shape([stats.norm(), stats.norm(0.5, 0.02)], (0.8, 0.2)),
    "Cauchy": Shape([stats.cauchy()]),
    "lognormal": Shape([stats.lognorm(1.2)]),
    "uniform": Shape([stats.uniform()]),
    "arcsine": Shape([stats.beta(0.5, 0.5)]),
    "steps": Shape([stats.uniform(0, 1), stats.uniform(1, 3), stats.uniform(6, 0.5)], (0.5, 0.3, 0.2)),
    "normal, 5% far off": Shape([stats.norm()], share=0.05, outliers=stats.norm(40, 5)),
    "exponential, 5% scattered": Shape([stats.expon()], share=0.05, outliers=stats.uniform(-20, 40)),
}
