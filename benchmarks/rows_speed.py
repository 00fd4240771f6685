"""Regression and covariance beside their peers: python -m benchmarks.rows_speed. It needs R's robustbase."""

import resource
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from sklearn.covariance import MinCovDet
from statsmodels.robust.resistant_linear_model import RLMDetSMM

import jax_ell as ell
from benchmarks.tables import header, in_new_process, row, seconds, warm


def leveraged(n, predictors, seed):
    """Coefficients of 1, no intercept, and a tenth of the rows far out with an unrelated response."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(n, predictors))
    y = X.sum(1) + random.normal(size=n)
    X[: n // 10] += 5
    y[: n // 10] = random.normal(size=n // 10)
    return X, y


def clustered(n, dimension, seed):
    """A standard normal, with a tenth of the rows moved by 3 in each coordinate."""
    x = np.random.default_rng(seed).normal(size=(n, dimension))
    x[: n // 10] += 3
    return x


def regression(data):
    result = ell.reweight(*data, ell.regress(*data))
    return np.append(result.intercept, result.coef)


def moments(x):
    dist = ell.reweight(x, ell.fit(x, ell.MultivariateNormal)).dist
    return dist.loc, dist.cov


def min_cov_det(x):
    found = MinCovDet(random_state=0).fit(x)
    return found.location_, found.covariance_


def lmrob(samples):
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{k}.csv") for k in range(len(samples))]
        for path, data in zip(paths, samples, strict=True):
            np.savetxt(path, np.column_stack(data), delimiter=",")
        script = Path(__file__).with_name("lmrob.R")
        lines = subprocess.run(
            ["Rscript", script, *paths], capture_output=True, check=True
        ).stdout.splitlines()
    table = np.loadtxt(lines[1:], ndmin=2)
    return np.median(table[:, 0]), table[:, 1:]


def error(coefficients):
    return np.sqrt(((np.array(coefficients) - (np.arange(len(coefficients[0])) > 0)) ** 2).sum(1).mean())


def regressions():
    header("Rows × predictors", "First call", "Warm", "lmrob", "Ratio", "Error", "lmrob's", "Good rows'")
    for n, predictors, count in (100, 4, 9), (1000, 10, 9), (10**4, 10, 9), (10**4, 30, 3), (10**5, 10, 3):
        samples = [leveraged(n, predictors, seed) for seed in range(count)]
        first, ours = seconds(regression, samples[0]), warm(regression, samples)
        theirs, their_fits = lmrob(samples)
        good = [np.linalg.lstsq(np.insert(X, 0, 1, 1)[n // 10 :], y[n // 10 :])[0] for X, y in samples]
        errors = (f"{error(fits):.4f}" for fits in (list(map(regression, samples)), their_fits, good))
        row(
            f"{n:,} × {predictors}",
            f"{first:.1f} s",
            f"{ours:.3f} s",
            f"{theirs:.3f} s",
            f"{theirs / ours:.1f}×",
            *errors,
        )
    X, y = leveraged(10**4, 10, 0)
    print(f"\nRLMDetSMM at 10,000 × 10: {seconds(lambda: RLMDetSMM(y, np.insert(X, 0, 1, 1)).fit()):.1f} s")


def covariances():
    header("Rows × columns", "First call", "Warm", "MinCovDet", "Ratio", "Errors", "MinCovDet's")
    for n, dimension in (100, 3), (5000, 20), (20_000, 5):
        samples = [clustered(n, dimension, seed) for seed in range(5)]
        first, ours, theirs = seconds(moments, samples[0]), warm(moments, samples), warm(min_cov_det, samples)
        errors = (
            np.mean(
                [
                    [np.linalg.norm(loc), np.linalg.norm(cov - np.eye(dimension))]
                    for loc, cov in map(method, samples)
                ],
                0,
            )
            for method in (moments, min_cov_det)
        )
        shown = (f"{loc:.3f}, {cov:.3f}" for loc, cov in errors)
        row(
            f"{n:,} × {dimension}",
            f"{first:.1f} s",
            f"{ours:.3f} s",
            f"{theirs:.3f} s",
            f"{theirs / ours:.1f}×",
            *shown,
        )


def cost(estimate, make, n, columns):
    data = make(n, columns, 0)
    estimate(data)
    return warm(estimate, [data] * 2), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def growth():
    sizes = 10**4, 10**5, 10**6
    header("Warm time, and the process's peak memory", *(f"n = {n:,}" for n in sizes))
    for label, *work, columns in (
        ("Regression", regression, leveraged, 10),
        ("Covariance", moments, clustered, 20),
    ):
        costs = (in_new_process(cost, *work, n, columns) for n in sizes)
        row(f"{label}, {columns} columns", *(f"{time:.2f} s, {memory:.1f} GiB" for time, memory in costs))


if __name__ == "__main__":
    regressions()
    covariances()
    growth()
