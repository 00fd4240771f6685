"""A loss between candidates that are rows of one table of densities."""

from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import lax

from jax_ell.distributions.base import Distribution
from jax_ell.distributions.candidate import Candidate
from jax_ell.distributions.tabulation import Table
from jax_ell.losses.base import Loss
from jax_ell.losses.hellinger import Hellinger
from jax_ell.losses.joint import Extension, without_density
from jax_ell.losses.kl import KL
from jax_ell.losses.lp import Lp
from jax_ell.losses.ratio import RatioLoss
from jax_ell.losses.tv import TV
from jax_ell.numerics.batching import bucket, pad, power_of_two, take
from jax_ell.numerics.boundary import Array, array_module
from jax_ell.numerics.floats import divide, log_ratio, tie_rounded
from jax_ell.numerics.rows import Rows

_BLOCK = 512


class Row(Distribution):
    """A candidate's place in the table."""

    index: Array


class OverCells(Extension):
    """Integrals are sums over cells, weighted by `volumes`, and the observations are counts on cells.

    Both arrays are cut into blocks of cells, along their first axis. Under a loss that compares logarithms,
    a cell's volume is moved into its heights, so that nothing depends on the data's units.
    """

    heights: Array
    volumes: Array
    resolved: bool = eqx.field(static=True)

    @staticmethod
    def of(loss: Loss, table: Table, at_data: Array | None, counts: Rows | None) -> tuple["OverCells", Any]:
        """The loss and its counts. They are those of the table's cells, or of the further ones `at_data`."""
        heights, volumes, xp = table.heights, table.volumes, array_module(at_data, counts)
        if not isinstance(loss, Lp):
            with np.errstate(divide="ignore"):
                heights, volumes = heights + np.log(volumes), np.ones(len(volumes))
            if len(volumes) and not table.resolved:
                heights -= np.log(np.exp(heights).sum(1, keepdims=True))
        if at_data is not None and counts is not None:
            counts = counts._replace(weights=xp.pad(counts.weights, (len(volumes), 0)))
            heights, volumes = xp.concatenate([heights, at_data], 1), np.pad(volumes, (0, at_data.shape[1]))
        size = len(volumes)
        # Few sizes, since they follow the data and each compiles.
        size = bucket(size, 1) if size > 2**16 else next(2**k for k in (12, 14, 16) if size <= 2**k)

        def in_blocks(values: Array) -> Array:
            own = array_module(values)
            values = own.pad(values, [(0, 0)] * (values.ndim - 1) + [(0, size - values.shape[-1])])
            return own.moveaxis(values.reshape(*values.shape[:-1], -1, _BLOCK), -2, 0)

        rows = max(power_of_two(len(heights)), 8)
        test = OverCells(loss, in_blocks(pad(heights, rows)), in_blocks(volumes), table.resolved)
        return test, None if counts is None else Rows(np.zeros(0), in_blocks(counts.weights), counts.status)

    def prepare(self, dist: Distribution, spare: int) -> Candidate:
        return without_density(dist)

    def statistic(self, p: Candidate, q: Candidate, counts: Rows) -> Array:
        loss, total = self.loss, counts.total
        if isinstance(loss, Lp):
            norm = self.distance(p, q)

            def witnessed(first: Array, second: Array, volumes: Array, counts: Array) -> Array:
                witness = jnp.sign(first - second) * jnp.abs(divide(first - second, norm)) ** (loss.p - 1)
                return witness * (total * volumes * (first + second) / 2 - counts)

            return self._sum(witnessed, p, q, counts.weights) * 2 * loss.a1
        if isinstance(loss, KL):
            finite, infinite = (
                self._sum(
                    lambda a, b, _, counts, part=part: counts * (part(b) - part(a)), p, q, counts.weights
                )
                for part in (
                    lambda logs: jnp.where(logs > -jnp.inf, logs, 0.0),
                    lambda logs: (logs > -jnp.inf) * 1.0,
                )
            )
            return jnp.where(infinite == 0, finite / (2 * loss.a), jnp.where(infinite > 0, jnp.inf, -jnp.inf))

        def terms(log_p: Array, log_q: Array, volumes: Array, counts: Array) -> Array:
            ratios = log_ratio(log_p, log_q, 1e-12)
            if not isinstance(loss, RatioLoss):
                return jnp.sign(ratios) * (counts - total * _masses(jnp.maximum(log_p, log_q), volumes)) / 2
            votes = counts * jnp.sign(ratios) * loss.vote(jnp.abs(ratios)) / 2
            if not isinstance(loss, Hellinger):
                return votes
            return votes + jnp.where(volumes > 0, total * loss.integrand(log_p, log_q), 0.0)

        return total * tie_rounded(self._sum(terms, p, q, counts.weights) / total, 1e-13)

    def distance(self, p: Candidate, q: Candidate) -> Array:
        loss = self.loss
        if isinstance(loss, Lp):
            unit = self._largest(lambda first, second: jnp.abs(first - second), p, q)
            power = self._sum(lambda a, b, volumes: volumes * jnp.abs(divide(a - b, unit)) ** loss.p, p, q)
            return unit * power ** (1 / loss.p)

        def terms(log_p: Array, log_q: Array, volumes: Array) -> Array:
            first, second = _masses(log_p, volumes), _masses(log_q, volumes)
            if isinstance(loss, KL):
                return jnp.where(first > 0, first * (log_p - log_q), 0.0)
            return (jnp.abs(first - second) if isinstance(loss, TV) else (first**0.5 - second**0.5) ** 2) / 2

        return self._sum(terms, p, q)

    def stretch(self, p: Candidate, q: Candidate) -> Array:
        loss = self.loss
        if not isinstance(loss, Lp | KL) or not self.resolved:
            return jnp.asarray(jnp.inf if isinstance(loss, Lp | KL) else 1.0)
        if isinstance(loss, KL):
            return jnp.maximum(self._largest(lambda a, b: jnp.abs(log_ratio(a, b)), p, q) / loss.a, 1.0)
        peak = divide(self._largest(lambda a, b: jnp.abs(a - b), p, q), self.distance(p, q), loss.R)
        return (peak / loss.R) ** (loss.p - 1)

    def _blocks(self, function: Any, p: Candidate, q: Candidate, *more: Array) -> Array:
        def of_block(block: tuple[Array, ...]) -> Array:
            return function(*(take(block[0], each.index.astype(int)) for each in (p, q)), *block[1:])

        return lax.map(of_block, (self.heights, *more))

    def _sum(self, terms: Any, p: Candidate, q: Candidate, *counts: Array) -> Array:
        def total(*block: Array) -> Array:
            return jnp.matmul(terms(*block), np.ones(_BLOCK), precision="highest")

        return self._blocks(total, p, q, self.volumes, *counts).sum()

    def _largest(self, terms: Any, p: Candidate, q: Candidate) -> Array:
        return self._blocks(lambda *block: terms(*block).max(), p, q).max()


def _masses(logs: Array, volumes: Array) -> Array:
    return jnp.where(volumes > 0, jnp.exp(logs), 0.0)


def is_tabulated(loss: Loss) -> bool:
    """Whether `OverCells` knows this loss."""
    return type(loss) in (TV, KL, Lp) or isinstance(loss, RatioLoss)
