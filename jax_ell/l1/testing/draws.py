"""Cell counts under the null hypothesis, drawn in batches."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np

from jax_ell.numerics.boundary import Array, as_key

MOST_DRAWS = 2**31
# Counts in one batch: few enough to stay in a processor's cache.
_BATCH = 2**17


def as_seed(key: Any) -> Array:
    """The words of a JAX key. An integer gives those of `jax.random.key`."""
    if isinstance(key, int | np.integer):
        return np.array(divmod(int(key) % 2**64, 2**32), np.uint32)
    key = as_key(key)
    return jax.random.key_data(key) if jax.dtypes.issubdtype(key.dtype, jax.dtypes.prng_key) else key


def generator(seed: Array) -> np.random.Generator:
    # The last word keeps these streams apart from the ones that made a user's data.
    return np.random.default_rng([*np.ravel(seed).tolist(), 0x6C31])


def in_batches(
    draw: Callable[[np.random.Generator, int], np.ndarray], random: np.random.Generator, rows: int, width: int
) -> np.ndarray:
    """`draw(generator, size)`, joined into `rows` rows. The number of threads does not change them."""
    if rows * width > MOST_DRAWS:
        raise ValueError(
            f"{rows:,} resamples of {width:,} cells are too many; the limit on their product is 2³¹: "
            "use a coarser partition, fewer resamples, or method='asymptotic'"
        )
    batch = max(_BATCH // width, 1)
    sizes = np.diff([*range(0, rows, batch), rows])
    if len(sizes) == 1:
        return draw(random, rows)
    with ThreadPoolExecutor() as pool:
        return np.concatenate(list(pool.map(draw, random.spawn(len(sizes)), sizes)))


def random_splits(random: np.random.Generator, counts: np.ndarray, size: int, rows: int) -> np.ndarray:
    """The cell counts of `rows` subsets of this `size`, drawn without replacement."""
    total = int(counts.sum())
    if total < 10**9:
        few = min(size, total - size) < 4 * len(counts) and total < 2**16
        return random.multivariate_hypergeometric(counts, size, rows, "count" if few else "marginals")
    # NumPy stops at 10⁹. Independent coins choose a uniform subset, and more coins correct its size.
    chosen = np.zeros((rows, len(counts)), np.int64)
    while len(wrong := np.flatnonzero(missing := size - chosen.sum(1))):
        change = missing[wrong, None]
        available = np.where(change > 0, counts - chosen[wrong], chosen[wrong])
        chosen[wrong] += np.sign(change) * random.binomial(available, abs(change) / available.sum(1)[:, None])
    return chosen
