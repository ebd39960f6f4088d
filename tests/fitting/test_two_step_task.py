import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from scipy.special import log_softmax

import aifgym
from aifgym import AifgymError
from aifgym.fitting import predictive_check, trial_table
from aifgym.fitting.paradigms.two_step import stay_probabilities
from aifgym.plots import plot_episodes, plot_predictive

WORLD = "aifgym/TwoStep-v0"
VALUES = {"alpha": 0.6, "tau": 4.0, "trace": 0.7, "weight": 0.4, "stickiness": 0.3}
FITS = pd.DataFrame([{"subject": "s", "model": "hybrid"} | VALUES])


def table_of(rows):
    return pd.DataFrame(rows, columns=["choice_1", "state_2", "choice_2", "reward"]).assign(
        subject="s", trial=range(1, len(rows) + 1)
    )


@pytest.fixture(scope="module")
def table():
    rows = np.random.default_rng(0).integers([1, 1, 1, 0], [3, 3, 3, 2], (40, 4)).astype(float)
    rows[4], rows[9, 2:] = np.nan, np.nan
    return table_of(rows)


def by_the_equations(table, alpha, tau, trace, weight, stickiness):
    q1, q2, seen, last, total = np.zeros(2), np.zeros((2, 2)), np.zeros((2, 2)), np.zeros(2), 0.0
    for a, s, b, r in table.dropna().iloc[:, :4].to_numpy(int) - [1, 1, 1, 0]:
        straight, crossed = np.trace(seen), seen.sum() - np.trace(seen)
        t = 0.7 if straight > crossed else 0.3 if straight < crossed else 0.5
        planned = np.array([[t, 1 - t], [1 - t, t]]) @ q2.max(1)
        total += log_softmax(tau * (weight * planned + (1 - weight) * q1 + stickiness * last))[a]
        total += log_softmax(tau * q2[s])[b]
        error = r - q2[s, b]
        q1[a] += alpha * (q2[s, b] - q1[a] + trace * error)
        q2[s, b] += alpha * error
        seen[a, s], last = seen[a, s] + 1, np.eye(2)[a]
    return total


@pytest.mark.parametrize("first_code", [1, 2])
def test_hybrid_follows_its_equations_and_skips_missed_trials(table, first_code):
    coded = table.assign(state_2=table["state_2"] + first_code - 1)
    found = aifgym.replay("hybrid", coded, **VALUES).log_likelihood
    assert found == pytest.approx([by_the_equations(table, **VALUES)], abs=1e-10)


def test_states_that_cannot_be_told_from_the_first_are_refused(table):
    with pytest.raises(AifgymError, match="recode"):
        aifgym.replay("hybrid", table.assign(state_2=table["state_2"] - 1))


def test_the_published_fits_are_reproduced_and_never_better_than_ours(shared):
    data = aifgym.read_data(shared / "data" / "kool2016" / "trials.csv", missing=[-1])
    published = pd.read_csv(shared / "reference" / "kool_published_fits.csv")
    found = aifgym.replay("hybrid", data, fits=published).log_likelihood
    np.testing.assert_allclose(found, published["log_likelihood"], rtol=0, atol=1e-6)
    assert (aifgym.fit("hybrid", data).table["log_likelihood"] >= found - 1e-9).all()


def test_stay_probabilities_by_hand():
    rows = [(1, 2, 1, 1), (1, 2, 1, 1), (2, 1, 1, 0), (2, 2, 1, 0), (1, 1, 1, 1), (1, 2, 2, 0)]
    found = stay_probabilities(aifgym.read_data(table_of([*rows, (None,) * 4, (1, 2, 1, 1)])))
    expected = {("win", "common"): 0.5, ("win", "rare"): 1, ("loss", "common"): 1}
    assert found.loc["s"].to_dict() == expected | {("loss", "rare"): 0}


def test_only_a_model_based_learner_minds_the_transition():
    played = aifgym.rollout(WORLD, "hybrid", 400, weight=np.repeat([0, 1], 200), trace=1, tau=6)
    free, based = stay_probabilities(played).to_numpy().reshape(2, 200, 4).mean(1)
    reward, interaction = np.array([1, 1, -1, -1]), np.array([1, -1, -1, 1])
    assert free @ reward > 0.4 and abs(free @ interaction) < 0.08
    assert based @ interaction > 0.25 and abs(based @ reward) < 0.05
    heights = [bar.get_height() for bar in plot_episodes(played).axes[0].patches]
    np.testing.assert_allclose(heights, ((free + based) / 2)[[0, 2, 1, 3]])


@pytest.mark.parametrize("missed_rows", [2, 1])
def test_simulated_states_follow_simulated_choices_around_misses(table, missed_rows):
    long = trial_table(aifgym.read_data(table))
    if missed_rows == 1:
        long = long.query("not (trial == 5 and step == 2)")
    world = gym.make(WORLD, common_probability=1)
    found = trial_table(aifgym.simulate(FITS, long, 5, world=world))
    assert found["choice"].isna().tolist() == long["choice"].isna().tolist() * 5
    first, second = (found.dropna(subset="choice").query(f"step == {step}") for step in (1, 2))
    assert (first["state"] == 0).all() and second["state"].tolist() == first["choice"].tolist()
    assert first.filter(like="outcome").isna().all(axis=None)


def test_a_two_step_table_needs_a_two_step_world(table):
    with pytest.raises(AifgymError, match="TwoStep-v0"):
        aifgym.simulate(FITS, table)
    with pytest.raises(AifgymError, match="2 in the data, but 1 in the world"):
        aifgym.simulate(FITS, table, world=gym.make("aifgym/CounterfactualBandit-v0", arms=2))


def test_the_predictive_check_counts_trials_and_shows_stay_probabilities(table):
    check = predictive_check(aifgym.fit("hybrid", table), repeats=4, world=WORLD)
    np.testing.assert_array_equal(check.learning_curve["real"].dropna(), table["reward"].dropna())
    real = stay_probabilities(aifgym.read_data(table)).loc["s"]
    assert check.stay_rates.set_index(["obtained", "transition"])["real"].to_dict() == dict(real)
    assert len(plot_predictive(check).axes) == 2
