"""The least Δ over a continuous family: the class of one ε-grid, and finer and finer grids to search it."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_ell.distributions.candidate import Candidate
from jax_ell.distributions.model import Model
from jax_ell.engine.continuous import patterns
from jax_ell.engine.continuous.frame import log_densities
from jax_ell.engine.continuous.refinement import refine
from jax_ell.engine.continuous.rounds import COLUMNS, along, length_of
from jax_ell.engine.continuous.start import find_start, node_count
from jax_ell.engine.diagnosis import diagnose, has_collapsed
from jax_ell.engine.problem import Fault, make_ready
from jax_ell.l1.yatracos.finite import search_intervals
from jax_ell.l1.yatracos.sets import ForSets, find_intervals, members, set_count
from jax_ell.numerics.batching import take
from jax_ell.numerics.boundary import Array, compiled
from jax_ell.numerics.derivatives import without_derivative
from jax_ell.numerics.sample import Sample
from jax_ell.numerics.status import Status, first_fault, unless
from jax_ell.numerics.summary import summarise

GENERATORS, _GRID, _STEP = 96, 32, 256


def _over_family(model: Model, sample: Sample, spare: int, capacity: int) -> tuple[Any, Fault]:
    """The estimate, its Δ, and the two members whose set attains it."""
    model, sample = without_derivative((model, sample), "minimum_distance")
    data = summarise(sample, node_count(model))
    start = find_start(model, data)
    dimension = len(start.axes)

    def ready(points: Array) -> Candidate:
        """A point that is no usable distribution is replaced by the first."""
        each = jax.vmap(lambda point: make_ready(model.at(point), ForSets(), sample, spare, False))(points)
        return take(each, jnp.where(each.status == Status.OK, jnp.arange(len(points)), 0))

    # Close pairs give the sets to which the estimate is most sensitive, and distant pairs all the others.
    offsets = patterns.ball(GENERATORS, dimension)
    generators = ready(
        model.clip(
            start.points[0] + along(offsets * 2 * np.linalg.norm(offsets, axis=1)[:, None], start.axes)
        )
    )
    sets = find_intervals(generators, sample, capacity, _STEP)
    ball = patterns.ball(max(_GRID, 2 * dimension + 4), dimension)

    def zoom(state: tuple[Array, ...], _: None) -> tuple[tuple[Array, ...], tuple[Array, ...]]:
        centre, proposal, radius, worst = state
        points = model.clip(jnp.concatenate([centre + along(radius * ball, start.moves), proposal[None]]))
        grid = ready(points)
        found = search_intervals(grid, sets, len(points), set_count(GENERATORS), _STEP)
        # Δ is the largest of smooth functions, so planes through those that were largest lately show the way.
        met = jnp.concatenate([found.veterans, worst])
        worst = met[jnp.argsort(jnp.tril(met == met[:, None], -1).any(1), stable=True)[: len(worst)]]
        values = jax.vmap(jax.vmap(sets.deviation, (None, 0)), (0, None))(
            take(grid, np.arange(len(ball))), worst
        )
        values = jnp.concatenate([values, -values], 1)
        step, _ = refine(None, ball, values - values[0].max(), jnp.zeros((1, dimension)), 1.0)
        rim = jnp.where(found.index < len(ball), length_of(jnp.asarray(ball)[found.index])[0] > 0.9, False)
        proposal = centre + along(radius * step, start.moves)
        return (points[found.index], proposal, radius * jnp.where(rim, 0.9, shrink), worst), (
            found,
            grid.status[0],
        )

    rounds = 12 + 6 * min(dimension, 8)
    # The last grid is a small fraction of a standard error wide.
    shrink = (0.01 / jnp.sqrt(jnp.maximum(sample.total, 100)) / start.span) ** (1 / (rounds - 4))
    first = start.points[0], start.guess, jnp.asarray(start.span, float), jnp.zeros(2 * COLUMNS, jnp.int32)
    (point, *_), (found, faults) = lax.scan(zoom, first, length=rounds)
    found = take(found, rounds - 1)

    status = first_fault(
        sample.status,
        faults[-1],
        unless(sets.changes.max() <= capacity, Status.MANY_CROSSINGS),
        unless(found.sound, Status.NAN_STATISTIC),
        unless((log_densities(model, point, data.nodes) > -jnp.inf).any(), Status.OFF_SUPPORT),
        diagnose(model, point, data, jnp.abs(start.axes).max(0), has_collapsed(model, point, sample)),
    )
    return (
        model.presented(point),
        found.criterion,
        take(generators.dist, jnp.stack(members(found.challenger))),
        status,
    ), Fault(status, jnp.int32(-1))


over_family = compiled(_over_family, static=("spare", "capacity"))
