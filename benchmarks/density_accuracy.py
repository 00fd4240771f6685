"""Errors and rates of the nonparametric estimates: python -m benchmarks.density_accuracy [table]."""

import functools
import sys

import numpy as np
from scipy import stats

import jax_ell as ell
from benchmarks.shapes import SHAPES, Shape
from benchmarks.tables import header, row
from jax_ell.estimators.densities.holdout import default_menu
from jax_ell.estimators.densities.observations import as_observations

EXPONENTIAL = Shape([stats.expon()])


def error(shape, result):
    edges, heights = result.dist.steps(False, 2**16)
    return shape.error(lambda x: np.pad(heights, 1)[edges.searchsorted(x, "right")])


def choice():
    header("n = 1,000", "Best candidate", "`holdout`", "`histogram`", "`wavelet_density`", "`gaussian_kde`")
    means = []
    for name, shape in SHAPES.items():
        errors = []
        for seed in range(100, 106):
            data = as_observations(x := shape.draw(1000, seed), None, "raise", "")
            best = min(error(shape, estimator(data)) for estimator in default_menu(data))
            ours = (error(shape, each(x)) for each in (ell.holdout, ell.histogram, ell.wavelet_density))
            errors.append([best, *ours, shape.error(stats.gaussian_kde(x))])
        means.append(np.mean(errors, 0))
        row(name, *(f"{value:.3f}" for value in means[-1]))
    row("**Mean**", *(f"{value:.3f}" for value in np.mean(means, 0)))


def monotone():
    header("5% outliers", "`monotone_density`", "Grenander, from the least point", "Grenander, from 0")
    for label, outliers in {
        "None": None,
        "U(−5, 0)": stats.uniform(-5, 5),
        "N(−3, 0.1²)": stats.norm(-3, 0.1),
        "U(−1, 0)": stats.uniform(-1, 1),
        "U(−0.2, 0)": stats.uniform(-0.2, 0.2),
        "U(−20, 20)": stats.uniform(-20, 40),
        "N(30, 3²)": stats.norm(30, 3),
    }.items():
        shape = EXPONENTIAL._replace(share=0.05, outliers=outliers) if outliers else EXPONENTIAL
        samples = [shape.draw(2000, seed) for seed in range(30)]
        errors = [
            [error(shape, ell.monotone_density(x, start=start)) for start in (None, x.min(), 0)]
            for x in samples
        ]
        row(label, *(f"{value:.3f}" for value in np.mean(errors, 0)))


def rates():
    sizes = 10 ** np.arange(3, 7)
    header("Mean error", *(f"n = {n:,}" for n in sizes), "Exponent", "In theory")

    def show(label, shape, measure, theory):
        errors = [np.mean([measure(shape.draw(n, seed)) for seed in range(10)]) for n in sizes]
        slope = np.polyfit(np.log(sizes), np.log(errors), 1)[0]
        row(label, *(f"{value:.4f}" for value in errors), f"{slope:.2f}", f"{theory:.2f}")

    def l2_error(x, estimator, truth):
        return ell.distance(estimator(x).dist, truth, loss="l2")

    show("Decreasing, L₁", EXPONENTIAL, lambda x: error(EXPONENTIAL, ell.monotone_density(x)), -1 / 3)
    steps = SHAPES["steps"]
    show("4 free pieces, L₁", steps, lambda x: error(steps, ell.histogram(x, pieces=4)), -1 / 2)
    for bins in 10, 100:
        estimator = functools.partial(ell.histogram, bins=bins, range=(0, 1))
        measure = functools.partial(l2_error, estimator=estimator, truth=ell.Uniform(0, 1))
        show(f"{bins} bins, L₂", SHAPES["uniform"], measure, -1 / 2)
    # In B^α_{2,∞}, a jump has α = 1/2, a kink 3/2, and the pole of Gamma(0.9) 0.4.
    for label, alpha, law, truth in (
        ("a jump", 0.5, stats.expon(), ell.Exponential(1)),
        ("a kink", 1.5, stats.laplace(), ell.Laplace(0, 1)),
        ("a pole", 0.4, stats.gamma(0.9), ell.Gamma(0.9, 1)),
    ):
        estimator = functools.partial(ell.wavelet_density, smoothness=alpha, radius=0.5, origin=0.3)
        measure = functools.partial(l2_error, estimator=estimator, truth=truth)
        show(f"Wavelets, {label}, L₂", Shape([law]), measure, -alpha / (2 * alpha + 1))


if __name__ == "__main__":
    for table in choice, monotone, rates:
        if sys.argv[1:] in ([], [table.__name__]):
            table()
