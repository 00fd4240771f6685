"""Scores that compare reweighted fits of different families to the same data."""

from collections.abc import Sequence

import numpy as np

import jax_ell as ell
from jax_ell.numerics.batching import bucket

# Scores this close do not tell two families apart.
TIE = 2.0
# What a family pays for each observation that it discounts. Without a price it could discard all that it
# fits badly; at a high one, a heavy tail would win by absorbing the outliers.
_DISCOUNT_PRICE = 1.0
# A difference of CDFs is rounding error below this.
_LEAST_PROBABILITY = 1e-15


def cell_edges(x: np.ndarray) -> np.ndarray:
    """Points between the observed values that cut the line into cells, with fewer values in the tails."""
    distinct, cells = np.unique(x), round(2 * len(x) ** 0.4)
    levels = np.sin(np.linspace(0, np.pi / 2, cells + 1)) ** 2
    after = np.searchsorted(distinct, np.quantile(x, levels, method="inverted_cdf"))
    after = after[after < len(distinct) - 1]
    below, above = distinct[after], distinct[after + 1]
    middles = below / 2 + above / 2
    # At a half-integer, a density rounded to whole numbers and a family of counts mean the same cell.
    return np.unique(np.where((below % 1 == 0) & (above % 1 == 0), np.floor(middles) + 0.5, middles))


def score(x: np.ndarray, dist: ell.Distribution, weights: np.ndarray, edges: np.ndarray) -> float:
    """BIC on the weight that a fit keeps, plus a price for what it discounts. Lower is better.

    The likelihood is that of the cells, so discrete and continuous families both give probabilities.
    """
    kept = np.bincount(np.searchsorted(edges, x), weights, len(edges) + 1)
    # Padded, so that other files find the same compiled program.
    below = dist.cdf(np.resize(edges, bucket(len(edges), 512)))[: len(edges)]
    expected = kept.sum() * np.maximum(np.diff(below, prepend=0, append=1), _LEAST_PROBABILITY)
    filled = kept > 0
    deviance = 2 * kept[filled] @ np.log(kept[filled] / expected[filled])
    return float(deviance + _DISCOUNT_PRICE * (len(x) - kept.sum()) + len(dist.parameters) * np.log(len(x)))


def choose(scores: Sequence[float], sizes: Sequence[int]) -> int:
    """Among the scores that tie with the least, the index of the first with the fewest parameters."""
    return min((k for k, value in enumerate(scores) if value <= min(scores) + TIE), key=lambda k: sizes[k])
