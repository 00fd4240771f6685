"""The peer: parallel Numba loops over the full M×M matrix of Σ(√q − √p)/(√q + √p), in float32."""

import numba
import numpy as np

compile_parallel = numba.njit(parallel=True, fastmath=True, error_model="numpy")


@numba.njit(fastmath=True, error_model="numpy", inline="always")
def _entry(p, q):
    total = np.float32(0)
    for k in range(len(p)):
        total += (q[k] - p[k]) / (q[k] + p[k])
    return total


@compile_parallel
def plain(roots):
    """The loop as anyone would write it."""
    count = len(roots)
    matrix = np.empty((count, count), np.float32)
    for i in numba.prange(count):
        for j in range(count):
            matrix[i, j] = _entry(roots[i], roots[j])
    return matrix


@compile_parallel
def blocked(roots):
    """The same loop, with 32 rows kept in cache while the columns stream past."""
    count = len(roots)
    matrix = np.empty((count, count), np.float32)
    for block in numba.prange((count + 31) // 32):
        for j in range(count):
            for i in range(32 * block, min(32 * block + 32, count)):
                matrix[i, j] = _entry(roots[i], roots[j])
    return matrix


def roots(x, candidates):
    """√density as an M×n float32 array, floored so that the loops meet no subnormals and no 0/0."""
    return np.exp(np.maximum(candidates.log_prob(x[:, None]).T / 2, -40)).astype(np.float32, order="C")
