import gymnasium as gym
import jax
import numpy as np
import pytest

from aifgym.agents.tabular.induction import back_up, successors_of


@pytest.mark.parametrize("states", [4, 70])
def test_a_sparse_backup_is_the_dense_one(states):
    rng, shape = np.random.default_rng(0), (states, states, 2)
    transitions = rng.random(shape) * (rng.random(shape) < 0.5) / states
    costs, later = rng.normal(size=(states, 2)), rng.normal(size=states)
    with jax.enable_x64(True):
        found = back_up(successors_of(transitions), costs, later, 0.9)
    np.testing.assert_allclose(found, costs + 0.9 * np.tensordot(later, transitions, 1), atol=1e-12)


def test_the_optimum_of_the_slippery_lake():
    lake = gym.make("FrozenLake8x8-v1").unwrapped
    transitions, costs = np.zeros((64, 64, 4)), np.zeros((64, 4))
    for state, action in np.ndindex(64, 4):
        for chance, after, reward, _ in lake.P[state][action]:
            transitions[after, state, action] += chance
            costs[state, action] -= chance * reward
    successors, later = successors_of(transitions), np.zeros(64)
    assert successors.states.shape == (64, 4, 3)
    for _ in range(200):
        later = back_up(successors, costs, later, 1.0).min(-1)
    assert -later[0] == pytest.approx(0.913, abs=1e-3)
