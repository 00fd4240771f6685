"""The candidate that is nearest the data on every set where one candidate exceeds another."""

import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jax_ell.distributions.base import Distribution
from jax_ell.distributions.description import as_family_model
from jax_ell.distributions.independent import Independent
from jax_ell.distributions.union import as_model, plain_family
from jax_ell.engine.continuous.frame import within_limit
from jax_ell.engine.problem import Fault, run
from jax_ell.estimators.figures import plot_densities, plot_ellipses
from jax_ell.estimators.result import Result
from jax_ell.l1.cells.points import as_points
from jax_ell.l1.yatracos.continuous import GENERATORS, over_family
from jax_ell.l1.yatracos.finite import DRAWS, in_space, on_line
from jax_ell.l1.yatracos.sets import members, set_count
from jax_ell.numerics.batching import bucket, pad
from jax_ell.numerics.boundary import Array, as_key, is_concrete, is_eager
from jax_ell.numerics.rows import as_rows, axis_names
from jax_ell.numerics.sample import as_sample
from jax_ell.numerics.status import Status, readable, void_on_fault

# Crossing points on the line, or log-densities in several dimensions, that one call may store.
MOST_STORED = 2**26


class MinimumDistance(Result):
    """The result of `minimum_distance`.

    Attributes:
        dist: the estimate, and `index` its place among finitely many candidates, or −1 for a family.
        criterion: its Δ, the largest gap between its probability and the data's share on a set of the class.
        witnesses: two candidates. That gap is on the set where the first's density exceeds the second's.
        n: the total weight of the observations.
    """

    dist: Distribution
    criterion: Array
    index: Array
    witnesses: tuple[Distribution, Distribution]
    n: Array
    _status: Array

    @property
    def status(self) -> Any:
        return readable(self._status)

    def summary(self) -> dict[str, Any]:
        finite = not is_concrete(self.index) or np.any(self.index >= 0)
        return (
            {"dist": self.dist, "criterion": self.criterion}
            | ({"index": self.index} if finite else {})
            | {"n": self.n}
        )

    def plot(self, x: Any = None, *, weights: Any = None, ax: Any = None) -> Any:
        """Draw the estimate, over the data if given. Returns the axes."""
        self._require_one("plot")
        if not self.dist.event_shape:
            return plot_densities({"minimum distance estimate": self.dist}, x, weights, ax)
        values = np.zeros((0, *self.dist.event_shape)) if x is None else as_rows(x, "x")
        return plot_ellipses(
            self.dist, values, np.zeros(len(values), bool), axis_names(x, values.shape[1]), ax
        )


def minimum_distance(
    x: Any,
    candidates_or_family: Any,
    *,
    fixed: dict[str, Any] | None = None,
    bounds: dict[str, Any] | None = None,
    weights: Any = None,
    nan_policy: str = "raise",
    key: Any = 0,
    **structure: Any,
) -> MinimumDistance:
    """Yatracos's estimate: the g with the least Δ(g) = max |g(A) − share of x in A| over all A = {p > q}.

    For a batch or a list of candidates on the line the answer is exact, and the first if several tie. For a
    family, the class comes from an ε-grid, and `fixed`, `bounds` and `structure` are as in `fit`. `key` is
    used only in several dimensions, where probabilities are simulated.

    >>> candidates = ell.grid(ell.Normal, loc=[9, 10, 11, 19], scale=[0.2, 2, 20])
    >>> ell.minimum_distance([9.8, 10.1, 10.0, 10.3, 55.0], candidates).dist
    Normal(loc=10, scale=0.2)
    """
    if isinstance(candidates_or_family, type):
        sample = as_sample(x, weights, nan_policy)
        family = within_limit(as_family_model(candidates_or_family, fixed, bounds, sample, structure))
        *found, status = _with_room(over_family, family, family.template, GENERATORS, sample)
        dist, criterion, pair = _voided(status, found)
        return MinimumDistance(dist, criterion, np.int32(-1), (pair[0], pair[1]), sample.total, status)

    if fixed or bounds or structure:
        raise ValueError(
            "fixed, bounds and a family's keywords need a family such as ell.Normal, not candidates"
        )
    model, _ = as_model(candidates_or_family)
    if isinstance(model, Independent):
        raise ValueError("minimum_distance needs identically distributed observations: use select")
    count = len(model)
    padded = pad(model, bucket(count, 16))
    if model.event_shape:
        found, total = _in_space(padded, count, x, weights, nan_policy, key)
        status = np.int32(Status.OK)
    else:
        sample = as_sample(x, weights, nan_policy)
        (found, status), total = _with_room(on_line, padded, model, len(padded), sample, count), sample.total

    def candidate(index: Array) -> Distribution:
        return plain_family(model[index]) if is_concrete(index) else _voided(status, model[index])

    larger, smaller = (index % count for index in members(found.challenger))
    index, criterion = _voided(status, (found.index, found.criterion))
    return MinimumDistance(
        candidate(found.index), criterion, index, (candidate(larger), candidate(smaller)), total, status
    )


def _voided(status: Array, tree: Any) -> Any:
    return tree if is_concrete(status) else jax.tree.map(lambda leaf: void_on_fault(status, leaf), tree)


def _with_room(
    program: Callable[..., tuple[Any, Fault]], model: Any, example: Distribution, size: int, *arguments: Any
) -> Any:
    """Run with room for more crossings of each pair until they fit. A trace cannot retry."""
    entries = sum(np.size(leaf) for leaf in jax.tree.leaves(example)) // max(
        math.prod(example.batch_shape), 1
    )
    capacity = (
        2
        if example.states("sign_against")
        else bucket(2 * entries + 4, 8 if is_eager(model, arguments) else 16)
    )

    def attempt(*arguments: Any, spare: int) -> tuple[Any, Fault]:
        nonlocal capacity
        while True:
            if set_count(size) // 2 * capacity > MOST_STORED:
                most = int((2 * MOST_STORED / capacity) ** 0.5)
                raise ValueError(
                    f"the Yatracos class of so many candidates is too large to store; the limit is about "
                    f"{most * 2 // 3:,}: pass fewer, pass their family, or use ell.select"
                )
            result, fault = program(*arguments, spare=spare, capacity=int(capacity))
            if not is_concrete(fault) or fault.status != Status.MANY_CROSSINGS:
                return result, fault
            capacity *= 4

    return run(attempt, model, *arguments)


def _in_space(
    model: Distribution, count: int, x: Any, weights: Any, nan_policy: str, key: Any
) -> tuple[Any, Array]:
    values = as_rows(x, "x")
    if values.shape[1:] != model.event_shape:
        raise ValueError(f"x has dimension {values.shape[1]}, but the candidates have {model.event_shape[0]}")
    if not is_eager(values, weights, model, key):
        raise ValueError("in several dimensions, call minimum_distance outside jit and vmap")
    points = as_points(values, weights, nan_policy, "x")
    size = bucket(len(points.values), 1024)
    if len(model) * (size + DRAWS) > MOST_STORED or len(model) > 256:
        raise ValueError(
            f"in several dimensions the limits are 256 candidates, and about {MOST_STORED // 2:,} for their "
            f"number times that of the observations, got {count:,} and {len(points.values):,}"
        )
    counts = np.pad(points.counts, (0, size - len(points.values))).astype(float)
    return in_space(model, pad(points.values, size), counts, count, as_key(key)), np.float64(points.total)
