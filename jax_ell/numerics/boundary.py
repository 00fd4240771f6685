"""The one place where calls cross from Python into compiled code, and where precision is decided.

Outside every trace a call runs in float64 and returns NumPy arrays, whatever JAX's global setting.
Inside a trace it follows JAX's own dtype rules.

JAX remembers the precision at which it first met a NumPy array, by the array's identity. So no array may
be seen on both sides: arguments cross as new views, and constant arrays are built by functions.
"""

import functools
from collections.abc import Callable
from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import get_opaque_trace_state

# NumPy on the host, JAX in a trace.
Array = Any

# These apply to this package's programs alone. XLA stops at 256-bit vectors unless asked; its top level
# unrolls short loops that it then cannot vectorise; and it splits each sum into three kernels.
_CPU_OPTIONS = {
    "xla_cpu_prefer_vector_width": 512,
    "xla_backend_optimization_level": 1,
    "xla_disable_hlo_passes": "tree_reduction_rewriter",
}


def is_concrete(*trees: Any) -> bool:
    return not any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(trees))


def is_eager(*trees: Any) -> bool:
    """Whether this call is outside every `jit`, `vmap` and `grad`."""
    with jax.core.eval_context():
        untraced = get_opaque_trace_state()
    return get_opaque_trace_state() == untraced and is_concrete(trees)


def array_module(*trees: Any) -> ModuleType:
    """NumPy for concrete values, which keeps their precision and sorts far faster than XLA."""
    return np if is_concrete(trees) else jnp


def as_floats(value: Any, name: str) -> Array:
    """`value` as floats: a float64 copy if it is concrete."""
    if not is_concrete(value):
        return jnp.asarray(value, float)
    try:
        if np.iscomplexobj(value) or np.asarray(value).dtype.kind in "mM":
            raise TypeError(f"its dtype is {np.asarray(value).dtype}")
        if np.ma.isMaskedArray(value):
            return np.ma.filled(value.astype(np.float64), np.nan)
        return np.array(value, np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold real numbers: {error}") from None


def compiled(function: Callable[..., Any], static: tuple[str, ...] = ()) -> Callable[..., Any]:
    """Compile `function` behind the precision boundary. `static` names its compile-time keywords."""
    portable = jax.jit(function, static_argnames=static)
    tuned = jax.jit(function, static_argnames=static, compiler_options=_CPU_OPTIONS)

    @functools.wraps(function)
    def call(*args: Any, **keywords: Any) -> Any:
        if not is_eager(args, keywords):
            return portable(*args, **keywords)
        args = jax.tree.map(lambda leaf: leaf.view() if isinstance(leaf, np.ndarray) else leaf, args)
        outermost = tuned if jax.default_backend() == "cpu" else portable
        with jax.enable_x64(True):
            return jax.tree.map(lambda leaf: np.asarray(leaf)[()], outermost(*args, **keywords))

    return call
