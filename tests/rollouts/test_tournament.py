import gymnasium as gym
import numpy as np
import pytest

import aifgym
from aifgym import AifgymError
from aifgym.rollouts import rules

BANDIT = "aifgym/CounterfactualBandit-v0"


class Always:
    learns_across_episodes = False

    def __init__(self, arm):
        self.arm = arm

    def reset(self, observation):
        pass

    def act(self):
        return self.arm

    def observe(self, *transition):
        pass


def test_statistics_by_hand_and_a_failure_is_kept_apart():
    env = gym.make(BANDIT, probabilities=[[0.8, 0.6]], blocks=[10])
    standings = aifgym.benchmark(
        env, {"good": Always(0), "bad": Always(1), "broken": Always(7)}, seeds=8
    )
    assert "Invalid action 7" in standings.failures["broken"]
    good, bad = standings.scores["return"].to_numpy().reshape(2, 8)
    np.testing.assert_array_equal(good, aifgym.rollout(env, Always(0), runs=8).returns)
    row = standings.summary().set_index("agent").loc["good"]
    assert row["iqm (higher is better)"] == np.sort(good)[2:6].mean()
    assert row["low"] < row["iqm (higher is better)"] < row["high"]
    assert row["regret (lower is better)"] == pytest.approx(8 - good.mean())
    assert standings.improvement().iloc[0, 3] == (good > bad).mean() + (good == bad).mean() / 2


def test_training_tuning_and_evaluation_never_share_a_seed():
    class Spy(gym.Wrapper):
        seeds = []

        def reset(self, seed=None, options=None):
            self.seeds += [] if seed is None else [seed]
            return super().reset(seed=seed)

    env = Spy(gym.make("aifgym/TMaze-v0"))
    tune = {"q-learning": {"alpha": [0.0, 0.1], "epsilon": [1.0]}}
    standings = aifgym.benchmark(
        env, ["q-learning"], 4, episodes=60, train_steps=3000, tune=tune, tune_seeds=2
    )
    final = env.seeds[-4 * 61 :]
    assert len(set(final)) == len(final) and not set(final) & set(env.seeds[: -4 * 61])
    row = standings.summary().iloc[0]
    assert (row["settings"], row["train_steps_a_seed"], row["tuning_steps"]) == (
        "alpha=0.1 epsilon=1.0",
        3000,
        4 * 3120,
    )
    assert row["mean"] > 0.2 and len(standings.training_curves()) == 4 * 1499


def test_a_misspelt_agent_fails_before_any_runs():
    with pytest.raises(AifgymError, match="Did you mean 'thompson'"):
        aifgym.benchmark(BANDIT, "m1,thomson")


@pytest.mark.parametrize(
    ("world", "agent", "train_steps"),
    [
        ("CounterfactualBandit-v0", "m2a", 0),
        ("CounterfactualBandit-v0", "sarsa", 500),
        ("TMaze-v0", "q-learning", 100),
        ("TMaze-v0", "q-learning", 0),
    ],
)
def test_compiled_play_is_the_same_as_the_loop(world, agent, train_steps, monkeypatch):
    def play(steps_worth_compiling):
        monkeypatch.setattr(rules, "_STEPS_WORTH_COMPILING", steps_worth_compiling)
        budget = {"episodes": 3, "train_steps": train_steps, "settings": {agent: {"alpha": 0.3}}}
        return aifgym.benchmark(world, [agent], 5, seed=7, **budget)

    monkeypatch.setattr(rules, "_SEEDS_TOGETHER", 3)
    looped = play(np.inf)
    monkeypatch.setattr(rules.Rules, "_train", None)
    compiled = play(0)
    assert compiled.scores.equals(looped.scores)
    assert compiled.episode_curves().equals(looped.episode_curves())
    assert compiled.training_curves().equals(looped.training_curves())
