"""A balloon task, whose trials last as long as the subject pumps and the balloon holds."""

import gymnasium as gym
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import aifgym
from aifgym import AifgymError
from aifgym.agents import BanditAgent, Parameter, Softmax
from aifgym.fitting import predictive_check, trial_table

BALLOONS, LIMIT = 12, 8


class Balloons(gym.Env):
    """Action 1 pumps, and 0 banks the pumps. A balloon bursts at any of 8 pumps alike."""

    action_space = gym.spaces.Discrete(2)

    def __init__(self, balloons=BALLOONS, keys=("pumps", "burst"), pay=1):
        self.balloons, self.keys, self.pay = balloons, keys, pay
        self.observation_space = gym.spaces.Dict({k: gym.spaces.Discrete(LIMIT) for k in keys})

    def seen(self, burst):
        return {key: {"pumps": self.pumps, "burst": int(burst)}[key] for key in self.keys}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.done, self.pumps = 0, 0
        return self.seen(False), {}

    def step(self, action):
        burst = action == 1 and self.np_random.random() < 1 / (LIMIT - self.pumps)
        reward, over = self.pay * self.pumps * (action == 0), burst or action == 0
        self.done, self.pumps = self.done + over, 0 if over else self.pumps + 1
        return self.seen(burst), float(reward), self.done == self.balloons, False, {}


class Pumper(BanditAgent):
    """Aims at a number of pumps, which is higher for blue balloons and lower after a burst."""

    inputs, feedback = ("pumps", "blue"), ("burst",)
    parameters = {"aim": Parameter(3, 0, 8), "tau": Parameter(1, 0, 50)}

    def start(self, p, observation):
        return {"bursts": 0}

    def policy(self, p, state):
        gap = p.aim + state["blue"] - state["pumps"] - 0.01 * state["bursts"]
        return Softmax(jnp.array([0, p.tau * gap]))

    def update(self, p, state, step):
        return {"bursts": state["bursts"] + step.observation["burst"]}


class Counter(Pumper):
    """The same, but it counts its pumps itself."""

    inputs = ("blue",)

    def start(self, p, observation):
        return {"bursts": 0, "pumps": 0}

    def update(self, p, state, step):
        goes_on = (step.action == 1) & (step.observation["burst"] == 0)
        return super().update(p, state, step) | {"pumps": (state["pumps"] + 1) * goes_on}


def balloon_table():
    random, world, rows = np.random.default_rng(0), Balloons(), []
    for subject, block in [("a", 1), ("a", 2), ("b", 1)]:
        world.reset(seed=len(rows))
        while world.done < BALLOONS:
            row = {"subject": subject, "block": block, "trial": world.done + 1}
            row |= {"step": world.pumps + 1, "pumps": world.pumps, "blue": world.done % 2}
            seen, reward, *_ = world.step(choice := int(random.random() < 0.75))
            rows.append(row | {"choice": choice, "reward": reward, "burst": seen["burst"]})
    return pd.DataFrame(rows)


FITS = pd.DataFrame({"subject": ["a", "b"], "aim": [1.5, 4.5], "tau": 50})
TRIAL = ["subject", "block", "trial"]


@pytest.mark.parametrize(
    ("agent", "world"), [(Pumper, Balloons()), (Pumper, Balloons(99)), (Counter, Balloons())]
)
def test_a_simulated_subject_has_the_same_trials_and_steps_of_its_own(agent, world):
    simulated = aifgym.simulate(FITS, balloon_table(), 40, model=agent, world=world)
    found = trial_table(simulated)
    trials, last = found.groupby(TRIAL), found.groupby(TRIAL).tail(1)
    assert last["trial"].tolist() == list(range(1, BALLOONS + 1)) * 3 * 40
    assert (found["step"] == trials.cumcount() + 1).all()
    assert (found["blue"] == (found["trial"] - 1) % 2).all()
    assert ((found["choice"] == 0) | (found["burst"] == 1)).equals(
        found.index.to_series().isin(last.index)
    )
    aim = np.where(last["subject"].str.startswith("a"), 2, 5) + last["blue"]
    banked = last["choice"] == 0
    assert (last["step"] - 1 == aim)[banked].all() and (last["outcome_1"] == aim)[banked].all()
    assert last["burst"].mean() == pytest.approx(aim.mean() / LIMIT, abs=0.04)
    # The table reads back as the steps that were taken.
    replayed = aifgym.replay(agent, found, aim=[1.5, 4.5] * 40, tau=50)
    np.testing.assert_allclose(replayed.log_probs, simulated.steps.log_probs, atol=1e-12)


def test_a_missed_balloon_stays_missed_and_pumps_show_no_outcome():
    table = balloon_table()
    table.loc[(table["choice"] == 1) & (table["burst"] == 0), "reward"] = np.nan
    table = table[(table["trial"] != 3) | (table["step"] == 1)]
    table.loc[table["trial"] == 3, ["choice", "reward", "burst"]] = np.nan
    found = trial_table(aifgym.simulate(FITS, table, 5, model=Pumper, world=Balloons()))
    assert found["trial"][found["choice"].isna()].tolist() == [3] * 15
    made = found.dropna(subset="choice")
    assert (made["step"] == made["pumps"] + 1).all()
    shown = made[["outcome_1", "outcome_2"]].notna().any(axis=1)
    assert (shown == ((made["choice"] == 0) | (made["burst"] == 1))).all()


def test_checks_and_recovery_follow_the_simulated_trials():
    fit = aifgym.fit(Pumper, balloon_table())
    curve = predictive_check(fit, repeats=3, world=Balloons()).learning_curve
    assert curve["trial"].tolist() == list(range(1, BALLOONS + 1)) and curve.notna().all(axis=None)
    found = aifgym.recover(
        balloon_table(), Pumper, Pumper, fits=FITS.assign(tau=3), world=Balloons()
    )
    np.testing.assert_allclose(found.table["aim"], FITS["aim"], atol=0.7)


class Blind(Counter):
    feedback = ()

    def update(self, p, state, step):
        return state


@pytest.mark.parametrize(
    ("agent", "world", "message"),
    [
        (Pumper, Balloons(11), "ends after 11 trials, but the data's go on for up to 12"),
        (Pumper, Balloons(keys=["burst"]), "pumps changes within a trial.*the key pumps"),
        (Pumper, Balloons(pay=100), "would mean something else"),
        (Blind, Balloons(), "nothing that the world shows tells when one is over"),
    ],
)
def test_a_world_that_cannot_give_these_trials_is_refused(agent, world, message):
    with pytest.raises(AifgymError, match=message):
        aifgym.simulate(FITS, balloon_table(), model=agent, world=world)
