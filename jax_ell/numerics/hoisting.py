"""Split a formula into the part that depends on its parameters alone and the part that needs x.

A normalising constant (a few log-gammas, say) often costs more than the rest of a log-density, and
XLA would recompute it in every loop. Splitting the traced formula spares each family from caching it.
"""

from collections.abc import Callable
from typing import Any

import jax
from jax.extend.core import Literal

from jax_ell.numerics.boundary import Array

Remainder = Callable[[list[Array], Array], Array]


def hoist(formula: Callable[[Any, Array], Array], parameters: Any) -> tuple[list[Array], Remainder]:
    """`(terms, rest)` such that `rest(terms, x) == formula(parameters, x)` for a scalar x."""
    closed = jax.make_jaxpr(formula)(parameters, jax.ShapeDtypeStruct((), jax.numpy.result_type(float)))
    whole = closed.jaxpr
    *inputs, x = whole.invars

    varying = {x}
    early, late = [], []
    for equation in whole.eqns:
        if any(not isinstance(value, Literal) and value in varying for value in equation.invars):
            varying.update(equation.outvars)
            late.append(equation)
        else:
            early.append(equation)

    read = [value for equation in late for value in equation.invars] + list(whole.outvars)
    known = varying | set(whole.constvars)
    shared = list(dict.fromkeys(v for v in read if not isinstance(v, Literal) and v not in known))
    unnamed = whole.debug_info._replace(arg_names=None, result_paths=None)
    before = whole.replace(invars=inputs, outvars=shared, eqns=early, debug_info=unnamed)
    after = whole.replace(invars=[*shared, x], eqns=late, debug_info=unnamed)

    terms = jax.core.eval_jaxpr(before, closed.consts, *jax.tree.leaves(parameters))
    return terms, lambda terms, x: jax.core.eval_jaxpr(after, closed.consts, *terms, x)[0]
