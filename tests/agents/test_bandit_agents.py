import itertools

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import aifgym
from aifgym import AifgymError
from aifgym.agents import CounterfactualLearner, Lapse, Perseveration, information_gain

BANDIT = "aifgym/CounterfactualBandit-v0"


def replayed(agent, choices, outcomes, **parameters):
    table = pd.DataFrame(outcomes, columns=[f"outcome_{i + 1}" for i in range(len(outcomes[0]))])
    data = aifgym.read_data(
        table.assign(subject=1, choice=choices), arms=range(1, table.shape[1] + 1)
    )
    return aifgym.replay(agent, data, **parameters)


def probabilities(replay):
    return replay.to_frame().filter(regex=r"^p_").to_numpy()


def test_the_counterfactual_rule_by_hand():
    outcomes = [[1, 1, 0], [0, 1, -1], [1, None, 0], [0, 0, 0]]
    found = replayed(
        "m4", [1, 1, None, 2], outcomes, alpha=0.5, tau=2, gamma=0.6, beta=0.4, delta=0.5
    )
    after_a_win = [0.5, 0.15, 0]
    after_a_loss = [0.4, 0.15 + 0.3 * 0.85, -0.12]
    after_a_miss = [0.4 + 0.3 * 0.6, 0.405, -0.12 * 0.88]
    np.testing.assert_allclose(
        found.beliefs["q"], [[0, 0, 0], after_a_win, after_a_loss, after_a_miss]
    )
    np.testing.assert_allclose(found.beliefs["prediction_error"][1], [-0.5, 0.85, -1])
    scores = special.log_softmax(2 * found.beliefs["q"], axis=1)
    np.testing.assert_allclose(found.log_probs, [scores[0, 0], scores[1, 0], 0, scores[3, 1]])


@pytest.mark.parametrize(
    ("agent", "parameters", "expected"),
    [
        (
            "confirmation",
            {"alpha_confirm": 0.5, "alpha_disconfirm": 0.1},
            special.softmax([0.5, 0.1, -0.5]),
        ),
        ("perseveration", {"alpha": 0.5, "stickiness": 2}, special.softmax([2.5, 0.5, -0.5])),
        ("lapse", {"alpha": 0.5, "lapse": 0.3}, 0.1 + 0.7 * special.softmax([0.5, 0.5, -0.5])),
    ],
)
def test_variants_by_hand(agent, parameters, expected):
    found = replayed(agent, [1, 1], [[1, 1, -1]] * 2, tau=1, **parameters)
    np.testing.assert_allclose(probabilities(found)[1], expected)


def test_only_unchosen_values_decay():
    found = replayed("decay", [1, 2, 2], [[1, None], [None, 1], [None, 1]], alpha=0.5, decay=0.2)
    np.testing.assert_allclose(found.beliefs["q"][2], [0.4, 0.5])


def test_mixins_compose():
    class Mine(Lapse, Perseveration, CounterfactualLearner):
        pass

    found = replayed(Mine, [1, 1], [[1, 1]] * 2, alpha=0.5, tau=1, gamma=0, stickiness=1, lapse=0.5)
    np.testing.assert_allclose(probabilities(found)[1], 0.25 + 0.5 * special.softmax([1.5, 0]))


def test_the_kalman_learner_is_the_conjugate_posterior():
    found = replayed(
        "kalman",
        [1] * 3,
        [[2, None], [5, None], [0, None]],
        tau=1,
        bonus=0.5,
        drift=0,
        prior_variance=4,
    )
    variance = 1 / (1 / 4 + 2)
    np.testing.assert_allclose(
        probabilities(found)[2], special.softmax([7 * variance + 0.5 * variance**0.5, 1])
    )


def test_ucb_by_hand():
    found = replayed(
        "ucb", [1] * 3, [[1, None], [0, None], [0, None]], discount=0.5, bonus=0.1, tau=1
    )
    bonus = 0.1 * np.sqrt(np.log(2.5) / np.array([1.51, 0.01]))
    np.testing.assert_allclose(
        probabilities(found)[2], special.softmax(bonus + np.array([1 / 3, 0]))
    )


def test_thompson_matches_drawing_from_the_betas():
    found = replayed(
        "thompson", [1] * 4, [[1, 0, None], [1, 1, None], [0, 0, None], [0, 0, 0]], discount=1
    )
    draws = stats.beta([3, 2, 1], [2, 3, 1]).rvs((400_000, 3), random_state=0)
    np.testing.assert_allclose(
        probabilities(found)[3], np.bincount(draws.argmax(1)) / len(draws), atol=0.003
    )


def test_the_novelty_agent_by_hand():
    found = replayed(
        "novelty",
        [1] * 3,
        [[1, None], [0, None], [0, None]],
        forgetting=0.5,
        novelty_weight=2,
        precision=3,
    )
    counts = np.array([[1.5, 1], [2, 1]])
    values = [
        counts[0, arm] / counts[:, arm].sum() + 2 * information_gain(counts, np.eye(2)[arm])
        for arm in (0, 1)
    ]
    np.testing.assert_allclose(probabilities(found)[2], special.softmax(3 * np.array(values)))


