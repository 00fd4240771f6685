"""Split a formula into the part that depends on its parameters alone and the part that needs x.

A normalising constant (a few log-gammas, say) often costs more than the rest of a log-density, and
XLA would recompute it in every loop. Splitting the traced formula spares each family from caching it.
"""

from collections.abc import Callable
from typing import Any

import jax
from jax.extend.core import JaxprEqn, Literal, Var

from jax_ell.numerics.boundary import Array

Remainder = Callable[[list[Array], Array], Array]


def hoist(formula: Callable[[Any, Array], Array], parameters: Any) -> tuple[list[Array], Remainder]:
    """`(terms, rest)` such that `rest(terms, x) == formula(parameters, x)` for a scalar x."""
    closed = jax.make_jaxpr(formula)(parameters, jax.ShapeDtypeStruct((), jax.numpy.result_type(float)))
    whole = closed.jaxpr
    *inputs, x = whole.invars

    def reads(equation: JaxprEqn, values: set[Var]) -> bool:
        return any(not isinstance(value, Literal) and value in values for value in equation.invars)

    # Constants go to both parts. As terms, they would hide that a step such as log x suits every candidate.
    with_x, with_parameters = {x}, set(inputs)
    early, late = [], []
    for equation in whole.eqns:
        if reads(equation, with_x):
            with_x.update(equation.outvars)
            late.append(equation)
        elif reads(equation, with_parameters):
            with_parameters.update(equation.outvars)
            early.append(equation)
        else:
            early.append(equation)
            late.append(equation)

    read = [value for equation in late for value in equation.invars] + list(whole.outvars)
    shared = list(dict.fromkeys(v for v in read if not isinstance(v, Literal) and v in with_parameters))
    unnamed = whole.debug_info._replace(arg_names=None, result_paths=None)
    before = whole.replace(invars=inputs, outvars=shared, eqns=early, debug_info=unnamed)
    after = whole.replace(invars=[*shared, x], eqns=late, debug_info=unnamed)

    terms = jax.core.eval_jaxpr(before, closed.consts, *jax.tree.leaves(parameters))
    return terms, lambda terms, x: jax.core.eval_jaxpr(after, closed.consts, *terms, x)[0]
