"""A blank action is a miss, whatever the space of the actions."""

import gymnasium as gym
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import aifgym
from aifgym import AifgymError
from aifgym.agents import Agent, Gaussian, Parameter, Softmax
from aifgym.fitting import trial_table


class Still(gym.Env):
    observation_space = gym.spaces.Discrete(1)

    def __init__(self, action_space):
        self.action_space = action_space

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, 1.0, False, False, {}


class Aiming(Agent):
    parameters = {"aim": Parameter(0, -5, 5)}

    def start(self, p, observation):
        return {"total": 0.0}

    def policy(self, p, state):
        space = self.task.action_space
        if isinstance(space, gym.spaces.Box):
            return Gaussian(jnp.full(2, p.aim), 1.0)
        return Softmax(jnp.array([[0, 0], [0, p.aim]]))

    def update(self, p, state, step):
        return state


BOX = Still(gym.spaces.Box(-9, 9, (2,)))
TABLE = pd.DataFrame({"subject": "s", "action_0": [1, None, 1, 0], "action_1": [1, None, 1, 1]})
TABLE = TABLE.assign(observation=0, next_observation=0, reward=[1, None, 1, 1])


@pytest.mark.parametrize(
    ("world", "aim", "log_likelihood"),
    [
        (BOX, 5 / 6, stats.norm(5 / 6).logpdf([1, 1, 1, 1, 1, 0]).sum()),
        (Still(gym.spaces.MultiDiscrete([2, 2])), np.log(6), np.log((2 / 3) ** 2 / 9)),
    ],
)
def test_a_miss_is_not_scored_and_stays_a_miss(world, aim, log_likelihood, tmp_path):
    aifgym.read_data(TABLE, world=world).save(tmp_path / "steps.npz")
    data = aifgym.load_episodes(tmp_path / "steps.npz")
    fit = aifgym.fit(Aiming, data)
    found = fit.table.iloc[0][["aim", "log_likelihood", "n_choices"]].tolist()
    assert found == pytest.approx([aim, log_likelihood, 3], abs=1e-4)
    for written in (data, aifgym.simulate(fit, world=world)):
        blank = trial_table(written)[["action_0", "action_1"]].isna()
        assert blank.equals(TABLE[["action_0", "action_1"]].isna())


def test_an_agent_that_needs_the_action_and_half_an_action_are_refused():
    class Adding(Aiming):
        def update(self, p, state, step):
            return {"total": state["total"] + step.action.sum()}

    with pytest.raises(AifgymError, match=r"Adding learns from its action, which is blank.*forced"):
        aifgym.fit(Adding, aifgym.read_data(TABLE, world=BOX))
    with pytest.raises(AifgymError, match=r"action_0.*blank"):
        aifgym.read_data(TABLE.assign(action_1=1), world=BOX)
