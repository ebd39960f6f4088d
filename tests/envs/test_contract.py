import inspect
import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence

import aifgym
from aifgym import AifgymError
from aifgym.envs import WORLDS

pytestmark = pytest.mark.parametrize("name", WORLDS)


def test_gymnasiums_checker(name):
    check_env(gym.make(name).unwrapped)


def test_stable_baselines_checker(name):
    pytest.importorskip("stable_baselines3.common.env_checker").check_env(gym.make(name))


def test_a_whole_episode_at_the_limit_stays_inside_the_spaces(name):
    env = gym.make(name)
    observation, first_info = env.reset(seed=1)
    action, ended = getattr(env.action_space, "high", 1), False
    while not ended:
        assert observation in env.observation_space
        observation, _, terminated, truncated, info = env.step(action)
        assert info.keys() == first_info.keys()
        ended = terminated or truncated


def test_it_continues_exactly_after_pickling(name):
    env = gym.make(name)
    env.reset(seed=2)
    env.step(action := env.action_space.sample())
    twin = pickle.loads(pickle.dumps(env))
    for _ in range(300):
        ours = env.step(action)
        assert data_equivalence(ours, twin.step(action), exact=True)
        if ours[2]:
            assert data_equivalence(env.reset(), twin.reset(), exact=True)


@pytest.mark.parametrize("seed", [11, [5, 3, 900]])
def test_the_native_vector_form_equals_the_sync_one(name, seed):
    limit = {"max_episode_steps": 260}
    native, sync = gym.make_vec(name, 3, **limit), gym.make_vec(name, 3, "sync", **limit)
    assert not isinstance(native, gym.vector.SyncVectorEnv)
    np.testing.assert_equal(native.reset(seed=seed), sync.reset(seed=seed))
    native.action_space.seed(0)
    for _ in range(530):
        actions = native.action_space.sample()
        ours = native.step(actions)
        np.testing.assert_equal(ours, sync.step(actions))
        assert ours[0] in native.observation_space


def test_changing_what_it_returns_does_not_change_the_world(name):
    env, twin = gym.make_vec(name, 2), gym.make_vec(name, 2)
    returned, actions = env.reset(seed=0), env.action_space.sample()
    twin.reset(seed=0)
    for _ in range(3):
        for part in (returned[0], returned[-1]):
            for array in part.values() if isinstance(part, dict) else [part]:
                array[...] = 1
        returned = env.step(actions)
        np.testing.assert_equal(returned, twin.step(actions))


def test_frames_show_the_state(name):
    env = gym.make(name, render_mode="rgb_array")
    env.reset(seed=0)
    first = env.render()
    for _ in range(40 if env.action_space.shape else 1):
        env.step(getattr(env.action_space, "high", 1))
    assert first.dtype == np.uint8 and (first != env.render()).any()
    vector = gym.make_vec(name, 2, render_mode="rgb_array")
    vector.reset(seed=0)
    np.testing.assert_array_equal(vector.render()[0], first)


def test_a_misspelt_option_suggests_the_nearest(name):
    right = max(inspect.signature(type(gym.make(name).unwrapped.world)).parameters, key=len)
    wrong = right[:-1]
    with pytest.raises(AifgymError, match=f"Did you mean '{right}'"):
        gym.make(name, **{wrong: 1})


def test_a_slot_that_is_given_no_seed_goes_on_where_it_was(name):
    native, sync = gym.make_vec(name, 2), gym.make_vec(name, 2, "sync")
    for seed in (4, [None, None], [None, 9], None, [2, None]):
        np.testing.assert_equal(native.reset(seed=seed), sync.reset(seed=seed))
        actions = native.action_space.sample()
        np.testing.assert_equal(native.step(actions), sync.step(actions))


@pytest.mark.filterwarnings("ignore:.*different from the unwrapped version")
def test_a_recorder_is_an_ordinary_wrapper(name):
    env = gym.make(name)
    recorded = aifgym.record(env, aifgym.make_agent("random", env))
    check_env(recorded, skip_render_check=True)
    assert type(gym.make(recorded.spec)) is type(recorded)
