"""Depths in the plane, by brute force."""

import itertools

import numpy as np


def tukey_depth(x, point):
    offsets = x - point
    angles = np.arctan2(offsets[:, 1], offsets[:, 0])[:, None] + np.pi / 2 * np.array([1, -1])
    angles = (angles.ravel()[:, None] + [1e-9, -1e-9]).ravel()
    return int((offsets @ np.stack([np.cos(angles), np.sin(angles)]) >= 0).sum(0).min())


def greatest_tukey_depth(x):
    """Over a grid that closes in on the deepest points."""
    low, high = np.quantile(x, [0.25, 0.75], axis=0)
    for _ in range(3):
        grid = np.stack(np.meshgrid(*np.linspace(low, high, 24).T), -1).reshape(-1, 2)
        depths = np.array([tukey_depth(x, point) for point in grid])
        deep, step = grid[depths == depths.max()], (high - low) / 23
        low, high = deep.min(0) - step, deep.max(0) + step
    return depths.max()


def regression_depth(t, residuals):
    """The fewest observations that the line must pass to become vertical. No residual may be 0."""
    order = np.argsort(t)
    above = residuals[order] > 0
    passed = np.append(0, np.cumsum(above)) + np.append(np.cumsum(~above[::-1])[::-1], 0)
    passed = passed[np.concatenate([[True], np.diff(t[order]) > 0, [True]])]
    return int(np.minimum(passed, len(t) - passed).min())


def greatest_regression_depth(t, y):
    """Over the four lines beside each line through two observations."""
    best = 0
    for i, j in itertools.combinations(range(len(t)), 2):
        for up, down in itertools.product([-1e-9, 1e-9], repeat=2) if t[i] != t[j] else ():
            slope = (y[j] + down - y[i] - up) / (t[j] - t[i])
            best = max(best, regression_depth(t, y - y[i] - up - slope * (t - t[i])))
    return best
