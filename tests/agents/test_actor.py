import pickle

import gymnasium as gym
import numpy as np
import pytest

import aifgym
from aifgym import AifgymError

BANDIT, MASS = "aifgym/CounterfactualBandit-v0", "aifgym/PointMass1D-v0"


def started(world, name, **settings):
    env = gym.make(world)
    agent = aifgym.make_agent(name, env, seed=0, **settings)
    agent.reset(env.reset(seed=0)[0])
    return env, agent


def test_act_samples_the_policy_and_never_learns():
    env, agent = started(BANDIT, "m1")
    agent.observe(2, *env.step(2))
    before = agent.beliefs
    shares = np.bincount([agent.act() for _ in range(5000)]) / 5000
    np.testing.assert_allclose(shares, np.exp([agent.log_prob(a) for a in range(4)]), atol=0.02)
    np.testing.assert_equal(agent.beliefs, before)


def test_an_agent_does_not_share_its_worlds_noise():
    episodes = aifgym.rollout(BANDIT, "random", runs=200)
    assert episodes.returns.mean() / 220 == pytest.approx(0.5, abs=0.01)


def test_a_pickled_or_copied_agent_continues_alike_and_apart():
    env, agent = started(BANDIT, "m4")
    twins = [pickle.loads(pickle.dumps(agent)), agent.copy()]
    for _ in range(80):
        action = agent.act()
        assert [twin.act() for twin in twins] == [action, action]
        transition = env.step(action)
        for one in (agent, *twins):
            one.observe(action, *transition)


def test_calls_out_of_order_say_what_comes_first():
    env = gym.make("aifgym/TMaze-v0", moves=1)
    agent = aifgym.make_agent("random", env)
    with pytest.raises(AifgymError, match=r"reset\(observation\) before act"):
        agent.act()
    with pytest.raises(AifgymError, match=r"returns \(observation, info\)"):
        agent.reset(env.reset())
    agent.reset(env.reset()[0])
    agent.observe(0, *env.step(0))
    with pytest.raises(AifgymError, match="episode has ended"):
        agent.act()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({0: [np.nan]}, "Invalid action"),
        ({0: [0, 0]}, r"action must be numbers of shape \(1,\)"),
        ({1: [0, np.nan, 0]}, r"observation\[1\] at step 1 is nan"),
        ({1: 0.0}, r"shape \(3,\)"),
        ({2: np.nan}, "reward at step 1"),
    ],
)
def test_a_bad_transition_is_refused_and_changes_nothing(change, message):
    _, agent = started(MASS, "gaussian")
    before = agent.beliefs
    with pytest.raises(AifgymError, match=message):
        agent.observe(*(dict(enumerate([[0.0], [0, 0, 1], 0.0, False, False])) | change).values())
    np.testing.assert_equal(agent.beliefs, before)


@pytest.mark.parametrize("arm", [-1, 4, 0.5])
def test_an_invalid_arm_is_neither_scored_nor_learned(arm):
    env, agent = started(BANDIT, "m1")
    with pytest.raises(AifgymError, match="Invalid action"):
        agent.log_prob(arm)
    with pytest.raises(AifgymError, match="Invalid action"):
        agent.observe(arm, *env.step(0))


@pytest.mark.parametrize(
    ("world", "name", "settings", "message"),
    [
        (MASS, "gausian", {}, "Did you mean 'gaussian'"),
        (BANDIT, "m4", {"alhpa": 0.1}, "Did you mean 'alpha'"),
        (BANDIT, "m4", {"alpha": 1.5}, r"alpha=1.5 is outside its bounds \[0, 1\]"),
        (BANDIT, "m4", {"alpha": np.nan}, "finite number"),
        (BANDIT, "m1", {"gamma": 0.5}, "m1 fixes gamma at 1"),
        (MASS, "gaussian", {"sigma_obs": 0}, "sigma_obs=0 is outside"),
        (MASS, "m1", {}, "needs a bandit"),
        ("Pendulum-v1", "efe", {}, "needs a point-mass world"),
        ("CartPole-v1", "q-learning", {}, "needs discrete observations"),
    ],
)
def test_a_bad_request_names_its_cause(world, name, settings, message):
    with pytest.raises(AifgymError, match=message):
        aifgym.make_agent(name, gym.make(world), **settings)


def test_spaces_that_do_not_count_from_zero():
    class Offset(gym.Env):
        observation_space = gym.spaces.Discrete(2, start=5)
        action_space = gym.spaces.Discrete(3, start=-1)

        def reset(self, seed=None, options=None):
            return 6, {}

        def step(self, action):
            return 5, float(action == -1), True, False, {}

    episodes = aifgym.rollout(Offset(), "q-learning", episodes=300, details=True)
    assert episodes.steps.actions[-10:].tolist() == [-1] * 10
    assert episodes.steps.beliefs["q"][-1].round(3).tolist() == [[0, 0, 0], [1, 0, 0]]
