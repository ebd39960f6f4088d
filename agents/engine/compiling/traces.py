"""What a function computes, as told by JAX's public descriptions of its trace."""

import hashlib
import math
import re
from collections.abc import Callable

import jax
import numpy as np
from jax import export

from aifgym.agents.engine.compiling.devices import Tree

_SHAPE_OF_VARIABLE = re.compile(r"\b[a-z_]+:\w+\[([\d,]*)\]")
_LAPACK_CALL = re.compile(
    r" = (cholesky|eigh?|geq(rf|p3)|hessenberg|lu|qr|schur|svd|triangular_solve|tridiagonal\w*)\b"
)
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
_SOURCE_LOCATION = re.compile(r'^#loc.*| loc\((?:"[^"]*"|\([^()]*\)|[^()"])*\)', re.MULTILINE)


def zeros_of(shapes: Tree) -> Tree:
    """Return NumPy arrays for the shapes that a trace gave."""
    return jax.tree.map(lambda shape: np.zeros(shape.shape, shape.dtype), shapes)


def factorises(printed: str) -> bool:
    """Return whether a trace, as printed, factorises matrices or solves equations."""
    return _LAPACK_CALL.search(printed) is not None


def numbers_computed(printed: str) -> int:
    """Return a rough measure of a printed trace's work and memory. A loop counts once."""
    shapes = (filter(None, shape.split(",")) for shape in _SHAPE_OF_VARIABLE.findall(printed))
    return sum(math.prod(map(int, shape)) for shape in shapes)


def digest_of(function: Callable[..., object], *arguments: object) -> str:
    """Return a digest of what a function computes, with the arrays that it closes over."""
    with jax.enable_x64(True):
        jitted = jax.jit(function)
        # The trace shows what only gradients feel, such as stop_gradient, and the export has
        # the constants.
        traced = jax.make_jaxpr(jitted)(*arguments)
        try:
            exported = export.export(jitted, platforms=["cpu"])(*arguments).mlir_module()
        except (NotImplementedError, ValueError):  # as for jax.debug.print
            exported = str(_constants(jax.make_jaxpr(function)(*arguments).consts))
    words = f"{_ADDRESS.sub('', str(traced))} {_SOURCE_LOCATION.sub('', exported)}".split()
    return hashlib.sha256(" ".join(words).encode()).hexdigest()


def _constants(arrays: list) -> list[bytes]:
    numeric = (x for x in arrays if not jax.dtypes.issubdtype(x.dtype, jax.dtypes.prng_key))
    return [np.asarray(array).tobytes() for array in numeric]
