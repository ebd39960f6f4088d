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
