"""The least Δ among finitely many candidates, by the engine's lazy search."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from jax_ell.distributions.base import Distribution
from jax_ell.distributions.candidate import Candidate
from jax_ell.distributions.preparation import MOST_ATOMS
from jax_ell.engine.problem import Fault, pose
from jax_ell.engine.search import Minimax, one_sided_minimax
from jax_ell.l1.yatracos.sets import ForSets, Intervals, Table, find_intervals, set_count
from jax_ell.numerics.batching import in_chunks, take
from jax_ell.numerics.boundary import Array, compiled
from jax_ell.numerics.derivatives import without_derivative
from jax_ell.numerics.floats import tie_rounded
from jax_ell.numerics.sample import Sample
from jax_ell.numerics.status import Status

# Points drawn from the candidates in several dimensions, where their sets have no closed form.
DRAWS = 2**15


def least_deviation(
    deviations: Callable[[Array, Array], Array], size: int, rows: Array, sets: Array, step: int
) -> Minimax:
    """Of the first `rows` of `size` candidates, the first whose largest deviation over `sets` is least."""

    def statistic(rows: Array, numbers: Array) -> Array:
        return tie_rounded(jnp.abs(deviations(rows, numbers)), 0.0) * (sets > 0)

    return one_sided_minimax(statistic, size, rows, jnp.maximum(sets, 1), step)


def search_intervals(candidates: Candidate, sets: Intervals, rows: Array, count: Array, step: int) -> Minimax:
    def deviations(rows: Array, numbers: Array) -> Array:
        return jax.vmap(sets.deviation)(take(candidates, rows), numbers)

    return least_deviation(deviations, len(candidates.status), rows, count, step)


def search_table(table: Table, count: Array) -> Minimax:
    step = int(2 ** np.clip(17 - np.ceil(np.log2(table.excess.shape[1])), 3, 7))
    return least_deviation(table.deviations, len(table.excess), count, set_count(count), step)


def best_of_masses(masses: Array, observed: Array) -> Minimax:
    """Candidates given by their masses on cells. One with NaN is replaced by the first."""
    masses = jnp.where(jnp.isnan(masses).any(1, keepdims=True), masses[0], masses)
    return search_table(Table(masses, masses - observed), len(masses))


def _on_line(
    model: Distribution, sample: Sample, count: Array, spare: int, capacity: int
) -> tuple[tuple[Minimax, Array], Fault]:
    model, sample = without_derivative((model, sample), "minimum_distance")
    problem = pose(model, ForSets(), sample, spare)
    step = min(problem.pairs_a_step, 256)
    candidates, fault, layout = problem.candidates, problem.fault, problem.candidates.layout
    if model.discrete:
        # Each pair is followed over the atoms of all the candidates together.
        narrow = layout.last.max() - layout.first.min() <= MOST_ATOMS
        candidates = candidates.with_layout(
            layout._replace(last=jnp.where(narrow, layout.last, layout.first.min()))
        )
        fault = fault.unless(narrow, Status.TOO_WIDE)
    sets = find_intervals(candidates, sample, capacity, step)
    fault = fault.unless(sets.changes.max() <= capacity, Status.MANY_CROSSINGS)
    found = search_intervals(candidates, sets, count * (fault.status == Status.OK), set_count(count), step)
    fault = fault.unless(found.sound, Status.NAN_STATISTIC)
    return (found, fault.status), fault


def _in_space(model: Distribution, x: Array, weights: Array, count: Array, key: Array) -> Minimax:
    """Each candidate's mass on a set comes from importance sampling, with draws from all of them."""
    owners = jnp.arange(DRAWS) % count
    keys = jax.random.split(key, DRAWS)
    draws = jax.vmap(lambda owner, key: take(model, owner).formula("sample")(key, ()))(owners, keys)
    points = jnp.concatenate([draws, x])
    log_densities = in_chunks(lambda dist: jax.vmap(dist.formula("log_prob"))(points), model, 4)
    shares = jnp.bincount(owners, length=len(model))[:, None]
    masses = jax.nn.softmax(
        log_densities[:, :DRAWS] - jax.nn.logsumexp(log_densities[:, :DRAWS], 0, shares), 1
    )
    observed = jnp.broadcast_to(weights / weights.sum(), (len(model), len(x)))
    return search_table(Table(log_densities, jnp.concatenate([masses, -observed], 1)), count)


on_line = compiled(_on_line, static=("spare", "capacity"))
in_space = compiled(_in_space)
