"""Whether a sample comes from a given distribution, or from some member of a family."""

from typing import Any

import numpy as np

from jax_ell.distributions.adapter import adapt
from jax_ell.distributions.base import Distribution
from jax_ell.distributions.multivariate import MultivariateNormal
from jax_ell.engine.continuous.frame import within_limit
from jax_ell.estimators.fit import fit
from jax_ell.l1.cells.counts import CellCounts, tally
from jax_ell.l1.cells.partitions import Labels, Partition
from jax_ell.l1.cells.points import Points, as_points
from jax_ell.l1.cells.rounding import rounding_of
from jax_ell.l1.cells.schemes import Need, as_scheme
from jax_ell.l1.testing.draws import as_seed, generator
from jax_ell.l1.testing.law import Law, compare_with_law, counts_on, law_on, place_on_law
from jax_ell.l1.testing.normality import compare_with_normals
from jax_ell.l1.testing.refits import compare_with_family
from jax_ell.l1.testing.result import Finding, L1Test, concluded
from jax_ell.l1.testing.rules import Rule
from jax_ell.l1.testing.splits import compare_counts
from jax_ell.l1.testing.two_sample import compare_points, own_partition, with_extent
from jax_ell.numerics.batching import power_of_two
from jax_ell.numerics.boundary import Array, is_concrete, is_eager
from jax_ell.numerics.rounding import Rounding
from jax_ell.numerics.rows import as_rows, axis_names
from jax_ell.numerics.sample import as_weights, check_nan_policy


def goodness_of_fit(
    x: Any,
    dist: Any,
    *,
    method: str = "resampling",
    partition: Any = None,
    alpha: float = 0.05,
    resamples: int | None = None,
    c1: float | None = None,
    weights: Any = None,
    nan_policy: str = "raise",
    key: Any = 0,
    **model: Any,
) -> L1Test:
    """Test whether x follows `dist`, by L = Σ |share of x − probability| over the cells.

    The options are those of `two_sample_test`. The strong test's `c1` is by default just above √(2·ln 2).

    Args:
        dist: one distribution, or a family such as `ell.Gamma`, which is fitted again to each resample.
            A batch of d distributions stands for d independent coordinates.
        model: for a family, `fixed`, `bounds` and the family's own keywords, as in `fit`.

    >>> x = np.random.default_rng(1).exponential(2, 500)
    >>> [bool(ell.goodness_of_fit(x, ell.Exponential(rate)).reject) for rate in (0.5, 1)]
    [False, True]
    """
    rule, seed = Rule.of(method, alpha, resamples, c1, paired=False), as_seed(key)
    check_nan_policy(nan_policy)
    if isinstance(x, CellCounts):
        if weights is not None:
            raise ValueError("x is already counted, so it cannot have weights")
        own_partition(x, partition)
    scheme = None if partition is None else as_scheme(partition)
    if isinstance(dist, type):
        return _of_family(x, dist, model, rule, scheme, weights, nan_policy, seed)
    if model:
        raise ValueError(f"{next(iter(model))!r} is no option, unless dist is a family such as ell.Normal")
    if isinstance(x, CellCounts):
        return _of_counts(x, _as_distribution(dist, x.dimension), rule, seed)

    values = as_rows(x, "x")
    dist, axes = _as_distribution(dist, values.shape[1]), axis_names(x, values.shape[1])
    weights = as_weights(weights, len(values), "x")
    size, roundings = len(values), [Rounding()] * len(axes)
    if is_concrete(values, weights):
        points = as_points(values, weights, nan_policy, "x")
        size = points.total
        if not dist.discrete and not isinstance(scheme, Partition):
            roundings = [rounding_of(points.line(axis)) for axis in range(len(axes))]

    if len(axes) > 1 or isinstance(scheme, Labels):

        def against_draws(values: Array, weights: Array, draws: Array, seed: Array) -> Finding:
            points = as_points(values, weights, nan_policy, "x")
            reference = as_points(draws, None, "raise", "the distribution's draws")
            samples = (_rounded(each, roundings) for each in (points, reference))
            return _as_one_sample(compare_points(next(samples), next(samples), rule, scheme, generator(seed)))

        return concluded(against_draws, (values, weights, _draws(dist, size, seed), seed), rule, axes, dist)

    edges, levels, name = place_on_law(dist, scheme or as_scheme(None), _need(rule, size))
    (rounding,), discrete = roundings, dist.discrete

    def against_law(values: Array, weights: Array, law: Law, seed: Array) -> Finding:
        points = as_points(values, weights, nan_policy, "x")
        x, (low, high) = points.values[:, 0], law.support + rounding.step * np.array([-0.5, 0.5])
        counts = counts_on(
            points, law.edges, (x >= low) & (x <= high) & (x == x.round() if discrete else True)
        )
        finding = compare_with_law(counts, law, levels, rounding.described(name), rule, generator(seed))
        return with_extent(finding, points)

    return concluded(
        against_law, (values, weights, law_on(dist, rounding.edges(edges)), seed), rule, axes, dist
    )


