"""T and the distances from SciPy alone: slow, in float64, and sharing no code with the package."""

import numpy as np
from scipy import optimize, special

NODES, WEIGHTS = np.polynomial.legendre.leggauss(12)
LEVELS = special.expit(np.linspace(-32, 0, 400))


def log_density(dist, x):
    with np.errstate(all="ignore"):
        return dist.logpmf(x) if hasattr(dist, "logpmf") else dist.logpdf(x)


def log_gap(first, second, tolerance=1e-13):
    with np.errstate(invalid="ignore"):
        return np.where((first == second) | (np.abs(second - first) < tolerance), 0.0, second - first)


def density_gap(p, q, x):
    return log_gap(log_density(p, x), log_density(q, x))


def cdf_gap(p, q, x):
    with np.errstate(all="ignore"):
        lower = p.cdf(x) + q.cdf(x) < 1
        return np.where(lower, log_gap(p.logcdf(x), q.logcdf(x)), log_gap(q.logsf(x), p.logsf(x)))


def edges(p, q, gap, extra=()):
    """Fine panel edges that include every zero of `gap`, with panels shrinking towards each."""
    parts = [extra]
    for dist in p, q:
        parts += [dist.ppf(LEVELS), dist.isf(LEVELS), dist.support(), getattr(dist, "marks", ())]
    points = np.unique(np.concatenate(parts))
    points = points[np.isfinite(points)]
    signs = np.sign(gap(p, q, points))
    found = [points]
    for k in np.flatnonzero(signs[:-1] * signs[1:] < 0):
        left, right = points[k : k + 2]
        root = optimize.bisect(lambda t: np.sign(gap(p, q, t)), left, right, xtol=1e-300, maxiter=2000)
        found.append(root + np.outer([left - root, right - root], [0, 1e-4, 1e-3, 1e-2, 0.1]).ravel())
    return np.unique(np.concatenate(found))


def rule(points):
    half = np.diff(points)[:, None] / 2
    return (points[:-1, None] + half * (NODES + 1)).ravel(), (half * WEIGHTS).ravel()


def measure(p, q):
    """Nodes and weights, and both log-densities there."""
    if hasattr(p, "logpmf"):
        nodes = np.arange(max(p.isf(1e-14), q.isf(1e-14)) + 1)
        weights = np.ones_like(nodes)
    else:
        nodes, weights = rule(edges(p, q, density_gap))
    log_p, log_q = log_density(p, nodes), log_density(q, nodes)
    finite = (log_p < np.inf) & (log_q < np.inf)
    return weights[finite], log_p[finite], log_q[finite]


def tv(x, p, q):
    if hasattr(p, "logpmf"):
        _, log_p, log_q = measure(p, q)
        signs, mass_p, mass_q = np.sign(log_gap(log_p, log_q)), np.exp(log_p), np.exp(log_q)
    else:
        points = edges(p, q, density_gap)
        signs = np.sign(density_gap(p, q, points[:-1] / 2 + points[1:] / 2))
        mass_p, mass_q = np.diff(p.cdf(points)), np.diff(q.cdf(points))
    imbalance = mass_q[signs > 0].sum() - mass_p[signs < 0].sum()
    return (np.sign(density_gap(p, q, x)) - imbalance).sum() / 2, signs @ (mass_q - mass_p) / 2


def rho(x, p, q):
    weights, log_p, log_q = measure(p, q)
    return np.tanh(density_gap(p, q, x) / 4).sum() / 2, 1 - weights @ np.exp((log_p + log_q) / 2)


def hellinger(x, p, q):
    weights, log_p, log_q = measure(p, q)
    integral = weights @ (
        np.sqrt((np.exp(log_p) + np.exp(log_q)) / 2) * (np.exp(log_q / 2) - np.exp(log_p / 2))
    )
    ratio = np.exp(np.clip(density_gap(p, q, x), -200, 200))
    terms = (np.sqrt(ratio) - 1) / np.sqrt((1 + ratio) / 2)
    return (integral + terms).sum() / (2 * np.sqrt(2)), rho(x, p, q)[1]


def kl(x, p, q):
    weights, log_p, log_q = measure(p, q)
    held = log_p > -np.inf
    with np.errstate(invalid="ignore"):
        return density_gap(p, q, x).sum() / 2, weights[held] @ (
            np.exp(log_p[held]) * (log_p[held] - log_q[held])
        )


def lp(j):
    def statistic(x, p, q):
        weights, log_p, log_q = measure(p, q)
        difference = np.exp(log_p) - np.exp(log_q)
        norm = (weights @ np.abs(difference) ** j) ** (1 / j)

        def witness(difference):
            return np.sign(difference) * (np.abs(difference) / norm) ** (j - 1)

        centre = weights @ (witness(difference) * (np.exp(log_p) + np.exp(log_q)) / 2)
        at_p, at_q = (np.nan_to_num(np.exp(log_density(dist, x)), posinf=0) for dist in (p, q))
        return (centre - witness(at_p - at_q)).sum() / 2, norm

    return statistic


def wasserstein(low, high):
    def statistic(x, p, q):
        if hasattr(p, "logpmf"):
            points = np.concatenate([x, [low, high], np.arange(np.ceil(low), high)])
        else:
            points = edges(p, q, cdf_gap, np.concatenate([x, np.linspace(low, high, 500)]))
        nodes, weights = rule(np.unique(np.clip(points, low, high)))
        weights *= np.sign(cdf_gap(p, q, nodes))
        counts = np.searchsorted(np.sort(x), nodes, side="right")
        cdf_p, cdf_q = p.cdf(nodes), q.cdf(nodes)
        return weights @ (counts - len(x) * (cdf_p + cdf_q) / 2) / (2 * (high - low)), weights @ (
            cdf_q - cdf_p
        )

    return statistic


def matrices(statistic, x, dists):
    """T, and the distances above the diagonal."""
    values = np.zeros((2, len(dists), len(dists)))
    for i, j in zip(*np.triu_indices(len(dists), 1), strict=True):
        values[:, i, j] = statistic(np.asarray(x, float), dists[i], dists[j])
    return values[0] - values[0].T, values[1]
