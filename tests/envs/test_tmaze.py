import gymnasium as gym
import numpy as np
import pytest


def test_the_cue_and_the_arms_have_their_probabilities():
    env = gym.make_vec("aifgym/TMaze-v0", 20_000)
    context = env.reset(seed=0)[1]["context"]
    at_cue, rewards, terminated, *_ = env.step(np.full(20_000, 3))
    assert context.mean() == pytest.approx(0.5, abs=0.01)
    assert not rewards.any()
    assert not terminated.any()
    assert (at_cue[:, 2] == 1 + context).mean() == pytest.approx(0.95, abs=0.005)
    in_arm, rewards, terminated, *_ = env.step(np.full(20_000, 1))
    assert [rewards[context == c].mean() for c in (0, 1)] == pytest.approx([0.6, -0.6], abs=0.025)
    assert terminated.all()
    assert (in_arm[:, 1] == np.where(rewards > 0, 1, 2)).all()
    assert not in_arm[:, 2].any()
