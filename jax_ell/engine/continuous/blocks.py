"""A loss and a sample as the search sees them: a function of blocks of points."""

import functools

import jax
import jax.numpy as jnp
from jax import lax

from jax_ell.distributions.candidate import Candidate
from jax_ell.distributions.model import Model
from jax_ell.engine.continuous.search import Evaluate
from jax_ell.engine.problem import OfPair, make_ready, unless_twins
from jax_ell.losses.base import Loss
from jax_ell.numerics.boundary import Array
from jax_ell.numerics.sample import Sample
from jax_ell.numerics.status import Status, first_fault, unless


def block_evaluator(model: Model, loss: Loss, sample: Sample, spare: int) -> Evaluate:
    digest = loss.digest(sample)
    measures = model.size > 1

    def statistic(p: Candidate, q: Candidate) -> Array:
        return loss.statistic(p, q, digest)

    def evaluate(estimates: Array, challengers: Array, measuring: Array) -> tuple[Array, Array]:
        points = jnp.concatenate([estimates, challengers.reshape(-1, model.size)])
        ready = jax.vmap(lambda point: make_ready(model.at(point), loss, sample, spare, measures))(points)
        if model.template.discrete:
            ready = _without_widest(ready)
        p = jax.tree.map(lambda leaf: leaf[: len(estimates)], ready)
        q = jax.tree.map(
            lambda leaf: leaf[len(estimates) :].reshape(*challengers.shape[:2], *leaf.shape[1:]), ready
        )

        def over_block(function: OfPair) -> Array:
            return jax.vmap(jax.vmap(unless_twins(function), (None, 0)))(p, q)

        branches = (functools.partial(over_block, function) for function in (loss.distance, statistic))
        raw = lax.cond(measuring, *branches) if measures else over_block(statistic)
        values = jnp.where((q.status == Status.OK) & ~jnp.isnan(raw), raw, -jnp.inf)
        values = jnp.where((p.status == Status.OK)[:, None], values, jnp.inf)
        # Far challengers may well be beyond the integrals, but not a tenth of them all.
        unresolved = (
            jnp.mean((ready.status == Status.UNRESOLVED) | (ready.status == Status.NOT_NORMALISED)) > 0.1
        )
        fault = first_fault(p.status[0], unless(~unresolved, Status.UNRESOLVED))
        return values, first_fault(fault, unless(~jnp.isnan(raw).all(), Status.NAN_STATISTIC))

    return evaluate


def _without_widest(ready: Candidate) -> Candidate:
    """Rule out candidates that spread far wider than the first, since every sum waits for the longest."""
    if ready.layout is None:
        return ready
    first, last = ready.layout.first, ready.layout.last
    narrow = last - first <= 2 * (last - first)[0] + 64
    layout = ready.layout._replace(
        first=jnp.where(narrow, first, first[0]), last=jnp.where(narrow, last, last[0])
    )
    return ready.with_layout(layout).with_status(unless(narrow, Status.TOO_WIDE))