def _rounded(points: Points, roundings: list[Rounding]) -> Points:
    columns = [rounding.values(column) for rounding, column in zip(roundings, points.values.T, strict=True)]
    return points._replace(values=np.stack(columns, 1))


def _need(rule: Rule, size: int) -> Need:
    """One sample of size n gets the cells of two."""
    return Need(rule.resampling, size / 2)


def _as_distribution(dist: Any, dimension: int) -> Distribution:
    if not isinstance(dist, Distribution):
        if not hasattr(dist, "log_prob"):
            raise ValueError(
                f"dist must be a distribution such as ell.Normal(0, 1), or a family, got {dist!r}"
            )
        dist = adapt(dist)
    shape = dist.batch_shape + dist.event_shape
    if shape != (dimension,) and (shape or dimension > 1):
        raise ValueError(
            f"x has dimension {dimension}, but a draw of {dist.family} has shape {shape}: "
            "pass one distribution of the data's dimension"
        )
    if dimension == 1 and dist.event_shape:
        raise ValueError("x is one-dimensional: use ell.Normal or ell.NormalMixture")
    return dist[0] if dist.batch_shape == (1,) else dist


def _draws(dist: Distribution, size: int, seed: Array) -> Array:
    """Where cells have no closed-form probabilities, a large sample stands in for `dist`."""
    count = power_of_two(max(2**16, min(16 * size, 2**20), min(size, 2**22)))
    return dist.sample(seed ^ np.uint32(0x6C31), count).reshape(count, -1)


def _as_one_sample(finding: Finding) -> Finding:
    (n, draws), cells = finding.n, finding.cells
    return finding._replace(n=n, cells=cells._replace(reference=cells.reference * (n / draws)))


def _of_counts(x: CellCounts, dist: Distribution, rule: Rule, seed: Array) -> L1Test:
    axes = axis_names(None, x.dimension)
    if x.dimension > 1 or isinstance(x.partition, Labels):

        def against_draws(draws: Array, seed: Array) -> Finding:
            reference = tally(as_points(draws, None, "raise", "the distribution's draws"), x.partition)
            return _as_one_sample(compare_counts(x, reference, rule, generator(seed)))

        return concluded(against_draws, (_draws(dist, x.total, seed), seed), rule, axes, dist)

    edges, levels, name = place_on_law(dist, x.partition, _need(rule, x.total))
    # Each counted cell lies within one of the test's, and so does its lower end.
    cells = Points(x.partition.bounds(x.keys, 0)[0], x.counts, x.counts)
    counts = counts_on(cells, edges, np.ones(len(x.counts), bool))

    def against_law(law: Law, seed: Array) -> Finding:
        return compare_with_law(counts, law, levels, name, rule, generator(seed))

    return concluded(against_law, (law_on(dist, edges), seed), rule, axes, dist)


def _of_family(
    x: Any,
    family: type,
    model: dict[str, Any],
    rule: Rule,
    scheme: Any,
    weights: Any,
    nan_policy: str,
    seed: Array,
) -> L1Test:
    if isinstance(x, CellCounts):
        raise ValueError("a family is fitted to observations, not to counts: pass one distribution")
    if not rule.resampling:
        raise ValueError(
            f"the {rule.method} threshold is for a known distribution: with a family, use method='resampling'"
        )
    values = as_rows(x, "x")
    if not is_eager(values, weights, seed):
        raise ValueError("goodness_of_fit takes a family only outside jit and vmap")
    points, random = as_points(values, weights, nan_policy, "x"), generator(seed)
    dist: Distribution
    if family is MultivariateNormal:
        if model or scheme is not None:
            raise ValueError("the family MultivariateNormal takes no partition, fixed or bounds")
        finding, dist = compare_with_normals(points, rule, random)
        finding = _as_one_sample(finding)
    else:
        if points.dimension > 1:
            raise ValueError(
                f"x has dimension {points.dimension}, but {family.__name__} is a family on the line: "
                "choose one column, or test ell.MultivariateNormal"
            )
        if isinstance(scheme, Labels):
            raise ValueError("with a family, partition must be a name, a number of cells or edges")
        robust = fit(points.values[:, 0], family, weights=points.counts, **model)
        within_limit(robust.model)
        finding, dist = compare_with_family(points, robust, scheme or as_scheme(None), rule, random)
        finding = with_extent(finding, points)
    return concluded(lambda: finding, (), rule, axis_names(x, points.dimension), dist)
