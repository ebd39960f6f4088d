import gymnasium as gym
import numpy as np
import pytest

import aifgym

TASK = "aifgym/HintTask-v0"


def play(env, first, second):
    env.reset(seed=0)
    return [env.step(np.full(env.num_envs, action)) for action in (first, second)]


def test_the_hint_is_true_and_a_late_win_pays_half():
    hinted, played = play(gym.make_vec(TASK, 20_000), 1, 2)
    left_better = hinted[4]["context"] == 0
    assert left_better.mean() == pytest.approx(0.5, abs=0.02)
    assert (hinted[0][:, 0] == np.where(left_better, 1, 2)).all() and not hinted[1].any()
    wins = played[0][:, 1] == 2
    rates = wins[left_better].mean(), wins[~left_better].mean()
    assert rates == pytest.approx((0.8, 0.2), abs=0.02)
    assert (played[1] == 2 * wins).all() and played[2].all() and not hinted[2].any()


@pytest.mark.parametrize("second", [2, 3])
def test_only_the_first_machine_of_a_trial_pays(second):
    first, later = play(gym.make_vec(TASK, 200, better="left"), 2, second)
    assert set(first[1]) == {0, 4} and not later[1].any() and not later[0][:, 1].any()


def test_the_better_machine_lasts_until_a_reversal():
    env = gym.make(TASK, better="right", reversals=[2, 5])
    expected = [1, 1, 0, 0, 0, 1, 1]
    assert [env.reset(seed=None if trial else 0)[1]["context"] for trial in range(7)] == expected
    assert (
        aifgym.rollout(env, "random", episodes=7).steps.infos["context"][::3].tolist() == expected
    )
