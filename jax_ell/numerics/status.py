"""What can go wrong inside compiled code, where nothing can be raised."""

import enum

import jax.numpy as jnp

from jax_ell.numerics.boundary import Array, is_concrete


class Status(enum.IntEnum):
    """The outcome of a call.

    On a fault, an eager call raises and a traced one returns NaN. From `MOSTLY_TIED` on, a code is a
    warning, and comes with an estimate.
    """

    OK = 0
    BAD_DATA = 1
    BAD_WEIGHTS = 2
    BAD_PARAMETER = 3
    BAD_OPTION = 4
    NAN_DENSITY = 5
    NOT_INTEGRABLE = 6
    TOO_WIDE = 7
    UNRESOLVED = 8
    NOT_NORMALISED = 9
    NAN_STATISTIC = 10
    OFF_SUPPORT = 11
    MANY_CROSSINGS = 12
    MOSTLY_TIED = 32
    COLLAPSED = 33
    AT_BOUND = 34
    NOT_CONVERGED = 35
    POOR_FIT = 36
    FAILED_REPLICATES = 37
    NO_ORDER_FITS = 38
    EXACT_FIT = 39
    SEPARATED = 40

    @property
    def advice(self) -> str:
        return _ADVICE[self]

    def __repr__(self) -> str:
        return self.name if self is Status.OK else f"{self.name}: {self.advice}"

    __str__ = __repr__


_ADVICE = {
    Status.OK: "no fault",
    Status.BAD_DATA: "the data hold NaN or infinity: remove them, or pass nan_policy='omit' for NaN",
    Status.BAD_WEIGHTS: "weights must be finite, non-negative and not all zero, and in a test whole numbers",
    Status.BAD_PARAMETER: "a parameter breaks its constraint",
    Status.BAD_OPTION: "epsilon, contamination or a constant of the loss is out of range",
    Status.NAN_DENSITY: "log_prob is NaN at an observation: check its formula and the family's support",
    Status.NOT_INTEGRABLE: (
        "the density has a pole whose j-th power is not integrable, so its L_j loss is infinite: "
        "use a smaller j, or the TV, Hellinger or ρ loss"
    ),
    Status.TOO_WIDE: (
        "its mass spreads over more than 2²² integers, too many to sum: "
        "use the ρ or KL loss, or a continuous family"
    ),
    Status.UNRESOLVED: (
        "the density could not be integrated accurately: "
        "declare its jumps, kinks and poles in breakpoints(), and its ends in support()"
    ),
    Status.NOT_NORMALISED: (
        "the density does not integrate to 1: check the constant in log_prob and the support, "
        "and list any narrow, isolated mode in breakpoints()"
    ),
    Status.NAN_STATISTIC: "the loss gave NaN for a pair of candidates: check its formula",
    Status.OFF_SUPPORT: (
        "the family gives no probability to any of the data: check their sign and range, "
        "that counts are whole numbers, and the values in fixed and bounds"
    ),
    Status.MANY_CROSSINGS: "two densities cross too often for a trace: call this outside jit and vmap",
    Status.MOSTLY_TIED: (
        "over half the weight is on one value, so the data hardly determine the spread: "
        "fix the scale, or use a discrete family"
    ),
    Status.COLLAPSED: (
        "the density collapsed onto a single value: give its scale a lower bound, or use fewer components"
    ),
    Status.AT_BOUND: (
        "a parameter is at a bound or at the end of its range: widen the bounds, fix it, "
        "or use the simpler family that it tends to"
    ),
    Status.NOT_CONVERGED: (
        "the search did not converge: fix or bound the parameters that the data do not determine, "
        "or start again from this estimate"
    ),
    Status.POOR_FIT: "the family leaves much of the data unexplained: try another, or a mixture",
    Status.FAILED_REPLICATES: "many replicates gave NaN, so the interval may be wrong: try a simpler model",
    Status.NO_ORDER_FITS: (
        "no order fits the data: raise max_order, try another family, or allow for more contamination"
    ),
    Status.EXACT_FIT: (
        "most rows lie exactly on a subspace, so the spread across it is nil and all others are outliers: "
        "look for a redundant or discrete column, or fix the scale"
    ),
    Status.SEPARATED: (
        "the predictors separate the outcomes, so some coefficients are unbounded: drop or merge predictors"
    ),
}


class BadValues(ValueError):
    """Bad input, with the code that stands for it where a trace has called back to the host."""

    def __init__(self, message: str, status: Status = Status.BAD_DATA) -> None:
        super().__init__(message)
        self.status = status


def readable(code: Array) -> Array:
    """One concrete code as a `Status`, and anything else as it is."""
    return Status(int(code)) if is_concrete(code) and not jnp.ndim(code) else code


def is_fault(status: Array) -> Array:
    return (status != Status.OK) & (status < Status.MOSTLY_TIED)


def unless(condition: Array, status: Status) -> Array:
    return jnp.where(condition, jnp.int32(Status.OK), jnp.int32(status))


def first_fault(*codes: Array) -> Array:
    fault = jnp.int32(Status.OK)
    for code in reversed(codes):
        fault = jnp.where(code != Status.OK, code, fault)
    return fault.astype(jnp.int32)


def void_on_fault(status: Array, value: Array) -> Array:
    """NaN in place of a float, and -1 in place of an index, if `status` is a fault."""
    blank = jnp.nan if jnp.issubdtype(jnp.result_type(value), jnp.floating) else -1
    return jnp.where(is_fault(status), blank, value)
