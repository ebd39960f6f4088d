import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode

import aifgym
from aifgym import AifgymError


def vector_loop(env, name, steps, seed, **parameters):
    agent = aifgym.make_agent(name, env, seed=seed, **parameters)
    env = aifgym.record(env, agent)
    agent.reset(env.reset(seed=seed)[0])
    for _ in range(steps):
        actions = agent.act()
        transition = env.step(actions)
        agent.observe(actions, *transition)
        ended = transition[2] | transition[3]
        if env.metadata["autoreset_mode"] is AutoresetMode.DISABLED and ended.any():
            agent.reset(env.reset(options={"reset_mask": ended})[0], ended)
    env.close()
    return env.episodes()


def assert_same_episodes(vector, single, count):
    for run in range(len(single.subjects)):
        for index in range(count):
            ours, theirs = (one.select([run]).episode(index) for one in (vector, single))
            np.testing.assert_equal(ours.actions, theirs.actions)
            np.testing.assert_allclose(ours.observations, theirs.observations, atol=1e-9)
            np.testing.assert_allclose(ours.log_probs, theirs.log_probs, atol=1e-9)
            for key, values in theirs.infos.items():
                np.testing.assert_allclose(ours.infos[key], values, atol=1e-9)


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("form", ["sync", "async"])
def test_each_slot_equals_a_single_loop_in_every_autoreset_mode(form, mode):
    """FrozenLake's episodes end at different times, and Q-learning remembers across them."""
    keywords = {"autoreset_mode": mode} | ({"context": "spawn"} if form == "async" else {})
    parameters = {"initial_value": 1.0, "alpha": [0.2, 0.5, 0.9], "tau": 20}
    vector = vector_loop(
        gym.make_vec("FrozenLake-v1", 3, form, keywords), "q-learning", 200, 4, **parameters
    )
    single = aifgym.rollout("FrozenLake-v1", "q-learning", 3, 10, 4, details=True, **parameters)
    for episodes in (vector, single):
        del episodes.steps.infos["prob"]  # a vector info rounds it to the first slot's type
    assert_same_episodes(vector, single, 10)
    replayed = aifgym.replay("q-learning", vector, **parameters)
    np.testing.assert_allclose(replayed.log_probs, vector.steps.log_probs, atol=1e-10)


@pytest.mark.parametrize("form", [None, "sync"])
def test_one_seed_gives_one_episode_in_a_vector_loop_and_a_rollout(form):
    world = {"id": "aifgym/PointMass2D-v0", "max_episode_steps": 50}
    keywords = form and {"autoreset_mode": AutoresetMode.SAME_STEP}
    env = gym.make_vec(num_envs=2, vectorization_mode=form, vector_kwargs=keywords, **world)
    vector = vector_loop(env, "gaussian", 120, 9, motor_noise=0.1)
    assert vector.finished.tolist() == [True, True, False] * 2
    assert_same_episodes(
        vector, aifgym.rollout(gym.make(**world), "gaussian", 2, 2, 9, motor_noise=0.1), 2
    )


def test_same_step_autoreset_needs_the_info():
    env = gym.make_vec("aifgym/TMaze-v0", 2, "sync", {"autoreset_mode": "SameStep"}, moves=1)
    agent = aifgym.make_agent("random", env)
    agent.reset(env.reset()[0])
    with pytest.raises(AifgymError, match="Pass the info"):
        agent.observe([0, 0], *env.step([0, 0])[:4])
