import gymnasium as gym
import numpy as np
import pytest

import aifgym
from aifgym.rollouts.loop import play_episode


def test_q_learning_finds_the_cliffs_optimal_path_and_sarsa_a_safer_one():
    env, greedy = gym.make("CliffWalking-v1"), {}
    for name in ("q-learning", "sarsa"):
        agent = aifgym.make_agent(name, env, seed=0, epsilon_decay=0, alpha=0.3)
        for _ in range(600):
            play_episode(env, agent, None)
        greedy[name] = sum(play_episode(env, agent.copy(epsilon=0), None))
    assert greedy["q-learning"] == -13 and -30 < greedy["sarsa"] < -13


def test_with_its_defaults_q_learning_settles_on_the_optimum():
    assert (
        np.median(aifgym.rollout("CliffWalking-v1", "q-learning", episodes=400).returns[-20:])
        == -13
    )


@pytest.mark.parametrize(("name", "first"), [("q-learning", 1 + 0.5 * 4), ("sarsa", 1 + 0.5 * -2)])
def test_the_targets_by_hand(name, first):
    agent = aifgym.make_agent(name, gym.make("FrozenLake-v1"), alpha=1, discount=0.5)
    for action, reward in ((0, 4), (1, -2)):
        agent.reset(1)
        agent.observe(action, 5, reward, True, False)
    agent.reset(0)
    agent.observe(2, 1, 1, False, False)
    agent.observe(1, 5, -2, True, False)
    assert agent.beliefs["q"][0, 2] == first and agent.beliefs["q"][1].tolist() == [4, -2, 0, 0]


def test_a_time_limit_is_not_a_terminal_state():
    agent = aifgym.make_agent(
        "q-learning", gym.make("FrozenLake-v1"), alpha=1, discount=0.5, initial_value=2
    )
    agent.reset(0)
    agent.observe(0, 1, 0, False, True)
    assert agent.beliefs["q"][0, 0] == 1


def test_a_discretised_point_mass_is_learned_and_replayed():
    episodes = aifgym.rollout("PointMass1D-v0", "sarsa", episodes=200, alpha=0.1, initial_value=-30)
    assert np.median(episodes.returns[-50:]) > -200  # doing nothing gives -1500
    assert np.isfinite(aifgym.replay("sarsa", episodes).log_likelihood).all()
