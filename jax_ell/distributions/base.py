"""The base of every family."""

import functools
import inspect
import operator
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, Self

import equinox as eqx
import jax
import numpy as np

from jax_ell.distributions import derived
from jax_ell.distributions.broadcasting import public_method
from jax_ell.distributions.layout import Layout
from jax_ell.distributions.locate import LogDensity
from jax_ell.distributions.parameters import declarations, distribution
from jax_ell.distributions.preparation import plan_layout
from jax_ell.numerics.boundary import Array, array_module, as_floats, is_concrete
from jax_ell.numerics.roots import SignPattern
from jax_ell.numerics.sample import Sample
from jax_ell.numerics.summary import Summary

_FORMULAS = ("log_prob", "cdf", "quantile", "mean", "std", "sample")
_SHORTCUTS = (
    *_FORMULAS[1:],
    "knots",
    "sign_against",
    "turning_atom",
    "guesses",
    "plain",
    "stepped",
    "slow_cdf",
    "consistent_guess",
    "saturated",
)


class Distribution(eqx.Module):
    """A distribution, or a batch of them along the leading axes of its parameters.

    A family declares its parameters and writes `log_prob` for one candidate at one point:

    >>> class Gumbel(ell.Distribution):
    ...     loc: float = ell.parameter()
    ...     scale: float = ell.parameter(ell.positive)
    ...
    ...     def log_prob(self, x):
    ...         z = (x - self.loc) / self.scale
    ...         return -z - jnp.exp(-z) - jnp.log(self.scale)
    >>> Gumbel(0.0, [1.0, 2.0]).quantile(0.5).round(4)
    array([0.3665, 0.733 ])

    It overrides `support` and `breakpoints` where they apply, and sets `discrete = True` if it lives on
    the integers. `cdf`, `quantile`, `mean`, `std` and `sample` are derived unless it writes them too.
    """

    discrete: ClassVar[bool] = False
    # It has point masses, which need not be whole numbers.
    atomic: ClassVar[bool] = False
    # Its size follows the data, so it meets its rivals in a table and not in one batch.
    nonparametric: ClassVar[bool] = False
    # Polynomials fit the density well between knots: it has no poles and no heavy tails.
    plain: ClassVar[bool] = False
    # The density is constant between breakpoints.
    stepped: ClassVar[bool] = False
    # The family's `cdf` costs more than a tabulated one.
    slow_cdf: ClassVar[bool] = False
    # The tests hold the family's knots to its density, so that no call has to.
    vetted: ClassVar[bool] = False
    # The family's one guess is robust and tends to the truth, so it needs no pilot fit.
    consistent_guess: ClassVar[bool] = False
    # The family can match any frequencies, and its one guess does.
    saturated: ClassVar[bool] = False

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        written = [name for name in _FORMULAS if not hasattr(inspect.getattr_static(cls, name), "formula")]
        if "log_prob" in written:
            if "vetted" not in vars(cls):
                cls.vetted = cls.__module__.startswith("jax_ell.")
            # Shortcuts inherited from another density would be wrong for this one.
            for name in set(_SHORTCUTS) - set(written) - set(vars(cls)):
                setattr(cls, name, vars(Distribution)[name])
        for name in written:
            setattr(cls, name, public_method(name, getattr(cls, name)))

    def __check_init__(self) -> None:
        self._broadcast_parameters()
        for name, holds, text in self._rules():
            if is_concrete(holds) and not np.all(holds):
                where = tuple(np.argwhere(np.logical_not(holds))[0]) if np.ndim(holds) else ()
                place = f" in candidate {', '.join(map(str, where))}" if where else ""
                raise ValueError(
                    f"{type(self).__name__}: {name} must be {text}, got {getattr(self, name)[where]}{place}"
                )

    def support(self) -> tuple[Array, Array]:
        """The ends of the closed interval outside which the density is zero."""
        return -np.inf, np.inf

    def breakpoints(self) -> Array:
        """Points inside the support where the density jumps, bends sharply or has a pole."""
        return ()

    def joint_constraints(self) -> list[tuple[str, Array, str]]:
        """Rules that tie parameters together, as (parameter, whether it holds, what it must be)."""
        return []

    def knots(self) -> Array:
        """A shortcut: sorted points near the quantiles at `layout.knot_levels()`."""
        raise NotImplementedError

    def sign_against(self, other: Self) -> SignPattern:
        """A shortcut: the sign of `other`'s density minus this one's."""
        raise NotImplementedError

    def turning_atom(self, other: Self) -> Array:
        """A shortcut on the integers: the ratio to `other` is monotone on each side of this atom."""
        raise NotImplementedError

    @classmethod
    def outline(cls, sample: Sample | None, fixed: dict[str, Any]) -> tuple[dict[str, int], dict[str, Array]]:
        """For `fit`: each vector parameter's length, and values to hold.

        Further keywords become those of `fit`. `sample` is None in a trace.
        """
        return {}, {}

    def guesses(self, data: Summary, free: tuple[str, ...]) -> list[dict[str, Any]]:
        """A shortcut for `fit`: starting values for some or all of the parameters."""
        return [{}]

    def settled(self, free: tuple[str, ...]) -> dict[str, Array]:
        """For `fit`: free parameters, corrected so as to meet the joint constraints."""
        return {}

    def ordered(self) -> dict[str, Array]:
        """For `fit`: parameters that describe the same distribution in the conventional order."""
        return {}

    def bucketed(self) -> Self:
        """One concrete candidate whose size follows the data, padded so that it seldom compiles anew."""
        return self

    def _missing_log_prob(self, x: Array) -> Array:
        raise NotImplementedError(f"{type(self).__name__} must define log_prob")

    log_prob = public_method("log_prob", _missing_log_prob)
    cdf = public_method("cdf", derived.cdf)
    quantile = public_method("quantile", derived.quantile)
    mean = public_method("mean", derived.mean)
    std = public_method("std", derived.std)
    sample = public_method("sample", derived.sample)

    def formula(self, name: str) -> Callable[..., Array]:
        """The method `name` for one candidate and one point, without checks or broadcasting."""
        return functools.partial(getattr(type(self), name).formula, self)

    def states(self, name: str) -> bool:
        """Whether the family has its own `name`, rather than the general one."""
        return getattr(type(self), name) is not getattr(Distribution, name)

    @property
    def has_fast_cdf(self) -> bool:
        return self.states("cdf") and not self.slow_cdf

    def layout(self, log_prob: LogDensity) -> Layout:
        return plan_layout(self, log_prob)

    def is_valid(self) -> Array:
        """Whether each candidate's parameters meet their constraints."""
        return functools.reduce(operator.and_, [holds for _, holds, _ in self._rules()], np.True_)

    @property
    def family(self) -> Any:
        """The name of the family."""
        return type(self).__name__

    @property
    def parameters(self) -> dict[str, Array]:
        return {name: getattr(self, name) for name in declarations(self)}

    @property
    def batch_shape(self) -> tuple[int, ...]:
        name, declaration = next(iter(declarations(self).items()))
        value = getattr(self, name)
        shape = value.batch_shape if declaration.constraint is distribution else np.shape(value)
        return shape[: len(shape) - declaration.rank]

    @property
    def event_shape(self) -> tuple[int, ...]:
        """The shape of one point: () on the line."""
        return ()

    def flattened(self) -> Self:
        """The same candidates along one axis."""
        rank = len(self.batch_shape)
        return jax.tree.map(lambda leaf: leaf.reshape(-1, *leaf.shape[rank:]), self)

    def require_line(self) -> None:
        if self.event_shape:
            raise ValueError(f"{self.family} is multivariate, and this takes distributions on the line")

    def __len__(self) -> int:
        if not self.batch_shape:
            raise TypeError(f"a single {type(self).__name__} has no candidate axis")
        return self.batch_shape[0]

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, index: Any) -> Self:
        if len(index if isinstance(index, tuple) else (index,)) > len(self.batch_shape) and index is not None:
            raise IndexError(f"too many indices for candidates of shape {self.batch_shape}")
        xp = array_module(self, index)
        index = np.asarray(index) if xp is np and isinstance(index, jax.Array) else index
        return jax.tree.map(lambda leaf: xp.asarray(leaf)[index], self)

    def __iter__(self) -> Iterator[Self]:
        return (self[k] for k in range(len(self)))

    def __repr__(self) -> str:
        shown = ", ".join(f"{name}={show(value)}" for name, value in self.parameters.items())
        return f"{type(self).__name__}({shown})"

    def _broadcast_parameters(self) -> None:
        family, declared = type(self).__name__, declarations(self)
        values: dict[str, Any] = {}
        batches = {}
        for name, (constraint, rank, _) in declared.items():
            value = getattr(self, name)
            if constraint is distribution:
                if not isinstance(value, Distribution):
                    raise ValueError(
                        f"{family}: {name} must be a distribution such as Uniform(0, 1), got {value!r}"
                    )
                values[name], shape = value, value.batch_shape
            else:
                values[name] = as_floats(value, f"{family}: {name}")
                shape = np.shape(values[name])
            if len(shape) < rank:
                raise ValueError(f"{family}: {name} needs {rank} axes, got shape {shape}")
            batches[name] = shape[: len(shape) - rank]
        try:
            batch = np.broadcast_shapes(*batches.values())
        except ValueError:
            raise ValueError(f"{family}: the candidate shapes {batches} do not broadcast together") from None

        def widen(leaf: Array, batch_rank: int) -> Array:
            return array_module(leaf).broadcast_to(leaf, batch + leaf.shape[batch_rank:])[()]

        for name, value in values.items():
            widened = jax.tree.map(functools.partial(widen, batch_rank=len(batches[name])), value)
            object.__setattr__(self, name, widened)

    def _rules(self) -> Iterator[tuple[str, Array, str]]:
        batch_rank = len(self.batch_shape)
        for name, (constraint, *_) in declarations(self).items():
            holds = constraint.holds(getattr(self, name))
            yield name, holds.all(tuple(range(batch_rank, holds.ndim))), constraint.text
        yield from self.joint_constraints()


def show(value: Any) -> str:
    """A number or array in brief. A large one gets more digits, since it is often an offset."""
    if not isinstance(value, np.ndarray | np.generic | jax.Array | float) or not is_concrete(value):
        return repr(value)

    def brief(number: Any) -> str:
        return f"{number:.{12 if abs(number) >= 1e4 else 6}g}"

    return np.array2string(np.asarray(value), separator=", ", threshold=12, formatter={"float_kind": brief})
