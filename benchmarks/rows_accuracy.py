"""Errors of the multivariate fit and of regression: python -m benchmarks.rows_accuracy."""

import numpy as np

import jax_ell as ell
from benchmarks.tables import header, row

ROWS, DIMENSION = 50_000, 100
SPOILERS = {
    "None": lambda bad, random: bad,
    "Moved by 0.5 in each coordinate": lambda bad, random: bad + 0.5,
    "Moved by 5": lambda bad, random: bad + 5,
    "Moved by 0.3": lambda bad, random: bad + 0.3,
    "Five clusters at distance 6": lambda bad, random: bad + 6 * np.eye(DIMENSION)[np.arange(len(bad)) % 5],
    "A point mass at distance 2": lambda bad, random: 0 * bad + 0.2,
    "A point mass at distance 10": lambda bad, random: 0 * bad + 1,
    "Cauchy, centred at distance 5": lambda bad, random: bad / random.normal(size=(len(bad), 1)) + 0.5,
}


def locations():
    header("A fifth of the rows", "Good rows", "Raw", "Reweighted", "Raw, free cov", "Reweighted, free cov")
    for seed, (label, spoil) in enumerate(SPOILERS.items()):
        random = np.random.default_rng(seed)
        x = random.normal(size=(ROWS, DIMENSION))
        x[: ROWS // 5] = spoil(x[: ROWS // 5], random)
        means = [x[ROWS // 5 * (seed > 0) :].mean(0)]
        for fixed in {"cov": np.eye(DIMENSION)}, None:
            clean = ell.reweight(x, ell.fit(x, ell.MultivariateNormal, fixed=fixed))
            means += [clean.raw.dist.loc, clean.dist.loc]
        row(label, *(f"{np.linalg.norm(mean):.3f}" for mean in means))


def one_regression(n, predictors, kind, seed):
    random = np.random.default_rng(seed)
    X, bad = random.normal(size=(n, predictors)), 0 if kind == "clean" else n // 10
    y = X.sum(1) + random.normal(size=n)
    y[:bad] += {"clean": 0, "vertical": 8, "leverage": -10, "near leverage": -3}[kind]
    if "leverage" in kind:
        X[:bad] += 5
        y[:bad] += 5 * predictors
    clean = ell.reweight(X, y, ell.regress(X, y))
    good = np.linalg.lstsq(np.insert(X, 0, 1, 1)[bad:], y[bad:])[0]
    squares = [
        ((fit[1:] - 1) ** 2).sum() + fit[0] ** 2 for fit in (np.append(clean.intercept, clean.coef), good)
    ]
    table = clean.to_frame()[1:]
    return *squares, clean.outliers[bad:].mean(), ((table.low < 1) & (table.high > 1)).mean()


def regressions():
    kinds = "clean", "vertical", "leverage", "near leverage"
    header("Rows × predictors", *kinds)
    for n, predictors, count in (30, 4, 200), (100, 4, 200), (1000, 10, 100), (10**4, 10, 40):
        cells = []
        for kind in kinds:
            ours, good, flagged, covered = np.mean(
                [one_regression(n, predictors, kind, k) for k in range(count)], 0
            )
            cells.append(f"{np.sqrt(ours / good):.2f}×, {flagged:.1%}, {covered:.0%}")
        row(f"{n:,} × {predictors}", *cells)


if __name__ == "__main__":
    locations()
    regressions()
