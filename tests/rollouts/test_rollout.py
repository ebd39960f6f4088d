import tracemalloc

import gymnasium as gym
import numpy as np
import pytest

import aifgym
from aifgym import AifgymError
from aifgym.rollouts.engine import batches
from aifgym.rollouts.loop import play_episode

BANDIT = "aifgym/CounterfactualBandit-v0"


class Alternating:
    def reset(self, observation):
        self.arm = 0

    def act(self):
        return self.arm

    def observe(self, action, observation, reward, terminated, truncated, info=None):
        self.arm = 1 - action


def test_a_run_does_not_depend_on_its_batch():
    alphas = np.linspace(0.1, 0.9, 300)
    swept = aifgym.rollout(BANDIT, "m4", runs=300, seed=10, alpha=alphas)
    alone = aifgym.rollout(BANDIT, "m4", seed=10 + 290, alpha=alphas[290])
    np.testing.assert_array_equal(swept.episode(290).actions, alone.steps.actions)
    assert swept.returns[290] == alone.returns[0] and swept.parameters["alpha"] == alphas.tolist()


def test_a_wrapper_is_never_bypassed():
    doubled = gym.wrappers.TransformReward(gym.make(BANDIT), lambda reward: 2 * reward)
    plain, wrapped = (aifgym.rollout(env, "random", runs=2) for env in (BANDIT, doubled))
    np.testing.assert_array_equal(wrapped.returns, 2 * plain.returns)


def test_a_plain_object_is_recorded_and_can_be_scored():
    episodes = aifgym.rollout(
        gym.make(BANDIT, outcomes=[[1, 0], [0, 2], [4, 0]]), Alternating(), runs=2
    )
    assert episodes.returns.tolist() == [7, 7]
    assert aifgym.replay("random", episodes).log_likelihood == pytest.approx([3 * np.log(0.5)] * 2)


def test_tuple_observations_are_saved(tmp_path):
    episodes = aifgym.rollout("Blackjack-v1", "sarsa", episodes=20)
    episodes.save(tmp_path / "x.npz")
    np.testing.assert_equal(
        aifgym.load_episodes(tmp_path / "x.npz").steps.observations, episodes.steps.observations
    )


def test_a_large_rollout_keeps_its_returns_in_bounded_memory(monkeypatch):
    monkeypatch.setattr(batches, "MAX_DEFAULT_STEP_BYTES", 2**20)
    whole = aifgym.rollout("PointMass1D-v0", "pd", runs=20, steps=True)
    tracemalloc.start()
    episodes = aifgym.rollout("PointMass1D-v0", "pd", runs=3000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3000 * 1500 * 8
    np.testing.assert_allclose(episodes.returns[:20], whole.returns)
    with pytest.raises(AifgymError, match="steps=True"):
        episodes.steps  # noqa: B018


def test_the_recorder_copies_and_separates_runs():
    recorder, action = aifgym.record(gym.make("aifgym/PointMass1D-v0")), np.zeros(1)
    for force in (0.25, 7.0):
        recorder.reset()
        recorder.reset()
        action[0] = force
        recorder.step(action)
        recorder.new_run()
    episodes = recorder.episodes()
    assert episodes.steps.actions.tolist() == [[0.25], [7.0]] and episodes.runs.tolist() == [0, 1]
    assert not episodes.finished.any()


def test_a_recordings_settings_replay_it_exactly():
    env = gym.make(BANDIT, feedback="partial", blocks=[30])
    agents = [
        aifgym.make_agent("novelty", env, 0, forgetting=f, novelty="tutorial") for f in (0.1, 0.6)
    ]
    recorder = aifgym.record(env)
    for agent in agents:
        recorder.new_run(agent)
        play_episode(recorder, agent, 0)
    episodes = recorder.episodes()
    replayed = aifgym.replay("novelty", episodes, **episodes.settings)
    np.testing.assert_allclose(replayed.log_probs, episodes.steps.log_probs, atol=1e-10)
    second = episodes.select([1]).settings
    assert (second["forgetting"], second["novelty"]) == (0.6, "tutorial")
    assert aifgym.rollout(env, agents[1]).settings == second
