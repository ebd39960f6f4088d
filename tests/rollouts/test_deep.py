import gymnasium as gym
import numpy as np
import pytest

import aifgym
from aifgym.rollouts import SB3Agent

sb3 = pytest.importorskip("stable_baselines3")


class Offset(gym.Env):
    """Observations 5 and 6, and actions -1 and 0. An episode is three steps of matching them."""

    observation_space = gym.spaces.Discrete(2, start=5)
    action_space = gym.spaces.Discrete(2, start=-1)
    steps_taken = 0

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.left, self.cue = 3, 5 + int(self.np_random.integers(2))
        return self.cue, {}

    def step(self, action):
        assert action in self.action_space
        Offset.steps_taken += 1
        reward, self.cue = float(action == self.cue - 6), 5 + int(self.np_random.integers(2))
        self.left -= 1
        return self.cue, reward, self.left == 0, False, {}


@pytest.mark.parametrize(
    ("algorithm", "settings", "used"),
    [
        ("ppo", {"learning_rate": 0.01}, 200),  # less than one batch
        ("ppo", {"repeat": 2, "n_steps": 5, "batch_size": 20}, 144),  # decisions of 2 steps and 1
        ("a2c", {"learning_rate": 0.001, "gamma": 0.0}, 203),
        ("dqn", {"learning_rate": 0.01, "gamma": 0.0, "normalise": False}, 203),
        ("dqn", {"train_freq": (5, "episode"), "learning_starts": 200}, 203),
    ],
)
def test_it_learns_from_its_last_batch_and_reports_the_steps_taken(algorithm, settings, used):
    Offset.steps_taken = 0
    standings = aifgym.benchmark(
        Offset(), [algorithm], 1, episodes=4, train_steps=203, settings={algorithm: settings}
    )
    row = standings.summary().iloc[0]
    assert row["train_steps_a_seed"] == Offset.steps_taken - 4 * 3 == used
    assert row["mean"] == 3 or "learning_rate" not in settings


@pytest.mark.parametrize(
    ("algorithm", "steps", "settings", "why"),
    [
        ("ppo", 0, {}, "first update needs 16"),
        ("dqn", 100, {}, "first update needs 101"),
        ("dqn", 120, {"gradient_steps": 0}, "untrained"),
    ],
)
def test_an_untrained_network_is_never_ranked(algorithm, steps, settings, why):
    agents, settings = [algorithm, "random"], {algorithm: settings}
    standings = aifgym.benchmark(Offset(), agents, 1, train_steps=steps, settings=settings)
    assert list(standings.entries) == ["random"] and why in standings.failures[algorithm]


def test_it_is_first_evaluated_after_an_update_and_can_stop_there():
    job = {"train_steps": 500, "target": 0, "stop_at_target": True}
    standings = aifgym.benchmark(Offset(), ["dqn"], 1, **job)
    assert standings.steps_to_reach()["steps"][0] == standings.summary()["train_steps_a_seed"][0]
    assert standings.evaluation_curves()["steps"].tolist() == [104]


class Strict(gym.Env):
    """Three steps with observations that are never 0, which takes only members of its space."""

    observation_space = gym.spaces.Box(5, 9, (1,))

    def __init__(self, actions):
        self.action_space = actions

    def reset(self, seed=None, options=None):
        self.steps = 0
        return np.float32([6]), {}

    def step(self, action):
        assert action in self.action_space and action.dtype == self.action_space.dtype
        self.steps += 1
        return np.float32([6 + self.steps]), float(np.sum(action)), self.steps == 3, False, {}


@pytest.mark.parametrize(
    ("actions", "refusing"),
    [
        (gym.spaces.Box(-3, 3, (2,), int), {"dqn"}),
        (gym.spaces.Box(0.1, 0.7, (2, 2), np.float64), {"dqn"}),
        (gym.spaces.MultiDiscrete([[2, 3], [4, 2]], start=[[1, 0], [-2, 5]]), {"dqn", "sac"}),
        (gym.spaces.MultiBinary([2, 2]), {"dqn", "sac"}),
    ],
)
def test_a_network_sends_members_of_the_space_or_is_refused_with_a_remedy(actions, refusing):
    settings = {"sac": {"learning_starts": 18, "batch_size": 4}}
    job = {"episodes": 1, "train_steps": 20, "settings": settings}
    failures = aifgym.benchmark(Strict(actions), "a2c,dqn,sac", 1, **job).failures
    assert set(failures) == refusing and all("Use ppo or a2c" in why for why in failures.values())


def test_history_is_padded_in_evaluation_as_in_training(monkeypatch):
    seen, predict = [], sb3.DQN.predict

    def spy(model, observation, **keywords):
        seen.append(np.ravel(observation).tolist())
        return predict(model, observation, **keywords)

    monkeypatch.setattr(sb3.DQN, "predict", spy)
    monkeypatch.setattr(Strict, "step", lambda self, _, step=Strict.step: step(self, np.int64(0)))
    settings = {"dqn": {"history": 3, "normalise": False, "learning_starts": 0}}
    env = Strict(gym.spaces.Discrete(2))
    aifgym.benchmark(env, ["dqn"], 1, episodes=1, train_steps=6, settings=settings)
    assert seen[:3] == seen[-3:] == [[5, 5, 6], [5, 6, 7], [6, 7, 8]]


@pytest.mark.parametrize("algorithm", ["A2C", "DQN"])
def test_a_stochastic_policy_follows_the_seed_and_the_spaces_starts(algorithm):
    model = getattr(sb3, algorithm)("MlpPolicy", Offset(), seed=0)
    model.exploration_rate = 1.0
    agent = SB3Agent(model, deterministic=False)
    first, again, other = (
        aifgym.rollout(Offset(), agent, episodes=10, seed=seed).steps.actions for seed in (1, 1, 2)
    )
    assert first.tolist() == again.tolist() != other.tolist()
    steps = aifgym.rollout(Offset(), SB3Agent(model)).steps
    expected = model.predict(steps.observations[:-1] - 5, deterministic=True)[0] - 1
    np.testing.assert_array_equal(steps.actions, expected)
