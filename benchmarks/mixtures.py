"""Normal mixtures of known order, clean or with outliers."""

from typing import NamedTuple

import numpy as np


class Truth(NamedTuple):
    weights: np.ndarray
    locs: np.ndarray
    scales: np.ndarray

    def draw(self, n, random, outliers="none"):
        chosen = random.choice(len(self.weights), n, p=self.weights)
        x = random.normal(self.locs[chosen], self.scales[chosen])
        mean = self.weights @ self.locs
        deviation = np.sqrt(self.weights @ (self.scales**2 + (self.locs - mean) ** 2))
        share, law = OUTLIERS[outliers]
        bad = random.random(n) < share
        x[bad] = mean + deviation * law(random, bad.sum())
        return x


# A share of the data, and where it goes, in the mixture's standard deviations from its mean.
OUTLIERS = {
    "none": (0, lambda random, n: np.zeros(n)),
    "5% uniform": (0.05, lambda random, n: random.uniform(-20, 20, n)),
    "3% cluster": (0.03, lambda random, n: random.normal(10, 0.3, n)),
    "5% Cauchy": (0.05, lambda random, n: 10 * random.standard_cauchy(n)),
}


def mixture(locs, weights=None, scales=None):
    ones = np.ones(len(locs))
    return Truth(
        ones / len(locs) if weights is None else np.array(weights),
        np.array(locs, float),
        ones * (scales or 1),
    )


FIXED = [
    mixture([0]),
    mixture([0, 6], [0.6, 0.4]),
    mixture([0, 6, 12], [0.5, 0.3, 0.2], [1, 1.3, 0.7]),
    mixture([0, 6, 12, 18]),
    mixture([0, 2]),
    mixture([0, 0], [0.6, 0.4], [1, 2.5]),
    mixture([0, 2.5, 5]),
    mixture([0, 3, 6, 9]),
]


def separated(random):
    """One to five components of weight 0.1 or more, three to six of their mean deviations apart."""
    order = random.integers(1, 6)
    scales = np.exp(random.uniform(-0.7, 0.7, order))
    gaps = random.uniform(3, 6, order - 1) * (scales[1:] + scales[:-1]) / 2
    weights = 0.1 + (1 - 0.1 * order) * random.dirichlet(np.full(order, 2.0))
    return Truth(weights, np.append(0, np.cumsum(gaps)), scales)


def in_space(n, dimension, random, outliers=0.0):
    """A sample of one to four tilted normals, and its order."""
    order, locs = random.integers(1, 5), []
    while len(locs) < order:
        loc = random.normal(0, 6 / np.sqrt(dimension), dimension)
        locs += [loc] * all(np.linalg.norm(loc - other) > 4.5 for other in locs)
    rotations = np.linalg.qr(random.normal(size=(order, dimension, dimension)))[0]
    roots = rotations * np.exp(random.uniform(-0.6, 0.3, (order, 1, dimension)))
    chosen = random.choice(order, n, p=0.12 + (1 - 0.12 * order) * random.dirichlet(np.full(order, 2.0)))
    x = np.array(locs)[chosen] + np.einsum("nij,nj->ni", roots[chosen], random.normal(size=(n, dimension)))
    bad = random.random(n) < outliers
    x[bad] = x.mean(0) + x.std(0) * random.uniform(-20, 20, (bad.sum(), dimension))
    return x, order
