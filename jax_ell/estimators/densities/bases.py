"""Functions on a cell, and on the cells after it, as the tables that an `Expansion` holds."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from jax_ell.distributions.expansion import is_orthonormal
from jax_ell.numerics.boundary import as_floats

# A cell has 2¹⁰ steps.
_DEPTH = 10
MOST_TERMS = 128
# The deviation of a kernel's atom, in cells. Sums of its translates' products then ripple by 0.2%.
_DEVIATION = 0.85
BANDWIDTH = _DEVIATION * 2**0.5

Series = Callable[[int, np.ndarray], Any]


def cosine(k: int, t: np.ndarray) -> np.ndarray:
    return np.cos(np.pi * k * t) * (np.sqrt(2) if k else 1)


def scaling_function(wavelet: Any) -> np.ndarray:
    """PyWavelets' cascade, whose steps are exactly orthonormal at any depth."""
    if wavelet in ("haar", "db1"):
        return np.ones((1, 1, 1))
    import pywt

    if isinstance(wavelet, str) and wavelet not in pywt.wavelist(kind="discrete"):
        raise ValueError(
            f"unknown basis {wavelet!r}: use 'haar', an orthogonal wavelet of PyWavelets such as 'db2', "
            "'sym4' or 'coif1', 'cosine', or a function of (k, t)"
        )
    if not isinstance(wavelet, str | pywt.Wavelet):
        raise ValueError(f"basis must be a name, a pywt.Wavelet or a function of (k, t), got {wavelet!r}")
    return _cascade(tuple((pywt.Wavelet(wavelet) if isinstance(wavelet, str) else wavelet).rec_lo))


@functools.lru_cache(maxsize=16)
def _cascade(filter_: tuple[float, ...]) -> np.ndarray:
    import pywt

    wavelet, lags = pywt.Wavelet("", pywt.orthogonal_filter_bank(filter_)), len(filter_) - 1
    values = pywt.upcoef("a", [2 ** (_DEPTH / 2)], wavelet, _DEPTH)
    table = np.pad(values, (0, lags * 2**_DEPTH - len(values))).reshape(lags, 1, -1)
    if not is_orthonormal(table):
        raise ValueError("the wavelet must be orthogonal, or its projection is not the ℓ-estimate")
    return table


def series(function: Series, terms: int) -> np.ndarray:
    """The first functions of a basis of [0, 1], made exactly orthonormal on their steps."""
    if terms > MOST_TERMS:
        raise ValueError(f"this level has {terms:,} functions on each axis, and the limit is {MOST_TERMS}")
    steps = 2**11 if terms <= 32 else 2**12
    middles = (np.arange(steps) + 0.5) / steps
    table = np.stack([np.broadcast_to(as_floats(function(k, middles), "basis"), steps) for k in range(terms)])
    if not is_orthonormal(table[None], 0.1):
        raise ValueError(f"the basis's first {terms} functions must be orthonormal on [0, 1], and are not")
    return np.linalg.solve(np.linalg.cholesky(table @ table.T / steps), table)[None]


def bell() -> np.ndarray:
    """The atom φ for which Σₖ φ(x − k)·φ(y − k) is a normal kernel of deviation `BANDWIDTH`."""
    t = (np.arange(7 * 2**_DEPTH) + 0.5) / 2**_DEPTH - 3.5
    table = np.exp(-((t / _DEVIATION) ** 2) / 2).reshape(7, 1, -1)
    return table / table.sum(0)
