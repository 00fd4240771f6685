"""Contaminated samples from N(0, 1), and the error of a normal fitted to one."""

import numpy as np
from scipy import stats

_POINTS = np.linspace(-12, 12, 4801)

# The prices in `reweight` were tuned on these.
CONTAMINATIONS = {
    "none": (0.0, stats.norm()),
    "10% N(2, 0.3²)": (0.1, stats.norm(2, 0.3)),
    "10% N(3, 0.3²)": (0.1, stats.norm(3, 0.3)),
    "20% N(100, 0.3²)": (0.2, stats.norm(100, 0.3)),
    "10% spike at 0": (0.1, stats.randint(0, 1)),
    "20% N(1, 0.05²)": (0.2, stats.norm(1, 0.05)),
    "10% N(0, 10²)": (0.1, stats.norm(0, 10)),
    "40% N(6, 1)": (0.4, stats.norm(6, 1)),
    "30% N(1.5, 0.2²)": (0.3, stats.norm(1.5, 0.2)),
    "30% N(3, 1)": (0.3, stats.norm(3, 1)),
    "20% N(2, 1)": (0.2, stats.norm(2, 1)),
    "10% N(0, 3²)": (0.1, stats.norm(0, 3)),
}
# These were chosen afterwards.
HELD_OUT = {
    "15% N(−2.5, 0.2²)": (0.15, stats.norm(-2.5, 0.2)),
    "25% spike at 1": (0.25, stats.randint(1, 2)),
    "25% U(2, 6)": (0.25, stats.uniform(2, 4)),
    "15% U(0.5, 0.9)": (0.15, stats.uniform(0.5, 0.4)),
    "10% 2 + Exp(1)": (0.1, stats.expon(2)),
    "20% U(−8, 8)": (0.2, stats.uniform(-8, 16)),
    "20% integers −3…3": (0.2, stats.randint(-3, 4)),
    "35% N(4, 0.5²)": (0.35, stats.norm(4, 0.5)),
    "15% lognormal": (0.15, stats.lognorm(1.5)),
    "15% N(1, 1)": (0.15, stats.norm(1, 1)),
}


def contaminate(name, n, seed):
    share, outliers = (CONTAMINATIONS | HELD_OUT)[name]
    random = np.random.default_rng(seed)
    count = round(share * n)
    return np.append(outliers.rvs(count, random_state=random), random.normal(size=n - count))


def normal_error(loc, scale):
    """The TV distance from N(0, 1)."""
    overlap = np.minimum(stats.norm.pdf(_POINTS), stats.norm.pdf(_POINTS, loc, scale))
    return 1 - np.trapezoid(overlap, _POINTS)
