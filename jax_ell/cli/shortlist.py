"""The families that `--family auto` tries, judged from the bulk of the data."""

import numpy as np

import jax_ell as ell
from jax_ell.numerics.summary import NORMAL_MAD

Families = list[type[ell.Distribution]]

# A family is tried if this share of the values could come from it, so that outliers exclude none.
_BULK = 0.85
# Distances from 0 to the median, in standard deviations. Beyond the second, every positive family is normal.
_NEAR_ZERO, _FAR_FROM_ZERO = 3, 20


def plausible_families(x: np.ndarray) -> tuple[str, Families]:
    """What kind of data `x` is, and the families for that kind, the most conventional first."""
    median = np.median(x)
    spread = np.median(abs(x - median)) / NORMAL_MAD
    counts: Families = [ell.Poisson, ell.NegativeBinomial]
    skewed: Families = [ell.Gamma, ell.LogNormal]

    if np.mean((x >= 0) & (x == np.round(x))) >= _BULK:
        if median <= _NEAR_ZERO * max(spread, 1) and spread <= _FAR_FROM_ZERO:
            return "counts", [*counts, ell.Binomial]
        # One negative value may be a code such as -999. Several show that the scale goes below 0.
        if len(np.unique(x[x < 0])) <= 1:
            return "counts or rounded measurements", [ell.Normal, *counts, *skewed]
    if np.mean(x >= 0) < _BULK or median > _FAR_FROM_ZERO * spread:
        return "real numbers", [ell.Normal, ell.Laplace, ell.StudentT]
    positive: Families = [ell.Normal, *skewed]
    if median <= _NEAR_ZERO * spread:
        positive.append(ell.Exponential)
    if np.mean((x >= 0) & (x <= 1)) >= _BULK:
        return "numbers between 0 and 1", [*positive, ell.Beta]
    return "positive numbers", [*positive, ell.Weibull]
