"""Looking at what a function computes."""

import hashlib
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
from jax.extend.core import Literal, jaxprs_in_params


def equations(jaxpr: Any) -> Iterator[Any]:
    """Those inside calls, branches and loops too."""
    for equation in jaxpr.eqns:
        yield equation
        for inner in jaxprs_in_params(equation.params):
            yield from equations(inner)


def digest_of(function: Callable[..., Any], *arguments: Any) -> str:
    """A digest of what a function computes, with the arrays that it closes over."""
    with jax.enable_x64(True):
        traced = jax.jit(function).trace(*arguments)
        digest = hashlib.sha256(traced.lower().as_text().encode())
    # Newer versions of JAX keep large constants out of that text.
    operands = (operand for each in equations(traced.jaxpr.jaxpr) for operand in each.invars)
    for constant in (*traced.jaxpr.consts, *(x.val for x in operands if isinstance(x, Literal))):
        digest.update(np.asarray(constant).tobytes())
    return digest.hexdigest()
