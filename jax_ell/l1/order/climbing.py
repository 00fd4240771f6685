"""The compiled steps of order selection on the line: fit the next order, and finish the chosen one."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jax_ell.distributions.preparation import prepare_cdf
from jax_ell.engine.problem import Fault, program, run
from jax_ell.l1.cells.cuts import quantile_edges
from jax_ell.l1.cells.partitions import last_before, open_ended
from jax_ell.l1.cells.points import Line
from jax_ell.l1.order.descent import Nearest, Target, nearest, perturbations
from jax_ell.l1.order.ladders import Rung
from jax_ell.l1.yatracos.finite import best_of_masses
from jax_ell.numerics.batching import bucket, pad
from jax_ell.numerics.boundary import Array
from jax_ell.numerics.roots import least_true
from jax_ell.numerics.status import Status, first_fault, unless

CANDIDATES = 64
# Each tail of a normal beyond four standard deviations.
TAIL = 3.167e-5
_NODES, _FINE_CELLS = 192, 128


class Fitted(NamedTuple):
    """`ranges` holds all but the `TAIL`s of each slot's component, and `weights` is 0 in an unused slot."""

    nearest: Nearest
    longest: Array
    weights: Array
    ranges: Array

    @property
    def distance(self) -> float:
        return float(np.abs(self.nearest.residuals).sum())


def climb(
    ladder: list[Rung], line: Line, edges: np.ndarray, share: float = 1.0, background: float = 0.0
) -> Iterator[Fitted]:
    """Fit each order in turn to the data's counts between the `edges`. See `Target` for the options."""
    edges = pad(edges, bucket(len(edges) - 1, 48) + 1)
    widths = np.diff(edges) / (edges[-1] - edges[0]) if background else np.zeros(len(edges) - 1)
    target = Target(line.counts(edges) / line.total, widths, np.float64(background), np.float64(share))
    nodes = line.quantile((np.arange(_NODES) + 0.5) / _NODES)
    cells = np.searchsorted(edges, nodes, "right") - 1
    point, excess = None, np.ones(_NODES)
    for order, rung in enumerate(ladder, 1):
        if point is None or rung is not ladder[order - 2]:
            point = np.zeros((rung.slots, 1 + rung.model.size))
        ends = last_before(edges, rung.model.template.discrete)
        fitted = run(_fit, rung, np.int32(order), point, ends, target, nodes, excess)
        point, excess = (
            fitted.nearest.point,
            np.maximum(-fitted.nearest.residuals[cells] / target.observed[cells], 0),
        )
        yield fitted


def finish(rung: Rung, order: int, fitted: Fitted, line: Line) -> tuple[Any, float]:
    """The minimum distance estimate among a fit and its perturbations, on fine cells, with its Δ."""
    edges = pad(open_ended(quantile_edges(line, _FINE_CELLS)), _FINE_CELLS + 1)
    ends = last_before(edges, rung.model.template.discrete)
    dist, criterion = run(_finish, rung, np.int32(order), fitted, ends, line.counts(edges).astype(float))
    return rung.trimmed(dist, order, fitted.ranges[:, 1]), criterion


@program
def _fit(
    rung: Rung,
    order: Array,
    previous: Array,
    edges: Array,
    target: Target,
    nodes: Array,
    excess: Array,
    spare: int,
) -> tuple[Fitted, Fault]:
    starts, count, longest = rung.starts(order, previous, nodes, excess)
    space = rung.space(order, edges, longest, spare)
    found = nearest(space, target, starts, count)

    def quantiles(coordinates: Array) -> tuple[Array, Array]:
        component = prepare_cdf(rung.model.at(coordinates), spare)
        levels = np.array([TAIL, 0.5, 1 - TAIL])
        ends = (jnp.full(3, jnp.nan_to_num(jnp.asarray(end, float))) for end in component.dist.support())
        return least_true(lambda x: component.cdf(x) >= levels, *ends), component.status

    ranges, statuses = jax.vmap(quantiles)(found.point[:, 1:])
    weights = space.weights(found.point)
    status = first_fault(
        jnp.where(weights > 0, statuses, 0).max(), unless(found.distance < jnp.inf, Status.OFF_SUPPORT)
    )
    return Fitted(found, longest, weights, ranges), Fault(status, jnp.int32(-1))


@program
def _finish(
    rung: Rung, order: Array, fitted: Fitted, edges: Array, counts: Array, spare: int
) -> tuple[Any, Fault]:
    space = rung.space(order, edges, fitted.longest, spare)
    points = perturbations(space, fitted.nearest, counts.sum(), CANDIDATES)
    found = best_of_masses(space.mixed(points), counts / counts.sum())
    return (rung.presented(points[found.index]), found.criterion), Fault(jnp.int32(Status.OK), jnp.int32(-1))