def test_switching_equals_a_sum_over_every_history():
    outcomes, hazard = np.array([[1, 0, np.nan], [0, 1, 1], [np.nan, 1, 0], [0, 0, 0]]), 0.2
    orders = np.array(list(itertools.permutations([0.8, 0.5, 0.1])))
    wins, total = np.zeros(3), 0.0
    for history in itertools.product(range(6), repeat=4):
        weight = np.prod(
            [hazard / 6 + (1 - hazard) * (a == b) for a, b in itertools.pairwise(history)]
        )
        chances = orders[list(history[:3])]
        weight *= np.nanprod(outcomes[:3] * chances + (1 - outcomes[:3]) * (1 - chances))
        wins, total = wins + weight * orders[history[3]], total + weight
    found = replayed("switching", [2] * 4, outcomes, hazard=hazard, probabilities=[0.8, 0.5, 0.1])
    np.testing.assert_allclose(found.beliefs["utility"][3], wins / total)


@pytest.mark.parametrize(("feedback", "least"), [("full", 0.775), ("partial", 0.705)])
def test_switching_wins_nearly_all_that_can_be_won(feedback, least):
    assert (
        aifgym.rollout(gym.make(BANDIT, feedback=feedback), "switching", runs=1000).returns.mean()
        / 220
        >= least
    )


def test_novelty_pays_under_partial_feedback():
    env = gym.make(BANDIT, feedback="partial")
    slow = {"runs": 500, "forgetting": 0.05, "precision": 200}
    without, with_novelty = (
        aifgym.rollout(env, "novelty", novelty_weight=w, **slow).returns for w in (0, 1)
    )
    assert stats.ttest_rel(with_novelty, without, alternative="greater").pvalue < 0.001


def test_novelty_may_count_wins_and_losses_at_different_rates():
    rates = {"learning_rate_win": 2, "learning_rate_loss": 0.5}
    found = replayed("novelty", [1] * 3, [[1, None], [0, None], [0, None]], forgetting=0, **rates)
    np.testing.assert_allclose(found.beliefs["counts"][2], [[3, 1], [1.5, 1]])


def test_the_initial_value_is_fitted_only_on_request():
    assert aifgym.model("m1").free == ["alpha", "tau"]
    assert aifgym.model("m1", free=["initial_value"]).free == ["alpha", "tau", "initial_value"]
    found = replayed("kalman", [1, 1], [[0, None]] * 2, initial_value=2, prior_variance=1)
    np.testing.assert_allclose(found.beliefs["q"], [[2, 2], [1, 2]])


WRAPPERS = {
    "reward": lambda env: gym.wrappers.TransformReward(env, lambda reward: 1 - reward),
    "action": lambda env: gym.wrappers.TransformAction(env, lambda arm: 3 - arm, env.action_space),
}


@pytest.mark.parametrize("feedback", ["full", "partial"])
@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_a_wrapper_that_the_observation_does_not_show_is_refused(wrapper, feedback):
    env = WRAPPERS[wrapper](gym.make(BANDIT, feedback=feedback, blocks=[30]))
    with pytest.raises(AifgymError, match="Remove the wrapper"):
        aifgym.rollout(env, "m1")
    for verb in (aifgym.replay, aifgym.fit):
        with pytest.raises(AifgymError, match="Remove the wrapper"):
            verb("m1", aifgym.rollout(env, "random"))


@pytest.mark.parametrize("agent", ["novelty", "thompson", "switching"])
@pytest.mark.parametrize(("win", "loss"), [(0, -1), (2, 1)])
def test_outcomes_that_are_all_wins_or_all_losses_are_refused(agent, win, loss):
    env = gym.make(BANDIT, win=win, loss=loss, blocks=[20])
    with pytest.raises(AifgymError, match=f"win_above={(win + loss) / 2}"):
        aifgym.make_agent(agent, env)
    table = aifgym.fitting.trial_table(aifgym.rollout(env, "random"))
    with pytest.raises(AifgymError, match=f"win_above={(win + loss) / 2}"):
        aifgym.fit(agent, table)


def test_moving_the_line_between_wins_and_losses_is_the_same_as_recoding():
    outcomes = np.array([[1, 0], [0, np.nan], [1, 1], [0, 0]])
    shifted = replayed("novelty", [1, 1, 2, 1], outcomes - 1, win_above=-0.5)
    np.testing.assert_allclose(
        shifted.log_probs, replayed("novelty", [1, 1, 2, 1], outcomes).log_probs
    )


def test_a_context_without_wins_is_refused():
    rewards = [0, 1, 1, 0, 0, -1, -1, 0]
    table = pd.DataFrame({"context": np.repeat(["gain", "loss"], 4), "reward": rewards})
    with pytest.raises(AifgymError, match="learn nothing in 1 of 2 episodes"):
        aifgym.replay("thompson", table.assign(subject=1, choice=[1, 2] * 4))


def test_only_models_that_tell_wins_from_losses_need_both():
    assert replayed("m2a", [1, 2], [[1, 2], [2, 1]], tau=0).log_likelihood == 2 * np.log(0.5)
    for model in ("m2b", "m2c"):
        with pytest.raises(AifgymError, match="every outcome from 1 to 2 is a win"):
            replayed(model, [1, 2], [[1, 2], [2, 1]])


class Costs(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, -float(action), False, False, {}


def test_a_world_that_only_pays_is_refused_once_nothing_proves_to_be_a_win():
    env = gym.wrappers.TimeLimit(Costs(), 60)
    with pytest.raises(AifgymError, match=r"cannot go on at step 40\. .* win_above"):
        aifgym.rollout(env, "novelty")
    assert aifgym.rollout(env, "novelty", win_above=-0.5).returns[0] > -10


@pytest.mark.parametrize("outcome", [0, 1])
def test_data_with_one_outcome_throughout_are_refused(outcome):
    table = pd.DataFrame({"subject": 1, "choice": [1, 2] * 20, "reward": outcome})
    with pytest.raises(AifgymError, match=f"every outcome in these data is {outcome}"):
        aifgym.fit("thompson", table)
