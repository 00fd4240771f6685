from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import jax_ell as ell

# Every loss, set up for data of order 1 on the real line.
LOSSES = {
    "tv": "tv",
    "hellinger": "hellinger",
    "rho": "rho",
    "kl": "kl",
    "wasserstein": ell.Wasserstein(-5, 20),
    "l2": "l2",
    "l1.5": ell.Lp(1.5),
}


def levels(n):
    return (np.arange(n) + 0.5) / n


def normal_scores(n):
    return stats.norm.ppf(levels(n))


def with_outliers(n, seed, at=8.0):
    x = np.random.default_rng(seed).normal(size=n)
    x[: n // 10] += at
    return x


def scattered_normals(count, seed):
    random = np.random.default_rng(seed)
    return ell.Normal(random.uniform(-2, 3, count), np.exp(random.uniform(-1, 1.2, count)))


def all_distances(candidates, loss):
    return ell.distance(jax.tree.map(lambda leaf: leaf[:, None], candidates), candidates, loss=loss)


def assert_within(actual, expected, offset, tolerance):
    """|actual − expected| ≤ tolerance·(offset + |expected|), with infinities equal."""
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance * offset, equal_nan=False)


def shared_table(name):
    """A classic data set whose licence keeps it out of this repository."""
    path = Path(__file__).parents[2] / "shared" / "data" / f"{name}.csv"
    if not path.exists():
        pytest.skip(f"{path} is absent")
    return pd.read_csv(path)
