import gymnasium as gym
import jax
import numpy as np
import pandas as pd
import pytest
from gymnasium import spaces

import aifgym
from aifgym import AifgymError
from aifgym.agents import information_gain
from aifgym.agents.tabular.learned import dirichlet_gain
from aifgym.agents.tabular.numbering import Numbering
from aifgym.rollouts.loop import play_episode


class Chain(gym.Env):
    """Action 4 returns to the start, where it pays 1. Twenty of action 5 pay 100, and end it."""

    observation_space, action_space = spaces.Discrete(20, start=-3), spaces.Discrete(2, start=4)

    def __init__(self, scale=1.0, shift=0.0, ends=True):
        self.scale, self.shift, self.ends = scale, shift, ends

    def reset(self, seed=None, options=None):
        self.place, self.steps = 0, 0
        return -3, {}

    def step(self, action):
        arrived = action == 5 and self.place == 19
        reward = 100 * arrived + (action == 4 and self.place == 0)
        self.place, self.steps = (self.place + 1) % 20 if action == 5 else 0, self.steps + 1
        reward = self.scale * reward + self.shift
        return self.place - 3, reward, arrived and self.ends, self.steps == 40, {}


def world(observations, actions=None):
    env = gym.Env()
    env.observation_space, env.action_space = observations, actions or spaces.Discrete(2)
    return env


def mean_return(env, steps, seeds=2, episodes=1, **settings):
    standings = aifgym.benchmark(
        env,
        {"a": "efe-tabular"},
        seeds,
        episodes=episodes,
        train_steps=steps,
        settings={"a": settings},
    )
    return standings.scores["return"].mean()


def test_the_gain_is_that_of_the_whole_dirichlet():
    counts = np.array([3.0, 1.0, 0.0])
    whole = np.pad(counts, (0, 7)) + 0.4 / 10
    with jax.enable_x64(True):
        found = float(dirichlet_gain(counts, 0.4, 10))
    assert found == pytest.approx(information_gain(whole[:, None], [1.0]), rel=1e-10)


@pytest.mark.parametrize(
    ("env", "best"),
    [
        (Chain(), 100),
        (Chain(1e-6), 1e-4),
        (Chain(1, 500, False), 20200),
        (Chain(1, -9, False), -160),
    ],
)
def test_a_small_sure_reward_does_not_hide_a_large_one_in_any_units(env, best):
    assert mean_return(env, 600) >= best - 1e-9


def test_with_no_novelty_it_stays_with_the_sure_reward():
    assert mean_return(Chain(), 600, novelty_weight=0) == 40


def test_rewards_in_other_units_change_no_action():
    small, large = (aifgym.rollout(Chain(x), "efe-tabular", episodes=12) for x in (2**-10, 2**20))
    np.testing.assert_array_equal(small.steps.actions, large.steps.actions)


def test_the_slippery_lake():
    assert mean_return("FrozenLake-v1", 2000, seeds=5, episodes=40) > 0.6


def test_its_beliefs_by_hand():
    agent = aifgym.make_agent("efe-tabular", Chain(), seed=0, discount=0.5, novelty_weight=0)
    agent.reset(-3)
    assert agent.beliefs["epistemic"] == pytest.approx(
        information_gain(np.full((21, 1), 0.3 / 21), [1])
    )
    for reward in (1.0, 2.0, 6.0):
        agent.observe(4, -3, reward, False, False)
    agent.observe(5, -2, -1.0, True, False)
    agent.reset(-3)
    assert agent.beliefs["pragmatic"] == pytest.approx(3 / (1 - 0.5), abs=1e-3)
    assert agent.beliefs["G"] == -agent.beliefs["pragmatic"]
    assert (agent.beliefs["states_seen"], agent.act()) == (2, 4)


def test_with_too_few_slots_it_keeps_a_fair_sample_of_successors():
    settings = {"successors": 4, "novelty_weight": 0, "discount": 0.9}
    agent = aifgym.make_agent(
        "efe-tabular", world(spaces.Discrete(41), spaces.Discrete(1)), **settings
    )
    estimates, rng = [], np.random.default_rng(0)
    for _ in range(40):
        learner = agent.copy()
        for after in rng.integers(1, 41, 30).tolist():
            learner.reset(0)
            learner.observe(0, after, 0.0, False, False)
            learner.observe(0, after, float(after > 30), True, False)
        learner.reset(0)
        estimates.append(learner.beliefs["pragmatic"])
    assert np.mean(estimates) == pytest.approx(0.9 / 4, abs=0.08)


