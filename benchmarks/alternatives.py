"""Ways in which a second sample may differ from a standard normal one."""

import numpy as np
from scipy import stats


def _shift(by):
    return lambda random, n, d: random.normal(by, 1, (n, d))


def _scale(by):
    return lambda random, n, d: random.normal(0, by, (n, d))


def _bump(share, width):
    def draw(random, n, d):
        return np.where(
            random.random((n, 1)) < share, random.normal(0.5, width, (n, d)), random.normal(size=(n, d))
        )

    return draw


def oscillating(random, n, d):
    """The normal density times 1 + 0.6·sin(10π·Φ(x))."""
    levels = random.random(8 * n)
    kept = levels[1.6 * random.random(8 * n) < 1 + 0.6 * np.sin(10 * np.pi * levels)]
    return stats.norm.ppf(kept[:n, None])


def _correlated(random, n, d):
    return random.multivariate_normal([0, 0], [[1, 0.4], [0.4, 1]], n)


# The dimension, a description, the draw, and the power in percent that the default should reach at n = 256.
ALTERNATIVES = [
    (1, "shift 0.25", _shift(0.25), 54),
    (1, "scale 1.3", _scale(1.3), 54),
    (1, "10% bump, sd 0.02", _bump(0.1, 0.02), 38),
    (1, "oscillating", oscillating, 58),
    (2, "shift 0.2", _shift(0.2), 55),
    (2, "scale 1.25", _scale(1.25), 89),
    (2, "12% bump, sd 0.05", _bump(0.12, 0.05), 60),
    (2, "correlation 0.4", _correlated, 64),
    (5, "shift 0.15", _shift(0.15), 54),
    (5, "scale 1.2", _scale(1.2), 99),
    (5, "15% bump, sd 0.1", _bump(0.15, 0.1), 92),
]
