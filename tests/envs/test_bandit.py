import collections

import gymnasium as gym
import numpy as np
import pytest
from scipy import stats

from aifgym import AifgymError

NAME = "aifgym/CounterfactualBandit-v0"


def play(slots=600, **options):
    env = gym.make_vec(NAME, slots, **options)
    env.reset(seed=0)
    steps = [env.step(np.zeros(slots, int))]
    while not steps[-1][2].any():
        steps.append(env.step(np.zeros(slots, int)))
    return np.array([s[0]["outcomes"] for s in steps]), np.array(
        [s[4]["probabilities"] for s in steps]
    )


def test_the_schedule_is_the_studys():
    outcomes, probabilities = play()
    assert len(outcomes) == 220
    assert (np.sort(probabilities) == [0.15, 0.5, 0.5, 0.85]).all()
    changed = np.diff(probabilities.argmax(2), axis=0) != 0
    assert (changed == np.isin(np.arange(1, 220), [40, 120, 140, 160, 180, 200])[:, None]).all()
    for p in (0.15, 0.5, 0.85):
        assert outcomes[probabilities == p].mean() == pytest.approx(p, abs=0.005)


def test_every_allowed_next_order_is_equally_likely():
    _, (first, second) = play(20_000, probabilities=[0.9, 0.6, 0.4, 0.1], blocks=[1, 1])
    in_old_ranks = np.take_along_axis(second, first.argsort(1), 1)
    for orders, allowed in ((first, 24), (in_old_ranks, 18)):
        counts = collections.Counter(map(tuple, orders))
        assert len(counts) == allowed and stats.chisquare(list(counts.values())).pvalue > 0.001


def test_a_row_of_probabilities_for_each_block_is_used_as_given():
    outcomes, _ = play(2, probabilities=[[1, 0, 0], [0, 0, 1]], blocks=[1, 2])
    assert outcomes[:, 0].tolist() == [[1, 0, 0], [0, 0, 1], [0, 0, 1]]


@pytest.mark.parametrize(
    ("feedback", "seen", "shown"), [("full", [3, -2], [1, 1]), ("partial", [0, -2], [0, 1])]
)
def test_a_recorded_table(feedback, seen, shown):
    env = gym.make(NAME, outcomes=[[3, -2], [0, 1]], feedback=feedback)
    env.reset()
    observation, reward, terminated, *_ = env.step(1)
    assert (observation["outcomes"].tolist(), observation["shown"].tolist()) == (seen, shown)
    assert (reward, terminated, env.step(1)[1:3]) == (-2, False, (1, True))
    with pytest.raises(AifgymError, match="Call reset"):
        env.step(0)


@pytest.mark.parametrize("arm", [-1, 4, 1.0, True, None, [0, 1]])
def test_an_invalid_arm_is_refused(arm):
    env = gym.make(NAME).unwrapped
    env.reset()
    with pytest.raises(AifgymError, match="0 to 3"):
        env.step(arm)


@pytest.mark.parametrize(
    "options",
    [
        {"arms": 1},
        {"probabilities": [1.2, 0]},
        {"blocks": [0]},
        {"blocks": []},
        {"feedback": "some"},
        {"arms": 3, "probabilities": [1, 0]},
        {"outcomes": [[1], [1, 2]]},
    ],
)
def test_bad_options_are_refused(options):
    with pytest.raises(AifgymError):
        gym.make(NAME, **options)
