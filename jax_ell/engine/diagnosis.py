"""Warnings about a fitted point."""

import jax.numpy as jnp
import numpy as np

from jax_ell.distributions.model import Model
from jax_ell.engine.continuous.frame import log_densities
from jax_ell.numerics.boundary import Array
from jax_ell.numerics.floats import ulp
from jax_ell.numerics.sample import Sample
from jax_ell.numerics.status import Status, first_fault, unless
from jax_ell.numerics.summary import Summary


def diagnose(model: Model, point: Array, data: Summary, units: Array, collapsed: Array) -> Array:
    """Whether the data leave the spread open, the density has collapsed, or a coordinate is at a bound."""
    margin = 1e-4 * units
    inside = (model.clip(point + margin) == point + margin) & (model.clip(point - margin) == point - margin)
    status = unless(inside.all() | model.template.saturated, Status.AT_BOUND)
    if model.template.discrete or model.is_translation:
        return status
    tied, spiked = unless(~data.mostly_tied, Status.MOSTLY_TIED), unless(~collapsed, Status.COLLAPSED)
    return first_fault(tied, spiked, status)


def has_collapsed(model: Model, point: Array, sample: Sample) -> Array:
    """Whether the density has a spike at an observation, and has fallen away halfway to its neighbours."""
    if model.template.discrete or model.is_translation:
        return jnp.asarray(False)
    x = sample.thinned().values
    gaps = jnp.where(jnp.diff(x) > 4 * ulp(x[1:]), jnp.diff(x), jnp.inf)
    half = jnp.minimum(jnp.append(gaps, jnp.inf), jnp.append(jnp.inf, gaps)) / 2
    probes = x + np.array([[-1], [0], [1]]) * half
    left, here, right = log_densities(model, point, probes.ravel()).reshape(probes.shape)
    inner = jnp.minimum(left, right) > -jnp.inf
    return (inner & (here - jnp.maximum(left, right) > 4)).any()
