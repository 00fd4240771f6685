"""A sample in several dimensions against the family of all normal distributions.

Whitening a normal sample by its own mean and covariance leaves a law with no unknowns. So the data are
whitened in blocks, as are simulated blocks of the same size, and the blocks' labels are permuted.
"""

import numpy as np

from jax_ell.distributions.multivariate import MultivariateNormal
from jax_ell.l1.cells.points import Points, as_points
from jax_ell.l1.cells.rounding import blurred
from jax_ell.l1.testing.result import Finding
from jax_ell.l1.testing.rules import Rule
from jax_ell.l1.testing.views import MOST_ROWS, compare_views
from jax_ell.numerics.rank import check_full_rank


def compare_with_normals(
    points: Points, rule: Rule, random: np.random.Generator
) -> tuple[Finding, MultivariateNormal]:
    dimension, points = points.dimension, points.drawn(MOST_ROWS // 4, random)
    check_full_rank(points.values, dimension + 2)
    cov = np.cov(points.values.T, bias=True).reshape(dimension, dimension)
    dist, values = (
        MultivariateNormal(points.values.mean(0), cov),
        blurred(points, points.total, random).values,
    )
    blocks = max(len(values) // max(256, 16 * dimension, len(values) // 1024), 1)
    size = len(values) // blocks
    simulated = random.normal(size=(max(min(rule.count(999), 999) // blocks, 256, blocks), size, dimension))
    samples = (
        as_points(_whitened(each).reshape(-1, dimension), None, "raise", "x")
        for each in (values[: blocks * size].reshape(blocks, size, dimension), simulated)
    )
    finding = compare_views(next(samples), next(samples), rule, random, size)
    axes = finding.cells.axes or tuple(f"whitened {axis}" for axis in range(dimension))
    extent = None if finding.cells.axes else np.tile([[-2.5], [2.5]], dimension)
    return finding._replace(cells=finding.cells._replace(axes=axes, extent=extent)), dist


def _whitened(blocks: np.ndarray) -> np.ndarray:
    """Gram–Schmidt on each block's centred columns."""
    basis, triangle = np.linalg.qr(blocks - blocks.mean(1, keepdims=True))
    return basis * np.sign(np.diagonal(triangle, axis1=1, axis2=2))[:, None] * np.sqrt(blocks.shape[1])
