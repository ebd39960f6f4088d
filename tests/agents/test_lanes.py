"""`over_lanes` against a plain loop over the lanes."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from aifgym.agents.engine.compiling import compiled, one_kernel, over_lanes, to_numpy

TABLE = np.arange(12.0).reshape(3, 4) / 7


def spreading_loop(x, n, k):
    """Lanes reach the carry's three parts one turn after another."""
    return lax.fori_loop(
        0, n, lambda i, c: (c[0] + x[i], c[1] + c[0], c[2] + c[1]), (jnp.ones(4),) * 3
    )


# x is a lane's (3, 4) array, n a shared integer, and k the lane's own integer.
FUNCTIONS = {
    "broadcasts": lambda x, n, k: x[:1] * x[:, :1] + x[0] * TABLE + k * n,
    "selections": lambda x, n, k: (jnp.where(k > 1, x, 0.0), jnp.where(n > 1, x[0], TABLE)),
    "reductions": lambda x, n, k: (x.sum(0), x.max(1), x.argmax(0), x.cumsum(1), (x > 0).any()),
    "shapes": lambda x, n, k: (x.T.reshape(2, 6), jnp.stack([x, TABLE], 1), jnp.append(x, k)),
    "shared indices": lambda x, n, k: (x[n], x[:, n], x[np.array([2, 0]), np.array([1, 3])]),
    "own indices": lambda x, n, k: (x[k], x[n, k], jnp.asarray(TABLE)[k], x[jnp.stack([k, n])]),
    "indices past the end": lambda x, n, k: (x[n + 5], x[:, jnp.stack([n, n + 5])]),
    "shared update": lambda x, n, k: lax.dynamic_update_index_in_dim(TABLE, x[0], n, 0),
    "own update": lambda x, n, k: lax.dynamic_update_index_in_dim(x, TABLE[0], k, 0),
    "scatter": lambda x, n, k: x.at[k, n].add(1.0),
    "shared scatter": lambda x, n, k: (x.at[n].add(x[0]), x.at[:, n].set(k), x.at[-n, n].add(1.0)),
    "scatter past the end": lambda x, n, k: (x.at[n + 5].set(x[0]), x.at[0, -n - 9].add(1.0)),
    "shared branch": lambda x, n, k: lax.cond(n > 1, lambda: (x, TABLE), lambda: (TABLE, x)),
    "own branch": lambda x, n, k: lax.switch(k, [lambda: x, lambda: TABLE, lambda: -x]),
    "spreading loop": spreading_loop,
    "fixed loop": lambda x, n, k: spreading_loop(x, 3, k),
    "own loop": lambda x, n, k: spreading_loop(x, k, k),
    "scan": lambda x, n, k: lax.scan(lambda c, row: (c + row, c * row), TABLE[0], x),
    "derivatives": lambda x, n, k: jax.jacfwd(lambda y: jax.nn.softmax(jax.nn.relu(y)))(x[0]),
    "matrices": lambda x, n, k: (jnp.linalg.solve(x @ x.T + np.eye(3), x[:, 0]), jnp.sort(x[0])),
    "long chains": lambda x, n, k: TABLE * jnp.polyval(np.arange(9.0), x[0], unroll=16),
    "long axis": lambda x, n, k: (x[0, :, None] * np.arange(100.0)).sum(0),
    "no lanes": lambda x, n, k: (TABLE * n, 1.5),
}


@pytest.mark.parametrize("lanes", [4, 128])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_lane_gets_its_own_result(name, lanes):
    function, random = FUNCTIONS[name], np.random.default_rng(lanes)
    xs, ks = random.normal(size=(lanes, 3, 4)), random.integers(0, 3, lanes)

    def together(xs, n, ks):
        return over_lanes(lambda x, k: function(x, n, k))(xs, ks)

    found, alone = to_numpy(compiled(one_kernel(together))(xs, 2, ks)), compiled(function)
    for lane in range(lanes):
        expected = jax.tree.leaves(to_numpy(alone(xs[lane], 2, ks[lane])))
        for array, wanted in zip(jax.tree.leaves(found), expected, strict=True):
            assert array[lane].shape == wanted.shape
            np.testing.assert_allclose(array[lane], wanted, rtol=1e-11, atol=1e-13)


@pytest.mark.parametrize("name", ["log", "log1p"])
def test_logarithms_are_numpys_to_the_last_few_digits(name):
    random = np.random.default_rng(0)
    limits = [0, -0.0, 1, -1, -2, np.inf, -np.inf, np.nan]
    sizes = [10 ** random.uniform(-300, 308, 504), random.uniform(-1, 3, 256)]
    numbers = np.concatenate([limits, *sizes, 1 + random.normal(0, 1e-9, 256)])
    found = np.asarray(compiled(one_kernel(over_lanes(getattr(jnp, name))))(numbers))
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(found, getattr(np, name)(numbers), rtol=1e-15)
