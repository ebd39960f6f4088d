"""A tournament's scores against known means, and its targets against luck."""

import random
import threading

import gymnasium as gym
import numpy as np
import pytest

import aifgym
from aifgym import AifgymError
from aifgym.rollouts.tournament.standings import IQM, Entry, Played, Standings


class Coin(gym.Env):
    """After `length` steps, it pays the last action with this chance."""

    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)

    def __init__(self, chance=1.0, length=10):
        self.chance, self.length = chance, length

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.left = self.length
        return 0, {}

    def step(self, action):
        self.left -= 1
        wins = self.left == 0 and self.np_random.random() < self.chance
        return 0, float(action * wins), self.left == 0, False, {}


class Plain:
    def reset(self, observation):
        pass

    def act(self):
        return 1

    def observe(self, *transition):
        pass


def score(env, agent, **job):
    job = {"episodes": 2, "train_steps": 3} | job
    return aifgym.benchmark(env, {"a": agent}, 1, **job).scores["return"].item()


@pytest.mark.parametrize("chance", [0.05, 0.8])
def test_the_default_score_estimates_the_mean_of_wins_and_losses(chance):
    row = aifgym.benchmark(Coin(chance), [Plain()], 8, train_steps=0).summary().iloc[0]
    assert row["episodes_a_seed"] == 1000
    assert row[IQM] == pytest.approx(chance, abs=0.015)


@pytest.mark.parametrize("episodes", [None, 1])
@pytest.mark.parametrize(("target", "reached"), [(0.99, 0), (0.81, 0), (0.7, 4)])
def test_luck_reaches_no_target_above_the_mean(episodes, target, reached):
    job = {"episodes": episodes, "train_steps": 8, "evaluate_every": 1, "target": target}
    standings = aifgym.benchmark(Coin(0.8, 40), [Plain()], 4, **job)
    assert standings.steps_to_reach()["reached"].item() == reached
    with pytest.raises(AifgymError, match=r"by luck.*target=0\.5"):
        standings.steps_to_reach(0.5)


class Aging(Plain):
    """Wins once it has seen five steps in its life."""

    life = 0

    def act(self):
        return int(self.life >= 5)

    def observe(self, *transition):
        self.life += 1


class Warming(Aging):
    """Wins once it has seen five steps in the episode."""

    def reset(self, observation):
        self.life = 0


class Both(Plain):
    life, episode, learns = 0, 0, True

    def reset(self, observation):
        self.episode = 0

    def act(self):
        return int(self.life >= 5 and self.episode > 0)

    def observe(self, *transition):
        self.life, self.episode = self.life + self.learns, self.episode + 1


class Switchable(Both):
    def for_evaluation(self):
        self.learns = False
        return self


def test_a_plain_object_infers_in_evaluation_but_does_not_learn():
    assert score(Coin(), Aging()) == score(Coin(), Switchable()) == 0
    assert score(Coin(), Aging(), train_steps=5) == score(Coin(), Switchable(), train_steps=5) == 1
    assert score(Coin(), Aging(), keep_learning=True) == score(Coin(), Warming()) == 1
    job = {"train_steps": 5, "evaluate_every": 2}
    assert score(Coin(), Switchable(), **job) == 1  # looking at it has not ended its learning
    with pytest.raises(AifgymError, match=r"cannot be frozen.*for_evaluation"):
        score(Coin(), Both())


def test_a_plain_object_is_not_frozen_into_blindness():
    class Cued(Coin):
        observation_space = gym.spaces.Discrete(2)

        def step(self, action):
            return self.left % 2, *super().step(action)[1:]

    class Remembering(Plain):
        seen = 0

        def act(self):
            return int(self.seen == 0)

        def observe(self, action, observation, *outcome):
            self.seen = observation

    class Looking(Remembering):
        def reset(self, observation):
            self.seen = observation

    # Two steps of training leave it having seen 1, with which it would never win.
    assert score(Cued(), Looking(), train_steps=2) == 1
    assert score(Cued(), Remembering(), train_steps=2, keep_learning=True) == 1
    with pytest.raises(AifgymError, match="observations only where it learns"):
        score(Cued(), Remembering(), train_steps=2)


@pytest.mark.parametrize(
    "generator", [np.random.default_rng(0), np.random.RandomState(0), random.Random(0)]
)
def test_a_plain_objects_own_luck_differs_between_episodes(generator):
    class Tossing(Plain):
        def __init__(self):
            self.generator = generator

        def act(self):
            return int(self.generator.random() < 0.3)

    assert score(Coin(length=1), Tossing(), episodes=400) == pytest.approx(0.3, abs=0.07)


def test_a_plain_object_may_read_the_world_or_be_impossible_to_copy():
    class Peeking(Plain):
        def __init__(self, env, seed):
            self.env = env

        def act(self):
            return int(self.env.left == 1)

    class Locked(Plain):
        learns_across_episodes = False

        def __init__(self):
            self.lock = threading.Lock()

    assert score(Coin(), Peeking) == score(Coin(), Peeking, target=1) == score(Coin(), Locked) == 1


def test_a_frozen_policy_that_circles_is_cut_off_unless_the_world_has_a_clock():
    class Corridor(Coin):
        def step(self, action):
            return 0, -1.0, action == 0, False, {}

    standings = aifgym.benchmark(Corridor(), [Plain()], 1, episodes=2, train_steps=3, target=-5000)
    row = standings.summary().iloc[0]
    assert (row["mean"], row["unfinished_episodes"], row["seeds_reached"]) == (-1001, 2, 0)
    assert score(Coin(length=3000), Plain()) == 1


def test_a_seed_with_more_episodes_counts_no_more_in_the_curve():
    runs = {0: Played([np.array([1.0])] * 3), 1: Played([np.array([3.0, 5.0])])}
    curve = Standings({"a": Entry(runs, {}, 0, 0.0)}, {}, None, "").episode_curves()
    assert curve["reward"].tolist() == pytest.approx([2, 5])
    assert curve["episodes"].tolist() == pytest.approx([4, 2])


def test_improvement_is_over_all_pairs_of_runs():
    def entry(*scores):
        return Entry({seed: Played([np.array([x])]) for seed, x in enumerate(scores)}, {}, 0, 0.0)

    # On the same seed a always wins. Of all 12 pairs it wins 6 and ties 2.
    table = Standings({"a": entry(1, 2, 3), "b": entry(0, 1, 2, 9)}, {}, None, "").improvement()
    assert table.iloc[:, 3].tolist() == pytest.approx([7 / 12, 5 / 12])
    assert (table["low"] < 0.5).all() and (table["high"] > 0.5).all()
