"""Robust estimation in JAX: Baraud's ℓ-estimators, and L1 tests and order selection."""

from jax_ell.distributions.adapter import adapt
from jax_ell.distributions.base import Distribution
from jax_ell.distributions.boxes import MultivariateHistogram
from jax_ell.distributions.contaminated import Contaminated
from jax_ell.distributions.discrete import Binomial, Categorical, NegativeBinomial, Poisson
from jax_ell.distributions.empirical import Empirical
from jax_ell.distributions.expansion import Expansion
from jax_ell.distributions.exponential_family import ExponentialFamily
from jax_ell.distributions.grid import grid
from jax_ell.distributions.half_line import Exponential, Gamma, LogNormal, Maxwell, Rayleigh, Weibull
from jax_ell.distributions.independent import Independent
from jax_ell.distributions.interval import Beta, Histogram, Power, Uniform
from jax_ell.distributions.mixture import Mixture, NormalMixture
from jax_ell.distributions.multivariate import MultivariateNormal
from jax_ell.distributions.parameters import (
    Constraint,
    count,
    increasing,
    non_negative,
    parameter,
    positive,
    probability,
    real,
    simplex,
)
from jax_ell.distributions.real_line import Cauchy, Cusp, Laplace, Normal, StudentT
from jax_ell.distributions.shifted import Scaled, Shifted
from jax_ell.estimators.bootstrap import Interval, bootstrap
from jax_ell.estimators.check import LossCheck, check_loss
from jax_ell.estimators.compare import Comparison, compare
from jax_ell.estimators.densities.density import Density
from jax_ell.estimators.densities.histograms import HistogramEstimate, histogram
from jax_ell.estimators.densities.holdout import Holdout, holdout
from jax_ell.estimators.densities.kernels import KernelEstimate, kernel_density
from jax_ell.estimators.densities.monotone import MonotoneEstimate, monotone_density
from jax_ell.estimators.densities.pieces import PiecewiseEstimate
from jax_ell.estimators.densities.wavelets import Projection, wavelet_density
from jax_ell.estimators.fit import fit
from jax_ell.estimators.fits.function import ModelFit, ReweightedModelFit
from jax_ell.estimators.fits.line import Fit
from jax_ell.estimators.fits.line_reweighted import Reweighted
from jax_ell.estimators.fits.multivariate import MultivariateFit, ReweightedMultivariateFit
from jax_ell.estimators.matrices import criterion, distance, pairwise
from jax_ell.estimators.regress import regress
from jax_ell.estimators.regression import Regression, ReweightedRegression
from jax_ell.estimators.result import load
from jax_ell.estimators.reweight import reweight
from jax_ell.estimators.select import Selection, select
from jax_ell.io.reader import read
from jax_ell.l1.cells.counts import CellCounts, count_cells, partition
from jax_ell.l1.cells.schemes import Cubic, Quantiles, Tree
from jax_ell.l1.order.select_order import OrderSelection, select_order
from jax_ell.l1.rates import g_L, g_T
from jax_ell.l1.testing.goodness import goodness_of_fit
from jax_ell.l1.testing.result import L1Test
from jax_ell.l1.testing.two_sample import two_sample_test
from jax_ell.l1.yatracos.minimum_distance import MinimumDistance, minimum_distance
from jax_ell.losses.base import Loss
from jax_ell.losses.hellinger import Hellinger
from jax_ell.losses.kl import KL
from jax_ell.losses.lp import Lp
from jax_ell.losses.rho import Rho
from jax_ell.losses.tv import TV
from jax_ell.losses.variational import VariationalLoss
from jax_ell.losses.wasserstein import Wasserstein
from jax_ell.numerics.status import Status
from jax_ell.studies import baselines, bounds
from jax_ell.studies.contamination import contaminate, population
from jax_ell.studies.influence import influence
from jax_ell.studies.run import run_study
from jax_ell.studies.store import load_study
from jax_ell.studies.worst import BiasCurve, WorstContamination, bias_curve, worst_contamination

__version__ = "0.1.0"

__all__ = [
    "KL",
    "TV",
    "Beta",
    "BiasCurve",
    "Binomial",
    "Categorical",
    "Cauchy",
    "CellCounts",
    "Comparison",
    "Constraint",
    "Contaminated",
    "Cubic",
    "Cusp",
    "Density",
    "Distribution",
    "Empirical",
    "Expansion",
    "Exponential",
    "ExponentialFamily",
    "Fit",
    "Gamma",
    "Hellinger",
    "Histogram",
    "HistogramEstimate",
    "Holdout",
    "Independent",
    "Interval",
    "KernelEstimate",
    "L1Test",
    "Laplace",
    "LogNormal",
    "Loss",
    "LossCheck",
    "Lp",
    "Maxwell",
    "MinimumDistance",
    "Mixture",
    "ModelFit",
    "MonotoneEstimate",
    "MultivariateFit",
    "MultivariateHistogram",
    "MultivariateNormal",
    "NegativeBinomial",
    "Normal",
    "NormalMixture",
    "OrderSelection",
    "PiecewiseEstimate",
    "Poisson",
    "Power",
    "Projection",
    "Quantiles",
    "Rayleigh",
    "Regression",
    "Reweighted",
    "ReweightedModelFit",
    "ReweightedMultivariateFit",
    "ReweightedRegression",
    "Rho",
    "Scaled",
    "Selection",
    "Shifted",
    "Status",
    "StudentT",
    "Tree",
    "Uniform",
    "VariationalLoss",
    "Wasserstein",
    "Weibull",
    "WorstContamination",
    "adapt",
    "baselines",
    "bias_curve",
    "bootstrap",
    "bounds",
    "check_loss",
    "compare",
    "contaminate",
    "count",
    "count_cells",
    "criterion",
    "distance",
    "fit",
    "g_L",
    "g_T",
    "goodness_of_fit",
    "grid",
    "histogram",
    "holdout",
    "increasing",
    "influence",
    "kernel_density",
    "load",
    "load_study",
    "minimum_distance",
    "monotone_density",
    "non_negative",
    "pairwise",
    "parameter",
    "partition",
    "population",
    "positive",
    "probability",
    "read",
    "real",
    "regress",
    "reweight",
    "run_study",
    "select",
    "select_order",
    "simplex",
    "two_sample_test",
    "wavelet_density",
    "worst_contamination",
]
