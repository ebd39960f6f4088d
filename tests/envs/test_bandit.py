import collections

import gymnasium as gym
import numpy as np
import pytest
from scipy import stats

import aifgym
from aifgym import AifgymError

NAME = "aifgym/CounterfactualBandit-v0"


def play(slots=600, **options):
    env = gym.make_vec(NAME, slots, **options)
    env.reset(seed=0)
    steps = [env.step(np.zeros(slots, int))]
    while not steps[-1][2].any():
        steps.append(env.step(np.zeros(slots, int)))
    truth = "means" if "means" in options else "probabilities"
    return np.array([s[0]["outcomes"] for s in steps]), np.array([s[4][truth] for s in steps])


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


def test_other_win_and_loss_values_change_nothing_else():
    outcomes, _ = play(5, win=10, loss=-2)
    np.testing.assert_array_equal(outcomes, 12 * play(5)[0] - 2)
    assert gym.make(NAME, win=10, loss=-2).unwrapped.world.best_expected_return(10) == 82


def test_gaussian_outcomes_scatter_around_each_blocks_means():
    outcomes, means = play(2000, means=[[0, 5], [5, 0]], blocks=[4, 4], sd=[2, 0], means_sd=[0, 3])
    assert not np.ptp(means[:4], axis=0).any()
    np.testing.assert_allclose(means[[0, 4]].mean(1), [[0, 5], [5, 0]], atol=0.2)
    np.testing.assert_allclose(means[4].std(0), [0, 3], rtol=0.05)
    assert stats.kstest((outcomes - means)[..., 0].ravel(), stats.norm(0, 2).cdf).pvalue > 0.001
    assert (outcomes == means)[..., 1].all()


def test_drift_is_a_random_walk_that_is_reflected():
    _, means = play(means=[0, 1, 2], drift=0.5)
    assert (np.sort(means[0]) == [0, 1, 2]).all() and len(means) == 220
    assert np.diff(means, axis=0).std() == pytest.approx(0.5, rel=0.01)
    _, chances = play(probabilities=[0.5, 0.5], drift=0.2, limits=[0.2, 0.6])
    assert stats.kstest(chances[-1].ravel(), stats.uniform(0.2, 0.4).cdf).pvalue > 0.001


def test_a_drifting_gaussian_bandit_is_the_same_when_compiled():
    env = gym.make(NAME, means=[0, 1, 2], means_sd=1, drift=0.5, blocks=[3, 3], limits=[-1, 3])
    compiled = aifgym.rollout(env, "random", seed=4).steps.observations["outcomes"]
    env.reset(seed=4)
    np.testing.assert_allclose(compiled[1:], [env.step(0)[0]["outcomes"] for _ in range(6)])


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
        {"outcomes": [[1, 2]], "drift": 0.1},
        {"win": 0, "loss": 1},
        {"means": [0, 1], "win": 2},
        {"sd": 1},
        {"means": [0, 1], "sd": [1, 2]},
        {"drift": 0.1, "limits": [0.25, 0.75]},
    ],
)
def test_bad_options_are_refused(options):
    with pytest.raises(AifgymError):
        gym.make(NAME, **options)
