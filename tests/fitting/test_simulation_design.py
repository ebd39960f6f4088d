"""Simulation keeps each subject's design, whether outcomes come from a schedule or a world."""

import gymnasium as gym
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import aifgym
from aifgym import AifgymError
from aifgym.agents import BanditAgent, Parameter, Softmax
from aifgym.fitting import predictive_check, trial_table

BANDIT = "aifgym/CounterfactualBandit-v0"
M1 = pd.DataFrame({"subject": ["a", "b"], "model": "m1", "alpha": 0.4, "tau": 3.0})


def study(trials=24):
    """Two subjects and two interleaved contexts, with two of three arms on offer at a time."""
    random, rows = np.random.default_rng(0), []
    for subject, count in (("a", trials), ("b", trials - 4)):
        for trial in range(count):
            closed = trial % 3
            choice = random.choice([arm for arm in range(3) if arm != closed])
            missed, silent = trial == 5, trial == 7
            rows.append(
                {"subject": subject, "trial": trial + 1, "context": "xy"[trial % 2]}
                | {"choice": np.nan if missed else choice + 1, "forced": int(trial == 2)}
                | {"reward": np.nan if missed or silent else random.choice([-1, 1])}
                | {f"available_{arm + 1}": int(arm != closed) for arm in range(3)}
                | {"rt": random.random(), "group": subject.upper()}
            )
    return pd.DataFrame(rows)


def sure_world(**options):
    sure = {"probabilities": [[1, 0, 1]], "blocks": [12], "win": 1, "loss": -1}
    return gym.make(BANDIT, **sure | options)


class Passing(gym.Wrapper):
    """Changes nothing, but makes the world one that must be copied and stepped in Python."""


SOURCES = {
    "columns": lambda: (study().assign(probability_1=1, probability_2=0, probability_3=1), None),
    "our world": lambda: (study(), sure_world(feedback="partial")),
    "a world that shows more": lambda: (study(), sure_world()),
    "a wrapped world": lambda: (study(), Passing(sure_world())),
}


@pytest.mark.parametrize("source", SOURCES)
def test_the_design_is_kept(source):
    table, world = SOURCES[source]()
    simulated = aifgym.simulate(M1, table, repeats=30, world=world)
    found, real = trial_table(simulated), pd.concat([table] * 30, ignore_index=True)
    kept = ["trial", "context", "forced", "group", *(f"available_{arm}" for arm in "123")]
    assert (found[kept] == real[kept]).all(axis=None) and "rt" not in found
    made, forced = real["choice"].notna(), real["forced"] == 1
    assert found["choice"].notna().equals(made)
    assert (found["choice"][forced] == real["choice"][forced]).all()
    arms = found["choice"][made].to_numpy(int) - 1
    assert found.filter(like="available")[made].to_numpy()[np.arange(len(arms)), arms].all()
    assert (arms != real["choice"][made] - 1).mean() > 0.2
    expected = np.where(arms[:, None] == np.arange(3), [1, -1, 1], np.nan)
    expected[real["reward"][made].isna()] = np.nan
    np.testing.assert_array_equal(found.filter(like="outcome")[made].to_numpy(float), expected)
    # The simulated choices are those of the agent that replays them.
    replayed = aifgym.replay("m1", simulated, alpha=0.4, tau=3.0)
    np.testing.assert_allclose(replayed.log_probs, simulated.steps.log_probs, atol=1e-12)
    chances = np.exp(replayed.log_probs[simulated.steps.scored])
    assert np.mean(1 / chances) == pytest.approx(2, abs=0.15)  # the number of arms on offer


def test_seeds_decide_a_simulation_in_a_world():
    def actions(world, seed):
        return aifgym.simulate(M1, study(), 3, world=world, seed=seed).steps.actions.tolist()

    world = sure_world(probabilities=[[0.7, 0.2, 0.5]])
    assert actions(world, 1) == actions(Passing(world), 1) != actions(world, 2)


@pytest.mark.parametrize(
    ("world", "message"),
    [
        (lambda: sure_world(loss=0), "are -1, 1, but the world's are 0, 1.*win=1.0, loss=-1.0"),
        (lambda: sure_world(blocks=[11]), "ends after 11 steps, but the data's go on for up to 12"),
        (lambda: gym.make(BANDIT, means=[0, 0, 1]), "the world's are -"),
        (lambda: gym.make(BANDIT), "the world's options to match"),
        (lambda: gym.wrappers.TransformReward(sure_world(), np.negative), "wrapper"),
    ],
)
def test_another_task_is_refused(world, message):
    with pytest.raises(AifgymError, match=message):
        aifgym.simulate(M1, study(), world=world())


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"probability_1": 80, "probability_2": 20, "probability_3": 50}, "not percentages"),
        ({"probability_1": 1, "probability_2": np.nan, "probability_3": 1}, "blank.*arm 2"),
        ({"mean_1": 1, "mean_2": 1, "mean_3": 1}, "column sd"),
    ],
)
def test_a_faulty_schedule_is_refused(columns, message):
    with pytest.raises(AifgymError, match=message):
        aifgym.simulate(M1, study().assign(**columns))


def test_gaussian_outcomes_follow_their_columns():
    table = study().assign(mean_1=10, mean_2=0, mean_3=-5, sd_1=2, sd_2=0, sd_3=1)
    found = trial_table(aifgym.simulate(M1.assign(tau=0), table, 200)).filter(like="outcome")
    np.testing.assert_allclose(found.mean(), [10, 0, -5], atol=0.12)
    np.testing.assert_allclose(found.std(), [2, 0, 1], atol=0.1)