def test_every_kind_of_discrete_space_is_numbered_once():
    parts = {
        "b": spaces.Box(-1, 1, (2,), np.int8),
        "a": spaces.Tuple([spaces.Discrete(2, start=7), spaces.MultiBinary(1)]),
        "c": spaces.MultiDiscrete([2, 3], start=[1, -5]),
    }
    numbering = Numbering(space := spaces.Dict(parts))
    values = list(numbering.values())
    assert all(value in space for value in values)
    assert [numbering.number_of(value) for value in values] == list(range(9 * 4 * 6))
    actions = spaces.MultiDiscrete([2, 2], start=[1, 3])
    agent = aifgym.make_agent("efe-tabular", world(space, actions))
    agent.reset(values[0])
    for value in values:
        action = agent.act()
        assert action in actions
        agent.observe(action, value, 0.0, False, False)
    assert agent.beliefs["states_seen"] == len(values)
    with pytest.raises(AifgymError, match="outside"):
        agent.observe(action, values[0] | {"b": np.array([0, 2])}, 0.0, False, False)


@pytest.mark.parametrize(
    ("space", "message"),
    [
        (spaces.Box(0, 255, (210, 160, 3), np.uint8), "at most 1,000,000 pairs"),
        (spaces.Discrete(500_001), "at most 1,000,000 pairs"),
        (spaces.Box(0, 1, (2,)), "efe-continuous"),
    ],
)
def test_a_world_that_does_not_suit_is_refused(space, message):
    with pytest.raises(AifgymError, match=message):
        aifgym.make_agent("efe-tabular", world(space))


def test_preferences_take_the_place_of_rewards_and_only_their_differences_matter():
    lake = gym.make("FrozenLake-v1", is_slippery=False, reward_schedule=(-1, 1, 0))
    assert mean_return(lake, 400, preferences=lambda square: (square == 15) - 7.0) == -1


def test_given_the_dynamics_only_the_rest_is_learned(tmp_path):
    lake = gym.make("FrozenLake-v1")
    known = {"dynamics": lake.unwrapped.P, "preferences": {15: 1.0}}
    played = aifgym.rollout(lake, "efe-tabular", episodes=100, details=True, **known)
    assert played.returns.mean() > 0.62 and not played.steps.beliefs["epistemic"].any()
    played.save(tmp_path / "lake.npz")
    loaded = aifgym.load_episodes(tmp_path / "lake.npz")
    replayed = aifgym.replay("efe-tabular", loaded, **loaded.settings)
    np.testing.assert_allclose(replayed.log_probs, played.steps.log_probs, atol=1e-6)

    def moves(place, action):
        return (place + 4) % 20 - 3 if action == 5 else -3

    assert mean_return(Chain(), 400, dynamics=moves) >= 100


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"dynamics": np.ones((20, 20, 2))}, "sum to 20"),
        ({"dynamics": np.ones((20, 2, 20))}, r"needs \(20, 20, 2\)"),
        ({"dynamics": lambda place, action: place + 1}, "17 is not in Discrete"),
        ({"dynamics": {-3: {}}}, "no entry for 4"),
        ({"preferences": {17: 1}}, "17 is not in Discrete"),
        ({"preferences": [np.nan] * 20}, "finite"),
    ],
)
def test_what_the_user_gives_is_checked(settings, message):
    with pytest.raises(AifgymError, match=message):
        aifgym.make_agent("efe-tabular", Chain(), **settings)


def test_a_fit_recovers_the_precision():
    truth = {"precision": 4.0, "novelty_weight": 0.0}
    played = aifgym.rollout(gym.make("aifgym/TMaze-v0"), "efe-tabular", episodes=200, **truth)
    fit = aifgym.fit(aifgym.model("efe-tabular", fix={"novelty_weight": 0.0}), played)
    assert fit.table["precision"][0] == pytest.approx(4.0, rel=0.35)


def test_a_large_grid_that_charges_for_every_step():
    free = ["S" + "F" * 33, *["F" * 34] * 32, "F" * 33 + "G"]
    grid = {"desc": free, "is_slippery": False, "reward_schedule": (-1, -1, -1)}
    assert mean_return(gym.make("FrozenLake-v1", max_episode_steps=300, **grid), 12_000, 1) == -66


def test_with_no_novelty_it_still_finds_the_way_out_of_a_world_with_no_time_limit():
    env = gym.make("CliffWalking-v1")
    for seed in range(3):
        agent = aifgym.make_agent("efe-tabular", env, seed)
        play_episode(env, agent, seed, most_steps=100)
        assert len(play_episode(env, agent.copy(novelty_weight=0), seed, most_steps=2000)) < 2000
    assert mean_return(env, 500, seeds=3) == -13


def test_a_missed_trial_teaches_nothing():
    rows = [("s", 1, 1), ("s", 2, 0), ("s", None, None), ("s", 1, 0), ("s", 2, 1), ("s", 1, 1)]
    table = pd.DataFrame(rows, columns=["subject", "choice", "reward"])
    settings = {"precision": 2.0, "novelty_weight": 0.0}
    missed, without = (
        aifgym.replay("efe-tabular", aifgym.read_data(part), **settings).log_probs
        for part in (table, table.dropna())
    )
    np.testing.assert_allclose(np.delete(missed, 2), without)
