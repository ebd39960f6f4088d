import gymnasium as gym
import jax
import numpy as np
import pytest
from scipy.special import softmax

from aifgym.agents.tabular.induction import back_up, backward_induction, successors_of


@pytest.mark.parametrize("precision", [None, 2.0])
def test_induction_agrees_with_plain_recursion(precision):
    rng = np.random.default_rng(0)
    transitions = rng.random((4, 4, 2)) * (rng.random((4, 4, 2)) < 0.5) + np.eye(4)[..., None]
    transitions /= transitions.sum(0)
    terminal, costs = np.array([0, 0.3, 0, 1]), rng.normal(size=(3, 4, 2))

    def value(state, time):
        if time == 3:
            return 0.0
        later = [(1 - terminal[after]) * value(after, time + 1) for after in range(4)]
        by_action = costs[time, state] + 0.9 * np.dot(later, transitions[:, state])
        return by_action.min() if precision is None else softmax(-precision * by_action) @ by_action

    with jax.enable_x64(True):
        found = backward_induction(successors_of(transitions, terminal), costs, 3, 0.9, precision)
    expected = [[value(state, 3 - to_go) for state in range(4)] for to_go in range(4)]
    np.testing.assert_allclose(found, expected, atol=1e-12)


def test_the_optimum_of_the_slippery_lake():
    lake = gym.make("FrozenLake8x8-v1").unwrapped
    transitions, costs = np.zeros((64, 64, 4)), np.zeros((64, 4))
    for state, action in np.ndindex(64, 4):
        for chance, after, reward, _ in lake.P[state][action]:
            transitions[after, state, action] += chance
            costs[state, action] -= chance * reward
    successors = successors_of(transitions, np.isin(lake.desc.ravel(), [b"H", b"G"]))
    assert successors.states.shape == (64, 4, 3)
    later = backward_induction(successors, costs, 199)[-1]
    assert -back_up(successors, costs, later, 1.0)[0].min() == pytest.approx(0.913, abs=1e-3)
