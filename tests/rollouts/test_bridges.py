import sys

import gymnasium as gym
import numpy as np
import pytest

import aifgym
from aifgym.rollouts import SB3Agent, from_minari, to_minari


@pytest.mark.parametrize("world", ["CounterfactualBandit", "PointMass2D"])
def test_an_sb3_policy_acts_as_it_predicts(world):
    sb3 = pytest.importorskip("stable_baselines3")
    env = gym.make(f"aifgym/{world}-v0", max_episode_steps=20)
    model = sb3.PPO("MlpPolicy" if env.action_space.shape else "MultiInputPolicy", env, seed=0)
    steps = aifgym.rollout(env, SB3Agent(model)).steps
    np.testing.assert_allclose(
        steps.actions, model.predict(steps.observations, deterministic=True)[0][:-1], atol=1e-6
    )


def test_ppo_trains_on_its_budget_and_leaves_global_generators_alone():
    pytest.importorskip("stable_baselines3")
    env = gym.make("aifgym/CounterfactualBandit-v0", probabilities=[[0.1, 0.9]], blocks=[20])
    before = np.random.get_state()[1].copy()  # noqa: NPY002
    standings = aifgym.benchmark(
        env, ["ppo", "random"], 3, deep_seeds=1, train_steps=2400, settings={"ppo": {"history": 2}}
    )
    best = standings.summary().iloc[0]
    assert (best["agent"], best["seeds"], best["train_steps_a_seed"]) == ("ppo", 1, 2400)
    assert best["mean"] >= 14
    np.testing.assert_array_equal(np.random.get_state()[1], before)  # noqa: NPY002


@pytest.mark.parametrize(
    ("world", "agent"), [("CounterfactualBandit-v0", "m4"), ("PointMass2D-v0", "pd")]
)
def test_minari_round_trip(minari, world, agent):
    before = aifgym.rollout(world, agent, runs=2, episodes=2)
    to_minari(before, "lab/trip-v0")
    assert minari.load_dataset("lab/trip-v0").total_steps == before.lengths.sum()
    after = from_minari("lab/trip-v0")
    for part in ("observations", "actions", "rewards", "terminated", "truncated", "infos"):
        np.testing.assert_equal(getattr(after.steps, part), getattr(before.steps, part))
    assert (after.task, after.runs.tolist()) == (before.task, [0, 0, 1, 1])


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::ResourceWarning")
def test_a_dataset_from_minaris_own_collector(minari):
    env = minari.DataCollector(gym.make("aifgym/CounterfactualBandit-v0"), data_format="hdf5")
    ours = aifgym.rollout(env, "m4", runs=2, details=True)
    found = aifgym.replay("m4", from_minari(env.create_dataset("lab/collected-v0")))
    np.testing.assert_allclose(found.log_probs, ours.steps.log_probs, atol=1e-10)


def test_a_missing_extra_gives_the_install_command(monkeypatch, subjects):
    for module in ("minari", "stable_baselines3", "arviz"):
        monkeypatch.setitem(sys.modules, module, None)
    attempts = {
        "minari": lambda: to_minari(subjects, "lab/x-v0"),
        "sb3": lambda: aifgym.benchmark("TMaze-v0", ["ppo"]),
        "bayes": lambda: aifgym.fit("m1", subjects, "mcmc"),
    }
    for extra, attempt in attempts.items():
        with pytest.raises(ImportError, match=rf'pip install "aif-gym\[{extra}\]"'):
            attempt()
