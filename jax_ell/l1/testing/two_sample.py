"""Whether two samples come from one distribution."""

from typing import Any

import numpy as np

from jax_ell.l1.cells.counts import CellCounts, placed, tally
from jax_ell.l1.cells.points import Points, as_points, pooled
from jax_ell.l1.cells.schemes import Need, Tree, as_scheme
from jax_ell.l1.testing.draws import as_seed, generator
from jax_ell.l1.testing.result import Finding, L1Test, concluded
from jax_ell.l1.testing.rules import Rule
from jax_ell.l1.testing.splits import compare_counts, effective_size
from jax_ell.l1.testing.views import compare_views
from jax_ell.numerics.boundary import Array
from jax_ell.numerics.rows import as_rows, axis_names
from jax_ell.numerics.sample import as_weights, check_nan_policy


def two_sample_test(
    x: Any,
    y: Any,
    *,
    method: str = "resampling",
    partition: Any = None,
    alpha: float = 0.05,
    resamples: int | None = None,
    c1: float | None = None,
    weights: tuple[Any, Any] | None = None,
    nan_policy: str = "raise",
    key: Any = 0,
) -> L1Test:
    """Test whether x and y share a distribution, by T = Σ |share of x − share of y| over the cells.

    Args:
        x, y: vectors, matrices with a row for each observation, or results of `count_cells`.
        method: "resampling" is exact at any size, and looks at every resolution. "asymptotic" and "strong"
            are the published thresholds, at one resolution.
        partition: "tree", "quantile" or "cubic"; an `ell.Tree`, `ell.Quantiles` or `ell.Cubic` of one
            resolution; edges, or a list of them for each axis; or a function from points to labels.
        resamples: 9,999 by default, or 999 for the default partition in several dimensions.
        c1: the constant of the strong test, by default just above 2·√(ln 2).
        weights: a pair of whole multiplicities, for x and for y. Either may be None.

    >>> random = np.random.default_rng(0)
    >>> test = ell.two_sample_test(random.normal(0, 1, 300), random.normal(0, 2, 500))
    >>> print(test.pvalue, test.reject)
    0.0001 True
    """
    rule = Rule.of(method, alpha, resamples, c1, paired=True)
    check_nan_policy(nan_policy)
    if weights is not None and not (isinstance(weights, tuple | list) and len(weights) == 2):
        raise ValueError("weights must be a pair, (weights of x, weights of y), where either may be None")
    x_weights, y_weights = weights or (None, None)
    if any(isinstance(each, CellCounts) for each in (x, y)):
        return _of_counts(x, y, rule, partition, (x_weights, y_weights), nan_policy, key)

    first, second = as_rows(x, "x"), as_rows(_in_order_of(x, y), "y")
    if first.shape[1] != second.shape[1]:
        raise ValueError(
            f"x and y differ in dimension: x has {first.shape[1]} columns and y has {second.shape[1]} "
            "(each row is one observation)"
        )
    scheme = None if partition is None else as_scheme(partition)

    def find(first: Array, second: Array, x_weights: Array, y_weights: Array, seed: Array) -> Finding:
        samples = as_points(first, x_weights, nan_policy, "x"), as_points(second, y_weights, nan_policy, "y")
        return compare_points(*samples, rule, scheme, generator(seed))

    weights = as_weights(x_weights, len(first), "x"), as_weights(y_weights, len(second), "y")
    return concluded(find, (first, second, *weights, as_seed(key)), rule, axis_names(x, first.shape[1]), None)


def compare_points(x: Points, y: Points, rule: Rule, scheme: Any, random: np.random.Generator) -> Finding:
    """The cells depend on the pooled points alone, which keeps the permutation test exact."""
    pool = pooled(x, y)
    if scheme is None and rule.resampling and x.dimension > 1:
        return with_extent(compare_views(x, y, rule, random), pool)
    need = Need(rule.resampling, effective_size(x.total, y.total))
    scheme = scheme or (Tree() if rule.resampling or x.dimension > 1 else as_scheme("quantile"))
    cells = placed(scheme, pool if x.dimension == 1 else pool.thinned(2**17, random), need)
    return with_extent(compare_counts(tally(x, cells), tally(y, cells), rule, random), pool)


def with_extent(finding: Finding, points: Points) -> Finding:
    """Note how far a plot should draw the unbounded cells."""
    if finding.cells.axes:
        return finding
    values = points.values[:: -(-len(points.values) // 1024)]
    extent = np.quantile(values, [0.02, 0.98], axis=0, method="inverted_cdf")
    return finding._replace(cells=finding.cells._replace(extent=extent))


def as_counts(x: Any, cells: Any, weights: Any, nan_policy: str, name: str) -> CellCounts:
    if not isinstance(x, CellCounts):
        return tally(as_points(as_rows(x, name), weights, nan_policy, name), cells)
    if weights is not None:
        raise ValueError(f"{name} is already counted, so it cannot have weights")
    return x


def own_partition(counts: CellCounts, partition: Any) -> Any:
    if partition is not None and not counts.partition.same_as(as_scheme(partition)):  # type: ignore[arg-type]
        raise ValueError("counts bring their own partition: leave partition out")
    return counts.partition


def _of_counts(x: Any, y: Any, rule: Rule, partition: Any, weights: Any, nan_policy: str, key: Any) -> L1Test:
    cells = own_partition(x if isinstance(x, CellCounts) else y, partition)
    x, y = as_counts(x, cells, weights[0], nan_policy, "x"), as_counts(y, cells, weights[1], nan_policy, "y")

    def find(seed: Array) -> Finding:
        return compare_counts(x, y, rule, generator(seed))

    return concluded(find, (as_seed(key),), rule, axis_names(None, x.dimension), None)


def _in_order_of(x: Any, y: Any) -> Any:
    """Data frames are matched by the names of their columns."""
    if not (hasattr(x, "columns") and hasattr(y, "columns")) or list(x.columns) == list(y.columns):
        return y
    if set(x.columns) == set(y.columns):
        return y[list(x.columns)]
    if len(x.columns) == len(y.columns) > 1:
        raise ValueError(
            f"x has the columns {list(x.columns)} and y has {list(y.columns)}: "
            "give them the same names, or pass arrays"
        )
    return y