def test_the_better_outcome_may_differ_by_condition():
    table = study().assign(probability_1=1, probability_2=0, probability_3=1)
    gains = table["trial"] % 4 < 2
    table["valence"] = np.where(gains, "win", "lose")
    table["reward"] = table["reward"] * 4.5 + np.where(gains, 5.5, -5.5)
    found = trial_table(aifgym.simulate(M1.assign(tau=0), table, 5))
    paid = found.groupby(np.tile(table["valence"], 5))[["outcome_1", "outcome_2"]]
    assert paid.min().equals(paid.max()) and paid.max().to_numpy().tolist() == [[-1, -10], [10, 1]]
    table["reward"] += table["trial"]
    with pytest.raises(AifgymError, match="better_outcome"):
        aifgym.simulate(M1, table)
    told = aifgym.simulate(M1.assign(tau=0), table.assign(better_outcome=7, worse_outcome=2))
    assert set(told.steps.rewards) == {0, 2, 7}


class Cued(BanditAgent):
    """Follows the cue, unless it has just been shocked."""

    inputs, feedback = ("cue",), ("shock",)
    parameters = {"trust": Parameter(50, 0, 100)}

    def start(self, p, observation):
        return {"shocked": False}

    def policy(self, p, state):
        return Softmax(p.trust * (jnp.arange(2) == state["cue"] ^ state["shocked"]))

    def update(self, p, state, step):
        return {"shocked": step.observation["shock"] > 0}


class Shocks(gym.Env):
    """The second arm pays, and shocks. It may show the cue, as it was told or as it likes."""

    action_space = gym.spaces.Discrete(2, start=1)

    def __init__(self, cue=None):
        keys = ["shock", "cue"] if cue else ["shock"]
        self.observation_space = gym.spaces.Dict({key: gym.spaces.Discrete(2) for key in keys})
        self.cue = cue

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        told = self.cue == "as told"
        self.cues = iter([*options["inputs"]["cue"], 0] if told else [0, 1] * 9)
        return {"shock": 0, "cue": next(self.cues)}, {}

    def step(self, action):
        return {"shock": action - 1, "cue": next(self.cues)}, action - 1.0, False, False, {}


CUED = pd.DataFrame({"cue": [1, 1, 0, 1, 0], "choice": [1, 2] * 2 + [1], "shock": 0})
CUED = CUED.assign(subject="a", reward=CUED["choice"] - 1)
TRUSTING = pd.DataFrame({"subject": ["a"], "trust": 50})
BY_ARM = {"probability_1": 0, "probability_2": 1, "shock_1": 0, "shock_2": 1}


@pytest.mark.parametrize(
    ("columns", "world"), [(BY_ARM, None), ({}, Shocks()), ({}, Shocks("as told"))]
)
def test_inputs_are_kept_and_feedback_follows_the_choice(columns, world):
    table = CUED.assign(**columns)
    found = trial_table(aifgym.simulate(TRUSTING, table, model=Cued, world=world))
    assert found["cue"].tolist() == [1, 1, 0, 1, 0]
    assert found["choice"].tolist() == [2, 1, 1, 2, 2]
    assert found["shock"].tolist() == [1, 0, 0, 1, 1]


@pytest.mark.parametrize("reward", [{}, {"reward": [0, 1, None, None, 0]}])
@pytest.mark.parametrize("world", [None, Shocks()])
def test_feedback_follows_the_choice_where_no_reward_is_shown(reward, world):
    table = CUED.drop(columns="reward").assign(**BY_ARM, **reward)
    found = trial_table(aifgym.simulate(TRUSTING, table, model=Cued, world=world))
    assert found["shock"].tolist() == [1, 0, 0, 1, 1]
    # A world's outcomes did not come from the table's schedule.
    assert [name in found for name in BY_ARM] == [world is None] * len(BY_ARM)


def test_staying_is_counted_within_a_stimulus():
    cues = np.array([0, 1] * 10)
    table = pd.DataFrame({"subject": "a", "cue": cues, "choice": cues + 1, "reward": cues})
    check = predictive_check(aifgym.fit(Cued, table.assign(shock=0, **BY_ARM)), repeats=2)
    assert check.stay_rates["real"].tolist() == [1, 1]


@pytest.mark.parametrize(
    ("table", "world", "message"),
    [
        (CUED.assign(probability_1=0, probability_2=1), None, "shock may depend on the choice"),
        (CUED, gym.make(BANDIT, arms=2), "shock is not in the world's observations"),
        (CUED.assign(cue=1), Shocks("its own"), "cue never changes"),
    ],
)
def test_columns_that_cannot_be_simulated_are_named(table, world, message):
    with pytest.raises(AifgymError, match=message):
        aifgym.simulate(TRUSTING, table, model=Cued, world=world)


def test_a_recording_keeps_each_runs_episodes_and_needs_a_long_enough_world():
    world = gym.make("aifgym/TMaze-v0", moves=3)
    data = aifgym.rollout(world, "random", runs=2, episodes=4)
    fits = pd.DataFrame({"subject": ["0", "1"], "model": "random"})
    simulated = aifgym.simulate(fits, data, 2, world=world)
    assert simulated.runs.tolist() == np.arange(4).repeat(4).tolist()
    with pytest.raises(AifgymError, match="ends after 2 steps"):
        aifgym.simulate(fits, data, world="TMaze-v0")
    with pytest.raises(AifgymError, match="observations"):
        aifgym.simulate(fits, data, world="FrozenLake-v1")
