"""From L1 distances to a decision: by resampling, or by one of the two published thresholds."""

import math
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from jax_ell.distributions.parameters import whole_option
from jax_ell.numerics.boundary import as_floats

METHODS = ("resampling", "asymptotic", "strong")
MOST_RESAMPLES = 10**6
_C_STAR = 0.7655


class Decision(NamedTuple):
    """`column` is the resolution to which the statistic and its threshold belong."""

    statistic: float
    pvalue: float
    threshold: float
    reject: bool
    resamples: int
    column: int


class Rule(NamedTuple):
    """The published formulas are for two samples of size n if `paired`, and otherwise for one."""

    method: str
    alpha: float
    resamples: int | None
    c1: float
    paired: bool

    @staticmethod
    def of(method: Any, alpha: Any, resamples: Any, c1: Any, paired: bool) -> "Rule":
        method = "resampling" if method in (None, "permutation") else method
        if method not in METHODS:
            raise ValueError(f"unknown method {method!r}: use one of {', '.join(METHODS)}")
        if as_floats(alpha, "alpha").ndim or not 0 < alpha < 1:
            raise ValueError(f"alpha must lie strictly between 0 and 1, such as 0.05, got {alpha}")
        for name, value, owner in ("resamples", resamples, "resampling"), ("c1", c1, "strong"):
            if value is not None and method != owner:
                raise ValueError(f"{name} applies to the method {owner!r} only, not to {method!r}")
        if resamples is not None and whole_option("resamples", resamples) > MOST_RESAMPLES:
            raise ValueError(f"resamples is {resamples:,}; the limit is {MOST_RESAMPLES:,}")
        least = math.sqrt((4 if paired else 2) * math.log(2))
        if c1 is not None and (as_floats(c1, "c1").ndim or not round(least, 4) <= c1 < np.inf):
            raise ValueError(f"c1 must be at least {least:.4f} for the test to be consistent, got {c1}")
        return Rule(method, float(alpha), resamples, float(c1 or math.ceil(least * 1e4) / 1e4), paired)

    @property
    def resampling(self) -> bool:
        return self.method == "resampling"

    def count(self, usual: int) -> int:
        """How many resamples to draw: by default, enough for a p-value well below alpha."""
        if not self.resampling:
            return 0
        return self.resamples or min(max(usual, math.ceil(10 / self.alpha) - 1), MOST_RESAMPLES)

    def by_ranks(self, distances: np.ndarray) -> Decision:
        """Row 0 is observed and the others are resampled. Each column is a resolution, coarsest last."""
        varies = np.ptp(distances, axis=0) > 0
        mean, spread = distances.mean(0), np.where(varies, distances.std(0), 1.0)
        scores = np.where(varies, (distances - mean) / spread, -np.inf)
        largest = scores.max(1)
        pvalue = np.mean(largest >= largest[0])
        column = int(np.argmax(scores[0]))
        # The test rejects if at most this many resamples reach the observed score.
        allowed = math.floor(self.alpha * len(largest) * (1 + 1e-12)) - 1
        critical = np.sort(largest[1:])[-1 - allowed] if allowed >= 0 and varies.any() else np.inf
        return Decision(
            distances[0, column],
            pvalue,
            mean[column] + spread[column] * critical,
            largest[0] > critical,
            len(largest) - 1,
            column,
        )

    def by_formula(self, distance: float, cells: int, size: float) -> Decision:
        """`size` is 1/(1/n₁ + 1/n₂), which is n/2 for equal samples and n against a known law."""
        n = 2 * size if self.paired else size
        if self.method == "strong":
            threshold = self.c1 * math.sqrt(cells / n)
            # A union bound over the 2^m sets of cells, each by Hoeffding's inequality.
            pvalue = math.exp(min(cells * math.log(2) - size * distance**2 / 2, 0.0))
        else:
            centre = math.sqrt(2 / math.pi * cells / size) + self.paired * _C_STAR * cells / n
            deviation = math.sqrt((1 - 2 / math.pi) / size)
            threshold = centre - deviation * NormalDist().inv_cdf(self.alpha)
            pvalue = math.erfc((distance - centre) / deviation / math.sqrt(2)) / 2 if distance else 1.0
        return Decision(distance, pvalue, threshold, distance > threshold, 0, 0)
