"""What the passes minimise. A point has one coordinate more than the model: the log of its central height."""

import dataclasses

import jax
import jax.numpy as jnp

from jax_ell.distributions.model import Model
from jax_ell.distributions.preparation import prepare_cdf
from jax_ell.engine.likelihood import negative_log_likelihood, supports
from jax_ell.engine.reweighting.cells import Cells
from jax_ell.engine.reweighting.deviance import Prices, deviances, least_cost, prices
from jax_ell.numerics.boundary import Array
from jax_ell.numerics.floats import computed_once
from jax_ell.numerics.sample import Sample
from jax_ell.numerics.status import Status

# What each observation off the support costs. Without it, noise would decide how far a support reaches.
_OUTSIDE_PRICE = 0.5


@dataclasses.dataclass(frozen=True)
class Objectives:
    """`size` is the number of independent observations, and `slack` the relative misfit that is overlooked.

    A `strictness` above 1 makes discounted cells dearer. Masses are shares of the data, and each
    objective is per observation.
    """

    model: Model
    cells: Cells
    size: Array
    slack: Array
    strictness: Array
    spare: int

    def expect(self, point: Array) -> tuple[Array, Array, Array]:
        """The mass that the point explains in each cell, its total mass, and whether it is usable."""
        cells, fit = self.cells, prepare_cdf(self.model.at(point[:-1]), self.spare)
        # The unbounded cells are never explained, since their points may be anywhere.
        masses = jnp.pad(jnp.maximum(jnp.diff(computed_once(fit.cdf(cells.edges))), 0.0), 1)
        # Measuring the height on the central cells lets an end of the support move on its own.
        central = (cells.upper_ranks > 0.25) & (cells.upper_ranks - cells.masses < 0.75)
        total = jnp.exp(point[-1]) * (cells.masses * central).sum() / ((masses * central).sum() + 1e-3)
        return total * masses, total, fit.status == Status.OK

    def prices(self, explained: Array) -> Prices:
        return prices(
            self.size * self.cells.masses, self.size * explained, self.slack, self.strictness, self.cells.gaps
        )

    def by_cells(self, points: Array, explained: Array, total: Array, waived: Array) -> Array:
        """The deviance, with over-full runs discounted at a price. Any excess in `waived` cells is free."""
        costs = self.prices(jnp.where(waived, jnp.maximum(explained, self.cells.masses), explained))
        # With cells waived, the rest are all kept, so that the objective slopes even from far away.
        cost = jnp.where(waived.any(), costs.kept.sum(1), least_cost(costs)) / self.size
        if not self.model.template.discrete:
            cost += _OUTSIDE_PRICE * jax.vmap(self.cells.mass_outside)(*supports(self.model, points[:, :-1]))
        # Mass in the unbounded cells is not there, and a fit must explain half of the data.
        return cost + 2 * (total - explained.sum(1)) + 10 * jnp.maximum(-jnp.log(2 * total), 0.0) ** 2

    def by_points(self, points: Array, explained: Array, total: Array, aside: Array, kept: Sample) -> Array:
        """The likelihood of a Poisson process seen outside the cells `aside`, which is the truncated one."""
        masses = self.cells.masses
        shortfall = deviances(self.size * masses, self.size * explained, self.slack) / (2 * self.size)
        unseen = jnp.where(aside, jnp.where(explained > masses, shortfall, 0.0) - explained, 0.0).sum(1)
        number = total - kept.weights.sum() / kept.total * jnp.log(total) + unseen
        return negative_log_likelihood(self.model, points[:, :-1], kept) + number
